"""The state machine at every threshold at once.

Debounce and hold are monotone in the threshold, so each frame has one effective score: the
highest threshold at which the machine reports ``hazard`` after it. This file restates the rules
of ``core/machine.py`` on arrays, and a property test holds the two together.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import to_ns
from decision_node.recording import NO_FAULT, Flags, Floats, Frames, Ints, Recording
from decision_node.stats.coverage import as_one
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.timeline import classify, is_valid, last_flagged, times, trailing_max
from decision_node.tuning.stop_levels import StopLevels

ALWAYS = np.inf
_CHUNK_VALUES = 1 << 20


@dataclass(frozen=True)
class Prediction:
    """One policy's answer for each of the first source's frames. Only a band has verdicts."""

    positive: Flags
    stopped: Flags
    wait_ns: Ints | None = None
    """For a frame that is positive only by its verdict, how long that took."""
    escalated: Flags | None = None
    unsure: Flags | None = None
    stops: Stops | None = None
    """On the axis of the study's judge; None with no times, or where nobody asked for them."""

    def __getitem__(self, index: int) -> Flags:
        """Users' programs unpack it as a pair."""
        return (self.positive, self.stopped)[index]


class EffectiveScores(NamedTuple):
    """For each frame, the highest threshold at which it is positive, and stopped for any cause."""

    positive: Floats
    stopped: Floats

    def at(self, threshold: float) -> Prediction:
        return Prediction(self.positive >= threshold, self.stopped >= threshold)


def effective_scores(
    recordings: Sequence[Recording], policy: Policy, source: str
) -> EffectiveScores:
    """What one source says at each frame of the policy's first source. Bands are ignored."""
    parts = [_in_recording(recording, policy, source) for recording in recordings]
    if len(parts) == 1:
        return parts[0]
    return EffectiveScores(*(np.concatenate(column) for column in zip(*parts, strict=True)))


def stop_levels(
    recordings: Sequence[Recording], judge: StopJudge, policy: Policy, source: str
) -> StopLevels:
    """What one source says at every moment of the judge's axis. Bands are ignored."""
    return StopLevels.on_axis(
        (
            _in_run(as_one([recordings[index] for index in run]), policy, source),
            *judge.extent_of(run),
        )
        for run in judge.runs
    )


def _in_run(run: Recording, policy: Policy, source: str) -> StopLevels:
    steps = _Steps.of(run.frames[source].for_stops(), policy)
    arrival_ns, (own, stale_ns) = steps.time_ns, _at_own_steps(steps, policy, source)
    own.stopped[arrival_ns > stale_ns] = ALWAYS
    next_ns = np.append(arrival_ns[1:], (run.duration_ns or 0) + 1)[: len(arrival_ns)]
    silent = np.flatnonzero((arrival_ns <= stale_ns) & (stale_ns + 1 < next_ns))
    # Start-up comes before the first frame, and the watchdog after the last before a silence.
    before = np.append(0, silent + 1)
    return StopLevels(
        np.insert(arrival_ns, before, np.append(0, stale_ns[silent] + 1)),
        np.insert(own.stopped, before, ALWAYS),
        np.insert(own.positive, before, np.append(0, own.positive[silent])),
    ).changes()


def _in_recording(recording: Recording, policy: Policy, source: str) -> EffectiveScores:
    frames = recording.frames[source]
    if frames.arrival_ns is None:
        valid = is_valid(frames.score)
        return EffectiveScores(
            np.where(valid, frames.score, 0), np.where(valid, frames.score, ALWAYS)
        )

    first, steps = next(iter(policy.sources)), _Steps.of(frames.for_counts(), policy)
    asked_ns = times(recording.frames[first])[0]
    own, stale_ns = _at_own_steps(steps, policy, source)
    if source != first:
        heard = np.searchsorted(steps.time_ns, asked_ns, side="right")
        own = EffectiveScores(
            np.append(0, own.positive)[heard], np.append(ALWAYS, own.stopped)[heard]
        )
        stale_ns = np.append(-1, stale_ns)[heard]
    elif (kept := steps.is_frame) is not None:
        own, stale_ns = EffectiveScores(own.positive[kept], own.stopped[kept]), stale_ns[kept]
    own.stopped[asked_ns > stale_ns] = ALWAYS
    return own


