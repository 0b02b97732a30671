"""Stop and false-stop rates over any number of recordings, of which one is in memory at a time."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.explain.causes import Advice, Causes
from decision_node.explain.false_stops import ExplainedStop
from decision_node.fleet.causes import CauseCounter, explained
from decision_node.fleet.judges import JudgeFigures, judge_figures
from decision_node.fleet.tally import (
    UNKNOWN,
    Exposure,
    Period,
    Tally,
    measure,
    periods,
    slowed_in,
    thinned,
)
from decision_node.policy_file import policy_id
from decision_node.recording import Label, Recording, Stop
from decision_node.replay.frames import UNTIMED_VERDICTS, replay_stops, with_verdicts
from decision_node.scene.scene import Scene
from decision_node.stats.coverage import Coverage, in_runs, place_at
from decision_node.stats.false_stops import StopJudge
from decision_node.stats.rates import (
    LONGEST_BURST_GAP_S,
    Budget,
    BudgetVerdict,
    JudgedStops,
    StopFigures,
)
from decision_node.stats.slowing import SlowedTime, can_slow, lost_share
from decision_node.stats.spans import Weights
from decision_node.tuning.requirements import Requirements

DIMENSIONS = ("robot", "tag", "day", "source", "policy")
HOTSPOTS = 10
PLACE_M = 2
REGION_PX = 160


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
    places: Sequence[tuple[Cell, StopFigures]]
    """Those with the most false stops, the worst first; so too ``regions``."""
    regions: Sequence[tuple[Cell, StopFigures]]
    notes: tuple[str, ...]
    in_service: StopFigures
    """What the budget is judged on: without time parked, or stopped by a fault."""
    budget: Budget | None
    causes: Causes
    advice: Advice | None
    slowed: SlowedTime | None = None
    """None when no policy here slows the robot."""
    judges: Sequence[JudgeFigures] = ()

    @property
    def verdict(self) -> BudgetVerdict | None:
        return self.budget.verdict(self.in_service) if self.budget else None


def count_stops(
    recordings: Iterable[tuple[Recording, Policy]],
    false_stops_per_hour: float | None = None,
    needless_s_per_hour: float | None = None,
    deadline_s: float = Requirements.deadline_s,
) -> Fleet:
    """A rollout gives the stops that it recorded; anything else is replayed with its policy."""
    counter = _FleetCounter(CauseCounter(deadline_s))
    for recording, policy in recordings:
        counter.add(recording, policy)
    limits = false_stops_per_hour, needless_s_per_hour
    if limits != (None, None) and UNTIMED_VERDICTS in counter.notes:
        raise InputError(f"a budget cannot be judged: {UNTIMED_VERDICTS}")
    fleet, kept = counter.finish(*limits), counter.kept
    judges = judge_figures([k.coverage for k in kept], [k.stops for k in kept], fleet.total.hours)
    return replace(fleet, judges=judges)


@dataclass(frozen=True, slots=True)
class _Whereabouts:
    """Where one stop is counted."""

    tallies: tuple[Tally, ...]
    place: Cell | None
    region: Cell | None
    why: ExplainedStop | None


@dataclass(frozen=True)
class _Kept:
    """What is left of a recording until the rollouts before and after it are known."""

    coverage: Coverage
    stops: Sequence[Stop]
    whereabouts: Mapping[int, _Whereabouts]
    """By each stop's start."""
    last_tallies: Sequence[Tally]
    """Those that the moment between this rollout and the next is added to."""
    lost: Weights | None


