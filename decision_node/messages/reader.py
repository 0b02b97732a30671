"""The one reader that turns message bytes into detections, on the robot and offline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace

from decision_node.core.policy import Liveness, Reading, Zone
from decision_node.errors import InputError
from decision_node.messages.layout import NUMBERS, Layout
from decision_node.messages.paths import EVERY, Kind, header_stamp, resolve
from decision_node.messages.places import BOX_KEYS, POSITION_KEYS, check_zone, zone_keys
from decision_node.messages.plans import observation_plan
from decision_node.messages.presets import select_fields
from decision_node.messages.walk import (
    MAX_MESSAGE_BYTES,
    Bytes,
    InvalidMessage,
    compile_fields,
    compile_walk,
)
from decision_node.scene.detections import Observation
from decision_node.scene.scene import Scene

__all__ = [
    "MAX_MESSAGE_BYTES",
    "CameraStamps",
    "InvalidMessage",
    "Reader",
    "Scored",
    "compile_liveness",
    "compile_reader",
    "count_of",
    "without_zone",
]

Scored = tuple[int | None, float]
"""A frame's stamp in nanoseconds, None for a type without one, and its score."""


@dataclass(frozen=True)
class Reader:
    """Its functions take a serialised message, and raise ``InvalidMessage`` for a bad one."""

    observe: Callable[[Bytes], Observation]
    scene: Scene
    """That of the reading's zone."""
    zone_keys: tuple[str, ...]
    """The keys that any zone may have on this type."""

    def read(self, data: Bytes) -> Scored:
        stamp_ns, _, rows = self.observe(data)
        return stamp_ns, self.scene.score(rows)


def compile_reader(
    reading: Reading, layout: Layout, ros1: bool = False, whole: bool = True
) -> Reader:
    """Raises ``InputError`` for a path, zone or class that the layout cannot serve.

    Without ``whole`` it is quicker, and leaves out what cannot change this reading's score.
    """
    with _naming(reading.topic):
        selection = select_fields(reading, layout)
        keys = zone_keys(selection.paths)
        check_zone(reading.zone, keys)
        observe = compile_walk(layout, observation_plan(reading, selection, whole), ros1)
    return Reader(observe, Scene(reading.zone), keys)


def without_zone(reading: Reading) -> Reading:
    """Equal for readings that give the same detections.

    Places in lists of their own must pair up with the scores only if the zone needs them. There
    the zone decides which messages are valid, so it stays.
    """
    fields = {} if reading.zone.stopping_path else dict(reading.fields)
    prefix = f"{fields.get('list', '').removesuffix(EVERY)}{EVERY}."
    paths = (fields.get(key, "").removeprefix(prefix) for key in (*BOX_KEYS, *POSITION_KEYS))
    return reading if any(EVERY in path for path in paths) else replace(reading, zone=Zone())


def compile_liveness(
    liveness: Liveness, layout: Layout, ros1: bool = False
) -> Callable[[Bytes], Scored | None]:
    """A function that gives a frame of score 0 for a message that proves an empty scene.

    A message that counts any detection gives None: the frame is the one on the source's topic.
    """
    with _naming(liveness.topic):
        stamp = liveness.stamp or header_stamp(layout)
        count = count_of(liveness, layout)
        stamps = [resolve(layout, stamp, Kind.TIME).text] if stamp else []
        counts = [resolve(layout, count, Kind.WHOLE, Kind.LIST).text] if count else []
        values_of = compile_fields(layout, [*stamps, *counts], ros1)

    def read(data: Bytes) -> Scored | None:
        values = values_of(data)
        if None in values:
            raise InvalidMessage("the liveness message lacks its count or its stamp")
        if count and values[-1]:
            return None
        return values[0] if stamp else None, 0.0

    return read


class CameraStamps:
    """Dates a liveness topic's frames by the camera, so that they end when its images do."""

    def __init__(self, topic: str, layout: Layout, ros1: bool = False) -> None:
        if not (stamp := header_stamp(layout)):
            raise InputError(f"{topic}: {layout.name} has no stamp; watch the camera's camera_info")
        self._read = compile_fields(layout, [stamp], ros1)
        self._stamp_ns: int | None = None

    def hear(self, data: Bytes) -> None:
        with suppress(InvalidMessage):
            (self._stamp_ns,) = self._read(data)

    def dating(self, read: Callable[[Bytes], Scored | None]) -> Callable[[Bytes], Scored | None]:
        def dated(data: Bytes) -> Scored | None:
            if (frame := read(data)) is None or self._stamp_ns is None:
                return None
            # The earlier of the two, or a live camera would make a late count look fresh.
            return min(self._stamp_ns, frame[0] or self._stamp_ns), frame[1]

        return dated


def count_of(liveness: Liveness, layout: Layout) -> str | None:
    """The path of a liveness message's number of detections, if it has one."""
    if liveness.count:
        return liveness.count
    for field in layout.fields:
        # The data of an image or of a Bool heartbeat counts nothing.
        whole = field.type in NUMBERS and "int" in str(field.type) and not field.is_array
        if field.name == "count" or (field.name == "data" and whole):
            return field.name
    return None


@contextmanager
def _naming(topic: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{topic}: {error}") from error
