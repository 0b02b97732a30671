"""The hall's course: routes with turns and docks, and one person on or near each.

A person moves by the clock alone, and every encounter begins at rest. So each policy meets the same
people at the same moments, and nothing but the robot's own stop prevents a contact.
"""

from __future__ import annotations

import math
import random
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum

from decision_node.core.gate import ZERO, Velocity
from decision_node.core.units import NS_PER_S
from decision_node.sim.encounters import Velocities
from decision_node.sim.geometry import (
    BRAKING_M_S2,
    HALF_WIDTH_M,
    LANE_HALF_WIDTH_M,
    Pose,
    TrueScene,
    gap_m,
)
from decision_node.sim.route import SPACING_M, Leg, Planner, Waypoint, lay_route
from decision_node.sim.synthetic import PERIOD_NS, DepthDetector, Frames

CRUISE_M_S, DOCKING_M_S, CREEPING_M_S = 1.5, 0.5, 0.3
TURNING_RAD_S2 = 2.5
"""How fast the base changes its rate of turn."""
REACTION_S = 0.4
"""What the ground truth allows a robot before it brakes."""

_CLEARANCE_M = LANE_HALF_WIDTH_M - HALF_WIDTH_M
_BESIDE_M = (1.0, 1.6)
"""From the route to the centre of someone beside it, which leaves them 0.45 to 1.05 m."""
_PLACING_PER_S, _WALKING_PER_S = 8.0, 2.0


class Kind(str, Enum):
    STANDS = "stands in the lane"
    LOST = "stands in the lane, and the detector loses them"
    CROSSES = "crosses the lane"
    ON_THE_TURN = "stands on the arc of a turn"
    IN_THE_DOCK = "stands in the dock"
    BESIDE = "stands beside the lane"
    ONCOMING = "walks beside the lane"
    PAST_THE_TURN = "stands straight on from a turn"
    FACING_THE_DOCK = "stands ahead while the robot reverses"
    AT_THE_STATION = "stands beyond where the robot creeps to"
    BEHIND = "stands behind as the robot leaves"


IN_THE_WAY = (Kind.STANDS, Kind.LOST, Kind.CROSSES, Kind.ON_THE_TURN, Kind.IN_THE_DOCK)
# Dealt as a shuffled deck, so that in every twelve encounters six people are in the way.
_DECK = (*Kind, Kind.CROSSES)


@dataclass(frozen=True)
class HallEncounter:
    """Times count from the moment that the robot is asked to go."""

    kind: Kind
    route: Sequence[Waypoint]
    person: Pose
    """Where they start, facing the way that they will walk."""
    leaves_s: float
    pace_m_s: float
    dropout_s: tuple[float, float] = (0.0, 0.0)
    """From when until when the detector does not see them."""

    def person_at(self, time_s: float) -> Pose:
        return self.person.after(self.pace_m_s * max(time_s - self.leaves_s, 0))


def draw_course(count: int, seed: int) -> list[HallEncounter]:
    """Each route begins where the last ended. A longer course begins with the same encounters."""
    rng, start = random.Random(seed), Pose(0, 0)
    course: list[HallEncounter] = []
    while len(course) < count:
        for kind in rng.sample(_DECK, len(_DECK)):
            course.append(draw_encounter(kind, start, rng))
            start = course[-1].route[-1].pose
    return course[:count]


def draw_encounter(kind: Kind, start: Pose, rng: random.Random) -> HallEncounter:
    # Turning towards the hall's middle keeps a long course on the floor.
    turn = math.copysign(1, start.sees(Pose(0, 0))[1])
    route = lay_route(start, _legs(kind, turn * math.pi / 2))
    side, pace_m_s = rng.choice((-1, 1)), rng.uniform(0.6, 1.2)

    # Most people are placed by a waypoint, and leave sideways a while after the robot is due there.
    along_m, ahead_m, aside_m = rng.uniform(4.5, 5.5), 0.0, rng.uniform(0, 0.4)
    late_s = rng.uniform(1, 3)
    if kind in (Kind.BESIDE, Kind.ONCOMING):
        aside_m = rng.uniform(*_BESIDE_M)
    elif kind is Kind.IN_THE_DOCK:
        along_m, side = rng.uniform(4.4, 5.0), -int(turn)
    elif kind is Kind.PAST_THE_TURN:
        along_m, ahead_m, side = 3.0, rng.uniform(3, 3.5), -int(turn)
        late_s += 1
    elif kind is Kind.FACING_THE_DOCK:
        along_m, ahead_m = 2.5, rng.uniform(1.5, 2.5)
    elif kind is Kind.AT_THE_STATION:
        along_m, ahead_m = 3.0, rng.uniform(2.5, 3.1)
    elif kind is Kind.BEHIND:
        along_m, ahead_m = 0.0, -rng.uniform(1, 2)
    met = route[round(along_m / SPACING_M)]
    across_rad = side * math.pi / 2
    person = met.pose.after(ahead_m).after(0, across_rad).after(aside_m)

    if kind is Kind.CROSSES:
        person = person.after(-aside_m - pace_m_s * (met.due_s + rng.uniform(-1.2, 0.2)))
        return HallEncounter(kind, route, person, 0.0, pace_m_s)
    if kind is Kind.ONCOMING:
        person = person.after(0, across_rad).after(-pace_m_s * met.due_s)
        return HallEncounter(kind, route, person, 0.0, pace_m_s)
    lost_s = met.due_s + rng.uniform(-1, 0.5)
    dropout_s = (lost_s, lost_s + rng.uniform(1, 2)) if kind is Kind.LOST else (0.0, 0.0)
    leaves_s = max(met.due_s + late_s, dropout_s[1])
    return HallEncounter(kind, route, person, leaves_s, pace_m_s, dropout_s)


