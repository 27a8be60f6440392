"""Asks the syntax tree what an expression may hold on the paths that a run did not take."""

from __future__ import annotations

import ast
from typing import Iterator

from ..python.stacks import Location
from ..python.syntax import FUNCTIONS, called_name, parse
from .blocks import JUMPS, levels_around, nodes_in
from .tree import Source, Sources, name_of, names_in, of_kind, receiver_in

_GIVE_NUMBERS = {"len", "int", "float", "bool", "size", "dim", "numel", "item", "tolist"}
_PLAIN_TYPES = {"float", "int", "bool", "Number", "ndarray", "str"}
_TYPE_TESTS = {"isinstance", "is_tensor", "isscalar", "hasattr"}
_ONLY_TENSORS_HAVE = {"device", "numel", "dim", "unsqueeze", "permute", "contiguous", "detach", "expand", "is_cuda"}
_MOST_HAVE = {"shape", "dtype", "size", "view", "reshape", "sum", "mean", "max", "min", "float", "long", "to"}
_TAKE_ONLY_TENSORS = {"index_select", "gather", "einsum", "matmul", "mm", "bmm"}
_WRITE_RECEIVER = {"fill", "sort", "put", "resize", "itemset", "partition"}
_WRITE_ARGUMENT = {"shuffle", "copyto", "put", "place", "putmask", "fill_diagonal", "at", "put_along_axis"}
_MAX_STEPS = 4


def is_pure(node: ast.AST) -> bool:
    """Whether it can be evaluated once more with no effect."""
    return not any(isinstance(each, (ast.Call, ast.Yield, ast.Await, ast.NamedExpr)) for each in ast.walk(node))


def _parameter(source: Source, name: str, line: int) -> tuple[ast.arg, ast.expr | None] | None:
    """With its default."""
    scope = source.scope_of(name, line)
    if not isinstance(scope, FUNCTIONS):
        return None
    positional = [*scope.args.posonlyargs, *scope.args.args]
    defaults = [*[None] * (len(positional) - len(scope.args.defaults)), *scope.args.defaults, *scope.args.kw_defaults]
    return next((pair for pair in zip([*positional, *scope.args.kwonlyargs], defaults) if pair[0].arg == name), None)


def _surely_binds(statement: ast.stmt, name: str) -> bool:
    if isinstance(statement, ast.If):
        return all(any(_surely_binds(each, name) for each in block) for block in (statement.body, statement.orelse))
    if isinstance(statement, ast.With):
        return name in names_in(statement.items, ast.Store) or any(_surely_binds(s, name) for s in statement.body)
    is_assignment = isinstance(statement, (ast.Assign, ast.AnnAssign)) and statement.value is not None
    return isinstance(statement, (ast.Raise, *JUMPS)) or (is_assignment and name in names_in([statement], ast.Store))


def is_bound(source: Source, name: str, line: int) -> bool:
    """Whether every path to the line binds the variable."""
    for level in levels_around(source, line):
        heads = [level.owner.target] if isinstance(level.owner, ast.For) else getattr(level.owner, "items", [])
        if name in names_in(heads, ast.Store) or any(_surely_binds(each, name) for each in level.before):
            return True
    return _parameter(source, name, line) is not None


def _holds_for_a_tensor(test: ast.expr) -> bool:
    """Whether a test of a variable's type, or for None, is true of a tensor and not of the other things."""
    nodes = list(ast.walk(test))
    is_for_others = any(called_name(each) in ("isinstance", "isscalar") for each in nodes)
    is_for_others &= names_in([test]).isdisjoint(("Tensor", ".Tensor"))
    return any(isinstance(each, (ast.Is, ast.Not)) for each in nodes) == is_for_others


