"""Boxes, positions and zones, as expressions over a detection's variables."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import NoReturn

from decision_node.core.policy import Bounds, Zone
from decision_node.errors import InputError

_AXES = {
    "x_px": ("left_px", "right_px", "center_x_px", "width_px"),
    "y_px": ("top_px", "bottom_px", "center_y_px", "height_px"),
}
BOX_KEYS = (*_AXES["x_px"], *_AXES["y_px"])
POSITION_KEYS = ("x_m", "y_m", "z_m")

Variables = Mapping[str, str]
"""The variable for each key of ``fields`` that is loaded."""


def keys_for(zone: Zone) -> tuple[str, ...]:
    """The fields that a zone looks at: the whole box, the whole position, both or neither."""
    box = zone.x_px or zone.y_px or zone.min_height_px is not None
    position = zone.x_m or zone.y_m or zone.z_m
    return (*(BOX_KEYS if box else ()), *(POSITION_KEYS if position else ()))


def zone_names(zone: Zone) -> dict[str, object]:
    """The globals that ``inside`` uses."""
    names: dict[str, object] = {"isfinite": math.isfinite, "min_height_px": zone.min_height_px}
    for key in (*_AXES, *POSITION_KEYS):
        bounds: Bounds = getattr(zone, key) or (None, None)
        names[f"{key}_from"] = -math.inf if bounds[0] is None else float(bounds[0])
        names[f"{key}_to"] = math.inf if bounds[1] is None else float(bounds[1])
    return names


def inside(zone: Zone, variables: Variables) -> str:
    """The test for a place in the zone. One that makes no sense is inside: it could be anywhere."""
    box_tests, position_tests = [], []
    for key in _AXES:
        if getattr(zone, key):
            low, high, _ = _extent(key, variables) or _lacking(key, "box")
            box_tests.append(f"{low} <= {key}_to and {high} >= {key}_from")
    if zone.min_height_px is not None:
        height = variables.get("height_px")
        height = height or (_extent("y_px", variables) or _lacking("min_height_px", "box"))[2]
        box_tests.append(f"{height} >= min_height_px")
    for key in POSITION_KEYS:
        if getattr(zone, key):
            value = variables.get(key) or _lacking(key, "position")
            position_tests.append(f"{key}_from <= {value} <= {key}_to")
    clauses = []
    if box_tests:
        inverted = [f"{axis[2]} < 0.0" for key in _AXES if (axis := _extent(key, variables))]
        clauses.append([" and ".join(box_tests), _not_finite(BOX_KEYS, variables), *inverted])
    if position_tests:
        clauses.append([" and ".join(position_tests), _not_finite(POSITION_KEYS, variables)])
    return " and ".join(f"({' or '.join(clause)})" for clause in clauses) or "True"


def box(variables: Variables) -> str:
    x, y = _extent("x_px", variables), _extent("y_px", variables)
    return f"({x[0]}, {y[0]}, {x[1]}, {y[1]})" if x and y else "None"


def position(variables: Variables) -> str:
    if not any(key in variables for key in POSITION_KEYS):
        return "None"
    return f"({', '.join(variables.get(key, 'nan') for key in POSITION_KEYS)})"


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
