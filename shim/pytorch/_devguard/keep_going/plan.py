"""--keep-going: decides whether a refused call is repaired, and then makes its note an error."""

from __future__ import annotations

import functools
import sys
from typing import Callable

from .. import native
from ..fixes.explanation import FindingId
from ..outcome import notes
from ..python.frames import location_of
from ..python.owners import is_dry_run, is_own
from ..python.stacks import passes
from ..pytorch import known
from ..pytorch.process import is_capturing, running_frames
from ..pytorch.wordings import recognize
from ..source.handlers import handler_of
from ..source.tree import Sources
from .repairs import Arguments, Call, Repair, repair_for

# An error that --provoke excuses has no finding, and no handler was written for it.
_is_handled: dict[FindingId, bool] = {FindingId(0): False}


def _attempt(repair: Repair, raised: notes.Raised) -> Arguments:
    """Holds the call's result, or nothing if its devices are still refused. Any other error is the program's next."""
    for attempt in repair:
        with notes.muted():
            try:
                result = attempt()
            except Exception as exception:
                error = recognize(notes.message_of(exception))
                if error and (not error.wording.needs_evidence or error.headline == raised.note.headline):
                    continue
                notes.mark_repaired(raised)
                raise
        notes.mark_repaired(raised)
        return (result,)
    return ()


def plan(
    function: Callable[..., object],
    receiver: Arguments,
    arguments: Arguments,
    keywords: dict[str, object],
    exception: BaseException,
) -> Callable[[], Arguments] | None:
    """What it gives is run outside the explainer, since a call may take long and call the user's code."""
    caller = sys._getframe()
    while caller.f_code.co_filename.startswith("<devguard") and caller.f_back:
        caller = caller.f_back
    # A dry run's own calls fail on behalf of the one that it is computing.
    raised = None if is_dry_run(caller.f_code.co_filename) else notes.take_latest()
    error = recognize(notes.message_of(exception))
    if raised is None or error is None or error.headline != raised.note.headline:
        return None
    note = raised.note
    if note.finding not in _is_handled:
        frames = running_frames()
        caught = handler_of({kind.__name__ for kind in type(exception).__mro__}, error.text, frames, Sources())
        handler = caught and location_of(frames[caught.depth], caught.line)
        _is_handled[note.finding] = handler is not None
        if handler and is_own(handler.file):
            native.notice(f"--keep-going does not repair what the program itself catches, as it does at {handler}")
    # A failed operator leaves a tracer without its state, and a copy from the host would invalidate a capture.
    if _is_handled[note.finding] or passes(note.locations, *known.TRACERS) or is_capturing():
        return None
    with known.without_overrides():
        repair = repair_for(Call(function, (*receiver, *arguments), keywords), error, raised.explanation)
    return functools.partial(_attempt, repair, raised) if repair else None
