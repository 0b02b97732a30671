"""The state machine with a second opinion, at every bottom of a band at once.

Lowering the bottom only ever adds stops, so for one top and one ``clear_below`` each frame has an
effective score: the highest bottom at which it is positive. Frames and timely verdicts are
numbered as steps, in the order in which the machine meets them, and each cause covers an
interval of steps. A property test holds this file to ``core/machine.py``.

Time stopped is overstated in two cases: a pending verdict counts even with ``pending: wait``, and
a verdict that comes after its frame has left the window does not shorten start-up. A verdict that
does not clear counts as ``hazard``, which predicts the same as ``unsure`` with no debounce.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Pending, Policy
from decision_node.core.units import to_ns
from decision_node.recording import Flags, Floats, Ints
from decision_node.stats.timeline import Timeline, classify, last_flagged, times
from decision_node.tuning.effective import ALWAYS, EffectiveScores, effective_scores
from decision_node.tuning.stop_levels import StopLevels


class BandScores(NamedTuple):
    """For each frame, the highest bottom at which it is positive, or stopped."""

    effective: EffectiveScores
    on_arrival: Floats
    """Positive without waiting for its own verdict."""


class Cascade:
    """What a policy's one source would do with any band, on a timeline's frames.

    The frames that are ``unseen`` rest on a remembered object, and get no verdict.
    """

    def __init__(self, timeline: Timeline, policy: Policy, unseen: Flags | None = None) -> None:
        score = timeline.column("score")
        self.verifier_score = timeline.optional_column("verifier_score", np.nan)
        if unseen is not None:
            self.verifier_score[unseen] = np.nan
        self.delay_ns = np.maximum(timeline.optional_column("verdict_delay_ns", 0), 0)
        valid = (score >= 0) & (score <= 1)
        self.score = np.where(valid, score, 0)
        """0 for an invalid frame."""
        self.good, self._faulty, self._steps = valid, ~valid, None
        self.answered: Flags = valid & ~np.isnan(self.verifier_score)
        """The frames that would have a verdict in time."""
        if timeline.arrival_ns is None:
            self.answered &= self.delay_ns <= policy.latency_budget_ns
            return
        plain = effective_scores(timeline.recordings, policy, timeline.source)
        self._faulty = plain.stopped == ALWAYS
        self._steps = _Steps(timeline, policy, self.answered, self.delay_ns)
        self.good, self.answered = self._steps.good, self._steps.answered

    def scores(self, top: float, clear_below: float, least: float = 0.0) -> BandScores:
        """A frame at the ``top`` is positive at every bottom. None under ``least`` is asked for."""
        frames = self._highest_bottoms(top, clear_below, least)
        if self._steps:
            on_arrival, on_verdict, stopped = self._steps.predict(frames)
        else:
            on_arrival, on_verdict, stopped = frames.above, frames.confirmed, frames.level
        positive = np.maximum(on_arrival, on_verdict)
        return BandScores(
            EffectiveScores(positive, np.where(self._faulty, ALWAYS, stopped)), on_arrival
        )

    def sightings(self, top: float, clear_below: float, least: float) -> list[StopLevels]:
        """For each timed recording, the highest bottom at which a sighting stops the robot."""
        assert self._steps
        return self._steps.sightings(self._highest_bottoms(top, clear_below, least))

    def _highest_bottoms(self, top: float, clear_below: float, least: float) -> _HighestBottoms:
        level = np.minimum(self.score, top)
        level[level < least] = 0
        above = level == top
        confirmed = self.answered & (self.verifier_score >= clear_below) & ~above
        return _HighestBottoms(level, np.where(above, top, 0), np.where(confirmed, level, 0))


@dataclass(frozen=True)
class _HighestBottoms:
    """The highest bottom at which each frame is..."""

    level: Floats
    """...in the band or above it."""
    above: Floats
    """...above the band."""
    confirmed: Floats
    """...in the band, with a timely verdict that does not clear it."""


class _Steps:
    """When each frame's causes begin and end. None of that depends on the band."""

    def __init__(self, timeline: Timeline, policy: Policy, scored: Flags, delay_ns: Ints) -> None:
        assert timeline.arrival_ns is not None
        self._trigger, arrival_ns = policy.trigger, timeline.arrival_ns
        self._timeline, self._delay_ns = timeline, delay_ns
        band = policy.sources[timeline.source].band
        self._waits = bool(band and band.pending is Pending.WAIT)
        self.good, failed, due_ns = _classified(timeline, policy)
        verdict_ns = arrival_ns + delay_ns
        self.answered = scored & self.good & (verdict_ns <= due_ns)
        self._good = np.flatnonzero(self.good)
        self._place = np.cumsum(self.good) - 1
        """The latest good frame, counted among the good ones."""
        end = np.repeat(timeline.bounds[1:], np.diff(timeline.bounds))
        self._number_steps(arrival_ns, verdict_ns, end)
        self._find_releases(arrival_ns, due_ns, policy.hold_ns, end)

        # With no debounce, start-up outlasts the other causes only at a frame that is not good.
        self._windowed = len(self._good) > 0 and (policy.trigger.of > 1 or not self.good.all())
        if self._windowed:
            failed[timeline.bounds[:-1][np.diff(timeline.bounds) > 0]] = True
            timeout_ns = to_ns(policy.sources[timeline.source].timeout_s)
            self._find_windows(arrival_ns[self._good], verdict_ns, failed, timeout_ns)

    def _number_steps(self, arrival_ns: Ints, verdict_ns: Ints, end: Ints) -> None:
        index = np.arange(len(arrival_ns))
        heard = np.clip(np.searchsorted(arrival_ns, verdict_ns) - 1, index, end - 1)
        self._heard = np.where(self.answered, heard, index)
        """The last frame to arrive before each one's verdict."""
        asked = np.flatnonzero(self.answered)
        asked = asked[np.argsort(verdict_ns[asked], kind="stable")]
        self._verdict_step = np.full(len(index), np.iinfo(np.int64).max)
        self._verdict_step[asked] = heard[asked] + 1 + np.arange(len(asked))
        after_each = 1 + np.bincount(heard[asked], minlength=len(index))
        self._frame_step = np.append(0, np.cumsum(after_each))

    def _find_releases(self, arrival_ns: Ints, due_ns: Ints, hold_ns: int, end: Ints) -> None:
        """The frame that ends each cause: a good one, or else the ``end`` of its recording."""
        good_ns, then = arrival_ns[self._good], np.append(self._good, len(arrival_ns))

        def release(since_ns: Ints) -> Ints:
            first = np.maximum(np.searchsorted(good_ns, since_ns), self._place + 1)
            frame: Ints = np.minimum(then[first], end)
            return frame

        self._held_until = release(arrival_ns + hold_ns)
        self._confirmed_until = np.minimum(
            np.maximum(self._held_until, then[self._place[self._heard] + 1]), end
        )
        self._pending_until = np.where(self.answered, self._heard + 1, self._held_until)
        if (late := self.good & ~self.answered).any():
            self._pending_until[late] = release(due_ns + max(hold_ns, 1))[late]

    def _find_windows(
        self, good_ns: Ints, verdict_ns: Ints, failed: Flags, timeout_ns: int
    ) -> None:
        failed[self._good[1:][np.diff(good_ns) > timeout_ns]] = True
        faults, newest = np.cumsum(failed), self._place[self._heard]
        self._window_start = last_flagged(np.diff(faults[self._good], prepend=-1) > 0)
        """For each good frame, the first one since the window was last emptied."""
        self._in_window = (
            (newest - self._place < self._trigger.of)
            & (faults[self._heard] == faults)
            & (verdict_ns - good_ns[newest] <= timeout_ns)
        )
        """Whether each frame is still in the window when its verdict comes."""

    def predict(self, frames: _HighestBottoms) -> tuple[Floats, Floats, Floats]:
        """Positive on arrival, positive after its own verdict, and stopped, faults aside."""
        step, verdict_step, hazard = self._frame_step, self._verdict_step, self._hazard(frames)
        banded = np.flatnonzero(frames.level > frames.above)
        asked = banded[self.answered[banded]]
        on_arrival, on_verdict = hazard[step[:-1]], np.zeros(len(frames.level))
        on_verdict[asked] = np.minimum(frames.level[asked], hazard[verdict_step[asked]])
        pending = covering_max(
            frames.level[banded], banded, self._pending_until[banded], len(frames.level)
        )
        stopped = np.maximum(on_arrival, pending)
        if self._windowed:
            stopped = np.maximum(stopped, self._starting(frames))
        return on_arrival, on_verdict, stopped

    def sightings(self, frames: _HighestBottoms) -> list[StopLevels]:
        """With ``pending: wait``, the stop for a late verdict is taken to begin with its frame."""
        timeline, step, hazard = self._timeline, self._frame_step, self._hazard(frames)
        assert timeline.arrival_ns is not None
        banded = np.flatnonzero(frames.level > frames.above)
        answered, level = self.answered[banded], frames.level[banded]
        if self._waits:  # Waiting only keeps a stop that is in force.
            in_force = np.append(0, hazard)[step[banded]]
            level = np.where(answered, np.minimum(level, in_force), level)
        until = np.where(answered, self._verdict_step[banded], step[self._pending_until[banded]])
        sighted = np.maximum(hazard, covering_max(level, step[banded], until, step[-1]))

        time_ns = np.empty(step[-1], np.int64)
        time_ns[step[:-1]] = timeline.arrival_ns
        verdict_ns = timeline.arrival_ns + self._delay_ns
        time_ns[self._verdict_step[self.answered]] = verdict_ns[self.answered]
        rows = (slice(*ends) for ends in pairwise(step[timeline.bounds]))
        return [
            StopLevels(time_ns[own] - origin_ns, sighted[own], sighted[own])
            for own, origin_ns in zip(rows, timeline.origin_ns, strict=True)
        ]

    def _hazard(self, frames: _HighestBottoms) -> Floats:
        """The highest bottom at which ``hazard`` is a cause, after each step."""
        by_frame, by_verdict = frames.above, frames.confirmed
        if self._windowed and self._trigger.of > 1:
            by_frame, by_verdict = self._debounced(frames)
        step, seen, told = self._frame_step, np.flatnonzero(by_frame), np.flatnonzero(by_verdict)
        return covering_max(
            np.append(by_frame[seen], by_verdict[told]),
            np.append(step[seen], self._verdict_step[told]),
            step[np.append(self._held_until[seen], self._confirmed_until[told])],
            step[-1],
        )

    def _debounced(self, frames: _HighestBottoms) -> tuple[Floats, Floats]:
        """The highest bottom at which each frame, and each verdict, meets the trigger."""
        sighted = np.maximum(frames.above, frames.confirmed)
        by_frame, by_verdict = frames.above.copy(), frames.confirmed.copy()
        good = self._good
        by_frame[good] = self._ranked(good, self._frame_step[good], frames.above, sighted, 0)
        told = np.flatnonzero((frames.confirmed > 0) & self._in_window)
        met = self._ranked(self._heard[told], self._verdict_step[told], frames.above, sighted, 0)
        by_verdict[told] = np.minimum(by_verdict[told], met)
        return by_frame, by_verdict

    def _starting(self, frames: _HighestBottoms) -> Floats:
        """The highest bottom at which no window since the last fault has shown a clear scene."""
        good, sighted = self._good, np.maximum(frames.above, frames.confirmed)
        step = self._frame_step[good]
        unproven = self._ranked(good, step, frames.level, sighted, ALWAYS)
        # A frame also acts on what verdicts have made of the window that it is about to enter.
        later = np.flatnonzero(self._window_start < np.arange(len(good)))
        before = self._ranked(good[later - 1], step[later], frames.level, sighted, ALWAYS)
        unproven[later] = np.minimum(unproven[later], before)
        return _running_min(unproven, self._window_start).take(self._place)

    def _ranked(
        self, last: Ints, step: Ints, pending: Floats, decided: Floats, missing: float
    ) -> Floats:
        """The trigger's rank among the window that ends at the frame ``last``, as of ``step``."""
        newest = self._place[last]

        def member(age: int) -> Floats:
            frame = self._good.take(newest - age, mode="clip")
            value = np.where(self._verdict_step[frame] <= step, decided[frame], pending[frame])
            return np.where(newest - age >= self._window_start[newest], value, missing)

        return kth_largest(map(member, range(self._trigger.of)), self._trigger.frames)


