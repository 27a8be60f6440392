"""--keep-going: gives each bug one finding, however many calls it breaks and however many bugs share its line."""

from __future__ import annotations

from collections import Counter
from types import FrameType
from typing import Hashable, Iterator, Sequence

from .. import native
from ..fixes.explanation import Explanation, FindingId
from ..python.frames import Moment, span_of
from ..python.stacks import Location, site_at, site_of
from ..pytorch import failed_call, known
from ..pytorch.tensors import Placed, is_tensor
from ..pytorch.wordings import Recognized


def call_identity(frames: Sequence[FrameType], moment: Moment) -> Hashable:
    """What tells calls with the same lines apart: their place in the line, and where their CPU operands come from."""
    with known.without_overrides():
        operands = map(Placed, failed_call.from_parser().operands if moment is Moment.IN_CALL else ())
        origins = {placed.deciding_origin for placed in operands if placed.device == "cpu"}
    # An instruction that the interpreter has specialized may fail a step earlier than it did at first.
    return tuple(_end_of_expression(frame) for frame in frames[:8]), tuple(sorted(origins))


def exact_call(error: Recognized) -> Hashable:
    """Finer than call_identity, and far cheaper, since it reads no frame. None for a call that the shim did not see."""
    stack = native.where_call_failed()
    operands = filter(is_tensor, failed_call.from_parser().operands)
    blocks = map(native.block_at, map(native.storage_of, operands))
    return (error.text, stack, *(block and block[1:3] for block in blocks)) if stack else None


def _end_of_expression(frame: FrameType) -> Hashable:
    return span_of(frame) if hasattr(frame.f_code, "co_positions") else frame.f_lasti


def _is_wrong_at_its_origin(found: Explanation) -> bool:
    """What NumPy is given, and a split model's activation, are rightly where they are. Each use is its own mistake."""
    return not found.needs_the_cpu and found.cause != "split-without-handover"


def _signs_of_cause(error: Recognized, locations: Sequence[Location]) -> Iterator[tuple[str, Hashable]]:
    """For each device in the failed call: the user's line, with the lines that put the operands on that device."""
    with known.without_overrides():
        operands = list(map(Placed, failed_call.from_parser().operands))
    for device in {placed.device for placed in operands}:
        origins = frozenset(site_at(placed.deciding_origin) for placed in operands if placed.device == device)
        if None not in origins:
            yield device, (error.headline, site_of(locations), device, origins)


def _causes(found: Explanation) -> set[Hashable]:
    """Two findings that have one of these in common are one bug."""
    first = next((fix for fix in found.fixes if not fix.is_guess), None)
    causes: set[Hashable] = {(first and first.identity) or (found.message, _site(found))}
    origin = site_at(found.culprit.origin) if found.culprit else None
    if found.culprit and origin and _is_wrong_at_its_origin(found):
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
        # By cause: its turn, and the finding to fold into.
        self._first_with: dict[Hashable, tuple[int, FindingId]] = {}
        # By its signs, with the callers' lines that its fixes edit.
        self._explained: dict[Hashable, tuple[Explanation, set[tuple[str, int]]]] = {}
        self._bugs_at: Counter[Hashable] = Counter()

    def add(self, finding: FindingId, found: Explanation) -> None:
        if finding in self._findings:
            return
        self._findings.add(finding)
        for cause in _causes(found):
            self._first_with.setdefault(cause, (len(self._findings), found.folded_into or finding))
        self._bugs_at[_site(found)] += not found.folded_into

    def remember(self, found: Explanation, error: Recognized, locations: Sequence[Location]) -> None:
        if found.culprit and _is_wrong_at_its_origin(found) and not any(fix.is_for_batch for fix in found.fixes):
            edited = {(edit.file, edit.line) for fix in found.fixes for edit in fix.edits}
            for device, signs in _signs_of_cause(error, locations):
                if device == found.culprit.device:
                    self._explained[signs] = found, edited.intersection(place[1:3] for place in locations)

    def recall(self, error: Recognized, locations: Sequence[Location]) -> Explanation | None:
        """One cause may break every layer of a model, each under its own stack, and a diagnosis is slow."""
        for _, signs in _signs_of_cause(error, locations) if self._explained else ():
            found, edited = self._explained.get(signs, (None, set()))
            if found and edited <= {place[1:3] for place in locations} and self.fold(found).folded_into:
                return found
        return None

    def fold(self, found: Explanation) -> Explanation:
        earlier = [self._first_with[cause] for cause in _causes(found) if cause in self._first_with]
        if earlier:
            return found._replace(folded_into=min(earlier)[1])
        return found._replace(number_on_line=self._bugs_at[_site(found)])
