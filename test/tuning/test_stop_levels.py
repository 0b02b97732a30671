"""Stops at every threshold at once, against the state machine and against one at a time."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from decision_node.core.policy import Policy, Trigger
from decision_node.recording import Recording
from decision_node.replay.frames import replayed_stops
from decision_node.stats.coverage import Coverage
from decision_node.stats.false_stops import StopJudge
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.effective import stop_levels
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.stop_levels import StopLevels
from decision_node.tuning.study import Study
from decision_node.tuning.threshold import ThresholdSearch
from test.support.bags import contents
from test.support.policies import make_policy, make_source
from test.tuning.test_effective import frames

PLAIN = Requirements(confidence_level=None, min_recall=0.3, max_clear_stopped=1, folds=3)


@settings(max_examples=250)
@given(
    st.lists(frames(), min_size=1, max_size=2),
    st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 3), (3, 4)]),
    st.sampled_from([0, 0.1, 0.25, 1]),
    st.sampled_from([0, 10**8, 10**9]),
)
def test_the_levels_give_the_state_machines_stops_to_the_nanosecond(
    sources, trigger, hold_s, tail_ns
):
    named = dict(zip(("front", "rear"), sources, strict=False))
    end_ns = int(max(each.arrival_ns.max(initial=0) for each in sources)) + tail_ns
    recordings = [Recording("r", Path("r"), "", named, duration_ns=end_ns)]
    for threshold in (0.1, 0.5, 1.0):
        settings = {name: make_source(threshold=threshold) for name in named}
        policy = Policy(settings, trigger=Trigger(*trigger), hold_s=hold_s)
        judge = StopJudge([Coverage.of(recordings[0], [(0, policy)])])
        levels = StopLevels.highest([stop_levels(recordings, judge, policy, n) for n in named])
        machine = replayed_stops(recordings, judge, policy, judge.everywhere)
        np.testing.assert_equal(contents(levels.at(threshold)), contents(machine))


def search_of(seed, weighted=False):
    random = np.random.default_rng(seed)
    label = np.repeat(random.choice([0, 0, 0, 0, 1, np.nan], 60), random.integers(1, 25, 60))
    label[:2] = 0, 1
    score = random.integers(1, 20, len(label)) / 20 * (random.random(len(label)) < 0.2)
    score = np.where(label == 1, random.integers(6, 21, len(label)) / 20, score)
    times_s = np.cumsum(random.choice([0.25] * 30 + [0.1, 2.5], len(label)))
    names = np.arange(len(label)) // random.choice([100, 1000])
    trigger = Trigger(*random.choice([(1, 1), (2, 3)]).tolist())
    data = as_dataset(score, label, times_s, names, make_policy(hold_s=0.3, trigger=trigger))
    if weighted:
        first, *others = data.recordings
        weight = random.choice([1.0, 4.0], len(first.labels.weight))
        first = replace(first, labels=replace(first.labels, weight=weight))
        data = replace(data, recordings=(first, *others))
    return ThresholdSearch(Study.of(data, PLAIN), data.policy)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("without", [None, 1])
def test_the_sweep_equals_the_stops_judged_at_each_threshold(seed, without):
    search, thresholds = search_of(seed, weighted=seed % 2), np.arange(1, 21) / 20
    study, judge = search.study, search.study.judge
    sweep = search.fit(replace(PLAIN, max_false_stops_per_hour=1)).sweep()

    curve = sweep.at(thresholds, without)

    for index, threshold in enumerate(thresholds):
        policy = search.start.with_source("front", threshold=threshold)
        found = study.against_ceiling(search.stops(policy, judge.everywhere), {without} - {None})
        at_worst = found.false_stops + found.unlabelled_stops, found.needless_s + found.unlabelled_s
        swept = curve.false_stops_per_hour[index], curve.needless_s_per_hour[index]
        assert np.multiply(swept, found.hours) == pytest.approx(at_worst, abs=1e-5)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("limit", ["max_false_stops_per_hour", "max_needless_s_per_hour"])
def test_a_tighter_ceiling_never_lowers_the_threshold(seed, limit):
    search = search_of(seed)
    ceilings = [None, *np.geomspace(3600, 1, 40), 0]
    found = [search.fit(replace(PLAIN, **{limit: each})).choice.threshold for each in ceilings]
    thresholds = [threshold or np.inf for threshold in found]
    assert thresholds == sorted(thresholds)
    assert thresholds[0] < thresholds[-1]