class _Steps(NamedTuple):
    """A source's frames and rechecks in order. A recheck acts as a frame that is not good does."""

    time_ns: Ints
    score: Floats
    good: Flags
    failed: Flags
    is_frame: Flags | None = None
    """None when all are."""

    @classmethod
    def of(cls, frames: Frames, policy: Policy) -> _Steps:
        time_ns, (good, failed) = times(frames)[0], classify(frames, policy.latency_budget_ns)
        if not (found := frames.rechecks):
            return cls(time_ns, frames.score, good, failed)
        return cls(
            np.insert(time_ns, found.after, found.time_ns),
            np.insert(frames.score, found.after, found.score),
            np.insert(good, found.after, False),
            np.insert(failed, found.after, found.fault != NO_FAULT),
            np.insert(np.ones(len(good), bool), found.after, False),
        )


def _at_own_steps(steps: _Steps, policy: Policy, source: str) -> tuple[EffectiveScores, Ints]:
    """What a source says after each of its steps, and the last moment for which that holds."""
    arrival_ns, good, timeout_ns = (
        steps.time_ns,
        steps.good,
        to_ns(policy.sources[source].timeout_s),
    )
    steps.failed[np.flatnonzero(good)[1:][np.diff(arrival_ns[good]) > timeout_ns]] = True
    latest = last_flagged(good)
    stale_ns = np.where(latest < 0, -1, arrival_ns[latest] + timeout_ns)
    return _after_each_step(steps, latest, policy), stale_ns


def _after_each_step(steps: _Steps, latest: Ints, policy: Policy) -> EffectiveScores:
    arrival_ns, good, failed = steps.time_ns, steps.good, steps.failed
    rank, size = policy.trigger.frames, policy.trigger.of
    # A frame that is not good skips the debounce.
    meets = np.where(is_valid(steps.score), steps.score, 0)
    unproven = None
    if size > 1:
        score, filled = steps.score[good], _window_lengths(good, failed)
        meets[good] = _trailing_rank(score, filled, rank, size, missing=0)
        # Start-up lasts while the frames still to come could complete the trigger.
        unproven = np.zeros(len(good))
        unproven[good] = _trailing_rank(score, filled, rank, size, missing=ALWAYS)

    # Only a good frame releases, and only what came at least a hold before it.
    held_from = np.searchsorted(arrival_ns, arrival_ns[latest] - policy.hold_ns, side="right")
    np.minimum(held_from, latest + 1, out=held_from)
    faulty = (last_flagged(failed) >= held_from) | (latest < 0)
    np.minimum(held_from, np.maximum(latest, 0), out=held_from)
    positive = trailing_max(meets, held_from)
    stopped = positive if unproven is None else np.maximum(positive, unproven[latest])
    return EffectiveScores(positive, np.where(faulty, ALWAYS, stopped))


def _window_lengths(good: Flags, failed: Flags) -> Ints:
    """How many good frames each good frame has seen since the last fault, itself included."""
    emptied = np.diff(np.cumsum(failed)[good], prepend=-1) > 0
    lengths: Ints = np.arange(1, len(emptied) + 1) - last_flagged(emptied)
    return lengths


def _trailing_rank(values: Floats, filled: Ints, rank: int, size: int, missing: float) -> Floats:
    """The ``rank``-th largest of the last ``size`` values.

    Only the last ``filled[i]`` are there at i; ``missing`` stands for the others.
    """
    if size == 1 or not len(values):
        return values
    padded = np.concatenate([np.zeros(size - 1), values])
    windows = np.lib.stride_tricks.sliding_window_view(padded, size)
    age = np.arange(size)[::-1]
    result = np.empty(len(values))
    step = _CHUNK_VALUES // size
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        present = np.where(age < filled[rows, None], windows[rows], missing)
        result[rows] = np.sort(present, axis=1)[:, size - rank]
    return result
