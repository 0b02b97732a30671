"""Simulated false stops that come singly or in bursts, at a known true rate."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from decision_node.recording import Ints, Label
from decision_node.stats.rates import JudgedStops, StopFigures, burst_rate

STOP_S = 0.6
"""Each lasts this long, and then for an exponential time with the same mean."""


@dataclass(frozen=True)
class Case:
    bursts: float
    """Expected in all the hours; their starts are a Poisson process."""
    mean_size: float = 1.0
    sizes: Callable[[np.random.Generator, int], Ints] = lambda _, count: np.ones(count, np.int64)
    mean_wait_s: float = 3.0
    """Between the stops of a burst."""
    hours: float = 10.0


def _geometric(bursts: float, mean: float, **more: float) -> Case:
    return Case(bursts, mean, lambda random, count: random.geometric(1 / mean, count), **more)


CASES = {
    "3 single stops": Case(3),
    "30 single stops": Case(30),
    "1,000 single stops": Case(1000),
    "10 bursts of 5 on average": _geometric(10, 5),
    "10 bursts of 20 on average": _geometric(10, 20),
    "10 bursts of 5, 15 s apart": _geometric(10, 5, mean_wait_s=15),
    "30 bursts of 5 in one hour": _geometric(30, 5, hours=1),
    "300 bursts of 5": _geometric(300, 5),
}
RARE_GIANTS = Case(10, 3.45, lambda random, count: np.where(random.random(count) < 0.05, 50, 1))
"""One burst in 20 has 50 stops. Data that holds none of those cannot show them."""


@dataclass(frozen=True)
class Coverage:
    """The shares of trials in which each 95% interval held the true rate."""

    false_stops: float
    needless_s: float
    poisson: float
    """Of the interval that takes every stop to be independent."""


def coverage(case: Case, trials: int) -> Coverage:
    random, true_rate, covered = (
        np.random.default_rng(0),
        case.bursts * case.mean_size / case.hours,
        [],
    )
    for _ in range(trials):
        figures = StopFigures(_draw(random, case), case.hours)
        plain = burst_rate(figures.stops.weight, case.hours)
        rates = figures.per_hour.false_stops, figures.needless_s_per_hour, plain
        truths = true_rate, true_rate * 2 * STOP_S, true_rate
        covered.append([r.low <= truth <= r.high for r, truth in zip(rates, truths, strict=True)])
    return Coverage(*np.mean(covered, axis=0).tolist())


def _draw(random: np.random.Generator, case: Case) -> JudgedStops:
    sizes = case.sizes(random, int(random.poisson(case.bursts)))
    count, burst = int(sizes.sum()), np.repeat(np.arange(len(sizes)), sizes)
    length_s = STOP_S + random.exponential(STOP_S, count)
    elapsed_s = np.cumsum(length_s + random.exponential(case.mean_wait_s, count))
    since_s = elapsed_s - elapsed_s[np.searchsorted(burst, burst)]
    start_s = np.sort(random.uniform(0, case.hours * 3600, len(sizes))[burst] + since_s)
    label = np.full(count, Label.CLEAR, np.int8)
    return JudgedStops(
        label, np.ones(count), length_s, *np.zeros((2, count)), start_s, start_s + length_s
    )
