"""Registers the computing kernels with PyTorch's dispatcher.

The dispatcher is the same for every thread, and the keys used here lie below autograd, autocast and the job's modes.
"""

from __future__ import annotations

import ctypes
import functools
import re
import warnings
from typing import Any, Callable

import torch

from .. import WhenImported, log, stand_ins
from . import compiled, graphs, scopes, shortcut, simulator, triton_kernels
from .kernels import Kernel, is_computed_in_rehearsals, kernel_for

KEYS = ("CUDA", "SparseCUDA", "SparseCsrCUDA", "NestedTensorCUDA")

# Shared by all backends, but launching kernels without going through the dispatcher again.
LAUNCHING_COMPOSITES = {
    "aten::copy_",
    "aten::conj_physical_",
    "aten::mode.values",
    "aten::ldexp.Tensor",
    "aten::ldexp_",
    "aten::ldexp.out",
}

# Views, allocation and bookkeeping. What little data they move, they move by plain copies or through other operators.
LEFT_ALONE = re.compile(
    r"aten::(_?empty.*|_?resize.*|sparse_resize.*|set_|is_set_to|is_pinned|record_stream|view.*|as_strided|unfold"
    r"|_reshape_alias|_efficientzerotensor|_fused_sdp_choice|_use_\w+|_cudnn_rnn_flatten_weight"
    r"|_nested_view_from_\w+|_nested_tensor_(size|strides|storage_offsets)|_sparse_coo_tensor_with_dims\w*"
    r"|(_|c?row_|c?col_)?indices|_?values|_nnz|_dim[IV]|(sparse|dense)_dim|is_coalesced|_coalesced_)(\..*)?"
)
LEFT_ALONE_UNLESS_DENSE = re.compile(r"aten::(copy_\w*|clone|_to_copy|detach|alias)(\..*)?")


def _can_be_computed(name: str, key: str) -> bool:
    if not name.startswith("aten::") or LEFT_ALONE.fullmatch(name):
        return False
    if key != "CUDA" and LEFT_ALONE_UNLESS_DENSE.fullmatch(name):
        return False
    base, _, overload = name.partition("::")[2].partition(".")
    on_cpu = torch._C._dispatch_has_computed_kernel_for_dispatch_key(name, key.replace("CUDA", "CPU"))
    return on_cpu or (key == "CUDA" and stand_ins.find(base, overload) is not None)


def _keys_by_operator() -> dict[str, list[str]]:
    registered = torch._C._dispatch_get_registrations_for_dispatch_key
    # Only where they have a derivative of their own: a CUDA kernel would stop autograd from looking inside.
    found = {name: ["CUDA"] for name in LAUNCHING_COMPOSITES.intersection(registered("CompositeExplicitAutograd"))}
    for key in KEYS:
        for name in registered(key):
            if _can_be_computed(name, key):
                found.setdefault(name, []).append(key)
    return found


def _in_place_of_backends(name: str, keys: list[str]) -> dict[str, Kernel]:
    return {key: kernel_for(name, torch.library.get_kernel(name, key).call_boxed, key == "CUDA") for key in keys}


def _above_backends(name: str, keys: list[str]) -> dict[str, Kernel]:
    """Before PyTorch 2.9 a replaced kernel cannot be called. The key above serves too, at a cost to CPU operators."""
    if torch._C._dispatch_has_kernel_for_dispatch_key(name, "BackendSelect"):
        return {}
    base, _, overload = name.partition(".")
    real = torch._C._dispatch_find_schema_or_throw(base, overload).redispatch_boxed
    kernels = {torch._C._parse_dispatch_key(key): kernel_for(name, real, key == "CUDA") for key in keys}
    return {"BackendSelect": functools.partial(_by_backend, kernels, real)}


