"""The facts about a culprit that causes go by, and what a cause is."""

from __future__ import annotations

from enum import Enum, auto
from functools import cached_property
from typing import Callable, Collection, NamedTuple, Sequence

from .. import native
from ..fixes.explanation import Related
from ..fixes.fix import Fix, Wanted
from ..python.objects import attributes_of
from ..python.stacks import NO_STACK, Location, Stack
from ..pytorch import known
from ..pytorch.modules import devices_of_module, modules_on, registered_tensors
from ..pytorch.placement import How, Placement
from ..pytorch.references import Link, Via
from ..pytorch.tensors import Placed, is_gpu, is_tensor
from ..scene.device_code import wanted_at
from ..scene.scene import Operand, Scene

_MAX_WEIGHTS = 2000


class Holder(Enum):
    NO_MODULE = auto()
    ATTRIBUTE = auto()  # A module holds it, but not as a parameter, a buffer or a gradient.
    LOOSE_LAYER = auto()  # A layer has registered it, but the model has not registered the layer.
    MODULE = auto()


REGISTERED = (Holder.MODULE, Holder.LOOSE_LAYER)


class Case:
    def __init__(self, scene: Scene, operands: Sequence[Operand], culprit: Operand, target: str) -> None:
        self.scene, self.operands, self.culprit = scene, operands, culprit
        self.target = target  # Where it should be.
        self.peer = next((operand for operand in operands if operand.device == target), None)
        self.own = Placement(culprit.origin, culprit.device)  # The call that made it.
        self.first = culprit.deciding  # The call that chose its device.
        self.is_derived = culprit.origin != self.first.stack
        self.relatives = scene.relatives(culprit)
        # How a module holds the culprit, or else the tensor that it derives from.
        routes = (scene.references.route_through_modules(relative.value) for relative in self.relatives[1:])
        self.route: list[Link] = culprit.route or next(filter(None, routes), [])
        self.held = Placed(self.route[-1].target) if self.route else culprit
        # A model knows the wrapper, and not the payload.
        while len(self.route) > 1 and self.route[-1].via is Via.ATTRIBUTE and is_tensor(self.route[-1].owner):
            self.route = self.route[:-1]
        self.held_name = scene.namer.along(self.route) if self.route else ""
        # The other operands that the call would refuse next.
        others = [each for each in operands if each is not culprit and each.is_tensor and each.device == culprit.device]
        self.strays = [
            each for each in others if not each.may_stay_on_cpu or (culprit.is_cpu_scalar and each.is_cpu_scalar)
        ]

    @property
    def holder(self) -> Holder:
        if not self.route or not self.route[-1].is_registered:
            return Holder.ATTRIBUTE if self.route else Holder.NO_MODULE
        return Holder.MODULE if all(link.is_registered for link in self.route) else Holder.LOOSE_LAYER

    @property
    def has_device_map(self) -> bool:
        """Whether one has placed it. What is built after its model was placed is no part of the map."""
        mapped = [module for module in modules_on(self.route) if known.DEVICE_MAP in attributes_of(module)]
        weights = [Placed(each) for module in mapped[:1] for each in registered_tensors(module)[:_MAX_WEIGHTS]]
        placed_at = min((each.sequence for each in weights if is_gpu(each.device)), default=self.held.sequence)
        return bool(mapped) and not (self.first.how in (How.LAYER, How.FACTORY) and self.held.sequence > placed_at)

    @property
    def was_put_on_cpu_by_name(self) -> bool:
        first = self.first
        return first.asked == "cpu" and first.is_direct and not first.is_move and not first.is_followed

    @cached_property
    def others_of_its_line(self) -> list[str]:
        """In a model that is split over GPUs: the other layers that the same line put on the culprit's GPU."""
        modules = modules_on(self.route)
        if not modules or not {self.culprit.device, self.target} <= devices_of_module(modules[-1]):
            return []
        own = registered_tensors(modules[0])
        others = [each for each in registered_tensors(modules[-1]) if not any(each is mine for mine in own)]
        # A move that found a tensor there already made no new one.
        made = [each for each in map(Placed, others[:_MAX_WEIGHTS]) if self.first.stack in (each.origin, each.moved_at)]
        return [self.scene.namer.in_module(each.value) for each in made[:1] if each.device == self.culprit.device]

    def route_to(self, last: Link) -> list[Link]:
        return self.route[: next(at for at, link in enumerate(self.route) if link is last) + 1]

    def wanted(self, place: Location | None) -> Wanted:
        return wanted_at(self.scene, place, self.target, self.peer)

    def quoted(self, placement: Placement) -> str:
        place = placement.call
        call = place and self.scene.sources.of(place).call_at(place, placement.operation)
        return f"`{self.scene.sources.of(place).text_of(call)}`" if place and call else placement.where

    def _later_uses(self, tensors: Sequence[Placed], site: Location) -> set[int]:
        """The run cannot show the lines that it has not reached, so this looks at the source."""
        references, values = self.scene.references, [placed.value for placed in tensors]
        names = {variable.name for value in values for variable in references.variables(value) if variable.is_users}
        names |= {f".{link.key}" for value in values for link in references.links_to(value) if type(link.key) is str}
        return self.scene.sources.of(site).later_uses(names, site.line)

    @property
    def is_used_again(self) -> bool:
        """Whether a move at the failing line alone would leave the error to a later one."""
        site, namer = self.scene.site, self.scene.namer
        # As with the cosines and the sines of one table.
        siblings = [each for each in self.relatives[1:8] if each.storage != self.culprit.storage]
        is_beside_it = any(namer.in_function(each.value, site) in namer.names_at_site for each in siblings)
        return bool(site and self._later_uses([self.culprit], site)) or (is_beside_it and not self.strays)

    @cached_property
    def is_named_in_cpu_code(self) -> bool:
        sites = filter(None, (self.first.site, self.scene.site))
        uses = ((site, line) for site in sites for line in self._later_uses(self.relatives[:8], site))
        return any(self.scene.sources.of(site).works_on_host(line) for site, line in uses)

    @property
    def has_worked_on_cpu(self) -> bool:
        # Two strays have met in the failed call itself.
        return not self.strays and bool(native.is_used_on_cpu(self.culprit.deciding_origin))


class Diagnosis(NamedTuple):
    details: Sequence[str]
    # The one that changes least comes first. Those with no device get the target. With none, the general ones serve.
    fixes: Sequence[Fix | None] = ()
    origin: Stack = NO_STACK  # In place of the line that chose the culprit's device.
    related: Sequence[Related] = ()
    cause: str = ""  # If the evidence turns out to be another's.


class Cause(NamedTuple):
    id: str
    held_by: Collection[Holder]
    chosen_by: Collection[How]
    diagnose: Callable[[Case], Diagnosis | None]  # None without evidence.


def cause(
    id: str, held_by: Collection[Holder] = tuple(Holder), chosen_by: Collection[How] = tuple(How)
) -> Callable[[Callable[[Case], Diagnosis | None]], Cause]:
    """The function's docstring is what `devguard rules ID` prints: the bug, and from "Fix:" on what to do."""
    return lambda diagnose: Cause(id, held_by, chosen_by, diagnose)
