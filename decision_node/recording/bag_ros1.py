"""ROS 1 bags of format 2.0, indexed or not (http://wiki.ros.org/Bags/Format/2.0)."""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from typing import BinaryIO

from decision_node.core.units import NS_PER_S
from decision_node.recording.bag_storage import (
    Block,
    BlockStorage,
    Damage,
    Topic,
    decompress,
    read_at,
)

MAGIC = b"#ROSBAG V2.0\n"

_MESSAGE, _CHUNK, _CHUNK_INFO, _CONNECTION = b"\x02", b"\x05", b"\x06", b"\x07"
_PAIR = struct.Struct("<II")

Fields = dict[bytes, bytes]


class Ros1Storage(BlockStorage):
    def _read_index(self, file: BinaryIO) -> list[Block]:
        header, _ = _head(file, len(MAGIC))
        offset = _number(header[b"index_pos"])
        if not offset:
            raise Damage
        index = read_at(file, offset, self._size - offset)
        chunks = []
        for fields, start, end in _records(index):
            if fields[b"op"] == _CONNECTION:
                self._declare(fields, index[start:end])
            elif fields[b"op"] == _CHUNK_INFO and end <= len(index):
                chunks.append((fields, dict(_PAIR.iter_unpack(index[start:end]))))
        if len(chunks) != _number(header[b"chunk_count"]):
            raise Damage
        blocks = []
        for fields, counts in chunks:
            at = _number(fields[b"chunk_pos"])
            span_ns = _time_ns(fields[b"start_time"]), _time_ns(fields[b"end_time"])
            if counts:
                blocks.append(Block(at, _head(file, at)[1] - at, *span_ns, frozenset(counts)))
            for channel, count in counts.items():
                self.counts[self.channels[channel][0]] += count
        return sorted(blocks)

    def _extents(self, file: BinaryIO) -> Iterator[tuple[int, int]]:
        offset = len(MAGIC)
        while offset < self._intact:
            try:
                fields, end = _head(file, offset)
            except Damage:
                break
            if fields[b"op"] == _CHUNK and not _number(fields.get(b"size", b"")):
                end = self._size  # The recorder fills in a chunk's sizes when it closes it.
            if fields[b"op"] in (_CHUNK, _MESSAGE, _CONNECTION):
                yield offset, end
            offset = end
        self.note(self._cut_short(offset))

    def _unpack(
        self, data: bytes, intact: int, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        for fields, start, end in _records(data):
            if fields[b"op"] == _CHUNK:
                size = _number(fields[b"size"])
                cut = not size or end > intact
                records = decompress(
                    fields[b"compression"].decode(), data[start : intact if cut else end]
                )
                if not cut and len(records) != size:
                    raise Damage
                yield from self._unpack(records, len(records), channels)
                if cut:
                    return
            elif end > intact:
                return
            elif fields[b"op"] == _MESSAGE:
                channel = _number(fields[b"conn"])
                if channels is None or channel in channels:
                    yield channel, _time_ns(fields[b"time"]), data[start:end]
            elif fields[b"op"] == _CONNECTION and channels is None:
                self._declare(fields, data[start:end])

    def _declare(self, fields: Fields, content: bytes) -> None:
        about = _fields(content)
        definition = about[b"message_definition"].decode(errors="replace")
        topic = Topic(about[b"type"].decode(), definition, encoding="ros1")
        self.channels[_number(fields[b"conn"])] = fields[b"topic"].decode(), topic


def _head(file: BinaryIO, offset: int) -> tuple[Fields, int]:
    """The fields of the record at ``offset``, and its claimed end."""
    head = read_at(file, offset, _number(read_at(file, offset, 4)) + 8)
    for fields, _, end in _records(head):
        return fields, offset + end
    raise Damage


def _records(data: bytes) -> Iterator[tuple[Fields, int, int]]:
    """The fields of each record, and the start and claimed end of its content."""
    end = 0
    while (start := end + 8 + _number(data[end : end + 4])) <= len(data):
        fields = _fields(data[end + 4 : start - 4])
        if b"op" not in fields:
            raise Damage
        end = start + _number(data[start - 4 : start])
        yield fields, start, end


def _fields(data: bytes) -> Fields:
    fields, at = {}, 0
    while at < len(data):
        end = at + 4 + _number(data[at : at + 4])
        name, _, value = data[at + 4 : end].partition(b"=")
        fields[name], at = value, end
    return fields


def _number(data: bytes) -> int:
    return int.from_bytes(data, "little")


def _time_ns(data: bytes) -> int:
    return _number(data[:4]) * NS_PER_S + _number(data[4:])
