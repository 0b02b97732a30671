"""The topics that a robot acts on."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.duration import Duration
from rclpy.serialization import serialize_message
from std_msgs.msg import Bool, Float32

from decision_node.core.decision import SIGHTINGS, Decision
from decision_node.core.inputs import Frame
from decision_node.core.output import Output
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.health.source_watch import age_ns
from decision_node.policy_file import policy_id

DEPTH = 100
OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR


class Outputs:
    """In shadow mode only ``~/shadow_stop`` exists, so nothing can act on a shadow by mistake."""

    def __init__(self, node: Any, robot_id: str, shadow: bool) -> None:
        self._node, self._robot_id, self._shadow = node, robot_id, shadow
        self._stop = node.create_publisher(Bool, "~/shadow_stop" if shadow else "~/stop", DEPTH)
        self._decision = (
            None if shadow else node.create_publisher(DiagnosticArray, "~/decision", 10)
        )
        self._prepared = [serialize_message(Bool(data=stop)) for stop in (False, True)]
        self._probabilities: dict[str, Any] = {}

    def probability_topics(self, policy: Policy) -> dict[str, str]:
        names = [n for n, s in policy.sources.items() if s.calibration and not self._shadow]
        return {name: f"~/probability/{name}" for name in names}

    def adopt(self, policy: Policy) -> None:
        self._policy, self.policy_id = policy, policy_id(policy)
        wanted = self.probability_topics(policy)
        for name in self._probabilities.keys() - wanted:
            self._node.destroy_publisher(self._probabilities.pop(name))
        for name in wanted.keys() - self._probabilities.keys():
            self._probabilities[name] = self._node.create_publisher(Float32, wanted[name], DEPTH)

    def stop(self, stop: bool) -> None:
        self._stop.publish(self._prepared[stop])

    def probability(self, frame: Frame) -> None:
        calibrator = self._policy.sources[frame.source].calibration
        if calibrator and not self._shadow and not math.isnan(frame.score):
            message = Float32(data=float(calibrator.probability(frame.score)))
            self._probabilities[frame.source].publish(message)

    def decision(
        self, ros_ns: int, decision: Decision, output: Output, frame: Frame | None, why: str
    ) -> None:
        if self._decision is None:
            return
        causes = [cause.word for cause in decision.causes] + ["latched"] * output.latched
        values = {
            "stop": output.stop,
            "reason": causes[0] if causes else "",
            "causes": ",".join(causes),
            "source": decision.source or (frame.source if frame else ""),
            "score": frame.score if frame else None,
            "latency_ms": age_ns(frame) / NS_PER_MS if frame else None,
            "policy": self.policy_id,
            "bypassed": output.bypassed,
        }
        level = ERROR if not SIGHTINGS.issuperset(decision.causes) else WARN if causes else OK
        report = status(self._node.get_fully_qualified_name(), self._robot_id, level, why, values)
        self._decision.publish(status_array(ros_ns, [report]))

    def flush(self) -> None:
        """Give the last STOP time to arrive before the process ends."""
        self._stop.wait_for_all_acked(Duration(seconds=0.5))


def status(
    name: str, robot_id: str, level: bytes, message: str, values: Mapping[str, object]
) -> DiagnosticStatus:
    pairs = [KeyValue(key=key, value=_text(value)) for key, value in values.items()]
    return DiagnosticStatus(
        level=level, name=name, message=message, hardware_id=robot_id, values=pairs
    )


def status_array(ros_ns: int, statuses: list[DiagnosticStatus]) -> DiagnosticArray:
    array = DiagnosticArray(status=statuses)
    array.header.stamp.sec, array.header.stamp.nanosec = divmod(ros_ns, NS_PER_S)
    return array


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)
