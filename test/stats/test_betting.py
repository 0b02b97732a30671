"""The bounds for growing data and for recordings' averages."""

import numpy as np
import pytest
from scipy.integrate import quad
from scipy.stats import binom

from decision_node.stats.betting import averages_support, growing_supports
from decision_node.stats.certificate import (
    allowed_misses,
    averages_lower_bound,
    certify,
    certify_averages,
    recall_lower_bound,
    units_needed,
)
from test.support.walk_ins import critical_scores


def chance_of_ever_passing(growing, every, up_to=1000):
    """Exactly, for a threshold that misses 5%: the paths that pass are taken out as they do."""
    alive = np.ones(1)
    for units in range(every, up_to + 1, every):
        alive = np.convolve(alive, binom.pmf(np.arange(every + 1), every, 0.05))
        if (misses := allowed_misses(units, 0.95, 0.05, growing)) is not None:
            alive[: misses + 1] = 0
    return 1 - alive.sum()


def test_retrying_breaks_the_plain_bound_and_not_the_growing_one():
    assert chance_of_ever_passing(False, 10) > 0.2
    assert 0.04 < chance_of_ever_passing(True, 1) <= 0.05


@pytest.mark.parametrize("units", [82, 83, 200, 500])
def test_the_growing_test_is_the_mean_likelihood_ratio(units):
    for misses in range(20):

        def ratio(rate, misses=misses):
            return binom.pmf(misses, units, rate) / binom.pmf(misses, units, 0.05)

        passes = quad(ratio, 0, 0.04)[0] / 0.04 >= 20
        assert growing_supports(units, misses, 0.95, 0.05) == passes
        counts = np.array([units - misses, misses])
        assert averages_support(np.arange(2), counts, 0.95, 0.05, growing=True) == passes


def test_growing_needs_83_events_and_promises_the_floor_alone():
    assert units_needed(0.95, 0.05, growing=True) == 83
    assert not certify(np.full(82, 0.9), 0.95, 0.95, growing=True).granted
    assert certify(np.full(500, 0.9), 0.95, 0.95, growing=True).recall_lower_bound == 0.95
    assert recall_lower_bound(82, 0, 0.05, True) < 0.95 < recall_lower_bound(83, 0, 0.05, True)


@pytest.mark.parametrize("recordings", [59, 120, 400])
@pytest.mark.parametrize("share", [1, 0.5, 0.1])
def test_averages_under_the_floor_pass_in_at_most_one_trial_of_twenty(recordings, share):
    """Exactly, where a recording misses either that share or nothing, and 5% on average."""
    bad = np.arange(recordings + 1)
    passes = [
        averages_support(np.array([0, share]), np.array([recordings - n, n]), 0.95, 0.05)
        for n in bad
    ]
    assert passes[0]
    assert binom.pmf(bad, recordings, 0.05 / share)[passes].sum() <= 0.05


def test_averages_pass_a_good_detector_that_the_worst_event_rule_refuses():
    random = np.random.default_rng(0)
    critical, recording = critical_scores(random, random.normal(size=120), 20)
    worst = certify(critical.reshape(120, 20).min(axis=1), 0.95, 0.95)
    assert worst.cap < 0.01 < certify_averages(critical, recording, 0.95, 0.95).cap < 0.05


@pytest.mark.parametrize("growing", [False, True])
def test_the_cap_is_the_highest_threshold_whose_averages_reach_the_floor(growing):
    random = np.random.default_rng(1)
    critical, recording = random.random(400), random.integers(100, size=400) * 3
    cap = certify_averages(critical, recording, 0.9, 0.95, growing=growing).cap

    def bound(threshold):
        missed = [(critical[recording == r] < threshold).mean() for r in set(recording)]
        return averages_lower_bound(np.array(missed), 0.05, growing)

    assert bound(cap) >= 0.9 > bound(critical[critical > cap].min())


@pytest.mark.parametrize("recordings", [0, 1, 58])
def test_no_average_is_certified_on_under_59_recordings(recordings):
    recording = np.repeat(np.arange(recordings), 10)
    found = certify_averages(np.full(len(recording), 0.9), recording, 0.95, 0.95)
    assert (found.granted, found.needed, found.needed_at_this_rate) == (False, 59, 59)


def test_the_recordings_needed_at_this_rate_are_enough():
    def copies(count):
        critical = np.tile([0] + [0.9] * 49, count)
        return certify_averages(critical, np.arange(len(critical)) // 5, 0.95, 0.95)

    tens = -(-copies(1).needed_at_this_rate // 10)
    assert copies(tens).granted and not copies(tens - 1).granted
