"""Hands plain calls to the kernel in values/shortcut, since Python costs many times what a small operator does."""

from __future__ import annotations

import ctypes
import os
from ctypes import c_bool, c_uint32, c_uint64, c_void_p
from pathlib import Path
from typing import Any

import torch

from .. import host, log
from . import adapted, scopes, shortcut_self_test, simulator
from .schema import Schema


class _Recipe(ctypes.Structure):
    _fields_ = (
        *((name, c_void_p) for name in ("cpu", "cpu_into", "into", "adapted", "adapted_operator")),
        *((name, c_uint32) for name in ("arguments", "results", "written")),
        *((name, c_bool) for name in ("returns_written", "is_pointwise", "is_widened", "has_outs")),
    )


def _keys_above_backends() -> Any:
    """Excluding these does what scopes.backends_only does."""
    keys = torch._C._dispatch_keyset_full() - torch._C._dispatch_keyset_full_after(torch._C.DispatchKey.BackendSelect)
    for name in ("BackendSelect", "Conjugate", "Negative", "ZeroTensor"):
        keys = keys.remove(torch._C._parse_dispatch_key(name))
    return keys


def _kept(value: Any) -> Any:
    """Operators run until the very end, in exit handlers too."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
    return value


def _inside(bound: Any) -> c_void_p:
    """The C++ object of a pybind11 instance."""
    return c_void_p.from_address(id(_kept(bound)) + object.__basicsize__)


def _tested_library() -> Any:
    library = ctypes.PyDLL(str(Path(__file__).parents[3] / "libshortcut.so"))
    library.devguard_shortcut_start.restype = c_bool
    library.devguard_shortcut_intercept.restype = c_void_p
    handles = c_void_p(scopes.bindings._handle), c_void_p(simulator.driver._handle)
    keys = torch._C.DispatchKeySet(torch._C.DispatchKey.CPU), _keys_above_backends()
    if not library.devguard_shortcut_start(*handles, *(c_uint64(each.raw_repr()) for each in keys)):
        raise RuntimeError("a function is missing")
    if not shortcut_self_test.passes(library, _inside, *keys):
        raise RuntimeError("a call was misread")
    return library


def _load() -> Any:
    is_off = os.environ.get("DEVGUARD_NO_SHORTCUTS", "").lower() in ("1", "true", "yes", "on")
    # Before PyTorch 2.9 no kernel is replaced, so there is none to stand in front of.
    if is_off or not hasattr(torch.library, "get_kernel"):
        return None
    try:
        return _tested_library()
    except Exception as error:
        log.warn(
            f"PyTorch {torch.__version__} fails the self-test of the dry run's shortcut, which is switched off: "
            f"{error}. Values are still computed, and small operators are slower."
        )
        return None


_library = _load()
_without_recipe: dict[str, int | None] = {}
_reasons_to_pause: set[str] = set()


def intercept(name: str, cuda_kernel: Any, is_computed_in_rehearsals: bool) -> None:
    """Called when the operator's Python kernel has just taken the place of `cuda_kernel`."""
    if _library is not None:
        parts = _operator(name), *map(_inside, (torch.library.get_kernel(name, "CUDA"), cuda_kernel))
        _without_recipe[name] = _library.devguard_shortcut_intercept(*parts, is_computed_in_rehearsals)


def _is_plain(schema: Schema, result: Any) -> bool:
    """Python starts a call again if the shortcut gives up, so no argument may be half updated by then."""
    if (schema.outs and not schema.is_pointwise) or (schema.written and not schema.returns_written):
        return False
    is_dense = all(host.is_dense(each) and not each.is_quantized for each in host.tensors_in(result))
    return is_dense and adapted.is_possible(schema)


def _operator(name: str) -> c_void_p:
    base, _, overload = name.partition(".")
    return _inside(torch._C._dispatch_find_schema_or_throw(base, overload))


def learn(name: str, schema: Schema, result: Any) -> None:
    """The first call that Python has computed shows whether the operator's later calls can do without it."""
    interception = _without_recipe.pop(name, None)
    if interception is None or not name.startswith("aten::") or not _is_plain(schema, result):
        return
    recipe = _Recipe(
        arguments=len(schema.names),
        results=schema.return_count,
        written=sum(1 << at for at in schema.written),
        returns_written=schema.returns_written,
        is_pointwise=schema.is_pointwise,
        is_widened=schema.is_widened,
        has_outs=bool(schema.outs),
    )
    # These two need their stand-ins only in half precision.
    if not schema.is_random and (schema.stand_in is None or schema.name in ("_softmax", "_log_softmax")):
        recipe.cpu = _inside(torch.library.get_kernel(name, "CPU"))
    if schema.is_random or schema.is_widened:
        twin = adapted.define(schema, _library.devguard_shortcut_gpu, _library.devguard_shortcut_may_fall_back)
        recipe.adapted, recipe.adapted_operator = _inside(torch.library.get_kernel(twin, "CPU")), _operator(twin)
    if schema.into is not None:
        variant = schema.into[0]
        recipe.cpu_into, recipe.into = (
            _inside(torch.library.get_kernel(variant.name(), "CPU")),
            _inside(variant._handle),
        )
    _library.devguard_shortcut_compute(c_void_p(interception), ctypes.byref(_kept(recipe)))


def pause(reason: str, holds: bool) -> None:
    """While any reason holds, Python gets every call."""
    (_reasons_to_pause.add if holds else _reasons_to_pause.discard)(reason)
    if _library is not None:
        _library.devguard_shortcut_pause(bool(_reasons_to_pause))
