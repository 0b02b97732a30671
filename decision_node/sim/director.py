"""Plays the encounters: drives the robot up and down the aisle, and moves the actors.

It asks for velocities and nothing else, which is all that ros_gz_bridge can carry.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from decision_node.core.gate import ZERO, Velocity
from decision_node.core.units import to_ns
from decision_node.sim.encounters import SPEED_M_S, Encounter, EncounterKind
from decision_node.sim.geometry import ACTOR_RADIUS_M, Pose, TrueScene

FINISH_M = 3.5
"""A pass ends this far beyond the walkway."""

_LATEST_CUE_NS = to_ns(6)
"""Otherwise a robot that stopped early and an actor would wait for each other for ever."""
_OFFSTAGE_M = 3.0
_HURRY_M_S = 4.0
_TURN_RAD_S = 2.5
_GAIN_PER_S = 4.0


class Orders(NamedTuple):
    """Each model's velocity in its own frame. Actors never turn, so theirs is the world's."""

    robot: Velocity = ZERO
    person: Velocity = ZERO
    coat_stand: Velocity = ZERO


class Director:
    """Each encounter is a turn, in which the actors take their marks, and then a pass."""

    def __init__(self, encounters: Sequence[Encounter]) -> None:
        self._encounters = encounters
        self._cue_ns = 0
        self.played = 0
        self.driving = False

    @property
    def finished(self) -> bool:
        return self.played == len(self._encounters)

    def step(self, scene: TrueScene) -> Orders:
        if self.driving and scene.robot.x_m * self._direction >= FINISH_M:
            self.played, self.driving = self.played + 1, False
        if self.finished:
            return Orders()

        encounter = self._encounters[self.played]
        person_acts = encounter.kind is not EncounterKind.COAT_STAND
        actor, extra = scene.person, scene.coat_stand
        if not person_acts:
            actor, extra = extra, actor
        leave = _towards(extra, extra.x_m, math.copysign(_OFFSTAGE_M, extra.y_m))
        steer_rad_s = self._steer(scene.robot)
        if self.driving:
            drive, act = Velocity(SPEED_M_S, yaw=steer_rad_s), self._act(scene, actor, encounter)
        else:
            drive, act = Velocity(yaw=steer_rad_s), _towards(actor, encounter.x_m, encounter.y_m)
            self.driving = act == leave == ZERO and abs(steer_rad_s) < 0.2
            self._cue_ns = scene.time_ns + _LATEST_CUE_NS
        return Orders(drive, act, leave) if person_acts else Orders(drive, leave, act)

    @property
    def _direction(self) -> int:
        return -1 if self.played % 2 else 1

    def _steer(self, robot: Pose) -> float:
        """Towards the point on the centre line one metre further on."""
        error_rad = math.remainder(
            math.atan2(-robot.y_m, self._direction) - robot.yaw_rad, math.tau
        )
        return min(max(_GAIN_PER_S * error_rad, -_TURN_RAD_S), _TURN_RAD_S)

    def _act(self, scene: TrueScene, actor: Pose, encounter: Encounter) -> Velocity:
        gap_m = scene.from_bumper(actor)[0] - ACTOR_RADIUS_M
        if gap_m <= encounter.cue_m:
            self._cue_ns = min(self._cue_ns, scene.time_ns)
        if scene.time_ns < self._cue_ns + to_ns(encounter.wait_s):
            return ZERO
        gone = actor.y_m * math.copysign(1, encounter.walk_m_s) >= _OFFSTAGE_M
        return ZERO if gone else Velocity(y=encounter.walk_m_s)


def _towards(actor: Pose, x_m: float, y_m: float) -> Velocity:
    east_m, north_m = x_m - actor.x_m, y_m - actor.y_m
    distance_m = math.hypot(east_m, north_m)
    if distance_m < 0.02:
        return ZERO
    gain_per_s = min(_GAIN_PER_S, _HURRY_M_S / distance_m)
    return Velocity(east_m * gain_per_s, north_m * gain_per_s)
