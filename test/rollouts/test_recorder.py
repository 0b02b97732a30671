"""The recorder's process and queue, without ROS."""

import dataclasses
import os
import shutil
import subprocess

import psutil
import pytest

from decision_node.core.inputs import Frame
from decision_node.data.bags.bag import open_bag
from decision_node.data.rollout import read_entries
from decision_node.rollouts.recorder import (
    BATCH_BYTES,
    MAX_QUEUED_BYTES,
    AddEntry,
    Begin,
    Declare,
    DiskLimits,
    Message,
    Recorder,
)
from decision_node.rollouts.recorder_process import DiskWriter
from test.support.rollouts import START_NS, ScriptedRollout
from test.support.waiting import until

TOPIC = Declare("/score", "std_msgs/msg/Float64", "float64 data\n")
CAMERA = Declare("/camera", "std_msgs/msg/String", "string data\n", clipped=True)


@pytest.fixture
def script(tmp_path):
    """A source of true headers and entries."""
    with ScriptedRollout(tmp_path / "script") as rollout:
        yield rollout


def test_quota_full_of_labelled_data_stops_recording_and_counts_the_loss(tmp_path, script):
    with ScriptedRollout(tmp_path / "full") as labelled:
        labelled.label(0, True)
    writer = DiskWriter(DiskLimits(tmp_path / "full", rotate_bytes=100, quota_bytes=400))
    status = writer.write([Begin(script.writer.header, ()), AddEntry(script.tick(0), None)])
    assert (status.rollout_id, status.lost_entries) == (None, 1)
    assert "labelled rollouts fill the quota" in status.problem


