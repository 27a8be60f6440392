"""Triton: a kernel's launch is rehearsed, so that it is checked, and Triton's own interpreter gives its values."""

from __future__ import annotations

import functools
import threading
from dataclasses import dataclass
from typing import Any

from .. import host, log
from . import graphs, scopes, uncomputed
from .kernels import is_busy, rehearsal

# The interpreter works by patching triton.language, under which no other thread may compile.
_lock = threading.RLock()


@dataclass
class Launch:
    kernel: Any
    args: list[Any]
    grid: Any
    kwargs: dict[str, Any]

    def finish(self) -> None:
        tensors = list(host.tensors_in([*self.args, *self.kwargs.values()]))
        source = uncomputed.source_of(tensors)
        try:
            if source is None:
                from . import triton_interpreter

                with _lock, scopes.without_torch_function(), scopes.backends_only(), scopes.without_profiler():
                    triton_interpreter.run(self.kernel, self.args, self.grid, self.kwargs)
        except Exception as error:
            source, reason = self.kernel.fn.__name__, f"{type(error).__name__}: {error}".partition("\n")[0]
            log.record("uncomputed", source)
            log.record("notice", f"Triton's interpreter could not compute {source}: {reason}")
        if source is not None:
            uncomputed.mark(tensors, source)

    def prepare_for_replay(self, number: int) -> None:
        with scopes.without_torch_function(), scopes.backends_only():
            self.args = [host.to_host(value) for value in self.args]
            self.kwargs = {name: host.to_host(value) for name, value in self.kwargs.items()}


def install(runtime: Any) -> None:
    launch, try_out = runtime.JITFunction.run, runtime.Autotuner._bench

    @functools.wraps(launch)
    def run(kernel: Any, *args: Any, grid: Any, warmup: bool, **kwargs: Any) -> Any:
        with _lock:
            if warmup or is_busy():
                return launch(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            with rehearsal():
                compiled = launch(kernel, *args, grid=grid, warmup=warmup, **kwargs)
            computation = Launch(kernel, list(args), grid, kwargs)
            if not (graphs.open_captures and graphs.keep_for_replay(computation)):
                computation.finish()
            return compiled

    # Tuning launches a kernel hundreds of times, and uses none of the results.
    @functools.wraps(try_out)
    def bench(*args: Any, **kwargs: Any) -> Any:
        with rehearsal():
            return try_out(*args, **kwargs)

    runtime.JITFunction.run, runtime.Autotuner._bench = run, bench
