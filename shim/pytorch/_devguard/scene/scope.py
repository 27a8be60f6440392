"""What the variables of a line's function hold, and which of them an edit of that line may use."""

from __future__ import annotations

import ast
import re
import sys
from typing import Iterator, Sequence

import torch

from ..python.frames import location_of, receiver_of, variables_of
from ..python.objects import attributes_of, is_a, items_of
from ..python.stacks import Location
from ..pytorch.modules import members_by_name, submodules_of
from ..pytorch.placement import Placement
from ..pytorch.process import current_device
from ..pytorch.references import Link
from ..pytorch.tensors import UNTRACKED, Placed, is_module, is_tensor
from ..source.tree import name_of, names_in, of_kind
from ..source.values import is_bound, is_chosen_by_callers, may_be_no_tensor
from .scene import Scene


class Scope:
    """The variables of a line's function that were bound by then, and have not been given another device since."""

    def __init__(self, scene: Scene, place: Location) -> None:
        self._source, self._place = scene.sources.of(place), place
        in_file = [frame for frame in scene.frames if frame.f_code.co_filename == place.file]
        self.frame = next((f for f in in_file if location_of(f).function == place.function), None)
        is_top_level = place.function == "<module>"
        self.locals = variables_of(self.frame, (*UNTRACKED, str)) if self.frame and not is_top_level else {}
        self.globals = dict(in_file[0].f_globals) if in_file else {}
        # Where the file's top level was, when it led to this line. It is not known for a function that has returned.
        self._top_line = place.line if is_top_level or not self.frame else sys.maxsize

    def _is_settled(self, name: str, value: object, is_global: bool) -> bool:
        line = self._top_line if is_global else self._place.line
        bindings = self._source.bindings(name, 0 if is_global else line)
        if not is_global and bindings and not is_bound(self._source, name, line):
            return False
        # The order of the lines does not tell when a function has bound it.
        if is_global and line != sys.maxsize and self._source.sharing(name):
            return False
        if all(binding < line for binding in bindings):
            return bool(bindings) or not is_global
        # As in `x = layer(x)`: it was bound before, and its history shows no move since.
        code = self.frame.f_code if self.frame else None
        was_bound = min(bindings) < line or (
            not is_global and code is not None and name in code.co_varnames[: code.co_argcount]
        )
        if not was_bound or not is_tensor(value):
            return False
        placed = Placed(value)
        moved = Placement(placed.first_origin, placed.device).site
        return moved is not None and not (moved.is_same_function(self._place) and moved.line >= line)

    def variables(self) -> Iterator[tuple[str, object]]:
        for name, value in self.locals.items():
            if name.isidentifier() and self._is_settled(name, value, False):
                yield name, value
        # A global ties a function to one device, unless the function goes by that global already.
        is_top_level = self._place.function == "<module>"
        read = set() if is_top_level else names_in([self._source.scope_of("", self._place.line)], ast.Load)
        for name, value in self.globals.items():
            could_hold = is_tensor(value) or names_device(value) or is_module(value) or "device" in attributes_of(value)
            if could_hold and (is_top_level or (name in read and not is_tensor(value))) and name.isidentifier():
                if not self._source.is_local(name, self._place.line) and self._is_settled(name, value, True):
                    yield name, value

    def globals_for(self, device: str) -> Iterator[str]:
        """Those that name it, even if the function has not gone by them so far."""
        for name, value in self.globals.items():
            if names_device(value, device) and not self._source.is_local(name, self._place.line):
                yield from [name] * self._is_settled(name, value, True)

    def may_use(self, node: ast.expr, later_line: int) -> bool:
        """Whether code from a later line of the function has the same value at this one, and never None."""
        settled = {name for name, _ in self.variables()} | {*self._unread_locals()}
        names = [name_of(each) for each in ast.walk(node) if name_of(each)]
        is_same = all(
            not self._source.is_set_later(n, self._place.line) if n[0] == "." else n in settled for n in names
        )
        between = range(self._place.line, later_line)
        is_same &= not any(at in between for name in names for at in self._source.bindings(name, later_line))
        return is_same and not may_be_no_tensor(self._source, node, self._place.line)

    def always_has(self, name: str, route: Sequence[Link]) -> bool:
        """Whether the variable has those attributes for every caller. Another's callback may have no weight."""
        is_receiver = self.frame is not None and self.locals.get(name) is receiver_of(self.frame) is not None
        holder = f".{route[0].key}" if is_receiver else name
        return (is_receiver and len(route) == 1) or not is_chosen_by_callers(self._source, holder, self._place.line)

    def _unread_locals(self) -> Iterator[str]:
        """Numbers and the like, as in an index."""
        for name in self.frame.f_code.co_varnames if self.frame else ():
            if name not in self.locals and self._is_settled(name, None, False):
                yield name

    def value_of(self, node: ast.AST) -> object:
        """Read from the variables, with none of the program's code run. None if that is not enough."""
        if isinstance(node, ast.Name):
            return self.locals.get(
                node.id, None if self._source.is_local(node.id, node.lineno) else self.globals.get(node.id)
            )
        owner = self.value_of(node.value) if isinstance(node, (ast.Attribute, ast.Subscript)) else None
        if isinstance(node, ast.Attribute):
            return {**members_by_name(owner), **submodules_of(owner)}.get(node.attr) if owner is not None else None
        keys = (
            [each.value for each in of_kind(ast.Constant, ast.walk(node.slice))]
            if isinstance(node, ast.Subscript)
            else []
        )
        return next((item for key, item in items_of(owner) if type(key) in (int, str) and [key] == keys), None)


def names_device(value: object, device: str = "") -> bool:
    is_device = is_a(value, torch.device) or (type(value) is str and bool(re.fullmatch(r"cuda(:\d+)?", value)))
    return is_device and (not device or str(value) == device or (str(value) == "cuda" and current_device() == device))
