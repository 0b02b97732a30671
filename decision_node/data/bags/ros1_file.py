"""ROS 1 bags, indexed or not.

rosbags parses the index and every record. It refuses a bag that was never closed, so it is handed
one chunk at a time.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from typing import BinaryIO

from rosbags.rosbag1.reader import Header, Reader, ReaderError, RecordType, read_uint32

from decision_node.data.bags.storage import (
    DAMAGE,
    BagTopic,
    Block,
    BlockStorage,
    Damage,
    decompress,
)

MAGIC = b"#ROSBAG V2.0\n"


class Ros1Storage(BlockStorage):
    def _read_index(self, file: BinaryIO) -> list[Block]:
        blocks = []
        try:
            with Reader(self.path) as reader:
                for each in reader.connections:
                    topic = BagTopic(each.msgtype, each.msgdef.data, encoding="ros1")
                    self.channels[each.id] = each.topic, topic
                    self.counts[each.topic] += each.msgcount
                for at, start_ns, after_ns, counts in reader.chunk_infos:
                    size = reader.chunks[at].datapos + reader.chunks[at].datasize - at
                    if counts:
                        blocks.append(Block(at, size, start_ns, after_ns - 1, frozenset(counts)))
        except (ReaderError, AssertionError, OSError) as error:
            raise Damage from error
        return sorted(blocks)

    def _extents(self, file: BinaryIO) -> Iterator[tuple[int, int]]:
        offset = len(MAGIC)
        with suppress(ReaderError, *DAMAGE):
            while offset < self._intact:
                file.seek(offset)
                header = Header.read(file)
                kind, end = header.get_uint8("op"), read_uint32(file) + file.tell()
                if kind == RecordType.CHUNK and not header.get_uint32("size"):
                    end = self._size  # The recorder fills in a chunk's sizes when it closes it.
                if kind in (RecordType.CHUNK, RecordType.MSGDATA, RecordType.CONNECTION):
                    yield offset, end
                offset = end
        self.note(self._cut_short(offset))

    def _unpack(
        self, data: bytes, channels: Collection[int] | None
    ) -> Iterator[tuple[int, int, bytes]]:
        try:
            for kind, header, content in _unchunked(data):
                if kind == RecordType.MSGDATA:
                    channel = header.get_uint32("conn")
                    if channels is None or channel in channels:
                        yield channel, header.get_time("time"), content
                elif kind == RecordType.CONNECTION and channels is None:
                    self._declare(header, content)
        except ReaderError as error:
            raise Damage from error

    def _declare(self, header: Header, content: bytes) -> None:
        about = Header.read(BytesIO(len(content).to_bytes(4, "little") + content))
        definition = about["message_definition"].decode(errors="replace")
        topic = BagTopic(about.get_string("type"), definition, encoding="ros1")
        self.channels[header.get_uint32("conn")] = header.get_string("topic"), topic


def _unchunked(data: bytes, nested: bool = False) -> Iterator[tuple[int, Header, bytes]]:
    """The whole records in ``data`` and in its chunks, of which the last may be cut."""
    stream = BytesIO(data)
    while stream.tell() < len(data):
        try:
            header, length = Header.read(stream), read_uint32(stream)
        except ReaderError:
            if stream.tell() < len(data):
                raise
            return
        kind = header.get_uint8("op")
        if kind == RecordType.CHUNK and not nested:
            size = header.get_uint32("size")
            packed = stream.read(length if size else -1)
            inner = decompress(header.get_string("compression"), packed)
            if size and len(packed) == length and len(inner) != size:
                raise Damage
            yield from _unchunked(inner, nested=True)
        elif len(content := stream.read(length)) == length:
            yield kind, header, content
