"""Lets --provoke excuse the errors that it has caused itself. Those are repaired, and get no finding."""

from __future__ import annotations

from types import FrameType
from typing import Sequence

from ..fixes.explanation import Explanation
from ..pytorch.wordings import Recognized


class Excuses:
    def excuses_unseen(self, error: Recognized, frames: Sequence[FrameType]) -> bool:
        """Saves the work of explaining it. Such an error is repaired as one that needs the CPU."""
        return False

    def what_stands(self, found: Explanation) -> Explanation | None:
        return found


current = Excuses()
