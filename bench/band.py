"""The band search against the plain sweep, and the promise that a certified band makes.

Speed: both start from 1,000,000 frames whose folds are dealt, and make six choices, one for each
of five folds and one for all the data. The plain sweep is ``Tuner.pick``: effective scores, one
``Sweep`` and ``choose``. The band search is ``BandTuner.pick``, with a fifth of the frames to
escalate. The frames are independent rows, or drives at 10 Hz with the default hold and verdicts
that take 50 ms. CPU time, best of three, in turns.

The promise: each trial draws hazard rows for which the two models' errors are correlated, tunes
a band at a floor of 0.95 with the whole of the 5% risk, and computes its true recall exactly.
Beta is 1 and clear rows overlap the hazards, so the floor binds.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit, logit, ndtr
from scipy.stats import multivariate_normal

from bench.figures import Figures
from decision_node.core.policy import Source
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Dataset, Flags
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.band.search import BandTuner
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tuner import Tuner

FRAMES, DRIVE_FRAMES, EVENT_FRAMES = 1_000_000, 36_000, 30
TRIALS = 400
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
        study = Study.of(data.recordings, "score", requirements)
        source, _ = BandTuner(study, data.policy, requirements, 0.5).pick()
        recalls += [true_recall(source)] if source else []
    return recalls


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def time_searches(dataset: Dataset, requirements: Requirements) -> tuple[float, float]:
    """The seconds of the band search and of the plain sweep."""
    study, folds = Study.of(dataset.recordings, "score", requirements), (*range(5), None)

    def band() -> None:
        tuner = BandTuner(study, dataset.policy, requirements, 0.2)
        assert all(tuner.pick(fold)[0] for fold in folds)

    def plain() -> None:
        tuner = Tuner(study, dataset.policy)
        assert all(tuner.pick(requirements, fold).policy for fold in folds)

    band_s, plain_s = np.min([(cpu_seconds(band), cpu_seconds(plain)) for _ in range(3)], axis=0)
    return float(band_s), float(plain_s)


def main() -> None:
    figures, random = Figures("The band search"), np.random.default_rng(0)
    for name, run in (("rows", 1), ("drives", EVENT_FRAMES)):
        hazard = np.repeat(random.random(FRAMES // run + 1) < 0.2, run)[:FRAMES]
        dataset = two_models(random, hazard, timed=run > 1)
        for kind, level in (("certified", 0.95), ("uncertified", None)):
            asked = Requirements(
                confidence_level=level, independent="events" if run > 1 else "rows"
            )
            band_s, plain_s = time_searches(dataset, asked)
            figures.note(f"{name}, {kind}: band search", band_s * 1000, "ms")
            figures.at_most(f"{name}, {kind}: band search / plain sweep", band_s / plain_s, 10)
    for hazards in (300, 2000):
        certified = np.array(true_recalls(hazards, TRIALS, PROMISED))
        plain = np.array(
            true_recalls(hazards, TRIALS // 4, replace(PROMISED, confidence_level=None))
        )
        title = f"{hazards:,} hazards"
        figures.note(f"{title}: trials with a certified band", 100 * len(certified) / TRIALS, "%")
        failed = 100 * float((certified < 0.95).sum()) / TRIALS
        figures.at_most(f"{title}: certified, true recall under the floor", failed, 5, "%")
        figures.note(f"{title}: floors alone, the same", 100 * float((plain < 0.95).mean()), "%")
    figures.finish()


if __name__ == "__main__":
    main()
