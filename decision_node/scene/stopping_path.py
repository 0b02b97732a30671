"""The zone that follows the robot: every source's objects, against the paths of its velocities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from operator import itemgetter
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.inputs import Lens, Odometry, Recheck, Twist, Viewpoint
from decision_node.core.policy import Policy, Robot, Source
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Observation, Row
from decision_node.scene.motion import STANDSTILL_MPS, Motion, pose_of, pose_values
from decision_node.scene.path import Footprint, Path, Pose
from decision_node.scene.sight import Seen, Sight
from decision_node.scene.tracks import (
    COASTING_S,
    CROWDED,
    Belief,
    SourceClock,
    Track,
    Tracks,
    best_by_place,
)

STANDSTILL_EXTRA_M = 0.25
"""A standing robot's path is this much longer, or each halt would release itself."""
SLOWEST_MPS = 0.1
"""Slowing ends here, so that every halt is a stop and is counted."""
BLIND_REACH_M = 2.0
"""Further than this from the footprint, the robot has left an unwatched object behind."""

_GATE_M, _GATE_SHARE = 0.7, 0.04
_NOISE_MPS = 0.02
_ALIKE_MPS = 0.01
_HALVINGS = 6

_Object = tuple[float, complex | None, Track | None, Belief]
"""A score, a place in the robot's frame if it is known, and where they came from."""


class _Sensor:
    """What the scene keeps for one source."""

    def __init__(self, name: str, source: Source, footprint: Footprint) -> None:
        self.name, self.source = name, source
        self.camera = Camera(source, footprint)
        self.clock = SourceClock(source.tracking, source.timeout_s)
        self.unplaced: Belief | None = None
        """All that it shows without a place, as one object."""
        self.last = Sight(0.0, 0.0)
        self.jumped = False


