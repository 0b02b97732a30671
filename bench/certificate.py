"""How often a tuned policy's true event recall falls under the floor, in a simulation.

Each trial draws walk-ins whose frames are correlated (``test/support/scenes.py``), lets the
product's tuner pick a policy at a floor of 0.95, and computes that policy's true recall exactly.
The deadline is 0, so that true event recall and true frame recall are one number and the two
rules are judged alike. Beta is 1 and clear frames overlap the hazards, so the floor binds.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from bench.figures import Figures
from decision_node.tuning.requirements import Independent, Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tuner import Tuner
from test.support import scenes

FLOOR = 0.95


@dataclass(frozen=True)
class FailureRates:
    """Shares of all trials. A refusal promises nothing, so it is no failure."""

    certified: float
    plain: float
    refused: float


def failure_rates(
    trials: int, events: int, recordings: int = 1, independent: Independent = "events"
) -> FailureRates:
    """With several recordings, each has half of its events' variance in common."""
    random = np.random.default_rng(0)
    asked = Requirements(
        FLOOR, max_clear_stopped=1, beta=1, deadline_s=0, independent=independent, folds=2
    )
    recalls = np.full((2, trials), np.nan)
    for trial in range(trials):
        data = scenes.dataset(*scenes.walk_ins(random, events, recordings, 0.5 * (recordings > 1)))
        tuner = Tuner(Study.of(data.recordings, "front", asked), data.policy)
        for row, requirements in enumerate((asked, replace(asked, confidence_level=None))):
            if policy := tuner.pick(requirements).policy:
                threshold = policy.sources["front"].threshold
                recalls[row, trial] = scenes.true_recall(threshold)
    certified, plain = (recalls < FLOOR).mean(axis=1)
    return FailureRates(certified, plain, float(np.isnan(recalls[0]).mean()))


def main() -> None:
    figures, trials = Figures("The certificate's promise"), 1000
    limit = round(5 + 200 * (0.05 * 0.95 / trials) ** 0.5, 1)
    for events in (59, 300, 1000):
        rates = failure_rates(trials, events)
        figures.at_most(f"{events} events, certified", 100 * rates.certified, limit, "%")
        figures.note(f"{events} events, floors alone", 100 * rates.plain, "%")
    for recordings in (10, 100):
        rates = failure_rates(trials, 300, recordings)
        figures.note(
            f"300 events of {recordings} recordings, as events", 100 * rates.certified, "%"
        )
    rates = failure_rates(trials, 300, 100, "recordings")
    figures.at_most(
        "300 events of 100 recordings, as recordings", 100 * rates.certified, limit, "%"
    )
    figures.finish()


if __name__ == "__main__":
    main()
