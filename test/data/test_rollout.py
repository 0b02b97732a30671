import shutil
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.policy import Band, Policy, Reading, Source
from decision_node.data.bags.bag import open_bag
from decision_node.data.rollout import read_entries, read_header
from decision_node.errors import InputError
from decision_node.policy_file import policy_id
from test.support import messages
from test.support.bags import scene, write_bag
from test.support.messages import DETECTIONS, Box
from test.support.policies import make_policy, make_source
from test.support.rollouts import ScriptedRollout

MS = 1_000_000
PEOPLE = Reading("/detections", DETECTIONS, ("person",))
CARS = replace(PEOPLE, classes=("car",))


def record_people_and_cars(parent, reading=PEOPLE, count=3, **header):
    """People score 0.1, 0.2... and cars 0.9, 0.8...; every frame has a chunk of its own."""
    with ScriptedRollout(parent, Policy({"front": Source(reading, 0.5)}), **header) as rollout:
        for step in range(1, count + 1):
            at_s = step / 10
            data = messages.detections(rollout.ns(at_s), [at_s, Box(1 - at_s, "car")])
            rollout.frame(at_s + 0.03, at_s, data=data, stamp_s=at_s)
            rollout.writer.flush()
    return rollout.folder


def test_entries_come_back_as_they_were_written(tmp_path):
    with ScriptedRollout(tmp_path) as rollout:
        written = [rollout.frame(0.1, 0.9), rollout.tick(0.2)]
    with open_bag(rollout.folder) as bag:
        assert read_header(bag) == rollout.writer.header
        assert [entry._replace(message=None) for entry in read_entries(bag)] == written
    with open_bag(write_bag(tmp_path / "bag", scene([0.1]))) as bag:
        assert read_header(bag) is None


