"""Frames by label and prediction, and the figures that follow from them."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr, stdtrit

from decision_node.recording import Flags, Floats, Ints, Label

Amount = TypeVar("Amount", float, Floats)


@dataclass(frozen=True)
class Counts(Generic[Amount]):
    """One confusion matrix, or arrays of them. A figure with nothing to divide by is NaN."""

    tp: Amount
    fp: Amount
    fn: Amount
    tn: Amount

    @property
    def precision(self) -> Amount:
        return share(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Amount:
        return share(self.tp, self.tp + self.fn)

    def f_beta(self, beta: float) -> Amount:
        hits = (1 + beta**2) * self.tp
        return share(hits, hits + beta**2 * self.fn + self.fp)

    def cost(self, miss: float, false_stop: float) -> Amount:
        """Of the average frame."""
        return share(miss * self.fn + false_stop * self.fp, self.tp + self.fp + self.fn + self.tn)

    def take(self: Counts[Floats], index: Ints) -> Counts[Floats]:
        return Counts(self.tp[index], self.fp[index], self.fn[index], self.tn[index])

    def summary(self, beta: float) -> dict[str, Amount]:
        """The counts as ``--json`` prints them."""
        figures = {"precision": self.precision, "recall": self.recall, "f_beta": self.f_beta(beta)}
        return {**vars(self), **figures}


def count(positive: Flags, label: NDArray[np.int8], weight: Floats | None = None) -> Counts[float]:
    """Count the labelled frames: whole numbers, unless they are weighted."""
    hazard, clear = label == Label.HAZARD, label == Label.CLEAR
    cells = (hazard & positive, clear & positive, hazard & ~positive, clear & ~positive)
    if weight is None:
        return Counts(*(int(np.count_nonzero(cell)) for cell in cells))
    return Counts(*(float(weight[cell].sum()) for cell in cells))


def share(part: Amount, whole: Amount | float) -> Amount:
    """``part / whole``, and NaN for nothing out of nothing."""
    with np.errstate(invalid="ignore", divide="ignore"):
        ratio: Any = np.divide(part, whole)
    quotient: Amount = ratio if ratio.ndim else ratio.item()
    return quotient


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
