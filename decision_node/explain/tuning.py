"""What is behind a tuning's figures. It reads the recordings that have stops or events again."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from decision_node.core.policy import Policy
from decision_node.data.rescoring import with_detections
from decision_node.explain.causes import Advice, Causes
from decision_node.explain.events import Entrance, EventExplainer, Miss, MissCause, Room
from decision_node.explain.false_stops import ExplainedStop, StopExplainer
from decision_node.recording import Dataset, Flags, Floats, Ints, Label, Recording
from decision_node.stats.spans import Spans
from decision_node.tuning.search import predict_with_stops
from decision_node.tuning.settings import open_searches
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.threshold import ThresholdSearch
from decision_node.tuning.tune import Tuning


@dataclass(frozen=True)
class NearestCatch:
    room: Room
    recording: str
    start_s: float


@dataclass(frozen=True)
class Explanation:
    """Of the tuned policy on all the data. After a refusal, of the starting one."""

    causes: Causes
    advice: Advice | None
    not_seen_before: Flags | None
    """For each event; None where the data cannot say, or no evidence is averaged."""
    sudden: int
    """Those of them that are a fair sample, and that the detector did show in time."""
    nearest_catch: NearestCatch | None
    """The caught event that came nearest to a bound that the search narrowed."""


def weighs_evidence(tuning: Tuning) -> bool:
    """Whether the policy averages evidence, or a search has tried that."""
    averages = bool(tuning.policy and tuning.policy.longest_evidence_s)
    return averages or "tracking" in tuning.requirements.searched


def explain_tuning(tuning: Tuning, dataset: Dataset) -> Explanation:
    policy, study, figures = _subject(tuning, dataset)
    recordings, events, outcomes = study.timeline.recordings, study.events, figures.events
    owner, sightings, weights = _false_stops(study, figures)
    found = _Found(tuning, policy, study, figures)
    if study.judge is None:
        found.misses += _misses_among_rows(study, ~outcomes.caught)
    else:
        wanted = np.union1d(owner, events.recording[found.looked_at]).tolist()
        whole = with_detections(dataset, [recordings[index] for index in wanted])
        for index, recording in zip(wanted, whole, strict=True):
            found.add(index, recording, sightings.take(owner == index))

    releases = int((outcomes.counted & outcomes.caught & outcomes.released_early).sum())
    causes = Causes.of(found.stops, weights, found.misses, int(outcomes.counted.sum()), releases)
    has_places = dataset.options is not None
    searches = open_searches(tuning.requirements, dataset, has_places) if study.judge else {}
    entrances = np.array([found.entrances.get(n, Entrance.UNKNOWN) for n in range(len(events))])
    sudden, undetected = entrances == Entrance.SUDDEN, entrances == Entrance.UNDETECTED
    # A refusal explains the starting policy, whose causes the search may well have removed.
    tried = dict.fromkeys(tuning.requirements.searched if tuning.refusal else (), 1)
    advice = causes.advice(policy, searches | tried, tuning.requirements.beta)
    return Explanation(
        causes,
        None if advice and advice.change.value in tried else advice,
        sudden | undetected if (entrances != Entrance.UNKNOWN).any() else None,
        int((sudden & outcomes.counted).sum()),
        min(found.catches, key=lambda each: each.room.amount, default=None),
    )


@dataclass
class _Found:
    tuning: Tuning
    policy: Policy
    study: Study
    figures: Figures
    stops: list[ExplainedStop] = field(default_factory=list)
    misses: list[Miss] = field(default_factory=list)
    entrances: dict[int, Entrance] = field(default_factory=dict)
    catches: list[NearestCatch] = field(default_factory=list)

    @cached_property
    def looked_at(self) -> Flags:
        """Caught events matter only where the policy may have been slower or narrower for them."""
        every = bool(self.tuning.narrowed) or weighs_evidence(self.tuning)
        return self.study.events.start_known & (every | ~self.figures.events.caught)

    def add(self, index: int, recording: Recording, sightings: Spans) -> None:
        explain = StopExplainer(recording, self.policy).explain
        self.stops += map(explain, sightings.start_ns.tolist(), sightings.end_ns.tolist())

        timeline, events, outcomes = self.study.timeline, self.study.events, self.figures.events
        start, deadline_s = self.tuning.start, self.tuning.requirements.deadline_s
        # By the starting zones, so that a search cannot change which events are sudden.
        now, before = (EventExplainer(recording, p, deadline_s) for p in (self.policy, start))
        for event in np.flatnonzero(self.looked_at & (events.recording == index)).tolist():
            origin_ns = timeline.origin_ns[index]
            span = int(events.start_ns[event] - origin_ns), int(events.end_ns[event] - origin_ns)
            if weighs_evidence(self.tuning):
                self.entrances[event] = before.entrance(*span)
            if not outcomes.caught[event]:
                self.misses.append(now.why_missed(*span, outcomes, event))
            elif self.tuning.narrowed and (room := now.room(*span, start)):
                start_s = timeline.seconds(index, events.start_ns[event])
                self.catches.append(NearestCatch(room, recording.name, start_s))


def _subject(tuning: Tuning, dataset: Dataset) -> tuple[Policy, Study, Figures]:
    if tuning.policy and tuning.fit:
        return tuning.policy, tuning.study, tuning.fit
    search = ThresholdSearch(tuning.study.scored_as(dataset.recordings), tuning.start)
    prediction = predict_with_stops(search, search.start)
    figures = search.study.measure(prediction, tuning.requirements, search.start.hold_s)
    return search.start, search.study, figures


def _false_stops(study: Study, figures: Figures) -> tuple[Ints, Spans, Floats]:
    """Each one's recording, its first sighting in that recording's time, and its weight."""
    judge, stops = study.judge, figures.prediction.stops
    if not (judge and stops and figures.stops):
        return np.empty(0, np.int64), Spans.of([]), np.empty(0)
    weights = figures.stops.stops.weight_of(Label.CLEAR)
    start_ns, weights = stops.stopped.start_ns[weights > 0], weights[weights > 0]
    first = stops.sightings.take(np.searchsorted(stops.sightings.start_ns, start_ns))
    by_time = np.argsort(judge.extents.start_ns)
    owner = by_time[judge.extents.take(by_time).index(start_ns)]
    origin_ns, order = judge.extents.start_ns[owner], np.argsort(owner, kind="stable")
    sightings = Spans(first.start_ns - origin_ns, first.end_ns - origin_ns)
    return owner[order], sightings.take(order), weights[order]


def _misses_among_rows(study: Study, missed: Flags) -> list[Miss]:
    recordings = study.timeline.recordings
    scores = [np.concatenate([r.frames[n].score for r in recordings]) for n in recordings[0].frames]
    detected = np.any([score[study.events.frame[missed]] > 0 for score in scores], axis=0)
    causes = (MissCause.UNDER_THRESHOLD if each else MissCause.NEVER_DETECTED for each in detected)
    counted = study.events.counted[missed].tolist()
    return [Miss(cause, recordings[0].path, n) for cause, n in zip(causes, counted, strict=True)]
