"""Where a stop happened: on the floor, and in the image."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np

from decision_node.core.policy import Policy
from decision_node.data.bags.bag import Bag, open_bag
from decision_node.errors import InputError
from decision_node.fleet.tally import ODOMETRY_GAP_NS
from decision_node.messages.reader import Detection, InvalidMessage, compile_reader
from decision_node.recording import Odometry, Recording, Stop
from decision_node.tables.scores import is_table

PLACE_M = 2
REGION_PX = 160

_reader = lru_cache(maxsize=32)(compile_reader)


@dataclass(frozen=True, order=True)
class Cell:
    """A square of a robot's odometry frame or of a source's image, by its lowest corner."""

    owner: str
    x: int
    y: int
    size: int

    @classmethod
    def around(cls, owner: str, x: float, y: float, size: int) -> Cell | None:
        if not math.isfinite(x + y):
            return None
        return cls(owner, int(x // size) * size, int(y // size) * size, size)


def place_at(odometry: Odometry | None, robot: str, time_ns: int) -> Cell | None:
    """None where no odometry was recorded."""
    if odometry is None or not len(odometry.time_ns):
        return None
    index = max(int(np.searchsorted(odometry.time_ns, time_ns, side="right")) - 1, 0)
    if abs(time_ns - odometry.time_ns[index]) > ODOMETRY_GAP_NS:
        return None
    return Cell.around(robot, odometry.x_m[index], odometry.y_m[index], PLACE_M)


def regions_of(
    recording: Recording, policy: Policy, stops: Sequence[Stop | None], msg_path: Sequence[Path]
) -> list[Cell | None]:
    """The centre of the box that began each stop; None where there is no box."""
    if not any(stops) or is_table(recording.path):
        return [None] * len(stops)
    with open_bag(recording.path, msg_path) as bag:
        return [
            _region(_detections_behind(bag, recording, stop, policy), stop) if stop else None
            for stop in stops
        ]


def _detections_behind(
    bag: Bag, recording: Recording, stop: Stop, policy: Policy
) -> Iterator[Detection]:
    source = policy.sources.get(stop.source or "")
    if source is None:
        return
    topic = recording.topics.get(source.reading.topic, source.reading.topic)
    try:
        reader = _reader(source.reading, bag.layout(topic), bag.topics[topic].ros1)
    except InputError:  # A source of a policy that was swapped in may never have spoken.
        return
    # A verdict begins its stop up to one latency budget after the frame.
    window_ns = map(
        recording.log_time_ns, (stop.start_ns - policy.latency_budget_ns, stop.start_ns)
    )
    for _, _, data in bag.messages([topic], *window_ns):
        with suppress(InvalidMessage):
            yield from reader.detections(data)


def _region(detections: Iterator[Detection], stop: Stop) -> Cell | None:
    boxes = [(each.score, each.box) for each in detections if each.counts and each.box]
    if not boxes:
        return None
    _, (left, top, right, bottom) = max(boxes)
    return Cell.around(stop.source or "", (left + right) / 2, (top + bottom) / 2, REGION_PX)
