"""The judge against a count on a grid of milliseconds, and what no input may change."""

from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.recording import Labels
from decision_node.stats.coverage import Coverage, parked
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.spans import Spans, union

LENGTH = 600
STEP_NS = 100 * NS_PER_MS
STEPS = Spans(np.arange(LENGTH) * STEP_NS, np.arange(1, LENGTH + 1) * STEP_NS)


def runs(random, values, longest):
    return np.repeat(random.choice(values, LENGTH), random.integers(1, longest, LENGTH))[:LENGTH]


def figures_of(label, watched, stopped, sighted):
    known = STEPS.take(label >= 0)
    labels = Labels.complete(known.start_ns, known.end_ns, label[label >= 0] == 1)
    coverage = Coverage(LENGTH * STEP_NS, labels, union(STEPS.take(watched)), Spans.of([]))
    return StopJudge([coverage]).figures(
        Stops(union(STEPS.take(stopped)), union(STEPS.take(sighted)))
    )


def scene(seed):
    random = np.random.default_rng(seed)
    label, watched = runs(random, [0, 0, 0, 0, 1, -1], 40), runs(random, [True] * 9 + [False], 20)
    sighted = runs(random, [False, False, True], 12) & watched
    return label, watched, sighted | ~watched | runs(random, [False] * 9 + [True], 8), sighted


@pytest.mark.parametrize("seed", range(40))
def test_the_figures_equal_those_counted_step_by_step(seed):
    label, watched, stopped, sighted = scene(seed)
    false = unlabelled = 0
    for is_stop, steps in groupby(range(LENGTH), stopped.__getitem__):
        steps = list(steps)
        if is_stop and sighted[steps].any() and 1 not in label[steps]:
            known = (label[steps] == 0)[watched[steps]].all()
            false, unlabelled = false + known, unlabelled + (not known)
    near = np.array([1 in label[max(step - 20, 0) : step + 11] for step in range(LENGTH)])

    found = figures_of(label, watched, stopped, sighted)

    assert (found.false_stops, found.unlabelled_stops) == (false, unlabelled)
    assert found.needless_s == pytest.approx((sighted & (label == 0) & ~near).sum() / 10)
    assert found.unlabelled_s == pytest.approx((sighted & (label == -1) & ~near).sum() / 10)
    assert found.hours == pytest.approx(watched.sum() / 36_000)


@pytest.mark.parametrize("seed", range(40))
def test_more_stopping_never_lowers_needless_time(seed):
    label, watched, stopped, sighted = scene(seed)
    random, seconds = np.random.default_rng(seed), []
    for _ in range(6):
        seconds.append(figures_of(label, watched, stopped, sighted).needless_s)
        sighted = sighted | runs(random, [False, False, True], 30)
        stopped = stopped | sighted
    assert seconds == sorted(seconds)


def seconds(*pairs):
    return Spans.of((start * NS_PER_S, end * NS_PER_S) for start, end in pairs)


@pytest.mark.parametrize(
    ("sightings", "expected"),
    [
        ([], [(0, 100)]),
        ([(0, 100)], []),
        ([(0, 60)], [(60, 100)]),
        ([(40, 45)], [(0, 100)]),
        ([(40, 70)], [(0, 40), (70, 100)]),
        ([(40, 100)], [(0, 40)]),
        ([(start, start + 1) for start in range(0, 100, 4)], []),
    ],
)
def test_a_robot_is_parked_only_where_it_was_free_to_go(sightings, expected):
    found = parked(seconds((0, 100), (200, 205)), seconds(*sightings))
    assert list(zip(found.start_ns / NS_PER_S, found.end_ns / NS_PER_S, strict=True)) == expected


def test_recordings_that_span_centuries_are_refused():
    part = Coverage(0, Labels.none(), Spans.of([]), Spans.of([]))
    with pytest.raises(InputError, match="clock steps"):
        StopJudge([replace(part, end_ns=1_750_000_000 * NS_PER_S)] * 6)
