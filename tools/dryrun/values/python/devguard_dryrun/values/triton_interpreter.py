"""Runs a kernel in Triton's interpreter, with the types and the functions that it has when it is compiled."""

from __future__ import annotations

import functools
import inspect
import itertools
import math
import operator
import types
from typing import Any, Callable, Iterator

import numpy as np
import triton.language as tl
from triton.language.extra import libdevice as declared
from triton.language.extra.cuda import libdevice as defined
from triton.runtime import interpreter
from triton.runtime.jit import JITFunction

from . import libdevice, triton_bfloat16

# The interpreter takes about a millisecond for each.
_MOST_PROGRAMS = 20_000

_builder, _semantic = interpreter.interpreter_builder, interpreter.interpreter_semantic
triton_bfloat16.install()


def _scalar(value: Any, kind: Any) -> Any:
    if kind == tl.bfloat16:
        return _semantic.cast(_scalar(value, tl.float32), kind)
    return tl.tensor(interpreter.TensorHandle(np.array([value]).astype(interpreter._get_np_dtype(kind)), kind), kind)


def _argument(value: Any, annotation: str) -> Any:
    """A tensor becomes its address: simulated GPU memory is host memory."""
    if isinstance(value, (int, float)) and annotation and not annotation.startswith("*"):
        return _scalar(value, tl.str_to_ty(annotation, None))
    if isinstance(value, float):
        return _scalar(value, tl.float32)
    if type(value) is tuple:
        return tuple(_argument(item, "") for item in value)
    return interpreter._implicit_cvt(value)


def _counter(arg1: Any, arg2: Any = None, step: Any = None, *_: Any, **__: Any) -> Iterator[Any]:
    """Stands for `range` and `tl.range`, whose counter is a tensor."""
    bounds = [*((0, arg1) if arg2 is None else (arg1, arg2)), 1 if step is None else step]
    is_wide = any(isinstance(bound, tl.tensor) and bound.dtype.primitive_bitwidth == 64 for bound in bounds)
    return (_scalar(at, tl.int64 if is_wide else tl.int32) for at in range(*map(operator.index, bounds)))


def _library_function(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def compute(_library: str, _path: str, _symbol: str, arguments: list[Any], kind: Any, _is_pure: bool) -> Any:
        values = libdevice.compute(name, [each.data for each in arguments], interpreter._get_np_dtype(kind))
        return interpreter.TensorHandle(values, kind.scalar)

    def call(*args: Any, **kwargs: Any) -> Any:
        _builder.create_extern_elementwise = compute
        try:
            return function(*args, **{**kwargs, "_semantic": _semantic})
        finally:
            del _builder.create_extern_elementwise

    return call


_LIBRARY = {name: _library_function(name, each) for name, each in vars(defined).items() if tl.core.is_builtin(each)}


def _interpreted(value: Any) -> Any:
    """The interpreter patches Triton's modules, which does nothing for a function that was imported by its name."""
    if not isinstance(value, types.FunctionType):
        return value
    if value.__module__ in (declared.__name__, defined.__name__):
        return _LIBRARY.get(value.__name__, value)
    if not tl.core.is_builtin(value):
        return value
    return getattr(tl, value.__name__, None) or functools.partial(value, _semantic=_semantic)


def _rewritten(function: Any) -> Any:
    """With globals of its own, since the module's other code must not see these."""
    rewritten = interpreter.InterpretedFunction(function).rewrite()
    visible = {**rewritten.__globals__, **inspect.getclosurevars(function).nonlocals}
    names = {"range": _counter, **{name: _interpreted(value) for name, value in visible.items()}}
    copy = types.FunctionType(rewritten.__code__, names, argdefs=function.__defaults__, closure=rewritten.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def _patch_language(rewritten: Callable[[Any], Any]) -> Any:
    scope = interpreter._patch_lang(types.SimpleNamespace(__globals__={"tl": tl, "core": tl.core}))
    scope.set_attr(tl, "range", _counter)
    scope.set_attr(JITFunction, "__call__", lambda called, /, *args, **kwargs: rewritten(called.fn)(*args, **kwargs))
    for name, function in _LIBRARY.items():
        scope.set_attr(declared, name, function)
        scope.set_attr(defined, name, function)
    return scope


def run(kernel: Any, args: Any, grid: Any, kwargs: Any) -> None:
    bound = kernel.signature.bind(*args, **{name: kwargs[name] for name in kernel.arg_names if name in kwargs})
    bound.apply_defaults()
    given = bound.arguments
    sizes = (*(grid(given) if callable(grid) else grid), 1, 1)[:3]
    if math.prod(sizes) > _MOST_PROGRAMS:
        raise RuntimeError(f"its grid has more than {_MOST_PROGRAMS:,} programs")
    rewritten = functools.lru_cache(maxsize=None)(_rewritten)
    scope = _patch_language(rewritten)
    try:
        arguments = {
            each.name: given[each.name] if each.is_constexpr else _argument(given[each.name], each.annotation_type)
            for each in kernel.params
        }
        _builder.set_grid_dim(*sizes)
        with np.errstate(all="ignore"):  # Masked lanes divide by zero and overflow, as on a GPU.
            for program in itertools.product(*map(range, sizes)):
                _builder.set_grid_idx(*program)
                rewritten(kernel.fn)(**arguments)
    finally:
        scope.restore()
