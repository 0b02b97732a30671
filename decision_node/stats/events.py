"""Hazards as the labels have them, and what a policy's predictions did about each."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.recording import Flags, Floats, Ints, Label
from decision_node.stats.rates import join_spans
from decision_node.stats.timeline import Timeline, times, trailing_max

JOINED_GAP_NS = NS_PER_S
"""Shorter gaps are joined. A whole second of clear frames puts hazard frames over 1 s apart."""
LABEL_SLACK_NS = 150 * NS_PER_MS
"""Intervals written frame by frame leave a frame's time between clear and hazard."""


@dataclass(frozen=True)
class EventOutcomes:
    """What happened in each event."""

    counted: Flags
    """The events that the figures below are about."""
    caught: Flags
    released_early: Flags
    time_to_stop_s: Floats
    """From the start to the first positive frame, however late; NaN when there was none."""
    hold_needed_s: float | None
    """A hold long enough to prevent every early release, if there was one."""

    def among(self, kept: Flags) -> EventOutcomes:
        return replace(self, counted=self.counted & kept)

    def summary(self) -> dict[str, Any]:
        """The figures as ``--json`` prints them."""
        delays_s = self.time_to_stop_s[self.counted & ~np.isnan(self.time_to_stop_s)]
        figures = np.percentile(delays_s, [50, 95, 100]).tolist() if len(delays_s) else [None] * 3
        return {
            "count": int(self.counted.sum()),
            "caught": int((self.counted & self.caught).sum()),
            "released_early": int((self.counted & self.released_early).sum()),
            "never_stopped": int(self.counted.sum()) - len(delays_s),
            "time_to_stop_s": dict(zip(("median", "p95", "worst"), figures, strict=True)),
            "hold_needed_s": self.hold_needed_s,
        }


@dataclass(frozen=True)
class Events:
    """Stretches of hazard, whether or not frames arrived in them. Times are the timeline's."""

    recording: Ints
    start_ns: Ints
    end_ns: Ints
    start_known: Flags
    unbiased: Flags
    staged: Flags
    frame: Ints
    """The timeline's hazard frames, event by event and in order of arrival."""
    owner: Ints
    """The event of each of those frames."""
    delay_ns: Ints
    """From its event's start to the decision on each of those frames."""

    def __len__(self) -> int:
        return len(self.start_ns)

    @property
    def counted(self) -> Flags:
        """The events that are a fair sample, and so may enter a certificate."""
        return self.start_known & self.unbiased

    def delayed(self, wait_ns: Ints) -> Events:
        """The same events when each of the timeline's frames is decided this long after arrival."""
        return replace(self, delay_ns=self.delay_ns + wait_ns[self.frame])

    def critical_scores(self, effective: Floats, deadline_s: float, held: bool = False) -> Floats:
        """The highest threshold that catches each event, or 0.

        With ``held``, neither that threshold nor a lower one releases the robot during it.
        """
        score = effective[self.frame]
        in_time = self.delay_ns <= to_ns(deadline_s)
        critical = self._reduce(np.maximum, np.where(in_time, score, 0), empty=0)
        if not held:
            return critical
        dips = np.where(score < self._best_so_far(score), score, np.inf)
        return np.minimum(critical, self._reduce(np.minimum, dips, empty=0))

    def outcomes(
        self, positive: Flags, deadline_s: float, hold_s: float, held: bool = False
    ) -> EventOutcomes:
        """Judge one prediction for each of the timeline's frames, made with this hold."""
        stops = positive[self.frame]
        first_ns = self._reduce(np.minimum, np.where(stops, self.delay_ns, np.inf), empty=np.inf)
        latest_ns = self._best_so_far(np.where(stops, self.delay_ns, -np.inf))
        lapse_ns = np.where(~stops & (latest_ns > -np.inf), self.delay_ns - latest_ns, -1)
        released = self._reduce(np.maximum, lapse_ns, empty=-1) >= 0
        caught = first_ns <= to_ns(deadline_s)
        hold_needed_s = None
        if released.any():  # The next hundredth up, because a hold of just the lapse ends on it.
            hold_needed_s = (math.floor((to_ns(hold_s) + lapse_ns.max()) / 1e7) + 1) / 100
        delay_s = np.where(first_ns < np.inf, np.maximum(first_ns, 0) / NS_PER_S, np.nan)
        caught = caught & ~released if held else caught
        return EventOutcomes(self.counted, caught, released, delay_s, hold_needed_s)

    def _reduce(self, ufunc: np.ufunc, values: Floats, empty: float) -> Floats:
        """One value for each event, from one for each of its frames."""
        result = np.full(len(self), empty, float)
        result[self.owner[self._first]] = ufunc.reduceat(values, self._first)
        return result

    @cached_property
    def _first(self) -> Ints:
        return np.flatnonzero(np.diff(self.owner, prepend=-1))

    def _best_so_far(self, values: Floats) -> Floats:
        return trailing_max(values, np.searchsorted(self.owner, self.owner))


