"""Chooses the name by which the user knows an object."""

from __future__ import annotations

import re
from types import FrameType
from typing import Sequence

from ..python.frames import location_of
from ..python.objects import is_a
from ..python.stacks import Location
from ..pytorch.references import Link, References, Variable, Via
from ..pytorch.tensors import Placed, is_module, is_optimizer, is_tensor

_OPTIMIZER_SLOT_DEPTH = 4


def as_code(name: str) -> str:
    """A layer of a Sequential is named `model.0`, and reached as `model[0]`."""
    return re.sub(r"(?<=[A-Za-z_\]])(\.\d+)+\b", lambda found: re.sub(r"\.(\d+)", r"[\1]", found[0]), name)


def _is_throwaway(variable: Variable) -> bool:
    """As `_` is, and a notebook's `_7` for the result of a cell."""
    return not variable.name.lstrip("_0123456789")


class Namer:
    def __init__(self, references: References, site: FrameType | None, names_at_site: set[str]) -> None:
        self.references = references
        self.site = site
        self.names_at_site = names_at_site

    def best_variable(self, value: object) -> Variable | None:
        """A name on the failing line if there is one, otherwise the nearest."""
        variables = [variable for variable in self.references.variables(value) if variable.is_users]
        return min(variables, default=None, key=lambda v: (not self._is_at_site(v), _is_throwaway(v)))

    def _is_at_site(self, variable: Variable) -> bool:
        in_scope = variable.frame is self.site or (variable.is_global and self._shares_globals(variable.frame))
        return in_scope and variable.name in self.names_at_site

    def _shares_globals(self, frame: FrameType) -> bool:
        return self.site is not None and frame.f_globals is self.site.f_globals

    def spell(self, route: Sequence[Link]) -> str:
        """The links as the user would write them after a variable."""
        return "".join(f"[{self._spell_key(link.key)}]" if link.via is Via.ITEM else f".{link.key}" for link in route)

    def _spell_key(self, key: object) -> str:
        if is_tensor(key):
            return self.in_module(key) or "parameter"
        is_plain = type(key) in (str, int, bool, float) or (type(key) is tuple and all(type(k) is int for k in key))
        return repr(key)[:40] if is_plain else f"<{type(key).__name__}>"

    def by_variable(self, value: object) -> str:
        variable = self.best_variable(value)
        if variable:
            return variable.name

        def is_on_line(owner: object) -> bool:
            return any(self._is_at_site(variable) for variable in self.references.variables(owner))

        route = self.references.route_from(is_on_line, value, max_steps=4) or self.references.route_from(
            lambda owner: self.best_variable(owner) is not None, value
        )
        return self.by_variable(route[0].owner) + self.spell(route) if route else ""

    def in_function(self, value: object, place: Location | None) -> str:
        """A variable for it in the function that has this line."""
        variables = self.references.variables(value)
        return next((v.name for v in variables if location_of(v.frame).is_same_function(place)), "")

    def in_class(self, value: object) -> str:
        links = [link for link in self.references.links_to(value) if is_a(link.owner, type)]
        return f"{type.__getattribute__(links[0].owner, '__name__')}.{links[0].key}" if links else ""

    def _stored_name(self, value: object) -> str:
        return self.in_optimizer(value) or self.in_module(value) or self.in_class(value)

    def _own_variables(self, value: object) -> list[Variable]:
        return [v for v in self.references.variables(value) if v.is_own and not _is_throwaway(v)]

    def outermost_variable(self, module: object) -> str:
        """Callers know a model by a better name than `self`."""
        outside = [variable.name for variable in self._own_variables(module) if not variable.is_receiver]
        if outside:
            return outside[0]
        route = self.references.route_from(
            lambda owner: not is_module(owner) and bool(self._own_variables(owner)), module, max_steps=3
        )
        return self._own_variables(route[0].owner)[-1].name + self.spell(route) if route else ""

    def along(self, route: Sequence[Link]) -> str:
        # Wrappers that the user has no name for, such as a library's or DataParallel's, are left out.
        known = (at for at, link in enumerate(route) if is_module(link.owner) and self._own_variables(link.owner))
        route = route if self.outermost_variable(route[0].owner) else route[next(known, 0) :]
        outermost = self.outermost_variable(route[0].owner)
        if outermost or len(route) == 1 or str(route[0].key).isdigit():
            nearest = self.best_variable(route[0].owner)
            return (outermost or (nearest.name if nearest else type(route[0].owner).__name__)) + self.spell(route)
        return self.spell(route)[1:]

    def of_module(self, module: object) -> str:
        """One that the user has no name for is spelled as the call that builds it."""
        return self.in_module(module) or self.outermost_variable(module) or f"{type(module).__name__}(...)"

    def in_module(self, value: object) -> str:
        route = self.references.route_through_modules(value)
        return self.along(route) if route else ""

    def optimizer_route(self, value: object) -> list[Link]:
        route = self.references.route_from(is_optimizer, value, _OPTIMIZER_SLOT_DEPTH)
        return route if route and route[0].key == "state" else []

    def in_optimizer(self, value: object) -> str:
        route = self.optimizer_route(value)
        return (self.by_variable(route[0].owner) or "optimizer") + self.spell(route) if route else ""

    def in_callers(self, value: object) -> str:
        """Its name in the outermost code that is the user's own, which passed it down."""

        def own_name(held: object) -> str:
            outside = [variable for variable in self._own_variables(held) if variable.frame is not self.site]
            return outside[-1].name if outside else ""

        route = [] if own_name(value) else self.references.route_from(lambda held: bool(own_name(held)), value, 2)
        return own_name(route[0].owner) + self.spell(route) if route else own_name(value)

    def name(self, placed: Placed, expression: str) -> str:
        """`expression` is the source text that gave the operand, if that is known."""
        value = placed.value
        direct = self._stored_name(value) or self.by_variable(value)
        if direct:
            return direct
        viewed = self.references.sharing_storage(placed.storage)
        of_base = next(filter(None, map(self._stored_name, viewed)), "")
        if of_base or expression:
            return of_base or expression
        return next(filter(None, map(self.by_variable, viewed)), "")
