"""What a recording or the live graph holds, learnt by reading its messages."""

from __future__ import annotations

import statistics
from array import array
from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace

from decision_node.core.policy import CAMERA_INFO, Liveness, Reading
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.checks import Axes, SourceCheck, camera_warnings
from decision_node.messages.layout import Layout
from decision_node.messages.paths import EVERY
from decision_node.messages.presets import presets, select_fields
from decision_node.messages.reader import InvalidMessage, Scored, compile_liveness, compile_reader
from decision_node.messages.sharing import SHARED_WARNING, Senders
from decision_node.messages.walk import compile_fields
from decision_node.survey.robot import RobotLog, RobotSummary, namespace_of
from decision_node.survey.timing import Arrival, Timing, timing_of

MAX_CLASSES = 2000

_CLOCK = ("/clock", "rosgraph_msgs/msg/Clock")
_CAMERA_TYPES = (CAMERA_INFO, "sensor_msgs/msg/CompressedImage", "sensor_msgs/msg/Image")
"""The cheapest to listen to comes first."""
_DRAWN = "detection_image"
"""darknet_ros's own picture, by topic or by frame. Like the count, it outlives the camera."""
_SCORES = ("score", "confidence", "probability", "conf", "prob", "scores", "confidences")
_CLASSES = ("class_name", "class_id", "label", "category", "class_names", "class_ids", "labels")


@dataclass(frozen=True)
class DetectorSummary:
    reading: Reading
    preset: str | None
    """None when the reading's fields were guessed from their names."""
    place_keys: tuple[str, ...]
    timing: Timing
    classes: Mapping[str, int]
    """Detections of each class, most first."""
    lowest_score: float | None
    invalid: int
    first_problem: str | None
    frame_id: str | None
    axes: Axes
    warnings: tuple[str, ...]
    cameras: Mapping[str, str]
    """The type of each topic that could be its liveness's ``camera_topic``, best first."""
    zone_keys: frozenset[str]
    stamps_ns: frozenset[int]
    extent_px: tuple[float, float]
    """How far right and how far down its boxes have reached."""

    @property
    def has_positions(self) -> bool:
        return "x_m" in self.place_keys


@dataclass(frozen=True)
class TopicSummary:
    type: str
    messages: int | None
    """None for a live topic that could not be subscribed to."""
    rate_hz: float | None = None
    detector: DetectorSummary | None = None


@dataclass(frozen=True)
class Survey:
    topics: Mapping[str, TopicSummary]
    notes: tuple[str, ...]
    robot: RobotSummary = field(default_factory=RobotSummary)

    @property
    def detectors(self) -> dict[str, DetectorSummary]:
        return {name: topic.detector for name, topic in self.topics.items() if topic.detector}


@dataclass
class _TopicCount:
    type: str
    count: int = 0
    first_ns: int = 0
    last_ns: int = 0

    @property
    def rate_hz(self) -> float | None:
        span_ns = self.last_ns - self.first_ns
        return (self.count - 1) * NS_PER_S / span_ns if span_ns > 0 else None


class _CameraLog:
    def __init__(self, topic: str, type_name: str, layout: Layout, ros1: bool) -> None:
        self.topic, self.type = topic, type_name
        self.frame_id = ""
        self.arrivals: list[Arrival] = []
        self._header = compile_fields(layout, ["header.stamp", "header.frame_id"], ros1)

    def add(self, received_ns: int, clock_ns: int | None, data: bytes) -> None:
        with suppress(InvalidMessage):
            stamp_ns, self.frame_id = self._header(data)
            self.arrivals.append(Arrival(received_ns, clock_ns, stamp_ns))


