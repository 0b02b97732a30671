"""The ground that the robot would cover before it could stop, and who is on it.

A place on the floor is a complex number in the robot's frame: x ahead and y to the left. Turning
is then a multiplication, and plain Python is quicker than NumPy for the few that matter.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from decision_node.core.inputs import Twist
from decision_node.core.policy import Robot

GRAZING = 0.002
"""A gap that closes by less than this share of the robot's speed is not narrowing."""
_LEG_SPACING_M, _MOST_FORKS = 0.4, 12
_NEGLIGIBLE_M = 0.01

Side = tuple[complex, complex, float]
"""Its start, the turn that lays it along x, and its length."""
Box = tuple[float, float, float, float]
"""Back, front, right and left."""
Gap = Callable[[complex], tuple[float, complex]]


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


_HERE = Pose()


class Footprint:
    """The convex hull of the robot's outline. A round robot is one corner with a radius.

    The hull can slide past someone who stands in a notch, so the notches' sides are kept too.
    """

    def __init__(self, robot: Robot) -> None:
        outline = [complex(*xy) for xy in robot.footprint or ()]
        self.corners = _hull(outline) if outline else [0j]
        self.radius_m = robot.radius_m or 0.0
        self.reach_m = max(map(abs, self.corners))
        xs, ys = [c.real for c in self.corners], [c.imag for c in self.corners]
        self.box = min(xs), max(xs), min(ys), max(ys)
        self._bounds = self.swept_box(0j, 0.0, 0.0)
        self._edges, self._outline = _sides(self.corners), _sides(outline)
        self.notches: list[Gap] = [
            partial(_gap_to_side, side) for side in self._outline if self._is_notch(side)
        ]
        self._arms = [1j * corner for corner in self.corners]

    def speed_mps(self, twist: Twist) -> float:
        """That of the fastest point."""
        linear, yaw = complex(twist[0], twist[1]), twist[2]
        if not yaw:
            return abs(linear)
        return max([abs(linear + yaw * arm) for arm in self._arms]) + abs(yaw) * self.radius_m

    def holds(self, place: complex) -> bool:
        if abs(place) > self.reach_m + self.radius_m or self.gap(place)[1]:
            return False
        if not self.notches:
            return True
        # Seen from inside, the sides go once round.
        ends = [start - place for start, _, _ in self._outline]
        turns = (b * a.conjugate() for a, b in zip(ends, [*ends[1:], ends[0]], strict=True))
        return abs(sum(map(cmath.phase, turns))) > 1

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

    def cut_short(self, place: complex, travel: complex) -> complex:
        """Nobody walks through the robot."""
        for passed in _steps(self._bounds, place, travel, 0.1):
            if self.holds(passed):
                return passed - place
        return travel

    def swept_box(self, shift: complex, turn_rad: float, pad_m: float) -> Box:
        """One that holds the robot all along a steady twist, also if it ceases to turn."""
        turn_rad = abs(turn_rad)
        # Its course strays from the straight one by no more than its heading does on average.
        pad_m += (
            self.radius_m + min(turn_rad / 2, 2.0) * abs(shift) + min(turn_rad, 2.0) * self.reach_m
        )
        (back, front, right, left), x, y = self.box, shift.real, shift.imag
        back, front = (back + x, front) if x < 0 else (back, front + x)
        right, left = (right + y, left) if y < 0 else (right, left + y)
        return back - pad_m, front + pad_m, right - pad_m, left + pad_m

    def _is_notch(self, side: Side) -> bool:
        middle = side[0] + side[1].conjugate() * side[2] / 2
        return all(((middle - a) * along).imag > _NEGLIGIBLE_M for a, along, _ in self._edges)


