"""What the running node records, and the whole loop on real detections."""

import shutil
import struct
import time

import numpy as np
import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from mcap.reader import make_reader
from rclpy.duration import Duration
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image
from std_msgs.msg import Bool
from std_srvs.srv import Trigger

from decision_node.core.decision import CONTINUE, Cause
from decision_node.core.inputs import Frame
from decision_node.core.output import Output
from decision_node.policy_file import load_policy
from decision_node.recording.bags.bag import open_bag
from decision_node.recording.rollouts import journal
from decision_node.recording.rollouts.reader import read_entries, read_header
from decision_node.recording.rollouts.writer import RolloutWriter
from test.support import messages
from test.support.cli import run
from test.support.robot import Robot

pytestmark = pytest.mark.ros


def entries_of(rollout):
    with open_bag(rollout) as bag:
        return list(read_entries(bag))


def messages_of(recording, topic):
    with open_bag(recording) as bag:
        return [(time_ns, bytes(data)) for _, time_ns, data in bag.messages([topic])]


def with_one_decision_altered(rollout, parent):
    with open_bag(rollout) as bag, next(rollout.glob("*.mcap")).open("rb") as file:
        copy, altered = RolloutWriter(parent, read_header(bag)), False
        for schema, channel, message in make_reader(file).iter_messages(log_time_order=False):
            data = message.data
            if channel.topic == journal.JOURNAL_TOPIC and not altered:
                entry = journal.decode_entry(data, "")
                if altered := entry.decision.reason is Cause.HAZARD:
                    data = journal.encode_entry(
                        entry._replace(decision=CONTINUE, output=Output(False))
                    )
            if channel.topic != journal.HEADER_TOPIC:
                copy.declare(channel.topic, schema.name, schema.data.decode())
                copy.write_message(channel.topic, message.log_time, data)
    copy.close()
    return copy.folder


def test_calibrate_run_record_replay_and_retune_on_mot17(ros, real_data, tmp_path):
    mot17, tuned = real_data / "mot17", tmp_path / "tuned.yaml"
    labelled = ("--label-topic", "/hazard", "--confidence-level", "none", "--json")
    first = run("calibrate", mot17, "--policy", mot17 / "policy.yaml", *labelled, "-o", tuned)
    assert [first.json["fit"][count] for count in ("tp", "fp", "fn")] == [1811, 42, 28]

    remap = ["/detections:=detections", "/hazard:=hazard"]
    robot = Robot(ros, load_policy(tuned), remap=remap, record_topics=["/hazard"], tags=["site=a"])
    robot.go_silent()
    truth = ros.publisher(Bool, "hazard")
    ros.until(lambda: robot.stops and robot.detector.get_subscription_count())
    ros.until(truth.get_subscription_count)

    frames = messages_of(mot17 / "mot17_13", "/detections")
    labels = messages_of(mot17 / "mot17_13", "/hazard")
    offset_ns, sent = time.time_ns() - frames[0][0], []
    for (time_ns, data), (_, label) in zip(frames, labels, strict=True):
        while (wait_ns := time_ns + offset_ns - time.time_ns()) > 0:
            ros.executor.spin_once(timeout_sec=wait_ns / 1e9)
        truth.publish(label)
        sent.append(data[:4] + struct.pack("<iI", *divmod(time.time_ns(), 10**9)) + data[12:])
        robot.detector.publish(sent[-1])
    robot.decides("stale")
    robot.node.end()
    (rollout,) = robot.rollouts()

    # Discovery hides the first few stops, but no continue can be missed or added.
    entries = entries_of(rollout)
    first_frame = next(i for i, entry in enumerate(entries) if isinstance(entry.input, Frame))
    recorded = [entry.output.stop for entry in entries[first_frame - 1 :]]
    ros.until(lambda: robot.decisions[-1]["reason"] == "shutdown")
    assert changes(robot.stops) == changes(recorded) > 4
    assert robot.stops.count(False) == recorded.count(False)

    topic = f"{ros.namespace}/detections"
    kept = [data for _, data in messages_of(rollout, topic)]
    assert [data[: len(whole)] for data, whole in zip(kept, sent, strict=True)] == sent
    with AnyReader([rollout]) as reader:
        decoded = [reader.deserialize(raw, c.msgtype) for c, _, raw in reader.messages()]
        assert len(decoded) == reader.message_count > 2 * len(sent)
    with next(rollout.glob("*.mcap")).open("rb") as file:
        assert sum(1 for _ in make_reader(file).iter_messages([topic])) == len(sent)

    assert run("replay", rollout, "--json").json["matches_recorded"] is True
    altered = with_one_decision_altered(rollout, tmp_path / "altered")
    assert run("replay", altered, "--json").json["matches_recorded"] is False
    again = run("calibrate", rollout, *labelled, "-o", tmp_path / "retuned.yaml")
    assert (again.code, again.json["frames"]) == (0, len(sent))
    source = run("replay", mot17 / "mot17_13", "--policy", tuned, *labelled[:2], "--json").json
    hazard_frames = source["counts"]["tp"] + source["counts"]["fn"]
    assert (again.json["fit"]["tp"], again.json["fit"]["fn"]) == (hazard_frames, 0)


