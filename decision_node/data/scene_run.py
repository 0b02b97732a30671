"""A policy's scene, run over a recording with the calls that the node makes.

The recorded motion is kept, whatever this policy would have made the robot do. A rollout also
says how much of each command passed. In a plain bag nobody knows which commands were obeyed, so
there they are checked, and only the odometry moves the robot.
"""

from __future__ import annotations

import json
import math
from array import array
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.inputs import Fact, Twist
from decision_node.core.output import Output
from decision_node.core.policy import Policy, Source
from decision_node.core.units import to_ns
from decision_node.data import source_frames
from decision_node.data.rollout import TimedRecheck
from decision_node.data.surroundings import Surroundings
from decision_node.errors import InputError
from decision_node.messages.context import places_of
from decision_node.recording import Frames, Ints, Recording
from decision_node.rollouts.journal import reading_journal
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import Observation
from decision_node.scene.locator import Locator, Places
from decision_node.scene.motion import ODOMETRY_TIMEOUT_S
from decision_node.scene.policy_scene import PolicyScene
from decision_node.scene.scene import Scene
from decision_node.scene.sight import Sight
from decision_node.scene.transforms import LOCALISER_TOLERANCE_NS, TOLERANCE_NS, Link

_STOPPED, _FREE = Output(stop=True), Output(stop=False)
_TRANSFORMS_KEPT_NS = 2 * LOCALISER_TOLERANCE_NS
"""No frame is placed by a transform that was logged longer before it."""

_Stream = tuple[Ints, Callable[[int], None]]
"""When each of some inputs comes, and what takes the next one at that ROS time."""


@dataclass(frozen=True)
class SceneRun:
    frames: Mapping[str, Frames]
    """Of the sources that have state."""
    notes: tuple[str, ...]
    warnings: tuple[str, ...]
    others: Sequence[Mapping[str, Frames]] | None = ()
    """The frames under each other policy; None where those need runs of their own."""


def same_scene(a: Policy, b: Policy) -> bool:
    """Whether both give every frame and command the same scores."""

    unused: dict[str, Any] = dict.fromkeys(("calibration", "band", "verifier", "detector_id"))

    def scene_of(policy: Policy) -> object:
        return policy.follows_robot and policy.robot, {
            name: replace(source, threshold=1.0, **unused)
            for name, source in policy.sources.items()
            if source.has_state
        }

    return scene_of(a) == scene_of(b)


def run_scene(
    recording: Recording, around: Surroundings | None, policy: Policy, others: Sequence[Policy] = ()
) -> SceneRun:
    """``recording`` is as it was extracted for this policy, with no scores yet.

    The ``others`` differ from it only in the bounds of fixed zones, so one run can serve them all.
    """
    rollout = recording.rollout
    policies = [each for _, each in rollout.policies] if rollout else []
    # On a robot that had a stopping path, a silent topic is a fault, and not a lack in the data.
    had_path = any(each.follows_robot for each in policies)
    try:
        warnings = tuple(_check(recording, around, policy, had_path)) if around else ()
        sensors = [
            _Sensor(recording, name, source, [other.sources[name] for other in others])
            for name, source in policy.sources.items()
            if source.has_state
        ]
    except InputError as error:
        raise InputError(f"{recording.path}: {error}") from error
    with reading_journal(str(recording.path)) if rollout and rollout.scene else nullcontext():
        scene = PolicyScene(policy)
        if rollout and rollout.scene:  # It has the odometry and the tracks from before a rotation.
            scene = PolicyScene(policies[0], json.loads(rollout.scene)).swapped(policy)
        driver = _Driver(scene, recording, sensors)
        driver.run(around, missed_start=not had_path)
    notes = [note for each in sensors if (note := each.trouble(recording, had_path))]
    frames, elsewhere = {each.name: each.scored() for each in sensors}, None
    if all(zone.suits_any_zone for zone in scene.zones.values()):
        elsewhere = [
            {each.name: each.in_other_zone(index, frames[each.name]) for each in sensors}
            for index in range(len(others))
        ]
    return SceneRun(frames, tuple(notes), warnings, elsewhere)


def _check(
    recording: Recording, around: Surroundings, policy: Policy, had_path: bool
) -> Iterator[str]:
    """Refuses a recording that lacks what a stopping path needs, and yields warnings."""
    robot, problems = policy.robot, around.problems
    assert robot
    own = recording.rollout.policies[0][1].robot if recording.rollout else None
    was_silent = had_path and own and own.odometry_topic == robot.odometry_topic
    if (problem := problems.get(robot.odometry_topic)) and not was_silent:
        raise InputError(
            f"a stopping path needs odometry, and {problem}; record the robot's "
            "nav_msgs/msg/Odometry, and name it in robot.odometry_topic"
        )
    for name, source in policy.sources.items():
        if problem := problems.get(source.camera_info_topic or ""):
            raise InputError(
                f"{name} needs its camera's calibration, and {problem}; record the camera's "
                f"sensor_msgs/msg/CameraInfo, and name it in sources.{name}.camera_info_topic"
            )
    if recording.commands is None:
        yield (
            f"{problems[robot.command_topic]}, so only the path of the present velocity is "
            "checked, and nobody is in the way of a robot that stands; record the planner's "
            "commands, and name them in robot.command_topic"
        )


