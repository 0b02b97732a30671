"""A frame's score: the highest among its detections of the listed classes in the zone."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from decision_node.core.policy import Bounds, Zone
from decision_node.scene.detections import Row


class Scene:
    """It never sees the threshold, so one sort of its scores gives every threshold's counts."""

    def __init__(self, zone: Zone) -> None:
        self._px = (*limits(zone.x_px), *limits(zone.y_px), zone.min_height_px or 0.0)
        self._m = (*limits(zone.x_m), *limits(zone.y_m), *limits(zone.z_m))
        self.needs_boxes = bool(zone.x_px or zone.y_px or zone.min_height_px is not None)
        self.needs_positions = bool(zone.x_m or zone.y_m or zone.z_m)

    def score(self, rows: Iterable[Row]) -> float:
        best = 0.0
        for row in rows:
            if row[0] > best and self.counts(row):
                best = row[0]
        return best

    def counts(self, row: Row) -> bool:
        _, object_class, left, top, right, bottom, height, x, y, z = row
        return object_class.listed and not (
            (self.needs_boxes and self.excludes_box(left, top, right, bottom, height))
            or (self.needs_positions and self.excludes_position(x, y, z))
        )

    # The robot gives these two numbers, and the offline tools give them arrays. They ask what is
    # outside, because NaN fails every comparison: a place that is unknown could be anywhere.

    def excludes_box(self, left: Any, top: Any, right: Any, bottom: Any, height: Any) -> Any:
        x_from, x_to, y_from, y_to, min_height = self._px
        apart = (right < x_from) | (left > x_to) | (bottom < y_from) | (top > y_to)
        return (height > 0.0) & (apart | (height < min_height))

    def excludes_position(self, x: Any, y: Any, z: Any) -> Any:
        x_from, x_to, y_from, y_to, z_from, z_to = self._m
        return (x < x_from) | (x > x_to) | (y < y_from) | (y > y_to) | (z < z_from) | (z > z_to)


def limits(bounds: Bounds | None) -> tuple[float, float]:
    low, high = bounds or (None, None)
    return -math.inf if low is None else float(low), math.inf if high is None else float(high)
