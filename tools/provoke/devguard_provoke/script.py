"""Runs the main script rewritten. Python offers no hook for that, so this takes over as its first frame starts."""

from __future__ import annotations

import os
import sys
from types import FrameType

from . import callers, progress, rewriting


def _run(file: str, variables: dict[str, object]) -> None:
    callers.files.add(file)
    try:
        exec(rewriting.compiled(file), variables)
    except AssertionError:
        sys.excepthook(*sys.exc_info())
        progress.current.has_failed = True
    finally:
        progress.end_script()


def _look(frame: FrameType, event: str, _: object) -> None:
    if event != "call" or frame.f_code.co_name != "<module>" or frame.f_globals.get("__name__") != "__main__":
        return
    sys.setprofile(None)
    file = frame.f_code.co_filename
    if os.path.isfile(file) and not callers.is_installed(os.path.abspath(file)):
        sys.call_tracing(_run, (file, frame.f_globals))
        raise SystemExit


def run_main_rewritten() -> None:
    sys.setprofile(_look)
