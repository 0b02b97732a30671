"""Why each false stop happened, from the detections around it. The first cause that fits counts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.explain.objects import Objects, Shown
from decision_node.recording import Recording
from decision_node.stats.coverage import place_at
from decision_node.stats.timeline import times

BRIEF_NS = 500 * NS_PER_MS
_STILL_SEEN = 0.75
"""An object has not gone while its score keeps this share of the threshold."""
_AGAIN_AFTER_NS = 5 * NS_PER_S
_LEAST_RETURNS, _LEAST_SHARE = 3, 0.05
"""Among many stops, a few meet at one place by chance."""
_ROBOT_M, _OBJECT_M, _BOX_PX = 1.0, 0.3, 30.0
"""How near the same place is, by odometry, or else in the sensor's view."""


class FalseStopCause(str, Enum):
    BRIEF_GHOST = "brief_ghost"
    ZONE_EDGE = "zone_edge"
    SAME_PLACE = "same_place"
    OTHER = "other"


@dataclass(frozen=True, slots=True)
class ExplainedStop:
    cause: FalseStopCause
    recording: str
    time_ns: int
    map_name: tuple[str, ...] = ()
    """Places can be compared where this is equal; it is empty when the place is unknown."""
    place: tuple[float, ...] = ()
    """In units of how near the same place is."""


class StopExplainer:
    """For one recording, under the policy that made its stops."""

    def __init__(self, recording: Recording, policy: Policy) -> None:
        self._recording, self._budget_ns = recording, policy.latency_budget_ns
        self._sources = [Objects(recording, n, s) for n, s in policy.sources.items()]

    def explain(self, from_ns: int, until_ns: int) -> ExplainedStop:
        """The stop whose first sighting lasted for this time."""
        during = from_ns - self._budget_ns - self._lateness_ns(from_ns), until_ns
        objects = max(self._sources, key=lambda o: o.best_score(*during) / o.source.lowest_alarm)
        shown, alarm = objects.strongest(*during), objects.source.lowest_alarm
        stop = ExplainedStop(FalseStopCause.OTHER, self._recording.name, from_ns)
        if self._seen_ns(objects, shown, during) < BRIEF_NS:
            return replace(stop, cause=FalseStopCause.BRIEF_GHOST)
        if shown and not objects.source.follows_robot:
            inner = objects.strongest(*during, objects.edges.core)
            if shown.detection.score >= alarm > (inner.detection.score if inner else 0):
                return replace(stop, cause=FalseStopCause.ZONE_EDGE)
        return self._placed(stop, objects.name, shown)

    def _lateness_ns(self, time_ns: int) -> int:
        """How much older than the budget allows a frame was, if one arrived just then."""
        lateness_ns = 0
        for frames in filter(None, (each.frames for each in self._sources)):
            arrival_ns, stamp_ns = times(frames)
            at = int(arrival_ns.searchsorted(time_ns))
            if at < len(arrival_ns) and arrival_ns[at] == time_ns:
                lateness_ns = max(lateness_ns, time_ns - int(stamp_ns[at]) - self._budget_ns)
        return lateness_ns

    def _seen_ns(self, objects: Objects, shown: Shown | None, during: tuple[int, int]) -> float:
        """How long the culprit was shown. Where it has no place, how long the score was high."""
        least = _STILL_SEEN * objects.source.lowest_alarm
        if shown and (shown.detection.position or shown.detection.box):
            first_ns = objects.followed_ns(shown, least, -BRIEF_NS - BRIEF_NS // 2)
            return objects.followed_ns(shown, least, BRIEF_NS + BRIEF_NS // 2) - first_ns
        return objects.high_for_ns(least, during[0] - BRIEF_NS // 2, during[1])

    def _placed(self, stop: ExplainedStop, source: str, shown: Shown | None) -> ExplainedStop:
        rollout = self._recording.rollout
        robot = rollout.robot_id if rollout else ""
        if at_m := place_at(self._recording.odometry, stop.time_ns):
            name, place, near = (robot, "odometry"), [*at_m], _ROBOT_M
        elif shown and (position := shown.detection.position):
            name, place, near = (robot, f"{source} in metres"), [*position], _OBJECT_M
        elif shown and (box := shown.detection.box):
            name, place, near = (robot, f"{source} in pixels"), [*box], _BOX_PX
        else:
            return stop
        scaled = np.nan_to_num(np.divide(place, near), posinf=0, neginf=0)
        return replace(stop, map_name=name, place=tuple(scaled.tolist()))


def with_same_places(stops: Sequence[ExplainedStop]) -> list[ExplainedStop]:
    """Mark those at a place where the robot keeps stopping. A burst of stops is one visit."""
    marked, maps = list(stops), defaultdict(list)
    for index, stop in enumerate(stops):
        if stop.map_name:
            maps[stop.map_name].append(index)
    for members in (each for each in maps.values() if len(each) >= _LEAST_RETURNS):
        from scipy.spatial import KDTree  # Slow to import, and seldom needed.

        members.sort(key=lambda index: (stops[index].recording, stops[index].time_ns))
        own = [stops[index] for index in members]
        visits = [b.place for a, b in zip([None, *own], own, strict=False) if not _follows(a, b)]
        returns = KDTree(visits).query_ball_point([s.place for s in own], 1, return_length=True)
        for index in np.compress(
            returns >= max(_LEAST_RETURNS, _LEAST_SHARE * len(visits)), members
        ):
            marked[index] = replace(stops[index], cause=FalseStopCause.SAME_PLACE)
    return marked


def _follows(earlier: ExplainedStop | None, stop: ExplainedStop) -> bool:
    return bool(
        earlier
        and earlier.recording == stop.recording
        and stop.time_ns - earlier.time_ns < _AGAIN_AFTER_NS
        and np.linalg.norm(np.subtract(stop.place, earlier.place)) <= 1
    )
