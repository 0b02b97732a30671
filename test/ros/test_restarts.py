"""A restart or a swap ends no stop early, and leaves none for ever. Judged at cmd_vel_out."""

import dataclasses
import os
import signal

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Bool, String
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from decision_node.core.policy import Platt
from decision_node.policy_file import policy_id
from test.support.cli import run
from test.support.robot import POLICY, SOURCE, Robot, with_reading, with_source

pytestmark = pytest.mark.ros

LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
FOR_SMALL = dataclasses.replace(with_source(detector_id="small"), hold_s=0)


def swap(robot, policy):
    return robot.ros.set_parameter("decision_node", "policy", robot.write(policy, "new"))


def replays(robot):
    robot.node.end()
    return run("replay", robot.rollout_dir, "--mix-detectors", "--json").json["matches_recorded"]


def announce(ros, detector_id, topic="detections/detector_id"):
    publisher = ros.publisher(String, topic, LATCHED)
    publisher.publish(String(data=detector_id))
    return publisher


def test_a_node_that_cannot_keep_its_latch_on_disk_starts_latched(ros, monkeypatch):
    (ros.folder / "file").touch()
    monkeypatch.setenv("ROS_HOME", str(ros.folder / "file" / "ros"))
    monkeypatch.setenv("ROS_LOG_DIR", str(ros.folder))
    robot = Robot(ros, gate=True, latch=True)
    robot.decides("latched")
    robot.diagnoses("policy", "set ROS_HOME")
    assert not any(robot.speeds)
    assert ros.call(Trigger, "decision_node/reset").success
    robot.drives()


def test_a_namesake_in_another_domain_does_not_release_the_latch(ros, monkeypatch):
    robot = Robot(ros, gate=True, latch=True)
    robot.drives()
    robot.see(0.9)
    halted = robot.halts(commands=5)
    robot.see(0.1)
    robot.node.end()
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("ROS_DOMAIN_ID", str(int(os.environ["ROS_DOMAIN_ID"]) + 1))
        robot.restart(latch=False, rollout_dir="")
        ros.until(lambda: "decision: stop" in robot.node.log, "the namesake to run")
        assert robot.node.end() == 0
    robot.restart()
    robot.decides("latched")
    robot.halts(commands=20)
    assert not any(robot.speeds[halted:])


@pytest.mark.parametrize("event", ["swap", "crash", "restart"])
def test_a_long_hold_runs_its_course(ros, event):
    """On fast sim time, whose jump from 0 at a start must not use the hold up."""
    policy = dataclasses.replace(with_source(timeout_s=3), hold_s=30, latency_budget_ms=2000)
    robot = Robot(ros, dataclasses.replace(policy, hold_s=0.1), gate=True, use_sim_time=True)
    robot.sim_step_ns *= 5
    robot.drives()
    assert swap(robot, policy).successful
    robot.see(0.9)
    ros.until(lambda: "hazard" in robot.decisions[-1]["causes"], "the hazard")
    robot.halts(commands=5)
    seen_ns = robot.sim_ns - robot.sim_step_ns
    robot.see(0.1)
    if event == "swap":
        assert swap(robot, dataclasses.replace(policy, hold_s=0.5)).successful
    else:
        robot.node.kill() if event == "crash" else robot.node.end()
        robot.restart()
    ros.until(lambda: robot.speeds[-1], "the robot to drive", timeout_s=60)
    assert robot.sim_ns - seen_ns >= 30 * 10**9
    assert replays(robot) is True


def test_a_wrong_id_that_is_already_latched_lets_nothing_out_and_survives_a_renaming(ros):
    announce(ros, "large")
    robot = Robot(ros, FOR_SMALL, gate=True)
    robot.decides("invalid", "the detector is 'large'")
    renamed = dataclasses.replace(FOR_SMALL, sources={"nose": FOR_SMALL.sources["front"]})
    assert swap(robot, renamed).successful
    robot.decides("invalid", "nose: the detector is 'large'")
    robot.halts(commands=100)
    assert all(robot.stops)
    assert not any(robot.speeds)


