"""The robot's outline, from a Nav2 parameter file.

Nothing else is taken from it. Its deceleration limits are what a planner asks for, not what the
loaded robot does.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import yaml

from decision_node.documents import read_generated_yaml
from decision_node.errors import InputError
from decision_node.policy_file import parse_footprint

LARGEST_M = 50
_DEFAULT_RADIUS_M = 0.1
_COSTMAPS = ("local_costmap", "global_costmap")
_NODE_KEYS = {"ros__parameters", "*", "**", ""}


@dataclass(frozen=True)
class Outline:
    """It has a ``footprint`` or a ``radius_m``."""

    footprint: tuple[tuple[float, float], ...] | None = None
    radius_m: float | None = None
    frame: str | None = None
    origin: str = field(default="", compare=False)
    """Where it was found, in words."""


@dataclass(frozen=True)
class Costmap:
    names: tuple[str, ...]
    """The parts of its node's name, without wildcards."""
    values: dict[str, Any]
    path: Path

    @property
    def rank(self) -> int:
        """The local one comes first: the global one is often a rougher circle, for planning."""
        named = [rank for rank, name in enumerate(_COSTMAPS) if name in self.names]
        return min(named, default=len(_COSTMAPS))

    @property
    def namespace(self) -> str:
        return "".join(f"/{name}" for name in self.names if name not in _COSTMAPS)


def read_costmaps(path: Path) -> list[Costmap]:
    """Those with an outline. Like ROS, it lets the last of two equal keys hold."""
    try:
        document = read_generated_yaml(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; check the path") from error
    except yaml.YAMLError as error:
        problem = " ".join(str(error).split())[:200]
        raise InputError(f"{path} is no parameter file ({problem}); give Nav2's YAML") from error
    nodes = [Costmap(names, values, path) for names, values in _mappings(document, ())]
    shared = {key: value for node in nodes if not node.names for key, value in node.values.items()}
    merged = (Costmap(node.names, shared | node.values, path) for node in nodes)
    own = [
        each
        for each, node in zip(merged, nodes, strict=True)
        if _has_outline(node.values) or (node.rank < len(_COSTMAPS) and _has_outline(each.values))
    ]
    if not own:
        raise InputError(
            f"{path} has no footprint and no robot_radius; give the file with Nav2's costmaps, "
            "or --footprint or --radius-m"
        )
    return own


def choose_outline(costmaps: Sequence[Costmap], namespace: str) -> tuple[Outline, list[str]]:
    """That of the robot in this namespace, and what to check about it."""
    ours = [each for each in costmaps if each.namespace == namespace and each.names]
    ours = ours if any(each.rank < len(_COSTMAPS) for each in ours) else list(costmaps)
    first = min(each.rank for each in ours)
    chosen, *rivals = (_outline(each) for each in ours if each.rank == first)
    if rival := next((each for each in rivals if each != chosen), None):
        raise InputError(
            f"{chosen.origin} and {rival.origin} differ; give this robot's own file, or "
            "--footprint or --radius-m"
        )
    others = [_outline(each) for each in ours if first < each.rank < len(_COSTMAPS)]
    notes = [
        f"{each.origin} has another outline; that of {chosen.origin} is used"
        for each in others
        if (each.footprint, each.radius_m) != (chosen.footprint, chosen.radius_m)
    ]
    used = next(each for each in ours if each.rank == first).values
    if chosen.radius_m and math.isclose(float(used["robot_radius"]), _DEFAULT_RADIUS_M):
        notes.append(f"robot_radius is Nav2's default of {_DEFAULT_RADIUS_M} m; check the robot")
    return chosen, notes


def _mappings(node: Any, names: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    """Each node's parameters. Nested and slashed names are alike, and ROS 1 has no marker key."""
    if not isinstance(node, dict):
        return
    if _has_outline(node):
        yield names, node
        return
    for key, value in node.items():
        if key != "ros__parameters":
            parts = (part for part in str(key).split("/") if part not in _NODE_KEYS)
            yield from _mappings(value, (*names, *parts))
        elif isinstance(value, dict):
            yield names, value


def _has_outline(values: dict[str, Any]) -> bool:
    return _has_footprint(values) or "robot_radius" in values


def _has_footprint(values: dict[str, Any]) -> bool:
    """A dump of a round robot's parameters has an empty one."""
    given = values.get("footprint")
    return isinstance(given, (str, list)) and "".join(str(given).split()) not in ("", "[]")


def _outline(costmap: Costmap) -> Outline:
    """As in Nav2, a footprint wins over a radius, and padding moves each corner outwards."""
    values, frame = costmap.values, costmap.values.get("robot_base_frame")
    origin = " in ".join(filter(None, ["/".join(dict.fromkeys(costmap.names)), str(costmap.path)]))
    padding_m = _metres(values.get("footprint_padding", 0), f"{origin}: footprint_padding")
    # A launch file fills in a frame such as <robot_namespace>/base_link.
    frame = frame.lstrip("/") if isinstance(frame, str) and not {*"<$"} & {*frame} else None
    described = f"{origin}, with its padding of {padding_m:g} m" if padding_m else origin
    if not _has_footprint(values):
        if not (radius_m := _metres(values["robot_radius"], f"{origin}: robot_radius")):
            raise InputError(f"{origin}: robot_radius is 0; give --footprint or --radius-m")
        return Outline(None, round(radius_m + padding_m, 4), frame, described)

    def padded(part_m: float) -> float:
        return round(part_m + math.copysign(padding_m, part_m) * bool(part_m), 4)

    corners = parse_footprint(values["footprint"], f"{origin}: footprint")
    return Outline(tuple((padded(x), padded(y)) for x, y in corners), None, frame, described)


def _metres(value: Any, where: str) -> float:
    try:
        metres = math.nan if isinstance(value, bool) else float(value)
    except (TypeError, ValueError):
        metres = math.nan
    if not 0 <= metres <= LARGEST_M:
        raise InputError(
            f"{where} is {value!r:.60}, which is no length in metres; put a number there, or give "
            "--footprint or --radius-m"
        )
    return round(metres, 4)
