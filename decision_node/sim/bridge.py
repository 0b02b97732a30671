"""A stand-in for ros_gz_bridge that reads its configuration and knows only our five types."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any

from gz.msgs11 import image_pb2, odometry_pb2, pose_pb2, twist_pb2
from gz.transport14 import Node as GazeboNode
from rosgraph_msgs.msg import Clock

from decision_node.core.units import NS_PER_S
from decision_node.ros.subscriptions import message_class
from decision_node.sim.topics import DEPTH


class Bridge:
    """Whoever steps the simulator tells the time, which spares a message for each physics step."""

    def __init__(self, node: Any, entries: Iterable[Mapping[str, Any]]) -> None:
        self._node = node
        self._gazebo = GazeboNode()
        self._clock = node.create_publisher(Clock, "/clock", DEPTH)
        self._lazy: list[tuple[Any, Callable[[], None]]] = []
        for entry in entries:
            kind = message_class(entry["ros_type_name"])
            if entry["direction"] == "ROS_TO_GZ":
                publisher = self._gazebo.advertise(entry["gz_topic_name"], twist_pb2.Twist)
                callback = partial(_forward_twist, publisher)
                node.create_subscription(kind, entry["ros_topic_name"], callback, DEPTH)
            elif kind is not Clock:
                self._bridge_to_ros(entry, kind)

    def tell_time(self, time_ns: int) -> None:
        message = Clock()
        message.clock.sec, message.clock.nanosec = divmod(time_ns, NS_PER_S)
        self._clock.publish(message)

    def wake_cameras(self) -> None:
        """Subscribe to each camera that has gained a listener. Gazebo renders no other."""
        for lazy in [lazy for lazy in self._lazy if lazy[0].get_subscription_count()]:
            self._lazy.remove(lazy)
            lazy[1]()

    def close(self) -> None:
        for topic in self._gazebo.subscribed_topics():
            self._gazebo.unsubscribe(topic)

    def _bridge_to_ros(self, entry: Mapping[str, Any], kind: Any) -> None:
        gazebo_kind, fill = _TO_ROS[entry["gz_type_name"]]
        publisher = self._node.create_publisher(kind, entry["ros_topic_name"], DEPTH)

        def forward(source: Any) -> None:
            message = kind()
            stamp = message.header.stamp
            stamp.sec, stamp.nanosec = source.header.stamp.sec, source.header.stamp.nsec
            fill(source, message)
            publisher.publish(message)

        subscribe = partial(self._gazebo.subscribe, gazebo_kind, entry["gz_topic_name"], forward)
        if entry.get("lazy"):
            self._lazy.append((publisher, subscribe))
        else:
            subscribe()


def _forward_twist(publisher: Any, source: Any) -> None:
    twist = twist_pb2.Twist()
    _copy_twist(source, twist)
    publisher.publish(twist)


def _copy_twist(source: Any, target: Any) -> None:
    target.linear.x, target.linear.y = source.linear.x, source.linear.y
    target.angular.z = source.angular.z


def _copy_pose(source: Any, target: Any) -> None:
    for part, axes in (("position", "xyz"), ("orientation", "xyzw")):
        for axis in axes:
            setattr(getattr(target, part), axis, getattr(getattr(source, part), axis))


def _fill_pose(source: Any, message: Any) -> None:
    _copy_pose(source, message.pose)


def _fill_odometry(source: Any, message: Any) -> None:
    _copy_pose(source.pose, message.pose.pose)
    _copy_twist(source.twist, message.twist.twist)


def _fill_image(source: Any, message: Any) -> None:
    message.width, message.height, message.step = source.width, source.height, source.step
    message.encoding, message.data = "rgb8", array("B", source.data)


_TO_ROS: dict[str, tuple[Any, Callable[[Any, Any], None]]] = {
    "gz.msgs.Pose": (pose_pb2.Pose, _fill_pose),
    "gz.msgs.Odometry": (odometry_pb2.Odometry, _fill_odometry),
    "gz.msgs.Image": (image_pb2.Image, _fill_image),
}
