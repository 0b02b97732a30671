"""Serialised odometry, mounts and camera info of a robot that is being set up."""

from decision_node.core.policy import CAMERA_INFO
from decision_node.messages.context import ODOMETRY_TYPE, TRANSFORMS_TYPE
from test.support.messages import header, serialise

FORWARDS, BACKWARDS = (-0.5, 0.5, -0.5, 0.5), (-0.5, -0.5, 0.5, 0.5)
"""The rotations of an optical frame that looks that way."""


def odometry(stamp_ns, frame="odom", child="base_link", speed_mps=0.5, tells_speed=True):
    x_m = speed_mps * (stamp_ns % 10**12) / 1e9
    values = {
        "header": header(stamp_ns, frame),
        "child_frame_id": child,
        "pose": {"pose": {"position": {"x": x_m}, "orientation": {"w": 1}}},
        "twist": {"twist": {"linear": {"x": speed_mps * tells_speed}}},
    }
    return serialise(ODOMETRY_TYPE, values)


def mount(frame, xyz, xyzw, stamp_ns=0):
    link = {"header": header(stamp_ns, "base_link"), "child_frame_id": frame}
    link["transform"] = {
        "translation": dict(zip("xyz", xyz, strict=True)),
        "rotation": dict(zip("xyzw", xyzw, strict=True)),
    }
    return serialise(TRANSFORMS_TYPE, {"transforms": [link]})


def camera_info(stamp_ns, frame, distortion=()):
    """640 x 480, and 90 degrees wide."""
    lens = {"k": [320, 0, 320, 0, 320, 240, 0, 0, 1], "d": list(distortion)}
    image = {"width": 640, "height": 480, "distortion_model": "plumb_bob"}
    return serialise(CAMERA_INFO, {"header": header(stamp_ns, frame), **lens, **image})
