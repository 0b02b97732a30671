"""What a refusal tells the user to do must be worth doing, and must work."""

import math
import re
from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binom

from decision_node.tuning.refusal import Limit
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import tune
from test.support.cli import run
from test.support.scenes import dataset
from test.support.walk_ins import walk_ins


def missing(missed, events, frames=10, seen_from=None):
    """The first ``missed`` events have one frame that is never seen, or are seen late."""
    lengths = [frames if n >= missed or seen_from else 1 for n in range(events)]
    label = np.concatenate([[0] * 20 + [1] * length for length in lengths])
    score = np.concatenate(
        [
            [0] * 20 + [0.9 * (n >= missed or i >= (seen_from or frames)) for i in range(length)]
            for n, length in enumerate(lengths)
        ]
    )
    return dataset(score, label)


def refusal_of(data, **asked):
    return tune(data, Requirements(**asked)).refusal


@pytest.mark.parametrize(
    ("asked", "limit", "option"),
    [
        ({"min_precision": 0.9999}, Limit.PRECISION, "--min-precision 0.9999"),
        ({"max_clear_stopped": 0.0001}, Limit.CLEAR_STOPPED, "--max-clear-stopped 0.0001"),
        ({"max_false_stops_per_hour": 0}, Limit.CEILING, "--max-false-stops-per-hour 0"),
    ],
)
def test_the_conflict_is_named_and_no_floor_under_a_half_is_offered(asked, limit, option):
    score, label, _ = walk_ins(np.random.default_rng(0), 100)
    # A long clear stretch with a strong ghost, which only a threshold that misses most avoids.
    ghost = [0] * 100 + [np.quantile(score[label == 1], 0.9)] + [0] * 100
    data = dataset(np.append(score, ghost), np.append(label, np.zeros(len(ghost))))
    refusal = refusal_of(data, **asked)
    assert refusal.conflicts == ((limit,),)
    assert any(option in reason for reason in refusal.reasons)
    assert [each.min_recall for each in refusal.alternatives] == [0.95, 0.95]
    for each in refusal.alternatives:
        assert refusal.dropped_by(each) == [limit] and option in refusal.terms_of(each)
        assert tune(data, each).qualified


def test_only_the_limits_that_are_in_the_way_are_dropped():
    data = dataset(*walk_ins(np.random.default_rng(0), 100))
    refusal = refusal_of(
        data, min_precision=0.999, max_clear_stopped=0.001, max_false_stops_per_hour=1e6
    )
    assert refusal.conflicts == ((Limit.PRECISION, Limit.CLEAR_STOPPED),)
    assert {each.max_false_stops_per_hour for each in refusal.alternatives} == {1e6}


def test_the_deadline_is_named_and_never_dropped():
    refusal = refusal_of(missing(20, 100, frames=100, seen_from=8))
    assert refusal.conflicts == ((Limit.DEADLINE,),)
    assert any("(--deadline-s 0.5), 20 of those 20" in reason for reason in refusal.reasons)
    assert {each.deadline_s for each in refusal.alternatives} == {0.5}


@pytest.mark.parametrize("asked", [{}, {"min_recall": 0.3}])
def test_a_hopeless_detector_is_offered_nothing(asked):
    refusal = refusal_of(missing(18, 20, seen_from=10), **asked)
    assert (refusal.alternatives, refusal.more_needed) == ((), None)
    assert not any("support a floor" in reason for reason in refusal.reasons)


@pytest.mark.parametrize(("missed", "events"), [(0, 20), (1, 70), (1, 25), (4, 100)])
def test_the_number_to_collect_is_the_least_that_passes_at_the_same_miss_rate(missed, events):
    def passes(total):
        return binom.cdf(math.ceil(total * missed / events), total, 0.05) <= 0.05

    total = events + refusal_of(missing(missed, events)).more_needed
    assert total == next(filter(passes, range(events, 10**4)))


def test_collecting_what_growing_asks_for_ends_in_a_certificate():
    total = 50 + refusal_of(missing(1, 50), growing=True).more_needed
    assert tune(missing(math.ceil(total / 50), total), Requirements(growing=True)).qualified


@pytest.mark.parametrize(("missed", "words"), [(5, "has to change"), (1, "may be bad luck")])
def test_it_says_when_no_amount_of_data_would_help(missed, words):
    refusal = refusal_of(missing(missed, 20, frames=30))
    assert refusal.more_needed is None
    assert "no amount of data" in refusal.reasons[0] and words in refusal.reasons[0]
    assert "collect" not in " ".join(refusal.reasons)


def test_more_events_are_not_asked_for_while_frame_recall_is_out_of_reach():
    label = np.tile([0] * 20 + [1] * 10, 20)
    refusal = refusal_of(dataset(0.9 * label * (np.arange(600) % 30 < 25), label))
    assert refusal.more_needed is None and "no amount of data" in refusal.reasons[1]


def test_an_uncertified_alternative_does_not_keep_growing():
    asked = Requirements(growing=True)
    _, plain = tune(missing(0, 20), asked).refusal.alternatives
    assert plain == replace(asked, growing=False, confidence_level=None)


def test_on_kitti_a_band_never_needs_fewer_events_than_a_threshold(real_data, tmp_path):
    def refused(floor):
        columns = "--score-column", "camera", "--verifier-column", "lidar"
        options = "--max-escalation", 0.3, "--min-recall", floor, "-o", tmp_path / "p", "--json"
        return run("calibrate", real_data / "kitti/scores.csv", *columns, *options).json

    hopeless, slow = refused(0.95), refused(0.6)
    assert hopeless["refusal"]["more_needed"] is None
    assert "No amount of such data" in hopeless["band"]["recommendation"]
    band = int(re.search(r"needs about (\d+) events", slow["band"]["recommendation"])[1])
    assert band > 20 + slow["refusal"]["more_needed"]
