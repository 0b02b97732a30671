"""The ground that the robot would cover before it could stop, and who is on it.

A place on the floor is a complex number in the robot's frame: x ahead and y to the left. Turning
is then a multiplication, and plain Python is quicker than NumPy for the few that matter.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from decision_node.core.inputs import Twist
from decision_node.core.policy import Robot

GRAZING = 0.002
"""A gap that closes by less than this share of the robot's speed is not narrowing."""
_LEG_SPACING_M = 0.4
_NEGLIGIBLE_M = 0.01


class Pose(NamedTuple):
    place: complex = 0j
    heading: complex = 1 + 0j
    """Of length 1."""

    def after(self, shift: complex, turn_rad: float) -> Pose:
        """Where a steady twist leads. ``shift`` is what it would cover if it did not turn."""
        heading = cmath.rect(1.0, turn_rad)
        if abs(turn_rad) > 1e-6:
            shift *= (heading - 1) / (1j * turn_rad)
        return Pose(self.place + self.heading * shift, self.heading * heading)

    def inward(self, place: complex) -> complex:
        """From the frame that this pose is given in to the frame that it describes."""
        return (place - self.place) * self.heading.conjugate()

    def outward(self, place: complex) -> complex:
        return self.place + place * self.heading


class Footprint:
    """The convex hull of the robot's outline. A round robot is one corner with a radius."""

    def __init__(self, robot: Robot) -> None:
        self.corners = _hull([complex(*xy) for xy in robot.footprint]) if robot.footprint else [0j]
        self.radius_m = robot.radius_m or 0.0
        self.reach_m = max(map(abs, self.corners))
        xs, ys = [c.real for c in self.corners], [c.imag for c in self.corners]
        self.box = min(xs), max(xs), min(ys), max(ys)
        ends = zip(self.corners, [*self.corners[1:], self.corners[0]], strict=True)
        self._edges = [(a, (b - a).conjugate() / abs(b - a), abs(b - a)) for a, b in ends if a != b]
        self._arms = [1j * corner for corner in self.corners]

    def speed_mps(self, twist: Twist) -> float:
        """That of the fastest point."""
        linear, yaw = complex(twist[0], twist[1]), twist[2]
        if not yaw:
            return abs(linear)
        return max([abs(linear + yaw * arm) for arm in self._arms]) + abs(yaw) * self.radius_m

    def holds(self, place: complex) -> bool:
        return abs(place) <= self.reach_m + self.radius_m and not self.gap(place)[1]

    def gap(self, place: complex) -> tuple[float, complex]:
        """The distance to a place and the direction away from the robot; 0 and 0 inside it."""
        nearest, offset = (math.inf, 0j) if self._edges else (abs(place), place)
        for start, along, length in self._edges:
            seen = (place - start) * along
            if seen.imag < 0:
                x = seen.real
                seen -= 0.0 if x < 0 else x if x < length else length
                if (distance := abs(seen)) < nearest:
                    nearest, offset = distance, seen * along.conjugate()
        if not self.radius_m < nearest < math.inf:
            return 0.0, 0j
        return nearest - self.radius_m, offset / nearest


class Leg(NamedTuple):
    """A stretch of one steady twist."""

    start: Pose
    shift: complex
    turn_rad: float


