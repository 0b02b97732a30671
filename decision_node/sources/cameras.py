"""Which topic shows that a detector's camera is alive."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress

from decision_node.core.policy import CAMERA_INFO
from decision_node.sources.fields import compile_fields
from decision_node.sources.layout import Layout
from decision_node.sources.timing import Arrival
from decision_node.sources.walk import InvalidMessage

CAMERA_TYPES = (CAMERA_INFO, "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image")
"""The cheapest to listen to comes first."""

_DRAWN = "detection_image"
"""darknet_ros's own picture, by topic or by frame. Like the count, it outlives the camera."""


class CameraLog:
    def __init__(self, topic: str, type_name: str, layout: Layout, ros1: bool) -> None:
        self.topic, self.type = topic, type_name
        self.frame_id = ""
        self.arrivals: list[Arrival] = []
        self._header = compile_fields(layout, ["header.stamp", "header.frame_id"], ros1)

    def add(self, received_ns: int, clock_ns: int | None, data: bytes) -> None:
        with suppress(InvalidMessage):
            stamp_ns, self.frame_id = self._header(data)
            self.arrivals.append(Arrival(received_ns, clock_ns, stamp_ns))


def choose_camera(
    cameras: Sequence[CameraLog], frame_id: str | None, only_detector: bool
) -> tuple[CameraLog | None, list[CameraLog]]:
    """The camera's topic if there is no doubt, and every candidate, best first.

    ``frame_id`` is that of the detector's images, if a detection has shown it.
    """
    running = [
        camera
        for camera in sorted(cameras, key=lambda c: (CAMERA_TYPES.index(c.type), c.topic))
        if len({each.stamp_ns for each in camera.arrivals}) > 1
        and _DRAWN not in camera.topic + camera.frame_id
    ]
    matching = [camera for camera in running if frame_id and camera.frame_id == frame_id]
    if not (candidates := matching or (running if only_detector and not frame_id else [])):
        return None, running
    best, *others = candidates
    folder = best.topic.rpartition("/")[0] + "/"
    is_one_camera = all(
        other.type != best.type
        and other.frame_id == best.frame_id
        and other.topic.startswith(folder)
        for other in others
    )
    return best if is_one_camera else None, candidates
