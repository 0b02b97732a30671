"""Maps from a score to a probability. They inform planners and tuning, never the decision.

A score of exactly 0 means "no detection", which is no point on the detector's own scale.
Each map is therefore fitted without those frames and gives them ``empty``.
"""

from __future__ import annotations

import math
from bisect import bisect_right
from dataclasses import dataclass

LOGIT_CLIP = 1e-6


@dataclass(frozen=True)
class Platt:
    """``sigmoid(a * logit(score) + b)``; a = 1 and b = 0 change nothing."""

    a: float
    b: float
    empty: float = 0.0

    def probability(self, score: float) -> float:
        if score == 0:
            return self.empty
        clipped = min(max(score, LOGIT_CLIP), 1 - LOGIT_CLIP)
        logit = self.a * math.log(clipped / (1 - clipped)) + self.b
        return 0.5 + 0.5 * math.tanh(logit / 2)  # The sigmoid, in a form that cannot overflow.


@dataclass(frozen=True)
class Isotonic:
    """Straight lines between rising points, level beyond the first and the last."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]
    empty: float = 0.0

    def probability(self, score: float) -> float:
        if score == 0:
            return self.empty
        x, y = self.scores, self.probabilities
        above = bisect_right(x, score)
        if above in (0, len(x)):
            return y[0] if above == 0 else y[-1]
        share = (score - x[above - 1]) / (x[above] - x[above - 1])
        return y[above - 1] + share * (y[above] - y[above - 1])


Calibrator = Platt | Isotonic
