"""The causes that lie in the call that chose a tensor's device."""

from __future__ import annotations

import ast
from dataclasses import replace

from .. import native
from ..fixes.devices import AskForDefault, GiveDevice, RetargetMove, SelectDevice
from ..fixes.fix import Rewrite
from ..fixes.moves import MoveBatch
from ..python.runners import THREAD
from ..python.stacks import from_own_code, passes, site_at, site_of
from ..pytorch import known
from ..pytorch.modules import devices_of_module, modules_on, registered_tensors
from ..pytorch.placement import Default, How, Placement
from ..pytorch.process import current_device, where_program_chose_device
from ..pytorch.tensors import Placed, device_of, is_gpu
from ..pytorch.wordings import CAPTURED_COPY
from ..source.tree import names_in, of_kind
from .candidates import at_use, bring_peer, either_end, general, last_resort
from .case import Case, Diagnosis, cause
from .culprit import query_for_default

_MAX_MODULES_LOOKED_AT = 30
_ON_CPU_UNASKED = (How.FACTORY, How.TENSOR_TYPE, How.FROM_NUMPY)


@cause("loaded-elsewhere", chosen_by=[How.LOADED])
def _loaded_elsewhere(case: Case) -> Diagnosis | None:
    """torch.load returns each tensor to the device that it was saved from, or to the one in map_location.
    Fix: Give map_location the device that is meant."""
    first, on_gpu = case.first, is_gpu(case.culprit.device)
    is_unmapped = on_gpu and not first.passes(known.MAPPED_LOAD)
    reason = ", where it was when it was saved, having no map_location" if is_unmapped else ""
    remap = GiveDevice(first.call, function="load") if first.passes(*known.LOADING) else None
    # A checkpoint may also hold what has to stay on the CPU, such as a generator's state.
    fixes = either_end(case, remap, on_gpu or case.culprit.is_weight)
    return Diagnosis([f"{case.quoted(first)} loaded it onto {case.culprit.device}{reason}."], fixes)


@cause("split-without-handover")
def _split_without_handover(case: Case) -> Diagnosis | None:
    """A model is split over several GPUs, and nothing moves a tensor from one part to the next.
    Fix: Move it where it crosses over."""
    culprit, scene, peer, both = case.culprit, case.scene, case.peer, {case.culprit.device, case.target}
    is_input = case.first.how is How.CURRENT_GPU and not case.first.module_depth and not culprit.is_computed
    if not all(map(is_gpu, both)) or scene.replica_device or culprit.is_weight or culprit.is_written or is_input:
        return None
    modules = [*modules_on(peer.route if peer else []), *scene.running_modules(), *scene.references.modules]
    model = next((each for each in modules[:_MAX_MODULES_LOOKED_AT] if both <= devices_of_module(each)), None)
    crossing = at_use(case)
    if model is None or crossing is None:
        return None
    # The later part's result may have no name to take a device from. A GPU's number would suit only this split.
    back = None if crossing.wanted.holder else bring_peer(case)
    crossing = back if back and back.wanted.holder else crossing
    there = next(tensor for tensor in registered_tensors(model) if device_of(tensor) == case.target)
    placed_at = peer.origin if peer and peer.is_weight else Placed(there).origin
    detail = f"`{scene.namer.of_module(model)}` is split across {culprit.device} and {case.target}"
    return Diagnosis(
        [f"{detail}, and PyTorch does not move tensors from one part to the next."],
        [replace(crossing, crosses_over=True)],
        culprit.origin,
        [(f"The part on {case.target} was put there", placed_at)] if site_at(placed_at) else [],
    )


@cause("sent-to-current-gpu", chosen_by=[How.CURRENT_GPU])
def _sent_to_current_gpu(case: Case) -> Diagnosis | None:
    """.cuda() or "cuda" with no index means the thread's current GPU, which is not the one that the work is on.
    Fix: Take the device from a tensor, or call torch.cuda.set_device."""
    scene, fixes = case.scene, general(case, not case.is_derived)
    if current_device() == case.culprit.device == "cuda:0" and not scene.replica_device:
        fixes.insert(
            0 if scene.has_several_ranks else len(fixes), SelectDevice(site_at(from_own_code(case.first.stack)))
        )
    detail = f"{case.quoted(case.first)} gives no index, so it went to the current device, {case.culprit.device}."
    if (made := case.first.site) and scene.sources.of(made).is_cached(made.line):
        each = Rewrite(made, advice=f"give the function at {made} a device parameter, so that it keeps one for each.")
        return Diagnosis([detail, "Its function keeps that result for all its callers."], [at_use(case), each])
    chosen_at, started_at = where_program_chose_device(), native.where_work_was_started()
    if case.culprit.device != "cuda:0" or not passes(case.first.locations, THREAD) or scene.replica_device:
        return Diagnosis([detail], fixes, related=[("This thread last chose its device", chosen_at)])
    if chosen_at:
        # That choice was the failing thread's alone.
        place = site_at(from_own_code(case.first.stack))
        fixes.insert(0, Rewrite(place, advice=SelectDevice(place, wanted=case.wanted(place)).words()))
    return Diagnosis(
        [detail, "That line ran in a thread of its own, and each thread starts on cuda:0."],
        fixes,
        related=[("The failing thread's work was started", started_at)],
    )


