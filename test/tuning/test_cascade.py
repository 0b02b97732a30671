"""The band's shortcut against the state machine itself."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision_node.core.policy import Band, Pending, Trigger
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Frames, Recording
from decision_node.replay.frames import replay
from decision_node.stats.timeline import Timeline
from decision_node.tuning.cascade import Cascade, covering_max, kth_largest
from test.support.policies import make_policy, make_source

SCORES = [0.0, 0.0, 0.0, 0.1, 0.2, 0.2, 0.4, 0.4, 0.6, 0.8, 1.0] * 3 + [np.nan, 1.5]
OPINIONS = [0.0, 0.1, 0.3, 0.5, 0.7, 1.0] * 2 + [np.nan]
WAITS_MS = [100] * 20 + [0, 0, 20, 50, 50, 300, 301, 900, 11_000]
AGES_MS = [20] * 30 + [0, 100, 400, 401, -20, -21, 10_001]
DELAYS_MS = [0, 0, 30, 30, 80, 81, 100, 150, 200, 290, 380, 381, 500]


def random_recording(random):
    def draw(values):
        return random.choice(values, length)

    length = random.choice([0, 1, 5, 40, 40, 40])
    arrival_ns = draw(WAITS_MS).cumsum() * NS_PER_MS
    stamp_ns = arrival_ns - draw(AGES_MS) * NS_PER_MS
    opinion = draw(OPINIONS)
    # One image has one verdict, which belongs to the first frame with its stamp.
    opinion[np.setdiff1d(np.arange(length), np.unique(stamp_ns, return_index=True)[1])] = np.nan
    frames = Frames(
        draw(SCORES),
        np.zeros(length, np.int8),
        arrival_ns,
        stamp_ns,
        interrupted=random.random(length) < 0.03,
        verifier_score=opinion,
        verdict_delay_ns=draw(DELAYS_MS) * NS_PER_MS,
    )
    return Recording("r", Path("r"), "", {"front": frames}, duration_ns=0)


def without_times(recording):
    """A table has no invalid score either."""
    frames = replace(recording.frames["front"], arrival_ns=None, stamp_ns=None, interrupted=None)
    frames = replace(frames, score=np.nan_to_num(frames.score).clip(0, 1))
    return replace(recording, frames={"front": frames}, duration_ns=None)


def assert_like_the_machine(recordings, policy, unsure_band):
    cascade = Cascade(Timeline.of(recordings, "front"), policy)
    for top, clear_below in ((0.6, 0.5), (1.0, 0.3)):
        bottoms = cascade.scores(top, clear_below)
        for bottom, pending in ((0.1, Pending.STOP), (0.2, Pending.WAIT), (0.3, Pending.STOP)):
            band = Band(bottom, clear_below, 1.0 if unsure_band else clear_below, pending)
            banded = policy.with_source("front", threshold=top, band=band)
            machine = [replay(recording, banded) for recording in recordings]
            positive, stopped, wait_ns = (
                np.concatenate([getattr(each, name) for each in machine])
                for name in ("positive", "stopped", "wait_ns")
            )
            ours = bottoms.effective.at(bottom)
            waits = ours.positive & (bottoms.on_arrival < bottom)
            assert ours.positive.tolist() == positive.tolist()
            assert (cascade.delay_ns * waits).tolist() == wait_ns.tolist()
            if pending is Pending.STOP:
                assert ours.stopped.tolist() == stopped.tolist()
            else:
                assert (ours.stopped >= stopped).all()


@pytest.mark.parametrize("trigger", [(1, 1), (1, 3), (2, 2), (2, 3), (3, 4), (2, 5)])
@pytest.mark.parametrize("hold_s", [0, 0.1, 0.25, 1])
def test_every_bottom_predicts_as_the_state_machine_does(trigger, hold_s):
    random = np.random.default_rng([*trigger, int(hold_s * 100)])
    for _ in range(12):
        policy = make_policy(
            make_source(timeout_s=random.choice([0.15, 0.3]).item()),
            trigger=Trigger(*trigger),
            hold_s=hold_s,
            latency_budget_ms=random.choice([100, 400]).item(),
        )
        recordings = [random_recording(random) for _ in range(2)]
        assert_like_the_machine(recordings, policy, trigger == (1, 1) and random.random() < 0.5)


def test_rows_with_no_times_predict_as_the_state_machine_does():
    random = np.random.default_rng(0)
    recordings = [without_times(random_recording(random)) for _ in range(10)]
    policy = make_policy(trigger=Trigger(2, 3), latency_budget_ms=200)
    assert_like_the_machine(recordings, policy, unsure_band=True)


def test_slow_verdicts_at_start_up_can_only_overstate_the_time_stopped():
    time_ns, score = np.arange(12) * 100 * NS_PER_MS, np.repeat([0.4, 0], 6)
    opinions = {"verifier_score": np.zeros(12), "verdict_delay_ns": np.full(12, 350 * NS_PER_MS)}
    frames = Frames(score, np.zeros(12, np.int8), time_ns, time_ns, **opinions)
    recording = Recording("r", Path("r"), "", {"front": frames}, duration_ns=0)
    source = make_source(threshold=0.6, band=Band(0.3, 0.5, 0.5))
    policy = make_policy(source, trigger=Trigger(1, 3), latency_budget_ms=400)
    ours = Cascade(Timeline.of([recording], "front"), policy).scores(0.6, 0.5).effective.at(0.3)
    machine = replay(recording, policy)
    assert not ours.positive.any() and not machine.positive.any()
    assert (ours.stopped >= machine.stopped).all() and not ours.stopped[-1]


def test_covering_max_equals_a_loop_over_intervals():
    random = np.random.default_rng(0)
    values, start = random.random(40), random.integers(0, 300, 40)
    end = np.minimum(start + random.integers(0, 40, 40), 300)
    expected = [values[(start <= at) & (at < end)].max(initial=0) for at in range(300)]
    assert covering_max(values, start, end, 300).tolist() == expected


def test_kth_largest_equals_a_sort():
    arrays = np.random.default_rng(0).integers(0, 9, (5, 100))
    for k in range(1, 6):
        assert kth_largest(arrays, k).tolist() == np.sort(arrays, axis=0)[-k].tolist()
