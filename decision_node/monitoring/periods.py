"""A recording cut wherever the day or the policy changes, and what each piece adds up to."""

from __future__ import annotations

import time
from bisect import bisect_right
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_HOUR, NS_PER_S
from decision_node.monitoring.tally import Exposure, latency_histogram
from decision_node.recording.model import Frames, Odometry, Recording, Stop
from decision_node.tuning.timeline import times

UNKNOWN = "unknown"
MOVING_M_S = 0.05
ODOMETRY_GAP_NS = 5 * NS_PER_S
"""Odometry says nothing about a time further than this from its last message."""
_NS_PER_DAY = 24 * NS_PER_HOUR


@dataclass(frozen=True)
class Period:
    start_ns: int
    end_ns: int
    day: str
    """In UTC, so that a fleet in several time zones has one calendar."""
    policy: Policy
    last: bool

    def holds(self, time_ns: int) -> bool:
        return self.start_ns <= time_ns and (time_ns < self.end_ns or self.last)


def periods(recording: Recording, policy: Policy) -> list[Period]:
    """``policy`` stands for a recording that has none of its own."""
    policies = recording.rollout.policies if recording.rollout else ((0, policy),)
    swaps_ns = [since_ns for since_ns, _ in policies]
    end_ns, wall_ns = recording.duration_ns or 0, recording.wall_start_ns
    midnights_ns = () if wall_ns is None else range(-wall_ns % _NS_PER_DAY, end_ns, _NS_PER_DAY)
    starts_ns = sorted({0, *(ns for ns in swaps_ns if 0 < ns < end_ns), *midnights_ns})
    return [
        Period(
            start_ns,
            until_ns,
            UNKNOWN if wall_ns is None else _day(wall_ns + start_ns),
            policies[bisect_right(swaps_ns, start_ns) - 1][1],
            until_ns == end_ns,
        )
        for start_ns, until_ns in zip(starts_ns, [*starts_ns[1:], end_ns], strict=True)
    ]


def measure(
    period: Period, sources: Sequence[Frames], stops: Sequence[Stop], odometry: Odometry | None
) -> Exposure:
    overlaps_ns = (
        min(stop.end_ns, period.end_ns) - max(stop.start_ns, period.start_ns) for stop in stops
    )
    exposure = Exposure(period.end_ns - period.start_ns, sum(max(ns, 0) for ns in overlaps_ns))
    for frames in sources:
        exposure.add(_frames_in(period, frames))
    if odometry:
        exposure.add(_travel_in(period, odometry))
    return exposure


def _frames_in(period: Period, frames: Frames) -> Exposure:
    arrival_ns, stamp_ns = times(frames)
    inside = (arrival_ns >= period.start_ns) & ((arrival_ns < period.end_ns) | period.last)
    latency_ns = (arrival_ns - stamp_ns)[inside & ~np.isnan(frames.score)]
    if not latency_ns.any():  # A type with no header is stamped on arrival, and has no latency.
        return Exposure(frames=int(inside.sum()))
    return Exposure(
        frames=int(inside.sum()),
        overruns=int((latency_ns > period.policy.latency_budget_ns).sum()),
        latencies_ms=latency_histogram(latency_ns),
    )


def _travel_in(period: Period, odometry: Odometry) -> Exposure:
    """From speeds, because positions jump when odometry is reset."""
    spans_ns = np.diff(np.clip(odometry.time_ns, period.start_ns, period.end_ns))
    speed_m_s = np.abs(odometry.speed_m_s[:-1])
    known = (np.diff(odometry.time_ns) <= ODOMETRY_GAP_NS) & (spans_ns > 0) & np.isfinite(speed_m_s)
    moving = known & (speed_m_s >= MOVING_M_S)
    return Exposure(
        moving_ns=int(spans_ns[moving].sum()),
        distance_m=float(spans_ns[moving] @ speed_m_s[moving]) / NS_PER_S,
    )


def _day(wall_ns: int) -> str:
    return time.strftime("%Y-%m-%d", time.gmtime(wall_ns // NS_PER_S))
