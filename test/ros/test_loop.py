"""Both loops and the raw subscription, on the real middleware."""

import time
from contextlib import closing

import pytest

pytest.importorskip("rclpy", reason='needs ROS 2: pip install ".[ros]"')

import rclpy
from std_msgs.msg import UInt32

from decision_node.ros.loop import make_loop
from decision_node.ros.subscriptions import RawSubscription

pytestmark = pytest.mark.ros


@pytest.mark.parametrize("standard", [False, True], ids=["direct", "standard"])
def test_callback_is_told_when_and_in_what_order_a_message_was_sent(ros, standard):
    node = rclpy.create_node("reader", context=ros.context, namespace=ros.namespace)
    publisher, heard = ros.publisher(UInt32, "count"), []
    with closing(make_loop(node, standard)) as loop:
        subscription = RawSubscription(
            node,
            loop,
            "count",
            "std_msgs/msg/UInt32",
            lambda _: heard.append((loop.sequence, loop.sent_ns)),
        )
        ros.until(lambda: subscription.follow_publishers() or subscription.publishers)
        ros.until(publisher.get_subscription_count)
        before_ns = time.time_ns()
        for _ in range(3):
            publisher.publish(UInt32())
        ros.until(lambda: loop.run_once(0) or len(heard) == 3)
    node.destroy_node()
    assert [each.node_name for each in subscription.publishers] == ["probe"]
    assert [sequence for sequence, _ in heard] == [1, 2, 3]
    assert all(before_ns <= sent_ns <= time.time_ns() for _, sent_ns in heard)
