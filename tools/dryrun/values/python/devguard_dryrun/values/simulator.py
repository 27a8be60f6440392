"""The simulator's entry points for computed values."""

from __future__ import annotations

import ctypes
from typing import Any, Callable, Iterator

# A thread's activity. The first two tell of its rehearsal.
DROPPED_WORK = 1
READ_DEVICE = 2
HAS_UNCOMPUTED = 4
REHEARSING = 8
READS_VALUES = 16  # In an extension's operator: see extensions.py.

MOST_ADDRESSES = 4096

driver = ctypes.PyDLL("libcuda.so.1")

# While a thread rehearses, its CUDA calls are checked as ever, but write no device memory and read zeros from it.
# `rehearse` sets the activity, and returns the one that it replaces.
rehearse: Callable[[int], int] = driver.devguard_sim_rehearse
activity: Callable[[], int] = driver.devguard_sim_rehearsal
hold_back_downloads: Callable[[], object] = driver.devguard_sim_hold_back_downloads

ReplayFunction: Any = ctypes.CFUNCTYPE(None, ctypes.c_uint64)


def call_at_replay(stream: int, function: Any, argument: int) -> bool:
    """False unless the stream is being captured."""
    return bool(driver.devguard_sim_call_at_replay(ctypes.c_void_p(stream), function, ctypes.c_uint64(argument)) == 0)


def take_uncomputed() -> Iterator[tuple[str, list[int]]]:
    """The kernels launched outside a rehearsal since the last call, with the device addresses that they may write."""
    name, addresses = ctypes.create_string_buffer(1024), (ctypes.c_uint64 * MOST_ADDRESSES)()
    while True:
        count = driver.devguard_sim_take_uncomputed(name, ctypes.c_size_t(len(name)), addresses, MOST_ADDRESSES)
        if count < 0:
            return
        yield name.value.decode(errors="replace"), addresses[:count]
