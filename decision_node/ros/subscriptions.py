"""Raw subscriptions that follow what their publishers offer."""

from __future__ import annotations

import importlib
from collections import deque
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from decision_node.errors import InputError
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
        self.publisher_types: list[str] = []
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
        self.publisher_types = [publisher.topic_type for publisher in self.publishers]
        offers = {self._offer(p) for p in self.publishers if p.topic_type == self.type_name}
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
