"""rosbag2's sqlite3 files, read without touching them or their folder."""

from __future__ import annotations

import os
import shutil
import sqlite3
from collections.abc import Callable, Collection, Iterator
from contextlib import closing, suppress
from pathlib import Path

from decision_node.data.bags.sqlite_pages import Pages
from decision_node.data.bags.storage import (
    ALL_TIME_NS,
    BagTopic,
    Damage,
    Message,
    Storage,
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
            for row in Pages(file).rows(names, last_id) if names else ():
                if start_ns <= row.log_ns <= end_ns:
                    yield names[row.channel], row.log_ns, row.data

    def _connect(self) -> sqlite3.Connection:
        # Merely read-only, SQLite would still create -shm and -wal files beside the recording.
        uri = f"{self.path.absolute().as_uri()}?immutable=1"
        database = sqlite3.connect(uri, uri=True, check_same_thread=False)
        database.execute("PRAGMA writable_schema=ON")  # Accepts a file shorter than it claims.
        return database

    def _select(
        self, channels: Collection[int], start_ns: int, end_ns: int
    ) -> Iterator[tuple[int, int, int, bytes]]:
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
            pages, size = Pages(file), file.seek(0, os.SEEK_END)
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
