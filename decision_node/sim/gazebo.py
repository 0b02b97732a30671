"""The simulator's process: Gazebo's server, stepped one scene at a time, and the bridge.

While the detector, the node or the gate owes an answer, simulated time runs no faster than real
time. A slow or dead process therefore delays the robot as it would a real one.
"""

from __future__ import annotations

import signal
import sys
import tempfile
import time
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from geometry_msgs.msg import Twist
from gz.msgs11 import image_pb2, odometry_pb2, pose_pb2, twist_pb2
from gz.sim9 import TestFixture
from gz.transport14 import Node as GazeboNode
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.documents import read_yaml
from decision_node.ros.loop import Loop, make_loop
from decision_node.ros.runtime import declare, ros_node
from decision_node.ros.subscriptions import message_class
from decision_node.sim.environment import WORLD_FOLDER
from decision_node.sim.geometry import SCENE_NS
from decision_node.sim.synthetic import PERIOD_NS
from decision_node.sim.topics import (
    BASE_TOPIC,
    DEPTH,
    DETECTIONS_TOPIC,
    HAZARD_TOPIC,
    RELAYED_TOPIC,
    STOP_TOPIC,
)

STEPS_PER_SCENE = 5
LOCKSTEP_NS = 500 * NS_PER_MS
"""How long the hall waits for an answer. After a second, the node would call the clock faulty."""


class Bridge:
    """A stand-in for ros_gz_bridge that reads its configuration and knows only our five types.

    Whoever steps the simulator tells the time, which spares a message for each physics step.
    """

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


def _fill_pose(source: Any, message: Any) -> None:
    for part, axes in (("position", "xyz"), ("orientation", "xyzw")):
        for axis in axes:
            setattr(getattr(message.pose, part), axis, getattr(getattr(source, part), axis))


def _fill_odometry(source: Any, message: Any) -> None:
    names = {each.key: each.value[0] for each in source.header.data}
    message.header.frame_id, message.child_frame_id = names["frame_id"], names["child_frame_id"]
    _fill_pose(source.pose, message.pose)
    _copy_twist(source.twist, message.twist.twist)


def _fill_image(source: Any, message: Any) -> None:
    message.width, message.height, message.step = source.width, source.height, source.step
    message.encoding, message.data = "rgb8", array("B", source.data)


_TO_ROS: dict[str, tuple[Any, Callable[[Any, Any], None]]] = {
    "gz.msgs.Pose": (pose_pb2.Pose, _fill_pose),
    "gz.msgs.Odometry": (odometry_pb2.Odometry, _fill_odometry),
    "gz.msgs.Image": (image_pb2.Image, _fill_image),
}


class Pacer:
    """Holds the simulator back until the other processes have answered.

    While an answer is owed, simulated time runs no faster than real time. So a slow or dead process
    delays the robot exactly as it would a real one, and the gate's watchdog, which is on the steady
    clock, keeps its meaning. The only time skipped is time in which everyone would be idle.

    The hall compares zones and not hosts, so there each scene waits up to ``LOCKSTEP_NS``.
    """

    def __init__(self, node: Any, loop: Loop, hears_frames: bool, relayed: bool) -> None:
        self._loop = loop
        self._each_scene = {HAZARD_TOPIC, BASE_TOPIC, *[RELAYED_TOPIC] * relayed}
        self._owed: set[str] = set()
        self._stop = self._moving = False
        self._await(node, Bool, HAZARD_TOPIC)
        if relayed:
            self._await(node, Twist, RELAYED_TOPIC)
        node.create_subscription(Twist, BASE_TOPIC, self._on_command, DEPTH)
        if hears_frames:
            self._await(node, message_class("vision_msgs/msg/Detection2DArray"), DETECTIONS_TOPIC)
            node.create_subscription(Bool, STOP_TOPIC, self._on_stop, DEPTH)

    def expect(self, frame: bool) -> None:
        """A scene is going out: it is owed a label and a command, and a frame a decision."""
        self._owed |= self._each_scene
        if frame:
            self._owed |= {DETECTIONS_TOPIC, STOP_TOPIC}

    def wait(self, until_ns: int, may_skip: bool) -> None:
        """Serve the node until this steady time or, if it ``may_skip``, until nothing is owed."""
        while self._owed or (self._stop and self._moving) or not may_skip:
            if (left_ns := until_ns - time.monotonic_ns()) <= 0:
                break
            self._loop.run_once(left_ns)
        self._loop.run_once(0)

    def _await(self, node: Any, kind: Any, topic: str) -> None:
        node.create_subscription(kind, topic, lambda _: self._owed.discard(topic), DEPTH, raw=True)

    def _on_command(self, twist: Any) -> None:
        self._owed.discard(BASE_TOPIC)
        self._moving = bool(twist.linear.x or twist.angular.z)

    def _on_stop(self, message: Any) -> None:
        self._stop = message.data
        if DETECTIONS_TOPIC not in self._owed:
            self._owed.discard(STOP_TOPIC)


def main(arguments: Sequence[str]) -> None:
    with ros_node("gazebo", arguments) as (node, ending):
        cameras = declare(node, "cameras", False, "Render cameras, and keep to real time.")
        synthetic = declare(node, "synthetic", False, "Wait for the synthetic detector's frames.")
        relayed = declare(node, "relayed", False, "Wait for the commands that the node passes on.")
        name = declare(node, "world", "aisle", "aisle or hall.")
        world, patience_ns = _load_world(name, cameras), LOCKSTEP_NS if name == "hall" else SCENE_NS
        loop = make_loop(node)
        bridge = Bridge(node, read_yaml(WORLD_FOLDER / "bridge.yaml", "bridge configuration"))
        pacer = Pacer(node, loop, synthetic, relayed)
        time_ns = 0
        while not ending.is_set():
            due_ns = time.monotonic_ns() + patience_ns
            pacer.expect(frame=synthetic and time_ns % PERIOD_NS == 0)
            time_ns += SCENE_NS
            # The clock goes first, so that no stamp reaches the node from its future.
            bridge.tell_time(time_ns)
            bridge.wake_cameras()
            world.server().run(True, STEPS_PER_SCENE, False)
            pacer.wait(due_ns, may_skip=not cameras)
        bridge.close()
        loop.close()


def _load_world(name: str, cameras: bool) -> Any:
    """The shipped world without its own pacing and, unless cameras need it, its renderer."""
    tree = ElementTree.parse(WORLD_FOLDER / f"{name}.sdf")
    world = tree.getroot()[0]
    for factor in world.iter("real_time_factor"):
        factor.text = "0"
    for renderer in [] if cameras else world.findall("plugin[@filename='gz-sim-sensors-system']"):
        world.remove(renderer)
    with tempfile.NamedTemporaryFile(suffix=".sdf") as file:
        tree.write(Path(file.name))
        fixture = TestFixture(file.name)
        fixture.finalize()
    for number in (signal.SIGINT, signal.SIGTERM):  # Gazebo has put its own handlers over ours.
        signal.signal(number, signal.getsignal(number))
    return fixture


if __name__ == "__main__":
    main(sys.argv[1:])
