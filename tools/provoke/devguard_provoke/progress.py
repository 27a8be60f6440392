"""What the run was asked for, and the log of how far each test got. docs/reference/formats.md has the record."""

from __future__ import annotations

import json
import os
import sys

# The trial of a patch also runs the chosen tests with no mode.
MODE = os.environ.get("DEVGUARD_PROVOKE", "")
CHOSEN_TESTS = frozenset(filter(None, os.environ.get("DEVGUARD_CHOSEN_TESTS", "").split("\n")))

# Read now, since a test may clear the environment.
_FOLDER, _RUN = os.environ["DEVGUARD_LOG_DIR"], os.environ["DEVGUARD_RUN_ID"]
_gaps: set[str] = set()


class Attempt:
    """One test, or the code that runs outside any."""

    def __init__(self, command: list[str] | None = None) -> None:
        self.command = command  # What follows `python`, to run it alone.
        self.has_reached_gpu = self.has_failed = self.was_skipped = False


current = _outside = Attempt()


def _log(**fields: object) -> None:
    line = json.dumps({"schema": 1, "type": "provoked", "run": _RUN, **fields}) + "\n"
    try:
        log = os.open(f"{_FOLDER}/{_RUN}.{os.getpid()}.provoked.jsonl", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(log, line.encode())
        os.close(log)
    except OSError as error:
        print(f"devguard: cannot log what was provoked: {error}", file=sys.stderr)


def log_gap(text: str) -> None:
    if text not in _gaps:
        _gaps.add(text)
        _log(gap=text)


def log_unprovoked_process() -> None:
    if MODE:
        _log(notice="A test started a process that uses PyTorch. That process was checked, but not provoked.")


def start_test(command: list[str]) -> None:
    global current
    current = Attempt(command)


def end_test() -> None:
    global current
    if MODE and not current.was_skipped:
        _log(is_test=True, reached_gpu=current.has_reached_gpu, failed=current.has_failed)
    current = _outside


def end_script() -> None:
    _log(reached_gpu=_outside.has_reached_gpu, failed=_outside.has_failed)