class _DetectorLog:
    def __init__(self, reading: Reading, layout: Layout, ros1: bool) -> None:
        self._layout, self._ros1 = layout, ros1
        self._read_as(reading)
        self._arrivals: list[Arrival] = []
        self._classes: Counter[str] = Counter()
        self._lowest_score: float | None = None
        self._right_px = self._bottom_px = 0.0
        self._invalid = 0
        self._first_problem: str | None = None
        self._senders = Senders(layout, ros1)
        self.shared = False

    def _read_as(self, reading: Reading) -> None:
        self.selection = select_fields(reading, self._layout)
        self.reading = reading
        self.check = SourceCheck(reading, self._layout, self._ros1)
        self._reader = compile_reader(reading, self._layout, self._ros1)

    def add(self, arrival_ns: int, clock_ns: int | None, data: bytes) -> None:
        self.shared |= self._senders.took_turns(data)
        try:
            observation = self._reader.observe(data)
        except InvalidMessage as problem:
            self._invalid += 1
            self._first_problem = self._first_problem or str(problem)
            return
        self._arrivals.append(Arrival(arrival_ns, clock_ns, observation.stamp_ns))
        self.check.sample(data)
        if self.check.boxes_hold_pixels:
            with suppress(InputError):  # The preset does not fit the oldest layouts.
                self._read_as(replace(self.reading, preset="depthai"))
                self.check.look(data)
        for found in observation.detections:
            if self._lowest_score is None or found.score < self._lowest_score:
                self._lowest_score = found.score
            if found.height_px > 0:
                self._right_px = max(self._right_px, found.right_px)
                self._bottom_px = max(self._bottom_px, found.bottom_px)
            name = found.object_class.name
            if name is not None and (name in self._classes or len(self._classes) < MAX_CLASSES):
                self._classes[name] += 1

    def summary(
        self,
        clock_step_ns: float,
        liveness: Liveness | None = None,
        counts: Sequence[Arrival] = (),
        camera: Sequence[Arrival] = (),
        candidates: Sequence[_CameraLog] = (),
    ) -> DetectorSummary:
        reading = replace(self.reading, liveness=liveness)
        shared = [f"{reading.topic}: {SHARED_WARNING}"] if self.shared else []
        return DetectorSummary(
            reading,
            self.selection.preset.name if self.selection.preset else None,
            tuple(key for key in self.selection.paths if key.endswith(("_px", "_m"))),
            timing_of(self._arrivals, counts, camera, clock_step_ns),
            dict(self._classes.most_common()),
            self._lowest_score,
            self._invalid,
            self._first_problem,
            self.check.frame_id,
            self.check.axes,
            (*self.check.warnings(), *camera_warnings(reading), *shared),
            {each.topic: each.type for each in candidates},
            frozenset(self._reader.zone_keys),
            frozenset(each.stamp_ns for each in self._arrivals if each.stamp_ns),
            (self._right_px, self._bottom_px),
        )


class Surveyor:
    """Counts every topic, and decodes only what a policy could read, and the clock."""

    def __init__(self) -> None:
        self._counts: dict[str, _TopicCount] = {}
        self._detectors: dict[str, _DetectorLog] = {}
        self._liveness: dict[str, tuple[Callable[[bytes], Scored | None], list[Arrival]]] = {}
        self._cameras: dict[str, _CameraLog] = {}
        self._read_clock: Callable[[bytes], tuple[int, ...]] | None = None
        self._clock_ns: int | None = None
        self._clock_steps_ns = array("q")
        self._robot = RobotLog()
        self._unknown_types: set[str] = set()
        self._notes: list[str] = []

    def add_topic(
        self, topic: str, type_name: str, layout: Callable[[], Layout], ros1: bool = False
    ) -> None:
        self._counts[topic] = _TopicCount(type_name)
        self._robot.add_topic(topic, type_name, layout, ros1)
        has_preset = any(type_name in preset.types for preset in presets())
        try:
            if (topic, type_name) == _CLOCK:
                self._read_clock = compile_fields(layout(), ["clock"], ros1)
            elif any(type_name == preset.liveness_type for preset in presets()):
                read = compile_liveness(Liveness(topic, type_name), layout(), ros1)
                self._liveness[topic] = read, []
            elif type_name in _CAMERA_TYPES:
                self._cameras[topic] = _CameraLog(topic, type_name, layout(), ros1)
            elif has_preset:
                self._detectors[topic] = _DetectorLog(Reading(topic, type_name), layout(), ros1)
            elif fields := _guess_fields(layout()):
                reading = Reading(topic, type_name, fields=tuple(fields.items()))
                self._detectors[topic] = _DetectorLog(reading, layout(), ros1)
        except InputError as error:
            if has_preset:
                self._notes.append(str(error))
            elif "/msg/" in type_name:  # Service events and actions never hold detections.
                self._unknown_types.add(type_name)

    def add_message(self, topic: str, arrival_ns: int, data: bytes) -> None:
        counted = self._counts[topic]
        counted.first_ns = min(counted.first_ns, arrival_ns) if counted.count else arrival_ns
        counted.last_ns = max(counted.last_ns, arrival_ns)
        counted.count += 1
        self._robot.add_message(topic, arrival_ns, self._clock_ns, data)
        if topic in self._detectors:
            self._detectors[topic].add(arrival_ns, self._clock_ns, data)
        elif topic in self._liveness:
            read, empty_frames = self._liveness[topic]
            with suppress(InvalidMessage):
                if frame := read(data):
                    empty_frames.append(Arrival(arrival_ns, self._clock_ns, frame[0]))
        elif topic in self._cameras:
            self._cameras[topic].add(arrival_ns, self._clock_ns, data)
        elif topic == _CLOCK[0] and self._read_clock:
            with suppress(InvalidMessage):
                (clock_ns,) = self._read_clock(data)
                if self._clock_ns is not None and clock_ns > self._clock_ns:
                    self._clock_steps_ns.append(clock_ns - self._clock_ns)
                self._clock_ns = clock_ns

    def add_latched(self, topic: str, data: bytes) -> None:
        """Transforms or camera info from before the survey began, which are not counted."""
        self._robot.add_message(topic, 0, None, data)

    def mark_shared(self, topic: str) -> None:
        """The graph can show several publishers whose messages look alike."""
        if topic in self._detectors:
            self._detectors[topic].shared = True

    def finish(self) -> Survey:
        step_ns = statistics.median(self._clock_steps_ns or [0])
        topics = {
            topic: TopicSummary(
                counted.type, counted.count, counted.rate_hz, self._detector(topic, step_ns)
            )
            for topic, counted in sorted(self._counts.items())
        }
        if self._unknown_types:
            self._notes.append(
                f"only counted, not decoded: {', '.join(sorted(self._unknown_types))}; "
                "if one is a detector's, give its .msg or .idl files with --msg-path"
            )
        return Survey(topics, tuple(self._notes), self._robot.summary(step_ns))

    def _detector(self, topic: str, step_ns: float) -> DetectorSummary | None:
        if topic not in self._detectors:
            return None
        log = self._detectors[topic]
        wanted = log.selection.preset.liveness_type if log.selection.preset else None
        if not wanted:
            return log.summary(step_ns)
        # Another detector's count must never vouch for this one.
        siblings = [
            other
            for other in self._liveness
            if self._counts[other].type == wanted and namespace_of(other) == namespace_of(topic)
        ]
        if len(siblings) != 1:
            self._notes.append(
                f"{topic} is silent on empty scenes, which the node takes for a dead detector; "
                f"name its {wanted} topic under liveness"
            )
            return log.summary(step_ns)
        alive, (_, counts) = Liveness(siblings[0], wanted), self._liveness[siblings[0]]
        camera, candidates = _choose_camera(
            list(self._cameras.values()), log.check.frame_id, len(self._liveness) == 1
        )
        if camera:
            camera_type = None if camera.type == CAMERA_INFO else camera.type
            alive = replace(alive, camera_topic=camera.topic, camera_type=camera_type)
        return log.summary(step_ns, alive, counts, camera.arrivals if camera else (), candidates)