def _by_backend(kernels: dict[Any, Kernel], real: Kernel, keyset: Any, /, *args: Any, **kwargs: Any) -> Any:
    below = keyset.remove(torch._C.DispatchKey.BackendSelect)
    # These versions cannot hide a function's callees from torch.compile.
    compiler = torch._C._dynamo.eval_frame.set_eval_frame(None)
    try:
        with scopes.NumbersAsTensors():
            return kernels.get(below.highestPriorityTypeId(), real)(below, *args, **kwargs)
    except BaseException as error:
        error.__traceback__ = None
        raise
    finally:
        torch._C._dynamo.eval_frame.set_eval_frame(compiler)


def _register(namespace: str, keys_by_operator: dict[str, list[str]]) -> None:
    place = _in_place_of_backends if hasattr(torch.library, "get_kernel") else _above_backends
    kernels = {name: place(name, keys) for name, keys in keys_by_operator.items()}
    library = torch._C._dispatch_library("IMPL", namespace, "")
    # Never released: operators run until the very end, in exit handlers too.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(library))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # That a kernel is being overridden.
        for name, by_key in kernels.items():
            for key, kernel in by_key.items():
                replaced = torch.library.get_kernel(name, key) if key == "CUDA" else None
                library.impl(name, key, kernel, True)
                if replaced is not None:
                    shortcut.intercept(name, replaced, is_computed_in_rehearsals(name))


def _watch_libraries(own_namespaces: set[str]) -> None:
    """Computes the operators of other libraries that a CPU can run. They may be loaded at any time."""
    done: set[str] = set()
    # A kernel for every device counts too.
    has_kernel = torch._C._dispatch_has_computed_kernel_for_dispatch_key

    def register_new() -> None:
        for name in torch._C._dispatch_get_registrations_for_dispatch_key("CUDA"):
            namespace = name.partition("::")[0]
            if namespace not in own_namespaces and name not in done and has_kernel(name, "CPU"):
                done.add(name)
                _register(namespace, {name: ["CUDA"]})

    # PyTorch asks this once for each operator that Python uses, and keeps the answer.
    look_up = torch._ops._OpNamespace.__getattr__

    @functools.wraps(look_up)
    def look_up_and_register(namespace: Any, name: str) -> Any:
        operator = look_up(namespace, name)
        if namespace.name not in own_namespaces and f"{namespace.name}::{name}" not in done:
            register_new()
        return operator

    # A library written in Python may have looked its operator up before it gives it kernels.
    implement = torch.library.Library.impl

    @functools.wraps(implement)
    def implement_and_register(library: Any, *args: Any, **kwargs: Any) -> Any:
        result = implement(library, *args, **kwargs)
        if library.ns not in own_namespaces:
            register_new()
        return result

    register_new()
    torch._ops._OpNamespace.__getattr__ = look_up_and_register
    torch.library.Library.impl = implement_and_register


def _extend(install_in: Callable[[Any], None], module: Any) -> None:
    try:
        install_in(module)
    except Exception as error:
        name = module.__name__
        log.warn(f"This version of {name} is unknown to the dry run, so it computes no values for it: {error}.")


def install(own_namespaces: set[str], when_imported: WhenImported) -> None:
    scopes.hide_from_compiler(kernel_for("", print, True).__code__)
    scopes.hide_from_compiler(_by_backend.__code__)
    graphs.install()
    if hasattr(torch._C, "_jit_override_can_fuse_on_gpu"):
        torch._C._jit_override_can_fuse_on_gpu(False)  # What TorchScript fuses becomes a custom kernel.
    _register("aten", _keys_by_operator())
    _watch_libraries(own_namespaces)
    when_imported("triton.runtime", functools.partial(_extend, triton_kernels.install))
    when_imported("torch._inductor.compile_fx", functools.partial(_extend, compiled.install))
    # The CUDA kernel has given them already, at the job's own line.
    warnings.filterwarnings("ignore", module=r"devguard_dryrun\.(values\.schema|host|stand_ins)")
    simulator.rehearse(0)
