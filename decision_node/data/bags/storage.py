"""What the three kinds of storage file (MCAP, sqlite3, ROS 1) have in common."""

from __future__ import annotations

import bz2
import io
import os
import shutil
import struct
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import lz4.frame
import zstandard
from mcap.exceptions import McapError

MAX_RECORD_BYTES = 1 << 30
"""No chunk or message is unpacked beyond this, whatever its header claims."""
MAX_UNMEASURED_BYTES = 1 << 26
"""Anything larger is measured before it is kept, so that refusing it takes little memory."""
SPARE_BYTES, MAX_RATIO = 4 << 30, 1000
"""A file may unpack to this many times its size. Blank images do better, out of the spare bytes."""
ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"
BLOCK_BYTES = 1 << 20
SECTOR_BYTES = 512
ALL_TIME_NS = (-(1 << 62), 1 << 62)
"""Up to the year 2116. A time beyond it is damage, and would overflow a difference."""

Message = tuple[str, int, bytes]
"""Topic, log time in nanoseconds, and the serialised message."""

_UNPACKERS: dict[str, Callable[[BinaryIO], Any]] = {
    "zstd": lambda file: zstandard.ZstdDecompressor().stream_reader(file, read_across_frames=True),
    "lz4": lz4.frame.open,
    "bz2": bz2.open,
}


class Damage(Exception):
    """Bytes that are not what the format says they should be."""


class TooLarge(Exception):
    """Sound or not, it unpacks past a limit. The text says which, and what to do."""


@dataclass(frozen=True)
class BagTopic:
    type: str
    definition: str = ""
    """The embedded .msg or IDL text; empty when the recorder stored none."""
    idl: bool = False
    encoding: str = "cdr"

    @property
    def ros1(self) -> bool:
        return self.encoding == "ros1"


