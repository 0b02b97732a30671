"""What one sensor sees: where its detections stand on the floor, and which ground it watches."""

from __future__ import annotations

import cmath
import math
from collections.abc import Iterable
from functools import cached_property

from decision_node.core.inputs import Lens, Twist, Viewpoint
from decision_node.core.policy import Source
from decision_node.scene.detections import Row
from decision_node.scene.lenses import Unprojection, unprojection
from decision_node.scene.path import GRAZING, Footprint
from decision_node.scene.sight import direction_of

FARTHEST_M = 300.0
NEAREST_M = 0.5
"""Closer than this, a depth camera has no depth and a detector sees too little of a person."""
_WAIST_M = 1.0
_CUT_SHARE = 0.01
"""A box that ends this near the image's bottom, as a share of its height, may be cut off there."""
_PROBES_M = (0.25, 0.5, 1.0, 2.0, 4.0, 16.0)
_LEVEL = Viewpoint("", True, (0.0, 0.0, 0.0))


class Camera:
    """Any sensor with a view, a lidar too. Places are in the robot's frame."""

    def __init__(
        self, source: Source, footprint: Footprint, facts: Iterable[Viewpoint | Lens] = ()
    ):
        self._footprint, self._view_deg = footprint, source.view_deg
        # Of two facts about one thing, the later holds.
        latest = {each.of_sensor if isinstance(each, Viewpoint) else None: each for each in facts}
        self.facts = tuple(latest.values())
        self.lens = next((each for each in self.facts if isinstance(each, Lens)), None)
        viewpoints = {each.of_sensor: each for each in self.facts if isinstance(each, Viewpoint)}
        self.is_lost = any(each.origin_m is None for each in viewpoints.values())
        """A transform that it needs is missing."""
        self._on_robot, self.has_positions = True in viewpoints, False in viewpoints
        self._positions = _flattened(viewpoints.get(False))
        self.is_in_odometry_frame = self.has_positions and viewpoints[False].origin_m == ()
        sensor = viewpoints.get(True, _LEVEL)
        if not sensor.rotation:
            sensor, self._view_deg = _LEVEL, None
        self.eye, *self._axes = _flattened(sensor)
        self._height_m, self._up = (sensor.origin_m or (0.0,))[-1], sensor.rotation[6:]

    def place(self, row: Row) -> complex | None:
        """Of a detection's position; None where it is unknown."""
        origin, along_x, along_y, along_z = self._positions
        z = row[9] if row[9] == row[9] or abs(along_z) > 0.1 else 0.0  # A height may be left out.
        place = origin + along_x * row[7] + along_y * row[8] + along_z * z
        return place if abs(place.real) + abs(place.imag) < 1e8 else None

    def place_box(self, row: Row) -> complex | None:
        """Where the middle of a box's bottom edge meets the floor; None where that is unknown."""
        # A box that ends above the second row is in fractions of the image, not in pixels.
        if not (row[6] > 0 and 2 <= row[5] < self._cut_from_px):
            return None
        level, rise = self._ray((row[2] + row[4]) / 2, row[5])
        if not rise < 0:
            return None  # At or above the horizon, so its feet are hidden or it is off the floor.
        reach = self._height_m / -rise
        return self.eye + level * (reach if reach < FARTHEST_M else FARTHEST_M)

    @cached_property
    def view(self) -> tuple[complex, float] | None:
        """The direction of the view's middle and half its width in radians, if they are known."""
        # An optical frame's y points down the image, and any other frame's is about level.
        up_x, up_y, up_z = self._up
        optical = self.lens or abs(up_x) > 0.99 or abs(up_y) > max(0.15, up_z)
        if not abs(ahead := self._axes[2 if optical else 0]) > 0.1:
            return (1 + 0j, math.pi) if self._view_deg == 360 else None  # It looks up or down.
        ahead /= abs(ahead)
        if isinstance(self._view_deg, tuple):
            right, left = map(math.radians, self._view_deg)
            return ahead * cmath.rect(1.0, (right + left) / 2), (left - right) / 2
        if self._view_deg:
            return ahead, math.radians(self._view_deg) / 2
        if self.lens is None or not self._on_robot:
            return None
        rays = (self._ray(u, self.lens.center_px[1])[0] for u in (0.0, self.lens.size_px[0]))
        right, left = sorted(cmath.phase(ray / ahead) for ray in rays)
        if not right < left:
            return None
        return ahead * cmath.rect(1.0, (right + left) / 2), (left - right) / 2

    def watches(self, place: complex, radius_m: float) -> bool:
        """Whether the whole of something there would be in view, from side to side."""
        if self.view is None:
            return False
        (middle, half_rad), offset = self.view, place - self.eye
        if (distance_m := abs(offset)) < max(NEAREST_M, self._blind_within_m):
            return False
        beside_rad = math.asin(min(radius_m / distance_m, 1.0))
        return half_rad >= math.pi or abs(cmath.phase(offset / middle)) + beside_rad <= half_rad

    def is_approached(self, twist: Twist) -> bool:
        """Whether a motion narrows the gap to any place in view. With no view, any motion does."""
        linear, yaw = complex(twist[0], twist[1]), twist[2]
        least_mps = GRAZING * self._footprint.speed_mps(twist)
        return not self._probes or any(
            ((linear + 1j * yaw * place) * away).real > least_mps for place, away in self._probes
        )

    @cached_property
    def _probes(self) -> list[tuple[complex, complex]]:
        if self.view is None:
            return []
        middle, half_rad = self.view
        rays = [middle * cmath.rect(1.0, half_rad * step / 4) for step in range(-4, 5)]
        places = [self.eye + ray * distance_m for ray in rays for distance_m in _PROBES_M]
        outside = ((place, self._footprint.gap(place)[1]) for place in places)
        return [(place, away.conjugate()) for place, away in outside if away]

    @cached_property
    def _blind_within_m(self) -> float:
        """Nearer than this, a high camera sees over the waist of someone who stands there."""
        if not (self.lens and self._height_m > _WAIST_M):
            return 0.0
        level, rise = self._ray(self.lens.center_px[0], self.lens.size_px[1])
        return abs(level) * (self._height_m - _WAIST_M) / -rise if rise < 0 else math.inf

    def _ray(self, u_px: float, v_px: float) -> tuple[complex, float]:
        """A pixel's direction in the robot's frame: along the floor, and upwards."""
        x, y, z = self._through_lens(u_px, v_px)
        (along_x, along_y, along_z), (up_x, up_y, up_z) = self._axes, self._up
        return along_x * x + along_y * y + along_z * z, up_x * x + up_y * y + up_z * z

    @cached_property
    def _through_lens(self) -> Unprojection:
        assert self.lens is not None
        return unprojection(self.lens)

    @cached_property
    def _cut_from_px(self) -> float:
        """No box that ends below this row shows its feet, nor any from a camera on its side."""
        upright = self._up[1] < 0.1 - abs(self._up[0]) and self._height_m > 0
        return self.lens.size_px[1] * (1 - _CUT_SHARE) if self.lens and upright else 0.0


