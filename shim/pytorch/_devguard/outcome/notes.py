"""Logs each device error as a note when it is raised, and remembers it until its fate is known."""

from __future__ import annotations

import contextlib
import dis
import hashlib
import os
import sys
import threading
from collections import Counter
from types import FrameType
from typing import Hashable, Iterator, NamedTuple, Sequence

from .. import native
from ..fixes.explanation import Explanation, FindingId
from ..python.frames import Moment, location_of, outwards
from ..python.owners import is_dry_run, is_own, is_torch, package_of
from ..python.runners import EXECUTOR_WORKER, POOL_WORKER
from ..python.stacks import Location, Stack, passes, quoted_locations, site_of
from ..pytorch import known
from ..pytorch.process import running_frames
from ..pytorch.wordings import Kind, Recognized
from . import excuses, folding, handoff, swallowed, watchers

_NO_FINDING = FindingId(0)
_WORKER_LOOPS = (known.LOADER_WORKER, POOL_WORKER, EXECUTOR_WORKER)
_MAX_NOTES = 1024
_MAX_REPEATS = 8192
# Each change of `pending` is a line in the log, and an error that was survived this often is being handled.
_MAX_TIMES_PENDING = 16
_CHECKED_BY_LIBRARIES = (Kind.MIXED, Kind.NEEDS_CPU, Kind.NEEDS_GPU, Kind.NO_DATA, Kind.GENERATOR)


class Note(NamedTuple):
    finding: FindingId
    key: str
    headline: str
    locations: tuple[Location, ...]
    depth: int  # Unlike `locations`, this counts the frames of a dry run.
    identity: int = 0


class Raised(NamedTuple):
    """A thread's latest error, as its repair needs it."""

    note: Note
    call: Hashable  # As folding.exact_call tells it from others.
    excused: Explanation | None = None  # Its note then has no finding.

    @property
    def explanation(self) -> Explanation:
        return self.excused or explanation_of(self.note)


class _State:
    def __init__(self) -> None:
        self.lock = threading.RLock()
        self.notes: dict[Note, None] = {}  # Oldest first.
        self.explanations: dict[FindingId, Explanation] = {}  # By finding, of which the shim allows only so many.
        self.dismissed: set[int] = set()  # The errors whose operands showed that they are about something else.
        self.excused: dict[int, Explanation] = {}  # By identity.
        self.excused_keys: set[str] = set()
        self.times_pending: Counter[FindingId] = Counter()
        self.repaired = folding.Repaired()
        self.repeats: dict[Hashable, Raised] = {}  # By the call that was repaired.
        self.swallowed: dict[int, tuple[FindingId, swallowed.Swallowed]] = {}  # By identity, each with its finding.
        self.thread = threading.local()


_state = _State()
os.register_at_fork(after_in_child=lambda: vars(_state).update(vars(_State())))


def _digest(*parts: object) -> int:
    return int.from_bytes(hashlib.blake2b(ascii(parts).encode(), digest_size=8).digest(), "little")


def key_of(error: Recognized, locations: Sequence[Location]) -> str:
    """The same in the process that raised the error and in one that has only the text of its traceback."""
    # A forked worker still has its parent's frames, which its traceback does not show.
    own = next((index for index, location in enumerate(locations) if location.is_in(*_WORKER_LOOPS)), len(locations))
    site = site_of(locations[:own])
    return f"{_digest(error.wording.pattern, site and site[1:3]):016x}"


def _dry_run_depth() -> int:
    return sum(is_dry_run(frame.f_code.co_filename) for frame in outwards(sys._getframe(), with_ours=True))


def _mark_pending(finding: FindingId) -> None:
    _state.times_pending[finding] += 1
    if _state.times_pending[finding] <= _MAX_TIMES_PENDING:
        native.mark_pending(finding)


def _count_repeat(identity: int) -> FindingId:
    finding, suspect = _state.swallowed.get(identity, (_NO_FINDING, None))
    return finding if suspect and suspect.takes_repeat() else native.count_repeat(identity)


