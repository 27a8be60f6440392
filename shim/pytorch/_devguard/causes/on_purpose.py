"""The causes in which a weight is where the program wants it, so that no fix may move it for good."""

from __future__ import annotations

import ast
from typing import NamedTuple

from ..fixes.devices import GiveDevice, RetargetMove
from ..fixes.fix import Fix, Rewrite
from ..fixes.moves import MoveVariable
from ..python.stacks import Stack, from_own_code, passes
from ..pytorch import known, wordings
from ..pytorch.modules import (
    devices_of_module,
    has_stock_forward,
    modules_in,
    modules_on,
    moves_its_own_state,
    parameters_of,
    registered_tensors,
)
from ..pytorch.offloading import has_any_hook, has_offloading_hook, is_offloaded, is_offloaded_by_fsdp, options_of
from ..pytorch.placement import How, Placement
from ..pytorch.references import Via
from ..pytorch.tensors import Placed, device_of, is_gpu, is_tensor, is_wrapper
from ..pytorch.wordings import Kind
from ..scene.naming import as_code
from ..source.tree import receiver_in
from .attributes import move_of
from .candidates import at_use, bring_peer
from .case import REGISTERED, Case, Diagnosis, Holder, cause

_MAX_MODULES = 2000
_NEW_VALUES = (How.FACTORY, How.TENSOR_TYPE, How.FROM_NUMPY, How.LOADED)


class _Purpose(NamedTuple):
    detail: str
    origin: Stack
    layer: object = None  # Calling it brings the weight to the GPU.
    is_parked: bool = False  # The program itself takes it off the GPU, and has to bring it back.


def _moves_off(case: Case) -> list[Placement]:
    """The latest first."""
    moves = (Placement(stack, case.held.device) for stack in (case.held.moved_at, case.held.origin))
    return [move for move in moves if move.asked == "cpu" and (move.is_move or move.is_assignment)]


def _offloader(case: Case) -> _Purpose | None:
    between_calls = [move.stack for move in _moves_off(case) if passes(move.locations, known.MODULE_CALL)]
    for module in modules_on(case.route):
        # Weights on the CPU may just have been left there. Any hook counts if they have no data, or leave in a call.
        is_hooked = has_any_hook(module) and (case.culprit.device == "meta" or bool(between_calls))
        is_sharded = case.route[-1].via is not Via.BUFFER and is_offloaded_by_fsdp(module)
        if not (is_sharded or is_hooked or has_offloading_hook(module)):
            continue
        name, mover = case.scene.namer.of_module(module), "FSDP" if is_sharded else "a hook"
        detail = f"`{name}` is offloaded: {mover} brings its weights to the GPU only while it is being called."
        # One that is running has had its turn.
        origin = case.held.origin if is_sharded else [*between_calls, case.held.origin][0]
        return None if case.scene.is_calling(module) and not is_sharded else _Purpose(detail, origin, module)
    return None


def _upload_by_a_layer(case: Case) -> str:
    """The line, in a model on the CPU whose every layer with weights has a forward of its own to do that."""
    model = case.route[0].owner
    layers = list(filter(parameters_of, modules_in(model)))
    if devices_of_module(model) != {"cpu"} or any(map(has_stock_forward, layers)):
        return ""
    moves = (Placement(Placed(weight).moved_at, "cpu") for layer in layers for weight in parameters_of(layer))
    uploads = (move for move in moves if is_gpu(move.asked) and move.is_direct and move.is_in_forward)
    return next((move.where for move in uploads), "")


def _is_given(case: Case, move: Placement) -> bool:
    """Whether the constructor's caller chose the device."""
    return move.site is not None and case.scene.sources.of(move.site).passes_a_parameter(move.site)


def _makes_a_copy_for_the_cpu(case: Case, move: Placement) -> bool:
    """As in `average = deepcopy(model).cpu()`."""
    place = move.call if move.module_depth and move.stack == case.held.origin else None
    call = case.scene.sources.of(place).call_at(place, move.operation) if place else None
    return isinstance(receiver_in(call), ast.Call)


def _keeper(case: Case) -> _Purpose | None:
    first, held = case.first, case.held
    for move in _moves_off(case):
        is_new = first.how in _NEW_VALUES and not first.needs_the_cpu
        if (move.is_assignment and not is_new) or (passes(move.locations, known.MODULE_CALL) and move.module_depth):
            return _Purpose(f"{move.where} offloads it to the CPU.", move.stack, is_parked=True)
        # `.cpu()` before saving is a passing visit. A constructor that is given the device is configuring its object.
        is_set_up = move.module_depth and move.operation == "to" and move.site and move.site.name == "__init__"
        if (is_set_up and _is_given(case, move)) or _makes_a_copy_for_the_cpu(case, move):
            return _Purpose(f"{case.quoted(move)} keeps it on the CPU on purpose.", move.stack)
    is_by_name = first.asked == "cpu" and first.passes(known.LAYER_CONSTRUCTOR) and not first.is_move
    # A whole model may have been built on its constructor's default device.
    is_apart = devices_of_module(case.route[0].owner) != {"cpu"} or not _is_given(case, first)
    if is_by_name and is_apart and not first.is_followed:
        return _Purpose(f"{case.quoted(first)} keeps it on the CPU on purpose.", first.stack)
    for module in filter(moves_its_own_state, modules_on(case.route)[:-1]):
        passed = move_of(case, modules_on(case.route)[-1])
        if passed and held.sequence < passed.sequence and passed.placement.module_depth > len(case.route) - 1:
            name = case.scene.namer.of_module(module)
            return _Purpose(f"{passed}, and `{name}` has its own _apply, which keeps it on the CPU.", held.origin)
    if upload := _upload_by_a_layer(case):
        return _Purpose(
            f"The model stays on the CPU, and its layers upload their weights, as at {upload}.", held.origin
        )
    return _Purpose("Its device map keeps it on the CPU on purpose.", held.origin) if case.has_device_map else None


