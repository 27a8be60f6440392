"""The causes that lie in DataParallel and the other wrappers."""

from __future__ import annotations

import ast
from types import FunctionType, ModuleType

from ..fixes.fix import Rewrite
from ..fixes.moves import MoveModule
from ..python.frames import location_of, receiver_of
from ..python.objects import attributes_of, members_of
from ..python.owners import is_own, is_users, package_of
from ..python.stacks import Location, stack_at
from ..pytorch import known
from ..pytorch.modules import devices_of_module, is_replica, modules_behind, modules_on
from ..pytorch.tensors import is_gpu, is_module
from ..pytorch.wordings import Kind
from ..scene.scene import Scene
from ..source.tree import names_in, of_kind
from .case import Case, Diagnosis, Holder, cause


def _where_stored(scene: Scene, name: str, stored: object, nearby: Location) -> Location | None:
    """No tensor is made as a callable is stored, so only the source can say."""
    for place in [nearby, *(location._replace(line=0) for location in scene.locations)]:
        lines = scene.sources.of(place).bindings(f".{name}", place.line) if is_users(place.file) else []
        if len(lines) == 1:
            return Location("", place.file, lines[0])
    code = stored.__code__ if type(stored) is FunctionType else None
    return Location("", code.co_filename, code.co_firstlineno) if code and is_users(code.co_filename) else None


def _library_of(value: object) -> str:
    if type(value) is FunctionType:
        return package_of(value.__code__.co_filename)
    return package_of(str(vars(value).get("__file__"))) if type(value) is ModuleType else ""


def _call_into(scene: Scene, library: str, models: list[object]) -> Location | None:
    """The one call of the library in the user's running files, or the one that is given one of the models."""
    references, found = scene.references, {}
    held = {each.name for model in models for each in references.variables(model) if not each.is_receiver}
    held |= {f".{link.key}" for model in models for link in references.links_to(model)}
    for frame in filter(lambda frame: is_own(frame.f_code.co_filename), scene.frames):
        place, names = location_of(frame), {n for n, v in list(frame.f_globals.items()) if _library_of(v) == library}
        for call in of_kind(ast.Call, scene.sources.of(place).used_nodes(place.line)):
            if names & names_in([call.func]):
                found[Location("", place.file, call.lineno)] = bool(held & names_in([*call.args, *call.keywords]))
    likeliest = [place for place, is_given_a_model in found.items() if is_given_a_model] or list(found)
    return likeliest[0] if len(likeliest) == 1 else None


@cause("replica-runs-original", held_by=[Holder.MODULE])
def _replica_runs_original(case: Case) -> Diagnosis | None:
    """DataParallel's replicas call a stored method, which is still bound to the original module and its weights.
    Fix: Make it a method of the class, or use DistributedDataParallel."""
    scene = case.scene
    if not scene.replica_device or not is_gpu(case.culprit.device) or is_replica(case.route[-1].owner):
        return None
    running = [frame for frame in scene.frames if is_module(receiver_of(frame))]
    inner = next((at for at, frame in enumerate(running) if is_replica(receiver_of(frame))), 0)
    attributes = attributes_of(receiver_of(running[inner])) if inner else {}
    stored = {name: value for name, value in attributes.items() if not all(map(is_replica, modules_behind(value)))}
    if not stored:
        return None
    name = "forward" if "forward" in stored else next(iter(stored))
    place = _where_stored(scene, name, stored[name], location_of(running[inner]))
    details = [
        f"DataParallel copies attributes as they are, so `{name}` of the replica on {case.target} is still bound "
        f"to the original module, whose weights are on {case.culprit.device}."
    ]
    fixes = [Rewrite(place, name, advice=f"make `{name}` a method of the class, so that each replica calls its own.")]
    advice = "use DistributedDataParallel, which has no replicas"
    if library := package_of(place.file) if place else "":
        details.append(f"{library} replaced `{name}`, at {place}.")
        # The library may refuse a model that is wrapped first, so no other order of the calls is advised.
        place, fixes = _call_into(scene, library, [*modules_on(case.route), *scene.running_modules()]) or place, []
        advice += f", and wrap the model in it after {library} has prepared it"
    return Diagnosis(details, [*fixes, Rewrite(advice=f"{advice}.")], stack_at(place))


def _refused_by_wrapper(case: Case) -> object:
    is_refused = case.scene.error.kind is Kind.WRAPPED_MODULE and is_gpu(case.culprit.device) and is_gpu(case.target)
    return case.scene.wrapped_module() if is_refused else None


@cause("split-model-in-wrapper")
def _split_model_in_wrapper(case: Case) -> Diagnosis | None:
    """A model that is split over several devices is given to a parallel wrapper, which needs it on one.
    Fix: Drop the split or the wrapper."""
    module, wrapper = _refused_by_wrapper(case), case.scene.error.wording.operation
    if len(devices_of_module(module)) < 2:
        return None
    forward = members_of(type(module)).get("forward")
    methods = forward.__code__.co_names if type(forward) is FunctionType else ()
    hands_over = known.DEVICE_MAP in attributes_of(module) or "to" in methods or "cuda" in methods
    drop = Rewrite(case.scene.own_site, advice=f"keep the split, and drop {wrapper}.")
    return Diagnosis(
        [f"The model is split across devices, and {wrapper} needs all of it on {case.target}."],
        [drop if hands_over else MoveModule(case.own.call, case.scene.namer.of_module(module))],
    )


@cause("wrapper-starts-elsewhere")
def _wrapper_starts_elsewhere(case: Case) -> Diagnosis | None:
    """A parallel wrapper is told to start from another GPU than the one that its model is on.
    Fix: Put the model's GPU first in device_ids, or move the model."""
    module, wrapper = _refused_by_wrapper(case), case.scene.error.wording.operation
    if len(devices_of_module(module)) != 1:
        return None
    # The wrapper's results come out on its first device, where they meet the rest of the model.
    is_needed_there = any(case.target in devices_of_module(outer) for outer in modules_on(case.route)[-1:])
    start = Rewrite(case.scene.own_site, advice="put the GPU that the model is on first in device_ids.")
    move = MoveModule(case.own.call, case.scene.namer.of_module(module))
    return Diagnosis(
        [f"The model is on {case.culprit.device}, and {wrapper} was told to start from {case.target}."],
        [start if wrapper == "DataParallel" and not is_needed_there else move],
    )
