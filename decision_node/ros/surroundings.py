"""The topics that a stopping path needs beside detections: odometry, transforms and camera info."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

from decision_node.core.inputs import Odometry
from decision_node.core.policy import CAMERA_INFO, Policy
from decision_node.errors import InputError
from decision_node.messages import context
from decision_node.messages.context import (
    MOVING_TOPIC,
    ODOMETRY_TYPE,
    STATIC_TOPIC,
    TRANSFORMS_TYPE,
)
from decision_node.messages.walk import InvalidMessage
from decision_node.ros.subscriptions import Keep, Listener, installed_layout, message_class
from decision_node.scene.locator import Locator, is_shared_frame

_INSTALL = "install tf2_msgs (apt install ros-$ROS_DISTRO-tf2-msgs)"
_OR_MOUNT = ", or give the source a mount"
_COMPILERS: dict[str, Callable[..., Callable[[bytes], Any]]] = {
    ODOMETRY_TYPE: context.compile_odometry,
    TRANSFORMS_TYPE: context.compile_transforms,
    CAMERA_INFO: context.compile_camera_info,
}


@dataclass(frozen=True, kw_only=True)
class OdometryListener(Listener):
    read: Callable[[bytes], Odometry | None]


class Surroundings:
    """``/tf`` is busy, so it is heard only while static transforms leave a source unplaced."""

    def __init__(self) -> None:
        self.locator = Locator()
        self.unreadable: dict[str, str] = {}
        """By topic, why its last message could not be used."""
        self._hears_moving = False
        self._child_frame = ""

    def check(self, policy: Policy) -> None:
        if problem := policy.reaction_problem():
            raise InputError(problem)
        for name, source in policy.sources.items():
            if source.camera_info_topic and not source.mount and not _has_transforms():
                raise InputError(f"source {name} is placed by transforms; {_INSTALL}{_OR_MOUNT}")

    def adopt(self, policy: Policy) -> None:
        lacking = self.locator.lacking
        for name in list(lacking):
            if name not in policy.sources or not policy.sources[name].follows_robot:
                del lacking[name]

    def follow_needs(self) -> bool:
        """True if its listeners have changed."""
        heard, self._hears_moving = self._hears_moving, any(self.locator.lacking.values())
        return heard != self._hears_moving

    def listeners(self, policy: Policy) -> list[Listener]:
        sources = [source for source in policy.sources.values() if source.follows_robot]
        if not (sources and (robot := policy.robot)):
            return []
        read = partial(self._odometry, robot.odometry_topic, robot.frame)
        listeners: list[Listener] = [
            OdometryListener(
                robot.odometry_topic, ODOMETRY_TYPE, Keep.ALL, fresh_only=True, read=read
            )
        ]
        for topic in dict.fromkeys(filter(None, (each.camera_info_topic for each in sources))):
            listeners.append(Listener(topic, CAMERA_INFO, Keep.ALL, partial(self._camera, topic)))
        for topic in [STATIC_TOPIC, *[MOVING_TOPIC] * self._hears_moving] * _has_transforms():
            hear = partial(self._transforms, topic)
            listeners.append(Listener(topic, TRANSFORMS_TYPE, Keep.ALL, hear))
        return listeners

    def missing_transform(self, name: str, base: str) -> str | None:
        if (frame := self.locator.lacking.get(name)) is None:
            return None
        if not frame:
            return "its messages name no frame; have the detector set frame_id, or give a mount"
        fix = "publish one" if _has_transforms() else _INSTALL
        fix += "" if is_shared_frame(frame) else _OR_MOUNT
        return f"no transform leads from {frame!r:.80} to {base}; {fix}"

    def warnings(self, policy: Policy) -> Iterator[str]:
        for topic, problem in self.unreadable.items():
            yield f"{topic}: {problem}"
        robot, child = policy.robot, self._child_frame.lstrip("/")
        if robot and child and not self.locator.tree.find(robot.frame, child):
            yield f"the odometry is of {child!r:.80}, which is taken to be {robot.frame}"

    def _odometry(self, topic: str, base: str, data: bytes) -> Odometry | None:
        if raw := self._read(topic, ODOMETRY_TYPE, data):
            self._child_frame = raw.child_frame_id
            return self.locator.odometry(raw, base)
        return None

    def _camera(self, topic: str, data: bytes) -> None:
        if info := self._read(topic, CAMERA_INFO, data):
            self.locator.cameras[topic] = info

    def _transforms(self, topic: str, data: bytes) -> None:
        for link in self._read(topic, TRANSFORMS_TYPE, data) or ():
            self.locator.tree.add(link, static=topic == STATIC_TOPIC)

    def _read(self, topic: str, type_name: str, data: bytes) -> Any:
        try:
            found = _reader(type_name)(data)
        except InvalidMessage as error:
            self.unreadable[topic] = str(error)
            return None
        self.unreadable.pop(topic, None)
        return found


@cache
def _reader(type_name: str) -> Callable[[bytes], Any]:
    return _COMPILERS[type_name](installed_layout(type_name))


@cache
def _has_transforms() -> bool:
    with suppress(InputError):
        return bool(message_class(TRANSFORMS_TYPE))
    return False
