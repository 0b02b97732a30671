"""The launch files under the real ``ros2 launch``, from a sourced colcon workspace."""

import os
import re
import signal
from pathlib import Path

import pytest

from decision_node.core.policy import Robot
from decision_node.policy_file import save_policy
from test.support.policies import make_policy, make_source

# The checkout's launch/ folder imports as an empty package, so probe a submodule.
pytest.importorskip("launch.actions", reason="needs an installation of ROS 2")

from ament_index_python import get_packages_with_prefixes
from geometry_msgs.msg import Twist, TwistStamped, Vector3
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import GetParameters
from sensor_msgs.msg import CompressedImage
from std_msgs.msg import Bool, Float64

pytestmark = [
    pytest.mark.ros,
    pytest.mark.skipif(
        "decision_node" not in get_packages_with_prefixes(),
        reason="run colcon build and source install/setup.bash",
    ),
]


@pytest.fixture
def policy(tmp_path):
    save_policy(make_policy(make_source("score")), tmp_path / "my policy.yaml")
    return tmp_path / "my policy.yaml"


def robot_policy(folder, command_topic):
    robot = Robot(1.0, 0.5, 0.1, radius_m=0.3, command_topic=command_topic)
    save_policy(make_policy(make_source("score"), robot=robot), folder / "robot.yaml")
    return folder / "robot.yaml"


def launch(ros, name, **arguments):
    words = (f"{key}:={value}" for key, value in {"namespace": ros.namespace, **arguments}.items())
    return ros.spawn("ros2", "launch", "decision_node", f"{name}.launch.py", *words)


def detect(ros):
    """A detector that keeps publishing the returned message."""
    score, publisher = Float64(data=0.1), ros.publisher(Float64, "score")
    ros.every(0.03, lambda: publisher.publish(score))
    return score


def test_node_and_gate_brake_record_and_come_back_when_killed(ros, policy):
    score = detect(ros)
    commands = ros.publisher(Twist, "cmd_vel")
    ros.every(0.03, lambda: commands.publish(Twist(linear=Vector3(x=1.0))))
    speeds = ros.listen(Twist, "base", lambda twist: twist.linear.x)
    process = launch(
        ros, "decision_node", policy=policy, gate=True, cmd_vel_in="cmd_vel", cmd_vel_out="base"
    )

    def until_speed(speed):
        speeds.clear()
        ros.until(lambda: speeds[-10:] == [speed] * 10, f"a speed of {speed}")

    for score.data, speed in ((0.1, 1.0), (0.9, 0.0), (0.1, 1.0)):
        until_speed(speed)
    for pid in re.findall(r"process started with pid \[(\d+)\]", process.log):
        os.kill(int(pid), signal.SIGKILL)
    ros.until(lambda: process.log.count("process started") == 4, "both to respawn")
    until_speed(0.0)
    until_speed(1.0)
    assert process.end() == 0
    assert list(Path(os.environ["ROS_HOME"]).glob("decision_node/rollouts/*/*.mcap"))


@pytest.mark.parametrize(
    ("stamped", "in_policy", "given"),
    [
        (False, "cmd_vel", {}),
        (True, "cmd_vel_in", {"cmd_vel_in": "cmd_vel", "node_name": "trial"}),
        (False, "cmd_vel", {"cmd_vel_in": "decision_node/cmd_vel"}),
    ],
)
def test_with_a_robot_block_commands_go_through_the_node(ros, tmp_path, stamped, in_policy, given):
    kind, name = TwistStamped if stamped else Twist, given.get("node_name", "decision_node")
    forward = Twist(linear=Vector3(x=1.0))
    score, commands = detect(ros), ros.publisher(kind, "cmd_vel")
    ros.every(0.03, lambda: commands.publish(TwistStamped(twist=forward) if stamped else forward))
    speeds = ros.listen(kind, "base", lambda message: getattr(message, "twist", message).linear.x)
    policy = robot_policy(tmp_path, in_policy)
    arguments = {"gate": True, "cmd_vel_out": "base", "stamped": stamped, "record": False, **given}
    process = launch(ros, "decision_node", policy=policy, **arguments)
    for score.data, speed in ((0.1, 1.0), (0.9, 0.0)):
        ros.until(lambda speed=speed: speeds[-10:] == [speed] * 10, f"a speed of {speed}")
    for topic, reader in (("cmd_vel", name), (f"{name}/cmd_vel", "gate")):
        readers = ros.node.get_subscriptions_info_by_topic(topic)
        assert {each.node_name for each in readers} == {reader}
    assert "taking commands" not in process.log


