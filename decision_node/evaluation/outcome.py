"""The procedure: disqualify, judge each candidate alone, rank the survivors, break the tie."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from decision_node.evaluation.bars import Check, Metric
from decision_node.evaluation.candidates import CandidateSet
from decision_node.evaluation.lock import Lock
from decision_node.evaluation.samples import blaming
from decision_node.evaluation.specification import Rule, Specification, TieWinner
from decision_node.evaluation.trial import Measures, Trial, run_trial
from decision_node.recording import Floats
from decision_node.stats.counts import Counts, Difference, paired_interval, share
from decision_node.tuning.folds import Folds, Split, make_folds
from decision_node.tuning.requirements import MAX_FOLDS
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.sweep import ROUNDING


@dataclass(frozen=True)
class Lead:
    """By how much one candidate is better than another in the rule's metric."""

    difference: Difference
    least: float
    most: float
    """Over the repeated splits."""
    splits: int

    @property
    def within_noise(self) -> bool:
        clear = self.difference.low > 0 or self.difference.high < 0
        return not clear or self.least <= 0 <= self.most


@dataclass(frozen=True)
class Confirmation:
    """The winner's tuned policy on the holdout."""

    checks: tuple[Check, ...]
    figures: Figures

    @property
    def failures(self) -> list[str]:
        return [check.failure for check in self.checks if not check.passed]


@dataclass(frozen=True)
class Outcome:
    field: CandidateSet
    lock: Lock | None
    trials: tuple[Trial, ...]
    """The winner, the other survivors from the best down, then the rest likewise."""
    tied: tuple[Trial, ...]
    """The survivors within the margin of the best one, the winner first."""
    leads: Mapping[str, Lead]
    """Of the first trial over each other one that was not disqualified."""
    confirmation: Confirmation | None = None

    @property
    def winner(self) -> Trial | None:
        return self.tied[0] if self.tied else None

    @property
    def succeeded(self) -> bool:
        return bool(self.winner) and not (self.confirmation and self.confirmation.failures)

    @property
    def study(self) -> Study | None:
        """None when every candidate is disqualified."""
        return next((entry.test.study for entry in self.field.entries.values()), None)

    @property
    def notes(self) -> list[str]:
        return [*self.field.notes, *(note for trial in self.trials for note in trial.notes)]

    @property
    def labellers_disagreement(self) -> float | None:
        """What one labeller would lose in the rule's metric, if the other's labels were true."""
        if not self.field.agreement:
            return None
        clear, only_one, only_other, hazard = self.field.agreement.seconds
        disputed, metric = only_one + only_other, self.field.spec.rule.rank_by
        if metric is Metric.BRIER:
            return share(disputed, disputed + clear + hazard)
        if metric in (Metric.RECALL, Metric.PRECISION, Metric.F_BETA):
            return share(disputed, disputed + 2 * hazard)  # Neither is the truth, so 1 - F1.
        return None


def evaluate(
    field: CandidateSet, lock: Lock | None, progress: Callable[[int, int], None]
) -> Outcome:
    spec, trials = field.spec, []
    first = next(iter(field.entries.values()), None)
    other_splits = _other_splits(spec, first.test.study) if first else []
    for done, candidate in enumerate(spec.candidates):
        progress(done, len(spec.candidates))
        if entry := field.entries.get(candidate.name):
            with blaming(f"{spec.path}: candidates.{candidate.name}"):
                trials.append(run_trial(spec, entry, other_splits))
        else:
            trials.append(Trial(candidate, tuple(spec.objections(candidate))))

    tied = _tied(trials, spec.rule)
    winner = next(iter(tied), None)
    trials.sort(
        key=lambda t: (t is not winner, not t.passed, not t.measures, -_merit(t, spec.rule))
    )
    best = trials[0].measures
    leads = {t.name: _lead(best, t.measures, spec) for t in trials[1:] if best and t.measures}
    return Outcome(field, lock, tuple(trials), tuple(tied), leads)


def _other_splits(spec: Specification, study: Study) -> list[Folds]:
    """Further splits that really differ. Blocks of time have no shuffle, so their number grows."""
    asked, splits = spec.tuning, {_partition(study.folds): study.folds}
    for turn in range(1, spec.rule.splits):
        count = min(asked.folds + turn * (study.folds.by is Split.TIME), MAX_FOLDS)
        folds = make_folds(study.timeline, study.events, count, asked.seed + turn)
        splits.setdefault(_partition(folds), folds)
    return list(splits.values())[1:]


def _partition(folds: Folds) -> bytes:
    """Equal for splits that differ only in how they number their folds."""
    first = [int((folds.of_frame == fold).argmax()) for fold in range(folds.count)]
    return np.argsort(np.argsort(first)).astype(np.int8)[folds.of_frame].tobytes()


def _merit(trial: Trial, rule: Rule) -> float:
    return -math.inf if math.isnan(trial.ranking) else rule.rank_by.sign * trial.ranking


def _tied(trials: Sequence[Trial], rule: Rule) -> list[Trial]:
    """The margin runs from the best survivor, so ties do not chain."""
    survivors = [trial for trial in trials if trial.passed]
    best = max((_merit(trial, rule) for trial in survivors), default=0.0)
    tied = [
        trial for trial in survivors if _merit(trial, rule) >= best - rule.tie_margin - ROUNDING
    ]
    if rule.tie_winner is TieWinner.FIRST_LISTED:
        return tied
    return sorted(tied, key=lambda trial: (tie_figure(trial, rule), -_merit(trial, rule)))


def tie_figure(trial: Trial, rule: Rule) -> float:
    """The cost or the latency, of which less wins a tie."""
    if rule.tie_winner is TieWinner.CHEAPER:
        return trial.candidate.cost or 0.0
    latency = trial.speed and trial.speed.p95_latency_ms
    return latency.value if latency else 0.0


def _lead(ours: Measures, theirs: Measures, spec: Specification) -> Lead:
    sign = spec.rule.rank_by.sign

    def ratio(sums: Counts[Floats]) -> Floats:
        return sign * share(sums.tp, sums.fp)

    # The resampling adds up four columns, of which a ratio needs two.
    a, b = (np.pad(each.ranking_by_unit, ((0, 0), (0, 2))) for each in (ours, theirs))
    by_split = sign * ours.ranking_by_split - sign * theirs.ranking_by_split
    difference = paired_interval(a, b, ratio, spec.tuning.seed)
    return Lead(difference, float(by_split.min()), float(by_split.max()), len(by_split))
