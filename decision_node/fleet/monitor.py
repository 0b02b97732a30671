"""Stop and false-stop rates over any number of recordings, of which one is in memory at a time."""

from __future__ import annotations

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from decision_node.core.decision import EPISODE_GAP_NS, SIGHTINGS, Cause
from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.fleet.hotspots import Cell, place_at, regions_of
from decision_node.fleet.tally import UNKNOWN, Episodes, Period, Tally, measure, periods, thinned
from decision_node.policy_file import policy_id
from decision_node.recording import Label, Recording, Stop
from decision_node.replay.frames import replay, with_verdicts
from decision_node.stats.rates import episodes, judge_stops

DIMENSIONS = ("robot", "tag", "day", "source", "policy")
HOTSPOTS = 10


class Budget(str, Enum):
    """What the 95% intervals say about a limit on false stops per hour."""

    EXCEEDED = "exceeded"
    MET = "met"
    UNDECIDED = "undecided"

    @classmethod
    def of(cls, tally: Tally, limit_per_hour: float) -> Budget:
        if tally.per_hour.false_stops.low > limit_per_hour:
            return cls.EXCEEDED
        return cls.MET if tally.per_hour.upper_bound.high <= limit_per_hour else cls.UNDECIDED


@dataclass(frozen=True)
class Fleet:
    recordings: int
    rollouts: int
    total: Tally
    by: Mapping[str, Mapping[str, Tally]]
    """For each of ``DIMENSIONS``, its groups in order of name."""
    places: Sequence[tuple[Cell, Episodes]]
    """Those with the most hazard and escalation stops, the worst first; so too ``regions``."""
    regions: Sequence[tuple[Cell, Episodes]]
    notes: tuple[str, ...]


def survey(recordings: Iterable[tuple[Recording, Policy]]) -> Fleet:
    """A rollout gives the stops that it recorded; anything else is replayed with its policy."""
    counter = _Survey()
    for recording, policy in recordings:
        counter.add(recording, policy)
    return counter.finish()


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
class _Survey:
    recordings: int = 0
    total: Tally = field(default_factory=Tally)
    groups: dict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    rollouts: dict[str, list[tuple[int, list[_Episode]]]] = field(default_factory=dict)
    """Each robot's episodes by wall time, kept because the next rotation may continue one."""
    places: dict[Cell, Episodes] = field(default_factory=lambda: defaultdict(Episodes))
    regions: dict[Cell, Episodes] = field(default_factory=lambda: defaultdict(Episodes))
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
        found = [
            episode
            for period in periods(recording, policy)
            for episode in self._add_period(recording, period, stops)
        ]
        self.recordings += 1
        if rollout:
            began_ns = recording.wall_start_ns or 0
            self.rollouts.setdefault(rollout.robot_id, []).append((began_ns, found))
            self.shadowed += rollout.shadow
            self.incomplete += rollout.lost_entries > 0
        else:
            self._count(found)

    def finish(self) -> Fleet:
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
        rollout_count = sum(map(len, self.rollouts.values()))
        return Fleet(self.recordings, rollout_count, self.total, by, *worst, tuple(self.notes))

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
        regions = regions_of(recording, period.policy, list(filter(None, sightings)))
        for episode, label, seen in zip(joined, labels, sightings, strict=True):
            yield _Episode(
                recording.start_ns + episode.start_ns,
                recording.start_ns + episode.end_ns,
                episode.reason,
                label,
                tallies.get(episode.source, shared),
                place_at(recording.odometry, robot, (seen or episode).start_ns),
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


def _worst(cells: Mapping[Cell, Episodes]) -> list[tuple[Cell, Episodes]]:
    ranked = sorted(cells.items(), key=lambda item: (-item[1].count, -item[1].false, item[0]))
    return ranked[:HOTSPOTS]