class Leg:
    """A stretch of one steady twist, and the ground within a clearance of the robot on it."""

    __slots__ = ("_box", "_footprint", "_stride_m", "shift", "start", "turn_rad")

    def __init__(
        self, footprint: Footprint, clearance_m: float, start: Pose, shift: complex, turn_rad: float
    ) -> None:
        if abs(turn_rad) > math.tau:  # A second time round covers nothing new.
            shift, turn_rad = shift * math.tau / abs(turn_rad), math.copysign(math.tau, turn_rad)
        self.start, self.shift, self.turn_rad = start, shift, turn_rad
        self._footprint = footprint
        self._box = footprint.swept_box(shift, turn_rad, clearance_m)
        self._stride_m = 0.08 if clearance_m > 0.4 else max(clearance_m / 5, 0.01)

    def holds(self, place: complex, travel: complex, clearance_m: float) -> bool:
        """``clearance_m`` is at most the one that it was made with."""
        origin, heading = self.start
        back = heading.conjugate()
        places = _steps(self._box, (place - origin) * back, travel * back, 2 * self._stride_m)
        footprint = self._footprint
        if len(places) > 1 and abs(self.turn_rad) > 1e-3:
            # A turning robot keeps to a ring about the centre of its turn.
            centre = 1j * self.shift / self.turn_rad
            inner_m = footprint.gap(centre)[0] - clearance_m
            outer_m = max([abs(corner - centre) for corner in footprint.corners])
            outer_m += footprint.radius_m + clearance_m
            places = [each for each in places if inner_m <= abs(each - centre) <= outer_m]
        for each in places:
            if self._meets(footprint.gap, each, clearance_m):
                return True
        notches = footprint.notches
        return any(self._meets(side, each, clearance_m) for side in notches for each in places)

    def _meets(self, gap_of: Gap, origin: complex, clearance_m: float) -> bool:
        """Follow a place as the robot would see it, in steps that cannot pass over a meeting.

        The shape is convex, so the gap shrinks no faster than it does now, plus what the turn
        can add. Far from the robot, one step therefore covers the whole leg.
        """
        shift, turn_rad, seen, done = self.shift, self.turn_rad, origin, 0.0
        length_m = abs(shift + 1j * turn_rad * seen)  # Of the place's course, which is a circle.
        if length_m < 1e-9:
            return False
        bend_m = abs(turn_rad) * length_m
        while True:
            gap_m, away = gap_of(seen)
            if not away:
                return done > 0
            closing_m = ((shift + 1j * turn_rad * seen) * away.conjugate()).real
            spare_m, short_m = gap_m - clearance_m, GRAZING * length_m - closing_m
            if spare_m <= 0 and short_m < 0:
                return True
            if done >= 1 or short_m >= bend_m * (1 - done):
                return False
            step = short_m / bend_m if short_m > 0 else 0.0
            if spare_m > 0:
                rate_m = closing_m + math.sqrt(closing_m * closing_m + 2 * bend_m * spare_m)
                if 2 * spare_m > rate_m * (1 - done):
                    return False
                step = max(2 * spare_m / rate_m, step)
            done = min(done + max(step, self._stride_m / length_m), 1.0)
            seen = _HERE.after(shift * done, turn_rad * done).inward(origin)


