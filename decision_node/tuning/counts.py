"""Frames by label and prediction, and the figures that follow from them."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import numpy as np
from numpy.typing import NDArray

from decision_node.recording.model import Flags, Floats, Ints, Label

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
