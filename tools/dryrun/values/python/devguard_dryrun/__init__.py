"""The part of a dry run that lives in the job's interpreter. On real GPUs it keeps uploads back."""

from __future__ import annotations

import atexit
import os
from typing import Any, Callable

from . import log, memory_parts, other_libraries, shutdown

__all__ = ["watch_client", "other_libraries", "start"]

WhenImported = Callable[[str, Callable[[Any], None]], None]


def watch_client(module: Any) -> None:
    """Called when one of the modules that reach the network has been imported."""
    from .network import http_clients

    try:
        http_clients.WATCHERS[module.__name__](module)
    except Exception as error:
        log.warn(
            f"This version of {module.__name__} is unknown, so it cannot download without --allow-network: {error}."
        )


def start(when_imported: WhenImported) -> None:
    """Called once, when `import torch` has finished."""
    import torch

    try:
        from .network import other_hosts

        atexit.register(other_hosts.explain_missing_file)
        if "DEVGUARD_GATES_NETWORK" in os.environ:
            other_hosts.watch_rendezvous(torch)
    except Exception as error:
        log.warn(f"Ranks on other hosts may be out of reach without --allow-network: {error}.")
    if os.environ.get("DEVGUARD_SIMULATED") != "1":
        return
    atexit.register(shutdown.wait_for_autograd)
    memory_parts.watch(torch)
    if "DEVGUARD_SIM_ONLY_RANK" in os.environ:
        imagine_other_ranks(torch)
    if torch.version.cuda is None:
        log.record("no-gpu", f"PyTorch {torch.__version__} is not built for CUDA")
        log.warn(
            f"PyTorch {torch.__version__} is not built for CUDA, so it cannot use the simulated GPUs. Install a CUDA "
            "build, which needs no GPU: on Linux, `pip install --force-reinstall torch` from PyPI gives one."
        )
    elif os.environ.get("DEVGUARD_VALUES") == "cpu":
        # A release that lacks this is too old for values, and is told so when CUDA starts.
        own = {name.partition("::")[0] for name in getattr(torch._C, "_dispatch_get_all_op_names", list)()}
        # Not before CUDA starts, so that launchers and loader workers pay nothing.
        torch.cuda._lazy_call(lambda: compute_values(own, when_imported))


def imagine_other_ranks(torch: Any) -> None:
    try:
        from . import only_rank

        only_rank.imagine_other_ranks(torch)
    except Exception as error:
        log.warn(f"--only-rank does not know PyTorch {torch.__version__}, which may wait for the other ranks: {error}.")


def compute_values(own_namespaces: set[str], when_imported: WhenImported) -> None:
    import torch

    try:
        if not hasattr(getattr(torch._C, "_DispatchOperatorHandle", None), "redispatch_boxed"):
            raise RuntimeError(f"PyTorch {torch.__version__} is too old for --values cpu")
        from .values import registration

        registration.install(own_namespaces, when_imported)
    except Exception as error:
        log.record("values-off", str(torch.__version__))
        log.warn(f"No values are computed, as with --values none: {error}.")
