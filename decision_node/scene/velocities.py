"""Which velocities have their paths checked: how the robot moves, and how it soon could."""

from __future__ import annotations

import math
from typing import NamedTuple

from decision_node.core.inputs import Twist
from decision_node.core.policy import Robot
from decision_node.scene.motion import NOISE_MPS, STANDSTILL_MPS, Motion
from decision_node.scene.path import Footprint

STANDSTILL_EXTRA_M = 0.25
"""A standing robot's path is this much longer, or each halt would release itself."""
SLOWEST_MPS = 0.1
"""Slowing ends here, so that every halt is a stop and is counted."""

_UNDER_WAY_MPS = 0.4
"""Below this, a new turn at the old speed would be a spin, which nobody asked for."""
_ALIKE_MPS = 0.01
_NOTHING_MPS = 1e-9


class Velocity(NamedTuple):
    speed_mps: float
    """That of the footprint's fastest point."""
    twist: Twist
    extra_m: float = 0.0
    """What is added to its path."""


def velocities(
    robot: Robot, footprint: Footprint, motion: Motion
) -> tuple[list[Velocity], list[Velocity]]:
    """Those whose paths stop the robot, fastest first, and the full command if it is not one."""
    speed_of, wanted = footprint.speed_mps, motion.wanted
    present = [Velocity(speed_of(twist), twist) for twist in {motion.measured, motion.expected}]
    present_mps, moving, _ = max(present)
    found, full = [each for each in present if each.speed_mps >= NOISE_MPS], []
    if (full_mps := speed_of(wanted)) > _NOTHING_MPS:
        gain_mps = motion.acceleration_mps2 * robot.reaction_s if robot.slow else math.inf
        reach_mps = min(max(present_mps, SLOWEST_MPS) + gain_mps, full_mps)
        extra_m = STANDSTILL_EXTRA_M if present_mps < STANDSTILL_MPS else 0.0
        reached = wanted.times(reach_mps / full_mps)
        found.append(Velocity(reach_mps, reached, extra_m))
        under_way = math.hypot(moving.x_mps, moving.y_mps) >= _UNDER_WAY_MPS
        if under_way and abs(reached.yaw_rps - moving.yaw_rps) > NOISE_MPS:
            # Most bases turn to a new course much sooner than they change their speed.
            turned = Twist(moving.x_mps, moving.y_mps, reached.yaw_rps)
            found.append(Velocity(speed_of(turned), turned))
        if reach_mps < full_mps:
            full.append(Velocity(full_mps, wanted, extra_m))
    kept: list[Velocity] = []
    for each in sorted(found, reverse=True):
        if each.speed_mps > _NOTHING_MPS and not any(_covers(k, each, footprint) for k in kept):
            kept.append(each)
    return kept, full


def _covers(faster: Velocity, slower: Velocity, footprint: Footprint) -> bool:
    """The path of a slower velocity lies within that of a faster one in the same direction."""
    share = slower.speed_mps / faster.speed_mps
    (x, y, yaw), (to_x, to_y, to_yaw) = faster.twist, slower.twist
    apart_mps = math.hypot(x * share - to_x, y * share - to_y)
    apart_mps += abs(yaw * share - to_yaw) * max(footprint.reach_m, slower.speed_mps)
    alike = apart_mps < _ALIKE_MPS * min(slower.speed_mps, 1.0)
    return alike and slower.extra_m <= faster.extra_m
