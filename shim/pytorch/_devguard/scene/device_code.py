"""Finds code for a device that holds at a given line: on every rank and in every replica, not only in this run."""

from __future__ import annotations

import ast
import operator
from functools import partial
from itertools import chain
from typing import Iterator

import torch

from .. import native
from ..fixes.fix import Wanted
from ..python.frames import receiver_of
from ..python.objects import attributes_of, is_a, values_of
from ..python.stacks import Location, passes, recorded
from ..python.syntax import called_name
from ..pytorch import known
from ..pytorch.modules import devices_of_module, registered_tensors
from ..pytorch.placement import Placement
from ..pytorch.process import current_device, rank_device
from ..pytorch.tensors import Placed, device_of, is_gpu, is_module, is_placed, is_tensor, placed_inside
from ..source.tree import name_of, of_kind, receiver_in
from ..source.values import is_pure, may_be_no_module, may_be_no_tensor
from .scene import Operand, Scene
from .scope import Scope, names_device

_ADVICE_ONLY = 4  # The rank of code that may fail for another caller.


def _without_holder(scene: Scene, place: Location | None, device: str) -> str:
    # A helper that has returned was given tensors, but the run no longer shows which of them had the device.
    is_helper = (
        place and place.name not in ("<module>", "__init__") and scene.sources.of(place).takes_arguments(place.line)
    )
    if is_helper and place and is_gpu(device) and not any(map(place.is_same_function, scene.locations)):
        return "<an input>.device"
    if not device.startswith("cuda:") or not (scene.replica_device or scene.has_several_ranks):
        return f'"{device}"'
    if device == rank_device() and not scene.replica_device:
        return 'int(os.environ["LOCAL_RANK"])'
    return "torch.cuda.current_device()" if device == current_device() else "device"


def _sources_of(
    node: ast.expr, scope: Scope, device: str, is_tensor_now: bool = False
) -> Iterator[tuple[ast.expr, str]]:
    """The parts of an operand's expression that decide its device, each with the suffix that gives that device."""
    value = scope.value_of(node)
    inner = scope.value_of(node.value) if isinstance(node, (ast.Subscript, ast.Attribute)) else None
    if is_tensor(inner) or (isinstance(node, ast.Subscript) and not is_pure(node)):
        yield from _sources_of(vars(node)["value"], scope, device)
    elif is_tensor(value):
        yield from [(node, ".device")] if device_of(value) == device else []
    elif isinstance(node, ast.Call):
        given = [each.value for each in node.keywords if each.arg == "device"] + node.args[: called_name(node) == "to"]
        for each in filter(is_pure, given):
            holder = scope.value_of(each.value) if isinstance(each, ast.Attribute) else None
            if names_device(scope.value_of(each), device) or (is_tensor(holder) and name_of(each) == ".device"):
                yield each, ""
        receiver = receiver_in(node)
        if receiver and not given and called_name(node) not in known.MOVES:
            is_pytorchs = any(scope.value_of(receiver) is module for module in (torch, torch.nn.functional))
            for part in node.args[:1] if is_pytorchs else [receiver]:
                yield from _sources_of(part, scope, device)
    elif isinstance(node, (ast.BinOp, ast.UnaryOp, ast.Compare)):
        for part in of_kind(ast.expr, ast.iter_child_nodes(node)):
            yield from _sources_of(part, scope, device)
    elif is_tensor_now and is_pure(node) and isinstance(node, (ast.Name, ast.Attribute, ast.Subscript)):
        yield node, ".device"


def _from_data(scene: Scene, place: Location, device: str, peer: Operand) -> Iterator[str]:
    """Code for the other operand's device, taken from the expression that gave it."""
    for given in scene.arguments_for(peer):
        source = scene.sources.of(given.place)
        node = source.node_at(given.place) if given.place.is_same_function(place) else None
        if node is None:
            continue
        scope, is_there = Scope(scene, place), source.enclosing(place.line) == source.enclosing(given.place.line)
        for part, suffix in _sources_of(node, scope, device, True):
            if not may_be_no_tensor(source, part, part.lineno) if is_there else scope.may_use(part, given.place.line):
                yield source.code_of(part) + suffix


def _ends_on(sequence: object, device: str) -> list[int]:
    items = values_of(sequence)
    return [at for at in (0, -1) if items and is_tensor(items[at]) and device_of(items[at]) == device]


