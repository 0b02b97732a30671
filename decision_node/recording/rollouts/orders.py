"""What the node and its recorder process tell each other."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from decision_node.recording.rollouts.journal import Entry, Header


@dataclass(frozen=True)
class Storage:
    folder: Path
    rotate_bytes: int
    quota_bytes: int


class Declare(NamedTuple):
    """A topic. The messages of a ``clipped`` one are kept only around moments of interest."""

    topic: str
    type: str
    definition: str
    clipped: bool = False


class Begin(NamedTuple):
    """Close the rollout and start another."""

    header: Header
    topics: tuple[Declare, ...]


class Message(NamedTuple):
    topic: str
    ros_ns: int
    data: bytes


class Step(NamedTuple):
    """A journal entry; a frame names the topic whose latest message it was read from."""

    entry: Entry
    topic: str | None


Order = Declare | Begin | Message | Step


class Status(NamedTuple):
    """The answer to each batch of orders."""

    rollout_id: str | None = None
    rollout_bytes: int = 0
    total_bytes: int = 0
    lost_entries: int = 0
    problem: str | None = None