@dataclass
class _FleetCounter:
    causes: CauseCounter
    kept: list[_Kept] = field(default_factory=list)
    total: Tally = field(default_factory=Tally)
    groups: dict[tuple[str, str], Tally] = field(default_factory=lambda: defaultdict(Tally))
    places: dict[Cell, list[int]] = field(default_factory=lambda: defaultdict(list))
    regions: dict[Cell, list[int]] = field(default_factory=lambda: defaultdict(list))
    hold_s_by_time: float = 0.0
    """Each policy's hold, times the nanoseconds of good frames under it."""
    shadowed: int = 0
    incomplete: int = 0
    slows: bool = False
    slowed: list[SlowedTime] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, recording: Recording, policy: Policy) -> None:
        if recording.duration_ns is None:
            raise InputError(f"{recording.path} has no times, so no rates; give --time-column")
        if rollout := recording.rollout:
            stops, policies = rollout.stops, rollout.policies
            self.shadowed += rollout.shadow
            self.incomplete += rollout.lost_entries > 0
        else:
            recording = with_verdicts(recording, policy, self.notes)
            stops, policies = _replayed_stops(recording, policy), ((0, policy),)
        self.causes.add_events(recording, policy, stops)
        coverage = Coverage.of(recording, policies)
        self.slows |= can_slow(each for _, each in policies)
        lost = lost_share(recording, None if rollout else policy)
        if recording.odometry:
            recording = replace(recording, odometry=thinned(recording.odometry))
        whereabouts: dict[int, _Whereabouts] = {}
        for period in periods(recording, policies, coverage.watched):
            shared, by_source = self._add_period(recording, period, stops, lost)
            whereabouts.update(_whereabouts(recording, period, stops, shared, by_source))
        self.kept.append(_Kept(coverage, stops, whereabouts, (*shared, *by_source.values()), lost))

    def finish(
        self, false_stops_per_hour: float | None, needless_s_per_hour: float | None
    ) -> Fleet:
        hold_s = round(self.hold_s_by_time / max(self.total.exposure.watched_ns, 1), 6)
        stops, in_service = self._judge()
        for tally in (self.total, *self.groups.values()):
            tally.judged = stops
        by: dict[str, dict[str, Tally]] = {dimension: {} for dimension in DIMENSIONS}
        for dimension, name in sorted(self.groups):
            by[dimension][name] = self.groups[dimension, name]
        remarks = {
            "ran in shadow mode, where a stop does not hold the robot": self.shadowed,
            "lost journal entries, so stops may be missing": self.incomplete,
        }
        self.notes += [f"{n} of the rollouts {remark}" for remark, n in remarks.items() if n]
        return Fleet(
            len(self.kept),
            sum(each.coverage.robot is not None for each in self.kept),
            self.total,
            by,
            _worst(self.places, stops),
            _worst(self.regions, stops),
            tuple(self.notes),
            in_service,
            Budget.of(false_stops_per_hour, needless_s_per_hour, hold_s),
            *self.causes.finish(),
            SlowedTime.total(self.slowed) if self.slows else None,
        )

    def _add_period(
        self, recording: Recording, period: Period, stops: Sequence[Stop], lost: Weights | None
    ) -> tuple[tuple[Tally, ...], dict[str, Tally]]:
        """The tallies that all of its stops belong to, and that of each source."""
        keys = [
            ("robot", _robot(recording)),
            ("day", period.day),
            ("policy", policy_id(period.policy)),
        ]
        keys += [("tag", f"{key}={value}") for key, value in recording.tags.items()]
        shared = (self.total, *(self.groups[key] for key in keys))
        exposure = measure(period, list(recording.frames.values()), stops, recording.odometry)
        exposure.slowed_s = slowed_in(period, lost)
        self.hold_s_by_time += period.policy.hold_s * exposure.watched_ns
        for tally in shared:
            tally.exposure.add(exposure)

        by_source = {source: self.groups["source", source] for source in period.policy.sources}
        for source, tally in by_source.items():
            frames = [recording.frames[source]] if source in recording.frames else []
            own = [stop for stop in stops if stop.source == source]
            tally.exposure.add(measure(period, frames, own, recording.odometry))
            tally.exposure.slowed_s = math.nan  # A journal does not say which source slowed it.
        return shared, by_source

    def _judge(self) -> tuple[JudgedStops, StopFigures]:
        """Every stop, numbered as the tallies list them, and the figures without parked time."""
        every: list[JudgedStops] = []
        in_service, hours, clock_s, counted = [], 0.0, 0.0, 0
        for run in in_runs([each.coverage for each in self.kept]):
            members = [self.kept[index] for index in run]
            judge, own = StopJudge([m.coverage for m in members]), [m.stops for m in members]
            placed = judge.place(own)
            every.append(judge.judge(placed).later(clock_s))
            for (member, stop), label in zip(
                judge.whole(placed, own), every[-1].label, strict=True
            ):
                self._count(counted, stop, label, members[member].whereabouts[stop.start_ns])
                counted += 1
            for kept, between_ns in zip(members, judge.watched_between_ns(), strict=True):
                for tally in kept.last_tallies:
                    tally.exposure.add(Exposure(between_ns, between_ns))
            self.slowed += [judge.slowed([m.lost for m in members])] if self.slows else []
            unparked = Weights.over(judge.in_service(placed.sightings))
            in_service.append(judge.judge(placed, unparked).later(clock_s))
            hours += judge.hours(unparked)
            clock_s += judge.hours() * 3600 + LONGEST_BURST_GAP_S
        # A robot that a fault holds cannot make a false stop, so that time earns no allowance.
        figures = StopFigures(JudgedStops.joined(in_service), hours)
        figures = replace(figures, hours=round(hours - figures.fault_hours, 12))
        return JudgedStops.joined(every), figures

    def _count(self, number: int, stop: Stop, label: int, where: _Whereabouts) -> None:
        if label == Label.CLEAR:
            self.causes.add_false_stop(where.why)
        for tally in where.tallies:
            tally.add(number, stop.reason, with_odometry=where.place is not None)
        if stop.sightings and where.place:
            self.places[where.place].append(number)
        if where.region:
            self.regions[where.region].append(number)


