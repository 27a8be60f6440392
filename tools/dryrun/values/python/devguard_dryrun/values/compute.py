"""Runs one operator's CPU kernel on the bytes of its simulated GPU tensors."""

from __future__ import annotations

import re
import traceback
from typing import Any

import torch
from torch import Tensor

from .. import host, log
from . import uncomputed
from .schema import Schema

# Faults in the job's data, which a real GPU reports too, mostly as a device-side assert.
BAD_DATA = re.compile(r"out of (range|bounds?)|between 0 and 1|probability|invalid multinomial|invalid index|>= 0")
LACKS_INTEGERS = re.compile(r"not implemented for '(Byte|Char|Short|Int|Long)'")

# Stands for the result of a CUDA kernel that raised an error because its rehearsal read zeros.
NO_RESULT: Any = object()


class NeedsItsCudaKernel(Exception):
    """An operator's kernel for every device refused the CPU, as one does that only says "not implemented"."""


def is_from_a_signal_handler(error: Exception, schema: Schema) -> bool:
    """No other code of the job's runs under a kernel of PyTorch's own."""
    *_, (frame, _) = traceback.walk_tb(error.__traceback__)
    package = str(frame.f_globals.get("__name__")).partition(".")[0]
    return not schema.is_extension and package not in ("torch", "devguard_dryrun")


