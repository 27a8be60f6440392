"""Decides which device errors are the library's. The others come of provoking, and are repaired in silence."""

from __future__ import annotations

import contextlib
import traceback
from types import FrameType
from typing import Iterator, Sequence, Tuple

from _devguard import native
from _devguard.fixes.explanation import Explanation, Row, hint_of
from _devguard.outcome import excuses
from _devguard.python.owners import is_hidden, is_users
from _devguard.python.stacks import NO_STACK, Stack, recorded, site_at
from _devguard.pytorch.tensors import Placed, is_tensor
from _devguard.pytorch.wordings import Kind, Recognized

from . import callers, describing
from .callees import Kind as CalleeKind
from .callees import kind_of_module
from .moving import HOME, strays_in

Place = Tuple[str, int]

# The origins of what a library has returned on another device, though it was given something on cuda:1.
_stray_results: set[Stack] = set()
# The caller's lines where a user would have done more than we did.
unprovoked_calls: set[Place] = set()
is_splitting = False


@contextlib.contextmanager
def own_failures(place: Place | None = None) -> Iterator[None]:
    """The caller's call then runs as written. Not all that it gives to a library can be moved."""
    try:
        yield
    except Exception as error:
        unprovoked_calls.update([place] if place else [])
        last = traceback.extract_tb(error.__traceback__)[-1]
        if is_hidden(last.filename) and not isinstance(error, RuntimeError):
            native.notice(f"--provoke left a call as it was: {type(error).__name__} at {last.name}")


def _is_in_library(stack: Stack) -> bool:
    site = site_at(stack)
    return site is not None and site.file not in callers.files


def _callers_line(stack: Stack) -> Place | None:
    return next(((each.file, each.line) for each in recorded(stack) if each.file in callers.files), None)


def _is_librarys_stray(origin: Stack, fails_in_library: bool) -> bool:
    if not _is_in_library(origin) or _callers_line(origin) in unprovoked_calls:
        return False
    operation, asked, *_ = native.request_at(origin)
    return fails_in_library or (origin in _stray_results and "cpu" not in (operation, asked))


def note_result(result: object) -> None:
    for tensor in strays_in(result):
        placed = Placed(tensor)
        _stray_results.update((placed.first_origin, placed.deciding_origin))


def is_librarys_result(value: object) -> bool:
    return is_tensor(value) and _is_librarys_stray(Placed(value).deciding_origin, False)


def _library_is_running(frames: Sequence[FrameType]) -> bool:
    """Whether the caller's innermost call went to the code under test, and not to NumPy or the like."""
    for frame in frames:
        if frame.f_code.co_filename in callers.files:
            break
        if is_users(frame.f_code.co_filename) and kind_of_module(frame.f_globals.get("__name__")) is CalleeKind.LIBRARY:
            return True
    return False


def _without_edits_of_caller(found: Explanation, fails_in_library: bool) -> Explanation:
    fixes = [
        fix
        for fix in found.fixes
        if (fails_in_library or not fix.at_use) and not any(edit.file in callers.files for edit in fix.edits)
    ]
    return found if len(fixes) == len(found.fixes) else found._replace(fixes=fixes, hint=hint_of(fixes))


def _at_the_librarys_line(found: Explanation, fails_in_library: bool) -> Explanation:
    """With no line of the tests' in it, a bug has one finding and one suppression however many tests meet it."""
    culprit = found.culprit
    if culprit and not _is_in_library(culprit.origin):
        rows = [row._replace(origin=NO_STACK) if row.is_culprit else row for row in found.operands]
        return found._replace(culprit=culprit._replace(origin=NO_STACK), operands=rows)
    if culprit and not fails_in_library:
        message = f"its result is on {culprit.device}, but the call's input is on {HOME}"
        return found._replace(stack=culprit.origin, message=message).after("The caller then failed", found.stack)
    return found


class Provoked(excuses.Excuses):
    def excuses_unseen(self, error: Recognized, frames: Sequence[FrameType]) -> bool:
        return error.kind is Kind.AFTER_FORK or (error.kind is Kind.NEEDS_CPU and not _library_is_running(frames))

    def what_stands(self, found: Explanation) -> Explanation | None:
        in_library = _is_in_library(found.stack)
        if not self._stands(found, in_library):
            return None
        found = _at_the_librarys_line(_without_edits_of_caller(found, in_library), in_library)
        describing.correct_for(found.stack)
        return found

    def _stands(self, found: Explanation, in_library: bool) -> bool:
        culprit = found.culprit or Row("")
        if in_library and _callers_line(found.stack) in unprovoked_calls:
            return False
        if found.needs_the_cpu:
            return in_library and found.call != "pin_memory"
        if is_splitting and in_library and {"cuda:0", "cuda:1"} <= {row.device for row in found.operands}:
            return True
        strays = [row for row in (culprit, *found.operands) if row.device not in ("", str(HOME)) and row.origin]
        if not strays or found.rule != "tensor-device-mismatch":
            return in_library and (not culprit.origin or _is_in_library(culprit.origin))
        blamed = strays[:1] if strays[0] is culprit else strays
        return any(_is_librarys_stray(row.origin, in_library) for row in blamed)


def install() -> None:
    excuses.current = Provoked()
