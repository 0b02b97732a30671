"""What the state machine answers."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

from decision_node.errors import UnknownName


class Cause(IntEnum):
    """Why the robot is stopped, in order of precedence."""

    SHUTDOWN = 0
    FAULT = 1
    CLOCK = 2
    INVALID = 3
    OVERLOAD = 4
    STARTUP = 5
    STALE = 6
    HAZARD = 7
    ESCALATION = 8

    @property
    def word(self) -> str:
        """The spelling in topics, files and reports."""
        return self.name.lower()

    @classmethod
    def from_word(cls, word: str) -> Cause:
        try:
            return cls[word.upper()]
        except KeyError:
            raise UnknownName(word) from None


SIGHTINGS = frozenset({Cause.HAZARD, Cause.ESCALATION})
"""Causes that come from what a working detector saw. Only these can be bypassed, or false."""


class Decision(NamedTuple):
    """Every active cause, by precedence; with none, the robot may continue.

    ``source`` owns the first cause. ``unsure`` holds while ``escalation`` rests on an unsure
    verdict, which earns recall where a pending, late or failed one does not.
    """

    causes: tuple[Cause, ...] = ()
    source: str | None = None
    unsure: bool = False

    @property
    def stop(self) -> bool:
        return bool(self.causes)

    @property
    def reason(self) -> Cause | None:
        return self.causes[0] if self.causes else None

    @property
    def positive(self) -> bool:
        """Whether tuning counts this as a predicted hazard."""
        return self.unsure or Cause.HAZARD in self.causes


CONTINUE = Decision()
