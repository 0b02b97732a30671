"""Raw subscriptions that follow what their publishers offer, and who listens to each topic."""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from functools import partial
from typing import Any, NamedTuple

from rclpy.exceptions import InvalidTopicNameException
from rclpy.expand_topic_name import expand_topic_name
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from rclpy.validate_full_topic_name import validate_full_topic_name

from decision_node.errors import InputError
from decision_node.messages.layout import Layout, layout_of_class
from decision_node.ros.loop import Loop

try:
    from rclpy.event_handler import SubscriptionEventCallbacks
except ImportError:  # Humble
    from rclpy.qos_event import SubscriptionEventCallbacks

QUEUE_DEPTH = 32
LINGER_CALLS = 5
"""How many calls of ``follow_publishers`` a spare subscription is given to empty its queue."""
COPIES_AWAITED = 256


class _Qos(NamedTuple):
    reliable: bool
    latched: bool = False


RELIABLE, BEST_EFFORT = _Qos(True), _Qos(False)


def message_class(type_name: str) -> Any:
    package, _, name = type_name.split("/")
    try:
        return getattr(importlib.import_module(f"{package}.msg"), name)
    except (ImportError, AttributeError) as error:
        raise InputError(
            f"the type {type_name} is not installed; check its spelling, install {package} and "
            "source its workspace"
        ) from error


def installed_layout(type_name: str) -> Layout:
    return layout_of_class(message_class(type_name))


def resolve(node: Any, topic: str) -> str:
    """A topic's full name after remapping, or an error for one that ROS would not take."""
    try:
        validate_full_topic_name(expand_topic_name(topic, node.get_name(), node.get_namespace()))
    except InvalidTopicNameException as error:
        problem = str(error).splitlines()[0].rstrip(":")
        raise InputError(f"ROS refuses the topic {topic!r:.80}: {problem}") from error
    name: str = node.resolve_topic_name(topic)
    return name


class RawSubscription:
    """Each message of every publisher, once. Call ``follow_publishers`` now and then.

    No one QoS does that. Best effort loses most large messages, reliable hears nothing from a
    best-effort publisher, and latched hears only latched ones. Changing QoS would drop messages,
    so a reliable subscription stays open, others join it as needed, and copies are left out.
    """

    def __init__(
        self,
        node: Any,
        loop: Loop,
        topic: str,
        type_name: str,
        callback: Callable[[bytes], None],
        *,
        depth: int = QUEUE_DEPTH,
        on_overflow: Callable[[], None] | None = None,
        past_messages: bool = False,
    ) -> None:
        self.topic: str = node.resolve_topic_name(topic)
        self.type_name = type_name
        self.publishers: list[Any] = []
        """The endpoint infos that ``follow_publishers`` last saw, of every type."""
        self.publisher_count = 0
        """How many of them publish this type."""
        self._node, self._loop, self._given_topic = node, loop, topic
        self._callback, self._on_overflow = callback, on_overflow
        self._depth, self._past_messages = depth, past_messages
        self._subscriptions: dict[_Qos, Any] = {}
        self._copies: dict[_Qos, deque[Hashable]] = {}
        """For each subscription, the messages that another has already handed over."""
        if past_messages:  # A latched subscription begins with messages from before it opened.
            self._copies = {_Qos(r, True): deque(maxlen=COPIES_AWAITED) for r in (True, False)}
        self._spare_calls = 0
        self.follow_publishers()

    def follow_publishers(self) -> None:
        self.publishers = self._node.get_publishers_info_by_topic(self._given_topic)
        matching = [each for each in self.publishers if each.topic_type == self.type_name]
        self.publisher_count, offers = len(matching), set(map(self._offer, matching))
        # While there is no publisher, be ready for the first message of either kind.
        best_effort = not offers or not all(offer.reliable for offer in offers)
        was_deaf = RELIABLE in self._subscriptions and BEST_EFFORT not in self._subscriptions
        for qos in (RELIABLE, *[BEST_EFFORT] * best_effort, *offers):
            if qos not in self._subscriptions:
                self._subscribe(qos)
        self._spare_calls = 0 if best_effort else self._spare_calls + 1
        if self._spare_calls > LINGER_CALLS and BEST_EFFORT in self._subscriptions:
            self._unsubscribe(BEST_EFFORT)
        if not self._loop.sent_ns:
            # Known by their bytes alone, copies that never came would swallow new messages.
            for qos in self._copies.keys() & {RELIABLE, BEST_EFFORT}:
                self._copies[qos].clear()
        if offers and best_effort and was_deaf and self._on_overflow:
            self._on_overflow()

    def close(self) -> None:
        for qos in list(self._subscriptions):
            self._unsubscribe(qos)

    def _offer(self, publisher: Any) -> _Qos:
        qos = publisher.qos_profile
        latched = self._past_messages and qos.durability == DurabilityPolicy.TRANSIENT_LOCAL
        return _Qos(qos.reliability != ReliabilityPolicy.BEST_EFFORT, latched)

    def _subscribe(self, qos: _Qos) -> None:
        reliable, latched = qos
        profile = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if latched else DurabilityPolicy.VOLATILE,
        )
        self._subscriptions[qos] = subscription = self._node.create_subscription(
            message_class(self.type_name),
            self._given_topic,
            partial(self._hear, qos),
            profile,
            raw=True,
            # rclpy would warn that a publisher goes unheard, when another subscription hears it.
            event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
        )
        self._copies.setdefault(qos, deque(maxlen=COPIES_AWAITED))
        if self._on_overflow:
            self._loop.on_overflow[subscription] = self._on_overflow

    def _unsubscribe(self, qos: _Qos) -> None:
        subscription = self._subscriptions.pop(qos)
        del self._copies[qos]
        self._loop.on_overflow.pop(subscription, None)
        self._node.destroy_subscription(subscription)

    def _hear(self, qos: _Qos, data: bytes) -> None:
        loop, copies = self._loop, self._copies[qos]
        if copies or len(self._copies) > 1:
            identity = (loop.sent_ns, loop.sequence) if loop.sent_ns else hash(data)
            if identity in copies:
                copies.remove(identity)
                return
            if qos.latched:
                copies.clear()  # This one may be older than those, and the newest must come last.
            for others in self._copies.values():
                if others is not copies:
                    others.append(identity)
        self._callback(data)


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
    hear: Callable[[bytes], None] = lambda _: None
    only_recorded: bool = False
    fresh_only: bool = False
    """What was latched before it listened is of no use."""


