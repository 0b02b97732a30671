import shutil

import pytest

from test.support.cli import refusal, run
from test.support.specifications import SMALLEST, write_drives, write_spec

CASCADE = (
    "  cascade: {score_column: camera, verifier_column: lidar, max_escalation: 0.2, cost: 2.6}\n"
)


def test_the_smallest_specification_works_from_any_folder(tmp_path):
    write_drives(tmp_path / "scores.csv")
    (tmp_path / "spec.yaml").write_text(SMALLEST)
    result = run("evaluate", tmp_path / "spec.yaml", "--json")
    assert (result.code, result.json["winner"]) == (0, "lidar")
    assert result.json["candidates"]["lidar"].items() >= {"passed": True, "failures": []}.items()


def test_it_leads_with_the_winners_threshold_and_states_its_bound(tmp_path):
    write_drives(tmp_path / "scores.csv")
    spec = write_spec(tmp_path, tuning={"confidence_level": 0.9})
    winner = run("evaluate", spec, "--json").json["candidates"]["lidar"]
    headline, threshold, missed, stops, bound, *_ = run("evaluate", spec).out.splitlines()
    assert headline == "lidar wins."
    assert threshold.startswith(f"Threshold: lidar >= {winner['thresholds']['lidar']:g},")
    assert missed.endswith(
        f": {32 - winner['held_out']['events']['caught']} of 32 events held out."
    )
    assert stops.startswith(f"False stops: {winner['held_out']['false_stops']} held out")
    # Two candidates share the risk of 0.1: Clopper-Pearson's bound at 0.05, for 30 of 32.
    assert bound.startswith("With 90% confidence, at least 81.6% of events")


def test_no_candidate_passing_exits_3_and_says_by_how_much(tmp_path):
    write_drives(tmp_path / "scores.csv")
    result = run("evaluate", write_spec(tmp_path, budget={"cost": 0.5}))
    assert result.code == 3
    assert result.out.startswith("No candidate passes.")
    assert "lidar: cost is 8 (declared) and must be <= 0.5: missed by 7.5." in result.out


def test_an_overdue_review_is_noted(tmp_path):
    write_drives(tmp_path / "scores.csv")
    spec = write_spec(tmp_path, authored="2020-01-01", review_by="2020-06-01")
    assert "review was due by 2020-06-01" in run("evaluate", spec).err


@pytest.mark.parametrize(
    "options", [("--freeze", "--confirm"), ("-o", "p.yaml"), ("--freeze", "--report", "r.html")]
)
def test_options_that_do_not_go_together_are_refused(tmp_path, options):
    assert "--" in refusal("evaluate", write_spec(tmp_path), *options)
    assert [path.name for path in tmp_path.iterdir()] == ["spec.yaml"]


@pytest.fixture
def on_kitti(real_data, tmp_path):
    """Runs the smallest specification, with the cascade added and one text replaced."""
    shutil.copy(real_data / "kitti/scores.csv", tmp_path)

    def evaluate(old="", new=""):
        text = SMALLEST.replace("tuning:", CASCADE + "tuning:").replace(old, new)
        (tmp_path / "spec.yaml").write_text(text)
        return run("evaluate", tmp_path / "spec.yaml", "--json")

    return evaluate


def test_on_kitti_the_lidar_wins(on_kitti):
    result = on_kitti()
    assert (result.code, result.json["winner"], result.json["tied"]) == (0, "lidar", [])
    assert all(candidate["passed"] for candidate in result.json["candidates"].values())


def test_on_kitti_nobody_has_both_high_recall_and_high_precision(on_kitti):
    result = on_kitti('">= 0.80", precision: ">= 0.75"', '">= 0.90", precision: ">= 0.90"')
    assert (result.code, result.json["winner"]) == (3, None)
    failures = {name: each["failures"][0] for name, each in result.json["candidates"].items()}
    first_words = {name: failure.split()[0] for name, failure in failures.items()}
    assert first_words == {"lidar": "precision", "camera": "recall", "cascade": "recall"}


def test_on_kitti_a_wider_margin_lets_the_cheaper_camera_win(on_kitti):
    result = on_kitti("tie_margin: 0.02", "tie_margin: 0.05").json
    assert result["winner"] == "camera"
    assert "lidar" in result["tied"]
    assert result["candidates"]["camera"]["ranking"] < result["candidates"]["lidar"]["ranking"]
