"""Which object was behind a stop or an event, and for how long the detector had shown it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Source, Zone
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.recording import Flags, Floats, Ints, Recording
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene
from decision_node.scene.tracked_zone import GATE_BOXES, GATE_M
from decision_node.stats.timeline import times
from decision_node.tuning.zones import Edges

_LONGEST_GAP_NS = 250 * NS_PER_MS
"""An object that goes unseen for longer is not followed further."""
_GATES_PER_S = 5.0
"""The tracker knows where an object is going. Without that, its gate must grow with the gap."""

_Place = tuple[float, float, float]


class Shown(NamedTuple):
    """One detection, and its message's stamp."""

    stamp_ns: int
    detection: Detection


class Objects:
    """One source's detections in one recording. A table has none, and nothing is then found."""

    def __init__(self, recording: Recording, name: str, source: Source) -> None:
        self.name, self.source, self.frames = name, source, recording.frames.get(name)
        self.edges = Edges.of(source.reading, [recording])
        self._found = recording.detections_of(source.reading)

    def watches_from(self, time_ns: int) -> bool:
        """Whether it has places, and a message at that time or before."""
        found = self._found
        return bool(found and (found.box or found.position)) and bool(
            self._messages_by_stamp[1].searchsorted(time_ns, side="right")
        )

    def best_score(self, from_ns: int, until_ns: int) -> float:
        """The highest score of the frames that are stamped in some time."""
        return float(np.fmax.reduce(self._scores(from_ns, until_ns)[0], initial=0))

    def high_for_ns(self, least_score: float, from_ns: int, until_ns: int) -> float:
        """From the first to the last of those frames that reach a score; infinite if none does."""
        score, stamps_ns = self._scores(from_ns, until_ns)
        high_ns = stamps_ns[score >= least_score]
        return float(high_ns[-1] - high_ns[0]) if len(high_ns) else math.inf

    def reaching(self, least_score: float, from_ns: int, until_ns: int) -> list[Detection]:
        """The detections in a fixed zone that are stamped in some time and reach a score."""
        found, (rows, _) = self._found, self._listed(from_ns, until_ns)
        if not found or self.source.follows_robot:
            return []
        counts = found.in_zone(Scene(self.source.reading.zone), rows)
        return list(map(found.at, rows[counts & (found.score[rows] >= least_score)].tolist()))

    def strongest(self, from_ns: int, until_ns: int, zone: Zone | None = None) -> Shown | None:
        """Among the detections stamped in some time that count in a zone, by default its own."""
        zone = zone or self.source.reading.zone
        rows, stamps_ns = self._listed(from_ns, until_ns)
        if not (self._found and len(rows)):
            return None
        if zone.stopping_path:
            counts = self._likely_in_path(rows, self.best_score(from_ns, until_ns))
        else:
            counts = self._found.in_zone(Scene(zone), rows)
        score = self._found.score[rows] * counts
        best = int(score.argmax())
        return Shown(int(stamps_ns[best]), self._found.at(int(rows[best]))) if score[best] else None

    def followed_ns(self, shown: Shown, least_score: float, by_ns: int) -> int:
        """The stamp up to which the same object is shown, in or outside the zone.

        It is followed for at most ``by_ns``, which is negative to go back in time.
        """
        if not (self._found and (located := _locate(shown.detection))):
            return shown.stamp_ns
        (place, gate, by_box), last_ns = located, shown.stamp_ns
        others = [place]
        for stamp_ns, places in self._places(shown.stamp_ns, by_ns, least_score, by_box):
            if (gap_ns := abs(stamp_ns - last_ns)) > _LONGEST_GAP_NS:
                break
            nearest = min(places, key=lambda each: math.dist(each, place))
            apart = math.dist(nearest, place)
            if not gap_ns:
                others = places
            elif apart <= gate * (1 + _GATES_PER_S * gap_ns / NS_PER_S) and not any(
                math.dist(nearest, other) < apart for other in others
            ):  # Else it is a neighbour, whose history is not this object's.
                place, others, last_ns = nearest, places, stamp_ns
        return last_ns

    def _places(
        self, from_ns: int, by_ns: int, least_score: float, by_box: bool
    ) -> Iterator[tuple[int, list[_Place]]]:
        """Frame by frame, starting with that at ``from_ns``."""
        found, (first_ns, last_ns) = self._found, sorted((from_ns, from_ns + by_ns))
        assert found
        rows, stamps_ns = self._listed(first_ns, last_ns + 1)
        if by_box:
            left, top, right, bottom = (column[rows] for column in found.box[:4])
            places = np.column_stack([left + right, top + bottom, bottom - top]) / 2
        else:
            places = np.nan_to_num(np.column_stack([column[rows] for column in found.position]))
        kept = np.flatnonzero((found.score[rows] >= least_score) & np.isfinite(places).all(axis=1))
        kept = kept if by_ns > 0 else kept[::-1]
        pairs = zip(stamps_ns[kept].tolist(), places[kept].tolist(), strict=True)
        for stamp_ns, own in groupby(pairs, itemgetter(0)):
            yield stamp_ns, [place for _, place in own]

    def _scores(self, from_ns: int, until_ns: int) -> tuple[Floats, Ints]:
        if self.frames is None:
            return np.empty(0), np.empty(0, np.int64)
        order, stamps_ns = self._frames_by_stamp
        part = slice(*stamps_ns.searchsorted((from_ns, until_ns)))
        return self.frames.score[order[part]], stamps_ns[part]

    def _listed(self, from_ns: int, until_ns: int) -> tuple[Ints, Ints]:
        """The detections of the listed classes that are stamped in some time, and their stamps."""
        if not (found := self._found):
            return np.empty(0, np.int64), np.empty(0, np.int64)
        order, stamps_ns = self._messages_by_stamp
        messages = order[slice(*stamps_ns.searchsorted((from_ns, until_ns)))]
        first = found.offsets[messages]
        sizes = found.offsets[messages + 1] - first
        rows = np.arange(sizes.sum()) + np.repeat(first - (sizes.cumsum() - sizes), sizes)
        listed = found.listed[found.object_class[rows]]
        return rows[listed], np.repeat(found.stamp_ns[messages], sizes)[listed]

    def _likely_in_path(self, rows: Ints, frame_score: float) -> Flags:
        """A frame's score is its culprit's. Where tracking averaged that, take the nearest."""
        found = self._found
        assert found
        score = found.score[rows]
        if not frame_score or (score == frame_score).any():
            return np.equal(score, frame_score)
        distance = np.zeros(len(rows))
        if found.position:
            distance = np.nan_to_num(
                np.linalg.norm([each[rows] for each in found.position], axis=0)
            )
        elif found.box:
            distance = -np.nan_to_num(found.box[3][rows])
        distance[score < frame_score / 2] = np.inf
        nearest: Flags = (distance == distance.min()) & np.isfinite(distance)
        return nearest

    @cached_property
    def _messages_by_stamp(self) -> tuple[Ints, Ints]:
        assert self._found
        return _in_order(self._found.stamp_ns)

    @cached_property
    def _frames_by_stamp(self) -> tuple[Ints, Ints]:
        assert self.frames
        return _in_order(times(self.frames)[1])


def _in_order(stamps_ns: Ints) -> tuple[Ints, Ints]:
    order = np.argsort(stamps_ns, kind="stable")
    return order, stamps_ns[order]


def _locate(found: Detection) -> tuple[_Place, float, bool] | None:
    """Its place, how far that may move between frames, and whether both are in pixels."""
    if (position := found.position) and not any(map(math.isinf, position)):
        x, y, z = (0.0 if math.isnan(each) else each for each in position)
        return (x, y, z), GATE_M, False
    if (box := found.box) and math.isfinite(sum(box)):
        left, top, right, bottom = box
        middle = (left + right) / 2, (top + bottom) / 2, (bottom - top) / 2
        return middle, GATE_BOXES / 2 * max(right - left, bottom - top), True
    return None
