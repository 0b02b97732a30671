"""How soon and how hard the robot braked, and what room that leaves at each speed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.recording import Floats, Odometry, Recording, Stop
from decision_node.replay.dataset import DatasetReplay
from decision_node.scene.motion import STANDSTILL_MPS

_UNDER_WAY_MPS = 0.3
_LEAST_DROP_MPS, _LEAST_DROP_SHARE = 0.05, 0.1
"""A smaller fall in speed may be the odometry's noise."""
_LEAST_BRAKED_MPS = 0.15
_LONG_ENOUGH_S = 0.5
"""A robot that keeps its speed for so long a stop has not obeyed it."""
_USUAL_TOP_MPS = 2.0
_STEPS_MPS, _MOST_ROWS = (0.1, 0.25, 0.5, 1.0, 2.0, 5.0), 8


@dataclass(frozen=True)
class Given:
    """What the user says of a robot whose zone is fixed."""

    braking_mps2: float | None = None
    reaction_s: float | None = None
    reach_m: float | None = None


@dataclass(frozen=True)
class Brakes:
    """From the odometry, in the stops that this policy really made while the robot moved."""

    delays_s: Sequence[float]
    """From the decision until the speed began to fall."""
    brakings_mps2: Sequence[float]
    ignored: int
    """Stops in which the speed never fell."""


class Margin(NamedTuple):
    speed_mps: float
    stopping_m: float | None
    reach_m: float | None
    left_m: float | None
    worst_left_m: float | None
    """With the slowest reaction and the weakest braking, be they assumed or measured."""


@dataclass(frozen=True)
class Stopping:
    decisions_s: Floats
    """From each event's start to its first decision to stop, however late."""
    never: int
    """Events with no such decision."""
    brakes: Brakes
    reaction_s: float
    reaction_is_stated: bool
    """Otherwise it is the deadline, with the brakes' longest measured delay."""
    braking_mps2: float | None
    braking_is_stated: bool
    """Otherwise it is the weakest that was measured."""

    @property
    def reactions_s(self) -> Floats:
        """From entering to braking. Each takes the brakes' longest delay, where any is known."""
        return self.decisions_s + max(self.brakes.delays_s, default=0.0)

    @property
    def too_slow(self) -> int:
        return int((self.reactions_s.round(3) > self.reaction_s).sum())

    def margins(
        self, policy: Policy, reach_m: float | None, top_mps: float | None
    ) -> Iterator[Margin]:
        """Straight ahead, at someone who stands at the zone's far edge."""
        slowest_s = float(self.reactions_s.max(initial=self.reaction_s))
        for speed_mps in _speeds(top_mps):
            if self.braking_mps2 is None:
                yield Margin(speed_mps, None, reach_m, None, None)
                continue
            stopping_m = _stopping_m(speed_mps, self.reaction_s, self.braking_mps2)
            weakest_mps2 = min([self.braking_mps2, *self.brakes.brakings_mps2])
            worst_m = _stopping_m(speed_mps, slowest_s, weakest_mps2)
            if policy.follows_robot and policy.robot:
                reach_m = stopping_m + policy.robot.margin_m
            if reach_m is None:
                yield Margin(speed_mps, stopping_m, None, None, None)
            else:
                worst_left_m = reach_m - worst_m if len(self.decisions_s) else None
                yield Margin(speed_mps, stopping_m, reach_m, reach_m - stopping_m, worst_left_m)


def stopping_of(run: DatasetReplay, deadline_s: float, given: Given) -> Stopping:
    outcomes, robot = run.figures and run.figures.outcomes, run.dataset.policy.robot
    times_s = outcomes.time_to_stop_s[outcomes.counted] if outcomes else np.empty(0)
    brakes, never = _brakes(run), np.isnan(times_s)
    reaction_s = given.reaction_s or (robot.reaction_s if robot else None)
    braking_mps2 = given.braking_mps2 or (robot.braking_mps2 if robot else None)
    return Stopping(
        times_s[~never],
        int(never.sum()),
        brakes,
        reaction_s or round(deadline_s + max(brakes.delays_s, default=0.0), 3),
        reaction_s is not None,
        braking_mps2 or min(brakes.brakings_mps2, default=None),
        braking_mps2 is not None,
    )


def drove(run: DatasetReplay) -> list[Recording]:
    """The rollouts in which this policy had the robot's brakes."""
    return [each for each in run.own_rollouts if each.rollout and not each.rollout.shadow]


def _stopping_m(speed_mps: float, reaction_s: float, braking_mps2: float) -> float:
    return speed_mps * reaction_s + speed_mps**2 / (2 * braking_mps2)


def _speeds(top_mps: float | None) -> list[float]:
    """Round ones, up to the top speed."""
    top_mps = round(top_mps, 2) if top_mps and top_mps > STANDSTILL_MPS else _USUAL_TOP_MPS
    step = next((each for each in _STEPS_MPS if top_mps <= each * _MOST_ROWS), top_mps / _MOST_ROWS)
    return [*(step * n for n in range(1, math.ceil(top_mps / step - 0.2))), top_mps]


def _brakes(run: DatasetReplay) -> Brakes:
    found = [
        each
        for recording in drove(run)
        if recording.rollout and recording.odometry
        for stop in recording.rollout.stops
        if (each := _braking(recording.odometry, stop))
    ]
    delays_s = [delay_s for delay_s, _ in found if delay_s < math.inf]
    return Brakes(delays_s, [mps2 for _, mps2 in found if mps2], len(found) - len(delays_s))


def _braking(odometry: Odometry, stop: Stop) -> tuple[float, float | None] | None:
    """The delay, infinite if the speed never fell, and the deceleration, if it fell far enough."""
    during = slice(*odometry.time_ns.searchsorted((stop.start_ns, stop.end_ns)))
    time_s = (odometry.time_ns[during] - stop.start_ns) / NS_PER_S
    speed = np.hypot(odometry.ahead_m_s[during], odometry.sideways_m_s[during])
    # A rollout may open with a stop that began before it.
    if not (stop.start_ns and len(speed) and np.isfinite(speed).all()):
        return None
    if speed[0] < _UNDER_WAY_MPS:
        return None
    peak = np.maximum.accumulate(speed)
    (fallen,) = np.nonzero(peak - speed >= np.maximum(_LEAST_DROP_MPS, _LEAST_DROP_SHARE * peak))
    if not len(fallen):
        return (math.inf, None) if time_s[-1] >= _LONG_ENOUGH_S - 0.1 else None
    first = int(fallen[0])
    (halted,) = np.nonzero(speed < STANDSTILL_MPS)
    last = int(halted[0]) if len(halted) else len(speed) - 1
    mean_speed = (speed[first:last] + speed[first + 1 : last + 1]) / 2
    distance_m = float(mean_speed @ np.diff(time_s[first : last + 1]))
    if speed[first] - speed[last] < _LEAST_BRAKED_MPS or distance_m <= 0:
        return float(time_s[first]), None
    braking_mps2 = float(speed[first] ** 2 - speed[last] ** 2) / (2 * distance_m)
    # The speed had been falling for a while before that could be told from noise.
    began_s = time_s[first] - (peak[first] - speed[first]) / braking_mps2
    return max(float(began_s), 0.0), braking_mps2
