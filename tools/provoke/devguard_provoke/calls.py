"""What happens before and after each call that the caller makes."""

from __future__ import annotations

import functools
import operator
import sys
from enum import Enum, auto
from types import FrameType
from typing import Any, Callable, NamedTuple

import torch
from _devguard.python.owners import is_users
from torch import Tensor
from torch.nn import Module

from . import callers, describing, forgiving, gpus, moving, progress, splitting
from .callees import Callee, Kind, callee_of, has_library_code, parameters_of
from .moving import HOME, HOME_FOR_CPU, MOVES_CPU, is_a, is_on_gpu, mapped, moved, translated

_is_compiling: Callable[[], bool] = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
_SETTERS = ("set_device", "set_device_index", "set_stream")
_QUERIES = ("is_available", "device_count", "is_initialized")


class Result(Enum):
    KEEP = auto()
    MOVE = auto()  # Nothing in the call chose its device, so the caller has made it.
    MOVE_MODULES = auto()  # A user moves a new module, whatever it was made from.
    TRANSLATE = auto()


class _Running(NamedTuple):
    result: Result
    receiver: int = 0
    gave_gpu_to_library: bool = False


class Call:
    def __init__(self, function: Any, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> None:
        self.function, self.arguments, self.keywords = function, arguments, keywords
        self.callee: Callee = callee_of(function)
        self.method = self.callee.name.rpartition(".")[2]

    @property
    def values(self) -> list[Any]:
        return [*self.arguments, *self.keywords.values()]

    def change(self, change: Callable[[Any, str], object]) -> None:
        """`change` is given each value, with the name of its parameter."""
        is_move = self.method in ("to", "cuda") and self.callee.receiver is not None
        names = ("device",) if is_move else parameters_of(self.callee).positional
        named = zip(self.arguments, (*names, *[""] * len(self.arguments)))
        self.arguments = tuple(mapped(value, name, change) for value, name in named)
        self.keywords = {name: mapped(value, name, change) for name, value in self.keywords.items()}

    def ready(self) -> Callable[[], object]:
        return functools.partial(self.function, *self.arguments, **self.keywords)


_running: dict[int, _Running] = {}  # By the frame that makes the call. It makes one at a time.


def _is_called_back(frame: FrameType) -> bool:
    """Whether a library that is working on the GPU has called the caller. What it wants then is its own affair."""
    is_in_library = False
    while (outer := frame.f_back) is not None:
        frame, file = outer, outer.f_code.co_filename
        if file in callers.files:
            if is_in_library and id(frame) in _running and _running[id(frame)].gave_gpu_to_library:
                return True
            is_in_library = False
        elif is_users(file):
            is_in_library = True
    return False


def _fill_in_device(call: Call) -> bool:
    """Gives False if the call has a `device` parameter that is left for the library to decide."""
    positional, device = parameters_of(call.callee)
    if device is None or "device" in (*call.keywords, *positional[: len(call.arguments)]):
        return True
    if device.default is device.empty or device.kind is device.POSITIONAL_ONLY or call.method == "to":
        return True
    default = translated(device.default, "device")
    if default is not device.default:
        call.keywords["device"] = default
    elif default is None and (MOVES_CPU or call.method == "cuda" or any(map(is_on_gpu, call.values))):
        call.keywords["device"] = HOME
    return default is not None or "device" in call.keywords


def _is_public(name: str) -> bool:
    """A private function may well count on what its callers in the library do about devices."""
    return not name.startswith("_") or name in ("__init__", "__call__") or hasattr(operator, name)


def _before_library(call: Call, frame: FrameType) -> _Running:
    receiver, place = call.callee.receiver, (frame.f_code.co_filename, frame.f_lineno)
    is_called_back = _is_called_back(frame)
    if is_called_back and not any(map(is_on_gpu, call.values)):
        forgiving.unprovoked_calls.add(place)
        return _Running(Result.KEEP)
    forgiving.unprovoked_calls.add(place)  # Until all has been moved.
    call.change(lambda value, name: moved(translated(value, name)))
    if is_a(receiver, Module) and call.method not in ("to", "cuda", "cpu", "__init__"):
        moved(receiver)
    if _fill_in_device(call) and _is_public(call.method):
        forgiving.unprovoked_calls.discard(place)
    if not any(map(is_on_gpu, [*call.values, receiver])):
        return _Running(Result.KEEP if call.method == "cpu" else Result.MOVE, id(receiver))
    is_librarys = receiver is not call.function or not is_a(receiver, Module) or has_library_code(receiver)
    if is_librarys and not is_called_back:
        if progress.MODE == "split":
            splitting.try_every_cut(call.callee, call.function, call.arguments, call.keywords)
        else:
            progress.current.has_reached_gpu = True
        describing.describe(call.callee, call.arguments, call.keywords)
    return _Running(Result.MOVE_MODULES, id(receiver), is_librarys)


def _before_pytorch(call: Call, frame: FrameType) -> _Running:
    callee, values = call.callee, call.values
    if any(callable(value) and not is_a(value, type) and callee_of(value).kind is Kind.LIBRARY for value in values):
        return _before_library(call, frame)  # Such as gradcheck.
    is_move = call.method in ("to", "cuda") and callee.receiver is not None
    is_comparison = callee.module.startswith("torch.testing")
    tensors = [each for each in (callee.receiver, *values) if is_a(each, Tensor)]
    if not is_move and not is_comparison and tensors and "device" not in call.keywords and call.method != "type":
        return _Running(Result.KEEP)
    if callee.module.startswith("torch.amp") or _is_called_back(frame):
        return _Running(Result.KEEP)
    if call.function is torch.device:
        return _Running(Result.TRANSLATE)
    if is_comparison and any(map(is_on_gpu, values)):
        call.change(lambda value, _: value if forgiving.is_librarys_result(value) else moved(value))
    elif call.method == "cuda" and is_move and not any(each is not None for each in call.arguments):
        call.arguments, call.keywords["device"] = (), call.keywords.get("device") or HOME
    call.change(lambda value, name: translated(value, name, is_move))
    generator = call.keywords.get("generator")
    # Random numbers are drawn where the caller asked for them, so that its seeds hold.
    if not tensors and not is_move and (generator is None or generator.device.type == "cpu"):
        call.change(lambda value, _: torch.device("cpu") if value is HOME_FOR_CPU else value)
    holds_tensors = any(is_a(value, list, tuple) and value and is_a(value[0], Tensor) for value in values)
    is_made = is_a(call.function, type) or not (tensors or holds_tensors or callee.receiver is not None)
    return _Running(Result.MOVE if is_made or call.method == "type" and not MOVES_CPU else Result.KEEP)


def _on_home_gpu(call: Callable[[], object]) -> object:
    with torch.cuda.device(HOME):
        return call()


def _for_current_gpu(call: Call) -> Callable[[], object]:
    if call.method in _SETTERS:
        call.change(lambda value, _: moving.FIRST if value is HOME else value)
    elif call.method not in _QUERIES and call.function is not torch.cuda.device:
        call.change(lambda value, name: translated(value, name, False))
        return functools.partial(_on_home_gpu, call.ready())
    return call.ready()


def _is_tracing() -> bool:
    tracer = sys.modules.get("torch.fx._symbolic_trace")
    return bool(tracer and vars(tracer).get("_is_fx_tracing_flag")) or torch._C._get_tracing_state() is not None


def before(function: Any, /, *arguments: object, **keywords: object) -> Callable[[], object]:
    if not _is_compiling() and callable(function):
        frame = sys._getframe(1)
        _running.pop(id(frame), None)
        with forgiving.own_failures():
            call = Call(function, arguments, dict(keywords))
            kind = call.callee.kind
            if kind is not Kind.OTHER and call.method not in _QUERIES and not _is_tracing() and gpus.are_ready():
                if kind is Kind.CURRENT_GPU:
                    return _for_current_gpu(call)
                _running[id(frame)] = (_before_library if kind is Kind.LIBRARY else _before_pytorch)(call, frame)
                return call.ready()
    return functools.partial(function, *arguments, **keywords) if callable(function) else function


def after(result: object) -> object:
    if _is_compiling():
        return result
    frame = sys._getframe(1)
    running = _running.pop(id(frame), None)
    if running is None or running.result is Result.KEEP or id(result) == running.receiver:
        return result
    with forgiving.own_failures((frame.f_code.co_filename, frame.f_lineno)):
        if running.result is Result.TRANSLATE:
            return translated(result, "device")
        if running.result is Result.MOVE:
            return moved(result, True)
        forgiving.note_result(result)
        return mapped(result, "", lambda value, _: moved(value, True) if is_a(value, Module) else value)
    return result