def _legs(kind: Kind, turn_rad: float) -> list[Leg]:
    if kind in (Kind.ON_THE_TURN, Kind.PAST_THE_TURN):
        return [Leg(3, CRUISE_M_S), Leg(3.15, CRUISE_M_S, turn_rad), Leg(1.5, CRUISE_M_S)]
    if kind in (Kind.IN_THE_DOCK, Kind.FACING_THE_DOCK):
        return [Leg(2.5, CRUISE_M_S), Leg(1.9, -DOCKING_M_S, turn_rad), Leg(0.6, -DOCKING_M_S)]
    if kind is Kind.AT_THE_STATION:
        return [Leg(3, CRUISE_M_S), Leg(1, CREEPING_M_S)]
    return [Leg(4 if kind is Kind.BEHIND else 7.5, CRUISE_M_S)]


def is_hazard(robot: Pose, ahead: Sequence[Waypoint], person: Pose, pace_m_s: float) -> bool:
    """Whether the person is in the lane that the robot needs to stop in, or is walking into it.

    That lane is the footprint with 0.25 m around it, along the route ``ahead``, for as far as the
    robot would go at the planner's speed. It owes nothing to the node's own path or speed.
    """
    speed_m_s = ahead[0].speed_m_s if ahead else 0.0
    braking_s = abs(speed_m_s) / BRAKING_M_S2
    needed = ahead[: math.ceil(abs(speed_m_s) * (REACTION_S + braking_s / 2) / SPACING_M)]
    lane = [each.pose for each in needed[::-4] if each.speed_m_s * speed_m_s > 0]
    walk_m = pace_m_s * (REACTION_S + braking_s)
    for step in range(math.ceil(walk_m / 0.25) + 1):
        place = person.after(min(0.25 * step, walk_m))
        # Someone whom the robot is leaving behind is no hazard, however close.
        within_m = min(_CLEARANCE_M, gap_m(robot, place) or math.inf)
        if any(gap_m(pose, place) < within_m for pose in lane):
            return True
    return False


class HallDirector:
    """Plays the course: the planner, the person and the detector, one scene at a time.

    Between encounters the robot rests, and the mannequin is carried to its next place unseen.
    """

    def __init__(self, course: Sequence[HallEncounter], seed: int) -> None:
        self._course, self._detector = course, DepthDetector(seed)
        self._planner = Planner(course[0].route)
        self._began_ns = 0
        self._exposed: Frames | None = None
        self.played = 0
        self.driving = self.hazard = self.hidden = False
        self.frames: Frames | None = None
        """What the cameras deliver with this scene. They took it one scene ago."""

    @property
    def finished(self) -> bool:
        return self.played == len(self._course)

    def step(self, scene: TrueScene, may_begin: bool = True) -> Velocities:
        encounter, exposes = self._course[self.played], scene.time_ns % PERIOD_NS == 0
        placed = math.dist(scene.person[:2], encounter.person[:2]) < 0.03
        if may_begin and placed and exposes and not self.driving:
            self.driving, self._began_ns = True, scene.time_ns
            self._planner = Planner(encounter.route)
            self._detector.begin(self.played)
        if self.driving:
            velocities = self._play(scene, encounter)
        else:
            self.hazard, self.hidden = False, True
            velocities = Velocities(person=_chase(scene.person, encounter.person, _PLACING_PER_S))
        self.frames, self._exposed = self._exposed, None
        if exposes and self.driving:
            self._exposed = self._detector.detect(scene, self.hidden)
        elif exposes:
            self._exposed = Frames(scene.time_ns, {name: [] for name in DepthDetector.CAMERAS})
        return velocities

    def _play(self, scene: TrueScene, encounter: HallEncounter) -> Velocities:
        time_s = (scene.time_ns - self._began_ns) / NS_PER_S
        command = self._planner.command(scene.robot)
        pace_m_s = encounter.pace_m_s if time_s >= encounter.leaves_s else 0.0
        person = scene.person._replace(yaw_rad=encounter.person.yaw_rad)
        ahead = encounter.route[self._planner.passed :]
        self.hazard = is_hazard(scene.robot, ahead, person, pace_m_s)
        self.hidden = encounter.dropout_s[0] <= time_s < encounter.dropout_s[1]
        if self._planner.arrived:
            self.played, self.driving = self.played + 1, False
            return Velocities()
        target = encounter.person_at(time_s).after(pace_m_s / _WALKING_PER_S)
        return Velocities(command, _chase(person, target, _WALKING_PER_S))


def _chase(person: Pose, target: Pose, gain_per_s: float) -> Velocity:
    east_m, north_m = target.x_m - person.x_m, target.y_m - person.y_m
    if math.hypot(east_m, north_m) < 0.001:
        return ZERO
    return Velocity(east_m * gain_per_s, north_m * gain_per_s)
