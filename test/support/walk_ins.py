"""Simulated walk-ins, on which a threshold's true recall is known exactly."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import expit, logit, ndtr, ndtri

from decision_node.recording import Floats, Ints
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.requirements import Independent, Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.threshold import ThresholdSearch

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


def critical_scores(
    random: np.random.Generator, effects: Floats, each: int, alike: float = 0.5
) -> tuple[Floats, Ints]:
    """Those of ``each`` events in every recording, and their recordings.

    With normal ``effects`` they are uniform overall, so a threshold is its own miss rate.
    """
    recording = np.repeat(np.arange(len(effects)), each)
    own = math.sqrt(1 - alike) * random.normal(size=len(recording))
    return ndtr(math.sqrt(alike) * effects[recording] + own), recording


def recall_among(effects: Floats, threshold: float, alike: float = 0.5) -> float:
    """The true recall of a threshold on those scores, in recordings with these effects."""
    return float(
        ndtr((math.sqrt(alike) * effects - ndtri(threshold)) / math.sqrt(1 - alike)).mean()
    )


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
        search = ThresholdSearch(Study.of(data, asked), replace(data.policy, hold_s=0))
        for row, requirements in enumerate((asked, replace(asked, confidence_level=None))):
            if policy := search.fit(requirements).policy:
                recalls[row, trial] = true_recall(policy.sources["score"].threshold)
    certified, plain = (recalls < asked.min_recall).mean(axis=1)
    return FailureRates(certified, plain, float(np.isnan(recalls[0]).mean()))
