"""What the robot's cameras saw. Only the pictures asked for are read, whatever the length."""

from __future__ import annotations

import io
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image

from decision_node.core.policy import Model, Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.bags.bag import Bag, BagTopic, open_bag
from decision_node.errors import InputError, suggest
from decision_node.messages.reader import InvalidMessage
from decision_node.messages.walk import compile_fields
from decision_node.models.images import COMPRESSED, RAW, ImageReader
from decision_node.recording import Ints, Recording
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene
from decision_node.tables.scores import is_table

LONGEST_SIDE_PX = 1280
MAX_DETECTIONS = 300
SEARCHES_NS = (60 * NS_PER_MS, 600 * NS_PER_MS)
"""How far from a moment to look for a frame: near first, because images are dear to read."""
STANDS_NS = 1100 * NS_PER_MS
"""A picture stays on show for at most this long, which suits a camera of 1 Hz."""
LATENCY_NS = NS_PER_S
"""A stamp that lies further from its message's log time is in another time base."""
_LOOK_BACK_NS = (150 * NS_PER_MS, STANDS_NS + LATENCY_NS)
_OPEN_BAGS = 3

_FORM = re.compile(r"(/image(_raw|_rect|_color|_mono)*)?(/compressed)?$")
"""What differs between the topics of one camera."""
_DRAWN_ON = re.compile(
    r"(dbg|debug|annotat|overlay|visuali|result|detection_image)[^/]*(/image[^/]*)?(/compressed)?$"
)
"""How detectors name the pictures that they draw their boxes in."""
_DERIVED = re.compile(
    r"/depth(/|$)|depth_(image|registered|to)|(image_|compressed)depth|disparity|mask|segmentation|"
    + _DRAWN_ON.pattern
)

_Stamped = tuple[int, bytes]


@dataclass(frozen=True)
class Picture:
    topic: str
    time_ns: int
    size_px: tuple[int, int] = (0, 0)
    """As recorded, which is what boxes refer to. The JPEG may be smaller."""
    jpeg: bytes = b""
    problem: str | None = None


@dataclass(frozen=True)
class CameraView:
    picture: Picture | None = None
    detections: Sequence[tuple[Detection, bool]] = ()
    """Each with whether it counts."""
    problem: str | None = None


