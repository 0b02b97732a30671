"""One run through the hall in Gazebo. The planner's commands pass the node and the gate."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event
from typing import Any

from geometry_msgs.msg import Twist

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.policy_file import load_policy
from decision_node.ros.runtime import ros_arguments, ros_node
from decision_node.ros.subscriptions import message_class
from decision_node.sim.campaign import Runner, Setup, start_node
from decision_node.sim.environment import HALL_POLICIES, gazebo_environment, keep_to_loopback
from decision_node.sim.hall import HallDirector, HallEncounter
from decision_node.sim.hall_metrics import HallSample
from decision_node.sim.processes import Processes
from decision_node.sim.synthetic import DepthDetector, Frames
from decision_node.sim.topics import (
    BASE_TOPIC,
    DEPTH,
    GATE_TOPIC,
    HAZARD_TOPIC,
    RELAYED_TOPIC,
    TruePoses,
)

_MODELS = ("robot", "person")
_CAMERA_TOPICS = {name: f"/{name}/detections" for name in DepthDetector.CAMERAS}


def find_hall_policy(name: str) -> Path | None:
    """The file that a shipped policy's name or a path means, checked before any run starts."""
    if name == "none":
        return None
    path = HALL_POLICIES.get(name) or Path(os.path.expanduser(name))
    policy = load_policy(path)
    topics = {"/" + source.reading.topic.lstrip("/") for source in policy.sources.values()}
    commands = policy.robot and "/" + policy.robot.command_topic.lstrip("/")
    if commands != GATE_TOPIC or not topics <= set(_CAMERA_TOPICS.values()):
        raise InputError(
            f"{path}: in the hall, sources read {' or '.join(_CAMERA_TOPICS.values())}, and "
            f"robot.command_topic is {GATE_TOPIC}; start from {HALL_POLICIES['stopping_path']}"
        )
    return path


@contextmanager
def hall_simulation(setup: Setup) -> Iterator[tuple[HallRunner, Processes]]:
    keep_to_loopback()
    gated = setup.policy is not None
    with (
        ros_node("director") as (node, ending),
        closing(TruePoses(node, _MODELS)) as poses,
        Processes(gazebo_environment()) as others,
    ):
        runner = HallRunner(node, ending, poses, gated, setup.seed)
        runner.require_empty_domain()
        simulator = ros_arguments(world="hall", relayed=gated)
        others.start("simulator", "decision_node.sim.gazebo", *simulator)
        if gated:
            start_node(setup, others, [HAZARD_TOPIC])
            # The simulator waits for the others here, so a short watchdog would time only the host.
            wiring = [f"cmd_vel_in:={RELAYED_TOPIC}", f"cmd_vel_out:={BASE_TOPIC}"]
            gate = ros_arguments(wiring, discovery_s=0, timeout_s=1)
            others.start("gate", "decision_node", "gate", *gate)
        yield runner, others


class HallRunner(Runner):
    def __init__(self, node: Any, ending: Event, poses: TruePoses, gated: bool, seed: int) -> None:
        super().__init__(node, ending, poses, gated)
        self._seed, self._relayed_m_s = seed, 0.0
        self._array, self._detection, self._result = (
            message_class(f"vision_msgs/msg/{name}")
            for name in ("Detection3DArray", "Detection3D", "ObjectHypothesisWithPose")
        )
        self._cameras = {
            name: node.create_publisher(self._array, topic, DEPTH)
            for name, topic in _CAMERA_TOPICS.items()
        }
        self._gated = gated
        node.create_subscription(Twist, RELAYED_TOPIC, self._hear_relayed, DEPTH)

    def play(
        self, course: Sequence[HallEncounter], check: Callable[[], None] = lambda: None
    ) -> Iterator[HallSample]:
        """One sample for each scene. ``check`` is called throughout, and may raise."""
        director, controls, asked_m_s = HallDirector(course, self._seed), self._controls, 0.0
        for scene in self._scenes(check, lambda: director.played):
            share = min(abs(self._relayed_m_s / asked_m_s), 1) if self._gated and asked_m_s else 1
            velocities = director.step(scene, may_begin=self._has_started())
            if director.frames and self._gated:
                self._publish(director.frames)
            controls.send(velocities, director.hazard)
            asked_m_s = velocities.robot.x
            if director.finished:
                return
            if self._has_started():
                state = director.played, director.driving, controls.reason, controls.causes
                yield HallSample(scene, *state, director.hazard, share, director.hidden)

    def _hear_relayed(self, twist: Any) -> None:
        self._relayed_m_s = twist.linear.x

    def _publish(self, frames: Frames) -> None:
        for name, found in frames.found.items():
            message = self._array()
            header = message.header
            header.stamp.sec, header.stamp.nanosec = divmod(frames.stamp_ns, NS_PER_S)
            header.frame_id = f"{name}_camera"
            for score, ahead_m, left_m in found:
                result = self._result()
                result.hypothesis.class_id, result.hypothesis.score = "person", score
                detection = self._detection(header=header, results=[result])
                for place in (result.pose.pose.position, detection.bbox.center.position):
                    place.x, place.y = ahead_m, left_m
                message.detections.append(detection)
            self._cameras[name].publish(message)
