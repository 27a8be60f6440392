"""A finding in words. It holds no tensor and no frame."""

from __future__ import annotations

from typing import Callable, NamedTuple, NewType, Sequence, Tuple, TypeVar, cast

from ..python.stacks import NO_STACK, Stack, with_cell_names
from ..source.tree import Sources
from .fix import Fix, Offer

FindingId = NewType("FindingId", int)
_Found = TypeVar("_Found", bound="Explanation | None")
Related = Tuple[str, Stack]  # What happened, and where.


def hint_of(offers: Sequence[Offer]) -> str:
    hint = "\nOr ".join(offer.text for offer in offers if not offer.is_guess)
    return hint[:1].upper() + hint[1:]


class Row(NamedTuple):
    name: str
    device: str = ""
    type: str = ""
    origin: Stack = NO_STACK
    is_culprit: bool = False


class Explanation(NamedTuple):
    """The shim reads the fields by their names."""

    rule: str
    message: str
    hint: str = ""
    call: str = ""
    culprit: Row | None = None
    operands: Sequence[Row] = ()
    related: Sequence[Related] = ()
    details: Sequence[str] = ()
    stack: Stack = NO_STACK
    cause: str = ""
    fixes: Sequence[Offer] = ()
    folded_into: FindingId = FindingId(0)
    number_on_line: int = 0
    # These are not logged.
    target: str = ""  # Where the culprit should be.
    needs_the_cpu: bool = False

    def offering(self, fixes: Sequence[Fix], sources: Sources) -> Explanation:
        """Each fix is enough by itself, and the first changes least."""
        offers = [offer for offer in (fix.offer(sources) for fix in fixes) if offer.edits or not offer.is_guess]
        return self._replace(hint=hint_of(offers) or self.hint, fixes=offers)

    def after(self, label: str, stack: Stack) -> Explanation:
        return self._replace(related=[(label, stack), *self.related])

    def with_stacks(self, convert: Callable[[Stack], Stack]) -> Explanation:
        return self._replace(
            culprit=self.culprit and self.culprit._replace(origin=convert(self.culprit.origin)),
            operands=[row._replace(origin=convert(row.origin)) for row in self.operands],
            related=[(label, convert(stack)) for label, stack in self.related if stack],
            stack=convert(self.stack),
        )

    def for_the_log(self) -> Explanation:
        return self.with_stacks(with_cell_names)


def explains(cause: str) -> Callable[[Callable[..., _Found]], Callable[..., _Found]]:
    """Names the cause of a finding that has no ordinary culprit. The docstring is written as that of a `cause`."""

    def named(found: _Found) -> _Found:
        return cast(_Found, found._replace(cause=found.cause or cause)) if isinstance(found, Explanation) else found

    return lambda explain: lambda *arguments: named(explain(*arguments))
