"""Tells how much of each GPU's memory is weights, gradients and optimizer state."""

from __future__ import annotations

import atexit
import contextlib
import gc
import itertools
import sys
from typing import Any, Iterable, Iterator

from . import log

# Looking through all objects takes a moment, which a job that needs less than this should not pay.
_LEAST_BYTES = 64 << 20
# The state of an optimizer is whole after its first step.
_STEPS_LOOKED_AT = 2


class _Survey:
    def __init__(self, torch: Any) -> None:
        self._torch = torch
        self._is_compiling = getattr(getattr(torch, "compiler", None), "is_compiling", bool)
        self._take_untraced = getattr(torch, "_disable_dynamo", lambda function: function)(_Survey.take)
        self._steps: dict[int, int] = {}
        self._most: dict[int, int] = {}

    def after_step(self, optimizer: Any, *_: Any) -> None:
        # torch.compile would break the job's graph for the survey.
        if self._is_compiling() or len(self._steps) > 64:
            return
        self._steps[id(optimizer)] = steps = self._steps.get(id(optimizer), 0) + 1
        if steps <= _STEPS_LOOKED_AT:
            self._take_untraced(self)

    def at_exit(self) -> None:
        """For inference, for a step in one graph, and for a job that ran out of memory before its first step."""
        if not self._most:
            self.take()

    def take(self) -> None:
        cuda = self._torch.cuda
        with contextlib.suppress(Exception):  # The verdict then goes without its parts.
            # Under cudaMallocAsync the question would invalidate a capture.
            if not cuda.is_initialized() or cuda.is_current_stream_capturing():
                return
            if sum(map(cuda.memory_allocated, range(cuda.device_count()))) >= _LEAST_BYTES:
                with self._torch._C.DisableTorchFunction():
                    self._log_parts()

    def _log_parts(self) -> None:
        torch = self._torch
        holders = [
            each for each in gc.get_objects() if issubclass(type(each), (torch.nn.Module, torch.optim.Optimizer))
        ]
        tables = [(issubclass(type(holder), torch.nn.Module), vars(holder)) for holder in holders]
        weights: list[Any] = []
        state: list[Any] = []
        for is_module, table in tables:
            if is_module:
                weights += [*table.get("_parameters", {}).values(), *table.get("_buffers", {}).values()]
            else:
                weights += [tensor for group in table.get("param_groups", ()) for tensor in group["params"]]
                entries = [entry for entry in table.get("state", {}).values() if isinstance(entry, dict)]
                state += itertools.chain.from_iterable(entry.values() for entry in entries)
        gradients = [tensor.grad for tensor in weights if tensor is not None and tensor.is_leaf]
        seen: set[int] = set()
        parts: dict[int, dict[str, int]] = {}
        # The module of a compiled step has the optimizer's state among its own tensors.
        for name, tensors in (("optimizer", state), ("weights", weights), ("gradients", gradients)):
            for storage in self._storages(tensors):
                if storage.device.type == "cuda" and storage.data_ptr() not in seen:
                    seen.add(storage.data_ptr())
                    sizes = parts.setdefault(storage.device.index, {"weights": 0, "gradients": 0, "optimizer": 0})
                    sizes[name] += storage.nbytes()
        for device, sizes in parts.items():
            if sum(sizes.values()) > self._most.get(device, 0):
                self._most[device] = sum(sizes.values())
                log.measure("memory-parts", f"cuda:{device}", sizes)

    def _storages(self, values: Iterable[Any]) -> Iterator[Any]:
        """A sharded or quantized tensor only wraps those that take room."""
        for value in values:
            if not isinstance(value, self._torch.Tensor):
                continue
            if hasattr(type(value), "__tensor_flatten__"):
                yield from self._storages(getattr(value, name) for name in value.__tensor_flatten__()[0])
            elif value.is_cuda and value.layout is self._torch.strided:
                yield value.untyped_storage()


def watch(torch: Any) -> None:
    survey = _Survey(torch)
    atexit.register(survey.at_exit)
    # Older versions have no such hook.
    with contextlib.suppress(AttributeError, KeyError):
        optimizers = sys.modules["torch.optim.optimizer"]
        handle = optimizers.register_optimizer_step_post_hook(survey.after_step)
        handle.hooks_dict_ref().move_to_end(handle.id, last=False)  # The hook of --steps ends the job.
