"""Extractions kept on disk, by the recording's content and the way it was read, less zones.

Label files are merged in afterwards, so they are never cached. Nothing here can fail a command:
whatever cannot be read or written is a miss. Keys name the code, so entries need no version.
"""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
import time
import zlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action, Lens
from decision_node.core.policy import Liveness, Policy, Reading, Scale, Zone
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.bags.files import contents_of, name_of
from decision_node.data.bags.sqlite_file import side_files
from decision_node.data.extraction import Extraction, own_policy
from decision_node.data.request import Request, SourceRequest
from decision_node.data.surroundings import Poses, RobotRequest, Surroundings
from decision_node.errors import InputError
from decision_node.files import sha256_of, write_atomically
from decision_node.messages.checks import Axes, Habits, Suspicion
from decision_node.messages.definitions import definition_files
from decision_node.policy_file import from_document, to_document
from decision_node.recording import (
    Clock,
    Commands,
    Frames,
    Labels,
    Odometry,
    Rechecks,
    Recording,
    Rollout,
    Stop,
)
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import ObjectClass
from decision_node.scene.locator import CameraInfo

MAX_BYTES = 20 << 30
"""About 180 hours at 30 Hz with 20 detections a frame."""
_CLASSES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind
    for kind in (
        *(Extraction, Recording, Frames, Labels, Odometry, Rollout, Stop, Clock),
        *(Detections, ObjectClass, Habits, Reading, Liveness, Zone),
        *(Rechecks, Commands, Surroundings, Poses, CameraInfo, Lens),
        *(Action, Axes, Cause, Scale, Suspicion, Path),
    )
}


def cache_root() -> Path:
    home = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    root = os.environ.get("DECISION_NODE_CACHE") or os.path.join(home, "decision_node")
    return Path(os.path.expanduser(root)).absolute()


def _folder() -> Path:
    return cache_root() / "recordings"


def digest_of(recording: Path) -> str:
    """Names a recording's messages, whatever its files are called."""
    files = [part for file in contents_of(recording).files for part in (file, *side_files(file))]
    return _hash(*(sha256_of(file) for file in files if file.is_file()))


class FileState(NamedTuple):
    name: str
    inode: int
    size: int
    modified_ns: int
    changed_ns: int


def state_of(recording: Path) -> list[FileState]:
    files = sorted(recording.iterdir()) if recording.is_dir() else [recording]
    found = [(f.name, f.stat()) for f in (*files, *side_files(recording)) if f.is_file()]
    return [FileState(n, s.st_ino, s.st_size, s.st_mtime_ns, s.st_ctime_ns) for n, s in found]


def fingerprint_of(recording: Path) -> str | None:
    """Changes whenever the files do, without reading them; None if that cannot be relied on."""
    try:
        state = state_of(recording)
    except OSError:
        return None
    for file in state:
        # A second change within one tick of the file system's clock would leave the same times.
        tick_ns = 20 * NS_PER_MS if file.changed_ns % (10 * NS_PER_MS) else 2 * NS_PER_S
        if time.time_ns() - file.changed_ns < tick_ns:
            return None
    return _hash(os.path.abspath(recording), state)


@dataclass(frozen=True)
class Cache:
    """The entries for one request. Links lead from fingerprints to them, to spare the hashing."""

    folder: Path
    settings: str
    asked: tuple[tuple[SourceRequest, ...] | None, RobotRequest | None]

    @classmethod
    def open(cls, request: Request) -> Cache:
        definitions = [
            (file.parts[-3:], sha256_of(file))
            for folder in request.msg_path
            for file in definition_files(folder)
            if os.access(file, os.R_OK)
        ]
        # Types that a bag does not define come from the ROS installation.
        installed = os.environ.get("AMENT_PREFIX_PATH")
        settings = _hash(_code(), request.label_topic, definitions, installed)
        return cls(_folder(), settings, (request.sources, request.robot))

    def key(self, recording: Path, digest: str) -> str:
        """Notes name files and compare with the metadata, so those are part of the content."""
        contents = contents_of(recording)
        names = [file.name for file in contents.files]
        return _hash(self.settings, self.asked, digest, names, contents.counts, contents.notes)

    def linked_key(self, fingerprint: str) -> str | None:
        with suppress(OSError, ValueError):
            key = bytes.fromhex(self._link(fingerprint).read_text("ascii")).hex()
            with suppress(OSError):  # Marks it as used, unless the cache is read-only.
                os.utime(self.folder / key)
            return key if (self.folder / key).is_file() else None
        return None

    def key_of_scores(self, recording: Recording, scored_by: object) -> str:
        """For what is made from an extraction, which is kept and dropped as extractions are."""
        return _hash(self.key(recording.path, recording.digest), scored_by)

    def get(self, key: str) -> Any:
        """None for a miss."""
        with suppress(OSError), (self.folder / key).open("rb") as file:
            try:
                return decode(file)
            except ValueError:
                (self.folder / key).unlink()  # Or ``put`` would leave it as it is.
        return None

    def put(self, key: str, value: object, room: Room) -> bool:
        """Whether the entry is there now."""
        with suppress(OSError, InputError):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not (self.folder / key).exists():
                pieces = encode(value)
                if not room.take(sum(piece.nbytes for piece in pieces)):
                    return False
                write_atomically(self.folder / key, *pieces)
            return True
        return False

    def load(self, key: str, recording: Path) -> Extraction | None:
        found: Extraction | None = self.get(key)
        if found is None:
            return None
        here = replace(found.recording, name=name_of(recording), path=recording)
        return replace(found, recording=here)

    def store(self, key: str, found: Extraction, fingerprint: str | None, room: Room) -> None:
        if not self.put(key, found, room):
            return
        with suppress(OSError):
            if fingerprint:
                self._link(fingerprint).write_text(key)
            if fingerprint and found.as_if_asked:
                own = own_policy(found.recording)
                asked = SourceRequest.all_of(own), RobotRequest.of(own)
                replace(self, asked=asked)._link(fingerprint).write_text(key)

    def _link(self, fingerprint: str) -> Path:
        return self.folder / f"{_hash(self.settings, self.asked, fingerprint)}.link"


