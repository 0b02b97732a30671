"""A route across the floor, and the planner that follows it and knows nothing of people."""

from __future__ import annotations

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from decision_node.core.gate import ZERO, Velocity
from decision_node.sim.geometry import BRAKING_M_S2, Pose

SPACING_M = 0.05
_EASING_M_S2 = 0.7
"""The planner slows more gently than the brakes can."""
_ARRIVING_M_S = 0.15
_GAIN_PER_M2, _GAIN_PER_M = 1.0, 2.0
"""From the error in place, and the error in heading, to curvature."""


class Leg(NamedTuple):
    length_m: float
    speed_m_s: float
    """Negative in reverse."""
    turn_rad: float = 0.0


class Waypoint(NamedTuple):
    pose: Pose
    speed_m_s: float
    """What the planner asks for on the way to it."""
    turn_rad_m: float
    due_s: float
    """When a robot that nothing holds up would be there."""


def lay_route(start: Pose, legs: Sequence[Leg]) -> list[Waypoint]:
    """From rest to rest, with a waypoint every ``SPACING_M``."""
    steps = [leg for leg in legs for _ in range(round(leg.length_m / SPACING_M))]
    speeds_m_s = [_ARRIVING_M_S]
    for later, leg in pairwise(reversed(steps)):
        eased_m_s = math.sqrt(speeds_m_s[-1] ** 2 + 2 * _EASING_M_S2 * SPACING_M)
        turns_back = later.speed_m_s * leg.speed_m_s < 0
        speeds_m_s.append(_ARRIVING_M_S if turns_back else min(eased_m_s, abs(leg.speed_m_s)))

    route, pose, reached_m_s, due_s = [], start, 0.0, 0.0
    for leg, speed_m_s in zip(steps, reversed(speeds_m_s), strict=True):
        turn_rad_m = leg.turn_rad / leg.length_m
        pose = pose.after(math.copysign(SPACING_M, leg.speed_m_s), turn_rad_m * SPACING_M)
        before_m_s = reached_m_s
        reached_m_s = min(math.sqrt(before_m_s**2 + 2 * BRAKING_M_S2 * SPACING_M), speed_m_s)
        due_s += 2 * SPACING_M / (before_m_s + reached_m_s)
        route.append(Waypoint(pose, math.copysign(speed_m_s, leg.speed_m_s), turn_rad_m, due_s))
    return route


class Planner:
    """It asks for the route's full speed however long the robot has been held up."""

    def __init__(self, route: Sequence[Waypoint]) -> None:
        self._route = route
        self.passed = 0
        """How many waypoints the robot has left behind."""

    @property
    def arrived(self) -> bool:
        return self.passed == len(self._route)

    def command(self, robot: Pose) -> Velocity:
        while not self.arrived:
            pose, speed_m_s, turn_rad_m, _ = self._route[self.passed]
            ahead_m, left_m = pose.sees(robot)
            if ahead_m * speed_m_s < 0:
                error_rad = math.remainder(robot.yaw_rad - pose.yaw_rad, math.tau)
                yaw_rad_s = abs(speed_m_s) * (turn_rad_m - _GAIN_PER_M * error_rad)
                return Velocity(speed_m_s, yaw=yaw_rad_s - speed_m_s * _GAIN_PER_M2 * left_m)
            self.passed += 1
        return ZERO
