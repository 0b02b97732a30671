"""A reference detector: images in, ``Detection2DArray`` out, with any ONNX model."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from contextlib import closing
from pathlib import Path
from typing import Any

from decision_node.core.policy import Model
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.reader import InvalidMessage
from decision_node.messages.walk import compile_fields
from decision_node.models.images import ImageReader
from decision_node.models.model_file import load_model
from decision_node.models.outputs import MIN_SCORE
from decision_node.models.session import Session
from decision_node.ros.loop import Loop, make_loop
from decision_node.ros.runtime import declare, refuse_unknown, ros_node
from decision_node.ros.subscriptions import RawSubscription, installed_layout, message_class

_DISCOVERY_NS = 200 * NS_PER_MS


class DetectionPublisher:
    """Also serves the simulator's synthetic detector."""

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


class DetectorNode:
    """An image that it cannot score gives no message, so that the decision node goes stale."""

    def __init__(
        self, node: Any, loop: Loop, model: Model, class_name: str, min_score: float
    ) -> None:
        self._min_score = min_score
        self._log = node.get_logger()
        layout = installed_layout(model.image_type)
        self._reader = ImageReader(model.image_type, layout)
        self._header = compile_fields(layout, ["header.stamp", "header.frame_id"])
        self._session = Session(model)
        self._publisher = DetectionPublisher(node, class_name)
        # With room for one, the images that come during a run give way to the newest.
        self.images = RawSubscription(
            node, loop, model.image_topic, model.image_type, self._on_image, depth=1
        )
        self._log.info(f"finding {class_name}: {self.images.topic} -> {self._publisher.topic}")

    def _on_image(self, data: bytes) -> None:
        try:
            found = self._session.look(self._reader.rgb(data)).distinct(self._min_score)
        except (InputError, InvalidMessage) as error:
            self._log.error(f"{self.images.topic}: {error}", throttle_duration_sec=5)
            return
        stamp_ns, frame_id = self._header(data)
        self._publisher.publish(stamp_ns, frame_id, found.rows())


def run(arguments: Sequence[str]) -> None:
    with ros_node("detector", arguments) as (node, ending):
        description = declare(node, "model", "", "A YAML file with a policy's verifier.model.")
        class_name = declare(node, "class_name", "person", "The class_id to publish.")
        min_score = declare(node, "min_score", MIN_SCORE, "Weaker detections are dropped.")
        refuse_unknown(node, arguments)
        if not description:
            raise InputError("no model is given; add --ros-args -p model:=FILE.yaml")
        if not 0 <= min_score <= 1:
            raise InputError(f"parameter min_score is {min_score}; use 0 to 1")
        model = load_model(Path(os.path.expanduser(description)))
        with closing(make_loop(node)) as loop:
            detector = DetectorNode(node, loop, model, class_name, min_score)
            while not ending.is_set():
                loop.run_once(_DISCOVERY_NS)
                detector.images.follow_publishers()
