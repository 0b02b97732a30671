"""What a stopping path needs of a bag beside detections: odometry, commands, transforms, lenses.

It is kept as it was read, so one reading serves every footprint, mount and tracker.
"""

from __future__ import annotations

import math
from array import array
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.core.gate import Velocity
from decision_node.core.policy import CAMERA_INFO, Policy
from decision_node.data.alignment import Alignment
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import Bag
from decision_node.data.streams import Numbering, Values
from decision_node.errors import InputError
from decision_node.messages import context
from decision_node.messages.context import ODOMETRY_TYPE, STAMPED_TWIST_TYPE, TWIST_TYPE
from decision_node.messages.walk import InvalidMessage
from decision_node.recording import Commands, Floats, Ints, Odometry
from decision_node.scene.locator import FLOOR_FRAME, CameraInfo, RawOdometry
from decision_node.scene.transforms import Link

_TRAVEL_FIELDS = {
    "header.stamp": "q",
    **{f"pose.pose.orientation.{part}": "d" for part in "xyzw"},
    **{f"pose.pose.position.{axis}": "d" for axis in "xy"},
    **{f"twist.twist.{part}": "d" for part in ("linear.x", "linear.y", "angular.z")},
}
_TRANSFORM_TYPES = (context.TRANSFORMS_TYPE, "tf/msg/tfMessage")
_ODOMETRY_NUMBERS, _LINK_NUMBERS = 13, 7


@dataclass(frozen=True)
class RobotRequest:
    """What extraction needs to know of a policy's robot; not its outline, brakes or mounts."""

    odometry_topic: str
    command_topic: str
    frame: str
    camera_topics: tuple[str, ...]
    has_path: bool

    @classmethod
    def of(cls, policy: Policy) -> RobotRequest | None:
        if not (robot := policy.robot):
            return None
        cameras = {s.camera_info_topic for s in policy.sources.values() if s.camera_info_topic}
        topics = robot.odometry_topic, robot.command_topic
        return cls(*topics, robot.frame, tuple(sorted(cameras)), policy.follows_robot)


@dataclass(frozen=True)
class Poses:
    """Odometry messages or transforms, in order of log time. Each places a child in a parent."""

    time_ns: Ints
    stamp_ns: Ints
    """In ROS time."""
    parent: NDArray[np.uint16]
    """An index into ``names``, like the next."""
    child: NDArray[np.uint16]
    numbers: Floats
    """Row after row, because the cache keeps flat arrays."""
    names: tuple[str, ...]

    def odometry(self) -> Iterator[RawOdometry]:
        for stamp_ns, parent, child, v in self._rows(_ODOMETRY_NUMBERS):
            yield RawOdometry(stamp_ns, parent, child, v[:3], v[3:7], v[7:10], v[10:])

    def links(self, part: slice = slice(None)) -> Iterator[Link]:
        for stamp_ns, parent, child, v in self._rows(_LINK_NUMBERS, part):
            yield Link(stamp_ns, parent, child, v[:3], v[3:])

    def _rows(self, width: int, part: slice = slice(None)) -> Iterator[tuple[int, str, str, Any]]:
        parents, children = (
            map(self.names.__getitem__, each[part].tolist()) for each in (self.parent, self.child)
        )
        numbers = (tuple(row.tolist()) for row in self.numbers.reshape(-1, width)[part])
        return zip(self.stamp_ns[part].tolist(), parents, children, numbers, strict=True)


@dataclass(frozen=True)
class Surroundings:
    odometry: Poses
    static: Poses
    moving: Poses
    """Only the transforms that lie above the robot's frame or a sensor's."""
    cameras: tuple[tuple[int, str, CameraInfo], ...]
    """Each change of calibration, with its time and the policy's name for its topic."""
    problems: dict[str, str]
    """By the policy's name for a topic, why none of its messages could be used."""


