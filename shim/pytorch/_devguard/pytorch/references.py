"""Finds how the user's variables lead to an object, by reading containers and attributes and calling none of them."""

from __future__ import annotations

import sys
from collections import defaultdict, deque
from enum import Enum, auto
from types import FrameType, FunctionType, ModuleType
from typing import Callable, Iterator, NamedTuple, Sequence

from .. import native
from ..python.frames import receiver_of, variables_of
from ..python.objects import attributes_of, is_a, items_of, members_of, values_of
from ..python.owners import is_own, is_users
from . import known
from .tensors import UNTRACKED, gradient_of, is_module, is_optimizer, is_placed, is_tensor, is_wrapper

# These bound the search in a process with a large heap. Breadth comes first, so what is near is found.
_MAX_LINKS = 200_000
_MAX_ITEMS = 5_000
_MAX_DEPTH = 7
_MAX_STEPS_INSIDE_MODULE = 3
# By id, since hashing a class may run its metaclass.
_LEAF_IDS = frozenset(map(id, [type(None), bool, int, float, str, bytes, FunctionType, type(len), FrameType]))


class Via(Enum):
    ATTRIBUTE = auto()
    ITEM = auto()
    PARAMETER = auto()
    BUFFER = auto()
    SUBMODULE = auto()
    GRADIENT = auto()


_REGISTRIES = {
    known.PARAMETERS: Via.PARAMETER,
    known.REPLICAS_PARAMETERS: Via.PARAMETER,
    known.BUFFERS: Via.BUFFER,
    known.SUBMODULES: Via.SUBMODULE,
}


class Link(NamedTuple):
    owner: object
    via: Via
    key: object
    target: object

    @property
    def is_registered(self) -> bool:
        """Whether Module.to follows it."""
        return self.via not in (Via.ATTRIBUTE, Via.ITEM)


class Variable(NamedTuple):
    name: str
    frame: FrameType
    is_global: bool
    is_users: bool

    @property
    def is_receiver(self) -> bool:
        """Whether it is a method's own object, as `self` is."""
        return self.frame.f_code.co_varnames[:1] == (self.name,) and receiver_of(self.frame) is not None

    @property
    def is_own(self) -> bool:
        return is_own(self.frame.f_code.co_filename)


def _is_code_of(whose: Callable[[str], bool], module_name: object) -> bool:
    file = vars(sys.modules.get(module_name, sys)).get("__file__") if isinstance(module_name, str) else None
    return module_name == "__main__" or (isinstance(file, str) and whose(file))


def _is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def _links_from(owner: object) -> Iterator[Link]:
    if is_a(owner, type):
        members = members_of(owner)
        attributes = members if _is_code_of(is_users, members.get("__module__")) else {}
    else:
        attributes = attributes_of(owner)
    if is_a(owner, ModuleType) and not _is_code_of(is_own, attributes.get("__name__")):
        return
    if is_module(owner):
        for registry, via in _REGISTRIES.items():
            for name, target in items_of(attributes.pop(registry, None)):
                attributes.pop(str(name), None)
                yield Link(owner, via, name, target)
                if via is Via.PARAMETER:
                    yield Link(target, Via.GRADIENT, "grad", gradient_of(target))
    fields = values_of(members_of(type(owner)).get("_fields")) if is_a(owner, tuple) else []
    items = list(enumerate(vars(deque)["__iter__"](owner))) if is_a(owner, deque) else items_of(owner)
    for at, (key, target) in enumerate(items[:_MAX_ITEMS]):
        yield Link(owner, Via.ATTRIBUTE, fields[at], target) if fields else Link(owner, Via.ITEM, key, target)
    # A wrapper's attributes are copies of its module's, and an offloading hook points to the models beside its own.
    for name, target in () if is_module(attributes.get("__wrapped__")) else attributes.items():
        if type(name) is str and name not in known.OFFLOAD_HOOKS and not _is_special(name):
            yield Link(owner, Via.ATTRIBUTE, name, target)


