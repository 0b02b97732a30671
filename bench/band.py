"""The band search against the plain sweep, and the promise that a certified band makes.

Speed: both start from 1,000,000 frames whose folds are dealt, and make six choices, one for each
of five folds and one for all the data. The plain sweep is ``ThresholdSearch.fit``: effective
scores, one ``Sweep`` and ``choose``. The band search is ``BandSearch.fit``, with a fifth of the
frames to escalate. The frames are independent rows, or drives at 10 Hz with the default hold and
verdicts that take 50 ms. CPU time, best of three, in turns.

The promise: each trial draws hazard rows for which the two models' errors are correlated, tunes
a band at a floor of 0.95 with the whole of the 5% risk, and computes its true recall exactly.
Beta is 1 and clear rows overlap the hazards, so the floor binds.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bench.figures import Figures
from decision_node.recording import Dataset
from decision_node.tuning.band import BandSearch
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Search
from decision_node.tuning.study import Study
from decision_node.tuning.threshold import ThresholdSearch
from test.support.two_models import PROMISED, true_recalls, two_models

FRAMES, EVENT_FRAMES = 1_000_000, 30
TRIALS = 400


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.process_time()
    work()
    return time.process_time() - started


def time_searches(dataset: Dataset, requirements: Requirements) -> tuple[float, float]:
    """The seconds of the band search and of the plain sweep."""
    study = Study.of(dataset, requirements)

    def six_fits(search: Search) -> None:
        assert all(search.fit(requirements, fold).policy for fold in (*range(5), None))

    def band() -> None:
        six_fits(BandSearch(study, dataset.policy, 0.2))

    def plain() -> None:
        six_fits(ThresholdSearch(study, dataset.policy))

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
