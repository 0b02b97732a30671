"""Raw subscriptions that follow what their publishers offer."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from decision_node.errors import InputError
from decision_node.ros.loop import Loop

QUEUE_DEPTH = 32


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
    """Reliable while every publisher is, and best effort while one is not.

    Best effort connects to any publisher but loses most large messages; reliable loses none but
    hears nothing from a best-effort publisher. Call ``follow_publishers`` now and then.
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
        self._callback, self._on_overflow = loop.informed(callback), on_overflow
        self._depth, self._past_messages = depth, past_messages
        self._subscription: Any = None
        self._offer: tuple[bool, bool] | None = None
        self.follow_publishers()

    def follow_publishers(self) -> None:
        self.publishers = publishers = self._node.get_publishers_info_by_topic(self._given_topic)
        self.publisher_types = [publisher.topic_type for publisher in publishers]
        offers = [p.qos_profile for p in publishers if p.topic_type == self.type_name]
        if not offers and self._subscription:
            return
        reliable = all(offer.reliability != ReliabilityPolicy.BEST_EFFORT for offer in offers)
        kept = {offer.durability for offer in offers} == {DurabilityPolicy.TRANSIENT_LOCAL}
        offer = (reliable, kept and self._past_messages)
        if offer != self._offer:
            self._subscribe(*offer)
            self._offer = offer

    def close(self) -> None:
        if self._subscription:
            self._loop.on_overflow.pop(self._subscription, None)
            self._node.destroy_subscription(self._subscription)
            self._subscription = None

    def _subscribe(self, reliable: bool, kept: bool) -> None:
        self.close()
        qos = QoSProfile(
            depth=self._depth,
            reliability=ReliabilityPolicy.RELIABLE if reliable else ReliabilityPolicy.BEST_EFFORT,
            durability=DurabilityPolicy.TRANSIENT_LOCAL if kept else DurabilityPolicy.VOLATILE,
        )
        self._subscription = self._node.create_subscription(
            message_class(self.type_name), self._given_topic, self._callback, qos, raw=True
        )
        if self._on_overflow:
            self._loop.on_overflow[self._subscription] = self._on_overflow
