import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import decision_node
from decision_node import InputError, Requirements, calibrate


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
