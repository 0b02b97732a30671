"""Which detector runs behind each source, as far as the node has been told."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.errors import InputError, suggest
from decision_node.ros.inbox import Listener, resolve
from decision_node.ros.subscriptions import message_class
from decision_node.sources.fields import compile_fields
from decision_node.sources.layout import layout_of_class

STRING = "std_msgs/msg/String"
ID_WAIT_NS = 2 * NS_PER_S
"""How long a detector's frames may be ahead of its id, which comes over another connection."""


@dataclass
class _Detector:
    """What is known about one topic's detector. Publishers are named by their DDS ids."""

    topics: tuple[str, ...] = ()
    """The frames' topic as the policy gives it, and then those that may carry the id."""
    id: str | None = None
    said_by: frozenset[bytes] = frozenset()
    restarted: bool = False
    """Since the id was heard, the frames have paused or come from a new publisher."""
    publishers: frozenset[bytes] = frozenset()
    announcers: frozenset[bytes] = frozenset()
    frame_ns: int | None = None
    wait_until_ns: int = 0


class DetectorIds:
    """An id belongs to a topic, whatever a policy calls its source, and ends with its detector."""

    def __init__(self, node: Any, stated: Mapping[str, str], launched: Policy) -> None:
        for name in stated.keys() - launched.sources.keys():
            known = suggest(name, launched.sources)
            raise InputError(f"detector_ids names no source {name!r}; {known}")
        self._node, self._stated, self._policy = node, stated, launched
        self._stated_topics = {name: self._topic(launched, name) for name in stated}
        self._text = compile_fields(layout_of_class(message_class(STRING)), ["data"])
        self._by_topic: dict[str, _Detector] = {}
        self._by_source: dict[str, _Detector] = {}
        self._fallback: dict[str, str] = {}
        self.running: dict[str, str] = {}
        """The id of each source's detector, where one is known. Kept up to date in place."""

    def check(self, policy: Policy) -> None:
        topics = {self._topic(policy, name) for name in policy.sources}
        for name, topic in self._stated_topics.items():
            if name not in policy.sources and topic not in topics:
                raise InputError(
                    f"detector_ids names no source {name!r} of this policy, and no source reads "
                    f"{topic}; keep one of the two, or restart the node"
                )

    def listeners(self, policy: Policy) -> list[Listener]:
        listeners = []
        for source in policy.sources.values():
            topic = resolve(self._node, given := source.reading.topic)
            detector = self._by_topic.setdefault(topic, _Detector())
            # A remapping of the frames' topic does not take the id's along, so listen to both.
            beside = dict.fromkeys(f"{name}/detector_id" for name in (given, topic))
            detector.topics = (given, *beside)
            listeners += [Listener(t, STRING, handle=partial(self._hear, detector)) for t in beside]
        return listeners

    def adopt(self, policy: Policy) -> None:
        topics = {name: self._topic(policy, name) for name in policy.sources}
        by_topic = {self._stated_topics[name]: id_ for name, id_ in self._stated.items()}
        stated = {n: by_topic.get(topic, self._stated.get(n)) for n, topic in topics.items()}
        self._policy, self._fallback = policy, {n: id_ for n, id_ in stated.items() if id_}
        self._by_source = {name: self._by_topic[topic] for name, topic in topics.items()}
        self._update()

    def follow_publishers(self, steady_ns: int) -> None:
        for name, detector in self._by_source.items():
            if detector.id is not None or self._policy.sources[name].detector_id:
                self._look(detector, steady_ns)

    def on_frame(self, name: str, steady_ns: int) -> bool:
        """Note a frame, and say whether the id that its policy asks for may be on its way."""
        detector, source = self._by_source[name], self._policy.sources[name]
        last_ns, detector.frame_ns = detector.frame_ns, steady_ns
        if last_ns is None:
            if detector.id is None:
                detector.wait_until_ns = steady_ns + ID_WAIT_NS
        elif steady_ns - last_ns > to_ns(source.timeout_s):
            detector.restarted = True
            self.follow_publishers(steady_ns)
        return self.awaited(name, steady_ns)

    def awaited(self, name: str, steady_ns: int) -> bool:
        source = self._policy.sources[name]
        return bool(source.detector_id) and steady_ns < self._by_source[name].wait_until_ns

    def _hear(self, detector: _Detector, _: str, ros_ns: int, steady_ns: int, data: bytes) -> None:
        self._look(detector, steady_ns)
        detector.id, detector.said_by = self._text(data)[0][:256], detector.announcers
        detector.restarted, detector.wait_until_ns = False, 0
        self._update()

    def _look(self, detector: _Detector, steady_ns: int) -> None:
        publishers, announcers = map(self._publishers, (detector.topics[:1], detector.topics[1:]))
        started = bool(publishers - detector.publishers)
        if announcers - detector.announcers or (started and detector.id is not None):
            detector.wait_until_ns = steady_ns + ID_WAIT_NS
        detector.publishers, detector.announcers = publishers, announcers
        detector.restarted |= started
        # Neither alone will do: `ros2 topic pub --once` leaves, and a detector may merely stall.
        if detector.id is not None and detector.restarted and not announcers & detector.said_by:
            detector.id = None
            self._update()

    def _update(self) -> None:
        self.running.clear()
        self.running |= self._fallback
        self.running |= {n: d.id for n, d in self._by_source.items() if d.id is not None}

    def _publishers(self, topics: Iterable[str]) -> frozenset[bytes]:
        find = self._node.get_publishers_info_by_topic
        return frozenset(bytes(end.endpoint_gid) for topic in topics for end in find(topic))

    def _topic(self, policy: Policy, name: str) -> str:
        return resolve(self._node, policy.sources[name].reading.topic)
