"""The rules that every fix keeps, whatever its cause, and how far each can be trusted."""

from __future__ import annotations

from dataclasses import replace
from itertools import takewhile
from typing import Iterable, Iterator

from .. import native
from ..fixes.devices import GiveDevice, RetargetMove, SelectDevice
from ..fixes.fix import Fix, Trust, Wanted
from ..fixes.moves import CopyToCpu, KeepMove, MoveAtUse, MoveModule, MoveResult
from ..python.stacks import Location
from ..pytorch import known
from ..pytorch.placement import How
from ..pytorch.process import where_program_chose_device
from ..pytorch.references import Via
from ..pytorch.tensors import device_of, is_gpu, is_tensor
from ..pytorch.wordings import CAPTURED_COPY
from ..scene.naming import as_code
from ..scene.scope import Scope
from ..source.values import always_reaches, likely_devices, may_be_no_tensor, models_of
from .candidates import at_use
from .case import Case

_MAX_GUESSES = 2


def _would_misplace_others(case: Case, fix: Fix) -> bool:
    """No one device suits a line that also serves another GPU."""
    return bool(case.others_of_its_line) and (isinstance(fix, SelectDevice) or not case.wanted(fix.place).is_from_data)


def is_harmful(case: Case, fix: Fix) -> bool:
    culprit = case.culprit
    copies_culprit = isinstance(fix, MoveAtUse) and fix.wanted.device != culprit.device
    # Others would go on reading the original, or the array under it.
    is_shared = isinstance(fix, KeepMove) or (isinstance(fix, MoveResult) and case.first.how is How.FROM_NUMPY)
    return (
        # The write would go to the copy.
        (culprit.is_written and (copies_culprit or is_shared))
        # A moved copy is no leaf, so an optimizer would not train it.
        or (fix.leaves_a_copy and any(relative.is_trained for relative in case.relatives))
        # There are no values to move.
        or (culprit.device == "meta" and (copies_culprit or fix.leaves_a_copy))
        # The program has asked for it there.
        or (fix.changes_origin and case.was_put_on_cpu_by_name and is_gpu(case.target))
        or (isinstance(fix, MoveModule) and case.has_device_map)
        # That move is the one that the capture has refused.
        or (copies_culprit and case.scene.error.wording is CAPTURED_COPY)
        or (isinstance(fix, (RetargetMove, SelectDevice)) and _would_misplace_others(case, fix))
        or (isinstance(fix, SelectDevice) and bool(where_program_chose_device()))
    )


def _is_safe(case: Case, fix: Fix) -> bool:
    """Where the program ran without an error the operands were on one device, so these edits did nothing there."""
    scene, peer = case.scene, case.peer
    if fix.trust is not Trust.TRIAL or fix.place is None or scene.is_inside(*known.TRACERS):
        return False
    if isinstance(fix, CopyToCpu):
        return not fix.is_list
    # An index or a scalar may be on the CPU beside a tensor on a GPU, which must not follow it there.
    may_lead_astray = peer is None or scene.call.accepts_on_cpu(peer.value) or (not peer.shape and case.culprit.shape)
    if not fix.wanted.is_from_data or may_lead_astray:
        return False
    if isinstance(fix, MoveAtUse):
        return not fix.copy
    if not isinstance(fix, (GiveDevice, RetargetMove, MoveResult)) or case.first.how is How.LOADED or case.route:
        return False
    # Any other path from the origin may need the tensor where it is.
    site, is_alone = scene.site, not case.culprit.may_stay_on_cpu and not case.first.module_depth
    source = scene.sources.of(fix.place)
    return (
        is_alone and site is not None and site.file == source.file and always_reaches(source, fix.place.line, site.line)
    )


def _likely_devices(case: Case, fix: Fix, place: Location) -> Iterator[str]:
    source, scope = case.scene.sources.of(place), Scope(case.scene, place)
    call = source.call_at(place) if fix.changes_origin else None
    # Another tensor that happened to be on the device is less sure than the one that the new tensor is shaped after.
    if call and (not fix.wanted.holder or fix.wanted.holder.endswith(".device")):
        for node in models_of(source, call):
            value = scope.value_of(node)
            is_there = value is None or (is_tensor(value) and device_of(value) == fix.wanted.device)
            if is_there and not may_be_no_tensor(source, node, place.line):
                yield f"{source.code_of(node)}.device"
    # A function that has returned has left no variables to look at.
    if not fix.wanted.holder and not any(map(place.is_same_function, case.scene.locations)):
        given = [source.code_of(each.value) for each in call.keywords] if call else []
        yield from (code for code in likely_devices(source, place.line) if code not in given)


def _guesses(case: Case, fix: Fix) -> list[Fix]:
    is_open = fix.trust is Trust.TRIAL and is_gpu(fix.wanted.device) and not fix.wanted.is_from_data
    if not (native.tries_fixes() and is_open and fix.place and (fix.changes_origin or isinstance(fix, MoveModule))):
        return []
    likely = takewhile(fix.wanted.holder.__ne__, dict.fromkeys(_likely_devices(case, fix, fix.place)))
    return [replace(fix, wanted=Wanted(fix.wanted.device, code), trust=Trust.GUESS) for code in likely][:_MAX_GUESSES]


def _for_a_buffer(case: Case, fixes: list[Fix]) -> list[Fix]:
    """Where no edit can move its module, as in a caller that is not being patched, a buffer can still be copied."""
    is_buffer = bool(case.route) and case.route[-1].via is Via.BUFFER
    use = at_use(case) if is_buffer and fixes and all(isinstance(fix, MoveModule) for fix in fixes) else None
    if use is None or is_harmful(case, use):
        return []
    if not any(fix.edits(case.scene.sources) for fix in fixes):
        return [_completed(case, use)]
    return [replace(_completed(case, use), trust=min(use.trust, Trust.GUESS))] if native.tries_fixes() else []


def _completed(case: Case, fix: Fix) -> Fix:
    """Only `Case.wanted` gives a fix its device, and in a job of several ranks or replicas that names no number."""
    wanted = case.wanted(fix.place) if fix.takes_device and not fix.wanted.device else fix.wanted
    also = tuple(_completed(case, part) for part in fix.also)
    fix = replace(fix, subject=as_code(fix.subject), wanted=wanted, also=also)
    return replace(fix, trust=Trust.SAFE) if _is_safe(case, fix) else fix


def screened(case: Case, candidates: Iterable[Fix | None]) -> list[Fix]:
    fixes = [fix for fix in candidates if fix and not is_harmful(case, fix)]
    local: list[Fix] = [fix for fix in fixes if isinstance(fix, MoveAtUse)]
    # If the CPU needs it too, making it on a GPU would only move the error.
    if local and case.culprit.device == "cpu":
        if case.is_named_in_cpu_code:
            fixes = local
        elif case.has_worked_on_cpu:
            fixes = [fix for fix in fixes if not fix.changes_origin]
    fixes = [_completed(case, fix) for fix in fixes]
    # A faulty helper is mended in itself, for all its callers.
    return [*(guess for fix in fixes for guess in _guesses(case, fix)), *fixes, *_for_a_buffer(case, fixes)]