def _so_that_a_hook_runs(case: Case, hooked: object) -> str:
    scene, holders = case.scene, modules_on(case.route)
    name, part = (as_code(scene.namer.of_module(each)) for each in (hooked, holders[0]))
    running = [each for each in scene.running_modules() if any(each is holder for holder in holders)]
    option_for_parents, option_for_leaves = options_of(hooked)
    if any(each is hooked for each in running) and hooked is not holders[0]:
        # Its forward would compute something else than the method that is running.
        return f"offload each layer by itself{option_for_leaves}: the hook of `{name}` does not run for this method."
    if running and running[0] is not holders[0] and not scene.use_of(case.culprit):
        reader, option = (
            as_code(scene.namer.of_module(running[0])),
            option_for_parents.format(type(running[0]).__name__),
        )
        return f"offload `{reader}` as a whole{option}: it reads the weights of `{part}` without calling it."
    return f"get the result by calling `{name}(...)` itself, so that its hook runs, and not from its parts."


def _leaving_it_there(case: Case, purpose: _Purpose) -> Diagnosis:
    scene, culprit, owner = case.scene, case.culprit, case.route[-1].owner
    layer = as_code(scene.namer.of_module(owner if purpose.layer is None else purpose.layer))
    is_inside_layer = any(each is owner for each in scene.running_modules()) and not scene.use_of(culprit)
    fixes: list[Fix | None] = []
    if culprit.device == "cpu" and not is_inside_layer:
        fixes = [None if culprit.is_written else at_use(case), bring_peer(case, even_a_weight=True)]
    if any(fixes):
        return Diagnosis([purpose.detail], fixes, purpose.origin)
    if culprit.device == "meta" and culprit.is_written:
        advice = f"change `{culprit.name}` before its model is offloaded: between calls it has no data."
    elif purpose.layer is not None and not culprit.is_written and not scene.is_calling(purpose.layer):
        advice = _so_that_a_hook_runs(case, purpose.layer)
    elif is_inside_layer and purpose.is_parked:
        advice = f"bring the weights of `{layer}` to the GPU before each call of it, and offload them again afterwards."
    elif is_inside_layer:
        advice = f"call `{layer}` with its inputs on the CPU, and move its result to their GPU."
    else:
        advice = f"bring the other operands to the CPU, where `{culprit.name}` is kept."
    return Diagnosis([purpose.detail], [Rewrite(scene.own_site, layer, advice=advice)], purpose.origin)


@cause("payload-left-behind")
def _payload_left_behind(case: Case) -> Diagnosis | None:
    """A quantized weight is a tensor that wraps others. Assigning its .data moves the wrapper, and not what it wraps.
    Fix: Replace the whole tensor, as torch.utils.swap_tensors does."""
    for relative in case.relatives:
        for link in case.scene.references.links_to(relative.value):
            if link.via is Via.ATTRIBUTE and is_tensor(link.owner) and device_of(link.owner) != relative.device:
                name, kind = case.scene.namer.in_module(link.owner) or "it", type(link.owner).__name__
                detail = f"The {kind} `{name}` says that it is on {device_of(link.owner)}, but its `{link.key}` is not."
                advice = "move the whole wrapper, with torch.utils.swap_tensors, and not by assigning its .data."
                wrapper = Placed(link.owner)
                moves = (Placement(stack, wrapper.device) for stack in (wrapper.origin, relative.moved_at))
                move = next((each.stack for each in moves if each.is_move and each.site), relative.origin)
                return Diagnosis([detail], [Rewrite(None, name, advice=advice)], from_own_code(move))
    return None


@cause("moved-after-offloading", held_by=REGISTERED)
def _moved_after_offloading(case: Case) -> Diagnosis | None:
    """A model is moved to a GPU after FSDP was told to keep its parameters on the CPU.
    Fix: Drop that move."""
    if case.scene.error.kind is not Kind.WRAPPED_MODULE or case.target != "cpu":
        return None
    # FSDP may have replaced a shard since, and with it the record of the move.
    move = Placement(case.held.origin, case.held.device)
    detail = f"FSDP keeps the parameters on the CPU between calls, but they have been put on {move.device}."
    where = f"at {move.where}" if move.site else "after wrapping the model"
    advice = f"leave the parameters on the CPU {where}: FSDP brings each to the GPU when it is needed."
    return Diagnosis([detail], [Rewrite(move.call, advice=advice)], move.stack)


