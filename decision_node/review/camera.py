"""What the robot saw at one moment. Only that moment's picture is read, whatever the length."""

from __future__ import annotations

import io
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

import numpy as np
from PIL import Image

from decision_node.core.policy import Model, Policy, Reading, Source
from decision_node.core.units import NS_PER_MS
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.errors import InputError, suggest
from decision_node.messages.reader import InvalidMessage
from decision_node.models.images import COMPRESSED, RAW, ImageReader
from decision_node.recording import Recording
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene
from decision_node.tables.scores import is_table

LONGEST_SIDE_PX = 1280
MAX_DETECTIONS = 300
SEARCHES_NS = (60 * NS_PER_MS, 600 * NS_PER_MS)
"""How far from a moment to look for a frame: near first, because images are dear to read."""
LATENCY_NS = 100 * NS_PER_MS
"""Messages are found by when they were logged, which is up to about this long after the stamp."""


@dataclass(frozen=True)
class Picture:
    topic: str
    size_px: tuple[int, int]
    """As recorded, which is what boxes refer to. The JPEG may be smaller."""
    jpeg: bytes


@dataclass(frozen=True)
class CameraView:
    picture: Picture | None = None
    detections: Sequence[tuple[Detection, bool]] = ()
    """Each with whether it counts."""
    problem: str | None = None


class PictureReader:
    """Keeps the last recording open. Use it from one thread, as SQLite demands."""

    def __init__(self, policy: Policy, image_topic: str | None, msg_path: Sequence[Path]) -> None:
        self._policy, self._image_topic, self._msg_path = policy, image_topic, msg_path
        self._cleanup = ExitStack()
        self._bag: Bag | None = None
        self._readers: dict[str, ImageReader] = {}

    def look(self, recording: Recording, name: str, time_ns: int) -> CameraView:
        if is_table(recording.path):
            return CameraView()
        if self._bag is None or self._bag.path != recording.path:
            self.close()
            self._bag = self._cleanup.enter_context(open_bag(recording.path, self._msg_path))
        bag, source = self._bag, self._policy.sources[name]
        topic = self._image_topic or _likeliest_camera(bag, recording, source)
        if topic not in self._readers and (about := bag.topics.get(topic)):
            self._readers[topic] = ImageReader(about.type, bag.layout(topic), about.ros1)
        reader = self._readers.get(topic)
        if not (reader and (found := _nearest_image(bag, topic, reader, recording, time_ns))):
            return _view(None, recording, source.reading, time_ns)
        try:
            picture = _picture(topic, Image.fromarray(reader.rgb(found[1])))
        except InvalidMessage as error:
            return CameraView(problem=str(error))
        return _view(picture, recording, source.reading, found[0])

    def close(self) -> None:
        self._cleanup.close()
        self._bag, self._readers = None, {}


def check_image_topic(topic: str, recordings: Sequence[Recording]) -> None:
    cameras: set[str] = set()
    for recording in recordings:
        if not is_table(recording.path):
            with open_bag(recording.path) as bag:
                cameras.update(_cameras(bag))
        if topic in cameras:
            return
    raise InputError(f"no recording has images on {topic}; {suggest(topic, cameras)}")


def _cameras(bag: Bag) -> list[str]:
    return sorted(name for name, topic in bag.topics.items() if topic.type in (RAW, COMPRESSED))


def _likeliest_camera(bag: Bag, recording: Recording, source: Source) -> str:
    """The verifier's, else the colour camera whose name is most like the detections'."""
    cameras = _cameras(bag)
    detections = recording.topics.get(source.reading.topic, source.reading.topic)
    if isinstance(source.verifier, Model) and source.verifier.image_topic in cameras:
        return source.verifier.image_topic

    def likeness(name: str) -> tuple[bool, float]:
        return "depth" not in name.lower(), SequenceMatcher(a=name, b=detections).ratio()

    return max(cameras, key=likeness, default="")


def _nearest_image(
    bag: Bag, topic: str, reader: ImageReader, recording: Recording, time_ns: int
) -> tuple[int, bytes] | None:
    """The time and the bytes of the message that is stamped closest to a moment."""
    for reach_ns in SEARCHES_NS:
        window = map(recording.log_time_ns, (time_ns - reach_ns, time_ns + reach_ns + LATENCY_NS))
        found = []
        for _, log_ns, data in bag.messages([topic], *window):
            stamp_ns = None
            with suppress(InvalidMessage):
                stamp_ns = reader.stamp_ns(data)
            logged_ns = time_ns + log_ns - recording.log_time_ns(time_ns)
            found.append((stamp_ns - recording.start_ns if stamp_ns else logged_ns, data))
        nearest = min(found, key=lambda pair: abs(pair[0] - time_ns), default=None)
        if nearest and abs(nearest[0] - time_ns) <= reach_ns:
            return nearest
    return None


def _view(
    picture: Picture | None, recording: Recording, reading: Reading, at_ns: int
) -> CameraView:
    """With the detections of the message that is stamped closest to a moment."""
    if not (found := recording.detections_of(reading)) or not len(found.stamp_ns):
        return CameraView(picture)
    never_stamped = found.stamp_ns == -recording.start_ns
    apart_ns = np.abs(np.where(never_stamped, found.logged_ns, found.stamp_ns) - at_ns)
    index, scene = int(apart_ns.argmin()), Scene(reading.zone)
    # On a picture, an older frame's boxes would show detections that were never made.
    if apart_ns[index] > SEARCHES_NS[0 if picture else -1]:
        return CameraView(picture)
    judged = [(each, scene.counts(each)) for each in found.of_message(index)]
    judged.sort(key=lambda pair: (pair[1], pair[0].score))
    return CameraView(picture, judged[-MAX_DETECTIONS:], found.problems[found.problem[index]])


def _picture(topic: str, image: Image.Image) -> Picture:
    size_px, jpeg = image.size, io.BytesIO()
    image.reduce(-(-max(size_px) // LONGEST_SIDE_PX)).save(jpeg, "JPEG", quality=85)
    return Picture(topic, size_px, jpeg.getvalue())
