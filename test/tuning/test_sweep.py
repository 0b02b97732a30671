from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix, fbeta_score

from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.effective import effective_scores
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.sweep import Sweep, choose

PLAIN = Requirements(confidence_level=None)


def sweep_of(data, weight=None):
    source = next(iter(data.policy.sources))
    study = Study.of(data, PLAIN)
    study = replace(study, timeline=replace(study.timeline, weight=weight))
    return Sweep(study, effective_scores(data.recordings, data.policy, source))


def rows(seed):
    random = np.random.default_rng(seed)
    label = random.random(200) < 0.4
    return np.clip(random.normal(0.3 + 0.3 * label, 0.2), 0, 1).round(2), label


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("without", [None, 2])
def test_counts_equal_scikit_learns(weighted, without):
    score, label = rows(0)
    weight = np.random.default_rng(1).uniform(1, 9, len(score)) if weighted else None
    sweep = sweep_of(as_dataset(score, label), weight)
    kept = sweep.study.folds.of_frame != without
    curve = sweep.curve(without)
    for index in range(0, len(curve.threshold), 6):
        given = (label[kept], score[kept] >= curve.threshold[index])
        options = {"sample_weight": weight[kept] if weighted else None}
        tn, fp, fn, tp = confusion_matrix(*given, **options).ravel()
        counts = curve.counts.take(index)
        assert (counts.tp, counts.fp, counts.fn, counts.tn) == pytest.approx((tp, fp, fn, tn))
        assert counts.f_beta(2) == pytest.approx(fbeta_score(*given, beta=2, **options))


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("without", [None, 0])
@pytest.mark.parametrize(
    "asked",
    [
        {"min_recall": 0},
        {"min_recall": 0.9},
        {"min_recall": 0.5, "min_precision": 0.8},
        {"min_recall": 0.8, "max_clear_stopped": 0.2},
        {"min_recall": 0.3, "cost_false_stop": 4},
    ],
)
def test_the_choice_is_that_of_trying_every_score(seed, without, asked):
    score, label = rows(seed)
    sweep, requirements = sweep_of(as_dataset(score, label)), replace(PLAIN, **asked)
    kept = sweep.study.folds.of_frame != without
    score, label = score[kept], label[kept]
    qualifying = []
    for level in np.unique(score[score > 0]):
        tp, fp = np.sum(label & (score >= level)), np.sum(~label & (score >= level))
        fn = label.sum() - tp
        if (
            tp / label.sum() >= requirements.min_recall
            and tp / (tp + fp) >= requirements.min_precision
            and fp / np.sum(~label) <= requirements.max_clear_stopped
        ):
            merit = -fn - 4 * fp if requirements.by_cost else 5 * tp / (5 * tp + 4 * fn + fp)
            qualifying.append((merit, tp, (level + score[score < level].max(initial=0)) / 2))

    threshold = choose(sweep, requirements, without).threshold

    assert threshold == (pytest.approx(max(qualifying)[2]) if qualifying else None)


def test_of_equals_the_higher_recall_wins():
    sweep = sweep_of(as_dataset([0.9, 0.7, 0.6, 0.5, 0.1, 0.1], [1, 0, 0, 1, 0, 0]))
    assert choose(sweep, replace(PLAIN, min_recall=0, beta=1)).threshold == 0.3


def test_neighbouring_floats_are_still_told_apart():
    above = np.nextafter(0.3, 1)
    assert choose(sweep_of(as_dataset([above, 0.3] * 5, [1, 0] * 5)), PLAIN).threshold == above
