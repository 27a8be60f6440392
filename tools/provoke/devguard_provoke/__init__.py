"""--provoke: runs the caller's code so that what it gives to a library is on cuda:1.

It starts with the interpreter, since a script has to be rewritten before its first line runs.
"""

from __future__ import annotations

import os
import sys
from typing import Any, Callable

from . import progress, rewriting, script

WhenImported = Callable[[str, Callable[[Any], None]], None]


def _join_pytest(_: object) -> None:
    """The plugin takes its name out again, so that no pytest that a test starts looks for it."""
    plugins = [f"{__name__}.under_pytest", *filter(None, os.environ.get("PYTEST_PLUGINS", "").split(","))]
    os.environ["PYTEST_PLUGINS"] = ",".join(dict.fromkeys(plugins))


def _join_unittest(_: object) -> None:
    from . import under_unittest

    under_unittest.install()


def _meet_pytorch(_: object) -> None:
    if "_devguard.native" not in sys.modules:
        return progress.log_gap("devguard cannot watch this PyTorch, so nothing was provoked.")
    from . import calls, forgiving

    forgiving.install()
    rewriting.route_calls(calls.before, calls.after)


def start(when_imported: WhenImported) -> None:
    rewriting.route_calls()
    # What a test starts is no test code.
    if "PYTEST_CURRENT_TEST" in os.environ:
        return when_imported("torch", lambda _: progress.log_unprovoked_process())
    if "pytest" in sys.modules:  # Under `python -I` we come too late for it.
        return
    if os.environ.get("WORLD_SIZE", "1") != "1" and progress.MODE:
        return progress.log_gap("--provoke is for one process: it would put every rank on the same GPU.")
    when_imported("pytest", _join_pytest)
    when_imported("unittest", _join_unittest)
    if progress.MODE:
        when_imported("torch", _meet_pytorch)
        script.run_main_rewritten()
