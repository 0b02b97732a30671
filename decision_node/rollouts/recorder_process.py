"""The recorder's own process, where compression and the disk cannot hold the node's GIL.

It reads batches of orders until its input closes, so it outlives a killed node just long enough
to finish the rollout.
"""

from __future__ import annotations

import os
import pickle
import shutil
import signal
import sys
from collections import Counter, deque
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import MARKS, Action, Command
from decision_node.core.units import to_ns
from decision_node.errors import InputError
from decision_node.rollouts.folder import append_mark, make_room, rollout_name
from decision_node.rollouts.journal import Entry
from decision_node.rollouts.recorder import (
    AddEntry,
    AddMark,
    Begin,
    Declare,
    DiskLimits,
    Message,
    Order,
    RecorderStatus,
)
from decision_node.rollouts.writer import RolloutWriter

MAX_HELD_BYTES = 256 << 20
RESERVE_BYTES = 64 << 20
"""Free space that recording leaves to the rest of the robot."""
MAX_WARNINGS = 3


class Clips:
    """Holds the last ``clip_ns`` of images. Each method returns the messages to record now.

    ``cut`` counts, by topic, the images that a clip should have begun with and that did not fit.
    """

    def __init__(self, clip_ns: int, cut: Counter[str]) -> None:
        self._clip_ns, self._cut = clip_ns, cut
        self._held: deque[Message] = deque()
        self._shed: deque[Message] = deque()
        self._held_bytes = 0
        self._until_ns = 0
        self._sighting = False

    def image(self, message: Message) -> list[Message]:
        if message.ros_ns <= self._until_ns:
            return [message]
        self._held.append(message)
        self._held_bytes += len(message.data)
        self._expire(message.ros_ns)
        while self._held_bytes > MAX_HELD_BYTES:
            self._shed.append(self._take()._replace(data=b""))
        return []

    def entry(self, entry: Entry) -> list[Message]:
        """A stop opens a clip as it starts and as it ends, so a parked robot records little."""
        item, sighting = entry.input, not SIGHTINGS.isdisjoint(entry.decision.causes)
        changed, self._sighting = sighting != self._sighting, sighting
        asked = isinstance(item, Command) and item.action in (*MARKS, Action.RANDOM_CLIP)
        if not (changed or asked):
            return []
        self._until_ns = item.ros_ns + self._clip_ns
        self._expire(item.ros_ns)
        self._cut.update(message.topic for message in self._shed)
        self._shed.clear()
        return [self._take() for _ in range(len(self._held))]

    def keep_only(self, topics: Collection[str]) -> None:
        self._held = deque(message for message in self._held if message.topic in topics)
        self._held_bytes = sum(len(message.data) for message in self._held)

    def shift(self, by_ns: int) -> None:
        """Time jumped. An open clip runs on, but the held images have no place on the new clock."""
        self._until_ns += by_ns
        self._shed.clear()
        self.keep_only(())

    def _expire(self, ros_ns: int) -> None:
        while self._held and self._held[0].ros_ns < ros_ns - self._clip_ns:
            self._take()
        while self._shed and self._shed[0].ros_ns < ros_ns - self._clip_ns:
            self._shed.popleft()

    def _take(self) -> Message:
        self._held_bytes -= len(self._held[0].data)
        return self._held.popleft()


