"""Messages that are sent once and hold from then on, with which every rollout must open."""

from __future__ import annotations

import struct
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from decision_node.core.units import NS_PER_S
from decision_node.messages.context import TRANSFORMS_TYPE
from decision_node.rollouts.journal import LABEL_TYPE
from decision_node.rollouts.recorder import Message

MAX_MESSAGES, MAX_BYTES = 1000, 4 << 20
"""For each topic. Its newest message is kept whatever its size."""
UNKNOWN_DEPTH = 10
REPEAT_NS = NS_PER_S // 5
"""A value that comes again this soon is from a publisher that will go on repeating it."""


class Publishers(NamedTuple):
    """Who publishes a topic now."""

    ids: frozenset[Hashable] = frozenset()
    latched_depths: tuple[int, ...] = ()
    """One for each publisher that is transient local; 0 where the middleware does not tell."""
    best_effort: bool = False


@dataclass
class _Truth:
    data: bytes
    since_ns: int
    heard_ns: int
    senders: frozenset[Hashable]
    """A message does not name its publisher, so all that were there when it came."""


class Latched:
    """The last value of each Bool topic, and what each transient-local topic still holds."""

    def __init__(self) -> None:
        self._truths: dict[str, _Truth] = {}
        self._held: dict[str, dict[bytes, frozenset[bytes]]] = {}
        """Oldest first, each with the frames that it places and no later one does."""

    def is_news(self, message: Message, type_name: str, publishers: Publishers) -> bool:
        """Whether it matters who publishes at this very moment."""
        if type_name == LABEL_TYPE:
            truth = self._truths.get(message.topic)
            if not truth or truth.data != message.data:
                return True
            return message.ros_ns - truth.heard_ns > REPEAT_NS
        held = self._held.get(message.topic, ())
        return bool(publishers.latched_depths) and message.data not in held

    def hear(self, message: Message, type_name: str, publishers: Publishers) -> bool:
        """True if it is held."""
        topic, ros_ns, data = message
        if type_name == LABEL_TYPE:
            if (truth := self._truths.get(topic)) and truth.data == data:
                truth.heard_ns = ros_ns
            else:
                self._truths[topic] = _Truth(data, ros_ns, ros_ns, publishers.ids)
        elif publishers.latched_depths:
            self._hold(topic, type_name, data, publishers.latched_depths)
        else:
            return False
        return True

    def follow(self, topic: str, publishers: Publishers) -> None:
        """Forget what nobody stands behind any more. A transform outlives its publisher in tf."""
        if truth := self._truths.get(topic):
            truth.senders = truth.senders or publishers.ids  # A message may outrun discovery.
            if not (truth.senders and truth.senders <= publishers.ids):
                del self._truths[topic]
        elif not publishers.ids and not any(self._held.get(topic, {}).values()):
            self._held.pop(topic, None)

    def forget(self, topic: str) -> None:
        self._truths.pop(topic, None)
        self._held.pop(topic, None)

    def jump(self, ros_ns: int, reset: bool) -> None:
        """After a ``reset`` of the simulation, the ground truth is that of a world that is gone."""
        if reset:
            self._truths.clear()
        for truth in self._truths.values():
            truth.since_ns = ros_ns

    def opening(self, start_ns: int, lead_ns: int) -> tuple[Message, ...]:
        """Dated before the start, which tells them from the messages that arrived in the rollout.

        The first frames are stamped before the start too, so ground truth leads it by up to
        ``lead_ns``, but not by more than it has held.
        """
        last_ns = start_ns - 1
        truths = (
            Message(topic, min(max(truth.since_ns, start_ns - lead_ns), last_ns), truth.data)
            for topic, truth in self._truths.items()
        )
        held = (Message(topic, last_ns, data) for topic in self._held for data in self._held[topic])
        return (*sorted(truths, key=lambda message: message.ros_ns), *held)

    def _hold(self, topic: str, type_name: str, data: bytes, depths: tuple[int, ...]) -> None:
        frames = _child_frames(data) if type_name == TRANSFORMS_TYPE else frozenset()
        earlier: Mapping[bytes, frozenset[bytes]] = self._held.get(topic, {})
        if type_name == TRANSFORMS_TYPE:
            room = MAX_MESSAGES
            held = {old: rest for old, own in earlier.items() if (rest := own - frames)}
        else:
            # Among several publishers, one that repeats itself must not push the others out.
            room = sum(depth or (UNKNOWN_DEPTH if len(depths) > 1 else 1) for depth in depths)
            held = {old: own for old, own in earlier.items() if old != data}
        size = sum(map(len, held))
        while len(held) >= min(room, MAX_MESSAGES) or size > MAX_BYTES:
            oldest = next(iter(held))
            size -= len(oldest)
            del held[oldest]
        self._held[topic] = held | {data: frames}


def _child_frames(data: bytes) -> frozenset[bytes]:
    """Of a TFMessage. Decoding a robot's worth of transforms would hold up a decision."""
    length, frames = struct.Struct("<I" if data[1:2] == b"\x01" else ">I").unpack_from, set()
    body, at = data[4:], 4
    try:
        for _ in range(length(body)[0]):
            at += 12 + length(body, at + 8)[0]  # The stamp and the parent frame.
            at += -at % 4
            end = at + 4 + length(body, at)[0]
            frames.add(body[at + 4 : end])
            at = end + -end % 8 + 7 * 8  # The translation and the rotation.
    except struct.error:
        return frozenset()
    return frozenset(frames)