@cause("batch-not-moved", chosen_by=[How.BATCH])
def _batch_not_moved(case: Case) -> Diagnosis | None:
    """A DataLoader's batches are on the CPU, and the loop moves only a part of one, or none.
    Fix: Move it at the top of the loop."""
    loop, followed = site_of(case.first.outside_loader), case.culprit.followed_origin
    names = (
        case.scene.namer.in_function(each.value, loop) for each in case.relatives if each.origin == case.first.stack
    )
    # A slice of the batch may have a name too, but not yet at the top of the loop.
    loops = of_kind(ast.For, case.scene.sources.of(loop).nodes_at(loop.line)) if loop else []
    later = {name for each in loops for name in names_in(each.body, ast.Store) - names_in([each.target])}
    name = next((name for name in names if name and name not in later), "")
    # With workers or pinning, no line of the user's was running when the batch arrived.
    origin = native.intern_frames(case.first.outside_loader) if loop else case.scene.binding_of(case.culprit.value)
    return Diagnosis(
        ["It comes from a DataLoader, whose batches are on the CPU, and nothing moved it."],
        either_end(case, MoveBatch(loop, name) if name else None),
        origin or followed,
        [("The data set's entry was made", followed)],
    )


@cause("computed-before-the-move", chosen_by=[How.LAYER, How.COPIED])
def _computed_before_the_move(case: Case) -> Diagnosis | None:
    """A tensor was computed from a layer's weights while those were on the CPU. It does not move with them.
    Fix: Move it where it is used."""
    if case.culprit.device != "cpu" or not case.is_derived:
        return None
    detail = "It was computed from a layer's weights while those were on the CPU, and does not move with them."
    # As for an average of the weights. Building the layer on the GPU would give it other ones.
    fixes = [bring_peer(case, even_a_weight=True)] if case.culprit.is_written else [at_use(case)]
    return Diagnosis([detail], fixes, case.culprit.origin, [("The layer was built", case.first.stack)])


@cause("made-without-device", chosen_by=_ON_CPU_UNASKED)
def _made_without_device(case: Case) -> Diagnosis | None:
    """A constructor with no device, an old tensor type or torch.from_numpy makes a tensor on the CPU.
    Fix: Give it the device of the tensors that it meets, as in device=x.device."""
    first = case.first
    if case.culprit.device != "cpu":
        return None
    # A move that finds the tensor there already makes no new one, but would undo an edit before it.
    for move in (Placement(relative.moved_at, "cpu") for relative in case.relatives):
        if move.asked == "cpu" and move.is_direct and move.site and move.site.is_same_function(first.site):
            fixes = either_end(case, RetargetMove(move.site), False)
            return Diagnosis([f"{case.quoted(move)} put it on cpu."], fixes, move.stack)
    details = {
        How.FACTORY: f"{case.quoted(first)} was given no device, so it makes a tensor on the CPU.",
        How.TENSOR_TYPE: f"{case.quoted(first)} uses a tensor type that always means the CPU.",
        How.FROM_NUMPY: "It wraps a NumPy array or a buffer, which is always on the CPU, and nothing moved it.",
    }
    # Made on the GPU at that line, it would still be uploaded during the capture.
    is_captured = (
        case.scene.error.wording is CAPTURED_COPY and first.site and first.site.is_same_function(case.scene.site)
    )
    return Diagnosis([details[first.how]], [last_resort(case)] if is_captured else ())


@cause("fixed-device", chosen_by=[How.EXPLICIT])
def _fixed_device(case: Case) -> Diagnosis | None:
    """A line names one device, and the tensor is then used on another, as by another rank, replica or layer.
    Fix: Take the device from the tensors that it meets."""
    first, culprit, on_gpu = case.first, case.culprit, is_gpu(case.culprit.device)
    details = [f"{case.quoted(first)} put it on {culprit.device}."]
    if not on_gpu and Default() and (query := query_for_default(case.scene, culprit)):
        details.append("torch.Tensor() is on the CPU whatever torch.set_default_device was given.")
        return Diagnosis(details, [AskForDefault(query), *either_end(case, None)])
    if on_gpu and passes(first.locations, known.REPLICA):
        details.append(f"DataParallel runs this code once on each GPU, and this replica is on {case.target}.")
        return Diagnosis(details, [RetargetMove(first.call, is_in_replica=True)])
    if culprit.is_written and len({each.storage for each in case.relatives if each.origin == first.stack}) > 1:
        advice = f"make each tensor of {first.where} on the device where it will be used, with device=."
        return Diagnosis(details, [Rewrite(first.call, culprit.name, advice=advice)])
    if culprit.is_written and first.is_move and first.asked == "cpu" and not first.is_followed:
        # A copy that is sent to the CPU and updated there is meant to stay there.
        return Diagnosis(details, [bring_peer(case, even_a_weight=True)])
    # The lines between may need it where it was put.
    if case.is_derived and first.is_move and not case.scene.has_several_ranks:
        return Diagnosis(details, [at_use(case)])
    # A GPU that was named on purpose may be the right one for the tensor's other uses, but not in a rank.
    prefers_origin = (case.scene.has_several_ranks if on_gpu else not first.is_move) or bool(first.module_depth)
    followed = [("It took the device of the tensor made", culprit.followed_origin)] if on_gpu else []
    is_kept = culprit.is_tensor and any(map(case.scene.references.links_to, (each.value for each in case.relatives)))
    if on_gpu and is_kept and first.is_followed and first.site and first.site.is_same_function(case.scene.site):
        # The line follows its input already, but it ran in an earlier call.
        keep = Rewrite(first.site, culprit.name, advice=f"keep one for each device at {first.site}, or none.")
        return Diagnosis([*details, "It has been kept since."], [at_use(case), keep], related=followed)
    return Diagnosis(details, general(case, prefers_origin), related=followed)
