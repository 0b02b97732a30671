"""The search for a band, under the floors, the certificate and a budget for escalation.

A grid proposes tops and ``clear_below``. For each proposal the bottom is swept exactly, as a plain
threshold is, so one order statistic covers every bottom. The certificate divides its risk among
all the pairs that the grid could have proposed (Angelopoulos et al., Learn then Test, 2021).

With a debounce, slow verdicts or a ceiling, a better band than the one found may exist.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from copy import copy
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Band, Pending, Policy
from decision_node.errors import InputError
from decision_node.recording import Dataset, Flags, Floats, Ints, Label
from decision_node.replay.frames import UNTIMED_VERDICTS, replayed_stops
from decision_node.stats.counts import Counts, count, share
from decision_node.stats.false_stops import Stops
from decision_node.stats.rates import Budget
from decision_node.stats.spans import Spans
from decision_node.stats.timeline import trailing_max
from decision_node.tuning.advice import explain_band
from decision_node.tuning.cascade import BandScores, Cascade, kth_largest
from decision_node.tuning.certification import affordable_misses, payable_options
from decision_node.tuning.effective import ALWAYS, Prediction
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Fitted
from decision_node.tuning.stop_levels import StopLevels
from decision_node.tuning.study import Folds, Study, outside
from decision_node.tuning.sweep import Choice, Curve, StopSweep, Sweep, choose, midway
from decision_node.tuning.threshold import ThresholdSearch

LEVELS = np.array([0.001, 0.002, 0.005, 0.01, *np.arange(1, 50) / 50, 0.99, 0.995, 0.998, 0.999, 1])
"""For a band's bottom and top."""
FINE = np.array([0.001, 0.01, 0.02, *np.arange(1, 20) / 20, 0.98, 0.99, 0.999])
"""For the verifier's thresholds."""
COARSE = np.array([0.02, *np.arange(1, 10) / 10, 0.98])
"""For the top and ``clear_below`` under a certificate, which pays for each pair."""
CERTIFIED_OPTIONS = len(COARSE) ** 2

SURE = 0.9
"""Of the frames that the verifier calls hazards, at least this share must be."""
MOST_PROPOSALS = 12
"""The most exact sweeps for one choice."""

_KEPT_SWEEPS = 6
_FEWER = 0.85
_RANKS = len(LEVELS) + 1
_THOUSANDTHS = np.searchsorted(LEVELS, np.arange(1001) / 1000, side="right").astype(np.uint8)

_Ranks = NDArray[np.uint8]
"""How many of the ``LEVELS`` each score reaches."""


class Proposal(NamedTuple):
    """A band without its bottom."""

    top: float
    clear_below: float


def check_bandable(dataset: Dataset, requirements: Requirements) -> None:
    name, *others = dataset.policy.sources
    if others:
        raise InputError(
            f"a band is tuned for one source, and there are {len(others) + 1} "
            f"({', '.join(dataset.policy.sources)}); tune each with a policy of its own"
        )
    if searched := requirements.searched:
        option = "--search" if requirements.search else "--search-trigger"
        raise InputError(f"a band is tuned for the starting policy's {searched[0]}; drop {option}")
    opinions = (recording.frames[name].verifier_score for recording in dataset.recordings)
    if all(score is None or np.isnan(score).all() for score in opinions):
        raise InputError(
            f"a band needs second opinions, and DATA has none for {name}; name a table's "
            "--verifier-column, or give a --policy whose verifier's topic is in the recordings"
        )
    band = dataset.policy.sources[name].band
    untimed = any(r.frames[name].verdict_delay_ns is None for r in dataset.recordings)
    if requirements.has_ceiling and untimed and (band or Band).pending is Pending.STOP:
        raise InputError(f"a ceiling cannot be judged: {UNTIMED_VERDICTS}")


