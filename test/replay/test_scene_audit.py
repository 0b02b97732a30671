"""A rollout's scene, run again from its snapshot."""

import json
import math
import struct
from dataclasses import replace
from pathlib import Path

import pytest

from decision_node import save_policy
from decision_node.core.decision import Cause
from decision_node.core.inputs import Context, Drive, Frame, Odometry
from decision_node.core.policy import Liveness, Policy, Source, Tracking, Zone
from decision_node.data.bags.bag import open_bag
from decision_node.rollouts.journal import HEADER_TOPIC
from decision_node.scene.detections import Detection, Observation
from test.support import messages
from test.support.bags import write_bag
from test.support.cli import refusal, run
from test.support.rollouts import ScriptedRollout
from test.support.trips import (
    BODY,
    FRONT,
    OBJECTS,
    PERSON,
    POLICY,
    Lane,
    people,
    record_trip,
    with_zone,
)

APPROACH = [
    replace(PERSON, start_s=1, lasts_s=3, ahead_m=1.8),
    replace(PERSON, ahead_m=0.9, lasts_s=0.7),
]


def approach():
    return Lane(APPROACH, 5, wanted=lambda time_s: None if 3.0 < time_s < 3.9 else 1.2)


def audited(path):
    return run("replay", path, "--json").json


def rewritten(folder, target, change):
    """A copy in which ``change`` maps each topic and message to another, or to None."""
    with open_bag(folder) as bag:
        found = [(t, bag.topics[t].type, ns, change(t, d)) for t, ns, d in bag.messages(bag.topics)]
    return write_bag(target, [record for record in found if record[3]])


@pytest.mark.parametrize("stage", [{}, {"shadow": True}, {"latch": True}])
def test_it_replays_exactly_across_rotations_and_swaps(tmp_path, stage):
    fixed = with_zone(Zone(x_m=(0, 2)), tracking=None)
    swaps = {
        1.5: replace(POLICY, robot=replace(BODY, margin_m=0.3)),
        2.2: fixed,
        2.8: fixed.with_source("front", tracking=Tracking(evidence_s=0.1)),
        3.5: POLICY,
    }
    record_trip(tmp_path, POLICY, approach(), (1.2, 2.0, 2.5, 3.2, 3.8), swaps, **stage)
    for rollout in tmp_path.iterdir():
        assert audited(rollout)["matches_recorded"] is True


def _moved(entry):
    fact = entry.input.fact
    return entry._replace(input=entry.input._replace(fact=fact._replace(x_m=fact.x_m + 1)))


def _with(**changes):
    return lambda entry: entry._replace(input=entry.input._replace(**changes))


CHANGES = {
    "score": (lambda e: isinstance(e.input, Frame) and e.input.score, _with(score=0.81)),
    "full score": (
        lambda e: isinstance(e.input, Frame) and e.input.full_score,
        _with(full_score=None),
    ),
    "remembered": (
        lambda e: isinstance(e.input, Frame) and e.input.remembered,
        _with(remembered=0.0),
    ),
    "recheck": (
        lambda e: isinstance(e.input, Drive) and any(not r.score for r in e.input.rechecks),
        _with(rechecks=()),
    ),
    "passed": (lambda e: 0 < e.passed < 1, lambda e: e._replace(passed=e.passed * 1.000001)),
    "odometry": (
        lambda e: isinstance(e.input, Context) and isinstance(e.input.fact, Odometry),
        _moved,
    ),
}


@pytest.mark.parametrize("what", CHANGES)
def test_a_change_that_moves_no_decision_is_found_at_its_entry(tmp_path, what):
    (chosen, change), changed = CHANGES[what], []

    def alter(entry):
        if changed or entry.number < 20 or not chosen(entry):
            return entry
        changed.append(entry.number)
        return change(entry)

    lane = Lane(APPROACH, 5, wanted=lambda time_s: 0.3 if time_s < 1.3 else 1.5)
    record_trip(tmp_path, lane=lane, alter=alter)
    [rollout] = audited(tmp_path)["rollouts"]
    assert rollout["matches_recorded"] is False
    assert "the scene" in rollout["mismatch"]["words"]
    assert rollout["mismatch"]["entry"] - changed[0] in ((1, 2, 3) if what == "odometry" else (0,))


def test_another_libms_last_bits_are_no_mismatch(tmp_path):
    def nudged(entry):
        entry = entry._replace(passed=entry.passed * (1 - 1e-14))
        frame = isinstance(entry.input, Frame)
        return _with(score=entry.input.score * (1 + 1e-14))(entry) if frame else entry

    record_trip(tmp_path, lane=approach(), alter=nudged)
    assert audited(tmp_path)["matches_recorded"] is True


