"""The one reader that turns message bytes into a score, on the robot and offline."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from decision_node.core.policy import Liveness, Reading
from decision_node.errors import InputError
from decision_node.messages.layout import NUMBERS, Layout
from decision_node.messages.paths import Kind, header_stamp, resolve
from decision_node.messages.presets import select_fields
from decision_node.messages.scoring import detections_plan, score_plan
from decision_node.messages.walk import (
    MAX_MESSAGE_BYTES,
    Bytes,
    InvalidMessage,
    compile_fields,
    compile_walk,
)

__all__ = [
    "MAX_MESSAGE_BYTES",
    "CameraStamps",
    "Detection",
    "InvalidMessage",
    "Reader",
    "Scored",
    "compile_liveness",
    "compile_reader",
    "count_of",
]

Scored = tuple[int | None, float]
"""A frame's stamp in nanoseconds, None for a type without one, and its score."""


@dataclass(frozen=True)
class Detection:
    """One score of a frame. An object with several hypotheses gives one for each."""

    score: float
    class_name: str | None
    """The class as text, also when it is a number."""
    class_id: int | None
    """For a type that has a number beside the name, or only an index."""
    box: tuple[float, float, float, float] | None
    """Left, top, right and bottom, in pixels."""
    position: tuple[float, float, float] | None
    """In metres, in the message's frame; NaN where it is unknown."""
    counts: bool
    """It is of a listed class and in the zone."""


@dataclass(frozen=True)
class Reader:
    """Both functions take a serialised message and raise ``InvalidMessage`` for a bad one."""

    read: Callable[[Bytes], Scored]
    detections: Callable[[Bytes], list[Detection]]


def compile_reader(reading: Reading, layout: Layout, ros1: bool = False) -> Reader:
    """Raises ``InputError`` for a path, zone or class that the layout cannot serve."""
    with _naming(reading.topic):
        selection = select_fields(reading, layout)
        read = compile_walk(layout, score_plan(reading, selection), ros1)
        rows = compile_walk(layout, detections_plan(reading, selection), ros1)
    return Reader(read, lambda data: [Detection(*row) for row in rows(data)])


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
