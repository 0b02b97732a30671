"""Playing a scene to a node over DDS, on sim time, as fast as the node answers."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable
from contextlib import closing
from typing import Any

from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool, Float32

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.ros.loop import make_loop

PATIENCE_S = 30.0


class Player:
    """It publishes ``clock``, ``hazard`` and ``score`` in its node's namespace."""

    def __init__(self, node: Any, check: Callable[[], None]) -> None:
        """``check`` is called while waiting, and raises when there is no point in going on."""
        self._node, self._check = node, check
        self._clock = node.create_publisher(Clock, "clock", 1)
        self._hazard = node.create_publisher(Bool, "hazard", 10)
        self._score = node.create_publisher(Float32, "score", 10)
        self._answers = 0
        node.create_subscription(Bool, "decision_node/stop", self._count, 100, raw=True)

    def play(self, frames: Iterable[tuple[float, bool]], period_ns: int) -> None:
        publishers = (self._clock, self._hazard, self._score)
        with closing(make_loop(self._node)) as self._loop:
            self._until(lambda: all(each.get_subscription_count() for each in publishers))
            self._await_answer()
            clock = Clock()
            for number, (score, hazard) in enumerate(frames, start=1):
                clock.clock.sec, clock.clock.nanosec = divmod(number * period_ns, NS_PER_S)
                self._clock.publish(clock)
                self._hazard.publish(Bool(data=bool(hazard)))
                self._score.publish(Float32(data=float(score)))
                self._await_answer()

    def _count(self, _: bytes) -> None:
        self._answers += 1

    def _await_answer(self) -> None:
        heard = self._answers
        self._until(lambda: self._answers > heard)

    def _until(self, condition: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            self._check()
            if time.monotonic() > deadline_s:
                raise InputError("the node does not answer; is loopback traffic blocked?")
            self._loop.run_once(50 * NS_PER_MS)
