"""What the robot meets on each pass along the aisle, and the velocities that play it out."""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from decision_node.core.gate import ZERO, Velocity
from decision_node.core.units import to_ns
from decision_node.sim.geometry import (
    ACTOR_RADIUS_M,
    HAZARD_RANGE_M,
    LANE_HALF_WIDTH_M,
    Pose,
    TrueScene,
)

SPEED_M_S = 1.0
"""The robot's cruising speed."""

_RUN_UP_S = 0.8
"""How long a person who crosses walks before reaching the lane."""
_FINISH_M = 3.5
"""A pass ends this far beyond the walkway."""
_LATEST_CUE_NS = to_ns(6)
"""Otherwise a robot that stopped early and an actor would wait for each other for ever."""
_ASIDE_M = 3.0
_HURRY_M_S = 4.0
_TURN_RAD_S = 2.5
_GAIN_PER_S = 4.0


class EncounterKind(str, Enum):
    STANDS = "stands"
    CROSSES = "crosses"
    BYSTANDER = "bystander"
    COAT_STAND = "coat_stand"


# Dealt as a shuffled deck, so that every eight encounters hold exactly six events.
_DECK = (
    *[EncounterKind.STANDS] * 3,
    *[EncounterKind.CROSSES] * 3,
    EncounterKind.BYSTANDER,
    EncounterKind.COAT_STAND,
)


@dataclass(frozen=True)
class Encounter:
    """An actor waits at a place, and leaves along the walkway ``wait_s`` after their cue.

    The cue is the bumper coming within ``cue_m`` of them. They never react to the robot, so
    nothing but its own stop prevents a contact.
    """

    kind: EncounterKind
    x_m: float
    y_m: float
    cue_m: float
    wait_s: float
    walk_m_s: float
    """Signed, along y."""


def draw_encounters(count: int, seed: int) -> list[Encounter]:
    """A longer campaign with the same seed begins with the same encounters."""
    rng = random.Random(seed)
    encounters: list[Encounter] = []
    while len(encounters) < count:
        encounters += [_draw(kind, rng) for kind in rng.sample(_DECK, len(_DECK))]
    return encounters[:count]


def _draw(kind: EncounterKind, rng: random.Random) -> Encounter:
    x_m, side, pace_m_s = rng.uniform(-0.4, 0.4), rng.choice((-1, 1)), rng.uniform(0.6, 1.2)
    if kind is EncounterKind.CROSSES:
        start_m = LANE_HALF_WIDTH_M + ACTOR_RADIUS_M + pace_m_s * _RUN_UP_S
        cue_m = rng.uniform(1.3, 1.9) + SPEED_M_S * _RUN_UP_S
        return Encounter(kind, x_m, side * start_m, cue_m, 0.0, -side * pace_m_s)
    # The coat stand is in the camera's zone, yet the robot could pass it.
    offsets_m = {
        EncounterKind.STANDS: (0, 0.25),
        EncounterKind.COAT_STAND: (0.6, 0.7),
        EncounterKind.BYSTANDER: (1.1, 1.4),
    }
    y_m = side * rng.uniform(*offsets_m[kind])
    return Encounter(kind, x_m, y_m, HAZARD_RANGE_M, rng.uniform(2, 3.5), side * pace_m_s)


class Velocities(NamedTuple):
    """Each model's velocity in its own frame. Actors never turn, so theirs is the world's."""

    robot: Velocity = ZERO
    person: Velocity = ZERO
    coat_stand: Velocity = ZERO


class MotionController:
    """Each encounter is a turn, in which the actors go to their places, and then a pass.

    It asks for velocities and nothing else, which is all that ros_gz_bridge can carry.
    """

    def __init__(self, encounters: Sequence[Encounter]) -> None:
        self._encounters = encounters
        self._cue_ns = 0
        self.played = 0
        self.driving = False

    @property
    def finished(self) -> bool:
        return self.played == len(self._encounters)

    def step(self, scene: TrueScene) -> Velocities:
        if self.driving and scene.robot.x_m * self._direction >= _FINISH_M:
            self.played, self.driving = self.played + 1, False
        if self.finished:
            return Velocities()

        encounter = self._encounters[self.played]
        person_acts = encounter.kind is not EncounterKind.COAT_STAND
        actor, extra = scene.person, scene.coat_stand
        if not person_acts:
            actor, extra = extra, actor
        leave = _towards(extra, extra.x_m, math.copysign(_ASIDE_M, extra.y_m))
        steer_rad_s = self._steer(scene.robot)
        if self.driving:
            drive, act = Velocity(SPEED_M_S, yaw=steer_rad_s), self._act(scene, actor, encounter)
        else:
            drive, act = Velocity(yaw=steer_rad_s), _towards(actor, encounter.x_m, encounter.y_m)
            self.driving = act == leave == ZERO and abs(steer_rad_s) < 0.2
            self._cue_ns = scene.time_ns + _LATEST_CUE_NS
        return Velocities(drive, act, leave) if person_acts else Velocities(drive, leave, act)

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
        gone = actor.y_m * math.copysign(1, encounter.walk_m_s) >= _ASIDE_M
        return ZERO if gone else Velocity(y=encounter.walk_m_s)


def _towards(actor: Pose, x_m: float, y_m: float) -> Velocity:
    east_m, north_m = x_m - actor.x_m, y_m - actor.y_m
    distance_m = math.hypot(east_m, north_m)
    if distance_m < 0.02:
        return ZERO
    gain_per_s = min(_GAIN_PER_S, _HURRY_M_S / distance_m)
    return Velocity(east_m * gain_per_s, north_m * gain_per_s)
