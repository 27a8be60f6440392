"""What computing an operator needs to know about it, read from its schema."""

from __future__ import annotations

from typing import Any, Sequence

import torch

from .. import stand_ins

# On a CPU these are many times slower in half precision, or save their statistics in another type than CUDA's.
WIDENED = frozenset(
    "mm addmm addmm_ bmm baddbmm baddbmm_ addbmm addmv dot _addmm_activation convolution_backward native_batch_norm "
    "_native_batch_norm_legit native_batch_norm_backward _batch_norm_with_update batch_norm_backward native_layer_norm "
    "native_layer_norm_backward native_group_norm native_group_norm_backward _weight_norm_interface "
    "_weight_norm_interface_backward _softmax_backward_data _log_softmax_backward_data".split()
)

# These do not read what their first argument held.
OVERWRITING = frozenset("copy_ fill_ zero_ normal_ uniform_ random_ bernoulli_ _foreach_zero_ _foreach_copy_".split())


def _is_written(argument: Any) -> bool:
    return argument.alias_info is not None and bool(argument.alias_info.is_write)


def _has_cpu_kernel(name: str) -> bool:
    return bool(torch._C._dispatch_has_kernel_for_dispatch_key(name, "CPU"))


class Schema:
    """Arguments are handled as one list in the schema's order, keyword-only ones included."""

    def __init__(self, full_name: str) -> None:
        self.qualified_name, _, overload = full_name.partition(".")
        namespace, _, name = self.qualified_name.partition("::")
        self.overloads = getattr(getattr(torch.ops, namespace), name)
        self.is_extension = namespace != "aten"
        self.has_only_default_kernel = self.is_extension and not _has_cpu_kernel(full_name)
        # What is known of an operator by its name holds only for PyTorch's own.
        self.name = self.qualified_name if self.is_extension else name
        self.operator = getattr(self.overloads, overload or "default")
        arguments, returns = self.operator._schema.arguments, self.operator._schema.returns

        self.names: list[str] = [argument.name for argument in arguments]
        self.defaults = [argument.default_value for argument in arguments]
        self.positional = sum(not argument.kwarg_only for argument in arguments)
        self.tensor_slots = [at for at in range(self.positional) if str(arguments[at].type) == "Tensor"]
        self.outs = [at for at, argument in enumerate(arguments) if argument.is_out]
        self.written = [at for at, argument in enumerate(arguments) if _is_written(argument)]
        self.returns_written = bool(self.written) and all(map(_is_written, returns))
        self.return_count = len(returns)
        if "batch_norm" in self.name and "backward" not in self.name:
            # Their schemas do not own up to it.
            running = [at for at, name in enumerate(self.names) if name in ("running_mean", "running_var")]
            self.written = sorted({*self.written, *running})
        self.overwritten = [0] if self.name in OVERWRITING else self.outs

        self.stand_in = stand_ins.find(self.name, overload)
        self.is_widened = self.stand_in is not None or self.name in WIDENED
        self.is_random = "generator" in self.names or torch.Tag.nondeterministic_seeded in self.operator.tags
        self.is_pointwise = torch.Tag.pointwise in self.operator.tags
        plain = not self.is_random and self.stand_in is None and not self.written and _has_cpu_kernel(full_name)
        self.into = self._out_variant() if plain and len(returns) == 1 else None

    def _out_variant(self) -> tuple[Any, str] | None:
        """The overload that writes the same result into a given tensor, which saves allocating and copying one."""
        wanted = [(argument.name, str(argument.type)) for argument in self.operator._schema.arguments]
        for overload in self.overloads.overloads():
            candidate = getattr(self.overloads, overload)
            given = candidate._schema.arguments
            matches = given and given[-1].is_out and [(each.name, str(each.type)) for each in given[:-1]] == wanted
            if matches and _has_cpu_kernel(candidate.name()):
                return candidate, given[-1].name
        return None

    def in_order(self, args: Sequence[Any], kwargs: dict[str, Any]) -> list[Any]:
        """An argument that was left at its default stays `...`, unless it is needed by name."""
        return [*args, *[kwargs.get(name, ...) for name in self.names[len(args) :]]]

    def inputs(self, values: Sequence[Any]) -> list[Any]:
        return [value for at, value in enumerate(values) if at not in self.overwritten]

    def by_name(self, values: Sequence[Any]) -> dict[str, Any]:
        return {
            name: default if value is ... else value for name, value, default in zip(self.names, values, self.defaults)
        }

    def call(self, operator: Any, values: Sequence[Any], **more: Any) -> Any:
        count = 0
        while count < self.positional and values[count] is not ...:
            count += 1
        more.update((name, value) for name, value in zip(self.names[count:], values[count:]) if value is not ...)
        return torch._C._dispatch_call_boxed(operator._handle, *values[:count], **more)
