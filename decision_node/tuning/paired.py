"""Is one prediction better than another on the same frames, or is that noise?"""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from decision_node.recording.model import Flags, Floats, Label
from decision_node.tuning.counts import Counts

RESAMPLES = 2000


@dataclass(frozen=True)
class Difference:
    """An estimate with its interval, which is NaN when there is too little to resample."""

    estimate: float
    low: float
    high: float


def unit_counts(
    positive: Flags, label: NDArray[np.int8], weight: Floats | None, unit: NDArray[np.int16]
) -> Floats:
    """Shape (units with labelled frames, 4): the tp, fp, fn and tn of each."""
    labelled = label != Label.UNLABELLED
    cell = unit.astype(np.int32) * 4 + (label == Label.CLEAR) + np.int8(2) * ~positive
    weights = None if weight is None else weight[labelled]
    table = np.bincount(cell[labelled], weights, 4 * (int(unit.max()) + 1)).reshape(-1, 4)
    return table[table.any(axis=1)].astype(float)


def paired_interval(
    ours: Floats,
    theirs: Floats,
    figure: Callable[[Counts[Floats]], Floats],
    seed: int = 0,
    level: float = 0.95,
) -> Difference:
    """``figure`` of our ``unit_counts`` minus that of theirs, resampling the same units for both.

    The percentiles are widened as Student's t would be (Hesterberg, 2015), because there are
    often only a few recordings.
    """

    def difference(draws: Floats) -> Floats:
        return figure(Counts(*(draws @ ours).T)) - figure(Counts(*(draws @ theirs).T))

    units = len(ours)
    estimate = float(difference(np.ones((1, units)))[0])
    if units < 2 or math.isnan(estimate):
        return Difference(estimate, math.nan, math.nan)
    tail = ndtr(math.sqrt(units / (units - 1)) * stdtrit(units - 1, (1 - level) / 2))
    low, high = np.nanquantile(difference(_draws(units, seed)), [tail, 1 - tail])
    return Difference(estimate, float(low), float(high))


@lru_cache(maxsize=1)
def _draws(units: int, seed: int) -> Floats:
    """How often each resample takes each unit. Drawing is most of an interval's time."""
    random = np.random.default_rng(seed)
    return random.multinomial(units, np.full(units, 1 / units), RESAMPLES).astype(float)
