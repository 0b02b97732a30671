"""Which other rollouts a mark bears on. A stop, or the time around a mark, may span several."""

from __future__ import annotations

from collections import deque
from dataclasses import dataclass, replace

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import Action, Command
from decision_node.core.units import NS_PER_S
from decision_node.rollouts.folder import SharedMark, rollout_name
from decision_node.rollouts.journal import Entry, Header
from decision_node.rollouts.recorder import AddMark

REACTION_NS = 10 * NS_PER_S
"""A false stop may be marked until this long after its end."""
MISSED_NS = NS_PER_S
STAGED_BEFORE_NS, STAGED_AFTER_NS = 3 * NS_PER_S, 12 * NS_PER_S

MAX_PARTS = 1000

_BEFORE_NS = {Action.MARK_MISSED_STOP: MISSED_NS, Action.MARK_STAGED: STAGED_BEFORE_NS}


@dataclass
class _Stop:
    parts: deque[tuple[Header, int]]
    """Each rollout that holds some of it, and the ROS time at which that part starts."""
    end_ns: int | None = None
    marked: bool = False


class MarkSharing:
    """Follows the journal from one rollout to the next. Its methods return the marks to share."""

    def __init__(self) -> None:
        self._header: Header | None = None
        self._ros_ns = 0
        self._ended: list[tuple[Header, int]] = []
        self._staged_ns: int | None = None
        self._stop: _Stop | None = None

    @property
    def markable(self) -> str | None:
        """The name of the rollout that holds the end of a stop which can still be marked."""
        return rollout_name(stop.parts[-1][0]) if (stop := self._recent_stop()) else None

    def begin(self, header: Header, jumped: bool) -> list[AddMark]:
        header = replace(header, scene=None)  # A long stop would keep a crowd for every part.
        start_ns, stop = header.start_ns, self._stop
        if jumped:
            self._ended, self._staged_ns = [], None
            if stop and stop.end_ns is not None:
                stop.end_ns += start_ns - self._ros_ns
        elif self._header:
            self._ended = [each for each in self._ended if each[1] > start_ns - STAGED_BEFORE_NS]
            self._ended.append((self._header, start_ns))
        self._header, self._ros_ns = header, start_ns

        orders = []
        if stop and stop.end_ns is None:
            stop.parts.append((header, start_ns))
            if stop.marked:
                orders.append(_add_mark(header, start_ns, Action.MARK_FALSE_STOP))
        if self._staged_ns is not None and start_ns < self._staged_ns + STAGED_AFTER_NS:
            orders.append(_add_mark(header, self._staged_ns, Action.MARK_STAGED))
        return orders

    def entry(self, entry: Entry, recording: bool = True) -> list[AddMark]:
        """While the recorder is down, the journal cannot take a mark to its own rollout either."""
        assert self._header
        item, reason, stop = entry.input, entry.decision.reason, self._stop
        self._ros_ns = item.ros_ns
        if stop and stop.end_ns is None:
            stop.end_ns = item.ros_ns if reason is None else None
        elif not SIGHTINGS.isdisjoint(entry.decision.causes):
            self._stop = _Stop(deque([(self._header, item.ros_ns)], MAX_PARTS))

        if not isinstance(item, Command):
            return []
        if item.action is Action.MARK_FALSE_STOP:
            return self._mark_stop(self._header if recording else None)
        if item.action is Action.MARK_STAGED:
            self._staged_ns = item.ros_ns
        first_ns = item.ros_ns - _BEFORE_NS.get(item.action, 0)
        return [_add_mark(h, item.ros_ns, item.action) for h, end in self._ended if end > first_ns]

    def _recent_stop(self) -> _Stop | None:
        stop = self._stop
        recent = stop and (stop.end_ns is None or self._ros_ns <= stop.end_ns + REACTION_NS)
        return stop if recent else None

    def _mark_stop(self, current: Header | None) -> list[AddMark]:
        if not (stop := self._recent_stop()):
            return []
        action, others = Action.MARK_FALSE_STOP, [p for p in stop.parts if p[0] is not current]
        orders = [] if stop.marked else [_add_mark(*part, action) for part in others]
        stop.marked = True
        if current and others:
            orders.append(_add_mark(current, self._ros_ns, action, moved=True))
        return orders


def _add_mark(header: Header, ros_ns: int, action: Action, moved: bool = False) -> AddMark:
    return AddMark(
        rollout_name(header), SharedMark(header.id, ros_ns - header.start_ns, action, moved)
    )