def _tests_on_the_way(source: Source, name: str, line: int) -> Iterator[ast.expr]:
    """Those of the variable whose other outcome does not get to the line with the value that it had."""
    nodes = source.nodes_at(line)
    for choice in of_kind(ast.IfExp, nodes):
        guarded = {
            *ast.walk(choice.test),
            *ast.walk(choice.body if _holds_for_a_tensor(choice.test) else choice.orelse),
        }
        if name in names_in([choice.test]) and all(
            each in guarded for each in nodes if name_of(each, ast.Load) == name
        ):
            yield choice.test
    for level in levels_around(source, line):
        owner = level.owner
        if isinstance(owner, ast.If) and name in names_in([owner.test]):
            yield from [owner.test] if (level.statement in owner.body) == _holds_for_a_tensor(owner.test) else []
        for each in level.before:
            if isinstance(each, (ast.If, ast.Assert)) and name in names_in([each.test]):
                others = getattr(each, "orelse" if _holds_for_a_tensor(each.test) else "body", [])
                if isinstance(each, ast.Assert) or any(_surely_binds(inner, name) for inner in others):
                    yield each.test


def _type_tests(tree: ast.AST, name: str) -> list[ast.Call]:
    calls = [call for call in of_kind(ast.Call, ast.walk(tree)) if called_name(call) in _TYPE_TESTS]
    return [call for call in calls if name in map(name_of, call.args[:1])]


def _tests_for_none(tree: ast.AST, name: str) -> bool:
    tests = of_kind(ast.Compare, ast.walk(tree))
    return any(name_of(each.left) == name and type(each.ops[0]) in (ast.Is, ast.IsNot) for each in tests)


def _values_bound(statement: ast.AST, name: str) -> list[ast.expr]:
    if isinstance(statement, ast.For) and name_of(statement.target) == name:
        return list(getattr(statement.iter, "elts", []))
    if not isinstance(statement, (ast.Assign, ast.AnnAssign)) or statement.value is None:
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    pairs = [(target, statement.value) for target in targets]
    pairs += [pair for target, value in pairs for pair in zip(getattr(target, "elts", []), getattr(value, "elts", []))]
    return [value for target, value in pairs if name_of(target) == name]


def _is_none(node: ast.AST) -> bool:
    return isinstance(node, ast.Constant) and node.value is None


def _may_hold_no_tensor(source: Source, name: str, line: int, steps: int) -> bool:
    tests = list(_tests_on_the_way(source, name, line))
    if any(_type_tests(test, name) for test in tests):
        return False
    scope, earlier = source.scope_of(name, line), [s for level in levels_around(source, line) for s in level.before]
    last = max((each.lineno for each in earlier if _surely_binds(each, name)), default=0)
    live = [s for s in of_kind(ast.stmt, ast.walk(scope)) if last <= s.lineno and (s.lineno < line or name[0] == ".")]
    values = [value for statement in live for value in _values_bound(statement, name)]
    given, default = (None if last else _parameter(source, name, line)) or (None, None)
    annotation: ast.AST | None = given and given.annotation
    if isinstance(annotation, ast.Constant):
        annotation = parse(str(annotation.value))
    annotated = list(ast.walk(annotation)) if annotation else []
    values += [*filter(None, [default]), *of_kind(ast.Constant, annotated)]
    types = {name_of(each).lstrip(".") for each in annotated}
    may_be_none = "Optional" in types or any(map(_is_none, values)) or (not last and _tests_for_none(scope, name))
    if may_be_none and not any(_tests_for_none(test, name) for test in tests):
        return True
    # Of what the function has made itself, hasattr mostly asks for a mark on a tensor.
    doubts = [test for test in _type_tests(scope, name) if not last or called_name(test) != "hasattr"]
    if types & _PLAIN_TYPES or any(test.lineno > last for test in doubts):
        return True
    return any(may_be_no_tensor(source, each, each.lineno, steps + 1) for each in values if not _is_none(each))


