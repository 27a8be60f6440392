"""Decides which operand is the odd one out."""

from __future__ import annotations

import ast
import math
from collections import Counter
from typing import NamedTuple, Sequence

from ..python.frames import variables_of
from ..python.runners import THREAD
from ..python.stacks import Location, passes
from ..pytorch.modules import devices_of_module, registered_tensors, registered_with_depths
from ..pytorch.placement import Default, How, Placement
from ..pytorch.process import current_device, rank_device
from ..pytorch.tensors import Placed, device_of, is_gpu, is_tensor, placed_inside
from ..pytorch.wordings import Kind
from ..scene.scene import Operand, Scene
from ..source.tree import names_in, of_kind
from ..source.values import legacy_device_query


class Blame(NamedTuple):
    culprit: Operand | None  # None for a toss-up.
    target: str


def _foremost(operands: Sequence[Operand]) -> Operand:
    """A layer is known by its weight, not by its bias."""
    return min(operands, key=lambda each: (each.may_stay_on_cpu, bool(each.route) and len(each.shape) == 1))


def _home_device(scene: Scene) -> str:
    """The GPU that this replica or rank is meant to work on, or an empty string."""
    if not scene.has_several_ranks:
        return scene.replica_device
    # Every process starts on cuda:0, so only another current device shows a choice.
    return current_device() if current_device() != "cuda:0" else rank_device() or current_device()


def _stayed_on_the_gpu(operand: Operand) -> bool:
    """Whether it is a plain attribute of a module that has since been moved to the CPU."""
    is_plain = operand.route and not operand.route[-1].is_registered
    weights = [Placed(tensor) for tensor in registered_tensors(operand.route[0].owner)[:200]] if is_plain else []
    return bool(weights) and all(
        weight.device == "cpu" and Placement(weight.origin, "cpu").module_depth and weight.sequence > operand.sequence
        for weight in weights
    )


def query_for_default(scene: Scene, operand: Operand) -> Location | None:
    """The `torch.Tensor().device` by which its code meant to put it on the default device."""
    made = operand.deciding.site if operand.deciding.how is How.EXPLICIT else None
    query = made and legacy_device_query(scene.sources.of(made), made.line)
    return scene.sources.of(made).place_of(query, "") if made and query else None


def _size(operand: Operand) -> int:
    return math.prod(length for length in operand.shape if type(length) is int)


def _devices_met_later(scene: Scene, operands: Sequence[Operand], results: set[str]) -> set[str]:
    """The GPUs of the variables, other than the operands, that the failing line adds to, or that its result meets."""
    if scene.site is None or scene.site_frame is None:
        return set()
    source = scene.sources.of(scene.site)
    names = {name for line in source.later_uses(results, scene.site.line) for name in source.names_at(line, ast.Load)}
    totals = names_in(each.target for each in of_kind(ast.AugAssign, source.nodes_at(scene.site.line)))
    variables = variables_of(scene.site_frame)
    values = [value for name, value in variables.items() if name in names - results and is_tensor(value)]
    values += placed_inside([value for name, value in variables.items() if name in totals])
    others = [value for value in values if not any(value is each.value for each in operands)]
    return set(filter(is_gpu, map(device_of, others)))


class _Doubts(NamedTuple):
    """The reasons to think that an operand is the one to move, the weightiest first."""

    is_optimizer_state: bool
    is_away_from_its_rank: bool
    is_unregistered: bool
    is_outnumbered_among_weights: bool
    is_shared_by_layers: bool
    unaskedness: int  # By a default, by a checkpoint, or by being the current GPU.
    meets_a_weight: bool
    is_where_a_thread_starts: bool
    is_made_away_from_the_model: bool
    is_outnumbered: bool
    is_away_from_what_comes_next: bool  # The later lines that take the result bring tensors of another GPU.
    flows_into_the_others: tuple[bool, bool]  # Into a total or a buffer, or as labels do into a model's outputs.
    is_upstream_in_a_split: bool
    is_smaller: bool
    joins_a_total: bool  # As the term does in `total = total + term`.


