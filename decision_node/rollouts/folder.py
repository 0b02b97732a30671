"""Rollouts' folders: their names, the marks added to them, and the quota that deletes them."""

from __future__ import annotations

import fcntl
import json
import os
import re
import shutil
import time
import zipfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.rollouts.journal import Header

NAME_PATTERN = re.compile(r".+_(?P<started>\d{8}T\d{6}Z)_(?P<id>[0-9a-f]{8})")
LABELLED_FILE = "labelled"
"""An empty file in a rollout that holds marks or ground truth. The quota spares that rollout."""
MARKS_FILE = "marks.jsonl"
MAX_LABEL_BYTES = 32 << 20

_MARK_KEYS = ("rollout_id", "time_ns", "action", "moved")
_OWN_FILE = re.compile(r".*\.mcap|(policy|metadata)\.yaml")
_LABEL_NAME = re.compile(
    r"label|\.(csv|tsv|tab|txt|jsonl?|ndjson|parquet|pq|xls[xmb]?|f?ods|numbers)\b", re.IGNORECASE
)
_WORKBOOKS = (".xlsx", ".xlsm", ".ods")
_PACKED = (b"PAR1", b"PK\3\4", b"\xd0\xcf\x11\xe0", b"\x1f\x8b", b"(\xb5/\xfd", b"\xfd7zXZ", b"BZh")
"""How Parquet, zip, old Excel, gzip, zstd, xz and bzip2 files start. A search cannot see in."""


class SharedMark(NamedTuple):
    """A mark that bears on this rollout, but was made during another.

    The time counts from this rollout's start, and may lie outside it. A ``moved`` one is the
    reverse: it is in this rollout's journal, and the stop that it means is in another.
    """

    rollout_id: str
    time_ns: int
    action: Action
    moved: bool = False


def rollout_name(header: Header) -> str:
    robot = re.sub(r"[^A-Za-z0-9_-]", "_", header.robot_id)[:64].lstrip("-") or "robot"
    return f"{robot}_{time_in_name(header.wall_start_ns)}_{header.id[:8]}"


