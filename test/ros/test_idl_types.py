"""Recording a type whose package ships no ``.msg`` files."""

import shutil
import sys
from pathlib import Path

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from rosbags.highlevel import AnyReader

from test.support.cli import run
from test.support.robot import Robot

pytestmark = pytest.mark.ros


def test_a_type_with_only_idl_is_recorded_for_any_reader(ros, tmp_path, monkeypatch):
    installed = Path(sys.prefix, "share", "vision_msgs")
    if not installed.is_dir():
        pytest.skip("needs the vision_msgs that `make test` builds")
    overlay = tmp_path / "overlay"
    shutil.copytree(
        installed, overlay / "share/vision_msgs", ignore=shutil.ignore_patterns("*.msg")
    )
    (overlay / "rosbags.py").write_text("raise ImportError('a robot has none')")
    with monkeypatch.context() as environment:
        environment.setenv("AMENT_PREFIX_PATH", str(overlay), prepend=":")
        environment.setenv("PYTHONPATH", str(overlay), prepend=":")
        robot = Robot(ros, gate=True)
    robot.drives()
    robot.see(0.75)
    robot.halts(10)
    assert robot.node.end() == 0

    [rollout] = robot.rollouts()
    with AnyReader([rollout]) as reader:
        [topic] = (each for each in reader.connections if each.topic.endswith("/detections"))
        *_, (_, _, data) = reader.messages([topic])
        [detection] = reader.deserialize(data, topic.msgtype).detections
    assert detection.results[0].hypothesis.score == 0.75
    # The .msg file leaves the package out, so this text came from the IDL.
    assert "vision_msgs/Detection2D[] detections" in topic.msgdef.data
    assert run("replay", rollout, "--json").json["matches_recorded"] is True
