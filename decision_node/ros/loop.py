"""Waiting for messages and running their callbacks, on one thread.

rclpy's executor rebuilds its wait set and wraps a task around every message, which costs more
than a decision does. On the rclpy releases that have been tested, ``DirectLoop`` keeps one wait
set and takes messages itself. Everywhere else ``Loop`` uses only the public API.
"""

from __future__ import annotations

import time
from collections.abc import Callable
from functools import partial
from importlib import metadata
from typing import Any, cast

from rclpy.executors import SingleThreadedExecutor, TimeoutException
from rclpy.qos import ReliabilityPolicy

from decision_node.core.units import NS_PER_MS, NS_PER_S

TESTED_RCLPY = ("3.3.", "7.", "9.")  # Humble, Jazzy and Kilted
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
        self._queues: dict[Any, _Queue] = {}
        self._served: set[Any] = set()
        self.on_overflow: dict[Any, Callable[[], None]] = {}
        """Called when a subscription has lost messages, or may have."""
        self.sent_ns = 0
        """When the message being handled was published, by the system clock; 0 if unknown."""
        self.sequence: int | None = None
        """Its number among its publisher's messages, if the middleware and rclpy give one."""

    def run_once(self, timeout_ns: int) -> None:
        """Run what is ready, waiting at most this long for something to be."""
        self._follow_subscriptions()
        # With no time to wait, the executor serves each ready entity once and then times out.
        while entity := self._run_next(0):
            self._served.add(entity)
        served, self._served = self._served, set()
        for subscription in self._queues.keys() - served:
            self._queues[subscription].end_backlog()
        if not served and timeout_ns > 0:
            self._run_next(timeout_ns)

    def raw_publish(self, publisher: Any) -> Callable[[bytes], None]:
        """The quickest way to publish a serialised message."""
        return cast(Callable[[bytes], None], publisher.publish)

    def close(self) -> None:
        self._executor.shutdown()

    def _follow_subscriptions(self) -> None:
        self._queues = {
            each: self._queues.get(each) or self._adopt(each) for each in self._node.subscriptions
        }

    def _adopt(self, subscription: Any) -> _Queue:
        queue = _Queue(subscription, self._node, self)
        if hasattr(subscription, "CallbackType"):
            subscription.callback = queue.receive
        else:  # Humble's executor gives callbacks no message info.
            subscription.callback = partial(queue.receive, info={})
        return queue

    def _run_next(self, timeout_ns: int) -> Any:
        """Run one callback and return what it belongs to, or None if none was ready."""
        try:
            ready: Any = self._executor.wait_for_ready_callbacks(timeout_sec=timeout_ns / NS_PER_S)
        except TimeoutException:
            return None
        task, entity, _ = ready
        task()
        task.result()  # Raises what the callback raised.
        return entity or task


class DirectLoop(Loop):
    """Takes messages itself, and leaves the rare rest to the standard executor.

    Each entity in a wait set slows every wake-up, so services are polled from a set of their own.
    """

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        self._entities: tuple[list[Any], ...] = ()
        self._poll_ns = 0

    def run_once(self, timeout_ns: int) -> None:
        self._follow_entities()
        if (now_ns := time.monotonic_ns()) >= self._poll_ns:
            polled = self._polled.wait(0)
            if polled.get_ready_entities("client") or polled.get_ready_entities("service"):
                self._run_others()
                self._follow_entities()
                timeout_ns = 0
            else:
                self._poll_ns = now_ns + POLL_NS

        awaited = self._awaited.wait(min(max(timeout_ns, 0), POLL_NS))
        for index, queue in enumerate(self._queues.values()):
            if awaited.is_ready("subscription", index):
                queue.drain()
        for index, guard in enumerate(self._entities[1]):
            if awaited.is_ready("guard_condition", index):
                guard.callback()
        if self._entities[2] and awaited.get_ready_entities("timer"):
            self._run_others()

    def raw_publish(self, publisher: Any) -> Callable[[bytes], None]:
        return cast(Callable[[bytes], None], publisher.handle.publish_raw)

    def _follow_entities(self) -> None:
        node = self._node
        entities = (node._subscriptions, node._guards, node._timers, node._clients, node._services)
        if entities == self._entities:
            return
        self._entities = subscriptions, guards, timers, clients, services = tuple(
            map(list, entities)
        )
        self._awaited = _WaitSet(node, subscriptions, guards, timers, [], [])
        self._polled = _WaitSet(node, [], [], [], clients, services)
        self._follow_subscriptions()

    def _adopt(self, subscription: Any) -> _Queue:
        # The executor now passes it by. A message taken there would hide a full queue.
        subscription._executor_event = True
        return _Queue(subscription, self._node, self)

    def _run_others(self) -> None:
        while self._run_next(0):
            pass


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
    """One subscription's messages, and whether any were lost.

    The middleware does not say when a full queue drops its oldest message. So a backlog as long
    as the queue counts as a loss, unless one publisher's sequence numbers run through it unbroken.
    A gap in them is a loss by itself, except where the publisher promised only its best effort.
    """

    def __init__(self, subscription: Any, node: Any, loop: Loop) -> None:
        self._subscription, self._node, self._loop = subscription, node, loop
        self._callback = subscription.callback
        self._on_overflow = loop.on_overflow.get(subscription)
        self._depth = subscription.qos_profile.depth
        self._reliable = subscription.qos_profile.reliability == ReliabilityPolicy.RELIABLE
        self._sequence: int | None = None
        self._publishers: list[Any] = []
        self.end_backlog()

    def end_backlog(self) -> None:
        self._backlog, self._in_doubt = 0, False

    def receive(self, message: Any, info: dict[str, Any]) -> None:
        """From the executor, which shows how long a backlog was only by serving all of it."""
        self._count(info)
        self._handle(message, info)

    def drain(self) -> None:
        """A loss is reported before any message that came after it is handled."""
        subscription, held = self._subscription, []
        while item := subscription.handle.take_message(subscription.msg_type, subscription.raw):
            self._count(item[1])
            if self._backlog == 1 and not self._in_doubt:
                self._handle(*item)  # It follows no loss, so it need not wait for the count.
            else:
                held.append(item)
            if not self._backlog:
                break
        self.end_backlog()
        for item in held:
            self._handle(*item)

    def _count(self, info: dict[str, Any]) -> None:
        self._backlog += 1
        full = self._backlog >= self._depth
        if self._on_overflow and self._is_loss(info.get("publication_sequence_number"), full):
            self.end_backlog()
            self._on_overflow()
        elif full:
            self.end_backlog()

    def _is_loss(self, sequence: int | None, full: bool) -> bool:
        previous, self._sequence = self._sequence, sequence
        if sequence is None:
            self._in_doubt = True
        elif sequence - 1 != previous:
            self._in_doubt = True
            skipped = previous is not None and sequence > previous
            if self._has_same_sole_publisher() and skipped and self._reliable:
                return True
        return full and (self._in_doubt or not self._has_same_sole_publisher())

    def _has_same_sole_publisher(self) -> bool:
        """Since the last call. A message does not say whose it is, and each numbers its own."""
        found = self._node.get_publishers_info_by_topic(self._subscription.topic)
        before, self._publishers = self._publishers, [each.endpoint_gid for each in found]
        return len(before) == 1 and before == self._publishers

    def _handle(self, message: Any, info: dict[str, Any]) -> None:
        self._loop.sent_ns = info.get("source_timestamp", 0)
        self._loop.sequence = info.get("publication_sequence_number")
        self._callback(message)
