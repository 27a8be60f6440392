"""The kernel that stands in front of each of PyTorch's CUDA kernels: it rehearses the real one, then computes."""

from __future__ import annotations

import contextlib
import threading
from typing import Any, Callable, Iterator

import torch

from .. import host, log
from . import graphs, scopes, shortcut, simulator, uncomputed
from .compute import NO_RESULT, Call, NeedsItsCudaKernel
from .extensions import KnownValues
from .schema import Schema

Kernel = Callable[..., Any]  # Takes the dispatch keys, then the operator's arguments.

NUMBERS = (int, float, bool, complex)


class ThreadState(threading.local):
    computing = False
    known_values: KnownValues | None = None  # Of the extension's operator that is being rehearsed.


_thread = ThreadState()


def is_busy() -> bool:
    """Operators that a kernel calls are only rehearsed: the outermost one's CPU kernel gives the result."""
    return _thread.computing or bool(simulator.activity() & simulator.REHEARSING)


def is_computed_in_rehearsals(name: str) -> bool:
    """Indexing by a mask asks for these midway, and would skip its later checks if told that nothing is selected."""
    return name in ("aten::nonzero", "aten::nonzero.out")


@contextlib.contextmanager
def rehearsal() -> Iterator[None]:
    """For code whose results are computed by other means. Its CUDA calls are checked, and write nothing."""
    outer = simulator.rehearse(simulator.REHEARSING)
    try:
        if outer & simulator.HAS_UNCOMPUTED:
            uncomputed.collect_launches()
        yield
    finally:
        simulator.rehearse(outer)


def _is_caused_by_rehearsal(error: Exception, values: list[Any], outcome: int) -> bool:
    """A rehearsal reads zeros from the GPU, which a kernel may refuse. Only a device mismatch is then the job's."""
    saw_true_values = outcome & simulator.READS_VALUES and not outcome & simulator.DROPPED_WORK
    if saw_true_values or not outcome & simulator.READ_DEVICE:
        return False
    on_one_device = len({tensor.device for tensor in host.tensors_in(values)}) == 1
    return on_one_device or "device" not in str(error) or "CUDA error" in str(error)


def _passed_a_number_on_the_gpu(error: Exception) -> bool:
    """A few kernels, as for `2 ** x`, do so after their checks. PyTorch cannot hand such a number to Python."""
    return "is_cpu()" in str(error) and "pybind_utils" in str(error)


def _copies_before_rehearsal(schema: Schema, values: list[Any]) -> dict[int, Any]:
    """Of the arguments that the CPU kernel will need as they were."""
    spoilt = [
        at
        for at in schema.written
        for tensor in host.tensors_in(values[at])
        if schema.is_extension
        or (host.is_spoilt_by_rehearsal(tensor) and (tensor.is_cuda or at not in schema.overwritten))
    ]
    if not spoilt:
        return {}
    with scopes.without_torch_function(), scopes.backends_only():
        return {at: host.to_host(host.spared(values[at], schema.is_extension)) for at in set(spoilt)}


def _finish(schema: Schema, values: list[Any], result: Any, outcome: int, earlier: dict[int, Any]) -> Any:
    with scopes.without_torch_function(), scopes.backends_only(), scopes.without_profiler():
        call = Call(schema, values, result, sizes_are_final=not outcome & simulator.READ_DEVICE)
        call.earlier = earlier
        if graphs.open_captures and graphs.keep_for_replay(call, call.device()):
            return result
        return call.finish()


def _finish_items_before_refusal(schema: Schema, values: list[Any], earlier: dict[int, Any]) -> None:
    """A foreach operator that refuses an item for its device has updated those before it."""
    lists = [value for value in values if type(value) is list and value and isinstance(value[0], torch.Tensor)]
    done = next((at for at, items in enumerate(zip(*lists)) if len({item.device for item in items}) > 1), 0)
    if done and schema.returns_written and schema.name.startswith("_foreach"):
        values = [value[:done] if type(value) is list else value for value in values]
        _finish(schema, values, None, 0, {at: items[:done] for at, items in earlier.items()})


