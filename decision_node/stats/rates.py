"""Rates of false stops and of needless time, their intervals, and a budget for both."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass, fields, replace
from enum import Enum
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.special import gammaincinv

from decision_node.recording import Flags, Floats, Ints, Label

NO_SIGHTING = -2
"""Beside the values of ``Label``: a stop for a fault alone, which is neither right nor false."""

SHORTEST_BURST_GAP_S, LONGEST_BURST_GAP_S = 10.0, 60.0
LONGEST_BURST_S = 600.0
ENOUGH_BURSTS = 10
"""With fewer, their sizes say too little about those to come."""
SLACK_PER_STOP_S = 5.0
"""What a budget allows each false stop beyond the hold."""
_LEAST_EXPOSURE = 1e-6
"""In hours or kilometres. A single frame has less, and measures no rate."""


@dataclass(frozen=True)
class Rate:
    """An amount per unit of exposure, with an interval. NaN when nothing measured it."""

    rate: float
    low: float
    high: float


UNKNOWN_RATE = Rate(math.nan, math.nan, math.nan)


def burst_rate(sizes: Floats, exposure: float, unit: float = 1.0, level: float = 0.95) -> Rate:
    """The rate of something that comes in independent bursts of these sizes.

    It is the gamma interval of Fay and Feuer (1997), whose upper end allows for one more burst as
    large as the largest, or of one ``unit``. For bursts of one it is the exact Poisson interval.
    """
    if exposure < _LEAST_EXPOSURE:
        return UNKNOWN_RATE

    def quantile(share: float, mean: float, variance: float) -> float:
        return float(gammaincinv(mean**2 / variance, share)) * variance / mean if mean else 0.0

    total, variance = float(sizes.sum()), float(sizes @ sizes)
    largest, tail = float(sizes.max(initial=unit)), (1 - level) / 2
    high = quantile(1 - tail, total + largest, variance + largest**2)
    return Rate(total / exposure, quantile(tail, total, variance) / exposure, high / exposure)


def find_bursts(start_s: Floats, end_s: Floats, hours: float) -> Ints:
    """The first of each burst, among stops in order. Bursts serve the interval, never a count.

    Stops belong together when they lie within a quarter of the mean wait between stops.
    """
    mean_wait_s = hours * 3600 / max(len(start_s), 1)
    gap_s = min(max(mean_wait_s / 4, SHORTEST_BURST_GAP_S), LONGEST_BURST_GAP_S)
    opens = start_s - np.append(-np.inf, end_s[:-1]) >= gap_s
    part = (start_s - start_s[opens][np.cumsum(opens) - 1]) // LONGEST_BURST_S
    return np.flatnonzero(opens | (np.diff(part, prepend=0) != 0))


@dataclass(frozen=True)
class JudgedStops:
    """One value for each stop, in order."""

    label: NDArray[np.int8]
    """CLEAR for a false stop, HAZARD for a right one, UNLABELLED, or ``NO_SIGHTING``."""
    weight: Floats
    needless_s: Floats
    """Already weighted, like the next."""
    unlabelled_s: Floats
    """What would be needless too, if unlabelled time were clear."""
    fault_s: Floats
    """With good frames and no sighting."""
    start_s: Floats
    """On a clock that runs only while good frames arrive."""
    end_s: Floats

    @classmethod
    def joined(cls, parts: Sequence[JudgedStops]) -> JudgedStops:
        columns = ([getattr(part, f.name) for part in parts] for f in fields(cls))
        return cls(*(np.concatenate([np.empty(0, np.int8), *each]) for each in columns))

    def take(self, kept: Flags | Ints) -> JudgedStops:
        return JudgedStops(*(column[kept] for column in vars(self).values()))

    def later(self, by_s: float) -> JudgedStops:
        return replace(self, start_s=self.start_s + by_s, end_s=self.end_s + by_s)

    def weight_of(self, *labels: int) -> Floats:
        weight: Floats = self.weight * np.isin(self.label, labels)
        return weight


@dataclass(frozen=True)
class Rates:
    """Per hour, per moving hour or per kilometre."""

    stops: Rate
    false_stops: Rate
    upper_bound: Rate
    """False stops, if every unlabelled stop were false."""


@dataclass(frozen=True)
class StopFigures:
    """What some stops add up to, in so many hours of good frames."""

    stops: JudgedStops
    hours: float

    def count(self, label: int) -> float:
        """A whole number, unless labels were drawn at random and it is an estimate."""
        total = float(self.stops.weight_of(label).sum())
        return int(total) if total.is_integer() else total

    @property
    def false_stops(self) -> float:
        return self.count(Label.CLEAR)

    @property
    def unlabelled_stops(self) -> float:
        return self.count(Label.UNLABELLED)

    @property
    def needless_s(self) -> float:
        return round(float(self.stops.needless_s.sum()), 6)

    @property
    def unlabelled_s(self) -> float:
        return round(float(self.stops.unlabelled_s.sum()), 6)

    @property
    def measured(self) -> bool:
        """False when no stop is known to be false, but only because most have no label."""
        return bool(self.false_stops) or self.unlabelled_stops <= self.count(Label.HAZARD)

    @property
    def bursts(self) -> int:
        return len(self._sizes(self.stops.weight_of(Label.CLEAR)))

    @property
    def fault_hours(self) -> float:
        """With good frames, and stopped all the same with nothing sighted."""
        return float(self.stops.fault_s.sum()) / 3600

    def rates(self, exposure: float) -> Rates:
        stops = self.stops
        false, upper = stops.weight_of(Label.CLEAR), stops.weight_of(Label.CLEAR, Label.UNLABELLED)
        sizes = map(self._sizes, (stops.weight, false, upper))
        rates = [burst_rate(each, exposure, self._unseen_weight) for each in sizes]
        return Rates(rates[0], rates[1] if self.measured else UNKNOWN_RATE, rates[2])

    @property
    def per_hour(self) -> Rates:
        return self.rates(self.hours)

    @property
    def needless_s_per_hour(self) -> Rate:
        if not (self.measured or self.needless_s):
            return UNKNOWN_RATE
        return burst_rate(
            self._sizes(self.stops.needless_s), self.hours, SLACK_PER_STOP_S * self._unseen_weight
        )

    def summary(self) -> dict[str, Any]:
        """The figures as every command's ``--json`` prints them."""
        rates = self.per_hour
        return {
            "hours": self.hours,
            "false_stops": self.false_stops,
            "needless_s": self.needless_s,
            "unlabelled_stops": self.unlabelled_stops,
            "unlabelled_s": self.unlabelled_s,
            "false_stop_bursts": self.bursts,
            "false_stops_per_hour": asdict(rates.false_stops),
            "upper_bound_per_hour": asdict(rates.upper_bound),
            "needless_s_per_hour": asdict(self.needless_s_per_hour),
        }

    @property
    def _unseen_weight(self) -> float:
        """How many stops one more false one could stand for."""
        return float(self.stops.weight.max(initial=1))

    def _sizes(self, amount: Floats) -> Floats:
        some = self.stops.take(amount > 0)
        return np.add.reduceat(
            amount[amount > 0], find_bursts(some.start_s, some.end_s, self.hours)
        )