def may_be_no_tensor(source: Source, node: ast.expr, line: int, steps: int = 0) -> bool:
    """Whether the source shows a way for it to be None or a number. Under tracing even a size is a tensor."""
    if steps > _MAX_STEPS:
        return False
    if isinstance(node, ast.Subscript):
        return name_of(node.value) == ".shape" or called_name(node.value) == "size"
    if isinstance(node, (ast.BinOp, ast.UnaryOp, ast.IfExp, ast.BoolOp)):
        parts = [part for part in of_kind(ast.expr, ast.iter_child_nodes(node)) if part is not vars(node).get("test")]
        combine = any if isinstance(node, (ast.IfExp, ast.BoolOp)) else all
        return combine(may_be_no_tensor(source, part, line, steps) for part in parts)
    if name_of(node):
        return _may_hold_no_tensor(source, name_of(node), line, steps)
    if isinstance(node, ast.Call) and called_name(node) in ("get", "getattr", "pop"):
        defaults = node.args[2 if called_name(node) == "getattr" else 1 :]
        return any(may_be_no_tensor(source, each, line, steps) for each in defaults)
    return isinstance(node, ast.Constant) or called_name(node) in _GIVE_NUMBERS


def is_given_a_number(source: Source, attribute: str) -> bool:
    """Whether any line of the file may set the attribute to one."""
    values = [value for node in ast.walk(source.tree) for value in _values_bound(node, f".{attribute}")]
    for value in values:
        values += [value.body, value.orelse] if isinstance(value, ast.IfExp) else []
    return any(isinstance(value, ast.Constant) and not _is_none(value) for value in values)


def must_be_tensor(source: Source, node: ast.expr) -> bool:
    """Whether it is given to an operator that would refuse None or a number."""
    call = source.parent_of(node)
    return called_name(call) in _TAKE_ONLY_TENSORS and node in getattr(call, "args", ())


def is_chosen_by_callers(source: Source, name: str, line: int) -> bool:
    """Whether a variable or an attribute may be of another class for another caller. A script has no other."""
    if name[0] != ".":
        return not source.is_script and _parameter(source, name, line) is not None
    values = [value for each in ast.walk(source.scope_of(name, line)) for value in _values_bound(each, name)]
    return not source.is_script and not (values and all(isinstance(value, ast.Call) for value in values))


def may_be_no_module(source: Source, name: str, line: int) -> bool:
    """Whether it is a parameter that its function only calls, so that another caller may pass a plain function."""
    given, _ = _parameter(source, name, line) or (None, None)
    owners = [each.value for each in of_kind(ast.Attribute, ast.walk(source.scope_of("", line)))]
    is_declared = given is not None and name_of(given.annotation).lstrip(".") == "Module"
    return is_chosen_by_callers(source, name, line) and not is_declared and name not in map(name_of, owners)


def always_reaches(source: Source, origin: int, use: int) -> bool:
    """Whether every path from one line of a function goes on to another. A loop is taken to run."""
    around_origin = source.enclosing(origin)
    if source.scope_of("", origin) is not source.scope_of("", use) or origin > use:
        return False
    for level in levels_around(source, use):
        between = [each for each in level.before if (each.end_lineno or 0) >= origin]
        if any(isinstance(node, JUMPS) and node.lineno >= origin for node in nodes_in(between)):
            return False
        if level.statement in around_origin or any(each in around_origin for each in level.before):
            return not any(isinstance(node, (ast.IfExp, ast.BoolOp)) for node in source.nodes_at(use))
        if not isinstance(level.owner, (ast.With, ast.For)):
            return False
    return False


def models_of(source: Source, call: ast.Call) -> list[ast.expr]:
    """What a constructor takes its sizes or its type from, other than a method's own object."""
    own = source.receiver_at(call.lineno)
    reads = [each for each in of_kind(ast.Attribute, ast.walk(call)) if each.attr in ("shape", "size", "dtype")]
    return [each.value for each in reads if isinstance(each.value, ast.Name) and each.value.id != own]


