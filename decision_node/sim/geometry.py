"""Ground truth: where everything is, and what counts as a hazard or a contact."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

from decision_node.core.units import NS_PER_MS

SCENE_NS = 50 * NS_PER_MS
"""From one set of true poses to the next."""

HALF_LENGTH_M = 0.35
HALF_WIDTH_M = 0.3
BRAKING_M_S2 = 1.0
CAMERA_HEIGHT_M = 0.9
CAMERA_SETBACK_M = 0.6
"""Behind the bumper."""
IMAGE_PX = (320, 240)
FOCAL_PX = 160.0

ACTOR_RADIUS_M = 0.25
ACTOR_HEIGHT_M = 1.75

HAZARD_RANGE_M = 1.5
"""From the bumper to the nearest point of a person."""
LANE_HALF_WIDTH_M = 0.55

MODELS = ("robot", "person", "coat_stand")


class Pose(NamedTuple):
    x_m: float
    y_m: float
    yaw_rad: float = 0.0

    def sees(self, other: Pose) -> tuple[float, float]:
        """How far ahead of this pose the other is, and how far to its left."""
        east_m, north_m = other.x_m - self.x_m, other.y_m - self.y_m
        cos, sin = math.cos(self.yaw_rad), math.sin(self.yaw_rad)
        return east_m * cos + north_m * sin, north_m * cos - east_m * sin

    def after(self, ahead_m: float, turn_rad: float = 0.0) -> Pose:
        """After a straight move, a turn on the spot, or a short step of both."""
        course_rad = self.yaw_rad + turn_rad / 2
        east_m, north_m = ahead_m * math.cos(course_rad), ahead_m * math.sin(course_rad)
        return Pose(self.x_m + east_m, self.y_m + north_m, self.yaw_rad + turn_rad)


def gap_m(robot: Pose, person: Pose) -> float:
    """Between the robot's and the person's footprints; 0 is a contact."""
    ahead_m, left_m = robot.sees(person)
    along_m, across_m = max(abs(ahead_m) - HALF_LENGTH_M, 0), max(abs(left_m) - HALF_WIDTH_M, 0)
    return max(math.hypot(along_m, across_m) - ACTOR_RADIUS_M, 0.0)


_NOWHERE = Pose(math.inf, math.inf)


@dataclass(frozen=True)
class TrueScene:
    """The simulator's true poses at one moment."""

    time_ns: int
    robot: Pose
    person: Pose
    coat_stand: Pose = _NOWHERE
    """The hall has none."""

    def from_bumper(self, actor: Pose) -> tuple[float, float]:
        """Metres ahead of the bumper, and metres to its left."""
        ahead_m, left_m = self.robot.sees(actor)
        return ahead_m - HALF_LENGTH_M, left_m

    @property
    def hazard(self) -> bool:
        """Whether any part of the person is in the aisle's lane ahead, within range."""
        ahead_m, left_m = self.from_bumper(self.person)
        return (
            -ACTOR_RADIUS_M <= ahead_m <= HAZARD_RANGE_M + ACTOR_RADIUS_M
            and abs(left_m) <= LANE_HALF_WIDTH_M + ACTOR_RADIUS_M
        )

    @property
    def clearance_m(self) -> float:
        return gap_m(self.robot, self.person)
