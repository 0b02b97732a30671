"""Reading any bag: sqlite3, MCAP or ROS 1; split, compressed, or cut short. Never writing one."""

from __future__ import annotations

import tempfile
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from pathlib import Path

from decision_node.core.units import NS_PER_S
from decision_node.data.bags import mcap_file, ros1_file, sqlite_file
from decision_node.data.bags.files import contents_of, find_recordings, name_of
from decision_node.data.bags.storage import (
    ALL_TIME_NS,
    SPARE_BYTES,
    ZSTD_MAGIC,
    BagTopic,
    Damage,
    Message,
    Storage,
    TooLarge,
    decompress,
    unpack_file,
    unpacked_pieces,
)
from decision_node.errors import InputError, suggest
from decision_node.messages.definitions import definition_of
from decision_node.messages.layout import Layout, full_name, layout_from_definition

__all__ = ["Bag", "BagTopic", "find_recordings", "open_bag"]

MAX_SEAM_NS = 10 * NS_PER_S
"""A recorder that splits a bag goes on in the next file at once."""


@contextmanager
def open_bag(path: Path, msg_path: Sequence[Path] = ()) -> Iterator[Bag]:
    """One recording. ``msg_path`` is searched for the types that it does not define."""
    found = find_recordings([path])
    if len(found) > 1:
        raise InputError(f"{path} holds {len(found)} recordings; name one, such as {found[0]}")
    with ExitStack() as cleanup:
        yield Bag(found[0], msg_path, cleanup)


