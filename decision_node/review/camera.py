"""What the robot saw at one moment. Only that moment is read, so length costs nothing."""

from __future__ import annotations

import io
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from difflib import SequenceMatcher
from pathlib import Path

from PIL import Image

from decision_node.core.policy import Model, Policy, Source
from decision_node.core.units import NS_PER_MS
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.errors import InputError, suggest
from decision_node.messages.reader import Detection, InvalidMessage, compile_reader
from decision_node.models.images import COMPRESSED, RAW, ImageReader
from decision_node.recording import Recording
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
    detections: Sequence[Detection] = ()
    problem: str | None = None


class PictureReader:
    """Keeps the last recording open. Use it from one thread, as SQLite demands."""

    def __init__(self, policy: Policy, image_topic: str | None, msg_path: Sequence[Path]) -> None:
        self._policy, self._image_topic, self._msg_path = policy, image_topic, msg_path
        self._cleanup = ExitStack()
        self._bag: Bag | None = None
        self._views: dict[str, _View] = {}
        self._recording: Recording | None = None

    def look(self, recording: Recording, source: str, time_ns: int) -> CameraView:
        if is_table(recording.path):
            return CameraView()
        if self._bag is None or recording is not self._recording:
            self.close()
            self._bag = self._cleanup.enter_context(open_bag(recording.path, self._msg_path))
            self._recording = recording
        if source not in self._views:
            settings = self._policy.sources[source]
            self._views[source] = _View(self._bag, recording, settings, self._image_topic)
        return self._views[source].at(time_ns)

    def close(self) -> None:
        self._cleanup.close()
        self._bag, self._views = None, {}


class _View:
    """One source's detections, and the camera that goes with them."""

    def __init__(self, bag: Bag, recording: Recording, source: Source, wanted: str | None) -> None:
        self._bag, self._recording = bag, recording
        self._topic = recording.topics.get(source.reading.topic, source.reading.topic)
        self._reader = None
        if self._topic in bag.topics:
            layout, ros1 = bag.layout(self._topic), bag.topics[self._topic].ros1
            self._reader = compile_reader(source.reading, layout, ros1)
        self._camera = wanted or _likeliest_camera(bag, self._topic, source)
        self._images = None
        if self._camera in bag.topics:
            layout, about = bag.layout(self._camera), bag.topics[self._camera]
            self._images = ImageReader(about.type, layout, about.ros1)

    def at(self, time_ns: int) -> CameraView:
        picture = None
        try:
            if self._images and (
                found := self._nearest(self._camera, time_ns, self._images.stamp_ns)
            ):
                time_ns, data = found
                picture = _picture(self._camera, Image.fromarray(self._images.rgb(data)))
            # On a picture, an older frame's boxes would show detections that were never made.
            return CameraView(
                picture, self._detections(time_ns, SEARCHES_NS[: 1 if picture else None])
            )
        except InvalidMessage as error:
            return CameraView(picture, problem=str(error))

    def _detections(self, time_ns: int, searches_ns: Sequence[int]) -> list[Detection]:
        if not (reader := self._reader):
            return []
        found = self._nearest(self._topic, time_ns, lambda data: reader.read(data)[0], searches_ns)
        detections = reader.detections(found[1]) if found else []
        return sorted(detections, key=lambda each: (each.counts, each.score))[-MAX_DETECTIONS:]

    def _nearest(
        self,
        topic: str,
        time_ns: int,
        stamp_of: Callable[[bytes], int | None],
        searches_ns: Sequence[int] = SEARCHES_NS,
    ) -> tuple[int, bytes] | None:
        """The message stamped closest to a moment, and its time."""
        recording = self._recording
        for reach_ns in searches_ns:
            window = map(
                recording.log_time_ns, (time_ns - reach_ns, time_ns + reach_ns + LATENCY_NS)
            )
            found = []
            for _, log_ns, data in self._bag.messages([topic], *window):
                stamp_ns = None
                with suppress(InvalidMessage):
                    stamp_ns = stamp_of(data)
                logged_ns = time_ns + log_ns - recording.log_time_ns(time_ns)
                found.append((stamp_ns - recording.start_ns if stamp_ns else logged_ns, data))
            nearest = min(found, key=lambda pair: abs(pair[0] - time_ns), default=None)
            if nearest and abs(nearest[0] - time_ns) <= reach_ns:
                return nearest
        return None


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


def _likeliest_camera(bag: Bag, detections: str, source: Source) -> str:
    """The verifier's, else the colour camera whose name is most like the detections'."""
    cameras = _cameras(bag)
    if isinstance(source.verifier, Model) and source.verifier.image_topic in cameras:
        return source.verifier.image_topic

    def likeness(name: str) -> tuple[bool, float]:
        return "depth" not in name.lower(), SequenceMatcher(a=name, b=detections).ratio()

    return max(cameras, key=likeness, default="")


def _picture(topic: str, image: Image.Image) -> Picture:
    size_px, jpeg = image.size, io.BytesIO()
    image.reduce(-(-max(size_px) // LONGEST_SIDE_PX)).save(jpeg, "JPEG", quality=85)
    return Picture(topic, size_px, jpeg.getvalue())
