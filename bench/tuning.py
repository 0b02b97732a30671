"""Tuning's speed and memory, against one ``np.argsort`` and against scikit-learn.

The table has a score and a label for each frame, a fifth of them hazards, with overlapping
scores that are all different. Every contender chooses the best F2 by five-fold cross-validation.

- The sweep is ``Sweep`` and six calls of ``choose``, one for each fold and one for all the data,
  with the default floors and a certificate; folds are dealt beforehand. Best of five, in turns
  with ``np.argsort`` of the same scores.
- ``TunedThresholdClassifierCV`` wraps a classifier that returns the saved scores, so that it
  trains nothing. It tries its default 100 thresholds; the sweep tries every one.
- The whole command is a new process, from its imports and the CSV file to the written policy.
- Growth and memory are those of the whole command on Parquet tables of drives at 10 Hz, with
  times, events and the default hold. Memory is the process's peak resident size.
"""

from __future__ import annotations

import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import duckdb
import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import fbeta_score, make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from bench.figures import Figures
from decision_node.recording import Flags, Floats
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.effective import effective_scores
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Sweep, choose

FRAMES = 1_000_000
DRIVE_FRAMES = 36_000
EVENT_FRAMES = 30

# Linux counts a parent's memory into its child's peak, so a small parent starts the command.
_METER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class SavedScores(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    def fit(self, scores: Floats, labels: Flags) -> SavedScores:
        self.classes_ = np.array([False, True])
        return self

    def predict_proba(self, scores: Floats) -> Floats:
        return np.hstack([1 - scores, scores])


def frames(count: int, run: int) -> tuple[Floats, Flags]:
    """Scores and labels, which come in runs of this many frames."""
    random = np.random.default_rng(0)
    hazard = np.repeat(random.random(count // run + 1) < 0.2, run)[:count]
    return expit(random.normal(np.where(hazard, 2.5, -2.5), 1.2)), hazard


def write_table(path: Path, **columns: Any) -> Path:
    with duckdb.connect() as database:
        database.register("frames", columns)
        database.execute(f"COPY frames TO '{path}'")
    return path


def write_drives(path: Path, count: int) -> Path:
    score, hazard = frames(count, EVENT_FRAMES)
    drive, frame = np.divmod(np.arange(count), DRIVE_FRAMES)
    return write_table(path, recording=drive, time=frame / 10, score=score, label=hazard)


def seconds(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


def time_sweep(score: Floats, hazard: Flags) -> tuple[float, float]:
    """The seconds of the sweep and of ``np.argsort``."""
    dataset, requirements = as_dataset(score, hazard), Requirements(independent="rows")
    study = Study.of(dataset, requirements)
    effective = effective_scores(dataset.recordings, dataset.policy, "score")

    def five_folds() -> None:
        sweep = Sweep(study, effective)
        assert all(choose(sweep, requirements, fold).certified for fold in (*range(5), None))

    turns = [(seconds(five_folds), seconds(lambda: np.argsort(score))) for _ in range(5)]
    return min(sweep for sweep, _ in turns), min(sort for _, sort in turns)


def time_scikit_learn(score: Floats, hazard: Flags) -> float:
    tuner = TunedThresholdClassifierCV(
        SavedScores(), scoring=make_scorer(fbeta_score, beta=2), cv=5
    )
    return seconds(lambda: tuner.fit(score[:, None], hazard))


def time_command(table: Path, *options: str) -> tuple[float, float]:
    return meter("calibrate", table, *options, "-o", table.with_suffix(".yaml"))


def meter(*arguments: str | Path) -> tuple[float, float]:
    """The seconds and the gigabytes of one ``decision-node`` command."""
    command = [sys.executable, "-m", "decision_node", *map(str, arguments)]
    elapsed_s, peak_kib = subprocess.check_output([sys.executable, "-c", _METER, *command]).split()
    return float(elapsed_s), int(peak_kib) * 1024 / 1e9


def main() -> None:
    figures = Figures("Tuning")
    score, hazard = frames(FRAMES, run=1)
    sweep_s, sort_s = time_sweep(score, hazard)
    scikit_s = time_scikit_learn(score, hazard)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table = write_table(folder / "rows.csv", score=score, label=hazard)
        command_s, _ = time_command(table, "--independent", "rows")
        small_s, _ = time_command(write_drives(folder / "small.parquet", FRAMES))
        large_s, peak_gb = time_command(write_drives(folder / "large.parquet", 10 * FRAMES))

    figures.note("np.argsort of 1,000,000 scores", sort_s * 1000, "ms")
    figures.note("five-fold sweep", sweep_s * 1000, "ms")
    figures.note("TunedThresholdClassifierCV", scikit_s * 1000, "ms")
    figures.note("whole calibrate command, from CSV", command_s * 1000, "ms")
    figures.at_most("sweep / np.argsort", sweep_s / sort_s, 3)
    figures.at_least("TunedThresholdClassifierCV / sweep", scikit_s / sweep_s, 30)
    figures.at_least("TunedThresholdClassifierCV / whole command", scikit_s / command_s, 1)
    figures.note("calibrate on 1,000,000 timed frames", small_s, "s")
    figures.at_most("10,000,000 frames / 1,000,000", large_s / small_s, 13)
    figures.at_most("peak memory on 10,000,000 frames", peak_gb, 2, "GB")
    figures.finish()


if __name__ == "__main__":
    main()