def _holders(scene: Scene, place: Location, device: str, peer: Operand | None) -> Iterator[tuple[int, str]]:
    """What was seen to have the device. Each has a rank: the lowest is most surely right in other runs too."""
    scope, source = Scope(scene, place), scene.sources.of(place)
    is_failing_line = place.is_same_line(scene.site)
    if peer and peer.is_tensor and place.function != "<module>" and place.is_same_function(scene.site):
        yield from [(_ADVICE_ONLY, f"{peer.expression}.device")] * (scope.globals.get(peer.expression) is peer.value)
    for name, value in scope.variables():
        if may_be_no_tensor(source, ast.Name(name, ast.Load()), place.line) and not names_device(value):
            continue
        if is_tensor(value) and device_of(value) == device:
            is_akin = peer is not None and Placed(value).deciding_origin == peer.deciding_origin
            rank = 3 if place.function == "<module>" or not is_akin else 0 if peer and value is peer.value else 1
            yield rank, f"{name}.device"
        elif type(value) in (list, tuple) and (ends := _ends_on(value, device)):
            # Another caller's list may be empty, but then no call refuses it for being mixed.
            is_mixed = len(set(map(device_of, placed_inside(value)))) > 1
            is_refused = is_mixed and is_failing_line and any(given.value is value for given in scene.site_arguments)
            yield 3 if is_refused else _ADVICE_ONLY, f"{name}[{ends[0]}].device"
        elif peer and is_failing_line and peer.is_tensor and not is_placed(value):
            route = scene.references.route_from(partial(operator.is_, value), peer.value, 3)
            if route and name in scene.namer.names_at_site and all(str(link.key).isidentifier() for link in route):
                yield 1 if scope.always_has(name, route) else _ADVICE_ONLY, f"{name}{scene.namer.spell(route)}.device"
        # Every replica has the same value in such a variable.
        if not scene.replica_device and not is_placed(value):
            if names_device(value, device):
                yield 2, name
            elif names_device(attributes_of(value).get("device"), device) and not source.is_set_later(
                ".device", place.line
            ):
                yield 2, f"{name}.device"


def _literal(scene: Scene, place: Location | None, device: str) -> str:
    if device == "cpu":
        return '"cpu"'
    # Which GPU was current at an earlier line is known only if the program never chose one.
    is_failing_line = place is not None and place.is_same_line(scene.site)
    has_chosen = passes(recorded(native.where_device_was_set()), known.CUDA)
    is_alone = not scene.has_several_ranks and not scene.replica_device
    is_known = is_failing_line or (is_alone and not has_chosen and device in ("cuda", "cuda:0"))
    if is_known and device in ("cuda", current_device()) and place and scene.sources.of(place).names_a_gpu(place.line):
        return '"cuda"'
    return next(_by_a_model(scene, place, device), "") if place and not scene.replica_device else ""


def _by_a_model(scene: Scene, place: Location, device: str) -> Iterator[str]:
    is_running = any(place.is_same_line(running) for running in scene.locations)
    scope = Scope(scene, place)
    for name, value in scope.variables():
        # A replica has no parameters to take a device from.
        is_receiver = scope.frame is not None and value is receiver_of(scope.frame)
        is_model = is_module(value) and not may_be_no_module(scene.sources.of(place), name, place.line)
        tensors = registered_tensors(value) if is_model and not is_receiver else []
        weight = next((each for each in tensors if is_a(each, torch.nn.Parameter)), None)
        if weight is not None and set(devices_of_module(value)) == {device}:
            moved = Placement(Placed(weight).origin, device).call
            if is_running or (moved and moved.is_same_function(place) and moved.line < place.line):
                yield f"next({name}.parameters()).device"


def wanted_at(scene: Scene, place: Location | None, device: str, peer: Operand | None = None) -> Wanted:
    """`peer` is an operand that is on that device."""
    from_data = next(_from_data(scene, place, device, peer), "") if place and peer and peer.is_tensor else ""
    # The CPU has a name of its own.
    holders = _holders(scene, place, device, peer) if place and is_gpu(device) and not from_data else ()
    rank, holder = min(holders, default=(0, from_data), key=lambda found: found[0])
    holder, fallback = ("", holder) if rank == _ADVICE_ONLY else (holder, _without_holder(scene, place, device))
    if place and not holder and fallback == f'"{device}"' and device.startswith("cuda:"):
        fallback = next(chain(_by_a_model(scene, place, device), Scope(scene, place).globals_for(device)), fallback)
    return Wanted(device, holder, fallback, _literal(scene, place, device), bool(from_data))
