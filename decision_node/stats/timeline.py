"""Many recordings as one set of arrays, so that statistics need no loop over them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from decision_node.core.machine import FUTURE_TOLERANCE_NS, OTHER_TIME_BASE_NS
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.recording import Flags, Floats, Frames, Ints, Label, Labels, Recording

_SPACING_NS = 10 * NS_PER_S
"""Between recordings, so that no event runs from one into the next."""

Values = TypeVar("Values", bound=NDArray[Any])


@dataclass(frozen=True)
class Timeline:
    """One source's frames, with the recordings laid end to end on one time axis."""

    recordings: tuple[Recording, ...]
    source: str
    bounds: Ints
    """Recording r has the frames ``bounds[r]`` up to ``bounds[r + 1]``."""
    label: NDArray[np.int8]
    weight: Floats | None
    origin_ns: Ints
    """Where each recording starts on the axis."""
    arrival_ns: Ints | None
    labels: Labels

    @classmethod
    def of(cls, recordings: Sequence[Recording], source: str) -> Timeline:
        parts = [recording.frames[source] for recording in recordings]
        timed = [part.arrival_ns is not None for part in parts]
        if any(timed) and not all(timed):
            name = recordings[timed.index(False)].name
            raise InputError(f"{name} has no times but other DATA does; give them separately")
        extents = [_extent_ns(recording, source) for recording in recordings]
        check_span(sum(end - start + _SPACING_NS for start, end in extents))
        lengths_ns = np.array([end - start + _SPACING_NS for start, end in extents])
        origin_ns = np.cumsum(lengths_ns) - lengths_ns - [start for start, _ in extents]
        bounds = np.cumsum([0, *(len(part.score) for part in parts)])
        arrival_ns, labels = None, Labels.none()
        if all(timed):
            arrival_ns = np.concatenate([times(part)[0] for part in parts])
            arrival_ns += np.repeat(origin_ns, np.diff(bounds))
            labels = _joined_labels(recordings, extents, origin_ns)
        label, weight = np.concatenate([part.label for part in parts]), _weights(parts)
        return cls(tuple(recordings), source, bounds, label, weight, origin_ns, arrival_ns, labels)

    def column(self, name: str) -> NDArray[Any]:
        """A field of ``Frames``, such as ``score``, for every frame."""
        return np.concatenate([getattr(r.frames[self.source], name) for r in self.recordings])

    def optional_column(self, name: str, missing: float) -> NDArray[Any]:
        """The same for a field that a recording may lack."""
        parts = (getattr(r.frames[self.source], name) for r in self.recordings)
        sized = zip(parts, np.diff(self.bounds), strict=True)
        return np.concatenate([np.full(n, missing) if part is None else part for part, n in sized])

    def recording_of(self, frame: Ints) -> Ints:
        return np.searchsorted(self.bounds, frame, side="right") - 1

    def seconds(self, recording: int, time_ns: int) -> float:
        """A time on the axis, as seconds from its recording's start."""
        return float(time_ns - self.origin_ns[recording]) / NS_PER_S

    def stops(self, positive: Flags) -> tuple[Ints, Ints]:
        """The start and end on the axis of each run of positive frames. It needs times."""
        assert self.arrival_ns is not None
        edges = np.zeros(len(positive) + 1, bool)
        edges[self.bounds] = True
        goes_on = np.concatenate([[False], positive[:-1] & positive[1:], [False]]) & ~edges
        first = np.flatnonzero(positive & ~goes_on[:-1])
        last = np.flatnonzero(positive & ~goes_on[1:])
        return self.arrival_ns[first], self.until_ns(last)

    def until_ns(self, frame: Ints) -> Ints:
        """When each frame's decision ends: at the next frame, or with its recording."""
        assert self.arrival_ns is not None
        recording = self.recording_of(frame)
        end_ns = self.origin_ns + np.array([r.duration_ns or 0 for r in self.recordings])
        next_ns = self.arrival_ns.take(frame + 1, mode="clip")
        is_last = frame + 1 == self.bounds[recording + 1]
        return np.where(is_last, np.maximum(end_ns[recording], self.arrival_ns[frame]), next_ns)


def check_span(span_ns: int) -> None:
    if span_ns > np.iinfo(np.int64).max:
        raise InputError("DATA spans centuries, by its clock steps; give fewer such recordings")


def times(frames: Frames) -> tuple[Ints, Ints]:
    """The arrivals and stamps of frames that have times."""
    assert frames.arrival_ns is not None
    return frames.arrival_ns, frames.arrival_ns if frames.stamp_ns is None else frames.stamp_ns


