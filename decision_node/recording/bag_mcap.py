"""MCAP files, finished or not.

The ``mcap`` library builds an object for every message of every topic and gives up on a chunk
that was cut, so the few record types that matter are walked here (https://mcap.dev/spec).
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import BinaryIO

from decision_node.recording.bag_storage import (
    Block,
    BlockStorage,
    Damage,
    Topic,
    decompress,
    read_at,
)

MAGIC = b"\x89MCAP0\r\n"

_FOOTER, _SCHEMA, _CHANNEL, _MESSAGE, _CHUNK = 2, 3, 4, 5, 6
_CHUNK_INDEX, _STATISTICS, _DATA_END = 8, 11, 15
_RECORD = struct.Struct("<BQ")  # opcode, length
_MESSAGE_HEAD = struct.Struct("<H4xQ8x")  # channel, log time
_CHUNK_HEAD = struct.Struct("<16xQI")  # unpacked size, CRC
_CHUNK_INDEX_HEAD = struct.Struct("<QQQQ")  # first and last log time, offset, length
_FOOTER_RECORD = struct.Struct("<B8xQ8xI8s")  # opcode, summary's offset, its CRC, magic
_STATISTICS_HEAD_BYTES = 42
_PER_CHANNEL = struct.Struct("<HQ")


class McapStorage(BlockStorage):
    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self._schemas: dict[int, tuple[str, str, str]] = {0: ("", "", "")}
        super().__init__(path, note)

    def _read_index(self, file: BinaryIO) -> list[Block]:
        footer_at = self._size - _FOOTER_RECORD.size
        footer = read_at(file, footer_at, _FOOTER_RECORD.size)
        opcode, offset, crc, magic = _FOOTER_RECORD.unpack(footer)
        if (opcode, magic) != (_FOOTER, MAGIC) or not offset:
            raise Damage
        summary = read_at(file, offset, footer_at - offset)
        if crc and crc != zlib.crc32(summary + footer[: -4 - len(MAGIC)]):
            raise Damage
        blocks, counts = [], {}
        for opcode, start, end in _records(summary):
            if opcode == _CHUNK_INDEX:
                start_ns, end_ns, at, size = _CHUNK_INDEX_HEAD.unpack_from(summary, start)
                channels = _per_channel(summary, start + _CHUNK_INDEX_HEAD.size)
                if channels or end_ns:  # Otherwise the chunk only declares channels.
                    blocks.append(Block(at, size, start_ns, end_ns, frozenset(channels)))
            elif opcode == _STATISTICS:
                counts = _per_channel(summary, start + _STATISTICS_HEAD_BYTES)
            else:
                self._declare(opcode, summary[start:end])
        if not blocks or not self.channels:
            raise Damage  # Written without chunks, or with a summary that leaves them out.
        for channel, count in counts.items():
            self.counts[self.channels[channel][0]] += count
        return sorted(blocks)

    def _extents(self, file: BinaryIO) -> Iterator[tuple[int, int]]:
        offset = len(MAGIC)
        while offset + _RECORD.size <= self._intact:
            opcode, length = _RECORD.unpack(read_at(file, offset, _RECORD.size))
            if opcode in (_DATA_END, _FOOTER):
                if read_at(file, self._size - len(MAGIC), len(MAGIC)) != MAGIC:
                    self.note("was cut short in its index, which comes after its whole messages")
                return
            if not opcode:
                break
            end = offset + _RECORD.size + length
            if opcode in (_SCHEMA, _CHANNEL, _MESSAGE, _CHUNK):
                yield offset, end
            offset = end
        self.note(self._cut_short(offset))

    def _unpack(
        self, data: bytes, intact: int, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        for opcode, start, end in _records(data):
            if opcode == _CHUNK:
                records = _chunk_records(data, start, end, intact)
                yield from self._unpack(records, len(records), channels)
            elif end > intact:
                return
            elif opcode == _MESSAGE:
                channel, log_ns = _MESSAGE_HEAD.unpack_from(data, start)
                if channels is None or channel in channels:
                    yield channel, log_ns, data[start + _MESSAGE_HEAD.size : end]
            elif channels is None:
                self._declare(opcode, data[start:end])

    def _declare(self, opcode: int, record: bytes) -> None:
        number = int.from_bytes(record[:2], "little")
        if opcode == _SCHEMA:
            name, at = _prefixed(record, 2)
            language, at = _prefixed(record, at)
            text = _prefixed(record, at)[0].decode(errors="replace")
            self._schemas[number] = name.decode(), language.decode(), text
        elif opcode == _CHANNEL:
            name, at = _prefixed(record, 4)
            encoding = _prefixed(record, at)[0].decode()
            type_name, written_in, text = self._schemas[int.from_bytes(record[2:4], "little")]
            known = written_in in ("ros1msg", "ros2msg", "ros2idl")
            topic = Topic(type_name, text if known else "", written_in == "ros2idl", encoding)
            self.channels[number] = name.decode(), topic


def _records(data: bytes) -> Iterator[tuple[int, int, int]]:
    """The opcode, start and claimed end of each record's content."""
    end, last = 0, len(data) - _RECORD.size
    while end <= last:
        opcode, length = _RECORD.unpack_from(data, end)
        if not opcode:
            raise Damage
        start = end + _RECORD.size
        end = start + length
        yield opcode, start, end


def _chunk_records(data: bytes, start: int, end: int, intact: int) -> bytes:
    """A chunk's records: all of them if it is sound, or those before a cut."""
    if start + _CHUNK_HEAD.size + 16 > intact:
        return b""
    size, crc = _CHUNK_HEAD.unpack_from(data, start)
    name, at = _prefixed(data, start + _CHUNK_HEAD.size)
    packed_at = at + 8
    records = decompress(name.decode(), data[packed_at:end])
    if len(records) == size and (zlib.crc32(records) == crc if crc else end <= intact):
        return records
    if end <= intact:
        raise Damage
    return decompress(name.decode(), data[packed_at:intact])


def _prefixed(data: bytes, at: int) -> tuple[bytes, int]:
    """Bytes behind their 32-bit length, and where they end."""
    end = at + 4 + int.from_bytes(data[at : at + 4], "little")
    if end > len(data):
        raise Damage
    return data[at + 4 : end], end


def _per_channel(data: bytes, at: int) -> dict[int, int]:
    return dict(_PER_CHANNEL.iter_unpack(_prefixed(data, at)[0]))
