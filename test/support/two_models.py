"""A simulated detector and verifier, on which a band's true recall is known exactly."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtr
from scipy.stats import multivariate_normal

from decision_node.core.policy import Source
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Dataset, Flags
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.band import BandSearch
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

DRIVE_FRAMES = 36_000
CHEAP_LOGIT, BIG_LOGIT, CORRELATION = 1.3, 1.8, 0.3
PROMISED = Requirements(max_clear_stopped=1, beta=1, independent="rows", folds=2)


def two_models(random: np.random.Generator, hazard: Flags, timed: bool = False) -> Dataset:
    """Each model's logit is normal around its own constant for a hazard, or minus that."""
    noise = random.multivariate_normal([0, 0], [[1, CORRELATION], [CORRELATION, 1]], len(hazard))
    cheap, big = expit(noise + np.outer(2 * hazard - 1, [CHEAP_LOGIT, BIG_LOGIT])).T
    drive, frame = np.divmod(np.arange(len(hazard)), DRIVE_FRAMES)
    dataset = as_dataset(cheap, hazard, *((frame / 10, drive) if timed else ()))
    recordings = []
    for recording in dataset.recordings:
        opinion = big[drive == int(recording.name)] if timed else big.copy()
        delay_ns = np.full(len(opinion), 50 * NS_PER_MS)
        own = replace(recording.frames["score"], verifier_score=opinion, verdict_delay_ns=delay_ns)
        recordings.append(replace(recording, frames={"score": own}))
    return replace(dataset, recordings=tuple(recordings))


def true_recall(source: Source) -> float:
    """A hazard is missed below the band, or inside it with a wrong clear."""
    assert source.band is not None
    bottom, top = logit([source.band.bottom, source.threshold]) - CHEAP_LOGIT
    cleared = logit(source.band.clear_below) - BIG_LOGIT
    both_below = multivariate_normal(cov=[[1, CORRELATION], [CORRELATION, 1]]).cdf
    return float(1 - ndtr(bottom) - both_below([top, cleared]) + both_below([bottom, cleared]))


def true_recalls(hazards: int, trials: int, requirements: Requirements) -> list[float]:
    """Those of the trials in which a band qualified."""
    random, recalls = np.random.default_rng(0), []
    for _ in range(trials):
        data = two_models(random, np.arange(4 * hazards) < hazards)
        search = BandSearch(Study.of(data, requirements), data.policy, 0.5)
        if policy := search.fit(requirements).policy:
            recalls.append(true_recall(policy.sources["score"]))
    return recalls
