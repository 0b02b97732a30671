"""Stop and false-stop rates over any number of recordings, of which one is in memory at a time."""

from __future__ import annotations

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

import numpy as np

from decision_node.core.decision import EPISODE_GAP_NS, SIGHTINGS, Cause
from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.fleet.tally import (
    ODOMETRY_GAP_NS,
    UNKNOWN,
    EpisodeCounts,
    Period,
    Tally,
    measure,
    periods,
    thinned,
)
from decision_node.policy_file import policy_id
from decision_node.recording import Label, Odometry, Recording, Stop
from decision_node.replay.frames import replay, with_verdicts
from decision_node.scene.scene import Scene
from decision_node.stats.rates import episodes, judge_stops

DIMENSIONS = ("robot", "tag", "day", "source", "policy")
HOTSPOTS = 10
PLACE_M = 2
REGION_PX = 160


class BudgetVerdict(str, Enum):
    """What the 95% intervals say about a limit on false stops per hour."""

    EXCEEDED = "exceeded"
    MET = "met"
    UNDECIDED = "undecided"


@dataclass(frozen=True, order=True)
class Cell:
    """A square of a robot's odometry frame or of a source's image, by its lowest corner."""

    owner: str
    x: int
    y: int
    size: int

    @classmethod
    def around(cls, owner: str, x: float, y: float, size: int) -> Cell | None:
        if not math.isfinite(x + y):
            return None
        return cls(owner, int(x // size) * size, int(y // size) * size, size)


@dataclass(frozen=True)
class Fleet:
    recordings: int
    rollouts: int
    total: Tally
    by: Mapping[str, Mapping[str, Tally]]
    """For each of ``DIMENSIONS``, its groups in order of name."""
    places: Sequence[tuple[Cell, EpisodeCounts]]
    """Those with the most hazard and escalation stops, the worst first; so too ``regions``."""
    regions: Sequence[tuple[Cell, EpisodeCounts]]
    notes: tuple[str, ...]
    limit_per_hour: float | None
    """The budget of false stops."""

    @property
    def verdict(self) -> BudgetVerdict | None:
        if self.limit_per_hour is None:
            return None
        if self.total.per_hour.false_stops.low > self.limit_per_hour:
            return BudgetVerdict.EXCEEDED
        met = self.total.per_hour.upper_bound.high <= self.limit_per_hour
        return BudgetVerdict.MET if met else BudgetVerdict.UNDECIDED


def count_stops(
    recordings: Iterable[tuple[Recording, Policy]], limit_per_hour: float | None
) -> Fleet:
    """A rollout gives the stops that it recorded; anything else is replayed with its policy."""
    counter = _FleetCounter()
    for recording, policy in recordings:
        counter.add(recording, policy)
    return counter.finish(limit_per_hour)


@dataclass(frozen=True, slots=True)
class _Episode:
    """Its times are ROS times, which run on from one rotation of a rollout to the next."""

    start_ns: int
    end_ns: int
    reason: Cause
    label: Label | None
    tallies: tuple[Tally, ...]
    place: Cell | None
    region: Cell | None


@dataclass
class _FleetCounter:
    recordings: int = 0
    total: Tally = field(default_factory=Tally)
    groups: dict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    rollouts: dict[str, list[tuple[int, list[_Episode]]]] = field(default_factory=dict)
    """Each robot's episodes by wall time, kept because the next rotation may continue one."""
    places: dict[Cell, EpisodeCounts] = field(default_factory=lambda: defaultdict(EpisodeCounts))
    regions: dict[Cell, EpisodeCounts] = field(default_factory=lambda: defaultdict(EpisodeCounts))
    shadowed: int = 0
    incomplete: int = 0
    notes: list[str] = field(default_factory=list)

    def add(self, recording: Recording, policy: Policy) -> None:
        if recording.duration_ns is None:
            raise InputError(f"{recording.path} has no times, so no rates; give --time-column")
        rollout = recording.rollout
        if rollout:
            stops = rollout.stops
        else:
            stops = _replayed_stops(with_verdicts(recording, policy, self.notes), policy)
        if recording.odometry:
            recording = replace(recording, odometry=thinned(recording.odometry))
        found: list[_Episode] = []
        for period in periods(recording, policy):
            found += self._add_period(recording, period, stops)
        self.recordings += 1
        if rollout:
            began_ns = recording.wall_start_ns or 0
            self.rollouts.setdefault(rollout.robot_id, []).append((began_ns, found))
            self.shadowed += rollout.shadow
            self.incomplete += rollout.lost_entries > 0
        else:
            self._count(found)

    def finish(self, limit_per_hour: float | None) -> Fleet:
        for rollouts in self.rollouts.values():
            rollouts.sort(key=lambda rollout: rollout[0])
            self._count(_across_rotations(found for _, found in rollouts))
        by: dict[str, dict[str, Tally]] = {dimension: {} for dimension in DIMENSIONS}
        for dimension, name in sorted(self.groups):
            by[dimension][name] = self.groups[dimension, name]
        remarks = {
            "ran in shadow mode, where a stop does not hold the robot": self.shadowed,
            "lost journal entries, so stops may be missing": self.incomplete,
        }
        self.notes += [f"{n} of the rollouts {remark}" for remark, n in remarks.items() if n]
        worst = _worst(self.places), _worst(self.regions)
        counts = self.recordings, sum(map(len, self.rollouts.values()))
        return Fleet(*counts, self.total, by, *worst, tuple(self.notes), limit_per_hour)

    def _add_period(
        self, recording: Recording, period: Period, stops: Sequence[Stop]
    ) -> Iterator[_Episode]:
        robot = recording.rollout.robot_id if recording.rollout else UNKNOWN
        keys = [("robot", robot), ("day", period.day), ("policy", policy_id(period.policy))]
        keys += [("tag", f"{key}={value}") for key, value in recording.tags.items()]
        shared = (self.total, *(self.groups[key] for key in keys))
        exposure = measure(period, list(recording.frames.values()), stops, recording.odometry)
        for tally in shared:
            tally.exposure.add(exposure)

        tallies: dict[str | None, tuple[Tally, ...]] = {}
        for source in period.policy.sources:
            frames = [recording.frames[source]] if source in recording.frames else []
            own = [stop for stop in stops if stop.source == source]
            tally = self.groups["source", source]
            tally.exposure.add(measure(period, frames, own, recording.odometry))
            tallies[source] = (*shared, tally)

        joined = [episode for episode in episodes(stops) if period.holds(episode.start_ns)]
        labels = judge_stops(joined, recording.labels)
        sightings = _sightings(joined, stops)
        regions = _regions_of(recording, period.policy, list(filter(None, sightings)))
        for episode, label, seen in zip(joined, labels, sightings, strict=True):
            yield _Episode(
                recording.start_ns + episode.start_ns,
                recording.start_ns + episode.end_ns,
                episode.reason,
                label,
                tallies.get(episode.source, shared),
                _place_at(recording.odometry, robot, (seen or episode).start_ns),
                regions.get(seen) if seen else None,
            )

    def _count(self, found: Iterable[_Episode]) -> None:
        for episode in found:
            counters = [tally.episodes for tally in episode.tallies]
            if episode.place:
                counters += [tally.with_odometry for tally in episode.tallies]
            if episode.reason in SIGHTINGS:
                counters += [self.places[episode.place]] if episode.place else []
                counters += [self.regions[episode.region]] if episode.region else []
            for counter in counters:
                counter.add(episode.reason, episode.label)


def _replayed_stops(recording: Recording, policy: Policy) -> tuple[Stop, ...]:
    """Without the replay's own start-up, which the robot never had, and which can hide a hazard."""
    replayed = replay(recording, policy)
    assert replayed.decided_ns is not None
    if not replayed.stops or replayed.stops[0].reason is not Cause.STARTUP:
        return replayed.stops
    first, *others = replayed.stops
    seen_ns = replayed.decided_ns[replayed.positive]
    if len(seen_ns) and seen_ns[0] <= first.end_ns:
        return replace(first, start_ns=int(seen_ns[0]), reason=Cause.HAZARD), *others
    never_cleared = first.end_ns >= (recording.duration_ns or 0)
    return replayed.stops if never_cleared else tuple(others)


def _sightings(joined: Sequence[Stop], stops: Sequence[Stop]) -> list[Stop | None]:
    """The first hazard or escalation stop of each episode."""
    seen = [stop for stop in stops if stop.reason in SIGHTINGS]
    starts_ns = [stop.start_ns for stop in seen]
    return [
        seen[bisect_left(starts_ns, episode.start_ns)] if episode.reason in SIGHTINGS else None
        for episode in joined
    ]


def _across_rotations(rollouts: Iterable[list[_Episode]]) -> list[_Episode]:
    """One robot's episodes, with those that a rotation cut in two made whole."""
    joined: list[_Episode] = []
    for found in rollouts:
        if joined and found and 0 <= found[0].start_ns - joined[-1].end_ns < EPISODE_GAP_NS:
            joined[-1:] = [_joined(joined[-1], found[0]), *found[1:]]
        else:
            joined += found
    return joined


def _joined(first: _Episode, second: _Episode) -> _Episode:
    leader = second if first.label is None and second.label is not None else first
    labels = (first.label, second.label)
    label = next((x for x in (Label.HAZARD, Label.UNLABELLED, Label.CLEAR) if x in labels), None)
    return replace(leader, start_ns=first.start_ns, end_ns=second.end_ns, label=label)


def _worst(cells: Mapping[Cell, EpisodeCounts]) -> list[tuple[Cell, EpisodeCounts]]:
    ranked = sorted(cells.items(), key=lambda item: (-item[1].count, -item[1].false, item[0]))
    return ranked[:HOTSPOTS]


def _place_at(odometry: Odometry | None, robot: str, time_ns: int) -> Cell | None:
    """None where no odometry was recorded."""
    if odometry is None or not len(odometry.time_ns):
        return None
    index = max(int(np.searchsorted(odometry.time_ns, time_ns, side="right")) - 1, 0)
    if abs(time_ns - odometry.time_ns[index]) > ODOMETRY_GAP_NS:
        return None
    return Cell.around(robot, odometry.x_m[index], odometry.y_m[index], PLACE_M)


def _regions_of(
    recording: Recording, policy: Policy, stops: Sequence[Stop]
) -> dict[Stop, Cell | None]:
    """The centre of the box that began each stop, where there is one."""
    regions = {}
    for name in policy.sources.keys() & {stop.source for stop in stops}:
        reading = policy.sources[name].reading
        if not (found := recording.detections_of(reading)):
            continue
        order, scene = np.argsort(found.logged_ns, kind="stable"), Scene(reading.zone)
        logged_ns = found.logged_ns[order]
        for stop in (stop for stop in stops if stop.source == name):
            # A verdict begins its stop up to one latency budget after the frame.
            window_ns = stop.start_ns - policy.latency_budget_ns, stop.start_ns + 1
            messages = order[slice(*np.searchsorted(logged_ns, window_ns))]
            seen = (each for index in messages for each in found.of_message(index))
            if boxes := [(d.score, d.box) for d in seen if d.box and scene.counts(d)]:
                _, (left, top, right, bottom) = max(boxes)
                regions[stop] = Cell.around(name, (left + right) / 2, (top + bottom) / 2, REGION_PX)
    return regions
