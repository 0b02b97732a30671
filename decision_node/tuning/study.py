"""The labelled frames, events and folds on which policies are tuned and measured."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from enum import Enum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from decision_node.errors import InputError
from decision_node.recording import Dataset, Flags, Floats, Ints, Label, Recording
from decision_node.stats.counts import (
    Counts,
    Difference,
    count,
    paired_interval,
    share,
    unit_counts,
)
from decision_node.stats.coverage import Coverage
from decision_node.stats.events import EventOutcomes, Events, find_events
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.rates import Rate, StopFigures
from decision_node.stats.spans import Spans, Weights, common, union
from decision_node.stats.timeline import Timeline
from decision_node.tuning.effective import Prediction, stop_levels
from decision_node.tuning.requirements import REQUIREMENTS, Requirements

_BLOCK_UNITS = 20
_MOST_UNITS = 1000


class Split(str, Enum):
    RECORDING = "recording"
    TIME = "time"
    ROW = "row"


@dataclass(frozen=True)
class Folds:
    """One split of the data, which every search shares."""

    by: Split
    count: int
    """Fewer than were asked for when the data cannot be cut so often; 1 holds nothing out."""
    of_frame: NDArray[np.int8]
    of_event: NDArray[np.int8]
    unit: NDArray[np.int16]
    """For each frame, the part of the data that it is resampled with."""

    @property
    def held_out(self) -> range:
        return range(self.count if self.count > 1 else 0)


def outside(fold: NDArray[np.int8], without: Collection[int]) -> Flags:
    """Which of some frames or events are in none of the folds ``without``."""
    kept = np.ones(len(fold), bool)
    for index in without:
        kept &= fold != index
    return kept


def make_folds(timeline: Timeline, events: Events, count: int, seed: int) -> Folds:
    """By recording when there are enough, else by time; by row only with no groups or times."""
    random = np.random.default_rng(seed)
    labelled = _per_recording(timeline, timeline.label != Label.UNLABELLED) > 0
    hazardous = _per_recording(timeline, timeline.label == Label.HAZARD) > 0
    if timeline.arrival_ns is not None:
        if labelled.sum() < count or hazardous.sum() < 2:
            return _by_time(timeline, events, count)
    elif labelled.sum() < 2:
        return _by_row(timeline, events, count, random)

    count = min(count, int(labelled.sum()))
    turn = _deal(labelled.astype(np.int8) + hazardous, random)
    fold, lengths = (turn % count).astype(np.int8), np.diff(timeline.bounds)
    unit = np.repeat((turn % _MOST_UNITS).astype(np.int16), lengths)
    return Folds(Split.RECORDING, count, np.repeat(fold, lengths), fold[events.recording], unit)


def _by_row(timeline: Timeline, events: Events, count: int, random: np.random.Generator) -> Folds:
    count = min(count, int(np.count_nonzero(timeline.label != Label.UNLABELLED)))
    turn = _deal(timeline.label, random)
    fold = (turn % count).astype(np.int8)
    return Folds(Split.ROW, count, fold, fold[events.frame], (turn % _MOST_UNITS).astype(np.int16))


def _by_time(timeline: Timeline, events: Events, count: int) -> Folds:
    assert timeline.arrival_ns is not None
    fold = _blocks(timeline, events, count).astype(np.int8)
    anchor = np.minimum(np.searchsorted(timeline.arrival_ns, events.start_ns), len(fold) - 1)
    anchor[events.owner] = events.frame
    unit = _blocks(timeline, events, _BLOCK_UNITS)
    return Folds(Split.TIME, int(fold[-1]) + 1, fold, fold[anchor], unit)


def _blocks(timeline: Timeline, events: Events, count: int) -> NDArray[np.int16]:
    """Number blocks of about equally many labelled frames. A cut in an event moves to its end."""
    labelled = np.flatnonzero(timeline.label != Label.UNLABELLED)
    cuts = labelled[np.arange(1, count) * len(labelled) // count]
    first = events.frame[np.diff(events.owner, prepend=-1) != 0]
    last = events.frame[np.diff(events.owner, append=-1) != 0]
    for index, cut in enumerate(cuts):
        cuts[index] = last[(first < cut) & (cut <= last)].max(initial=cut - 1) + 1
    cuts = np.unique(cuts[(cuts > labelled[0]) & (cuts <= labelled[-1])])
    lengths = np.diff([0, *cuts, len(timeline.label)])
    return np.repeat(np.arange(len(lengths), dtype=np.int16), lengths)


def _deal(kind: NDArray[np.int8], random: np.random.Generator) -> Ints:
    """Each item's turn, when the kinds are shuffled apart and dealt from the highest down."""
    turn, dealt = np.empty(len(kind), np.int64), 0
    for value in range(int(kind.max()), int(kind.min()) - 1, -1):
        members = np.flatnonzero(kind == value)
        turn[members] = dealt + random.permutation(len(members))
        dealt += len(members)
    return turn


