"""Which calibrator a source gets: the one with the best Brier score out of fold, or none."""

from __future__ import annotations

import math
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from decision_node.core.calibrators import LOGIT_CLIP, Calibrator
from decision_node.recording import Floats, Label
from decision_node.stats.counts import share
from decision_node.stats.timeline import Timeline, times
from decision_node.tuning.fitting import clipped_logit, fit_isotonic, fit_platt, probabilities
from decision_node.tuning.study import Study

ISOTONIC_FRAMES = 1000
ISOTONIC_FRAMES_PER_CLASS = 100
"""With fewer labelled detections, isotonic regression follows the noise."""
RELIABILITY_BINS = 10

_STEPS_PER_LOGIT = 1000
_EDGE = -math.log(LOGIT_CLIP)
_POOLS = math.ceil(2 * _EDGE * _STEPS_PER_LOGIT) + 2
_CHUNK_FRAMES = 1 << 20

Fitted = TypeVar("Fitted")
Fit = Callable[[Floats, Floats, Floats], Fitted]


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
    """Fitted on all the data."""
    tried: Mapping[str, Reliability]
    """Out of fold, by method; ``none`` is the raw score."""

    @property
    def raw(self) -> Reliability:
        return self.tried["none"]

    @property
    def calibrated(self) -> Reliability:
        return self.tried[self.method]


@dataclass(frozen=True)
class Pools:
    """A source's labelled frames, pooled where their logits agree to a thousandth.

    After this one pass over the frames, a fit costs the same for any number of them.
    """

    score: Floats
    hazard: Floats
    """Shape (folds, pools): the weight of the hazard frames."""
    clear: Floats
    detections: tuple[int, int]
    """The clear and the hazard frames with a score above 0, unweighted."""

    @classmethod
    def of(cls, study: Study, source: str) -> Pools:
        timeline = study.timeline
        if source != timeline.source:
            timeline = Timeline.of(timeline.recordings, source)
        score, fold = timeline.column("score"), _folds_of(study, source)
        cells = np.zeros(study.folds.count * 2 * _POOLS)
        sums, sizes, detections = np.zeros(_POOLS), np.zeros(_POOLS), np.zeros(2, int)
        usable = (timeline.label != Label.UNLABELLED) & (score >= 0) & (score <= 1)
        for start in range(0, len(score), _CHUNK_FRAMES):
            rows = start + np.flatnonzero(usable[start : start + _CHUNK_FRAMES])
            x, label = score[rows], timeline.label[rows]
            pool = ((clipped_logit(x) + _EDGE) * _STEPS_PER_LOGIT).astype(np.int64) + (x > 0)
            cell = (fold[rows].astype(np.int64) * 2 + label) * _POOLS + pool
            weight = None if timeline.weight is None else timeline.weight[rows]
            cells += np.bincount(cell, weight, len(cells))
            sums += np.bincount(pool, x, _POOLS)
            sizes += np.bincount(pool, minlength=_POOLS)
            detections += np.bincount(label[x > 0], minlength=2)
        clear, hazard = cells.reshape(-1, 2, _POOLS)[:, :, sizes > 0].swapaxes(0, 1)
        return cls(sums[sizes > 0] / sizes[sizes > 0], hazard, clear, tuple(detections))

    def fit(self, method: Fit[Fitted], folds: Collection[int]) -> Fitted:
        rows = list(folds)
        return method(self.score, self.hazard[rows].sum(axis=0), self.clear[rows].sum(axis=0))


def choose_calibration(pools: Pools) -> Calibration:
    folds = set(range(len(pools.hazard)))
    methods: dict[str, Fit[Calibrator]] = {"platt": fit_platt} if len(folds) > 1 else {}
    plenty = sum(pools.detections) >= ISOTONIC_FRAMES
    if methods and plenty and min(pools.detections) >= ISOTONIC_FRAMES_PER_CLASS:
        methods["isotonic"] = fit_isotonic

    tried = {"none": _reliability(np.tile(pools.score, (len(folds), 1)), pools)}
    for name, method in methods.items():
        fits = (pools.fit(method, folds - {fold}) for fold in sorted(folds))
        tried[name] = _reliability(np.array([probabilities(f, pools.score) for f in fits]), pools)
    best = min(tried, key=lambda name: tried[name].brier)
    return Calibration(best, pools.fit(methods[best], folds) if best in methods else None, tried)


def _reliability(probability: Floats, pools: Pools) -> Reliability:
    p, hazard, clear = probability.ravel(), pools.hazard.ravel(), pools.clear.ravel()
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
