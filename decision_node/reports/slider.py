"""What the tuning page's slider moves, and the policy settings that each position stands for."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum

import numpy as np

from decision_node.recording import Floats
from decision_node.tuning.threshold import to_probability, to_score
from decision_node.tuning.tune import Tuning

STEPS = 200
_DIGITS = range(6, 18)
"""From as many as a policy is printed with, to as many as any float needs."""


class Moves(str, Enum):
    THRESHOLD = "threshold"
    PROBABILITY = "shared probability"
    BOTTOM = "band's bottom"


@dataclass(frozen=True)
class Slider:
    """A level is a place on the tuning's sweep."""

    tuning: Tuning
    moves: Moves
    end: float
    """Of the axis: 1, or a band's top."""
    scores: Mapping[str, Floats]
    """Each source's distinct scores under the ``end``, rising, with 0 and the ``end``."""
    reached: Mapping[str, Floats]
    """The highest level that each of those scores reaches."""

    @classmethod
    def of(cls, tuning: Tuning) -> Slider:
        moves, end = Moves.PROBABILITY if tuning.scales else Moves.THRESHOLD, 1.0
        if tuning.band and tuning.band.recommended:
            moves, end = Moves.BOTTOM, tuning.thresholds[tuning.band.detector]
        scores = {}
        for name in tuning.start.sources:
            score = np.concatenate([r.frames[name].score for r in tuning.study.timeline.recordings])
            scores[name] = np.union1d(score[(score > 0) & (score < end)], [0, end])
        mapped = {name: to_probability(s, scores[name]) for name, s in tuning.scales.items()}
        return cls(tuning, moves, end, scores, mapped or scores)

    def levels(self, start: float) -> Floats:
        """No policy has a threshold of 0, or a band whose bottom is its top."""
        last = STEPS - 1 if self.moves is Moves.BOTTOM else STEPS
        return np.union1d((np.arange(1, last + 1) * self.end / STEPS).round(12), [start])

    def settings(self, level: float) -> list[str]:
        """Each source's threshold, or the band's bottom, to write in a policy.

        Rounding never carries one across a score, so ``replay`` gives the sweep's counts.
        """
        return [_text(self._setting(name, level)) for name in self.scores]

    def cells(self, level: float) -> list[str]:
        """The settings, after the shared probability where there is one."""
        shared = [_text(float(f"{level:.4g}"))] if self.moves is Moves.PROBABILITY else []
        return shared + self.settings(level)

    def _setting(self, name: str, level: float) -> float:
        first = int(np.searchsorted(self.reached[name], level))
        below, reaching = self.scores[name][first - 1 : first + 1].tolist()
        exact = to_score(self.tuning.scales[name], level) if self.tuning.scales else level
        for digits in _DIGITS:
            rounded = float(f"{exact:.{digits}g}")
            if below < rounded <= reaching and (rounded < self.end or exact == self.end):
                return rounded
        return float(reaching)  # The way back from a probability fell just beside a score.


def _text(value: float) -> str:
    """The shortest that reads back as the same number, with at least three decimals."""
    return repr(value) if value < 1e-4 else np.format_float_positional(value, min_digits=3)
