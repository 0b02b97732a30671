"""Scores and labels for tuning tests, and a world whose true recall is known."""

import numpy as np
from scipy.special import expit, logit, ndtr

from decision_node.recording.model import Dataset
from decision_node.tuning.arrays import as_dataset
from test.support.policies import make_policy

CLEAR_FRAMES, HAZARD_FRAMES = 20, 10


def dataset(scores, labels, recordings=None, hold_s=0.0, **policy) -> Dataset:
    """Frames at 10 Hz."""
    times_s = np.arange(len(labels)) / 10
    return as_dataset(scores, labels, times_s, recordings, make_policy(hold_s=hold_s, **policy))


def walk_ins(random, events, recordings=1, between_recordings=0.0):
    """Scores, labels and recording names: two clear seconds, then a second of hazard, repeated.

    The frames of an event share most of their noise, as those of one person do.
    ``between_recordings`` is the share of that variance which a whole recording shares.
    """
    recording = np.arange(events) * recordings // events
    person = np.sqrt(between_recordings) * random.normal(size=recordings)[recording]
    person += np.sqrt(1 - between_recordings) * random.normal(size=events)
    hazard = 1.5 + person[:, None] + 0.3 * random.normal(size=(events, HAZARD_FRAMES))
    clear = -1.5 + random.normal(size=(events, CLEAR_FRAMES))
    labels = np.tile([0] * CLEAR_FRAMES + [1] * HAZARD_FRAMES, events)
    names = np.repeat(recording, CLEAR_FRAMES + HAZARD_FRAMES)
    return expit(np.hstack([clear, hazard])).ravel(), labels, names


def true_recall(threshold):
    """The chance that a frame of a new walk-in reaches the threshold."""
    return ndtr((1.5 - logit(threshold)) / np.hypot(1, 0.3))


def write_table(path, **columns):
    rows = (",".join(map(str, row)) for row in zip(*columns.values(), strict=True))
    path.write_text("\n".join([",".join(columns), *rows]) + "\n")
    return path
