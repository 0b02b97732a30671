"""The cross-validation, with a search of which it knows nothing but the interface."""

from dataclasses import replace

import numpy as np
import pytest

from decision_node.replay.frames import replay, replayed_stops
from decision_node.tuning.effective import Prediction
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Fitted, cross_validate
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Choice
from test.support.scenes import dataset
from test.support.walk_ins import walk_ins

PLAIN = Requirements(confidence_level=None)


class FixedHolds:
    """Gives each fold its own hold, or no policy, and predicts by the state machine."""

    def __init__(self, data, holds_s):
        self.study, self.start, self._holds_s = Study.of(data, PLAIN), data.policy, holds_s

    def fit(self, requirements, without=None):
        hold_s = self._holds_s[without]
        policy = None if hold_s is None else replace(self.start, hold_s=hold_s)
        return Fitted(policy, Choice(policy and 0.5, None), sweep=None)

    def predict(self, policy):
        replayed = replay(self.study.timeline.recordings[0], policy)
        return Prediction(replayed.positive, replayed.stopped)

    def stops(self, policy, during):
        return replayed_stops(self.study.timeline.recordings, self.study.judge, policy, during)


@pytest.fixture
def data():
    return dataset(*walk_ins(np.random.default_rng(0), 10))


def test_each_frame_is_predicted_by_its_own_folds_policy_or_left_out(data):
    search = FixedHolds(data, [0, 0.3, None, 1, 2])
    held_out, of_frame = cross_validate(search, PLAIN), search.study.folds.of_frame
    pooled, counts = held_out.figures.prediction, held_out.figures.counts
    for index in (0, 1, 3, 4):
        own = search.predict(held_out.folds[index].policy)
        assert (pooled.positive == own.positive)[of_frame == index].all()
        assert (pooled.stopped == own.stopped)[of_frame == index].all()
    assert (held_out.failed, held_out.folds[2].counts) == ([2], None)
    assert counts.tp + counts.fp + counts.fn + counts.tn == (of_frame != 2).sum()


def test_with_no_policy_in_any_fold_there_are_no_figures(data):
    held_out = cross_validate(FixedHolds(data, [None] * 5), PLAIN)
    assert (held_out.failed, held_out.figures, held_out.baselines) == ([0, 1, 2, 3, 4], None, {})
