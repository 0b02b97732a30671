"""What adds up over recordings: time, frames, travel and stops, and the rates that follow."""

from __future__ import annotations

import math
import time
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_HOUR, NS_PER_MS, NS_PER_S, to_ns
from decision_node.health.status import Latency
from decision_node.recording import Frames, Ints, Odometry, Recording, Stop
from decision_node.stats.coverage import MOVING_M_S, ODOMETRY_GAP_NS
from decision_node.stats.rates import JudgedStops, Rates, StopFigures
from decision_node.stats.spans import Spans, Weights
from decision_node.stats.timeline import times

UNKNOWN = "unknown"
ODOMETRY_PERIOD_NS = 200 * NS_PER_MS
_NS_PER_DAY = 24 * NS_PER_HOUR


@dataclass
class Exposure:
    """A stretch of recorded time, and what ran in it. Every field adds up."""

    recorded_ns: int = 0
    watched_ns: int = 0
    """With good frames. Moving time and distance are counted only there."""
    stopped_ns: int = 0
    watched_stopped_s: float = 0.0
    moving_ns: int = 0
    distance_m: float = 0.0
    frames: int = 0
    overruns: int = 0
    latencies_ms: Counter[float] = field(default_factory=Counter)
    slowed_s: float = 0.0
    """NaN if that of any part is unknown."""

    def add(self, other: Exposure) -> None:
        for name in (each.name for each in fields(self) if each.name != "latencies_ms"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.latencies_ms.update(other.latencies_ms)

    @property
    def stopped_share(self) -> float:
        """Of the time with good frames, which a clock step does not swamp."""
        return self.watched_stopped_s * NS_PER_S / self.watched_ns

    @property
    def latency(self) -> Latency | None:
        if not self.latencies_ms:
            return None
        values_ms, counts = np.array(sorted(self.latencies_ms.items())).T
        ranks = np.searchsorted(np.cumsum(counts), np.array([0.5, 0.95, 0.99]) * counts.sum())
        return Latency(*values_ms[ranks].tolist())


@dataclass
class Tally:
    """The fleet, or one robot, tag, day, source or policy."""

    exposure: Exposure = field(default_factory=Exposure)
    by_reason: Counter[Cause] = field(default_factory=Counter)
    judged: JudgedStops = field(default_factory=lambda: JudgedStops.joined([]))
    """The whole fleet's stops, of which the next two list some."""
    own: list[int] = field(default_factory=list)
    with_odometry: list[int] = field(default_factory=list)
    """Only these can be set against moving time and distance."""

    def add(self, number: int, reason: Cause, with_odometry: bool) -> None:
        self.by_reason[reason] += 1
        self.own.append(number)
        if with_odometry:
            self.with_odometry.append(number)

    @cached_property
    def stops(self) -> StopFigures:
        return self._figures(self.own)

    @property
    def hours(self) -> float:
        return self.exposure.watched_ns / NS_PER_HOUR

    @property
    def moving_hours(self) -> float:
        return self.exposure.moving_ns / NS_PER_HOUR

    @property
    def km(self) -> float:
        return self.exposure.distance_m / 1000

    @property
    def per_moving_hour(self) -> Rates:
        return self._figures(self.with_odometry).rates(self.moving_hours)

    @property
    def per_km(self) -> Rates:
        return self._figures(self.with_odometry).rates(self.km)

    def _figures(self, numbers: list[int]) -> StopFigures:
        return StopFigures(self.judged.take(np.array(numbers, np.int64)), self.hours)


@dataclass(frozen=True)
class Period:
    """A stretch of one recording with one day and one policy."""

    start_ns: int
    end_ns: int
    day: str
    """In UTC, so that a fleet in several time zones has one calendar."""
    policy: Policy
    last: bool
    watched: Spans

    def holds(self, time_ns: int) -> bool:
        return self.start_ns <= time_ns and (time_ns < self.end_ns or self.last)


def periods(
    recording: Recording, policies: Sequence[tuple[int, Policy]], watched: Spans
) -> list[Period]:
    """Days with no good frame are not told apart: a clock step can span decades."""
    swaps_ns = [since_ns for since_ns, _ in policies]
    end_ns, wall_ns = recording.duration_ns or 0, recording.wall_start_ns
    midnights_ns: list[int] = []
    for from_ns, until_ns in zip(watched.start_ns.tolist(), watched.end_ns.tolist(), strict=True):
        if wall_ns is not None:
            first_ns = from_ns - (wall_ns + from_ns) % _NS_PER_DAY
            days = range(first_ns, min(until_ns + _NS_PER_DAY, end_ns), _NS_PER_DAY)
            midnights_ns += (ns for ns in days if ns > 0)
    starts_ns = sorted({0, *(ns for ns in swaps_ns if 0 < ns < end_ns), *midnights_ns})
    return [
        Period(
            start_ns,
            until_ns,
            UNKNOWN if wall_ns is None else _day(wall_ns + start_ns),
            policies[bisect_right(swaps_ns, start_ns) - 1][1],
            until_ns == end_ns,
            watched.clip(start_ns, until_ns),
        )
        for start_ns, until_ns in zip(starts_ns, [*starts_ns[1:], end_ns], strict=True)
    ]


def measure(
    period: Period, sources: Sequence[Frames], stops: Sequence[Stop], odometry: Odometry | None
) -> Exposure:
    stopped = Spans.of((stop.start_ns, stop.end_ns) for stop in stops)
    stopped = stopped.clip(period.start_ns, period.end_ns)
    exposure = Exposure(
        recorded_ns=period.end_ns - period.start_ns,
        watched_ns=int(period.watched.length_ns.sum()),
        stopped_ns=int(stopped.length_ns.sum()),
        watched_stopped_s=float(Weights.over(period.watched).seconds(stopped).sum()),
    )
    for frames in sources:
        exposure.add(_frames_in(period, frames))
    if odometry:
        exposure.add(_travel_in(period, odometry))
    return exposure


def slowed_in(period: Period, lost: Weights | None) -> float:
    """From the recording's ``lost_share``."""
    if lost is None:
        return math.nan
    return float(lost.seconds(Spans.of([(period.start_ns, period.end_ns)]))[0])


def _frames_in(period: Period, frames: Frames) -> Exposure:
    arrival_ns, stamp_ns = times(frames)
    inside = (arrival_ns >= period.start_ns) & ((arrival_ns < period.end_ns) | period.last)
    latency_ns = (arrival_ns - stamp_ns)[inside & ~np.isnan(frames.score)]
    exposure = Exposure(frames=int(inside.sum()))
    if latency_ns.any():  # A type with no header is stamped on arrival, and has no latency.
        exposure.overruns = int((latency_ns > period.policy.latency_budget_ns).sum())
        exposure.latencies_ms = _latency_histogram(latency_ns)
    return exposure


def _travel_in(period: Period, odometry: Odometry) -> Exposure:
    """From speeds, because positions jump when odometry is reset."""
    waits = Spans(odometry.time_ns[:-1], odometry.time_ns[1:])
    seconds = Weights.over(period.watched).seconds(waits)
    speed_m_s = np.hypot(odometry.ahead_m_s, odometry.sideways_m_s)[:-1]
    known = (waits.length_ns <= ODOMETRY_GAP_NS) & (seconds > 0) & np.isfinite(speed_m_s)
    moving = known & (speed_m_s >= MOVING_M_S)
    return Exposure(
        moving_ns=to_ns(float(seconds[moving].sum())),
        distance_m=float(seconds[moving] @ speed_m_s[moving]),
    )


def _latency_histogram(latency_ns: Ints) -> Counter[float]:
    """Milliseconds to three significant digits, so that its size does not grow with a fleet's."""
    step_ns = 10 ** np.floor(np.log10(np.maximum(np.abs(latency_ns), 100_000)) - 2)
    values_ns, counts = np.unique(np.round(latency_ns / step_ns) * step_ns, return_counts=True)
    return Counter(dict(zip((values_ns / NS_PER_MS).tolist(), counts.tolist(), strict=True)))


def thinned(odometry: Odometry) -> Odometry:
    """One message in each ``ODOMETRY_PERIOD_NS``, so that figures do not depend on its rate."""
    after = np.searchsorted(odometry.time_ns, odometry.time_ns + ODOMETRY_PERIOD_NS).tolist()
    kept = [0]
    while after[kept[-1]] < len(after):
        kept.append(after[kept[-1]])
    return Odometry(*(column[kept] for column in vars(odometry).values()))


def _day(wall_ns: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(wall_ns // NS_PER_S))
