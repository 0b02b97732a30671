"""How the robot was moving when each event began, and how long it moved that way in all."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from decision_node.core.inputs import Twist
from decision_node.core.units import NS_PER_S
from decision_node.recording import Floats, Ints, Recording
from decision_node.replay.dataset import ReplayFigures
from decision_node.review.travel import asked_twist, present_twist
from decision_node.stats.coverage import MOVING_M_S
from decision_node.stats.recall_groups import UNNAMED, GroupRecall

MANOEUVRES = (
    "standing",
    "driving ahead",
    "turning",
    "turning on the spot",
    "reversing",
    "sideways",
)
NO_ODOMETRY = "unknown"
_TURNING_RAD_S = 0.2
"""Less is a correction of the course, which every planner makes all the time."""
_BAND_MPS, _MOST_BANDS = 0.5, 12
_SAMPLE_NS = NS_PER_S // 2
_GLITCH_SHARE = 0.001
"""The top speed leaves out this share of the odometry, because a wheel may spin."""


@dataclass(frozen=True)
class Condition:
    name: str
    count: int
    caught: int
    seconds: float | None = None
    """How long the recordings spent in it, where that is known."""


@dataclass(frozen=True)
class Conditions:
    """The events that are a fair sample. A condition with none is kept, to show the gap."""

    cameras: Sequence[Condition]
    manoeuvres: Sequence[Condition]
    speeds: Sequence[Condition]
    robots: Sequence[Condition]
    tags: Sequence[Condition]
    top_speed_mps: float | None


def conditions_of(
    recordings: Sequence[Recording], sources: Sequence[str], figures: ReplayFigures | None
) -> Conditions:
    groups = figures.groups if figures else ()
    starts = _starts(recordings, figures) if figures else []
    cameras = _by(groups, "source", sources)
    if not any(each.count for each in cameras):  # No label names a source.
        every = Condition(UNNAMED, len(starts), sum(caught for *_, caught in starts))
        cameras = [*cameras, every] if sources[1:] else [replace(every, name=sources[0])]
    robots = _by(groups, "robot", [each.rollout.robot_id for each in recordings if each.rollout])
    tags = _by(groups, "tag", [f"{k}={v}" for each in recordings for k, v in each.tags.items()])

    driven = np.concatenate([np.empty((0, 3)), *map(_sampled, recordings)])
    if not len(driven):
        return Conditions(cameras, (), (), robots, tags, None)
    speeds_mps = np.hypot(driven[:, 0], driven[:, 1])
    top_mps = float(np.quantile(speeds_mps, 1 - _GLITCH_SHARE))
    bands = _Bands(top_mps)
    by_manoeuvre = [(_manoeuvre(asked or present), caught) for asked, present, caught in starts]
    by_speed = [(bands.name(present), caught) for _, present, caught in starts]
    twists = [Twist(*row) for row in driven.tolist()]
    return Conditions(
        cameras,
        _tally(MANOEUVRES, by_manoeuvre, Counter(map(_manoeuvre, twists))),
        _tally(bands.names, by_speed, Counter(map(bands.name, twists))),
        robots,
        tags,
        top_mps,
    )


def _starts(
    recordings: Sequence[Recording], figures: ReplayFigures
) -> list[tuple[Twist | None, Twist | None, bool]]:
    """For each event: the command if it asked for motion, the odometry, and the outcome."""
    starts = []
    for event in np.flatnonzero(figures.outcomes.counted).tolist():
        index, start_ns, _ = figures.place_of(event)
        asked, present = (of(recordings[index], start_ns) for of in (asked_twist, present_twist))
        moves = _manoeuvre(asked) not in (NO_ODOMETRY, "standing")
        starts.append((asked if moves else None, present, bool(figures.outcomes.caught[event])))
    return starts


def _by(groups: Sequence[GroupRecall], by: str, names: Sequence[str]) -> list[Condition]:
    found = {g.name: Condition(g.name, g.count, g.caught) for g in groups if g.by == by}
    return list(({name: Condition(name, 0, 0) for name in names} | found).values())


def _tally(
    names: Sequence[str], events: Sequence[tuple[str, bool]], samples: Counter[str]
) -> list[Condition]:
    count = Counter(name for name, _ in events)
    caught = Counter(name for name, was_caught in events if was_caught)
    rows = [Condition(n, count[n], caught[n], samples[n] * _SAMPLE_NS / NS_PER_S) for n in names]
    unknown = Condition(NO_ODOMETRY, count[NO_ODOMETRY], caught[NO_ODOMETRY])
    return [*rows, unknown] if unknown.count else rows


def _sampled(recording: Recording) -> Floats:
    """Rows of ahead, sideways and turn: one for each half second that has odometry."""
    if not (found := recording.odometry):
        return np.empty((0, 3))
    first: Ints = np.unique(found.time_ns // _SAMPLE_NS, return_index=True)[1]
    rows = np.column_stack([found.ahead_m_s, found.sideways_m_s, found.turn_rad_s])[first]
    finite: Floats = rows[np.isfinite(rows).all(axis=1)]
    return finite


def _manoeuvre(twist: Twist | None) -> str:
    if twist is None or not math.isfinite(sum(twist)):
        return NO_ODOMETRY
    turns = abs(twist.yaw_rps) >= _TURNING_RAD_S
    if math.hypot(twist.x_mps, twist.y_mps) < MOVING_M_S:
        return "turning on the spot" if turns else "standing"
    if abs(twist.y_mps) > abs(twist.x_mps):
        return "sideways"
    if twist.x_mps < 0:
        return "reversing"
    return "turning" if turns else "driving ahead"


class _Bands:
    """Of speed. A robot that cruises at a band's edge, give or take its noise, stays below it."""

    def __init__(self, top_mps: float) -> None:
        self._width_mps = _BAND_MPS * max(math.ceil(top_mps / _BAND_MPS / _MOST_BANDS), 1)
        edges = [self._width_mps * n for n in range(self._index(top_mps) + 1)]
        self.names = [
            "standing",
            *(f"{a:g} to {b:g} m/s" for a, b in pairwise(edges)),
        ]

    def name(self, twist: Twist | None) -> str:
        if twist is None or not math.isfinite(speed_mps := math.hypot(twist.x_mps, twist.y_mps)):
            return NO_ODOMETRY
        return self.names[min(self._index(speed_mps), len(self.names) - 1)]

    def _index(self, speed_mps: float) -> int:
        return math.ceil((speed_mps - MOVING_M_S) / self._width_mps)
