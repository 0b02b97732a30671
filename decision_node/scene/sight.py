"""What a scene makes of a frame, and how to say it."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

from decision_node.core.decision import Cause
from decision_node.core.inputs import Frame
from decision_node.scene.detections import Row

_DIRECTIONS = (
    *("ahead", "ahead left", "to the left", "behind left"),
    *("behind", "behind right", "to the right", "ahead right"),
)


def direction_of(place: complex) -> str:
    return _DIRECTIONS[round(cmath.phase(place) / (math.pi / 4)) % 8]


class Seen(NamedTuple):
    """An object, as one source last showed it."""

    source: str
    score: float
    row: Row | None
    """None for one that was last seen under another policy, or before this rollout."""
    place: complex | None = None
    """In the robot's frame, if it is known."""
    velocity: complex = 0j
    remembered: bool = False

    def words(self) -> str:
        """Such as "person 0.82, 1.4 m ahead"."""
        name = (self.row and self.row[1].name) or "score"
        name = f"class {name}," if name.isdigit() else name
        parts = [f"{name[:40]} {self.score:.2f}"]
        if self.place is not None:
            parts.append(f"{abs(self.place):.1f} m {direction_of(self.place)}")
        return ", ".join(
            parts + ["moving"] * bool(self.velocity) + ["remembered"] * self.remembered
        )


class Sight(NamedTuple):
    score: float
    """NaN with a ``fault``."""
    full_score: float
    """In the path of the full command, and never under ``score``."""
    culprit: Seen | None = None
    """What gave the score."""
    remembered: float = 0.0
    """The highest score among those that count and that the last frame does not show."""
    fault: Cause | None = None
    problem: str | None = None

    @classmethod
    def failed(cls, fault: Cause, problem: str) -> Sight:
        return cls(math.nan, math.nan, fault=fault, problem=problem)

    def marking(self, frame: Frame) -> Frame:
        """A frame that has this sight's score, with the rest of what the journal keeps of it."""
        fault = None if self.fault is Cause.INVALID else self.fault
        full_score = self.full_score if self.full_score > frame.score else None
        return Frame(*frame[:7], fault, full_score, self.remembered)
