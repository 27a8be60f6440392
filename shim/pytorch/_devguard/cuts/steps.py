"""Notes that an optimizer step was reached, and after --steps ends the job, or under a test runner the test."""

from __future__ import annotations

import atexit
import contextlib
import functools
import os
import sys
import threading
import time
from types import ModuleType
from typing import Callable, NoReturn

from .. import native
from ..python.frames import location_of, of_main_thread, outwards, variables_of
from ..python.owners import is_own
from ..python.runners import PYTEST, PYTEST_TEST, UNITTEST, UNITTEST_TEST
from ..python.stacks import passes

_GRACE_S = 30
_BYTES_OF_A_SAVE = 2**20  # More than a log grows by.


def _running_test() -> object:
    """The name of the main thread's test. It is empty between tests, and None without a runner."""
    frames = of_main_thread()
    for frame in frames:
        if location_of(frame).is_in(PYTEST_TEST, UNITTEST_TEST):
            variables = variables_of(frame)
            return getattr(variables.get("item"), "nodeid", None) or id(variables.get("self"))
    return "" if passes(map(location_of, frames), PYTEST, UNITTEST) else None


def _skip_rest_of_test(reason: str) -> NoReturn:
    if passes(map(location_of, of_main_thread()), PYTEST):
        sys.modules["pytest"].skip(reason, allow_module_level=True)
    raise sys.modules["unittest"].SkipTest(reason)


def _exit_at_once() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    # The main thread may have died of an error, while other threads keep the process alive.
    os._exit(1 if hasattr(sys, "last_value") and not threading.main_thread().is_alive() else 0)


def _leave_process_group() -> None:
    with contextlib.suppress(Exception):
        sys.modules["torch.distributed"].destroy_process_group()


def _bytes_written(pid: int) -> int:
    """By a process and its descendants. wchar covers pipes and tmpfs, and write_bytes covers mapped files."""
    total = 0
    with contextlib.suppress(OSError), open(f"/proc/{pid}/io") as file:
        counts = dict(line.split(":") for line in file)
        total = int(counts["wchar"]) + int(counts["write_bytes"])
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/children") as children:
                total += sum(_bytes_written(int(child)) for child in children.read().split())
    return total


def _cut_off_when_idle() -> None:
    """Threads that wait for more training would keep the interpreter from exiting. A save must not be cut."""
    while True:
        written = _bytes_written(os.getpid())
        time.sleep(_GRACE_S)
        # The count falls while a writer that has ended is not yet waited for.
        if abs(_bytes_written(os.getpid()) - written) < _BYTES_OF_A_SAVE:
            native.record_progress("notice", "The job did not end by itself, and was cut off.")
            _exit_at_once()


def _end_job() -> NoReturn:
    threading.Thread(target=_cut_off_when_idle, daemon=True).start()
    main = threading.main_thread()
    if threading.current_thread() is not main and main.is_alive():
        from ctypes import c_ulong, py_object, pythonapi

        pythonapi.PyThreadState_SetAsyncExc(c_ulong(main.ident or 0), py_object(SystemExit))
    atexit.register(_leave_process_group)
    raise SystemExit(0)


class _StepCounter:
    def __init__(self, limit: int) -> None:
        self._limit, self._count = limit, 0
        self._test: object = None

    def after_step(self, *_: object) -> None:
        native.record_progress("reached", "optimizer-step")
        step, limit = sys._getframe(1), self._limit
        # An optimizer that wraps or extends another takes one step, not two.
        if not limit or any(outer.f_code is step.f_code for outer in outwards(step.f_back, with_ours=True)):
            return
        if (test := _running_test()) != self._test:
            self._test, self._count = test, 0
        self._count += 1
        if test is not None:
            if self._count >= limit and threading.current_thread() is threading.main_thread():
                native.record_progress(
                    "cut", f"Tests were skipped from their optimizer step {limit} on, as --steps asked."
                )
                _skip_rest_of_test(f"ended after optimizer step {limit}, as devguard's --steps asked")
        elif self._count > limit:
            _exit_at_once()  # The job caught SystemExit and went on.
        elif self._count == limit:
            line = next((place for place in map(location_of, outwards(step)) if is_own(place.file)), "that step")
            native.record_progress("notice", f"The job was ended after optimizer step {limit}, as --steps asked.")
            native.record_progress("cut", f"What comes after {line} and its loop never ran, and is unchecked.")
            _end_job()


def _wrap_steps(module: ModuleType, after_step: Callable[[], None]) -> None:
    """Before PyTorch 2.0 there are no step hooks."""
    initialize, wrapped = module.Optimizer.__init__, set()

    def wrap_step(kind: type) -> None:
        step = getattr(kind, "step")  # noqa: B009

        @functools.wraps(step)
        def counted_step(*arguments: object, **keywords: object) -> object:
            result = step(*arguments, **keywords)
            after_step()
            return result

        setattr(kind, "step", counted_step)  # noqa: B010

    @functools.wraps(initialize)
    def initialize_and_wrap(self: object, *arguments: object, **keywords: object) -> None:
        initialize(self, *arguments, **keywords)
        if type(self) not in wrapped:
            wrapped.add(type(self))
            wrap_step(type(self))

    module.Optimizer.__init__ = initialize_and_wrap


def watch(module: ModuleType, limit: int) -> None:
    register = getattr(module, "register_optimizer_step_post_hook", functools.partial(_wrap_steps, module))
    register(_StepCounter(limit).after_step)