class Storage(ABC):
    """One file of a recording. It holds no open handle, so threads can share it."""

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self.path = path
        self.note = note
        self.channels: dict[int, tuple[str, BagTopic]] = {}
        self.counts: Counter[str] = Counter()
        """The messages of each topic that the file's own index promises, if it has one."""

    @abstractmethod
    def span_ns(self) -> tuple[int, int] | None:
        """The first and last log time; None for a file with no messages."""

    @abstractmethod
    def messages(self, topics: Collection[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        """Those logged from ``start_ns`` to ``end_ns`` inclusive, in the order written."""

    def _channels_of(self, topics: Collection[str]) -> dict[int, str]:
        return {number: name for number, (name, _) in self.channels.items() if name in topics}


class Block(NamedTuple):
    """A run of records that is read in one piece. ``channels`` is empty when unknown."""

    offset: int
    size: int
    start_ns: int
    end_ns: int
    channels: frozenset[int]


class BlockStorage(Storage):
    """A stream of records and chunks, with an index at its end unless it was cut short.

    Where the index is missing, one pass over the file builds it.
    """

    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        super().__init__(path, note)
        with path.open("rb") as file:
            self._size = self._intact = file.seek(0, os.SEEK_END)
            try:
                self._blocks = self._read_index(file)
            except DAMAGE:
                self._blocks = self._scan(file)

    @abstractmethod
    def _read_index(self, file: BinaryIO) -> list[Block]:
        """Learn the channels and counts, or raise one of ``DAMAGE``."""

    @abstractmethod
    def _extents(self, file: BinaryIO) -> Iterator[tuple[int, int]]:
        """The offset and claimed end of each top-level record; notes an early end."""

    @abstractmethod
    def _unpack(
        self, data: bytes, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        """Channel, log time and bytes of the whole messages in a block.

        With None for ``channels``, all are yielded, and the channels declared are learnt.
        """

    def span_ns(self) -> tuple[int, int] | None:
        if not self._blocks:
            return None
        return min(b.start_ns for b in self._blocks), max(b.end_ns for b in self._blocks)

    def messages(self, topics: Collection[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        names = self._channels_of(topics)
        with self.path.open("rb") as file:
            for block in self._blocks if names else ():
                if block.end_ns < start_ns or block.start_ns > end_ns:
                    continue
                if block.channels and block.channels.isdisjoint(names):
                    continue
                for channel, log_ns, data in self._read(file, block.offset, block.size, names):
                    if start_ns <= log_ns <= end_ns:
                        yield names[channel], log_ns, data

    def _read(
        self, file: BinaryIO, offset: int, size: int, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        try:
            yield from self._unpack(
                read_at(file, offset, min(size, self._intact - offset)), channels
            )
        except DAMAGE:
            self.note(f"has a damaged part at byte {offset:,}, whose messages are lost")

    def _cut_short(self, offset: int) -> str:
        end = min(offset, self._intact)
        return (
            f"was not finished; its whole messages up to byte {end:,} are kept, any later are lost"
        )

    def _scan(self, file: BinaryIO) -> list[Block]:
        self._intact = intact_size(file)
        blocks = []
        for offset, end in _joined(self._extents(file)):
            size = min(end, self._size) - offset
            found = [message[:2] for message in self._read(file, offset, size, None)]
            if found:
                channels, times_ns = zip(*found, strict=True)
                blocks.append(
                    Block(offset, size, min(times_ns), max(times_ns), frozenset(channels))
                )
        return blocks


DAMAGE = (Damage, McapError, ValueError, LookupError, OverflowError, struct.error)


def read_at(file: BinaryIO, offset: int, size: int) -> bytes:
    if not 0 <= size <= MAX_RECORD_BYTES or not 0 <= offset < 1 << 62:
        raise Damage
    file.seek(offset)
    return file.read(size)


def intact_size(file: BinaryIO) -> int:
    """The size without the zeros that a power loss leaves where data was never written."""
    size = end = file.seek(0, os.SEEK_END)
    while end:
        start = max(end - BLOCK_BYTES, 0)
        end = start + len(read_at(file, start, end - start).rstrip(b"\0"))
        if end > start:
            break
    # Messages often end in zeros of their own; what was never written starts with a sector.
    return end if end + -end % SECTOR_BYTES < size else size


def unpacked_pieces(compression: str, file: BinaryIO) -> Iterator[bytes]:
    """The decompressed stream in pieces, as far as it is sound."""
    if compression not in _UNPACKERS:
        raise Damage
    stream = _UNPACKERS[compression](file)
    with suppress(zstandard.ZstdError, RuntimeError, EOFError, OSError):
        while piece := stream.read1(BLOCK_BYTES):
            yield piece


def decompress(compression: str, data: bytes) -> bytes:
    """As much as can be recovered; the caller knows how much there should be."""
    if compression in ("", "none"):
        return data
    unpacked, size = io.BytesIO(), 0
    for piece in unpacked_pieces(compression, io.BytesIO(data)):
        size += len(piece)
        if size > MAX_RECORD_BYTES:
            raise TooLarge(
                f"a chunk or message unpacks to over {MAX_RECORD_BYTES >> 30} GiB; "
                "copy the recording again, or record it without that topic"
            )
        if size <= MAX_UNMEASURED_BYTES:
            unpacked.write(piece)
    if size > MAX_UNMEASURED_BYTES:
        unpacked.seek(0)
        unpacked.writelines(unpacked_pieces(compression, io.BytesIO(data)))
    return unpacked.getvalue()


def unpack_file(path: Path, target: Path, spare_bytes: int) -> int:
    """Unpack a zstd file, once it is known to fit. Returns the spare bytes that are left."""
    size, free_bytes = 0, shutil.disk_usage(target.parent).free
    with path.open("rb") as packed:
        for piece in unpacked_pieces("zstd", packed):
            size += len(piece)
            if size > MAX_RATIO * packed.tell() + spare_bytes:
                raise TooLarge(
                    f"{path.name} unpacks to over {SPARE_BYTES >> 30} GiB plus {MAX_RATIO:,} times "
                    "its size; if it really is a recording, unpack it with zstd -d --rm"
                )
            if size > free_bytes:
                raise TooLarge(
                    f"{path.name} unpacks to more than the {free_bytes >> 20:,} MiB that are free "
                    "for temporary files; set TMPDIR to a folder with room"
                )
        excess = max(size - MAX_RATIO * packed.tell(), 0)
        packed.seek(0)
        with target.open("wb") as plain:
            plain.writelines(unpacked_pieces("zstd", packed))
    return spare_bytes - excess


def _joined(extents: Iterator[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    """Small neighbours as one extent, so that a file without chunks has a small index too."""
    start = end = 0
    for offset, next_end in extents:
        if offset != end or next_end - start > BLOCK_BYTES // 16:
            if end:
                yield start, end
            start = offset
        end = next_end
    if end:
        yield start, end
