"""The causes in which the program did move the tensor, and went on with the one that it had before."""

from __future__ import annotations

import ast
from dataclasses import replace
from typing import NamedTuple

from .. import native
from ..fixes.fix import Rewrite
from ..fixes.moves import KeepMove
from ..python.objects import is_a
from ..python.owners import is_users
from ..python.stacks import Location, Stack
from ..pytorch.placement import How, Placement
from ..pytorch.tensors import Placed, is_as_made
from ..scene.scene import Scene
from ..source.tree import name_of, receiver_in
from .candidates import at_use
from .case import Case, Diagnosis, Holder, cause


class DroppedMove(NamedTuple):
    place: Location
    call: ast.Call
    stack: Stack
    is_in_loop: bool
    fix: KeepMove | None


def dropped_move(scene: Scene, moved: Placed, move: Placement) -> DroppedMove | None:
    """Follows the moved copy out of the helpers that return it, to see whether a statement or a loop drops it."""
    for place in filter(lambda location: is_users(location.file), move.locations):
        source = scene.sources.of(place)
        call = source.call_at(place, move.operation if place is move.site else "")
        if call and isinstance(source.parent_of(call), (ast.Return, ast.Lambda)):
            continue
        stack = native.intern_frames(move.locations[move.locations.index(place) :])
        fix = None
        if call and (statement := source.statement_that_drops(call)):
            receiver = receiver_in(call) if place is move.site else None
            subject = source.text_of(receiver) if receiver else scene.namer.by_variable(moved.value)
            # Assigning to a variable of a function that has returned would not reach its caller's.
            is_reached = not subject.isidentifier() or any(map(place.is_same_function, scene.locations))
            is_in_tuple = any(is_a(link.owner, tuple) for link in scene.references.links_to(moved.value))
            if subject and is_reached and call is statement.value and (subject.isidentifier() or not is_in_tuple):
                fix = KeepMove(place, subject, value=source.code_of(call))
            return DroppedMove(place, call, stack, False, fix)
        if call and (loop := source.loop_that_drops(call)):
            if isinstance(loop.target, ast.Name) and name_of(loop.iter):
                value = f"[{source.code_of(call)} for {loop.target.id} in {source.text_of(loop.iter)}]"
                fix = KeepMove(place, source.text_of(loop.iter), value=value, is_in_loop=True)
            return DroppedMove(place, call, stack, True, fix)
        break
    return None


@cause("move-result-dropped", held_by=[Holder.NO_MODULE, Holder.ATTRIBUTE])
def _move_result_dropped(case: Case) -> Diagnosis | None:
    """A tensor's .to() or .cuda() returns a copy, and the program drops it. Only a module moves in place.
    Fix: Assign the result."""
    for relative in case.relatives:
        move = Placement(relative.moved_at, case.target)
        is_to_target = move.asked and case.target.startswith(move.asked) and move.is_direct
        if found := dropped_move(case.scene, relative, move) if is_to_target else None:
            detail = f"Tensor.{move.operation} leaves the tensor where it is" + (
                f". {found.place} assigns the copy to the loop's variable, so the container keeps the original."
                if found.is_in_loop
                else f", and {found.place} discards the copy that it returns."
            )
            fixes = [] if relative.is_trained else [found.fix, at_use(case)]
            return Diagnosis(
                [detail],
                fixes,
                found.stack,
                [(f"`{case.culprit.name}` was made", case.first.stack)],
            )
    return None


@cause("original-used-after-move", held_by=[Holder.NO_MODULE])
def _original_used_after_move(case: Case) -> Diagnosis | None:
    """The program keeps a moved copy under another name, and then uses the original.
    Fix: Use the copy."""
    original, namer, move = case.culprit, case.scene.namer, Placement(case.culprit.moved_at, case.target)
    use = at_use(case) if move.site and not original.is_written and case.first.how is not How.FROM_NUMPY else None
    if use is None or move.site is None:
        return None
    named = [Placed(tensor) for tensor in case.scene.references.tensors if namer.in_function(tensor, use.place)]
    copy, *others = [each for each in named if each.origin == move.stack] or [original]
    if others or copy.device != case.target or copy.sequence < original.sequence or copy.type != original.type:
        return None
    # A move is recorded for the whole storage, so it may have been another view's, or precede a write.
    moved = receiver_in(case.scene.sources.of(move.site).call_at(move.site, move.operation))
    if name_of(moved) != original.name or not (is_as_made(original.value) and is_as_made(copy.value)):
        return None
    name = namer.by_variable(copy.value)
    detail = f"{move.where} made the copy `{name}` on {case.target}, but this is the original."
    return Diagnosis([detail], [replace(use, copy=name)])


@cause("stale-alias", held_by=[Holder.NO_MODULE, Holder.ATTRIBUTE, Holder.LOOSE_LAYER])
def _stale_alias(case: Case) -> Diagnosis | None:
    """Moving a module replaces its buffers. A second name for one still refers to the old tensor.
    Fix: Read the buffer from its module at each use."""
    for relative in case.relatives:
        move, is_own = Placement(relative.moved_at, case.target), relative is case.culprit
        is_moved_away = move.module_depth and not relative.device.startswith(move.asked)
        if is_moved_away and (is_own or relative.origin == case.culprit.first_origin):
            name = case.culprit.name if is_own else case.scene.namer.name(relative, "")
            detail = f"{move.where} moved the module, which replaced its buffer or parameter with a copy."
            advice = f"read the buffer or parameter from its module at each use, and drop the alias `{name}`."
            fix = Rewrite(case.scene.site, name, advice=advice)
            return Diagnosis([f"{detail} `{name}` is a stale alias: it still refers to the old tensor."], [fix])
    return None
