"""rosbag2's sqlite3 files, whole or damaged, read without touching them or their folder."""

from __future__ import annotations

import os
import shutil
import sqlite3
import struct
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

from decision_node.data.bags.storage import (
    ALL_TIME_NS,
    DAMAGE,
    BagTopic,
    Damage,
    Message,
    Storage,
    intact_size,
    read_at,
)

MAGIC = b"SQLite format 3\0"
SIDE_FILES = ("-wal", "-journal")
"""Suffixes of the files in which SQLite keeps what an unclean end left unfinished."""

_Row = tuple[int, int, int, bytes]
"""A message's row id, channel, log time and bytes."""

# A damaged schema ends up in the text of SQLite's own error.
_ERRORS = (sqlite3.Error, UnicodeDecodeError)
_TABLE_LEAF = b"\x0d"
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8, 8: 0, 9: 0}
"""By serial type. Types 8 and 9 are the constants 0 and 1."""
_FIRST_BLOB_TYPE = 12


class SqliteStorage(Storage):
    def __init__(self, path: Path, note: Callable[[str], None], scratch: Callable[[], Path]):
        super().__init__(path, note)
        try:
            self._recover_log(scratch)
            self._damaged = self._is_cut_short()
            self._read_topics()
        except _ERRORS as error:
            raise Damage(str(error)) from error

    def span_ns(self) -> tuple[int, int] | None:
        ends = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)"
        if not self._damaged:
            with suppress(*_ERRORS), closing(self._connect()) as database:
                first_ns, last_ns = database.execute(ends).fetchone()
                return None if first_ns is None else (first_ns, last_ns)
        every = self.messages([name for name, _ in self.channels.values()], *ALL_TIME_NS)
        times_ns = [log_ns for _, log_ns, _ in every]
        return (min(times_ns), max(times_ns)) if times_ns else None

    def messages(self, topics: Collection[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        names, last_id = self._channels_of(topics), 0
        if names and not self._damaged:
            try:
                for row_id, channel, log_ns, data in self._select(names, start_ns, end_ns):
                    last_id = row_id
                    yield names[channel], log_ns, data
                return
            except _ERRORS:
                self.note("has damaged pages, whose messages are lost")
        with self.path.open("rb") as file:
            for _, channel, log_ns, data in _Pages(file).rows(names, last_id) if names else ():
                if start_ns <= log_ns <= end_ns:
                    yield names[channel], log_ns, data

    def _connect(self) -> sqlite3.Connection:
        # Merely read-only, SQLite would still create -shm and -wal files beside the recording.
        uri = f"{self.path.absolute().as_uri()}?immutable=1"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema=ON")  # Accepts a file shorter than it claims.
        return database

    def _select(self, channels: Collection[int], start_ns: int, end_ns: int) -> Iterator[_Row]:
        # Asking for ids first spares SQLite from sorting the messages themselves.
        window = "rowid IN (SELECT rowid FROM messages WHERE timestamp BETWEEN ?1 AND ?2)"
        if (start_ns, end_ns) == ALL_TIME_NS:
            window = "+timestamp BETWEEN ?1 AND ?2"  # The + keeps it from using the index.
        query = f"""SELECT rowid, topic_id, timestamp, data FROM messages
            WHERE {window} AND topic_id IN ({",".join(map(str, channels))})
            AND typeof(timestamp) = 'integer' AND typeof(data) = 'blob' ORDER BY rowid"""
        with closing(self._connect()) as database:
            yield from database.execute(query, (start_ns, end_ns))

    def _read_topics(self) -> None:
        with closing(self._connect()) as database:
            definitions = {}
            with suppress(*_ERRORS):  # The table came with Iron.
                query = "SELECT topic_type, encoding, encoded_message_definition"
                rows = database.execute(f"{query} FROM message_definitions")
                definitions = {name: (text, language == "ros2idl") for name, language, text in rows}
            query = "SELECT rowid, name, type, serialization_format FROM topics"
            for number, name, type_name, encoding in database.execute(query):
                text, idl = definitions.get(type_name, ("", False))
                topic = BagTopic(str(type_name), str(text), idl, encoding or "cdr")
                self.channels[number] = str(name), topic

    def _recover_log(self, scratch: Callable[[], Path]) -> None:
        """Apply a write-ahead log or journal to a copy, since applying it writes."""
        logs = side_files(self.path)
        if not logs:
            return
        copy = scratch()
        shutil.copyfile(self.path, copy)
        for log in logs:
            shutil.copyfile(log, f"{copy}{log.name.removeprefix(self.path.name)}")
        with suppress(*_ERRORS), closing(sqlite3.connect(copy)) as database:
            database.execute("PRAGMA journal_mode=DELETE")
        self.path = copy
        self.note(f"was not closed; the messages in {logs[0].name} were recovered")

    def _is_cut_short(self) -> bool:
        """Asked before reading, because SQLite would pad a torn page with zeros."""
        with self.path.open("rb") as file:
            pages, size = _Pages(file), file.seek(0, os.SEEK_END)
            # A black image also ends in a page of zeros, so that alone proves nothing.
            zeroed = not any(read_at(file, max(size - pages.page_bytes, 0), pages.page_bytes))
            cut = size < pages.claimed_bytes or (zeroed and not self._is_sound())
            if cut:
                where = f"byte {pages.intact_bytes:,} of {pages.claimed_bytes:,}"
                self.note(f"was cut short at {where}; its whole messages are kept")
        return cut

    def _is_sound(self) -> bool:
        with suppress(*_ERRORS), closing(self._connect()) as database:
            return bool(database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
        return False


def side_files(path: Path) -> list[Path]:
    beside = (Path(f"{path}{suffix}") for suffix in SIDE_FILES)
    return [file for file in beside if file.is_file() and file.stat().st_size]


class _Pages:
    """The messages of a damaged file, straight from its pages.

    SQLite reaches rows through a tree whose inner pages may lie in the lost part, and then finds
    none of them. Each leaf page stands alone (https://sqlite.org/fileformat.html).
    """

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

    def rows(self, channels: Collection[int], after_id: int) -> Iterator[_Row]:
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
                    if row and row[0] > after_id:  # A freed page may repeat rows.
                        after_id = row[0]
                        yield row

    def _read(self, number: int, size: int) -> bytes:
        """The start of a page, short where the file was never written."""
        offset = (number - 1) * self.page_bytes
        return read_at(self._file, offset, min(size, self.intact_bytes - offset))

    def _row(self, page: bytes, at: int, channels: Collection[int]) -> _Row | None:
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
        return row_id, channel, log_ns, data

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
