"""The tuned band beside its alternatives, held out on the same frames, with what each costs.

The rows are the detector at 0.5 (``cheap_default``) and tuned (``cheap_tuned``), the verifier in
its place and never late (``big_alone``), the ``tuned_band``, and a ``fixed_band`` from 0.3 to 0.7
in probability. Cost is the time in both models, over that of the verifier on every frame. A row
that rests on only some folds supports no recommendation, because those can be unlike the rest.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from enum import Enum
from operator import attrgetter

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Band, Policy, Reading
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Flags, Floats, Frames, Label, Recording
from decision_node.stats.counts import Difference, share
from decision_node.stats.timeline import Timeline
from decision_node.tuning.band import BandSearch
from decision_node.tuning.calibration import ScoreBins, fit_platt
from decision_node.tuning.effective import Prediction
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import (
    HeldOut,
    cross_validate,
    predict_out_of_fold,
    predict_with_stops,
    with_every_source,
)
from decision_node.tuning.study import Figures, Study, outside
from decision_node.tuning.threshold import ThresholdSearch, to_score

FIXED_BAND = (0.3, 0.7)
"""In probability, by a Platt calibration that is fitted without the fold it is used on."""


class Approach(str, Enum):
    CHEAP_DEFAULT = "cheap_default"
    CHEAP_TUNED = "cheap_tuned"
    BIG_ALONE = "big_alone"
    TUNED_BAND = "tuned_band"
    FIXED_BAND = "fixed_band"


@dataclass(frozen=True)
class Gains:
    """One approach's figures minus another's."""

    precision: Difference
    recall: Difference
    merit: Difference


@dataclass(frozen=True)
class LatencyAndCost:
    """A figure that the data cannot give is NaN."""

    p50_ms: float
    p95_ms: float
    cost: float
    """The time spent in both models, against that of the verifier on every frame."""


@dataclass(frozen=True)
class ComparisonRow:
    figures: Figures
    escalated_share: float
    unsure_share: float
    latency: LatencyAndCost
    gains: Gains | None
    """Over the comparison's reference, on this row's folds; None for the reference itself."""
    left_out: tuple[int, ...]
    """The comparison's and, for the verifier alone, those in which it had no policy."""


@dataclass(frozen=True)
class SharedErrors:
    """Frames of one label that each model, on its own, gets wrong."""

    frames: float
    cheap: float
    big: float
    both: float

    @property
    def both_by_chance(self) -> float:
        """What ``both`` would be if the models erred independently."""
        return share(self.cheap * self.big, self.frames)


@dataclass(frozen=True)
class BandComparison:
    rows: Mapping[Approach, ComparisonRow]
    """An approach that qualified in none of the compared folds has no row."""
    reference: Approach
    left_out: tuple[int, ...]
    """The folds in which the tuned detector or the tuned band had nothing that qualified."""
    errors_at: Approach
    """Whether the errors are those at the tuned thresholds or at the default."""
    misses: SharedErrors
    false_alarms: SharedErrors

    @property
    def band_gain(self) -> Difference | None:
        """The tuned band's merit minus the tuned cheap detector's, if both have a row."""
        row = self.rows.get(Approach.TUNED_BAND)
        compared = self.reference is Approach.CHEAP_TUNED
        return row.gains.merit if row and row.gains and compared else None


def compare_approaches(
    search: BandSearch, asked: Requirements, band: HeldOut, cheap: HeldOut
) -> BandComparison | None:
    """None when the data cannot be split so that both labels are held out."""
    study = search.study
    if study.folds.count < 2:
        return None
    predictions = {
        Approach.CHEAP_DEFAULT: _at_default(search.plain),
        Approach.FIXED_BAND: _fixed_band(search),
    }
    left_out: list[int] = []
    for approach, held_out in ((Approach.TUNED_BAND, band), (Approach.CHEAP_TUNED, cheap)):
        failed = sorted({*left_out, *held_out.failed})
        if held_out.figures and len(failed) < study.folds.count:
            predictions[approach], left_out = held_out.figures.prediction, failed
    if not _both_labels_remain(study, left_out):
        return None
    without = dict.fromkeys(predictions, left_out)

    # The verifier alone is never written, so its failures must not take folds from the others.
    big_search = _verifier_alone(search)
    big = cross_validate(big_search, asked)
    failed = sorted({*left_out, *big.failed})
    if big.figures and _both_labels_remain(study, failed):
        predictions[Approach.BIG_ALONE] = big.figures.prediction
        without[Approach.BIG_ALONE] = failed

    reference = (
        Approach.CHEAP_TUNED if Approach.CHEAP_TUNED in predictions else Approach.CHEAP_DEFAULT
    )
    rows = dict(_rows(search, asked, predictions, reference, without))
    errors_at, alone = reference, predictions.get(Approach.BIG_ALONE)
    if reference is Approach.CHEAP_DEFAULT or alone is None or failed != left_out:
        errors_at, alone = Approach.CHEAP_DEFAULT, _at_default(big_search)
    inside = outside(study.folds.of_frame, left_out)
    errors = _errors(study, predictions[errors_at].positive, alone.positive, inside)
    return BandComparison(rows, reference, tuple(left_out), errors_at, *errors)


def _both_labels_remain(study: Study, left_out: list[int]) -> bool:
    label = study.timeline.label[outside(study.folds.of_frame, left_out)]
    return Label.HAZARD in label and Label.CLEAR in label


