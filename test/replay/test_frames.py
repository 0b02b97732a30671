from pathlib import Path

import numpy as np
import pytest

from decision_node.core.policy import Band, Pending, Policy, Trigger
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Frames, Recording
from decision_node.replay.frames import replay
from test.support.policies import make_policy, make_source


def frames(scores, times_ms=None, verdicts=None, delay_ms=None, **columns):
    time_ns = np.array(times_ms or range(0, 100 * len(scores), 100)) * NS_PER_MS
    if verdicts is not None:
        columns["verifier_score"] = np.array(verdicts, float)
        columns["verdict_delay_ns"] = np.full(len(scores), delay_ms * NS_PER_MS)
    return Frames(
        np.array(scores, float), np.zeros(len(scores), np.int8), time_ns, time_ns, **columns
    )


def recording(end_ms=None, **sources):
    last_ns = max(int(each.arrival_ns[-1]) for each in sources.values())
    return Recording("r", Path("r"), "", sources, duration_ns=(end_ms or 0) * NS_PER_MS or last_ns)


def stops_ms(replayed):
    return [(s.reason.word, s.start_ns // NS_PER_MS, s.end_ns // NS_PER_MS) for s in replayed.stops]


def banded(pending=Pending.STOP):
    return make_policy(make_source(band=Band(0.2, 0.3, 0.7, pending)), hold_s=0)


def test_a_hazard_stops_until_the_first_frame_after_its_hold():
    replayed = replay(recording(front=frames([0, 0.9, 0, 0, 0, 0])), make_policy(hold_s=0.25))
    assert replayed.positive.tolist() == [False, True, True, True, False, False]
    assert stops_ms(replayed) == [("hazard", 100, 400)]


def test_silence_stops_at_the_timeout_and_earns_no_recall():
    silent = recording(2000, front=frames([0, 0, 0, 0], [0, 100, 1000, 1100]))
    replayed = replay(silent, make_policy(hold_s=0.05))
    assert stops_ms(replayed) == [("stale", 400, 1100), ("stale", 1400, 2000)]
    assert replayed.stopped.tolist() == [False, False, True, False]
    assert not replayed.positive.any()


def test_an_interruption_empties_the_window():
    cut = frames([0, 0.9, 0.9, 0.9], interrupted=np.array([False, False, True, False]))
    replayed = replay(recording(front=cut), make_policy(trigger=Trigger(2, 2), hold_s=0))
    assert replayed.positive.tolist() == [False, False, False, True]


@pytest.mark.parametrize(
    ("verdict", "delay_ms", "positive", "end_ms"),
    [
        (0.9, 30, True, 250),
        (0.5, 30, True, 250),
        (0.1, 30, False, 130),
        (0.9, 120, False, 250),
        (np.nan, 0, False, 250),
    ],
    ids=["hazard", "unsure", "clear", "late", "missing"],
)
def test_only_a_timely_verdict_earns_recall(verdict, delay_ms, positive, end_ms):
    asked = frames([0, 0.3, 0], [0, 100, 250], [1, verdict, 1], delay_ms)
    replayed = replay(recording(front=asked), banded())
    assert replayed.positive.tolist() == [False, positive, False]
    assert replayed.stopped.tolist() == [False, True, False]
    assert stops_ms(replayed) == [("escalation", 100, end_ms)]


def test_a_waiting_robot_stops_when_the_verdict_comes():
    asked = frames([0, 0.3, 0], None, [0, 0.9, 0], 30)
    replayed = replay(recording(front=asked), banded(Pending.WAIT))
    assert stops_ms(replayed) == [("hazard", 130, 200)]
    assert replayed.decided_ns[1] == 130 * NS_PER_MS


def test_a_frame_sees_other_sources_frames_of_the_same_moment():
    policy = Policy({"front": make_source(), "rear": make_source("/rear")}, hold_s=0)
    replayed = replay(recording(front=frames([0, 0, 0.9, 0]), rear=frames([0, 0.9, 0, 0])), policy)
    assert replayed.positive.tolist() == [False, True, True, False]
    assert stops_ms(replayed) == [("hazard", 100, 300)]


def test_rows_without_times_have_no_debounce_or_hold():
    rows = Frames(
        np.array([0.9, 0, 0.3, 0, 0.3, 0]),
        np.zeros(6, np.int8),
        verifier_score=np.array([0, 0, 0.9, 0, np.nan, 0]),
    )
    policy = make_policy(banded().sources["front"], trigger=Trigger(3, 5), hold_s=9)
    replayed = replay(Recording("r", Path("r"), "", {"front": rows}), policy)
    assert replayed.positive.tolist() == [True, False, True, False, False, False]
    assert replayed.stopped.tolist() == [True, False, True, False, True, False]
    assert replayed.stops == ()