class Path:
    """The footprint and its clearance, swept through the reaction and then through braking.

    A zero twist does not keep its curve, because each axis brakes by itself. So the path forks
    where the brakes act: along the arc, straight on, between the two, and turning on the spot.
    """

    def __init__(self, robot: Robot, footprint: Footprint, twist: Twist, extra_m: float = 0.0):
        self.twist, self._footprint = twist, footprint
        self.clearance_m = robot.margin_m + robot.object_radius_m
        speed_mps = footprint.speed_mps(twist)
        self.lasts_s = robot.reaction_s + speed_mps / robot.braking_mps2
        linear, yaw = complex(twist[0], twist[1]), twist[2]
        reacting_s = robot.reaction_s + extra_m / speed_mps
        braking_s = speed_mps / robot.braking_mps2 / 2  # As far as at full speed for this long.
        whole_s = reacting_s + braking_s
        self.legs = [Leg(Pose(), linear * whole_s, yaw * whole_s)]
        fan_m = abs(yaw) * braking_s * (abs(linear) * braking_s + footprint.reach_m)
        if fan_m > _NEGLIGIBLE_M and abs(linear) * braking_s > _NEGLIGIBLE_M:
            forks = min(math.ceil(fan_m / _LEG_SPACING_M), 16)
            for fork in range(forks):
                turning_s = reacting_s + braking_s * fork / forks
                start = Pose().after(linear * turning_s, yaw * turning_s)
                self.legs.append(Leg(start, linear * (whole_s - turning_s), 0.0))
            self.legs.append(Leg(self.legs[1].start, 0j, yaw * braking_s))

        # No pose strays further from the straight course than the turn times the distance.
        shift, turn_rad = self.legs[0][1], min(abs(yaw) * whole_s, 2.0)
        pad_m = self.clearance_m + footprint.radius_m + turn_rad * (abs(shift) + footprint.reach_m)
        back, front, right, left = footprint.box
        self._box = (
            back + min(shift.real, 0.0) - pad_m,
            front + max(shift.real, 0.0) + pad_m,
            right + min(shift.imag, 0.0) - pad_m,
            left + max(shift.imag, 0.0) + pad_m,
        )
        self._stride_m = min(max(self.clearance_m / 5, 0.01), 0.08)

    def holds(self, place: complex, travel: complex = 0j) -> bool:
        """Whether the robot would close in on something at a place, or on its way from there.

        When each would arrive is left out, because nobody knows how the robot will brake.
        """
        if not travel:
            back, front, right, left = self._box
            inside = back <= place.real <= front and right <= place.imag <= left
            return inside and any(self._meets(leg, place) for leg in self.legs)
        for passed in self._steps(place, travel):
            if self._footprint.holds(passed):
                return False  # Nobody walks through the robot.
            if any(self._meets(leg, passed) for leg in self.legs):
                return True
        return False

    def poses(self, spacing_m: float) -> Iterator[list[Pose]]:
        """Along each leg, for drawing."""
        for start, shift, turn_rad in self.legs:
            length_m = abs(shift) + abs(turn_rad) * self._footprint.reach_m
            count = max(math.ceil(length_m / spacing_m), 1)
            yield [start.after(shift * i / count, turn_rad * i / count) for i in range(count + 1)]

    def _steps(self, place: complex, travel: complex) -> list[complex]:
        """Places along the part of a line that lies in the path's box."""
        first, last = 0.0, 1.0
        back, front, right, left = self._box
        for at, by, low, high in (
            (place.real, travel.real, back, front),
            (place.imag, travel.imag, right, left),
        ):
            if by:
                enters, leaves = (low, high) if by > 0 else (high, low)
                first, last = max(first, (enters - at) / by), min(last, (leaves - at) / by)
            elif not low <= at <= high:
                return []
        if first > last:
            return []
        count = int((last - first) * abs(travel) / (2 * self._stride_m)) + 1
        return [place + travel * (first + (last - first) * i / count) for i in range(count + 1)]

    def _meets(self, leg: Leg, place: complex) -> bool:
        """Follow the place as the robot would see it, in steps that cannot pass over a meeting.

        The footprint is convex, so the gap shrinks no faster than it does now, plus what the
        turn can add. Far from the robot, one step therefore covers the whole leg.
        """
        start, shift, turn_rad = leg
        gap_of, clearance_m = self._footprint.gap, self.clearance_m
        seen = origin = start.inward(place)
        length_m = abs(shift + 1j * turn_rad * seen)  # Of the place's course, which is a circle.
        if length_m < 1e-9:
            return False
        bend_m, stride, done = abs(turn_rad) * length_m, self._stride_m / length_m, 0.0
        while True:
            gap_m, away = gap_of(seen)
            if not away:
                return done > 0
            closing_m = ((shift + 1j * turn_rad * seen) * away.conjugate()).real
            spare_m = gap_m - clearance_m
            if spare_m <= 0 and closing_m > GRAZING * length_m:
                return True
            if done >= 1:
                return False
            step = stride
            if spare_m > 0:
                rate_m = closing_m + math.sqrt(closing_m * closing_m + 2 * bend_m * spare_m)
                if 2 * spare_m > rate_m * (1 - done):
                    return False
                step = max(2 * spare_m / rate_m, stride)
            done = min(done + step, 1.0)
            seen = Pose().after(shift * done, turn_rad * done).inward(origin)


def _hull(corners: Sequence[complex]) -> list[complex]:
    """Anticlockwise, by Andrew's monotone chain."""
    ordered = sorted(set(corners), key=lambda corner: (corner.real, corner.imag))
    hull: list[complex] = []
    for run in (ordered, ordered[::-1]):
        half: list[complex] = []
        for corner in run:
            while (
                len(half) > 1
                and ((half[-1] - half[-2]).conjugate() * (corner - half[-2])).imag <= 0
            ):
                half.pop()
            half.append(corner)
        hull += half[:-1]
    return hull
