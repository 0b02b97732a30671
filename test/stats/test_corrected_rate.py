import math
from dataclasses import astuple

import numpy as np
import pytest
from scipy.stats import beta

from decision_node.recording import Label
from decision_node.stats.corrected_rate import SampledStops, corrected_rate
from decision_node.stats.rates import burst_rate
from test.support.judged_stops import CASES, coverage

FALSE, RIGHT, NONE = Label.CLEAR, Label.HAZARD, Label.UNLABELLED


def rate(*groups, hours=1):
    """Each group is a count of single stops, the judge's word, people's, and whether drawn."""
    count, *columns = np.array(groups).T
    by_judge, by_people, drawn = (np.repeat(column, count) for column in columns)
    start_s = np.arange(count.sum()) * 100.0
    return corrected_rate(SampledStops(by_judge, by_people, drawn > 0, start_s, start_s + 1), hours)


def test_each_of_the_judges_groups_takes_the_share_that_people_found_in_it():
    doubted = (9, FALSE, FALSE, 1), (1, FALSE, RIGHT, 1), (90, FALSE, NONE, 0)
    upheld = (2, RIGHT, FALSE, 1), (18, RIGHT, RIGHT, 1), (180, RIGHT, NONE, 0)
    assert rate(*doubted, *upheld, hours=2).rate == pytest.approx((90 + 20) / 2)


def test_among_very_many_stops_the_interval_is_jeffreys():
    found = rate((6, FALSE, FALSE, 1), (14, FALSE, RIGHT, 1), (99_980, FALSE, NONE, 0), hours=1e5)
    assert (found.low, found.high) == pytest.approx(beta.ppf((0.025, 0.975), 6.5, 14.5), abs=1e-3)


def test_stops_picked_for_being_false_do_not_raise_the_estimate():
    sample = (5, RIGHT, FALSE, 1), (5, RIGHT, RIGHT, 1)
    assert rate(*sample, (40, RIGHT, FALSE, 0), (50, RIGHT, NONE, 0)).rate == pytest.approx(50)


def test_when_people_labelled_every_stop_the_judge_changes_nothing():
    found = rate((7, RIGHT, FALSE, 0), (5, FALSE, RIGHT, 0))
    assert astuple(found) == pytest.approx(astuple(burst_rate(np.ones(7), 1)))


def test_no_stop_at_all_is_a_rate_of_zero_with_room_above_it():
    found = rate((0, RIGHT, NONE, 0))
    assert found.rate == 0 and found.high > 3


def test_what_nobody_checked_is_unknown_or_taken_as_false():
    assert math.isnan(rate((50, RIGHT, NONE, 0)).rate)
    found = rate((1, FALSE, FALSE, 1), (50, RIGHT, NONE, 0))
    assert (found.low, found.rate) == pytest.approx((0, 51))


@pytest.mark.parametrize("name", ["a judge fooled by 60% of ghosts", "60 bursts of 5 on average"])
def test_the_interval_covers_the_true_rate(name):
    assert coverage(CASES[name], 200).covered >= 0.93
