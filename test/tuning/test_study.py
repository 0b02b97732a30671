import numpy as np
import pytest

from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Split, Study
from test.support.scenes import dataset
from test.support.walk_ins import walk_ins


def study_of(data, **asked):
    return Study.of(data, Requirements(**asked))


def test_enough_recordings_are_held_out_whole_as_the_seed_says():
    data = dataset(*walk_ins(np.random.default_rng(0), 24, recordings=12))
    first, again, other = (study_of(data, seed=seed).folds for seed in (0, 0, 1))
    assert (first.by, first.count) == (Split.RECORDING, 5)
    assert (np.ptp(first.of_frame.reshape(12, -1), axis=1) == 0).all()
    assert first.of_frame.tolist() == again.of_frame.tolist() != other.of_frame.tolist()


@pytest.mark.parametrize("events", [7, 9, 13])
def test_blocks_of_time_cut_no_event(events):
    study = study_of(dataset(*walk_ins(np.random.default_rng(0), events, recordings=2)))
    folds, found = study.folds, study.events
    assert (folds.by, folds.count) == (Split.TIME, 5)
    assert (np.diff(folds.of_frame) >= 0).all()
    assert (folds.of_frame[found.frame] == folds.of_event[found.owner]).all()


def test_rows_are_stratified_only_with_no_groups_or_times():
    score, label = np.linspace(0, 1, 100), np.arange(100) < 10
    folds = study_of(as_dataset(score, label)).folds
    assert folds.by is Split.ROW
    assert np.bincount(folds.of_frame[label]).tolist() == [2] * 5

    grouped = study_of(as_dataset(score, label, recordings=np.arange(100) % 3)).folds
    assert (grouped.by, grouped.count) == (Split.RECORDING, 3)
