"""A captured CUDA graph computes nothing until it is replayed.

Each computation is a node of the graph, so that it takes its turn among the collectives, which the simulator runs.
"""

from __future__ import annotations

import functools
import itertools
import threading
import weakref
from typing import Any, Callable, Protocol

import torch

from . import scopes, shortcut, simulator, uncomputed


class Computation(Protocol):
    def prepare_for_replay(self, number: int) -> None:
        """Swaps its tensors for aliases, because the graph's memory pool counts on them being freed as usual."""

    def finish(self) -> Any: ...


_calls: weakref.WeakKeyDictionary[Any, list[Computation]] = weakref.WeakKeyDictionary()

# The calls of each capture in progress, innermost last.
open_captures: list[list[Computation]] = []

_by_key: weakref.WeakValueDictionary[int, Computation] = weakref.WeakValueDictionary()
_keys = itertools.count()


class _Replay(threading.local):
    error: BaseException | None = None  # It cannot pass through the simulator.


_replay_state = _Replay()


def _take_turn(key: int) -> None:
    computation = _by_key.get(key)
    if computation is None or _replay_state.error is not None:
        return
    try:
        if simulator.activity() & simulator.HAS_UNCOMPUTED:
            uncomputed.collect_launches()
        with scopes.without_torch_function(), scopes.backends_only(), scopes.NumbersAsTensors():
            computation.finish()
    except BaseException as error:
        _replay_state.error = error


_TAKE_TURN = simulator.ReplayFunction(_take_turn)


def keep_for_replay(computation: Computation, device: Any = None) -> bool:
    """False unless the device's current stream is being captured."""
    key = next(_keys)
    if not simulator.call_at_replay(torch.cuda.current_stream(device).cuda_stream, _TAKE_TURN, key):
        return False
    computation.prepare_for_replay(len(open_captures[-1]) + 1)
    open_captures[-1].append(computation)
    _by_key[key] = computation
    return True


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
    error, _replay_state.error = _replay_state.error, None
    if error is not None:
        raise error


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
