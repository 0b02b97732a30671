"""Following objects from frame to frame: where each is going, and what score it keeps.

Places are complex numbers in any one frame. Nothing here depends on a threshold.

Every detection of the listed classes is followed, in the zone or not. Cameras share tracks, and
each keeps its own score. Memory runs only while the source's frames come.
"""

from __future__ import annotations

import math
from bisect import bisect
from collections.abc import Callable, Sequence
from copy import copy
from operator import itemgetter
from typing import Any

from decision_node.core.policy import LOGIT_CLIP, Tracking
from decision_node.scene.detections import ObjectClass, Observation, Row

MAX_TRACKS = 512
FIRST_LOGIT = -2.0
COASTING_S = 3.0
"""The longest that something unseen is taken to go on as it moved."""

CROWDED = f"there are more than {MAX_TRACKS} objects to track; raise the detector's cut-off"

_NEARLY_ALL = 1 - 1e-9
"""A weight of exactly 1 means that no average is kept."""
_GRACE_FRAMES = 2
"""A track outlives its score by this many frames, so that one which flickers adds up."""
_FIT_S, _LEAST_KEPT = 0.35, 0.75
_PRIOR_NOISE_M2 = 0.005
_SIGNIFICANT, _YOUNG_S2 = 1.5, 0.3
_FASTEST_MPS = 10.0
_ASKED_EVERY_S = 0.25
"""How often it is checked that an object kept as blind still is."""
_CERTAIN_SHARE = 0.2
"""Within this share of its gate, any detection continues a track."""

Measurement = tuple[complex, float, Row]
"""A detection's place, how far from there its track may be, and the detection."""


