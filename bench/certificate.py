"""How often a tuned policy's true event recall falls under the floor, in a simulation.

Each trial draws walk-ins whose frames are correlated, lets the product's tuner pick a policy at a
floor of 0.95, and computes that policy's true recall exactly. The deadline is 0, so that true
event recall and true frame recall are one number and both rules are judged alike. Beta is 1 and
clear frames overlap the hazards, so the floor binds. The limit is 5% plus two standard errors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr

from bench.figures import Figures
from decision_node.recording import Floats, Ints
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.requirements import Independent, Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tuner import Tuner

TRIALS = 1000
FAILURE_LIMIT = 0.05 + 2 * math.sqrt(0.05 * 0.95 / TRIALS)
ASKED = Requirements(min_recall=0.95, max_clear_stopped=1, beta=1, deadline_s=0, folds=2)

CLEAR_FRAMES, HAZARD_FRAMES = 20, 10
HAZARD_LOGIT, FRAME_NOISE = 1.5, 0.3


@dataclass(frozen=True)
class FailureRates:
    """Shares of all trials. A refusal promises nothing, so it is no failure."""

    certified: float
    plain: float
    refused: float


def walk_ins(
    random: np.random.Generator, events: int, recordings: int = 1, alike: float = 0.0
) -> tuple[Floats, Ints, Ints]:
    """Scores, labels and recordings at 10 Hz: two clear seconds, then one of hazard, repeated.

    The frames of an event share most of their noise, as those of one person do. ``alike`` is the
    part of that variance which a whole recording shares.
    """
    recording = np.arange(events) * recordings // events
    person = math.sqrt(alike) * random.normal(size=recordings)[recording]
    person += math.sqrt(1 - alike) * random.normal(size=events)
    hazard = person[:, None] + random.normal(HAZARD_LOGIT, FRAME_NOISE, (events, HAZARD_FRAMES))
    clear = random.normal(-HAZARD_LOGIT, 1, (events, CLEAR_FRAMES))
    labels = np.tile([0] * CLEAR_FRAMES + [1] * HAZARD_FRAMES, events)
    names = np.repeat(recording, CLEAR_FRAMES + HAZARD_FRAMES)
    return expit(np.hstack([clear, hazard])).ravel(), labels, names


def true_recall(threshold: float) -> float:
    """The chance that a frame of a new walk-in reaches the threshold."""
    return float(ndtr((HAZARD_LOGIT - logit(threshold)) / math.hypot(1, FRAME_NOISE)))


def failure_rates(
    events: int, recordings: int = 1, alike: float = 0.0, independent: Independent = "events"
) -> FailureRates:
    random, asked = np.random.default_rng(0), replace(ASKED, independent=independent)
    recalls = np.full((2, TRIALS), np.nan)
    for trial in range(TRIALS):
        scores, labels, names = walk_ins(random, events, recordings, alike)
        data = as_dataset(scores, labels, np.arange(len(scores)) / 10, names)
        tuner = Tuner(Study.of(data.recordings, "score", asked), replace(data.policy, hold_s=0))
        for row, requirements in enumerate((asked, replace(asked, confidence_level=None))):
            if policy := tuner.pick(requirements).policy:
                recalls[row, trial] = true_recall(policy.sources["score"].threshold)
    certified, plain = (recalls < asked.min_recall).mean(axis=1)
    return FailureRates(certified, plain, float(np.isnan(recalls[0]).mean()))


def main() -> None:
    figures, limit = (
        Figures("Trials with true recall under the floor"),
        round(100 * FAILURE_LIMIT, 1),
    )
    for events in (59, 300, 1000):
        rates = failure_rates(events)
        figures.at_most(f"{events} events, certified", 100 * rates.certified, limit, "%")
        figures.note(f"{events} events, floors alone", 100 * rates.plain, "%")
    for recordings in (10, 60):
        rate = failure_rates(300, recordings, alike=0.5).certified
        figures.note(f"300 events of {recordings} recordings, as events", 100 * rate, "%")
    rate = failure_rates(300, 60, alike=0.5, independent="recordings").certified
    figures.at_most("300 events of 60 recordings, as recordings", 100 * rate, limit, "%")
    figures.finish()


if __name__ == "__main__":
    main()