def log(
    error: Recognized, frames: list[FrameType], locations: list[Location], moment: Moment, call: Hashable = None
) -> FindingId:
    """Explains the error or counts its repeat."""

    def excuse(found: Explanation) -> FindingId:
        _state.excused_keys.add(key)
        _state.thread.latest = Raised(Note(_NO_FINDING, "", error.headline, tuple(locations), 0), call, found)
        return _NO_FINDING

    fatal, key = moment is Moment.AFTERWARDS, key_of(error, locations)
    if excuses.current.excuses_unseen(error, frames) or (fatal and key in _state.excused_keys):
        return excuse(Explanation(error.rule, error.headline, needs_the_cpu=True))
    # When a cell is run again, other cells may have changed the cause.
    identity = _digest(error.wording.pattern, watchers.cell_number(), [location[1:3] for location in locations])
    # Tests that share a stack may still bring tensors of other devices and origins.
    if watchers.is_under_pytest():
        identity = _digest(identity, error.headline)
    if native.keeps_going() or watchers.is_under_pytest():
        identity = _digest(identity, folding.call_identity(frames, moment))
    # A worker sends its error to its parent, which decides. It is often killed in the ordinary course of things.
    is_forwarded = passes(locations, *_WORKER_LOOPS)
    with _state.lock:
        if _digest(identity, error.headline) in _state.dismissed:
            return _NO_FINDING
        if identity in _state.excused:
            return excuse(_state.excused[identity])
        finding = _count_repeat(identity)
        if not finding:
            from ..errors.explain import explain

            may_fold = native.keeps_going() and moment is Moment.IN_CALL
            recalled = _state.repaired.recall(error, locations) if may_fold else None
            explanation = recalled or explain(error, frames, moment)
            if explanation is None:
                if len(_state.dismissed) < _MAX_NOTES:
                    _state.dismissed.add(_digest(identity, error.headline))
                return _NO_FINDING
            explanation = explanation._replace(stack=native.intern_frames(locations))
            if may_fold and not recalled:
                _state.repaired.remember(explanation, error, locations)
            if (standing := excuses.current.what_stands(explanation)) is None:
                return excuse(_state.excused.setdefault(identity, explanation))
            explanation = _state.repaired.fold(standing)
            finding = native.report_error(
                identity, key, fatal, not fatal and not is_forwarded, explanation.for_the_log()
            )
            _state.explanations[finding] = explanation
            if is_forwarded:
                handoff.offer(key, explanation)
            if not fatal and explanation.rule == "tensor-device-mismatch":
                if suspect := swallowed.suspect(explanation, identity, error.text, frames, moment is Moment.IN_CALL):
                    _state.swallowed[identity] = (finding, suspect)
        elif not fatal and not is_forwarded:
            _mark_pending(finding)
        if finding:
            note = Note(finding, key, error.headline, tuple(locations), len(locations) + _dry_run_depth(), identity)
            _keep(note)
            _state.thread.latest = Raised(note, call)
    return finding


def _keep(note: Note) -> None:
    """Needs the lock."""
    _state.notes.pop(note, None)
    _state.notes[note] = None
    if len(_state.notes) > _MAX_NOTES:
        del _state.notes[next(iter(_state.notes))]


def _repeat_repaired(raised: Raised) -> None:
    _state.thread.latest = raised
    if raised.note.finding:
        with _state.lock:
            _count_repeat(raised.note.identity)
            _keep(raised.note)


def error_raised(error: Recognized, moment: Moment = Moment.IN_CALL) -> None:
    if error.wording.raised_by_cuda and native.cuda_failure_was_reported():
        return
    innermost = next(outwards(sys._getframe()), None)
    if innermost and vars(_state.thread).get("muted") == id(innermost):
        return
    exact_call = folding.exact_call(error) if moment is Moment.IN_CALL and native.keeps_going() else None
    call = exact_call and (exact_call, watchers.cell_number())
    if call in _state.repeats:
        return _repeat_repaired(_state.repeats[call])
    frames = running_frames()
    watchers.install()
    locations = [location_of(frame) for frame in frames]
    # Stand-ins for tensors, as under torch.compile, raise and catch many errors about the meta device.
    is_of_stand_ins = error.wording.needs_evidence and passes(locations, known.FAKE_TENSORS)
    if error.kind is Kind.ANOTHER_FAULT or is_of_stand_ins:
        return
    # An error that crosses native code on its way out, as from the autograd thread, shows up again there.
    latest = next(quoted_in(error.text), None)
    if latest and native.is_pending(latest.finding):
        is_further_out = latest.depth > len(locations) + _dry_run_depth()
        if is_further_out and list(latest.locations[-len(locations) :]) == locations:
            return
    log(error, frames, locations, moment, call)


