"""Cross-validation: each fold is predicted by a policy that was tuned without it."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy
from decision_node.recording import Floats, Label
from decision_node.stats.counts import Counts, Difference, count, paired_interval, unit_counts
from decision_node.tuning.choice import Choice
from decision_node.tuning.effective import Prediction
from decision_node.tuning.folds import outside
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Figures, Study
from decision_node.tuning.tuner import Tuner


@dataclass(frozen=True)
class Fold:
    policy: Policy | None
    """Tuned on the other folds; None when nothing qualified there."""
    choice: Choice
    counts: Counts[float] | None
    """Of that policy on this fold."""


@dataclass(frozen=True)
class Baseline:
    """An untuned policy, on the frames that have a held-out prediction."""

    figures: Figures
    gain: Difference
    """The tuned merit minus this one's."""


@dataclass(frozen=True)
class HeldOut:
    folds: tuple[Fold, ...]
    figures: Figures | None
    """Pooled over the folds that have a policy; None when none has."""
    baselines: Mapping[str, Baseline]
    """``default`` has every threshold at 0.5; ``start`` is the starting policy."""

    @property
    def failed(self) -> list[int]:
        """The folds for which nothing qualified."""
        return [index for index, fold in enumerate(self.folds) if fold.policy is None]


def out_of_fold(tuner: Tuner, requirements: Requirements) -> tuple[Prediction, tuple[Fold, ...]]:
    """Each frame's prediction by its fold's policy; all false in a fold that has none."""
    study = tuner.study
    label, weight = study.timeline.label, study.timeline.weight
    pooled = Prediction(np.zeros(len(label), bool), np.zeros(len(label), bool))
    folds = []
    for index in range(study.folds.count if study.folds.count > 1 else 0):
        pick, counts = tuner.pick(requirements, without=index), None
        if pick.policy:
            inside = study.folds.of_frame == index
            for whole, part in zip(pooled, tuner.predict(pick.policy), strict=True):
                whole |= part & inside
            own_weight = None if weight is None else weight[inside]
            counts = count(pooled.positive[inside], label[inside], own_weight)
        folds.append(Fold(pick.policy, pick.choice, counts))
    return pooled, tuple(folds)


def cross_validate(tuner: Tuner, requirements: Requirements) -> HeldOut:
    pooled, folds = out_of_fold(tuner, requirements)
    held_out = HeldOut(folds, None, {})
    if len(held_out.failed) == len(folds):
        return held_out
    figures = tuner.study.measure(pooled, requirements, tuner.start.hold_s, held_out.failed)
    return with_baselines(replace(held_out, figures=figures), tuner, requirements)


def with_baselines(held_out: HeldOut, tuner: Tuner, requirements: Requirements) -> HeldOut:
    if held_out.figures is None:
        return held_out
    study, start = tuner.study, tuner.start
    pooled, failed = held_out.figures.prediction, held_out.failed
    default = start
    for name in start.sources:
        default = default.with_source(name, threshold=DEFAULT_THRESHOLD)
    baselines = {}
    for name, policy in (("default", default), ("start", start)):
        prediction = tuner.predict(policy)
        gain = compare(study, pooled, prediction, requirements, failed)
        baselines[name] = Baseline(
            study.measure(prediction, requirements, start.hold_s, failed), gain
        )
    return replace(held_out, baselines=baselines)


def compare(
    study: Study,
    ours: Prediction,
    theirs: Prediction,
    requirements: Requirements,
    without: Sequence[int] = (),
    figure: Callable[[Counts[Floats]], Floats] | None = None,
) -> Difference:
    """Our merit, or another ``figure``, minus theirs, on all but the folds ``without``."""
    label = study.timeline.label.copy()
    label[~outside(study.folds.of_frame, without)] = Label.UNLABELLED
    a, b = (
        unit_counts(prediction.positive, label, study.timeline.weight, study.folds.unit)
        for prediction in (ours, theirs)
    )
    return paired_interval(a, b, figure or requirements.merit, requirements.seed)
