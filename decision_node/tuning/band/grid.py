"""A first look at every band on a fixed grid, which says where an exact sweep is worth its time.

It treats each verdict as immediate and each frame as good, so it only proposes: no figure and no
promise comes from here. The grid owes nothing to the data, which is what lets the certificate
count its options and keeps a held-out fold out of the choice.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Policy
from decision_node.recording import Floats, Label
from decision_node.stats.certificate import allowed_misses
from decision_node.stats.counts import Counts, share
from decision_node.stats.timeline import kth_largest, trailing_max
from decision_node.tuning.band.cascade import Cascade
from decision_node.tuning.folds import outside
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Curve

LEVELS = np.array([0.001, 0.002, 0.005, 0.01, *np.arange(1, 50) / 50, 0.99, 0.995, 0.998, 0.999, 1])
"""For a band's bottom and top."""
FINE = np.array([0.001, 0.01, 0.02, *np.arange(1, 20) / 20, 0.98, 0.99, 0.999])
"""For the verifier's thresholds."""
COARSE = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
"""For the top and ``clear_below`` under a certificate, which pays for each pair."""
CERTIFIED_OPTIONS = len(COARSE) ** 2

_FEWER = 0.85
_RANKS = len(LEVELS) + 1
_THOUSANDTHS = np.searchsorted(LEVELS, np.arange(1001) / 1000, side="right").astype(np.uint8)

_Ranks = NDArray[np.uint8]
"""How many of the ``LEVELS`` each score reaches."""


class Shape(NamedTuple):
    """A band without its bottom."""

    top: float
    clear_below: float


class Grid:
    """Counts by fold, with the axes (fold, ``clear_below``, top, bottom)."""

    def __init__(
        self,
        study: Study,
        policy: Policy,
        cascade: Cascade,
        requirements: Requirements,
        max_escalation: float,
    ) -> None:
        self._study, self._requirements = study, requirements
        certified = requirements.confidence_level is not None
        # Of equals the first wins, and a threshold in the middle leaves the widest margin.
        self._clears = sorted((COARSE if certified else FINE).tolist(), key=lambda c: abs(c - 0.5))
        self._tops = np.flatnonzero(np.isin(LEVELS, COARSE if certified else LEVELS))

        rank = _THOUSANDTHS[(cascade.score * 1000).astype(np.intp)]
        heard = np.where(cascade.answered, cascade.verifier_score, -1)
        # One row for the top, then one for the bottom at each `clear_below`.
        rows = [rank, *(rank * (heard >= clear_below) for clear_below in self._clears)]
        rows = _through_trigger_and_hold(rows, study, policy)

        timeline = study.timeline
        group = study.folds.of_frame.astype(np.int32) * len(Label) + timeline.label + 1
        shape = (study.folds.count, len(Label))
        below, total = self._neither(rows, group, shape, timeline.weight)
        self._fn, self._tn = below[:, Label.HAZARD + 1], below[:, Label.CLEAR + 1]
        self._hazards, self._clear = total[:, Label.HAZARD + 1], total[:, Label.CLEAR + 1]

        by_rank = np.bincount(group * _RANKS + rank, timeline.weight, np.prod(shape) * _RANKS)
        self._clear_asked = self._between(by_rank.reshape(*shape, -1)[:, Label.CLEAR + 1])
        asked = self._between(np.bincount(rank[cascade.good], minlength=_RANKS))
        self._affordable = (asked > 0) & (asked <= max_escalation * len(rank))
        self._missed = self._missed_events(rows) if certified else None

    def shapes(self, without: int | None, options: int) -> Iterator[Shape]:
        """Shapes that seem to qualify, best first, each unlike those before it."""
        asked, left_out = self._requirements, [] if without is None else [without]
        kept = outside(np.arange(len(self._fn), dtype=np.int8), left_out)
        fn, tn, hazards, clear, clear_asked = (
            part[kept].sum(axis=0)
            for part in (self._fn, self._tn, self._hazards, self._clear, self._clear_asked)
        )
        counts = Counts(hazards - fn, clear - tn, fn, tn)
        curve = Curve(LEVELS, counts, np.minimum(share(counts.fp + clear_asked, clear), 1), None)
        usable = self._affordable & curve.meets(replace(asked, max_false_stops_per_hour=None))
        if self._missed is not None and asked.confidence_level:
            units = self._study.units(asked, left_out)
            misses = allowed_misses(units, asked.min_recall, (1 - asked.confidence_level) / options)
            if misses is not None:
                usable &= self._missed[kept].sum(axis=0) <= misses
        merit = np.where(usable, asked.merit(counts), -np.inf)
        while merit.max() > -np.inf:
            row, top, bottom = np.unravel_index(merit.argmax(), merit.shape)
            yield Shape(float(LEVELS[self._tops[top]]), self._clears[row])
            if asked.max_false_stops_per_hour is None:
                merit[row] = -np.inf
            else:  # The grid counts frames and not stops, so it can only try fewer of them.
                merit[counts.fp >= _FEWER * counts.fp[row, top, bottom]] = -np.inf

    def _missed_events(self, rows: list[_Ranks]) -> Floats:
        events, folds = self._study.events, self._study.folds
        used, asked = events.counted, self._requirements
        critical = [
            events.critical_scores(row.astype(float), asked.deadline_s, asked.held)[used]
            for row in rows
        ]
        fold = folds.of_event[used].astype(np.int32)
        return self._neither(
            [row.astype(np.uint8) for row in critical], fold, (folds.count,), None
        )[0]

    def _neither(
        self,
        rows: list[_Ranks],
        group: NDArray[np.int32],
        shape: tuple[int, ...],
        weight: Floats | None,
    ) -> tuple[Floats, Floats]:
        """In each group, how much reaches neither the top nor the bottom, and how much there is."""
        cell = (group.astype(np.intp) * _RANKS + rows[0]) * _RANKS
        cells = int(np.prod(shape)) * _RANKS**2
        tables = np.array([np.bincount(cell + row, weight, cells) for row in rows[1:]], float)
        tables = np.moveaxis(tables.reshape(-1, *shape, _RANKS, _RANKS), 0, -3)
        total = tables[..., 0, :, :].sum(axis=(-2, -1))
        return tables.cumsum(axis=-2)[..., self._tops, :-1].cumsum(axis=-1), total

    def _between(self, by_rank: NDArray[np.number]) -> Floats:
        """From amounts by rank, the amount inside each band: (..., top, bottom)."""
        below = by_rank.cumsum(axis=-1, dtype=float)
        inside: Floats = (below[..., self._tops, None] - below[..., None, :-1]).clip(0)
        return inside


def _through_trigger_and_hold(rows: list[_Ranks], study: Study, policy: Policy) -> list[_Ranks]:
    arrival_ns, trigger = study.timeline.arrival_ns, policy.trigger
    if arrival_ns is None:
        return rows
    ranks, length = np.array(rows), len(arrival_ns)
    if trigger.of > 1:
        padded = np.pad(ranks, ((0, 0), (trigger.of - 1, 0)))
        window = (padded[:, age : age + length] for age in range(trigger.of))
        ranks = kth_largest(window, trigger.frames)
    first = np.searchsorted(arrival_ns, arrival_ns - policy.hold_ns, side="right")
    first = np.minimum(first, np.arange(length))
    return list(trailing_max(ranks.T.copy(), first).T.copy())
