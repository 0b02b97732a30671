"""Event recall by source, robot and tag, because a good whole can hide a bad part."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from decision_node.recording import Flags, Recording
from decision_node.stats.events import Events

UNNAMED = "(not named)"


@dataclass(frozen=True)
class GroupRecall:
    by: str
    """``source``, ``robot`` or ``tag``."""
    name: str
    count: int
    caught: int

    @property
    def recall(self) -> float:
        return self.caught / self.count

    def summary(self) -> dict[str, Any]:
        """The figures as ``--json`` prints them."""
        return {**asdict(self), "recall": self.recall}


def recall_by_group(
    recordings: Sequence[Recording], events: Events, caught: Flags
) -> list[GroupRecall]:
    """Plain counts of the events that are a fair sample. A group with none is left out."""
    counted, caught = events.counted, caught & events.counted
    groups = [
        GroupRecall("source", name, int((own & counted).sum()), int((own & caught).sum()))
        for name, own in _sources(events)
    ]
    members = defaultdict(list)
    for index, recording in enumerate(recordings):
        if recording.rollout:
            members["robot", recording.rollout.robot_id].append(index)
        for key, value in recording.tags.items():
            members["tag", f"{key}={value}"].append(index)
    counts, catches = (
        np.bincount(events.recording[kept], minlength=len(recordings)) for kept in (counted, caught)
    )
    groups += [
        GroupRecall(by, name, int(counts[own].sum()), int(catches[own].sum()))
        for (by, name), own in sorted(members.items())
    ]
    return [group for group in groups if group.count]


def _sources(events: Events) -> Iterator[tuple[str, Flags]]:
    yield from events.of_source.items()
    if events.of_source:
        yield UNNAMED, ~np.any(list(events.of_source.values()), axis=0)
