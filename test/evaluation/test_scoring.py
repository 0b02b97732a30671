"""Each metric against an independent calculation."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import binomtest
from sklearn import metrics

from decision_node.evaluation.candidates import prepare
from decision_node.evaluation.scoring import Catches, Scorecard
from decision_node.evaluation.specification import Aggregation, Bar, Metric
from decision_node.evaluation.specification_file import load_specification
from decision_node.stats.false_stops import Stops
from decision_node.stats.spans import Spans
from decision_node.tuning.effective import Prediction
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import drives, judge, write_spec

STRATA = {"by": ["site"], "min_events": 5}
MIX = {"site": {"north": 0.2, "south": 0.8}}
COLUMNS = drives()
LABEL, SCORE, SOUTH = COLUMNS["label"], COLUMNS["camera"], COLUMNS["site"] == "south"
POSITIVE = SCORE >= 0.5
ORACLES = {
    Metric.RECALL: lambda w: metrics.recall_score(LABEL, POSITIVE, sample_weight=w),
    Metric.PRECISION: lambda w: metrics.precision_score(LABEL, POSITIVE, sample_weight=w),
    Metric.F_BETA: lambda w: metrics.fbeta_score(LABEL, POSITIVE, beta=2, sample_weight=w),
    Metric.BRIER: lambda w: metrics.brier_score_loss(LABEL, SCORE, sample_weight=w),
}


def scorecard(folder, mix=MIX):
    spec = write_spec(folder, strata=STRATA, data={"production_mix": mix})
    sample = prepare(load_specification(spec)).entries["camera"].test
    return Scorecard(sample, Prediction(POSITIVE, POSITIVE), 2.0, lambda: SCORE)


@pytest.mark.parametrize("metric", ORACLES)
def test_overall_weighted_macro_and_worst_agree_with_scikit_learn(folder, metric):
    card, oracle, bar = scorecard(folder), ORACLES[metric], Bar(metric, 0.5)
    north, south = oracle(1.0 * ~SOUTH), oracle(1.0 * SOUTH)
    assert card.check(bar).value == pytest.approx(oracle(None))
    weighted = oracle(np.where(SOUTH, 0.8 / 0.25, 0.2 / 0.75))
    assert card.check(replace(bar, weighted=True)).value == pytest.approx(weighted)
    assert card.check(replace(bar, over=Aggregation.MACRO)).value == pytest.approx(
        (north + south) / 2
    )
    worst = card.check(replace(bar, over=Aggregation.WORST))
    assert (worst.value, worst.stratum) == (pytest.approx(south), "site=south")


def test_a_mix_of_sites_and_labels_gives_each_its_share(folder):
    card = scorecard(folder, MIX | {"label": {"hazard": 0.01, "clear": 0.99}})
    weight = np.where(SOUTH, 0.8 / 0.25, 0.2 / 0.75) * np.where(LABEL, 0.01 / 0.125, 0.99 / 0.875)
    assert card.overall(Metric.PRECISION, True) == pytest.approx(ORACLES[Metric.PRECISION](weight))


def test_false_stops_are_counted_where_they_happen(folder):
    card, drive_h = scorecard(folder), 32 / 3600
    start_ns = card.sample.study.frame_times_ns(np.array([3, 8, 3 * 320 + 3, 7 * 320 + 5]))
    halts = Spans(start_ns, start_ns + 10**8)  # Two in the north, two in the south.
    card = replace(card, prediction=replace(card.prediction, stops=Stops(halts, halts)))
    for metric, each in ((Metric.FALSE_STOPS_PER_HOUR, 1), (Metric.NEEDLESS_S_PER_HOUR, 0.1)):
        assert card.by_stratum(metric) == pytest.approx(
            {"site=north": 2 * each / (6 * drive_h), "site=south": 2 * each / (2 * drive_h)}
        )


def test_false_stops_needless_time_and_the_brier_score_are_those_of_calibrate(folder):
    options = ("--score-column", "camera", "--min-recall", 0.8, "--confidence-level", "none")
    table = folder / "scores.csv"
    alone = run("calibrate", table, "-o", folder / "p", *options, "--hold-s", 0, "--json").json
    bars = {"false_stops_per_hour": 1000, "brier": 1, "needless_s_per_hour": 1000}
    camera = judge(folder, bars=bars)["candidates"]["camera"]
    stops, brier, seconds = (check["value"] for check in camera["checks"])
    assert stops == pytest.approx(alone["held_out"]["false_stops_per_hour"]["rate"])
    assert seconds == pytest.approx(alone["held_out"]["needless_s_per_hour"]["rate"])
    assert brier == pytest.approx(alone["calibration"]["brier_calibrated"], abs=1e-5)
    for key in ("false_stops", "needless_s"):
        assert camera["held_out"][key] == alone["held_out"][key] > 0


def test_a_candidate_that_hardly_moves_fails_a_bar_on_false_stops(folder):
    stuck = np.where(np.arange(len(LABEL)) % 80 < 30, 0.0, 0.9)  # From 4 s before each hazard.
    write_table(folder / "scores.csv", **COLUMNS | {"camera": stuck})
    asked = {"tuning": {"max_clear_stopped": 1}, "bars": {"false_stops_per_hour": 20}}
    camera = judge(folder, **asked)["candidates"]["camera"]
    assert camera["held_out"]["false_stops"] == 0
    assert camera["failures"] == [
        "needless_s_per_hour is 1350 and must be <= 100: missed by 1.25e+03"
    ]
    asked["bars"]["needless_s_per_hour"] = 1400
    assert judge(folder, **asked)["candidates"]["camera"]["passed"]


def test_a_tuned_policy_gets_no_credit_for_catching_more_than_its_floor_needs():
    def exact(caught):
        return binomtest(caught, 100, alternative="greater").proportion_ci(0.95).low

    everywhere, none_missed = np.ones(1, bool), np.zeros(100, bool)
    tuned = Catches(np.zeros(100, int), none_missed, 0.05, tuned_here=True)
    assert tuned.bound(everywhere, 0.9) == pytest.approx(exact(96))
    assert replace(tuned, tuned_here=False).bound(everywhere, 0.9) == pytest.approx(exact(100))
    five_missed = replace(tuned, missed=np.arange(100) < 5)
    assert five_missed.bound(everywhere, 0.9) == pytest.approx(exact(95))
    assert exact(95) < 0.9 < exact(96)


def test_a_small_stratum_cannot_be_certified_although_the_whole_is(folder):
    bars = {"certified_event_recall": [0.8, {"limit": 0.8, "over": "worst"}]}
    result = judge(folder, strata=STRATA, bars=bars, tuning={"confidence_level": 0.95})
    whole, worst = result["candidates"]["lidar"]["checks"]
    assert (whole["passed"], worst["passed"], worst["stratum"]) == (True, False, "site=south")
    assert worst["value"] == pytest.approx(0.025 ** (1 / 8))


def test_recordings_can_be_tagged_by_name_in_the_specification(folder):
    tags = {"shift": {"early": ["*_0[0-2]"], "late": ["*_0[3-7]"]}}
    result = judge(folder, data={"tags": tags}, strata={"by": ["shift", "site"], "min_events": 1})
    strata = result["candidates"]["camera"]["checks"][0]["strata"]
    assert list(strata) == ["shift=early", "shift=late", "site=north", "site=south"]


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"strata": {"by": ["site"], "min_events": 9}}, "site=south has 8 events"),
        ({"strata": {"by": ["sight"], "min_events": 1}}, "'sight'"),
        ({"data": {"production_mix": {"site": {"north": 1}}}}, "also has 'south'"),
        ({"data": {"production_mix": {"site": {"north": 0.5, "sout": 0.5}}}}, "mean 'south'"),
        ({"strata": STRATA, "data": {"tags": {"site": {"a": ["*_00"]}}}}, "has no tag 'site'"),
    ],
)
def test_strata_that_the_data_cannot_fill_are_refused(folder, sections, words):
    assert words in refusal("evaluate", write_spec(folder, **sections))
