"""The stopping path on real processes, judged by what reaches the base."""

import dataclasses
import math

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from geometry_msgs.msg import Twist
from rclpy.qos import DurabilityPolicy, QoSProfile
from sensor_msgs.msg import CameraInfo
from vision_msgs.msg import Detection2DArray

from decision_node.core.policy import Zone
from test.support import messages
from test.support.cli import run
from test.support.mobile_robot import BODY, FOLLOWING, READING, MobileRobot, objects, transforms
from test.support.robot import POLICY

pytestmark = pytest.mark.ros
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
TOUCHING_M = 0.4 + 0.25
FIXED = dataclasses.replace(
    POLICY.with_source("front", reading=dataclasses.replace(READING, zone=Zone(x_m=(0, 4))))
)


def driving(ros, *arguments, **parameters):
    robot = MobileRobot(ros, *arguments, **parameters)
    robot.drives()
    return robot


def transform_publisher(ros, topic, qos=10):
    kind = pytest.importorskip("tf2_msgs.msg", reason="needs tf2_msgs: run `make test`").TFMessage
    return ros.publisher(kind, topic, qos)


def replays_exactly(robot):
    robot.node.end()
    assert run("replay", robot.rollout_dir, "--json").json["matches_recorded"] is True


@pytest.mark.parametrize(("stamped", "sim_time"), [(False, False), (True, True)])
def test_robot_passes_a_bystander_slows_stops_and_backs_away(ros, stamped, sim_time):
    robot = driving(ros, stamped=stamped, use_sim_time=sim_time, rotate_s=2)
    robot.diagnoses("robot", "no camera watches 273 degrees behind")
    ahead_m = robot.x_m + 4.5
    robot.people, start = [(robot.x_m + 1.5, 1.2), (ahead_m, 0.0)], len(robot.speeds)
    decision = robot.decides("hazard", "front: person 0.82, ")
    assert " m ahead" in decision["message"]
    assert decision["stopping_path"] == "true"
    assert decision["command_topic"] == f"{ros.namespace}/cmd_vel_in"
    robot.halts()
    assert any(0 < speed < 0.5 for speed in robot.speeds[start:])
    assert TOUCHING_M < ahead_m - robot.x_m < 3

    robot.wanted_mps, halted_m = -0.3, robot.x_m
    ros.until(lambda: robot.x_m < halted_m - 0.1, "the robot to back away")
    replays_exactly(robot)


def test_planner_that_pauses_and_retries_never_moves_the_robot(ros):
    robot = MobileRobot(ros)
    robot.people, robot.wanted_mps = [(1.0, 0.0)], -0.01
    ros.until(lambda: robot.speed_mps, "commands to reach the base")
    robot.wanted_mps = 0.0
    ros.until(lambda: not robot.speed_mps, "the base to stand")
    robot.speeds.clear()
    for _ in range(4):
        robot.wanted_mps = 1.0
        robot.decides("hazard")
        robot.wanted_mps = 0.0
        robot.decides("")
    assert robot.speeds
    assert not any(robot.speeds)


def test_odometry_that_dies_repeats_itself_freezes_or_jumps(ros):
    robot = driving(ros)

    def recovers():
        robot.odometry = robot.true_odometry
        robot.drives()

    robot.odometry = lambda: None
    robot.decides("stale", "the odometry has ceased")
    robot.halts()
    recovers()

    last = robot.true_odometry()
    robot.odometry = lambda: last
    robot.decides("stale", "odometry")
    robot.halts()
    recovers()

    last = robot.true_odometry()
    robot.odometry = lambda: robot.true_odometry()[:12] + last[12:]
    robot.decides("stale", "the odometry is frozen")
    robot.halts()
    recovers()

    robot.odometry = lambda: robot.true_odometry(off_m=5.0)
    robot.decides("invalid", "pose jumped")
    robot.drives()
    replays_exactly(robot)


def test_odometry_stuck_at_standstill_does_not_hide_the_speed(ros):
    robot = MobileRobot(ros)
    standing = robot.true_odometry()
    robot.odometry = lambda: robot.true_odometry()[:12] + standing[12:]
    robot.drives()
    robot.people = [(ahead_m := robot.x_m + 3.0, 0.0)]
    robot.decides("hazard")
    robot.halts()
    assert ahead_m - robot.x_m > TOUCHING_M


def test_commands_that_cease_or_make_no_sense_halt_the_base(ros):
    robot = driving(ros)
    for wanted_mps in (None, math.nan, 1e300):
        robot.wanted_mps = wanted_mps
        ros.until(lambda: robot.speed_mps == 0, "a zero command")
        robot.wanted_mps = 1.0
        robot.drives()


