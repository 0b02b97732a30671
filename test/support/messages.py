"""Serialised messages for tests that have no ROS."""

import functools
import struct
from dataclasses import dataclass

from decision_node.core.units import NS_PER_S
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import NUMBERS, Layout, layout_from_definition

DETECTIONS = "vision_msgs/msg/Detection2DArray"


@dataclass(frozen=True)
class Box:
    """A detection, by its centre and size in pixels."""

    score: float
    class_id: str = "person"
    x: float = 320.0
    y: float = 240.0
    width: float = 100.0
    height: float = 200.0


@functools.cache
def layout_of(type_name):
    return layout_from_definition(type_name, definition_of(type_name))


def serialise(layout, values, big_endian=False, ros1=False):
    """Any message, by layout or type name, from nested dicts and lists. Omitted fields are zero."""
    out = bytearray()

    def number(code, value):
        packed = struct.pack((">" if big_endian else "<") + code, value)
        out.extend(bytes(0 if ros1 else -len(out) % len(packed)) + packed)

    def single(kind, value):
        if isinstance(kind, Layout):
            out.extend(b"" if kind.fields or ros1 else b"\0")
            for field in kind.fields:
                (array if field.is_array else member)(field, (value or {}).get(field.name))
        elif kind == "string":
            text = (value or "").encode() + (b"" if ros1 else b"\0")
            number("I", len(text))
            out.extend(text)
        else:
            number(NUMBERS[kind], 0 if value is None else value)

    def member(field, value):
        single(field.type, value)

    def array(field, items):
        items = [None] * (field.length or 0) if items is None else items
        if field.length is None:
            number("I", len(items))
        if isinstance(items, bytes):
            out.extend(items)
        else:
            for item in items:
                single(field.type, item)

    single(layout_of(layout) if isinstance(layout, str) else layout, values)
    return (b"" if ros1 else bytes([0, not big_endian, 0, 0])) + bytes(out)


def time(stamp_ns):
    return dict(zip(("sec", "nanosec"), divmod(int(stamp_ns), NS_PER_S), strict=True))


def header(stamp_ns, frame_id="camera"):
    return {"stamp": time(stamp_ns), "frame_id": frame_id}


def detections(stamp_ns, boxes=(), big_endian=False, frame_id="camera"):
    """A Detection2DArray. A bare number stands for a person with that score."""
    items = [
        {
            "header": header(stamp_ns),
            "results": [{"hypothesis": {"class_id": box.class_id, "score": box.score}}],
            "bbox": {
                "center": {"position": {"x": box.x, "y": box.y}},
                "size_x": box.width,
                "size_y": box.height,
            },
        }
        for box in (box if isinstance(box, Box) else Box(box) for box in boxes)
    ]
    values = {"header": header(stamp_ns, frame_id), "detections": items}
    return serialise(DETECTIONS, values, big_endian)


def float32(value):
    return serialise("std_msgs/msg/Float32", {"data": value})


def float64(value):
    return serialise("std_msgs/msg/Float64", {"data": value})


def boolean(value):
    return serialise("std_msgs/msg/Bool", {"data": value})


def clock(stamp_ns):
    return serialise("rosgraph_msgs/msg/Clock", {"clock": time(stamp_ns)})


def odometry(stamp_ns, x_m=0.0, y_m=0.0, speed_m_s=0.0):
    values = {
        "header": header(stamp_ns, "odom"),
        "pose": {"pose": {"position": {"x": x_m, "y": y_m}}},
        "twist": {"twist": {"linear": {"x": speed_m_s}}},
    }
    return serialise("nav_msgs/msg/Odometry", values)


def image(stamp_ns, pixels, encoding="rgb8"):
    """An Image from a NumPy array of height x width, or height x width x channels."""
    height, width = pixels.shape[:2]
    data = pixels.tobytes()
    values = {"height": height, "width": width, "encoding": encoding, "step": len(data) // height}
    return serialise("sensor_msgs/msg/Image", {"header": header(stamp_ns), "data": data, **values})


def compressed_image(stamp_ns, data, format="jpeg"):
    values = {"header": header(stamp_ns), "format": format, "data": data}
    return serialise("sensor_msgs/msg/CompressedImage", values)
