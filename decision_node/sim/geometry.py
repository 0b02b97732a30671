"""Ground truth: where everything is, and what counts as a hazard or a contact."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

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


@dataclass(frozen=True)
class TrueScene:
    """The simulator's true poses at one moment."""

    time_ns: int
    robot: Pose
    person: Pose
    coat_stand: Pose

    def from_bumper(self, actor: Pose) -> tuple[float, float]:
        """Metres ahead of the bumper, and metres to its left."""
        east_m, north_m = actor.x_m - self.robot.x_m, actor.y_m - self.robot.y_m
        cos, sin = math.cos(self.robot.yaw_rad), math.sin(self.robot.yaw_rad)
        return east_m * cos + north_m * sin - HALF_LENGTH_M, north_m * cos - east_m * sin

    @property
    def hazard(self) -> bool:
        """Whether any part of the person is in the lane ahead, within range."""
        ahead_m, left_m = self.from_bumper(self.person)
        return (
            -ACTOR_RADIUS_M <= ahead_m <= HAZARD_RANGE_M + ACTOR_RADIUS_M
            and abs(left_m) <= LANE_HALF_WIDTH_M + ACTOR_RADIUS_M
        )

    @property
    def clearance_m(self) -> float:
        """The gap between the robot's and the person's footprints; 0 is a contact."""
        ahead_m, left_m = self.from_bumper(self.person)
        along_m = max(abs(ahead_m + HALF_LENGTH_M) - HALF_LENGTH_M, 0)
        across_m = max(abs(left_m) - HALF_WIDTH_M, 0)
        return max(math.hypot(along_m, across_m) - ACTOR_RADIUS_M, 0.0)
