"""The orders that the node sends to its recorder process, and the status that comes back."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from decision_node.rollouts.folder import SharedMark
from decision_node.rollouts.journal import Entry, Header


@dataclass(frozen=True)
class DiskLimits:
    folder: Path
    rotate_bytes: int
    quota_bytes: int


class Declare(NamedTuple):
    """A topic. The messages of a ``clipped`` one are kept only around moments of interest."""

    topic: str
    type: str
    definition: str
    clipped: bool = False
    qos: str = ""
    """What its publishers offer, as rosbag2 writes it; empty while none has been seen."""


class Message(NamedTuple):
    topic: str
    ros_ns: int
    data: bytes


class Begin(NamedTuple):
    """Close the rollout and start another."""

    header: Header
    topics: tuple[Declare, ...]
    latched: tuple[Message, ...] = ()
    jump_ns: int = 0
    """How far time has jumped since the last rollout."""
    spare: str | None = None
    """The name of a rollout that a mark may yet label."""


class AddEntry(NamedTuple):
    """A journal entry; a frame names the topic whose latest message it was read from."""

    entry: Entry
    topic: str | None


class AddMark(NamedTuple):
    """Add a mark to the rollout of this name, which may be closed."""

    rollout: str
    mark: SharedMark


Order = Declare | Begin | Message | AddEntry | AddMark


class RecorderStatus(NamedTuple):
    """The answer to each batch of orders."""

    rollout_id: str | None = None
    rollout_bytes: int = 0
    """Without the latched messages, which the next rollout would only repeat."""
    total_bytes: int = 0
    lost_entries: int = 0
    problem: str | None = None
    cut_images: Mapping[str, int] = {}
    """By topic, those that clips lack because memory could not hold them."""
    warnings: tuple[str, ...] = ()
