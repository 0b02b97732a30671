"""Collectors that keep a few numbers from each message, so one pass serves every topic."""

from __future__ import annotations

import math
from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Reading
from decision_node.messages.classes import class_key, spellings
from decision_node.messages.layout import Layout
from decision_node.messages.reader import InvalidMessage, Reader
from decision_node.messages.sharing import Senders
from decision_node.messages.walk import compile_fields
from decision_node.recording import Floats, Ints

NO_STAMP = -(1 << 63)
MAX_CLASSES = 200


class Scores:
    """Every message of one topic as a frame: NaN when it is invalid."""

    def __init__(
        self,
        read: Callable[[bytes], tuple[int | None, float] | None],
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

    def message(self, index: int, log_ns: int) -> tuple[int, float] | None:
        """The stamp and score of the message that a journal names; None if it was lost."""
        if index >= len(self) or self._log_ns[index] != log_ns:
            # Damage took earlier messages, so the index is off; the time still finds it.
            index = bisect_left(self._log_ns, log_ns)
            if index == len(self) or self._log_ns[index] != log_ns:
                return None
        return self._stamp_ns[index], self._score[index]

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


class ClassCensus:
    """Wraps a reader to learn which classes occur, while listing few frames' detections.

    A listed name that occurs is always found. Other classes are those of a sample of frames.
    """

    def __init__(self, reader: Reader, reading: Reading) -> None:
        self._reader = reader
        self._unseen = {class_key(c) for c in reading.classes or () if isinstance(c, str)}
        self._clues = {key: spellings(key) for key in self._unseen}
        self._frames = 0
        self._scored = False
        self.seen: set[str] = set()

    def read(self, data: bytes) -> tuple[int | None, float]:
        frame = self._reader.read(data)
        self._frames += 1
        if self._scored and not self._unseen:
            return frame
        if (
            not self.seen
            or self._frames % 32 == 0
            or (frame[1] > 0 and not self._scored)
            or self._may_hold_unseen(data)
        ):
            self._look(data)
        self._scored |= frame[1] > 0
        return frame

    def _may_hold_unseen(self, data: bytes) -> bool:
        lowered = data.lower() if self._unseen else b""
        return any(clue in lowered for key in self._unseen for clue in self._clues[key])

    def _look(self, data: bytes) -> None:
        for detection in self._reader.detections(data):
            for name in (
                str(c) for c in (detection.class_name, detection.class_id) if c is not None
            ):
                if name in self.seen:
                    continue
                if class_key(name) in self._unseen or len(self.seen) < MAX_CLASSES:
                    self._unseen.discard(class_key(name))
                    self.seen.add(name)


class Values:
    """Some fields of one topic's messages, at most one message in each ``period_ns``."""

    def __init__(self, layout: Layout, ros1: bool, paths: Sequence[str], period_ns: int = 0):
        self._read = compile_fields(layout, paths, ros1)
        self._period_ns = period_ns
        self.log_ns = array("q")
        self.rows: list[tuple[Any, ...]] = []
        self.invalid = 0

    def add(self, log_ns: int, data: bytes) -> None:
        if self.log_ns and abs(log_ns - self.log_ns[-1]) < self._period_ns:
            return
        try:
            self.rows.append(self._read(data))
            self.log_ns.append(log_ns)
        except InvalidMessage:
            self.invalid += 1

    def columns(self, dtype: type[np.generic]) -> tuple[Ints, NDArray[Any]]:
        """The log times in order, and one row of values for each."""
        order = np.argsort(self.log_ns, kind="stable")
        return np.array(self.log_ns, np.int64)[order], np.array(self.rows, dtype)[order]
