"""The causes of a fleet's false stops and misses, found while each recording is in memory."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from decision_node.core.policy import Policy
from decision_node.explain.causes import Advice, Causes
from decision_node.explain.events import EventExplainer, Miss
from decision_node.explain.false_stops import ExplainedStop, FalseStopCause, StopExplainer
from decision_node.policy_file import policy_id
from decision_node.recording import Dataset, Flags, Ints, Recording, Stop
from decision_node.replay.frames import replay
from decision_node.stats.events import find_events
from decision_node.stats.spans import Spans
from decision_node.stats.timeline import Timeline, times
from decision_node.tables.scores import is_table
from decision_node.tuning.requirements import Requirements, deadline_for
from decision_node.tuning.settings import open_searches


def explained(
    recording: Recording, policy: Policy, stops: Iterable[Stop]
) -> dict[int, ExplainedStop]:
    """By each stop's start. Whether one is false is known only when its whole run is."""
    labels, explainer = recording.labels, StopExplainer(recording, policy)
    clear = Spans(labels.start_ns, labels.end_ns).take(~labels.hazard)
    stops = [stop for stop in stops if stop.sightings]
    in_clear = clear.touches(Spans.of((stop.start_ns - 1, stop.end_ns + 1) for stop in stops))
    return {
        stop.start_ns: explainer.explain(*stop.sightings[0])
        for stop, kept in zip(stops, in_clear, strict=True)
        if kept
    }


@dataclass
class CauseCounter:
    deadline_s: float
    false_stops: list[ExplainedStop] = field(default_factory=list)
    _misses: list[Miss] = field(default_factory=list)
    _events: int = 0
    _releases: int = 0
    _searches: Mapping[str, int] = field(default_factory=dict)
    _newest: tuple[int, Policy] | None = None

    def add_events(self, recording: Recording, policy: Policy, stops: Sequence[Stop]) -> None:
        """``policy`` is the one that the recording was read by."""
        if not self._newest or (recording.wall_start_ns or 0) > self._newest[0]:
            self._newest = recording.wall_start_ns or 0, policy
            dataset, has_places = Dataset((recording,), policy), not is_table(recording.path)
            self._searches = open_searches(Requirements(), dataset, has_places)
        if not recording.labels.hazard.any():
            return
        timeline = Timeline.of([recording], next(iter(policy.sources)))
        events, (positive, wait_ns) = find_events(timeline), _positive(recording, policy, stops)
        deadline_s = deadline_for(policy, self.deadline_s, given=False)
        outcomes = events.delayed(wait_ns).outcomes(positive, deadline_s, policy.hold_s)
        self._events += int(outcomes.counted.sum())
        self._releases += int((outcomes.counted & outcomes.caught & outcomes.released_early).sum())
        made_by = recording.rollout.policies[0][1] if recording.rollout else policy
        explainer, origin_ns = EventExplainer(recording, made_by, deadline_s), timeline.origin_ns[0]
        for event in np.flatnonzero(events.start_known & ~outcomes.caught).tolist():
            span = int(events.start_ns[event] - origin_ns), int(events.end_ns[event] - origin_ns)
            self._misses.append(explainer.why_missed(*span, outcomes, event))

    def add_false_stop(self, stop: ExplainedStop | None) -> None:
        """None for one whose sighting came only after a rotation."""
        self.false_stops.append(stop or ExplainedStop(FalseStopCause.OTHER, "", 0))

    def finish(self) -> tuple[Causes, Advice | None]:
        weights = [1.0] * len(self.false_stops)
        causes = Causes.of(self.false_stops, weights, self._misses, self._events, self._releases)
        return causes, self._newest and causes.advice(self._newest[1], self._searches)


def _positive(recording: Recording, policy: Policy, stops: Sequence[Stop]) -> tuple[Flags, Ints]:
    """At the first source's frames, with each one's wait for its verdict.

    The stops do not show that the robot slowed, nor whether it only waited for a verdict.
    """
    made_by = [each for _, each in recording.rollout.policies] if recording.rollout else [policy]
    needs_replay = policy.follows_robot or any(each.band for each in policy.sources.values())
    if needs_replay and {*map(policy_id, made_by)} == {policy_id(policy)}:
        found = replay(recording, policy)
        return found.positive, found.wait_ns
    arrival_ns = times(recording.frames[next(iter(policy.sources))])[0]
    sightings = Spans.of(span for stop in stops for span in stop.sightings)
    return sightings.covers(arrival_ns), np.zeros(len(arrival_ns), np.int64)
