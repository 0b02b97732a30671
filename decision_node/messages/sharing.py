"""Several senders on one source's topic, where one's clear frames would hide another's person."""

from __future__ import annotations

from collections import deque
from typing import Any

from decision_node.core.units import NS_PER_S
from decision_node.messages.layout import Layout

SHARED_NS = 5 * NS_PER_S
"""A topic counts as shared for this long after its senders last took turns."""
POOL_NS = NS_PER_S
"""On a shared topic a score stands for this long, which covers a sender of 1 Hz."""
SHARED = "several publishers or cameras share this topic"
SHARED_WARNING = (
    f"{SHARED}, so a frame's score is the highest of the last second, and the death of one would "
    "go unnoticed; give each its own topic and source"
)
_REMEMBERED = 16
_HEADER = "std_msgs/msg/Header"


class Senders:
    """Messages do not name their sender, but senders show by taking turns.

    A ``frame_id`` comes back, or a numbering goes on, after another's. A detector that restarts
    also begins a new numbering, but its old one never goes on.
    """

    def __init__(self, layout: Layout, ros1: bool = False) -> None:
        self._has_header = any(
            isinstance(first.type, Layout) and first.type.name == _HEADER and not first.is_array
            for first in layout.fields[:1]
        )
        self._ros1 = ros1
        self._frame_ids: deque[bytes] = deque([b""], _REMEMBERED)
        self._last_id, self._last_id_end = b"none yet", 12
        self._next: int | None = None
        self._interrupted: deque[int | None] = deque(maxlen=_REMEMBERED)

    def took_turns(self, data: bytes, sequence: int | None = None) -> bool:
        """Whether this message's sender was heard before the previous message's."""
        returned = False
        unchanged = data[12 : self._last_id_end] == self._last_id
        if not unchanged and (frame_id := self._frame_id(data)) not in (b"", self._frame_ids[-1]):
            returned = frame_id in self._frame_ids
            self._frame_ids.append(frame_id)
        if sequence is not None:
            if sequence != self._next:
                returned |= sequence in self._interrupted
                self._interrupted.append(self._next)
            self._next = sequence + 1
        return returned

    def _frame_id(self, data: bytes) -> bytes:
        """Cut out by hand, because a compiled reader would walk the whole message again."""
        if not self._has_header:
            return b""
        # Twelve bytes precede its length: ROS 1's seq or CDR's byte order, and then the stamp.
        order: Any = "little" if self._ros1 or data[1:2] != b"\0" else "big"
        self._last_id_end = 16 + min(int.from_bytes(data[12:16], order), 256)
        self._last_id = data[12 : self._last_id_end]
        return self._last_id[4:].rstrip(b"\0")


class Pool:
    """The highest recent score. It stands in for a frame's own while the topic is shared."""

    def __init__(self) -> None:
        self._falling: deque[tuple[int, float]] = deque()

    def add(self, time_ns: int, score: float) -> float:
        if not 0 <= score <= 1:
            return score
        falling = self._falling
        while falling and (falling[-1][1] <= score or falling[-1][0] > time_ns):
            falling.pop()
        falling.append((time_ns, score))
        while time_ns - falling[0][0] > POOL_NS:
            falling.popleft()
        return falling[0][1]