def unwatched(cameras: Iterable[Camera]) -> str:
    """The directions that lie in no camera's view, in words; empty if there are none.

    It is also empty while any view is unknown.
    """
    views = [camera.view for camera in cameras]
    if None in views:
        return ""
    blind = [
        not any(abs(cmath.phase(ray / middle)) <= half for middle, half in filter(None, views))
        for ray in (cmath.rect(1.0, math.radians(degree + 0.5)) for degree in range(360))
    ]
    gaps = []
    for first in (degree for degree in range(360) if blind[degree] and not blind[degree - 1]):
        width = (blind[first:] + blind[:first]).index(False)
        middle = direction_of(cmath.rect(1.0, math.radians(first + width / 2)))
        gaps.append(f"{width} degrees {middle} (bearings {first} to {(first + width) % 360})")
    if not gaps:
        return "no camera watches any direction" if blind[0] else ""
    return f"no camera watches {', '.join(gaps)}, so the robot moves there unprotected"


def _flattened(viewpoint: Viewpoint | None) -> tuple[complex, ...]:
    """A frame's origin and its three axes, as seen from above."""
    _, _, origin_m, r = viewpoint or _LEVEL
    return complex(*(origin_m or (0.0, 0.0))[:2]), *(complex(r[i], r[i + 3]) for i in range(3))
