"""Publishing ``Detection2DArray``, for the detectors that this package ships."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from decision_node.core.units import NS_PER_S
from decision_node.ros.subscriptions import message_class


class DetectionPublisher:
    def __init__(self, node: Any, class_name: str) -> None:
        self._array, self._detection, self._result = (
            message_class(f"vision_msgs/msg/{name}")
            for name in ("Detection2DArray", "Detection2D", "ObjectHypothesisWithPose")
        )
        self._class_name = class_name
        self._publisher = node.create_publisher(self._array, "detections", 10)
        self.topic: str = self._publisher.topic_name

    def publish(self, stamp_ns: int, frame_id: str, found: Iterable[Sequence[float]]) -> None:
        """Each of ``found`` is a score and the left, top, right and bottom of a box."""
        message = self._array()
        header = message.header
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, NS_PER_S)
        header.frame_id = frame_id
        for score, left, top, right, bottom in found:
            result = self._result()
            result.hypothesis.class_id, result.hypothesis.score = self._class_name, score
            detection = self._detection(header=header, results=[result])
            box = detection.bbox
            box.center.position.x, box.center.position.y = (left + right) / 2, (top + bottom) / 2
            box.size_x, box.size_y = float(right - left), float(bottom - top)
            message.detections.append(detection)
        self._publisher.publish(message)
