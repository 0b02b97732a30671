"""A fixed zone with tracking. It needs no odometry, and follows objects in the message's frame."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.policy import Source
from decision_node.scene.detections import Row
from decision_node.scene.scene import Scene
from decision_node.scene.sight import Seen, Sight
from decision_node.scene.tracks import (
    CROWDED,
    Measurement,
    SourceClock,
    Track,
    Tracks,
    best_by_place,
)

GATE_M = 1.0
GATE_BOXES = 0.6
"""How far a box may move between frames, as a share of its longer side."""
_PER_IMAGE = 1e9
"""Keeps boxes, and detections with no place, apart from positions in the one plane of tracks."""


class TrackedZone:
    """An object counts, seen or remembered, if it was in the zone when it was last seen."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._zone = name, Scene(source.reading.zone)
        self._clock, self._tracks = SourceClock(source.tracking, source.timeout_s), Tracks()
        self._inside: dict[Track, bool] = {}

    def see(self, stamp_s: float, rows: Sequence[Row]) -> Sight:
        self._clock.tick(stamp_s)
        found = best_by_place([self._measure(row) for row in rows if row[0] and row[1].listed])
        if not self._tracks.update(self._name, self._clock, stamp_s, found):
            return Sight.failed(Cause.OVERLOAD, CROWDED)
        was_inside, self._inside, best, remembered = self._inside, {}, None, 0.0
        for track in self._tracks.all:
            belief = track.beliefs[self._name]
            inside = self._zone.counts(belief.row) if belief.row else was_inside[track]
            self._inside[track] = inside
            if inside and belief.score > (best.score if best else 0.0):
                best = belief
            if inside and belief.missed:
                remembered = max(remembered, belief.score)
        if best is None:
            return Sight(0.0, 0.0)
        culprit = Seen(self._name, best.score, best.row, remembered=bool(best.missed))
        return Sight(best.score, best.score, culprit, remembered)

    def snapshot(self) -> dict[str, Any]:
        tracks = [[track.snapshot(), inside] for track, inside in self._inside.items()]
        return {"clock": self._clock.snapshot(), "tracks": tracks}

    def restore(self, snapshot: dict[str, Any], name_then: str) -> None:
        self._clock.restore(snapshot["clock"])
        names = {name_then: self._name}
        self._inside = {Track.restore(each, names): inside for each, inside in snapshot["tracks"]}
        self._tracks.all = list(self._inside)

    def _measure(self, row: Row) -> Measurement:
        _, _, left, top, right, bottom, height, x, y, z = row
        if x == x and (y == y or z == z) and not self._zone.needs_boxes:
            # One of y and z is a height, which changes little: y in an optical frame, else z.
            return complex(x, (y if y == y else 0.0) + (z if z == z else 0.0)), GATE_M, row
        if height > 0 and abs(left + right) + abs(top + bottom) < _PER_IMAGE / 2:
            middle = complex(left + right, top + bottom) / 2
            return middle + _PER_IMAGE, GATE_BOXES * max(right - left, bottom - top), row
        # Those with no place are two objects at most: what the zone counts, and what it does not.
        return complex(-_PER_IMAGE, self._zone.counts(row)), 0.1, row
