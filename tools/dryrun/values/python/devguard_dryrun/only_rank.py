"""Under --only-rank, lets PyTorch's process groups start without the other ranks.

NCCL's groups stay real, so that they hold the memory that they would. The simulator imagines their peers.
"""

from __future__ import annotations

import functools
import importlib
import inspect
import os
from typing import Any, Iterator

from . import log

_ID_BYTES = 128
# A group makes a communicator for each GPU that it is used on.
_COMMUNICATORS_PER_GROUP = 16


def _leave_ids(c10d: Any, store: Any, group_name: str, rank: int) -> None:
    """Puts NCCL's unique ids where the first rank of the group, or of a pair in it, would have."""
    own = c10d.PrefixStore("cuda/", c10d.PrefixStore(f"{group_name}/", store))
    keys = [*map(str, range(_COMMUNICATORS_PER_GROUP)), *(f"{peer}:{rank}" for peer in range(rank))]
    # ProcessGroupNCCL's successor names them differently.
    pairs = [f"{group_name}/p2p-{peer}-{rank}-0" for peer in range(rank)]
    keys += [f"{name}/nccl_storekey_0" for name in (group_name, *(f"{pair}/{pair}" for pair in pairs))]
    for key in keys:
        own.set(key, os.urandom(_ID_BYTES))


def _without_gloo(c10d: Any, backend: str) -> str:
    """Gloo connects to every rank as it starts."""
    by_device = c10d.BackendConfig(backend).get_device_backend_map()
    if "gloo" not in by_device.values():
        return backend
    importlib.import_module("torch.testing._internal.distributed.fake_pg")
    log.record("notice", "Gloo's groups were replaced by PyTorch's fake backend, which exchanges nothing.")
    mixed = ",".join(f"{device}:{'fake' if name == 'gloo' else name}" for device, name in by_device.items())
    replacement: str = c10d.Backend("fake" if set(by_device.values()) == {"gloo"} else mixed)
    return replacement


def imagine_other_ranks(torch: Any) -> None:
    if not torch.distributed.is_available():
        return
    c10d = torch.distributed.distributed_c10d
    real_helper = c10d._new_process_group_helper
    signature = inspect.signature(real_helper)

    def rendezvous(_url: str, rank: int = -1, world_size: int = -1, **_: Any) -> Iterator[tuple[Any, int, int]]:
        rank = rank if rank >= 0 else int(os.environ["RANK"])
        yield torch.distributed.HashStore(), rank, world_size if world_size > 0 else int(os.environ["WORLD_SIZE"])

    @functools.wraps(real_helper)
    def new_process_group(*args: Any, **kwargs: Any) -> Any:
        call = signature.bind(*args, **kwargs)
        given = call.arguments
        given["backend"] = _without_gloo(c10d, given["backend"])
        if given["group_rank"]:
            _leave_ids(c10d, given["store"], given["group_name"], given["group_rank"])
        return real_helper(*call.args, **call.kwargs)

    def meet_at_once(*_args: Any, **_kwargs: Any) -> None:
        """The imagined ranks are never late, and never differ."""

    c10d.rendezvous = rendezvous
    c10d._new_process_group_helper = new_process_group
    c10d._store_based_barrier = c10d.monitored_barrier = torch.distributed.monitored_barrier = meet_at_once
    # DDP compares the ranks' models by kernels, which compute nothing here.
    torch.distributed._verify_params_across_processes = meet_at_once
