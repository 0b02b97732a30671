"""The procedure: disqualify, judge each candidate alone, rank the survivors, break the tie.

The winner's finished policy may then meet the holdout, once, through the robot's state machine.
"""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.evaluation.candidates import CandidateSet
from decision_node.evaluation.catches import Catches
from decision_node.evaluation.lock import Lock, check_unopened, record_opening, record_result
from decision_node.evaluation.samples import Sample, errors_in
from decision_node.evaluation.scoring import Scorecard
from decision_node.evaluation.specification import Check, Metric, Rule, Specification, TieWinner
from decision_node.evaluation.trial import Trial, TrialFigures, run_trial
from decision_node.health.drift import PROVENANCE_KEY
from decision_node.recording import Floats
from decision_node.stats.counts import Counts, Difference, paired_interval, share
from decision_node.tuning.calibration import probabilities
from decision_node.tuning.requirements import MAX_FOLDS
from decision_node.tuning.search import predict_by_replay
from decision_node.tuning.study import Figures, Folds, Split, Study, make_folds
from decision_node.tuning.sweep import ROUNDING


@dataclass(frozen=True)
class RankingGap:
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
    candidates: CandidateSet
    lock: Lock | None
    trials: tuple[Trial, ...]
    """The winner, the other survivors from the best down, then the rest likewise."""
    tied: tuple[Trial, ...]
    """The survivors within the margin of the best one, the winner first."""
    gaps: Mapping[str, RankingGap]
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
        return next((entry.test.study for entry in self.candidates.entries.values()), None)

    @property
    def notes(self) -> list[str]:
        return [*self.candidates.notes, *(note for trial in self.trials for note in trial.notes)]

    @property
    def labellers_disagreement(self) -> float | None:
        """What one labeller would lose in the rule's metric, if the other's labels were true."""
        if not self.candidates.agreement:
            return None
        clear, only_one, only_other, hazard = self.candidates.agreement.seconds
        disputed, metric = only_one + only_other, self.candidates.spec.rule.rank_by
        if metric is Metric.BRIER:
            return share(disputed, disputed + clear + hazard)
        if metric in (Metric.RECALL, Metric.PRECISION, Metric.F_BETA):
            return share(disputed, disputed + 2 * hazard)  # Neither is the truth, so 1 - F1.
        return None


def evaluate(
    candidates: CandidateSet, lock: Lock | None, progress: Callable[[int, int], None]
) -> Outcome:
    spec, trials = candidates.spec, []
    first = next(iter(candidates.entries.values()), None)
    other_splits = _other_splits(spec, first.test.study) if first else []
    for done, candidate in enumerate(spec.candidates):
        progress(done, len(spec.candidates))
        if entry := candidates.entries.get(candidate.name):
            with errors_in(f"{spec.path}: candidates.{candidate.name}"):
                trials.append(run_trial(spec, entry, other_splits))
        else:
            trials.append(Trial(candidate, tuple(spec.objections(candidate))))

    tied = _tied(trials, spec.rule)
    winner = next(iter(tied), None)
    trials.sort(
        key=lambda t: (t is not winner, not t.passed, not t.measures, -_merit(t, spec.rule))
    )
    best = trials[0].measures
    gaps = {t.name: _gap(best, t.measures, spec) for t in trials[1:] if best and t.measures}
    return Outcome(candidates, lock, tuple(trials), tuple(tied), gaps)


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


def _gap(ours: TrialFigures, theirs: TrialFigures, spec: Specification) -> RankingGap:
    sign = spec.rule.rank_by.sign

    def ratio(sums: Counts[Floats]) -> Floats:
        return sign * share(sums.tp, sums.fp)

    # The resampling adds up four columns, of which a ratio needs two.
    a, b = (np.pad(each.ranking_by_unit, ((0, 0), (0, 2))) for each in (ours, theirs))
    by_split = sign * ours.ranking_by_split - sign * theirs.ranking_by_split
    difference = paired_interval(a, b, ratio, spec.tuning.seed)
    return RankingGap(difference, float(by_split.min()), float(by_split.max()), len(by_split))


def check_confirmable(spec: Specification, lock: Lock | None, output: Path) -> None:
    """Whatever would waste the opening is refused before it."""
    if not lock:
        raise InputError(
            f"{spec.path} is not frozen, so it cannot be confirmed; use --freeze first"
        )
    check_unopened(spec.path, lock)
    for candidate in spec.candidates:
        if not candidate.holdout and not spec.objections(candidate):
            raise InputError(f"{spec.path} has no holdout to open; add data.holdout, then --freeze")
    if (folder := output.resolve().parent).is_dir() and not os.access(folder, os.W_OK):
        raise InputError(f"cannot write {output}: its folder is read-only; choose another with -o")


def confirm(outcome: Outcome, winner: Trial) -> tuple[Outcome, Policy | None]:
    """The outcome with its confirmation, and the policy if it meets every bar there too."""
    candidates, spec = outcome.candidates, outcome.candidates.spec
    holdout, policy = candidates.entries[winner.name].holdout, winner.policy
    assert holdout and policy
    holdout = holdout.under(policy)
    record_opening(spec.path, candidates.hashes, winner.name)
    confirmation = _judge(spec.for_policy(policy), holdout, policy)
    lock = record_result(spec.path, confirmation.failures)
    outcome = replace(outcome, lock=lock, confirmation=confirmation)
    if confirmation.failures:
        return outcome, None
    record = {
        "sha256": spec.sha256,
        "decision": spec.decision,
        "owners": list(spec.owners),
        "candidate": winner.name,
        "freezes": len(lock.freezes),
        "holdout": {check.bar.name: round(check.value, 4) for check in confirmation.checks},
    }
    provenance = {
        **policy.provenance,
        "review_by": spec.review_by.isoformat(),
        "specification": record,
    }
    if PROVENANCE_KEY in provenance:  # Its long lists go last in the file.
        provenance[PROVENANCE_KEY] = provenance.pop(PROVENANCE_KEY)
    return outcome, replace(policy, provenance=provenance)


def _judge(spec: Specification, holdout: Sample, policy: Policy) -> Confirmation:
    asked, study = spec.tuning, holdout.study
    prediction = predict_by_replay(study, policy)
    figures = study.measure(prediction, asked, policy.hold_s)
    catches = Catches.of(study, figures.events.caught, asked)
    calibrator = policy.sources[study.timeline.source].calibration
    probability = probabilities(calibrator, study.timeline.column("score"))
    card = Scorecard(holdout, prediction, asked.beta, lambda: probability, catches)
    return Confirmation(tuple(card.checks(spec, policy.hold_s).values()), figures)
