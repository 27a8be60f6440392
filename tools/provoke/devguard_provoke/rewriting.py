"""Turns each `f(x)` of a file into `after(before(f, x)())`, with every line and column kept.

`before` gives a functools.partial, so the callee still finds the caller's own frame behind it.
"""

from __future__ import annotations

import ast
import builtins
import functools
import gc
from collections import Counter
from types import CodeType, FunctionType
from typing import Callable, Collection, Hashable, Iterator

_BEFORE, _AFTER = "_devguard_before", "_devguard_after"
_BUILT_IN = frozenset(vars(builtins))
# These compile a function from its bytecode, or capture it as one graph.
_COMPILERS = ("jit", "njit", "vectorize", "guvectorize", "compile")


def route_calls(
    before: Callable[..., Callable[[], object]] = functools.partial,
    after: Callable[[object], object] = lambda result: result,
) -> None:
    vars(builtins).update({_BEFORE: before, _AFTER: after})


def _last_name(node: ast.expr) -> str:
    return _last_name(node.func) if isinstance(node, ast.Call) else getattr(node, "attr", getattr(node, "id", ""))


class _Calls(ast.NodeTransformer):
    def visit_FunctionDef(self, node: ast.FunctionDef) -> ast.AST:  # noqa: N802
        is_compiled = any(_last_name(decorator) in _COMPILERS for decorator in node.decorator_list)
        return node if is_compiled else self.generic_visit(node)

    def visit_Call(self, node: ast.Call) -> ast.AST:  # noqa: N802
        def call(function: str | ast.expr, arguments: list[ast.expr], keywords: list[ast.keyword]) -> ast.expr:
            callee = ast.copy_location(ast.Name(function, ast.Load()), node) if isinstance(function, str) else function
            return ast.copy_location(ast.Call(callee, arguments, keywords), node)

        self.generic_visit(node)
        if isinstance(node.func, ast.Name) and node.func.id in _BUILT_IN:
            return node
        return call(_AFTER, [call(call(_BEFORE, [node.func, *node.args], node.keywords), [], [])], [])


def compiled(file: str) -> CodeType:
    with open(file, "rb") as source:
        return compile(_Calls().visit(ast.parse(source.read(), file)), file, "exec", dont_inherit=True)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)


def _identity(code: CodeType) -> Hashable:
    return code.co_filename, code.co_firstlineno, code.co_name, code.co_freevars


def rewrite_loaded(files: Collection[str]) -> None:
    """For files that were imported before they were known to be the caller's."""
    codes = [code for file in files for code in _nested(compiled(file))]
    namesakes = Counter(map(_identity, codes))  # Such as two lambdas on a line.
    rewritten = {_identity(code): code for code in codes if namesakes[_identity(code)] == 1}
    for function in gc.get_objects() if rewritten else ():
        if type(function) is FunctionType and function.__code__.co_filename in files:
            function.__code__ = rewritten.get(_identity(function.__code__), function.__code__)
