import numpy as np
import pytest

from test.support.cli import run
from test.support.scenes import write_table
from test.support.specifications import column, drives, judge, write_drives

CERTIFIED = {"min_recall": 0.8, "confidence_level": 0.95}


def test_the_best_survivor_wins_by_a_lead_beyond_the_noise(folder):
    result = judge(folder)
    camera, lidar = (result["candidates"][name] for name in ("camera", "lidar"))
    lead = camera["behind_first"]
    assert (result["winner"], result["tied"], camera["passed"]) == ("lidar", [], True)
    assert lead["estimate"] == pytest.approx(lidar["ranking"] - camera["ranking"])
    assert 0 < lead["low"] < lead["estimate"] < lead["high"]
    assert not lead["within_noise"]


def test_held_out_figures_are_those_of_calibrate(folder):
    options = ("--score-column", "camera", "--min-recall", 0.8, "--confidence-level", "none")
    alone = run("calibrate", folder / "scores.csv", "-o", folder / "p", *options, "--json").json
    ours = judge(folder, tuning={"hold_s": 0.5})["candidates"]["camera"]
    assert ours["held_out"].items() <= alone["held_out"].items()
    assert ours["thresholds"] == alone["thresholds"]


def test_a_better_score_never_makes_up_for_a_failed_bar(folder):
    result = judge(folder, budget={"cost": "<= 5"})
    assert result["winner"] == "camera"
    assert result["candidates"]["lidar"]["failures"] == [
        "cost is 8 (declared) and must be <= 5: missed by 3"
    ]


def test_with_no_survivor_every_failure_is_listed_with_its_size(folder):
    result = judge(folder, bars={"recall": "> 1", "precision": "> 1"})
    assert result["winner"] is None
    for candidate in result["candidates"].values():
        assert len(candidate["failures"]) == 2
        assert all(c["missed_by"] == pytest.approx(1 - c["value"]) for c in candidate["checks"])


@pytest.mark.parametrize(
    ("tie_winner", "winner"), [("cheaper", "camera"), ("faster", "twin"), ("first_listed", "lidar")]
)
def test_a_tie_goes_by_the_rule(folder, tie_winner, winner):
    candidates = {
        "lidar": column("lidar", 8, p95_latency_ms=50),
        "twin": column("lidar", 9, p95_latency_ms=10),
        "camera": column("camera", 1, p95_latency_ms=30),
    }
    result = judge(
        folder, candidates=candidates, rule={"tie_margin": 0.5, "tie_winner": tie_winner}
    )
    assert (result["winner"], len(result["tied"])) == (winner, 3)


def test_a_cheap_candidate_that_fails_takes_no_part_in_a_tie(folder):
    assert judge(folder, bars={"precision": 0.9}, rule={"tie_margin": 1})["winner"] == "lidar"


def test_a_metric_of_which_less_is_better_ranks_that_way(folder):
    result = judge(folder, rule={"rank_by": "brier"})
    assert result["winner"] == "lidar"
    assert result["candidates"]["camera"]["behind_first"]["low"] > 0


def test_a_lead_between_equals_is_called_noise(folder):
    columns = drives()
    write_table(folder / "scores.csv", **columns, other=drives(seed=5)["camera"])
    result = judge(folder, candidates={"a": column("camera"), "b": column("other")})
    assert "within the noise" in " ".join(result["verdict"])


def test_a_disqualified_candidate_is_never_read(folder):
    candidates = {
        "camera": column("camera", facts={"licence": "MIT", "offline": True}),
        "absent": column("absent", facts={"licence": "agpl-3.0", "offline": False}),
    }
    rules = [
        {"fact": "licence", "one_of": ["AGPL-3.0"], "because": "closed product"},
        {"fact": "offline", "none_of": [True]},
    ]
    result = judge(folder, candidates=candidates, disqualifiers=rules)
    assert result["winner"] == "camera"
    assert result["candidates"]["absent"]["failures"] == [
        "disqualified: licence is agpl-3.0 (closed product)",
        "disqualified: offline is False",
    ]


def test_a_candidate_is_judged_alike_whoever_else_is_listed(folder):
    def camera(*others):
        candidates = {name: column(name) for name in (*others, "camera")}
        bars = {"recall": 0.8, "certified_event_recall": 0.8, "brier": 0.1}
        rule = {"max_candidates": 3}
        result = judge(folder, candidates=candidates, tuning=CERTIFIED, bars=bars, rule=rule)
        return result["candidates"]["camera"] | {"standing": None, "behind_first": None}

    assert camera() == camera("guess", "lidar")


def test_the_certificate_pays_for_the_number_of_candidates(tmp_path):
    write_drives(tmp_path / "scores.csv", count=5, events=3)  # 0.8 ** 15 is 0.035.
    sections = {"candidates": {"lidar": column("lidar")}, "tuning": CERTIFIED}
    assert judge(tmp_path, **sections)["winner"] == "lidar"
    result = judge(tmp_path, **sections, rule={"max_candidates": 2})
    assert "needs 17 events" in result["candidates"]["lidar"]["failures"][0]


def test_a_candidate_that_cannot_be_tuned_fails_whatever_the_bars(folder):
    columns = drives()
    hidden = np.flatnonzero(columns["label"])[::2]
    columns["lidar"][hidden] = 0
    write_table(folder / "scores.csv", **columns)
    lidar = judge(folder, bars={"precision": 0.1})["candidates"]["lidar"]
    assert "min_recall is missed by 0.3" in lidar["failures"][0]


def test_a_fold_with_no_policy_is_still_scored_and_named(folder):
    columns = drives()
    columns["lidar"][np.flatnonzero(columns["label"])[:60]] = 0  # Recall ends at 260 of 320.
    write_table(folder / "scores.csv", **columns)
    result = judge(folder)
    held_out = result["candidates"]["lidar"]["held_out"]
    assert held_out["tp"] + held_out["fn"] == 320
    assert 240 < held_out["tp"] <= 260
    assert any("lidar: nothing met the tuning floors in" in note for note in result["notes"])


@pytest.mark.parametrize(("count", "splits"), [(8, 4), (2, 4), (5, 1)])
def test_the_spread_counts_only_splits_that_differ(tmp_path, count, splits):
    write_drives(tmp_path / "scores.csv", count=count, events=8)
    result = judge(tmp_path, rule={"splits": 4})
    assert len(result["candidates"]["camera"]["ranking_by_split"]) == splits


def test_a_cascade_beats_its_first_stage_within_its_escalation(folder):
    cascade = column("camera", 3, verifier_column="lidar", max_escalation=0.2)
    result = judge(folder, candidates={"camera": column("camera"), "cascade": cascade})
    assert result["winner"] == "cascade"
    assert 0 < result["candidates"]["cascade"]["escalated_share"] <= 0.2
