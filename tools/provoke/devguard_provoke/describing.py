"""Tells the shim which call is being provoked. It adds these lines to any finding."""

from __future__ import annotations

import functools
import os
import shlex
import sys
from itertools import takewhile
from typing import Any, Iterable

import torch
from _devguard import native
from _devguard.python.frames import location_of, outwards, variables_of
from _devguard.python.owners import is_users
from _devguard.python.stacks import Stack, recorded

from . import callers, progress
from .callees import Callee
from .moving import HOME, is_a

_MAX_SHOWN = 8
_SIMULATES = os.environ.get("DEVGUARD_SIMULATED") == "1"

_described_at: tuple[str, int] | None = None  # The caller's line.


def _listed(words: list[str], total: int) -> str:
    return ", ".join(words + ["..."] * (total > len(words)))


def _shown(value: Any, depth: int = 0) -> str:
    """Text is left out, since it may be a secret."""
    if is_a(value, torch.Tensor):
        shape = "ragged" if getattr(value, "is_nested", False) else ", ".join(map(str, value.shape))
        return f"{str(value.dtype).rpartition('.')[2]}[{shape}] on {value.device}"
    if type(value) in (list, tuple) and depth < 2:
        return f"[{_listed([_shown(each, depth + 1) for each in value[:3]], len(value))}]"
    is_plain = value is None or type(value) in (bool, float, torch.device) or type(value) is str and value == str(HOME)
    return str(value) if is_plain or type(value) is int and abs(value) < 2**63 else type(value).__name__


@functools.lru_cache(maxsize=1)
def _rerun(attempt: progress.Attempt) -> str:
    simulate = ["--simulate", str(torch.cuda.device_count())] if _SIMULATES else []
    words = ["devguard", *simulate, "--provoke", progress.MODE, "python", *(attempt.command or ())]
    return f"\nTo run that test alone: {' '.join(map(shlex.quote, words))}" if attempt.command else ""


def _say(clause: str) -> None:
    native.describe_provocation(f"Provoked by --provoke {progress.MODE}{clause}.{_rerun(progress.current)}")


def _call(name: str, arguments: Iterable[object], keywords: dict[str, object]) -> str:
    words = [*map(_shown, arguments), *(f"{name}={_shown(value)}" for name, value in keywords.items())]
    return f", in the call {name}({_listed(words[:_MAX_SHOWN], len(words))})"


def describe(callee: Callee, arguments: tuple[object, ...], keywords: dict[str, object], remark: str = "") -> None:
    global _described_at
    frame = next(each for each in outwards(sys._getframe()) if each.f_code.co_filename in callers.files)
    _described_at = frame.f_code.co_filename, frame.f_lineno
    is_whole = callee.receiver is not None or callee.module in ("", "torch.ops")
    _say(_call(callee.name if is_whole else f"{callee.module}.{callee.name}", arguments, keywords) + remark)


def correct_for(stack: Stack) -> None:
    """An operator or a property reaches the library with no call of the caller's, so its frame has to tell."""
    global _described_at
    if any((each.file, each.line) == _described_at for each in recorded(stack)):
        return
    frames = takewhile(lambda each: each.f_code.co_filename not in callers.files, outwards(sys._getframe()))
    entered = [each for each in frames if is_users(each.f_code.co_filename)][-1:]
    _described_at = None
    for frame in entered:
        names = frame.f_code.co_varnames[: frame.f_code.co_argcount]
        given = {name: value for name, value in variables_of(frame).items() if name in names}
        return _say(_call(location_of(frame).function, (), given))
    _say("")