NO_STOP_SUMMARY = dict.fromkeys(StopFigures(JudgedStops.joined([]), 0).summary())
"""For a table with no times, which has no stops."""


class BudgetVerdict(str, Enum):
    EXCEEDED = "exceeded"
    MET = "met"
    UNDECIDED = "undecided"


@dataclass(frozen=True)
class Budget:
    """A robot that never moves has no false stop, so a limit on them also limits needless time."""

    false_stops_per_hour: float | None
    needless_s_per_hour: float

    @classmethod
    def of(
        cls, false_stops: float | None, needless_s: float | None, hold_s: float
    ) -> Budget | None:
        if needless_s is not None:
            return cls(false_stops, needless_s)
        if false_stops is None:
            return None
        return cls(false_stops, false_stops * (hold_s + SLACK_PER_STOP_S))

    def verdicts(self, figures: StopFigures) -> dict[str, BudgetVerdict]:
        """For each limit, by its key. Only labels can exceed one; it is met without their help."""
        hours, rates, allowed = figures.hours, figures.per_hour, self.needless_s_per_hour
        found = {}
        if (most := self.false_stops_per_hour) is not None:
            found["false_stops"] = _verdict(
                rates.false_stops.low > most, rates.upper_bound.high <= most
            )
        # One stop decides nothing in a few minutes of data, unless it spends an hour's allowance.
        spent = figures.needless_s > allowed * max(hours, 1)
        enough = hours >= 1 or (hours > 0 and most is not None)
        found["needless_s"] = _verdict(
            spent or figures.needless_s_per_hour.low > allowed,
            enough and figures.needless_s + figures.unlabelled_s <= allowed * hours,
        )
        return found

    def holds_at_worst(self, figures: StopFigures) -> bool:
        """Tuning's ceiling: the rates as counted, with every unlabelled stop false and needless."""
        stops, most = figures.false_stops + figures.unlabelled_stops, self.false_stops_per_hour
        seconds = figures.needless_s + figures.unlabelled_s
        few = most is None or stops <= most * figures.hours
        return few and seconds <= self.needless_s_per_hour * figures.hours

    def verdict(self, figures: StopFigures) -> BudgetVerdict:
        found = set(self.verdicts(figures).values())
        return _verdict(BudgetVerdict.EXCEEDED in found, found == {BudgetVerdict.MET})


def _verdict(exceeded: bool, met: bool) -> BudgetVerdict:
    if exceeded:
        return BudgetVerdict.EXCEEDED
    return BudgetVerdict.MET if met else BudgetVerdict.UNDECIDED
