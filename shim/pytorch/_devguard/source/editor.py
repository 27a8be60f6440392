"""Collects small changes to one source file. Each keeps the text around it, with its comments and its layout."""

from __future__ import annotations

import ast
import os
import re
from typing import NamedTuple, Tuple, TypeVar, Union

from ..python.stacks import Location
from ..python.syntax import called_name, compile_quietly
from .tree import ATOMS, Source, end_of, of_kind

_Written = Union[ast.expr, ast.stmt]
_Point = Tuple[int, int]
_Value = TypeVar("_Value")
_Statement = TypeVar("_Statement", bound=ast.stmt)


class Edit(NamedTuple):
    """Replaces bytes of one line. One that leaves nothing of the line removes it."""

    file: str
    line: int
    source: str  # The whole line, so that a file that has changed since is left alone.
    column: int
    length: int
    text: str


class Uncertain(Exception):
    """The code has another shape than the one that the edit is known to be right for."""


def require(value: _Value | None) -> _Value:
    if not value:
        raise Uncertain
    return value


def _start(node: _Written) -> _Point:
    return node.lineno, node.col_offset


class Editor:
    """Edits at one place. The editors of a fix's parts add to one list."""

    def __init__(self, source: Source, place: Location, edits: list[Edit]) -> None:
        require(os.path.isfile(source.file))
        self.source, self.place, self._edits = source, place, edits
        self._lines = [line.rstrip("\n").encode(errors="replace") for line in source.lines]

    def innermost(self, kind: type[_Statement]) -> _Statement:
        return require(of_kind(kind, self.source.enclosing(self.place.line)))[-1]

    def statement(self, *kinds: type[_Statement]) -> _Statement:
        """The one at the place, which must be alone on its first line."""
        found = self.innermost(ast.stmt)
        if not isinstance(found, kinds) or self._indentation(found).strip():
            raise Uncertain
        return found

    def call(self, name: str = "") -> ast.Call:
        found = require(self.source.call_at(self.place, name))
        require(not name or called_name(found) == name)
        return found

    def expression(self) -> ast.expr:
        found = require(self.source.node_at(self.place))
        require(not isinstance(getattr(found, "ctx", None), ast.Store))
        return found

    def calls_in_file(self) -> list[ast.Call]:
        return of_kind(ast.Call, self.source.used_nodes(self.place.line))

    def code_of(self, node: _Written) -> str:
        return self._between(_start(node), end_of(node))

    def can_assign(self, code: str) -> bool:
        """Assigning to a global, or to an outer function's variable, would make a local of it."""
        is_in_function = of_kind(ast.FunctionDef, self.source.enclosing(self.place.line))
        return not (code.isidentifier() and is_in_function) or self.source.is_local(code, self.place.line)

    def spell(self, name: str) -> str:
        """A dotted name of PyTorch's, by the shortest way that the file's imports give."""
        source, line, spellings = self.source, self.place.line, []
        for local, full, node in source.imports:
            if f"{name}.".startswith(f"{full}.") and node in source.tree.body and node.lineno < line:
                is_free = not source.bindings(local, 0) and not source.is_local(local, line)
                spellings += [local + name[len(full) :]] if is_free else []
        return min(require(spellings), key=len)

    def replace(self, node: ast.expr, text: str) -> None:
        require(not isinstance(node, ast.Starred))
        self._change(_start(node), end_of(node), text)

    def surround(self, node: _Written, before: str, after: str, needs_atom: bool = False) -> None:
        if needs_atom and not isinstance(node, ATOMS):
            before, after = f"{before}(", f"){after}"
        self._change(_start(node), _start(node), before)
        self._change(end_of(node), end_of(node), after)

    def rename_method(self, call: ast.Call, name: str) -> None:
        require(isinstance(call.func, ast.Attribute))
        line, column = end_of(call.func)
        self._change((line, column - len(called_name(call))), (line, column), name)

    def set_keyword(self, call: ast.Call, name: str, code: str) -> None:
        given = next((keyword for keyword in call.keywords if keyword.arg == name), None)
        if given:
            return self.replace(given.value, code)
        require(all(keyword.arg for keyword in call.keywords))  # A ** may hold it already.
        return self.add_argument(call, f"{name}={code}")

    def add_argument(self, call: ast.Call, code: str) -> None:
        line, column = end_of(call)
        last = max(map(end_of, [*call.args, *(keyword.value for keyword in call.keywords)]), default=None)
        if last is None:
            return self._change((line, column - 1), (line, column - 1), code)
        # The last argument may be in brackets, or be a generator that shares the call's.
        require(re.fullmatch(r"(?:[\s,]|#.*\n)*\)", self._between(last, (line, column))))
        return self._change(last, last, f", {code}")

    def replace_target(self, assignment: ast.Assign | ast.AugAssign, before: str, after: str) -> None:
        """Puts other code around the value of `target = value` or `target += value`."""
        line, column = end_of(assignment.targets[0] if isinstance(assignment, ast.Assign) else assignment.target)
        equals = require(re.match(rb" *\+?= *(?=[^ \\])", self._lines[line - 1][column:]))
        require(not isinstance(assignment.value, ast.Tuple))
        self._change(_start(assignment), (line, column + equals.end()), before)
        self._change(end_of(assignment), end_of(assignment), after)

    def move_suffix(self, inner: ast.expr, outer: ast.expr, receiver: ast.expr) -> None:
        """Turns `f(x).g()` into `f(x.g())`."""
        suffix = self._between(end_of(inner), end_of(outer))
        require(suffix.startswith("."))
        self._change(end_of(inner), end_of(outer), "")
        self.surround(receiver, "", suffix, needs_atom=True)

    def insert_before(self, statement: ast.stmt, code: str) -> None:
        indentation = self._indentation(statement)
        require(not indentation.strip() and not getattr(statement, "decorator_list", None))
        self._change((statement.lineno, 0), (statement.lineno, 0), f"{indentation}{code}\n")

    def insert_after(self, statement: ast.stmt, code: str) -> None:
        line = end_of(statement)[0]
        end = (line, len(self._lines[line - 1]))
        self._change(end, end, f"\n{self._indentation(statement)}{code}")

    def indent_under(self, statement: ast.stmt, header: str) -> None:
        require(statement.lineno == statement.end_lineno)
        indentation = self._indentation(statement)
        step = "\t" if "\t" in indentation else "    "
        self._change(_start(statement), _start(statement), f"{header}\n{indentation}{step}")

    def replace_loop(self, loop: ast.For, code: str) -> None:
        """For a loop of two lines. Their comments stay, at the end of `code`."""
        line, column = end_of(loop)
        require(line == loop.lineno + 1 and end_of(loop.iter)[0] == loop.lineno)
        header, body = self._lines[line - 2], self._lines[line - 1]
        comments = header[end_of(loop.iter)[1] :].partition(b":")[2].rstrip() + body[column:]
        self._change(_start(loop), (loop.lineno, len(header)), code + comments.decode())
        self._change((line, 0), (line, len(body)), "")

    def require_valid_result(self) -> None:
        lines, own = list(self._lines), [edit for edit in self._edits if edit.file == os.path.abspath(self.source.file)]
        for edit in sorted(own, key=lambda edit: (edit.line, edit.column))[::-1]:
            line = lines[edit.line - 1]
            lines[edit.line - 1] = line[: edit.column] + edit.text.encode() + line[edit.column + edit.length :]
        try:
            compile_quietly(b"\n".join(lines).decode())
        except (SyntaxError, ValueError):
            raise Uncertain from None

    def _indentation(self, node: ast.stmt) -> str:
        return self._between((node.lineno, 0), _start(node))

    def _between(self, start: _Point, end: _Point) -> str:
        lines = self._lines[start[0] - 1 : end[0]]
        lines[-1] = lines[-1][: end[1]]
        return b"\n".join(lines)[start[1] :].decode(errors="replace")

    def _change(self, start: _Point, end: _Point, text: str) -> None:
        require(start[0] == end[0])
        file, source = os.path.abspath(self.source.file), self._lines[start[0] - 1].decode()
        if text or start != end:
            self._edits.append(Edit(file, start[0], source, start[1], end[1] - start[1], text))
