import shutil
from pathlib import Path

import numpy as np
import pytest

from decision_node.evaluation.specification import Metric
from decision_node.evaluation.specification_file import load_specification
from test.support.cli import refusal, run
from test.support.scenes import write_table
from test.support.specifications import SMALLEST, column, drives, write_spec

ROOT = Path(__file__).parents[2]
NO_LICENCE = {"disqualifiers": [{"fact": "licence", "one_of": ["AGPL-3.0"]}]}


@pytest.mark.parametrize(
    ("sections", "words"),
    [
        ({"format": 2}, "reads only 1"),
        ({"data": {"test": ["\ud800"]}}, "write a path"),
        ({"budgets": {}}, "unknown key 'budgets'; did you mean 'budget'"),
        ({"bars": {"recal": ">= 0.8"}}, "did you mean 'recall'"),
        ({"bars": {"recall": {"limit": 0.8, "weigthed": True}}}, "did you mean 'weighted'"),
        ({"tuning": {"min_recal": 0.8}}, "did you mean 'min_recall'"),
        ({"candidates": {"a": {"score_colum": "a"}}}, "did you mean 'score_column'"),
        ({"rule": {"rank_by": "f2"}}, "rule.rank_by: found 'f2'"),
        ({"tuning": {"min_recall": 80}}, "tuning.min_recall is 80"),
        ({"tuning": {"confidence_level": "no"}}, "or none"),
        ({"bars": {}}, "give at least 1"),
        ({"bars": {"recall": "about 0.8"}}, "write a limit such as"),
        ({"bars": {"recall": "<= 0.8"}}, "points the wrong way"),
        ({"bars": {"recall": ">= 80"}}, "at most 1"),
        ({"bars": {"recall": {"limit": 0.8, "over": "worst"}}}, "there are no strata"),
        ({"bars": {"recall": {"limit": 0.8, "weighted": True}}}, "add data.production_mix"),
        ({"bars": {"certified_event_recall": 0.8}}, "has no bound to judge"),
        ({"authored": "2026-02-30"}, "authored: 2026-02-30 is no date"),
        ({"review_by": "2025-01-01"}, "is before authored"),
        ({"rule": {"max_candidates": 1}}, "under the 2 candidates listed"),
        ({"data": {"production_mix": {"site": {"north": 0.5}}}}, "add up to 0.5"),
        ({"candidates": {"a": {"cost": 1}}}, "candidates.a: nothing says what it is"),
        ({"candidates": {"a": column("a"), "b": {"score_column": "b"}}}, "add its cost"),
        ({"candidates": {"a": column("a", verifier_column="b")}}, "needs max_escalation"),
        ({"disqualifiers": [{"fact": "licence"}]}, "either one_of or none_of"),
        (NO_LICENCE, "asks for its fact 'licence'"),
        (
            NO_LICENCE | {"candidates": {"a": column("a", facts={"license": "AGPL-3.0"})}},
            "did you mean 'license'",
        ),
    ],
)
def test_a_mistake_is_refused_by_name(tmp_path, sections, words):
    message = refusal("evaluate", write_spec(tmp_path, **sections))
    assert "spec.yaml" in message
    assert words in message


@pytest.mark.parametrize("bars", ["bars: {recall: >= 0.8}", "bars:\n  recall: >= 0.8", "a: >10"])
def test_a_limit_without_quotes_is_explained(tmp_path, bars):
    (tmp_path / "spec.yaml").write_text(bars)
    assert "put a limit in quotes" in refusal("evaluate", tmp_path / "spec.yaml")


@pytest.mark.parametrize("text", ["decision: @chomping", "chomping: 1\nchomping: 2", "a: [b"])
def test_other_mistakes_in_the_yaml_get_no_advice_on_limits(tmp_path, text):
    (tmp_path / "spec.yaml").write_text(text)
    assert "put a limit in quotes" not in refusal("evaluate", tmp_path / "spec.yaml")


def test_a_candidate_listed_twice_is_refused(tmp_path):
    (tmp_path / "spec.yaml").write_text(SMALLEST.replace("lidar: ", "camera: "))
    assert "'camera' appears twice" in refusal("evaluate", tmp_path / "spec.yaml")


def test_a_limit_is_inclusive_unless_written_strictly(tmp_path):
    bars = {"recall": [">= 0.8", "> 0.8", 0.8], "brier": 0.1}
    *recalls, brier = load_specification(write_spec(tmp_path, bars=bars)).bars
    assert [bar.admits(0.8) for bar in recalls] == [True, False, True]
    assert [brier.admits(value) for value in (0.09, 0.11, np.nan)] == [True, False, False]


def test_a_specification_of_format_1_still_opens():
    spec = load_specification(ROOT / "test/samples/specification_format_1.yaml")
    assert [bar.metric for bar in spec.bars] == [Metric.RECALL, Metric.PRECISION]
    assert spec.candidates[1].test == (ROOT / "test/samples/scores.csv",)


def test_the_starter_runs_and_is_never_written_over_a_file(folder):
    spec = folder / "new.yaml"
    assert run("evaluate", spec, "--init").code == 0
    assert set(run("evaluate", spec, "--json").json["candidates"]) == {"camera", "lidar"}
    assert "exists" in refusal("evaluate", spec, "--init")


def test_the_shipped_example_runs(tmp_path):
    for seed, name in enumerate(("test.csv", "holdout.csv")):
        columns = drives(seed, events=15)
        write_table(tmp_path / name, **columns, camera_ms=np.full(len(columns["time"]), 12))
    spec = shutil.copy(ROOT / "config/specification.yaml", tmp_path)
    result = run("evaluate", spec, "--json").json
    assert result["candidates"]["borrowed"]["standing"] == "disqualified"
    assert len(result["candidates"]["cascade"]["checks"]) == 10
