"""MCAP files, finished or not.

The ``mcap`` library parses the records. Its message iterators end at the first damage and drop a
chunk that was cut, so it is handed one chunk at a time.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.exceptions import EndOfFile
from mcap.opcode import Opcode
from mcap.reader import FOOTER_SIZE
from mcap.records import Channel, Chunk, ChunkIndex, Footer, McapRecord, Message, Schema, Statistics
from mcap.stream_reader import StreamReader

from decision_node.data.bags.storage import (
    DAMAGE,
    MAX_RECORD_BYTES,
    BagTopic,
    Block,
    BlockStorage,
    Damage,
    decompress,
    read_at,
)

MAGIC = b"\x89MCAP0\r\n"

_HEAD_BYTES = 9
"""A record's opcode and length."""
_CRC_BYTES = 4
_MESSAGE_HEAD = struct.Struct("<BQHIQQ")


class McapStorage(BlockStorage):
    def __init__(self, path: Path, note: Callable[[str], None]) -> None:
        self._schemas = {0: Schema(id=0, data=b"", encoding="", name="")}
        super().__init__(path, note)

    def _read_index(self, file: BinaryIO) -> list[Block]:
        blocks, counts = [], {}
        for record in _whole_records(BytesIO(self._summary(file))):
            if isinstance(record, Statistics):
                counts = record.channel_message_counts
            elif not isinstance(record, ChunkIndex):
                self._declare(record)
            # A chunk with neither only declares channels.
            elif record.message_index_offsets or record.message_end_time:
                extent = record.chunk_start_offset, record.chunk_length
                span_ns = record.message_start_time, record.message_end_time
                blocks.append(Block(*extent, *span_ns, frozenset(record.message_index_offsets)))
        if not blocks or not self.channels:
            raise Damage  # Written without chunks, or with a summary that leaves them out.
        for channel, count in counts.items():
            self.counts[self.channels[channel][0]] += count
        return sorted(blocks)

    def _summary(self, file: BinaryIO) -> bytes:
        """The summary section, if it passes the checksum that the library does not test."""
        footer_at = self._size - FOOTER_SIZE - len(MAGIC)
        ending = read_at(file, footer_at, FOOTER_SIZE + len(MAGIC))
        footer = next(_whole_records(BytesIO(ending)), None)
        if not (isinstance(footer, Footer) and footer.summary_start and ending.endswith(MAGIC)):
            raise Damage
        summary = read_at(file, footer.summary_start, footer_at - footer.summary_start)
        if footer.summary_crc not in (0, zlib.crc32(summary + ending[: FOOTER_SIZE - _CRC_BYTES])):
            raise Damage
        return summary

    def _extents(self, file: BinaryIO) -> Iterator[tuple[int, int]]:
        offset, stream = len(MAGIC), ReadDataStream(file)
        while offset + _HEAD_BYTES <= self._intact:
            file.seek(offset)
            opcode, end = stream.read1(), offset + _HEAD_BYTES + stream.read8()
            if opcode in (Opcode.DATA_END, Opcode.FOOTER):
                if read_at(file, self._size - len(MAGIC), len(MAGIC)) != MAGIC:
                    self.note("was cut short in its index, which comes after its whole messages")
                return
            if not opcode:
                break
            if opcode in (Opcode.SCHEMA, Opcode.CHANNEL, Opcode.MESSAGE, Opcode.CHUNK):
                yield offset, end
            offset = end
        self.note(self._cut_short(offset))

    def _unpack(
        self, data: bytes, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        for record in _unchunked(data):
            if isinstance(record, Message):
                if channels is None or record.channel_id in channels:
                    yield record.channel_id, record.log_time, record.data
            elif channels is None:
                self._declare(record)

    def _declare(self, record: McapRecord) -> None:
        if isinstance(record, Schema):
            self._schemas[record.id] = record
        elif isinstance(record, Channel):
            schema = self._schemas[record.schema_id]
            known = schema.encoding in ("ros1msg", "ros2msg", "ros2idl")
            text = schema.data.decode(errors="replace") if known else ""
            topic = BagTopic(
                schema.name, text, schema.encoding == "ros2idl", record.message_encoding
            )
            self.channels[record.id] = record.topic, topic


def _whole_records(stream: BytesIO) -> Iterator[McapRecord]:
    reader = StreamReader(
        stream, skip_magic=True, emit_chunks=True, record_size_limit=MAX_RECORD_BYTES
    )
    with suppress(EndOfFile):
        yield from reader.records


def _chunk_records(data: bytes) -> Iterator[McapRecord]:
    """Whole messages are cut out here, because the library reads them a field at a time."""
    at, head = 0, _MESSAGE_HEAD.size
    while at + head <= len(data):
        opcode, length, channel, sequence, log_ns, sent_ns = _MESSAGE_HEAD.unpack_from(data, at)
        end = at + _HEAD_BYTES + length
        if opcode != Opcode.MESSAGE or not at + head <= end <= len(data):
            break
        yield Message(channel, log_ns, data[at + head : end], sent_ns, sequence)
        at = end
    yield from _whole_records(BytesIO(data[at:]))


def _unchunked(data: bytes) -> Iterator[McapRecord]:
    """The records in ``data`` and in its chunks, of which the last may be cut."""
    stream, end = BytesIO(data), 0
    for record in _whole_records(stream):
        end = stream.tell()
        if isinstance(record, Chunk):
            inner = decompress(record.compression, record.data)
            crc = record.uncompressed_crc
            if len(inner) != record.uncompressed_size or (crc and crc != zlib.crc32(inner)):
                raise Damage
            yield from _chunk_records(inner)
        else:
            yield record
    if end < len(data) and data[end] == Opcode.CHUNK:
        with suppress(*DAMAGE):
            cut = Chunk.read(ReadDataStream(BytesIO(data[end + _HEAD_BYTES :])))
            yield from _whole_records(BytesIO(decompress(cut.compression, cut.data)))
