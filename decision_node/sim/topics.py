"""The simulation's ROS topics as plain values. They are the same behind either bridge."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseStamped, Twist
from std_msgs.msg import Bool

from decision_node.core.decision import Cause
from decision_node.core.gate import ZERO
from decision_node.core.units import NS_PER_S
from decision_node.ros.loop import make_loop
from decision_node.sim.encounters import Velocities
from decision_node.sim.geometry import MODELS, Pose, TrueScene

HAZARD_TOPIC = "/hazard"
DETECTIONS_TOPIC = "/detections"
IMAGE_TOPIC = "/camera/image"
STOP_TOPIC = "/decision_node/stop"
BASE_TOPIC = "/sim/robot/cmd_vel"
GATE_TOPIC = "/sim/robot/cmd_vel_in"
RELAYED_TOPIC = "/decision_node/cmd_vel"
RECORDED_TOPICS = (HAZARD_TOPIC, "/odom")
DEPTH = 50


class TruePoses:
    """Gathers the models' poses by stamp. Waiting for them serves the whole node."""

    def __init__(self, node: Any, models: Sequence[str] = MODELS) -> None:
        self._loop, self._models = make_loop(node), models
        self._partial: dict[int, dict[str, Pose]] = {}
        self._whole: list[TrueScene] = []
        for model in models:
            callback = partial(self._on_pose, model)
            node.create_subscription(PoseStamped, f"/sim/{model}/pose", callback, DEPTH)

    def close(self) -> None:
        self._loop.close()

    def wait(self) -> list[TrueScene]:
        """The scenes that became whole within a tenth of a second; often none."""
        self._loop.run_once(NS_PER_S // 10)
        whole, self._whole = self._whole, []
        return whole

    def _on_pose(self, model: str, message: Any) -> None:
        stamp_ns = message.header.stamp.sec * NS_PER_S + message.header.stamp.nanosec
        place, turn = message.pose.position, message.pose.orientation
        poses = self._partial.setdefault(stamp_ns, {})
        poses[model] = Pose(place.x, place.y, 2 * math.atan2(turn.z, turn.w))
        if len(poses) == len(self._models):
            self._whole.append(TrueScene(stamp_ns, **poses))
            self._partial = {ns: later for ns, later in self._partial.items() if ns > stamp_ns}


class Controls:
    """Moves the models, publishes the ground truth, and hears what the node decides."""

    def __init__(self, node: Any, gated: bool) -> None:
        self.reason: Cause | None = Cause.STARTUP if gated else None
        self.causes: tuple[Cause, ...] = ()
        self.explanation = "the node has not been heard"
        topics = {model: f"/sim/{model}/cmd_vel" for model in MODELS}
        topics["robot"] = GATE_TOPIC if gated else BASE_TOPIC
        self._movers = {m: node.create_publisher(Twist, t, DEPTH) for m, t in topics.items()}
        self._hazard = node.create_publisher(Bool, HAZARD_TOPIC, DEPTH)
        self._resting: set[str] = set()
        self.gate_has_opened = not gated
        if gated:
            node.create_subscription(Twist, BASE_TOPIC, self._hear_base, DEPTH)
        node.create_subscription(DiagnosticArray, "/decision_node/decision", self._hear, DEPTH)

    def send(self, wanted: Velocities, hazard: bool) -> None:
        velocities = wanted._asdict()
        for model, velocity in velocities.items():
            if velocity != ZERO or model not in self._resting:
                twist = Twist()
                # rclpy sends an int in a float field as garbage, without a word.
                twist.linear.x, twist.linear.y, *_, twist.angular.z = map(float, velocity)
                if model == "robot" and not self.gate_has_opened:
                    twist.angular.x = 1.0  # The base ignores a roll, and an open gate passes it.
                self._movers[model].publish(twist)
        # Gazebo keeps the last command. The robot's is repeated anyway, as a planner's would be.
        self._resting = {m for m, velocity in velocities.items() if velocity == ZERO} - {"robot"}
        self._hazard.publish(Bool(data=hazard))

    def _hear_base(self, twist: Any) -> None:
        self.gate_has_opened |= bool(twist.angular.x)

    def _hear(self, message: Any) -> None:
        status = message.status[0]
        values = {pair.key: pair.value for pair in status.values}
        self.reason = Cause.from_word(values["reason"]) if values["stop"] == "true" else None
        words = values["causes"].split(",") if self.reason is not None else []
        self.causes = tuple(Cause.from_word(word) for word in words if word)
        self.explanation = status.message
