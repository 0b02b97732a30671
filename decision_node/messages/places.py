"""A detection's box and position, as expressions over whichever fields its type has."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from functools import lru_cache

from decision_node.core.policy import Zone
from decision_node.errors import InputError

_AXES = {
    "x_px": ("left_px", "right_px", "center_x_px", "width_px"),
    "y_px": ("top_px", "bottom_px", "center_y_px", "height_px"),
}
BOX_KEYS = (*_AXES["x_px"], *_AXES["y_px"])
POSITION_KEYS = ("x_m", "y_m", "z_m")
POSITION_HINTS = ("size_y", "size_z")

Variables = Mapping[str, str]
"""The variable for each key of ``fields`` that is loaded."""


@lru_cache(maxsize=16)
def is_optical(frame_id: bytes) -> bool:
    """Whether a frame's name says that x points right, y down and z ahead (REP 103)."""
    return b"optical" in frame_id.lower()


def is_normalised(box: tuple[float, float, float, float]) -> bool:
    """Whether a box is in fractions of its image, which it may overhang, and not in pixels."""
    return 0 < max(box) < 2


def zone_keys(field_keys: Collection[str]) -> tuple[str, ...]:
    """The keys that a zone may have, on a type that is read with these keys of ``fields``."""
    variables = {key: key for key in field_keys}
    return (
        *(axis for axis in _AXES if _edges(axis, variables)),
        *(["min_height_px"] if _size("y_px", variables) else []),
        *(key for key in POSITION_KEYS if key in variables),
    )


def has_boxes(zone_keys: Collection[str]) -> bool:
    return any(key not in POSITION_KEYS for key in zone_keys)


def check_zone(zone: Zone, allowed: Collection[str]) -> None:
    for key, limit in vars(zone).items():
        if limit is not None and key not in (*allowed, "stopping_path"):
            place = "position" if key in POSITION_KEYS else "box"
            raise InputError(
                f"zone.{key} needs a {place}, and none is read from this type; "
                f"remove {key}, or give the {place}'s paths with preset or fields"
            )


def box(variables: Variables) -> str:
    """Left, top, right, bottom and height, as ``Detection`` has them."""
    if variables.keys().isdisjoint(BOX_KEYS):
        return "nan, nan, nan, nan, nan"
    (left, right), (top, bottom) = (_edges(axis, variables) or ("nan", "nan") for axis in _AXES)
    sizes = [f"{size} > 0.0" for axis in _AXES if (size := _size(axis, variables))]
    known = " and ".join([*sizes, _finite(BOX_KEYS, variables)])
    height = _size("y_px", variables) or "inf"
    return f"{left}, {top}, {right}, {bottom}, {height} if {known} else nan"


def position(variables: Variables, optical: str) -> str:
    """All NaN where it is unknown. ``optical`` is the test for a z that is a camera's depth.

    Drivers that have no depth send NaN or zeros, and no camera sees behind its own lens.
    """
    if not (read := [variables[key] for key in POSITION_KEYS if key in variables]):
        return "nan, nan, nan"
    tests = [f"not ({' or '.join(read)})", f"not {_finite(POSITION_KEYS, variables)}"]
    if "z_m" in variables:
        tests += [f"{variables['z_m']} <= 0.0 and {optical}", in_pixels(variables)]
    known = ", ".join(variables.get(key, "nan") for key in POSITION_KEYS)
    return f"*(nowhere if {' or '.join(tests)} else ({known}))"


def in_pixels(variables: Variables) -> str:
    """The test for depthai's 3D box, which holds pixels: flat, at z = 0, and too big for metres."""
    if "size_z" not in variables:
        return "False"
    return "{size_z} == 0.01 and {z_m} == 0.0 and {size_y} > 4.0".format_map(variables)


def _size(axis: str, variables: Variables) -> str | None:
    low, high, _, size = map(variables.get, _AXES[axis])
    return size or (f"{high} - {low}" if low and high else None)


def _edges(axis: str, variables: Variables) -> tuple[str, str] | None:
    """The box's low and high edge along one axis, from whichever two values are known."""
    low, high, center, size = map(variables.get, _AXES[axis])
    if low and (high or size):
        return low, high or f"{low} + {size}"
    if center and size:
        return f"{center} - {size} * 0.5", f"{center} + {size} * 0.5"
    return None


def _finite(keys: tuple[str, ...], variables: Variables) -> str:
    return f"isfinite({' + '.join(variables[key] for key in keys if key in variables)})"
