"""Writes the `simulator` records of docs/reference/formats.md."""

from __future__ import annotations

import contextlib
import json
import os
import sys
import time
import traceback
from typing import Mapping

_MOST_FRAMES = 64

_folder = os.environ.get("DEVGUARD_SIM_LOG_DIR") or os.environ.get("DEVGUARD_LOG_DIR")
_run = {"run": os.environ["DEVGUARD_RUN_ID"]} if "DEVGUARD_RUN_ID" in os.environ else {}
_written: set[tuple[str, str, str]] = set()


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _write(event: str, name: str, more: Mapping[str, object]) -> None:
    if _folder:
        line = json.dumps({"schema": 1, "type": "simulator", "event": event, "name": name, **_run, **more})
        path = os.path.join(_folder, f"{os.uname().nodename}-{os.getpid()}.sim.jsonl")
        with contextlib.suppress(OSError), open(path, "ab", buffering=0, opener=_open_privately) as file:
            file.write(f"{line}\n".encode())


def _time_and_stack() -> dict[str, object]:
    """They let a report say which line came first. The symbolizer's README describes such a stack."""
    frames = [
        {"function": frame.f_code.co_name, "file": frame.f_code.co_filename, "line": line}
        for frame, line in traceback.walk_stack(sys._getframe())
    ]
    return {"time": time.time_ns() // 1000, "stack": {"python": frames[:_MOST_FRAMES]}}


def record(event: str, name: str) -> bool:
    """Returns whether the record is new."""
    # Each test that read such a value says so in its own report.
    test = os.environ.get("PYTEST_CURRENT_TEST", "").rpartition(" (")[0] if event == "read-uncomputed" else ""
    if (event, name, test) in _written:
        return False
    _written.add((event, name, test))
    more = _time_and_stack() if event == "read-uncomputed" else {}
    _write(event, name, {**more, "test": test} if test else more)
    return True


def measure(event: str, name: str, numbers: Mapping[str, int]) -> None:
    _write(event, name, {"host": os.uname().nodename, "pid": os.getpid(), **numbers})


def warn(sentence: str) -> None:
    """For what the user should know now, not only from the summary."""
    if record("notice", sentence):
        with contextlib.suppress(OSError):
            os.write(2, f"devguard: {sentence}\n".encode(errors="replace"))
