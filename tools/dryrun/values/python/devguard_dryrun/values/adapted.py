"""CPU kernels for the shortcut, where an operator's own will not do: random ones, stand-ins and half precision."""

from __future__ import annotations

import ctypes
import inspect
from typing import Any, Callable

import torch

from . import scopes
from .compute import Call, is_from_a_signal_handler
from .schema import Schema

_NAMESPACE = "devguard_dryrun_on_host"

_library = torch._C._dispatch_library("FRAGMENT", _NAMESPACE, "")
# Never released: operators run until the very end, in exit handlers too.
ctypes.pythonapi.Py_IncRef(ctypes.py_object(_library))


class _CallOnHost(Call):
    """Its tensors are on the CPU already, and the shortcut delivers its results."""

    def __init__(self, schema: Schema, values: list[Any], gpu: Callable[[], int]) -> None:
        self._gpu = gpu
        super().__init__(schema, values, None, sizes_are_final=True)

    def device(self) -> torch.device:
        return torch.device("cuda", self._gpu())

    def finish(self) -> Any:
        return self._compute_from(list(self.values))


def is_possible(schema: Schema) -> bool:
    if schema.stand_in is None:
        return True
    return not schema.written and "allocated" not in inspect.signature(schema.stand_in).parameters


def define(schema: Schema, gpu: Callable[[], int], may_fall_back: Callable[[bool], object]) -> str:
    """Gives the name of a new operator with the same arguments. An exception is the job's, unless it may fall back."""

    def kernel(*args: Any, **kwargs: Any) -> Any:
        try:
            with scopes.without_torch_function():
                computed = _CallOnHost(schema, schema.in_order(args, kwargs), gpu).finish()
            may_fall_back(True)
        except BaseException as error:
            may_fall_back(isinstance(error, Exception) and not is_from_a_signal_handler(error, schema))
            raise
        return computed

    scopes.hide_from_compiler(kernel.__code__)
    name = schema.operator.name().partition("::")[2].replace(".", "__")
    _library.define(f"{name}({str(schema.operator._schema).partition('(')[2]}", "")
    _library.impl(name, "CPU", kernel, False)
    return f"{_NAMESPACE}::{name}"