class BandSearch:
    """Tunes the band of a policy's one source. ``plain`` is its search with no second opinion.

    ``n_searches`` is the number of searches, this one included, among which the caller chooses.
    """

    def __init__(
        self, study: Study, start: Policy, max_escalation: float, n_searches: int = 1
    ) -> None:
        self.study, self.start, self._source = study, start, study.timeline.source
        self.max_escalation, self._n_searches = max_escalation, n_searches
        self._options = n_searches * CERTIFIED_OPTIONS
        self.plain = ThresholdSearch(study, start, n_searches)
        self.cascade = Cascade(study.timeline, start)
        self._remembered = study.timeline.optional_column("remembered", 0.0)
        self._cascades = {0: self.cascade}
        self._askable = np.sort(self.cascade.score[self.cascade.good])
        self._grids: dict[object, _Grid] = {}
        self._sweeps: dict[tuple[Proposal, bool], Sweep] = {}

    def fit(self, requirements: Requirements, without: int | None = None) -> Fitted:
        nothing = Fitted(None, Choice(None, None), lambda: self.plain.fit(requirements).sweep())
        return next(self._qualifying(requirements, without), nothing)

    def predict(self, policy: Policy) -> Prediction:
        source = policy.sources[self._source]
        if not (band := source.band):
            return self.plain.predict(policy)
        cascade = self.cascade_from(band.bottom)
        scores = cascade.scores(source.threshold, band.clear_below, band.bottom)
        escalated, opinion = self._escalated(band.bottom, source.threshold), cascade.verifier_score
        unsure = cascade.answered & (opinion >= band.clear_below) & (opinion < band.hazard_from)
        return replace(
            scores.effective.at(band.bottom),
            wait_ns=self._wait_ns(scores),
            escalated=escalated,
            unsure=escalated & unsure,
        )

    def cascade_from(self, bottom: float) -> Cascade:
        """Exact at this bottom. At a higher one it lacks some verdicts, so recall errs low.

        No verifier can see an object that is only remembered and scores at least the bottom.
        """
        unseen = (self._remembered >= bottom) & (self._remembered > 0)
        if (key := int(unseen.sum())) not in self._cascades:
            if len(self._cascades) > _KEPT_SWEEPS:
                self._cascades = {0: self.cascade}
            self._cascades[key] = Cascade(self.study.timeline, self.start, unseen)
        return self._cascades[key]

    def stops(self, policy: Policy, during: Spans) -> Stops:
        """By the state machine itself, because the cascade only comes close to a band's stops."""
        if not policy.sources[self._source].band:
            return self.plain.stops(policy, during)
        assert self.study.judge
        return replayed_stops(self.study.timeline.recordings, self.study.judge, policy, during)

    def explain(self, fitted: Fitted, requirements: Requirements) -> Refusal:
        return explain_band(self.plain, requirements, self._options, self.max_escalation)

    def on(self, folds: Folds) -> BandSearch:
        search = copy(self)  # It keeps the cascade, which knows no folds.
        search.plain, search._grids, search._sweeps = self.plain.on(folds), {}, {}
        search.study = search.plain.study
        return search

    def _qualifying(self, asked: Requirements, without: int | None) -> Iterator[Fitted]:
        options = (
            self._options
            if without is None
            else payable_options(self.study, asked, self._options, without)
        )
        ceiling = asked.has_ceiling
        for proposal in islice(self._grid(asked).propose(asked, without, options), MOST_PROPOSALS):
            choice = choose(self._sweep(proposal, ceiling), asked, without, options)
            least = self._least_bottom(proposal.top)
            if (bottom := max(choice.threshold or math.inf, least)) >= proposal.top:
                continue
            policy = self._policy(bottom, proposal, without)
            if without is not None or self._keeps_limits(policy, asked):
                yield Fitted(
                    policy,
                    replace(choice, threshold=bottom),
                    partial(self._whole_sweep, proposal, ceiling),
                    least_level=least,
                    limits={"max_escalation": self.max_escalation},
                )

    def _keeps_limits(self, policy: Policy, asked: Requirements) -> bool:
        """Those that a sweep only comes close to."""
        if asked.min_precision and self._remembered.any():
            timeline, positive = self.study.timeline, self.predict(policy).positive
            if count(positive, timeline.label, timeline.weight).precision < asked.min_precision:
                return False
        most, seconds = asked.max_false_stops_per_hour, asked.max_needless_s_per_hour
        if not (budget := Budget.of(most, seconds, policy.hold_s)):
            return True
        assert self.study.judge
        stops = self.stops(policy, self.study.judge.everywhere)
        return budget.holds_at_worst(self.study.against_ceiling(stops))

    def _grid(self, asked: Requirements) -> _Grid:
        """Other floors can use the same one."""
        key = asked.confidence_level is None, asked.deadline_s, asked.held
        if key not in self._grids:
            self._grids[key] = _Grid(self, asked)
        return self._grids[key]

    def _sweep(self, proposal: Proposal, ceiling: bool) -> Sweep:
        """Of the bottoms within the budget."""
        if (key := (proposal, ceiling)) not in self._sweeps:
            if len(self._sweeps) == _KEPT_SWEEPS:
                del self._sweeps[next(iter(self._sweeps))]
            least = self._least_bottom(proposal.top)
            scores = self.cascade_from(least).scores(*proposal, least)
            # A frame that waits at any bottom waits at all of them, which errs on the safe side.
            study = self.study.delayed(self._wait_ns(scores))
            stops = self._stop_sweep(proposal, least) if ceiling else None
            self._sweeps[key] = Sweep(study, scores.effective, stops)
        return self._sweeps[key]

    def _whole_sweep(self, proposal: Proposal, ceiling: bool) -> Sweep:
        stops = self._stop_sweep(proposal, 0.0) if ceiling else None
        return Sweep(self.study, self.cascade_from(0.0).scores(*proposal).effective, stops)

    def _stop_sweep(self, proposal: Proposal, least: float) -> StopSweep:
        assert self.study.judge
        extents = self.study.judge.extents
        sightings = self.cascade_from(least).sightings(*proposal, least)
        seen = StopLevels.on_axis(zip(sightings, extents.start_ns, extents.end_ns, strict=True))
        plain = self.plain.levels(self._source)
        faults = plain.mapped(lambda levels: np.where(levels == ALWAYS, ALWAYS, 0.0))
        return StopSweep(self.study, StopLevels.highest([seen, faults]), self.start.hold_s)

    def _least_bottom(self, top: float) -> float:
        """The lowest bottom within the budget. It needs no labels, so every fold shares it."""
        scores = self._askable
        budget = math.floor(self.max_escalation * len(self.cascade.score))
        excluded = int(np.searchsorted(scores, top)) - budget - 1
        if excluded < 0:
            return 0.0
        above = int(np.searchsorted(scores, scores[excluded], side="right"))
        return midway(float(scores[excluded]), float(scores[above : above + 1].min(initial=top)))

    def _policy(self, bottom: float, proposal: Proposal, without: int | None) -> Policy:
        hazard_from, before = proposal.clear_below, self.start.sources[self._source].band
        # An unsure verdict skips a debounce, so with one it would change what was just certified.
        if self.start.trigger.of == 1 or self.study.timeline.arrival_ns is None:
            hazard_from = self._hazard_from(bottom, proposal, without)
        band = Band(bottom, proposal.clear_below, hazard_from, (before or Band).pending)
        return self.start.with_source(self._source, threshold=proposal.top, band=band)

    def _hazard_from(self, bottom: float, proposal: Proposal, without: int | None) -> float:
        timeline, cascade = self.study.timeline, self.cascade_from(bottom)
        asked = self._escalated(bottom, proposal.top) & cascade.answered
        frame = np.flatnonzero(asked & (self.study.folds.of_frame != without))
        weight = None if timeline.weight is None else timeline.weight[frame]
        for level in [proposal.clear_below, *FINE[proposal.clear_below < FINE].tolist()]:
            counts = count(cascade.verifier_score[frame] >= level, timeline.label[frame], weight)
            if not counts.precision < SURE:
                return level
        return 1.0

    def _escalated(self, bottom: float, top: float) -> Flags:
        return self.cascade.good & (self.cascade.score >= bottom) & (self.cascade.score < top)

    def _wait_ns(self, scores: BandScores) -> Ints:
        return np.where(scores.effective.positive > scores.on_arrival, self.cascade.delay_ns, 0)


