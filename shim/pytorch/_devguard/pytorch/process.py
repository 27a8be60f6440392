"""What holds for the whole process or thread: its rank, its devices, and the frames that it works for."""

from __future__ import annotations

import os
import sys
import threading
from types import FrameType
from typing import Sequence

import torch

from .. import native
from ..python.frames import location_of, outwards, variables_of
from ..python.objects import values_of
from ..python.stacks import NO_STACK, Location, Stack, passes, recorded
from . import known

_WORLD_SIZES = ("WORLD_SIZE", "OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "SLURM_NTASKS")


def current_device() -> str:
    """Asking would start CUDA, so it is empty until PyTorch has."""
    return f"cuda:{torch.cuda.current_device()}" if torch.cuda.is_initialized() else ""


def visible_gpus() -> int | None:
    """Counting may initialize the driver, so it too waits until PyTorch has."""
    return int(torch.cuda.device_count()) if torch.cuda.is_initialized() else None


def rank_device() -> str:
    """The GPU that a launcher's LOCAL_RANK stands for, or an empty string. One that hides the others gives cuda:0."""
    return f"cuda:{os.environ['LOCAL_RANK']}" if (visible_gpus() or 0) > 1 and "LOCAL_RANK" in os.environ else ""


def is_capturing() -> bool:
    """False before PyTorch 1.12, which cannot tell."""
    return bool(torch.cuda.is_initialized() and getattr(torch.cuda, "is_current_stream_capturing", bool)())


def has_several_ranks(locations: Sequence[Location]) -> bool:
    if any(os.environ.get(name, "1") not in ("", "1") for name in _WORLD_SIZES):
        return True
    distributed = sys.modules.get("torch.distributed")
    if distributed is not None and distributed.is_available() and distributed.is_initialized():
        return bool(distributed.get_world_size() > 1)
    return passes(locations, known.SPAWNED_RANK)


def where_program_chose_device() -> Stack:
    """The thread's last call of set_device. PyTorch's own guards set the device too, and put it back."""
    stack = native.where_device_was_set()
    return stack if passes(recorded(stack), known.SET_DEVICE) else NO_STACK


def _waits_for_this_thread(frame: FrameType, is_replica: bool) -> bool:
    if not location_of(frame).is_in(known.PARALLEL_APPLY if is_replica else known.BACKWARD):
        return False
    threads = values_of(variables_of(frame).get(known.PARALLEL_APPLY.variables[0]))
    return not is_replica or any(getattr(thread, "ident", None) == threading.get_ident() for thread in threads)


def _from_the_wait(stack: list[FrameType], is_replica: bool) -> list[FrameType]:
    """DataParallel may still be starting threads, and without the GIL a running frame is unsafe to read."""
    waits = [at for at, frame in enumerate(stack[:8]) if _waits_for_this_thread(frame, is_replica)]
    return stack[waits[0] if is_replica else 0 :] if waits else []


def running_frames() -> list[FrameType]:
    """This thread's frames. DataParallel's threads and autograd's go on with those of the thread they work for."""
    frames = list(outwards(sys._getframe()))
    is_replica = passes(map(location_of, frames), known.REPLICA)
    is_foreign = type(vars(threading)["_active"].get(threading.get_ident())).__name__ in ("NoneType", "_DummyThread")
    is_autograd = not frames or location_of(frames[-1]).is_in(known.AUTOGRAD) or is_foreign
    # Without the GIL, 3.13 does not keep a frame from returning while another thread reads it.
    if not (is_replica or is_autograd) or (sys.version_info[:2] == (3, 13) and not vars(sys)["_is_gil_enabled"]()):
        return frames
    others = [list(outwards(top)) for thread, top in sys._current_frames().items() if thread != threading.get_ident()]
    waiting = [stack for stack in (_from_the_wait(stack, is_replica) for stack in others) if stack]
    return frames + waiting[0] if len(waiting) == 1 else frames
