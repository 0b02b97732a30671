"""A robot and people on a floor, and the judge of who hit whom.

This is the oracle for the stopping path, so it imports nothing from the package. It uses the true
outline, concave or not, and the true motion.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

TICK_S = 0.02
STILL = (0.0, 0.0, 0.0)
CREEP_MPS = 0.01
"""A point that closes in more slowly than this is not moving towards anyone."""


class State(NamedTuple):
    """The pose on the floor, and the velocity in the robot's frame."""

    x: float = 0.0
    y: float = 0.0
    heading: float = 0.0
    ahead_mps: float = 0.0
    left_mps: float = 0.0
    yaw_rps: float = 0.0
    curvature: float = 0.0
    """Where a car's wheels point."""

    def to_robot(self, x, y):
        cos, sin, x, y = math.cos(self.heading), math.sin(self.heading), x - self.x, y - self.y
        return cos * x + sin * y, cos * y - sin * x

    def to_floor(self, x, y):
        cos, sin = math.cos(self.heading), math.sin(self.heading)
        return self.x + cos * x - sin * y, self.y + sin * x + cos * y

    def velocity_at(self, x, y):
        return self.ahead_mps - self.yaw_rps * y, self.left_mps + self.yaw_rps * x

    @property
    def is_still(self):
        return self[3:6] == STILL


class Body:
    """A polygon, or a disc about the origin."""

    def __init__(self, corners=None, radius_m=None):
        self.corners, self.radius_m = corners, radius_m
        self.reach_m = radius_m or max(math.hypot(*corner) for corner in corners)
        self._sides = corners and list(zip(corners, corners[1:] + corners[:1], strict=True))

    def nearest_points(self, x, y):
        """The nearest point of each side, since two sides of a notch can both be touched."""
        if self.radius_m:
            share = self.radius_m / math.hypot(x, y)
            return [(x * share, y * share)]
        points = []
        for (ax, ay), (bx, by) in self._sides:
            dx, dy = bx - ax, by - ay
            share = min(max(((x - ax) * dx + (y - ay) * dy) / (dx * dx + dy * dy), 0.0), 1.0)
            points.append((ax + share * dx, ay + share * dy))
        return points

    def nearest(self, x, y):
        return min((math.hypot(x - px, y - py), px, py) for px, py in self.nearest_points(x, y))

    def contains(self, x, y):
        if self.radius_m:
            return math.hypot(x, y) <= self.radius_m
        crossings = sum(
            (ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay)
            for (ax, ay), (bx, by) in self._sides
        )
        return crossings % 2 == 1

    def distance_m(self, x, y):
        return 0.0 if self.contains(x, y) else self.nearest(x, y)[0]

    def edge_point(self, rng):
        """A random point of the outline."""
        if self.radius_m:
            angle = rng.uniform(0, math.tau)
            return self.radius_m * math.cos(angle), self.radius_m * math.sin(angle)
        (ax, ay), (bx, by) = rng.choice(self._sides)
        share = rng.choice([0.0, rng.random()])
        return ax + share * (bx - ax), ay + share * (by - ay)


@dataclass(frozen=True)
class Base:
    """Each axis follows its command by itself, at its own rates."""

    kind: str
    speeding_mps2: float
    braking_mps2: float
    yaw_speeding_rps2: float
    yaw_braking_rps2: float
    steering_per_m_s: float = 2.0
    recentres: bool = False
    """A car's wheels go straight on a zero command."""

    def step(self, state, command):
        x, y, heading, ahead, left, yaw, curvature = state
        ahead_to = _approach(ahead, command[0], self.speeding_mps2, self.braking_mps2)
        left_to = _approach(left, command[1], self.speeding_mps2, self.braking_mps2)
        if self.kind == "car":
            if command[0] or self.recentres:
                aim, rate = command[0] and command[2] / command[0], self.steering_per_m_s
                curvature = _approach(curvature, aim, rate, rate)
            yaw_to = ahead_to * curvature
        else:
            yaw_to = _approach(yaw, command[2], self.yaw_speeding_rps2, self.yaw_braking_rps2)
        half_s = TICK_S / 2
        turn, dx, dy = (
            (yaw + yaw_to) * half_s,
            (ahead + ahead_to) * half_s,
            (left + left_to) * half_s,
        )
        cos, sin = math.cos(heading + turn / 2), math.sin(heading + turn / 2)
        x, y = x + cos * dx - sin * dy, y + sin * dx + cos * dy
        return State(x, y, heading + turn, ahead_to, left_to, yaw_to, curvature)


def _approach(value, aim, speeding, braking):
    if value == aim:
        return aim
    if value * (aim - value) >= 0:
        return min(max(aim, value - speeding * TICK_S), value + speeding * TICK_S)
    aim = aim if aim * value > 0 else 0.0
    return min(max(aim, value - braking * TICK_S), value + braking * TICK_S)


class Person(NamedTuple):
    """They keep their course."""

    x: float
    y: float
    x_mps: float = 0.0
    y_mps: float = 0.0
    radius_m: float = 0.25

    def at(self, tick):
        return self.x + self.x_mps * tick * TICK_S, self.y + self.y_mps * tick * TICK_S

    @property
    def walks(self):
        return bool(self.x_mps or self.y_mps)


def closing_mps(body, state, person, tick):
    """How fast the robot's touching point moves towards a person; None if they do not touch."""
    x, y = person.at(tick)
    if math.hypot(x - state.x, y - state.y) > body.reach_m + person.radius_m:
        return None
    x, y = state.to_robot(x, y)
    distance_m, px, py = body.nearest(x, y)
    if distance_m > person.radius_m:
        return None
    along_x, along_y = state.velocity_at(px, py)
    return (along_x * (x - px) + along_y * (y - py)) / distance_m


def was_too_late(body, base, states, person, braking_tick):
    """Whether the contact that ends ``states`` could not have been ruled out by braking then.

    Someone standing must be hit by that robot too. Someone walking must arrive before it stands.
    """
    last = len(states) - 1
    if braking_tick >= last:
        return True
    state, tick = states[braking_tick], braking_tick
    while not state.is_still:
        state, tick = base.step(state, STILL), tick + 1
        if closing_mps(body, state, person, tick) is not None:
            return True
    return person.walks and tick > last
