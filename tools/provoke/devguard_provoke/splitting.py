"""--provoke split: makes a call to a model again on copies that accelerate has spread over two GPUs."""

from __future__ import annotations

import copy
import importlib
import warnings
from typing import Any, Dict, Hashable

import torch
from _devguard import native
from torch import Tensor
from torch.nn import Module

from . import describing, forgiving, progress
from .callees import Callee
from .moving import FIRST, HOME, is_a, mapped

DeviceMap = Dict[str, int]

_was_split: dict[Hashable, bool] = {}  # By the kind of call.


def _device_maps(model: Module) -> list[DeviceMap]:
    """All that accelerate chooses as the room on a GPU grows. Bisection finds where its choice changes."""
    from accelerate import infer_auto_device_map

    sizes = [each.numel() * each.element_size() for each in (*model.parameters(), *model.buffers()) if each.numel()]
    plenty, unsplit = 2 * sum(sizes), list(model._no_split_modules)

    def chosen(room: int) -> DeviceMap:
        # It keeps a layer's room free on the first GPU, which hides the last cuts. So we ask what fits on a later one.
        placed = infer_auto_device_map(model, {0: 0, 1: room}, no_split_module_classes=unsplit, offload_buffers=True)
        return {name: FIRST.index if device in (0, 1) else HOME.index for name, device in placed.items()}

    def after(least: int, first: DeviceMap, most: int, last: DeviceMap) -> list[DeviceMap]:
        if first == last or most - least <= min(sizes):
            return [] if first == last else [last]
        middle = (least + most) // 2
        between = chosen(middle)
        return after(least, first, middle, between) + after(middle, between, most, last)

    found = after(1, chosen(1), plenty, chosen(plenty)) if sizes else []
    return [each for each in found if set(each.values()) == {0, 1}]


def _call_split(callee: Callee, method: str, given: Any, device_map: DeviceMap) -> None:
    from accelerate import dispatch_model

    model = copy.deepcopy(callee.receiver)
    unmoved = getattr(model, "_skip_keys_device_placement", None) or getattr(model, "_skip_keys", None)
    dispatch_model(model, device_map, skip_keys=unmoved)
    arguments, keywords = copy.deepcopy(given)
    cut = next(name for name, device in device_map.items() if device == HOME.index)
    describing.describe(callee, arguments, keywords, f", with the model split so that {HOME} starts at `{cut}`")
    forgiving.is_splitting = True
    try:
        getattr(model, method)(*arguments, **keywords)
    except Exception as error:
        native.call_entry("test_failed", error)
    finally:
        forgiving.is_splitting = False


def _split(callee: Callee, method: str, arguments: tuple[object, ...], keywords: dict[str, object]) -> bool:
    try:
        importlib.import_module("accelerate")
    except ImportError:
        progress.log_gap("--provoke split needs accelerate, which cannot be imported: pip install accelerate.")
        return False
    given = mapped((arguments, keywords), "", lambda each, _: each.detach().to(FIRST) if is_a(each, Tensor) else each)
    with torch.random.fork_rng([FIRST, HOME]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        device_maps = _device_maps(callee.receiver)
        for device_map in device_maps:
            _call_split(callee, method, given, device_map)
    return bool(device_maps)


def try_every_cut(callee: Callee, function: object, arguments: tuple[object, ...], keywords: dict[str, object]) -> None:
    """The caller's own call then runs on the whole model, so that its assertions hold."""
    model = callee.receiver
    if not is_a(model, Module) or getattr(model, "_no_split_modules", None) is None:
        return
    has_input = any(is_a(value, Tensor) for value in (*arguments, *keywords.values()))
    method = "__call__" if function is model else callee.name.rpartition(".")[2]
    # A hook or a compiled `forward` that was set on the model itself is bound to it, and not to a copy.
    if not has_input or method == "__init__" or "forward" in vars(model):
        return
    given = [(name, type(value)) for name, value in (*enumerate(arguments), *keywords.items())]
    kind = (type(model), method, model.training, *given, *(name for name, _ in model.named_modules()))
    if kind not in _was_split:
        _was_split[kind] = False
        _was_split[kind] = _split(callee, method, arguments, keywords)
    progress.current.has_reached_gpu |= _was_split[kind]
