"""The best band under the floors, the certificate and a budget for escalation.

A grid proposes tops and ``clear_below``. For each proposal the bottom is swept exactly, as a plain
threshold is, so one order statistic covers every bottom. The certificate divides its risk among
all the pairs that the grid could have proposed (Angelopoulos et al., Learn then Test, 2021).
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator
from dataclasses import dataclass, fields, replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Band, Policy, Source
from decision_node.errors import InputError
from decision_node.recording import Dataset, Flags, Ints
from decision_node.stats.certificate import Certificate, units_needed
from decision_node.stats.counts import count
from decision_node.tuning.band.cascade import Bottoms, Cascade
from decision_node.tuning.band.grid import CERTIFIED_OPTIONS, FINE, Grid, Shape
from decision_node.tuning.choice import Choice, choose
from decision_node.tuning.effective import Prediction
from decision_node.tuning.held_out import Fold, HeldOut
from decision_node.tuning.provenance import provenance
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.sweep import Sweep, midway

SURE = 0.9
"""Of the frames that the verifier calls hazards, at least this share must be."""
MOST_PROPOSALS = 12
"""The most exact sweeps for one choice."""
_KEPT_SWEEPS = 6


@dataclass(frozen=True)
class BandPrediction:
    """What a policy does at each frame."""

    positive: Flags
    stopped: Flags
    escalated: Flags
    unsure: Flags
    wait_ns: Ints
    """For a frame that is positive only by its verdict, how long that took."""

    @classmethod
    def plain(cls, prediction: Prediction) -> BandPrediction:
        never = np.zeros(len(prediction.positive), bool)
        return cls(*prediction, never, never, np.zeros(len(never), np.int64))

    @property
    def prediction(self) -> Prediction:
        return Prediction(self.positive, self.stopped)

    def where(self, inside: Flags, elsewhere: BandPrediction | None) -> BandPrediction:
        """This play on some frames, and another, or else nothing, on the rest."""
        columns: list[NDArray[Any]] = [getattr(self, f.name) * inside for f in fields(self)]
        if elsewhere:
            columns = [
                c + getattr(elsewhere, f.name) for c, f in zip(columns, fields(self), strict=True)
            ]
        return BandPrediction(*columns)


@dataclass(frozen=True)
class BandSearch:
    """With a ``reason``, no band qualifies, and there is no ``policy`` and no ``fit``."""

    policy: Policy | None
    reason: str | None
    fit: Figures | None
    certificate: Certificate | None
    escalated_share: float | None
    """Of all the frames, labelled or not."""
    held_out: HeldOut
    out_of_fold: BandPrediction | None


def search_band(
    dataset: Dataset,
    requirements: Requirements,
    max_escalation: float,
    study: Study | None = None,
    n_searches: int = 1,
) -> BandSearch:
    """``n_searches`` is how many searches the caller chooses among, this one included."""
    check_bandable(dataset, requirements)
    study = study or Study.of(dataset.recordings, next(iter(dataset.policy.sources)), requirements)
    return BandTuner(study, dataset.policy, requirements, max_escalation, n_searches).search()


def check_bandable(dataset: Dataset, requirements: Requirements) -> None:
    name, *others = dataset.policy.sources
    if others:
        raise InputError(
            f"a band is tuned for one source, and there are {len(others) + 1} "
            f"({', '.join(dataset.policy.sources)}); tune each with a policy of its own"
        )
    if requirements.search_trigger:
        raise InputError("a band is tuned for the starting policy's trigger; drop --search-trigger")
    opinions = (recording.frames[name].verifier_score for recording in dataset.recordings)
    if all(score is None or np.isnan(score).all() for score in opinions):
        raise InputError(
            f"a band needs second opinions, and DATA has none for {name}; name a table's "
            "--verifier-column, or give a --policy whose verifier's topic is in the recordings"
        )


class BandTuner:
    """Tunes the band of a policy's one source on one study."""

    def __init__(
        self,
        study: Study,
        start: Policy,
        requirements: Requirements,
        max_escalation: float,
        n_searches: int = 1,
    ) -> None:
        self.study, self.start, self.requirements = study, start, requirements
        self.cascade = Cascade(study.timeline, start)
        self._max_escalation, self._options = max_escalation, n_searches * CERTIFIED_OPTIONS
        self._grid = Grid(study, start, self.cascade, requirements, max_escalation)
        self._askable = np.sort(self.cascade.score[self.cascade.good])
        self._sweeps: dict[Shape, Sweep] = {}

    def search(self) -> BandSearch:
        held_out, out_of_fold = self._cross_validate()
        source, choice = self.pick()
        if source is None:
            return BandSearch(None, self._reason(), None, None, None, held_out, out_of_fold)
        play = self.play(source)
        record = provenance(self.study, self.requirements, held_out, choice.certificate)
        record["requirements"]["max_escalation"] = self._max_escalation
        policy = replace(self._policy(source), provenance=record)
        fit, escalated = self.measure(play), float(play.escalated.mean())
        return BandSearch(policy, None, fit, choice.certificate, escalated, held_out, out_of_fold)

    def pick(self, without: int | None = None) -> tuple[Source | None, Choice]:
        """The source with its best band, on all the data or on all but one fold."""
        options = self._options if without is None else self._payable(without)
        found = self._qualifying(without, options)
        # The grid's order can be trusted unless false stops, which it cannot count, are limited.
        if self.requirements.max_false_stops_per_hour is None:
            found = islice(found, 1)
        return max(found, key=lambda pick: pick[1].rank, default=(None, Choice(None, None)))

    def play(self, source: Source) -> BandPrediction:
        """What the starting policy does with this source's threshold and band."""
        band, cascade = source.band, self.cascade
        assert band is not None
        bottoms = cascade.bottoms(source.threshold, band.clear_below, band.bottom)
        positive, stopped = bottoms.effective.at(band.bottom)
        escalated = self._escalated(band.bottom, source.threshold)
        opinion = cascade.verifier_score
        unsure = cascade.answered & (opinion >= band.clear_below) & (opinion < band.hazard_from)
        return BandPrediction(
            positive, stopped, escalated, escalated & unsure, self._wait_ns(bottoms)
        )

    def measure(self, play: BandPrediction, without: Collection[int] = ()) -> Figures:
        return self.study.delayed(play.wait_ns).measure(
            play.prediction, self.requirements, self.start.hold_s, without
        )

    def _cross_validate(self) -> tuple[HeldOut, BandPrediction | None]:
        split, timeline = self.study.folds, self.study.timeline
        folds, pooled = [], None
        for index in range(split.count if split.count > 1 else 0):
            source, choice = self.pick(index)
            if source is None:
                folds.append(Fold(None, choice, None))
                continue
            inside = split.of_frame == index
            pooled = self.play(source).where(inside, pooled)
            weight = None if timeline.weight is None else timeline.weight[inside]
            counts = count(pooled.positive[inside], timeline.label[inside], weight)
            folds.append(Fold(self._policy(source), choice, counts))
        held_out = HeldOut(tuple(folds), None, {})
        figures = self.measure(pooled, held_out.failed) if pooled else None
        return replace(held_out, figures=figures), pooled

    def _qualifying(self, without: int | None, options: int) -> Iterator[tuple[Source, Choice]]:
        for shape in islice(self._grid.shapes(without, options), MOST_PROPOSALS):
            choice = choose(self._sweep(shape), self.requirements, without, options)
            bottom = max(choice.threshold or math.inf, self.least_bottom(shape.top))
            if bottom < shape.top:
                yield self._source(bottom, shape, without), choice

    def _payable(self, without: int) -> int:
        """A fold has fewer events than the whole, and pays for as many options as it can."""
        asked = self.requirements
        if asked.confidence_level is None:
            return 1
        all_caught = asked.min_recall ** self.study.units(asked, [without])
        if all_caught * self._options <= 1 - asked.confidence_level:
            return self._options
        return max(math.floor((1 - asked.confidence_level) / all_caught), 1)

    def _sweep(self, shape: Shape) -> Sweep:
        if shape not in self._sweeps:
            if len(self._sweeps) == _KEPT_SWEEPS:
                del self._sweeps[next(iter(self._sweeps))]
            bottoms = self.cascade.bottoms(*shape, self.least_bottom(shape.top))
            # A frame that waits at any bottom waits at all of them, which errs on the safe side.
            study = self.study.delayed(self._wait_ns(bottoms))
            false_stops = self.requirements.max_false_stops_per_hour is not None
            self._sweeps[shape] = Sweep(study, bottoms.effective, false_stops)
        return self._sweeps[shape]

    def least_bottom(self, top: float) -> float:
        """The lowest bottom within the budget. It needs no labels, so every fold shares it."""
        scores = self._askable
        budget = math.floor(self._max_escalation * len(self.cascade.score))
        excluded = int(np.searchsorted(scores, top)) - budget - 1
        if excluded < 0:
            return 0.0
        above = int(np.searchsorted(scores, scores[excluded], side="right"))
        return midway(float(scores[excluded]), float(scores[above : above + 1].min(initial=top)))

    def _source(self, bottom: float, shape: Shape, without: int | None) -> Source:
        hazard_from = shape.clear_below
        # An unsure verdict skips a debounce, so with one it would change what was just certified.
        if self.start.trigger.of == 1 or self.study.timeline.arrival_ns is None:
            hazard_from = self._hazard_from(bottom, shape, without)
        (source,) = self.start.sources.values()
        pending = source.band.pending if source.band else Band.pending
        band = Band(bottom, shape.clear_below, hazard_from, pending)
        return replace(source, threshold=shape.top, band=band)

    def _hazard_from(self, bottom: float, shape: Shape, without: int | None) -> float:
        timeline, cascade = self.study.timeline, self.cascade
        asked = self._escalated(bottom, shape.top) & cascade.answered
        frame = np.flatnonzero(asked & (self.study.folds.of_frame != without))
        weight = None if timeline.weight is None else timeline.weight[frame]
        for level in [shape.clear_below, *FINE[shape.clear_below < FINE].tolist()]:
            counts = count(cascade.verifier_score[frame] >= level, timeline.label[frame], weight)
            if not counts.precision < SURE:
                return level
        return 1.0

    def _escalated(self, bottom: float, top: float) -> Flags:
        return self.cascade.good & (self.cascade.score >= bottom) & (self.cascade.score < top)

    def _wait_ns(self, bottoms: Bottoms) -> Ints:
        return np.where(bottoms.effective.positive > bottoms.on_arrival, self.cascade.delay_ns, 0)

    def _policy(self, source: Source) -> Policy:
        return replace(self.start, sources={self.study.timeline.source: source})

    def _reason(self) -> str:
        asked = self.requirements
        if asked.confidence_level is not None:
            needed = units_needed(asked.min_recall, (1 - asked.confidence_level) / self._options)
            if needed and (units := self.study.units(asked)) < needed:
                return (
                    f"A band is chosen among {self._options} options, so its certificate needs "
                    f"{needed:,} {asked.independent}, and the data has {units:,}."
                )
        return (
            f"No band that escalates at most {self._max_escalation * 100:g}% of frames meets the "
            "requirements."
        )
