"""What a tuned policy must achieve, and how that is judged."""

from __future__ import annotations

import math
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from decision_node.errors import InputError
from decision_node.stats.counts import Amount, Counts, share

Independent = Literal["events", "recordings", "rows"]
Catch = Literal["first", "held"]

MAX_FOLDS = 100

_RANGES = {
    "min_recall": (0, 1),
    "min_precision": (0, 1),
    "max_clear_stopped": (0, 1),
    "max_false_stops_per_hour": (0, math.inf),
    "beta": (1e-3, 1e3),
    "cost_miss": (1e-12, 1e12),
    "cost_false_stop": (1e-12, 1e12),
    "confidence_level": (0.5, 0.999999),
    "deadline_s": (0, 3600),
    "folds": (2, MAX_FOLDS),
    "seed": (0, math.inf),
}


@dataclass(frozen=True)
class Requirements:
    """The options of ``calibrate``, by the same names."""

    min_recall: float = 0.95
    min_precision: float = 0.0
    max_clear_stopped: float = 0.5
    max_false_stops_per_hour: float | None = None
    beta: float = 2.0
    cost_miss: float | None = None
    """Of one hazard frame missed. With either cost given, the other is 1 unless given too."""
    cost_false_stop: float | None = None
    """Of one clear frame stopped for."""
    confidence_level: float | None = 0.95
    """None asks for no certificate."""
    deadline_s: float = 0.5
    independent: Independent = "events"
    catch: Catch = "first"
    search_trigger: bool = False
    folds: int = 5
    seed: int = 0

    def __post_init__(self) -> None:
        for name, (least, most) in _RANGES.items():
            value = getattr(self, name)
            if value is not None and (isinstance(value, str) or not least <= value <= most):
                raise InputError(f"{name} is {value!r}; use a value from {least:g} to {most:g}")
        for name in ("folds", "seed"):
            if not isinstance(getattr(self, name), Integral):
                raise InputError(f"{name} is {getattr(self, name)!r}; use a whole number")
        for name, words in (("independent", get_args(Independent)), ("catch", get_args(Catch))):
            if getattr(self, name) not in words:
                raise InputError(f"{name} is {getattr(self, name)!r}; use {' or '.join(words)}")

    @property
    def by_cost(self) -> bool:
        return self.cost_miss is not None or self.cost_false_stop is not None

    @property
    def held(self) -> bool:
        return self.catch == "held"

    def merit(self, counts: Counts[Amount]) -> Amount:
        """What tuning maximises: F-beta, or minus the expected cost of a frame."""
        if not self.by_cost:
            return counts.f_beta(self.beta)
        cost = (self.cost_miss or 1) * counts.fn + (self.cost_false_stop or 1) * counts.fp
        return share(-cost, counts.tp + counts.fp + counts.fn + counts.tn)
