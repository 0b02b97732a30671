"""From one bag or rollout to a ``Recording``, in two steps.

``extract`` reads the messages, and its result depends on nothing but its arguments, in which there
is no zone. ``Extraction.scored`` applies the zones, and reads nothing.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from decision_node.core.policy import Policy, Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.data import source_frames
from decision_node.data.alignment import Alignment, align
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.data.rollout import History, read_history
from decision_node.data.streams import DetectionLog, Stream, Values
from decision_node.errors import InputError
from decision_node.messages.checks import Habits
from decision_node.messages.places import check_zone
from decision_node.messages.reader import without_zone
from decision_node.messages.sharing import SHARED_WARNING
from decision_node.recording import Frames, Labels, Odometry, Recording
from decision_node.rollouts.journal import LABEL_TYPE, READER
from decision_node.scene.scene import Scene

ODOMETRY_TYPE = "nav_msgs/msg/Odometry"
YEAR_2000_NS = 946_684_800 * NS_PER_S
"""A log time before this is a simulation's or an unset clock's, not a date."""

_ODOMETRY_FIELDS = {
    "header.stamp": "q",
    **{f"pose.pose.orientation.{part}": "d" for part in "xyzw"},
    **{f"pose.pose.position.{axis}": "d" for axis in "xy"},
    **{f"twist.twist.{part}": "d" for part in ("linear.x", "linear.y", "angular.z")},
}


@dataclass(frozen=True)
class SourceRequest:
    """What extraction needs to know of a source; not its zone, threshold, timeout or band."""

    name: str
    reading: Reading
    second_detector: Reading | None

    @classmethod
    def all_of(cls, policy: Policy) -> tuple[SourceRequest, ...]:
        return tuple(
            cls(name, without_zone(s.reading), (other := _second(s)) and without_zone(other))
            for name, s in policy.sources.items()
        )


@dataclass(frozen=True)
class Request:
    sources: tuple[SourceRequest, ...] | None
    """None reads a rollout as its own policy did."""
    label_topic: str | None = None
    msg_path: tuple[Path, ...] = ()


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

    def scored(self, given: Policy | None) -> Extraction:
        """Under the zones of the policy that it was read by. With none, a journal's scores stay."""
        recording = self.recording
        frames, warnings = dict(recording.frames), []
        for name, source in (given or own_policy(recording)).sources.items():
            if given:
                frames[name] = self._in_zone(frames[name], source.reading)
            if (reading := _second(source)) and (second := frames[name].second):
                second = self._in_zone(second, reading)
                frames[name] = source_frames.with_second_detector(frames[name], second)
            for each in filter(None, (source.reading, reading)):
                if habits := self.habits.get(without_zone(each)):
                    warnings += habits.warnings(each)
        recording = replace(recording, frames=frames)
        return replace(self, recording=recording, warnings=(*warnings, *self.warnings))

    def _in_zone(self, frames: Frames, reading: Reading) -> Frames:
        if (detections := self.recording.detections_of(reading)) is None:
            return source_frames.in_zone(frames, np.empty(0))  # Its topic was silent.
        try:
            check_zone(reading.zone, detections.zone_keys)
        except InputError as error:
            raise InputError(f"{self.recording.path}: {reading.topic}: {error}") from error
        return source_frames.in_zone(frames, detections.scores(Scene(reading.zone)))


def own_policy(recording: Recording) -> Policy:
    assert recording.rollout is not None
    return recording.rollout.policies[0][1]


def _second(source: Source) -> Reading | None:
    return source.verifier if isinstance(source.verifier, Reading) else None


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
        if request.sources is not None:
            self._sources = request.sources
        elif self._history:
            self._sources = SourceRequest.all_of(self._history.header.policy)
        else:
            raise InputError(
                f"{bag.path} is not a rollout, so it has no policy of its own; give --policy FILE "
                "(`decision-node inspect RECORDING --write-policy FILE` writes one)"
            )

    def run(self, digest: str) -> Extraction:
        bag, history = self._bag, self._history
        streams = self._subscribe()
        hazard, odometry = self._subscribe_labels(), self._subscribe_odometry()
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
            odometry=_odometry(odometry, alignment) if odometry else None,
            topics=self._topics.renamed,
            clock=alignment.clock,
            detections={
                reading: stream.detections(alignment.since_start, alignment.start_ns)
                for reading, found in streams.items()
                for stream in found.values()
                if isinstance(stream, DetectionLog)
            },
        )
        if history:
            recording = self._as_rollout(recording, history, duration_ns)
        lost = [note.removeprefix(f"{bag.path}: ") for note in bag.notes]
        shared = [s.reading.topic for s in self._sources if frames[s.name].shared is not None]
        outdated = list(self._outdated())
        warnings = (*(f"{topic}: {SHARED_WARNING}" for topic in shared), *outdated)
        notes, habits = (*lost, *self._notes), self._topics.habits()
        alike = self._request.sources is None and not (outdated or self._unlike_messages)
        return Extraction(recording, notes, habits, warnings, as_if_asked=alike)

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

    def _subscribe_odometry(self) -> Values | None:
        names = [name for name, topic in self._bag.topics.items() if topic.type == ODOMETRY_TYPE]
        for name in sorted(names, key=lambda name: (len(name), name)):
            with suppress(InputError):  # Nobody asked for it, so it must not be in the way.
                return self._topics.values(name, _ODOMETRY_FIELDS)
        return None

    def _frames(
        self,
        source: SourceRequest,
        streams: Mapping[Reading, Mapping[str, Stream]],
        alignment: Alignment,
    ) -> Frames:
        own = streams.get(source.reading, {})
        problem = next((stream.first_problem for stream in own.values()), "")
        if self._history and (names := self._recorded_as(source)):
            journalled = self._history.frames_of(names)
            frames = source_frames.from_journalled_messages(journalled, own, alignment.start_ns)
        else:
            frames = source_frames.from_messages(own.values(), alignment)
        if self._history and self._request.sources is None:
            read, problem = frames, ""
            frames = source_frames.from_journal(
                self._history.frames[source.name], alignment.start_ns
            )
            if source_frames.alike(frames, read):
                frames = read
            else:
                self._unlike_messages = True
        self._check(source, frames, problem)
        if not source.second_detector:
            return frames
        second = source_frames.from_messages(streams[source.second_detector].values(), alignment)
        frames = source_frames.with_second_detector(frames, second)
        if frames.verifier_score is None or np.isnan(frames.verifier_score).all():
            topic = source.second_detector.topic
            self._notes.append(f"no frame of {source.name} has one of the same stamp on {topic}")
        return frames

    def _check(self, source: SourceRequest, frames: Frames, problem: str) -> None:
        count, invalid = len(frames.score), int(np.isnan(frames.score).sum())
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
            readings_of(p) != first for _, p in history.policies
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


def _odometry(values: Values, alignment: Alignment) -> Odometry | None:
    log_ns, stamp_ns, qx, qy, qz, qw, *planar = values.columns()
    kept = np.all([np.isfinite(column) for column in planar[:4]], axis=0)
    with np.errstate(all="ignore"):
        yaw_rad = np.arctan2(2 * (qw * qz + qx * qy), qw**2 + qx**2 - qy**2 - qz**2)
    times_ns = alignment.since_start(log_ns), stamp_ns - alignment.start_ns
    columns: list[Any] = [*times_ns, *planar[:2], yaw_rad, *planar[2:]]
    return Odometry(*(column[kept] for column in columns)) if kept.any() else None
