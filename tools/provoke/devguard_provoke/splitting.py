"""--provoke split: makes a call to a model again on copies that accelerate has spread over two GPUs."""

from __future__ import annotations

import copy
import importlib.util
import warnings
from itertools import accumulate
from typing import Any, Hashable, Iterator

import torch
from _devguard import native
from torch import Tensor
from torch.nn import Module

from . import describing, forgiving, progress
from .callees import Callee
from .moving import FIRST, HOME, is_a, mapped

_was_split: dict[Hashable, bool] = {}  # By the kind of call.


def _sizes_of_parts(module: Module, unsplit: list[str]) -> Iterator[int]:
    """Of the parts that accelerate places whole, in its order."""
    from accelerate.utils import compute_module_sizes

    if type(module).__name__ in unsplit or not any(True for _ in module.children()):
        yield compute_module_sizes(module).get("", 0)
        return
    yield from (each.numel() * each.element_size() for each in module.parameters(recurse=False))
    for child in module.children():
        yield from _sizes_of_parts(child, unsplit)


def _device_maps(model: Module) -> list[dict[str, int]]:
    """What accelerate chooses as the room on the first GPU grows. It keeps some free there for the largest part."""
    from accelerate import infer_auto_device_map

    unsplit = list(model._no_split_modules)
    sizes = [size for size in _sizes_of_parts(model, unsplit) if size]
    rooms = {used + max(sizes[start:]) for at, used in enumerate(accumulate(sizes)) for start in (0, at)}
    maps: list[dict[str, int]] = []
    for room in sorted(rooms):
        found = dict(infer_auto_device_map(model, {0: room, 1: 4 * sum(sizes)}, no_split_module_classes=unsplit))
        if set(found.values()) == {0, 1} and found not in maps:
            maps.append(found)
    return maps


def _call_split(callee: Callee, method: str, given: Any, device_map: dict[str, int]) -> None:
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
    if importlib.util.find_spec("accelerate") is None:
        progress.log_gap("--provoke split needs accelerate, which is not installed: pip install accelerate.")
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
