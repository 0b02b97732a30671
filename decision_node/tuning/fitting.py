"""Fitting calibrators to scores, each with its weight of hazard and of clear frames."""

from __future__ import annotations

import numpy as np
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit

from decision_node.core.calibrators import LOGIT_CLIP, Calibrator, Isotonic, Platt
from decision_node.recording import Floats

_DIGITS = 9
"""Enough for any probability, and short enough to read in a policy."""
_SLOPES = (1e-6, 1e6)
"""A calibrator must rise with the score."""


def fit_platt(score: Floats, hazard: Floats, clear: Floats) -> Platt:
    """Logistic regression on the logit, with the softened targets of Platt (1999)."""
    empty = _empty(score, hazard, clear)
    x, hazard, clear = clipped_logit(score[score > 0]), hazard[score > 0], clear[score > 0]
    hazards, clears = hazard.sum(), clear.sum()
    if not hazards + clears:
        return Platt(1.0, 0.0, empty)
    weight = (hazard + clear) / (hazards + clears)
    target = (hazard * (hazards + 1) / (hazards + 2) + clear / (clears + 2)) / (hazards + clears)

    def loss(line: Floats) -> tuple[float, Floats]:
        z = line[0] * x + line[1]
        error = weight * expit(z) - target
        value = (weight * np.logaddexp(0, z) - target * z).sum()
        return float(value), np.array([(error * x).sum(), error.sum()])

    # TNC, because L-BFGS-B wakes a pool of BLAS threads for these two numbers.
    limits = {"gtol": 1e-9, "maxfun": 500, "scale": np.ones(2), "offset": np.zeros(2)}
    bounds = [_SLOPES, (None, None)]
    a, b = minimize(loss, [1, 0], method="TNC", jac=True, bounds=bounds, options=limits).x
    return Platt(round(float(a), _DIGITS), round(float(b), _DIGITS), empty)


def fit_isotonic(score: Floats, hazard: Floats, clear: Floats) -> Isotonic:
    """The best rising curve, kept as the two ends of each level run. ``score`` is sorted."""
    empty = _empty(score, hazard, clear)
    weight = hazard + clear
    seen = (score > 0) & (weight > 0)
    if not seen.any():
        return Isotonic((0.0, 1.0), (0.0, 1.0), empty)
    fit = isotonic_regression(hazard[seen] / weight[seen], weights=weight[seen])
    ends = np.union1d(fit.blocks[:-1], fit.blocks[1:] - 1)
    x, distinct = np.unique(score[seen][ends].round(_DIGITS), return_index=True)
    y = fit.x[ends][distinct].round(_DIGITS)
    return Isotonic(tuple(x.tolist()), tuple(y.tolist()), empty)


def probabilities(calibrator: Calibrator | None, score: Floats) -> Floats:
    """``calibrator.probability`` of many scores. With no calibrator, they stand as they are."""
    if calibrator is None:
        return score
    if isinstance(calibrator, Platt):
        mapped = expit(calibrator.a * clipped_logit(score) + calibrator.b)
    else:
        mapped = np.interp(score, calibrator.scores, calibrator.probabilities)
    return np.where(score == 0, calibrator.empty, mapped)


def clipped_logit(score: Floats) -> Floats:
    logits: Floats = logit(np.clip(score, LOGIT_CLIP, 1 - LOGIT_CLIP))
    return logits


def _empty(score: Floats, hazard: Floats, clear: Floats) -> float:
    """The chance of a hazard when nothing was detected."""
    hazards, clears = float(hazard[score == 0].sum()), float(clear[score == 0].sum())
    return round(hazards / (hazards + clears), _DIGITS) if hazards else 0.0
