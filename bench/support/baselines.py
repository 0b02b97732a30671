"""The nodes that ours is measured against. Arguments: usual or floor, a namespace and a type."""

from __future__ import annotations

import sys
from contextlib import suppress
from itertools import cycle
from typing import Any

import rclpy
from rclpy.executors import ExternalShutdownException
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.serialization import serialize_message
from std_msgs.msg import Bool
from vision_msgs import msg as vision


def usual(node: Any, stop: Any, array: Any) -> None:
    """What most robots run: a typed subscription, and a comparison with 0.5."""

    def decide(message: Any) -> None:
        hypotheses = (result.hypothesis for each in message.detections for result in each.results)
        stop.publish(Bool(data=any(h.class_id == "person" and h.score >= 0.5 for h in hypotheses)))

    node.create_subscription(array, "detections", decide, 10)
    rclpy.spin(node)


def floor(node: Any, stop: Any, array: Any) -> None:
    """The least that Python can do: a bare wait set, no decoding, and answers made in advance."""
    subscription = node.create_subscription(array, "detections", print, 10, raw=True)
    handle, answers = (
        subscription.handle,
        cycle(serialize_message(Bool(data=b)) for b in (True, False)),
    )
    wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)
    while node.context.ok():
        wait_set.clear_entities()
        wait_set.add_subscription(handle)
        wait_set.wait(10**9)
        if handle.take_message(array, True):
            stop.publish(next(answers))


if __name__ == "__main__":
    kind, namespace, type_name = sys.argv[1:]
    rclpy.init()
    baseline = rclpy.create_node("decision_node", namespace=namespace)
    with suppress(KeyboardInterrupt, ExternalShutdownException):
        {"usual": usual, "floor": floor}[kind](
            baseline, baseline.create_publisher(Bool, "~/stop", 10), getattr(vision, type_name)
        )
