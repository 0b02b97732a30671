"""The view from above: the robot, its zones and the objects that one frame shows.

Places are complex numbers, metres ahead plus metres to the left. Only one frame's detections are
drawn, and no tracks, so that any moment can be shown without running the scene up to it.
"""

from __future__ import annotations

import cmath
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from decision_node.core.inputs import Twist
from decision_node.core.policy import Policy, Robot, Source
from decision_node.core.units import to_ns
from decision_node.messages.checks import Axes, axes_of
from decision_node.recording import Frames
from decision_node.review.camera import MAX_DETECTIONS, SEARCHES_NS, Footage
from decision_node.review.mounts import Mounts
from decision_node.review.travel import asked_twist, motion_words, present_twist, travel_words
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import Detection, Observation
from decision_node.scene.motion import STANDSTILL_MPS
from decision_node.scene.outline import Segment, closed, footprint_outline, path_outline
from decision_node.scene.path import Footprint, Path
from decision_node.scene.scene import Scene, limits
from decision_node.scene.velocities import STANDSTILL_EXTRA_M
from decision_node.stats.timeline import times

_OPEN_SIDE_M, _AROUND_M, _FARTHEST_M = 6.0, 2.0, 200.0
_SAMPLED = 1000


class Placed(NamedTuple):
    place: complex | None
    """None where it is unknown, which counts as anywhere."""
    detection: Detection
    counts: bool


@dataclass(frozen=True)
class Plan:
    title: str
    words: str
    corners: tuple[complex, complex]
    """Of the ground to show. They stay the same throughout a recording."""
    robot: Sequence[Segment]
    zone: Sequence[Segment]
    present: Sequence[Segment] = ()
    """The path of the present velocity, where ``zone`` is that of the full command."""
    objects: Sequence[Placed] = ()
    remembers: bool = False
    """The score counts somebody whom this frame does not show."""


class Plans:
    """One for the stopping path, and one for each fixed zone on positions, in its own frame."""

    def __init__(self, footage: Footage, policy: Policy) -> None:
        self._parts: list[Callable[[int], Plan]] = []
        if policy.robot and policy.follows_robot:
            self._parts.append(_PathPlan(footage, policy, policy.robot).at)
        for name, source in policy.sources.items():
            found = footage.recording.detections_of(source.reading)
            if found and not source.follows_robot and _has_places(found, source):
                self._parts.append(_ZonePlan(footage, policy, name, found).at)

    def __len__(self) -> int:
        return len(self._parts)

    def at(self, time_ns: int) -> list[Plan]:
        return [part(time_ns) for part in self._parts]


def _has_places(found: Detections, source: Source) -> bool:
    """A type for boxes may have room for positions, which its detector leaves at 0."""
    given = (np.nan_to_num(column[:_SAMPLED]).any() for column in found.position)
    return bool(found.position) and (Scene(source.reading.zone).needs_positions or any(given))


