"""Scores and labels for tuning tests."""

import numpy as np

from decision_node.core.policy import Reading, Source
from decision_node.core.units import NS_PER_MS
from decision_node.policy_file import save_policy
from decision_node.recording import Dataset
from decision_node.tuning.arrays import as_dataset
from test.support.bags import scene, write_bag
from test.support.messages import DETECTIONS
from test.support.policies import make_policy

DOUBTS = np.tile([[0] * 17 + [0.5, 0, 0.5, 0.9, 0.9], [0] * 19 + [1, 1, 1]], 15)
"""Scores and labels in which half of the doubtful frames are hazards."""


def dataset(scores, labels, recordings=None, hold_s=0.0, **policy) -> Dataset:
    """Frames at 10 Hz."""
    times_s = np.arange(len(labels)) / 10
    return as_dataset(scores, labels, times_s, recordings, make_policy(hold_s=hold_s, **policy))


def write_two_detectors(folder):
    """A bag of ``DOUBTS`` whose lidar is always right, 30 ms later, and a policy that names it."""
    scores, labels = DOUBTS
    lidar = [
        (topic, kind, log_ns + 30 * NS_PER_MS, data)
        for topic, kind, log_ns, data in scene(labels, topic="/lidar")
    ]
    records = sorted([*scene(scores, labels), *lidar], key=lambda record: record[2])
    reading, verifier = (Reading(topic, DETECTIONS) for topic in ("detections", "lidar"))
    start = make_policy(
        Source(reading, 0.5, 60, verifier=verifier), hold_s=0, latency_budget_ms=5e3
    )
    save_policy(start, folder / "start.yaml")
    return write_bag(folder / "drive", records), folder / "start.yaml"


def write_table(path, **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *rows]) + "\n")
    return path
