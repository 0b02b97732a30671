"""What a stopping path keeps for one source, and how that source's detections get their places."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from decision_node.core.inputs import Lens, Viewpoint
from decision_node.core.policy import Source
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Row
from decision_node.scene.path import Footprint, Pose
from decision_node.scene.sight import Sight
from decision_node.scene.tracks import Belief, Measurement, SourceClock, best_by_place

_GATE_M, _GATE_SHARE, _STRIDE_MPS, _STRIDE_S = 0.3, 0.04, 3.0, 0.15
"""How far from its track a detection may be: a distance, a share of its range, and a runner's way
since the last frame. Any wider, and clutter would join up into tracks that seem to move."""


class Sensor:
    def __init__(self, name: str, source: Source, footprint: Footprint) -> None:
        self.name, self.source, self._footprint = name, source, footprint
        self.classes = [str(each).lower() for each in source.reading.classes or ()]
        self.camera = Camera(source, footprint)
        self.clock = SourceClock(source.tracking, source.timeout_s)
        self.unplaced: Belief | None = None
        """All that it shows without a place, as one object."""
        self.last = Sight(0.0, 0.0)
        self.jumped = False
        """The odometry has jumped since its last frame."""
        self._watched_s: float | None = None

    def adjust(self, fact: Viewpoint | Lens) -> None:
        self.camera = Camera(self.source, self._footprint, (*self.camera.facts, fact))

    def lists(self, name: str | None) -> bool:
        return not self.classes or (name or "").lower() in self.classes

    def watches(self, now_s: float, place: complex, radius_m: float) -> bool:
        """A camera that has died or frozen, or whose mount is not yet known, watches nothing."""
        alive = self._watched_s is not None and now_s - self._watched_s <= self.source.timeout_s
        return alive and self.camera.watches(place, radius_m)

    def take(
        self, now_s: float, stamp_s: float, rows: Sequence[Row], frame: Pose, robot: Pose
    ) -> list[Measurement]:
        """The detections that have a place, given in ``frame``. The rest go to ``unplaced``."""
        last_s = self.clock.stamp_s
        if stamp_s != last_s:
            self._watched_s = now_s
        self.clock.tick(stamp_s)
        step_s = _STRIDE_S if last_s is None else min(abs(stamp_s - last_s), _STRIDE_S)
        camera, (origin, heading), gate_m = self.camera, frame, _GATE_M + _STRIDE_MPS * step_s
        eye, placed, unplaced = robot.outward(camera.eye), [], None
        # A box says nothing of a position that is missing: the two may be of different images.
        place_of = camera.place if camera.has_positions else camera.place_box
        for row in rows:
            if not (row[0] and row[1].listed):
                continue
            if (place := place_of(row)) is not None:
                place = origin + place * heading
                placed.append((place, gate_m + _GATE_SHARE * abs(place - eye), row))
            elif unplaced is None or row[0] > unplaced[0]:
                unplaced = row
        self._follow_unplaced(unplaced)
        return best_by_place(placed)

    def snapshot(self) -> dict[str, Any]:
        return {
            "camera": [_fact_values(fact) for fact in self.camera.facts],
            "clock": self.clock.snapshot(),
            "unplaced": self.unplaced and self.unplaced.snapshot(),
            "last": None if math.isnan(self.last.score) else list(self.last[:2]),
            "jumped": self.jumped,
            "watched_s": self._watched_s,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.camera = Camera(self.source, self._footprint, map(_fact, snapshot["camera"]))
        self.clock.restore(snapshot["clock"])
        self.unplaced = snapshot["unplaced"] and Belief.restore(snapshot["unplaced"])
        self.last = Sight(*(snapshot["last"] or (math.nan, math.nan)))
        self.jumped, self._watched_s = snapshot["jumped"], snapshot["watched_s"]

    def _follow_unplaced(self, row: Row | None) -> None:
        clock, belief = self.clock, self.unplaced
        if row is not None:
            belief = self.unplaced = belief or Belief(row, clock.now_s)
            belief.hit(row, clock.now_s, clock.weight, clock.tracking.memory_s)
        elif belief:
            belief.missed += 1
        if belief and not belief.age(clock.now_s):
            self.unplaced = None


def _fact_values(fact: Viewpoint | Lens) -> list[Any]:
    parts = [list(part) if isinstance(part, tuple) else part for part in fact]
    return ["lens" if isinstance(fact, Lens) else "viewpoint", *parts]


def _fact(values: list[Any]) -> Viewpoint | Lens:
    kind, *parts = (tuple(part) if isinstance(part, list) else part for part in values)
    return Lens._make(parts) if kind == "lens" else Viewpoint._make(parts)
