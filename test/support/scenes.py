"""Scores and labels for tuning tests."""

import numpy as np

from decision_node.recording.model import Dataset
from decision_node.tuning.arrays import as_dataset
from test.support.policies import make_policy


def dataset(scores, labels, recordings=None, hold_s=0.0, **policy) -> Dataset:
    """Frames at 10 Hz."""
    times_s = np.arange(len(labels)) / 10
    return as_dataset(scores, labels, times_s, recordings, make_policy(hold_s=hold_s, **policy))


def write_table(path, **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *rows]) + "\n")
    return path
