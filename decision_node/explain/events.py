"""Why each missed event was missed, and whether its object had been seen before it began."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import NamedTuple

from scipy.special import expit

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, to_ns
from decision_node.explain.objects import Objects, Shown
from decision_node.recording import Recording
from decision_node.scene.tracks import FIRST_LOGIT
from decision_node.stats.events import EventOutcomes
from decision_node.tuning.zones import room_inside

BEFOREHAND_NS = 200 * NS_PER_MS
"""Something that was shown this long before its event has had time to gather evidence."""
_LEAST_EVIDENCE = float(expit(FIRST_LOGIT))


class MissCause(str, Enum):
    NEVER_DETECTED = "never_detected"
    UNDER_THRESHOLD = "under_threshold"
    TOO_LATE = "too_late"
    ZONE_EDGE = "zone_edge"
    RELEASED = "released"


class Miss(NamedTuple):
    cause: MissCause
    recording: Path
    counted: bool
    """Its event is a fair sample. Any other is still explained, and is in no other figure."""


class Entrance(Enum):
    """How an event's object came into the zone."""

    SEEN_BEFOREHAND = "seen beforehand"
    SUDDEN = "sudden"
    UNDETECTED = "not detected in time"
    UNKNOWN = "unknown"


@dataclass(frozen=True)
class Room:
    """How far inside a narrowed bound a hazard was caught."""

    amount: float
    key: str
    source: str


class EventExplainer:
    """For one recording. An event is given by its start and end in that recording's time."""

    def __init__(self, recording: Recording, policy: Policy, deadline_s: float) -> None:
        self._sources = [Objects(recording, n, s) for n, s in policy.sources.items()]
        self._path, self._deadline_ns = recording.path, to_ns(deadline_s)

    def why_missed(self, start_ns: int, end_ns: int, outcomes: EventOutcomes, event: int) -> Miss:
        cause = self._cause(start_ns, end_ns, outcomes.time_to_stop_s[event])
        return Miss(cause, self._path, bool(outcomes.counted[event]))

    def _cause(self, start_ns: int, end_ns: int, time_to_stop_s: float) -> MissCause:
        """``time_to_stop_s`` is NaN if the robot never stopped."""
        if time_to_stop_s >= 0 and to_ns(time_to_stop_s) <= self._deadline_ns:
            return MissCause.RELEASED
        in_time = self._in_time(start_ns, end_ns)
        if any(self._is_just_outside(each, in_time) for each in self._sources):
            return MissCause.ZONE_EDGE
        best = max(_best(o, start_ns, end_ns) / o.source.lowest_alarm for o in self._sources)
        if time_to_stop_s >= 0 or best >= 1:  # Evidence, a trigger or a verdict took too long.
            return MissCause.TOO_LATE
        return MissCause.UNDER_THRESHOLD if best else MissCause.NEVER_DETECTED

    def entrance(self, start_ns: int, end_ns: int) -> Entrance:
        """Unknown without places, and for an event that its recording opens with."""
        watching = [each for each in self._sources if each.watches_from(start_ns - BEFOREHAND_NS)]
        shown = [(o, o.strongest(*self._in_time(start_ns, end_ns))) for o in watching]
        firsts_ns = [_first_ns(objects, each, start_ns) for objects, each in shown if each]
        if not firsts_ns:
            return Entrance.UNDETECTED if watching else Entrance.UNKNOWN
        early = min(firsts_ns) <= start_ns - BEFOREHAND_NS
        return Entrance.SEEN_BEFOREHAND if early else Entrance.SUDDEN

    def room(self, start_ns: int, end_ns: int, before: Policy) -> Room | None:
        """At the detection that was deepest in the zone, among those that could have caught it."""
        rooms = []
        for objects in self._sources:
            was, source = before.sources[objects.name].reading.zone, objects.source
            for found in objects.reaching(source.lowest_alarm, *self._in_time(start_ns, end_ns)):
                if not (each := list(room_inside(was, source.reading.zone, found))):
                    return None  # No narrowed bound could have lost this event.
                key, amount = min(each, key=lambda pair: pair[1])
                rooms.append(Room(amount, key, objects.name))
        return max(rooms, key=lambda room: room.amount, default=None)

    def _in_time(self, start_ns: int, end_ns: int) -> tuple[int, int]:
        return start_ns, min(end_ns, start_ns + self._deadline_ns + 1)

    def _is_just_outside(self, objects: Objects, during: tuple[int, int]) -> bool:
        near, alarm = objects.strongest(*during, objects.edges.widest), objects.source.lowest_alarm
        return bool(near and near.detection.score >= alarm > _best(objects, *during))


def _best(objects: Objects, from_ns: int, until_ns: int) -> float:
    """The detector's own score where it is known, because tracking lowers a newcomer's."""
    shown = objects.strongest(from_ns, until_ns)
    return shown.detection.score if shown else objects.best_score(from_ns, until_ns)


def _first_ns(objects: Objects, shown: Shown, start_ns: int) -> int:
    back_ns = start_ns - 2 * BEFOREHAND_NS - shown.stamp_ns
    return objects.followed_ns(shown, min(_LEAST_EVIDENCE, shown.detection.score), back_ns)
