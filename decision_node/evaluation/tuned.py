"""A plain threshold or a cascade's band behind one face, with a prediction for every frame."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.policy import Policy
from decision_node.evaluation.samples import Sample
from decision_node.recording import Flags
from decision_node.stats.certificate import Certificate
from decision_node.tuning.band.search import search_band
from decision_node.tuning.calibration import Pools, choose_calibration
from decision_node.tuning.effective import Prediction
from decision_node.tuning.folds import outside
from decision_node.tuning.held_out import HeldOut, out_of_fold
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tune import tune, tuned_detector_id
from decision_node.tuning.tuner import Tuner

_EASINGS = (0.02, 0.05, 0.1, 0.2, 0.4)

Attempt = tuple[Prediction | None, Sequence[int]]
"""The out-of-fold prediction, and the folds in which nothing qualified."""
Validate = Callable[[Requirements], Attempt]


@dataclass(frozen=True)
class Tuned:
    """With a ``refusal``, there is no ``policy``."""

    policy: Policy | None
    refusal: str | None
    certificate: Certificate | None
    certifying: Flags
    """The events that the certificate may use."""
    caught: Flags | None
    """By the policy or, with none, at the lowest threshold: the best that could be done."""
    attempt: Attempt
    validator: Callable[[Study], Validate]
    """Cross-validates again, on other folds or under other requirements."""
    notes: tuple[str, ...] = ()
    escalated_share: float | None = None


def tune_threshold(sample: Sample, asked: Requirements, n_searches: int) -> Tuned:
    study = sample.study
    tuning = tune(sample.dataset, asked, study, n_searches=n_searches)
    tuner, refusal = Tuner(study, tuning.start, n_searches=n_searches), None
    if tuning.refusal:
        refusal = " ".join(tuning.refusal.reasons)
        if (short := asked.min_recall - tuning.refusal.best_recall) > 0:
            refusal = f"min_recall is missed by {short:.3g}. {refusal}"
    effective = tuning.sweep.effective.positive
    catchable = study.events.critical_scores(effective, asked.deadline_s, asked.held) > 0

    def validator(other: Study) -> Validate:
        on_other = tuner.on(other)

        def validate(requirements: Requirements) -> Attempt:
            prediction, folds = out_of_fold(on_other, requirements)
            return prediction, HeldOut(folds, None, {}).failed

        return validate

    return Tuned(
        tuning.policy,
        refusal,
        tuning.certificate,
        study.events.counted & outside(study.folds.of_event, tuning.spent),
        tuning.fit.events.caught if tuning.fit else catchable,
        _attempt(tuning.held_out),
        validator,
        tuning.notes,
    )


def tune_band(sample: Sample, asked: Requirements, n_searches: int, max_escalation: float) -> Tuned:
    def validator(study: Study) -> Validate:
        return lambda requirements: _attempt(
            search_band(sample.dataset, requirements, max_escalation, study, n_searches).held_out
        )

    found = search_band(sample.dataset, asked, max_escalation, sample.study, n_searches)
    source = sample.study.timeline.source
    policy = found.policy and found.policy.with_source(
        source,
        calibration=choose_calibration(Pools.of(sample.study, source)).calibrator,
        detector_id=tuned_detector_id(sample.dataset, source),
    )
    return Tuned(
        policy,
        found.reason,
        found.certificate,
        sample.study.events.counted,
        found.fit.events.caught if found.fit else None,
        _attempt(found.held_out),
        validator,
        escalated_share=found.escalated_share,
    )


def on_every_fold(
    study: Study, asked: Requirements, first: Attempt, validate: Validate
) -> Prediction:
    """A fold in which nothing qualified is predicted under the nearest floors that can be met.

    Leaving it out would compare candidates on different frames, and flatter the weaker one.
    This serves the figures only: the policy itself meets the floors as written, or is refused.
    """
    of_frame = study.folds.of_frame
    pooled = Prediction(np.zeros(len(of_frame), bool), np.zeros(len(of_frame), bool))
    missing, (prediction, failed), easier = set(range(study.folds.count)), first, _easier(asked)
    while True:
        if prediction:
            found = ~outside(of_frame, missing - set(failed))
            for whole, part in zip(pooled, prediction, strict=True):
                whole |= part & found
        missing &= set(failed)
        if not missing or not (requirements := next(easier, None)):
            return pooled
        prediction, failed = validate(requirements)


def _easier(asked: Requirements) -> Iterator[Requirements]:
    plain = replace(asked, confidence_level=None)
    for step in _EASINGS:
        yield replace(plain, min_recall=max(asked.min_recall - step, 0))
    unlimited = replace(plain, min_precision=0, max_clear_stopped=1, max_false_stops_per_hour=None)
    yield replace(unlimited, min_recall=0)


def _attempt(held_out: HeldOut) -> Attempt:
    return held_out.figures.prediction if held_out.figures else None, held_out.failed
