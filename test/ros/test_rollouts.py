"""What the running node records, and the whole loop on real detections."""

import shutil
import struct
import time

import numpy as np
import psutil
import pytest
import yaml

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from mcap.reader import make_reader
from rclpy.duration import Duration
from rclpy.qos import DurabilityPolicy, QoSProfile
from rosbags.highlevel import AnyReader
from sensor_msgs.msg import Image
from std_msgs.msg import Bool, Float32, String
from std_srvs.srv import Trigger

from decision_node.core.decision import CONTINUE, Cause
from decision_node.core.inputs import Frame
from decision_node.core.output import Output
from decision_node.data.bags.bag import open_bag
from decision_node.data.dataset import load_dataset
from decision_node.data.rollout import read_entries, read_header
from decision_node.policy_file import load_policy
from decision_node.recording import DataOptions, Label
from decision_node.rollouts import journal
from decision_node.rollouts.writer import RolloutWriter
from test.support import messages
from test.support.cli import run
from test.support.robot import Robot
from test.support.ros import Ros

pytestmark = pytest.mark.ros

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)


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


def next_rollout(ros, robot):
    """The first that begins from now on, once it is finished."""
    known, now_ns = set(), time.time_ns()

    def found():
        for folder in {file.parent for file in robot.rollout_dir.glob("*/metadata.yaml")} - known:
            known.add(folder)
            with open_bag(folder) as bag:
                if read_header(bag).wall_start_ns > now_ns:
                    return folder
        return None

    return ros.until(found, "another rollout")


def texts_of(ros, rollout, topic):
    found = messages_of(rollout, f"{ros.namespace}/{topic}")
    return sorted(data[8:].partition(b"\0")[0].decode() for _, data in found)


def hazards_of(ros, rollout):
    """How many of its frames are labelled a hazard, and how many it has."""
    topic = f"{ros.namespace}/hazard"
    (recording,) = load_dataset([rollout], DataOptions(label_topic=topic)).recordings
    label = recording.frames["front"].label
    return int((label == Label.HAZARD).sum()), len(label)


def test_every_rollout_opens_with_the_latched_topics_and_their_qos(ros):
    robot = Robot(ros, rotate_s=1, record_topics=["hazard", "mounts", "mode"])
    robot.see(0.1, age_s=0.1)
    truth, mode = ros.publisher(Bool, "hazard"), ros.publisher(String, "mode", LATCHED)
    for name in ("front", "rear"):
        ros.publisher(String, "mounts", LATCHED).publish(String(data=name))
    robot.decides("")
    robot.diagnoses("recorder", "recording")
    ros.until(lambda: truth.get_subscription_count() and mode.get_subscription_count())
    for publisher, message in [
        (mode, String(data="docked")),
        (truth, Bool(data=True)),
        (mode, String(data="driving")),
    ]:
        publisher.publish(message)
        assert publisher.wait_for_all_acked(Duration(seconds=30))
    ros.more(robot.stops, 25)

    rotated = next_rollout(ros, robot)
    psutil.Process(robot.node.pid).children()[0].kill()
    for rollout in (rotated, next_rollout(ros, robot)):
        assert texts_of(ros, rollout, "mounts") == ["front", "rear"]
        assert texts_of(ros, rollout, "mode") == ["driving"]
        hazards, frames = hazards_of(ros, rollout)
        assert hazards == frames > 0
        assert run("replay", rollout, "--json").json["matches_recorded"] is True

    about = yaml.safe_load((rollout / "metadata.yaml").read_text())["rosbag2_bagfile_information"]
    topics = [each["topic_metadata"] for each in about["topics_with_message_count"]]
    offered = {topic["name"]: topic["offered_qos_profiles"] for topic in topics}
    for name, durability in {"mounts": [1, 1], "hazard": [2], "detections": [2]}.items():
        profiles = yaml.safe_load(offered[f"{ros.namespace}/{name}"])
        assert [profile["durability"] for profile in profiles] == durability
    with next(rollout.glob("*.mcap")).open("rb") as file:
        channels = make_reader(file).get_summary().channels.values()
    assert {c.topic: c.metadata["offered_qos_profiles"] for c in channels} == offered
    with AnyReader([rollout]) as reader:
        times_ns = [time_ns for _, time_ns, _ in reader.messages()]
    assert len(times_ns) == about["message_count"]
    # The player seeks to this time before it plays.
    assert min(times_ns) == about["starting_time"]["nanoseconds_since_epoch"]

    ros.node.destroy_publisher(truth)
    ros.publisher(Bool, "hazard")
    ros.more(robot.stops, 25)
    assert hazards_of(ros, next_rollout(ros, robot))[0] == 0


