"""Where a recording's sensors were on the robot at one moment, from its transforms and lenses."""

from __future__ import annotations

import cmath
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from typing import Any

from decision_node.core.inputs import Odometry
from decision_node.core.policy import Policy, Robot
from decision_node.core.units import NS_PER_S
from decision_node.data.bag_topics import Subscriptions
from decision_node.errors import InputError
from decision_node.messages import context
from decision_node.messages.reader import InvalidMessage
from decision_node.review.camera import SEARCHES_NS, Footage
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Observation
from decision_node.scene.locator import Locator
from decision_node.scene.path import Pose
from decision_node.scene.stopping_path import StoppingPath


class Mounts:
    """For the sources whose zone is the stopping path."""

    def __init__(self, footage: Footage, policy: Policy, robot: Robot) -> None:
        self._footage, self._policy, self._robot = footage, policy, robot
        self._links = list(self._read(context.STATIC_TOPIC, context.compile_transforms))
        self._lenses = {
            topic: info
            for topic in filter(None, (s.camera_info_topic for s in policy.sources.values()))
            for info in islice(self._read(topic, context.compile_camera_info), 1)
        }

    def camera(self, name: str, seen: Observation, time_ns: int) -> tuple[Camera, Pose]:
        """The sensor that saw this. The robot's pose is looked up only where places need it."""
        source, recording = self._policy.sources[name], self._footage.recording
        found = recording.detections_of(source.reading)
        places = context.places_of(source, found.zone_keys if found else ())
        path, locator = StoppingPath(self._policy, self._robot), Locator()
        locator.cameras.update(self._lenses)
        for link in (link for links in self._links for link in links):
            locator.tree.add(link, static=True)
        ask = partial(locator.facts, path, name, places, recording.start_ns + time_ns)
        facts, pose = ask(seen), Pose()
        if name in locator.lacking:
            pose = self._hear_motion(path, locator, time_ns)
            facts = ask(seen)
        for fact in facts:
            if not isinstance(fact, Odometry):
                path.adjust(fact)
        return path.camera(name), pose

    def _hear_motion(self, path: StoppingPath, locator: Locator, time_ns: int) -> Pose:
        """For a sensor that moves, or positions in the odometry's frame. Returns the pose."""
        log_time_ns, pose = self._footage.recording.log_time_ns, Pose()
        window = log_time_ns(time_ns - NS_PER_S), log_time_ns(time_ns + SEARCHES_NS[0])
        for links in self._read(context.MOVING_TOPIC, context.compile_transforms, *window):
            for link in links:
                locator.tree.add(link, static=False)
        window = window[0], log_time_ns(time_ns)
        heard = list(self._read(self._robot.odometry_topic, context.compile_odometry, *window))
        for odometry in (locator.odometry(raw, self._robot.frame) for raw in heard[-1:]):
            path.hear_odometry(odometry, 0.0)
            pose = Pose(complex(odometry.x_m, odometry.y_m), cmath.rect(1.0, odometry.yaw_rad))
        return pose

    def _read(self, topic: str, compile_reader: Callable[..., Any], *window: int) -> Iterator[Any]:
        """What cannot be read leaves places unknown, and the page says so."""
        bag = self._footage.bag
        assert bag
        with suppress(InputError):
            topics = Subscriptions(bag, self._footage.recording.topics)
            if name := topics.find(topic) or topics.find(topic.lstrip("/")):
                read = compile_reader(bag.layout(name), bag.topics[name].ros1)
                for _, _, data in bag.messages([name], *window):
                    with suppress(InvalidMessage):
                        yield read(data)
