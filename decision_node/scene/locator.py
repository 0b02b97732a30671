"""From transforms, camera info and odometry to the facts that the scene is told.

The node and the tools for plain bags share it. A rollout's journal holds what it gave.
"""

from __future__ import annotations

import math
import re
from enum import Enum
from typing import NamedTuple

from decision_node.core.inputs import Fact, Lens, Odometry, Twist, Viewpoint
from decision_node.core.policy import Source
from decision_node.scene.detections import Observation
from decision_node.scene.stopping_path import StoppingPath
from decision_node.scene.transforms import WORLD_FRAME, Transform, TransformTree, Vector

FLOOR_FRAME = "base_footprint"
BASE_FRAME = re.compile(r"base_(link|footprint)$")
_ORIGIN = (0.0, 0.0, 0.0)
_OPTICAL = Transform(rotation=(0.0, 0.0, 1.0, -1.0, 0.0, 0.0, 0.0, -1.0, 0.0))
"""An optical frame, in the frame of a camera whose x points ahead."""


class Places(Enum):
    """What a source's detections are placed by."""

    NOTHING = "nothing"
    BOXES = "boxes"
    POSITIONS = "positions"
    OPTICAL = "positions that have z ahead, whatever their frame is called"


class RawOdometry(NamedTuple):
    stamp_ns: int
    frame_id: str
    child_frame_id: str
    position_m: Vector
    xyzw: Vector
    linear_mps: Vector
    angular_rps: Vector


class CameraInfo(NamedTuple):
    frame_id: str
    raw: Lens
    rectified: Lens
    """Neither names its source."""
    rectification: Vector
    """Turns the camera's frame into the rectified image's."""


class Locator:
    """It outlasts a swap of the policy, because latched messages are not sent again."""

    def __init__(self) -> None:
        self.tree = TransformTree()
        self.cameras: dict[str, CameraInfo] = {}
        """By the policy's name for the topic."""
        self.lacking: dict[str, str] = {}
        """For each source that static transforms do not place, its frame."""
        self._settled: dict[str, tuple[object, list[Viewpoint | Lens]]] = {}
        self._taken_ahead: set[str] = set()
        """The sources whose view has a width, and no direction but the robot's own."""

    def odometry(self, raw: RawOdometry, robot_frame: str) -> Odometry:
        """A child frame that no static transform places is taken to be the robot's."""
        stamp_ns, frame_id, child, (x_m, y_m, _), (x, y, z, w), linear, angular = raw
        found = self.tree.find(robot_frame, child) if child != robot_frame else None
        if found is None:
            yaw_rad = math.atan2(2 * (w * z + x * y), w * w + x * x - y * y - z * z)
            return Odometry(
                stamp_ns, frame_id, x_m, y_m, yaw_rad, Twist(linear[0], linear[1], angular[2])
            )
        mount = found.transform
        pose = Transform.of_quaternion(raw.position_m, raw.xyzw).then(mount.inverse())
        (x_mps, y_mps, _), yaw_rps = mount.turn(linear), mount.turn(angular)[2]
        arm_x, arm_y, _ = mount.origin_m
        twist = Twist(x_mps + yaw_rps * arm_y, y_mps - yaw_rps * arm_x, yaw_rps)
        yaw_rad = math.atan2(pose.rotation[3], pose.rotation[0])
        return Odometry(stamp_ns, frame_id, pose.origin_m[0], pose.origin_m[1], yaw_rad, twist)

    def facts(
        self, path: StoppingPath, name: str, places: Places, ros_ns: int, observation: Observation
    ) -> list[Fact]:
        """What the scene must learn before it sees this frame."""
        source, base = path.source(name), path.robot.frame
        info = self.cameras.get(source.camera_info_topic or "")
        # An empty scene need not name its frame. A missing transform is still looked for again.
        frame = observation.frame_id or ("" if observation.rows else self.lacking.get(name, ""))
        named, in_odometry = (
            bool(frame or observation.rows),
            frame == (path.motion.frame_id or None),
        )
        key = (frame, named, in_odometry, info, self.tree.version, base, places, source)
        settled_for, facts = self._settled.get(name, (None, []))
        if key != settled_for:
            survey = _Survey(self.tree, name, source, base, observation.stamp_ns or ros_ns)
            if named and places in (Places.POSITIONS, Places.OPTICAL):
                survey.positions(frame, places is Places.OPTICAL, in_odometry)
            if named or info:
                survey.sensor(frame, places, info)
                self._taken_ahead -= {name}
                self._taken_ahead |= {name} if survey.is_taken_ahead else set()
            facts = survey.facts
            if survey.lacking is None:
                self._settled[name] = key, facts
                if named:
                    self.lacking.pop(name, None)
            else:
                self.lacking[name] = survey.lacking
        if name in self._taken_ahead:
            # One such camera is the front one. Of several, one is likely to look elsewhere.
            is_alone = len(self._taken_ahead & path.cameras.keys()) == 1
            facts = [
                *facts,
                Viewpoint(name, True, _ORIGIN, Transform().rotation if is_alone else ()),
            ]
        known = path.camera(name).facts
        return [fact for fact in facts if fact not in known]


