"""rosbag2's sqlite3 files, read without touching them or their folder."""

from __future__ import annotations

import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from decision_node.recording.bag_storage import (
    ALL_TIME_NS,
    Damage,
    Message,
    Storage,
    Topic,
    intact_size,
    read_at,
)

MAGIC = b"SQLite format 3\0"
SIDE_FILES = ("-wal", "-journal")
"""Suffixes of the files in which SQLite keeps what an unclean end left unfinished."""

# A damaged schema ends up in the text of SQLite's own error.
_ERRORS = (sqlite3.Error, UnicodeDecodeError)


class SqliteStorage(Storage):
    def __init__(self, path: Path, note: Callable[[str], None], scratch: Callable[[], Path]):
        super().__init__(path, note)
        try:
            self._recover_log(scratch)
            self._drop_torn_pages(scratch)
            self._read_topics()
        except _ERRORS as error:
            raise Damage(str(error)) from error

    def span_ns(self) -> tuple[int, int] | None:
        ends = "SELECT (SELECT min(timestamp) FROM messages), (SELECT max(timestamp) FROM messages)"
        if not self._torn:
            with suppress(*_ERRORS), closing(self._connect()) as database:
                first_ns, last_ns = database.execute(ends).fetchone()
                return None if first_ns is None else (first_ns, last_ns)
        times_ns = [log_ns for _, log_ns, _ in self._rows(self.channels, "NULL")]
        return (min(times_ns), max(times_ns)) if times_ns else None

    def messages(self, topics: Collection[str], start_ns: int, end_ns: int) -> Iterator[Message]:
        names = self._channels_of(topics)
        whole = self._torn or (start_ns, end_ns) == ALL_TIME_NS
        rows = self._rows(names, "data") if whole else self._window(names, start_ns, end_ns)
        for channel, log_ns, data in rows:
            if start_ns <= log_ns <= end_ns:
                yield names[channel], log_ns, data

    def _connect(self) -> sqlite3.Connection:
        # Merely read-only, SQLite would still create -shm and -wal files beside the recording.
        uri = f"{self.path.absolute().as_uri()}?immutable=1"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema=ON")  # Accepts a file shorter than it claims.
        return database

    def _rows(self, channels: Collection[int], column: str) -> Iterator[tuple[int, int, bytes]]:
        """Rows in the order written. Past a damaged page, it looks for the next sound one."""
        query = (
            f"SELECT rowid, topic_id, timestamp, {column} FROM messages NOT INDEXED"
            f" WHERE rowid >= ? AND {_among(channels)} ORDER BY rowid LIMIT ?"
        )
        with closing(self._connect()) as database:
            next_id, skip, limit = 0, 0, -1
            while skip < 1 << 32:
                try:
                    row = None
                    for row in database.execute(query, (next_id + skip, limit)):
                        next_id = row[0] + 1
                        yield row[1:]
                    if limit < 0 or row is None:
                        return
                    skip, limit = 0, -1
                except _ERRORS:
                    if not self._torn:
                        self.note("has damaged pages, whose messages are lost")
                    # Python reads one row ahead, so the last sound one must be asked for alone.
                    skip, limit = (0 if limit < 0 else skip + 1 + skip // 64), 1

    def _window(
        self, channels: Collection[int], start_ns: int, end_ns: int
    ) -> Iterator[tuple[int, int, bytes]]:
        query = (
            "SELECT topic_id, timestamp, data FROM messages"
            f" WHERE timestamp BETWEEN ? AND ? AND {_among(channels)} ORDER BY timestamp"
        )
        with closing(self._connect()) as database:
            try:
                yield from database.execute(query, (start_ns, end_ns))
            except _ERRORS:
                self.note("has damaged pages, whose messages are lost")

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
                topic = Topic(str(type_name), str(text), idl, encoding or "cdr")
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

    def _drop_torn_pages(self, scratch: Callable[[], Path]) -> None:
        """Read a copy that ends at the last whole page: SQLite would pad the rest with zeros."""
        with self.path.open("rb") as file:
            size, header = file.seek(0, os.SEEK_END), read_at(file, 0, 100)
            page = max(int.from_bytes(header[16:18], "big"), 1)
            page = 1 << 16 if page == 1 else page
            claimed = page * int.from_bytes(header[28:32], "big")
            # A black image also ends in a page of zeros, so that alone proves nothing.
            zeroed = not any(read_at(file, max(size - page, 0), page))
            self._torn = size < claimed or (zeroed and not self._is_sound())
            if not self._torn:
                return
            whole = intact_size(file) // page * page
        copy = scratch()
        shutil.copyfile(self.path, copy)
        os.truncate(copy, whole)
        self.path = copy
        self.note(f"was cut short at byte {whole:,} of {claimed:,}; its whole messages are kept")

    def _is_sound(self) -> bool:
        with suppress(*_ERRORS), closing(self._connect()) as database:
            return bool(database.execute("PRAGMA quick_check(1)").fetchone() == ("ok",))
        return False


def side_files(path: Path) -> list[Path]:
    beside = (Path(f"{path}{suffix}") for suffix in SIDE_FILES)
    return [file for file in beside if file.is_file() and file.stat().st_size]


def _among(channels: Collection[int]) -> str:
    numbers = ",".join(str(int(number)) for number in channels)
    return f"topic_id IN ({numbers}) AND typeof(timestamp) = 'integer' AND typeof(data) = 'blob'"