class StoppingPath:
    def __init__(self, policy: Policy, robot: Robot) -> None:
        self.robot, self.footprint = robot, Footprint(robot)
        self.motion, self._tracks = Motion(robot, self.footprint), Tracks()
        self._sensors = {
            name: _Sensor(name, source, self.footprint)
            for name, source in policy.sources.items()
            if source.follows_robot
        }
        self.now_s, self._pose = 0.0, Pose()
        self._clear_of_m = (
            self.footprint.reach_m
            + self.footprint.radius_m
            + robot.margin_m
            + robot.object_radius_m
        )

    @property
    def cameras(self) -> dict[str, Camera]:
        return {name: sensor.camera for name, sensor in self._sensors.items()}

    def source(self, name: str) -> Source:
        return self._sensors[name].source

    def camera(self, name: str) -> Camera:
        return self._sensors[name].camera

    def advance(self, now_s: float) -> None:
        self.now_s = now_s
        self.motion.advance(now_s)

    def hear_odometry(self, odometry: Odometry, age_s: float) -> None:
        if self.motion.hear(odometry, age_s):
            for sensor in self._sensors.values():
                sensor.jumped = True

    def adjust(self, fact: Viewpoint | Lens) -> None:
        sensor = self._sensors[fact.source]
        sensor.camera = Camera(sensor.source, self.footprint, (*sensor.camera.facts, fact))

    # Frames and commands

    def see(self, name: str, stamp_s: float, observation: Observation) -> Sight:
        sensor = self._sensors[name]
        sight = self._trouble(sensor) or self._take(sensor, stamp_s, observation)
        sensor.last, sensor.jumped = sight or self._look(sensor, *self._velocities()), False
        return sensor.last

    def recheck(self, wanted: Twist) -> Iterator[tuple[Recheck, Sight]]:
        """Take a command, and score again each source for which that changes anything."""
        self.motion.want(wanted)
        present, full = self._velocities()
        for sensor in self._sensors.values():
            last = sensor.last
            sight = self._trouble(sensor) or (self._lag(sensor) if present else None)
            if sight is None:
                self._pose = self.motion.pose_at(self.now_s)
                sight = self._look(sensor, present, full)
            if sight.fault or sight.score > last.score or sight.full_score > last.full_score:
                yield Recheck(sensor.name, sight.score, sight.full_score, sight.fault), sight

    def allowed_share(self, levels: Mapping[str, float]) -> float:
        """How much of the command may pass. Objects scoring at least their source's level count.

        That speed's path is clear with twice added what the robot could gain within its reaction,
        so the robot is slow already when the path that stops it comes to hold someone.
        """
        wanted = self.motion.wanted
        full_mps = self.footprint.speed_mps(wanted)
        if full_mps <= SLOWEST_MPS:
            return 1.0
        spare_mps = 2 * self.motion.acceleration_mps2 * self.robot.reaction_s
        near = [
            (sensor, each)
            for sensor in self._sensors.values()
            for each in self._near(sensor, full_mps + spare_mps)
            if each[0] >= levels[sensor.name]
        ]
        low_mps, high_mps, speed_mps = SLOWEST_MPS, full_mps, full_mps
        for _ in range(_HALVINGS + 1 if near else 0):
            twist = wanted.times((speed_mps + spare_mps) / full_mps)
            paths = [Path(self.robot, self.footprint, twist)]
            if any(self._counts(sensor, each, paths) for sensor, each in near):
                high_mps = speed_mps
            elif (low_mps := speed_mps) == full_mps:
                break
            speed_mps = (low_mps + high_mps) / 2
        return low_mps / full_mps if near else 1.0

    # What people are shown

    def paths(self) -> list[Path]:
        """Those that stop the robot now."""
        return [Path(self.robot, self.footprint, *each) for each in self._velocities()[0]]

    def objects(self) -> list[Seen]:
        found = ((s, each) for s in self._sensors.values() for each in self._near(s, math.inf))
        return [self._seen(sensor, each) for sensor, each in found]

    # Steps

    def _trouble(self, sensor: _Sensor) -> Sight | None:
        if problem := self.motion.problem():
            return Sight.failed(Cause.STALE, problem)
        if sensor.jumped:
            problem = "the odometry's pose jumped further than its speed explains"
            return Sight.failed(Cause.INVALID, problem)
        if sensor.source.camera_info_topic and sensor.camera.lens is None:
            problem = f"no calibration has arrived on {sensor.source.camera_info_topic}"
            return Sight.failed(Cause.INVALID, problem)
        if sensor.camera.is_lost:
            return Sight.failed(Cause.INVALID, f"no transform leads to {self.robot.frame}")
        return None

    def _lag(self, sensor: _Sensor) -> Sight | None:
        """The path is long enough only while the scene is younger than the reaction allows."""
        stamp_s, evidence_s = sensor.clock.stamp_s, sensor.clock.tracking.evidence_s
        if stamp_s is None or self.now_s - stamp_s + evidence_s <= self.robot.reaction_s:
            return None
        problem = f"its last frame is {self.now_s - stamp_s:.2f} s old, too old for reaction_s"
        return Sight.failed(Cause.STALE, problem)

    def _take(self, sensor: _Sensor, stamp_s: float, observation: Observation) -> Sight | None:
        """Place a frame's detections and track them."""
        motion, camera, clock = self.motion, sensor.camera, sensor.clock
        in_odometry_frame = camera.has_positions and self.is_odometry_frame(observation)
        self._pose, then = motion.pose_at(self.now_s), motion.pose_at(stamp_s)
        origin, heading = motion.odometry_frame if in_odometry_frame else then
        here, placed, unplaced = then.outward(camera.eye), [], None
        # A box says nothing of a position that is missing: the two may be of different images.
        place_of = camera.place if camera.has_positions else camera.place_box
        for row in observation.rows:
            if not (row[0] and row[1].listed):
                continue
            if (place := place_of(row)) is not None:
                place = origin + place * heading
                placed.append((place, _GATE_M + _GATE_SHARE * abs(place - here), row))
            elif unplaced is None or row[0] > unplaced[0]:
                unplaced = row
        clock.tick(stamp_s)
        self._follow_unplaced(sensor, unplaced)
        found = best_by_place(placed)
        if self._tracks.update(sensor.name, clock, stamp_s, found, self._is_blind, motion.slip):
            return None
        return Sight.failed(Cause.OVERLOAD, CROWDED)

    def is_odometry_frame(self, observation: Observation) -> bool:
        return bool(observation.frame_id) and observation.frame_id == self.motion.frame_id

    def _follow_unplaced(self, sensor: _Sensor, row: Row | None) -> None:
        clock, belief = sensor.clock, sensor.unplaced
        if row is not None:
            belief = sensor.unplaced = belief or Belief(clock.now_s)
            belief.hit(row, clock.now_s, clock.weight, clock.tracking.memory_s)
        elif belief:
            belief.missed += 1
        if belief and not belief.age(clock.now_s):
            sensor.unplaced = None

    def _is_blind(self, track: Track) -> bool:
        place, radius_m = self._pose.inward(track.place), self.robot.object_radius_m
        if self.footprint.gap(place)[0] > BLIND_REACH_M:
            return False
        return not any(each.camera.watches(place, radius_m) for each in self._sensors.values())

    def _velocities(self) -> tuple[list[tuple[Twist, float]], list[tuple[Twist, float]]]:
        """Those whose paths stop the robot, and the full command if it is not among them.

        Each comes with the length that is added to its path.
        """
        motion, speed_of = self.motion, self.footprint.speed_mps
        present = [(speed_of(twist), twist, 0.0) for twist in (motion.measured, motion.expected)]
        present_mps, moving, _ = max(present)
        found, full = [each for each in present if each[0] >= _NOISE_MPS], []
        if (full_mps := speed_of(motion.wanted)) > 1e-9:
            gain_mps = motion.acceleration_mps2 * self.robot.reaction_s
            reach_mps = min(max(present_mps, SLOWEST_MPS) + gain_mps, full_mps)
            reach_mps = reach_mps if self.robot.slow else full_mps
            extra_m = STANDSTILL_EXTRA_M if present_mps < STANDSTILL_MPS else 0.0
            reached = motion.wanted.times(reach_mps / full_mps)
            found.append((reach_mps, reached, extra_m))
            if not extra_m and abs(reached.yaw_rps - moving.yaw_rps) > _NOISE_MPS:
                # Most bases turn to a new course much sooner than they change their speed.
                turned = moving._replace(yaw_rps=reached.yaw_rps)
                found.append((speed_of(turned), turned, 0.0))
            if reach_mps < full_mps:
                full.append((motion.wanted, extra_m))
        # The path of a slower velocity lies within that of a faster one in the same direction.
        kept: list[tuple[float, Twist, float]] = []
        for each in sorted(found, reverse=True):
            if each[0] > 1e-9 and not any(self._covers(faster, each) for faster in kept):
                kept.append(each)
        return [each[1:] for each in kept], full

    def _covers(
        self, faster: tuple[float, Twist, float], slower: tuple[float, Twist, float]
    ) -> bool:
        share, (x, y, yaw), (to_x, to_y, to_yaw) = slower[0] / faster[0], faster[1], slower[1]
        apart_mps = math.hypot(x * share - to_x, y * share - to_y)
        apart_mps += abs(yaw * share - to_yaw) * max(self.footprint.reach_m, slower[0])
        return apart_mps < _ALIKE_MPS * min(slower[0], 1.0) and slower[2] <= faster[2]

    def _look(
        self, sensor: _Sensor, present: list[tuple[Twist, float]], full: list[tuple[Twist, float]]
    ) -> Sight:
        fastest_mps = max((self.footprint.speed_mps(t) for t, _ in present + full), default=0.0)
        if not (near := self._near(sensor, fastest_mps) if fastest_mps else []):
            return Sight(0.0, 0.0)
        near.sort(key=itemgetter(0), reverse=True)
        paths = [Path(self.robot, self.footprint, *each) for each in present]
        full_paths = [Path(self.robot, self.footprint, *each) for each in full]
        full_score, culprit = 0.0, None
        for each in near:
            if culprit and not each[3].missed:
                continue
            if self._counts(sensor, each, paths):
                culprit = culprit or self._seen(sensor, each)
                if each[3].missed:
                    return Sight(culprit.score, max(culprit.score, full_score), culprit, each[0])
            elif (
                full_paths
                and not (full_score or culprit)
                and self._counts(sensor, each, full_paths)
            ):
                full_score = each[0]
        score = culprit.score if culprit else 0.0
        return Sight(score, max(score, full_score), culprit)

    def _near(self, sensor: _Sensor, speed_mps: float) -> list[_Object]:
        """A source's objects, without those that no path of this speed could reach."""
        robot, (origin, heading), name = self.robot, self._pose, sensor.name
        braking_s = speed_mps / robot.braking_mps2
        reach_m = speed_mps * (robot.reaction_s + braking_s / 2)
        reach_m += self._clear_of_m + STANDSTILL_EXTRA_M
        until_s, slip, back = (
            self.now_s + robot.reaction_s + braking_s,
            self.motion.slip,
            heading.conjugate(),
        )
        near: list[_Object] = []
        for track in self._tracks.all:
            if (belief := track.beliefs.get(name)) and belief.score:
                offset = track.place - origin
                moves_m = track.velocity and abs(track.velocity) * (until_s - track.time_s)
                if abs(offset) <= reach_m + moves_m.real or track.note != slip:
                    near.append((belief.score, offset * back, track, belief))
        if (belief := sensor.unplaced) and belief.score:
            near.append((belief.score, None, None, belief))
        return near

    def _counts(self, sensor: _Sensor, each: _Object, paths: Sequence[Path]) -> bool:
        _, place, track, _ = each
        if place is None or track is None or self.footprint.holds(place):
            return any(sensor.camera.is_approached(path.twist) for path in paths)
        velocity = track.velocity * self._pose.heading.conjugate() if sensor.source.tracking else 0j
        unseen_s = min(self.now_s - track.time_s, COASTING_S)
        for path in paths:
            if path.holds(place, velocity * (unseen_s + path.lasts_s)):
                return True
        if track.note == self.motion.slip:
            return False
        # If the odometry is frozen, the robot has come closer since this was seen.
        slipped = self.motion.slip.inward(track.note.outward(place))
        return any(path.holds(place, slipped - place) for path in paths)

    def _seen(self, sensor: _Sensor, each: _Object) -> Seen:
        score, place, track, belief = each
        velocity = track.velocity * self._pose.heading.conjugate() if track else 0j
        return Seen(sensor.name, score, belief.row, place, velocity, bool(belief.missed))

    # Snapshots

    def snapshot(self) -> dict[str, Any]:
        sensors = {
            name: {
                "camera": [_fact_values(fact) for fact in each.camera.facts],
                "clock": each.clock.snapshot(),
                "unplaced": each.unplaced and each.unplaced.snapshot(),
                "last": None if each.last.fault else [each.last.score, each.last.full_score],
                "jumped": each.jumped,
            }
            for name, each in self._sensors.items()
        }
        tracks = [[track.snapshot(), pose_values(track.note)] for track in self._tracks.all]
        return {"motion": self.motion.snapshot(), "sensors": sensors, "tracks": tracks}

    def restore(self, snapshot: dict[str, Any], names: Mapping[str, str], cameras: bool) -> None:
        """``names`` gives each earlier source's name here."""
        self.motion.restore(snapshot["motion"])
        for name_then, name in names.items():
            values, sensor = snapshot["sensors"][name_then], self._sensors[name]
            sensor.clock.restore(values["clock"])
            sensor.unplaced = values["unplaced"] and Belief.restore(values["unplaced"])
            sensor.jumped = values["jumped"]
            if cameras:
                sensor.last = Sight(*(values["last"] or (math.nan, math.nan)))
                sensor.camera = Camera(sensor.source, self.footprint, map(_fact, values["camera"]))
        for values, slip in snapshot["tracks"]:
            track = Track.restore(values, names)
            track.note = pose_of(slip)
            self._tracks.all += [track] if track.beliefs else []


def _fact_values(fact: Viewpoint | Lens) -> list[Any]:
    parts = [list(part) if isinstance(part, tuple) else part for part in fact]
    return ["lens" if isinstance(fact, Lens) else "viewpoint", *parts]


def _fact(values: list[Any]) -> Viewpoint | Lens:
    kind, *parts = (tuple(part) if isinstance(part, list) else part for part in values)
    return Lens._make(parts) if kind == "lens" else Viewpoint._make(parts)
