import math

import numpy as np

from decision_node.stats.counts import Difference, count, paired_interval, unit_counts


def recall(counts):
    return counts.recall


def test_units_add_up_to_the_whole():
    random = np.random.default_rng(0)
    positive, label = random.random(500) < 0.5, random.integers(-1, 2, 500).astype(np.int8)
    weight, unit = random.integers(1, 5, 500) * 1.0, random.integers(0, 7, 500).astype(np.int16)
    whole = count(positive, label, weight)
    summed = unit_counts(positive, label, weight, unit).sum(axis=0)
    assert summed.tolist() == [whole.tp, whole.fp, whole.fn, whole.tn]


def test_a_steady_lead_shows_however_much_the_recordings_differ():
    hits = np.array([10.0, 30, 50, 70, 90])
    theirs = np.column_stack([hits, hits * 0, 100 - hits, hits * 0])
    lead = paired_interval(theirs + np.array([2, 0, -2, 0]), theirs, recall)
    assert 0.019 < lead.low <= lead.high < 0.021
    assert paired_interval(theirs, theirs, recall) == Difference(0, 0, 0)


def test_a_lead_in_one_recording_is_noise_and_one_recording_has_no_interval():
    theirs = np.tile([50.0, 0, 50, 0], (8, 1))
    ours = np.vstack([[100, 0, 0, 0], theirs[1:]])
    assert paired_interval(ours, theirs, recall).low == 0
    assert math.isnan(paired_interval(ours[:1], theirs[:1], recall).low)
