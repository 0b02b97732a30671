"""The node's end of recording: its orders, and their queue. No call here waits for anything."""

from __future__ import annotations

import fcntl
import pickle
import subprocess
import sys
import threading
import time
from collections import Counter, deque
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from decision_node.rollouts.folder import SharedMark
from decision_node.rollouts.journal import Entry, Header

FLUSH_S = 0.2
BATCH_BYTES = 256 << 10
"""A queue this long is handed over at once, so that a fast stream does not pile up in memory."""
SLOW_S = 2.0
CLOSE_S = 5.0
MAX_QUEUED_BYTES = 32 << 20
"""Half of it may be images. For very large ones it grows, so that a few of them can wait."""
IMAGES_WAITING = 4
MAX_MESSAGE_BYTES = 256 << 20
ENTRY_BYTES = 512
LARGE_BYTES = 64 << 10


@dataclass(frozen=True)
class DiskLimits:
    folder: Path
    rotate_bytes: int
    quota_bytes: int


class Declare(NamedTuple):
    """A topic. The messages of a ``clipped`` one are kept only around moments of interest."""

    topic: str
    type: str
    definition: str
    clipped: bool = False
    qos: str = ""
    """What its publishers offer, as rosbag2 writes it; empty while none has been seen."""


class Message(NamedTuple):
    topic: str
    ros_ns: int
    data: bytes


class Begin(NamedTuple):
    """Close the rollout and start another."""

    header: Header
    topics: tuple[Declare, ...]
    latched: tuple[Message, ...] = ()
    jump_ns: int = 0
    """How far time has jumped since the last rollout."""
    spare: str | None = None
    """The name of a rollout that a mark may yet label."""


class AddEntry(NamedTuple):
    """A journal entry; a frame names the topic whose latest message it was read from."""

    entry: Entry
    topic: str | None


class AddMark(NamedTuple):
    """Add a mark to the rollout of this name, which may be closed."""

    rollout: str
    mark: SharedMark


Order = Declare | Begin | Message | AddEntry | AddMark


class RecorderStatus(NamedTuple):
    """The answer to each batch of orders."""

    rollout_id: str | None = None
    rollout_bytes: int = 0
    """Without the latched messages, which the next rollout would only repeat."""
    total_bytes: int = 0
    lost_entries: int = 0
    problem: str | None = None
    cut_images: Mapping[str, int] = {}
    """By topic, those that clips lack because memory could not hold them."""
    warnings: tuple[str, ...] = ()


class Recorder:
    """Queues orders for a thread, which hands them to the recorder process a batch at a time.

    When the queue fills, camera images are dropped first, and then entries, leaving a gap.
    """

    def __init__(self, limits: DiskLimits) -> None:
        self._limits = limits
        self._queue: deque[Order] = deque()
        # Each counter has one writing thread, so none needs a lock.
        self._queued_bytes = self._dropped_entries = 0
        self._dropped: Counter[str] = Counter()
        self._cut_in_restarts: Counter[str] = Counter()
        self._image_room_bytes = MAX_QUEUED_BYTES // 2
        self._sent_bytes = self._lost_in_restarts = 0
        self._message_dropped = False
        self._status = RecorderStatus()
        self._answered_s = time.monotonic()
        self._closing, self._hurry = threading.Event(), threading.Event()
        self._thread = threading.Thread(target=self._serve, name="recorder", daemon=True)
        self._thread.start()

    def order(self, order: Begin | Declare | AddMark) -> None:
        self._queue.append(order)

    def message(self, topic: str, ros_ns: int, data: bytes, essential: bool) -> bool:
        """False if it was dropped."""
        size, waiting_bytes = len(data), self._queued_bytes - self._sent_bytes
        if size <= MAX_MESSAGE_BYTES and (not essential or size > MAX_QUEUED_BYTES // 2):
            wanted_bytes = min(IMAGES_WAITING * size + LARGE_BYTES, MAX_MESSAGE_BYTES)
            self._image_room_bytes = max(self._image_room_bytes, wanted_bytes)
        room = self._room_bytes if essential or size < LARGE_BYTES else self._image_room_bytes
        self._message_dropped = waiting_bytes + size > room
        if self._message_dropped:
            self._dropped[topic] += 1
        else:
            self._queued_bytes += size + ENTRY_BYTES
            self._queue.append(Message(topic, ros_ns, data))
        return not self._message_dropped

    def entry(self, entry: Entry, topic: str | None) -> None:
        """With a ``topic``, the entry is a frame read from the message queued last."""
        waiting_bytes = self._queued_bytes - self._sent_bytes
        if waiting_bytes > self._room_bytes or (topic and self._message_dropped):
            self._dropped_entries += 1
        else:
            self._queued_bytes += ENTRY_BYTES
            self._queue.append(AddEntry(entry, topic))
        if waiting_bytes > BATCH_BYTES and not self._hurry.is_set():
            self._hurry.set()

    @property
    def status(self) -> RecorderStatus:
        lost = self._status.lost_entries + self._lost_in_restarts + self._dropped_entries
        return self._status._replace(lost_entries=lost)

    @property
    def failing(self) -> bool:
        return self._status.problem is not None

    @property
    def dropped(self) -> Counter[str]:
        """By topic, the messages for which the queue or a clip had no room."""
        return self._dropped + self._cut_in_restarts + Counter(self._status.cut_images)

    @property
    def _room_bytes(self) -> int:
        return self._image_room_bytes + MAX_QUEUED_BYTES // 2

    @property
    def slow(self) -> bool:
        return time.monotonic() - self._answered_s > SLOW_S

    def close(self) -> None:
        self._closing.set()
        self._hurry.set()
        self._thread.join(CLOSE_S)

    def _serve(self) -> None:
        while True:
            try:
                self._feed_one_process()
                return
            except (OSError, EOFError, pickle.UnpicklingError):
                self._lost_in_restarts += self._status.lost_entries
                self._cut_in_restarts = self._cut_in_restarts + Counter(self._status.cut_images)
                problem = "the recorder's process died, and is restarting"
                self._status = RecorderStatus(problem=problem)
            if self._closing.wait(1.0):
                return

    def _feed_one_process(self) -> None:
        command = [sys.executable, "-m", "decision_node.rollouts.recorder_process"]
        with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
            assert process.stdin and process.stdout
            with suppress(OSError):  # Fewer trips through the pipe, where the system allows it.
                fcntl.fcntl(process.stdin, fcntl.F_SETPIPE_SZ, 1 << 20)
            pickle.dump(self._limits, process.stdin)
            closing, unflushed, flush_s = False, 0, time.monotonic() + FLUSH_S
            while not closing:
                if not self._closing.is_set():  # The last batch may have cleared close's hurry.
                    self._hurry.wait(flush_s - time.monotonic())
                closing, queued_bytes = self._closing.is_set(), self._queued_bytes
                batch = [self._queue.popleft() for _ in range(len(self._queue))]
                unflushed += sum(isinstance(order, AddEntry) for order in batch)
                flush = closing or time.monotonic() >= flush_s
                try:
                    pickle.dump((batch, flush), process.stdin)
                    process.stdin.flush()
                    batch.clear()
                    self._status = pickle.load(process.stdout)
                except (OSError, EOFError, pickle.UnpicklingError):
                    self._lost_in_restarts += unflushed
                    raise
                finally:
                    self._sent_bytes = queued_bytes
                self._hurry.clear()
                self._answered_s = time.monotonic()
                if flush:
                    unflushed, flush_s = 0, self._answered_s + FLUSH_S
