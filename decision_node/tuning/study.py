"""The labelled frames, events and folds on which candidates are tuned and measured."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.errors import InputError
from decision_node.recording import Floats, Ints, Label, Recording
from decision_node.stats.certificate import Certificate, certify
from decision_node.stats.counts import Counts, count, share
from decision_node.stats.events import Events, Outcomes, find_events
from decision_node.stats.rates import Rate, poisson_rate
from decision_node.stats.timeline import Timeline
from decision_node.tuning.effective import Prediction
from decision_node.tuning.folds import Folds, make_folds, outside
from decision_node.tuning.requirements import Requirements


@dataclass(frozen=True)
class Figures:
    """How a prediction did. Outside the folds that were measured, it is all false."""

    prediction: Prediction
    counts: Counts[float]
    clear_stopped: float
    """The share of clear frames at which the robot stood, faults and start-up included."""
    events: Outcomes
    false_stops: int | None
    """None with no times."""
    false_stops_per_hour: Rate | None
    """Per labelled hour."""


@dataclass(frozen=True)
class Study:
    timeline: Timeline
    events: Events
    folds: Folds

    @classmethod
    def of(cls, recordings: Sequence[Recording], source: str, requirements: Requirements) -> Study:
        """Count on the frames of ``source``. Refuses data that cannot answer the requirements."""
        timeline = Timeline.of(recordings, source)
        _check_labels(timeline)
        _check_times(timeline, requirements)
        events = find_events(timeline, rows=requirements.independent == "rows")
        folds = make_folds(timeline, events, requirements.folds, requirements.seed)
        return cls(timeline, events, folds)

    def delayed(self, wait_ns: Ints) -> Study:
        """The same study when each frame waits this long for its verdict."""
        return replace(self, events=self.events.delayed(wait_ns))

    def units(self, requirements: Requirements, without: Collection[int] = ()) -> int:
        """How many independent units a certificate has outside the folds ``without``."""
        used = self.events.counted & outside(self.folds.of_event, without)
        if requirements.independent == "recordings":
            return len(np.unique(self.events.recording[used]))
        return int(np.count_nonzero(used))

    def certificate(
        self,
        effective: Floats,
        requirements: Requirements,
        options: int = 1,
        without: Collection[int] = (),
    ) -> Certificate | None:
        """What the events outside the folds ``without`` allow; None if none is asked for."""
        if requirements.confidence_level is None:
            return None
        events = self.events
        used = events.counted & outside(self.folds.of_event, without)
        critical = events.critical_scores(effective, requirements.deadline_s, requirements.held)
        critical = critical[used]
        if requirements.independent == "recordings":
            # A recording is as good as its worst event, however alike its events are.
            first = np.flatnonzero(np.diff(events.recording[used], prepend=-1))
            critical = np.minimum.reduceat(critical, first)
        return certify(critical, requirements.min_recall, requirements.confidence_level, options)

    def measure(
        self,
        prediction: Prediction,
        requirements: Requirements,
        hold_s: float,
        without: Collection[int] = (),
    ) -> Figures:
        """Judge a prediction, on all but the folds ``without``."""
        timeline, label = self.timeline, self.timeline.label
        if without:
            inside = outside(self.folds.of_frame, without)
            prediction = Prediction(prediction.positive & inside, prediction.stopped & inside)
            label = np.where(inside, label, Label.UNLABELLED).astype(np.int8)
        positive = prediction.positive
        stood = count(prediction.stopped, label, timeline.weight)
        outcomes = self.events.outcomes(
            positive, requirements.deadline_s, hold_s, requirements.held
        ).among(outside(self.folds.of_event, without))
        false_stops = rate = None
        if timeline.arrival_ns is not None:
            false_stops = timeline.false_stops(positive)
            rate = poisson_rate(false_stops, self.hours(without))
        counts = count(positive, label, timeline.weight)
        clear_stopped = share(stood.fp, stood.fp + stood.tn)
        return Figures(prediction, counts, clear_stopped, outcomes, false_stops, rate)

    def hours(self, without: Collection[int] = ()) -> float:
        """The labelled time outside some folds, by their share of the labelled frames."""
        fold = self.folds.of_frame[self.timeline.label != Label.UNLABELLED]
        return self.timeline.labelled_hours * float(outside(fold, without).mean())


def _check_labels(timeline: Timeline) -> None:
    found = {label for label in Label if (timeline.label == label).any()}
    if not found:
        raise InputError(f"DATA has no frames of the source {timeline.source}; check its topic")
    if found == {Label.UNLABELLED}:
        raise InputError(
            "no frame has a label; give --label-topic, --labels or --label-column, "
            "or label the recordings with `decision-node review`"
        )
    for missing in {Label.HAZARD, Label.CLEAR} - found:
        word = missing.name.lower()
        raise InputError(
            f"the labels have one class only: no frame is labelled {word}; "
            f"tuning needs both, so add {word} examples"
        )


def _check_times(timeline: Timeline, requirements: Requirements) -> None:
    if timeline.arrival_ns is not None:
        if requirements.independent == "rows":
            raise InputError(
                "--independent rows is for a table with no times, and this data has times: the "
                "frames of one event are not independent; use --independent events or recordings"
            )
    elif requirements.search_trigger or requirements.max_false_stops_per_hour is not None:
        option = "--search-trigger" if requirements.search_trigger else "--max-false-stops-per-hour"
        raise InputError(f"{option} needs times and the table has none; name its --time-column")
