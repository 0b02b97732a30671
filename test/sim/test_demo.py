import pytest

from decision_node.policy_file import load_policy
from test.support.cli import refusal, run

pytest.importorskip("rclpy", reason='needs ROS 2: pip install ".[ros]"')
pytestmark = pytest.mark.ros


@pytest.mark.timeout(300)
def test_tuned_policy_misses_fewer_hazards_on_a_new_scene(tmp_path):
    result = run("demo", "-o", tmp_path, "--json")
    default, tuned = result.json["default"], result.json["tuned"]
    assert "synthetic" in result.err
    assert default["hazards"] == tuned["hazards"] == 120
    assert tuned["missed"] <= 0.05 * tuned["hazards"] < default["missed"]
    assert default["matches_recorded"] is tuned["matches_recorded"] is True
    none, fixed, path = (result.json["zones"][z] for z in ("none", "fixed_zone", "stopping_path"))
    assert none["contacts"] >= 8 > path["contacts"] == 0  # Eight of them stand in the way.
    assert path["needless_s"] < fixed["needless_s"] / 2
    run("calibrate", tmp_path / "rollouts", "--label-topic", "/hazard", "-o", tmp_path / "own.yaml")
    assert load_policy(tmp_path / "tuned.yaml") == load_policy(tmp_path / "own.yaml")


def test_a_folder_of_other_files_is_left_alone(tmp_path):
    (tmp_path / "rollouts").mkdir()
    assert "not a demo's" in refusal("demo", "-o", tmp_path)
    assert (tmp_path / "rollouts").exists()
