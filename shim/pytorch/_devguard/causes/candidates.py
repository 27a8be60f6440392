"""The general fixes, at each end of a culprit's path: the call that chose its device, and the one that refused it."""

from __future__ import annotations

from ..fixes.devices import GiveDevice, ReplaceConstructor, RetargetMove
from ..fixes.fix import Fix, Rewrite, Trust
from ..fixes.moves import AddOutOfPlace, MoveAtUse, MoveResult
from ..python.objects import values_of
from ..pytorch import known
from ..pytorch.placement import How
from ..pytorch.tensors import is_tensor
from ..pytorch.wordings import CAPTURED_COPY
from ..scene.device_code import wanted_at
from ..source.tree import name_of
from ..source.values import may_be_no_tensor, must_be_tensor
from .case import Case


def _is_filled_at_random(case: Case) -> bool:
    """As in `torch.empty(3).normal_()`, which gives other numbers on a GPU, and refuses a generator of the CPU."""
    made = case.first.site if case.first.is_direct else None
    source = made and case.scene.sources.of(made)
    call = source.call_at(made, case.first.operation) if made and source else None
    return bool(source and call and name_of(source.parent_of(call)).lstrip(".") in known.RANDOM_FILLS)


def at_origin(case: Case) -> Fix | None:
    first, is_trained = case.first, any(each.is_trained for each in case.relatives)
    if first.is_move:
        dtype = "..." if case.is_derived else case.culprit.dtype
        return RetargetMove(first.call, dtype=dtype if first.operation == "type" else "")
    if _is_filled_at_random(case) and not is_trained and not case.culprit.is_written:
        return None
    if first.is_direct and first.operation in known.RANDOM and not is_trained:
        return MoveResult(first.site)
    if first.is_direct and not first.needs_the_cpu and first.how is not How.FROM_NUMPY and first.operation != "new":
        trust = Trust.ADVICE if first.operation in known.RANDOM else Trust.TRIAL
        return GiveDevice(first.site, trust=trust, function=first.operation)
    if first.passes(known.LAYER_CONSTRUCTOR):
        return GiveDevice(first.site)
    if first.operation == "new" and is_trained:
        return ReplaceConstructor(first.site)
    return MoveResult(first.site) if first.is_direct or first.how is How.FROM_NUMPY else None


def at_use(case: Case) -> MoveAtUse | None:
    use = case.scene.use_of(case.culprit) if case.culprit.is_tensor else None
    if use is None:
        return None
    is_plain = not use.is_container or (type(use.value) is list and all(map(is_tensor, values_of(use.value))))
    trust = Trust.TRIAL if is_plain else Trust.ADVICE
    source = case.scene.sources.of(use.place)
    node = None if use.is_container else source.node_at(use.place)
    is_open = node is not None and not must_be_tensor(source, node) and may_be_no_tensor(source, node, node.lineno)
    wanted = case.wanted(use.place)
    return MoveAtUse(use.place, use.code, wanted, trust, is_list=use.is_container, may_be_no_tensor=is_open)


def bring_peer(case: Case, even_a_weight: bool = False) -> MoveAtUse | None:
    """Leaves the culprit alone. It is offered only where one other operand, which is only read, has to follow."""
    others = [operand for operand in case.operands if operand.device != case.culprit.device]
    can_follow = len(others) == 1 and others[0].is_tensor and not others[0].is_written
    can_follow = can_follow and (even_a_weight or not others[0].is_weight)
    use = case.scene.use_of(others[0]) if can_follow else None
    if use is None or use.is_container:
        return None
    return MoveAtUse(use.place, use.code, wanted_at(case.scene, use.place, case.culprit.device, case.culprit))


def _out_of_place(case: Case) -> Fix | None:
    """For a sum that starts from a number on the CPU. It may widen the sum's type, so it needs a trial."""
    culprit, made = case.culprit, case.first.site
    is_own_sum = culprit.is_cpu_scalar and made is not None and made.is_same_function(case.scene.site)
    fix = AddOutOfPlace(made, culprit.expression) if is_own_sum and not case.was_put_on_cpu_by_name else None
    return fix if fix and fix.edits(case.scene.sources) else None


def either_end(case: Case, origin: Fix | None, prefers_origin: bool = True) -> list[Fix | None]:
    """The tensor's other uses would feel a fix at the origin, and not one at the failing line."""
    if case.culprit.is_written:
        return [origin, _out_of_place(case), bring_peer(case)]
    return [origin, at_use(case)] if prefers_origin else [at_use(case), origin]


def general(case: Case, prefers_origin: bool = True) -> list[Fix | None]:
    origin, made = at_origin(case), case.first.site
    # Without an expression for the device there, the edit would tie a helper or a constant to one GPU.
    has_device = origin and (case.wanted(origin.place).holder or (made and made.is_same_function(case.scene.site)))
    # A module that only followed some tensor's device has no say in where that tensor is.
    has_followed = bool(case.route) and case.first.stack != case.culprit.first_origin
    return either_end(case, origin, prefers_origin and not has_followed and bool(has_device or case.is_used_again))


def last_resort(case: Case) -> Fix:
    place, name = case.first.call, case.culprit.name
    wanted = case.wanted(place)
    if case.was_put_on_cpu_by_name:
        return Rewrite(case.scene.site, name, advice=f"bring the other operands to the CPU, where `{name}` is kept.")
    if case.others_of_its_line:
        other = case.others_of_its_line[0]
        return Rewrite(
            place, name, advice=f"leave each layer on its own GPU at {place}: that line also places `{other}`."
        )
    if case.scene.error.wording is CAPTURED_COPY:
        return Rewrite(place, name, wanted, advice=f"put `{name}` on the GPU once, before the capture begins.")
    return Rewrite(place, name, wanted, advice=f"make `{name}` with device={wanted} in the first place.")
