"""Keeping camera images only around the moments that someone will want to look at."""

from __future__ import annotations

from collections import deque

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import MARKS, Action, Command
from decision_node.recording.rollouts.journal import Entry
from decision_node.recording.rollouts.orders import Message

MAX_HELD_BYTES = 256 << 20


class Clips:
    """Holds the last ``clip_ns`` of images. Each method returns the messages to record now."""

    def __init__(self, clip_ns: int) -> None:
        self._clip_ns = clip_ns
        self._held: deque[Message] = deque()
        self._held_bytes = 0
        self._until_ns = 0
        self._sighting = False

    def image(self, message: Message) -> list[Message]:
        if message.ros_ns <= self._until_ns:
            return [message]
        self._held.append(message)
        self._held_bytes += len(message.data)
        oldest_ns = message.ros_ns - self._clip_ns
        while self._held_bytes > MAX_HELD_BYTES or self._held[0].ros_ns < oldest_ns:
            self._held_bytes -= len(self._held.popleft().data)
        return []

    def entry(self, entry: Entry) -> list[Message]:
        """A stop opens a clip as it starts and as it ends, so a parked robot records little."""
        item, sighting = entry.input, not SIGHTINGS.isdisjoint(entry.decision.causes)
        changed, self._sighting = sighting != self._sighting, sighting
        asked = isinstance(item, Command) and item.action in (*MARKS, Action.RANDOM_CLIP)
        if not (changed or asked):
            return []
        self._until_ns = item.ros_ns + self._clip_ns
        held, self._held, self._held_bytes = list(self._held), deque(), 0
        return held