def _rows(
    search: BandSearch,
    asked: Requirements,
    predictions: Mapping[Approach, Prediction],
    reference: Approach,
    without: Mapping[Approach, list[int]],
) -> Iterator[tuple[Approach, ComparisonRow]]:
    study, timings = search.study, _Timings.of(search.study.timeline, search.start)
    for approach in filter(predictions.__contains__, Approach):
        prediction, left_out, gains = predictions[approach], without[approach], None
        inside = outside(study.folds.of_frame, left_out)
        if approach is not reference:
            pair = prediction, predictions[reference]
            figures = attrgetter("precision"), attrgetter("recall"), asked.merit
            gains = Gains(*(study.gain(*pair, each, asked.seed, left_out) for each in figures))
        escalated, unsure = (
            np.zeros_like(inside) if flags is None else flags
            for flags in (prediction.escalated, prediction.unsure)
        )
        if approach is Approach.BIG_ALONE:
            escalated, latency = inside, timings.of_verifier(inside)
        else:
            latency = timings.of_cascade(inside, escalated, search.cascade.answered)
        measured = study.measure(prediction, asked, search.start.hold_s, left_out)
        shares = float(escalated[inside].mean()), float(unsure[inside].mean())
        yield approach, ComparisonRow(measured, *shares, latency, gains, tuple(left_out))


def _verifier_alone(search: BandSearch) -> ThresholdSearch:
    """The verifier in the detector's place, with whatever time it needs, and with no scene."""
    timeline = search.study.timeline

    def swapped(recording: Recording) -> Recording:
        frames = recording.frames[timeline.source]
        score = frames.verifier_score
        score = frames.score * np.nan if score is None else score
        frames = replace(frames, score=score, stop_score=None, rechecks=None)
        return replace(recording, frames={timeline.source: frames})

    timeline = replace(timeline, recordings=tuple(map(swapped, timeline.recordings)))
    return ThresholdSearch(replace(search.study, timeline=timeline), search.start)


def _at_default(search: ThresholdSearch) -> Prediction:
    return predict_with_stops(search, with_every_source(search.start, threshold=DEFAULT_THRESHOLD))


def _fixed_band(search: BandSearch) -> Prediction:
    folds, policies = range(search.study.folds.count), []
    scores = ScoreBins.of(search.study, search.study.timeline.source)
    for fold in folds:
        scale = scores.fit(fit_platt, set(folds) - {fold})
        bottom, top = (to_score(scale, probability) for probability in FIXED_BAND)
        band = Band(bottom, DEFAULT_THRESHOLD, DEFAULT_THRESHOLD)
        policies.append(with_every_source(search.start, threshold=top, band=band))
    return predict_out_of_fold(search, policies)


def _errors(study: Study, cheap: Flags, big: Flags, inside: Flags) -> tuple[SharedErrors, ...]:
    """The misses and the false alarms."""
    ours, theirs, either, both = (
        study.count(positive, inside) for positive in (cheap, big, cheap | big, cheap & big)
    )
    return (
        SharedErrors(ours.tp + ours.fn, ours.fn, theirs.fn, either.fn),
        SharedErrors(ours.fp + ours.tn, ours.fp, theirs.fp, both.fp),
    )


@dataclass(frozen=True)
class _Timings:
    """For each of a timeline's frames."""

    detector_ms: Floats
    verifier_ms: Floats
    """What a verdict adds to the detector's time."""
    budget_ms: float
    on_demand: bool
    """False for a second detector, which runs beside the first whether or not it is asked."""

    @classmethod
    def of(cls, timeline: Timeline, policy: Policy) -> _Timings:
        parts = [_latencies_ns(r.frames[timeline.source]) for r in timeline.recordings]
        detector_ns, verifier_ns = map(np.concatenate, zip(*parts, strict=True))
        on_demand = not isinstance(policy.sources[timeline.source].verifier, Reading)
        budget_ms = policy.latency_budget_ms
        return cls(detector_ns / NS_PER_MS, verifier_ns / NS_PER_MS, budget_ms, on_demand)

    def of_cascade(self, frames: Flags, escalated: Flags, answered: Flags) -> LatencyAndCost:
        """With no verdict in time, the decision falls at the end of the latency budget."""
        verdict_ms = np.where(answered, self.detector_ms + self.verifier_ms, self.budget_ms)
        latency_ms = np.where(escalated, verdict_ms, self.detector_ms)[frames]
        timed = frames & ~np.isnan(self.verifier_ms)
        spent_ms = self.detector_ms[timed].sum() + self.verifier_ms[timed & escalated].sum()
        cost = share(float(spent_ms), float(self.verifier_ms[timed].sum()))
        return _latency_and_cost(latency_ms, cost if self.on_demand else math.nan)

    def of_verifier(self, frames: Flags) -> LatencyAndCost:
        latency_ms = self.verifier_ms if self.on_demand else self.detector_ms + self.verifier_ms
        return _latency_and_cost(latency_ms[frames & ~np.isnan(latency_ms)], 1.0)


def _latency_and_cost(latency_ms: Floats, cost: float) -> LatencyAndCost:
    p50_ms, p95_ms = np.percentile(latency_ms, [50, 95]) if len(latency_ms) else [math.nan] * 2
    return LatencyAndCost(float(p50_ms), float(p95_ms), cost)


def _latencies_ns(frames: Frames) -> tuple[Floats, Floats]:
    detector_ns = verifier_ns = np.full(len(frames.score), np.nan)
    if frames.verdict_delay_ns is not None and frames.verifier_score is not None:
        verifier_ns = np.where(np.isnan(frames.verifier_score), np.nan, frames.verdict_delay_ns)
    if frames.detector_ns is not None:
        return frames.detector_ns.astype(float), verifier_ns - frames.detector_ns
    if frames.arrival_ns is not None and frames.stamp_ns is not None:
        age_ns = frames.arrival_ns - frames.stamp_ns
        # A table's rows arrive at their stamps, which says nothing about the detector.
        detector_ns = age_ns.astype(float) if age_ns.any() else detector_ns
    return detector_ns, verifier_ns