def _choose_camera(
    cameras: Sequence[_CameraLog], frame_id: str | None, only_detector: bool
) -> tuple[_CameraLog | None, list[_CameraLog]]:
    """The camera's topic if there is no doubt, and every candidate, best first.

    ``frame_id`` is that of the detector's images, if a detection has shown it.
    """
    running = [
        camera
        for camera in sorted(cameras, key=lambda c: (_CAMERA_TYPES.index(c.type), c.topic))
        if len({each.stamp_ns for each in camera.arrivals}) > 1
        and _DRAWN not in camera.topic + camera.frame_id
    ]
    matching = [camera for camera in running if frame_id and camera.frame_id == frame_id]
    if not (candidates := matching or (running if only_detector and not frame_id else [])):
        return None, running
    best, *others = candidates
    folder = best.topic.rpartition("/")[0] + "/"
    is_one_camera = all(
        other.type != best.type
        and other.frame_id == best.frame_id
        and other.topic.startswith(folder)
        for other in others
    )
    return best if is_one_camera else None, candidates


def _guess_fields(layout: Layout) -> dict[str, str]:
    """A policy's ``fields``, or nothing when no field is named like a score."""
    lists = [(f.name, f.type) for f in layout.fields if f.is_array and isinstance(f.type, Layout)]
    for name, detection in [*lists, ("", layout)]:
        fields = {
            "list": name,
            "score": _first_named(detection, _SCORES),
            "class": _first_named(detection, _CLASSES),
        }
        if fields["score"]:
            return {key: path for key, path in fields.items() if path}
    return {}


def _first_named(layout: Layout, names: Sequence[str]) -> str:
    paths = sorted(_leaves(layout), key=lambda path: path.count("."))
    named = {path.rpartition(".")[2].removesuffix(EVERY): path for path in reversed(paths)}
    return next((named[name] for name in names if name in named), "")


def _leaves(layout: Layout) -> Iterator[str]:
    for each in layout.fields:
        part = each.name + (EVERY if each.is_array else "")
        if isinstance(each.type, Layout):
            yield from (f"{part}.{rest}" for rest in _leaves(each.type))
        else:
            yield part
