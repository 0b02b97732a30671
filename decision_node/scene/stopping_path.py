"""The zone that follows the robot: every source's objects, against the paths of its velocities."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from operator import itemgetter
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.inputs import Lens, Odometry, Recheck, Twist, Viewpoint
from decision_node.core.policy import Policy, Robot, Source
from decision_node.scene.cameras import Camera, unwatched
from decision_node.scene.detections import Observation
from decision_node.scene.motion import Motion, pose_of, pose_values
from decision_node.scene.path import Footprint, Path, Pose
from decision_node.scene.sensor import Sensor
from decision_node.scene.sight import Seen, Sight
from decision_node.scene.tracks import (
    COASTING_S,
    CROWDED,
    Belief,
    SourceClock,
    Track,
    Tracks,
    merged,
)
from decision_node.scene.velocities import SLOWEST_MPS, STANDSTILL_EXTRA_M, Velocity, velocities

BLIND_REACH_M = 2.0
"""Further than this from the footprint, the robot has left an unwatched object behind."""

_LOST_M = 0.3
"""After this much motion that the odometry did not show, a walker's course is not known."""
_COMMAND_GAP_S = 0.25
"""Slowing allows for this long between commands, beyond the reaction."""
_CREEP_M = 0.15
"""Slowing ends this far before the stop, so that noise does not bring the stop first."""
_CLOSE_ENOUGH = 0.05
"""The slowed speed is found to within this share of itself."""

_Object = tuple[float, complex | None, Track | None, Belief]
"""A score, a place in the robot's frame if it is known, and where they came from."""