def test_really_full_disk_ends_the_rollout_whole_and_recording_resumes(tmp_path, script):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=70m", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        writer, header = DiskWriter(DiskLimits(disk, 10**8, 10**9)), script.writer.header
        assert not writer.write([Begin(header, (TOPIC,)), AddEntry(script.tick(0), None)]).problem
        status = writer.write([Message("/score", START_NS, os.urandom(8 << 20))])
        assert "the disk is full" in status.problem
        (rollout,) = disk.iterdir()
        assert (rollout / "metadata.yaml").exists()
        assert writer.write([Begin(header, ()), AddEntry(script.tick(1), None)]).lost_entries == 1
        shutil.rmtree(rollout)
        assert not writer.write([Begin(dataclasses.replace(header, id="0" * 32), ())]).problem
        writer.close()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_stuck_disk_bounds_the_queue_and_leaves_a_marked_gap(tmp_path, script):
    def frame(time_s, data):
        recorder.message("/score", script.ns(time_s), data, essential=True)
        recorder.entry(script.step(Frame, time_s, "front", None, 0.1, lose=True), "/score")

    others = set(psutil.Process().children())
    recorder = Recorder(DiskLimits(tmp_path / "out", 10**9, 10**10))
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    until(lambda: recorder.status.rollout_id)
    (process,) = set(psutil.Process().children()) - others
    process.suspend()
    for index in range(8):
        frame(index / 10, bytes(MAX_QUEUED_BYTES // 5 + 1))
    assert recorder.status.lost_entries == recorder.dropped["/score"] == 4
    process.resume()
    frame(1, bytes(12))
    recorder.close()

    with open_bag(next((tmp_path / "out").iterdir())) as bag:
        entries = list(read_entries(bag))
    assert [(entry.number, entry.lost) for entry in entries[-2:]] == [(3, 0), (8, 4)]
    assert entries[-1].message == ("/score", 4)


def test_images_over_16_mib_are_recorded_and_cost_a_stuck_disk_no_entry(tmp_path, script):
    others = set(psutil.Process().children())
    recorder = Recorder(DiskLimits(tmp_path / "out", 10**9, 10**10))
    recorder.order(Begin(script.writer.header, (CAMERA._replace(clipped=False),)))
    until(lambda: recorder.status.rollout_id)
    (process,) = set(psutil.Process().children()) - others
    process.suspend()
    image = bytes(3840 * 2160 * 3)
    for index in range(10):
        recorder.message("/camera", script.ns(index), image, essential=False)
        recorder.entry(script.tick(index), None)
    process.resume()
    recorder.close()
    assert (recorder.dropped, recorder.status.lost_entries) == ({"/camera": 6}, 0)
    assert until(lambda: list(tmp_path.glob("out/*/metadata.yaml")))
    assert image_times_s(tmp_path / "out") == [[0, 1, 2, 3]]


def image_times_s(parent):
    found = []
    for folder in sorted(parent.iterdir()):
        with open_bag(folder) as bag:
            found.append([(ns - START_NS) / 1e9 for _, ns, _ in bag.messages(["/camera"])])
    return found


def record_clips(parent, script, stop_s, rotation_s, jump_s=0, after=CAMERA):
    """An image every second for 20 s, with clips of 3 s and a sighting from ``stop_s`` on."""
    writer = DiskWriter(DiskLimits(parent, 10**9, 10**10))
    header = dataclasses.replace(script.writer.header, clip_s=3)
    writer.write([Begin(header, (TOPIC, CAMERA))])
    for second in range(1, 20):
        time_s = second + jump_s * (second >= rotation_s)
        if second == rotation_s:
            start = {"start_ns": script.ns(time_s), "wall_start_ns": script.ns(second)}
            header = dataclasses.replace(header, id="1" * 32, **start)
            writer.write([Begin(header, (TOPIC, after), jump_ns=jump_s * 10**9)])
        entry = script.step(Frame, second, "front", None, float(second >= stop_s), lose=True)
        entry = entry._replace(input=entry.input._replace(ros_ns=script.ns(time_s)))
        status = writer.write(
            [Message("/camera", script.ns(time_s), bytes(100)), AddEntry(entry, None)]
        )
    writer.close()
    return status


@pytest.mark.parametrize(
    ("rotation_s", "jump_s", "expected"),
    [
        (9, 0, [[], [7, 8, 9, 10, 11, 12, 13]]),
        (12, 0, [[7, 8, 9, 10, 11], [12, 13]]),
        (9, -100, [[], [-91, -90, -89, -88, -87]]),
        (12, -100, [[7, 8, 9, 10, 11], [-88, -87]]),
    ],
)
def test_a_new_rollout_does_not_cut_a_clip(tmp_path, script, rotation_s, jump_s, expected):
    record_clips(tmp_path / "out", script, 10, rotation_s, jump_s)
    assert image_times_s(tmp_path / "out") == expected


def test_held_images_never_join_a_topic_that_became_a_source(tmp_path, script):
    record_clips(tmp_path / "out", script, 10, 9, after=CAMERA._replace(clipped=False))
    assert image_times_s(tmp_path / "out") == [[], list(range(9, 20))]


@pytest.mark.parametrize(("held_bytes", "first_s"), [(250, 9), (50, 11)])
def test_images_that_a_clip_could_not_hold_are_counted(
    tmp_path, script, monkeypatch, held_bytes, first_s
):
    monkeypatch.setattr("decision_node.rollouts.recorder_process.MAX_HELD_BYTES", held_bytes)
    status = record_clips(tmp_path / "out", script, 10, 99)
    assert image_times_s(tmp_path / "out") == [list(range(first_s, 14))]
    assert status.cut_images == {"/camera": first_s - 7}


def test_a_large_latched_message_does_not_fill_each_new_rollout(tmp_path, script):
    writer = DiskWriter(DiskLimits(tmp_path / "out", 10_000, 10**9))
    latched = (Message("/score", START_NS - 1, os.urandom(100_000)),)
    status = writer.write([Begin(script.writer.header, (TOPIC,), latched)])
    writer.close()
    assert status.rollout_bytes < 10_000 < 100_000 < status.total_bytes


def test_a_long_queue_is_handed_over_before_the_next_flush(tmp_path, script, monkeypatch):
    monkeypatch.setattr("decision_node.rollouts.recorder.FLUSH_S", 3600)
    recorder = Recorder(DiskLimits(tmp_path / "out", 10**9, 10**10))
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    recorder.message("/score", START_NS, bytes(BATCH_BYTES), essential=True)
    recorder.entry(script.tick(0), None)
    until(lambda: recorder.status.rollout_id)
    recorder.close()
    assert list((tmp_path / "out").glob("*/metadata.yaml"))


def test_closing_during_a_batch_does_not_wait_for_the_next_flush(tmp_path, script, monkeypatch):
    monkeypatch.setattr("decision_node.rollouts.recorder.FLUSH_S", 3600)
    others = set(psutil.Process().children())
    recorder = Recorder(DiskLimits(tmp_path / "out", 10**9, 10**10))
    (process,) = until(lambda: set(psutil.Process().children()) - others)
    process.suspend()
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    recorder.message("/score", START_NS, bytes(BATCH_BYTES), essential=True)
    recorder.entry(script.tick(0), None)
    until(lambda: recorder.slow)
    with monkeypatch.context() as impatient:
        impatient.setattr("decision_node.rollouts.recorder.CLOSE_S", 0)
        recorder.close()
    process.resume()
    until(lambda: list((tmp_path / "out").glob("*/metadata.yaml")))
    with open_bag(next((tmp_path / "out").glob("*/metadata.yaml")).parent) as bag:
        assert len(list(read_entries(bag))) == 1
