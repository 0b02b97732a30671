"""Keeping camera images only around the moments that someone will want to look at."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Collection

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import MARKS, Action, Command
from decision_node.recording.rollouts.journal import Entry
from decision_node.recording.rollouts.orders import Message

MAX_HELD_BYTES = 256 << 20


class Clips:
    """Holds the last ``clip_ns`` of images. Each method returns the messages to record now.

    ``cut`` counts, by topic, the images that a clip should have begun with and that did not fit.
    """

    def __init__(self, clip_ns: int, cut: Counter[str]) -> None:
        self._clip_ns, self._cut = clip_ns, cut
        self._held: deque[Message] = deque()
        self._shed: deque[Message] = deque()
        self._held_bytes = 0
        self._until_ns = 0
        self._sighting = False

    def image(self, message: Message) -> list[Message]:
        if message.ros_ns <= self._until_ns:
            return [message]
        self._held.append(message)
        self._held_bytes += len(message.data)
        self._expire(message.ros_ns)
        while self._held_bytes > MAX_HELD_BYTES:
            self._shed.append(self._take()._replace(data=b""))
        return []

    def entry(self, entry: Entry) -> list[Message]:
        """A stop opens a clip as it starts and as it ends, so a parked robot records little."""
        item, sighting = entry.input, not SIGHTINGS.isdisjoint(entry.decision.causes)
        changed, self._sighting = sighting != self._sighting, sighting
        asked = isinstance(item, Command) and item.action in (*MARKS, Action.RANDOM_CLIP)
        if not (changed or asked):
            return []
        self._until_ns = item.ros_ns + self._clip_ns
        self._expire(item.ros_ns)
        self._cut.update(message.topic for message in self._shed)
        self._shed.clear()
        return [self._take() for _ in range(len(self._held))]

    def keep_only(self, topics: Collection[str]) -> None:
        self._held = deque(message for message in self._held if message.topic in topics)
        self._held_bytes = sum(len(message.data) for message in self._held)

    def shift(self, by_ns: int) -> None:
        """Time jumped. An open clip runs on, but the held images have no place on the new clock."""
        self._until_ns += by_ns
        self._shed.clear()
        self.keep_only(())

    def _expire(self, ros_ns: int) -> None:
        while self._held and self._held[0].ros_ns < ros_ns - self._clip_ns:
            self._take()
        while self._shed and self._shed[0].ros_ns < ros_ns - self._clip_ns:
            self._shed.popleft()

    def _take(self) -> Message:
        self._held_bytes -= len(self._held[0].data)
        return self._held.popleft()
