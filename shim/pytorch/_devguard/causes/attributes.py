"""The causes in which a module holds a tensor or a layer, and has not registered it."""

from __future__ import annotations

import dis
import sys
from itertools import takewhile
from types import FunctionType
from typing import NamedTuple

import torch

from ..fixes.fix import Fix, Rewrite, Trust
from ..fixes.moves import MoveModule
from ..fixes.register import Register
from ..python.objects import is_a, items_of, members_of
from ..python.owners import is_own
from ..python.stacks import NO_STACK, Location, from_own_code, recorded, site_at
from ..pytorch.modules import (
    devices_of_module,
    is_recomputed,
    is_replica,
    modules_on,
    moves_its_own_state,
    registered_tensors,
    registered_with_depths,
)
from ..pytorch.placement import How, Placement
from ..pytorch.references import Link, Via
from ..pytorch.tensors import Placed, device_of, is_gpu, is_module, is_tensor
from ..source.values import is_given_a_number
from .candidates import at_use
from .case import Case, Diagnosis, Holder, cause

_MAX_TENSORS_LOOKED_AT = 200


class ModuleMove(NamedTuple):
    placement: Placement
    sequence: int

    def __str__(self) -> str:
        return f"{self.placement.where} moved the model to {self.placement.device}"


def move_of(case: Case, module: object) -> ModuleMove | None:
    """The move that took this module as a whole, or one around it, away from the culprit's device."""
    there = [(Placed(t), depth) for t, depth in registered_with_depths(module) if device_of(t) != case.culprit.device]
    there.sort(key=lambda pair: pair[0].device != case.target)
    for placed, depth in there[:_MAX_TENSORS_LOOKED_AT]:
        # A move that found the tensor there already made no block, so its time is unknown.
        for stack, sequence in ((placed.origin, placed.sequence), (placed.moved_at, sys.maxsize)):
            placement = Placement(stack, placed.device)
            if placement.module_depth >= depth and placement.site:
                return ModuleMove(placement, sequence)
    return None


def _move_of_holders(case: Case, link: Link) -> ModuleMove | None:
    modules = modules_on(case.route_to(link))
    modules = case.scene.running_modules() if any(map(is_replica, modules)) else modules
    return next(filter(None, (move_of(case, module) for module in modules)), None)


def _left_behind(move: ModuleMove | None, reason: str) -> str:
    if move:
        return f"{move}, but {reason}, so it stayed behind."
    return f"{reason[0].upper()}{reason[1:]}, so .to() and .cuda() on its module leave it where it is."


def _assignment_of(case: Case, link: Link) -> Location | None:
    return case.scene.assignment_of(str(link.key), recorded(case.held.origin), case.first.site) or case.first.site


@cause("weight-recomputed-by-hook", held_by=[Holder.ATTRIBUTE])
def _recomputed_by_hook(case: Case) -> Diagnosis | None:
    """weight_norm, spectral_norm or pruning computes a weight when its layer is called, and it is read before that.
    Fix: Call the layer instead of reading its weight."""
    link = case.route[-1]
    if link.via is not Via.ATTRIBUTE or not is_recomputed(link):
        return None
    layer = case.scene.namer.of_module(link.owner)
    detail = (
        f"A hook computes `{link.key}` from the real parameters when `{layer}` is called, and has not since the move."
    )
    advice = f"call `{layer}` itself instead of reading its `{link.key}`, so that its hook computes that anew."
    return Diagnosis([detail], [Rewrite(case.scene.site, layer, advice=advice)], case.held.origin)


def _can_be_registered(key: object) -> bool:
    return type(key) is str and "." not in key and not hasattr(torch.nn.ModuleDict, key)


@cause("layers-in-plain-container", held_by=[Holder.LOOSE_LAYER, Holder.ATTRIBUTE])
def _layers_in_plain_container(case: Case) -> Diagnosis | None:
    """Layers or parameters are kept in a list, a dict or a plain object, so their model neither moves nor trains them.
    Fix: Use nn.ModuleList, nn.ModuleDict, nn.ParameterList or a subclass of nn.Module."""
    link = [link for link in case.route if not link.is_registered and is_module(link.owner)][-1]
    kind = torch.nn.Module if case.holder is Holder.LOOSE_LAYER else torch.nn.Parameter
    if (
        is_module(link.target)
        or is_tensor(link.target)
        or (kind is torch.nn.Parameter and not is_a(case.held.value, kind))
    ):
        return None
    name, container, items = str(link.key), type(link.target).__name__, items_of(link.target)
    move, place = _move_of_holders(case, link), _assignment_of(case, link)
    if not is_a(link.target, list, tuple, dict):
        advice = f"derive {container} from nn.Module, so that what it holds moves with the model."
        detail = _left_behind(move, f"`{name}` is a {container}, which is not an nn.Module")
        return Diagnosis([detail], [Rewrite(place, name, advice=advice)])
    is_dict = is_a(link.target, dict)
    is_uniform = all(is_a(item, kind) and (not is_dict or _can_be_registered(key)) for key, item in items)
    also: tuple[Fix, ...] = ()
    if move is None or (move.sequence < case.held.sequence and not is_replica(link.owner)):
        model = link.owner if move else case.route[0].owner
        built = None if move else site_at(case.scene.binding_of(model))
        is_blind = not registered_tensors(model)
        also = (MoveModule(built, case.scene.namer.of_module(model), follows_registering=True, may_be_done=is_blind),)
    trust, wrapper = Trust.TRIAL if is_uniform else Trust.ADVICE, kind.__name__ + ("Dict" if is_dict else "List")
    detail = _left_behind(move, f"`{name}` is a plain {container}, whose contents the module does not know")
    missed = "The optimizer and state_dict() have been missing them too."
    return Diagnosis([detail, missed], [Register(place, name, trust=trust, also=also, wrapper=wrapper)])