def test_a_rollout_brings_its_policy_stops_marks_and_tags(tmp_path, load):
    first, second = make_policy(hold_s=0.1), make_policy(hold_s=0.2)
    about = {"tags": {"site": "north"}, "detector_ids": {"front": "v2"}, "clip_s": 3.0}
    with ScriptedRollout(tmp_path, first, **about) as rollout:
        for step, score in enumerate([0.1, 0.9, 0.1, 0.1], 1):
            rollout.frame(step / 10, score)
        rollout.command(0.45, Action.RANDOM_CLIP)
        rollout.command(0.46, Action.RESET)
        rollout.swap(0.5, second)
        rollout.tick(0.6)
    dataset = load(rollout.folder, policy=None)
    [recording] = dataset.recordings
    found = recording.rollout
    assert dataset.policy == first
    assert [(s.start_ns // MS, s.end_ns // MS, s.reason, s.policy_id) for s in found.stops] == [
        (0, 100, Cause.STARTUP, policy_id(first)),
        (200, 300, Cause.HAZARD, policy_id(first)),
        (500, 600, Cause.STARTUP, policy_id(second)),
    ]
    assert found.policies == ((0, first), (500 * MS, second))
    assert found.marks == ((450 * MS, Action.RANDOM_CLIP),)
    assert (recording.tags, recording.detector_ids, found.clip_s) == tuple(about.values())


def test_another_policy_reads_the_recorded_bytes_again_at_the_journals_times(tmp_path, load):
    folder = record_people_and_cars(tmp_path, detector_ids={"front": "v2"})
    [recording] = load(folder, policy=Policy({"cars": Source(CARS, 0.5)})).recordings
    assert_array_equal(recording.frames["cars"].score, [0.9, 0.8, 0.7])
    assert_array_equal(recording.frames["cars"].arrival_ns, [130 * MS, 230 * MS, 330 * MS])
    assert recording.detector_ids == {"cars": "v2"}


def test_a_damaged_chunk_is_a_gap_and_later_frames_keep_their_own_bytes(tmp_path, load):
    folder = record_people_and_cars(tmp_path, count=4)
    [file] = folder.glob("*.mcap")
    pieces = file.read_bytes().split(b"\x28\xb5\x2f\xfd")
    pieces[2] = bytes(20) + pieces[2][20:]
    file.write_bytes(b"\x28\xb5\x2f\xfd".join(pieces))
    [recording] = load(folder, policy=CARS).recordings
    assert_array_equal(recording.frames["front"].score, [0.9, 0.7, 0.6])
    assert_array_equal(recording.frames["front"].interrupted, [False, True, False])
    assert recording.rollout.lost_entries == 1


def test_overloads_swaps_and_gaps_interrupt_the_next_frame(tmp_path, load):
    with ScriptedRollout(tmp_path) as rollout:
        rollout.frame(0.0, 0.1)
        rollout.fault(0.05, Cause.OVERLOAD, "front")
        rollout.frame(0.1, 0.1)
        rollout.frame(0.2, 0.1)
        rollout.swap(0.25, make_policy(hold_s=1))
        rollout.frame(0.3, 0.1)
        rollout.frame(0.4, 0.1, lose=True)
        rollout.frame(0.5, 0.1)
    for policy in (None, make_policy()):
        dataset = load(rollout.folder, policy=policy)
        assert_array_equal(dataset.recordings[0].frames["front"].interrupted, [0, 1, 0, 1, 1])
        assert "its journal has gaps" in dataset.notes[0]


@pytest.mark.parametrize(
    ("verdict", "unsure"), [(0.0, False), (0.5, True), (np.nan, True), (None, True)]
)
def test_verdicts_are_kept_and_a_stop_knows_when_one_did_not_settle_it(
    tmp_path, load, verdict, unsure
):
    policy = make_policy(make_source(band=Band(0.2, 0.1, 0.9)))
    with ScriptedRollout(tmp_path, policy) as rollout:
        rollout.frame(0.0, 0.0)
        rollout.frame(0.1, 0.3)
        if verdict is not None:
            rollout.verdict(0.14, 0.1, verdict)
        rollout.frame(0.25, 0.0)
    [recording] = load(rollout.folder, policy=None).recordings
    frames, [stop] = recording.frames["front"], recording.rollout.stops
    assert (stop.reason, stop.unsure) == (Cause.ESCALATION, unsure)
    if verdict in (0.0, 0.5):
        assert_array_equal(frames.verifier_score, [np.nan, verdict, np.nan])
        assert frames.verdict_delay_ns[1] == 40 * MS


def test_a_topic_that_was_only_recorded_can_be_tuned_on(tmp_path, load):
    with ScriptedRollout(tmp_path) as rollout:
        rollout.frame(0.0, 0.1)
        rollout.message(0.2, "/detections", DETECTIONS, messages.detections(rollout.ns(0.1), [0.7]))
    frames = load(rollout.folder).recordings[0].frames["front"]
    assert (frames.score, frames.stamp_ns, frames.arrival_ns) == ([0.7], [100 * MS], [200 * MS])


def test_a_message_carried_over_from_the_last_rollout_is_no_frame(tmp_path, load):
    with ScriptedRollout(tmp_path) as rollout:
        for at_s, score in [(-1e-9, 0.9), (0.0, 0.2)]:
            data = messages.detections(rollout.ns(at_s), [score])
            rollout.message(at_s, "/detections", DETECTIONS, data)
    assert_array_equal(load(rollout.folder).recordings[0].frames["front"].score, [0.2])


def test_a_source_that_never_published_has_no_frames(tmp_path, load):
    with ScriptedRollout(tmp_path) as rollout:
        rollout.tick(1.0)
    dataset = load(rollout.folder, policy=make_policy())
    assert not len(dataset.recordings[0].frames["front"].score)
    assert "/score has no messages" in dataset.notes[0]


def test_rollouts_that_read_differently_need_a_policy(tmp_path, load):
    record_people_and_cars(tmp_path / "fleet")
    record_people_and_cars(tmp_path / "fleet", CARS)
    with pytest.raises(InputError, match="give --policy"):
        load(tmp_path / "fleet", policy=None)
    assert len(load(tmp_path / "fleet").recordings) == 2


def test_the_newest_rollouts_policy_is_the_starting_one(tmp_path, load):
    for robot_id, day in (("a", 2), ("b", 1)):
        about = {"robot_id": robot_id, "wall_start_ns": day * 86_400 * 10**9}
        with ScriptedRollout(tmp_path / "fleet", make_policy(hold_s=day), **about) as rollout:
            rollout.frame(0.0, 0.1)
    assert load(tmp_path / "fleet", policy=None).policy.hold_s == 2


def test_different_detectors_are_never_mixed_silently(tmp_path, load):
    for version in ("v1", "v2"):
        record_people_and_cars(tmp_path / "fleet", detector_ids={"front": version})
    with pytest.raises(InputError, match="--mix-detectors"):
        load(tmp_path / "fleet")
    [note] = load(tmp_path / "fleet", mix_detectors=True).notes
    assert "'v1'" in note and "'v2'" in note


def test_a_copy_taken_while_recording_is_the_same_rollout(tmp_path, load):
    with ScriptedRollout(tmp_path) as rollout:
        rollout.frame(0.0, 0.1)
        rollout.writer.flush()
        early = shutil.copytree(rollout.folder, tmp_path / "early")
        rollout.frame(0.1, 0.1)
    assert "not finished" in load(early, policy=None).notes[0]
    with pytest.raises(InputError, match="is a copy of"):
        load(rollout.folder, early, policy=None)
