"""Brings the caller's tensors, modules and devices to cuda:1, as a user of that GPU would."""

from __future__ import annotations

import functools
from itertools import chain, islice
from typing import Any, Callable, Iterator

import torch
from torch import Tensor
from torch.nn import Module, Parameter
from torch.utils.data import DataLoader

from .progress import MODE

FIRST, HOME = torch.device("cuda", 0), torch.device("cuda", 1)
# Equal to HOME, but known by its identity as what the caller wrote for the CPU.
HOME_FOR_CPU = torch.device("cuda", 1)
MOVES_CPU = MODE != "other-gpu"

_MAX_DEPTH, _MAX_ITEMS = 4, 64
_PLAIN = frozenset((int, float, bool, str, bytes, type(None), type))
_NUMBERED = ("device", "device_id", "device_ids", "device_index", "device_map", "gpu", "gpu_id")
_KINDS_OF_DEVICE = ("type", "backend", "accelerator")


def is_a(value: object, *kinds: type) -> bool:
    """Unlike isinstance, it does not ask a mock or a proxy what it pretends to be."""
    return issubclass(type(value), kinds)


def is_astray(tensor: Tensor) -> bool:
    return bool(tensor.device == FIRST or (MOVES_CPU and tensor.device.type == "cpu"))


def _state_of(module: Module) -> Iterator[Tensor]:
    """Nothing for a module whose constructor has not run yet."""
    return chain(Module.parameters(module), Module.buffers(module)) if "_modules" in vars(module) else iter(())


def _held_by(value: Any, depth: int) -> Iterator[Any]:
    if is_a(value, Tensor, torch.device):
        yield value
    elif is_a(value, Module):
        yield from islice(_state_of(value), 1)
    elif type(value) not in _PLAIN and depth < _MAX_DEPTH and not is_a(value, type, type(torch)):
        parts = dict.values(value) if is_a(value, dict) else value if is_a(value, list, tuple) else None
        if parts is None and type(value).__dictoffset__:
            parts = object.__getattribute__(value, "__dict__").values()
        for part in list(islice(parts or (), _MAX_ITEMS // (depth + 1) ** 2)):
            yield from _held_by(part, depth + 1)


def is_on_gpu(value: object) -> bool:
    """Whether it is, names or holds something on cuda:1."""
    if type(value) is str:
        return value == str(HOME)
    return any(getattr(held, "device", held) == HOME for held in _held_by(value, 0))


def strays_in(value: object) -> list[Tensor]:
    return [held for held in _held_by(value, 0) if is_a(held, Tensor) and is_astray(held)]


def mapped(value: Any, name: str, change: Callable[[Any, str], object], depth: int = 0) -> Any:
    """Changes what is in lists, tuples and dicts. One in which nothing changes stays the same object."""
    kind = type(value)
    if depth > _MAX_DEPTH or not is_a(value, dict, list, tuple) or hasattr(kind, "to"):
        return change(value, name)
    if is_a(value, dict):
        names = [key if type(key) is str and name != "device_map" else name for key in value]
        old = list(dict.values(value))
    elif len(value) > _MAX_ITEMS and type(value[0]) in _PLAIN:
        return value
    else:
        names, old = [name] * len(value), list(value)
    new = [mapped(item, own_name, change, depth + 1) for item, own_name in zip(old, names)]
    if all(one is other for one, other in zip(old, new)):
        return value
    if is_a(value, dict):
        copy = value.copy()
        for key, item in zip(list(value), new):
            copy[key] = item
        return copy
    return kind(*new) if hasattr(kind, "_fields") else kind(new)


def translated(value: Any, name: str, is_for_library: bool = True) -> object:
    """A device in any spelling. `name` is that of the parameter that takes it."""
    takes_device = "device" in name or name == "map_location"
    if name.endswith(_KINDS_OF_DEVICE) or not (takes_device or is_for_library):
        return value
    moves_cpu = MOVES_CPU and is_for_library
    if type(value) is torch.device:
        is_first = value.type == "cuda" and not value.index
        return HOME if is_first else HOME_FOR_CPU if moves_cpu and value.type == "cpu" else value
    if type(value) is str:
        return str(HOME) if value in ("cuda", "cuda:0") or (value == "cpu" and moves_cpu and takes_device) else value
    return HOME.index if type(value) is int and value == 0 and name.endswith(_NUMBERED) else value


def _moved_tensor(tensor: Tensor, is_new: bool) -> Tensor:
    if not is_astray(tensor) or (tensor.layout == torch.strided and tensor.is_pinned()):
        return tensor
    if is_a(tensor, Parameter):
        tensor.data = tensor.data.to(HOME)
        return tensor
    stays_a_leaf = is_new and tensor.is_leaf and tensor.requires_grad
    return tensor.detach().to(HOME).requires_grad_() if stays_a_leaf else tensor.to(HOME)


def _needs_moving(module: Module, is_new: bool) -> bool:
    """One that is partly there has been moved, and what a library has added since is its own doing."""
    if not is_new and is_on_gpu(module):
        return False
    devices = {tensor.device for tensor in _state_of(module)}
    is_placed_on_purpose = torch.device("meta") in devices or "_hf_hook" in vars(module)
    if is_placed_on_purpose or "_modules" not in vars(module):
        return False
    return (is_new or bool(devices - {HOME})) if MOVES_CPU else FIRST in devices and devices <= {FIRST, HOME}


def _collated(collate: Callable[[object], object], samples: object) -> object:
    return moved(collate(samples), True)


def _serve_on_gpu(loader: DataLoader) -> None:
    """A forked worker cannot use CUDA, and what is on a GPU cannot be pinned."""
    if getattr(loader.collate_fn, "func", None) is not _collated:
        collate = functools.partial(_collated, loader.collate_fn)
        vars(loader).update(collate_fn=collate, num_workers=0, pin_memory=False, persistent_workers=False, timeout=0)


def _moved_alone(value: Any, is_new: bool) -> Any:
    if is_a(value, Tensor):
        return _moved_tensor(value, is_new)
    if is_a(value, DataLoader) and MOVES_CPU:
        _serve_on_gpu(value)
    elif is_a(value, Module):
        if _needs_moving(value, is_new):
            value.to(HOME)
    elif callable(getattr(type(value), "to", None)) and strays_in(value) and not is_on_gpu(value):
        result = value.to(HOME)
        return value if result is None else result
    return value


def moved(value: object, is_new: bool = False) -> Any:
    """`is_new` says that the caller has just been given it, and has no other name for it."""
    return mapped(value, "", lambda each, _: _moved_alone(each, is_new))