def _between_gpus(scene: Scene, operands: Sequence[Operand], default: Default) -> str:
    """The wrong one among several GPUs: the first doubt that singles one out decides."""
    home, counts = _home_device(scene), Counter(operand.device for operand in operands)
    weights = {operand.device for operand in operands if operand.is_weight}
    is_split = any(set(counts) <= devices_of_module(module) for module in scene.running_modules())

    # The GPUs of the running layer's own weights, without those of its parts.
    layers = scene.running_modules()[:1]
    hosts = {device_of(each) for layer in layers for each, depth in registered_with_depths(layer) if depth == 1}

    rebound = scene.sources.of(scene.site).names_at(scene.site.line, ast.Store) if scene.site else set()

    awaited = _devices_met_later(scene, operands, rebound)

    def doubts(operand: Operand) -> _Doubts:
        made, is_outnumbered = operand.deciding, counts[operand.device] < max(counts.values())
        is_made_by_name = made.how is How.EXPLICIT and not made.is_move and not made.is_followed
        modules = scene.references.modules[:30] if is_made_by_name else []
        models = {device for module in modules for device in devices_of_module(module)}
        return _Doubts(
            bool(scene.namer.optimizer_route(operand.value)),
            home in counts and operand.device != home,
            not all(link.is_registered for link in operand.route),
            len(weights) > 1 and is_outnumbered,
            operand.is_weight and scene.is_shared(operand.route[-1].owner) and bool(hosts - {operand.device}),
            3 if default.placed(made) else {How.LOADED: 2, How.CURRENT_GPU: 1}.get(made.how, 0),
            len(weights) == 1 and not operand.is_weight,
            made.how is How.CURRENT_GPU and operand.device == "cuda:0" and passes(made.locations, THREAD),
            any(map(is_gpu, models)) and operand.device not in models,
            is_outnumbered,
            len(awaited) == 1 and operand.device not in awaited and not operand.is_written,
            (not operand.is_written, not operand.is_computed),
            is_split and 0 < operand.sequence == min(other.sequence for other in operands),
            _size(operand) < max(map(_size, operands)),
            operand.expression not in rebound,
        )

    for column in zip(*map(doubts, operands)):
        devices = {operand.device for operand, doubt in zip(operands, column) if doubt == max(column)}
        if len(devices) == 1:
            return devices.pop()
    return ""


def blame(scene: Scene, operands: Sequence[Operand], default: Default) -> Blame:
    """Takes operands that are on more than one device, or on a device of a kind that the operation refuses."""
    on_gpu = [operand for operand in operands if is_gpu(operand.device)]
    on_cpu, on_meta = ([operand for operand in operands if operand.device == device] for device in ("cpu", "meta"))
    some_gpu = on_gpu[0].device if on_gpu else _home_device(scene) or "cuda"
    if scene.error.kind is Kind.NEEDS_CPU:
        # Where several are on the GPU, it is the lengths, the indices or the step count that may not be.
        def likeliness(operand: Operand) -> tuple[bool, bool]:
            return scene.call.accepts_on_cpu(operand.value), operand.dtype.startswith(("int", "uint"))

        return Blame(max(reversed(on_gpu), key=likeliness), "cpu")
    if scene.error.kind is Kind.NEEDS_GPU:
        return Blame(_foremost(on_cpu), some_gpu)
    if on_meta:
        return Blame(_foremost(on_meta), "cpu" if on_cpu and not on_gpu else some_gpu)
    # What the call takes on the CPU is to blame only if nothing else can be.
    several_gpus = len({operand.device for operand in on_gpu}) > 1
    if on_cpu and on_gpu and not (several_gpus and all(operand.may_stay_on_cpu for operand in on_cpu)):
        # A model that is on the GPU by default is meant to be. A lone tensor that is may be a surprise.
        lone = [each for each in on_gpu if not each.is_weight and each.deciding.how is not How.LAYER]
        is_surprise = lone == on_gpu and all(default.placed(each.deciding) for each in lone)
        is_surprise = is_surprise and not any(query_for_default(scene, each) for each in on_cpu)
        if is_surprise or all(map(_stayed_on_the_gpu, on_gpu)):
            return Blame(_foremost(on_gpu), "cpu")
        return Blame(_foremost(on_cpu), some_gpu)
    wrong = _between_gpus(scene, on_gpu, default) if several_gpus else ""
    if not wrong:
        return Blame(None, "")
    target = next(operand.device for operand in on_gpu if operand.device != wrong)
    return Blame(_foremost([operand for operand in on_gpu if operand.device == wrong]), target)
