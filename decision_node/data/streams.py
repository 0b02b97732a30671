"""Collectors that keep what matters of each message, so one pass serves every topic."""

from __future__ import annotations

import math
import struct
from array import array
from bisect import bisect_left
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from decision_node.messages.layout import Layout
from decision_node.messages.places import POSITION_KEYS, has_boxes
from decision_node.messages.reader import InvalidMessage, Reader, Scored
from decision_node.messages.sharing import Senders
from decision_node.messages.walk import compile_fields
from decision_node.recording import Floats, Ints
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import BOX_COLUMNS, POSITION_COLUMNS, ObjectClass, Row

NO_STAMP = -(1 << 63)
MAX_DISTINCT = 4096
"""Of classes, frame ids and problems in one topic. Any further ones lose their text."""
_BATCH_ROWS = 256

T = TypeVar("T")


class Stream:
    """Every message of one topic as a frame, whose score is NaN when it is invalid and else 0."""

    def __init__(
        self,
        read: Callable[[bytes], Scored | None],
        senders: Senders,
        counted: bool = False,
        dated: bool = False,
    ) -> None:
        self._read, self._senders, self.counted, self.dated = read, senders, counted, dated
        self.turns_ns = array("q")
        """The log times at which several senders were seen to take turns."""
        self._log_ns, self._stamp_ns, self._score = array("q"), array("q"), array("d")
        self._no_frames: list[int] = []
        self.first_problem = ""

    def add(self, log_ns: int, data: bytes) -> None:
        if self._senders.took_turns(data):
            self.turns_ns.append(log_ns)
        try:
            frame = self._read(data)
        except InvalidMessage as error:
            self.first_problem = self.first_problem or str(error)
            frame = None, math.nan
        if frame is None:
            self._no_frames.append(len(self._score))
            frame = None, math.nan
        self._log_ns.append(log_ns)
        self._stamp_ns.append(NO_STAMP if frame[0] is None else frame[0])
        self._score.append(frame[1])

    def __len__(self) -> int:
        return len(self._score)

    def message(self, index: int, log_ns: int) -> tuple[int, int, float] | None:
        """The index, stamp and score of the message that a journal names; None if it was lost."""
        if index >= len(self) or self._log_ns[index] != log_ns:
            # Damage took earlier messages, so the index is off; the time still finds it.
            index = bisect_left(self._log_ns, log_ns)
            if index == len(self) or self._log_ns[index] != log_ns:
                return None
        return index, self._stamp_ns[index], self._score[index]

    def awaited_camera(self, index: int) -> bool:
        """Whether a message came before any that its camera has dated, and so gave no frame."""
        return self.dated and index < len(self._no_frames) and self._no_frames[index] == index

    def frames(self) -> tuple[Ints, Ints, Floats]:
        """Log time, stamp and score, without the liveness messages that prove nothing."""
        return (
            np.delete(self._log_ns, self._no_frames),
            np.delete(self._stamp_ns, self._no_frames),
            np.delete(self._score, self._no_frames),
        )


class DetectionLog(Stream):
    """A stream that also keeps every detection, for a scene to score later."""

    def __init__(self, reader: Reader, senders: Senders) -> None:
        super().__init__(self._keep, senders)
        self._observe, self._zone_keys = reader.observe, reader.zone_keys
        self._frame_ids: Numbering[str | None] = Numbering(lambda _: None)
        self._problems: Numbering[str | None] = Numbering(lambda _: "the message is invalid")
        self._classes = Numbering[ObjectClass](lambda each: ObjectClass(None, None, each.listed))
        self._valid = self._problems[None]
        self._frame_id, self._problem, self._class = array("H"), array("H"), array("H")
        self._offsets, self._rows = array("q", [0]), list[Row]()
        self._box = BOX_COLUMNS if has_boxes(self._zone_keys) else ()
        self._position = POSITION_COLUMNS if set(self._zone_keys) & set(POSITION_KEYS) else ()
        self._columns = {index: array("d") for index in (0, *self._box, *self._position)}

    def detections(self, since_start: Callable[[Ints], Ints], start_ns: int) -> Detections:
        self._flush()
        logged_ns, stamp_ns = since_start(np.asarray(self._log_ns)), np.asarray(self._stamp_ns)
        return Detections(
            logged_ns,
            np.where(stamp_ns == NO_STAMP, logged_ns, stamp_ns - start_ns),
            np.asarray(self._frame_id),
            np.asarray(self._problem),
            np.asarray(self._offsets),
            np.asarray(self._columns[0]),
            np.asarray(self._class),
            tuple(np.asarray(self._columns[index]) for index in self._box),
            tuple(np.asarray(self._columns[index]) for index in self._position),
            tuple(self._frame_ids),
            tuple(self._problems),
            tuple(self._classes),
            self._zone_keys,
        )

    def _keep(self, data: bytes) -> Scored:
        try:
            stamp_ns, frame_id, rows = self._observe(data)
        except InvalidMessage as error:
            self._add_message(None, self._problems[str(error)], 0)
            raise
        self._add_message(frame_id, self._valid, len(rows))
        self._rows += rows
        if len(self._rows) >= _BATCH_ROWS:
            self._flush()
        return stamp_ns, 0.0

    def _add_message(self, frame_id: str | None, problem: int, detections: int) -> None:
        self._frame_id.append(self._frame_ids[frame_id])
        self._problem.append(problem)
        self._offsets.append(self._offsets[-1] + detections)

    def _flush(self) -> None:
        if self._rows:
            columns, count = list(zip(*self._rows, strict=False)), len(self._rows)
            pack = struct.Struct(f"{count}d").pack  # Much quicker than an array's own extend.
            for index, kept in self._columns.items():
                kept.frombytes(pack(*columns[index]))
            self._class.fromlist(list(map(self._classes.__getitem__, columns[1])))
            self._rows.clear()


class Numbering(dict[T, int]):
    """Numbers values as they first occur. Past the limit, a new one gets its ``stand_in``."""

    def __init__(self, stand_in: Callable[[T], T]) -> None:
        self._stand_in = stand_in

    def __missing__(self, value: T) -> int:
        kept = value if len(self) < MAX_DISTINCT else self._stand_in(value)
        return self.setdefault(kept, len(self))


class Values:
    """Some fields of one topic's messages, at most one message in each ``period_ns``."""

    def __init__(self, layout: Layout, ros1: bool, types: Mapping[str, str], period_ns: int = 0):
        """``types`` has the ``struct`` code for each field's path."""
        self._read = compile_fields(layout, list(types), ros1)
        self._period_ns, self._codes = period_ns, list(types.values())
        self._pack, self._rows = struct.Struct(f"={''.join(self._codes)}").pack, bytearray()
        self.log_ns = array("q")
        self.invalid = 0

    def add(self, log_ns: int, data: bytes) -> None:
        if self.log_ns and abs(log_ns - self.log_ns[-1]) < self._period_ns:
            return
        try:
            self._rows += self._pack(*self._read(data))
            self.log_ns.append(log_ns)
        except (InvalidMessage, struct.error):
            self.invalid += 1

    def columns(self) -> list[NDArray[Any]]:
        """The log times in order, and then each field."""
        order = np.argsort(self.log_ns, kind="stable")
        rows = np.frombuffer(self._rows, [("", code) for code in self._codes])
        return [
            np.take(self.log_ns, order),
            *(rows[name][order] for name in rows.dtype.names or ()),
        ]