def _note_unfinished(schema: Schema) -> None:
    log.record(
        "gap",
        f"The CUDA code of {schema.qualified_name} stopped at a check of a value that only a GPU can compute, so its "
        "later launches are unchecked.",
    )


def kernel_for(name: str, real: Kernel, is_dense: bool) -> Kernel:
    is_always_computed = is_computed_in_rehearsals(name)
    known: Schema | None = None
    is_left_alone = False

    def kernel(keyset: Any, *args: Any, **kwargs: Any) -> Any:
        nonlocal known, is_left_alone
        schema = known = known or Schema(name)
        state = _thread
        was_computing, outer = state.computing, simulator.activity()
        is_nested, outcome = outer & simulator.REHEARSING, 0
        outer_values = state.known_values
        extension = outer_values if outer & simulator.READS_VALUES else None
        passed_on = ~0  # What of this call's activity counts for the rehearsal around it.
        numbers = None
        try:
            for at in schema.tensor_slots:
                if type(args[at]) in NUMBERS:
                    numbers = scopes.NumbersAsTensors()
                    numbers.__enter__()
                    break
            if is_left_alone:
                return real(keyset, *args, **kwargs)
            if extension is not None:
                values = schema.in_order(args, kwargs)
                written = [values[at] for at in schema.written]
                if not extension.cover(schema.inputs(values), outer):
                    simulator.rehearse(simulator.REHEARSING)
                    result = real(keyset, *args, **kwargs)
                    extension.forget([result, written])
                    return result
                passed_on = simulator.READ_DEVICE
            elif not is_always_computed if is_nested else was_computing:
                return real(keyset, *args, **kwargs)

            state.computing = True
            values = schema.in_order(args, kwargs)
            earlier = _copies_before_rehearsal(schema, values)
            mode = simulator.REHEARSING
            if schema.is_extension and not graphs.open_captures:
                mode, state.known_values = mode | simulator.READS_VALUES, KnownValues(values)
            if simulator.rehearse(mode) & simulator.HAS_UNCOMPUTED:
                uncomputed.collect_launches()
            try:
                result = real(keyset, *args, **kwargs)
                outcome = simulator.rehearse(0)
            except Exception as error:
                outcome = simulator.rehearse(0)
                if _passed_a_number_on_the_gpu(error):
                    outcome |= simulator.READ_DEVICE
                elif not _is_caused_by_rehearsal(error, values, outcome):
                    if outcome & simulator.DROPPED_WORK:
                        _finish_items_before_refusal(schema, values, earlier)
                    raise
                result = NO_RESULT
            if outcome & (simulator.DROPPED_WORK | simulator.READ_DEVICE):
                is_unfinished = result is NO_RESULT and schema.is_extension
                try:
                    result = _finish(schema, values, result, outcome, earlier)
                except NeedsItsCudaKernel:
                    # Its PyTorch operators and Triton kernels are then computed one by one.
                    is_left_alone, state.computing = True, was_computing
                    with scopes.without_torch_function(), scopes.backends_only():
                        for at, value in earlier.items():
                            host.overwrite(values[at], value)
                    result = real(keyset, *args, **kwargs)
                if outcome & simulator.READ_DEVICE:
                    simulator.hold_back_downloads()
                if is_unfinished:
                    _note_unfinished(schema)
                if is_dense:
                    shortcut.learn(name, schema, result)
            if extension is not None:
                extension.add([result, written])
            return result
        except BaseException as error:
            if extension is not None and outer & simulator.DROPPED_WORK:
                outcome |= simulator.READ_DEVICE  # Its input may lack what a launch would have put there.
            # A bare `raise` adds no entry, so the job sees the traceback that it would see on a GPU.
            error.__traceback__ = None
            raise
        finally:
            # Before any call, after which a signal's handler could raise.
            state.computing, state.known_values = was_computing, outer_values
            simulator.rehearse(outer | (outcome | simulator.activity()) & passed_on if is_nested else 0)
            if numbers is not None:
                numbers.__exit__()

    return kernel
