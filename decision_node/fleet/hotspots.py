"""Where a stop happened: on the floor, and in the image."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from decision_node.core.policy import Policy
from decision_node.fleet.tally import ODOMETRY_GAP_NS
from decision_node.messages.reader import without_zone
from decision_node.recording import Odometry, Recording, Stop
from decision_node.scene.scene import Scene

PLACE_M = 2
REGION_PX = 160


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


def regions_of(recording: Recording, policy: Policy, stops: Sequence[Stop]) -> dict[Stop, Cell]:
    """The centre of the box that began each stop, where there is one."""
    regions = {}
    for name, source in policy.sources.items():
        if not (found := recording.detections.get(without_zone(source.reading))):
            continue
        order, scene = np.argsort(found.logged_ns, kind="stable"), Scene(source.reading.zone)
        logged_ns = found.logged_ns[order]
        for stop in (stop for stop in stops if stop.source == name):
            # A verdict begins its stop up to one latency budget after the frame.
            window_ns = stop.start_ns - policy.latency_budget_ns, stop.start_ns + 1
            messages = order[slice(*np.searchsorted(logged_ns, window_ns))]
            seen = (each for index in messages for each in found.of_message(index))
            if boxes := [
                (each.score, each.box) for each in seen if each.box and scene.counts(each)
            ]:
                _, (left, top, right, bottom) = max(boxes)
                if cell := Cell.around(name, (left + right) / 2, (top + bottom) / 2, REGION_PX):
                    regions[stop] = cell
    return regions
