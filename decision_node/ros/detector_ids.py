"""Which detector runs behind each source, as far as the node has been told."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.errors import InputError, suggest
from decision_node.messages.walk import compile_fields
from decision_node.ros.subscriptions import Listener, installed_layout, resolve

STRING = "std_msgs/msg/String"
MAX_IDS = 8
ID_WAIT_NS = 4 * NS_PER_S
"""How long frames may be ahead of their id. DDS can take 3 s longer to connect its publisher."""
LEASE_NS = 30 * NS_PER_S
"""A killed publisher stays in the graph for less than this."""

_Gids = frozenset[bytes]


@dataclass
class _DetectorState:
    """What is known about one topic's detector. A message does not say who sent it."""

    topics: tuple[str, ...] = ()
    """The frames' topic as the policy gives it, and then those that may carry the id."""
    publishers: _Gids = frozenset()
    announcers: _Gids = frozenset()
    heard: frozenset[str] = frozenset()
    said_by: _Gids = frozenset()
    said_of: _Gids | None = None
    """The frames' publishers, with which an id stays when its own has left; None until seen."""
    ask_again: bool = False
    announcer_seen_ns: int = 0
    paused_ns: int = 0
    was_quiet: bool = False
    frame_ns: int | None = None
    wait_until_ns: int = 0

    @property
    def ids(self) -> frozenset[str]:
        """Never erased, because a detector that was cut off returns without repeating its id."""
        stays = bool(self.said_of and self.said_of <= self.publishers)
        return self.heard if stays or self.said_by & self.announcers else frozenset()

    def note_pause(self, now_ns: int, timeout_ns: int) -> None:
        """Frames that end with the announcer were its own, even where a relay publishes them."""
        if self.said_by & self.announcers:
            self.announcer_seen_ns = now_ns
            if self.said_of == frozenset() and now_ns - self.paused_ns > LEASE_NS:
                self.said_of = None  # It has outlived that pause.
        last_ns = self.frame_ns or now_ns
        quiet = now_ns - last_ns > timeout_ns
        # Seen twice, because frames also seem to have paused when the node itself has stalled.
        if quiet and self.was_quiet and last_ns < self.announcer_seen_ns + NS_PER_S // 2:
            self.said_of, self.paused_ns = frozenset(), now_ns
        self.was_quiet = quiet


class DetectorIds:
    """An id belongs to a topic, whatever a policy calls its source, and ends with its detector."""

    def __init__(self, node: Any, stated: Mapping[str, str], launched: Policy) -> None:
        for name in stated.keys() - launched.sources.keys():
            known = suggest(name, launched.sources)
            raise InputError(f"detector_ids names no source {name!r}; {known}")
        self._node, self._stated, self._policy = node, stated, launched
        self._stated_topics = {name: self._topic(launched, name) for name in stated}
        self._text = compile_fields(installed_layout(STRING), ["data"])
        self._by_topic: dict[str, _DetectorState] = {}
        self._by_source: dict[str, _DetectorState] = {}
        self._fallback: dict[str, str] = {}
        self.running: dict[str, str] = {}
        """The id of each source's detector, where one is known."""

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
            detector = self._by_topic.setdefault(topic, _DetectorState())
            # A remapping of the frames' topic does not take the id's along, so listen to both.
            beside = dict.fromkeys(f"{name}/detector_id" for name in (given, topic))
            detector.topics = (given, *beside)
            listeners += [Listener(t, STRING, hear=partial(self._hear, detector)) for t in beside]
        return listeners

    def adopt(self, policy: Policy) -> None:
        topics = {name: self._topic(policy, name) for name in policy.sources}
        by_topic = {self._stated_topics[name]: id_ for name, id_ in self._stated.items()}
        stated = {n: by_topic.get(topic, self._stated.get(n)) for n, topic in topics.items()}
        self._policy, self._fallback = policy, {n: id_ for n, id_ in stated.items() if id_}
        self._by_source = {name: self._by_topic[topic] for name, topic in topics.items()}
        self._update()

    def follow_publishers(self, steady_ns: int, reopen: Callable[[str], None]) -> None:
        """``reopen`` subscribes to a topic anew, which makes its latched publishers speak again."""
        for name, detector in self._by_source.items():
            source = self._policy.sources[name]
            if detector.heard or source.detector_id:
                self._look(detector, steady_ns)
                detector.note_pause(steady_ns, to_ns(source.timeout_s))
            if detector.ask_again:
                detector.ask_again = False
                for topic in {resolve(self._node, topic) for topic in detector.topics[1:]}:
                    reopen(topic)

    def on_frame(self, name: str, steady_ns: int) -> bool:
        """Note a frame, and say whether the id that its policy asks for may be on its way."""
        detector, source = self._by_source[name], self._policy.sources[name]
        last_ns, detector.frame_ns = detector.frame_ns, steady_ns
        if last_ns is None:
            if not detector.heard:
                detector.wait_until_ns = steady_ns + ID_WAIT_NS
        elif steady_ns - last_ns > to_ns(source.timeout_s):
            self._look(detector, steady_ns)
        return self.awaited(name, steady_ns)

    def awaited(self, name: str, steady_ns: int) -> bool:
        source = self._policy.sources[name]
        return bool(source.detector_id) and steady_ns < self._by_source[name].wait_until_ns

    def warning(self, steady_ns: int) -> str | None:
        for name, detector in self._by_source.items():
            wanted = self._policy.sources[name].detector_id and not self.awaited(name, steady_ns)
            if wanted and detector.announcers and not detector.ids:
                return (
                    f"{detector.topics[-1]} has a publisher, but no id has come from it; publish "
                    "it reliable and transient local"
                )
        return None

    def _hear(self, detector: _DetectorState, data: bytes) -> None:
        steady_ns = time.monotonic_ns()
        self._look(detector, steady_ns)
        # Among several announcers, the latest id may not take back another's.
        others = detector.ids if len(detector.announcers) > 1 else frozenset()
        detector.heard = frozenset(sorted(others)[:MAX_IDS]) | {self._text(data)[0][:256]}
        detector.said_by, detector.said_of = detector.announcers, detector.publishers or None
        detector.announcer_seen_ns = steady_ns
        wait_ns = NS_PER_S // 2 if len(detector.announcers) > len(detector.heard) else 0
        detector.wait_until_ns = min(detector.wait_until_ns, steady_ns + wait_ns)
        self._update()

    def _look(self, detector: _DetectorState, steady_ns: int) -> None:
        publishers, announcers = map(self._publishers, (detector.topics[:1], detector.topics[1:]))
        if announcers - detector.announcers or (
            publishers - detector.publishers and detector.heard
        ):
            detector.wait_until_ns = steady_ns + ID_WAIT_NS
        if len(detector.heard) > 1 and len(announcers) == 1 and announcers != detector.announcers:
            detector.ask_again = True  # Which of the ids belongs to the one that is left?
        if detector.said_of is None and publishers:
            detector.said_of = publishers
        detector.publishers, detector.announcers = publishers, announcers
        self._update()

    def _update(self) -> None:
        self.running = dict(self._fallback)
        for name, detector in self._by_source.items():
            if ids := detector.ids:
                self.running[name] = min(ids - {self._policy.sources[name].detector_id} or ids)

    def _publishers(self, topics: Iterable[str]) -> _Gids:
        find = self._node.get_publishers_info_by_topic
        return frozenset(bytes(end.endpoint_gid) for topic in topics for end in find(topic))

    def _topic(self, policy: Policy, name: str) -> str:
        return resolve(self._node, policy.sources[name].reading.topic)
