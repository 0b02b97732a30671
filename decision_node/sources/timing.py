"""How often frames arrive and how old they are, on the clock that their stamps follow."""

from __future__ import annotations

import math
import statistics
from array import array
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from decision_node.core.machine import FUTURE_TOLERANCE_NS, OTHER_TIME_BASE_NS
from decision_node.core.units import NS_PER_MS, NS_PER_S


@dataclass(frozen=True)
class Spread:
    median: float
    p99: float
    worst: float

    @classmethod
    def of(cls, values: Iterable[float]) -> Spread | None:
        ordered = sorted(values)
        if not ordered:
            return None
        return cls(*(ordered[math.ceil(share * len(ordered)) - 1] for share in (0.5, 0.99, 1)))


@dataclass(frozen=True)
class Timing:
    gap_ms: Spread | None
    """Between one frame and the next."""
    latency_ms: Spread | None
    """None for a type with no stamp, and for stamps in another time base."""
    sim_time: bool = False
    """The stamps follow ``/clock``, and so do both spreads."""
    clock_offset_s: float | None = None
    """How far stamps in another time base lie behind the arrivals."""


class Arrivals:
    """One topic's frames, on the receiver's clock and on the last value of ``/clock``."""

    def __init__(self) -> None:
        self.times_ns = {sim: array("q") for sim in (False, True)}
        self.ages_ns = {sim: array("d") for sim in (False, True)}

    def add(self, arrival_ns: int, clock_ns: int | None, stamp_ns: int | None) -> None:
        for sim, now_ns in ((False, arrival_ns), (True, clock_ns)):
            if now_ns is not None:
                self.times_ns[sim].append(now_ns)
                if stamp_ns is not None:
                    self.ages_ns[sim].append(now_ns - stamp_ns)


def timing_of(detector: Arrivals, liveness: Arrivals | None) -> Timing:
    """Empty frames from a liveness topic fill gaps, but say nothing about a detection's age."""
    topics = [detector, liveness] if liveness else [detector]
    stamped = next((topic for topic in topics if topic.ages_ns[False]), None)
    if not stamped:
        return Timing(_gaps(topics, sim=False), None)
    for sim in (False, True):
        ages = Spread.of(stamped.ages_ns[sim])
        if ages and -FUTURE_TOLERANCE_NS <= ages.median <= OTHER_TIME_BASE_NS:
            latency_ms = Spread.of(age_ns / NS_PER_MS for age_ns in detector.ages_ns[sim])
            return Timing(_gaps(topics, sim), latency_ms, sim)
    offset_s = statistics.median(stamped.ages_ns[False]) / NS_PER_S
    return Timing(_gaps(topics, sim=False), None, clock_offset_s=offset_s)


def _gaps(topics: Sequence[Arrivals], sim: bool) -> Spread | None:
    times_ns = sorted(time_ns for topic in topics for time_ns in topic.times_ns[sim])
    return Spread.of((later - earlier) / NS_PER_MS for earlier, later in pairwise(times_ns))
