"""A score table of drives at two sites, and specifications for it."""

import numpy as np
from scipy.special import expit

from decision_node.documents import dump_yaml
from test.support.cli import run
from test.support.scenes import write_table

CLEAR_FRAMES, HAZARD_FRAMES = 70, 10

SMALLEST = """\
format: 1
decision: person detector for the aisle robots
authored: 2026-12-01
review_by: 2027-06-01
data: {test: [scores.csv]}
candidates:
  camera: {score_column: camera, cost: 1}
  lidar: {score_column: lidar, cost: 8}
tuning: {min_recall: 0.8, confidence_level: none, hold_s: 0}
bars: {recall: ">= 0.80", precision: ">= 0.75"}
rule: {rank_by: f_beta, tie_margin: 0.02, tie_winner: cheaper}
"""


def drives(seed=0, count=8, events=4):
    """Columns at 10 Hz. The camera is weak at the south site, which has every fourth drive."""
    random, length = np.random.default_rng(seed), events * (CLEAR_FRAMES + HAZARD_FRAMES)
    drive, frame = np.divmod(np.arange(count * length), length)
    label = (frame % (CLEAR_FRAMES + HAZARD_FRAMES) >= CLEAR_FRAMES).astype(int)
    south = drive % 4 == 3

    def detector(hazard_logit):
        return expit(random.normal(np.where(label, hazard_logit, -2.0), 1.0)).round(5)

    return {
        "recording": np.array([f"drive_{seed}_{n:02}" for n in drive]),
        "time": frame / 10,
        "site": np.where(south, "south", "north"),
        "label": label,
        "camera": detector(np.where(south, 0.0, 2.0)),
        "lidar": detector(3.5),
        "guess": detector(-1.5),
    }


def write_drives(path, **options):
    return write_table(path, **drives(**options))


def column(name, cost=1, **keys):
    return {"score_column": name, "cost": cost, **keys}


def write_spec(folder, **sections):
    """``data``, ``tuning`` and ``rule`` add to the defaults; other sections replace them."""
    document = {
        "format": 1,
        "decision": "which detector",
        "authored": "2026-01-01",
        "review_by": "2999-01-01",
        "data": {"test": ["scores.csv"]},
        "candidates": {"camera": column("camera"), "lidar": column("lidar", 8)},
        "tuning": {"min_recall": 0.8, "confidence_level": "none", "hold_s": 0},
        "bars": {"recall": ">= 0.7"},
        "rule": {"rank_by": "f_beta", "splits": 2},
    }
    for name, section in sections.items():
        document[name] = document[name] | section if name in ("data", "tuning", "rule") else section
    path = folder / "spec.yaml"
    path.write_text(dump_yaml(document))
    return path


def judge(folder, **sections):
    """What ``evaluate --json`` prints."""
    result = run("evaluate", write_spec(folder, **sections), "--json")
    assert result.code in (0, 3), result.err
    return result.json
