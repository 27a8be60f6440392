"""Opens cuda:0 first. Until then PyTorch would leave cuda:1 current, which hides a missing guard."""

from __future__ import annotations

import functools
import os

import torch
from _devguard import native

from . import progress
from .moving import FIRST


@functools.lru_cache(maxsize=None)
def are_ready() -> bool:
    """Not in a child that was forked after CUDA had started."""
    native.describe_provocation("")
    if torch.cuda._is_in_bad_fork():
        return False
    if torch.cuda.device_count() < 2:
        progress.log_gap(f"--provoke needs two GPUs, and the job has {torch.cuda.device_count()}. Add --simulate 2.")
        return False
    torch.cuda.synchronize(FIRST)
    return True


os.register_at_fork(after_in_child=are_ready.cache_clear)