def test_ground_truth_from_before_the_first_clock_holds_until_time_is_reset(ros):
    robot = Robot(ros, use_sim_time=True, rotate_s=1, record_topics=["hazard", "mode"])
    robot.sim_ns = robot.sim_step_ns = 0
    truth, mode = ros.publisher(Bool, "hazard", LATCHED), ros.publisher(String, "mode", LATCHED)
    truth.publish(Bool(data=True))
    mode.publish(String(data="driving"))
    robot.diagnoses("recorder", "recording")
    ros.more(robot.stops, 25)
    robot.sim_step_ns = 10**9 // 30
    for start_s, labelled in [(1000, True), (5000, True), (10, False)]:
        robot.sim_ns = start_s * 10**9
        ros.more(robot.stops, 10)
        rollout = next_rollout(ros, robot)
        hazards, frames = hazards_of(ros, rollout)
        assert frames and hazards == frames * labelled
        assert texts_of(ros, rollout, "mode") == ["driving"]


def test_a_mark_after_a_rotation_labels_the_whole_stop_before_it(ros):
    robot = Robot(ros, rotate_s=1)
    robot.decides("")
    connecting = len(robot.rollouts()[:-1])  # These may hold no frame.
    robot.see(0.9)
    robot.decides("hazard")
    next_rollout(ros, robot)
    robot.see(0.1)
    robot.decides("")
    next_rollout(ros, robot)
    assert ros.call(Trigger, "decision_node/mark_false_stop").success
    next_rollout(ros, robot)
    robot.node.end()
    whole = robot.rollouts()[connecting:-1]  # The last may have ended before its first frame.
    dataset = load_dataset(whole, DataOptions())
    assert sum(any(s.sighted for s in each.rollout.stops) for each in dataset.recordings) >= 3
    assert not dataset.notes
    found = run("monitor", *whole, "--json").json
    assert (found["false_stops"], found["unlabelled_stops"]) == (1, 0)


def test_listed_topics_of_another_type_or_size_are_recorded_or_reported(ros):
    listed = ["decision_node/stop", "detections/detector_id", "camera"]
    robot = Robot(ros, record_topics=listed)
    stranger = Ros(ros.folder)  # One node cannot have two types on a topic.
    try:
        for topic in listed[:2]:
            stranger.publisher(Float32, f"{ros.namespace}/{topic}")
        camera = ros.publisher(Image, "camera")
        robot.diagnoses("recorder", "published as std_msgs/msg/Float32, but this node uses it as")
        ros.until(camera.get_subscription_count)
        ros.more(robot.decisions, 1)
        camera.publish(messages.image(robot.now_ns(), np.zeros((2160, 3840, 3), np.uint8)))
        assert camera.wait_for_all_acked(Duration(seconds=30))
        robot.decides("")
        robot.node.end()
    finally:
        stranger.close()
    assert "Traceback" not in robot.node.log
    ((_, image),) = messages_of(robot.rollouts()[0], f"{ros.namespace}/camera")
    assert len(image) > 2160 * 3840 * 3


def test_a_listed_topic_whose_name_is_too_long_is_refused_at_the_start(ros):
    node = Robot(ros, record_topics=["x" * 300]).node
    assert node.wait() == 2
    assert "use a shorter name" in node.log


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
