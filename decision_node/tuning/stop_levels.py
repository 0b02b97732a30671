"""Every stop that any threshold would make, so that one sort gives each threshold's false stops."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from decision_node.recording import Floats, Ints, Label
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.spans import Spans, Weights


@dataclass(frozen=True)
class StopLevels:
    """From each time until the next, the highest threshold at which the robot is stopped.

    Unlike effective scores, these follow every source's frames and the timers between them.
    """

    time_ns: Ints
    stopped: Floats
    sighted: Floats
    """The same with a sighting among the causes."""

    @classmethod
    def on_axis(cls, parts: Iterable[tuple[StopLevels, int, int]]) -> StopLevels:
        """From parts that each have their own time, and a start and an end on the axis."""
        columns = [
            (
                np.append(np.clip(start_ns + part.time_ns, start_ns, end_ns - 1), end_ns),
                np.append(part.stopped, 0),
                np.append(part.sighted, 0),
            )
            for part, start_ns, end_ns in sorted(parts, key=lambda each: each[1])
        ]
        return cls(*map(np.concatenate, zip(*columns, strict=True))).changes()

    @classmethod
    def highest(cls, parts: Sequence[StopLevels]) -> StopLevels:
        """Any source stops the robot."""
        if len(parts) == 1:
            return parts[0]
        time_ns = np.unique(np.concatenate([part.time_ns for part in parts]))
        now = [(part, np.searchsorted(part.time_ns, time_ns, side="right") - 1) for part in parts]
        stopped = reduce(np.maximum, (part.stopped[index] for part, index in now))
        sighted = reduce(np.maximum, (part.sighted[index] for part, index in now))
        return cls(time_ns, stopped, sighted).changes()

    def changes(self) -> StopLevels:
        """Without the steps that last no time or change nothing."""
        lasts = np.append(self.time_ns[1:] > self.time_ns[:-1], True)
        time_ns, stopped, sighted = self.time_ns[lasts], self.stopped[lasts], self.sighted[lasts]
        differs = np.append(True, (stopped[1:] != stopped[:-1]) | (sighted[1:] != sighted[:-1]))
        return StopLevels(time_ns[differs], stopped[differs], sighted[differs])

    def mapped(self, rising: Callable[[Floats], Floats]) -> StopLevels:
        return StopLevels(self.time_ns, rising(self.stopped), rising(self.sighted))

    def at(self, threshold: float) -> Stops:
        def reaching(levels: Floats) -> Spans:
            edges_ns = self.time_ns[np.flatnonzero(np.diff(levels >= threshold, prepend=False))]
            return Spans(edges_ns[::2], edges_ns[1::2])

        return Stops(reaching(self.stopped), reaching(self.sighted))


class Amounts(NamedTuple):
    """Each adds to a total at the thresholds up to its level."""

    time_ns: Ints
    level: Floats
    amount: Floats


def count_stops(levels: StopLevels, judge: StopJudge, weights: Weights) -> tuple[Amounts, ...]:
    """The stops that are false or unlabelled, the same if all unlabelled time counts, and the stops
    that random draws met. Each is taken back at the threshold at which it joins a neighbour.
    """
    first, after, low, high = _every_stop(levels)
    stopped = Spans(levels.time_ns[first], levels.time_ns[after])
    onset_ns, doubtful = judge.onset_ns(stopped), judge.label(stopped) != Label.HAZARD

    def amounts(weight: Floats) -> Amounts:
        kept = weight > 0
        level, amount = np.append(high[kept], low[kept]), np.append(weight[kept], -weight[kept])
        return Amounts(np.tile(onset_ns[kept], 2), level, amount)

    sampled, every = (judge.stop_weights(stopped, each) for each in (weights, weights.at_least(1)))
    return (
        amounts(sampled * doubtful),
        amounts(every * doubtful),
        amounts(np.where(sampled > 1, 1.0, 0)),
    )


def possibly_needless(
    levels: StopLevels, judge: StopJudge, weights: Weights, cuts_ns: Ints
) -> Amounts:
    """The seconds of sighting, in pieces none of which spans one of the cuts."""
    time_ns = np.union1d(levels.time_ns, cuts_ns)
    level = levels.sighted[np.searchsorted(levels.time_ns, time_ns[:-1], side="right") - 1]
    seconds = judge.possibly_needless(weights).seconds(Spans(time_ns[:-1], time_ns[1:]))
    kept = (seconds > 0) & (level > 0)
    return Amounts(time_ns[:-1][kept], level[kept], seconds[kept])


def _every_stop(levels: StopLevels) -> tuple[Ints, Ints, Floats, Floats]:
    """Each stop's first step, the step after it, and the thresholds ``(low, high]`` that make it.

    Stops nest: a lower threshold only lengthens and joins them. So a stack of the stops that are
    under way finds them all in one pass, and there are no more of them than steps.
    """
    found = []
    level, first, sighted = 0.0, 0, 0.0
    under_way: list[tuple[float, int, float]] = []
    for step, (now, seen) in enumerate(
        zip(levels.stopped.tolist(), levels.sighted.tolist(), strict=True)
    ):
        start, inner = step, 0.0
        while level > now:
            start, inner, high = first, sighted, min(level, sighted)
            level, first, sighted = under_way.pop()
            if high > (low := max(level, now)):
                found.append((start, step, low, high))
            sighted = max(sighted, inner)
        if level < now:
            under_way.append((level, first, sighted))
            level, first, sighted = now, start, inner
        sighted = max(sighted, seen)
    start_step, end_step, lows, highs = np.array(found).reshape(-1, 4).T
    return start_step.astype(np.int64), end_step.astype(np.int64), lows, highs
