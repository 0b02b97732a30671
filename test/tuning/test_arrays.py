import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import decision_node
from decision_node import InputError, Requirements, calibrate
from decision_node.core.units import NS_PER_S
from decision_node.health.drift import DriftWatcher
from decision_node.tuning.refusal import Obstacle
from test.support.cli import run
from test.support.scenes import write_table
from test.support.specifications import drives, write_drives, write_spec
from test.support.walk_ins import walk_ins


def test_the_documented_example_runs(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs/tuning.md").read_text()
    [example] = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    monkeypatch.chdir(tmp_path)
    exec(example, {})
    assert decision_node.load_policy("policy.yaml").provenance["certificate"]["events"] == 100


def test_every_public_name_exists():
    assert all(hasattr(decision_node, name) for name in decision_node.__all__)
    assert not hasattr(decision_node, "tune")


def test_importing_the_package_loads_no_numerical_library():
    code = "import sys, decision_node; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"scores": [0.1, 55]}, r"scores\[1\] is 55"),
        ({"scores": [0.1, float("nan")]}, r"scores\[1\] is nan"),
        ({"scores": [[0.9, 0.1], [0.1, 0.9]]}, r"shape \(2, 2\)"),
        ({"scores": [0.1]}, "one value for each frame"),
        ({"labels": [-1, 1]}, r"labels\[0\] is -1"),
        ({"labels": ["cat", "dog"]}, "not an array of numbers"),
        ({"labels": [1, 1]}, "one class only"),
        ({"times_s": [3, 3]}, "times_s repeat"),
        ({"times_s": np.array([0, 100], "timedelta64[ms]")}, "convert them to seconds"),
        ({"policy": "policy.yaml"}, "load_policy"),
    ],
)
def test_bad_arrays_are_refused_by_name(arguments, message):
    with pytest.raises(InputError, match=message):
        calibrate(**{"scores": [0.1, 0.9], "labels": [0, 1], **arguments})


@pytest.mark.parametrize(
    "asked",
    [
        {"min_recall": 95},
        {"beta": float("nan")},
        {"catch": "all"},
        {"confidence_level": "none"},
        {"folds": 2.5},
    ],
)
def test_bad_requirements_are_refused_by_name(asked):
    with pytest.raises(InputError, match=next(iter(asked))):
        Requirements(**asked)


@pytest.mark.parametrize(("factor", "drifting"), [(1, False), (0.5, True)])
def test_the_nodes_watcher_reports_drift_under_a_policy_from_arrays(tmp_path, factor, drifting):
    scores, labels, _ = walk_ins(np.random.default_rng(0), 300)
    policy = calibrate(scores, labels, times_s=np.arange(len(labels)) / 10).policy
    decision_node.save_policy(policy, tmp_path / "p.yaml")
    watcher = DriftWatcher(decision_node.load_policy(tmp_path / "p.yaml").provenance, "score")
    for frame, score in enumerate(walk_ins(np.random.default_rng(1), 300)[0]):
        watcher.add(factor * score)
        drift = watcher.drift(frame * NS_PER_S // 10)
    assert drift.drifting is drifting


def test_arrays_the_command_and_an_evaluation_store_one_reference_for_drift(tmp_path):
    columns = drives(count=3, events=40)
    write_table(tmp_path / "scores.csv", **columns)
    write_drives(tmp_path / "holdout.csv", seed=1)
    spec = write_spec(tmp_path, data={"holdout": ["holdout.csv"]})
    run("evaluate", spec, "--freeze")
    run("evaluate", spec, "--confirm", "-o", tmp_path / "a.yaml")
    run("calibrate", tmp_path / "scores.csv", "--score-column", "lidar", "-o", tmp_path / "b.yaml")
    timed = {"times_s": columns["time"], "recordings": columns["recording"]}
    ours = calibrate({"lidar": columns["lidar"]}, columns["label"], **timed).policy.provenance

    for name in ("a.yaml", "b.yaml"):
        theirs = decision_node.load_policy(tmp_path / name).provenance
        assert theirs["drift_reference"] == ours["drift_reference"]


def test_a_refusal_has_its_figures_as_fields_and_in_words():
    scores, labels, _ = walk_ins(np.random.default_rng(0), 20)
    refusal = calibrate(scores, labels, times_s=np.arange(len(labels)) / 10).refusal
    assert (refusal.obstacles, refusal.more_needed) == ((Obstacle.TOO_FEW_EVENTS,), 39)
    assert "collect 39 more" in refusal.reasons[0]
    assert "collect 39 more" in repr(refusal)
