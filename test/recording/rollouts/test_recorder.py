"""The recorder's process and queue, without ROS."""

import dataclasses
import os
import shutil
import subprocess

import psutil
import pytest

from decision_node.core.inputs import Action, Frame
from decision_node.recording.bags.bag import open_bag
from decision_node.recording.rollouts.orders import Begin, Declare, Message, Step, Storage
from decision_node.recording.rollouts.quota import make_room
from decision_node.recording.rollouts.reader import read_entries
from decision_node.recording.rollouts.recorder import BATCH_BYTES, MAX_QUEUED_BYTES, Recorder
from decision_node.recording.rollouts.recorder_process import Sink
from test.support.rollouts import START_NS, ScriptedRollout
from test.support.waiting import until

TOPIC = Declare("/score", "std_msgs/msg/Float64", "float64 data\n")


@pytest.fixture
def script(tmp_path):
    """A source of true headers and entries."""
    with ScriptedRollout(tmp_path / "script") as rollout:
        yield rollout


def rollout_at(parent, hour, act=lambda rollout: None):
    with ScriptedRollout(parent, start_ns=START_NS + hour * 3600 * 10**9) as rollout:
        act(rollout)
    return rollout.folder


def test_quota_deletes_the_oldest_first_and_no_more_than_it_must(tmp_path):
    old, middle, new = (rollout_at(tmp_path, hour) for hour in range(3))
    size = sum(file.stat().st_size for file in new.iterdir())
    assert make_room(tmp_path, round(2.5 * size))
    assert sorted(tmp_path.iterdir()) == [middle, new]
    assert not old.exists()


def test_quota_spares_labelled_open_and_foreign_data(tmp_path):
    rollout_at(tmp_path, 0, lambda rollout: rollout.label(0, True))
    rollout_at(tmp_path, 1, lambda rollout: rollout.command(0, Action.MARK_FALSE_STOP))
    (tmp_path / f"{rollout_at(tmp_path, 2).name}.labels.csv").touch()
    (tmp_path / "mine.csv").write_text(f"{rollout_at(tmp_path, 3).name},0,1,hazard")
    (tmp_path / "holiday_photos").mkdir()
    with ScriptedRollout(tmp_path):
        spared = set(tmp_path.iterdir())
        rollout_at(tmp_path, 4)
        assert not make_room(tmp_path, 0)
        assert set(tmp_path.iterdir()) == spared


def test_quota_full_of_labelled_data_stops_recording_and_counts_the_loss(tmp_path, script):
    rollout_at(tmp_path / "full", 0, lambda rollout: rollout.label(0, True))
    sink = Sink(Storage(tmp_path / "full", rotate_bytes=100, quota_bytes=400))
    status = sink.take([Begin(script.writer.header, ()), Step(script.tick(0), None)])
    assert (status.rollout_id, status.lost_entries) == (None, 1)
    assert "labelled rollouts fill the quota" in status.problem


def test_really_full_disk_ends_the_rollout_whole_and_recording_resumes(tmp_path, script):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=70m", "tmpfs", disk]).returncode:
        pytest.skip("needs the right to mount a small disk")
    try:
        sink, header = Sink(Storage(disk, 10**8, 10**9)), script.writer.header
        assert not sink.take([Begin(header, (TOPIC,)), Step(script.tick(0), None)]).problem
        status = sink.take([Message("/score", START_NS, os.urandom(8 << 20))])
        assert "the disk is full" in status.problem
        (rollout,) = disk.iterdir()
        assert (rollout / "metadata.yaml").exists()
        assert sink.take([Begin(header, ()), Step(script.tick(1), None)]).lost_entries == 1
        shutil.rmtree(rollout)
        assert not sink.take([Begin(dataclasses.replace(header, id="0" * 32), ())]).problem
        sink.close()
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)


def test_stuck_disk_bounds_the_queue_and_leaves_a_marked_gap(tmp_path, script):
    def frame(time_s, data):
        recorder.message("/score", script.ns(time_s), data, essential=True)
        recorder.entry(script.step(Frame, time_s, "front", None, 0.1, lose=True), "/score")

    others = set(psutil.Process().children())
    recorder = Recorder(Storage(tmp_path / "out", 10**9, 10**10))
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    until(lambda: recorder.status.rollout_id)
    (process,) = set(psutil.Process().children()) - others
    process.suspend()
    for index in range(8):
        frame(index / 10, bytes(MAX_QUEUED_BYTES // 5 + 1))
    assert recorder.status.lost_entries == recorder.dropped_messages == 4
    process.resume()
    frame(1, bytes(12))
    recorder.close()

    with open_bag(next((tmp_path / "out").iterdir())) as bag:
        entries = list(read_entries(bag))
    assert [(entry.number, entry.lost) for entry in entries[-2:]] == [(3, 0), (8, 4)]
    assert entries[-1].message == ("/score", 4)


def test_a_long_queue_is_handed_over_before_the_next_flush(tmp_path, script, monkeypatch):
    monkeypatch.setattr("decision_node.recording.rollouts.recorder.FLUSH_S", 3600)
    recorder = Recorder(Storage(tmp_path / "out", 10**9, 10**10))
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    recorder.message("/score", START_NS, bytes(BATCH_BYTES), essential=True)
    recorder.entry(script.tick(0), None)
    until(lambda: recorder.status.rollout_id)
    recorder.close()
    assert list((tmp_path / "out").glob("*/metadata.yaml"))


def test_closing_during_a_batch_does_not_wait_for_the_next_flush(tmp_path, script, monkeypatch):
    monkeypatch.setattr("decision_node.recording.rollouts.recorder.FLUSH_S", 3600)
    others = set(psutil.Process().children())
    recorder = Recorder(Storage(tmp_path / "out", 10**9, 10**10))
    (process,) = until(lambda: set(psutil.Process().children()) - others)
    process.suspend()
    recorder.order(Begin(script.writer.header, (TOPIC,)))
    recorder.message("/score", START_NS, bytes(BATCH_BYTES), essential=True)
    recorder.entry(script.tick(0), None)
    until(lambda: recorder.slow)
    with monkeypatch.context() as impatient:
        impatient.setattr("decision_node.recording.rollouts.recorder.CLOSE_S", 0)
        recorder.close()
    process.resume()
    until(lambda: list((tmp_path / "out").glob("*/metadata.yaml")))
    with open_bag(next((tmp_path / "out").glob("*/metadata.yaml")).parent) as bag:
        assert len(list(read_entries(bag))) == 1
