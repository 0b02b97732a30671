"""A sequence's detections and pictures as a rosbag2 recording."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from decision_node.core.policy import Reading
from decision_node.core.units import NS_PER_S
from decision_node.importing.annotations import Annotated, Annotation
from decision_node.importing.hazards import HazardRule
from decision_node.messages.definitions import BUNDLED
from decision_node.recording import Ints

BOXES, POSITIONS = "vision_msgs/msg/Detection2DArray", "vision_msgs/msg/Detection3DArray"
PICTURE_FORMATS = {".jpg": "jpeg", ".jpeg": "jpeg", ".png": "png"}

_PICTURE = "sensor_msgs/msg/CompressedImage"
_PICTURE_TOPIC = "/camera/image/compressed"
_START_NS = NS_PER_S
"""The files hold no dates, and a stamp of 0 is one that was never filled in."""
_NO_COVARIANCE = np.zeros(36)


def write_bag(
    folder: Path,
    sequence: Annotated,
    time_ns: Ints,
    reading: Reading,
    rule: HazardRule,
    pictures: Mapping[int, Path],
) -> None:
    """Every detection is kept, in the zone or not, so that another zone needs no new import."""
    store, classes = _typestore(), rule.sent_classes()
    by_frame = defaultdict(list)
    for each, score in zip(sequence.detections, rule.sent_scores(sequence.detections), strict=True):
        by_frame[each.frame].append((each, classes[each.category], score))
    writer = Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP)
    writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    with writer:
        topic = "/" + reading.topic.lstrip("/")
        detections = writer.add_connection(topic, reading.type, typestore=store)
        camera = pictures and writer.add_connection(_PICTURE_TOPIC, _PICTURE, typestore=store)
        for frame, stamp_ns in enumerate((time_ns + _START_NS).tolist()):
            stamp = _new("builtin_interfaces/msg/Time", *divmod(stamp_ns, NS_PER_S))
            header = _new("std_msgs/msg/Header", stamp, "camera")
            found = [_detection(reading.type, header, *each) for each in by_frame[frame]]
            message = _new(reading.type, header, found)
            writer.write(detections, stamp_ns, store.serialize_cdr(message, reading.type))
            if camera and (file := pictures.get(frame)):
                data = np.frombuffer(file.read_bytes(), np.uint8)
                message = _new(_PICTURE, header, PICTURE_FORMATS[file.suffix.lower()], data)
                writer.write(camera, stamp_ns, store.serialize_cdr(message, _PICTURE))


def _detection(type_name: str, header: Any, each: Annotation, class_id: str, score: float) -> Any:
    upright = _new("geometry_msgs/msg/Quaternion", 0.0, 0.0, 0.0, 1.0)
    pose = _new("geometry_msgs/msg/Pose", _new("geometry_msgs/msg/Point", *each.position), upright)
    result = _new(
        "vision_msgs/msg/ObjectHypothesisWithPose",
        _new("vision_msgs/msg/ObjectHypothesis", class_id, score),
        _new("geometry_msgs/msg/PoseWithCovariance", pose, _NO_COVARIANCE),
    )
    if type_name == POSITIONS:
        size = _new("geometry_msgs/msg/Vector3", *each.size_m)
        box = _new("vision_msgs/msg/BoundingBox3D", pose, size)
    else:
        left, top, width, height = each.box
        centre = _new("vision_msgs/msg/Point2D", left + width / 2, top + height / 2)
        placed = _new("vision_msgs/msg/Pose2D", centre, 0.0)
        box = _new("vision_msgs/msg/BoundingBox2D", placed, width, height)
    return _new(type_name.removesuffix("Array"), header, [result], box, "")


def _new(type_name: str, *fields: Any) -> Any:
    return _typestore().types[type_name](*fields)


@cache
def _typestore() -> Typestore:
    store, types = get_typestore(Stores.ROS2_HUMBLE), {}
    for file in (BUNDLED / "vision_msgs" / "msg").glob("*.msg"):
        types.update(get_types_from_msg(file.read_text(), f"vision_msgs/msg/{file.stem}"))
    store.register(types)
    return store