class _Sensor:
    """One source's frames on their way through the scene."""

    def __init__(
        self, recording: Recording, name: str, source: Source, others: Sequence[Source]
    ) -> None:
        self.name, self.source, self.frames = name, source, recording.frames[name]
        self.other_zones = [Scene(each.reading.zone) for each in others if not each.follows_robot]
        self.other_scores = array("d")
        """For each frame that could be read, one for each of those zones."""
        found = recording.detections_of(source.reading)
        self.places = Places.NOTHING
        if found and source.follows_robot:
            self.places = places_of(source, found.zone_keys)
        self.observations = _observations(self.frames, found, recording.start_ns)
        self.scores: list[source_frames.SceneScore] = []
        self.rechecks: list[TimedRecheck] = []
        self.unplaced_frame: str | None = None
        self._first: Sight | None = None
        self._failure: Sight | None = None
        """The latest among the frames that tell most: those with detections, if there are any."""
        self._failed = self._shown = self._shown_failed = 0

    def add(self, sight: Sight, shows_something: bool) -> None:
        self.scores.append((sight.score, sight.full_score, sight.fault, sight.remembered))
        self._shown += shows_something
        if sight.fault:
            self._first = self._first or sight
            self._failure = sight if shows_something or not self._shown else self._failure
            self._failed += 1
            self._shown_failed += shows_something

    def scored(self) -> Frames:
        return source_frames.with_scene(self.frames, self.scores, self.rechecks, pool=True)

    def in_other_zone(self, index: int, scored: Frames) -> Frames:
        if not self.other_zones:
            return scored
        score = np.full(len(scored.score), math.nan)
        score[~np.isnan(self.frames.score)] = self.other_scores[index :: len(self.other_zones)]
        score[np.isnan(scored.score)] = math.nan
        return replace(scored, score=source_frames.pooled(self.frames, score), remembered=None)

    def trouble(self, recording: Recording, had_path: bool) -> str | None:
        """Refuses a recording in which nothing could be scored."""
        if not self._first:
            return None
        readable = int(np.isfinite(self.frames.score).sum())
        hopeless = self._shown_failed == self._shown if self._shown else self._failed == readable
        failure = self._failure
        if hopeless and failure and not (had_path and failure.fault is not Cause.INVALID):
            problem = f"{failure.problem}; check the odometry, its stamps and the policy"
            if failure.fault is Cause.INVALID and self.unplaced_frame is not None:
                problem = (
                    f"{failure.problem} from {self.unplaced_frame!r:.80}; record /tf_static (and "
                    f"/tf, if that frame moves), or give sources.{self.name} a mount"
                )
            raise InputError(f"{recording.path}: no frame of {self.name} can be scored: {problem}")
        return (
            f"{self._failed:,} of {len(self.scores):,} frames of {self.name} stop the robot with a "
            f"fault (the first: {self._first.problem})"
        )


