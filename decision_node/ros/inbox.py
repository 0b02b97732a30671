"""One subscription per topic, however many parts of the node listen to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.validate_full_topic_name import validate_full_topic_name

from decision_node.errors import InputError
from decision_node.messages.layout import layout_of_class
from decision_node.ros.loop import Loop
from decision_node.ros.subscriptions import RawSubscription


class Keep(IntEnum):
    """How much of a topic goes into the rollout."""

    NOTHING = 0
    CLIPS = 1
    ALL = 2
    FRAMES = 3
    """All of it, and the last to be dropped when the disk is slow."""


@dataclass(frozen=True)
class Listener:
    topic: str
    type: str
    keep: Keep = Keep.NOTHING
    handle: Callable[[str, int, int, bytes], None] | None = None
    """Given the resolved topic, the ROS and steady time of arrival, and the bytes."""
    on_overflow: Callable[[], None] | None = None
    stamp_of: Callable[[bytes], int | None] | None = None


@dataclass
class Topic:
    name: str
    type: str
    keep: Keep = Keep.NOTHING
    listeners: list[Listener] = field(default_factory=list)


def resolve(node: Any, topic: str) -> str:
    """A topic's full name after remapping, or an error for one that ROS would not take."""
    try:
        validate_full_topic_name(expand_topic_name(topic, node.get_name(), node.get_namespace()))
    except InvalidTopicNameException as error:
        problem = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"ROS refuses the topic {topic!r:.80}: {problem}") from error
    name: str = node.resolve_topic_name(topic)
    return name


class Inbox:
    def __init__(self, node: Any, loop: Loop, receive: Callable[[Topic, bytes], None]) -> None:
        self._node, self._loop, self._receive = node, loop, receive
        self.topics: dict[str, Topic] = {}
        self._subscriptions: dict[str, RawSubscription] = {}

    def check(self, listeners: Sequence[Listener], outputs: Sequence[str]) -> None:
        """Refuse what could not be subscribed to, beside ``outputs`` that are yet to be created."""
        node = self._node
        own = {resolve(node, topic) for topic in outputs} | {p.topic_name for p in node.publishers}
        types = {
            each.topic_name: layout_of_class(each.msg_type).name
            for each in node.subscriptions
            if each.topic_name not in self.topics
        }
        for listener in listeners:
            name = resolve(node, listener.topic)
            if listener.handle and name in own:
                raise InputError(f"the node itself publishes {name}; name a detector's topic")
            if types.setdefault(name, listener.type) != listener.type:
                raise InputError(f"{name} is listed as {types[name]} and {listener.type}; use one")

    def listen(self, listeners: Sequence[Listener]) -> None:
        """Replace every listener. A topic that stays keeps its subscription and its queue."""
        wanted: dict[str, list[Listener]] = {}
        for listener in listeners:
            wanted.setdefault(self._node.resolve_topic_name(listener.topic), []).append(listener)
        for name, topic in list(self.topics.items()):
            if name not in wanted or wanted[name][0].type != topic.type:
                del self.topics[name]
                self._subscriptions.pop(name).close()
        for name, group in wanted.items():
            topic = self.topics.get(name) or self._subscribe(name, group[0])
            topic.listeners, topic.keep = group, max(listener.keep for listener in group)

    def reopen(self, name: str) -> None:
        topic = self.topics[name]
        self._subscriptions.pop(name).close()
        opened = self._subscribe(name, topic.listeners[0])
        opened.listeners, opened.keep = topic.listeners, topic.keep

    def follow_publishers(self) -> None:
        for subscription in self._subscriptions.values():
            subscription.follow_publishers()

    def publishers(self, name: str) -> int:
        subscription = self._subscriptions[name]
        return subscription.publisher_types.count(subscription.type_name)

    def publisher_problem(self, topic: str) -> str | None:
        subscription = self._subscriptions[self._node.resolve_topic_name(topic)]
        offered, name = subscription.publisher_types, subscription.topic
        if not offered:
            return f"nothing publishes {name}"
        if subscription.type_name not in offered:
            return f"{name} carries {offered[0]}, but the policy says {subscription.type_name}"
        return None

    def _subscribe(self, name: str, first: Listener) -> Topic:
        topic = Topic(name, first.type)
        self._subscriptions[name] = RawSubscription(
            self._node,
            self._loop,
            first.topic,
            first.type,
            partial(self._receive, topic),
            on_overflow=partial(self._overflow, topic),
            # An old ground truth or detector id still holds. An old frame proves nothing.
            past_messages=first.keep is not Keep.FRAMES,
        )
        self.topics[name] = topic
        return topic

    def _overflow(self, topic: Topic) -> None:
        for listener in topic.listeners:
            if listener.on_overflow:
                listener.on_overflow()
