"""The number of false stops at every threshold at once."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from decision_node.core.decision import EPISODE_GAP_NS
from decision_node.recording import Floats, Ints
from decision_node.stats.rates import clear_stretch
from decision_node.stats.timeline import Timeline, trailing_max


class Ranges(NamedTuple):
    """Each adds one to a count at the thresholds in ``(low, high]``."""

    frame: Ints
    low: Floats
    high: Floats


def false_stop_ranges(timeline: Timeline, effective: Floats) -> tuple[Ranges, Ranges]:
    """The episodes that start in clear time, and those of them that outlast it.

    The difference equals ``Timeline.false_stops`` at each threshold. An episode starts at a
    frame for the thresholds that it reaches and that no frame of the 5 s before it does.
    """
    arrival_ns = timeline.arrival_ns
    assert arrival_ns is not None
    index = np.arange(len(effective))
    until_ns = timeline.until_ns(index)
    joins_from = np.searchsorted(until_ns, arrival_ns - EPISODE_GAP_NS, side="right")
    before = trailing_max(np.append(0, effective[:-1]), np.minimum(joins_from + 1, index))
    before[joins_from >= index] = 0

    stretch = clear_stretch(np.minimum(arrival_ns, until_ns - 1), until_ns, timeline.labels)
    frame = np.flatnonzero((stretch >= 0) & (effective > before))
    starts = Ranges(frame, before[frame], effective[frame])

    first = np.flatnonzero(np.diff(stretch[frame], prepend=-1))
    ends = np.flatnonzero((stretch >= 0) & (stretch != np.append(stretch[1:], -1)))
    last = ends[np.searchsorted(ends, frame[first])]
    low = np.minimum.reduceat(starts.low, first)
    high = np.array([_crossing(effective, joins_from, end) for end in last])
    return starts, Ranges(last, low, np.maximum(low, high))


def _crossing(effective: Floats, joins_from: Ints, last: int) -> float:
    """The highest threshold at which an episode runs on past the frame ``last``."""
    later = np.arange(last + 1, np.searchsorted(joins_from, last, side="right"))
    if not len(later):
        return 0.0
    best_back = np.maximum.accumulate(effective[joins_from[last + 1] : last + 1][::-1])
    return float(np.minimum(effective[later], best_back[last - joins_from[later]]).max())
