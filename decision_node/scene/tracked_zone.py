"""A fixed zone with tracking. It needs no odometry, and follows objects in the message's frame."""

from __future__ import annotations

from collections.abc import Sequence
from operator import attrgetter
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.policy import Source
from decision_node.scene.detections import Observation, Row
from decision_node.scene.scene import Scene
from decision_node.scene.sight import Seen, Sight
from decision_node.scene.tracks import (
    CROWDED,
    Belief,
    Measurement,
    SourceClock,
    Track,
    Tracks,
    best_by_place,
)

GATE_M = 1.0
GATE_BOXES = 0.6
"""How far a box may move between frames, as a share of its longer side."""
_PX_PER_M = 100
"""The tracker's noise and speed limits are in metres, so boxes are given a like scale."""
_APART = 1e7
"""Keeps boxes, and detections with no place, apart from positions in the one plane of tracks."""


class TrackedZone:
    """An object counts, seen or remembered, if it was in the zone when it was last seen."""

    def __init__(self, name: str, source: Source) -> None:
        self._name, self._zone = name, Scene(source.reading.zone)
        self._has_liveness = source.reading.liveness is not None
        self.clock, self._tracks = SourceClock(source.tracking, source.timeout_s), Tracks()
        self.suits_any_zone = True
        """Nothing so far would have been tracked otherwise under other bounds."""

    def see(self, stamp_s: float, observation: Observation) -> Sight:
        is_news = not (
            self._has_liveness and self.clock.is_between_detections(stamp_s, observation)
        )
        if is_news and not self._take(stamp_s, observation.rows):
            return Sight.failed(Cause.OVERLOAD, CROWDED)
        if not (beliefs := self.beliefs()):
            return Sight(0.0, 0.0)
        best = max(beliefs, key=attrgetter("score"))
        remembered = max([each.score for each in beliefs if each.missed], default=0.0)
        culprit = Seen(self._name, best.score, best.row, remembered=bool(best.missed))
        return Sight(best.score, best.score, culprit, remembered)

    def beliefs(self) -> list[Belief]:
        """Those that count."""
        every = [track.beliefs[self._name] for track in self._tracks.all]
        return [each for each in every if each.score and self._zone.counts(each.row)]

    def scores_in(self, zones: Sequence[Scene]) -> list[float]:
        """What the last frame would have scored in other zones, while ``suits_any_zone``."""
        every = [track.beliefs[self._name] for track in self._tracks.all]
        every.sort(key=attrgetter("score"), reverse=True)
        return [next((b.score for b in every if zone.counts(b.row)), 0.0) for zone in zones]

    def inherit(self, clock: SourceClock, beliefs: Sequence[Belief]) -> None:
        """Take over from this source's stopping path."""
        self.clock.restore(clock.snapshot())
        for belief in beliefs:
            track = Track(self._measure(belief.row)[0], clock.stamp_s or 0.0)
            track.beliefs[self._name] = belief.later(0.0)
            self._tracks.all.append(track)

    def snapshot(self) -> dict[str, Any]:
        tracks = [track.snapshot() for track in self._tracks.all]
        return {"clock": self.clock.snapshot(), "tracks": tracks}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.clock.restore(snapshot["clock"])
        self._tracks.all = [Track.restore(each) for each in snapshot["tracks"]]
        for track in self._tracks.all:
            (belief,) = track.beliefs.values()
            track.beliefs = {self._name: belief}

    def _take(self, stamp_s: float, rows: Sequence[Row]) -> bool:
        self.clock.tick(stamp_s)
        found = [self._measure(row) for row in rows if row[0] and row[1].listed]
        if len({each[0] for each in found}) < len(found):
            self.suits_any_zone = False
            # A box outside the zone must not stand for one inside that has the same middle.
            inside = [each for each in found if self._zone.counts(each[2])]
            outside = [each for each in found if not self._zone.counts(each[2])]
            found = best_by_place(inside) + best_by_place(outside)
        return self._tracks.update(self._name, self.clock, stamp_s, found)

    def _measure(self, row: Row) -> Measurement:
        _, _, left, top, right, bottom, height, x, y, z = row
        if (y == y or z == z) and not self._zone.needs_boxes:
            # One of y and z is a height, which changes little: y in an optical frame, else z.
            across = (y if y == y else 0.0) + (z if z == z else 0.0)
            if abs(x) + abs(across) < _APART / 2:
                return complex(x, across), GATE_M, row
        if height > 0 and abs(left) + abs(top) + abs(right) + abs(bottom) < _APART:
            middle = complex(left + right, top + bottom) / 2 / _PX_PER_M
            return middle + _APART, GATE_BOXES * max(right - left, bottom - top) / _PX_PER_M, row
        self.suits_any_zone = False
        # Those with no place are two objects at most: what the zone counts, and what it does not.
        return complex(-_APART, self._zone.counts(row)), 0.1, row
