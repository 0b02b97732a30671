import numpy as np
import pytest
from scipy import stats

from decision_node.stats.certificate import certify
from decision_node.stats.new_conditions import (
    correlation_limit,
    korn_graubard_bound,
    new_conditions_bound,
    probit_binomial_bound,
)
from test.support.walk_ins import critical_scores

SIZES = np.array([3, 20, 7, 7, 1, 40, 12] * 3)
RECORDING = np.repeat(np.arange(len(SIZES)), SIZES)


def clopper_pearson(units, misses, risk):
    return stats.beta.ppf(risk, units - misses, misses + 1)


@pytest.mark.parametrize("misses", [0, 8])
def test_with_no_correlation_the_probit_bound_is_clopper_pearson(misses):
    expected = clopper_pearson(SIZES.sum(), misses, 0.02)
    assert probit_binomial_bound(misses, SIZES, 0, 0.02) == pytest.approx(expected)


def test_at_the_probit_bound_so_few_misses_are_as_rare_as_the_risk():
    random, recall = np.random.default_rng(0), probit_binomial_bound(8, SIZES, 0.5, 0.1)
    effects, own = random.normal(size=(2, 20_000, len(RECORDING)))
    missed = (effects[:, RECORDING] + own) / np.sqrt(2) < stats.norm.ppf(1 - recall)
    assert (missed.sum(axis=1) <= 8).mean() == pytest.approx(0.1, abs=0.007)


def test_recordings_that_miss_all_or_nothing_count_about_once_each():
    missed, sizes = np.array([10.0] * 3 + [0] * 27), np.full(30, 10)
    worth = 29 * (stats.t.ppf(0.02, 299) / stats.t.ppf(0.02, 29)) ** 2
    expected = clopper_pearson(worth, worth / 10, 0.02)
    assert korn_graubard_bound(missed, sizes, 0.02) == pytest.approx(expected)


def test_the_limit_is_above_the_true_correlation_in_nine_trials_of_ten():
    random, recording = np.random.default_rng(0), np.repeat(np.arange(20), 15)
    draws = (random.normal(size=20)[recording] + random.normal(size=300) for _ in range(2000))
    above = [correlation_limit(values, recording) > 0.5 for values in draws]
    assert np.mean(above) == pytest.approx(0.9, abs=0.02)


def test_it_holds_in_new_recordings_where_the_plain_bound_does_not():
    random, plain, approximate = np.random.default_rng(0), [], []
    for _ in range(300):
        critical, recording = critical_scores(random, random.normal(size=20), 15)
        found = certify(critical, 0.95, 0.95)
        bound = new_conditions_bound(critical, recording, found.allowed_misses, 0.05)
        plain.append(1 - found.cap < found.recall_lower_bound)
        approximate.append(1 - found.cap < bound)
    assert np.mean(approximate) <= 0.05 < 0.12 < np.mean(plain)


def test_there_is_none_under_twenty_recordings():
    critical, recording = critical_scores(np.random.default_rng(0), np.zeros(19), 15)
    assert new_conditions_bound(critical, recording, 8, 0.05) is None


def test_equal_scores_do_not_let_the_order_of_events_decide():
    critical = np.where(np.arange(len(RECORDING)) % 50, 1.0, 0.5)
    forwards = new_conditions_bound(critical, RECORDING, 8, 0.05)
    assert forwards == pytest.approx(new_conditions_bound(critical[::-1], RECORDING[::-1], 8, 0.05))
    assert 0.5 < new_conditions_bound(np.ones(len(RECORDING)), RECORDING, 8, 0.05) < forwards
