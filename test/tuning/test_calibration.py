import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.calibration import _sigmoid_calibration
from sklearn.isotonic import IsotonicRegression
from sklearn.metrics import brier_score_loss

from decision_node.core.policy import Isotonic, Platt
from decision_node.tuning.arrays import as_dataset
from decision_node.tuning.calibration import (
    ScoreBins,
    choose_calibration,
    fit_isotonic,
    fit_platt,
    probabilities,
)
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

ALL = range(5)


def overconfident(score):
    return expit(0.4 * logit(score) - 1)


def sample(size, truth=overconfident, seed=0):
    random = np.random.default_rng(seed)
    score = random.integers(1, 1000, size) / 1000
    return score, random.random(size) < truth(score)


def study_of(score, label):
    return Study.of(as_dataset(score, label), Requirements())


def bins_of(score, label):
    return ScoreBins.of(study_of(score, label), "score")


def test_platt_equals_scikit_learns():
    score, label = sample(3000)
    a, b = _sigmoid_calibration(logit(score), label)
    fitted = bins_of(score, label).fit(fit_platt, ALL)
    assert (fitted.a, fitted.b) == pytest.approx((-a, -b), abs=1e-4)


def test_isotonic_equals_scikit_learns():
    score, label = sample(3000)
    grid = np.linspace(0.0001, 1, 777)
    expected = IsotonicRegression(out_of_bounds="clip").fit(score, label).predict(grid)
    fitted = bins_of(score, label).fit(fit_isotonic, ALL)
    assert probabilities(fitted, grid) == pytest.approx(expected, abs=1e-6)


def test_brier_scores_are_out_of_fold():
    score, label = sample(3000)
    study, predicted = study_of(score, label), np.zeros(3000)
    for fold in ALL:
        out = study.folds.of_frame == fold
        fitted = IsotonicRegression(out_of_bounds="clip").fit(score[~out], label[~out])
        predicted[out] = fitted.predict(score[out])

    tried = choose_calibration(ScoreBins.of(study, "score")).tried

    assert tried["none"].brier == pytest.approx(brier_score_loss(label, score))
    assert tried["isotonic"].brier == pytest.approx(brier_score_loss(label, predicted))
    assert tried["platt"].ece < 0.03 < 0.1 < tried["none"].ece


def test_frames_with_no_detection_get_their_own_rate_and_leave_the_curve_alone():
    score, label = sample(1000)
    with_empty = np.append(score, np.zeros(5000)), np.append(label, np.arange(5000) < 50)
    plain, padded = (bins_of(*d).fit(fit_platt, ALL) for d in ((score, label), with_empty))
    assert (padded.a, padded.b, padded.empty) == pytest.approx((plain.a, plain.b, 0.01))


def two_steps(score):
    return np.where(score < 0.2, 0.02, np.where(score < 0.8, 0.5, 0.55))


@pytest.mark.parametrize(
    ("size", "truth", "method"),
    [
        (2000, overconfident, "platt"),
        (5000, two_steps, "isotonic"),
        (900, two_steps, "platt"),
    ],
)
def test_the_method_is_the_best_that_there_are_labels_enough_for(size, truth, method):
    calibration = choose_calibration(bins_of(*sample(size, truth)))
    assert calibration.method == method


def test_scores_that_are_probabilities_already_are_left_alone():
    score = np.repeat([0.2, 0.5, 0.8], 100)
    calibration = choose_calibration(bins_of(score, np.tile(np.arange(100), 3) < score * 100))
    assert (calibration.method, calibration.calibrator) == ("none", None)


@pytest.mark.parametrize("calibrator", [Platt(2, -1, 0.01), Isotonic((0.2, 0.7), (0.1, 0.9), 0.02)])
def test_many_probabilities_equal_the_robots_one_by_one(calibrator):
    score = np.linspace(0, 1, 41)
    assert probabilities(calibrator, score) == pytest.approx([*map(calibrator.probability, score)])