def classify(frames: Frames, budget_ns: int) -> tuple[Flags, Flags]:
    """Which frames are good, and which come with a fault that empties the window."""
    arrival_ns, stamp_ns = times(frames)
    valid = is_valid(frames.score)
    age_ns = arrival_ns - stamp_ns
    foreign = age_ns < -FUTURE_TOLERANCE_NS
    if (old := age_ns > OTHER_TIME_BASE_NS).any():
        seen = np.flatnonzero(valid)
        old[seen[1:]] &= stamp_ns[seen[1:]] != stamp_ns[seen[:-1]]
        foreign |= old
    failed = ~valid | foreign

    timely = ~failed & (age_ns <= budget_ns)
    good = _newer(stamp_ns, timely)
    if frames.counted is not None:
        good |= _newer(stamp_ns, timely & ~frames.counted)
    return good, failed if frames.interrupted is None else failed | frames.interrupted


def _newer(stamp_ns: Ints, among: Flags) -> Flags:
    """Those of some frames that are stamped later than all of them before."""
    own_ns = stamp_ns[among]
    later = np.ones(len(own_ns), bool)
    later[1:] = own_ns[1:] > np.maximum.accumulate(own_ns)[:-1]
    newer = among.copy()
    newer[among] = later
    return newer


def is_valid(score: Floats) -> Flags:
    return (score >= 0) & (score <= 1)


def _extent_ns(recording: Recording, source: str) -> tuple[int, int]:
    """From the first labelled stamp, which may precede the start, to just past the end."""
    frames = recording.frames[source]
    if frames.arrival_ns is None:
        return 0, 0
    arrival_ns, stamp_ns = times(frames)
    labelled_ns = stamp_ns[frames.label != Label.UNLABELLED]
    end_ns = max(recording.duration_ns or 0, arrival_ns.max(initial=0), labelled_ns.max(initial=0))
    return int(labelled_ns.min(initial=0)), int(end_ns) + 1


def _joined_labels(
    recordings: Sequence[Recording], extents: Sequence[tuple[int, int]], origin_ns: Ints
) -> Labels:
    parts = [recording.labels for recording in recordings]

    def moved(times_ns: Sequence[Ints]) -> Ints:
        lengths = [len(each) for each in times_ns]
        first_ns, last_ns = np.repeat(extents, lengths, axis=0).T
        inside_ns: Ints = np.clip(np.concatenate(times_ns), first_ns, last_ns)
        return inside_ns + np.repeat(origin_ns, lengths)

    def joined(tables: Sequence[NDArray[np.void]]) -> NDArray[np.void]:
        whole = np.concatenate(tables)
        for edge in ("start_ns", "end_ns"):
            whole[edge] = moved([each[edge] for each in tables])
        return whole[whole["start_ns"] < whole["end_ns"]]

    start_ns, end_ns = moved([p.start_ns for p in parts]), moved([p.end_ns for p in parts])
    kept = start_ns < end_ns
    hazard, weight, unbiased, staged = (
        np.concatenate([getattr(part, name) for part in parts])[kept]
        for name in ("hazard", "weight", "unbiased", "staged")
    )
    disputes = joined([part.disputes for part in parts])
    sources = joined([part.hazard_sources for part in parts])
    return Labels(start_ns[kept], end_ns[kept], hazard, weight, unbiased, staged, disputes, sources)


def _weights(parts: Sequence[Frames]) -> Floats | None:
    if all(part.weight is None or (part.weight == 1).all() for part in parts):
        return None
    return np.concatenate([np.ones(len(p.score)) if p.weight is None else p.weight for p in parts])


def last_flagged(flags: Flags) -> Ints:
    """The index of the last flag at or before each position, or -1."""
    index = np.where(flags, np.arange(len(flags)), -1)
    return np.maximum.accumulate(index, out=index)


def trailing_max(values: Values, first: Ints) -> Values:
    """``max(values[first[i] : i + 1])`` for each i, in log2(longest window) passes."""
    reach = np.arange(len(values)) - first
    result, table, span = values.copy(), values.copy(), 1
    while 2 * span - 1 <= reach.max(initial=0):
        table[span:] = np.maximum(table[span:], table[:-span])
        span *= 2
        # table[i] is now the maximum of the `span` values up to i. Two such cover a window.
        rows = np.flatnonzero((reach >= span - 1) & (reach < 2 * span - 1))
        result[rows] = np.maximum(table[rows], table[first[rows] + span - 1])
    return result
