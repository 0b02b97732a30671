"""The zone that follows the robot: every source's objects, against the paths of its velocities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.inputs import Lens, Odometry, Recheck, Twist, Viewpoint
from decision_node.core.policy import Policy, Robot, Source
from decision_node.scene.cameras import Camera
from decision_node.scene.detections import Observation, Row
from decision_node.scene.motion import Motion, pose_of, pose_values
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
    merged,
    never_blind,
)
from decision_node.scene.velocities import SLOWEST_MPS, STANDSTILL_EXTRA_M, Velocity, velocities

BLIND_REACH_M = 2.0
"""Further than this from the footprint, the robot has left an unwatched object behind."""

_GATE_M, _GATE_SHARE = 0.7, 0.04
_CLOSE_ENOUGH = 0.05
"""The slowed speed is found to within this share of itself."""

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
        self.watched_s: float | None = None
        """When a frame of it was last taken."""


class StoppingPath:
    def __init__(self, policy: Policy, robot: Robot) -> None:
        self.robot, self.footprint = robot, Footprint(robot)
        self.motion, self._tracks = Motion(robot, self.footprint), Tracks()
        self._sensors = {
            name: _Sensor(name, source, self.footprint)
            for name, source in policy.sources.items()
            if source.follows_robot
        }
        # Planners repeat their commands, and so the same few paths come up again and again.
        self._path = lru_cache(maxsize=32)(partial(Path, robot, self.footprint))
        self.now_s = 0.0
        self._pose = Pose()
        """The present one. Whatever looks at the tracks sets it first."""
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
        sensor, self._pose = self._sensors[name], self.motion.pose_at(self.now_s)
        sight = self._trouble(sensor) or self._take(sensor, stamp_s, observation)
        sight = sight or self._look(sensor, *velocities(self.robot, self.footprint, self.motion))
        sensor.last, sensor.jumped = sight, False
        return sight

    def recheck(self, wanted: Twist) -> Iterator[tuple[Recheck, Sight]]:
        """Take a command, and score again each source for which that changes anything."""
        self.motion.want(wanted)
        self._pose = self.motion.pose_at(self.now_s)
        present, full = velocities(self.robot, self.footprint, self.motion)
        for sensor in self._sensors.values():
            last = sensor.last
            sight = self._trouble(sensor) or (self._lag(sensor) if present else None)
            sight = sight or self._look(sensor, present, full)
            if sight.fault or sight.score > last.score or sight.full_score > last.full_score:
                yield Recheck(sensor.name, sight.score, sight.full_score, sight.fault), sight

    def allowed_share(self, levels: Mapping[str, float]) -> float:
        """How much of the command may pass. Objects scoring at least their source's level count.

        That speed's path is clear with twice added what the robot could gain within its reaction,
        so the robot is slow already when the path that stops it comes to hold someone.
        """
        wanted, self._pose = self.motion.wanted, self.motion.pose_at(self.now_s)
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

        def in_the_way(speed_mps: float) -> Iterator[tuple[_Sensor, _Object]]:
            twist = wanted.times((speed_mps + spare_mps) / full_mps)
            paths = [self._path(twist)]
            return (each for each in near if self._counts(*each, paths))

        if not (near and (near := list(in_the_way(full_mps)))):
            return 1.0
        low_mps, high_mps = SLOWEST_MPS, full_mps
        if not any(in_the_way(low_mps)):
            while high_mps - low_mps > _CLOSE_ENOUGH * high_mps:
                middle_mps = math.sqrt(low_mps * high_mps)
                if any(in_the_way(middle_mps)):
                    high_mps = middle_mps
                else:
                    low_mps = middle_mps
        return low_mps / full_mps

    # What people are shown

    def paths(self) -> list[Path]:
        """Those that stop the robot now."""
        return self._paths(velocities(self.robot, self.footprint, self.motion)[0])

    def objects(self) -> list[Seen]:
        self._pose = self.motion.pose_at(self.now_s)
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
        then, sensor.watched_s = motion.pose_at(stamp_s), self.now_s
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
            belief = sensor.unplaced = belief or Belief(row, clock.now_s)
            belief.hit(row, clock.now_s, clock.weight, clock.tracking.memory_s)
        elif belief:
            belief.missed += 1
        if belief and not belief.age(clock.now_s, clock.tracking, never_blind, None):
            sensor.unplaced = None

    def _is_blind(self, track: Track) -> bool:
        place, radius_m = self._pose.inward(track.place), self.robot.object_radius_m
        if self.footprint.gap(place)[0] > BLIND_REACH_M:
            return False
        # A camera that has died, or whose mount is not yet known, watches nothing.
        return not any(
            each.watched_s is not None
            and self.now_s - each.watched_s <= each.source.timeout_s
            and each.camera.watches(place, radius_m)
            for each in self._sensors.values()
        )

    def _paths(self, found: Sequence[Velocity]) -> list[Path]:
        return [self._path(each.twist, each.extra_m) for each in found]

    def _look(self, sensor: _Sensor, present: list[Velocity], full: list[Velocity]) -> Sight:
        if not (near := self._near(sensor, max(present + full).speed_mps) if present else []):
            return Sight(0.0, 0.0)
        near.sort(key=itemgetter(0), reverse=True)
        paths, full_paths = self._paths(present), self._paths(full)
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

    # Snapshots and swaps

    def memory(self, name: str) -> tuple[SourceClock, list[Belief]]:
        """What a source knows, for a fixed zone that takes over from it."""
        sensor = self._sensors[name]
        return sensor.clock, [each[3] for each in self._near(sensor, math.inf)]

    def inherit(self, name: str, clock: SourceClock, beliefs: Sequence[Belief]) -> None:
        """Take over from a fixed zone, which cannot say where on the floor its objects are."""
        sensor = self._sensors[name]
        sensor.clock.restore(clock.snapshot())
        if beliefs:
            sensor.unplaced = merged([*beliefs, *filter(None, [sensor.unplaced])])

    def snapshot(self) -> dict[str, Any]:
        sensors = {
            name: {
                "camera": [_fact_values(fact) for fact in each.camera.facts],
                "clock": each.clock.snapshot(),
                "unplaced": each.unplaced and each.unplaced.snapshot(),
                "last": None if math.isnan(each.last.score) else list(each.last[:2]),
                "jumped": each.jumped,
                "watched_s": each.watched_s,
            }
            for name, each in self._sensors.items()
        }
        tracks = [[track.snapshot(), pose_values(track.note)] for track in self._tracks.all]
        return {"motion": self.motion.snapshot(), "sensors": sensors, "tracks": tracks}

    def restore(self, snapshot: dict[str, Any], heirs: Mapping[str, str], swapped: bool) -> None:
        """``heirs`` gives each earlier source's name here. After a swap, mounts are learnt anew."""
        self.motion.restore(snapshot["motion"])
        earlier = snapshot["sensors"]
        kept = {n: self._sensors[heirs[n]] for n in earlier if heirs.get(n) in self._sensors}
        for name, sensor in kept.items():
            values = earlier[name]
            sensor.clock.restore(values["clock"])
            sensor.jumped = values["jumped"]
            if not swapped:
                sensor.last = Sight(*(values["last"] or (math.nan, math.nan)))
                sensor.camera = Camera(sensor.source, self.footprint, map(_fact, values["camera"]))
                sensor.watched_s = values["watched_s"]

        def hand_over(name: str, belief: Belief, held: dict[str, Belief]) -> None:
            """Dropping a camera must not forget whom it saw, so the first one remembers them."""
            sensor = kept.get(name) or next(iter(self._sensors.values()))
            belief.postpone(sensor.clock.now_s - earlier[name]["clock"][0])
            held[sensor.name] = (
                merged([held[sensor.name], belief]) if sensor.name in held else belief
            )

        unplaced: dict[str, Belief] = {}
        for name, values in earlier.items():
            if values["unplaced"]:
                hand_over(name, Belief.restore(values["unplaced"]), unplaced)
        for name, belief in unplaced.items():
            self._sensors[name].unplaced = belief
        for values, slip in snapshot["tracks"]:
            self._tracks.all.append(track := Track.restore(values))
            beliefs, track.beliefs, track.note = track.beliefs, {}, pose_of(slip)
            for name, belief in beliefs.items():
                hand_over(name, belief, track.beliefs)


def _fact_values(fact: Viewpoint | Lens) -> list[Any]:
    parts = [list(part) if isinstance(part, tuple) else part for part in fact]
    return ["lens" if isinstance(fact, Lens) else "viewpoint", *parts]


def _fact(values: list[Any]) -> Viewpoint | Lens:
    kind, *parts = (tuple(part) if isinstance(part, list) else part for part in values)
    return Lens._make(parts) if kind == "lens" else Viewpoint._make(parts)
