"""The causes in which a module has registered the tensor, and the module itself is in the wrong place."""

from __future__ import annotations

from .. import native
from ..fixes.devices import RetargetMove
from ..fixes.fix import Fix, Reorder, Rewrite, Trust
from ..fixes.moves import MoveModule
from ..python.frames import location_of, receiver_of
from ..python.objects import attributes_of, is_a
from ..python.owners import is_own
from ..python.stacks import recorded, site_at, site_of, stack_at
from ..pytorch import known
from ..pytorch.modules import devices_of_module, modules_behind, modules_on
from ..pytorch.placement import How, Placement
from ..pytorch.references import Via
from ..pytorch.tensors import is_module
from ..scene.naming import as_code
from .attributes import move_of
from .case import REGISTERED, Case, Diagnosis, cause


class _Stray:
    """The outermost module around the culprit that is wholly on its device. None if even its own layer is not."""

    def __init__(self, case: Case) -> None:
        modules, held = modules_on(case.route), case.held
        mixed = next(
            (at for at, each in enumerate(modules) if devices_of_module(each) - {case.culprit.device}), len(modules)
        )
        self.module, self.parent = [None, *modules, None][mixed : mixed + 2]
        self.name = case.held_name if self.module is None else case.scene.namer.of_module(self.module)
        self.movable = case.scene.namer.of_module(modules[0]) if self.module is None else self.name
        self.is_weight_on_cpu = case.culprit.device == "cpu" and case.route[-1].via is not Via.GRADIENT
        self.made = Placement(held.origin, held.device)
        self.origin = held.origin if self.made.how is How.COPIED else held.deciding_origin
        # Before 3.12 a constructor's comprehension has a frame of its own.
        self.built = site_of(place for place in recorded(self.origin) if "__init__" not in place.function.split("."))


@cause("data-replaced", held_by=REGISTERED)
def _data_replaced(case: Case) -> Diagnosis | None:
    """Assigning a tensor on the CPU to the .data of a weight on a GPU takes the weight to the CPU.
    Fix: Copy the values into the weight, with .data.copy_()."""
    move = Placement(case.held.moved_at, "cpu")
    if case.culprit.device != "cpu" or not move.is_assignment:
        return None
    detail = f"{move.where} assigned it a tensor on the CPU as its .data, which took it off the GPU."
    advice = f"write the values into the weight at {move.where}, with .data.copy_(...), or move them before assigning."
    return Diagnosis(
        [detail], [Rewrite(move.call, advice=advice)], move.stack, [("The values were made", case.first.stack)]
    )


@cause("module-moved-to-cpu", held_by=REGISTERED)
def _moved_to_cpu(case: Case) -> Diagnosis | None:
    """A module's .cpu() moves it in place, as in torch.save(model.cpu().state_dict(), ...), and it stays there.
    Fix: Move it back. Saving needs no move."""
    if case.culprit.device != "cpu":
        return None
    stray, last = _Stray(case), Placement(case.held.moved_at, "cpu")
    if stray.made.module_depth and stray.made.asked == "cpu":
        detail = f"{stray.made.where} moved `{stray.movable}` to the CPU in place, and nothing moved it back."
        place, name = stray.made.call, as_code(stray.movable)
        source = place and case.scene.sources.of(place)
        call = place and source and source.call_at(place, stray.made.operation)
        statement = source.statement_that_drops(call) if source and call else None
        fix: Fix = MoveModule(place, name, is_return=True)
        if statement and statement.value is call:
            # A move that is a statement of its own frees the GPU until the next use.
            site = case.scene.own_site
            fix = Rewrite(
                site, name, advice=f"bring it back just before {site} uses it: {name}.to({case.wanted(site)})"
            )
        return Diagnosis([detail], [fix], case.held.origin)
    if not last.module_depth or last.asked != "cpu":
        return None
    kind = MoveModule if last.call and not last.call.is_same_line(last.site) else RetargetMove
    return Diagnosis(
        [f"{last.site} asked for `{stray.movable}` on the CPU."], [kind(last.call, stray.movable)], last.stack
    )


@cause("layer-built-in-forward", held_by=REGISTERED)
def _built_in_forward(case: Case) -> Diagnosis | None:
    """A layer is built inside forward, so it is no part of the model that was moved, and is never trained.
    Fix: Build it in __init__."""
    stray = _Stray(case)
    if not stray.is_weight_on_cpu or stray.parent is not None or stray.made.how is not How.LAYER:
        return None
    if stray.built is None or stray.built.name != "forward":
        return None
    detail = f"The layer is built inside forward, at {stray.built}, so it is no part of the model that was moved."
    advice = "build it in __init__ and keep it as an attribute: then it moves, and is trained."
    return Diagnosis([detail], [Rewrite(stray.built, stray.name, advice=advice)], stray.origin)


