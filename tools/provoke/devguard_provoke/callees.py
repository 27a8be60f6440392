"""What it is that the caller calls. None of the callee's code is run to find that out."""

from __future__ import annotations

import functools
import inspect
import sys
from enum import Enum, auto
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

import torch
from _devguard.python.owners import is_own, is_users, package_of

from . import callers
from .moving import is_a

# What the caller launches through these goes to the current GPU, so the guard is the caller's job.
_LAUNCHERS = ("triton", "cupy", "numba", "ctypes", "_ctypes")
_PYTORCHS_OPERATORS = ("aten", "prim", "prims")


class Kind(Enum):
    OTHER = auto()  # The caller's own code, and all that knows nothing of PyTorch.
    PYTORCH = auto()
    CURRENT_GPU = auto()  # It acts on the current device.
    LIBRARY = auto()  # The code under test.


class Callee(NamedTuple):
    kind: Kind
    module: str = ""
    name: str = ""
    receiver: Any = None
    definition: Any = None  # The function or class that has its parameters.


_uses_pytorch: dict[str, tuple[bool, int]] = {}  # By package, with the number of modules that were loaded then.


def _is_pytorchs(value: object) -> bool:
    name = value.__name__ if type(value) is ModuleType else value.__module__ if is_a(value, type) else ""
    return type(name) is str and name.partition(".")[0] == "torch"


def uses_pytorch(package: str) -> bool:
    does, modules_then = _uses_pytorch.get(package, (False, 0))
    if not does and modules_then != len(sys.modules):
        own = [module for name, module in list(sys.modules.items()) if name.partition(".")[0] == package]
        does = any(any(map(_is_pytorchs, list(vars(module).values()))) for module in own if is_a(module, ModuleType))
        _uses_pytorch[package] = does, len(sys.modules)
    return does


def kind_of_module(name: object) -> Kind:
    if type(name) is not str:
        return Kind.OTHER
    package = name.partition(".")[0]
    if package in _LAUNCHERS or name.startswith(("torch.cuda", "torch.accelerator")):
        return Kind.CURRENT_GPU
    if package == "torch":
        return Kind.PYTORCH
    module = sys.modules.get(name)
    file = vars(module).get("__file__") if is_a(module, ModuleType) else None
    if type(file) is not str or file in callers.files or not is_users(file):
        return Kind.OTHER
    is_extension = file.endswith(".so") and (is_own(file) or package_of(file).endswith(".so"))
    return Kind.LIBRARY if is_extension or is_own(file) or uses_pytorch(package) else Kind.OTHER


def _kind_of_class(kind: type) -> Kind:
    kinds = [kind_of_module(base.__module__) for base in kind.__mro__]
    return max(kinds, key=lambda each: each.value)


def has_library_code(module: torch.nn.Module) -> bool:
    return any(_kind_of_class(type(each)) is Kind.LIBRARY for each in torch.nn.Module.modules(module))


def _native(function: BuiltinFunctionType) -> Callee:
    owner, name = function.__self__, function.__name__
    if function.__module__ is None and owner is not None and not is_a(owner, ModuleType):
        is_static = is_a(owner, type)  # Such as the `apply` of an autograd.Function.
        kind = _kind_of_class(owner if is_static else type(owner))
        return Callee(Kind.PYTORCH if is_a(owner, torch.Tensor) else kind, "", name, owner)
    module = function.__module__ or "torch"
    # An extension that PyTorch has built on the fly is not among the imported modules.
    return Callee(kind_of_module(module) if module in sys.modules else Kind.LIBRARY, module, name)


def callee_of(function: Any) -> Callee:
    kind = type(function)
    if kind is BuiltinFunctionType:
        return _native(function)
    if kind is FunctionType:
        return Callee(kind_of_module(function.__module__), function.__module__, function.__qualname__, None, function)
    if kind is MethodType:
        inner, owner = callee_of(function.__func__), function.__self__
        owner_class = owner if is_a(owner, type) else type(owner)
        is_forwarded = inner.name == "Function.apply" and _kind_of_class(owner_class) is Kind.LIBRARY
        name = f"{owner_class.__name__}.{inner.name.rpartition('.')[2]}"
        return inner._replace(kind=Kind.LIBRARY if is_forwarded else inner.kind, name=name, receiver=owner)
    if kind is functools.partial:
        return callee_of(function.func)._replace(definition=None)
    if issubclass(kind, type):
        return Callee(_kind_of_class(function), function.__module__, function.__qualname__, None, function)
    if kind.__module__ == "torch._ops":
        name = str(function)
        return Callee(
            Kind.PYTORCH if name.partition(".")[0] in _PYTORCHS_OPERATORS else Kind.LIBRARY, "torch.ops", name
        )
    if kind.__module__ == "functools":
        return callee_of(vars(function).get("__wrapped__"))
    is_module = issubclass(kind, torch.nn.Module)
    definition = inspect.getattr_static(kind, "forward" if is_module else "__call__", None)
    return Callee(
        Kind.LIBRARY if is_module else _kind_of_class(kind), kind.__module__, kind.__name__, function, definition
    )


class Parameters(NamedTuple):
    positional: tuple[str, ...] = ()
    device: inspect.Parameter | None = None


@functools.lru_cache(maxsize=4096)
def _parameters(definition: Any, is_bound: bool) -> Parameters:
    try:
        found = list(inspect.signature(definition).parameters.values())[is_bound:]
    except (TypeError, ValueError):
        return Parameters()
    positional = tuple(each.name for each in found if each.kind <= each.POSITIONAL_OR_KEYWORD)
    return Parameters(positional, next((each for each in found if each.name == "device"), None))


def parameters_of(callee: Callee) -> Parameters:
    is_known = is_a(callee.definition, FunctionType, type)
    return _parameters(callee.definition, callee.receiver is not None) if is_known else Parameters()
