"""The messages of a damaged sqlite3 bag, straight from its pages.

SQLite reaches rows through a tree whose inner pages may lie in the lost part, and then finds
none of them. Each leaf page stands alone (https://sqlite.org/fileformat.html).
"""

from __future__ import annotations

import struct
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cached_property
from typing import BinaryIO, NamedTuple

from decision_node.data.bags.storage import DAMAGE, Damage, intact_size, read_at

_TABLE_LEAF = b"\x0d"
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
"""By serial type. Types 8 and 9 are the constants 0 and 1."""
_FIRST_BLOB_TYPE = 12


class MessageRow(NamedTuple):
    id: int
    channel: int
    log_ns: int
    data: bytes


class Pages:
    def __init__(self, file: BinaryIO) -> None:
        self._file = file
        header = read_at(file, 0, 100).ljust(100, b"\0")
        size = int.from_bytes(header[16:18], "big")
        self.page_bytes = 1 << 16 if size == 1 else max(size, 512)
        self.claimed_bytes = self.page_bytes * int.from_bytes(header[28:32], "big")
        self._usable = self.page_bytes - header[20]

    @cached_property
    def intact_bytes(self) -> int:
        return intact_size(self._file)

    def rows(self, channels: Collection[int], after_id: int) -> Iterator[MessageRow]:
        """The whole rows of these channels, in the order written."""
        leaves = []
        for number in range(2, self.intact_bytes // self.page_bytes + 2):
            with suppress(*DAMAGE):
                if self._read(number, 1) == _TABLE_LEAF:
                    page = self._read(number, self._usable)
                    leaves.append((_cell_head(page, _cells(page)[0])[1], number))
        for _, number in sorted(leaves):
            page = self._read(number, self._usable)
            for at in _cells(page):
                with suppress(*DAMAGE):
                    row = self._row(page, at, channels)
                    if row and row.id > after_id:  # A freed page may repeat rows.
                        after_id = row.id
                        yield row

    def _read(self, number: int, size: int) -> bytes:
        """The start of a page, short where the file was never written."""
        offset = (number - 1) * self.page_bytes
        return read_at(self._file, offset, min(size, self.intact_bytes - offset))

    def _row(self, page: bytes, at: int, channels: Collection[int]) -> MessageRow | None:
        """None for a row that is not (id, channel, time, bytes) of a wanted channel."""
        size, row_id, start = _cell_head(page, at)
        header_size, at = _varint(page, start)
        types = []
        while at < start + header_size:
            serial_type, at = _varint(page, at)
            types.append(serial_type)
        if len(types) != 4 or types[0] or types[3] < _FIRST_BLOB_TYPE or types[3] % 2:
            return None
        channel, at = _integer(page, at, types[1])
        log_ns, at = _integer(page, at, types[2])
        if channel not in channels:
            return None
        data = self._payload(page, start, size)[at - start :]
        if len(data) != (types[3] - _FIRST_BLOB_TYPE) // 2:
            raise Damage
        return MessageRow(row_id, channel, log_ns, data)

    def _payload(self, page: bytes, start: int, size: int) -> bytes:
        most, least = self._usable - 35, (self._usable - 12) * 32 // 255 - 23
        if size <= most:
            return page[start : start + size]
        if size > self.intact_bytes:
            raise Damage
        local = least + (size - least) % (self._usable - 4)
        local = local if local <= most else least
        pieces, link = [page[start : start + local]], page[start + local : start + local + 4]
        for left in range(size - local, 0, 4 - self._usable):
            overflow = self._read(struct.unpack(">I", link)[0], min(4 + left, self._usable))
            link = overflow[:4]
            pieces.append(overflow[4:])
        return b"".join(pieces)


def _cells(page: bytes) -> tuple[int, ...]:
    return struct.unpack_from(f">{int.from_bytes(page[3:5], 'big')}H", page, 8)


def _cell_head(page: bytes, at: int) -> tuple[int, int, int]:
    """A cell's payload size and row id, and where the payload starts."""
    size, at = _varint(page, at)
    return size, *_varint(page, at)


def _varint(page: bytes, start: int) -> tuple[int, int]:
    value = 0
    for at in range(start, start + 8):
        value = value << 7 | page[at] & 0x7F
        if page[at] < 0x80:
            return value, at + 1
    raise Damage  # No size or row id of a bag needs the ninth byte.


def _integer(page: bytes, at: int, serial_type: int) -> tuple[int, int]:
    end = at + _INTEGER_BYTES[serial_type]
    return int.from_bytes(page[at:end], "big", signed=True) if end > at else serial_type - 8, end
