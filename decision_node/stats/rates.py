"""How often the robot stops, and which of its stops were false."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from decision_node.core.decision import EPISODE_GAP_NS, SIGHTINGS
from decision_node.recording import Ints, Label, Labels, Stop


@dataclass(frozen=True)
class Rate:
    """Occurrences per unit of exposure, with an interval. NaN when there was no exposure."""

    rate: float
    low: float
    high: float


def poisson_rate(count: int, exposure: float, level: float = 0.95) -> Rate:
    """The exact two-sided interval (Garwood, 1936). Exposure is hours, kilometres or the like."""
    if exposure <= 0:
        return Rate(math.nan, math.nan, math.nan)
    tail = (1 - level) / 2
    low = float(gammaincinv(count, tail)) if count else 0.0
    high = float(gammaincinv(count + 1, 1 - tail))
    return Rate(count / exposure, low / exposure, high / exposure)


def join_spans(start_ns: Ints, end_ns: Ints, under_ns: int) -> tuple[Ints, Ints]:
    """The first and the last index of each run of sorted spans that lie under a gap apart."""
    apart = start_ns[1:] - end_ns[:-1] >= under_ns
    edge = np.ones(min(len(start_ns), 1), bool)
    first, last = np.concatenate([edge, apart]), np.concatenate([apart, edge])
    return np.flatnonzero(first), np.flatnonzero(last)


def episodes(stops: Sequence[Stop]) -> list[Stop]:
    """One recording's stops, with those under 5 s apart joined.

    An episode takes its reason from its first sighting, if it has one, so that a fault just
    before a false stop cannot hide it.
    """
    joined = []
    for first, last in zip(*join_spans(*_spans(stops), EPISODE_GAP_NS), strict=True):
        burst = stops[first : last + 1]
        leader = next((stop for stop in burst if stop.reason in SIGHTINGS), burst[0])
        unsure = any(stop.unsure for stop in burst)
        start_ns, end_ns = burst[0].start_ns, burst[-1].end_ns
        joined.append(replace(leader, start_ns=start_ns, end_ns=end_ns, unsure=unsure))
    return joined


def judge_stops(stops: Sequence[Stop], labels: Labels) -> list[Label | None]:
    """CLEAR for a false stop, HAZARD for a right one, UNLABELLED if unknown; None for a fault."""
    judged = judge_spans(*_spans(stops), labels)
    return [
        Label(label) if stop.reason in SIGHTINGS else None
        for stop, label in zip(stops, judged.tolist(), strict=True)
    ]


def judge_spans(start_ns: Ints, end_ns: Ints, labels: Labels) -> NDArray[np.int8]:
    """HAZARD for a span that touches a hazard, CLEAR for one wholly in time labelled clear."""
    begun = np.searchsorted(labels.start_ns[labels.hazard], np.maximum(end_ns, start_ns + 1))
    over = np.searchsorted(labels.end_ns[labels.hazard], start_ns, side="right")
    judged = np.full(len(start_ns), Label.UNLABELLED, np.int8)
    judged[clear_stretch(start_ns, end_ns, labels) >= 0] = Label.CLEAR
    judged[begun > over] = Label.HAZARD
    return judged


def clear_stretch(start_ns: Ints, end_ns: Ints, labels: Labels) -> Ints:
    """The number of the unbroken clear stretch that holds each span whole, or -1."""
    opens_ns, closes_ns = labels.start_ns[~labels.hazard], labels.end_ns[~labels.hazard]
    first, last = join_spans(opens_ns, closes_ns, under_ns=1)
    opened = np.searchsorted(opens_ns[first], start_ns, side="right")
    closed = np.searchsorted(closes_ns[last], np.maximum(end_ns, start_ns + 1))
    return np.where(opened > closed, closed, -1)


def _spans(stops: Sequence[Stop]) -> tuple[Ints, Ints]:
    start_ns = np.array([stop.start_ns for stop in stops], np.int64)
    return start_ns, np.array([stop.end_ns for stop in stops], np.int64)
