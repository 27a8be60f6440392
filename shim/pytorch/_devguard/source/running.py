"""Finds the expression that a frame is in the middle of, and pairs the values on its stack with their source."""

from __future__ import annotations

import ast
import dis
import itertools
from types import FrameType
from typing import Iterator

from ..python.objects import items_of, values_of
from ..python.value_stack import Operation
from .tree import Source, end_of, of_kind


def _on_line(frame: FrameType) -> Iterator[dis.Instruction]:
    starts, line = dict(dis.findlinestarts(frame.f_code)), None
    for instruction in dis.get_instructions(frame.f_code):
        line = starts.get(instruction.offset, line)
        if line == frame.f_lineno:
            yield instruction


def _node_types(instruction: dis.Instruction) -> tuple[type, ...]:
    name = instruction.opname
    if "CALL" in name:
        return (ast.Call,)
    if name.endswith("_SUBSCR") or instruction.argrepr == "[]":
        return (ast.Subscript,)
    if name.startswith(("BINARY_", "INPLACE_")):
        return (ast.BinOp, ast.AugAssign)
    return {"COMPARE_OP": (ast.Compare,), "STORE_ATTR": (ast.Attribute,)}.get(name, ())


def running_node(source: Source, frame: FrameType, instruction: dis.Instruction) -> ast.AST | None:
    kinds, at_line = _node_types(instruction), source.nodes_at(frame.f_lineno)
    nodes = [node for node in at_line if isinstance(node, (ast.expr, ast.stmt)) and type(node) in kinds]
    span = getattr(instruction, "positions", None)
    if span is not None and span.end_col_offset is not None:
        ending_there = [node for node in nodes if end_of(node) == (span.end_lineno, span.end_col_offset)]
        return min(ending_there, key=lambda node: node.col_offset != span.col_offset, default=None)
    # Before 3.11 instructions have no columns, but those of one kind run in the order of their nodes.
    alike = [step.offset for step in _on_line(frame) if _node_types(step) == kinds]
    nodes = [node for node in nodes if node.lineno == frame.f_lineno]
    return nodes[alike.index(instruction.offset)] if len(alike) == len(nodes) and instruction.offset in alike else None


def _inputs_of(source: Source, node: ast.AST | None, is_store: bool) -> list[ast.expr | None]:
    if isinstance(node, ast.BinOp):
        return [node.left, node.right]
    if isinstance(node, ast.AugAssign):
        return [node.target, node.value]
    if isinstance(node, ast.Compare) and len(node.comparators) == 1:
        return [node.left, node.comparators[0]]
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return []
    # `x[i] += y` first reads its target, and then stores a sum that has no expression.
    parent = source.parent_of(node)
    stored = [None if isinstance(parent, ast.AugAssign) else getattr(parent, "value", None)] if is_store else []
    # Before 3.9 an index is wrapped in a node of its own.
    indices = [node.slice] if isinstance(node, ast.Subscript) else []
    return [*stored, node.value, *(vars(each)["value"] if type(each).__name__ == "Index" else each for each in indices)]


def _call_pairs(call: ast.Call, operation: Operation) -> list[tuple[object, ast.expr]]:
    values, nodes = operation.arguments, [*call.args, *(keyword.value for keyword in call.keywords)]
    if operation.instruction.opname != "CALL_FUNCTION_EX":
        return list(zip(values, nodes)) if len(nodes) == len(values) else []
    # With * or **, the arguments have been gathered in a tuple and a dict.
    given, keywords = values[0], dict(items_of(values[1])) if len(values) > 1 else {}
    pairs = list(zip(values_of(given), itertools.takewhile(lambda node: not isinstance(node, ast.Starred), call.args)))
    pairs += [(keywords.get(keyword.arg), keyword.value) for keyword in call.keywords if keyword.arg]
    pairs += [(given, node.value) for node in of_kind(ast.Starred, call.args)]
    return pairs + [(keywords, keyword.value) for keyword in call.keywords if not keyword.arg]


def operand_nodes(source: Source, frame: FrameType, operation: Operation) -> list[tuple[object, ast.expr]]:
    node = running_node(source, frame, operation.instruction)
    inputs = _inputs_of(source, node, operation.instruction.opname.startswith("STORE_"))
    pairs = [(value, given) for value, given in zip(operation.arguments, inputs) if given]
    if isinstance(node, ast.Call):
        pairs = _call_pairs(node, operation)
        if isinstance(node.func, ast.Attribute):
            pairs += [(receiver, node.func.value) for receiver in operation.receivers]
    for value, expression in pairs:
        if isinstance(expression, (ast.List, ast.Tuple)) and type(value) in (list, tuple):
            pairs += zip(values_of(value), expression.elts) if len(values_of(value)) == len(expression.elts) else []
    return pairs
