"""What a survey learns of the robot itself: its odometry, commands, frames and cameras."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from decision_node.core.policy import CAMERA_INFO
from decision_node.errors import InputError
from decision_node.messages import context
from decision_node.messages.layout import Layout
from decision_node.messages.walk import Bytes, InvalidMessage
from decision_node.scene.locator import CameraInfo, RawOdometry
from decision_node.scene.transforms import Link, TransformTree
from decision_node.survey.timing import Arrival, Timing, timing_of

LATCHED_TYPES = (context.TRANSFORMS_TYPE, CAMERA_INFO)
"""These may have been published once, long before anyone listened."""
_MOVED_M = 0.2


class Ends(NamedTuple):
    """The nodes on a live topic, by their full names."""

    type: str
    publishers: frozenset[str]
    subscribers: frozenset[str]


@dataclass(frozen=True)
class OdometrySummary:
    frame_id: str
    child_frame_id: str
    timing: Timing
    lacks_velocity: bool
    """Its pose has moved, and its twist was always zero."""


@dataclass
class Frames:
    """The transforms of one namespace."""

    tree: TransformTree = field(default_factory=TransformTree)
    names: set[str] = field(default_factory=set)
    last_ns: int = 0
    """The stamp of the last transform that moves."""


@dataclass(frozen=True)
class RobotSummary:
    odometry: Mapping[str, OdometrySummary] = field(default_factory=dict)
    camera_infos: Mapping[str, CameraInfo] = field(default_factory=dict)
    frames: Mapping[str, Frames] = field(default_factory=dict)
    """By the namespace of their topics, which is empty for ``/tf`` and ``/tf_static``."""
    unreadable: Mapping[str, str] = field(default_factory=dict)
    """Why none of a topic's messages could be used."""
    graph: Mapping[str, Ends] = field(default_factory=dict)
    """Empty for a recording, which does not say who published or listened."""


class _OdometryLog:
    def __init__(self, first: RawOdometry) -> None:
        self.first, self.arrivals = first, list[Arrival]()
        self._has_moved = self._has_velocity = False

    def add(self, arrival_ns: int, clock_ns: int | None, odometry: RawOdometry) -> None:
        self.arrivals.append(Arrival(arrival_ns, clock_ns, odometry.stamp_ns))
        self._has_moved |= math.dist(odometry.position_m, self.first.position_m) > _MOVED_M
        self._has_velocity |= any(odometry.linear_mps + odometry.angular_rps)

    def summary(self, clock_step_ns: float) -> OdometrySummary:
        timing = timing_of(self.arrivals, clock_step_ns=clock_step_ns)
        lacks_velocity = self._has_moved and not self._has_velocity
        return OdometrySummary(*self.first[1:3], timing, lacks_velocity)


class RobotLog:
    def __init__(self) -> None:
        self._readers: dict[str, Callable[[int, int | None, Bytes], None]] = {}
        self._odometry: dict[str, _OdometryLog] = {}
        self._infos: dict[str, CameraInfo] = {}
        self._frames: dict[str, Frames] = defaultdict(Frames)
        self._unreadable: dict[str, str] = {}

    def add_topic(
        self, topic: str, type_name: str, layout: Callable[[], Layout], ros1: bool
    ) -> None:
        with suppress(InputError):  # The surveyor names a type that it cannot decode.
            if type_name == context.ODOMETRY_TYPE:
                odometry = context.compile_odometry(layout(), ros1)
                self._readers[topic] = partial(self._add_odometry, topic, odometry)
            elif type_name == CAMERA_INFO:
                info = context.compile_camera_info(layout(), ros1)
                self._readers[topic] = lambda _, __, data: self._infos.update({topic: info(data)})
            elif type_name == context.TRANSFORMS_TYPE and leaf(topic) in ("tf", "tf_static"):
                links = context.compile_transforms(layout(), ros1)
                self._readers[topic] = lambda _, __, data: self._add_links(topic, links(data))

    def add_message(self, topic: str, arrival_ns: int, clock_ns: int | None, data: Bytes) -> None:
        if read := self._readers.get(topic):
            try:
                read(arrival_ns, clock_ns, data)
            except InvalidMessage as problem:
                self._unreadable.setdefault(topic, str(problem))

    def summary(self, clock_step_ns: float) -> RobotSummary:
        odometry = {topic: log.summary(clock_step_ns) for topic, log in self._odometry.items()}
        used = odometry.keys() | self._infos.keys()
        unreadable = {topic: why for topic, why in self._unreadable.items() if topic not in used}
        return RobotSummary(odometry, self._infos, dict(self._frames), unreadable)

    def _add_odometry(
        self,
        topic: str,
        read: Callable[[Bytes], RawOdometry],
        arrival_ns: int,
        clock_ns: int | None,
        data: Bytes,
    ) -> None:
        odometry = read(data)
        if topic not in self._odometry:
            self._odometry[topic] = _OdometryLog(odometry)
        self._odometry[topic].add(arrival_ns, clock_ns, odometry)

    def _add_links(self, topic: str, links: list[Link]) -> None:
        frames, static = self._frames[namespace_of(topic)], leaf(topic) == "tf_static"
        for link in links:
            frames.tree.add(link, static)
            frames.names.update((link.parent.lstrip("/"), link.child.lstrip("/")))
            if not static:
                frames.last_ns = link.stamp_ns


def namespace_of(topic: str) -> str:
    return topic.rpartition("/")[0]


def leaf(topic: str) -> str:
    return topic.rpartition("/")[2]
