"""Boxes, positions and zones, as expressions over a detection's variables."""

from __future__ import annotations

import math
from collections.abc import Mapping
from functools import lru_cache
from typing import NoReturn

from decision_node.core.policy import Bounds, Zone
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


def keys_for(zone: Zone) -> tuple[str, ...]:
    """The fields that a zone looks at: the whole box, the whole position, both or neither."""
    box = zone.x_px or zone.y_px or zone.min_height_px is not None
    position = zone.x_m or zone.y_m or zone.z_m
    return (*(BOX_KEYS if box else ()), *(POSITION_KEYS + POSITION_HINTS if position else ()))


def zone_names(zone: Zone) -> dict[str, object]:
    """The globals that ``inside`` uses."""
    names: dict[str, object] = {"isfinite": math.isfinite, "min_height_px": zone.min_height_px}
    for key in (*_AXES, *POSITION_KEYS):
        bounds: Bounds = getattr(zone, key) or (None, None)
        names[f"{key}_from"] = -math.inf if bounds[0] is None else float(bounds[0])
        names[f"{key}_to"] = math.inf if bounds[1] is None else float(bounds[1])
    return names


def inside(zone: Zone, variables: Variables, optical: str = "False") -> str:
    """The test for a place in the zone. An unknown one is inside: it could be anywhere.

    ``optical`` is the test for a position whose z is a camera's depth.
    """
    box_tests, position_tests = [], []
    for key in _AXES:
        if getattr(zone, key):
            low, high, _ = _extent(key, variables) or _lacking(key, "box")
            box_tests.append(f"{low} <= {key}_to and {high} >= {key}_from")
    if zone.min_height_px is not None:
        height = _size("y_px", variables) or _lacking("min_height_px", "box")
        box_tests.append(f"{height} >= min_height_px")
    for key in POSITION_KEYS:
        if getattr(zone, key):
            value = variables.get(key) or _lacking(key, "position")
            position_tests.append(f"{key}_from <= {value} <= {key}_to")
    clauses = []
    if box_tests:
        clauses.append([" and ".join(box_tests), _unknown_box(variables)])
    if position_tests:
        clauses.append([" and ".join(position_tests), _unknown_position(variables, optical)])
    return " and ".join(f"({' or '.join(clause)})" for clause in clauses) or "True"


def box(variables: Variables) -> str:
    x, y = _extent("x_px", variables), _extent("y_px", variables)
    return f"({x[0]}, {y[0]}, {x[1]}, {y[1]})" if x and y else "None"


def position(variables: Variables, optical: str) -> str:
    if not any(key in variables for key in POSITION_KEYS):
        return "None"
    known = ", ".join(variables.get(key, "nan") for key in POSITION_KEYS)
    return f"((nan, nan, nan) if {_unknown_position(variables, optical)} else ({known}))"


def in_pixels(variables: Variables) -> str:
    """The test for depthai's 3D box, which holds pixels: flat, at z = 0, and too big for metres."""
    if "size_z" not in variables:
        return "False"
    return "{size_z} == 0.01 and {z_m} == 0.0 and {size_y} > 4.0".format_map(variables)


def _unknown_box(variables: Variables) -> str:
    empty = [f"{size} <= 0.0" for axis in _AXES if (size := _size(axis, variables))]
    return " or ".join([_not_finite(BOX_KEYS, variables), *empty])


def _unknown_position(variables: Variables, optical: str) -> str:
    """Drivers that have no depth send NaN or zeros, and no camera sees behind its own lens."""
    zeros = " and ".join(f"not {variables[key]}" for key in POSITION_KEYS if key in variables)
    tests = [_not_finite(POSITION_KEYS, variables), zeros, in_pixels(variables)]
    if "z_m" in variables:
        tests.append(f"{variables['z_m']} <= 0.0 and {optical}")
    return " or ".join(tests)


def _size(axis: str, variables: Variables) -> str | None:
    extent = _extent(axis, variables)
    return variables.get(_AXES[axis][3]) or (extent[2] if extent else None)


def _extent(axis: str, variables: Variables) -> tuple[str, str, str] | None:
    """The box's low edge, high edge and size along one axis, from whichever two are known."""
    low, high, center, size = map(variables.get, _AXES[axis])
    if low and high:
        return low, high, f"{high} - {low}"
    if low and size:
        return low, f"{low} + {size}", size
    if center and size:
        return f"{center} - {size} * 0.5", f"{center} + {size} * 0.5", size
    return None


def _not_finite(keys: tuple[str, ...], variables: Variables) -> str:
    return f"not isfinite({' + '.join(variables[key] for key in keys if key in variables)})"


def _lacking(key: str, place: str) -> NoReturn:
    raise InputError(
        f"zone.{key} needs a {place}, and none is read from this type; "
        f"remove {key}, or give the {place}'s paths with preset or fields"
    )
