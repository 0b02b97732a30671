"""The edges of a fixed zone that a search may move, and by how much.

Only outer edges move. One that faces the sensor stays, because moving it would open a gap in front
of the bumper, and so does a height, because no recording shows everyone who is short or kneeling.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Any

from decision_node.core.policy import Bounds, Reading, Zone
from decision_node.messages.checks import Axes, zone_problem
from decision_node.recording import Recording
from decision_node.scene.detections import Detection
from decision_node.scene.scene import limits


@dataclass(frozen=True)
class Step:
    """How far edges move inwards: in metres, and for boxes as a share of the bound."""

    side_m: float = 0.0
    side_share: float = 0.0
    reach_m: float = 0.0
    height_share: float = 0.0


WIDER = Step(-0.15, -0.05)
STEPS = (
    WIDER,
    *(Step(0.05, 0.025), Step(0.1, 0.05), Step(0.15, 0.1), Step(0.3, 0.2)),
    *(Step(reach_m=0.15, height_share=0.05), Step(reach_m=0.3, height_share=0.1)),
)
"""Few and fixed beforehand, because the certificate pays for each. The smaller come first."""


@dataclass(frozen=True)
class Edges:
    zone: Zone
    optical: bool

    @classmethod
    def of(cls, reading: Reading, recordings: Iterable[Recording]) -> Edges:
        """Unnamed axes are guessed from places, so where recordings differ the zone decides."""
        optical = {reading.topic in each.optical for each in recordings}
        if len(optical) > 1:
            return cls(reading.zone, not zone_problem(reading.zone, None, Axes.OPTICAL))
        return cls(reading.zone, any(optical))

    @property
    def _keys(self) -> tuple[str, str]:
        """The bounds across the way and along it. A sensor may be turned to look along its y."""
        if self.optical:
            return "x_m", "z_m"
        x_m, y_m = self.zone.x_m, self.zone.y_m
        longer = max(map(abs, limits(y_m))) > max(map(abs, limits(x_m)))
        turned = longer and all(_outer(x_m)) and sum(_outer(y_m)) == 1
        return ("x_m", "y_m") if turned else ("y_m", "x_m")

    def moved(self, step: Step) -> Zone:
        zone, (across, along) = self.zone, self._keys
        sides, reach = getattr(zone, across), getattr(zone, along)
        changes: dict[str, Any] = {
            across: _inwards(sides, _outer(sides), step.side_m),
            along: _inwards(reach, _farthest(reach), step.reach_m),
        }
        low, high = limits(zone.x_px)
        if step.side_share and math.isfinite(high - low):
            by_px = step.side_share * (high - low)
            changes["x_px"] = round(low + by_px, 6), round(high - by_px, 6)
        if step.height_share and zone.min_height_px:
            changes["min_height_px"] = round(zone.min_height_px * (1 + step.height_share), 6)
        return replace(zone, **changes)

    @cached_property
    def core(self) -> Zone:
        """What every step keeps. The rest of the zone is its edge."""
        zones = [self.moved(step) for step in STEPS if step is not WIDER]

        def inside_all(key: str) -> Bounds | None:
            lows, highs = zip(*(limits(getattr(each, key)) for each in zones), strict=True)
            return getattr(self.zone, key) and (max(lows), min(highs))

        height_px = self.zone.min_height_px and max(each.min_height_px or 0 for each in zones)
        bounds: dict[str, Any] = {key: inside_all(key) for key in ("x_px", *self._keys)}
        return replace(self.zone, min_height_px=height_px, **bounds)

    @cached_property
    def widest(self) -> Zone:
        return self.moved(WIDER)


def narrowed_bounds(start: Zone, zone: Zone) -> Iterator[tuple[str, int, float]]:
    """The key, the side (0 for the lower) and the place of each bound that moved inwards."""
    for key in ("x_px", "x_m", "y_m", "z_m"):
        was, now = limits(getattr(start, key)), limits(getattr(zone, key))
        if now[0] > was[0]:
            yield key, 0, now[0]
        if now[1] < was[1]:
            yield key, 1, now[1]
    if zone.min_height_px and zone.min_height_px > (start.min_height_px or 0):
        yield "min_height_px", 0, zone.min_height_px


def room_inside(start: Zone, zone: Zone, found: Detection) -> Iterator[tuple[str, float]]:
    """How much further each narrowed bound could have moved before it lost this detection."""
    places = {
        "x_px": (found.right_px, found.left_px),
        "min_height_px": (found.height_px,),
        **{key: (getattr(found, key),) * 2 for key in ("x_m", "y_m", "z_m")},
    }
    for key, side, bound in narrowed_bounds(start, zone):
        if math.isfinite(room := bound - places[key][1] if side else places[key][0] - bound):
            yield key, room


def _outer(bounds: Bounds | None) -> tuple[bool, bool]:
    """Which of the two bounds have the sensor on their inner side."""
    low, high = limits(bounds)
    return -math.inf < low < 0, 0 < high < math.inf


def _farthest(bounds: Bounds | None) -> tuple[bool, bool]:
    (low, high), (moves_low, moves_high) = limits(bounds), _outer(bounds)
    return moves_low and -low >= high, moves_high and (high >= -low or low == -math.inf)


def _inwards(bounds: Bounds | None, moving: tuple[bool, bool], by_m: float) -> Bounds | None:
    """A step that would take over half of the zone, or of the way to the sensor, is not made."""
    (low, high), (moves_low, moves_high) = limits(bounds), moving
    rooms_m = [min(abs(bound), high - low) for bound in compress((low, high), moving)]
    if not (bounds and by_m and rooms_m) or by_m > min(rooms_m) / 2:
        return bounds
    return (
        round(low + by_m, 6) if moves_low else bounds[0],
        round(high - by_m, 6) if moves_high else bounds[1],
    )
