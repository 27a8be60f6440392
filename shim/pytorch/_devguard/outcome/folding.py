"""--keep-going: gives each bug one finding, however many calls it breaks and however many bugs share its line."""

from __future__ import annotations

from collections import Counter
from types import FrameType
from typing import Hashable, Sequence

from ..fixes.explanation import Explanation, FindingId
from ..python.frames import Moment, span_of
from ..python.stacks import site_at
from ..pytorch import failed_call, known
from ..pytorch.tensors import Placed


def call_identity(frames: Sequence[FrameType], moment: Moment) -> Hashable:
    """What tells calls with the same lines apart: their place in the line, and where their CPU operands come from."""
    with known.without_overrides():
        operands = map(Placed, failed_call.from_parser().operands if moment is Moment.IN_CALL else ())
        origins = {placed.deciding_origin for placed in operands if placed.device == "cpu"}
    # An instruction that the interpreter has specialized may fail a step earlier than it did at first.
    return tuple(_end_of_expression(frame) for frame in frames[:8]), tuple(sorted(origins))


def _end_of_expression(frame: FrameType) -> Hashable:
    return span_of(frame) if hasattr(frame.f_code, "co_positions") else frame.f_lasti


def _causes(found: Explanation) -> set[Hashable]:
    """Two findings that have one of these in common are one bug."""
    first = next((fix for fix in found.fixes if fix.trust != "guess"), None)
    causes: set[Hashable] = {(first and first.identity) or (found.message, _site(found))}
    origin = site_at(found.culprit.origin) if found.culprit else None
    # What NumPy is given, and a split model's activation, are rightly where they are. Each use is its own mistake.
    if found.culprit and origin and not found.needs_the_cpu and found.cause != "split-without-handover":
        # The parts of a batch share their line, and each has to be moved.
        part = first.subject if first and first.is_for_batch else ""
        causes.add((origin[1:], found.culprit.device == "cpu", part))
    return causes


def _site(found: Explanation) -> Hashable:
    site = site_at(found.stack)
    return site and (site.file, site.line)


class Repaired:
    """The findings that --keep-going went past. There may be one for each test of a suite, so none is searched."""

    def __init__(self) -> None:
        self._findings: set[FindingId] = set()
        self._first_with: dict[
            Hashable, tuple[int, FindingId]
        ] = {}  # By cause: its turn, and the finding to fold into.
        self._bugs_at: Counter[Hashable] = Counter()

    def add(self, finding: FindingId, found: Explanation) -> None:
        if finding in self._findings:
            return
        self._findings.add(finding)
        for cause in _causes(found):
            self._first_with.setdefault(cause, (len(self._findings), found.folded_into or finding))
        self._bugs_at[_site(found)] += not found.folded_into

    def fold(self, found: Explanation) -> Explanation:
        earlier = [self._first_with[cause] for cause in _causes(found) if cause in self._first_with]
        if earlier:
            return found._replace(folded_into=min(earlier)[1])
        return found._replace(number_on_line=self._bugs_at[_site(found)])
