"""Following objects from frame to frame: where each is going, and what score it keeps.

Places are complex numbers in any one frame. Nothing here depends on a threshold.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from decision_node.core.policy import LOGIT_CLIP, Tracking
from decision_node.scene.detections import Row

MAX_TRACKS = 512
FIRST_LOGIT = -2.0
COASTING_S = 3.0
"""The longest that something unseen is taken to go on as it moved."""

CROWDED = f"there are more than {MAX_TRACKS} objects to track; raise the detector's cut-off"

_GRACE_FRAMES = 2
"""A track outlives its score by this many frames, so that one which flickers adds up."""
_FIT_S, _LEAST_KEPT = 0.4, 0.75
_PRIOR_NOISE_M2 = 0.005
_SIGNIFICANT = 4.0
_FASTEST_MPS = 10.0

Measurement = tuple[complex, float, Row]
"""A detection's place, how far from there its track may be, and the detection."""


class Belief:
    """What one source makes of one object.

    Its times are on that source's clock, which runs only while its frames come. So a detector
    that dies forgets nobody.
    """

    __slots__ = ("first_s", "last_s", "logit", "missed", "peaks", "row", "score")

    def __init__(self, clock_s: float) -> None:
        self.first_s = self.last_s = clock_s
        self.logit, self.score, self.missed = FIRST_LOGIT, 0.0, 0
        self.peaks: list[tuple[float, float]] = []
        """Falling scores, each with the time until which it is kept."""
        self.row: Row | None = None

    def hit(self, row: Row, clock_s: float, weight: float, memory_s: float) -> None:
        """``weight`` is this frame's share in the average logit."""
        score = row[0]
        if weight < 1:
            clipped = min(max(score, LOGIT_CLIP), 1 - LOGIT_CLIP)
            logit = math.log(clipped / (1 - clipped))
            earlier = self.logit if self.peaks else min(self.logit, logit)
            self.logit = earlier + weight * (logit - earlier)
            score = 1 / (1 + math.exp(-self.logit))
        peaks, seen_s = self.peaks, clock_s - self.first_s
        while peaks and peaks[-1][0] <= score:
            peaks.pop()
        peaks.append((score, clock_s + (seen_s if seen_s < memory_s else memory_s)))
        self.row, self.last_s, self.missed = row, clock_s, 0

    def age(self, clock_s: float, blind_for_s: float = 0.0) -> bool:
        """End what is no longer kept, and say whether the belief itself is.

        ``blind_for_s`` is the memory where no camera watches the object. While it is unseen, its
        score does not fade.
        """
        peaks = self.peaks
        if self.is_fading(clock_s):
            since_s = self.last_s if self.missed else peaks[0][1]
            if not (self.last_s > self.first_s and clock_s - since_s <= blind_for_s):
                peaks[:] = [peak for peak in peaks if peak[1] >= clock_s]
        self.score = peaks[0][0] if peaks else 0.0
        return bool(peaks) or self.missed <= _GRACE_FRAMES

    def is_fading(self, clock_s: float) -> bool:
        return bool(self.peaks) and self.peaks[-1 if self.missed else 0][1] < clock_s

    def snapshot(self) -> list[Any]:
        peaks = [list(peak) for peak in self.peaks]
        return [self.first_s, self.last_s, self.logit, self.score, self.missed, peaks]

    @classmethod
    def restore(cls, values: list[Any]) -> Belief:
        belief = cls(0.0)
        belief.first_s, belief.last_s, belief.logit, belief.score, belief.missed, peaks = values
        belief.peaks = [(score, until_s) for score, until_s in peaks]
        return belief


class Track:
    """One object. Cameras share it, and each keeps its own belief."""

    __slots__ = ("beliefs", "fit", "note", "place", "time_s", "velocity")

    def __init__(self, place: complex, time_s: float) -> None:
        self.place, self.time_s, self.velocity = place, time_s, 0j
        self.beliefs: dict[str, Belief] = {}
        self.fit = (1.0, time_s, place, 0.0, 0j, 0.0)
        self.note: Any = None
        """Whatever its owner keeps from the last sighting."""

    def move(self, place: complex, time_s: float) -> None:
        """Fit a line through its recent places, by least squares with fading weights.

        The slope is its velocity only if the line explains much more than the scatter about it
        does. Otherwise the noise on someone standing beside the lane would reach into it.
        """
        weight, mean_s, mean, spread_s2, cross, spread_m2 = self.fit
        kept = 1.0
        if time_s >= self.time_s:
            kept = max(1 - (time_s - self.time_s) / _FIT_S, _LEAST_KEPT)
            self.place, self.time_s = place, time_s
        weight = weight * kept + 1
        by_s, by, share = time_s - mean_s, place - mean, 1 - 1 / weight
        spread_s2 = kept * spread_s2 + share * by_s * by_s
        cross = kept * cross + share * by_s * by
        spread_m2 = kept * spread_m2 + share * abs(by) ** 2
        self.fit = weight, mean_s + by_s / weight, mean + by / weight, spread_s2, cross, spread_m2
        self.velocity = 0j
        if spread_s2 > 1e-4:
            speed_mps = abs(cross) / spread_s2
            explained_m2 = speed_mps * speed_mps * spread_s2
            noise_m2 = (spread_m2 - explained_m2 + _PRIOR_NOISE_M2) / weight
            if explained_m2 > _SIGNIFICANT * noise_m2 > 0:
                self.velocity = cross / spread_s2 * min(_FASTEST_MPS / speed_mps, 1.0)

    def snapshot(self) -> dict[str, Any]:
        weight, mean_s, mean, spread_s2, cross, spread_m2 = self.fit
        vectors = (self.place, self.velocity, mean, cross)
        return {
            "vectors": [[each.real, each.imag] for each in vectors],
            "numbers": [self.time_s, weight, mean_s, spread_s2, spread_m2],
            "beliefs": {name: belief.snapshot() for name, belief in self.beliefs.items()},
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any], names: Mapping[str, str]) -> Track:
        """``names`` gives each source's name from now on."""
        place, velocity, mean, cross = (complex(*each) for each in snapshot["vectors"])
        time_s, weight, mean_s, spread_s2, spread_m2 = snapshot["numbers"]
        track = cls(place, time_s)
        track.velocity = velocity
        track.fit = weight, mean_s, mean, spread_s2, cross, spread_m2
        for name, values in snapshot["beliefs"].items():
            if name in names:
                track.beliefs[names[name]] = Belief.restore(values)
        return track


