"""Turns the note behind an exception into an error, once the exception has gone unhandled or failed a test."""

from __future__ import annotations

import contextlib
import os
import sys
from enum import Enum, auto
from functools import partial
from typing import Callable, Sequence

from .. import native
from ..python.frames import Moment, location_of, traceback_entries
from ..python.owners import is_torch
from ..python.stacks import Location, quoted_locations, site_of
from ..pytorch.wordings import EXPLAINED_BY_THE_SUMMARY, recognize
from . import handoff, notes, watchers
from .occasions import Occasion, listeners

_MAX_CHAIN = 32

_deferred: list[Callable[[], None]] = []
_last_traced = [0]
os.register_at_fork(after_in_child=_deferred.clear)


class Audience(Enum):
    CONSOLE = auto()
    TEST_RUNNER = auto()  # It prints its tracebacks at the end, and the report belongs below them.
    NOTEBOOK = auto()  # It shows sys.stderr, and does not end.


def _print(record: str) -> None:
    with contextlib.suppress(OSError, ValueError, AttributeError):
        sys.stderr.write(native.render_record(record))
        sys.stderr.flush()


def _admit_unrepaired(locations: Sequence[Location], audience: Audience) -> None:
    if native.keeps_going() and audience is Audience.CONSOLE:
        where = site_of(locations) or "a line of PyTorch's"
        native.notice(f"--keep-going could not repair the call at {where}, so the run ended there")


def _conclude_note(note: notes.Note, audience: Audience) -> None:
    notes.mark_fatal(note.finding)
    _admit_unrepaired(note.locations, audience)
    if audience is Audience.CONSOLE or native.halts():
        native.escalate(note.finding)
        return
    # The log knows at once, in case the process is killed before the report is printed.
    native.report_unhandled(note.key)
    if audience is Audience.TEST_RUNNER:
        _deferred.append(partial(native.escalate, note.finding))
    else:
        _print(native.finding_record(notes.explanation_of(note).for_the_log()))


def _conclude_remote(key: str, audience: Audience) -> None:
    native.report_unhandled(key)
    record = handoff.take(key)
    if record and audience is Audience.TEST_RUNNER:
        _deferred.append(partial(_print, record))
    elif record:
        _print(record)


def _translated_by(exception: BaseException) -> BaseException | None:
    """The exception that this one stands for: its cause, or one that its handler did nothing with but replace."""
    cause, context = exception.__cause__, exception.__context__
    if cause is not None or context is None or context.__traceback__ is None:
        return cause
    entries = traceback_entries(exception.__traceback__)
    if not entries or entries[0].tb_frame is not context.__traceback__.tb_frame:
        return None
    note = _note_of(context)
    replaced = notes.is_raise_statement(entries[0].tb_frame, entries[0].tb_lasti)
    return context if replaced and note and native.is_pending(note.finding) else None


def _locations_of(exception: BaseException) -> list[Location]:
    return [location_of(entry.tb_frame, entry.tb_lineno) for entry in traceback_entries(exception.__traceback__)]


def _note_of(exception: BaseException) -> notes.Note | None:
    text = notes.message_of(exception)
    return notes.raised_at(text, _locations_of(exception)) or notes.raised_at(text, quoted_locations(text))


def _trace_alone(exception: BaseException, audience: Audience) -> bool:
    text = notes.message_of(exception)
    note = _note_of(exception)
    if note:
        _conclude_note(note, audience)
        return True
    error = recognize(text)
    quoted = quoted_locations(text)
    if error and quoted:
        if not error.is_vague:
            _admit_unrepaired(quoted, audience)
        _conclude_remote(notes.key_of(error, quoted), audience)
        return not error.is_vague
    entries = traceback_entries(exception.__traceback__)
    if not entries:
        return False
    by_statement = notes.is_raise_statement(entries[0].tb_frame, entries[0].tb_lasti)
    note = next(notes.quoted_in(text), None) if by_statement else None
    if note:
        _conclude_note(note, audience)
        return True
    if not error or error.wording.raised_by_cuda or error.is_vague:
        return False
    if by_statement and not is_torch(entries[0].tb_frame.f_code.co_filename):
        return False
    # Nothing saw it being raised, as with an extension that translates its own errors. The variables are still there.
    finding = notes.log(error, [entry.tb_frame for entry in entries], _locations_of(exception), Moment.AFTERWARDS)
    native.escalate(finding)
    return bool(finding)


def _trace(exception: BaseException, audience: Audience, depth: int) -> bool:
    if depth > _MAX_CHAIN:
        return False
    if sys.version_info >= (3, 11) and issubclass(type(exception), BaseExceptionGroup):  # noqa: F821
        members = vars(BaseExceptionGroup)["exceptions"].__get__(exception)  # noqa: F821
        return any([_trace(member, audience, depth + 1) for member in members])
    inner = _translated_by(exception)
    return (inner is not None and _trace(inner, audience, depth + 1)) or _trace_alone(exception, audience)


def _admit_unexplained(exception: BaseException) -> None:
    error = recognize(notes.message_of(exception))
    if error is None or error.parts(EXPLAINED_BY_THE_SUMMARY):
        return
    if not error.wording.raised_by_cuda and not native.cuda_failure_was_reported():
        notes.log_unexplained(error, _locations_of(exception))


def escalate(exception: BaseException | None, audience: Audience) -> None:
    if exception is not None and issubclass(type(exception), BaseException):
        _last_traced[0] = id(exception)
        if not _trace(exception, audience, 0):
            _admit_unexplained(exception)


def finish(last_exception: BaseException | None) -> None:
    # pytest leaves its expected failures in sys.last_value too.
    if id(last_exception) != _last_traced[0] and not watchers.is_under_pytest():
        escalate(last_exception, Audience.CONSOLE)


def _print_deferred(occasion: Occasion) -> None:
    while _deferred and occasion is Occasion.EXIT:
        _deferred.pop(0)()


listeners.append(_print_deferred)
