"""The call that PyTorch refused: its name, its operands, and what it does with each."""

from __future__ import annotations

from functools import lru_cache
from typing import NamedTuple, Sequence

from .. import native
from ..python.objects import attributes_of, is_a, items_of, values_of
from ..python.value_stack import Operation
from . import known
from .tensors import is_tensor, placed_inside

_SYMBOLS = {
    "+": "add",
    "-": "sub",
    "*": "mul",
    "/": "div",
    "//": "floor_divide",
    "%": "remainder",
    "**": "pow",
    "@": "matmul",
    "&": "and",
    "|": "or",
    "^": "xor",
    "[]": "indexing",
}
_OLD_OPERATORS = {"subtract": "sub", "multiply": "mul", "true_divide": "div", "matrix_multiply": "matmul"}
_NOT_IN_PLACE = ("__invert__", "__int__", "__index__")
_BUILT_IN_CALLABLES = ("builtin_function_or_method", "method_descriptor", "wrapper_descriptor")

# By position: the arguments that a call takes on the CPU while its others are on a GPU.
_ALSO_ON_CPU = {
    "indexing": [1],
    "index_put": [1],
    "broadcast_out": [0],
    "scatter_out": [0],
    "gather_out": [1],
    "ctc_loss": [2, 3],
    "pack_padded_sequence": [1],
    "tensor_split": [1],
}
# Those that it writes to, although neither its name nor its schema says so.
_ALSO_WRITTEN = {
    "batch_norm": [3, 4],
    "native_batch_norm": [3, 4],
    "instance_norm": [3, 4],
    "broadcast_out": [1],
    "scatter_out": [1],
    "gather_out": [1],
}


@lru_cache(maxsize=256)
def _also_written(name: str) -> list[int]:
    schemas = known.private("schemas")(f"aten::{name}") if name.isidentifier() else []
    arguments = [(at, each) for schema in schemas for at, each in enumerate(schema.arguments) if not each.kwarg_only]
    return _ALSO_WRITTEN.get(name) or [
        at for at, each in arguments if getattr(getattr(each, "alias_info", None), "is_write", False)
    ]


class FailedCall(NamedTuple):
    name: str = ""
    arguments: Sequence[object] = ()  # The receiver comes first.
    outputs: object = None  # What was given as out=.
    is_in_place: bool = False

    @property
    def operands(self) -> list[object]:
        return list(placed_inside([*self.arguments, self.outputs]))

    def _at(self, positions: Sequence[int]) -> list[object]:
        return list(placed_inside([value for at, value in enumerate(self.arguments) if at in positions]))

    def writes(self, value: object) -> bool:
        written = [*self._at([0] if self.is_in_place else _also_written(self.name)), self.outputs]
        return any(value is tensor for tensor in placed_inside(written))

    def accepts_on_cpu(self, value: object) -> bool:
        return any(value is tensor for tensor in self._at(_ALSO_ON_CPU.get(self.name, ())))

    def position_of(self, value: object) -> str:
        """The last resort for naming a temporary."""
        for number, argument in enumerate(self.arguments, 1):
            if argument is value:
                return f"argument {number}"
            for index, item in items_of(argument):
                if item is value:
                    return f"item {index} of the list"
        return ""


def _native_name(callee: object) -> str:
    if type(callee).__name__ in _BUILT_IN_CALLABLES:
        name = str(getattr(callee, "__name__", ""))
        return "" if name.startswith("pybind") else name
    is_from_torch_ops = type(callee).__name__ in ("OpOverload", "OpOverloadPacket")
    return str(attributes_of(callee).get("__name__", "")).partition(".")[0] if is_from_torch_ops else ""


def is_operator(operation: Operation) -> bool:
    """Whether it is one of PyTorch's native functions or methods, or an infix operator on a tensor."""
    if not operation.callee:
        return any(map(is_tensor, operation.arguments))
    functions = [callee for callee in operation.callee if type(callee).__name__ in _BUILT_IN_CALLABLES]
    from_torch = any(str(getattr(function, "__module__", "")).startswith("torch") for function in functions)
    return from_torch or (bool(functions) and any(map(is_tensor, operation.receivers)))


def named(name: str, arguments: Sequence[object], outputs: object = None) -> FailedCall:
    is_special = name.endswith("__")
    is_in_place = name.startswith("__i") and name not in _NOT_IN_PLACE if is_special else name.endswith("_")
    return FailedCall(name.strip("_"), arguments, outputs, is_in_place)


def from_value_stack(operation: Operation) -> FailedCall:
    kind, symbol, values = operation.instruction.opname, operation.instruction.argrepr, operation.arguments
    if operation.callee:
        name = next(filter(None, map(_native_name, operation.callee)), "")
        if kind == "CALL_FUNCTION_EX":
            keywords = dict(items_of(values[1])) if len(values) > 1 else {}
            values = [*values_of(values[0]), *keywords.values()]
        else:
            keywords = dict(zip(reversed(operation.keywords), reversed(values)))
        return named(name, [*filter(is_tensor, operation.receivers), *values], keywords.get("out"))
    if kind.startswith("STORE_"):
        name = f"setting .{symbol}" if kind == "STORE_ATTR" else "indexing"
        return FailedCall(name, [*values[1:], values[0]], is_in_place=True)
    if kind.endswith(("_SUBSCR", "_SLICE")):
        return FailedCall("indexing", values)
    if kind == "BINARY_OP":
        return FailedCall(_SYMBOLS.get(symbol.rstrip("="), symbol), values, is_in_place=symbol.endswith("="))
    if kind.startswith(("BINARY_", "INPLACE_")):
        old = kind.partition("_")[2].lower()
        return FailedCall(_OLD_OPERATORS.get(old, old), values, is_in_place=kind.startswith("INPLACE_"))
    return FailedCall("a comparison" if kind == "COMPARE_OP" else "", values)


def from_parser() -> FailedCall:
    """What PyTorch's argument parser was given. It shows a call that other native code made, as `sum` does."""
    name, *addresses = native.parsed_call()
    receiver, arguments, keywords = (native.live_object(address, ()) for address in addresses)
    by_name = dict(items_of(keywords)) if is_a(keywords, dict) else {}
    values = [*filter(is_tensor, [receiver]), *values_of(arguments), *by_name.values()]
    return named(name, values, by_name.get("out"))