def _per_recording(timeline: Timeline, flags: Flags) -> Ints:
    return np.diff(np.searchsorted(np.flatnonzero(flags), timeline.bounds))


@dataclass(frozen=True)
class Figures:
    """How a prediction did. Outside the folds that were measured, it is all false."""

    prediction: Prediction
    counts: Counts[float]
    clear_stopped: float
    """The share of clear frames at which the robot stood, faults and start-up included."""
    events: EventOutcomes
    stops: StopFigures | None
    """None with no times."""

    @property
    def false_stops(self) -> float | None:
        return self.stops.false_stops if self.stops else None

    @property
    def needless_s(self) -> float | None:
        return self.stops.needless_s if self.stops else None

    @property
    def false_stops_per_hour(self) -> Rate | None:
        return self.stops.per_hour.false_stops if self.stops else None


@dataclass(frozen=True)
class Study:
    timeline: Timeline
    events: Events
    folds: Folds
    judge: StopJudge | None = None
    """None with no times, like the next two."""
    in_service: Spans | None = None
    """The time in which the robot was not parked. A ceiling is per hour of this."""
    ceiling_weights: Weights | None = None
    """The labels' sampling weights, without a rollout's parked time. A plain bag does not say why
    its robot stood, so there another policy's stops count even then."""

    @classmethod
    def of(cls, dataset: Dataset, requirements: Requirements) -> Study:
        """Count on the first source's frames. Refuses data that cannot answer the requirements."""
        timeline = Timeline.of(dataset.recordings, next(iter(dataset.policy.sources)))
        _check_labels(timeline)
        _check_times(timeline, requirements)
        events = find_events(timeline, rows=requirements.independent == "rows")
        folds = make_folds(timeline, events, requirements.folds, requirements.seed)
        if timeline.arrival_ns is None:
            return cls(timeline, events, folds)
        judge = StopJudge([Coverage.of(each, [(0, dataset.policy)]) for each in dataset.recordings])
        if not any(recording.odometry for recording in dataset.recordings):
            return cls(timeline, events, folds, judge, judge.everywhere, judge.sampling_weights)
        plain = union(judge.extents.take(np.array([not r.rollout for r in dataset.recordings])))
        in_service = judge.in_service(_sightings_so_far(dataset, judge, plain))
        weights = judge.sampling_weights.within(union(in_service, plain))
        study = cls(timeline, events, folds, judge, in_service, weights)
        if requirements.has_ceiling:
            _check_not_parked(study.hours_in_service(range(folds.count)), judge.hours())
        return study

    def delayed(self, wait_ns: Ints | None) -> Study:
        """The same study when each frame waits this long for its verdict."""
        return self if wait_ns is None else replace(self, events=self.events.delayed(wait_ns))

    def scored_as(self, recordings: tuple[Recording, ...]) -> Study:
        """The same frames, with the scores that another zone or tracking gives."""
        return replace(self, timeline=replace(self.timeline, recordings=recordings))

    def certifying(self, without: Collection[int] = ()) -> Flags:
        """The events outside the folds ``without`` that a certificate may use."""
        return self.events.counted & outside(self.folds.of_event, without)

    def critical_scores(self, effective: Floats, requirements: Requirements) -> Floats:
        """The highest threshold that catches each event as the requirements ask, or 0."""
        return self.events.critical_scores(effective, requirements.deadline_s, requirements.held)

    def measure(
        self,
        prediction: Prediction,
        requirements: Requirements,
        hold_s: float,
        without: Collection[int] = (),
    ) -> Figures:
        """Judge a prediction, on all but the folds ``without``."""
        timeline, label = self.timeline, self._label(without)
        positive, stopped = prediction.positive, prediction.stopped
        if without:
            inside = outside(self.folds.of_frame, without)
            positive, stopped = positive & inside, stopped & inside
            prediction = replace(prediction, positive=positive, stopped=stopped)
        stood = count(stopped, label, timeline.weight)
        events = self.delayed(prediction.wait_ns).events
        outcomes = events.outcomes(
            positive, requirements.deadline_s, hold_s, requirements.held
        ).among(outside(self.folds.of_event, without))
        stops = self.stop_figures(prediction.stops, without) if prediction.stops else None
        counts = count(positive, label, timeline.weight)
        clear_stopped = share(stood.fp, stood.fp + stood.tn)
        return Figures(prediction, counts, clear_stopped, outcomes, stops)

    def stop_figures(self, stops: Stops, without: Collection[int] = ()) -> StopFigures:
        assert self.judge
        return self.judge.figures(stops, self._outside(self.judge.sampling_weights, without))

    def against_ceiling(self, stops: Stops, without: Collection[int] = ()) -> StopFigures:
        """The figures that a ceiling limits, on all but the folds ``without``."""
        assert self.judge and self.ceiling_weights
        judged = self.judge.judge(stops, self._outside(self.ceiling_weights, without))
        return StopFigures(judged, self.hours_in_service(self._all_but(without)))

    def hours_in_service(self, folds: Collection[int]) -> float:
        assert self.judge and self.in_service is not None
        return self.judge.hours(Weights.over(common(self.in_service, self.time_of(folds))))

    def count(self, positive: Flags, frames: Flags) -> Counts[float]:
        """The counts among some of the frames."""
        label, weight = self.timeline.label, self.timeline.weight
        return count(positive[frames], label[frames], None if weight is None else weight[frames])

    def gain(
        self,
        ours: Prediction,
        theirs: Prediction,
        figure: Callable[[Counts[Floats]], Floats],
        seed: int,
        without: Collection[int] = (),
    ) -> Difference:
        """Our ``figure`` minus theirs, on all but the folds ``without``."""
        label, weight = self._label(without), self.timeline.weight
        a, b = (unit_counts(p.positive, label, weight, self.folds.unit) for p in (ours, theirs))
        return paired_interval(a, b, figure, seed)

    def frame_times_ns(self, frame: Ints) -> Ints:
        """On the judge's axis. A recording's first frame also stands for the time before it."""
        timeline, recording = self.timeline, self.timeline.recording_of(frame)
        assert self.judge and timeline.arrival_ns is not None
        since_ns = np.maximum(timeline.arrival_ns[frame] - timeline.origin_ns[recording], 0)
        since_ns[frame == timeline.bounds[recording]] = 0
        time_ns: Ints = self.judge.extents.start_ns[recording] + since_ns
        return time_ns

    @cached_property
    def blocks(self) -> tuple[Spans, NDArray[np.int8]]:
        """The judge's axis in stretches of one fold each, in order, and their folds."""
        assert self.judge
        bounds, fold = self.timeline.bounds, self.folds.of_frame
        first = np.union1d(bounds[bounds < len(fold)], np.flatnonzero(fold[1:] != fold[:-1]) + 1)
        start_ns = self.frame_times_ns(first)
        order = np.argsort(start_ns, kind="stable")
        end_ns = np.append(start_ns[order][1:], self.judge.everywhere.end_ns[-1])
        return Spans(start_ns[order], end_ns), fold[first][order]

    def time_of(self, folds: Collection[int]) -> Spans:
        blocks, fold = self.blocks
        return union(blocks.take(np.isin(fold, list(folds))))

    def _all_but(self, without: Collection[int]) -> set[int]:
        return set(range(self.folds.count)) - set(without)

    def _outside(self, weights: Weights, without: Collection[int]) -> Weights:
        return weights.within(self.time_of(self._all_but(without))) if without else weights

    def _label(self, without: Collection[int]) -> NDArray[np.int8]:
        """The labels, with the frames of some folds unlabelled."""
        if not without:
            return self.timeline.label
        inside = outside(self.folds.of_frame, without)
        return np.where(inside, self.timeline.label, np.int8(Label.UNLABELLED))


def _sightings_so_far(dataset: Dataset, judge: StopJudge, plain: Spans) -> Spans:
    """What may have held the robot while it was recorded: its own stops, or the policy's."""
    policy, recordings = dataset.policy, dataset.recordings
    recorded = judge.place([each.rollout.stops if each.rollout else () for each in recordings])
    replayed = [
        stop_levels(recordings, judge, policy, name).at(source.threshold).within(plain).sightings
        for name, source in policy.sources.items()
    ]
    return union(recorded.sightings, *replayed)


def _check_not_parked(in_service_h: float, hours: float) -> None:
    if in_service_h < min(hours / 2, 1 / 60):
        raise InputError(
            "a ceiling is judged without parked time, and odometry shows the robot parked for all "
            f"but {in_service_h * 3600:.0f} s of DATA; add recordings of it driving, or drop "
            "the ceiling"
        )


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
        return
    for name in ("search", "search_trigger", "max_false_stops_per_hour", "max_needless_s_per_hour"):
        if getattr(requirements, name) != REQUIREMENTS[name].default:
            option = f"--{name.replace('_', '-')}"
            raise InputError(f"{option} needs times and the table has none; name its --time-column")