class Bag:
    """``topics`` gives each topic's type. ``notes`` says what was lost, and grows with reading."""

    def __init__(self, path: Path, msg_path: Sequence[Path], cleanup: ExitStack) -> None:
        self.path = path
        self.name = name_of(path)
        self.notes: list[str] = []
        self._msg_path = msg_path
        self._cleanup = cleanup
        self._spare_bytes = SPARE_BYTES
        with self._reading():
            contents = contents_of(path)
            for note in contents.notes:
                self._note(note)
            self._storages = self._open_all(contents.files)
        self.topics: dict[str, BagTopic] = {}
        self._mixed: set[str] = set()
        for name, topic in (each for one in self._storages for each in one.channels.values()):
            topic = replace(topic, type=full_name(topic.type))
            if self.topics.setdefault(name, topic).type != topic.type:
                self._mixed.add(name)
        if self.notes and not self.topics:
            raise InputError(f"{self.notes[0]}; nothing else in it can be read, so copy it again")
        indexed = sum((storage.counts for storage in self._storages), Counter[str]())
        self._by_names_alone = not contents.counts
        self._promised = indexed | Counter(contents.counts)

    @cached_property
    def span_ns(self) -> tuple[int, int]:
        """The log times of the first and the last message; zeros for an empty recording."""
        spans = [span for storage in self._storages if (span := storage.span_ns())] or [(0, 0)]
        ends_ns = [end_ns for span in spans for end_ns in span]
        if not all(isinstance(ns, int) and abs(ns) < ALL_TIME_NS[1] for ns in ends_ns):
            raise InputError(f"{self.path} is damaged: it has impossible log times; copy it again")
        for (_, last_ns), (first_ns, _) in pairwise(spans if self._by_names_alone else ()):
            if (apart_ns := abs(first_ns - last_ns)) > MAX_SEAM_NS:
                self._note(
                    f"its files were read as parts of one bag, but two are "
                    f"{apart_ns / NS_PER_S:,.0f} s apart; name each file if they are separate runs"
                )
        return min(ends_ns), max(ends_ns)

    def layout(self, topic: str) -> Layout:
        """From the embedded definition, else from ``msg_path``, ROS or the bundled types."""
        if topic not in self.topics:
            raise InputError(f"{self.path} has no topic {topic}; {suggest(topic, self.topics)}")
        about = self.topics[topic]
        where = f"{self.path}: {topic}"
        if about.encoding not in ("cdr", "ros1"):
            raise InputError(f"{where} is encoded as {about.encoding!r}; record it as ROS messages")
        if topic in self._mixed:
            raise InputError(f"{where} holds more than one type; record each on its own topic")
        if about.definition:
            with suppress(InputError):  # Recorders also embed incomplete definitions.
                return layout_from_definition(about.type, about.definition, about.idl)
        try:
            return layout_from_definition(about.type, definition_of(about.type, self._msg_path))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error

    def messages(
        self, topics: Collection[str], start_ns: int | None = None, end_ns: int | None = None
    ) -> Iterator[Message]:
        """Topic, log time and bytes, in the order recorded. Both ends of a window are inside."""
        window_ns = (
            ALL_TIME_NS[0] if start_ns is None else int(start_ns),
            ALL_TIME_NS[1] if end_ns is None else int(end_ns),
        )
        counts = dict.fromkeys(topics, 0)
        with self._reading():
            for storage in self._storages:
                for topic, log_ns, data in storage.messages(counts, *window_ns):
                    # Compression by message. No CDR header starts with these bytes.
                    if data.startswith(ZSTD_MAGIC) and not self.topics[topic].ros1:
                        data = decompress("zstd", data)
                    counts[topic] += 1
                    yield topic, log_ns, data
        if window_ns == ALL_TIME_NS:
            for topic, count in counts.items():
                if count < (promised := self._promised[topic]):
                    self._note(f"{topic} has {count:,} of the {promised:,} messages it should have")

    def _note(self, words: str) -> None:
        if (note := f"{self.path}: {words}") not in self.notes:
            self.notes.append(note)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(
                f"cannot read {error.filename or self.path}: {error.strerror}"
            ) from error
        except TooLarge as error:
            raise InputError(f"{self.path}: {error}") from error
        except MemoryError as error:
            raise InputError(
                f"{self.path} has a chunk or message too large for the memory left; free some"
            ) from error
        except Damage as error:
            raise InputError(f"{self.path} holds a message over 1 GB; copy it again") from error

    def _open_all(self, files: Sequence[Path]) -> list[Storage]:
        storages, problems = [], []
        for file in files:
            try:
                storages.append(self._open(file))
            except Damage as error:
                problems.append(f"{file.name} cannot be read ({error})")
        if not storages:
            problem = problems[0] if problems else "it has no .mcap, .db3 or .bag file"
            raise InputError(
                f"{self.path} is not a readable recording: {problem}; name a bag, or copy it again"
            )
        for problem in problems:
            self._note(f"{problem}, so its messages are lost")
        return storages

    def _open(self, file: Path) -> Storage:
        """Open a file by what its first bytes say it is."""
        name = file.name

        def note(words: str) -> None:
            self._note(f"{name} {words}")

        if not file.is_file():
            raise Damage("it is not a regular file")
        with file.open("rb") as stream:
            magic = stream.read(16)
            if packed := magic.startswith(ZSTD_MAGIC):
                stream.seek(0)
                magic = next(unpacked_pieces("zstd", stream), b"")[:16]
        if not magic.startswith((mcap_file.MAGIC, sqlite_file.MAGIC, ros1_file.MAGIC)):
            raise Damage("it is not MCAP, sqlite3 or a ROS 1 bag" if any(magic) else "it is empty")
        if packed:
            plain = self._scratch()
            self._spare_bytes = unpack_file(file, plain, self._spare_bytes)
            file = plain
        if magic.startswith(mcap_file.MAGIC):
            return mcap_file.McapStorage(file, note)
        if magic.startswith(sqlite_file.MAGIC):
            return sqlite_file.SqliteStorage(file, note, self._scratch)
        return ros1_file.Ros1Storage(file, note)

    def _scratch(self) -> Path:
        """A path for a working copy, removed when the bag is closed."""
        folder = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="decision_node_"))
        return Path(folder) / "copy"
