import pytest
from rosbags.typesys import Stores, get_typestore

from decision_node.rollouts.journal import LABEL_TYPE
from decision_node.rollouts.latched import (
    MAX_BYTES,
    TRANSFORMS_TYPE,
    Latched,
    Publishers,
)
from decision_node.rollouts.recorder import Message

A, B, BOTH = (Publishers(frozenset(ids), (0,) * len(ids)) for ids in ("a", "b", "ab"))
STORE = get_typestore(Stores.ROS2_HUMBLE)
TEXT = "std_msgs/msg/String"


def transforms(*children, stamp_s=0, little_endian=True):
    def make(name, *values):
        return STORE.types[name.replace("/", "/msg/")](*values)

    header = make("std_msgs/Header", make("builtin_interfaces/Time", stamp_s, 0), "base_link")
    place = make(
        "geometry_msgs/Transform",
        make("geometry_msgs/Vector3", 1, 2, 3),
        make("geometry_msgs/Quaternion", 0, 0, 0, 1),
    )
    each = [make("geometry_msgs/TransformStamped", header, child, place) for child in children]
    message = make("tf2_msgs/TFMessage", each)
    return bytes(STORE.serialize_cdr(message, TRANSFORMS_TYPE, little_endian=little_endian))


def after(type_name, publishers, sent):
    latched = Latched()
    for time_ns, data in enumerate(sent):
        latched.hear(Message("/topic", time_ns, data), type_name, publishers)
    return latched


def carried(latched):
    return [message.data for message in latched.opening(10**6, 100)]


@pytest.mark.parametrize("little_endian", [True, False])
def test_every_static_transform_is_kept_however_often_another_is_sent_again(little_endian):
    def sent(*children, **options):
        return transforms(*children, little_endian=little_endian, **options)

    body = sent("a", "wheel", "lidar_link", "imu")
    repeated = [sent("camera", "optical", stamp_s=second) for second in range(2000)]
    latched = after(TRANSFORMS_TYPE, A, [sent("imu"), body, *repeated, sent("wheel")])
    latched.follow("/topic", Publishers())
    latched.jump(5, reset=True)
    assert carried(latched) == [body, repeated[-1], sent("wheel")]


def test_an_unreadable_transform_displaces_none():
    sent = [transforms("imu"), transforms("imu")[:20], b"\0\1\0\0\xff\xff\xff\xff"]
    assert carried(after(TRANSFORMS_TYPE, A, sent))[0] == sent[0]


@pytest.mark.parametrize(
    ("publishers", "expected"),
    [
        (A, [b"2"]),
        (A._replace(latched_depths=(2,)), [b"3", b"2"]),
        (BOTH, [b"1", b"3", b"2"]),
        (A._replace(latched_depths=()), []),
    ],
)
def test_a_latched_topic_keeps_what_its_publishers_would_serve(publishers, expected):
    latched = after(TEXT, publishers, [b"1", b"2", b"3", *[b"2"] * 50])
    assert carried(latched) == expected
    latched.follow("/topic", Publishers())
    assert carried(latched) == []


def test_large_latched_messages_do_not_pile_up():
    maps = [bytes([index]) * (MAX_BYTES + 1) for index in range(3)]
    assert carried(after(TEXT, BOTH, maps)) == maps[-1:]


@pytest.mark.parametrize(("start_ns", "dated_ns"), [(1000, 900), (50, 1), (1, 0)])
def test_ground_truth_leads_the_start_by_no_more_than_it_has_held(start_ns, dated_ns):
    latched = after(LABEL_TYPE, A, [b"no", b"yes", b"yes"])
    assert latched.opening(start_ns, 100) == (Message("/topic", dated_ns, b"yes"),)


@pytest.mark.parametrize(
    ("then", "now", "holds"),
    [(A, A, True), (A, BOTH, True), (A, B, False), (BOTH, B, False), (A, Publishers(), False)],
)
def test_ground_truth_ends_with_any_publisher_that_may_have_sent_it(then, now, holds):
    latched = after(LABEL_TYPE, then, [b"yes", b"yes"])
    latched.follow("/topic", now)
    assert carried(latched) == [b"yes"] * holds
