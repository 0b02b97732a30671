import json
import sys
import time

import pytest

from decision_node.policy_file import load_policy
from test.support import messages
from test.support.robot_messages import FORWARDS, camera_info, mount, odometry

pytestmark = pytest.mark.ros


def test_two_commands_lead_from_a_running_detector_to_a_running_node(ros, tmp_path):
    vision = pytest.importorskip("vision_msgs.msg", reason="run tools/build_interfaces.py")
    from rclpy.qos import qos_profile_sensor_data
    from std_msgs.msg import Bool

    publisher = ros.publisher(vision.Detection2DArray, "boxes", qos_profile_sensor_data)
    topic, policy, scores = f"{ros.namespace}/boxes", tmp_path / "policy.yaml", [0.2]
    # Older than the default budget allows, so only a measured budget lets the robot move.
    age_ns = 150_000_000
    ros.every(0.05, lambda: publisher.publish(messages.detections(time.time_ns() - age_ns, scores)))

    options = ("--json", "--duration-s", 6, "--write-policy", policy, "--topic", topic)
    inspect = ros.spawn(sys.executable, "-m", "decision_node", "inspect", *options)
    ros.until(lambda: inspect.popen.poll() is not None, "inspect to end")
    assert inspect.wait() == 0, inspect.log
    found = json.loads(inspect.log[inspect.log.index("{") :])["topics"][topic]
    assert found["classes"] == {"person": found["messages"]}
    assert found["lowest_score"] == 0.2
    assert found["latency_ms"]["median"] >= 150

    stops = ros.listen(Bool, "decision_node/stop", lambda message: message.data)
    ros.start("run", policy=policy)
    ros.until(lambda: False in stops, "continue")
    scores[0] = 0.9
    ros.until(lambda: stops[-5:] == [True] * 5, "a stop")


def test_a_detectors_topic_with_two_publishers_is_warned_of(ros):
    vision = pytest.importorskip("vision_msgs.msg", reason="run tools/build_interfaces.py")
    from rclpy.qos import qos_profile_sensor_data

    for name in ("shared", "shared", "own"):
        ros.publisher(vision.Detection2DArray, name, qos_profile_sensor_data)
    options = ("--json", "--duration-s", 3)
    inspect = ros.spawn(sys.executable, "-m", "decision_node", "inspect", *options)
    ros.until(lambda: inspect.popen.poll() is not None, "inspect to end")
    topics = json.loads(inspect.log[inspect.log.index("{") :])["topics"]
    assert "several publishers" in str(topics[f"{ros.namespace}/shared"]["warnings"])
    assert "several publishers" not in str(topics[f"{ros.namespace}/own"]["warnings"])


def test_two_commands_lead_from_a_running_robot_to_a_stopping_path(ros, tmp_path):
    vision = pytest.importorskip("vision_msgs.msg", reason="run tools/build_interfaces.py")
    tf2 = pytest.importorskip("tf2_msgs.msg", reason="run tools/build_interfaces.py")
    from geometry_msgs.msg import TwistStamped
    from nav_msgs.msg import Odometry
    from rclpy import create_node
    from rclpy.qos import DurabilityPolicy, QoSProfile
    from sensor_msgs.msg import CameraInfo

    here, frame, policy = ros.namespace, "eye_optical", tmp_path / "policy.yaml"
    latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    ros.publisher(tf2.TFMessage, "tf_static", latched).publish(mount(frame, (0, 0, 0.5), FORWARDS))
    ros.publisher(CameraInfo, "eye/camera_info", latched).publish(camera_info(0, frame))
    detector, wheels = (
        ros.publisher(vision.Detection2DArray, "boxes"),
        ros.publisher(Odometry, "odom"),
    )
    seen = [messages.Box(0.9, y=200, height=100)]  # Its feet are 16 m ahead.

    def publish():
        detector.publish(messages.detections(time.time_ns() - 200_000_000, seen, frame_id=frame))
        wheels.publish(odometry(time.time_ns(), speed_mps=0))

    ros.every(0.05, publish)
    # Only the graph shows that the planner's cmd_vel is not the last topic before the base.
    mux, base = (create_node(name, context=ros.context, namespace=here) for name in ("mux", "base"))
    ros.publisher(TwistStamped, "cmd_vel")
    mux.create_subscription(TwistStamped, "cmd_vel", print, 1)
    commands = mux.create_publisher(TwistStamped, "wheels/cmd", 1)
    base.create_subscription(TwistStamped, "wheels/cmd", print, 1)

    def inspect():
        measured = ("--braking-mps2", 1, "--reaction-s", 1, "--margin-m", 0.1, "--radius-m", 0.3)
        options = ("--json", "--write-policy", policy, "--topic", f"{here}/boxes", *measured)
        process = ros.spawn(sys.executable, "-m", "decision_node", "inspect", *options)
        ros.until(lambda: process.popen.poll() is not None, "inspect to end")
        assert process.wait() == 0, process.log
        assert load_policy(policy).robot.command_topic == f"{here}/wheels/cmd"
        return process.log

    log = inspect()
    assert f"no longer {here}/wheels/cmd, which goes to {here}/base now" in log
    assert "no camera watches 270 degrees behind" in log
    assert f"namespace:={here} namespaced_tf:=true stamped:=true" in log

    # The gate is fed from the planner, and finds the node's commands by itself.
    ros.start("run", policy=policy, remap=["/tf:=tf", "/tf_static:=tf_static"])
    remap = ["cmd_vel_in:=wheels/cmd", "cmd_vel_out:=base/cmd_vel"]
    ros.start("gate", remap=remap, stamped=True, timeout_s=0.5, discovery_s=0)
    forward = TwistStamped()
    forward.twist.linear.x = 1.0
    ros.every(0.05, lambda: commands.publish(forward))
    speeds = ros.listen(TwistStamped, "base/cmd_vel", lambda message: message.twist.linear.x)
    ros.until(lambda: speeds[-5:] == [1.0] * 5, "the robot to drive")
    log = inspect()
    assert "must read the gate's" not in log and f"cmd_vel_out:={here}/base/cmd_vel" in log
    seen[0] = messages.Box(0.9, y=300, height=200)  # 1 m ahead.
    ros.until(lambda: speeds[-10:] == [0.0] * 10, "a stop")
    assert "taking commands from" in ros.processes[2].log
    for node in (mux, base):
        node.destroy_node()