def test_a_stated_id_follows_its_topic_through_a_renaming(ros):
    robot = Robot(ros, detector_ids=["front=large"])
    robot.decides("")
    renamed = dataclasses.replace(POLICY, sources={"nose": FOR_SMALL.sources["front"]})
    assert swap(robot, renamed).successful
    robot.decides("invalid", "nose: the detector is 'large'")


def test_an_id_is_heard_beside_a_remapped_topic(ros):
    announce(ros, "large")
    reading = dataclasses.replace(SOURCE.reading, topic="boxes")
    policy = with_source(reading=reading, detector_id="small")
    Robot(ros, policy, remap=["boxes:=detections"]).decides("invalid", "the detector is 'large'")


def test_an_id_ends_with_its_detector_and_not_before(ros):
    announcer = announce(ros, "large")
    robot = Robot(ros, FOR_SMALL, gate=True)
    robot.decides("invalid", "the detector is 'large'")
    ros.node.destroy_publisher(announcer)  # As `ros2 topic pub --once` does.
    robot.halts()
    robot.node.signal(signal.SIGSTOP)
    robot.halts()
    robot.node.signal(signal.SIGCONT)
    robot.decides("invalid", "the detector is 'large'")
    robot.halts()
    ros.node.destroy_publisher(robot.detector)
    robot.detector = ros.publisher(Detection2DArray, "detections", 1000)
    robot.decides("startup", "waiting for the detector's id")
    robot.drives()
    assert replays(robot) is True


def test_an_id_ends_with_a_detector_whose_frames_a_relay_publishes(ros):
    announcer = announce(ros, "large")
    robot = Robot(ros, FOR_SMALL, gate=True)
    robot.decides("invalid", "the detector is 'large'")
    robot.go_silent()
    ros.node.destroy_publisher(announcer)
    robot.halts(commands=200)
    robot.see(0.1)
    robot.drives()


@pytest.mark.parametrize("leaves", ["large", "small"])
def test_among_two_announcers_a_wrong_id_counts_for_as_long_as_its_own_is_there(ros, leaves):
    announcers = {"large": announce(ros, "large")}
    robot = Robot(ros, FOR_SMALL, gate=True)
    robot.decides("invalid", "the detector is 'large'")
    announcers["small"] = announce(ros, "small")
    ros.until(announcers["small"].get_subscription_count, "the node to connect")
    robot.halts()
    assert not any(robot.speeds)
    ros.node.destroy_publisher(announcers[leaves])
    if leaves == "large":
        robot.drives()
    else:
        robot.halts(commands=100)
        assert not any(robot.speeds)


def test_every_swap_gets_a_reply_and_a_refused_one_changes_nothing(ros):
    robot = Robot(ros, gate=True, record_topics=["hazard"])
    truth = ros.publisher(Bool, "hazard")
    ros.until(truth.get_subscription_count, "the ground truth to be recorded")
    robot.drives()
    os.mkfifo(ros.folder / "pipe")
    long_name = {"n" * 300: dataclasses.replace(SOURCE, calibration=Platt(1, 0))}
    for policy, words in (
        (with_reading(topic="~/stop"), "the node itself publishes"),
        (with_reading(topic="/diagnostics"), "the node itself publishes"),
        (with_reading(topic="hazard"), "std_msgs/msg/Bool"),
        (with_reading(topic="t" * 300), "ROS refuses the topic"),
        (dataclasses.replace(POLICY, sources=long_name), "ROS refuses the topic"),
        ("~p.yaml", "cannot read policy"),
        (str(ros.folder / "pipe"), "not a file"),
    ):
        path = policy if isinstance(policy, str) else robot.write(policy, "new")
        result = ros.set_parameter("decision_node", "policy", path)
        assert not result.successful
        assert words in result.reason
    assert robot.decides("")["policy"] == policy_id(POLICY)
    robot.see(0.9)
    robot.halts(commands=5)
    robot.see(0.1)
    robot.drives()
    assert "Traceback" not in robot.node.log
    assert replays(robot) is True
