"""Both loops and the raw subscription, on the real middleware."""

import dataclasses
import struct
import time

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

import rclpy
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy
from std_msgs.msg import UInt32
from std_srvs.srv import Trigger
from vision_msgs.msg import Detection2DArray

from decision_node.ros.loop import DirectLoop, make_loop
from decision_node.ros.subscriptions import LINGER_CALLS, QUEUE_DEPTH, RawSubscription
from test.support import messages
from test.support.robot import POLICY, Robot
from test.support.waiting import until

pytestmark = pytest.mark.ros

RELIABLE = QoSProfile(depth=100)
BEST_EFFORT = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
LATCHED = QoSProfile(depth=100, durability=DurabilityPolicy.TRANSIENT_LOCAL)
LOSS = "loss"


class Reader:
    """A node in the test's process whose loop turns only when told to."""

    def __init__(self, ros, standard):
        self.ros = ros
        self.node = rclpy.create_node("reader", context=ros.context, namespace=ros.namespace)
        self.loop = make_loop(self.node, standard)
        self.heard, self.infos = [], []

    def subscribe(self, **options):
        self.subscription = RawSubscription(
            self.node,
            self.loop,
            "count",
            "std_msgs/msg/UInt32",
            self._hear,
            on_overflow=lambda: self.heard.append(LOSS),
            **options,
        )

    def publisher(self, qos=RELIABLE):
        before = self.node.count_publishers("count")
        publisher = self.ros.publisher(UInt32, "count", qos)
        until(lambda: self.node.count_publishers("count") > before)
        return publisher

    def remove(self, publisher):
        before = self.node.count_publishers("count")
        self.ros.node.destroy_publisher(publisher)
        until(lambda: self.node.count_publishers("count") < before)

    def connect(self, qos=RELIABLE):
        """Subscribe to a publisher, and hear its first message."""
        publisher = self.publisher(qos)
        self.subscribe()
        until(lambda: send(publisher, 0) or self.loop.run_once(10**7) or self.heard)
        self.read()
        return publisher

    def follow(self):
        """For long enough that a spare subscription closes."""
        for _ in range(LINGER_CALLS + 1):
            self.subscription.follow_publishers()

    def read(self):
        """Everything that waits. Within one process, publishing delivers at once."""
        for _ in range(2 * QUEUE_DEPTH):
            self.loop.run_once(0)
        heard, self.heard = self.heard, []
        return heard

    def needs_numbers(self):
        if self.loop.sequence is None:
            pytest.skip("this rclpy or middleware gives no sequence numbers")

    def _hear(self, data):
        self.heard.append(struct.unpack_from("<I", data, 4)[0])
        self.infos.append((self.loop.sent_ns, self.loop.sequence))


def send(publisher, *values):
    for value in values:
        publisher.publish(UInt32(data=value))


@pytest.fixture(params=[False, True], ids=["direct", "standard"])
def reader(ros, request):
    reader = Reader(ros, request.param)
    assert isinstance(reader.loop, DirectLoop) != request.param
    yield reader
    reader.loop.close()
    reader.node.destroy_node()


def test_callback_is_told_when_and_in_what_order_a_message_was_sent(reader):
    publisher = reader.connect()
    reader.needs_numbers()
    first, before_ns = reader.loop.sequence + 1, time.time_ns()
    send(publisher, 1, 2, 3)
    assert reader.read() == [1, 2, 3]
    assert [sequence - first for _, sequence in reader.infos[-3:]] == [0, 1, 2]
    assert all(before_ns <= sent_ns <= time.time_ns() for sent_ns, _ in reader.infos[-3:])
    assert [each.node_name for each in reader.subscription.publishers] == ["probe"]


def test_busy_topic_is_no_loss_on_a_quiet_one(reader, ros):
    publisher, busy = reader.connect(), ros.publisher(UInt32, "busy")
    reader.node.create_subscription(UInt32, "busy", lambda _: send(busy, 0), 10)
    send(busy, 0, 0)
    for value in range(2 * QUEUE_DEPTH):
        send(publisher, value)
        for _ in range(3):
            reader.loop.run_once(0)
    assert reader.read() == list(range(2 * QUEUE_DEPTH))


@pytest.mark.parametrize("qos", [RELIABLE, BEST_EFFORT], ids=["reliable", "best_effort"])
def test_one_message_too_many_is_a_loss_and_one_under_full_is_not(reader, qos):
    publisher = reader.connect(qos)
    send(publisher, *range(QUEUE_DEPTH - 1))
    assert reader.read() == list(range(QUEUE_DEPTH - 1))
    send(publisher, *range(QUEUE_DEPTH + 1))
    heard = reader.read()
    if isinstance(reader.loop, DirectLoop):
        assert heard[0] == LOSS
    heard.remove(LOSS)
    assert heard == list(range(1, QUEUE_DEPTH + 1))


def test_queue_that_is_exactly_full_has_lost_nothing(reader):
    publisher = reader.connect()
    reader.needs_numbers()
    send(publisher, *range(QUEUE_DEPTH))
    assert reader.read() == list(range(QUEUE_DEPTH))


