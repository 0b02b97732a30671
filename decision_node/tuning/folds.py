"""One split of the data, which every candidate shares."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from enum import Enum

import numpy as np
from numpy.typing import NDArray

from decision_node.recording import Flags, Ints, Label
from decision_node.stats.events import Events
from decision_node.stats.timeline import Timeline

_BLOCK_UNITS = 20
_MOST_UNITS = 1000


class Split(str, Enum):
    RECORDING = "recording"
    TIME = "time"
    ROW = "row"


@dataclass(frozen=True)
class Folds:
    by: Split
    count: int
    """Fewer than were asked for when the data cannot be cut so often; 1 holds nothing out."""
    of_frame: NDArray[np.int8]
    of_event: NDArray[np.int8]
    unit: NDArray[np.int16]
    """For each frame, the part of the data that it is resampled with."""


def outside(fold: NDArray[np.int8], without: Collection[int]) -> Flags:
    """Which of some frames or events are in none of the folds ``without``."""
    kept = np.ones(len(fold), bool)
    for index in without:
        kept &= fold != index
    return kept


def make_folds(timeline: Timeline, events: Events, count: int, seed: int) -> Folds:
    """By recording when there are enough, else by time; by row only with no groups or times."""
    random = np.random.default_rng(seed)
    labelled = _per_recording(timeline, timeline.label != Label.UNLABELLED) > 0
    hazardous = _per_recording(timeline, timeline.label == Label.HAZARD) > 0
    if timeline.arrival_ns is not None:
        if labelled.sum() < count or hazardous.sum() < 2:
            return _by_time(timeline, events, count)
    elif labelled.sum() < 2:
        return _by_row(timeline, events, count, random)

    count = min(count, int(labelled.sum()))
    turn = _deal(labelled.astype(np.int8) + hazardous, random)
    fold, lengths = (turn % count).astype(np.int8), np.diff(timeline.bounds)
    unit = np.repeat((turn % _MOST_UNITS).astype(np.int16), lengths)
    return Folds(Split.RECORDING, count, np.repeat(fold, lengths), fold[events.recording], unit)


def _by_row(timeline: Timeline, events: Events, count: int, random: np.random.Generator) -> Folds:
    count = min(count, int(np.count_nonzero(timeline.label != Label.UNLABELLED)))
    turn = _deal(timeline.label, random)
    fold = (turn % count).astype(np.int8)
    return Folds(Split.ROW, count, fold, fold[events.frame], (turn % _MOST_UNITS).astype(np.int16))


def _by_time(timeline: Timeline, events: Events, count: int) -> Folds:
    assert timeline.arrival_ns is not None
    fold = _blocks(timeline, events, count).astype(np.int8)
    anchor = np.minimum(np.searchsorted(timeline.arrival_ns, events.start_ns), len(fold) - 1)
    anchor[events.owner] = events.frame
    unit = _blocks(timeline, events, _BLOCK_UNITS)
    return Folds(Split.TIME, int(fold[-1]) + 1, fold, fold[anchor], unit)


def _blocks(timeline: Timeline, events: Events, count: int) -> NDArray[np.int16]:
    """Number blocks of about equally many labelled frames. A cut in an event moves to its end."""
    labelled = np.flatnonzero(timeline.label != Label.UNLABELLED)
    cuts = labelled[np.arange(1, count) * len(labelled) // count]
    first = events.frame[np.diff(events.owner, prepend=-1) != 0]
    last = events.frame[np.diff(events.owner, append=-1) != 0]
    for index, cut in enumerate(cuts):
        cuts[index] = last[(first < cut) & (cut <= last)].max(initial=cut - 1) + 1
    cuts = np.unique(cuts[(cuts > labelled[0]) & (cuts <= labelled[-1])])
    lengths = np.diff([0, *cuts, len(timeline.label)])
    return np.repeat(np.arange(len(lengths), dtype=np.int16), lengths)


def _deal(kind: NDArray[np.int8], random: np.random.Generator) -> Ints:
    """Each item's turn, when the kinds are shuffled apart and dealt from the highest down."""
    turn, dealt = np.empty(len(kind), np.int64), 0
    for value in range(int(kind.max()), int(kind.min()) - 1, -1):
        members = np.flatnonzero(kind == value)
        turn[members] = dealt + random.permutation(len(members))
        dealt += len(members)
    return turn


def _per_recording(timeline: Timeline, flags: Flags) -> Ints:
    return np.diff(np.searchsorted(np.flatnonzero(flags), timeline.bounds))
