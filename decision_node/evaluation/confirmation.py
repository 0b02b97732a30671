"""The holdout's one opening: the winner's finished policy, through the robot's state machine."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.evaluation.lock import Lock, check_unopened, record_opening, record_result
from decision_node.evaluation.outcome import Confirmation, Outcome
from decision_node.evaluation.samples import Sample
from decision_node.evaluation.scoring import Scorecard, find_catches
from decision_node.evaluation.specification import Specification
from decision_node.evaluation.trial import Trial
from decision_node.replay.frames import replay
from decision_node.tuning.effective import Prediction
from decision_node.tuning.fitting import probabilities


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
    field, spec = outcome.field, outcome.field.spec
    holdout, policy = field.entries[winner.name].holdout, winner.policy
    assert holdout and policy
    record_opening(spec.path, field.hashes, winner.name)
    confirmation = _judge(spec, holdout, policy)
    lock = record_result(spec.path, confirmation.failures)
    outcome = replace(outcome, lock=lock, confirmation=confirmation)
    if confirmation.failures:
        return outcome, None
    return outcome, replace(
        policy, provenance=_provenance(spec, winner, policy, confirmation, lock)
    )


def _judge(spec: Specification, holdout: Sample, policy: Policy) -> Confirmation:
    asked, study = spec.tuning, holdout.study
    replays = [replay(recording, policy) for recording in holdout.dataset.recordings]
    positive = np.concatenate([each.positive for each in replays])
    stopped = np.concatenate([each.stopped for each in replays])
    waiting = study.delayed(np.concatenate([each.wait_ns for each in replays]))
    figures = waiting.measure(Prediction(positive, stopped), asked, policy.hold_s)
    catches = None
    if asked.confidence_level is not None:  # One fixed policy on new data has no search to pay for.
        events, risk = figures.events, 1 - asked.confidence_level
        catches = find_catches(
            holdout, events.caught, events.counted, asked.independent, risk, tuned_here=False
        )
    calibrator = policy.sources[study.timeline.source].calibration
    probability = probabilities(calibrator, study.timeline.column("score"))
    card = Scorecard(holdout, positive, asked.beta, lambda: probability, catches)
    return Confirmation(tuple(card.check(bar) for bar in spec.bars), figures)


def _provenance(
    spec: Specification, winner: Trial, policy: Policy, confirmation: Confirmation, lock: Lock
) -> dict[str, Any]:
    return {
        **policy.provenance,
        "review_by": spec.review_by.isoformat(),
        "specification": {
            "sha256": spec.sha256,
            "decision": spec.decision,
            "owners": list(spec.owners),
            "candidate": winner.name,
            "freezes": len(lock.freezes),
            "holdout": {check.bar.name: round(check.value, 4) for check in confirmation.checks},
        },
    }