def _offloaded_weights(case: Case) -> list[Placed]:
    """One of each offloaded module in reach, if it is where the culprit is, or its hook has just fetched it."""
    return [
        Placed(weight)
        for module in filter(is_offloaded, case.scene.references.modules[:_MAX_MODULES])
        for weight in registered_tensors(module)[:1]
        if device_of(weight) == case.culprit.device or case.scene.is_calling(module)
    ]


@cause("offloading-needs-a-cpu-backend")
def _needs_a_cpu_backend(case: Case) -> Diagnosis | None:
    """Offloading keeps gradients on the CPU, and a collective over them, as in clipping, finds only NCCL.
    Fix: Create the process group with the backend "cpu:gloo,cuda:nccl"."""
    is_refused = case.scene.error.parts(wordings.NO_BACKEND_FOR_THE_CPU)
    # A tensor that the user's code made by itself has nothing to do with the offloading.
    is_of_weights = case.holder in REGISTERED or is_wrapper(case.culprit.value)
    weights = _offloaded_weights(case) if is_refused and is_of_weights else []
    if not weights:
        return None
    detail = "Offloading keeps the weights and gradients on the CPU, and this process group serves only GPUs."
    advice = 'give the process group a backend for the CPU too: init_process_group("cpu:gloo,cuda:nccl").'
    return Diagnosis([detail], [Rewrite(advice=advice)], weights[0].origin)


@cause("follows-offloaded-weight")
def _follows_offloaded_weight(case: Case) -> Diagnosis | None:
    """A tensor is sent to the device of a model's weights, as by model.device, and offloading keeps those off the GPU.
    Fix: Send it to the GPU that runs the model."""
    culprit = case.culprit
    # A move that finds the tensor there already makes no new one.
    moves = (Placement(stack, culprit.device) for stack in (culprit.moved_at, culprit.first_origin))
    move = next((each for each in moves if each.is_followed and each.is_direct and not is_gpu(each.asked)), None)
    is_candidate = move and not culprit.route and not is_gpu(culprit.device) and not culprit.is_written
    weights = _offloaded_weights(case) if is_candidate else []
    if move is None or not weights or (culprit.device == "cpu" and not move.is_move):
        return None
    detail = (
        f"{case.quoted(move)} takes another tensor's device. "
        f"`{case.scene.namer.in_module(weights[0].value)}` is offloaded, so between calls it is not on a GPU."
    )
    wanted = case.wanted(move.site)
    fix: Fix = RetargetMove(move.site) if move.is_move else GiveDevice(move.site, function=move.operation)
    if not wanted.holder:
        fix = Rewrite(
            move.site, advice=f"send it to the GPU that runs the model at {move.site}, not to the weights' device."
        )
    return Diagnosis([detail], [fix, at_use(case)], move.stack)


@cause("offloaded-layer-bypassed", held_by=REGISTERED)
def _offloaded_layer_bypassed(case: Case) -> Diagnosis | None:
    """A hook or FSDP brings a layer's weights to the GPU while the layer is called, and they are used without that.
    Fix: Call the layer so that its hook runs, use a copy, or bring the other operand to the weight."""
    purpose = None if is_gpu(case.culprit.device) else _offloader(case)
    return purpose and _leaving_it_there(case, purpose)


@cause("kept-on-cpu", held_by=REGISTERED)
def _kept_on_cpu(case: Case) -> Diagnosis | None:
    """A layer is kept on the CPU on purpose, as by device="cpu", .data or a device map, and meets a tensor on a GPU.
    Fix: Bring the other operand to it, or use a copy for that call."""
    if case.culprit.device != "cpu":
        return None
    if case.route[-1].via is Via.BUFFER and any(map(is_offloaded_by_fsdp, modules_on(case.route))):
        detail = "FSDP brings offloaded parameters to the GPU, but no buffers. Moving the model would undo that."
        fixes = [MoveVariable(Placement(case.held.origin, "cpu").call, case.held_name), at_use(case)]
        return Diagnosis([detail], fixes, case.held.origin, cause="part-of-model-not-moved")
    purpose = _keeper(case)
    return purpose and _leaving_it_there(case, purpose)


@cause("weight-shared-across-gpus", held_by=[Holder.MODULE])
def _shared_across_gpus(case: Case) -> Diagnosis | None:
    """Layers on several GPUs share one module, which can only be on one of them.
    Fix: Move its weight where it is used."""
    owner = case.route[-1].owner
    if not is_gpu(case.culprit.device) or not is_gpu(case.target) or not case.scene.is_shared(owner):
        return None
    name = case.scene.namer.of_module(owner)
    detail = f"Several layers share `{name}`, and the last move left it on {case.culprit.device}."
    return Diagnosis([detail], [at_use(case)], case.held.origin)
