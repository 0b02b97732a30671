"""The simulations print their figures under ``pytest -s``; docs/results.md quotes them."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy import signal, special, stats

from decision_node.core.units import NS_PER_S
from decision_node.health.drift import DriftWatcher, compare_blocks, drift_reference
from decision_node.recording import Frames, Recording


def format_1(source="front", **changes):
    stored = {"correlation": 0.1, "block_means": [0.1] * 5 + [0.2] * 5, **changes}
    return {"format": 1, "sources": {source: stored}}


def scene(rng, minutes, shift=0.0, memory_s=10):
    """One score a second, each much like the last."""
    kept = math.exp(-1 / memory_s)
    noise = rng.normal(size=minutes * 60 + 1) * math.sqrt(1 - kept**2)
    return special.expit(signal.lfilter([1], [1, -kept], noise) - 1 + shift)


def reference(scores, timed=True):
    time_ns = np.arange(len(scores)) * NS_PER_S if timed else None
    frames = Frames(scores, np.zeros(len(scores), np.int8), time_ns, time_ns)
    return drift_reference([Recording("r", Path("r"), "", {"front": frames})])


def watch(stored, scores):
    watcher = DriftWatcher({"drift_reference": stored}, "front")
    for second, score in enumerate(scores):
        drift = watcher.drift(second * NS_PER_S)
        watcher.add(score)
    return drift


def test_the_rank_test_agrees_with_scipy_when_most_blocks_tie():
    rng = np.random.default_rng(0)
    recent, stored = rng.poisson(1, 30) / 10, np.sort(rng.poisson(0.5, 100) / 10)
    oracle = stats.mannwhitneyu(recent, stored, use_continuity=False, method="asymptotic")
    drift = compare_blocks(recent.tolist(), stored.tolist(), 0)
    assert (drift.rank, drift.p_value) == pytest.approx((oracle.statistic / 3000, oracle.pvalue))


@pytest.mark.parametrize(
    ("shift", "memory_s", "low", "high"), [(0, 10, 0, 0.05), (0, 120, 0, 0.05), (1, 10, 0.9, 1)]
)
def test_drift_is_rare_in_the_same_scene_and_found_in_another(shift, memory_s, low, high):
    rng, runs = np.random.default_rng(1), 300
    drifting = 0
    for _ in range(runs):
        stored = reference(scene(rng, 60, 0, memory_s))
        drifting += watch(stored, scene(rng, 30, shift, memory_s).tolist()).drifting
    print(f"shift {shift}, memory {memory_s} s: drifting in {drifting / runs:.1%} of {runs} runs")
    assert low <= drifting / runs <= high


def test_a_long_recording_gives_a_small_plain_reference():
    stored = reference(scene(np.random.default_rng(0), 1000))
    assert json.loads(json.dumps(stored)) == stored
    assert len(json.dumps(stored)) < 1000


def test_short_or_untimed_data_gives_no_reference():
    assert reference(np.zeros(9 * 60)) is None
    assert reference(np.zeros(3600), timed=False) is None


def test_empty_scenes_and_invalid_frames_are_no_drift():
    scores = np.tile([0, np.nan], 600)
    drift = watch(reference(scores), scores)
    assert (drift.rank, drift.drifting) == (0.5, False)


def test_a_reference_of_format_1_gives_advice_after_ten_blocks():
    assert watch(format_1(), [0.9] * 600) is None
    assert watch(format_1(), [0.9] * 601).drifting


@pytest.mark.parametrize(
    "stored",
    [
        None,
        "text",
        [],
        {**format_1(), "format": 2},
        {"format": 1, "sources": 3},
        format_1("rear"),
        format_1(correlation=1),
        *(
            format_1(block_means=means)
            for means in (None, [0.1], ["a"] * 10, [math.nan] * 10, [[0.1]] * 10, [7] * 10)
        ),
    ],
)
def test_a_malformed_reference_gives_no_advice(stored):
    assert watch(stored, [0.9] * 700) is None
