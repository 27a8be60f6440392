"""Quotes the user's source code, and asks its syntax tree what it does with a value. Nothing is evaluated."""

from __future__ import annotations

import ast
import linecache
import sys
from functools import cached_property
from typing import Iterable, Iterator, TypeVar

from ..python.stacks import Location
from ..python.syntax import FUNCTIONS, called_name, parse

ATOMS = (ast.Name, ast.Attribute, ast.Subscript, ast.Call)  # A method call can follow these without brackets.
_LONGEST_TEXT = 60
_HOST_METHODS, _HOST_PACKAGES = ("numpy", "cpu", "pack_padded_sequence"), ("numpy", "matplotlib")
_TAKE_A_DEVICE = ("to", "cuda", "device", "set_device", "autocast")
_Node = TypeVar("_Node", bound=ast.AST)


def of_kind(kind: type[_Node], nodes: Iterable[ast.AST]) -> list[_Node]:
    return [node for node in nodes if isinstance(node, kind)]


def name_of(node: ast.AST | None, context: type = ast.expr_context) -> str:
    """That of a variable, or `.name` for an attribute, if the node reads or binds one."""
    if isinstance(node, ast.Name) and isinstance(node.ctx, context):
        return node.id
    return f".{node.attr}" if isinstance(node, ast.Attribute) and isinstance(node.ctx, context) else ""


def names_in(trees: Iterable[ast.AST], context: type = ast.expr_context) -> set[str]:
    return {name_of(node, context) for tree in trees for node in ast.walk(tree)} - {""}


def receiver_in(call: ast.AST | None) -> ast.expr | None:
    """What a method is called on."""
    return call.func.value if isinstance(call, ast.Call) and isinstance(call.func, ast.Attribute) else None


def end_of(node: ast.expr | ast.stmt) -> tuple[int, int]:
    return node.end_lineno or 0, node.end_col_offset or 0


def _evaluated(node: ast.AST) -> Iterator[ast.AST]:
    for child in [node.value, *node.targets] if isinstance(node, ast.Assign) else ast.iter_child_nodes(node):
        if not isinstance(child, (ast.stmt, ast.ExceptHandler)):
            yield from _evaluated(child)
    yield node


def _own_nodes(scope: ast.AST) -> Iterator[ast.AST]:
    for child in ast.iter_child_nodes(scope):
        yield child
        if not isinstance(child, (*FUNCTIONS, ast.ClassDef)):
            yield from _own_nodes(child)


