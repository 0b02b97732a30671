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

from decision_node.core.policy import Model, Policy, Source
from decision_node.core.units import NS_PER_MS
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.errors import InputError, suggest
from decision_node.messages.reader import InvalidMessage, without_zone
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
        self._detections = recording.detections.get(without_zone(source.reading))
        self._scene = Scene(source.reading.zone)
        topic = recording.topics.get(source.reading.topic, source.reading.topic)
        self._camera = wanted or _likeliest_camera(bag, topic, source)
        self._images = None
        if self._camera in bag.topics:
            layout, about = bag.layout(self._camera), bag.topics[self._camera]
            self._images = ImageReader(about.type, layout, about.ros1)

    def at(self, time_ns: int) -> CameraView:
        if not (self._images and (found := self._nearest_image(self._images, time_ns))):
            return self._with_detections(None, time_ns, SEARCHES_NS[-1])
        try:
            picture = _picture(self._camera, Image.fromarray(self._images.rgb(found[1])))
        except InvalidMessage as error:
            return CameraView(problem=str(error))
        # On a picture, an older frame's boxes would show detections that were never made.
        return self._with_detections(picture, found[0], SEARCHES_NS[0])

    def _with_detections(self, picture: Picture | None, time_ns: int, reach_ns: int) -> CameraView:
        if not (found := self._detections) or not len(found.stamp_ns):
            return CameraView(picture)
        index = int(np.abs(found.stamp_ns - time_ns).argmin())
        if abs(found.stamp_ns[index] - time_ns) > reach_ns:
            return CameraView(picture)
        judged = [(each, self._scene.counts(each)) for each in found.of_message(index)]
        judged.sort(key=lambda pair: (pair[1], pair[0].score))
        return CameraView(picture, judged[-MAX_DETECTIONS:], found.problems[found.problem[index]])

    def _nearest_image(self, images: ImageReader, time_ns: int) -> tuple[int, bytes] | None:
        """The message stamped closest to a moment, and its time."""
        recording = self._recording
        for reach_ns in SEARCHES_NS:
            window = map(
                recording.log_time_ns, (time_ns - reach_ns, time_ns + reach_ns + LATENCY_NS)
            )
            found = []
            for _, log_ns, data in self._bag.messages([self._camera], *window):
                stamp_ns = None
                with suppress(InvalidMessage):
                    stamp_ns = images.stamp_ns(data)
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