def _frame(footage: Footage, source: Source, time_ns: int) -> tuple[str | None, list[Detection]]:
    """The frame's name and the listed objects, of the message that speaks for a moment."""
    reach_ns = max(to_ns(source.timeout_s) // 2, SEARCHES_NS[0])
    if not (near := footage.message_near(source.reading, time_ns, reach_ns)):
        return None, []
    found, index = near
    listed = [each for each in found.of_message(index) if each.score and each.object_class.listed]
    listed.sort(key=lambda each: each.score)
    return found.frame_ids[found.frame_id[index]], listed[-MAX_DETECTIONS:]


class _ZonePlan:
    def __init__(self, footage: Footage, policy: Policy, name: str, found: Detections) -> None:
        self._footage, self._source = footage, policy.sources[name]
        frame_id = next(filter(None, found.frame_ids), "")
        x, y, z = (np.abs(np.nan_to_num(column[:_SAMPLED])) for column in found.position)
        axes = axes_of(
            frame_id, int((z > np.maximum(x, y)).sum()), int((z < np.maximum(x, y)).sum())
        )
        self._optical, zone = axes is Axes.OPTICAL, self._source.reading.zone
        self._title = f"{name} from above" + f", in {frame_id}" * bool(frame_id)

        ahead, aside = limits(zone.z_m if self._optical else zone.x_m), limits(zone.y_m)
        if self._optical:
            aside = -limits(zone.x_m)[1], -limits(zone.x_m)[0]
        (near, far), (right, left) = _closed(*ahead), _closed(*aside)
        corners = [
            complex(near, right),
            complex(far, right),
            complex(far, left),
            complex(near, left),
        ]
        self._zone = closed(corners) if Scene(zone).needs_positions else []
        # In a frame that is fixed to the world, the origin is not the robot.
        self._robot: list[Segment] = []
        if policy.robot and frame_id.lstrip("/") == policy.robot.frame:
            self._robot = footprint_outline(Footprint(policy.robot))
        elif axes is not Axes.FIXED:
            self._robot = closed([0j, -0.5 + 0.25j, -0.5 - 0.25j])
        self._corners = _around([*corners, *([0j] if self._robot else [])])

    def at(self, time_ns: int) -> Plan:
        objects, scene = [], Scene(self._source.reading.zone)
        for each in _frame(self._footage, self._source, time_ns)[1]:
            place = complex(each.z_m, -each.x_m) if self._optical else complex(each.x_m, each.y_m)
            objects.append(
                Placed(place if cmath.isfinite(place) else None, each, scene.counts(each))
            )
        words = motion_words(present_twist(self._footage.recording, time_ns))
        return Plan(self._title, words, self._corners, self._robot, self._zone, (), objects)


class _PathPlan:
    def __init__(self, footage: Footage, policy: Policy, robot: Robot) -> None:
        self._footage, self._policy, self._robot = footage, policy, robot
        self._footprint = Footprint(robot)
        self._outlined = lru_cache(maxsize=256)(self._path)
        self._sources = {n: s for n, s in policy.sources.items() if s.follows_robot}
        self._mounts = Mounts(footage, policy, robot)
        recording, speeds = footage.recording, [np.zeros(1)]
        if found := recording.odometry:
            speeds.append(np.hypot(found.ahead_m_s, found.sideways_m_s))
        if commands := recording.commands:
            speeds.append(np.hypot(commands.x_mps, commands.y_mps))
        top_mps = float(np.nanpercentile(np.concatenate(speeds), 99))
        length_m = top_mps * (robot.reaction_s + top_mps / robot.braking_mps2 / 2)
        reach_m = min(length_m + self._footprint.reach_m + self._footprint.radius_m, _FARTHEST_M)
        self._corners = _around([reach_m * (1 + 1j), reach_m * (-1 - 1j)])

    def at(self, time_ns: int) -> Plan:
        recording = self._footage.recording
        present = present_twist(recording, time_ns) or Twist()
        standing = self._footprint.speed_mps(present) < STANDSTILL_MPS
        asked = _rounded(asked_twist(recording, time_ns) or present)
        full, zone = self._outlined(asked, STANDSTILL_EXTRA_M * standing)
        now, outline = self._outlined(_rounded(present), 0.0)
        paths = [path for path in (full, now) if path]
        objects = [
            Placed(place, detection, place is None or any(path.holds(place) for path in paths))
            for name in self._sources
            for place, detection in self._placed(name, time_ns)
        ]
        return Plan(
            "stopping path from above",
            travel_words(recording, self._robot, time_ns),
            self._corners,
            footprint_outline(self._footprint),
            zone,
            outline,
            objects,
            any(_remembers(recording.frames[name], time_ns) for name in self._sources),
        )

    def _path(self, twist: Twist, extra_m: float) -> tuple[Path | None, list[Segment]]:
        if not 0 < self._footprint.speed_mps(twist) < _FARTHEST_M:
            return None, []
        path = Path(self._robot, self._footprint, twist, extra_m)
        return path, path_outline(path, self._footprint)

    def _placed(self, name: str, time_ns: int) -> Iterator[tuple[complex | None, Detection]]:
        source, recording = self._sources[name], self._footage.recording
        frame_id, rows = _frame(self._footage, source, time_ns)
        if not rows:
            return
        seen = Observation(recording.start_ns + time_ns, frame_id, rows)
        camera, pose = self._mounts.camera(name, seen, time_ns)
        for row in rows:
            place = camera.place(row) if camera.has_positions else camera.place_box(row)
            if place is not None and camera.is_in_odometry_frame:
                place = pose.inward(place)
            yield None if camera.is_lost else place, row


def _remembers(frames: Frames, time_ns: int) -> bool:
    if frames.remembered is None:
        return False
    latest = int(times(frames)[0].searchsorted(time_ns, side="right")) - 1
    return latest >= 0 and bool(frames.remembered[latest] > 0)


def _rounded(twist: Twist) -> Twist:
    """So that a steady robot's outline is worked out once."""
    return Twist(*(round(part / 0.02) * 0.02 if math.isfinite(part) else 0.0 for part in twist))


def _closed(low: float, high: float) -> tuple[float, float]:
    """An open side is drawn far off."""
    low = max(low, -_FARTHEST_M) if math.isfinite(low) else min(high, 0.0) - _OPEN_SIDE_M
    return low, min(high, _FARTHEST_M) if math.isfinite(high) else max(low, 0.0) + _OPEN_SIDE_M


def _around(places: Sequence[complex]) -> tuple[complex, complex]:
    ahead, aside = [place.real for place in places], [place.imag for place in places]
    margin = max(_AROUND_M, (max(ahead) - min(ahead)) / 5) * (1 + 1j)
    return complex(min(ahead), min(aside)) - margin, complex(max(ahead), max(aside)) + margin
