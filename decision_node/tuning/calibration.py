"""Which calibrator a source gets: the one with the best Brier score out of fold, or none."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import isotonic_regression, minimize
from scipy.special import expit, logit

from decision_node.core.policy import LOGIT_CLIP, Calibrator, Isotonic, Platt
from decision_node.recording import Floats, Label
from decision_node.stats.counts import share
from decision_node.stats.timeline import Timeline, times
from decision_node.tuning.study import Study

ISOTONIC_FRAMES = 1000
ISOTONIC_FRAMES_PER_CLASS = 100
"""With fewer labelled detections, isotonic regression follows the noise."""
RELIABILITY_BINS = 10

_STEPS_PER_LOGIT = 1000
_EDGE = -math.log(LOGIT_CLIP)
_BINS = math.ceil(2 * _EDGE * _STEPS_PER_LOGIT) + 2
_CHUNK_FRAMES = 1 << 20
_DIGITS = 9
"""Enough for any probability, and short enough to read in a policy."""
_SLOPES = (1e-6, 1e6)
"""A calibrator must rise with the score."""

Map = TypeVar("Map")
Method = Callable[[Floats, Floats, Floats], Map]
"""Fits a calibrator to scores, each with its weight of hazard and of clear frames."""


@dataclass(frozen=True)
class Reliability:
    """How well probabilities matched the labels. The arrays are over equal bins from 0 to 1."""

    brier: float
    ece: float
    predicted: Floats
    observed: Floats
    frames: Floats


@dataclass(frozen=True)
class Calibration:
    method: str
    calibrator: Calibrator | None
    """Map on all the data."""
    tried: Mapping[str, Reliability]
    """Out of fold, by method; ``none`` is the raw score."""

    @property
    def raw(self) -> Reliability:
        return self.tried["none"]

    @property
    def calibrated(self) -> Reliability:
        return self.tried[self.method]


@dataclass(frozen=True)
class ScoreBins:
    """A source's labelled frames, binned where their logits agree to a thousandth.

    After this one pass over the frames, a fit costs the same for any number of them.
    """

    score: Floats
    hazard: Floats
    """Shape (folds, bins): the weight of the hazard frames."""
    clear: Floats
    detections: tuple[int, int]
    """The clear and the hazard frames with a score above 0, unweighted."""

    @classmethod
    def of(cls, study: Study, source: str) -> ScoreBins:
        timeline = study.timeline
        if source != timeline.source:
            timeline = Timeline.of(timeline.recordings, source)
        score, fold = timeline.column("score"), _folds_of(study, source)
        cells = np.zeros(study.folds.count * 2 * _BINS)
        sums, sizes, detections = np.zeros(_BINS), np.zeros(_BINS), np.zeros(2, int)
        usable = (timeline.label != Label.UNLABELLED) & (score >= 0) & (score <= 1)
        for start in range(0, len(score), _CHUNK_FRAMES):
            rows = start + np.flatnonzero(usable[start : start + _CHUNK_FRAMES])
            x, label = score[rows], timeline.label[rows]
            index = ((clipped_logit(x) + _EDGE) * _STEPS_PER_LOGIT).astype(np.int64) + (x > 0)
            cell = (fold[rows].astype(np.int64) * 2 + label) * _BINS + index
            weight = None if timeline.weight is None else timeline.weight[rows]
            cells += np.bincount(cell, weight, len(cells))
            sums += np.bincount(index, x, _BINS)
            sizes += np.bincount(index, minlength=_BINS)
            detections += np.bincount(label[x > 0], minlength=2)
        clear, hazard = cells.reshape(-1, 2, _BINS)[:, :, sizes > 0].swapaxes(0, 1)
        return cls(sums[sizes > 0] / sizes[sizes > 0], hazard, clear, tuple(detections))

    def fit(self, method: Method[Map], folds: Collection[int]) -> Map:
        rows = list(folds)
        return method(self.score, self.hazard[rows].sum(axis=0), self.clear[rows].sum(axis=0))


def choose_calibration(scores: ScoreBins) -> Calibration:
    folds, methods = set(range(len(scores.hazard))), _methods(scores)
    tried = {"none": _reliability(np.tile(scores.score, (len(folds), 1)), scores)}
    for name, method in methods.items():
        fits = (scores.fit(method, folds - {fold}) for fold in sorted(folds))
        tried[name] = _reliability(np.array([probabilities(f, scores.score) for f in fits]), scores)
    best = min(tried, key=lambda name: tried[name].brier)
    return Calibration(best, scores.fit(methods[best], folds) if best in methods else None, tried)


def held_out_probabilities(study: Study) -> Floats:
    """The first source's scores, each through a calibrator that was fitted without its fold."""
    scores, folds = ScoreBins.of(study, study.timeline.source), set(range(study.folds.count))
    probability = study.timeline.column("score")
    if method := _methods(scores).get(choose_calibration(scores).method):
        for fold in folds:
            inside, fitted = study.folds.of_frame == fold, scores.fit(method, folds - {fold})
            probability[inside] = probabilities(fitted, probability[inside])
    return probability


def _methods(scores: ScoreBins) -> dict[str, Method[Calibrator]]:
    """Those that there are folds and labels enough for."""
    methods: dict[str, Method[Calibrator]] = {"platt": fit_platt} if len(scores.hazard) > 1 else {}
    plenty = sum(scores.detections) >= ISOTONIC_FRAMES
    if methods and plenty and min(scores.detections) >= ISOTONIC_FRAMES_PER_CLASS:
        methods["isotonic"] = fit_isotonic
    return methods


def _reliability(probability: Floats, scores: ScoreBins) -> Reliability:
    p, hazard, clear = probability.ravel(), scores.hazard.ravel(), scores.clear.ravel()
    bins = np.minimum(p * RELIABILITY_BINS, RELIABILITY_BINS - 1).astype(int)
    frames, expected, found = (
        np.bincount(bins, weight, RELIABILITY_BINS).astype(float)
        for weight in (hazard + clear, p * (hazard + clear), hazard)
    )
    brier = share(float((hazard * (1 - p) ** 2 + clear * p**2).sum()), float(frames.sum()))
    ece = share(float(np.abs(expected - found).sum()), float(frames.sum()))
    return Reliability(brier, ece, share(expected, frames), share(found, frames), frames)


def _folds_of(study: Study, source: str) -> NDArray[np.int8]:
    """Another source's frame is in the fold of the first source's next frame."""
    timeline, fold = study.timeline, study.folds.of_frame
    if source == timeline.source or timeline.arrival_ns is None:
        return fold
    parts = []
    for recording, start in zip(timeline.recordings, timeline.bounds, strict=False):
        first_ns, own_ns = (times(recording.frames[s])[0] for s in (timeline.source, source))
        parts.append(start + np.searchsorted(first_ns[:-1], own_ns))
    return fold.take(np.concatenate(parts), mode="clip")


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
