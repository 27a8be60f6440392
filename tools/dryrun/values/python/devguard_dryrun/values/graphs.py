"""A captured CUDA graph computes nothing until it is replayed, and then all that it captured."""

from __future__ import annotations

import functools
import weakref
from typing import Any, Callable, Protocol

import torch

from .. import host
from . import scopes, shortcut, simulator, uncomputed
from .compute import Call


class Computation(Protocol):
    def finish(self) -> Any: ...


_calls: weakref.WeakKeyDictionary[Any, list[Computation]] = weakref.WeakKeyDictionary()

# The calls of each capture in progress, innermost last.
open_captures: list[list[Computation]] = []


def keep_for_replay(call: Call) -> None:
    # Aliases, because the graph's memory pool counts on captured tensors being freed as usual.
    call.values, call.result = host.to_host(call.values), host.to_host(call.result)
    call.salt = len(open_captures[-1]) + 1
    open_captures[-1].append(call)


def _capture_begin(original: Callable[..., None], graph: Any, *args: Any, **kwargs: Any) -> None:
    original(graph, *args, **kwargs)
    _calls[graph] = []
    open_captures.append(_calls[graph])
    shortcut.pause("capture", True)


def _capture_end(original: Callable[..., None], graph: Any) -> None:
    open_captures[:] = [calls for calls in open_captures if calls is not _calls.get(graph)]
    shortcut.pause("capture", bool(open_captures))
    original(graph)


def _replay(original: Callable[..., None], graph: Any) -> None:
    original(graph)
    if simulator.activity() & simulator.HAS_UNCOMPUTED:
        uncomputed.collect_launches()
    with scopes.without_torch_function(), scopes.backends_only(), scopes.NumbersAsTensors():
        for call in _calls.get(graph, []):
            call.finish()


def _wrap(name: str, wrapper: Callable[..., None]) -> None:
    original = getattr(torch.cuda.CUDAGraph, name)

    def method(*args: Any, **kwargs: Any) -> None:
        wrapper(original, *args, **kwargs)

    scopes.hide_from_compiler(method.__code__)
    setattr(torch.cuda.CUDAGraph, name, functools.wraps(original)(method))


def install() -> None:
    _wrap("capture_begin", _capture_begin)
    _wrap("capture_end", _capture_end)
    _wrap("replay", _replay)
