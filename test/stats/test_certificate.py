import numpy as np
import pytest
from scipy.stats import binom, binomtest

from decision_node.stats.certificate import certify, units_needed
from test.support.walk_ins import FAILURE_LIMIT, failure_rates


@pytest.mark.parametrize(("floor", "needed"), [(0.95, 59), (0.99, 299), (0.0, 1), (1.0, None)])
def test_the_events_that_a_floor_needs(floor, needed):
    assert units_needed(floor, 0.05) == needed


def test_one_event_too_few_gets_no_certificate():
    assert not certify(np.full(58, 0.9), 0.95, 0.95).granted
    assert certify(np.full(59, 0.9), 0.95, 0.95).granted


@pytest.mark.parametrize("units", [59, 93, 300, 1000])
@pytest.mark.parametrize("floor", [0.8, 0.95])
def test_the_cap_and_the_bound_are_those_of_the_binomial(units, floor):
    critical = np.random.default_rng(units).random(units)
    misses = max(k for k in range(units) if binom.cdf(k, units, 1 - floor) <= 0.05)
    exact = binomtest(units - misses, units, alternative="greater").proportion_ci(0.95).low

    certificate = certify(critical, floor, 0.95)

    assert certificate.cap == np.sort(critical)[misses]
    assert certificate.recall_lower_bound == pytest.approx(exact)
    assert certificate.recall_lower_bound >= floor


def test_events_that_nothing_catches_raise_the_number_needed():
    certificate = certify(np.array([0.0] + [0.9] * 69), 0.95, 0.95)
    assert (certificate.granted, certificate.needed) == (False, 93)
    assert certificate.supported_recall < 0.95


def test_options_divide_the_risk():
    critical = np.linspace(0.1, 0.9, 400)
    assert certify(critical, 0.9, 0.95, options=5).cap == certify(critical, 0.9, 0.99).cap
    assert certify(critical, 0.9, 0.95, options=5).cap < certify(critical, 0.9, 0.95).cap


def test_the_certificate_fails_in_one_trial_of_twenty_and_the_floor_alone_far_more_often():
    rates = failure_rates(events=59)
    assert rates.refused == 0
    assert rates.certified <= FAILURE_LIMIT
    assert rates.certified > 0.02, "so cautious a tuner would not test the bound"
    assert rates.plain > 0.4