def _classified(timeline: Timeline, policy: Policy) -> tuple[Flags, Flags, Ints]:
    """Which frames are good, which come with a fault, and when each one's verdict is due."""
    parts = []
    for recording, origin_ns in zip(timeline.recordings, timeline.origin_ns, strict=True):
        frames = recording.frames[timeline.source]
        due_ns = origin_ns + times(frames)[1] + policy.latency_budget_ns
        parts.append((*classify(frames, policy.latency_budget_ns), due_ns))
    good, failed, due_ns = map(np.concatenate, zip(*parts, strict=True))
    return good, failed, due_ns


def _running_min(values: Floats, group: Ints) -> Floats:
    """The minimum so far, which starts afresh wherever ``group`` rises."""
    pairs = np.empty(len(values), complex)  # NumPy orders these by their real part first.
    pairs.real, pairs.imag = -group, values
    return np.minimum.accumulate(pairs).imag


def covering_max(values: Floats, start: Ints, end: Ints, length: int) -> Floats:
    """For each position, the largest of the values whose ``[start, end)`` covers it, or 0."""
    # Two spans of a power of two cover an interval; each pass splits the spans in halves.
    power = np.frexp(end - start)[1] - 1
    result = np.zeros(length)
    for k in range(power.max(initial=-1), -1, -1):
        rows, span = np.flatnonzero(power == k), 1 << k
        np.maximum.at(result, start[rows], values[rows])
        np.maximum.at(result, end[rows] - span, values[rows])
        if half := span // 2:
            result[half:] = np.maximum(result[half:], result[:-half])
    return result


def kth_largest(arrays: Iterable[NDArray[Any]], k: int) -> NDArray[Any]:
    """Position by position, the ``k``-th largest value of at least ``k`` arrays."""
    best: list[NDArray[Any]] = []
    for array in arrays:
        rest = array
        for place, kept in enumerate(best):
            best[place], rest = np.maximum(kept, rest), np.minimum(kept, rest)
        best = [*best, rest][:k]
    return best[-1]
