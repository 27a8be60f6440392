"""Warnings that the rest of the run may yet disprove. They hold words and watches, and no object of the program's."""

from __future__ import annotations

import functools
import os
import threading
from enum import Enum, auto
from typing import Callable, NamedTuple

from .. import native
from ..fixes.explanation import Explanation
from ..python.frames import location_of, variables_of
from ..python.runners import POOL_WORKER
from ..python.stacks import NO_STACK, Stack
from ..pytorch.process import running_frames
from . import excuses, watchers
from .occasions import Occasion, listeners

# A long job may well be killed before it exits, so what has stood for this many backward passes is decided.
_PATIENCE = 120


class Verdict(Enum):
    OPEN = auto()
    CLEARED = auto()
    PROVEN = auto()


class Seen(NamedTuple):
    """As in shim/pytorch/watches.h."""

    computed_from_at: Stack = NO_STACK
    was_used: bool = False
    was_updated: bool = False
    was_moved: bool = False
    was_moved_elsewhere: bool = False
    is_gone: bool = False
    has_succeeded: bool = False


class Watch:
    def __init__(self, number: int) -> None:
        self.is_blind = number < 0
        self._number, self._seen = number, Seen()

    def seen(self) -> Seen:
        if self._number >= 0:
            self._seen = Seen(*native.seen_by(self._number))
            if self._seen.is_gone or self._seen.has_succeeded:
                self.end()
        return self._seen

    def end(self) -> None:
        number, self._number = self._number, -1
        if number >= 0:
            native.end_watch(number)


class Suspect:
    def __init__(self, found: Explanation, *storages: int) -> None:
        self.found, self.watches = found, [Watch(native.watch_storage(storage)) for storage in storages]
        self.since = native.backward_pass_count()

    def judge(self, occasion: Occasion) -> Verdict:
        """PROVEN stands for what has been seen so far. In the run, it takes patience too."""
        raise NotImplementedError

    def close(self, is_proven: bool) -> None:
        if is_proven:
            report(self.found)


_lock = threading.RLock()
_suspects: list[Suspect] = []


def report(found: Explanation) -> None:
    identity = hash((found.rule, found.stack, found.culprit and found.culprit.origin)) % 2**64
    if standing := excuses.current.what_stands(found):
        native.report_warning(identity, standing.for_the_log())


def add(suspect: Suspect) -> None:
    """It also makes room among the watches for the next."""
    review(Occasion.IN_THE_RUN)
    _suspects.append(suspect)
    watchers.watch_pytest()
    watchers.watch_notebook()
    _watch_pool()


def settle(suspect: Suspect, is_proven: bool) -> None:
    with _lock:
        if suspect not in _suspects:
            return
        _suspects.remove(suspect)
        for watch in suspect.watches:
            watch.end()
    suspect.close(is_proven)


def review(occasion: Occasion) -> None:
    for suspect in list(_suspects):
        with _lock:
            verdict = suspect.judge(occasion)
        is_due = occasion is not Occasion.IN_THE_RUN or native.backward_pass_count() - suspect.since >= _PATIENCE
        if verdict is Verdict.CLEARED or occasion is Occasion.EXIT or (verdict is Verdict.PROVEN and is_due):
            settle(suspect, verdict is Verdict.PROVEN)


def _watch_pool() -> None:
    """A pool kills its workers as soon as it has the last result, so the verdicts have to come before each is sent."""

    def send_after_review(send: Callable[..., None], *arguments: object, **keywords: object) -> None:
        native.call_entry("task_ended", None)
        send(*arguments, **keywords)

    for frame in running_frames():
        if location_of(frame).is_in(POOL_WORKER):
            writer = getattr(variables_of(frame).get("outqueue"), "_writer", None)
            if writer is not None and "send_bytes" not in vars(writer):
                writer.send_bytes = functools.partial(send_after_review, writer.send_bytes)


def _forget_parents() -> None:
    global _lock
    _lock = threading.RLock()
    while _suspects:
        for watch in _suspects.pop().watches:
            watch.end()


listeners.append(review)
os.register_at_fork(after_in_child=_forget_parents)