def test_a_fault_that_the_scene_does_not_give_is_a_mismatch(tmp_path):
    def faulted(entry):
        if isinstance(entry.input, Frame) and entry.number > 20:
            return _with(score=float("nan"), fault=Cause.STALE)(entry)
        return entry

    record_trip(tmp_path, lane=approach(), alter=faulted)
    assert audited(tmp_path)["matches_recorded"] is False


def test_without_its_messages_the_scene_is_unchecked_and_the_journal_still_gives_the_stops(
    tmp_path,
):
    [whole] = record_trip(tmp_path, lane=approach())
    bare = rewritten(whole, tmp_path / "bare", lambda t, data: None if t == "/detections" else data)
    found, expected = audited(bare), audited(whole)
    assert found["matches_recorded"] is None
    assert "is missing" in found["rollouts"][0]["gap"]["words"]
    assert [s["end"] for s in found["stops"]] == [s["end"] for s in expected["stops"]]


def test_two_sources_on_one_topic_with_liveness_and_a_broken_message(tmp_path):
    alive = Liveness("/alive", "std_msgs/msg/Bool")
    reading = replace(FRONT.reading, topic="/detections", zone=Zone(), liveness=alive)
    sources = {
        name: Source(reading, 0.5, tracking=Tracking(memory_s=memory_s))
        for name, memory_s in (("short", 0.2), ("long", 1.0))
    }
    with ScriptedRollout(tmp_path, Policy(sources)) as rollout:
        for index in range(40):
            ros_ns, topic, kind = rollout.ns(index / 10), "/detections", OBJECTS
            data = messages.serialise(kind, people(ros_ns, [(0.8, 2, 0)]))
            seen = Observation(ros_ns, "camera", [Detection(0.8, x_m=2, y_m=0, z_m=0)])
            if index == 15:
                data, seen = data[:9], None
            elif not 5 <= index < 20:
                topic, kind = alive.topic, alive.type
                data, seen = messages.boolean(True), Observation(None)
            rollout.message(index / 10, topic, kind, data)
            for name in sources:
                frame = Frame(ros_ns, ros_ns, name, seen and seen.stamp_ns, math.nan)
                if seen:
                    sight = rollout.scene.see(ros_ns, name, seen)
                    frame = sight.marking(frame._replace(score=sight.score))
                rollout.take(frame, topic)
    found = audited(rollout.folder)
    assert found["matches_recorded"] is True and found["stops"][-1]["end"] > 3
    save_policy(Policy({f"{name}_2": each for name, each in sources.items()}), tmp_path / "p.yaml")
    again = run("replay", rollout.folder, "--policy", tmp_path / "p.yaml", "--json").json
    assert [s["end"] for s in again["stops"]] == [s["end"] for s in found["stops"]]


SNAPSHOTS = {
    "a newer key": (lambda scene: scene["path"].update(novel=1), "upgrade decision_node"),
    "a lost key": (lambda scene: scene["path"].pop("motion"), "journal is damaged"),
    "another kind": (lambda scene: scene.update(path=7), "journal is damaged"),
    "text for a time": (lambda scene: scene.update(ros_ns="x"), "journal is damaged"),
}


@pytest.mark.parametrize("case", SNAPSHOTS)
def test_a_damaged_or_newer_snapshot_is_refused(tmp_path, case):
    change, words = SNAPSHOTS[case]

    def damaged(topic, data):
        if topic != HEADER_TOPIC:
            return data
        values = json.loads(data[8:].rstrip(b"\0"))
        change(values["scene"])
        text = json.dumps(values).encode() + b"\0"
        return data[:4] + struct.pack("<I", len(text)) + text

    second = record_trip(tmp_path, lane=approach(), rotate_s=[2])[1]
    assert words in refusal("replay", rewritten(second, tmp_path / "damaged", damaged))


def test_a_stored_rollout_of_the_real_node_replays_exactly():
    """From ``test/ros/test_stopping_path_loop.py``. A scene that scores them otherwise is a new
    ``journal.READER``, and needs new samples.
    """
    found = audited(Path(__file__).parents[1] / "samples" / "stopping_path_rollouts")
    assert [each["matches_recorded"] for each in found["rollouts"]] == [True] * 3
    assert "hazard" in [stop["reason"] for stop in found["stops"]]
    assert found["slowed_s"] > 0