class Room:
    """Keeps the cache under ``MAX_BYTES``, by deleting the entries that were used longest ago.

    It spares what this command uses, or DATA that is larger would push all of itself out.
    """

    def __init__(self) -> None:
        # A file's time may lag by a tick of its file system's clock.
        self._since_s, self._taken_bytes = time.time() - 2, 0

    @cached_property
    def _entries(self) -> list[tuple[float, int, Path]]:
        found = [(f.stat(), f) for f in _folder().iterdir() if f.suffix != ".link"]
        self._taken_bytes = sum(state.st_size for state, _ in found)
        return sorted(((s.st_mtime, s.st_size, f) for s, f in found), reverse=True)

    def take(self, size: int) -> bool:
        entries = self._entries
        while self._taken_bytes + size > MAX_BYTES:
            if not entries or entries[-1][0] >= self._since_s:
                return False
            _, freed, file = entries.pop()
            file.unlink(missing_ok=True)
            self._taken_bytes -= freed
        self._taken_bytes += size
        return True


@cache
def _code() -> str:
    """Names the code that extracts. Robots build from git, where it changes within a version."""
    package = Path(__file__).parents[1]
    files = [package / "recording.py"] + [
        file
        for part in ("core", "scene", "messages", "rollouts", "data")
        for file in sorted((package / part).rglob("*"))
        if file.suffix in (".py", ".yaml", ".msg")
    ]
    return _hash(*map(sha256_of, files))


def _hash(*values: object) -> str:
    return hashlib.sha256(ascii(values).encode()).hexdigest()


def encode(value: object) -> list[memoryview]:
    """A line of JSON, then the arrays, each under a checksum. In pieces, to copy none of them."""
    arrays: list[memoryview] = []
    text = json.dumps(_plain(value, arrays), separators=(",", ":")).encode() + b"\n"
    return [memoryview(zlib.crc32(text).to_bytes(4, "little") + text), *arrays]


def decode(file: BinaryIO) -> Any:
    """Raises ``ValueError`` for anything but a sound entry."""
    checksum, text = int.from_bytes(file.read(4), "little"), file.readline()
    _check(text, checksum)
    return json.loads(text, object_hook=lambda tagged: _rebuild(tagged, file))


def _plain(value: Any, arrays: list[memoryview]) -> Any:
    """JSON data in which every object is ``{kind: content}``."""
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value).data)
        return {"array": [len(value), value.dtype.str, zlib.crc32(arrays[-1])]}
    if isinstance(value, Policy):
        return {"policy": json.dumps(to_document(value))}
    if isinstance(value, Enum):
        return {type(value).__name__: [value.value]}
    if isinstance(value, Path):
        return {"Path": [value.name]}
    if isinstance(value, dict):
        return {"dict": [_plain(item, arrays) for item in value.items()]}
    if dataclasses.is_dataclass(value) or isinstance(value, tuple):
        items = value if isinstance(value, tuple) else vars(value).values()
        return {type(value).__name__: [_plain(item, arrays) for item in items]}
    return value


def _rebuild(tagged: dict[str, Any], file: BinaryIO) -> Any:
    [(kind, content)] = tagged.items()
    if kind == "array":
        values = np.empty(content[0], content[1])
        file.readinto(values.data)  # type: ignore[attr-defined]
        _check(values.data, content[2])
        return values
    if kind in _CLASSES:
        return _CLASSES[kind](*content)
    return _VALUES[kind](content)


def _check(data: bytes | memoryview, checksum: int) -> None:
    if zlib.crc32(data) != checksum:
        raise ValueError("the entry is damaged")


@lru_cache(maxsize=64)  # A fleet shares a few policies, and checking one takes milliseconds.
def _policy(text: str) -> Policy:
    return from_document(json.loads(text), "the cache")


_VALUES: dict[str, Callable[[Any], Any]] = {"policy": _policy, "tuple": tuple, "dict": dict}