class SurroundingsReader:
    """Subscribes at once. A topic that is missing or unfit is a problem only for who needs it."""

    def __init__(self, bag: Bag, topics: Subscriptions, robot: RobotRequest, commands: bool):
        self._bag, self._topics, self._robot = bag, topics, robot
        self._problems: dict[str, str] = {}
        self._odometry, self._static, self._moving = _PoseLog(), _PoseLog(), _PoseLog()
        self._cameras: dict[str, list[tuple[int, CameraInfo]]] = {}
        self._command_ns, self._twists = array("q"), array("d")
        odometry = robot.odometry_topic
        self._listen(odometry, [ODOMETRY_TYPE], context.compile_odometry, self._odometry.add)
        if commands:
            types = TWIST_TYPE, STAMPED_TWIST_TYPE
            self._listen(robot.command_topic, types, context.compile_command, self._add_command)
        for topic in robot.camera_topics:
            self._listen(topic, [CAMERA_INFO], context.compile_camera_info, self._camera(topic))
        logs = {context.STATIC_TOPIC: self._static, context.MOVING_TOPIC: self._moving}
        for topic, log in logs.items():
            if name := self._transforms_topic(topic):
                self._listen(name, _TRANSFORM_TYPES, context.compile_transforms, log.add_all)

    def commands(self, alignment: Alignment) -> Commands | None:
        if not self._command_ns:
            return None
        order = np.argsort(self._command_ns, kind="stable")
        time_ns = alignment.since_start(np.take(self._command_ns, order))
        x, y, yaw = np.reshape(self._twists, (-1, 3))[order].T
        return Commands(time_ns, x, y, yaw, np.full(len(order), math.nan))

    def surroundings(self, alignment: Alignment, frame_ids: Iterable[str | None]) -> Surroundings:
        """``frame_ids`` are those of the detections."""
        cameras = [
            (int(alignment.since_start(np.array([log_ns]))[0]), topic, info)
            for topic, changes in self._cameras.items()
            for log_ns, info in changes
        ]
        base = self._robot.frame
        frames = {base, base.removesuffix("base_link") + FLOOR_FRAME, *filter(None, frame_ids)}
        frames |= {info.frame_id for _, _, info in cameras}
        used = _with_ancestors(frames, self._static.edges() | self._moving.edges())
        return Surroundings(
            self._odometry.poses(alignment),
            self._static.poses(alignment),
            self._moving.poses(alignment, used),
            tuple(sorted(cameras, key=lambda each: each[0])),
            self._problems,
        )

    def _listen(
        self,
        topic: str,
        types: Sequence[str],
        compile_reader: Callable[..., Callable[[bytes], Any]],
        keep: Callable[[int, Any], None],
    ) -> None:
        bag, problems = self._bag, self._problems
        try:
            name = self._require(topic, types)
            read = compile_reader(bag.layout(name), bag.topics[name].ros1)
        except InputError as error:
            problems[topic] = str(error).removeprefix(f"{bag.path}: ")
            return
        problems[topic] = f"{name} has no messages"

        def add(log_ns: int, data: bytes) -> None:
            try:
                keep(log_ns, read(data))
                problems.pop(topic, None)
            except InvalidMessage as error:
                if topic in problems:
                    problems[topic] = f"every message on {name} is invalid: {error}"

        self._topics.listen(name, add)

    def _require(self, topic: str, types: Sequence[str]) -> str:
        recorded = self._bag.topics
        if (name := self._topics.find(topic)) and recorded[name].type in types:
            return name
        problem = f"{name} has type {recorded[name].type}" if name else f"{topic} was not recorded"
        alike = sorted(each for each, about in recorded.items() if about.type in types)
        raise InputError(problem + (f" (there is {' and '.join(alike[:5])})" if alike else ""))

    def _transforms_topic(self, topic: str) -> str | None:
        """Each robot of a fleet may have its own, in the namespace of its odometry."""
        recorded = self._bag.topics
        if (name := self._topics.renamed.get(topic)) in recorded:
            return name
        names, odometry = [each for each in recorded if f"/{each}".endswith(topic)], ""
        with suppress(InputError):
            odometry = self._topics.find(self._robot.odometry_topic) or ""
        own = [each for each in names if odometry.startswith(each.removesuffix(topic) + "/")]
        return max(own, key=len, default=names[0] if len(names) == 1 else None)

    def _add_command(self, log_ns: int, velocity: Velocity) -> None:
        self._command_ns.append(log_ns)
        self._twists.extend((velocity.x, velocity.y, velocity.yaw))

    def _camera(self, topic: str) -> Callable[[int, CameraInfo], None]:
        changes = self._cameras.setdefault(topic, [])

        def keep(log_ns: int, info: CameraInfo) -> None:
            if not changes or changes[-1][1] != info:
                changes.append((log_ns, info))

        return keep


