import json
import sys
import time

import pytest

from test.support import messages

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