def legacy_device_query(source: Source, line: int) -> ast.Call | None:
    """The call in the one `torch.Tensor().device` of the line's function, or else of its class."""
    for scope in reversed(of_kind(ast.ClassDef, source.enclosing(line)) + [source.scope_of("", line)]):
        owners = [each.value for each in of_kind(ast.Attribute, ast.walk(scope)) if each.attr == "device"]
        if calls := [each for each in of_kind(ast.Call, owners) if called_name(each) == "Tensor" and not each.args]:
            return calls[0] if len(calls) == 1 else None
    return None


def likely_devices(source: Source, line: int) -> Iterator[str]:
    """Code that may give the device of a function's data, for when its frame is gone. The likeliest comes first."""
    scope = source.scope_of("", line)
    nodes = list(ast.walk(scope)) if isinstance(scope, FUNCTIONS) else []
    given = [each.value for each in of_kind(ast.keyword, nodes) if each.arg == "device" and is_pure(each.value)]
    found = [(each, "") for each in given if name_of(each) and name_of(each) != ".device"]
    reads = sorted(of_kind(ast.Attribute, nodes), key=lambda each: (each.attr != "device", each.col_offset))
    found += [(each.value, ".device") for each in reads if each.attr in _ONLY_TENSORS_HAVE and is_pure(each.value)]
    for each in of_kind(ast.arg, nodes):
        if each.annotation and name_of(each.annotation).lstrip(".") == "Tensor":
            found.append((ast.copy_location(ast.Name(each.arg, ast.Load()), each), ".device"))
    found += [(each.value, ".device") for each in reads if each.attr in _MOST_HAVE and isinstance(each.value, ast.Name)]
    for node, suffix in found:
        names = [each.id for each in of_kind(ast.Name, ast.walk(node))]
        if names and all(is_bound(source, name, line) for name in names):
            if isinstance(node, ast.Name):
                yield from [] if suffix and may_be_no_tensor(source, node, line) else [node.id + suffix]
            elif not source.is_set_later(name_of(node), line) and not may_be_no_tensor(source, node, line):
                yield source.code_of(node) + suffix


def written_by(node: ast.AST) -> ast.AST | None:
    """The array that the node changes in place."""
    if isinstance(node, ast.Subscript) and isinstance(node.ctx, ast.Store):
        return node.value
    if isinstance(node, ast.keyword) and node.arg == "out":
        return node.value
    if isinstance(node, ast.Call) and called_name(node) in _WRITE_ARGUMENT and node.args:
        return node.args[0]
    if isinstance(node, ast.AugAssign):
        return node.target
    return receiver_in(node) if called_name(node) in _WRITE_RECEIVER else None


def is_assigned_into(source: Source, place: Location) -> bool:
    """Whether the expression there is a tensor whose items its own statement assigns, as in `x[i] = x[i] + y`."""
    targets = [each for each in of_kind(ast.Subscript, source.nodes_at(place.line)) if isinstance(each.ctx, ast.Store)]
    node = source.node_at(place) if targets else None
    return node is not None and any(ast.dump(target.value) == ast.dump(node) for target in targets)


def _is_written_through(source: Source, call: ast.Call) -> bool:
    tensor = receiver_in(call)
    while called_name(tensor) == "detach":
        tensor = receiver_in(tensor)
    parent = source.parent_of(call)
    names = names_in(parent.targets, ast.Store) if isinstance(parent, ast.Assign) else set()
    written = of_kind(ast.expr, filter(None, map(written_by, ast.walk(source.scope_of("", call.lineno)))))
    parts = [part for each in written for part in (each, getattr(each, "value", None)) if each.lineno >= call.lineno]
    return tensor is not None and is_pure(tensor) and any(part is call or name_of(part) in names for part in parts)


def writes_through_numpy(sources: Sources, place: Location) -> bool:
    """Whether the program changes a named tensor through an array that the line takes from it."""
    source = sources.of(place)
    calls = [call for call in of_kind(ast.Call, source.nodes_at(place.line)) if called_name(call) == "numpy"]
    return any(_is_written_through(source, call) for call in calls)