@dataclass
class Topic:
    name: str
    type: str
    keep: Keep = Keep.NOTHING
    listeners: list[Listener] = field(default_factory=list)
    subscription: RawSubscription = field(init=False)


class Inbox:
    """One subscription per topic, however many parts of the node listen to it."""

    def __init__(
        self,
        node: Any,
        loop: Loop,
        on_message: Callable[[Topic, bytes], None],
        on_overflow: Callable[[Topic], None],
    ) -> None:
        self._node, self._loop = node, loop
        self._on_message, self._on_overflow = on_message, on_overflow
        self.topics: dict[str, Topic] = {}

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
            if name in own and not listener.only_recorded:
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
                self.topics.pop(name).subscription.close()
        for name, group in wanted.items():
            topic = self.topics.get(name) or self._subscribe(Topic(name, group[0].type), group[0])
            topic.listeners, topic.keep = group, max(listener.keep for listener in group)
            self.topics[name] = topic

    def reopen(self, name: str) -> None:
        topic = self.topics[name]
        topic.subscription.close()
        self._subscribe(topic, topic.listeners[0])

    def publisher_problem(self, topic: str) -> str | None:
        heard = self.topics[self._node.resolve_topic_name(topic)].subscription
        if not heard.publishers:
            return f"nothing publishes {heard.topic}"
        if not heard.publisher_count:
            offered = heard.publishers[0].topic_type
            return f"{heard.topic} carries {offered}, but the policy says {heard.type_name}"
        return None

    def _subscribe(self, topic: Topic, first: Listener) -> Topic:
        topic.subscription = RawSubscription(
            self._node,
            self._loop,
            first.topic,
            first.type,
            partial(self._on_message, topic),
            on_overflow=partial(self._on_overflow, topic),
            # An old ground truth or detector id still holds. An old frame proves nothing.
            past_messages=first.keep is not Keep.FRAMES and not first.fresh_only,
        )
        return topic
