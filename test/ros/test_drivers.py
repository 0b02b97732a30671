"""Real drivers' habits, on a node and a gate in processes of their own."""

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from vision_msgs.msg import Detection3DArray

from decision_node.core.policy import Zone
from test.support.drivers import OBJECTS, OPTICAL, depthai, objects, spatial
from test.support.robot import Robot, with_reading

pytestmark = pytest.mark.ros


def depth_robot(ros, **reading):
    policy = with_reading(type=OBJECTS, **reading)
    robot = Robot(ros, policy, gate=True, message_type=Detection3DArray, rollout_dir="")
    show(robot)
    return robot


def show(robot, *seen):
    robot.frame = lambda: objects(robot.now_ns(), OPTICAL, *seen)


def test_a_person_too_close_for_depth_halts_the_robot(ros):
    robot = depth_robot(ros, preset="depthai", zone=Zone(x_m=(-0.6, 0.6), z_m=(0.1, 2)))
    show(robot, depthai(0, 0, 5))
    robot.drives()
    assert robot.diagnoses("source front", "ok")["frame_id"] == OPTICAL
    show(robot, depthai(-0.0, 0, 0))
    robot.decides("hazard")
    robot.halts()


def test_a_source_that_cannot_protect_says_so_until_it_can(ros):
    robot = depth_robot(ros, zone=Zone(x_m=(0, 3), y_m=(-1, 1)))
    show(robot, spatial(0.1, 0, 0.8, score=None))
    robot.drives()
    for words in ("can miss a person straight ahead", "can never stop the robot"):
        robot.diagnoses("source front", words)
        ros.until(lambda words=words: words in robot.node.log, f"the log to say {words!r}")
    show(robot, spatial(0.1, 0, 0.8))
    robot.halts()
    assert "never" not in robot.diagnoses("source front")["message"]
