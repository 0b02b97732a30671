"""Keeping a rollout folder under its quota without ever deleting labelled data."""

from __future__ import annotations

import fcntl
import shutil
from contextlib import suppress
from pathlib import Path

from decision_node.recording.rollouts.writer import LABELLED_FILE, NAME_PATTERN


def make_room(parent: Path, allowed_bytes: int) -> bool:
    """Delete the oldest unlabelled rollouts until the rest fit. False if they cannot."""
    rollouts = [
        folder
        for folder in parent.iterdir()
        if NAME_PATTERN.fullmatch(folder.name) and folder.is_dir() and not folder.is_symlink()
    ]
    sizes = {folder: _size_bytes(folder) for folder in rollouts}
    excess = sum(sizes.values()) - allowed_bytes
    if excess <= 0:
        return True
    labels = b"".join(table.read_bytes() for table in parent.glob("*.csv"))
    for folder in sorted(rollouts, key=lambda folder: folder.name.split("_")[-2]):
        if excess > 0 and not _is_labelled(folder, labels) and not _is_open(folder):
            shutil.rmtree(folder)
            excess -= sizes[folder]
    return excess <= 0


def _size_bytes(folder: Path) -> int:
    with suppress(FileNotFoundError):  # Another node's quota got there first.
        return sum(file.stat().st_size for file in folder.iterdir())
    return 0


def _is_labelled(folder: Path, labels: bytes) -> bool:
    return (
        (folder / LABELLED_FILE).exists()
        or folder.name.encode() in labels
        or any(folder.parent.glob(f"{folder.name}.*"))
        or any(folder.glob("*.csv"))
    )


def _is_open(folder: Path) -> bool:
    for path in folder.glob("*.mcap"):
        with path.open("rb") as file:
            try:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError:
                return True
    return False