def find_events(timeline: Timeline, rows: bool = False) -> Events:
    """The timeline's events. With no times there are none, unless each row is to be one."""
    frame = np.flatnonzero(timeline.label == Label.HAZARD)
    if timeline.arrival_ns is None:
        return _rows_as_events(timeline, frame if rows else frame[:0])

    labels = timeline.labels
    stretch = np.flatnonzero(labels.hazard)
    first, last = join_spans(labels.start_ns[stretch], labels.end_ns[stretch], JOINED_GAP_NS)
    first, last = stretch[first], stretch[last]
    start_ns, end_ns = labels.start_ns[first], labels.end_ns[last]
    # The margin places a hazard that was stamped just before its recording's start.
    recording = np.searchsorted(timeline.origin_ns - 5 * NS_PER_S, start_ns, side="right") - 1
    recording = np.maximum(recording, 0)

    after_clear = (first > 0) & (start_ns - labels.end_ns[first - 1] <= LABEL_SLACK_NS)
    from_the_outset = start_ns <= _outsets_ns(timeline)[recording] + LABEL_SLACK_NS
    unbiased, staged = labels.unbiased[first], labels.staged[first]
    # The rest of an event that a rotation cut would count again, and as an easy catch.
    continues = np.array([bool(r.rollout and r.rollout.continues) for r in timeline.recordings])
    cut = continues[recording] & (start_ns - timeline.origin_ns[recording] < JOINED_GAP_NS)
    known = (after_clear | from_the_outset | staged) & ~cut

    stamp_ns = _hazard_stamps_ns(timeline)
    owner = np.searchsorted(start_ns, stamp_ns, side="right") - 1
    inside = np.flatnonzero(owner > np.searchsorted(end_ns, stamp_ns, side="right") - 1)
    order = inside[np.argsort(owner[inside], kind="stable")]
    frame, owner = frame[order], owner[order]
    delay_ns = timeline.arrival_ns[frame] - start_ns[owner]
    return Events(recording, start_ns, end_ns, known, unbiased, staged, frame, owner, delay_ns)


def _rows_as_events(timeline: Timeline, frame: Ints) -> Events:
    zero, yes = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    owner = np.arange(len(frame))
    return Events(timeline.recording_of(frame), zero, zero, yes, yes, ~yes, frame, owner, zero)


def _outsets_ns(timeline: Timeline) -> Ints:
    """When each recording's first frame arrived: no policy could have stopped before."""
    arrivals = (times(r.frames[timeline.source])[0] for r in timeline.recordings)
    return timeline.origin_ns + np.array([a[0] if len(a) else 0 for a in arrivals], np.int64)


def _hazard_stamps_ns(timeline: Timeline) -> Ints:
    parts = (recording.frames[timeline.source] for recording in timeline.recordings)
    return np.concatenate(
        [
            times(frames)[1][frames.label == Label.HAZARD] + origin_ns
            for frames, origin_ns in zip(parts, timeline.origin_ns, strict=True)
        ]
    )
