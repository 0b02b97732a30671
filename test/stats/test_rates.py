import math

import numpy as np
import pytest
from scipy.stats import poisson

from decision_node.core.decision import Cause
from decision_node.core.units import to_ns
from decision_node.recording import Label, Labels, Stop
from decision_node.stats.rates import episodes, judge_stops, poisson_rate


def stop(start_s, end_s, reason=Cause.HAZARD):
    return Stop(to_ns(start_s), to_ns(end_s), reason)


def test_the_interval_leaves_the_stated_tails():
    rate = poisson_rate(7, 2.0)
    assert rate.rate == 3.5
    assert poisson.sf(6, rate.low * 2) == pytest.approx(0.025)
    assert poisson.cdf(7, rate.high * 2) == pytest.approx(0.025)


def test_no_stops_still_have_an_upper_bound_and_no_time_has_no_rate():
    assert poisson_rate(0, 1).low == 0
    assert poisson_rate(0, 1).high == pytest.approx(-math.log(0.025))
    assert math.isnan(poisson_rate(0, 0).rate)


def test_stops_under_five_seconds_apart_are_one_episode():
    assert episodes([stop(0, 1), stop(5.9, 7), stop(12, 13)]) == [stop(0, 7), stop(12, 13)]


def test_a_fault_just_before_a_sighting_does_not_hide_it():
    assert episodes([stop(0, 1, Cause.STALE), stop(2, 3)]) == [stop(0, 3)]


def test_a_stop_is_false_only_wholly_in_clear_time():
    start_ns, end_ns = np.array([[0, 5, 10, 20], [5, 10, 12, 30]]) * to_ns(1)
    labels = Labels.complete(start_ns, end_ns, np.array([False, False, True, False]))
    stops = [stop(4, 10), stop(9, 11), stop(12, 13), stop(19, 21), stop(21, 22, Cause.STALE)]
    unknown = Label.UNLABELLED
    assert judge_stops(stops, labels) == [Label.CLEAR, Label.HAZARD, unknown, unknown, None]