def _robot(recording: Recording) -> str:
    return recording.rollout.robot_id if recording.rollout else UNKNOWN


def _whereabouts(
    recording: Recording,
    period: Period,
    stops: Sequence[Stop],
    shared: tuple[Tally, ...],
    by_source: Mapping[str, Tally],
) -> Iterator[tuple[int, _Whereabouts]]:
    begun = [stop for stop in stops if period.holds(max(_sighted_ns(stop), 0))]
    regions = _regions_of(recording, period.policy, [stop for stop in begun if stop.sightings])
    why = explained(recording, period.policy, begun)
    tallies = {source: (*shared, tally) for source, tally in by_source.items()}
    for stop in begun:
        at_m = place_at(recording.odometry, _sighted_ns(stop))
        place = Cell.around(_robot(recording), *at_m, PLACE_M) if at_m else None
        own = tallies.get(stop.source or "", shared)
        yield stop.start_ns, _Whereabouts(own, place, regions.get(stop), why.get(stop.start_ns))


def _replayed_stops(recording: Recording, policy: Policy) -> tuple[Stop, ...]:
    """Without the replay's own start-up, which the robot never had, unless it hides a sighting."""
    stops = replay_stops(recording, policy)
    if not stops or stops[0].reason is not Cause.STARTUP:
        return stops
    if stops[0].sightings:
        return replace(stops[0], reason=Cause.HAZARD), *stops[1:]
    return stops if stops[0].ongoing else stops[1:]


def _sighted_ns(stop: Stop) -> int:
    return stop.sightings[0][0] if stop.sightings else stop.start_ns


def _worst(cells: Mapping[Cell, list[int]], stops: JudgedStops) -> list[tuple[Cell, StopFigures]]:
    """By false stops, then by those that may be false, then by all."""

    def badness(cell: Cell) -> tuple[float, ...]:
        own = found[cell]
        return own.false_stops, own.unlabelled_stops, own.needless_s, len(cells[cell])

    found = {cell: StopFigures(stops.take(np.array(rows)), 0) for cell, rows in cells.items()}
    return [
        (cell, found[cell]) for cell in sorted(sorted(cells), key=badness, reverse=True)[:HOTSPOTS]
    ]


def _regions_of(
    recording: Recording, policy: Policy, stops: Sequence[Stop]
) -> dict[Stop, Cell | None]:
    """The centre of the box that began each stop, where there is one."""
    regions = {}
    for name in policy.sources.keys() & {stop.source for stop in stops}:
        reading = policy.sources[name].reading
        # In a stopping path, the box with the highest score need not be the one that counted.
        if reading.zone.stopping_path or not (found := recording.detections_of(reading)):
            continue
        order, scene = np.argsort(found.logged_ns, kind="stable"), Scene(reading.zone)
        logged_ns = found.logged_ns[order]
        for stop in (stop for stop in stops if stop.source == name):
            # A verdict begins its stop up to one latency budget after the frame.
            window_ns = _sighted_ns(stop) - policy.latency_budget_ns, _sighted_ns(stop) + 1
            messages = order[slice(*np.searchsorted(logged_ns, window_ns))]
            seen = (each for index in messages for each in found.of_message(index))
            if boxes := [(d.score, d.box) for d in seen if d.box and scene.counts(d)]:
                _, (left, top, right, bottom) = max(boxes)
                regions[stop] = Cell.around(name, (left + right) / 2, (top + bottom) / 2, REGION_PX)
    return regions
