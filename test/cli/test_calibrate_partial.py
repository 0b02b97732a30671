"""Held-out figures that rest on only some folds."""

import numpy as np
import pytest

from decision_node.policy_file import load_policy
from test.support.cli import run
from test.support.scenes import write_table

ASKED = ("--score-column", "camera", "--confidence-level", "none", "--min-recall", 0.8)
BAND = ("--verifier-column", "lidar", "--max-escalation", 0.5)
WHOLE = {"folds": 5, "of_folds": 5, "hazard_share": 1, "partial": False}
PART = {"folds": 4, "of_folds": 5, "hazard_share": 0.4, "partial": True}
REMARK = "(only 4 of 5 folds, 40% of hazard frames)"


def drives(folder, weak):
    """Five drives. The first has 60% of the hazards, and in the others ``weak`` misses 30%.

    So without the first drive, ``weak`` cannot meet the floor. The camera scores some clear
    frames as it scores hazards, under 0.5, and the lidar can tell them apart.
    """
    drive, row = np.divmod(np.arange(1000), 200)
    hazard = row < np.where(drive == 0, 120, 20)
    scores = {"camera": np.where(hazard | (row >= 190), 0.4, 0.1), "lidar": 0.1 + 0.8 * hazard}
    hard = (drive > 0) & (row < 6)
    scores["camera"][hard] = 0.9
    scores[weak][hard] = 0
    return write_table(folder / "scores.csv", recording=drive, label=hazard * 1, **scores)


def calibrate(data, *arguments):
    """The JSON, the terminal's text and the written policy."""
    output = data.parent / "tuned.yaml"
    arguments = ("calibrate", data, "-o", output, *ASKED, *arguments)
    return run(*arguments, "--json").json, run(*arguments).out, load_policy(output)


def test_partial_figures_say_so_and_do_not_call_tuning_better(tmp_path):
    result, text, _ = calibrate(drives(tmp_path, "camera"))
    default = result["baselines"]["default"]
    assert result["held_out"]["rests_on"] == default["rests_on"] == PART
    assert default["gain"]["low"] > 0
    assert f"tuned, held out {REMARK}" in text and f"0.5, held out {REMARK}" in text
    assert "tuning is better" not in text and "cannot show whether tuning beats" in text


def test_a_gain_on_some_folds_earns_no_band(tmp_path):
    result, text, policy = calibrate(drives(tmp_path, "camera"), *BAND)
    comparison = result["band"]["comparison"]
    assert comparison["rows"]["tuned_band"]["gains"]["merit"]["low"] > 0
    assert not result["band"]["recommended"] and policy.sources["camera"].band is None
    assert f"comparison is partial {REMARK}" in result["band"]["recommendation"]
    assert all(
        row["rests_on"] == PART for row in (*comparison["rows"].values(), comparison["errors"])
    )
    for name in ("camera at 0.5", "lidar alone", "tuned band", "band 0.3 to 0.7"):
        assert text.count(f"{name} {REMARK}") == 3


def test_a_band_that_alone_qualifies_is_written_without_claiming_held_out_support(tmp_path):
    result, text, policy = calibrate(drives(tmp_path, "camera"), *BAND, "--min-precision", 0.95)
    assert result["band"]["recommended"] and policy.sources["camera"].band
    assert f"figures are partial {REMARK}" in result["band"]["recommendation"]
    assert "is recommended" not in text and "tuning is better" not in text


def test_the_verifier_failing_alone_takes_no_fold_from_the_other_rows(tmp_path):
    result, text, _ = calibrate(drives(tmp_path, "lidar"), *BAND)
    rows = result["band"]["comparison"]["rows"]
    assert rows.pop("big_alone")["rests_on"] == PART
    assert [row["rests_on"] for row in rows.values()] == [WHOLE] * 4
    assert rows["cheap_tuned"]["fp"] == 50
    assert text.count(REMARK) == text.count(f"lidar alone {REMARK}") == 3


def test_on_kitti_each_row_gives_its_share_of_the_hazard_frames(real_data, tmp_path):
    floors = ("--min-recall", 0.85, "--min-precision", 0.88)
    arguments = (real_data / "kitti" / "scores.csv", "-o", tmp_path / "t.yaml", *ASKED[:4])
    result = run("calibrate", *arguments, *BAND[:3], 0.3, *floors, "--json").json
    compared = result["band"]["comparison"]["rows"]["cheap_default"]
    for row in (result["baselines"]["default"], compared):
        assert row["rests_on"]["hazard_share"] == pytest.approx((row["tp"] + row["fn"]) / 1794)
    assert compared["rests_on"]["partial"] and not result["band"]["recommended"]