class Camera:
    def __init__(self, bag: Bag, topic: str) -> None:
        about, layout = bag.topics[topic], bag.layout(topic)
        self.topic, self.reader = topic, ImageReader(about.type, layout, about.ros1)
        self.sources: list[str] = []
        """Those whose detections are in its pictures."""
        self._file: Callable[[bytes], Sequence[bytes]] | None = None
        if about.type == COMPRESSED:
            self._file = compile_fields(layout, ["data"], about.ros1)
        self.frame_id: str | None = None
        """None if it has no message."""
        for _, _, data in bag.messages([topic]):
            self.frame_id = ""
            with suppress(InvalidMessage):
                (self.frame_id,) = compile_fields(layout, ["header.frame_id"], about.ros1)(data)
            break

    def picture(self, found: _Stamped, side_px: int = LONGEST_SIDE_PX) -> Picture:
        time_ns, data = found
        try:
            if self._file and (whole := _small_jpeg(bytes(self._file(data)[0]), side_px)):
                return Picture(self.topic, time_ns, *whole)
            image, jpeg = Image.fromarray(self.reader.rgb(data)), io.BytesIO()
        except InvalidMessage as error:
            return Picture(self.topic, time_ns, problem=str(error))
        image.reduce(-(-max(image.size) // side_px)).save(jpeg, "JPEG", quality=85)
        return Picture(self.topic, time_ns, image.size, jpeg.getvalue())


class Footage:
    """One recording's cameras and detections. A table has neither."""

    def __init__(self, recording: Recording, bag: Bag | None, cameras: Sequence[Camera]) -> None:
        self.recording, self.bag, self.cameras = recording, bag, cameras
        self._orders: dict[Reading, tuple[Ints, Ints]] = {}

    def between(self, start_ns: int, end_ns: int, step_ns: int = 0) -> list[list[Picture]]:
        """For each camera, the picture on show at the start and those up to the end.

        With a ``step_ns``, only pictures that are so far apart.
        """
        pictures = []
        for camera, found in zip(self.cameras, self._on_show(start_ns, end_ns), strict=True):
            kept = found[:1]
            for each in found[1:]:
                kept += [each] * (each[0] - kept[-1][0] >= step_ns)
            pictures.append([camera.picture(each) for each in kept])
        return pictures

    def nearest(self, camera: Camera, time_ns: int, side_px: int) -> Picture | None:
        for reach_ns in SEARCHES_NS:
            (found,) = self._read([camera], time_ns - reach_ns, time_ns + reach_ns)
            close = [each for each in found if abs(each[0] - time_ns) <= reach_ns]
            if close:
                return camera.picture(min(close, key=lambda each: abs(each[0] - time_ns)), side_px)
        return None

    def has_picture(self, time_ns: int) -> bool:
        return any(each.jpeg for own in self.between(time_ns, time_ns) for each in own)

    @property
    def unfair(self) -> str | None:
        """Why watching these pictures can never count towards a certificate."""
        if not self.cameras:
            return "no camera was recorded"
        if self.recording.rollout and self.recording.rollout.clip_s:
            return "pictures were kept mostly around stops"
        drawn_on = (each.topic for each in self.cameras if may_show_detections(each.topic))
        return next((f"{topic} may have the detector's boxes drawn in" for topic in drawn_on), None)

    def message_near(
        self, reading: Reading, time_ns: int, reach_ns: int
    ) -> tuple[Detections, int] | None:
        """The detections' message that is stamped closest to a moment."""
        if not (found := self.recording.detections_of(reading)) or not len(found.stamp_ns):
            return None
        if reading not in self._orders:
            never_stamped = found.stamp_ns == -self.recording.start_ns
            times_ns = np.where(never_stamped, found.logged_ns, found.stamp_ns)
            order = np.argsort(times_ns, kind="stable")
            self._orders[reading] = times_ns[order], order
        times_ns, order = self._orders[reading]
        first = max(int(times_ns.searchsorted(time_ns)) - 1, 0)
        apart_ns = np.abs(times_ns[first : first + 2] - time_ns)
        return (
            (found, int(order[first + apart_ns.argmin()])) if apart_ns.min() <= reach_ns else None
        )

    def view(self, picture: Picture | None, reading: Reading, time_ns: int) -> CameraView:
        # On a picture, an older frame's boxes would show detections that were never made.
        if not (near := self.message_near(reading, time_ns, SEARCHES_NS[0 if picture else -1])):
            return CameraView(picture)
        (found, index), scene = near, Scene(reading.zone)
        judged = [(each, scene.counts(each)) for each in found.of_message(index)]
        judged.sort(key=lambda pair: (pair[1], pair[0].score))
        return CameraView(picture, judged[-MAX_DETECTIONS:], found.problems[found.problem[index]])

    def _on_show(self, start_ns: int, end_ns: int) -> Iterator[list[_Stamped]]:
        for reach_ns in _LOOK_BACK_NS:
            found = self._read(self.cameras, start_ns - reach_ns, end_ns)
            if all(own and own[0][0] <= start_ns for own in found):
                break
        for own in found:
            before = [each for each in own if start_ns - STANDS_NS < each[0] <= start_ns]
            yield before[-1:] + [each for each in own if start_ns < each[0] <= end_ns]

    def _read(self, cameras: Sequence[Camera], start_ns: int, end_ns: int) -> list[list[_Stamped]]:
        """By their stamps, the images logged from the start until each camera is past the end."""
        found: dict[str, dict[int, bytes]] = {camera.topic: {} for camera in cameras}
        readers, recording = {each.topic: each.reader for each in cameras}, self.recording
        window = [recording.log_time_ns(ns) for ns in (start_ns, end_ns + LATENCY_NS)]
        behind = set(found)
        for topic, log_ns, data in self.bag.messages(found, *window) if self.bag and found else ():
            ros_ns = recording.clock.to_sim(np.array([log_ns]))[0] if recording.clock else log_ns
            with suppress(InvalidMessage):
                stamp_ns = readers[topic].stamp_ns(data)
                ros_ns = stamp_ns if stamp_ns and abs(stamp_ns - ros_ns) <= LATENCY_NS else ros_ns
            found[topic].setdefault(time_ns := int(ros_ns) - recording.start_ns, data)
            if time_ns > end_ns:
                behind.discard(topic)
                if not behind:
                    break
        return [sorted(own.items()) for own in found.values()]


class PictureReader:
    """Keeps the last few recordings open. Use it from one thread at a time."""

    def __init__(
        self, policy: Policy, image_topics: Sequence[str] | None, msg_path: Sequence[Path]
    ) -> None:
        self._policy, self._image_topics, self._msg_path = policy, image_topics, msg_path
        self._open: dict[tuple[Path, str], tuple[Footage, ExitStack]] = {}

    def footage(self, recording: Recording) -> Footage:
        key = recording.path, recording.name
        self._open[key] = self._open.pop(key) if key in self._open else self._opened(recording)
        if len(self._open) > _OPEN_BAGS:
            self._open.pop(next(iter(self._open)))[1].close()
        return self._open[key][0]

    def look(self, recording: Recording, name: str, time_ns: int) -> CameraView:
        """One source's picture and detections at one moment."""
        footage, reading = self.footage(recording), self._policy.sources[name].reading
        camera = next((each for each in footage.cameras if name in each.sources), None)
        picture = footage.nearest(camera, time_ns, LONGEST_SIDE_PX) if camera else None
        if picture and picture.problem:
            return CameraView(problem=picture.problem)
        return footage.view(picture, reading, picture.time_ns if picture else time_ns)

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1][1].close()

    def _opened(self, recording: Recording) -> tuple[Footage, ExitStack]:
        if is_table(recording.path):
            return Footage(recording, None, ()), ExitStack()
        with ExitStack() as cleanup:
            bag = cleanup.enter_context(open_bag(recording.path, self._msg_path))
            return Footage(recording, bag, self._cameras(bag, recording)), cleanup.pop_all()

    def _cameras(self, bag: Bag, recording: Recording) -> list[Camera]:
        """Each source's, and then those that no detector watches: a person may be there too."""
        given = self._image_topics
        topics = [each for each in _image_topics(bag.topics) if not given or each in given]
        try:
            every = [c for topic in topics if (c := Camera(bag, topic)).frame_id is not None]
        except InputError as error:
            raise InputError(f"{error}, or choose the cameras with --image-topic") from error
        chosen: dict[str, Camera] = {}
        for name, source in self._policy.sources.items() if every else ():
            camera = max(every, key=partial(_likeness, recording, name, source))
            chosen.setdefault(camera.topic, camera).sources.append(name)
        for camera in every:
            repeats = _FORM.sub("", camera.topic) in {_FORM.sub("", topic) for topic in chosen}
            if given or not (repeats or _DERIVED.search(camera.topic.lower())):
                chosen.setdefault(camera.topic, camera)
        return list(chosen.values())


def check_image_topics(topics: Sequence[str], recordings: Sequence[Recording]) -> None:
    cameras: set[str] = set()
    for recording in recordings:
        if not is_table(recording.path):
            with open_bag(recording.path) as bag:
                cameras.update(_image_topics(bag.topics))
        if cameras.issuperset(topics):
            return
    topic = next(each for each in topics if each not in cameras)
    raise InputError(f"no recording has images on {topic}; {suggest(topic, cameras)}")


def may_show_detections(topic: str) -> bool:
    return bool(_DRAWN_ON.search(topic.lower()))


def _image_topics(topics: dict[str, BagTopic]) -> list[str]:
    return sorted(name for name, topic in topics.items() if topic.type in (RAW, COMPRESSED))


def _likeness(
    recording: Recording, name: str, source: Source, camera: Camera
) -> tuple[bool, bool, bool, float]:
    """The verifier's, else a plain picture in the detections' frame, or named most like them."""
    topic, found = source.reading.topic, recording.detections_of(source.reading)
    like = source.camera_info_topic or recording.topics.get(topic, topic)
    return (
        isinstance(source.verifier, Model) and source.verifier.image_topic == camera.topic,
        not _DERIVED.search(camera.topic.lower()),
        bool(camera.frame_id and found and camera.frame_id in found.frame_ids),
        SequenceMatcher(a=camera.topic, b=like).ratio() + 0.1 * (f"/{name}" in camera.topic),
    )


def _small_jpeg(file: bytes, side_px: int) -> tuple[tuple[int, int], bytes] | None:
    """A whole JPEG that the page can show as it is, which spares decoding and encoding it."""
    with suppress(OSError, SyntaxError, ValueError, Image.DecompressionBombError):
        image = Image.open(io.BytesIO(file), formats=("JPEG",))
        # A browser would turn the picture as its EXIF says, and not the boxes.
        plain = "exif" not in image.info and file.rstrip(b"\0").endswith(b"\xff\xd9")
        if plain and max(image.size) <= 1.5 * side_px:
            return image.size, file
    return None