def changes(values):
    return int(np.count_nonzero(np.diff(values)))


def test_sigkill_loses_at_most_the_last_second(ros):
    robot = Robot(ros)
    robot.decides("")
    ros.more(robot.stops, 100)
    killed_ns = time.time_ns()
    robot.node.kill()
    (rollout,) = robot.rollouts()
    assert not (rollout / "metadata.yaml").exists()
    assert killed_ns - entries_of(rollout)[-1].input.ros_ns < 10**9
    assert run("replay", rollout, "--json").json["matches_recorded"] is True


def test_each_rotation_replays_alone_and_none_loses_an_entry(ros, tmp_path):
    robot = Robot(ros, rotate_s=1)
    robot.decides("")
    robot.see(0.9)
    ros.until(lambda: len(robot.rollouts()) >= 4)
    robot.node.end()
    numbers = sorted(entry.number for each in robot.rollouts() for entry in entries_of(each))
    assert numbers == list(range(len(numbers)))
    for rollout in robot.rollouts():
        alone = shutil.copytree(rollout, tmp_path / "alone" / rollout.name)
        assert run("replay", alone, "--json").json["matches_recorded"] is True


def test_quota_deletes_old_rollouts_but_not_a_marked_one(ros):
    robot = Robot(ros, quota_gb=0.0003)
    noise = np.random.default_rng(0)
    robot.frame = lambda: messages.detections(robot.now_ns(), noise.uniform(0, 0.4, 100))
    robot.decides("")
    assert ros.call(Trigger, "decision_node/mark_missed_stop").success
    marked = ros.until(lambda: next(robot.rollout_dir.glob("*/labelled"), None)).parent
    seen = set()
    ros.until(
        lambda: seen.update(robot.rollouts()) or not all(map(type(marked).exists, seen)),
        timeout_s=90,
    )
    assert marked.exists()
    assert robot.diagnoses("stop rates")["missed_stop_marks"] == "1"


def test_large_images_are_all_recorded_or_only_around_a_stop(ros):
    robot = Robot(
        ros, record_topics=["all"], clip_topics=["clips"], clip_s=0.5, random_clips_per_hour=0
    )
    cameras = [ros.publisher(Image, topic, 100) for topic in ("all", "clips")]
    ros.until(lambda: all(camera.get_subscription_count() for camera in cameras))
    sent = []

    def publish():
        sent.append(messages.image(robot.now_ns(), np.zeros((480, 640, 3), np.uint8)))
        for camera in cameras:
            camera.publish(sent[-1])

    # The node's end may connect seconds after ours, and would then get every image in one burst.
    publish()
    ros.until(lambda: all(camera.wait_for_all_acked(Duration(seconds=0.01)) for camera in cameras))
    robot.decides("")
    timer = ros.every(0.1, publish)
    ros.more(sent, 20)
    robot.see(0.9)
    ros.more(sent, 20)
    timer.cancel()
    assert all(camera.wait_for_all_acked(Duration(seconds=30)) for camera in cameras)
    ros.more(robot.stops, 20)
    robot.node.end()

    (rollout,) = robot.rollouts()
    assert len(messages_of(rollout, f"{ros.namespace}/all")) == len(sent)
    stop_ns = next(e.input.ros_ns for e in entries_of(rollout) if Cause.HAZARD in e.decision.causes)
    offsets_s = [(ns - stop_ns) / 1e9 for ns, _ in messages_of(rollout, f"{ros.namespace}/clips")]
    assert -1 < min(offsets_s) < 0 < max(offsets_s) <= 0.5
