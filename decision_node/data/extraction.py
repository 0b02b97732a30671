"""From one bag or rollout to a ``Recording``, in two steps.

``extract`` reads the messages, and its result depends on nothing but its arguments, in which there
is no zone. ``Extraction.scored`` applies the zones and runs the scene, and reads nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from decision_node.core.policy import Policy, Reading
from decision_node.core.units import NS_PER_S
from decision_node.data import source_frames
from decision_node.data.alignment import Alignment, align
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.data.request import Request, SourceRequest, second_detector_of
from decision_node.data.rollout import History, read_history
from decision_node.data.scene_run import SceneRun, run_scene, same_scene
from decision_node.data.streams import DetectionLog, Stream, Values
from decision_node.data.surroundings import (
    RobotRequest,
    Surroundings,
    SurroundingsReader,
    subscribe_travel,
    travel_of,
)
from decision_node.errors import InputError
from decision_node.messages.checks import Axes, Habits
from decision_node.messages.places import check_zone
from decision_node.messages.reader import without_zone
from decision_node.messages.sharing import SHARED_WARNING
from decision_node.recording import Frames, Labels, Recording
from decision_node.rollouts.journal import LABEL_TYPE, READER
from decision_node.scene.arrays import Detections
from decision_node.scene.scene import Scene

YEAR_2000_NS = 946_684_800 * NS_PER_S
"""A log time before this is a simulation's or an unset clock's, not a date."""


@dataclass(frozen=True)
class Extraction:
    recording: Recording
    notes: tuple[str, ...]
    """Without the recording's path, so that they hold for a copy of it."""
    habits: Mapping[Reading, Habits]
    warnings: tuple[str, ...] = ()
    """How a source does not suit its detector. A fleet's recordings share these, word for word."""
    as_if_asked: bool = False
    """A rollout that was read by its own policy would be the same if that policy had been given."""
    surroundings: Surroundings | None = None
    """For a policy with a stopping path."""
    journalled: Mapping[str, Frames] = field(default_factory=dict)
    """The frames of the sources that the node's own scene scored."""

    def needs_scene_run(self, given: Policy | None) -> bool:
        """A journal serves every policy that differs from its own only in what it decides."""
        if not (given and any(source.has_state for source in given.sources.values())):
            return False
        if not (self.journalled and (rollout := self.recording.rollout)):
            return True
        # The node refused the frames of another detector than its policy's.
        ids = [[s.detector_id for s in p.sources.values()] for p in (given, rollout.policies[0][1])]
        return ids[0] != ids[1] or not all(same_scene(given, own) for _, own in rollout.policies)

    def run_scene(self, given: Policy, others: Sequence[Policy] = ()) -> SceneRun:
        for source in given.sources.values():
            self._detections(source.reading)
        return run_scene(self.recording, self.surroundings, given, others)

    def scored(self, given: Policy | None, run: SceneRun | None = None) -> Extraction:
        """Under the zones of the policy that it was read by. With none, a journal's scores stay.

        ``run`` is the result of ``run_scene``, if a worker has done that already.
        """
        recording, notes = self.recording, self.notes
        frames, by_scene, warnings = dict(recording.frames), self.journalled, list[str]()
        if given and self.needs_scene_run(given):
            run = run or self.run_scene(given)
            by_scene, notes, warnings = run.frames, (*notes, *run.notes), list(run.warnings)
        for name, source in (given or own_policy(recording)).sources.items():
            if name in by_scene and (source.has_state or not given):
                frames[name] = replace(by_scene[name], second=frames[name].second)
            elif given:
                frames[name] = self._in_zone(frames[name], source.reading)
            if (reading := second_detector_of(source)) and (second := frames[name].second):
                second = self._in_zone(second, reading)
                frames[name] = source_frames.with_second_detector(frames[name], second)
            for each in filter(None, (source.reading, reading)):
                if habits := self.habits.get(without_zone(each)):
                    warnings += habits.warnings(each)
        optical = tuple(r.topic for r, each in self.habits.items() if each.axes is Axes.OPTICAL)
        recording = replace(recording, frames=frames, optical=optical)
        return replace(self, recording=recording, notes=notes, warnings=(*warnings, *self.warnings))

    def _in_zone(self, frames: Frames, reading: Reading) -> Frames:
        if (detections := self._detections(reading)) is None:
            return source_frames.in_zone(frames, np.empty(0))  # Its topic was silent.
        return source_frames.in_zone(frames, detections.scores(Scene(reading.zone)))

    def _detections(self, reading: Reading) -> Detections | None:
        """Refuses a zone that they cannot serve."""
        if detections := self.recording.detections_of(reading):
            try:
                check_zone(reading.zone, detections.zone_keys)
            except InputError as error:
                raise InputError(f"{self.recording.path}: {reading.topic}: {error}") from error
        return detections