def time_in_name(wall_ns: int) -> str:
    return time.strftime("%Y%m%dT%H%M%SZ", time.gmtime(wall_ns // NS_PER_S))


def append_mark(folder: Path, mark: SharedMark) -> None:
    (folder / LABELLED_FILE).touch()
    values = (mark.rollout_id, mark.time_ns, mark.action.value, mark.moved)
    with (folder / MARKS_FILE).open("a", encoding="utf-8") as file:
        print(json.dumps(dict(zip(_MARK_KEYS, values, strict=True))), file=file, flush=True)
        os.fsync(file.fileno())


def decode_mark(line: bytes) -> SharedMark | None:
    """None for a damaged line, such as a power cut leaves."""
    try:
        values = {"moved": False, **json.loads(line)}
        rollout_id, time_ns, action, moved = map(values.pop, _MARK_KEYS)
        return None if values else SharedMark(rollout_id, int(time_ns), Action(action), moved)
    except (ValueError, KeyError, TypeError, OverflowError, RecursionError):
        return None


def make_room(
    parent: Path,
    allowed_bytes: int,
    spare: str | None = None,
    warn: Callable[[str], None] = lambda _: None,
) -> bool:
    """Delete the oldest unlabelled rollouts until the rest fit. False if labelled ones cannot.

    The rollout called ``spare`` and those in doubt are kept too, but never stop the recording.
    """
    entries = list(parent.iterdir())
    names = {path: name for path in entries if (name := _as_rollout(path))}
    sizes = {folder: _size_bytes(folder) for folder in names}
    excess = sum(sizes.values()) - allowed_bytes
    if excess <= 0:
        return True
    labels = _Labels()
    for path in entries:
        labels.add(path, path in names)
    undeleted_bytes = 0
    for folder, name in sorted(names.items(), key=lambda item: item[1]["started"]):
        if excess <= 0 or name["id"] in labels.ids or folder in labels.holders or _is_open(folder):
            continue
        if doubt := next((path for path, at in labels.unread if name["started"] <= at), None):
            warn(
                f"the quota keeps every rollout older than {doubt}, which it cannot search for "
                "their names; save it as CSV, or move it away"
            )
        elif folder.name != spare:
            shutil.rmtree(folder, ignore_errors=True)
            if not os.path.lexists(folder):
                excess -= sizes[folder]
                continue
            warn(f"the quota cannot delete {folder}; delete it yourself")
        undeleted_bytes += sizes[folder]
    return excess <= undeleted_bytes


class _Labels:
    """What the files among the rollouts, and one folder deeper, say should be kept."""

    def __init__(self) -> None:
        self.ids: set[str] = set()
        self.holders: set[Path] = set()
        """The folders with a label file in them."""
        self.unread: list[tuple[Path, str]] = []
        """With the time of its last change, as a file cannot name a rollout younger than that."""

    def add(self, path: Path, is_rollout: bool) -> None:
        if not is_rollout:
            self._search(os.fsencode(path.name))
        if not os.path.isdir(path):
            self._read(path)
            return
        try:
            files = [file for file in path.iterdir() if not _OWN_FILE.fullmatch(file.name)]
        except OSError:
            self.holders.add(path)
            if _LABEL_NAME.search(path.name) and not is_rollout:
                self._doubt(path)
            return
        for file in files:
            if file.name == LABELLED_FILE or self._read(file):
                self.holders.add(path)

    def _read(self, path: Path) -> bool:
        """Whether it may be a label file. ``--labels`` takes any name, so the header counts too."""
        likely = bool(_LABEL_NAME.search(path.name))
        try:
            if path.is_file():  # Not a link that leads nowhere, nor a pipe, which would block.
                with path.open("rb") as file:
                    head = file.read(1 << 16)
                if likely := likely or b"recording" in _plain(head):
                    self._search_file(path, head)
        except (OSError, zipfile.BadZipFile, zlib.error, EOFError, RuntimeError):
            if likely:
                self._doubt(path)
        return likely

    def _search_file(self, path: Path, head: bytes) -> None:
        if path.suffix.lower() in _WORKBOOKS and head.startswith(b"PK"):
            with zipfile.ZipFile(path) as book:
                if sum(part.file_size for part in book.infolist()) <= MAX_LABEL_BYTES:
                    for part in book.infolist():
                        self._search(book.read(part))
                    return
        elif not head.startswith(_PACKED) and path.stat().st_size <= MAX_LABEL_BYTES:
            self._search(path.read_bytes())
            return
        self._doubt(path)

    def _search(self, content: bytes) -> None:
        self.ids.update(map(bytes.decode, re.findall(rb"z_([0-9a-f]{8})", _plain(content))))

    def _doubt(self, path: Path) -> None:
        with suppress(OSError):  # It has gone, and names nothing.
            about = path.stat()
            self.unread.append((path, time_in_name(max(about.st_mtime_ns, about.st_ctime_ns))))


def _plain(content: bytes) -> bytes:
    """Without its zeros, ASCII is the same in UTF-8, UTF-16, UTF-32 and every code page."""
    return content.replace(b"\0", b"").lower()


def _as_rollout(path: Path) -> re.Match[str] | None:
    is_folder = os.path.isdir(path) and not os.path.islink(path)
    return NAME_PATTERN.fullmatch(path.name) if is_folder else None


def _size_bytes(folder: Path) -> int:
    size = 0
    with suppress(OSError):  # Another node's quota may get there first.
        for file in folder.iterdir():
            with suppress(OSError):
                size += file.lstat().st_size
    return size


def _is_open(folder: Path) -> bool:
    """Also when that cannot be told."""
    try:
        for path in filter(os.path.isfile, folder.glob("*.mcap")):
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, FileNotFoundError)
    return False
