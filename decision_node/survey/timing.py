"""How often frames arrive and how old they are, on the clock that their stamps follow."""

from __future__ import annotations

import math
import statistics
from bisect import bisect_right
from collections.abc import Iterable, Sequence
from dataclasses import astuple, dataclass
from itertools import pairwise
from typing import NamedTuple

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
    repeats: int = 0
    """Messages stamped no later than an earlier one. The node takes none of them for a frame."""
    zero_stamps: bool = False


class Arrival(NamedTuple):
    received_ns: int
    clock_ns: int | None
    """The last value of ``/clock``."""
    stamp_ns: int | None


def timing_of(
    detector: Sequence[Arrival],
    counts: Sequence[Arrival] = (),
    camera: Sequence[Arrival] = (),
    clock_step_ns: float = 0,
) -> Timing:
    """``counts`` are a liveness topic's empty scenes, which fill the gaps between detections.

    They say nothing about a frame's age, unless they take their stamps from a ``camera``.
    """
    if {each.stamp_ns for each in detector or counts} == {0}:
        return Timing(_gaps(detector, counts, sim=False), None, zero_stamps=True)
    frames = _new(detector)
    empty = _new(_stamped_by(camera, counts) if camera else counts)
    repeats = len(detector) - len(frames)
    stamped = frames or empty
    if not _ages_ns(stamped, sim=False):
        return Timing(_gaps(frames, empty, sim=False), None)
    # A stamp from between two ticks of /clock lies ahead of the last one.
    for sim, ahead_ns in ((False, 0), (True, clock_step_ns)):
        ages = Spread.of(_ages_ns(stamped, sim))
        if ages and -FUTURE_TOLERANCE_NS - ahead_ns <= ages.median <= OTHER_TIME_BASE_NS:
            aged = (frames, empty) if camera else (frames,)
            latency_ms = _slowest([max(ns, 0) for ns in _ages_ns(each, sim)] for each in aged)
            return Timing(_gaps(frames, empty, sim), latency_ms, sim, repeats=repeats)
    offset_s = statistics.median(_ages_ns(stamped, sim=False)) / NS_PER_S
    return Timing(_gaps(frames, empty, sim=False), None, False, offset_s, repeats)


def _new(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Those stamped later than the last, or so much earlier that time has jumped back."""
    kept: list[Arrival] = []
    for each in arrivals:
        last_ns, stamp_ns = kept[-1].stamp_ns if kept else None, each.stamp_ns
        if last_ns is None or stamp_ns is None or not 0 <= last_ns - stamp_ns <= OTHER_TIME_BASE_NS:
            kept.append(each)
    return kept


def _stamped_by(camera: Sequence[Arrival], counts: Sequence[Arrival]) -> list[Arrival]:
    received_ns = [each.received_ns for each in camera]
    return [
        count._replace(stamp_ns=camera[seen - 1].stamp_ns)
        for count in counts
        if (seen := bisect_right(received_ns, count.received_ns))
    ]


def _time_ns(arrival: Arrival, sim: bool) -> int | None:
    return arrival.clock_ns if sim else arrival.received_ns


def _ages_ns(arrivals: Sequence[Arrival], sim: bool) -> list[int]:
    return [
        now_ns - each.stamp_ns
        for each in arrivals
        if (now_ns := _time_ns(each, sim)) is not None and each.stamp_ns is not None
    ]


def _gaps(frames: Sequence[Arrival], empty: Sequence[Arrival], sim: bool) -> Spread | None:
    """Fast counts through a long empty scene must not hide how slowly detections come."""
    times = sorted(
        (time_ns, topic)
        for topic, arrivals in enumerate((frames, empty))
        for each in arrivals
        if (time_ns := _time_ns(each, sim)) is not None
    )
    gaps_ns: tuple[list[int], ...] = ([], [])
    for (earlier_ns, _), (later_ns, topic) in pairwise(times):
        gaps_ns[topic].append(later_ns - earlier_ns)
    return _slowest(gaps_ns)


def _slowest(series_ns: Iterable[Sequence[int]]) -> Spread | None:
    spreads = [s for each in series_ns if (s := Spread.of(ns / NS_PER_MS for ns in each))]
    return Spread(*map(max, zip(*map(astuple, spreads), strict=True))) if spreads else None
