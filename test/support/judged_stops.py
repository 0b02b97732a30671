"""Simulated stops at a known false-stop rate, a judge who errs, and people who check a sample."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from decision_node.recording import Label
from decision_node.stats.corrected_rate import SampledStops, corrected_rate

STRETCH_S = 10


@dataclass(frozen=True)
class Case:
    """Bursts begin as a Poisson process. Each is false or right, and judged, as a whole."""

    false_bursts: float = 100
    right_bursts: float = 100
    mean_size: float = 1
    sees_ghosts: float = 0.25
    """The share of false bursts that the judge calls right."""
    misses: float = 0.05
    unsure: float = 0.05
    drawn: float = 0.2
    """The share of all time in random stretches."""
    checked: float = 0
    """The share of the stops that the judge calls false which people label too."""
    marked: float = 0
    """The share of false stops that an operator marks."""
    hours: float = 10


CASES = {
    "200 stops, 20% of time drawn": Case(),
    "200 stops, 3% drawn": Case(drawn=0.03),
    "200 stops, 90% drawn": Case(drawn=0.9),
    "2,000 stops, 5% drawn": Case(1000, 1000, drawn=0.05),
    "20 stops": Case(10, 10),
    "5 false stops in 500": Case(5, 495, misses=0.02),
    "a judge who is never wrong": Case(sees_ghosts=0, misses=0, unsure=0),
    "a judge who guesses": Case(sees_ghosts=0.5, misses=0.5),
    "a judge fooled by 60% of ghosts": Case(sees_ghosts=0.6, misses=0.02),
    "disagreements all reviewed": Case(drawn=0.05, checked=1),
    "half of false stops marked": Case(marked=0.5),
    "60 bursts of 5 on average": Case(30, 30, mean_size=5),
    "600 bursts of 5, 5% drawn": Case(300, 300, mean_size=5, drawn=0.05, hours=100),
}


@dataclass(frozen=True)
class Coverage:
    """Over the trials that gave a rate."""

    covered: float
    judge_alone: float
    """With the judge's count taken as exact."""
    width: float
    """The median, as a share of the true rate."""


def simulate(case: Case, random: np.random.Generator) -> SampledStops:
    bursts = random.poisson(case.false_bursts + case.right_bursts)
    false = random.random(bursts) < case.false_bursts / (case.false_bursts + case.right_bursts)
    wrong = random.random(bursts) < np.where(false, case.sees_ghosts, case.misses)
    said = np.where(random.random(bursts) < case.unsure, Label.UNLABELLED, false == wrong)
    burst = np.repeat(np.arange(bursts), random.geometric(1 / case.mean_size, bursts))
    elapsed_s = np.cumsum(1 + random.exponential(3, len(burst)))
    into_s = elapsed_s - elapsed_s[np.searchsorted(burst, burst)]
    start_s = random.uniform(0, case.hours * 3600, bursts)[burst] + into_s
    order = np.argsort(start_s)
    start_s, false, said = start_s[order], false[burst][order], said[burst][order]
    end_s = start_s + random.uniform(0.5, 1, len(burst))

    stretches = random.random(int(end_s.max(initial=0) // STRETCH_S) + 1) < case.drawn
    drawn, end_drawn = (stretches[(each // STRETCH_S).astype(int)] for each in (start_s, end_s))
    # A false stop is known only when all of it is labelled; any hazard makes a right one.
    known = drawn & (end_drawn | ~false)
    known |= (said == Label.CLEAR) & (random.random(len(burst)) < case.checked)
    known |= false & (random.random(len(burst)) < case.marked)
    people = np.where(known, ~false, Label.UNLABELLED)
    return SampledStops(said.astype(np.int8), people.astype(np.int8), drawn, start_s, end_s)


def coverage(case: Case, trials: int) -> Coverage:
    random = np.random.default_rng(0)
    truth = case.false_bursts * case.mean_size / case.hours
    found = []
    for _ in range(trials):
        stops = simulate(case, random)
        if not np.isnan((rate := corrected_rate(stops, case.hours)).rate):
            trusted = np.where(stops.by_judge == Label.CLEAR, Label.CLEAR, Label.HAZARD)
            alone = SampledStops(trusted, trusted, stops.drawn, stops.start_s, stops.end_s)
            covered = (r.low <= truth <= r.high for r in (rate, corrected_rate(alone, case.hours)))
            found.append((*covered, (rate.high - rate.low) / truth))
    covered, alone, width = np.array(found).T
    return Coverage(float(covered.mean()), float(alone.mean()), float(np.median(width)))