class _Grid:
    """A first look at every band, which says where an exact sweep is worth its time.

    It treats each verdict as immediate and each frame as good, so it only proposes: no figure and
    no promise comes from here. The grid owes nothing to the data, which is what lets the
    certificate count its options and keeps a held-out fold out of the choice.

    Its counts have the axes (fold, ``clear_below``, top, bottom).
    """

    def __init__(self, search: BandSearch, requirements: Requirements) -> None:
        self._study = study = search.study
        cascade = search.cascade
        certified = requirements.confidence_level is not None
        # Of equals the first wins, and a threshold in the middle leaves the widest margin.
        self._clears = sorted((COARSE if certified else FINE).tolist(), key=lambda c: abs(c - 0.5))
        self._tops = np.flatnonzero(np.isin(LEVELS, COARSE if certified else LEVELS))

        rank = _THOUSANDTHS[(cascade.score * 1000).astype(np.intp)]
        visible = search.cascade_from(0.0).answered
        heard = np.where(visible, cascade.verifier_score, -1)
        # One row for the top, then one for the bottom at each `clear_below`.
        rows = [rank, *(rank * (heard >= clear_below) for clear_below in self._clears)]
        rows = _through_trigger_and_hold(rows, study, search.start)

        timeline = study.timeline
        group = study.folds.of_frame.astype(np.int32) * len(Label) + timeline.label + 1
        shape = (study.folds.count, len(Label))
        below, total = self._neither(rows, group, shape, timeline.weight)
        self._fn, self._tn = below[:, Label.HAZARD + 1], below[:, Label.CLEAR + 1]
        self._hazards, self._clear = total[:, Label.HAZARD + 1], total[:, Label.CLEAR + 1]

        by_rank = np.bincount(group * _RANKS + rank, timeline.weight, np.prod(shape) * _RANKS)
        self._clear_asked = self._between(by_rank.reshape(*shape, -1)[:, Label.CLEAR + 1])
        asked = self._between(np.bincount(rank[cascade.good], minlength=_RANKS))
        self._affordable = (asked > 0) & (asked <= search.max_escalation * len(rank))
        self._missed = self._missed_events(rows, requirements) if certified else None

    def propose(self, asked: Requirements, without: int | None, options: int) -> Iterator[Proposal]:
        """Those that seem to qualify, best first, each unlike those before it."""
        left_out = [] if without is None else [without]
        kept = outside(np.arange(len(self._fn), dtype=np.int8), left_out)
        fn, tn, hazards, clear, clear_asked = (
            part[kept].sum(axis=0)
            for part in (self._fn, self._tn, self._hazards, self._clear, self._clear_asked)
        )
        counts = Counts(hazards - fn, clear - tn, fn, tn)
        curve = Curve(LEVELS, counts, np.minimum(share(counts.fp + clear_asked, clear), 1))
        usable = self._affordable & curve.meets(asked.without_ceiling())
        misses = affordable_misses(self._study, asked, options, left_out)
        if self._missed is not None and misses is not None:
            usable &= self._missed[kept].sum(axis=0) <= misses
        merit = np.where(usable, asked.merit(counts), -np.inf)
        while merit.max() > -np.inf:
            row, top, bottom = np.unravel_index(merit.argmax(), merit.shape)
            yield Proposal(float(LEVELS[self._tops[top]]), self._clears[row])
            if not asked.has_ceiling:
                merit[row] = -np.inf
            else:  # The grid counts frames and not stops, so it can only try fewer of them.
                merit[counts.fp >= _FEWER * counts.fp[row, top, bottom]] = -np.inf
                merit[:, :top] = -np.inf  # A tighter ceiling never lowers the threshold.

    def _missed_events(self, rows: list[_Ranks], asked: Requirements) -> Floats:
        study, used = self._study, self._study.certifying()
        critical = [
            study.critical_scores(r.astype(float), asked)[used].astype(np.uint8) for r in rows
        ]
        fold = study.folds.of_event[used].astype(np.int32)
        return self._neither(critical, fold, (study.folds.count,), None)[0]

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