def exception_created(error: Recognized) -> None:
    frames = running_frames()
    quoted = quoted_locations(error.text)
    handled = sys.exc_info()[1]
    rewords = handled is not None and any(note.headline in message_of(handled) for note in quoted_in(error.text))
    file = frames[0].f_code.co_filename if frames and not quoted and not rewords else ""
    if (file and is_torch(file)) or (file and error.wording.raised_by_cuda):
        error_raised(error, Moment.AT_RAISE)
        return
    # Another check counts if its variables bear it out, and it is not passing on an error that is known.
    if (
        (package_of(file) or (file and is_own(file) and error.kind is Kind.MIXED))
        and error.kind in _CHECKED_BY_LIBRARIES
        and not (handled and any(quoted_in(message_of(handled))))
    ):
        error_raised(error.needing_evidence(), Moment.AT_RAISE)
        return
    watchers.install()
    note = raised_at(error.text, quoted)
    if note:
        _mark_pending(note.finding)
    else:
        handoff.collect()


def log_unexplained(error: Recognized, locations: list[Location]) -> None:
    """Keeps a job that died of it from being summed up as having no findings."""
    if key_of(error, locations) in _state.excused_keys:
        return
    message = f"an unhandled error mentions a device, and devguard cannot explain it: {error.headline}"
    hint = "Go by the error's own message and traceback: it may not be about where a tensor is."
    explanation = Explanation("unexplained-error", message, hint, stack=native.intern_frames(locations))
    native.report_error(_digest(error.headline, locations), "", False, False, explanation.for_the_log())
    native.notice(message)


def message_of(exception: BaseException) -> str:
    """Without str(), which may run the user's code."""
    arguments = vars(BaseException)["args"].__get__(exception)
    return "\n".join(argument for argument in arguments if issubclass(type(argument), str))


def is_raise_statement(frame: FrameType, offset: int) -> bool:
    return offset >= 0 and dis.opname[frame.f_code.co_code[offset]] in ("RAISE_VARARGS", "RERAISE")


@contextlib.contextmanager
def muted() -> Iterator[None]:
    """For a repair, which fails on behalf of the innermost frame's call. What that calls back is not muted."""
    outer = vars(_state.thread).get("muted")
    _state.thread.muted = id(next(outwards(sys._getframe(2)), None))
    try:
        yield
    finally:
        _state.thread.muted = outer


def take_latest() -> Raised | None:
    """This thread's, and only once, so that the calls around a failed one do not try to repair it too."""
    raised: Raised | None = vars(_state.thread).pop("latest", None)
    return raised


def mark_repaired(raised: Raised) -> None:
    with _state.lock:
        if raised.call and len(_state.repeats) < _MAX_REPEATS:
            _state.repeats[raised.call] = raised
        if raised.note.finding:
            _state.repaired.add(raised.note.finding, raised.explanation)
            native.escalate(raised.note.finding)


def mark_fatal(finding: FindingId) -> None:
    """It has not been survived, however many tests have failed by it."""
    _state.times_pending.pop(finding, None)


def blamed_origins() -> list[Stack]:
    return [found.culprit.origin for found in list(_state.explanations.values()) if found.culprit]


def explanation_of(note: Note) -> Explanation:
    return _state.explanations[note.finding]


def quoted_in(text: str) -> Iterator[Note]:
    """Latest first."""
    return (note for note in list(_state.notes)[::-1] if note.headline in text)


def raised_at(text: str, locations: Sequence[Location]) -> Note | None:
    """The note of the error that has this message and this traceback."""
    site = site_of(locations)
    for note in quoted_in(text) if locations else ():
        own_site = site_of(note.locations)
        same_site = site is None or (own_site is not None and own_site.is_same_line(site))
        if same_site and note.locations and note.locations[0].is_same_line(locations[0]):
            return note
    return None