class Path:
    """The footprint and its clearance, swept through the reaction and then through braking.

    A zero twist does not keep its curve, because each axis brakes by itself. So the path forks
    wherever the brakes may act, from now on: along the arc, straight on, between the two, turning
    on the spot, and drifting towards the faster of a holonomic base's two axes.
    """

    def __init__(self, robot: Robot, footprint: Footprint, twist: Twist, extra_m: float = 0.0):
        self.twist, self._footprint = twist, footprint
        self.clearance_m = robot.margin_m + robot.object_radius_m
        (x, y, yaw), speed_mps = twist, footprint.speed_mps(twist)
        self.speed_mps = speed_mps
        self.lasts_s = robot.reaction_s + speed_mps / robot.braking_mps2
        self._reacting_s = robot.reaction_s + extra_m / speed_mps
        # Braking goes as far as full speed does in this time.
        self._braking_s = speed_mps / robot.braking_mps2 / 2
        linear, whole_s = complex(x, y), self._reacting_s + self._braking_s
        self._drift = complex(x * abs(x), y * abs(y)) / robot.braking_mps2 / 2
        self._drift_m = abs((self._drift * linear.conjugate()).imag / abs(linear)) if y else 0.0
        self._box = footprint.swept_box(
            linear * whole_s, yaw * whole_s, self.clearance_m + self._drift_m
        )
        self._legs: list[Leg] = []

    def holds(self, place: complex, travel: complex = 0j) -> bool:
        """Whether the robot would close in on something at a place, or on its way from there.

        When each would arrive is left out, because nobody knows how the robot will brake.
        """
        if not _span(self._box, place, travel):
            return False
        arc, *forks = self.legs
        clearance_m, travel = self.clearance_m, travel and self._footprint.cut_short(place, travel)
        if arc.holds(place, travel, clearance_m):
            return True
        if forks and not travel and (gap_m := self._footprint.gap(place)[0]):
            # A robot that draws away from someone may swing back a little as it brakes.
            clearance_m = min(clearance_m, gap_m)
        return any(fork.holds(place, travel, clearance_m) for fork in forks)

    def poses(self, spacing_m: float) -> Iterator[list[Pose]]:
        """Along each leg, for drawing."""
        for leg in self.legs:
            length_m = abs(leg.shift) + abs(leg.turn_rad) * self._footprint.reach_m
            count = max(math.ceil(length_m / spacing_m), 1)
            shares = (i / count for i in range(count + 1))
            yield [leg.start.after(leg.shift * share, leg.turn_rad * share) for share in shares]

    @property
    def legs(self) -> list[Leg]:
        """Made when first needed, since most paths have nobody near them."""
        if not self._legs:
            self._legs = [Leg(self._footprint, self.clearance_m, *each) for each in self._forks()]
        return self._legs

    def _forks(self) -> Iterator[tuple[Pose, complex, float]]:
        linear, yaw = complex(self.twist[0], self.twist[1]), self.twist[2]
        reacting_s, braking_s = self._reacting_s, self._braking_s
        whole_s, braking_m = reacting_s + braking_s, abs(linear) * braking_s
        yield _HERE, linear * whole_s, yaw * whole_s
        fan_m = abs(yaw) * whole_s * (braking_m + self._footprint.reach_m)
        fans = fan_m > _NEGLIGIBLE_M and braking_m > _NEGLIGIBLE_M
        if not fans and self._drift_m <= _NEGLIGIBLE_M:
            return
        reacted = _HERE.after(linear * reacting_s, yaw * reacting_s)
        if fans:
            yield reacted, linear * braking_s, 0.0
            yield reacted, 0j, yaw * braking_s
            count = min(math.ceil(fan_m / _LEG_SPACING_M), _MOST_FORKS)
            for turning_s in (whole_s * fork / count for fork in range(count)):
                start = _HERE.after(linear * turning_s, yaw * turning_s)
                yield start, linear * min(whole_s - turning_s, braking_s), 0.0
        if self._drift_m > _NEGLIGIBLE_M:
            for start in (_HERE, reacted):
                yield start, self._drift, 0.0
                if fans:
                    yield start, self._drift, yaw * braking_s


def _span(box: Box, place: complex, travel: complex) -> tuple[float, float] | None:
    """The shares of a travel between which it is in a box, if it ever is."""
    back, front, right, left = box
    first, last = 0.0, 1.0
    for at, by, low, high in (
        (place.real, travel.real, back, front),
        (place.imag, travel.imag, right, left),
    ):
        if by:
            enters, leaves = (low - at) / by, (high - at) / by
            if by < 0:
                enters, leaves = leaves, enters
            first, last = enters if enters > first else first, leaves if leaves < last else last
        elif not low <= at <= high:
            return None
    return (first, last) if first <= last else None


def _steps(box: Box, place: complex, travel: complex, spacing_m: float) -> list[complex]:
    """Places along the part of a travel that lies in a box."""
    if not (span := _span(box, place, travel)):
        return []
    if not travel:
        return [place]
    place, travel = place + travel * span[0], travel * (span[1] - span[0])
    count = int(abs(travel) / spacing_m) + 1
    return [place + travel * (i / count) for i in range(count + 1)]


def _sides(corners: Sequence[complex]) -> list[Side]:
    ends = zip(corners, [*corners[1:], *corners[:1]], strict=True)
    return [(a, (b - a).conjugate() / abs(b - a), abs(b - a)) for a, b in ends if a != b]


def _gap_to_side(side: Side, place: complex) -> tuple[float, complex]:
    start, along, length = side
    seen = (place - start) * along
    seen -= min(max(seen.real, 0.0), length)
    return abs(seen), seen and seen * along.conjugate() / abs(seen)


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
