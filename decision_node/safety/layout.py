"""Where each sensor sits, what it sees and where its zone lies, for a drawing from above.

Places are complex numbers: metres ahead, plus metres to the left.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.policy import STOPPING_PATH, Mount, Policy, Robot, Source, Zone
from decision_node.review.camera import Footage, Picture
from decision_node.review.mounts import Mounts
from decision_node.scene.arrays import Detections
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Detection, Observation
from decision_node.scene.path import Footprint
from decision_node.scene.scene import Scene, limits
from decision_node.scene.transforms import WORLD_FRAME

OPEN_SIDE_M = 6.0
"""How far a side with no bound is drawn."""
_POINT = Robot(braking_mps2=1.0, reaction_s=1.0, margin_m=0.0, radius_m=0.01)
"""Stands in for a robot that the policy does not describe, so that its sensors can be placed."""
_SAMPLED = 300
_PICTURE_PX = 640


@dataclass(frozen=True)
class Sensor:
    name: str
    zone: Zone
    camera: Camera | None = None
    """None where it cannot be placed, as with a zone in pixels."""
    on_robot: bool = False
    """Otherwise no transform says where it is, and places are in its own frame."""
    corners: Sequence[complex] = ()
    """Of a fixed zone in metres."""
    is_open_ahead: bool = False
    detected: Sequence[complex] = ()
    """A sample of where it saw things. That is all that a fixed zone's policy shows of a view."""
    picture: Picture | None = None

    def reach_m(self, robot: Robot | None) -> float | None:
        """From the robot's front, or else the sensor, to someone at a fixed zone's far edge."""
        if not (self.camera and self.corners) or self.is_open_ahead:
            return None
        front_m = max(self.camera.eye.real, 0.0)
        if robot and self.on_robot:
            footprint = Footprint(robot)
            front_m = footprint.box[1] + footprint.radius_m
        sides = zip(self.corners, [*self.corners[1:], self.corners[0]], strict=True)
        crossings_m = [
            a.real + (b.real - a.real) * a.imag / (a.imag - b.imag)
            for a, b in sides
            if a.imag * b.imag <= 0 and a.imag != b.imag
        ]
        reach_m = max(crossings_m, default=-math.inf) - front_m
        reach_m -= (robot or _POINT).object_radius_m  # The zone holds a person's centre.
        return reach_m if reach_m > 0 else None


def sensors_of(footage: Footage, policy: Policy) -> list[Sensor]:
    """As they were in one recording."""
    return [_sensor(footage, policy, name, source) for name, source in policy.sources.items()]


def _sensor(footage: Footage, policy: Policy, name: str, source: Source) -> Sensor:
    zone, found = source.reading.zone, footage.recording.detections_of(source.reading)
    if not found or not len(found.stamp_ns):
        return Sensor(name, zone)
    # One that shows something, because an empty message need not name its frame.
    message = int(np.diff(found.offsets).argmax())
    time_ns, frame_id = int(found.logged_ns[message]), found.frame_ids[found.frame_id[message]]
    seen = Observation(footage.recording.start_ns + time_ns, frame_id, found.rows_of(message))
    if source.follows_robot and policy.robot:
        camera = Mounts(footage, policy, policy.robot).camera(name, seen, time_ns)[0]
        return Sensor(name, zone, None if camera.is_lost else camera, on_robot=True)

    own = next((each for each in footage.cameras if name in each.sources), None)
    picture = footage.nearest(own, time_ns, _PICTURE_PX) if own else None
    if not Scene(zone).needs_positions or WORLD_FRAME.search(frame_id or ""):
        return Sensor(name, zone, picture=picture)
    as_path = replace(source, reading=replace(source.reading, zone=STOPPING_PATH))
    for mount in (None, Mount((0.0, 0.0, 0.0))):
        alone = Policy({name: replace(as_path, mount=mount)})
        camera = Mounts(footage, alone, policy.robot or _POINT).camera(name, seen, time_ns)[0]
        if not camera.is_lost:
            corners, is_open = _corners(camera, zone)
            detected = _detected(camera, found)
            return Sensor(name, zone, camera, mount is None, corners, is_open, detected, picture)
    return Sensor(name, zone, picture=picture)


def _corners(camera: Camera, zone: Zone) -> tuple[list[complex], bool]:
    """With whether the side furthest ahead has no bound."""

    def place(**position_m: float) -> complex:
        return camera.place(Detection(1.0, x_m=0, y_m=0, z_m=0)._replace(**position_m)) or 0j  # type: ignore[arg-type]

    # The two axes that lie most nearly along the floor.
    axes = sorted(("x_m", "y_m", "z_m"), key=lambda key: -abs(place(**{key: 1.0}) - place()))[:2]
    first, second = (limits(getattr(zone, key)) for key in axes)

    def corners(open_side_m: float) -> list[complex]:
        (a, b), (c, d) = (_closed(*bounds, open_side_m) for bounds in (first, second))
        pairs = (a, c), (b, c), (b, d), (a, d)
        return [place(**dict(zip(axes, pair, strict=True))) for pair in pairs]

    drawn = corners(OPEN_SIDE_M)
    furthest_m = (max(each.real for each in own) for own in (drawn, corners(2 * OPEN_SIDE_M)))
    return drawn, -next(furthest_m) + next(furthest_m) > OPEN_SIDE_M / 2


def _closed(low: float, high: float, open_side_m: float) -> tuple[float, float]:
    return (
        low if math.isfinite(low) else min(high, 0.0) - open_side_m,
        high if math.isfinite(high) else max(low, 0.0) + open_side_m,
    )


def _detected(camera: Camera, found: Detections) -> list[complex]:
    (listed,) = np.nonzero(found.listed[found.object_class])
    rows = listed[:: max(len(listed) // _SAMPLED, 1)].tolist()
    return [place for row in rows if (place := camera.place(found.at(row))) is not None]