def test_missing_mount_stops_the_robot_until_a_transform_comes(ros):
    static, moving = transform_publisher(ros, "tf_static", LATCHED), transform_publisher(ros, "tf")
    robot = MobileRobot(ros, FOLLOWING.with_source("front", mount=None))
    robot.decides("invalid", "no transform leads from 'camera' to base_link")
    robot.halts()
    assert not any(robot.speeds)

    mast = ros.every(
        0.05, lambda: moving.publish(transforms(robot.now_ns(), "base_link", "camera", (0, 0, 1)))
    )
    robot.drives()
    mast.cancel()
    robot.decides("invalid", "no transform")
    robot.halts()

    static.publish(transforms(0, "base_link", "camera", (0, 0, 1)))
    robot.drives()
    ros.until(lambda: not moving.get_subscription_count(), "the node to leave /tf")
    replays_exactly(robot)


def test_boxes_are_placed_through_camera_info(ros):
    reading = dataclasses.replace(READING, type=messages.DETECTIONS)
    policy = FOLLOWING.with_source(
        "front", reading=reading, camera_info_topic="info", view_deg=None
    )
    robot = MobileRobot(ros, policy, message_type=Detection2DArray)
    robot.see()
    robot.decides("invalid", "no calibration has arrived on info: nothing publishes")
    lens = [400.0, 0.0, 320.0, 0.0, 400.0, 240.0, 0.0, 0.0, 1.0]
    ros.publisher(CameraInfo, "info", LATCHED).publish(CameraInfo(width=640, height=480, k=lens))
    robot.drives()

    def someone_ahead():
        feet_px = 240 + 400 * 0.5 / (ahead_m - robot.x_m)
        return messages.detections(robot.now_ns(), [messages.Box(0.9, y=feet_px - 100)])

    ahead_m, robot.frame = robot.x_m + 3.5, someone_ahead
    words = robot.decides("hazard", "person 0.90")["message"]
    robot.halts()
    said_m = float(words.partition("0.90, ")[2].split()[0])
    assert TOUCHING_M < ahead_m - robot.x_m == pytest.approx(said_m, abs=0.3)
    replays_exactly(robot)


def test_swap_between_zone_kinds_never_lets_the_robot_at_someone(ros):
    robot = MobileRobot(ros, FIXED)
    robot.people = [(1.0, 0.0)]
    robot.decides("startup", "front: waiting for a clear scene; person 0.82, 1.0 m ahead")
    for policy in (FOLLOWING, FIXED, FOLLOWING):
        assert robot.swap(policy).successful
        follows = str(policy is FOLLOWING).lower()
        ros.until(lambda f=follows: robot.decisions[-1]["stopping_path"] == f, "the swap")
        robot.halts()
        assert "hazard" in robot.decisions[-1]["causes"]
    assert not any(robot.speeds)

    robot.people = []
    robot.drives()
    assert robot.swap(FIXED).successful
    robot.drives()  # The robot is wired through the node, whatever the policy.
    replays_exactly(robot)


def test_restart_that_resumes_a_fixed_zone_still_passes_commands_on(ros):
    robot = driving(ros)
    assert robot.swap(FIXED).successful
    robot.node.kill()
    robot.halts()
    robot.restart()
    robot.drives()
    assert robot.decides("")["stopping_path"] == "false"


def test_too_many_objects_stop_the_robot(ros):
    robot = driving(ros)
    usual, crowd = robot.frame, [(x, 10.0 + y, 0) for x in range(25) for y in range(25)]
    data = objects(0, crowd)
    robot.frame = lambda: usual()[:12] + data[12:]
    robot.decides("overload", "objects to track")
    robot.halts()
    robot.frame = usual
    robot.drives()


def test_shadow_passes_on_no_command(ros):
    robot = MobileRobot(ros, shadow=True)
    passed = ros.listen(Twist, "decision_node/cmd_vel")
    robot.people = [(1.0, 0.0)]
    robot.diagnoses("decision", "person 0.82, 1.0 m ahead")
    assert not ros.node.count_publishers(f"{ros.namespace}/decision_node/cmd_vel")
    assert not passed


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"reaction_s": 0.5}, "reaction_s is 0.5, but source front may take 0.6 s"),
        ({"command_topic": "~/cmd_vel"}, "name the planner's output"),
    ],
)
def test_node_refuses_a_robot_block_that_cannot_work(ros, change, words):
    robot = MobileRobot(
        ros, dataclasses.replace(FOLLOWING, robot=dataclasses.replace(BODY, **change))
    )
    assert robot.node.wait() == 2
    assert words in " ".join(robot.node.log.split())
