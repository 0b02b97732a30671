"""A rollout's folder: its name, and the files in it that come from marks."""

from __future__ import annotations

import json
import os
import re
import time
from pathlib import Path
from typing import NamedTuple

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.recording.rollouts.journal import Header

NAME_PATTERN = re.compile(r".+_(?P<started>\d{8}T\d{6}Z)_(?P<id>[0-9a-f]{8})")
LABELLED_FILE = "labelled"
"""An empty file in a rollout that holds marks or ground truth. The quota spares that rollout."""
MARKS_FILE = "marks.jsonl"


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
    with (folder / MARKS_FILE).open("a", encoding="utf-8") as file:
        print(json.dumps(mark._asdict()), file=file, flush=True)
        os.fsync(file.fileno())


def decode_mark(line: bytes) -> SharedMark | None:
    """None for a damaged line, such as a power cut leaves."""
    try:
        mark = SharedMark(**json.loads(line))
        return mark._replace(time_ns=int(mark.time_ns), action=Action(mark.action))
    except (ValueError, TypeError, OverflowError, RecursionError):
        return None
