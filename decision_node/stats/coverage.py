"""The time against which stops are counted: what was watched, labelled, and spent parked."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.recording import NO_FAULT, Frames, Labels, Odometry, Rechecks, Recording
from decision_node.stats.spans import Spans, common, join_spans, minus, union
from decision_node.stats.timeline import classify, times

MOVING_M_S = 0.05
TURNING_RAD_S = 0.05
ODOMETRY_GAP_NS = 5 * NS_PER_S
"""Odometry says nothing about a time further than this from its last message."""
PARKED_NS = 10 * NS_PER_S
"""A robot that stands for this long while it is free to go is parked."""
ROTATION_GAP_NS = 2 * NS_PER_S
"""One rollout ends with its last input, and the next begins with its first."""

_JOINED_COLUMNS = {
    "score": np.nan,
    "label": -1,
    "interrupted": False,
    "counted": False,
    "verifier_score": np.nan,
    "verdict_delay_ns": 0,
    "fault": NO_FAULT,
    "remembered": 0.0,
}
"""What the state machine reads of a frame beside its times, and the value where there is none."""


@dataclass(frozen=True)
class Coverage:
    """All that judging stops needs of a recording. It is small, so a fleet's can be kept."""

    end_ns: int
    labels: Labels
    watched: Spans
    """Where every source gave good frames. Rates are per hour of this."""
    still: Spans
    """Where odometry shows the robot standing."""
    robot: str | None = None
    """None unless it is a rollout."""
    start_ns: int = 0
    wall_start_ns: int = 0

    @classmethod
    def of(cls, recording: Recording, policies: Sequence[tuple[int, Policy]]) -> Coverage:
        """Each policy is given with the time at which it came into force."""
        last_ns = (times(frames)[0].max(initial=0) for frames in recording.frames.values())
        end_ns = int(max(recording.duration_ns or 0, *last_ns))
        until_ns = [*(since_ns for since_ns, _ in policies[1:]), end_ns]
        watched = (
            _watched(recording, policy).clip(since_ns, until)
            for (since_ns, policy), until in zip(policies, until_ns, strict=True)
        )
        return cls(
            end_ns,
            recording.labels,
            union(*watched),
            _still(recording.odometry).clip(0, end_ns),
            recording.rollout.robot_id if recording.rollout else None,
            recording.start_ns,
            recording.wall_start_ns or 0,
        )


def _watched(recording: Recording, policy: Policy) -> Spans:
    continues = bool(recording.rollout and recording.rollout.continues)
    # A rollout that was read for other sources than its own has only those.
    names = [name for name in policy.sources if name in recording.frames] or list(recording.frames)
    parts = []
    for name in names:
        frames, source = recording.frames[name], policy.sources.get(name)
        timeout_ns = to_ns((source or next(iter(policy.sources.values()))).timeout_s)
        good_ns = times(frames)[0][classify(frames, policy.latency_budget_ns)[0]]
        if continues and len(good_ns) and good_ns[0] <= timeout_ns:
            good_ns = np.append(0, good_ns)
        # The last frame before a gap stands for the usual wait, however long the gap is.
        wait_ns = np.diff(good_ns)
        usual_ns = min(int(np.median(wait_ns)), timeout_ns) if len(wait_ns) else timeout_ns
        apart = np.flatnonzero(wait_ns > timeout_ns)
        starts_ns = np.append(good_ns[:1], good_ns[apart + 1])
        parts.append(Spans(starts_ns, np.append(good_ns[apart], good_ns[-1:]) + usual_ns))
    return common(*parts)


def _still(odometry: Odometry | None) -> Spans:
    if odometry is None:
        return Spans.of([])
    speed_m_s = np.hypot(odometry.ahead_m_s, odometry.sideways_m_s)
    still = (speed_m_s < MOVING_M_S) & (np.abs(odometry.turn_rad_s) < TURNING_RAD_S)
    waits = Spans(odometry.time_ns[:-1], odometry.time_ns[1:])
    return union(waits.take(still[:-1] & (waits.length_ns <= ODOMETRY_GAP_NS)))


def place_at(odometry: Odometry | None, time_ns: int) -> tuple[float, float] | None:
    """Where the robot was, in the odometry's frame; None where that was not recorded."""
    if odometry is None or not len(odometry.time_ns):
        return None
    index = max(int(np.searchsorted(odometry.time_ns, time_ns, side="right")) - 1, 0)
    if abs(time_ns - odometry.time_ns[index]) > ODOMETRY_GAP_NS:
        return None
    return float(odometry.x_m[index]), float(odometry.y_m[index])


def parked(still: Spans, sightings: Spans) -> Spans:
    """The long stretches in which it stood while free to go, and short sightings between them.

    A robot that a sighting holds for long is not parked: it may have wanted to leave.
    """
    free = minus(still, sightings)
    free = free.take(free.length_ns >= PARKED_NS)
    first, last = join_spans(free.start_ns, free.end_ns, PARKED_NS)
    return common(Spans(free.start_ns[first], free.end_ns[last]), still)


def in_runs(parts: Sequence[Coverage]) -> list[list[int]]:
    """The recordings' indices, with each robot's rotated rollouts together and in order."""
    runs: list[list[int]] = []
    order = sorted(
        range(len(parts)),
        key=lambda i: (parts[i].robot or "", parts[i].wall_start_ns if parts[i].robot else 0),
    )
    for index in order:
        if runs and _follows(parts[runs[-1][-1]], parts[index]):
            runs[-1].append(index)
        else:
            runs.append([index])
    return sorted(runs)


def _follows(before: Coverage, after: Coverage) -> bool:
    gap_ns = after.start_ns - before.start_ns - before.end_ns
    return bool(after.robot) and after.robot == before.robot and 0 <= gap_ns <= ROTATION_GAP_NS


def as_one(run: Sequence[Recording]) -> Recording:
    """A run's frames as the node met them, so that a hold lasts across each rotation."""
    first, last = run[0], run[-1]
    if len(run) == 1:
        return first
    offsets_ns = [recording.start_ns - first.start_ns for recording in run]
    frames = {name: _joined([r.frames[name] for r in run], offsets_ns) for name in first.frames}
    return replace(first, frames=frames, duration_ns=offsets_ns[-1] + (last.duration_ns or 0))


def _joined(parts: Sequence[Frames], offsets_ns: Sequence[int]) -> Frames:
    moved = [np.array(times(part)) + ns for part, ns in zip(parts, offsets_ns, strict=True)]
    columns = dict(zip(("arrival_ns", "stamp_ns"), np.hstack(moved), strict=True))
    for name, missing in _JOINED_COLUMNS.items():
        own = [(getattr(part, name), len(part.score)) for part in parts]
        if any(column is not None for column, _ in own):
            columns[name] = np.concatenate(
                [np.full(n, missing) if c is None else c for c, n in own]
            )
    if any(part.stop_score is not None for part in parts):
        columns["stop_score"] = np.concatenate([part.for_stops().score for part in parts])
    return replace(Frames(**columns), rechecks=_joined_rechecks(parts, offsets_ns))


def _joined_rechecks(parts: Sequence[Frames], offsets_ns: Sequence[int]) -> Rechecks | None:
    before = np.cumsum([0, *(len(part.score) for part in parts)])
    moved = [
        (own.after + frames, own.time_ns + ns, own.score, own.fault)
        for part, frames, ns in zip(parts, before, offsets_ns, strict=False)
        if (own := part.rechecks)
    ]
    return Rechecks(*map(np.concatenate, zip(*moved, strict=True))) if moved else None