class Call:
    def __init__(self, schema: Schema, values: list[Any], result: Any, sizes_are_final: bool) -> None:
        self.schema = schema
        self.values = values
        self.result = result
        self.sizes_are_final = sizes_are_final
        self.generator: Any = None  # The GPU's, if the operator draws random numbers.
        self.earlier: dict[int, Any] = {}  # Host copies of arguments that the rehearsal has spoilt.
        self.salt = 0
        if schema.is_random:
            given = values[schema.names.index("generator")] if "generator" in schema.names else None
            self.generator = given if isinstance(given, torch.Generator) else None
            self.generator = self.generator or torch.cuda.default_generators[self.device().index]

    def device(self) -> torch.device:
        devices = (tensor.device for tensor in host.tensors_in([self.values, self.result]) if tensor.is_cuda)
        return next(devices, None) or torch.device("cuda", torch.cuda.current_device())

    def prepare_for_replay(self, number: int) -> None:
        self.values, self.result, self.salt = host.to_host(self.values), host.to_host(self.result), number

    def finish(self) -> Any:
        """Returns the operator's result. Raises only what a real GPU would object to as well."""
        source = self._source_of_missing_input() if uncomputed.addresses else None
        try:
            self._compute()
        except Exception as error:
            if is_from_a_signal_handler(error, self.schema):
                raise
            if self.result is NO_RESULT or isinstance(error, torch.OutOfMemoryError):
                self._note_read(source)
                raise
            if source is None and self.schema.has_only_default_kernel and not self.salt:
                raise NeedsItsCudaKernel from None
            if source is None and self._is_jobs_fault(error):
                raise
            if source is None:
                source = self.schema.qualified_name
                log.record("uncomputed", source)
                log.record("notice", f"{source} could not be computed on the CPU: {str(error).partition(chr(10))[0]}")
        if source is not None or uncomputed.addresses:
            self._pass_on(source)
        return self.result

    def _is_jobs_fault(self, error: Exception) -> bool:
        if isinstance(error, (IndexError, MemoryError)) or "assert" in self.schema.name:
            return True
        # A CUDA kernel that reads data back checks it on the host, as the CPU kernel has just done.
        return bool(BAD_DATA.search(str(error))) or (not self.sizes_are_final and "implemented" not in str(error))

    def _source_of_missing_input(self) -> str | None:
        return uncomputed.source_of(self.schema.inputs(self.values))

    def _note_read(self, source: str | None) -> None:
        if source is not None:
            log.record("read-uncomputed", source)

    def _pass_on(self, source: str | None) -> None:
        made = [] if self.schema.returns_written else [self.result]
        if source is None:
            overwritten = host.tensors_in([self.values[at] for at in self.schema.overwritten])
            uncomputed.clear([made, [tensor for tensor in overwritten if uncomputed.fills_its_storage(tensor)]])
            return
        outputs = list(host.tensors_in([made, [self.values[at] for at in self.schema.written]]))
        uncomputed.mark([tensor for tensor in outputs if tensor.is_cuda or self.salt], source)
        # A number, a CPU tensor or a size that depends on data can steer the job.
        is_number = isinstance(self.result, (bool, int, float, complex))
        if is_number or not self.sizes_are_final:
            self._note_read(source)

    def _compute(self) -> None:
        schema = self.schema
        twins = [host.to_host(value) for value in self.values]
        for at, value in self.earlier.items():
            twins[at] = value
        if not self.sizes_are_final:
            for at in schema.outs:
                if isinstance(twins[at], Tensor) and host.is_dense(twins[at]):
                    twins[at] = twins[at].new_empty(0)
        if schema.into is not None and self._compute_in_place(twins):
            return

        computed = self._compute_from(twins)
        if not schema.returns_written:
            if self.result is NO_RESULT:
                self.result = host.to_device(computed, self.device())
            else:
                self.result = host.deliver(self.result, computed, self.sizes_are_final)
        elif self.result is NO_RESULT:
            written = [self.values[at] for at in schema.outs or schema.written][: schema.return_count]
            self.result = tuple(written) if len(written) > 1 else next(iter(written), None)

    def _compute_from(self, twins: list[Any]) -> Any:
        """Also updates the arguments that the operator writes."""
        schema = self.schema
        if schema.is_widened:
            twins = host.widened(twins)
        try:
            computed = self._run(twins)
        except RuntimeError as error:
            if is_from_a_signal_handler(error, schema):
                raise
            # CUDA kernels take more types than CPU kernels do.
            wider = host.INTEGER_TYPES if LACKS_INTEGERS.search(str(error)) else host.NARROW_TYPES
            if self.result is NO_RESULT and wider is host.INTEGER_TYPES:
                raise
            if not any(tensor.dtype in wider for tensor in host.tensors_in(twins)):
                raise
            twins = host.widened(twins, wider)
            computed = self._run(twins)

        for at in schema.written:
            if self.values[at] is not ...:
                host.overwrite(self.values[at], twins[at])
        return computed

    def _compute_in_place(self, twins: list[Any]) -> bool:
        schema, result = self.schema, self.result
        assert schema.into is not None
        if not self.sizes_are_final or not isinstance(result, Tensor) or not host.is_dense(result):
            return False
        # Some CPU kernels take a contiguous output for granted.
        if (schema.is_widened and result.dtype in host.NARROW_TYPES) or not (
            schema.is_pointwise or result.is_contiguous()
        ):
            return False
        variant, name = schema.into
        output = host.to_host(result)
        try:
            schema.call(variant, twins, **{name: output})
        except RuntimeError as error:
            if is_from_a_signal_handler(error, schema):
                raise
            return False
        if output.shape != result.shape:
            return False
        host.overwrite(result, output)
        return True

    def _run(self, twins: list[Any]) -> Any:
        schema = self.schema
        generator = self._cpu_generator() if self.generator is not None else None
        if schema.stand_in is not None:
            named = {**schema.by_name(twins), "generator": generator}
            computed = schema.stand_in(**named, allocated=self.result)
            if not schema.outs:
                return computed
            for at, value in zip(schema.outs, computed if type(computed) is tuple else [computed]):
                twins[at] = twins[at] if value is None else value
            return None
        if "generator" in schema.names:
            twins[schema.names.index("generator")] = generator
        return schema.call(schema.operator, twins)

    def _cpu_generator(self) -> Any:
        """Numbers depend only on the GPU generator's state, so seeding, saving and restoring it work as usual."""
        state = self.generator.initial_seed(), self.generator.get_offset(), self.salt
        return torch.Generator().manual_seed(hash(state) % 2**63)