def _would_be_cast(case: Case) -> bool:
    """A buffer takes part in its model's casts, which would round a table that is now exact."""
    weights = [Placed(each) for each in registered_tensors(case.route[0].owner)[:_MAX_TENSORS_LOOKED_AT]]
    moved = {each.dtype for each in weights if "float" in each.dtype and Placement(each.origin, "").module_depth}
    return "float" in case.held.dtype and bool(moved - {case.held.dtype})


def _times_set_by_constructors(module: object, name: str) -> int:
    constructors = [members_of(base).get("__init__") for base in type(module).__mro__]
    codes = [each.__code__ for each in constructors if type(each) is FunctionType]
    steps = (step for code in codes for step in dis.get_instructions(code))
    return sum(step.opname == "STORE_ATTR" and step.argval == name for step in steps)


def _keep_with_module(case: Case, link: Link) -> tuple[str, Fix | None]:
    """Why the module does not know the tensor, and how it would."""
    place, name, holder, held = _assignment_of(case, link), str(link.key), type(link.target).__name__, case.held
    if is_a(link.target, torch.distributions.Distribution):
        advice = f"keep the tensors of `{name}` as buffers, and build the {holder} from them in forward."
        return f"it is kept inside `{name}`, a {holder}", Rewrite(place, name, advice=advice)
    if link is not case.route[-1]:
        advice = f"give each tensor in `{name}` a self.register_buffer(...) of its own, and read it from there."
        return f"it is kept inside `{name}`, a plain {holder}", None if held.requires_grad else Rewrite(
            place, name, advice=advice
        )
    reason = f"`{name}` is a plain attribute"
    if held.is_computed and Placement(held.origin, held.device).is_move:
        reason += " (calling .to() or .cuda() on an nn.Parameter gives an ordinary tensor)"
    elif held.is_computed:
        advice = f"compute `{name}` in forward, from the weights as they are then."
        return f"{reason}, computed once from weights", Rewrite(place, name, advice=advice)
    if held.requires_grad:
        # One that only needs a gradient, such as a set of sample points, must not start to be trained.
        made = case.first.site
        is_parameter = made is not None and "Parameter" in case.scene.sources.of(made).calls_at(made.line)
        return reason, Register(place, name, wrapper="Parameter") if is_parameter else None
    if _would_be_cast(case) or (place and is_given_a_number(case.scene.sources.of(place), name)):
        return reason, None
    is_set_twice = _times_set_by_constructors(link.owner, name) > 1
    return reason, Register(place, name, trust=Trust.ADVICE if is_set_twice else Trust.TRIAL, is_set_twice=is_set_twice)


def _never_moved_with_its_state(case: Case, link: Link) -> Diagnosis:
    """As a metric, or a collection of them."""
    scene = case.scene
    unmoved = takewhile(lambda each: devices_of_module(each) <= {"cpu"}, modules_on(case.route))
    module = [link.owner, *(each for each in unmoved if scene.namer.outermost_variable(each))][-1]
    name, built = scene.namer.of_module(module), scene.binding_of(module)
    if not any(is_own(place.file) for place in recorded(built)):
        built = from_own_code(case.first.stack)
    detail = f"`{name}` takes `{link.key}` along when it is moved, but it was never moved."
    return Diagnosis([detail], [MoveModule(site_at(built), name)], built, cause="module-never-moved")


@cause("plain-attribute", held_by=[Holder.ATTRIBUTE])
def _plain_attribute(case: Case) -> Diagnosis | None:
    """A module keeps a tensor as a plain attribute, which .to(), .cuda() and DataParallel leave where it is.
    Fix: Register it as a buffer or a parameter."""
    if not case.culprit.is_tensor:
        return None
    link, held, made = next(link for link in reversed(case.route) if is_module(link.owner)), case.held, case.first
    move, (reason, keep) = _move_of_holders(case, link), _keep_with_module(case, link)
    if is_replica(link.owner) and is_gpu(case.culprit.device):
        detail = f"DataParallel copies parameters and buffers to each replica's GPU, but {reason}."
        return Diagnosis([detail], [keep, at_use(case)])
    if move is None and moves_its_own_state(link.owner) and case.culprit.device == "cpu":
        return _never_moved_with_its_state(case, link)
    is_from_constructor = any(place.name == "__init__" for place in made.locations) and held.origin != made.stack
    was_there = move is not None and (held.sequence < move.sequence or is_from_constructor)
    # Unless a move came after it, registering it would not help. A module with no tensors cannot show whether one did.
    if not was_there and any(map(registered_tensors, modules_on(case.route))):
        return None
    is_surest = was_there and (link is case.route[-1] or is_a(link.target, torch.distributions.Distribution))
    # What it was computed from did move, so that is not the line to look at.
    is_from_weight = made.how is How.LAYER or (
        made.site and case.scene.sources.of(made.site).registers_result(made.site.line)
    )
    fixes = [keep, at_use(case)] if is_surest else [at_use(case), keep]
    return Diagnosis([_left_behind(move, reason)], fixes, held.origin if is_from_weight else NO_STACK)