def test_unbroken_numbers_do_not_hide_the_loss_of_another_publishers_message(reader):
    publisher = reader.connect()
    send(reader.publisher(), 999)
    send(publisher, *range(QUEUE_DEPTH))
    heard = reader.read()
    assert 999 not in heard
    assert LOSS in heard


@pytest.mark.parametrize("qos", [RELIABLE, BEST_EFFORT], ids=["reliable", "best_effort"])
def test_gap_in_the_numbers_is_a_loss_if_the_publisher_is_reliable(reader, qos):
    publisher = reader.connect(qos)
    reader.needs_numbers()
    send(publisher, 1)
    for subscription in reader.node.subscriptions:  # Lose it behind the loop's back.
        subscription.handle.take_message(UInt32, True)
    send(publisher, 2)
    assert reader.read() == ([LOSS, 2] if qos is RELIABLE else [2])


def test_second_publisher_is_no_gap(reader):
    other = reader.publisher()
    send(other, *range(50))
    publisher = reader.connect()
    for value in range(3):
        send(publisher, value)
        send(other, value + 10)
        assert sorted(reader.read()) == [value, value + 10]
    send(publisher, 3)
    assert reader.read() == [3]
    reader.remove(publisher)
    send(other, 13)
    assert reader.read() == [13]


def test_service_call_neither_hides_a_loss_nor_invents_one(reader, ros):
    publisher = reader.connect()
    reader.node.create_service(Trigger, "poke", lambda _, response: response)
    client = ros.node.create_client(Trigger, "poke")
    until(client.service_is_ready)

    def read_with_a_call():
        answer = client.call_async(Trigger.Request())
        time.sleep(0.06)  # So that the loop's next turn looks for calls.
        ros.until(lambda: reader.loop.run_once(0) or answer.done())
        return reader.read()

    send(publisher, *range(QUEUE_DEPTH + 1))
    assert LOSS in read_with_a_call()
    send(publisher, 1, 2)
    assert read_with_a_call() == [1, 2]


@pytest.mark.parametrize("qos", [RELIABLE, BEST_EFFORT], ids=["reliable", "best_effort"])
def test_detector_that_starts_or_restarts_is_heard_from_its_first_message(reader, qos):
    reader.subscribe()
    for _ in range(2):
        publisher = reader.publisher(qos)
        send(publisher, 7, 7, 8)
        reader.follow()
        send(publisher, 8)
        assert reader.read() == [7, 7, 8, 8]
        assert reader.node.count_subscribers("count") == (1 if qos is RELIABLE else 2)
        reader.remove(publisher)
        reader.follow()


def test_best_effort_publisher_that_went_unheard_is_a_loss_and_its_leaving_is_not(reader):
    reliable, late = reader.connect(), reader.publisher(BEST_EFFORT)
    send(late, 1)
    send(reliable, 2)
    reader.follow()
    assert reader.read() == [LOSS, 2]
    send(late, 3)
    send(reliable, 4, 4)
    assert sorted(reader.read()) == [3, 4, 4]
    send(late, 5)
    reader.remove(late)
    reader.subscription.follow_publishers()
    assert reader.read() == [5]
    send(reliable, 5)
    reader.follow()
    assert reader.read() == [5]


def test_stored_value_is_heard_once_while_volatile_publishers_come_and_go(reader):
    latched, volatile = reader.publisher(LATCHED), reader.publisher()
    send(latched, 1)
    reader.subscribe(past_messages=True)
    until(lambda: reader.loop.run_once(0) or reader.heard)
    assert reader.read() == [1]
    reader.follow()
    send(volatile, 1)
    assert reader.read() == [1]
    reader.remove(volatile)
    reader.follow()
    send(latched, 2)
    assert reader.read() == [2]
    volatile = reader.publisher()
    send(volatile, 3)
    reader.follow()
    assert reader.read() == [3]


def test_latched_message_that_was_heard_live_is_not_handed_over_again(reader):
    reader.subscribe(past_messages=True)
    latched = reader.publisher(LATCHED)
    send(latched, 1)
    assert reader.read() == [1]
    reader.follow()
    send(latched, 2)
    assert reader.read() == [2]


def test_stored_history_does_not_replace_a_newer_value(reader):
    latched = reader.publisher(LATCHED)
    send(latched, 1)
    reader.subscribe(past_messages=True)
    send(latched, 2)
    until(lambda: reader.loop.run_once(0) or 1 in reader.heard)
    assert reader.read()[-1] == 2


def test_hazard_from_a_best_effort_detector_that_joins_halts_the_robot(ros):
    robot = Robot(ros, dataclasses.replace(POLICY, hold_s=1.0), gate=True)
    robot.drives()
    ros.until(lambda: robot.detector.get_subscription_count() == 1, "one subscription")
    late = ros.publisher(Detection2DArray, "detections", BEST_EFFORT)
    late.publish(messages.detections(robot.now_ns(), [0.9]))
    robot.halts(commands=10)
    assert {"hazard", "overload"} & {decision["reason"] for decision in robot.decisions}
    robot.drives()
