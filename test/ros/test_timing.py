"""Real senders' habits of timing, judged at cmd_vel_out and again from the rollout."""

import dataclasses
from importlib import metadata

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray

from decision_node.core.policy import CAMERA_INFO, Liveness, Trigger
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.cli import run
from test.support.robot import PERIOD_S, POLICY, Robot, with_reading

pytestmark = pytest.mark.ros

MS = 10**6
DEBOUNCED = dataclasses.replace(POLICY, trigger=Trigger(2, 3), hold_s=0)


def replayed_reasons(robot):
    """The journal replays, and its messages read again give stops for the same sightings."""
    robot.node.end()
    own = run("replay", robot.rollout_dir, "--json").json
    assert own["matches_recorded"] is True
    policy = load_policy(robot.parameters["policy"]).with_source("front", threshold=0.51)
    policy = robot.write(policy, "other")
    again = run("replay", robot.rollout_dir, "--policy", policy, "--json").json
    reasons = [[stop["reason"] for stop in each["stops"]] for each in (own, again)]
    assert reasons[0].count("hazard") == reasons[1].count("hazard")
    return reasons[0]


def passes_a_blip(robot, message):
    start = len(robot.speeds)
    robot.detector.publish(message)
    robot.ros.more(robot.speeds, 25)
    assert set(robot.speeds[start:]) == {1.0}


@pytest.mark.parametrize("standard", [False, True], ids=["direct", "standard"])
def test_a_clear_camera_does_not_hide_the_person_whom_another_publisher_sees(ros, standard):
    robot = Robot(ros, DEBOUNCED, gate=True, standard_executor=standard)
    robot.drives()
    other, score = ros.publisher(Detection2DArray, "detections"), [0.1]
    ros.every(0.1, lambda: other.publish(messages.detections(robot.now_ns(), score)))
    robot.diagnoses("source front", "share this topic")
    robot.drives()
    score[0] = 0.9
    robot.decides("hazard", "several publishers")
    halted = robot.halts()
    assert ros.set_parameter("decision_node", "policy", robot.parameters["policy"]).successful
    robot.halts()
    assert not any(robot.speeds[halted:])
    score[0] = 0.1
    robot.drives()
    assert replayed_reasons(robot).count("hazard") == 1


def test_a_detector_that_restarts_stops_nothing(ros):
    robot = Robot(ros, DEBOUNCED, gate=True)
    robot.drives()
    start = len(robot.speeds)
    successor = ros.publisher(Detection2DArray, "detections")
    ros.until(successor.get_subscription_count, "the node to connect")
    ros.more(robot.speeds, 25)
    robot.detector = successor  # The old one stays in the graph, as a killed process does.
    ros.more(robot.speeds, 50)
    assert set(robot.speeds[start:]) == {1.0}
    if not metadata.version("rclpy").startswith("3."):  # Humble's messages carry no numbers.
        assert robot.diagnoses("source front")["message"] == "ok"
        passes_a_blip(robot, messages.detections(robot.now_ns(), [0.9]))


def test_counts_that_outrun_the_boxes_keep_the_trigger_and_end_with_the_camera(ros):
    alive = Liveness("count", messages.DETECTIONS, count="detections", camera_topic="info")
    policy = dataclasses.replace(with_reading(liveness=alive), trigger=Trigger(3, 3))
    robot = Robot(ros, policy, gate=True)
    robot.go_silent()
    counts, info = ros.publisher(Detection2DArray, "count"), ros.publisher(CameraInfo, "info")

    def film():
        info.publish(messages.serialise(CAMERA_INFO, {"header": messages.header(robot.now_ns())}))

    camera = ros.every(PERIOD_S, film)
    counting = ros.every(PERIOD_S, lambda: counts.publish(messages.detections(robot.now_ns())))
    robot.drives()
    passes_a_blip(robot, messages.detections(robot.now_ns() - 150 * MS, [0.9]))

    camera.cancel()
    robot.decides("stale", "is the camera frozen?")
    robot.halts(commands=20)
    camera.reset()
    robot.drives()

    counting.cancel()
    robot.see(0.9, age_s=0.1)
    robot.decides("hazard")
    robot.halts(commands=20)
    assert replayed_reasons(robot).count("hazard") == 1


def test_a_10_hz_clock_runs_the_robot_and_a_real_offset_is_named(ros):
    robot = Robot(ros, gate=True, use_sim_time=True, remap=["/clock:=slow_clock"])
    clock = ros.publisher(Clock, "slow_clock")
    ros.every(
        PERIOD_S, lambda: clock.publish(messages.clock(robot.sim_ns // (100 * MS) * 100 * MS))
    )
    robot.drives()
    assert set(ros.more(robot.speeds, 100)) == {1.0}
    robot.see(0.9)
    robot.decides("hazard")
    robot.halts(commands=5)
    robot.see(0.1)
    robot.drives()
    robot.see(0.1, age_s=-2)
    assert "jump" not in robot.decides("clock", "ahead of")["message"]
    robot.halts(commands=20)
    robot.see(0.1)
    robot.drives()
    assert replayed_reasons(robot).count("hazard") == 1
