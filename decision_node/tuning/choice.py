"""Floors first, then the certificate's cap, then merit."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from decision_node.stats.certificate import Certificate
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.sweep import ROUNDING, Sweep


@dataclass(frozen=True)
class Choice:
    threshold: float | None
    """None when nothing qualifies."""
    certificate: Certificate | None
    """None when none was asked for."""
    merit: float = -math.inf
    recall: float = 0.0

    @property
    def certified(self) -> bool:
        return bool(self.threshold and self.certificate and self.certificate.granted)

    @property
    def rank(self) -> tuple[bool, float, float, float]:
        """Higher is better. Among refusals, the one that came nearest a certificate leads."""
        supported = self.certificate.supported_recall if self.certificate else 0.0
        return self.certified, self.merit, self.recall, 0.0 if self.threshold else supported


def choose(
    sweep: Sweep,
    requirements: Requirements,
    without: int | None = None,
    options: int = 1,
    spent: Collection[int] = (),
) -> Choice:
    """The best threshold on all the data, or on all but the fold ``without``.

    ``options`` is the number of sweeps that the caller picks among. ``spent`` names folds on
    which the caller has fitted something, whose events therefore cannot certify it.
    """
    excluded = [*spent] if without is None else [*spent, without]
    certificate = sweep.study.certificate(sweep.effective.positive, requirements, options, excluded)
    cap = 1.0
    # A fold has fewer events than the whole, and must not fail for that alone.
    if certificate and (without is None or certificate.granted):
        cap = certificate.cap

    curve = sweep.curve(without, requirements.min_recall)
    usable = np.flatnonzero(curve.meets(requirements) & (curve.threshold <= cap))
    if not len(usable):
        return Choice(None, certificate)
    counts = curve.counts.take(usable)
    merit = requirements.merit(counts)
    # The first of equals has the lowest threshold, and so the highest recall.
    best = int(np.argmax(merit >= merit.max() - abs(merit.max()) * ROUNDING))
    threshold = min(sweep.midway(curve.threshold[usable[best]], without), cap)
    return Choice(threshold, certificate, float(merit[best]), float(counts.recall[best]))
