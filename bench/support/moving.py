"""A robot that drives at 1 m/s among people, for the benchmarks of the stopping path."""

from __future__ import annotations

import dataclasses
import random
import time
from collections.abc import Sequence

from geometry_msgs.msg import Twist
from nav_msgs.msg import Odometry
from rclpy.qos import DurabilityPolicy, QoSProfile
from rclpy.serialization import serialize_message
from sensor_msgs.msg import CameraInfo
from vision_msgs import msg as vision

from bench.support.driver import Driver
from decision_node.core.policy import STOPPING_PATH, Mount, Policy, Reading, Robot, Source, Tracking
from decision_node.core.units import NS_PER_MS, NS_PER_S

SPEED_MPS, HEIGHT_M, FOCAL_PX = 1.0, 0.5, 400.0
ROBOT = Robot(1.0, 0.4, 0.15, ((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3)))
ARRAYS = {"positions": vision.Detection3DArray, "boxes": vision.Detection2DArray}
_SIZE_PX, _DISTORTION = (1280, 720), [-0.02, 0.001, 0.0, 0.0, 0.0]
# A little off 50 and 20 Hz, so that these meet the frames in every phase.
_ODOMETRY_NS, _COMMAND_NS = 19_900_000, 49_700_000

Person = tuple[float, float, float]
"""Ahead and to the left of the robot, in metres, and a score."""


def policy_for(kind: str) -> Policy:
    type_name = f"vision_msgs/msg/{ARRAYS[kind].__name__}"
    reading = Reading("detections", type_name, ("person",), STOPPING_PATH)
    source = Source(reading, 0.5, tracking=Tracking(), mount=Mount((0.0, 0.0, HEIGHT_M)))
    if kind == "boxes":
        source = dataclasses.replace(source, camera_info_topic="camera_info")
    else:
        source = dataclasses.replace(source, view_deg=120)
    return Policy({"front": source}, hold_s=0, robot=ROBOT)


def bystanders(count: int, seed: int) -> list[Person]:
    """On both sides of the lane, from 1.3 m beside it and 2 to 15 m ahead, with any score."""
    rng, people = random.Random(seed), []
    for _ in range(count):
        ahead_m = rng.uniform(2, 15)
        people.append((ahead_m, rng.choice((-1, 1)) * rng.uniform(1.3, ahead_m), rng.random()))
    return people


def frame_of(kind: str, people: Sequence[Person]) -> bytes:
    message = ARRAYS[kind]()
    message.header.frame_id = "camera"
    for ahead_m, left_m, score in people:
        result = vision.ObjectHypothesisWithPose()
        result.hypothesis.class_id, result.hypothesis.score = "person", score
        found = (vision.Detection2D if kind == "boxes" else vision.Detection3D)(results=[result])
        middle = found.bbox.center.position
        if kind == "boxes":
            scale = FOCAL_PX / ahead_m
            found.bbox.size_x, found.bbox.size_y = 0.5 * scale, 1.7 * scale
            middle.x = _SIZE_PX[0] / 2 - left_m * scale
            middle.y = _SIZE_PX[1] / 2 + (HEIGHT_M - 0.85) * scale
        else:
            middle.x, middle.y = ahead_m, left_m
        message.detections.append(found)
    return bytes(serialize_message(message))


class Base:
    """Sends one node its camera info, odometry at 50 Hz and commands at 20 Hz."""

    def __init__(self, driver: Driver, name: str) -> None:
        self._driver, create = driver, driver.node.create_publisher
        self._odometry = create(Odometry, f"/{name}/odom", 10)
        self._commands = create(Twist, f"/{name}/cmd_vel_in", 10)
        self._state, self._command = Odometry(child_frame_id="base_link"), Twist()
        self._state.twist.twist.linear.x = self._command.linear.x = SPEED_MPS
        self._began_ns, self._odometry_ns, self._command_ns = time.time_ns(), 0, 0
        width, height = _SIZE_PX
        k = [FOCAL_PX, 0.0, width / 2, 0.0, FOCAL_PX, height / 2, 0.0, 0.0, 1.0]
        latched = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
        create(CameraInfo, f"/{name}/camera_info", latched).publish(
            CameraInfo(width=width, height=height, k=k, distortion_model="plumb_bob", d=_DISTORTION)
        )
        driver.node.create_subscription(Twist, f"/{name}/decision_node/cmd_vel", id, 10, raw=True)

    def connected(self) -> bool:
        return all(each.get_subscription_count() for each in (self._odometry, self._commands))

    def run_until(self, steady_ns: int) -> None:
        while (due_ns := min(self._odometry_ns, self._command_ns)) <= steady_ns:
            self._driver.idle_until(due_ns)
            sent_ns = max(due_ns, time.monotonic_ns() - NS_PER_MS)
            if due_ns == self._odometry_ns:
                self._odometry_ns = sent_ns + _ODOMETRY_NS
                now_ns, stamp = time.time_ns(), self._state.header.stamp
                stamp.sec, stamp.nanosec = divmod(now_ns, NS_PER_S)
                self._state.pose.pose.position.x = SPEED_MPS * (now_ns - self._began_ns) / NS_PER_S
                self._odometry.publish(self._state)
            else:
                self._command_ns = sent_ns + _COMMAND_NS
                self._commands.publish(self._command)
        self._driver.idle_until(steady_ns)