def verdict_notes(search: BandSearch) -> Iterator[str]:
    """What the user must be told about the second opinions."""
    cascade, timeline = search.cascade, search.study.timeline
    scored = cascade.good & ~np.isnan(cascade.verifier_score)
    if missing := int((cascade.good & ~scored).sum()):
        yield f"{missing:,} frames have no second opinion; in a band, each counts as a failed one"
    if late := int((scored & ~cascade.answered).sum()):
        yield (
            f"{late:,} of {int(scored.sum()):,} verdicts would miss the latency budget of "
            f"{search.start.latency_budget_ms:g} ms, and so earn no recall; a --policy with a "
            "larger latency_budget_ms would let them count"
        )
    if unseen := int((cascade.answered & ~search.cascade_from(0.0).answered).sum()):
        yield (
            f"{unseen:,} frames count an object that is only remembered, which no verifier can "
            "see; where it reaches the band, the second opinion fails"
        )
    if any(r.frames[timeline.source].verdict_delay_ns is None for r in timeline.recordings):
        yield UNTIMED_VERDICTS
    if timeline.arrival_ns is None or not scored.any():
        return
    if np.median(cascade.delay_ns[scored]) > np.median(np.diff(timeline.arrival_ns)):
        yield (
            "a verdict takes longer than the time between frames; these figures assume a verifier "
            "that is never busy, so the robot may stop more than they say"
        )
