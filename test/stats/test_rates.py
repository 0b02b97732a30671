import math

import numpy as np
import pytest
from scipy.stats import poisson

from decision_node.stats.rates import burst_rate
from test.support.bursts import CASES, coverage


def test_single_stops_get_the_exact_poisson_interval():
    rate = burst_rate(np.ones(7), 2.0)
    assert rate.rate == 3.5
    assert poisson.sf(6, rate.low * 2) == pytest.approx(0.025)
    assert poisson.cdf(7, rate.high * 2) == pytest.approx(0.025)


def test_no_stops_still_have_an_upper_bound_and_no_time_has_no_rate():
    assert burst_rate(np.ones(0), 1).low == 0
    assert burst_rate(np.ones(0), 1).high == pytest.approx(-math.log(0.025))
    assert math.isnan(burst_rate(np.ones(0), 0).rate)


@pytest.mark.parametrize("case", CASES)
def test_the_interval_covers_single_stops_and_ten_bursts_or_more(case):
    found = coverage(CASES[case], trials=2000)
    assert min(found.false_stops, found.needless_s) >= 0.93
