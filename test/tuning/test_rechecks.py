"""Frames with a scene's scores, against a state machine that gets the node's own inputs."""

import math
from dataclasses import replace
from pathlib import Path

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from decision_node.core.decision import Cause
from decision_node.core.inputs import Drive, Fault, Frame, Recheck, Tick, Twist
from decision_node.core.machine import Machine
from decision_node.core.policy import Band, Policy
from decision_node.core.units import NS_PER_MS
from decision_node.data.source_frames import with_scene
from decision_node.policy_file import policy_id
from decision_node.recording import Dataset, Frames, Labels, Recording, StopLog
from decision_node.replay.frames import replay
from decision_node.stats.coverage import Coverage, as_one
from decision_node.stats.false_stops import StopJudge
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.band import BandSearch
from decision_node.tuning.band_comparison import Approach
from decision_node.tuning.effective import effective_scores, stop_levels
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tune import tune, tune_band
from test.support.bags import contents
from test.support.policies import make_policy, make_source

SCORES = st.sampled_from([0.0, 0.0, 0.0, 0.2, 0.4, 0.6, 1.0])
FAULTS = st.sampled_from([None] * 12 + [Cause.STALE, Cause.INVALID, Cause.OVERLOAD])
WAITS_MS = st.sampled_from([50] * 6 + [0, 0, 20, 300, 301, 900])
AGES_MS = st.sampled_from([20] * 8 + [101, -21])


@st.composite
def inputs(draw):
    rows = st.tuples(st.booleans(), WAITS_MS, AGES_MS, SCORES, SCORES, FAULTS)
    found, now_ns = [], 0
    for is_frame, wait_ms, age_ms, score, higher, fault in draw(
        st.lists(rows, min_size=draw(st.sampled_from([0, 20])), max_size=40)
    ):
        now_ns += wait_ms * NS_PER_MS
        score, full = (math.nan,) * 2 if fault else (score, max(score, higher))
        if is_frame:
            frame = Frame(now_ns, now_ns, "front", now_ns - age_ms * NS_PER_MS, score)
            found.append(frame._replace(fault=fault, full_score=full))
        else:
            found.append(Drive(now_ns, now_ns, Twist(), (Recheck("front", score, full, fault),)))
    return found


def recording_of(items, start_ns, end_ns):
    own, rechecks = [], []
    for item in items:
        if isinstance(item, Frame):
            own.append(item)
        else:
            rechecks.append((len(own), item.ros_ns - start_ns, item.rechecks[0]))
    times_ns = np.array([(f.ros_ns, f.stamp_ns) for f in own], np.int64).reshape(-1, 2) - start_ns
    bare = Frames(np.zeros(len(own)), np.zeros(len(own), np.int8), *times_ns.T)
    scores = [(f.score, f.full_score, f.fault, f.remembered) for f in own]
    frames = {"front": with_scene(bare, scores, rechecks, pool=False)}
    return Recording("r", Path("r"), "", frames, duration_ns=end_ns - start_ns, start_ns=start_ns)


def by_the_machine(items, policy, end_ns):
    """Its stops, and its decision at each frame."""
    machine, log, decisions = Machine(policy), StopLog(), []
    log.note(0, machine.decision, policy_id(policy))
    for item in [*items, Fault(end_ns, end_ns, Cause.FAULT, "nobody")]:
        while (due_ns := machine.deadline_ns()) is not None and due_ns <= item.ros_ns:
            log.note(due_ns, machine.step(Tick(due_ns, due_ns)), policy_id(policy))
        if not isinstance(item, Fault):
            log.note(item.ros_ns, machine.step(item), policy_id(policy))
        decisions += [machine.decision] * isinstance(item, Frame)
    return log.close(end_ns), decisions


def at_the_full_command(items):
    """Each frame with the highest full score until the next. Of the commands, only faults stay."""
    found, last = [], None
    for item in items:
        if isinstance(item, Frame):
            last = len(found)
            found.append(item._replace(score=item.full_score))
        elif item.rechecks[0].fault:
            found.append(item)
        elif last is not None and item.rechecks[0].full_score > found[last].score:
            found[last] = found[last]._replace(score=item.rechecks[0].full_score)
    return found