class _Driver:
    def __init__(self, scene: PolicyScene, recording: Recording, sensors: list[_Sensor]) -> None:
        self._scene, self._recording = scene, recording
        self._sensors = {each.name: each for each in sensors}
        self._locator = Locator()
        self._around: Surroundings | None = None
        self._moving_heard = 0

    def run(self, around: Surroundings | None, missed_start: bool) -> None:
        """At equal times, what a frame needs comes before it, and a command after it."""
        streams = [self._frames(each) for each in self._sensors.values()]
        if around:
            self._around = around
            first_ns = min((int(time_ns[0]) for time_ns, _ in streams if len(time_ns)), default=0)
            rollout = self._recording.rollout
            if missed_start or (rollout and rollout.continues):
                self._know_from_start(around, first_ns)
            odometry = self._odometry(around, first_ns if missed_start else None)
            streams = [*self._fixtures(around), odometry, *streams, *self._commands()]
        time_ns = np.concatenate([time_ns for time_ns, _ in streams])
        stream = np.repeat(np.arange(len(streams)), [len(time_ns) for time_ns, _ in streams])
        order, takers = np.argsort(time_ns, kind="stable"), [take for _, take in streams]
        ros_times_ns = (time_ns[order] + self._recording.start_ns).tolist()
        for ros_ns, index in zip(ros_times_ns, stream[order].tolist(), strict=True):
            takers[index](ros_ns)

    def _know_from_start(self, around: Surroundings, first_ns: int) -> None:
        """A recorder finds its topics one by one. The robot knew its mounts and lenses before."""

        def add_first(links: Iterator[Link], static: bool) -> None:
            for link in {each.child: each for each in reversed(list(links))}.values():
                self._locator.tree.add(link, static)

        soon = int(np.searchsorted(around.moving.time_ns, first_ns + TOLERANCE_NS))
        add_first(around.moving.links(slice(soon)), static=False)
        add_first(around.static.links(), static=True)
        self._locator.cameras.update((topic, info) for _, topic, info in around.cameras[::-1])

    def _fixtures(self, around: Surroundings) -> Iterator[_Stream]:
        locator, links = self._locator, around.static.links()
        yield around.static.time_ns, lambda _: locator.tree.add(next(links), static=True)
        lenses = ({topic: info} for _, topic, info in around.cameras)
        changed_ns = np.array([time_ns for time_ns, _, _ in around.cameras], np.int64)
        yield changed_ns, lambda _: locator.cameras.update(next(lenses))

    def _odometry(self, around: Surroundings, first_frame_ns: int | None) -> _Stream:
        assert self._scene.path
        learn, convert = self._scene.learn, self._locator.odometry
        frame, messages = self._scene.path.robot.frame, around.odometry.odometry()
        time_ns = around.odometry.time_ns.copy()
        late_ns = time_ns[0] - first_frame_ns if len(time_ns) and first_frame_ns is not None else 0
        if 0 < late_ns < to_ns(ODOMETRY_TIMEOUT_S):  # The one before it was simply not recorded.
            time_ns[0] -= late_ns
        return time_ns, lambda ros_ns: learn(ros_ns, convert(next(messages), frame))

    def _frames(self, sensor: _Sensor) -> _Stream:
        scene, name, follows = self._scene, sensor.name, sensor.source.follows_robot

        def take(ros_ns: int) -> None:
            if (observation := next(sensor.observations)) is None:
                sensor.scores.append((math.nan, math.nan, None, 0.0))
                return
            for fact in self._facts(sensor, ros_ns, observation) if follows else ():
                scene.learn(ros_ns, fact)
            sensor.add(scene.see(ros_ns, name, observation), bool(observation.rows))
            if sensor.other_zones:
                sensor.other_scores.extend(scene.zones[name].scores_in(sensor.other_zones))

        assert sensor.frames.arrival_ns is not None
        return np.maximum.accumulate(sensor.frames.arrival_ns), take

    def _facts(self, sensor: _Sensor, ros_ns: int, observation: Observation) -> Sequence[Fact]:
        """``/tf`` is busy, so it is heard only for a source that static transforms do not place."""
        locator, path = self._locator, self._scene.path
        assert path and self._around
        if sensor.name not in locator.lacking:
            facts = locator.facts(path, sensor.name, sensor.places, ros_ns, observation)
            if sensor.name not in locator.lacking:
                return facts
        moving, now_ns = self._around.moving, ros_ns - self._recording.start_ns
        first, end = np.searchsorted(moving.time_ns, (now_ns - _TRANSFORMS_KEPT_NS, now_ns + 1))
        for link in moving.links(slice(max(first, self._moving_heard), end)):
            locator.tree.add(link, static=False)
        self._moving_heard = end
        facts = locator.facts(path, sensor.name, sensor.places, ros_ns, observation)
        sensor.unplaced_frame = locator.lacking.get(sensor.name)
        return facts

    def _commands(self) -> Iterator[_Stream]:
        if (commands := self._recording.commands) is None:
            return
        scene, start_ns = self._scene, self._recording.start_ns
        columns = commands.x_mps, commands.y_mps, commands.yaw_rps, commands.passed
        rows = zip(*(column.tolist() for column in columns), strict=True)

        def take(ros_ns: int) -> None:
            x_mps, y_mps, yaw_rps, passed = next(rows)
            if math.isnan(x_mps):
                scene.follow(ros_ns, _STOPPED)
                return
            drive = scene.drive(ros_ns, ros_ns, Twist(x_mps, y_mps, yaw_rps))
            if not math.isnan(passed):
                scene.pass_on(drive, _FREE, passed)
            for recheck in drive.rechecks:
                sensor = self._sensors[recheck.source]
                sensor.rechecks.append((len(sensor.scores), ros_ns - start_ns, recheck))

        yield commands.time_ns, take


def _observations(
    frames: Frames, found: Detections | None, start_ns: int
) -> Iterator[Observation | None]:
    """None for an invalid frame. A liveness topic's has no rows."""
    assert frames.message is not None and frames.stamp_ns is not None
    columns = frames.score.tolist(), (frames.stamp_ns + start_ns).tolist(), frames.message.tolist()
    for score, stamp_ns, message in zip(*columns, strict=True):
        if math.isnan(score):
            yield None
        elif found is None or message < 0:
            yield Observation(stamp_ns)
        else:
            frame_id = found.frame_ids[found.frame_id[message]]
            yield Observation(stamp_ns, frame_id, found.rows_of(message))
