"""Waiting for messages and running their callbacks, on one thread.

rclpy's executor rebuilds its wait set and wraps a task around every message, which costs more
than a decision does. On the rclpy releases that the tests cover, ``DirectLoop`` keeps one wait
set and takes messages itself. Everywhere else, Humble included, ``Loop`` uses only the public API.
"""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.subscription import Subscription

from decision_node.core.units import NS_PER_MS, NS_PER_S

TESTED_RCLPY = ("7.", "9.")  # Jazzy and Kilted
POLL_NS = 50 * NS_PER_MS


def make_loop(node: Any, standard: bool = False) -> Loop:
    try:
        tested = metadata.version("rclpy").startswith(TESTED_RCLPY)
    except metadata.PackageNotFoundError:
        tested = False
    return DirectLoop(node) if tested and not standard else Loop(node)


class Loop:
    """Serves a node's subscriptions, services, timers and guard conditions.

    A subscription's callback takes the message alone, and must not destroy a subscription.
    """

    def __init__(self, node: Any) -> None:
        self._node = node
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._taken_since_idle: Counter[Any] = Counter()
        self.on_overflow: dict[Any, Callable[[], None]] = {}
        """Called when a subscription's queue was full, so that messages may have been lost."""
        self.sent_ns = 0
        """When the message being handled was published, by the system clock; 0 if unknown."""
        self.sequence: int | None = None
        """Its number among its publisher's messages, if the middleware and rclpy give one."""

    def informed(self, callback: Callable[[Any], None]) -> Callable[..., None]:
        """A subscription's callback that sets ``sent_ns`` and ``sequence`` first, where it can."""
        if not hasattr(Subscription, "CallbackType"):  # Humble gives callbacks no message info.
            return callback
        return lambda message, info: self._handle(callback, message, info)

    def _handle(self, callback: Callable[[Any], None], message: Any, info: dict[str, Any]) -> None:
        self.sent_ns = info["source_timestamp"]
        self.sequence = info.get("publication_sequence_number")
        callback(message)

    def run_once(self, timeout_ns: int) -> None:
        """Run what is ready, waiting at most this long for something to be."""
        # The first look may only finish the executor's previous round; the second is fresh.
        if not (self._run_standard(0) or self._run_standard(0)):
            self._taken_since_idle.clear()
            self._run_standard(max(timeout_ns, 0) / NS_PER_S)

    def close(self) -> None:
        self._executor.shutdown()

    def _run_standard(self, timeout_s: float) -> bool:
        try:
            ready: Any = self._executor.wait_for_ready_callbacks(timeout_sec=timeout_s)
        except TimeoutException:
            return False
        task, entity, _ = ready
        if entity in self.on_overflow:
            self._taken_since_idle[entity] += 1
            if self._taken_since_idle[entity] >= entity.qos_profile.depth:
                del self._taken_since_idle[entity]
                self.on_overflow[entity]()
        task()
        task.result()  # Raises what the callback raised.
        return True


class DirectLoop(Loop):
    """Takes messages itself, and leaves the rare rest to the standard executor.

    Each entity in a wait set slows every wake-up, so services are polled from a set of their own.
    """

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        self._entities: tuple[list[Any], ...] = ()
        self._queues: list[_Queue] = []
        self._poll_ns = 0

    def informed(self, callback: Callable[[Any], None]) -> Callable[..., None]:
        return callback

    def run_once(self, timeout_ns: int) -> None:
        node = self._node
        entities = (node._subscriptions, node._guards, node._timers, node._clients, node._services)
        if entities != self._entities:
            self._rebuild(entities)
        if (now_ns := time.monotonic_ns()) >= self._poll_ns:
            polled = self._polled.wait(0)
            if polled.get_ready_entities("client") or polled.get_ready_entities("service"):
                self._run_standard(0)
                return
            self._poll_ns = now_ns + POLL_NS

        awaited = self._awaited.wait(min(max(timeout_ns, 0), POLL_NS))
        for index, queue in enumerate(self._queues):
            if awaited.is_ready("subscription", index):
                queue.drain()
        for index, guard in enumerate(self._entities[1]):
            if awaited.is_ready("guard_condition", index):
                guard.callback()
        if self._entities[2] and awaited.get_ready_entities("timer"):
            self._run_standard(0)

    def _rebuild(self, entities: tuple[list[Any], ...]) -> None:
        self._entities = subscriptions, guards, timers, clients, services = tuple(
            map(list, entities)
        )
        self._awaited = _WaitSet(self._node, subscriptions, guards, timers, [], [])
        self._polled = _WaitSet(self._node, [], [], [], clients, services)
        self._queues = [_Queue(each, self) for each in subscriptions]


class _WaitSet:
    def __init__(self, node: Any, *groups: list[Any]) -> None:
        from rclpy.impl.implementation_singleton import rclpy_implementation

        self._set: Any = rclpy_implementation.WaitSet(*map(len, groups), 0, node.context.handle)
        kinds = ("subscription", "guard_condition", "timer", "client", "service")
        self._members = [
            (getattr(self._set, f"add_{kind}"), entity.handle)
            for kind, group in zip(kinds, groups, strict=True)
            for entity in group
        ]

    def wait(self, timeout_ns: int) -> Any:
        if not self._members:  # rcl refuses to wait for nothing.
            time.sleep(timeout_ns / NS_PER_S)
            return self._set
        self._set.clear_entities()
        for add, handle in self._members:
            add(handle)
        self._set.wait(timeout_ns)
        return self._set


class _Queue:
    """One subscription's waiting messages."""

    def __init__(self, subscription: Any, loop: Loop) -> None:
        self._take = partial(
            subscription.handle.take_message, subscription.msg_type, subscription.raw
        )
        self._loop, self._callback = loop, subscription.callback
        self._on_overflow = loop.on_overflow.get(subscription)
        self._depth = subscription.qos_profile.depth
        self._sequence = -1

    def drain(self) -> None:
        """An overflow is reported before any message that came after the loss is handled."""
        if not (first := self._take()):
            return
        taken, handled = [first], 0
        # The next in its publisher's order follows no loss, so it need not wait for the count.
        if first[1]["publication_sequence_number"] == self._sequence + 1:
            self._handle(*first)
            handled = 1
        while len(taken) < self._depth and (item := self._take()):
            taken.append(item)
        self._sequence = taken[-1][1]["publication_sequence_number"] or -1
        if len(taken) == self._depth and self._on_overflow:
            self._on_overflow()
        for item in taken[handled:]:
            self._handle(*item)

    def _handle(self, message: Any, info: dict[str, Any]) -> None:
        self._loop._handle(self._callback, message, info)