class Belief:
    """What one source makes of one object.

    Its times are on that source's clock, which runs only while its frames come. So a detector
    that dies forgets nobody.
    """

    __slots__ = ("blind_s", "first_s", "last_s", "logit", "missed", "peaks", "row", "score")

    def __init__(self, row: Row, clock_s: float) -> None:
        self.first_s = self.last_s = clock_s
        self.logit, self.score, self.missed = FIRST_LOGIT, 0.0, 0
        self.peaks: list[tuple[float, float]] = []
        """Falling scores, each with the time until which it is kept."""
        self.row = row
        self.blind_s: float | None = None
        """When it was last kept because no camera watched it."""

    @property
    def seen_s(self) -> float:
        return self.last_s - self.first_s

    def hit(self, row: Row, clock_s: float, weight: float, memory_s: float) -> None:
        """``weight`` is this frame's share in the average logit."""
        score = row[0]
        if weight < 1:
            if clock_s > self.last_s or not self.score:  # A frame sent twice proves no more.
                clipped = min(max(score, LOGIT_CLIP), 1 - LOGIT_CLIP)
                logit = math.log(clipped / (1 - clipped))
                earlier = self.logit if self.peaks else min(self.logit, logit)
                self.logit = earlier + weight * (logit - earlier)
            score = 1 / (1 + math.exp(-self.logit))
        peaks, seen_s = self.peaks, clock_s - self.first_s
        while peaks and peaks[-1][0] <= score:
            peaks.pop()
        until_s = clock_s + (seen_s if seen_s < memory_s else memory_s)
        if not peaks or until_s > peaks[-1][1]:
            peaks.append((score, until_s))
        self.row, self.last_s, self.missed, self.score = row, clock_s, 0, peaks[0][0]

    def is_kept_blind(
        self, clock_s: float, tracking: Tracking, is_blind: Callable[[Track], bool], track: Track
    ) -> bool:
        """Once its place is watched again, the detector gets the plain memory to find it."""
        since_s, seen_s = self.last_s if self.missed else self.peaks[0][1], self.seen_s
        if not seen_s or clock_s - since_s > tracking.blind_memory_s:
            return False
        waited_s = math.inf if self.blind_s is None else clock_s - self.blind_s
        if waited_s > _ASKED_EVERY_S and is_blind(track):
            self.blind_s, waited_s = clock_s, 0.0
        return waited_s <= max(min(seen_s, tracking.memory_s), _ASKED_EVERY_S)

    def age(self, clock_s: float) -> bool:
        """End what is no longer kept, and say whether the belief itself is.

        While the object is unseen, its score does not fade.
        """
        if (peaks := self.peaks) and peaks[-1 if self.missed else 0][1] < clock_s:
            peaks = self.peaks = [peak for peak in peaks if peak[1] >= clock_s]
            self.score = peaks[0][0] if peaks else 0.0
        return bool(peaks) or self.missed <= _GRACE_FRAMES

    def later(self, by_s: float) -> Belief:
        """A copy, for a clock that is so far ahead."""
        belief = copy(self)
        belief.first_s, belief.last_s = self.first_s + by_s, self.last_s + by_s
        belief.peaks = [(score, until_s + by_s) for score, until_s in self.peaks]
        belief.blind_s = None if self.blind_s is None else self.blind_s + by_s
        return belief

    def snapshot(self) -> dict[str, Any]:
        score, object_class, *numbers = self.row
        return {
            "times_s": [self.first_s, self.last_s, self.blind_s],
            "state": [self.logit, self.score, self.missed],
            "peaks": [list(peak) for peak in self.peaks],
            # JSON has no NaN.
            "row": [
                score,
                list(object_class),
                *(n if math.isfinite(n) else str(n) for n in numbers),
            ],
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> Belief:
        score, object_class, *numbers = snapshot["row"]
        row: Any = (score, ObjectClass(*object_class), *map(float, numbers))
        belief = cls(row, 0.0)
        belief.first_s, belief.last_s, belief.blind_s = snapshot["times_s"]
        belief.logit, belief.score, belief.missed = snapshot["state"]
        belief.peaks = [(score, until_s) for score, until_s in snapshot["peaks"]]
        return belief


class Track:
    """One object. Cameras share it, and each keeps its own belief."""

    __slots__ = ("beliefs", "fit", "noise_m2", "note", "place", "time_s", "velocity")

    def __init__(self, place: complex, time_s: float) -> None:
        self.place, self.time_s, self.velocity = place, time_s, 0j
        self.beliefs: dict[str, Belief] = {}
        self.fit = (1.0, time_s, place, 0.0, 0j, 0.0)
        self.noise_m2 = _PRIOR_NOISE_M2
        """The mean square of its places' scatter about that line."""
        self.note: Any = None
        """Whatever its owner keeps from the last sighting."""

    def move(self, place: complex, time_s: float) -> None:
        """Fit a line through its recent places, by least squares with fading weights.

        The slope is its velocity only if the line explains much more than the scatter about it
        does, and more still while the line is short. Otherwise the noise on someone standing
        beside the lane would reach into it.
        """
        step_s = time_s - self.time_s
        if step_s >= 0:
            self.place, self.time_s = place, time_s
        if step_s <= 0:
            return  # A frame sent twice, or overtaken by another camera's, adds nothing.
        weight, mean_s, mean, spread_s2, cross, spread_m2 = self.fit
        kept = 1 - step_s / _FIT_S
        if kept < _LEAST_KEPT:
            kept = _LEAST_KEPT if step_s < COASTING_S else 0.0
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
            noise_m2 = self.noise_m2 = (spread_m2 - explained_m2 + _PRIOR_NOISE_M2) / weight
            if explained_m2 > (_SIGNIFICANT + _YOUNG_S2 / spread_s2) * noise_m2 > 0:
                fastest = _FASTEST_MPS if speed_mps > _FASTEST_MPS else speed_mps
                self.velocity = cross * (fastest / speed_mps / spread_s2)

    def refuses(self, measurement: Measurement, off_m2: float, time_s: float) -> bool:
        """Whether a detection this far from where the track is expected is something else.

        A ghost or a newcomer must not carry off the memory of someone whom the detector has lost.
        If it is the same person after all, they are known at both places until the memory ends.
        """
        _, gate, row = measurement
        coasted = abs(self.velocity) * min(time_s - self.time_s, COASTING_S)
        if off_m2 <= (_CERTAIN_SHARE * (gate + coasted)) ** 2 + 10 * self.noise_m2:
            return False
        known = [each for each in self.beliefs.values() if each.seen_s >= _FIT_S]
        return bool(known) and (
            all(each.missed for each in self.beliefs.values())
            or any(row[0] < each.score / 2 for each in known)
        )

    def snapshot(self) -> dict[str, Any]:
        weight, mean_s, mean, spread_s2, cross, spread_m2 = self.fit
        vectors = (self.place, self.velocity, mean, cross)
        return {
            "vectors": [[each.real, each.imag] for each in vectors],
            "numbers": [self.time_s, weight, mean_s, spread_s2, spread_m2, self.noise_m2],
            "beliefs": {name: belief.snapshot() for name, belief in self.beliefs.items()},
        }

    @classmethod
    def restore(cls, snapshot: dict[str, Any]) -> Track:
        place, velocity, mean, cross = (complex(*each) for each in snapshot["vectors"])
        time_s, weight, mean_s, spread_s2, spread_m2, noise_m2 = snapshot["numbers"]
        track = cls(place, time_s)
        track.velocity, track.noise_m2 = velocity, noise_m2
        track.fit = weight, mean_s, mean, spread_s2, cross, spread_m2
        track.beliefs = {name: Belief.restore(each) for name, each in snapshot["beliefs"].items()}
        return track


class SourceClock:
    """A source's time, and what its tracking makes of one more frame."""

    def __init__(self, tracking: Tracking | None, timeout_s: float) -> None:
        self.tracking = tracking or Tracking(0.0, 0.0, 0.0)
        self.now_s, self.weight, self._timeout_s = 0.0, 1.0, timeout_s
        self.stamp_s: float | None = None
        self.alive_s: float | None = None
        """The stamp of its last frame of any kind."""
        self._has_shown = False

    def tick(self, stamp_s: float) -> None:
        step_s = math.inf if self.stamp_s is None else stamp_s - self.stamp_s
        if step_s > 0:
            self.now_s, self.stamp_s = self.now_s + min(step_s, self._timeout_s), stamp_s
            self.alive_s = max(stamp_s, self.alive_s or stamp_s)
            if self.tracking.evidence_s:
                # A source that starts or comes back must show a clear scene, not an unproven one.
                weight = -math.expm1(-step_s / self.tracking.evidence_s)
                self.weight = min(weight, _NEARLY_ALL) if step_s <= self._timeout_s else _NEARLY_ALL

    def is_between_detections(self, stamp_s: float, observation: Observation) -> bool:
        """For a source with a liveness topic, which may speak while there are detections.

        Its frames show the scene empty only once those have ceased for the timeout.
        """
        if observation.rows or observation.frame_id is not None:
            self._has_shown = bool(observation.rows)
            return False
        self._has_shown &= self.stamp_s is not None and stamp_s - self.stamp_s < self._timeout_s
        if self._has_shown:
            self.alive_s = max(stamp_s, self.alive_s or stamp_s)
        return self._has_shown

    def snapshot(self) -> list[float | None]:
        return [self.now_s, self.weight, self.stamp_s, self.alive_s, self._has_shown]

    def restore(self, values: list[Any]) -> None:
        self.now_s, weight, self.stamp_s, self.alive_s, self._has_shown = values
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
        matches = self._match(measurements[:MAX_TRACKS], time_s)
        for track in self.all:
            if belief := track.beliefs.get(source):
                belief.missed += 1
        for (place, _, row), found in zip(measurements, matches, strict=False):
            if found:
                found.move(place, time_s)
            else:
                self.all.append(found := Track(place, time_s))
            if (belief := found.beliefs.get(source)) is None:
                belief = Belief(row, clock_s)
                if found.beliefs:  # Walking from one camera's view into another's loses no memory.
                    belief.first_s -= max(each.seen_s for each in found.beliefs.values())
                found.beliefs[source] = belief
            belief.hit(row, clock_s, weight, tracking.memory_s)
            found.note = note
        self._forget(source, clock, is_blind)
        if len(self.all) > MAX_TRACKS:
            self.all = [t for t in self.all if any(each.peaks for each in t.beliefs.values())]
        fits = max(len(self.all), len(measurements)) <= MAX_TRACKS
        del self.all[MAX_TRACKS:]
        return fits

    def _forget(self, source: str, clock: SourceClock, is_blind: Callable[[Track], bool]) -> None:
        clock_s, tracking = clock.now_s, clock.tracking
        for track in self.all:
            belief = track.beliefs.get(source)
            if belief is None:
                continue
            if peaks := belief.peaks:
                if peaks[-1 if belief.missed else 0][1] >= clock_s:
                    continue  # Most have time left, and are spared the calls.
                if belief.is_kept_blind(clock_s, tracking, is_blind, track):
                    continue
            if not belief.age(clock_s):
                del track.beliefs[source]
        self.all = [track for track in self.all if track.beliefs]

    def _match(self, measurements: Sequence[Measurement], time_s: float) -> list[Track | None]:
        """Nearest first. A track is looked for where it would be by now, and where it was lost."""
        matches: list[Track | None] = [None] * len(measurements)
        anchors = []
        for number, track in enumerate(self.all):
            expected = place = track.place
            if track.velocity:
                unseen_s = time_s - track.time_s
                expected += track.velocity * (unseen_s if unseen_s < COASTING_S else COASTING_S)
                if unseen_s > _FIT_S:
                    anchors.append((place.real, place, number))
            anchors.append((expected.real, expected, number))
        # Sorted by x, few are near enough to need a distance. NumPy takes longer to wake up.
        anchors.sort(key=itemgetter(0))
        xs, pairs = [each[0] for each in anchors], []
        for index, (place, gate, _) in enumerate(measurements):
            x = place.real
            for _, anchor, number in anchors[bisect(xs, x - gate) : bisect(xs, x + gate)]:
                if (distance := abs(place - anchor)) <= gate:
                    pairs.append((distance, index, number))
        pairs.sort()
        taken = set()
        for distance, index, number in pairs:
            if matches[index] is None and number not in taken:
                measurement, track = measurements[index], self.all[number]
                is_certain = distance <= measurement[1] * _CERTAIN_SHARE
                if is_certain or not track.refuses(measurement, distance * distance, time_s):
                    matches[index] = track
                    taken.add(number)
        return matches


def best_by_place(placed: Sequence[Measurement]) -> list[Measurement]:
    """An object with several hypotheses gives several detections at one place."""
    if len({each[0] for each in placed}) == len(placed):
        return list(placed)
    best: dict[complex, Measurement] = {}
    for each in placed:
        if best.setdefault(each[0], each)[2][0] < each[2][0]:
            best[each[0]] = each
    return list(best.values())


def merged(beliefs: Sequence[Belief]) -> Belief:
    """A new belief that keeps each one's scores for as long as that one would have."""
    belief = copy(max(beliefs, key=lambda each: each.score))
    belief.peaks = []
    for peak in sorted((peak for each in beliefs for peak in each.peaks), reverse=True):
        if not belief.peaks or peak[1] > belief.peaks[-1][1]:
            belief.peaks.append(peak)
    return belief
