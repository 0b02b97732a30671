"""Which way a frame's axes point, and whether a zone in metres makes sense along them."""

from __future__ import annotations

import math
import re
from enum import Enum

from decision_node.core.policy import Bounds, Zone
from decision_node.sources.places import is_optical

_FIXED = re.compile(r"(^|[/_])(map|odom|world|earth|utm)(_combined|_frame|_ned|_enu)?$", re.I)
_BASE = re.compile(r"base_(link|footprint)", re.I)
_LEAST_POSITIONS = 3


class Axes(Enum):
    BODY = "x ahead, y left, z up"
    OPTICAL = "x right, y down, z ahead"
    FIXED = "fixed to the world"
    UNKNOWN = "axes unknown"


def axes_of(frame_id: str, along_z: int, elsewhere: int) -> Axes:
    """From the frame's name where that settles it; else from where the detections lay.

    Drivers often publish optical positions under a name such as ``camera_link``.
    """
    if is_optical(frame_id.encode()):
        return Axes.OPTICAL
    if _FIXED.search(frame_id):
        return Axes.FIXED
    if _BASE.search(frame_id):
        return Axes.BODY
    if along_z + elsewhere >= _LEAST_POSITIONS:
        return Axes.OPTICAL if along_z > 2 * elsewhere else Axes.BODY
    return Axes.BODY if frame_id and "cam" not in frame_id.lower() else Axes.UNKNOWN


def lies_along_z(position: tuple[float, float, float]) -> bool:
    """True of nearly all that a camera sees in its optical frame, and of little in any other."""
    x, y, z = position
    return z > 0 and not (abs(x) >= z or abs(y) >= z)  # An x or y that is not read is NaN.


def zone_problem(zone: Zone, frame_id: str | None, axes: Axes) -> str | None:
    """``frame_id`` is None for a type that has none, and until a message has given one."""
    if not (zone.x_m or zone.y_m or zone.z_m):
        return None
    frame = f"frame {frame_id!r}" if frame_id else "their frame"
    (x_from, x_to), (z_from, z_to) = _limits(zone.x_m), _limits(zone.z_m)
    near, far = sorted((-x_from, x_to))
    one_sided = near <= 0 or (far >= 2 and far > 3 * near)
    if axes is Axes.FIXED:
        return (
            f"positions are in {frame}, which is fixed to the world, so the zone does not move "
            "with the robot; publish them in a frame on the robot"
        )
    if axes is Axes.OPTICAL and (one_sided or z_to <= 0 or -math.inf < z_from < 0):
        return (
            f"positions in {frame} are optical ({axes.value}), so the zone can miss a person "
            "straight ahead; give the width as x_m and the distance as z_m, as in "
            "{x_m: [-1, 1], z_m: [0, 3]}"
        )
    # A box around the robot that starts on the floor is as likely to be meant for these axes.
    surrounds = zone.x_m and zone.y_m and z_from == 0
    if axes is Axes.BODY and z_from >= 0 and not (one_sided or surrounds):
        return (
            f"positions in {frame} have {axes.value}, but the zone looks written for an optical "
            "frame; give the distance as x_m and the width as y_m, as in "
            "{x_m: [0, 3], y_m: [-1, 1]}"
        )
    if axes is Axes.UNKNOWN and frame_id == "":
        return "frame_id is empty, so the zone's axes cannot be checked; have the detector set it"
    return None


def _limits(bounds: Bounds | None) -> tuple[float, float]:
    low, high = bounds or (None, None)
    return -math.inf if low is None else low, math.inf if high is None else high