def is_shared_frame(frame: str) -> bool:
    """One that says nothing of which sensor it is."""
    return bool(BASE_FRAME.search(frame) or WORLD_FRAME.search(frame))


class _Survey:
    """Finds one source's frames at one time."""

    def __init__(self, tree: TransformTree, name: str, source: Source, base: str, stamp_ns: int):
        self._tree, self._name, self._source = tree, name, source
        self._base, self._stamp_ns = base, stamp_ns
        self.facts: list[Viewpoint | Lens] = []
        self.lacking: str | None = None
        """A frame that static transforms do not place."""
        self.is_taken_ahead = False

    def positions(self, frame: str, optical: bool, in_odometry: bool) -> None:
        # A mount says where the sensor is, and these may have been moved out of its frame.
        by_mount = not (frame == self._base or is_shared_frame(frame))
        transform = self._find(frame, optical and by_mount, by_mount)[0]
        if transform is None and in_odometry:
            # TF comes first: a filter's `odom` drifts away from the wheels' frame of that name.
            self.facts.append(Viewpoint(self._name, False, ()))
        else:
            self._add(False, transform)

    def sensor(self, frame: str, places: Places, info: CameraInfo | None) -> None:
        rectified = info and self._source.rectified
        if info:
            self.facts.append(
                (info.rectified if rectified else info.raw)._replace(source=self._name)
            )
            transform = self._find(info.frame_id or frame, optical=True)[0]
            if transform and rectified:
                transform = transform.then(Transform(rotation=info.rectification).inverse())
            self._add(True, transform)
        elif not self._source.mount and (frame in (self._base, "") or is_shared_frame(frame)):
            view_deg = self._source.view_deg
            self.is_taken_ahead = isinstance(view_deg, (int, float)) and view_deg < 360
        elif self._source.mount or places is not Places.BOXES:
            # Without it the view is measured from the robot's frame, so nothing is lacking.
            lacking = self.lacking
            transform, on_robot = self._find(frame, places is Places.OPTICAL)
            if transform and on_robot:
                self._add(True, transform)
            elif not (frame and self._source.view_deg and places is Places.NOTHING):
                self.lacking = lacking
            else:
                self._add(True, None)

    def _find(
        self, frame: str, optical: bool, by_mount: bool = True
    ) -> tuple[Transform | None, bool]:
        """With whether the frame moves with the robot."""
        mount, named_optical = by_mount and self._source.mount, "optical" in frame.lower()
        if mount:
            transform, on_robot = Transform.of_angles(mount.xyz_m, mount.rpy_deg), True
        else:
            found = self._tree.find(self._base, frame, self._stamp_ns) if frame else None
            if not (found and found.static):
                self.lacking = frame
            if found is None:
                return None, False
            transform, on_robot = found.transform, found.on_robot
        # Drivers publish optical data under a frame whose x points ahead, as a mount's does.
        upright = transform.rotation[8] >= abs(transform.rotation[7]) - 1e-6
        if upright and on_robot and (bool(mount) if named_optical else optical):
            transform = transform.then(_OPTICAL)
        return transform, on_robot

    def _add(self, of_sensor: bool, transform: Transform | None) -> None:
        if transform is None:
            self.facts.append(Viewpoint(self._name, of_sensor, None))
            return
        x_m, y_m, z_m = transform.origin_m
        if floor := self._tree.find(self._base, self._base.removesuffix("base_link") + FLOOR_FRAME):
            z_m -= floor.transform.origin_m[2]
        self.facts.append(Viewpoint(self._name, of_sensor, (x_m, y_m, z_m), transform.rotation))
