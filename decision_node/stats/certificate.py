"""The highest threshold that keeps a promise about events not yet seen.

An event's critical score is the highest threshold that catches it. Among n independent ones,
the number below the true (1 - floor) quantile is binomial, whatever their distribution, so an
order statistic bounds that quantile (Wilks, 1941). The betting tests bound it likewise, because
a lower threshold never misses more.
"""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np
from scipy.special import bdtr, betaincinv

from decision_node.recording import Flags, Floats, Ints
from decision_node.stats.betting import averages_support, growing_supports, highest_floor

_MOST_UNITS = 2**31 - 1


@dataclass(frozen=True)
class Certificate:
    """What ``units`` independent events, recordings or rows allow."""

    units: int
    needed: int | None
    """The fewest units that can support the floor, if every further one is caught; None when no
    number can."""
    uncatchable: int
    """Units that no threshold catches. Of recordings, those with such an event."""
    options: int
    """The number of searches among which the risk is divided."""
    allowed_misses: int | None
    """None when there are too few units. Over recordings' averages, it counts events."""
    cap: float
    """No threshold up to this one breaks the promise; 0 when there is none."""
    recall_lower_bound: float | None
    supported_recall: float
    """The highest floor that these units could certify."""
    needed_at_this_rate: int | None = None
    """The units needed if further ones are missed as often as these; None when no number would
    do, or the certificate is granted."""
    best_recall: float | None = None
    """The share that the lowest threshold catches; None with no units."""
    critical: tuple[float, ...] = field(default=(), repr=False)
    """Each event's critical score, where events are the units."""

    @property
    def granted(self) -> bool:
        return self.cap > 0

    def summary(self) -> dict[str, Any]:
        """The figures as ``--json`` prints them."""
        return {each.name: getattr(self, each.name) for each in fields(self) if each.repr}


def certify(
    critical: Floats, floor: float, level: float, options: int = 1, growing: bool = False
) -> Certificate:
    """Bound the threshold so that recall is at least ``floor``, with confidence ``level``.

    With ``growing`` that holds for all the calls on ever more data together. Only the floor is
    tested in all of them, so the bound is the floor itself.
    """
    units, risk = len(critical), (1 - level) / options
    uncatchable = int(np.count_nonzero(critical <= 0))
    misses = allowed_misses(units, floor, risk, growing)
    cap, bound, at_this_rate = 0.0, None, None
    if misses is not None and misses >= uncatchable:
        cap = float(np.partition(critical, misses)[misses])
        bound = floor if growing else recall_lower_bound(units, misses, risk)
    else:
        at_this_rate = _needed_at_rate(units, uncatchable, floor, risk, growing)
    return Certificate(
        units=units,
        needed=units_needed(floor, risk, uncatchable, growing),
        uncatchable=uncatchable,
        options=options,
        allowed_misses=misses,
        cap=cap,
        recall_lower_bound=bound,
        supported_recall=recall_lower_bound(units, uncatchable, risk, growing),
        needed_at_this_rate=at_this_rate,
        best_recall=1 - uncatchable / units if units else None,
    )


def certify_averages(
    critical: Floats,
    recording: Ints,
    floor: float,
    level: float,
    options: int = 1,
    growing: bool = False,
) -> Certificate:
    """The same for the share of its events that a recording catches, averaged over recordings."""
    risk = (1 - level) / options
    names, recording = np.unique(recording, return_inverse=True)

    def fails(threshold: float) -> bool:
        missed = missed_shares(critical < threshold, recording)
        return not averages_support(missed, np.ones(len(names)), floor, risk, growing)

    thresholds = np.unique(critical[critical > 0])
    passing = bisect_left(thresholds, True, key=fails)
    cap = float(thresholds[passing - 1]) if passing else 0.0

    at_best = missed_shares(critical <= 0, recording)
    missed, count = np.unique(at_best[at_best > 0], return_counts=True)
    units, flawed = len(names), int(count.sum())

    def enough(total: int, scale: float = 1) -> bool:
        """With ``scale`` times the recordings that have a miss, and none in the rest."""
        recordings = np.append(count * scale, total - flawed * scale)
        return averages_support(np.append(missed, 0), recordings, floor, risk, growing)

    at_this_rate = None if cap else _first(lambda n: enough(n, n / max(units, 1)), units + 1)
    return Certificate(
        units=units,
        needed=_first(enough, max(flawed, 1)),
        uncatchable=flawed,
        options=options,
        allowed_misses=int(np.count_nonzero(critical < cap)) if cap else None,
        cap=cap,
        recall_lower_bound=floor if cap else None,
        supported_recall=averages_lower_bound(at_best, risk, growing),
        needed_at_this_rate=at_this_rate,
        best_recall=1 - float(at_best.mean()) if units else None,
    )


def missed_shares(missed: Flags, recording: Ints) -> Floats:
    """The share of its events that each recording missed, for those that have any."""
    events = np.bincount(recording)
    shares: Floats = np.bincount(recording, missed)[events > 0] / events[events > 0]
    return shares


def supports(units: int, misses: int, floor: float, risk: float, growing: bool = False) -> bool:
    """For one look at the data, whether BinomCDF(misses; units, 1 - floor) <= risk."""
    if growing:
        return growing_supports(units, misses, floor, risk)
    return bool(bdtr(misses, units, 1 - floor) <= risk)


def allowed_misses(units: int, floor: float, risk: float, growing: bool = False) -> int | None:
    """The most misses with which the units support ``floor``, if they do with none."""
    passing = bisect_left(
        range(units), True, key=lambda k: not supports(units, k, floor, risk, growing)
    )
    return passing - 1 if passing else None


def units_needed(floor: float, risk: float, misses: int = 0, growing: bool = False) -> int | None:
    """The fewest units that support ``floor`` with this many misses: 59 for 0.95 with none."""
    return _first(lambda units: supports(units, misses, floor, risk, growing), misses + 1)


def recall_lower_bound(units: int, misses: int, risk: float, growing: bool = False) -> float:
    """The one-sided bound on ``units - misses`` of ``units``; for one look, Clopper-Pearson's."""
    if units <= misses:
        return 0.0
    if growing:
        return highest_floor(lambda floor: growing_supports(units, misses, floor, risk))
    return float(betaincinv(units - misses, misses + 1, risk))


def averages_lower_bound(missed: Floats, risk: float, growing: bool = False) -> float:
    """The one-sided bound on the mean share caught, from each recording's share missed."""
    shares, count = np.unique(missed, return_counts=True)
    recordings = count.astype(float)
    return highest_floor(lambda floor: averages_support(shares, recordings, floor, risk, growing))


def _needed_at_rate(
    units: int, misses: int, floor: float, risk: float, growing: bool
) -> int | None:
    """The fewest units that support ``floor`` when misses keep their rate, rounded up."""
    if not misses:
        return units_needed(floor, risk, 0, growing)
    in_the_end = _first(
        lambda k: supports(k * units // misses, k, floor, risk, growing),
        least=misses,
        most=_MOST_UNITS * misses // units,
    )
    return in_the_end and units_needed(floor, risk, in_the_end, growing)


def _first(passes: Callable[[int], bool], least: int, most: int = _MOST_UNITS) -> int | None:
    """The lowest number that passes a test which larger numbers pass too.

    It doubles before it halves, because the betting tests underflow on billions of units.
    """
    low = high = least
    while not passes(high):
        if high >= most:
            return None
        low, high = high + 1, min(2 * high, most)
    return low + bisect_left(range(low, high), True, key=passes)