class StoppingPath:
    def __init__(self, policy: Policy, robot: Robot) -> None:
        self.robot, self.footprint = robot, Footprint(robot)
        self.motion, self._tracks = Motion(robot, self.footprint), Tracks()
        self._sensors = {
            name: Sensor(name, source, self.footprint)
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

    def unwatched(self) -> str:
        """The directions that no camera watches, in words; for each class if they differ."""
        sensors = self._sensors.values()
        names = dict.fromkeys(name for each in sensors for name in each.classes)
        found = {n: unwatched(s.camera for s in sensors if s.lists(n)) for n in names or [""]}
        if len(set(found.values())) == 1:
            return found.popitem()[1]
        return "; ".join(f"for {name}, {words}" for name, words in found.items() if words)

    def advance(self, now_s: float) -> None:
        self.now_s = now_s
        self.motion.advance(now_s)

    def hear_odometry(self, odometry: Odometry, age_s: float) -> None:
        if self.motion.hear(odometry, age_s):
            for sensor in self._sensors.values():
                sensor.jumped = True

    def adjust(self, fact: Viewpoint | Lens) -> None:
        self._sensors[fact.source].adjust(fact)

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
            # The machine has acted on the last frame, so only a higher score is news.
            sight = sight or self._look(sensor, present, full, above=last.score)
            if sight.fault or sight.score > last.score or sight.full_score > last.full_score:
                yield Recheck(sensor.name, sight.score, sight.full_score, sight.fault), sight

    def allowed_share(self, levels: Mapping[str, float]) -> float:
        """How much of the command may pass. Objects scoring at least their source's level count.

        The path that would stop the robot at that speed is clear, with room for what it covers
        until it obeys the next command. So it is slow already when that path comes to hold someone.
        """
        wanted, self._pose = self.motion.wanted, self.motion.pose_at(self.now_s)
        full_mps = self.footprint.speed_mps(wanted)
        if full_mps <= SLOWEST_MPS:
            return 1.0
        gain_mps = self.motion.acceleration_mps2 * self.robot.reaction_s
        lag_s = self.robot.reaction_s + _COMMAND_GAP_S
        near = [
            (sensor, each)
            for sensor in self._sensors.values()
            for each in self._near(sensor, full_mps + gain_mps, lag_s)
            if each[0] >= levels[sensor.name]
        ]

        def in_the_way(speed_mps: float) -> Iterator[tuple[Sensor, _Object]]:
            twist = wanted.times((speed_mps + gain_mps) / full_mps)
            paths = [self._path(twist, speed_mps * lag_s + _CREEP_M)]
            return (each for each in near if self._counts(*each, paths, self.robot.reaction_s))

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

    def _trouble(self, sensor: Sensor) -> Sight | None:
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

    def _lag(self, sensor: Sensor) -> Sight | None:
        """The path is long enough only while the scene is younger than the reaction allows."""
        stamp_s, evidence_s = sensor.clock.alive_s, sensor.clock.tracking.evidence_s
        if stamp_s is None or self.now_s - stamp_s + evidence_s <= self.robot.reaction_s:
            return None
        problem = f"its last frame is {self.now_s - stamp_s:.2f} s old, too old for reaction_s"
        return Sight.failed(Cause.STALE, problem)

    def _take(self, sensor: Sensor, stamp_s: float, observation: Observation) -> Sight | None:
        """Place a frame's detections and track them."""
        if sensor.source.reading.liveness and sensor.clock.is_between_detections(
            stamp_s, observation
        ):
            return None
        motion, then = self.motion, self.motion.pose_at(stamp_s)
        frame = motion.odometry_frame if sensor.camera.is_in_odometry_frame else then
        found = sensor.take(self.now_s, stamp_s, observation.rows, frame, then)
        name, clock = sensor.name, sensor.clock
        if self._tracks.update(name, clock, stamp_s, found, self._is_blind, motion.slip):
            return None
        return Sight.failed(Cause.OVERLOAD, CROWDED)

    def _is_blind(self, track: Track) -> bool:
        """Whether a track is where no camera watches, and the robot has not left it behind."""
        place, unseen_s = self._pose.inward(track.place), self.now_s - track.time_s
        if self.footprint.gap(place)[0] <= BLIND_REACH_M and not self._is_watched(track, place):
            return True
        # Someone who walks out of view may be coming round to where the robot is going.
        walking = bool(track.velocity) and unseen_s <= COASTING_S
        return walking and not self._is_watched(
            track, self._pose.inward(track.place + track.velocity * unseen_s)
        )

    def _is_watched(self, track: Track, place: complex) -> bool:
        """A detector of forklifts does not watch for people."""
        names = [each.row[1].name for each in track.beliefs.values()]
        return any(
            each.watches(self.now_s, place, self.robot.object_radius_m)
            for each in self._sensors.values()
            if each.name in track.beliefs or any(map(each.lists, names))
        )

    def _paths(self, found: Sequence[Velocity]) -> list[Path]:
        return [self._path(each.twist, each.extra_m) for each in found]

    def _look(
        self, sensor: Sensor, present: list[Velocity], full: list[Velocity], above: float = 0.0
    ) -> Sight:
        near = self._near(sensor, max(present + full).speed_mps, 0.0, above) if present else []
        if not near:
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

    def _near(
        self, sensor: Sensor, speed_mps: float, lag_s: float = 0.0, above: float = 0.0
    ) -> list[_Object]:
        """A source's objects, without those that no path of this speed could reach."""
        robot, (origin, heading), name = self.robot, self._pose, sensor.name
        reacting_s, braking_s = robot.reaction_s + lag_s, speed_mps / robot.braking_mps2
        reach_m = speed_mps * (reacting_s + braking_s / 2) + self._clear_of_m + STANDSTILL_EXTRA_M
        until_s, slip = self.now_s + reacting_s + braking_s, self.motion.slip
        back, in_doubt = heading.conjugate(), self.motion.is_in_doubt
        near: list[_Object] = []
        for track in self._tracks.all:
            if (belief := track.beliefs.get(name)) and belief.score > above:
                nearest = offset = track.place - origin
                if (velocity := track.velocity) and (closest_s := (-offset / velocity).real) > 0:
                    walks_s = until_s - track.time_s
                    nearest += velocity * (closest_s if closest_s < walks_s else walks_s)
                if abs(nearest) <= reach_m or track.note != slip or in_doubt:
                    near.append((belief.score, offset * back, track, belief))
        if (belief := sensor.unplaced) and belief.score > above:
            near.append((belief.score, None, None, belief))
        return near

    def _counts(
        self, sensor: Sensor, each: _Object, paths: Sequence[Path], longer_s: float = 0.0
    ) -> bool:
        """``longer_s`` looks further along the way of someone who moves."""
        _, place, track, belief = each
        if place is None or track is None or self.footprint.holds(place):
            return any(sensor.camera.is_approached(path.twist) for path in paths)
        velocity = track.velocity * self._pose.heading.conjugate() if sensor.source.tracking else 0j
        walks_s = min(self.now_s - track.time_s, COASTING_S) + longer_s
        for path in paths:
            if path.holds(place, velocity * (walks_s + path.lasts_s)):
                return True
        slip, then = self.motion.slip, track.note
        in_doubt = self.motion.is_in_doubt
        if then == slip and not in_doubt:
            return False
        # If the odometry is frozen, the robot has come closer since this was seen.
        slipped = slip.inward(then.outward(place))
        slip_m = abs(slip.place - then.place) + abs(slip.heading - then.heading) * self._clear_of_m
        if velocity and (in_doubt or (belief.missed and slip_m > _LOST_M)):
            # What looks like their course is partly the robot's own, so they may go any way.
            gap_m = abs(slipped) - self._clear_of_m - abs(velocity) * walks_s
            return any(gap_m <= (abs(velocity) + p.speed_mps) * p.lasts_s for p in paths)
        return any(path.holds(place, slipped - place) for path in paths)

    def _seen(self, sensor: Sensor, each: _Object) -> Seen:
        score, place, track, belief = each
        velocity = track.velocity * self._pose.heading.conjugate() if track else 0j
        return Seen(sensor.name, score, belief.row, place, velocity, bool(belief.missed))

    # Snapshots and swaps

    def snapshot(self) -> dict[str, Any]:
        sensors = {name: each.snapshot() for name, each in self._sensors.items()}
        tracks = [[track.snapshot(), pose_values(track.note)] for track in self._tracks.all]
        return {"motion": self.motion.snapshot(), "sensors": sensors, "tracks": tracks}

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.motion.restore(snapshot["motion"])
        for name, sensor in self._sensors.items():
            sensor.restore(snapshot["sensors"][name])
        for values, slip in snapshot["tracks"]:
            self._tracks.all.append(track := Track.restore(values))
            track.note = pose_of(slip)

    def take_over(self, earlier: StoppingPath, heirs: Mapping[str, str]) -> None:
        """After a swap. ``heirs`` gives each earlier source's name here. Mounts are learnt anew."""
        self.motion.restore(earlier.motion.snapshot())
        # Dropping a camera must not forget whom it saw, so the first one remembers them.
        heir_of = dict.fromkeys(earlier._sensors, next(iter(self._sensors.values())))
        for name, then in earlier._sensors.items():
            if heirs.get(name) in self._sensors:
                heir = heir_of[name] = self._sensors[heirs[name]]
                heir.clock.restore(then.clock.snapshot())
                heir.jumped = then.jumped

        def handed_over(name: str, belief: Belief, held: Belief | None) -> Belief:
            belief = belief.later(heir_of[name].clock.now_s - earlier._sensors[name].clock.now_s)
            return merged([held, belief]) if held else belief

        for name, then in earlier._sensors.items():
            if then.unplaced:
                heir_of[name].unplaced = handed_over(name, then.unplaced, heir_of[name].unplaced)
        for old in earlier._tracks.all:
            self._tracks.all.append(track := copy(old))
            track.beliefs = {}
            for name, belief in old.beliefs.items():
                now = heir_of[name].name
                track.beliefs[now] = handed_over(name, belief, track.beliefs.get(now))

    def memory(self, name: str) -> tuple[SourceClock, list[Belief]]:
        """What a source knows, for a fixed zone that takes over from it."""
        sensor = self._sensors[name]
        return sensor.clock, [each[3] for each in self._near(sensor, math.inf)]

    def inherit(self, name: str, clock: SourceClock, beliefs: Sequence[Belief]) -> None:
        """Take over from a fixed zone, which cannot say where on the floor its objects are."""
        sensor = self._sensors[name]
        sensor.clock.restore(clock.snapshot())
        if beliefs:
            sensor.unplaced = merged(beliefs)
