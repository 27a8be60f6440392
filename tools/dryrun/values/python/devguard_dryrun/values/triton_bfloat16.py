"""Triton's interpreter keeps bfloat16 as 16-bit integers, and calculates with those. This makes it use their values."""

from __future__ import annotations

import functools
from typing import Any, Callable

import numpy as np
import triton.language as tl
from triton.runtime import interpreter

Handle = interpreter.TensorHandle


def _holds_bfloat16(value: Any) -> bool:
    return isinstance(value, Handle) and value.dtype.scalar == tl.bfloat16 and value.data.dtype == np.uint16


def _widened(value: Any) -> Any:
    if not _holds_bfloat16(value):
        return value
    return Handle((value.data.astype(np.uint32) << 16).view(np.float32), tl.float32)


def _narrowed(values: Any) -> Any:
    """To the nearest, and to the even one of two."""
    wide = np.array(values, np.float32)
    bits = wide.view(np.uint32)
    rounded = (bits + (0x7FFF + (bits >> 16 & 1))) >> 16
    return Handle(np.where(np.isnan(wide), 0x7FFF, rounded).astype(np.uint16), tl.bfloat16)


def _in_float32(operation: Callable[..., Any]) -> Callable[..., Any]:
    def calculate(*arguments: Any) -> Any:
        if not any(map(_holds_bfloat16, arguments)):
            return operation(*arguments)
        result = operation(*map(_widened, arguments))
        return Handle(result.data, tl.int1) if result.data.dtype == np.bool_ else _narrowed(result.data)

    return calculate


def _cast(cast: Callable[..., Any], source: Any, target: Any) -> Any:
    source = _widened(source)
    return _narrowed(source.data) if target.scalar == tl.bfloat16 else cast(source, target)


def _dot(dot: Callable[..., Any], left: Any, right: Any, *rest: Any) -> Any:
    return dot(_widened(left), _widened(right), *rest)


def _reduction_in_float32(reduce: Callable[..., Any]) -> Callable[..., Any]:
    def narrow(result: Any) -> Any:
        if isinstance(result, (list, tuple)):
            return type(result)(map(narrow, result))
        if result.dtype != tl.float32:
            return result
        return tl.tensor(_narrowed(result.handle.data), result.type.with_element_ty(tl.bfloat16))

    def calculate(operation: Any, tensor: Any, *args: Any, **kwargs: Any) -> Any:
        if not _holds_bfloat16(tensor.handle):
            return reduce(operation, tensor, *args, **kwargs)
        wide = tl.tensor(_widened(tensor.handle), tensor.type.with_element_ty(tl.float32))
        return narrow(reduce(operation, wide, *args, **kwargs))

    return calculate


def _atomic(update: Callable[..., Any], kind: Any, pointers: Any, values: Any, mask: Any, *rest: Any) -> Any:
    if not _holds_bfloat16(values):
        return update(kind, pointers, values, mask, *rest)
    if kind != interpreter._ir.ATOMIC_OP.FADD:
        raise NotImplementedError("of the atomic operations on bfloat16, only addition is computed")
    memory, before = interpreter._interpreter, np.zeros(pointers.data.shape, np.uint16)
    places, addends = pointers.data.ravel(), np.broadcast_to(_widened(values).data, before.shape).ravel()
    left = np.flatnonzero(np.broadcast_to(mask.data, before.shape))
    while left.size:  # Several lanes may add to one place.
        first = np.unique(places[left], return_index=True)[1]
        now, left = left[first], np.delete(left, first)
        every = np.ones(now.shape, bool)
        before.flat[now] = held = memory.load(places[now], every, np.zeros(now.shape, np.uint16), before.dtype)
        memory.store(places[now], _narrowed(_widened(Handle(held, tl.bfloat16)).data + addends[now]).data, every)
    return Handle(before, tl.bfloat16)


def install() -> None:
    builder = interpreter.interpreter_builder
    for name in ("unary_op", "binary_op", "ternary_op", "create_fma"):
        setattr(builder, name, _in_float32(getattr(builder, name)))
    for name, mended in (("cast_impl", _cast), ("create_dot", _dot), ("create_atomic_rmw", _atomic)):
        setattr(builder, name, functools.partial(mended, getattr(builder, name)))
    for owner, names in ((interpreter.ReduceOps, ("sum", "min_max")), (interpreter.ScanOps, ("cumsum", "cumprod"))):
        for name in names:
            setattr(owner, name, _reduction_in_float32(getattr(owner, name)))
