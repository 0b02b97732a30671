"""A false-stop rate from a judge's labels, corrected by the stops that people met at random.

Stops are grouped by what the judge made of them, and the sample gives each group's share of false
ones, with a Jeffreys interval. The groups' intervals, and that of the count itself, are combined
by the method of variance estimates recovery (Zou and Donner, 2008).
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import betaincinv

from decision_node.recording import Flags, Floats, Label
from decision_node.stats.rates import UNKNOWN_RATE, Rate, burst_rate, find_bursts


@dataclass(frozen=True)
class SampledStops:
    """One value for each stop with a sighting, in order. CLEAR is a false stop, HAZARD a right."""

    by_judge: NDArray[np.int8]
    by_people: NDArray[np.int8]
    """However it came to be labelled."""
    drawn: Flags
    """It began in a random stretch."""
    start_s: Floats
    end_s: Floats


def corrected_rate(stops: SampledStops, hours: float, level: float = 0.95) -> Rate:
    """Per hour. Unknown while stops lack people's labels and the sample has met none.

    Labels from outside the sample only bound a group's count, as they may have been picked for
    what they show. Where nothing says otherwise, the estimate takes a stop as false.
    """
    unlabelled = stops.by_people == Label.UNLABELLED
    if unlabelled.any() and not stops.drawn.any():
        return UNKNOWN_RATE
    first = find_bursts(stops.start_s, stops.end_s, hours)
    burst = np.searchsorted(first, np.arange(len(unlabelled)), side="right") - 1
    false = (stops.by_people == Label.CLEAR).astype(float)
    under = over = 0.0
    for label in Label:
        group = stops.by_judge == label
        if (open_ones := group & unlabelled).any():
            sample = group & stops.drawn
            known = false[group].sum()
            counts = _false_among(group.sum(), stops.by_people[sample], burst[sample], level)
            low, count, high = np.clip(counts, known, known + open_ones.sum())
            false[open_ones] = (count - known) / open_ones.sum()
            under, over = math.hypot(under, count - low), math.hypot(over, high - count)
    counted = _rate_of_count(false, burst, hours, level)
    if math.isnan(counted.rate):
        return UNKNOWN_RATE
    low = counted.rate - math.hypot(counted.rate - counted.low, under / hours)
    high = counted.rate + math.hypot(counted.high - counted.rate, over / hours)
    return Rate(counted.rate, max(low, 0.0), high)


def _false_among(
    stops: int, sample: NDArray[np.int8], burst: NDArray[np.intp], level: float
) -> Floats:
    """The low end, the estimate and the high end of a group's count of false stops."""
    if not len(sample):
        return np.array([0.0, stops, stops])
    # One ghost fools the judge, or does not, for a whole burst: that is one trial and not many.
    trials = len(sample) ** 2 / (np.bincount(burst) ** 2).sum()
    least, share = np.mean(sample == Label.CLEAR), np.mean(sample != Label.HAZARD)

    def quantile(seen: float, tail: float) -> float:
        return float(betaincinv(trials * seen + 0.5, trials * (1 - seen) + 0.5, tail))

    low = quantile(least, (1 - level) / 2) if least > 0 else 0.0
    high = quantile(share, (1 + level) / 2) if share < 1 else 1.0
    # The finite-population correction: the stops that were drawn are known.
    unknown = math.sqrt(stops * (stops - len(sample)))
    counts: Floats = stops * share + unknown * (np.array([low, share, high]) - share)
    return counts


def _rate_of_count(false: Floats, burst: NDArray[np.intp], hours: float, level: float) -> Rate:
    """The interval that the count would have if it were exact. ``false`` is each stop's chance."""
    expected = np.bincount(burst, false).astype(float)
    if np.isin(false, (0, 1)).all():
        return burst_rate(expected[expected > 0], hours, level=level)
    # A burst of 10 with a chance of 0.1 is not one false stop, but none or 10.
    size = expected @ np.bincount(burst, false > 0) / expected.sum()
    bursts = max(int(expected.sum() / size), 1)
    return burst_rate(np.full(bursts, expected.sum() / bursts), hours, size, level)
