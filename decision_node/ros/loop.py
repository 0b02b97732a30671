"""Waiting for messages and running their callbacks, on one thread.

rclpy's executor rebuilds its wait set and wraps a task around every message, which costs more
than a decision does. On the rclpy releases that the tests cover, ``DirectLoop`` keeps one wait
set and takes messages itself. Everywhere else, Humble included, ``Loop`` uses only the public API.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from importlib import metadata
from typing import Any

from rclpy.executors import SingleThreadedExecutor, TimeoutException

from decision_node.core.units import NS_PER_S

TESTED_RCLPY = ("7.", "9.")  # Jazzy and Kilted


def make_loop(node: Any, standard: bool = False) -> Loop:
    try:
        tested = metadata.version("rclpy").startswith(TESTED_RCLPY)
    except metadata.PackageNotFoundError:
        tested = False
    return DirectLoop(node) if tested and not standard else Loop(node)


class Loop:
    """Serves a node's subscriptions, services, timers and guard conditions."""

    def __init__(self, node: Any) -> None:
        self._node = node
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        self._taken_since_idle: Counter[Any] = Counter()
        self.on_overflow: dict[Any, Callable[[], None]] = {}
        """Called when a subscription's queue was full, so that messages may have been lost."""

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
    """Takes messages itself, and leaves the rare rest to the standard executor."""

    def __init__(self, node: Any) -> None:
        super().__init__(node)
        self._wait_set: Any = None
        self._entities: tuple[list[Any], ...] = ()
        self._handles: list[tuple[Callable[[Any], int], Any]] = []

    def run_once(self, timeout_ns: int) -> None:
        node = self._node
        entities = (node._subscriptions, node._guards, node._timers, node._clients, node._services)
        if entities != self._entities:
            self._rebuild(entities)
        wait_set = self._wait_set
        wait_set.clear_entities()
        for add, handle in self._handles:
            add(handle)
        wait_set.wait(max(timeout_ns, 0))

        subscriptions, guards, *_ = self._entities
        for index, subscription in enumerate(subscriptions):
            if wait_set.is_ready("subscription", index):
                self._drain(subscription)
        for index, guard in enumerate(guards):
            if wait_set.is_ready("guard_condition", index):
                guard.callback()
        if any(map(wait_set.get_ready_entities, ("timer", "client", "service"))):
            self._run_standard(0)

    def close(self) -> None:
        self._wait_set, self._entities, self._handles = None, (), []
        super().close()

    def _rebuild(self, entities: tuple[list[Any], ...]) -> None:
        from rclpy.impl.implementation_singleton import rclpy_implementation

        self._entities = tuple(map(list, entities))
        wait_set = rclpy_implementation.WaitSet(*map(len, entities), 0, self._node.context.handle)
        kinds = ("subscription", "guard_condition", "timer", "client", "service")
        self._wait_set = wait_set
        self._handles = [
            (getattr(wait_set, f"add_{kind}"), entity.handle)
            for kind, group in zip(kinds, entities, strict=True)
            for entity in group
        ]

    def _drain(self, subscription: Any) -> None:
        """Empty the queue before any callback runs, so that an overflow is known first."""
        if subscription not in self._node._subscriptions:  # An earlier callback destroyed it.
            return
        take, depth = subscription.handle.take_message, subscription.qos_profile.depth
        taken: list[Any] = []
        while len(taken) < depth and (item := take(subscription.msg_type, subscription.raw)):
            taken.append(item)
        if len(taken) == depth and subscription in self.on_overflow:
            self.on_overflow[subscription]()
        callback = subscription.callback
        with_info = subscription._callback_type is subscription.CallbackType.WithMessageInfo
        for message, info in taken:
            if with_info:
                callback(message, info)
            else:
                callback(message)