def own_policy(recording: Recording) -> Policy:
    assert recording.rollout is not None
    return recording.rollout.policies[0][1]


def extract(path: Path, digest: str, request: Request) -> Extraction:
    with open_bag(path, request.msg_path) as bag:
        return _Extractor(bag, request).run(digest)


class _Extractor:
    def __init__(self, bag: Bag, request: Request) -> None:
        self._bag = bag
        self._request = request
        self._notes: list[str] = []
        self._unlike_messages = False
        """The journal has other frames than its own policy would find in the messages."""
        self._history = read_history(bag)
        self._topics = Subscriptions(bag, self._history.header.topics if self._history else {})
        self._own_robot = RobotRequest.of(self._history.header.policy) if self._history else None
        if request.sources is not None:
            self._sources, self._robot = request.sources, request.robot
        elif self._history:
            self._sources = SourceRequest.all_of(self._history.header.policy)
            self._robot = self._own_robot
        else:
            raise InputError(
                f"{bag.path} is not a rollout, so it has no policy of its own; give --policy FILE "
                "(`decision-node inspect RECORDING --write-policy FILE` writes one)"
            )

    def run(self, digest: str) -> Extraction:
        bag, history = self._bag, self._history
        streams = self._subscribe()
        hazard, robot, around = self._subscribe_labels(), self._robot, None
        odometry = subscribe_travel(bag, self._topics, robot or self._own_robot)
        commands = history.commands() if history else None
        if robot and robot.has_path:
            around = SurroundingsReader(bag, self._topics, robot, commands=commands is None)
        readings = [r for s in self._sources for r in (s.reading, s.second_detector) if r]
        for reading in readings:
            self._topics.check(reading)
        self._topics.read()

        if history:
            alignment = Alignment(history.header.start_ns)
        else:
            alignment = align(bag, (item for found in streams.values() for item in found.items()))
        duration_ns = max(int(alignment.since_start(np.array(bag.span_ns))[1]), 0)
        frames = {source.name: self._frames(source, streams, alignment) for source in self._sources}
        end_ns = _labels_end_ns(frames.values(), duration_ns)
        labels = self._labels(hazard, alignment, end_ns) if hazard else Labels.none()
        recording = Recording(
            bag.name,
            bag.path,
            digest,
            {name: _labelled(source, labels) for name, source in frames.items()},
            labels,
            duration_ns,
            alignment.start_ns,
            bag.span_ns[0] if bag.span_ns[0] > YEAR_2000_NS else None,
            odometry=travel_of(odometry, alignment) if odometry else None,
            topics=self._topics.renamed,
            clock=alignment.clock,
            detections={
                reading: stream.detections(alignment.since_start, alignment.start_ns)
                for reading, found in streams.items()
                for stream in found.values()
                if isinstance(stream, DetectionLog)
            },
            commands=commands or (around.commands(alignment) if around else None),
        )
        if history:
            recording = self._as_rollout(recording, history, duration_ns)
        frame_ids = (name for each in recording.detections.values() for name in each.frame_ids)
        surroundings = around.surroundings(alignment, frame_ids) if around else None
        journalled = {name: _labelled(each, labels) for name, each in self._journalled()}
        lost = [note.removeprefix(f"{bag.path}: ") for note in bag.notes]
        shared = [s.reading.topic for s in self._sources if frames[s.name].shared is not None]
        outdated = list(self._outdated())
        warnings = (*(f"{topic}: {SHARED_WARNING}" for topic in shared), *outdated)
        notes, habits = (*lost, *self._notes), self._topics.habits()
        alike = self._request.sources is None and not (outdated or self._unlike_messages)
        return Extraction(recording, notes, habits, warnings, alike, surroundings, journalled)

    def _journalled(self) -> Iterator[tuple[str, Frames]]:
        if (history := self._history) and not (
            self._request.sources and history.header.reader < READER
        ):
            had_state = {
                n for _, p in history.policies for n, s in p.sources.items() if s.has_state
            }
            for name in (source.name for source in self._sources if source.name in had_state):
                yield name, source_frames.from_journal_with_scene(history, name)

    def _outdated(self) -> Iterator[str]:
        """Where a journal's scores may lack people whom today's reader would count."""
        if self._history and self._history.header.reader < READER and not self._request.sources:
            for reading in readings_of(self._history.header.policy).values():
                in_metres = Scene(reading.zone).needs_positions
                if in_metres or reading.type.startswith(("zed_", "autoware_")):
                    yield (
                        f"{reading.topic}: scored by an earlier release, which could miss a "
                        "detection with no depth, score or plain class; give --policy to score it "
                        "again"
                    )

    def _subscribe(self) -> dict[Reading, dict[str, Stream]]:
        streams = {}
        for source in self._sources:
            if self._request.sources is not None and source.reading not in streams:
                silent = bool(self._recorded_as(source))
                streams[source.reading] = self._topics.streams(source.reading, silent)
            if (second := source.second_detector) and second not in streams:
                streams[second] = self._topics.streams(second, self._history is not None)
        for _, policy in self._history.policies if self._history else ():
            for reading in map(without_zone, readings_of(policy).values()):
                # A journal serves without its messages, and detections without their liveness.
                for part in (reading, replace(reading, liveness=None)):
                    if reading not in streams:
                        try:
                            streams[reading] = self._topics.streams(part, may_be_silent=True)
                        except InputError:
                            self._unlike_messages = True
        return streams

    def _subscribe_labels(self) -> Values | None:
        if not self._request.label_topic:
            return None
        name = self._topics.require(self._request.label_topic, LABEL_TYPE)
        return self._topics.values(name, {"data": "?"})

    def _frames(
        self,
        source: SourceRequest,
        streams: Mapping[Reading, Mapping[str, Stream]],
        alignment: Alignment,
    ) -> Frames:
        own = streams.get(source.reading, {})
        problem = next((stream.first_problem for stream in own.values()), "")
        faulted = 0
        if self._history and (names := self._recorded_as(source)):
            journalled = self._history.frames_of(names)
            frames = source_frames.from_journalled_messages(journalled, own, alignment.start_ns)
        else:
            frames = source_frames.from_messages(own.values(), alignment)
        if self._history and self._request.sources is None:
            read, problem, journalled = frames, "", self._history.frames[source.name]
            frames = source_frames.from_journal(journalled, alignment.start_ns)
            faulted = sum(frame.fault is not None for frame in journalled)
            if source_frames.alike(frames, read):
                frames = read
            else:
                self._unlike_messages = True
        self._check(source, frames, problem, faulted)
        if not source.second_detector:
            return frames
        second = source_frames.from_messages(streams[source.second_detector].values(), alignment)
        frames = source_frames.with_second_detector(frames, second)
        if frames.verifier_score is None or np.isnan(frames.verifier_score).all():
            topic = source.second_detector.topic
            self._notes.append(f"no frame of {source.name} has one of the same stamp on {topic}")
        return frames

    def _check(self, source: SourceRequest, frames: Frames, problem: str, faulted: int) -> None:
        count, invalid = len(frames.score), int(np.isnan(frames.score).sum()) - faulted
        if not count:
            self._notes.append(f"{source.reading.topic} has no messages")
        elif invalid == count and problem:
            raise InputError(
                f"{self._bag.path}: every message on {source.reading.topic} is invalid: {problem}"
            )
        elif invalid:
            cause = f" (the first: {problem})" if problem else ""
            self._notes.append(
                f"{invalid:,} of {count:,} frames of {source.name} are invalid{cause}"
            )

    def _recorded_as(self, source: SourceRequest) -> list[str]:
        """The node's sources that listened to the same topics, one of the same name first."""

        def topics(reading: Reading) -> set[str]:
            return {self._topics.find(topic) or topic for topic in reading.topics}

        names = {
            name
            for _, policy in (self._history.policies if self._history else ())
            for name, recorded in policy.sources.items()
            if topics(recorded.reading) == topics(source.reading)
        }
        return sorted(names, key=lambda name: (name != source.name, name))

    def _labels(self, hazard: Values, alignment: Alignment, end_ns: int) -> Labels:
        """Each value holds until the next, and the last one to the end."""
        topic = self._request.label_topic
        if hazard.invalid:
            raise InputError(f"{self._bag.path}: {topic} holds unreadable messages; copy it again")
        if not hazard.log_ns:
            self._notes.append(f"{topic} has no messages, so it labels nothing")
            return Labels.none()
        log_ns, value = hazard.columns()
        time_ns = alignment.since_start(log_ns)
        last_at_its_time = np.append(np.diff(time_ns) > 0, True)
        time_ns, value = time_ns[last_at_its_time], value[last_at_its_time]
        changes = np.append(True, value[1:] != value[:-1])
        start_ns = time_ns[changes]
        return Labels.complete(start_ns, np.append(start_ns[1:], end_ns), value[changes])

    def _as_rollout(self, recording: Recording, history: History, duration_ns: int) -> Recording:
        header, rollout = history.header, history.rollout(duration_ns)
        if rollout.lost_entries:
            self._notes.append(f"its journal has gaps; {rollout.lost_entries:,} entries are lost")
        first = readings_of(header.policy)
        if self._request.sources is None and any(
            readings_of(p) != first or not same_scene(p, header.policy) for _, p in history.policies
        ):
            self._unlike_messages = True
            self._notes.append(
                "its sources were changed part-way; give --policy to read every frame alike"
            )
        known = {name: s.detector_id for name, s in header.policy.sources.items() if s.detector_id}
        known.update(header.detector_ids)
        detector_ids = {
            source.name: known[name]
            for source in self._sources
            for name in reversed(self._recorded_as(source))
            if name in known
        }
        return replace(
            recording,
            wall_start_ns=header.wall_start_ns,
            tags=header.tags,
            detector_ids=detector_ids,
            rollout=rollout,
        )


def readings_of(policy: Policy) -> dict[str, Reading]:
    return {name: source.reading for name, source in policy.sources.items()}


def _labels_end_ns(sources: Iterable[Frames], duration_ns: int) -> int:
    """Just past the last frame, whose stamp may run a little ahead of the recorder's clock."""
    stamps_ns = np.concatenate([s.stamp_ns for s in sources if s.stamp_ns is not None])
    near = stamps_ns <= duration_ns + NS_PER_S
    return int(stamps_ns.max(initial=duration_ns, where=near)) + 1


def _labelled(frames: Frames, labels: Labels) -> Frames:
    assert frames.stamp_ns is not None
    return replace(frames, label=labels.at(frames.stamp_ns)[0])