class _PoseLog:
    def __init__(self) -> None:
        self._log_ns, self._stamp_ns = array("q"), array("q")
        self._parent, self._child, self._numbers = array("H"), array("H"), array("d")
        self._names = Numbering[str](lambda _: "")

    def add(self, log_ns: int, pose: RawOdometry | Link) -> None:
        self._log_ns.append(log_ns)
        self._stamp_ns.append(pose[0])
        self._parent.append(self._names[pose[1]])
        self._child.append(self._names[pose[2]])
        for part in pose[3:]:
            self._numbers.extend(part)

    def add_all(self, log_ns: int, links: Iterable[Link]) -> None:
        for link in links:
            self.add(log_ns, link)

    def edges(self) -> set[tuple[str, str]]:
        """Each parent with its child."""
        names = [name.lstrip("/") for name in self._names]
        return {(names[p], names[c]) for p, c in set(zip(self._parent, self._child, strict=True))}

    def poses(self, alignment: Alignment, children: Collection[str] | None = None) -> Poses:
        order = np.argsort(self._log_ns, kind="stable")
        rows = np.reshape(self._numbers, (len(order), -1 if len(order) else 0))
        if children is not None:
            wanted = [at for name, at in self._names.items() if name.lstrip("/") in children]
            order = order[np.isin(np.take(self._child, order), wanted)]
        columns = self._log_ns, self._stamp_ns, self._parent, self._child
        log_ns, stamp_ns, parent, child = (np.asarray(column)[order] for column in columns)
        time_ns = alignment.since_start(log_ns)
        return Poses(time_ns, stamp_ns, parent, child, rows[order].ravel(), tuple(self._names))


def _with_ancestors(frames: Iterable[str], edges: Collection[tuple[str, str]]) -> set[str]:
    found = {frame.lstrip("/") for frame in frames}
    while above := {parent for parent, child in edges if child in found} - found:
        found |= above
    return found


def subscribe_travel(bag: Bag, topics: Subscriptions, robot: RobotRequest | None) -> Values | None:
    """For distance and parked time: the robot's own odometry, or else the plainest name's."""
    names = [name for name, topic in bag.topics.items() if topic.type == ODOMETRY_TYPE]
    own = None
    with suppress(InputError):
        own = topics.find(robot.odometry_topic) if robot else None
    for name in sorted(names, key=lambda name: (name != own, len(name), name)):
        with suppress(InputError):  # Nobody asked for it, so it must not be in the way.
            return topics.values(name, _TRAVEL_FIELDS)
    return None


def travel_of(values: Values, alignment: Alignment) -> Odometry | None:
    log_ns, stamp_ns, qx, qy, qz, qw, *planar = values.columns()
    kept = np.all([np.isfinite(column) for column in planar[:4]], axis=0)
    with np.errstate(all="ignore"):
        yaw_rad = np.arctan2(2 * (qw * qz + qx * qy), qw**2 + qx**2 - qy**2 - qz**2)
    times_ns = alignment.since_start(log_ns), stamp_ns - alignment.start_ns
    columns: list[Any] = [*times_ns, *planar[:2], yaw_rad, *planar[2:]]
    return Odometry(*(column[kept] for column in columns)) if kept.any() else None