class SourceClock:
    """A source's time, and what its tracking makes of one more frame."""

    def __init__(self, tracking: Tracking | None, timeout_s: float) -> None:
        self.tracking = tracking or Tracking(0.0, 0.0, 0.0)
        self.now_s, self.weight, self._timeout_s = 0.0, 1.0, timeout_s
        self.stamp_s: float | None = None

    def tick(self, stamp_s: float) -> None:
        step_s = self._timeout_s / 3 if self.stamp_s is None else stamp_s - self.stamp_s
        if step_s > 0:
            self.now_s, self.stamp_s = self.now_s + min(step_s, self._timeout_s), stamp_s
            if self.tracking.evidence_s:
                self.weight = -math.expm1(-min(step_s, self._timeout_s) / self.tracking.evidence_s)

    def snapshot(self) -> list[float | None]:
        return [self.now_s, self.weight, self.stamp_s]

    def restore(self, values: list[Any]) -> None:
        self.now_s, weight, self.stamp_s = values
        self.weight = weight if self.tracking.evidence_s else 1.0


class Tracks:
    def __init__(self) -> None:
        self.all: list[Track] = []

    def update(
        self,
        source: str,
        clock: SourceClock,
        time_s: float,
        measurements: Sequence[Measurement],
        is_blind: Callable[[Track], bool] = lambda _: False,
        note: Any = None,
    ) -> bool:
        """Take one frame. False if it held more than there is room for."""
        clock_s, weight, tracking = clock.now_s, clock.weight, clock.tracking
        for track in self.all:
            if source in track.beliefs:
                track.beliefs[source].missed += 1
        matches = self._match(measurements[:MAX_TRACKS], time_s)
        for (place, _, row), found in zip(measurements, matches, strict=False):
            if found:
                found.move(place, time_s)
            else:
                self.all.append(found := Track(place, time_s))
            if (belief := found.beliefs.get(source)) is None:
                belief = found.beliefs[source] = Belief(clock_s)
            belief.hit(row, clock_s, weight, tracking.memory_s)
            found.note = note
        for track in self.all:
            if belief := track.beliefs.get(source):
                blind = tracking.blind_memory_s and belief.is_fading(clock_s) and is_blind(track)
                if not belief.age(clock_s, tracking.blind_memory_s if blind else 0.0):
                    del track.beliefs[source]
        self.all = [track for track in self.all if track.beliefs]
        if len(self.all) > MAX_TRACKS:
            self.all = [t for t in self.all if any(each.peaks for each in t.beliefs.values())]
        fits = max(len(self.all), len(measurements)) <= MAX_TRACKS
        del self.all[MAX_TRACKS:]
        return fits

    def _match(self, measurements: Sequence[Measurement], time_s: float) -> list[Track | None]:
        """Nearest first. A track is looked for where it would be by now, and where it was lost."""
        matches: list[Track | None] = [None] * len(measurements)
        if not (measurements and self.all):
            return matches
        owners = self.all + [t for t in self.all if t.velocity and time_s - t.time_s > _FIT_S]
        anchors = [t.place + t.velocity * min(time_s - t.time_s, COASTING_S) for t in self.all]
        anchors += [track.place for track in owners[len(self.all) :]]
        offsets = np.subtract.outer([each[0] for each in measurements], anchors)
        squares = offsets.real**2 + offsets.imag**2
        nearest = squares.argmin(axis=1)
        least = squares[np.arange(len(nearest)), nearest].tolist()
        taken: set[Track] = set()
        for square, index, column in sorted(
            zip(least, range(len(least)), nearest.tolist(), strict=True)
        ):
            gate = measurements[index][1]
            while square <= gate * gate and owners[column] in taken:
                squares[:, column] = math.inf
                column = int(squares[index].argmin())
                square = squares[index, column]
            if square <= gate * gate:
                matches[index] = owners[column]
                taken.add(owners[column])
        return matches


def best_by_place(placed: Sequence[Measurement]) -> list[Measurement]:
    """An object with several hypotheses gives several detections at one place."""
    best: dict[complex, Measurement] = {}
    for each in placed:
        if best.setdefault(each[0], each)[2][0] < each[2][0]:
            best[each[0]] = each
    return list(best.values())
