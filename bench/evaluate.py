"""Ten candidates against one ``calibrate``, on the same 1,000,000 frames.

The frames are drives at 10 Hz with times, events and the default hold. Both commands are new
processes that read Parquet: ``calibrate`` a table with one score column, ``evaluate`` one with ten,
whose detectors differ in noise. All ten pass, so every one is certified, cross-validated on the
default five splits and compared with the winner. Memory is the process's peak resident size.
"""

from __future__ import annotations

import tempfile
from pathlib import Path

import numpy as np
from scipy.special import expit

from bench.figures import Figures
from bench.tuning import DRIVE_FRAMES, EVENT_FRAMES, FRAMES, frames, meter, write_table
from decision_node.documents import dump_yaml

CANDIDATES = 10


def write_inputs(folder: Path) -> None:
    _, hazard = frames(FRAMES, EVENT_FRAMES)
    drive, frame = np.divmod(np.arange(FRAMES), DRIVE_FRAMES)
    random, centre = np.random.default_rng(1), np.where(hazard, 2.5, -2.5)
    scores = {f"c{n}": expit(random.normal(centre, 1.2 + n / 20)) for n in range(CANDIDATES)}
    shared = {"recording": drive, "time": frame / 10, "label": hazard}
    write_table(folder / "one.parquet", score=scores["c0"], **shared)
    write_table(folder / "ten.parquet", **scores, **shared)
    specification = {
        "format": 1,
        "decision": "benchmark",
        "authored": "2026-01-01",
        "review_by": "2999-01-01",
        "data": {"test": ["ten.parquet"]},
        "candidates": {
            name: {"score_column": name, "cost": -n % 7} for n, name in enumerate(scores)
        },
        "bars": {"recall": ">= 0.9", "precision": ">= 0.5", "certified_event_recall": ">= 0.95"},
        "rule": {"rank_by": "f_beta", "tie_margin": 0.02},
    }
    (folder / "spec.yaml").write_text(dump_yaml(specification))


def main() -> None:
    figures = Figures("Evaluation")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_inputs(folder)
        one_s, _ = meter("calibrate", folder / "one.parquet", "-o", folder / "policy.yaml")
        ten_s, peak_gb = meter("evaluate", folder / "spec.yaml")
    figures.note("calibrate on 1,000,000 frames", one_s, "s")
    figures.note("evaluate, ten candidates", ten_s, "s")
    figures.at_most("evaluate / calibrate", ten_s / one_s, 15)
    figures.at_most("peak memory of evaluate", peak_gb, 2, "GB")
    figures.finish()


if __name__ == "__main__":
    main()