def test_a_planner_and_a_base_on_one_topic_start_nothing(ros, tmp_path):
    policy = robot_policy(tmp_path, f"{ros.namespace}/cmd_vel")
    process = launch(ros, "decision_node", policy=policy, gate=True, cmd_vel_out="cmd_vel")
    assert process.wait() != 0
    assert "would both use" in process.log and "process started" not in process.log


def test_arguments_override_the_parameter_file_only_when_given(ros, policy, tmp_path):
    file = tmp_path / "node.yaml"
    file.write_text("/**: {ros__parameters: {shadow: true, collect: true, rollout_dir: here}}")
    arguments = {"node_name": "trial", "collect": False, "record": False, "use_sim_time": True}
    launch(ros, "decision_node", policy=policy, node_params=file, **arguments)
    ros.more(ros.listen(Bool, "trial/shadow_stop"), 1)
    names = ["collect", "use_sim_time", "rollout_dir"]
    collect, sim_time, folder = ros.call(GetParameters, "trial/get_parameters", names=names).values
    assert (collect.bool_value, sim_time.bool_value, folder.string_value) == (False, True, "")


def test_the_gate_alone_obeys_the_named_node(ros):
    out = ros.listen(TwistStamped, "cmd_vel_out")
    stops = ros.publisher(Bool, "trial/stop")
    process = launch(ros, "gate", stamped=True, node_name="trial")
    assert ros.more(out, 1)[0].twist == Twist()
    ros.every(0.03, lambda: stops.publish(Bool(data=False)))
    ros.until(lambda: "commands pass" in process.log, "the gate to open")


def test_a_missing_parameter_file_starts_nothing(ros):
    process = launch(ros, "gate", gate_params="missing.yaml")
    assert process.wait() != 0
    assert "missing.yaml" in process.log and "process started" not in process.log


def test_collecting_records_images_and_odometry_and_stops_nothing(ros, policy, tmp_path):
    from mcap.reader import make_reader

    detect(ros)
    extras = {"image_raw/compressed": CompressedImage, "odom": Odometry, "hazard": Bool}
    publishers = {ros.publisher(kind, topic): kind for topic, kind in extras.items()}
    ros.every(0.03, lambda: [publisher.publish(kind()) for publisher, kind in publishers.items()])
    stops, shadow = (ros.listen(Bool, f"decision_node/{name}") for name in ("stop", "shadow_stop"))
    process = launch(ros, "collect", policy=policy, rollout_dir=tmp_path, record_topics="hazard")
    ros.until(lambda: all(p.get_subscription_count() for p in publishers), "the recorder")
    ros.more(shadow, 40)
    assert process.end() == 0
    (path,) = tmp_path.glob("*/*.mcap")
    with path.open("rb") as file:
        recorded = {channel.topic for _, channel, _ in make_reader(file).iter_messages()}
    assert {f"{ros.namespace}/{topic}" for topic in extras} <= recorded
    assert not stops


@pytest.mark.parametrize("executable", ["decision_node", "gate", "calibrate", "decision-node"])
def test_ros2_run_finds_every_executable(ros, executable):
    process = ros.spawn("ros2", "run", "decision_node", executable, "--help")
    assert process.wait() == 0
    assert "Usage: decision-node" in process.log
