"""The certificate's kinds, alone and together, in ``calibrate`` and ``evaluate``."""

import numpy as np
import pytest

from decision_node.policy_file import load_policy
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import column, judge, write_spec
from test.support.walk_ins import walk_ins

AVERAGES = ("--independent", "recording-averages")
BAND = ("--verifier-column", "big", "--max-escalation", 0.5, "--min-precision", 0.9)
TWO_SOURCES = ("--score-column", "score", "--score-column", "big")


def drives(folder, events, recordings):
    score, label, names = walk_ins(np.random.default_rng(0), events, recordings, alike=0.3)
    columns = {"score": score, "big": 0.05 + 0.9 * label, "label": label}
    site = np.where(names % 2, "north", "south")
    time_s = np.arange(len(label)) / 10
    return write_table(folder / "scores.csv", recording=names, site=site, time=time_s, **columns)


def calibrate(table, *options):
    return run("calibrate", table, "--hold-s", 0, "-o", table.with_name("p.yaml"), *options)


def terms(folder):
    return load_policy(folder / "p.yaml").provenance["certificate"]


def test_new_conditions_get_a_lower_bound_from_twenty_recordings(tmp_path):
    few = calibrate(drives(tmp_path, 200, 19))
    assert "these recordings' conditions, in this mix" in few.out.splitlines()[3]
    assert "needs 20 recordings with events, and it has 19" in few.out
    assert terms(tmp_path)["new_conditions_lower_bound"] is None

    table = drives(tmp_path, 200, 20)
    assert "That bound is approximate" in calibrate(table).out
    events = calibrate(table, "--json").json["events"]
    assert 0.8 < events["new_conditions_lower_bound"] < events["recall_lower_bound"]
    assert terms(tmp_path)["new_conditions_lower_bound"] == events["new_conditions_lower_bound"]


def test_growing_needs_83_events(tmp_path):
    refused = calibrate(drives(tmp_path, 82, 5), "--growing")
    assert refused.code == 3 and "needs 83 events. The data has 82: collect 1 more" in refused.out
    result = calibrate(drives(tmp_path, 83, 5), "--growing")
    assert "at least 95.0% of events" in result.out and "however often" in result.out
    assert terms(tmp_path)["growing"] is True


def test_averages_allow_a_higher_threshold_than_the_worst_event(tmp_path):
    table = drives(tmp_path, 600, 120)
    worst = calibrate(table, "--independent", "recordings", "--json").json["certificate"]
    averages = calibrate(table, *AVERAGES, "--json").json["certificate"]
    assert worst["units"] == averages["units"] == 120
    assert worst["cap"] < averages["cap"]
    assert terms(tmp_path)["independent"] == "recording-averages"


@pytest.mark.parametrize(
    "kind",
    [("--growing",), AVERAGES, (*AVERAGES, "--growing"), ("--independent=recordings", "--growing")],
)
@pytest.mark.parametrize(("search", "options"), [(("--search-trigger",), 5), (BAND, 242)])
def test_every_kind_pays_for_a_search(tmp_path, kind, search, options):
    table = drives(tmp_path, 200, 100)
    if search is BAND:  # Only the verifier tells a hazard from every other clear frame.
        label = np.tile([0] * 20 + [1] * 10, 200)
        frame = np.arange(len(label))
        columns = {"score": 0.5 * (label | (frame % 10 == 0)), "big": 0.05 + 0.9 * label}
        write_table(table, recording=frame // 60, time=frame / 10, label=label, **columns)
    result = calibrate(table, *kind, *search, "--min-recall", 0.8, "--json").json
    assert (result["certified"], result["certificate"]["options"]) == (True, options)
    assert terms(tmp_path)["recall_lower_bound"] == 0.8
    assert terms(tmp_path)["growing"] == ("--growing" in kind)


def test_several_sources_take_averages_and_refuse_growing(tmp_path):
    table = drives(tmp_path, 200, 100)
    assert calibrate(table, *TWO_SOURCES, *AVERAGES, "--json").json["certificate"]["units"] == 80
    line = refusal("calibrate", table, *TWO_SOURCES, "--growing", "-o", tmp_path / "q.yaml")
    assert "--growing is for one source" in line


@pytest.mark.parametrize(
    "kind",
    [
        {"growing": True},
        {"independent": "recording-averages"},
        {"independent": "recording-averages", "growing": True},
    ],
)
def test_a_specification_takes_every_kind(tmp_path, kind):
    drives(tmp_path, 120, 120)
    bars = [0.8, 0.99, {"limit": 0.8, "over": "worst"}, {"limit": 0.6, "over": "macro"}]
    result = judge(
        tmp_path,
        candidates={"big": column("big")},
        strata={"by": ["site"], "min_events": 1},
        tuning={"confidence_level": 0.95, **kind},
        bars={"certified_event_recall": bars},
    )
    whole, high, worst, macro = result["candidates"]["big"]["checks"]
    assert [each["passed"] for each in (whole, high, worst, macro)] == [True, False, True, True]
    assert whole["value"] == worst["value"] == 0.8
    # With no miss, no test can give more than the binomial's.
    assert macro["value"] < 0.025 ** (1 / 60) and 0.95 < high["value"] <= 0.05 ** (1 / 120)


def test_a_specification_with_several_sources_refuses_growing_by_its_key(tmp_path):
    calibrate(drives(tmp_path, 100, 10), *TWO_SOURCES)
    spec = write_spec(
        tmp_path,
        candidates={"both": {"policy": "p.yaml"}},
        tuning={"confidence_level": 0.95, "growing": True},
    )
    assert "candidates.both: growing is for one source" in refusal("evaluate", spec)
