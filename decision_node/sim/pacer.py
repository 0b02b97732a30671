"""Holds the simulator back until the other processes have answered.

While an answer is owed, simulated time runs no faster than real time. So a slow or dead process
delays the robot exactly as it would a real one, and the gate's watchdog, which is on the steady
clock, keeps its meaning. The only time skipped is time in which everyone would be idle.
"""

from __future__ import annotations

import time
from typing import Any

from geometry_msgs.msg import Twist
from std_msgs.msg import Bool

from decision_node.ros.loop import Loop
from decision_node.ros.subscriptions import message_class
from decision_node.sim.topics import (
    BASE_TOPIC,
    DEPTH,
    DETECTIONS_TOPIC,
    HAZARD_TOPIC,
    STOP_TOPIC,
)


class Pacer:
    def __init__(self, node: Any, loop: Loop, hears_frames: bool) -> None:
        self._loop = loop
        self._owed: set[str] = set()
        self._stop = self._moving = False
        node.create_subscription(Bool, HAZARD_TOPIC, self._on_hazard, DEPTH, raw=True)
        node.create_subscription(Twist, BASE_TOPIC, self._on_command, DEPTH)
        if hears_frames:
            kind = message_class("vision_msgs/msg/Detection2DArray")
            node.create_subscription(kind, DETECTIONS_TOPIC, self._on_frame, DEPTH, raw=True)
            node.create_subscription(Bool, STOP_TOPIC, self._on_stop, DEPTH)

    def expect(self, frame: bool) -> None:
        """A scene is going out: it is owed a label and a command, and a frame a decision."""
        self._owed |= {HAZARD_TOPIC, BASE_TOPIC}
        if frame:
            self._owed |= {DETECTIONS_TOPIC, STOP_TOPIC}

    def wait(self, until_ns: int, may_skip: bool) -> None:
        """Serve the node until this steady time or, if it ``may_skip``, until nothing is owed."""
        while self._owed or (self._stop and self._moving) or not may_skip:
            if (left_ns := until_ns - time.monotonic_ns()) <= 0:
                break
            self._loop.run_once(left_ns)
        self._loop.run_once(0)

    def _on_hazard(self, _: bytes) -> None:
        self._owed.discard(HAZARD_TOPIC)

    def _on_command(self, twist: Any) -> None:
        self._owed.discard(BASE_TOPIC)
        self._moving = bool(twist.linear.x or twist.angular.z)

    def _on_frame(self, _: bytes) -> None:
        self._owed.discard(DETECTIONS_TOPIC)

    def _on_stop(self, message: Any) -> None:
        self._stop = message.data
        if DETECTIONS_TOPIC not in self._owed:
            self._owed.discard(STOP_TOPIC)
