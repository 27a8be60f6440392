"""What every fix has. Each kind is a subclass, with its own fields, its words and its edit."""

from __future__ import annotations

from dataclasses import dataclass
from enum import IntEnum
from typing import ClassVar, Hashable, NamedTuple

from ..python.owners import is_own
from ..python.stacks import Location
from ..source.editor import Edit, Editor, Uncertain, require
from ..source.tree import Sources


class Trust(IntEnum):
    ADVICE = 0  # A person has to judge it and carry it out.
    GUESS = 1  # The run did not show its device, so it is not even mentioned unless a trial bears it out.
    TRIAL = 2  # Its edits suit what this run showed, and are written if a trial bears them out.
    SAFE = 3  # Its edits change nothing wherever the program ran without an error.


class Wanted(NamedTuple):
    """A device, with the code that stands for it at a fix's place."""

    device: str = ""
    holder: str = ""  # An expression in scope there that was seen to have it, such as `x.device`. May be empty.
    fallback: str = ""  # What to write without one. In a job of several ranks it is never a number.
    literal: str = ""  # For an edit, without a holder: other code that has no index and is known to mean it there.
    is_from_data: bool = False  # The holder has the other operand's device on every path.

    def __str__(self) -> str:
        return self.holder or self.fallback

    @property
    def for_edit(self) -> str:
        return require(self.holder or self.literal)


class Offer(NamedTuple):
    """A fix as the log holds it."""

    operation: str
    text: str
    trust: str
    subject: str
    device: str
    edits: list[Edit]
    at_use: bool
    identity: Hashable  # Not logged.
    is_for_batch: bool = False  # Nor are these.
    is_guess: bool = False


@dataclass(frozen=True)
class Fix:
    operation: ClassVar[str]
    takes_device: ClassVar[bool] = True
    # Whether all that uses the tensor then finds it on the other device.
    changes_origin: ClassVar[bool] = False
    # Whether it mends the failing call alone.
    is_at_use: ClassVar[bool] = False
    # Whether the program then has a moved copy where it had the tensor.
    leaves_a_copy: ClassVar[bool] = False
    is_for_batch: ClassVar[bool] = False

    place: Location | None = None
    subject: str = ""  # The code, or the attribute's name, for what is changed.
    wanted: Wanted = Wanted()
    trust: Trust = Trust.TRIAL
    also: tuple[Fix, ...] = ()  # Those that have to be applied with it, as for a second stray operand.

    def words(self) -> str:
        raise NotImplementedError

    def edit(self, editor: Editor) -> None:
        raise Uncertain

    @property
    def at(self) -> str:
        return str(self.place or "that line")

    @property
    def identity(self) -> Hashable:
        """Equal for two fixes that change the same thing. None if there is no telling what this one changes."""
        return (type(self).__name__, self.place, self.subject) if self.place or self.subject else None

    def parts(self) -> list[Fix]:
        return [self, *(part for other in self.also for part in other.parts())]

    def edits(self, sources: Sources) -> list[Edit]:
        edits: list[Edit] = []
        try:
            for part in self.parts():
                place = require(part.place)
                require(part.trust > Trust.ADVICE and is_own(place.file))
                editor = Editor(sources.of(place), place, edits)
                part.edit(editor)
                editor.require_valid_result()
        except Uncertain:
            return []
        return edits

    def offer(self, sources: Sources) -> Offer:
        text, edits = "\nAlso ".join(part.words() for part in self.parts()), self.edits(sources)
        trust = min(part.trust for part in self.parts()) if edits else Trust.ADVICE
        return Offer(
            self.operation,
            text,
            trust.name.lower(),
            self.subject,
            str(self.wanted),
            edits,
            any(part.is_at_use for part in self.parts()),
            self.identity,
            self.is_for_batch,
            any(part.trust is Trust.GUESS for part in self.parts()),
        )


@dataclass(frozen=True)
class Reorder(Fix):
    """Two steps of the program change places."""

    operation, takes_device = "reorder", False
    first: str = ""
    then: str = ""

    def words(self) -> str:
        return f"{self.first} before {self.then}."


@dataclass(frozen=True)
class Rewrite(Fix):
    """A change of the program's design, which only its cause can put in words, and no edit can make."""

    operation, takes_device = "rewrite", False
    advice: str = ""

    def words(self) -> str:
        return self.advice


def move_before_training(place: Location | None, name: str) -> Fix:
    advice = f"put `{name}` on the GPU where it is made, before it needs a gradient or has an optimizer."
    return Rewrite(place, name, advice=advice)