class DiskWriter:
    """Carries out orders. After a failure it counts what it loses, until another rollout begins."""

    def __init__(self, limits: DiskLimits) -> None:
        self._limits = limits
        self._writer: RolloutWriter | None = None
        self._clips: Clips | None = None
        self._clipped: dict[str, str] = {}
        self._cut: Counter[str] = Counter()
        self._warnings: dict[str, None] = {}
        self._problem: str | None = None
        self._unsaved: Path | None = None
        self._closed_bytes = self._opening_bytes = self._lost = self._unflushed = 0

    def write(self, orders: list[Order], flush: bool = True) -> RecorderStatus:
        for order in orders:
            self._unflushed += isinstance(order, AddEntry)
            try:
                self._apply(order)
            except (OSError, InputError) as error:
                self._fail(error)
        try:
            if flush:
                self._flush()
        except OSError as error:
            self._fail(error)
        writer = self._writer
        rollout_id, size = (writer.header.id, writer.size_bytes) if writer else (None, 0)
        return RecorderStatus(
            rollout_id,
            max(size - self._opening_bytes, 0),
            self._closed_bytes + size,
            self._lost,
            self._problem,
            dict(self._cut),
            tuple(self._warnings),
        )

    def close(self) -> None:
        writer, self._writer = self._writer, None
        if writer:
            self._closed_bytes += writer.size_bytes
            writer.close()
            self._unflushed, self._unsaved = 0, None

    def _apply(self, order: Order) -> None:
        writer, clips = self._writer, self._clips
        if isinstance(order, Begin):
            self._begin(order)
        elif isinstance(order, AddMark):
            self._add_mark(order)
        elif writer is None or clips is None:
            if isinstance(order, AddEntry):
                self._lose("no rollout is open")
        elif isinstance(order, Declare):
            writer.declare(order.topic, order.type, order.definition, order.qos)
            self._clipped |= {order.topic: order.type} if order.clipped else {}
        elif isinstance(order, Message):
            for message in clips.image(order) if order.topic in self._clipped else [order]:
                writer.write_message(*message)
        else:
            for message in clips.entry(order.entry):
                writer.write_message(*message)
            writer.write_entry(order.entry, order.topic)

    def _begin(self, order: Begin) -> None:
        self._carry_clips(order)
        previous = self._writer.folder if self._writer else None
        self.close()
        folder = self._limits.folder
        folder.mkdir(parents=True, exist_ok=True)
        self._warnings.clear()
        allowed_bytes = self._limits.quota_bytes - self._limits.rotate_bytes
        if not make_room(folder, allowed_bytes, order.spare, self._warn):
            raise OSError("labelled rollouts fill the quota; move them away or raise quota_gb")
        self._check_space()
        self._unsaved = folder / rollout_name(order.header)
        self._writer, self._problem = RolloutWriter(folder, order.header, previous), None
        for topic in order.topics:
            self._apply(topic)
        for message in order.latched:
            self._writer.write_message(*message)
        if order.latched:
            self._flush()
        self._opening_bytes = self._writer.size_bytes

    def _carry_clips(self, order: Begin) -> None:
        """A clip runs on into the new rollout, and one that starts there reaches back before it."""
        if self._clips is None:
            self._clips = Clips(to_ns(order.header.clip_s), self._cut)
        elif order.jump_ns:
            self._clips.shift(order.jump_ns)
        # A late image among a source's messages would take the place of a frame's own.
        same = [t.topic for t in order.topics if t.clipped and self._clipped.get(t.topic) == t.type]
        self._clips.keep_only(same)
        self._clipped = {}

    def _add_mark(self, order: AddMark) -> None:
        folder = self._limits.folder / order.rollout
        try:
            append_mark(folder, order.mark)
        except OSError as error:  # The rollout that is open has no part in this failure.
            self._warn(f"a mark could not be added to {folder}: {error.strerror}")

    def _warn(self, words: str) -> None:
        if len(self._warnings) < MAX_WARNINGS:
            self._warnings[words] = None

    def _flush(self) -> None:
        if self._writer:
            self._writer.flush()
            self._unflushed, self._unsaved = 0, None
            self._check_space()

    def _check_space(self) -> None:
        if shutil.disk_usage(self._limits.folder).free < RESERVE_BYTES:
            raise OSError(f"the disk is full (under {RESERVE_BYTES >> 20} MiB free); make room")

    def _lose(self, why: str) -> None:
        self._problem = self._problem or why
        self._lost, self._unflushed = self._lost + self._unflushed, 0

    def _fail(self, error: Exception) -> None:
        self._problem = None
        self._lose(f"cannot record to {self._limits.folder}: {error}")
        with suppress(OSError, InputError):  # Whole chunks can be read without an ending.
            self.close()
        if self._unsaved:  # Each retry would otherwise leave a folder that no tool can read.
            shutil.rmtree(self._unsaved, ignore_errors=True)
            self._unsaved = None


def main() -> None:
    # Ctrl-C reaches the whole process group, and the node's last entries are still to come.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    os.nice(5)
    with suppress(OSError):  # A batch process never takes the core from the node as it wakes.
        os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))

    orders = sys.stdin.buffer
    with suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        writer = DiskWriter(pickle.load(orders))
        try:
            while True:
                os.write(sys.stdout.fileno(), pickle.dumps(writer.write(*pickle.load(orders))))
        finally:
            writer.close()


if __name__ == "__main__":
    main()
