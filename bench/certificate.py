"""How often a certified policy's true event recall falls under its bound, in simulations.

The floor is 0.95 and the confidence 0.95 throughout. A limit is 5% plus two standard errors, and a
refusal promises nothing, so it is no failure.

- The tuner: each trial draws walk-ins whose frames are correlated, lets the product's tuner pick a
  policy, and computes that policy's true recall exactly. The deadline is 0, so that true event
  recall and true frame recall are one number and both rules are judged alike. Beta is 1 and clear
  frames overlap the hazards, so the floor binds.
- The other parts draw critical scores directly, and put the threshold at the certificate's cap,
  which is the worst that the tuner could do. Scores correlate 0.5 within a recording.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable

import numpy as np
from scipy.special import ndtri

from bench.figures import Figures
from decision_node.recording import Floats, Ints
from decision_node.stats.certificate import allowed_misses, certify, certify_averages, units_needed
from decision_node.stats.new_conditions import MIN_RECORDINGS, new_conditions_bound
from test.support.walk_ins import (
    TRIALS,
    critical_scores,
    failure_rates,
    recall_among,
)

FLOOR, LEVEL, RISK = 0.95, 0.95, 0.05
EVENTS, MOST_EVENTS = 300, 2000
QUICK_TRIALS = 2000
GROWING_TRIALS = 10_000

Effects = Callable[[Floats], Floats]
"""Recordings' effects, with mean 0 and variance 1, from their quantiles."""
_EVERY_RECORDING = (np.arange(4000) + 0.5) / 4000


def limit(trials: int) -> float:
    return round(100 * (RISK + 2 * math.sqrt(RISK * LEVEL / trials)), 1)


def skewed(quantile: Floats) -> Floats:
    """Most recordings are a little better than average, and a few are much worse."""
    return 1 + np.log(quantile)


def one_in_ten_bad(quantile: Floats) -> Floats:
    return np.where(quantile < 0.1, -3, 1 / 3)


def the_tuner(figures: Figures) -> None:
    for events in (59, 300, 1000):
        rates = failure_rates(events)
        figures.at_most(f"{events} events, certified", 100 * rates.certified, limit(TRIALS), "%")
        figures.note(f"{events} events, floors alone", 100 * rates.plain, "%")
    for independent in ("recordings", "recording-averages"):
        rate = failure_rates(EVENTS, 60, alike=0.5, independent=independent).certified
        figures.at_most(
            f"300 events of 60 recordings, as {independent}", 100 * rate, limit(TRIALS), "%"
        )


def clustered(recordings: int, effects_at: Effects) -> dict[str, float]:
    """The percentage of trials in which each claim about the certificate's cap is false."""
    random, everywhere = np.random.default_rng(recordings), effects_at(_EVERY_RECORDING)
    misses = allowed_misses(EVENTS, FLOOR, RISK) or 0
    failed: Counter[str] = Counter()
    for _ in range(QUICK_TRIALS):
        effects = effects_at(random.random(recordings))
        critical, recording = critical_scores(random, effects, EVENTS // recordings)
        cap = certify(critical, FLOOR, LEVEL).cap
        recall = recall_among(everywhere, cap)
        failed["here"] += recall_among(effects, cap) < FLOOR
        failed["naive"] += recall < FLOOR
        if recordings >= MIN_RECORDINGS:
            failed["bound"] += recall < _bound(critical, recording, misses)
            failed["rule"] += recall < FLOOR and any(
                recall_among(everywhere, lower) < FLOOR and _bound(critical, recording, k) >= FLOOR
                for k, lower in enumerate(np.sort(critical)[: misses + 1])
            )
    return {claim: 100 * count / QUICK_TRIALS for claim, count in failed.items()}


def _bound(critical: Floats, recording: Ints, misses: int) -> float:
    return new_conditions_bound(critical, recording, misses, RISK) or 0.0


def new_conditions(figures: Figures) -> None:
    """``rule`` lowers the cap until the approximate bound reaches the floor, where it can."""
    for recordings in (10, 20, 60):
        failed, name = clustered(recordings, ndtri), f"{recordings} recordings"
        figures.at_most(f"{name}, their own conditions", failed["here"], limit(QUICK_TRIALS), "%")
        figures.note(f"{name}, that bound taken for new ones", failed["naive"], "%")
        if "bound" in failed:
            figures.at_most(f"{name}, approximate bound", failed["bound"], limit(QUICK_TRIALS), "%")
            figures.at_most(
                f"{name}, it held to the floor", failed["rule"], limit(QUICK_TRIALS), "%"
            )
    for name, effects_at in (("skewed", skewed), ("one in ten bad", one_in_ten_bad)):
        failed = clustered(20, effects_at)
        figures.note(f"20 recordings, {name}, approximate bound", failed["bound"], "%")
        figures.note(f"20 recordings, {name}, it held to the floor", failed["rule"], "%")


def growing(figures: Figures) -> None:
    """A threshold whose recall is just under the floor passes when it has few enough misses."""
    random, units = np.random.default_rng(0), np.arange(1, MOST_EVENTS + 1)
    missed = (random.random((GROWING_TRIALS, MOST_EVENTS)) < 1 - FLOOR).cumsum(
        axis=1, dtype=np.int16
    )

    def ever_passes(every: int, up_to: int, is_growing: bool) -> float:
        looks = units[every - 1 : up_to : every]
        allowed = [allowed_misses(int(n), FLOOR, RISK, is_growing) for n in looks]
        most = np.array([-1 if each is None else each for each in allowed])
        return 100 * float((missed[:, looks - 1] <= most).any(axis=1).mean())

    for up_to in (1000, MOST_EVENTS):
        name = f"tried every 10 events up to {up_to:,}"
        figures.note(f"{name}, plain", ever_passes(10, up_to, False), "%")
        figures.at_most(
            f"{name}, --growing", ever_passes(10, up_to, True), limit(GROWING_TRIALS), "%"
        )
    figures.at_most(
        "tried after every event, --growing",
        ever_passes(1, MOST_EVENTS, True),
        limit(GROWING_TRIALS),
        "%",
    )
    figures.note("events that --growing needs", units_needed(FLOOR, RISK, growing=True) or np.nan)


def betting(figures: Figures) -> None:
    """A threshold is its own miss rate, so it passes when the cap reaches that."""
    for each in (1, 5, 20):
        random, caps = np.random.default_rng(each), np.empty((3, QUICK_TRIALS))
        for trial in range(QUICK_TRIALS):
            critical, recording = critical_scores(random, random.normal(size=120), each)
            caps[:, trial] = (
                certify_averages(critical, recording, FLOOR, LEVEL).cap,
                certify_averages(critical, recording, FLOOR, LEVEL, growing=True).cap,
                certify(critical.reshape(120, each).min(axis=1), FLOOR, LEVEL).cap,
            )
        name = f"120 recordings of {each}"
        failed = 100 * (caps[0] > 1 - FLOOR).mean()
        figures.at_most(f"{name}, as recording-averages", failed, limit(QUICK_TRIALS), "%")
        rules = ("recording-averages", "recording-averages --growing", "recordings")
        for rule, cap in zip(rules, caps, strict=True):
            figures.note(
                f"{name}, a 99% detector PASSES as {rule}", 100 * (cap >= 0.01).mean(), "%"
            )


def main() -> None:
    figures = Figures("Trials with true recall under the bound")
    for part in (the_tuner, new_conditions, growing, betting):
        part(figures)
    figures.finish()


if __name__ == "__main__":
    main()
