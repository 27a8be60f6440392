"""Starts pytest again under devguard, since the shim has to be loaded before Python is."""

from __future__ import annotations

import ctypes
import os
import shlex
import shutil
import signal
import site
import subprocess
import sys
import sysconfig
from importlib import util
from pathlib import Path
from typing import Any, NoReturn

import pytest

from .outputs import patterns_of_outputs

_PR_SET_PDEATHSIG = 1


def find_devguard() -> str:
    folders = [sysconfig.get_path("scripts"), os.path.join(site.getuserbase(), "bin"), os.environ.get("PATH", "")]
    wanted = os.environ.get("DEVGUARD_PROGRAM")
    found = shutil.which(wanted) if wanted else shutil.which("devguard", path=os.pathsep.join(folders))
    if not found:
        place = f"not at {wanted}, as DEVGUARD_PROGRAM says" if wanted else "neither beside this Python nor on the PATH"
        raise pytest.UsageError(f"the devguard program is {place}")
    return os.path.abspath(found)


def _is_whole_process() -> bool:
    """False if a program of the user's has called pytest.main, and may have more to do."""
    main = getattr(getattr(sys.modules["__main__"], "__spec__", None), "name", "")
    is_pytest = main == "pytest.__main__" or os.path.basename(sys.argv[0]) in ("pytest", "py.test")
    # What `coverage run` measures has to be in the process that runs the tests.
    return is_pytest or "coverage.execfile" in sys.modules


def _become(command: list[str], environment: dict[str, str]) -> NoReturn:
    """Whatever is sent to this process then reaches devguard, which passes it on or takes the tests with it."""
    sys.stdout.flush()
    sys.stderr.flush()
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(command[0], command, environment)


def _run_as_child(command: list[str], environment: dict[str, str]) -> int:
    prctl = ctypes.CDLL(None).prctl
    # The terminal interrupts the tests themselves, which then still report.
    interrupt = signal.signal(signal.SIGINT, lambda *_: None)
    try:
        status = subprocess.call(command, env=environment, preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGTERM))
    finally:
        signal.signal(signal.SIGINT, interrupt)
    return status if status >= 0 else 128 - status


def run_under_devguard(config: Any) -> int:
    """The exit status is devguard's: that of the tests, or else its own verdict on what no test has answered for."""
    options, devguard = config.known_args_namespace, find_devguard()
    command = [devguard, "--fail-on", "warning", *shlex.split(options.devguard_options)]
    if options.devguard_simulate is not None:
        command += ["--simulate", str(options.devguard_simulate)]
    if options.devguard_provoke:
        command += ["--provoke", options.devguard_provoke]
    command += ["--", sys.executable]
    told = {"DEVGUARD_PROGRAM": devguard, "DEVGUARD_RUNNER_OUTPUTS": "\n".join(patterns_of_outputs(config))}
    told["DEVGUARD_RELAUNCHED"] = "1"
    if _is_whole_process():
        as_typed = Path("/proc/self/cmdline").read_bytes().split(b"\0")[1:-1]
        _become([*command, *map(os.fsdecode, as_typed)], {**os.environ, **told})
    flags = subprocess._args_from_interpreter_flags()  # type: ignore[attr-defined]
    flags += [f"-X{name}" if value is True else f"-X{name}={value}" for name, value in sys._xoptions.items()]
    arguments = map(str, config.invocation_params.args)
    return _run_as_child([*command, *flags, "-m", "pytest", *arguments], {**os.environ, **told})


def finish_start_up() -> None:
    """A dry run's values come through PYTHONPATH, which `python -I` and `python -E` ignore."""
    folder = os.environ.get("DEVGUARD_PYTHON_STARTUP")
    spec = folder and util.spec_from_file_location("_devguard_start_up", os.path.join(folder, "sitecustomize.py"))
    if sys.flags.ignore_environment and spec and spec.loader:
        module = sys.modules[spec.name] = util.module_from_spec(spec)
        spec.loader.exec_module(module)
