"""Every threshold's counts, with or without any one fold, from one sort of the scores."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from decision_node.recording.model import Flags, Floats, Ints, Label
from decision_node.tuning.counts import Counts, share
from decision_node.tuning.effective import Effective
from decision_node.tuning.false_stops import false_stop_ranges
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

ROUNDING = 1e-12
"""Sums of weights that are equal on paper may differ by this share."""


@dataclass(frozen=True)
class Curve:
    """Figures at rising thresholds."""

    threshold: Floats
    counts: Counts[Floats]
    clear_stopped: Floats
    false_stops_per_hour: Floats | None

    def meets(self, requirements: Requirements) -> Flags:
        """Where the floors and ceilings hold. The certificate's cap comes on top."""
        met = self.counts.recall >= requirements.min_recall - ROUNDING
        met &= ~(self.clear_stopped > requirements.max_clear_stopped + ROUNDING)
        if requirements.min_precision:
            met &= self.counts.precision >= requirements.min_precision - ROUNDING
        if requirements.max_false_stops_per_hour is not None:
            assert self.false_stops_per_hour is not None
            met &= self.false_stops_per_hour <= requirements.max_false_stops_per_hour + ROUNDING
        return met


class Sweep:
    """Works on any effective scores. ``false_stops`` adds their rate, at a price in time."""

    def __init__(self, study: Study, effective: Effective, false_stops: bool = False) -> None:
        self.study, self.effective = study, effective
        timeline, folds = study.timeline, study.folds

        def tally(values: Floats, members: list[Ints], weight: Floats | None) -> list[_Sorted]:
            return [_Sorted(values[m], None if weight is None else weight[m]) for m in members]

        def members(label: Label) -> list[Ints]:
            chosen = timeline.label == label
            return [np.flatnonzero(chosen & (folds.of_frame == f)) for f in range(folds.count)]

        clear = members(Label.CLEAR)
        self._tallies = [
            tally(effective.positive, members(Label.HAZARD), timeline.weight),
            tally(effective.positive, clear, timeline.weight),
            tally(effective.stopped, clear, timeline.weight),
        ]
        if false_stops:
            for ranges in false_stop_ranges(timeline, effective.positive):
                fold = folds.of_frame[ranges.frame]
                owned = [np.flatnonzero(fold == f) for f in range(folds.count)]
                self._tallies += [tally(ranges.high, owned, None), tally(ranges.low, owned, None)]

        # Raising a threshold to the next hazard's score loses nothing, unless it splits a stop.
        deciding = self._tallies if false_stops else self._tallies[:1]
        scores = np.unique(np.concatenate([part.values for t in deciding for part in t]))
        # Level 0 stands for the totals.
        levels = np.append(0, scores[(scores > 0) & (scores <= 1)])
        whole = self._reaching(levels)
        # Nor can a level be the best when the one below it stops for nothing more but hazards.
        kept = np.ones(len(levels), bool)
        kept[2:] = np.any([column[2:] != column[1:-1] for column in whole[1:]], axis=0)
        self._levels, self._whole = levels[kept], [column[kept] for column in whole]

    def curve(self, without: int | None = None) -> Curve:
        """The figures at each threshold that could be the best one."""
        if without is None:
            return self._curve(self._levels, self._whole, ())
        rest = [
            whole - tally[without].reaching(self._levels)
            for whole, tally in zip(self._whole, self._tallies, strict=True)
        ]
        return self._curve(self._levels, rest, (without,))

    def at(self, thresholds: Floats) -> Curve:
        """The figures on all the data at any rising thresholds, such as a plot's."""
        levels = np.append(0, thresholds)
        return self._curve(levels, self._reaching(levels), ())

    def midway(self, level: float, without: int | None = None) -> float:
        """The threshold that predicts as ``level`` does, as far as can be from any score."""
        parts = [part for t in self._tallies for fold, part in enumerate(t) if fold != without]
        neighbours = [part.neighbours(level) for part in parts]
        lower, chosen = max(low for low, _ in neighbours), min(high for _, high in neighbours)
        middle = round((lower + chosen) / 2, 12)
        return middle if lower < middle <= chosen else chosen

    def _reaching(self, levels: Floats) -> list[Floats]:
        return [
            sum((part.reaching(levels) for part in tally), np.zeros(len(levels)))
            for tally in self._tallies
        ]

    def _curve(self, levels: Floats, reaching: list[Floats], without: tuple[int, ...]) -> Curve:
        hazards, clears = reaching[0][0], reaching[1][0]
        tp, fp, stopped, *stops = (column[1:] for column in reaching)
        rate = None
        if stops:
            started, outlasting = stops[0] - stops[1], stops[2] - stops[3]
            rate = share(started - outlasting, self.study.hours(without))
        counts = Counts(tp, fp, hazards - tp, clears - fp)
        return Curve(levels[1:], counts, share(stopped, clears), rate)


class _Sorted:
    """Weighted values that can say how much of them reaches a level."""

    def __init__(self, values: Floats, weight: Floats | None) -> None:
        self._tail: Floats | None = None
        if weight is None:
            self.values = np.sort(values)
        else:
            order = np.argsort(values)
            self.values = values[order]
            self._tail = np.append(np.cumsum(weight[order][::-1])[::-1], 0)

    def reaching(self, levels: Floats) -> Floats:
        below = np.searchsorted(self.values, levels)
        return float(len(self.values)) - below if self._tail is None else self._tail[below]

    def neighbours(self, level: float) -> tuple[float, float]:
        """The nearest value under ``level``, or 0, and the nearest from it up, or 1."""
        below = int(np.searchsorted(self.values, level))
        lower = self.values[below - 1] if below else 0
        return float(lower), float(self.values[below : below + 1].min(initial=1))
