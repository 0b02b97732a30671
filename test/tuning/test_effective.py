"""The shortcut against the state machine itself."""

from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from decision_node.core.policy import Policy, Trigger
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Frames, Recording
from decision_node.replay.frames import replay
from decision_node.stats.timeline import trailing_max
from decision_node.tuning.effective import effective_scores
from test.support.policies import make_source

SCORES = [0.0, 0.0, 0.2, 0.2, 0.4, 0.6, 0.8, 1.0, float("nan"), 1.5]
WAITS_MS = [100] * 6 + [0, 50, 300, 301, 900, 11_000]
AGES_MS = [20] * 9 + [100, 101, 150, -20, -21, 10_000, 10_001, "frozen", "frozen"]


@st.composite
def frames(draw):
    rows = st.tuples(*map(st.sampled_from, (SCORES, WAITS_MS, AGES_MS, [False] * 15 + [True])))
    score, arrival, stamp, interrupted = [], [], [], []
    for value, wait_ms, age_ms, flag in draw(
        st.lists(rows, min_size=draw(st.sampled_from([0, 20])), max_size=40)
    ):
        arrival.append((arrival[-1] if arrival else 0) + wait_ms * NS_PER_MS)
        frozen_ns = stamp[-1] if stamp else 0
        stamp.append(frozen_ns if age_ms == "frozen" else arrival[-1] - age_ms * NS_PER_MS)
        score.append(value)
        interrupted.append(flag)
    counted = [value == 0 and draw(st.booleans()) for value in score]
    return Frames(
        np.array(score),
        np.zeros(len(score), np.int8),
        np.array(arrival, np.int64),
        np.array(stamp, np.int64),
        interrupted=np.array(interrupted, bool),
        counted=np.array(counted, bool),
    )


@settings(max_examples=250)
@given(
    st.lists(frames(), min_size=1, max_size=2),
    st.sampled_from([(1, 1), (1, 3), (2, 2), (2, 3), (3, 4), (2, 5)]),
    st.sampled_from([0, 0.1, 0.25, 1]),
)
def test_effective_scores_predict_as_the_state_machine_does(sources, trigger, hold_s):
    named = dict(zip(("front", "rear"), sources, strict=False))
    recording = Recording("r", Path("r"), "", named, duration_ns=0)
    for threshold in (0.1, 0.4, 0.5, 0.8, 1.0):
        settings = {name: make_source(threshold=threshold) for name in named}
        policy = Policy(settings, trigger=Trigger(*trigger), hold_s=hold_s)
        says = [effective_scores([recording], policy, name).at(threshold) for name in named]
        machine = replay(recording, policy)
        assert np.any([s.positive for s in says], axis=0).tolist() == machine.positive.tolist()
        assert np.any([s.stopped for s in says], axis=0).tolist() == machine.stopped.tolist()


def test_a_table_with_no_times_has_no_debounce_and_no_hold():
    score = np.array([0.9, 0.1, np.nan, 0.7])
    recording = Recording("r", Path("r"), "", {"front": Frames(score, np.zeros(4, np.int8))})
    policy = Policy({"front": make_source()}, trigger=Trigger(2, 3), hold_s=5)
    prediction = effective_scores([recording], policy, "front").at(0.5)
    assert prediction.positive.tolist() == [True, False, False, True]
    assert prediction.stopped.tolist() == [True, False, True, True]


def test_trailing_max_equals_a_loop_over_windows():
    random = np.random.default_rng(0)
    values, first = random.random(300), random.integers(0, np.arange(300) + 1)
    expected = [values[start : end + 1].max() for end, start in enumerate(first)]
    assert trailing_max(values, first).tolist() == expected
