"""The topics that a robot acts on."""

from __future__ import annotations

import math
import time
from typing import Any

from rclpy.duration import Duration
from rclpy.serialization import serialize_message
from std_msgs.msg import Bool, Float32

from decision_node.core.inputs import Frame
from decision_node.core.policy import Policy
from decision_node.ros.loop import Loop

DEPTH = 100
FLUSH_TIMEOUT = Duration(seconds=0.5)
BRAKES_FIRST_S = 0.0005
"""Nothing is more urgent than a new stop, whose listener is often woken on the node's own core."""


class Outputs:
    """In shadow mode only ``~/shadow_stop`` exists, so nothing can act on a shadow by mistake."""

    def __init__(self, node: Any, loop: Loop, shadow: bool) -> None:
        self._node, self._shadow, self._stopped = node, shadow, True
        self._stop = node.create_publisher(Bool, "~/shadow_stop" if shadow else "~/stop", DEPTH)
        self._publish_stop = loop.raw_publish(self._stop)
        self._prepared = [serialize_message(Bool(data=stop)) for stop in (False, True)]
        self._probabilities: dict[str, Any] = {}

    def probability_topics(self, policy: Policy) -> dict[str, str]:
        names = [n for n, s in policy.sources.items() if s.calibration and not self._shadow]
        return {name: f"~/probability/{name}" for name in names}

    def adopt(self, policy: Policy) -> None:
        self._policy = policy
        wanted = self.probability_topics(policy)
        for name in self._probabilities.keys() - wanted:
            self._node.destroy_publisher(self._probabilities.pop(name))
        for name in wanted.keys() - self._probabilities.keys():
            self._probabilities[name] = self._node.create_publisher(Float32, wanted[name], DEPTH)

    def stop(self, stop: bool) -> None:
        self._publish_stop(self._prepared[stop])
        if stop and not self._stopped:
            time.sleep(BRAKES_FIRST_S)
        self._stopped = stop

    def probability(self, frame: Frame) -> None:
        calibrator = self._policy.sources[frame.source].calibration
        if calibrator and not self._shadow and not math.isnan(frame.score):
            message = Float32(data=float(calibrator.probability(frame.score)))
            self._probabilities[frame.source].publish(message)

    def flush(self) -> None:
        """Give the last STOP time to arrive before the process ends."""
        self._stop.wait_for_all_acked(FLUSH_TIMEOUT)
