import pytest

from decision_node import load_policy, save_policy
from decision_node.core.policy import Tracking
from test.support.cli import run


def test_evidence_removes_most_false_stops_of_a_real_lidar_detector(real_data, tmp_path):
    """Without tracking: 114 false stops, F2 0.880 and 19 of 20 events."""
    drives = real_data / "kitti_lidar"
    policy = load_policy(drives / "policy.yaml")
    tracking = Tracking(evidence_s=0.3, memory_s=0)
    save_policy(policy.with_source("lidar", tracking=tracking), path := tmp_path / "policy.yaml")
    found = run("replay", drives, "--policy", path, "--label-topic", "/hazard", "--json").json
    assert (found["false_stops"], found["events"]["caught"]) == (15, 17)
    assert found["counts"]["f_beta"] == pytest.approx(0.943, abs=0.001)
