"""Hazards as the labels have them, and what a policy's predictions did about each."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.recording import DISPUTE, Flags, Floats, Ints, Label, Labels
from decision_node.stats.spans import join_spans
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
    """The frames that somebody called a hazard, event by event and in order of arrival."""
    owner: Ints
    """The event of each of those frames."""
    delay_ns: Ints
    """From its event's start to the decision on each of those frames."""
    of_source: Mapping[str, Flags] = field(default_factory=dict)
    """The events that each source should see, where the labels name a ``hazard_source``."""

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
    if timeline.arrival_ns is None:
        frame = np.flatnonzero(timeline.label == Label.HAZARD)
        return _rows_as_events(timeline, frame if rows else frame[:0])

    labels = timeline.labels
    opening, end_ns = _spans(labels)
    start_ns, unbiased, staged = (opening[key].copy() for key in ("start_ns", "unbiased", "staged"))
    # The margin places a hazard that was stamped just before its recording's start.
    recording = np.searchsorted(timeline.origin_ns - 5 * NS_PER_S, start_ns, side="right") - 1
    recording = np.maximum(recording, 0)

    before = np.searchsorted(labels.start_ns, start_ns)
    after_clear = (before > 0) & (start_ns - np.append(0, labels.end_ns)[before] <= LABEL_SLACK_NS)
    from_the_outset = start_ns <= _outsets_ns(timeline)[recording] + LABEL_SLACK_NS
    # The rest of an event that a rotation cut would count again, and as an easy catch.
    continues = np.array([bool(r.rollout and r.rollout.continues) for r in timeline.recordings])
    cut = continues[recording] & (start_ns - timeline.origin_ns[recording] < JOINED_GAP_NS)
    known = (after_clear | from_the_outset | staged) & ~cut

    frame, stamp_ns = _hazard_frames(timeline)
    owner = _span_of(stamp_ns, start_ns, end_ns)
    inside = np.flatnonzero(owner >= 0)
    order = inside[np.argsort(owner[inside], kind="stable")]
    frame, owner = frame[order], owner[order]
    delay_ns = timeline.arrival_ns[frame] - start_ns[owner]
    of_source = _of_source(labels.hazard_sources, start_ns, end_ns)
    return Events(
        recording, start_ns, end_ns, known, unbiased, staged, frame, owner, delay_ns, of_source
    )


def _spans(labels: Labels) -> tuple[NDArray[np.void], Ints]:
    """The stretch that opens each event, and the event's end.

    A later start would give the detector more time, so the earliest that anybody gave counts,
    even if they were outvoted. Beyond that, outvoted time makes, joins and prolongs no event.
    """
    agreed = np.zeros(np.count_nonzero(labels.hazard), DISPUTE)
    for key in ("start_ns", "end_ns", "unbiased", "staged"):
        agreed[key] = getattr(labels, key)[labels.hazard]
    said = np.concatenate([agreed, labels.disputes])
    said = said[np.argsort(said["start_ns"], kind="stable")]
    upheld = np.flatnonzero(~said["outvoted"])
    joined = join_spans(said["start_ns"][upheld], said["end_ns"][upheld], JOINED_GAP_NS)
    first, last = (upheld[index] for index in joined)

    runs, _ = join_spans(said["start_ns"], said["end_ns"], JOINED_GAP_NS)
    earliest = runs[np.searchsorted(runs, first, side="right") - 1]
    first = np.where(earliest > np.append(-1, last[:-1]), earliest, first)
    return said[first], said["end_ns"][last]


def _span_of(time_ns: Ints, start_ns: Ints, end_ns: Ints) -> Ints:
    """Which of some sorted, disjoint spans holds each moment, or -1."""
    span = np.searchsorted(start_ns, time_ns, side="right") - 1
    return np.where(span >= np.searchsorted(end_ns, time_ns, side="right"), span, -1)


def _of_source(named: NDArray[np.void], start_ns: Ints, end_ns: Ints) -> dict[str, Flags]:
    """An event is the first named source's: one that sees it later did not have to catch it."""
    event = _span_of(named["start_ns"], start_ns, end_ns)
    named, event = named[event >= 0], event[event >= 0]
    first_ns = end_ns.copy()
    np.minimum.at(first_ns, event, named["start_ns"])
    opens = named["start_ns"] <= first_ns[event] + LABEL_SLACK_NS
    event, name = event[opens], named["name"][opens]
    every = np.arange(len(start_ns))
    return {each: np.isin(every, event[name == each]) for each in np.unique(name).tolist()}


def _rows_as_events(timeline: Timeline, frame: Ints) -> Events:
    zero, yes = np.zeros(len(frame), np.int64), np.ones(len(frame), bool)
    owner, recording = np.arange(len(frame)), timeline.recording_of(frame)
    fair = np.array([not each.curated for each in timeline.recordings])[recording]
    return Events(recording, zero, zero, yes, fair, ~yes, frame, owner, zero)


def _outsets_ns(timeline: Timeline) -> Ints:
    """When each recording's first frame arrived: no policy could have stopped before."""
    arrivals = (times(r.frames[timeline.source])[0] for r in timeline.recordings)
    return timeline.origin_ns + np.array([a[0] if len(a) else 0 for a in arrivals], np.int64)


def _hazard_frames(timeline: Timeline) -> tuple[Ints, Ints]:
    """The frames that somebody called a hazard, and their stamps on the axis."""
    frame, stamp_ns = [], []
    for index, recording in enumerate(timeline.recordings):
        frames, origin_ns = recording.frames[timeline.source], timeline.origin_ns[index]
        own_ns, hazard = times(frames)[1], frames.label == Label.HAZARD
        if len(disputes := recording.labels.disputes):
            hazard |= _span_of(own_ns, disputes["start_ns"], disputes["end_ns"]) >= 0
        frame.append(np.flatnonzero(hazard) + timeline.bounds[index])
        stamp_ns.append(own_ns[hazard] + origin_ns)
    return np.concatenate(frame), np.concatenate(stamp_ns)
