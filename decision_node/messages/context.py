"""Readers for what a stopping path needs beside detections: odometry, commands, mounts and lenses.

Each returns a function of a serialised message. All but a command's raise ``InvalidMessage``.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Collection
from contextlib import suppress

from decision_node.core.gate import ZERO, Velocity
from decision_node.core.inputs import Lens
from decision_node.core.policy import Source
from decision_node.errors import InputError
from decision_node.messages.layout import Layout
from decision_node.messages.paths import EVERY, Kind, resolve
from decision_node.messages.presets import presets
from decision_node.messages.walk import (
    Bytes,
    InvalidMessage,
    Plan,
    as_text,
    compile_fields,
    compile_walk,
)
from decision_node.scene.locator import CameraInfo, Places, RawOdometry
from decision_node.scene.transforms import Link, Transform

ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
TRANSFORMS_TYPE = "tf2_msgs/msg/TFMessage"
TWIST_TYPE, STAMPED_TWIST_TYPE = "geometry_msgs/msg/Twist", "geometry_msgs/msg/TwistStamped"
STATIC_TOPIC, MOVING_TOPIC = "/tf_static", "/tf"

_LARGEST = 1e8
"""In metres, or per second. UTM coordinates fit."""
_MODELS = {"": False, "plumb_bob": False, "rational_polynomial": False, "equidistant": True}
"""Whether each model of distortion is a fisheye's."""


def places_of(source: Source, zone_keys: Collection[str]) -> Places:
    """Of a source with a stopping path, given the keys that a zone may have on its type."""
    reading, keys = source.reading, set(zone_keys)
    if {"x_m", "y_m"} <= keys:
        optical = any(each.optical and each.name == reading.preset for each in presets())
        return Places.OPTICAL if optical else Places.POSITIONS
    if not {"x_px", "y_px"} <= keys:
        return Places.NOTHING
    if not source.camera_info_topic:
        raise InputError(
            f"{reading.topic}: a stopping path places boxes on the floor through the camera's "
            "calibration; give camera_info_topic"
        )
    return Places.BOXES


def compile_odometry(layout: Layout, ros1: bool = False) -> Callable[[Bytes], RawOdometry]:
    numbers = (
        *_axes("pose.pose.position"),
        *_axes("pose.pose.orientation", "xyzw"),
        *_axes("twist.twist.linear"),
        *_axes("twist.twist.angular"),
    )
    values_of = compile_fields(
        layout, ["header.stamp", "header.frame_id", "child_frame_id", *numbers], ros1
    )

    def read(data: Bytes) -> RawOdometry:
        v = values_of(data)
        if not (math.hypot(*v[3:]) < _LARGEST and math.hypot(*v[6:10]) > 1e-3):
            raise InvalidMessage("its pose or its velocity is not finite, or it has no orientation")
        return RawOdometry(v[0], v[1], v[2], v[3:6], v[6:10], v[10:13], v[13:])

    return read


def compile_command(layout: Layout, ros1: bool = False) -> Callable[[Bytes], Velocity]:
    """For either Twist type. One that is unreadable or not finite asks the robot to stand."""
    inside = "twist." if layout.field("twist") else ""
    values_of = compile_fields(
        layout, [*_axes(f"{inside}linear"), *_axes(f"{inside}angular")], ros1
    )

    def read(data: Bytes) -> Velocity:
        with suppress(InvalidMessage):
            if all(map(math.isfinite, values := values_of(data))):
                return Velocity(*values)
        return ZERO

    return read


def compile_transforms(layout: Layout, ros1: bool = False) -> Callable[[Bytes], list[Link]]:
    plan, each = Plan(names={"Link": Link, "text": as_text}), f"transforms{EVERY}"

    def want(*paths: str) -> list[str]:
        kinds = (Kind.TIME, Kind.TEXT, Kind.REAL)
        return [plan.want(resolve(layout, f"{each}.{path}", *kinds).steps) for path in paths]

    stamp, parent, child = want("header.stamp", "header.frame_id", "child_frame_id")
    origin = ", ".join(want(*_axes("transform.translation")))
    rotation = ", ".join(want(*_axes("transform.rotation", "xyzw")))
    link = f"Link({stamp}, text({parent}), text({child}), ({origin}), ({rotation}))"
    plan.at_start((), "links = []")
    plan.at_end(("transforms", EVERY), f"links.append({link})")
    plan.at_end((), "return links")
    return compile_walk(layout, plan, ros1)


def compile_camera_info(layout: Layout, ros1: bool = False) -> Callable[[Bytes], CameraInfo]:
    """The lenses are those of the image as it is published, after binning and cropping."""
    matrices = "DKRP" if layout.field("K") else "dkrp"
    roi = [f"roi.{key}" for key in ("x_offset", "y_offset", "width", "height")]
    paths = ["header.frame_id", "distortion_model", *matrices, "width", "height", *roi]
    values_of = compile_fields(layout, [*paths, "binning_x", "binning_y"], ros1)

    def read(data: Bytes) -> CameraInfo:
        frame_id, model, d, k, r, p, width, height, left, top, *rest = values_of(data)
        bin_x, bin_y = max(rest[2], 1), max(rest[3], 1)
        size_px = (rest[0] or width) / bin_x, (rest[1] or height) / bin_y
        if not (math.isfinite(sum((*d, *k, *r, *p))) and min(k[0], k[4], *size_px) > 0):
            raise InvalidMessage("the camera is not calibrated")
        if model not in _MODELS and any(d):
            raise InvalidMessage(f"its distortion model {model!r:.40} is not known; rectify it")

        def lens(focal_x: float, focal_y: float, center_x: float, center_y: float) -> Lens:
            center_px = (center_x - left) / bin_x, (center_y - top) / bin_y
            return Lens("", size_px, (focal_x / bin_x, focal_y / bin_y), center_px)

        plain = lens(k[0], k[4], k[2], k[5])
        raw = plain._replace(distortion=d if any(d) else (), fisheye=_MODELS.get(model, False))
        rectified = lens(p[0], p[5], p[2], p[6]) if min(p[0], p[5]) > 0 else plain
        return CameraInfo(frame_id, raw, rectified, r if any(r) else Transform().rotation)

    return read


def _axes(path: str, axes: str = "xyz") -> list[str]:
    return [f"{path}.{axis}" for axis in axes]