class Source:
    """One file. Without its text, as for code given to exec, every question gets an empty answer."""

    def __init__(self, file: str) -> None:
        self.file = file
        self.lines = linecache.getlines(file)
        self.tree = parse("".join(self.lines))

    @cached_property
    def imports(self) -> list[tuple[str, str, ast.stmt]]:
        """Each name that an import binds, with the dotted name that it stands for."""
        found: list[tuple[str, str, ast.stmt]] = []
        for node in ast.walk(self.tree):
            if isinstance(node, ast.ImportFrom):
                found += [(each.asname or each.name, f"{node.module}.{each.name}", node) for each in node.names]
            elif isinstance(node, ast.Import):
                names = [(each.asname, each.name, each.name.partition(".")[0]) for each in node.names]
                found += [(alias or top, full if alias else top, node) for alias, full, top in names]
        return found

    @property
    def is_script(self) -> bool:
        return bool(vars(sys.modules["__main__"]).get("__file__") == self.file)

    def used_nodes(self, line: int) -> list[ast.AST]:
        """All nodes but those of a script's functions that nothing names, other than the one around `line`."""
        named, around = names_in([self.tree], ast.Load), self.enclosing(line)
        functions = of_kind(ast.FunctionDef, self.tree.body) if self.is_script else []
        unused = [each for each in functions if not (each.name in named or each.decorator_list or each in around)]
        return [node for statement in self.tree.body if statement not in unused for node in ast.walk(statement)]

    def code_of(self, node: ast.expr | ast.stmt) -> str:
        """On one line."""
        lines = [line.encode(errors="replace") for line in self.lines[node.lineno - 1 : node.end_lineno]]
        lines[-1] = lines[-1][: node.end_col_offset]
        lines[0] = lines[0][node.col_offset :]
        return " ".join(line.decode(errors="replace").strip() for line in lines)

    def atom_of(self, node: ast.expr) -> str:
        return self.code_of(node) if isinstance(node, ATOMS) else f"({self.code_of(node)})"

    def text_of(self, node: ast.expr | ast.stmt) -> str:
        text = self.code_of(node)
        return text if len(text) <= _LONGEST_TEXT else text[: _LONGEST_TEXT - 3] + "..."

    def node_at(self, place: Location) -> ast.expr | None:
        nodes = of_kind(ast.expr, self.nodes_at(place.line))
        return next((node for node in nodes if self.place_of(node, place.function) == place), None)

    def place_of(self, node: ast.expr, function: str) -> Location:
        return Location(function, self.file, node.lineno, (node.col_offset, *end_of(node)))

    def enclosing(self, line: int) -> list[ast.stmt]:
        """The statements around a line, outermost first."""
        found: list[ast.stmt] = []
        waiting: list[ast.AST] = [self.tree]
        while waiting:
            for child in ast.iter_child_nodes(waiting.pop()):
                if isinstance(child, ast.stmt) and child.lineno <= line <= end_of(child)[0]:
                    found.append(child)
                    waiting.append(child)
                elif not isinstance(child, (ast.stmt, ast.expr)):
                    waiting.append(child)
        return found

    def nodes_at(self, line: int) -> list[ast.AST]:
        """The nodes of the line's statements, without the blocks under them, in the order of their evaluation."""
        groups = [list(_evaluated(statement)) for statement in self.enclosing(line)]
        reaching = [group for group in groups if any(line <= end_of(node)[0] for node in of_kind(ast.expr, group))]
        return [node for group in reaching for node in group]

    def names_at(self, line: int, context: type = ast.expr_context) -> set[str]:
        return {name_of(node, context) for node in self.nodes_at(line)} - {""}

    def parent_of(self, node: ast.expr) -> ast.AST | None:
        return next((other for other in self.nodes_at(node.lineno) if node in ast.iter_child_nodes(other)), None)

    def call_at(self, place: Location, operation: str = "") -> ast.Call | None:
        """The call that a recorded frame was in. Before 3.11 there are no columns, and only its name can tell."""
        calls = of_kind(ast.Call, self.nodes_at(place.line))
        if place.span[1]:
            return next((call for call in calls if end_of(call) == place.span[1:]), None)
        named = [call for call in calls if called_name(call) == operation] or calls
        return named[0] if len(named) == 1 else None

    def _consumer_of(self, node: ast.expr) -> ast.AST | None:
        """What finally takes the value, past the method calls, lists and tuples that only pass it on."""
        parent = self.parent_of(node)
        if isinstance(parent, ast.Attribute):
            return parent if parent.attr.endswith("_") or parent.attr == "backward" else self._consumer_of(parent)
        if isinstance(parent, ast.Call) and parent.func is node:
            return self._consumer_of(parent)
        return self._consumer_of(parent) if isinstance(parent, (ast.ListComp, ast.List, ast.Tuple)) else parent

    def statement_that_drops(self, call: ast.Call) -> ast.Expr | None:
        consumer = self._consumer_of(call)
        return consumer if isinstance(consumer, ast.Expr) else None

    def loop_that_drops(self, call: ast.Call) -> ast.For | None:
        """As in `for t in tensors: t = t.cuda()`, where nothing else in the loop uses the copy."""
        assignment, loops = self._consumer_of(call), of_kind(ast.For, self.enclosing(call.lineno))
        if not loops or not isinstance(assignment, ast.Assign) or not isinstance(assignment.targets[0], ast.Name):
            return None
        name = assignment.targets[0].id
        last_use = max(node.lineno for node in of_kind(ast.Name, ast.walk(loops[-1])) if node.id == name)
        return loops[-1] if name in names_in([loops[-1].target]) and last_use <= end_of(assignment)[0] else None

    def scope_of(self, name: str, line: int) -> ast.AST:
        kinds = (ast.ClassDef,) if name.startswith(".") else FUNCTIONS
        return next((node for node in reversed(self.enclosing(line)) if isinstance(node, kinds)), self.tree)

    @cached_property
    def _global_statements(self) -> list[ast.Global]:
        return of_kind(ast.Global, ast.walk(self.tree))

    def sharing(self, name: str) -> list[ast.AST]:
        """The functions that declare the variable global."""
        return [self.scope_of("", each.lineno) for each in self._global_statements if name in each.names]

    def bindings(self, name: str, line: int) -> list[int]:
        """The lines that bind a variable, or an attribute given as `.name`, in the scope of `line`."""
        scope = self.scope_of(name, line)
        scopes = [scope, *(self.sharing(name) if scope is self.tree else ())]
        nodes = ast.walk(scope) if name.startswith(".") else (node for each in scopes for node in _own_nodes(each))
        return sorted({node.lineno for node in of_kind(ast.expr, nodes) if name_of(node, ast.Store) == name})

    def is_set_later(self, name: str, line: int) -> bool:
        """Whether the line's own function or file binds the attribute from that line on."""
        nodes = of_kind(ast.expr, _own_nodes(self.scope_of("", line)))
        return any(node.lineno >= line and name_of(node, ast.Store) == name != "" for node in nodes)

    def names_a_gpu(self, line: int) -> bool:
        """Whether the line's function or script has tied itself to "cuda" already, and not just on another branch."""
        nodes, around = set(_own_nodes(self.scope_of("", line))), self.enclosing(line)
        branches = [each for each in nodes if isinstance(each, (ast.If, ast.IfExp)) and each not in around]
        nodes -= {node for each in branches for node in ast.walk(each)}
        is_named = any(called_name(node) == "cuda" or getattr(node, "value", None) == "cuda" for node in nodes)
        return is_named and "is_available" not in map(called_name, self.used_nodes(line))

    def is_local(self, name: str, line: int) -> bool:
        is_in_function = isinstance(self.scope_of(name, line), FUNCTIONS)
        return is_in_function and (name in self._parameters_at(line) or bool(self.bindings(name, line)))

    def later_uses(self, names: set[str], line: int) -> set[int]:
        """The later lines that read one of the variables of the line's scope, or one of the attributes."""
        everywhere, scope = self.used_nodes(line), self.scope_of("", line)
        in_scope = set(everywhere if scope is self.tree else ast.walk(scope))
        updated = [node.target for node in of_kind(ast.AugAssign, everywhere)]
        reads = [node for node in of_kind(ast.expr, everywhere) if name_of(node, ast.Load)] + updated
        uses = [node for node in reads if name_of(node) in names and node.lineno > line]
        return {node.lineno for node in uses if node in in_scope or isinstance(node, ast.Attribute)}

    def calls_of(self, name: str) -> list[int]:
        return [call.lineno for call in of_kind(ast.Call, self.used_nodes(0)) if called_name(call) == name]

    def _parameters_at(self, line: int) -> set[str]:
        scope = self.scope_of("", line)
        return {each.arg for each in of_kind(ast.arg, ast.walk(scope.args))} if isinstance(scope, FUNCTIONS) else set()

    def receiver_at(self, line: int) -> str:
        """What the method around the line calls its own object, or an empty string."""
        around = self.enclosing(line)
        methods = of_kind(ast.FunctionDef, (b for a, b in zip(around, around[1:]) if isinstance(a, ast.ClassDef)))
        bound = [each.args for each in methods[-1:] if "staticmethod" not in names_in(each.decorator_list)]
        return next((first.arg for given in bound for first in (*given.posonlyargs, *given.args)), "")

    def takes_arguments(self, line: int) -> bool:
        """Whether the line's function does, besides a method's own object."""
        return bool(self._parameters_at(line) - {self.receiver_at(line)})

    def is_cached(self, line: int) -> bool:
        """Whether the line's function gives later callers the result of an earlier call."""
        decorators = names_in(getattr(self.scope_of("", line), "decorator_list", []))
        return any(name.lstrip(".") in ("cache", "lru_cache") for name in decorators)

    def passes_a_parameter(self, place: Location) -> bool:
        """Whether the call there is given one of its function's own parameters."""
        call = self.call_at(place)
        given = [*call.args, *(each.value for each in call.keywords)] if call else []
        return not self._parameters_at(place.line).isdisjoint(map(name_of, given))

    def class_that_stores(self, line: int) -> str:
        """Its name, if the line is a constructor's, and does no more than `self.plan = plan`."""
        around = self.enclosing(line)
        classes, statement = of_kind(ast.ClassDef, around), around[-1] if around else None
        is_stored = isinstance(statement, ast.Assign) and name_of(statement.value) in self._parameters_at(line)
        is_constructor = getattr(self.scope_of("", line), "name", "") == "__init__"
        return classes[-1].name if classes and is_stored and is_constructor else ""

    def calls_at(self, line: int) -> set[str]:
        return set(map(called_name, self.nodes_at(line)))

    def works_on_host(self, line: int) -> bool:
        """Whether the line uses NumPy or plots, or needs a tensor on the CPU in another way."""
        packages = {name for name, full, _ in self.imports if full.partition(".")[0] in _HOST_PACKAGES}
        return bool(packages & self.names_at(line) or self.calls_at(line).intersection(_HOST_METHODS))

    def takes_for_a_device(self, name: str, line: int) -> bool:
        """Whether a variable is bound by asking for a GPU, is given as a device, or has no other use."""
        nodes, given = self.used_nodes(line), set()
        for call in of_kind(ast.Call, nodes):
            given |= set(map(name_of, call.args if called_name(call) in _TAKE_A_DEVICE else ()))
            given |= {name_of(each.value) for each in call.keywords if each.arg in ("device", "map_location")}
        around = [
            each for at in self.bindings(name, line) or self.bindings(name, 0) for each in self.enclosing(at)[-2:]
        ]
        is_asked = any("is_available" in self.calls_at(each.lineno) for each in around)
        return name in given or is_asked or name not in {name_of(node, ast.Load) for node in nodes}

    def registers_result(self, line: int) -> bool:
        """Whether what the line makes becomes a buffer or a parameter."""
        bound, calls = self.names_at(line, ast.Store), of_kind(ast.Call, ast.walk(self.scope_of("", line)))
        calls = [call for call in calls if called_name(call) in ("register_buffer", "Parameter", "Buffer")]
        return any(call.lineno <= line <= end_of(call)[0] or bound & set(map(name_of, call.args)) for call in calls)


class Sources:
    """The files of one explanation. They are not kept, since a notebook's cells change."""

    def __init__(self) -> None:
        self._files: dict[str, Source] = {}

    def of(self, location: Location) -> Source:
        if location.file not in self._files:
            self._files[location.file] = Source(location.file)
        return self._files[location.file]