@cause("layer-hidden-in-callable", held_by=REGISTERED)
def _hidden_in_callable(case: Case) -> Diagnosis | None:
    """A module keeps a layer only inside a lambda, a bound method or a cache, so it neither moves nor trains it.
    Fix: Also keep the layer as an attribute of its own."""
    stray, scene = _Stray(case), case.scene
    for holder in scene.running_modules() if stray.is_weight_on_cpu and stray.parent is None else ():
        for name, stored in attributes_of(holder).items():
            is_hiding = not is_module(stored) and any(each is stray.module for each in modules_behind(stored))
            if is_hiding and "cpu" not in devices_of_module(holder):
                methods = [location_of(frame) for frame in scene.frames if receiver_of(frame) is holder]
                origin = stack_at(scene.assignment_of(str(name), [*methods, *recorded(stray.origin)])) or stray.origin
                detail = f"`{name}` is a callable, which hides the layer inside it from the moves of its module."
                advice = f"also keep the layer as an attribute of its own, beside `{name}`, so that it moves too."
                return Diagnosis([detail], [Rewrite(site_at(origin), str(name), advice=advice)], origin)
    return None


@cause("module-never-moved", held_by=REGISTERED)
def _never_moved(case: Case) -> Diagnosis | None:
    """A model, a teacher, a metric or a loss that has weights was left on the CPU.
    Fix: Call its .to(device)."""
    stray = _Stray(case)
    if not stray.is_weight_on_cpu or stray.parent is not None:
        return None
    made = "loaded onto" if stray.made.how is How.LOADED else "built on"
    is_loss = is_a(stray.module, known.private("loss") or ())
    kind = " A loss that has a weight is a module like any other." if is_loss else ""
    details, trust = [f"`{stray.name}` was {made} the CPU and never moved.{kind}"], Trust.TRIAL
    is_running = any(module is stray.module for module in case.scene.running_modules())
    if not is_running and native.is_used_on_cpu(case.held.deciding_origin):
        details.append("Its weights have met other tensors on the CPU, which may have to move with it.")
        trust = Trust.ADVICE
    # As in `nn.CrossEntropyLoss(weight)(scores, labels)`, whose weight may be from anywhere.
    scene, builder = case.scene, type(stray.module).__name__
    own = [each for each in scene.locations if is_own(each.file)]
    in_passing = site_of(each for each in own if builder in scene.sources.of(each).calls_at(each.line))
    place = site_at(scene.binding_of(stray.module)) or in_passing or stray.built
    return Diagnosis(details, [MoveModule(place, stray.name, trust=trust)], stray.origin)


@cause("part-of-model-not-moved", held_by=REGISTERED)
def _part_not_moved(case: Case) -> Diagnosis | None:
    """A layer or a weight was added after its model was moved, or only the model's other parts were moved.
    Fix: Move that part, or add it before the move."""
    stray = _Stray(case)
    if not stray.is_weight_on_cpu or stray.parent is None:
        return None
    # In a split model, moving the whole would undo the split.
    move, fix, name = move_of(case, stray.parent), MoveModule(stray.built, stray.movable), stray.name
    if not move or case.held.sequence <= move.sequence:
        model = case.scene.namer.of_module(stray.parent)
        detail = f"Other parts of `{model}` are on {case.target}, but `{name}` was never moved."
        return Diagnosis([detail], [fix], stray.origin)
    # A buffer that forward or reset assigns would be left behind again at its next turn.
    if stray.module is None and case.route[-1].via is Via.BUFFER and case.first.how is not How.LOADED:
        return None
    detail = f"`{name}` was {'assigned' if stray.module is None else 'added'} after {move}."
    return Diagnosis([detail], [fix, Reorder(stray.built, name, first=f"put {fix.at}", then="the move")], stray.origin)


@cause("tied-weights-apart", held_by=REGISTERED)
def _tied_weights_apart(case: Case) -> Diagnosis | None:
    """Two modules share one parameter and are sent to different devices. The later move takes it from the other.
    Fix: Keep both modules on one device."""
    links = [link for link in case.scene.references.links_to(case.culprit.value) if link.via is Via.PARAMETER]
    if len(links) < 2:
        return None
    first, second = (f"`{case.scene.namer.of_module(link.owner)}.{link.key}`" for link in links[:2])
    detail = f"{first} and {second} are one tied parameter, so moving one of the modules moved it for both."
    return Diagnosis(
        [detail], [Rewrite(case.own.call, advice="keep the modules that share a parameter on one device.")]
    )