class References:
    """The objects that the frames can reach, with every link to each."""

    def __init__(self, frames: Sequence[FrameType]) -> None:
        self._links: dict[int, list[Link]] = defaultdict(list)
        self._variables: dict[int, list[Variable]] = defaultdict(list)
        self._objects: dict[int, object] = {}
        self._waiting: deque[tuple[object, int]] = deque()
        for frame in frames:
            users = is_users(frame.f_code.co_filename)
            for name, value in variables_of(frame, UNTRACKED).items():
                if users or is_placed(value) or is_module(value) or is_optimizer(value):
                    self._add_variable(Variable(name, frame, False, users), value)
        seen_globals = set()
        for frame in frames:
            if is_users(frame.f_code.co_filename) and id(frame.f_globals) not in seen_globals:
                seen_globals.add(id(frame.f_globals))
                for name, value in list(frame.f_globals.items()):
                    self._add_variable(Variable(name, frame, True, True), value)
        self._explore()
        self.modules = [value for value in self._objects.values() if is_module(value)]
        self.optimizers = [value for value in self._objects.values() if is_optimizer(value)]
        self.tensors = [value for value in self._objects.values() if is_tensor(value)]

    def _add_variable(self, variable: Variable, value: object) -> None:
        # pytest's rewritten assertions and comprehensions have variables that the user never wrote.
        is_written = type(variable.name) is str and variable.name.isidentifier() and not _is_special(variable.name)
        if is_written and self._visit(value, 0):
            self._variables[id(value)].append(variable)

    def _visit(self, value: object, depth: int) -> bool:
        if id(type(value)) in _LEAF_IDS:
            return False
        if id(value) not in self._objects:
            self._objects[id(value)] = value
            if depth < _MAX_DEPTH and (not is_placed(value) or is_wrapper(value)):
                self._waiting.append((value, depth))
        return True

    def _explore(self) -> None:
        left = _MAX_LINKS
        while self._waiting and left > 0:
            owner, depth = self._waiting.popleft()
            left -= 5
            for base in type(owner).__mro__[:-1]:
                self._visit(base, depth + 1)
            for link in _links_from(owner):
                left -= 1
                if self._visit(link.target, 1 if link.via is Via.SUBMODULE else depth + 1):
                    self._links[id(link.target)].append(link)

    def variables(self, value: object) -> list[Variable]:
        """Innermost frame first, and globals last."""
        return self._variables.get(id(value), [])

    def links_to(self, value: object) -> list[Link]:
        return sorted(self._links.get(id(value), []), key=lambda link: not link.is_registered)

    def sharing_storage(self, storage: int) -> list[object]:
        return [tensor for tensor in self.tensors if storage and native.storage_of(tensor) == storage]

    def route_from(
        self, is_start: Callable[[object], bool], value: object, max_steps: int = 32, avoid: Sequence[object] = ()
    ) -> list[Link]:
        """The shortest chain of links to the value from an object that `is_start` accepts, or an empty one."""
        seen = {id(value), *map(id, avoid)}
        routes = deque([link] for link in self.links_to(value))
        while routes:
            route = routes.popleft()
            owner = route[0].owner
            if id(owner) in seen:
                continue
            if is_start(owner):
                return route
            seen.add(id(owner))
            if len(route) < max_steps:
                routes.extend([link, *route] for link in self.links_to(owner))
        return []

    def route_through_modules(self, value: object) -> list[Link]:
        """The chain of links from the outermost module that holds the value."""
        route = self.route_from(is_module, value, _MAX_STEPS_INSIDE_MODULE)
        while route:
            inner = [link.owner for link in route[1:]]
            outer = self.route_from(is_module, route[0].owner, _MAX_STEPS_INSIDE_MODULE, avoid=inner)
            if not outer:
                break
            route = outer + route
        return route