@settings(max_examples=100)
@given(inputs(), st.sampled_from([0, 0.1, 0.25, 1]), st.integers(0, 40))
def test_replay_and_the_levels_stop_as_the_machine_does_across_a_rotation(items, hold_s, cut):
    end_ns = (items[-1].ros_ns if items else 0) + 10**8
    cut_ns = items[cut].ros_ns if cut < len(items) else end_ns
    run = as_one([recording_of(items[:cut], 0, cut_ns), recording_of(items[cut:], cut_ns, end_ns)])
    for threshold in (0.1, 0.5, 1.0):
        policy = make_policy(make_source(threshold=threshold), hold_s=hold_s)
        stops, judge = by_the_machine(items, policy, end_ns)[0], StopJudge([_covered(run, policy)])
        assert replay(run, policy).stops == stops
        levels = stop_levels([run], judge, policy, "front")
        np.testing.assert_equal(contents(levels.at(threshold)), contents(judge.place([stops])))


def _covered(recording, policy):
    return Coverage.of(recording, [(0, policy)])


@settings(max_examples=100)
@given(inputs(), st.sampled_from([0, 0.1, 0.25, 1]))
def test_counts_are_those_of_a_machine_that_is_given_the_full_commands_scores(items, hold_s):
    end_ns = items[-1].ros_ns if items else 0
    recording = recording_of(items, 0, end_ns)
    for threshold in (0.1, 0.5, 1.0):
        policy = Policy({"front": make_source(threshold=threshold)}, hold_s=hold_s)
        decisions = by_the_machine(at_the_full_command(items), policy, end_ns)[1]
        shortcut = effective_scores([recording], policy, "front").at(threshold)
        for found in (shortcut, replay(recording, policy)):
            assert found.positive.tolist() == [each.positive for each in decisions]
            assert found.stopped.tolist() == [each.stop for each in decisions]


def only_slowing(**columns):
    """Twelve minutes whose scores all lie beyond the path that stops the robot."""
    label = np.arange(7200) % 100 >= 90
    data = as_dataset(0.2 + 0.6 * label, label, np.arange(7200) / 10, None, make_policy(hold_s=0))
    [recording] = data.recordings
    frames = replace(recording.frames["front"], stop_score=np.zeros(7200), **columns)
    return replace(data, recordings=(replace(recording, frames={"front": frames}),))


def test_the_reference_for_drift_is_of_the_scores_that_the_node_watches():
    policy = tune(only_slowing(), Requirements(confidence_level=None)).policy
    assert set(policy.provenance["drift_reference"]["sources"]["front"]["block_means"]) == {0}


def test_the_verifier_alone_stops_by_its_own_scores():
    verdicts = np.where((np.arange(7200) % 100 >= 90) | (np.arange(7200) % 100 == 50), 0.9, 0.1)
    data = only_slowing(verifier_score=verdicts, verdict_delay_ns=np.zeros(7200, np.int64))
    rows = tune_band(data, Requirements(confidence_level=None), 0.5).band.comparison.rows
    assert rows[Approach.BIG_ALONE].figures.false_stops == 72


def banded_recording(random):
    time_ns, hazard = np.arange(200) * 10**8, np.arange(200) % 20 >= 15
    labels = Labels.complete(time_ns, time_ns + 10**8, hazard)
    score = random.choice([0, 0, 0.15, 0.3, 0.5, 0.9], 200)
    frames = Frames(
        score,
        hazard.astype(np.int8),
        time_ns,
        time_ns,
        verifier_score=random.choice([0.1, 0.9], 200),
        verdict_delay_ns=np.full(200, 30 * NS_PER_MS),
        remembered=np.minimum(score, random.choice([0, 0, 0.15, 0.3, 0.5], 200)),
    )
    return Recording("r", Path("r"), "", {"front": frames}, labels, 200 * 10**8)


def test_a_remembered_object_in_the_band_gets_no_verdict_in_replay_or_in_tuning():
    recording, start = banded_recording(np.random.default_rng(0)), make_policy(hold_s=0)
    search = BandSearch(Study.of(Dataset((recording,), start), Requirements()), start, 1.0)
    frames = recording.frames["front"]
    for bottom in (0.1, 0.2, 0.4):
        policy = start.with_source("front", threshold=0.8, band=Band(bottom, 0.5, 0.5))
        asked = (frames.score >= bottom) & (frames.remembered < bottom)
        expected = (frames.score >= 0.8) | (asked & (frames.verifier_score > 0.5))
        assert replay(recording, policy).positive.tolist() == expected.tolist()
        assert search.predict(policy).positive.tolist() == expected.tolist()
        swept = search.cascade_from(0.0).scores(0.8, 0.5).effective.at(bottom).positive
        assert not (swept & ~expected).any()

    cleared = replace(frames, score=np.full(200, 0.5), verifier_score=np.zeros(200))
    for remembered, lasts in ((0.0, False), (0.5, True)):
        each = replace(cleared, remembered=np.full(200, remembered))
        first, *_ = replay(replace(recording, frames={"front": each}), policy).stops
        assert first.ongoing is lasts
