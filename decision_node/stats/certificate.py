"""The highest threshold that keeps a promise about events not yet seen.

An event's critical score is the highest threshold that catches it. Among n independent ones,
the number below the true (1 - floor) quantile is binomial, whatever their distribution, so an
order statistic bounds that quantile (Wilks, 1941).
"""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import dataclass

import numpy as np
from scipy.special import bdtr, betaincinv

from decision_node.recording import Floats


@dataclass(frozen=True)
class Certificate:
    """What ``units`` independent events, recordings or rows allow."""

    units: int
    needed: int | None
    """The fewest units that can support the floor; None when no number can."""
    uncatchable: int
    """Units that no threshold catches."""
    options: int
    """The number of searches among which the risk is divided."""
    allowed_misses: int | None
    """None when there are too few units."""
    cap: float
    """No threshold up to this one breaks the promise; 0 when there is none."""
    recall_lower_bound: float | None
    supported_recall: float
    """The highest floor that these units could certify."""

    @property
    def granted(self) -> bool:
        return self.cap > 0


def certify(critical: Floats, floor: float, level: float, options: int = 1) -> Certificate:
    """Bound the threshold so that recall is at least ``floor``, with confidence ``level``."""
    units, risk = len(critical), (1 - level) / options
    uncatchable = int(np.count_nonzero(critical <= 0))
    misses = allowed_misses(units, floor, risk)
    cap, bound = 0.0, None
    if misses is not None and misses >= uncatchable:
        cap = float(np.partition(critical, misses)[misses])
        bound = recall_lower_bound(units, misses, risk)
    supported = recall_lower_bound(units, uncatchable, risk)
    needed = units_needed(floor, risk, uncatchable)
    return Certificate(units, needed, uncatchable, options, misses, cap, bound, supported)


def allowed_misses(units: int, floor: float, risk: float) -> int | None:
    """The largest k with BinomCDF(k; units, 1 - floor) <= risk, if there is one."""
    passing = bisect_right(range(units), risk, key=lambda k: bdtr(k, units, 1 - floor))
    return passing - 1 if passing else None


def units_needed(floor: float, risk: float, misses: int = 0) -> int | None:
    """The fewest units that support ``floor`` with this many misses: 59 for 0.95 with none."""
    sizes = range(misses + 1, 2**31 - 1)
    failing = bisect_right(sizes, False, key=lambda n: bool(bdtr(misses, n, 1 - floor) <= risk))
    return sizes[failing] if failing < len(sizes) else None


def recall_lower_bound(units: int, misses: int, risk: float) -> float:
    """The one-sided Clopper-Pearson bound on ``units - misses`` of ``units``."""
    return float(betaincinv(units - misses, misses + 1, risk)) if units > misses else 0.0
