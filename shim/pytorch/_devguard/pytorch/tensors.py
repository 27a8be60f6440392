"""Reads the facts about a tensor, storage or generator without running a property or an override of the user's."""

from __future__ import annotations

from typing import Any, Iterator

import torch

from .. import native
from ..python.objects import attributes_of, is_a, members_of, values_of
from ..python.stacks import NO_STACK, Stack
from . import known

_MAX_NESTING = 4
_TENSOR: type = known.private("tensor")
_STORAGES: list[type] = [*filter(None, map(known.private, ("untyped storage", "typed storage")))]

# The types worth reading from a frame that the garbage collector does not track.
UNTRACKED = (torch.Generator, torch.device)


def is_placed(value: object) -> bool:
    """Whether it is something that lives on a device."""
    return is_a(value, _TENSOR, torch.Generator, *_STORAGES)


def is_tensor(value: object) -> bool:
    return is_a(value, _TENSOR)


def is_wrapper(value: object) -> bool:
    """Whether it is a tensor whose data is in other tensors, as a quantized weight's is."""
    return is_tensor(value) and any("__tensor_flatten__" in members_of(base) for base in type(value).__mro__)


def is_module(value: object) -> bool:
    return is_a(value, torch.nn.Module)


def is_optimizer(value: object) -> bool:
    return is_a(value, torch.optim.Optimizer)


def is_gpu(device: str) -> bool:
    return device.startswith("cuda")


def placed_inside(value: object, depth: int = 0) -> Iterator[object]:
    if is_placed(value):
        yield value
    elif depth < _MAX_NESTING:
        for item in values_of(value):
            yield from placed_inside(item, depth + 1)


def _read(tensor: object, name: str) -> Any:
    return vars(_TENSOR)[name].__get__(tensor)


def node_of(tensor: object) -> torch.autograd.graph.Node | None:
    return _read(tensor, "grad_fn")


def gradient_of(value: object) -> object:
    return _read(value, "grad") if is_tensor(value) and _read(value, "is_leaf") else None


def version_of(tensor: object) -> int | None:
    """How often it has been written to. Inference mode keeps no count."""
    try:
        return int(_read(tensor, "_version"))
    except RuntimeError:
        return None


def copy_of(tensor: object, device: str, dtype: object = None) -> torch.Tensor:
    """Gradients flow through it. Unlike Tensor.to, it is not recorded as a move that the program made."""
    return known.private("copy")(tensor, device=torch.device(device), dtype=dtype)


def is_view(tensor: object) -> bool:
    return _read(tensor, "_base") is not None


def has_hooks(tensor: object) -> bool:
    return bool(_read(tensor, "retains_grad") or _read(tensor, "_backward_hooks"))


def is_as_made(tensor: object) -> bool:
    """Whether it is known to be no view, and never to have been written to."""
    return not is_view(tensor) and version_of(tensor) == 0


def _untyped(storage: object) -> torch.UntypedStorage:
    attributes = attributes_of(storage)
    return next((attributes[name] for name in known.UNTYPED_STORAGE if name in attributes), storage)


def device_of(value: object) -> str:
    return str(_read(value, "device") if is_tensor(value) else _untyped(value).device)


def _storage_by_asking(tensor: torch.Tensor) -> int:
    """For a PyTorch whose objects the shim cannot read by itself."""
    if type(tensor) not in (torch.Tensor, torch.nn.Parameter) or _read(tensor, "layout") != torch.strided:
        return 0
    try:
        storage = int(tensor.data_ptr() - tensor.storage_offset() * tensor.element_size())
    except RuntimeError:
        return 0
    return storage if storage > 0 and native.block_at(storage) else 0


class Placed:
    """A tensor, storage or generator, with what the shim recorded about its memory."""

    def __init__(self, value: object) -> None:
        self.value = value
        self.is_tensor = is_tensor(value)
        self.is_generator = is_a(value, torch.Generator)
        self.device = device_of(value)
        self.requires_grad: bool = self.is_tensor and _read(value, "requires_grad")
        self.is_computed = self.is_tensor and not _read(value, "is_leaf")  # Autograd recorded how.
        self.is_trained = self.requires_grad and not self.is_computed
        self.shape: list[object] = []
        self.type = self.dtype = "generator" if self.is_generator else "storage"
        if self.is_tensor:
            self.storage = native.storage_of(value) or _storage_by_asking(value)
            self.type = self.dtype = str(_read(value, "dtype")).rpartition(".")[2]
            try:
                self.shape = list(_read(value, "shape"))
                self.type += f"[{', '.join(map(str, self.shape))}]"
            except RuntimeError:  # A nested tensor has no one shape.
                self.shape = ["ragged"]
        else:
            self.storage = id(value) if self.is_generator else _untyped(value).data_ptr() or _untyped(value)._cdata
        # A wrapper has no memory of its own, so its history is that of what it wraps.
        inside = [each for each in attributes_of(value).values() if is_tensor(each)] if is_wrapper(value) else []
        payloads = [native.storage_of(each) for each in inside if device_of(each) == self.device]
        records = (native.block_at(storage) for storage in (*payloads, self.storage))
        record = next(filter(None, records), None) or (NO_STACK, NO_STACK, NO_STACK, NO_STACK, 0)
        self.origin, self.first_origin, self.followed_origin, self.moved_at, self.sequence = record

    @property
    def deciding_origin(self) -> Stack:
        """The first call in its history, past those that only took another tensor's device."""
        return self.followed_origin or self.first_origin

    @property
    def is_cpu_scalar(self) -> bool:
        """Most operators accept these beside GPU tensors."""
        return self.is_tensor and self.device == "cpu" and not self.shape
