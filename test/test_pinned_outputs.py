"""What each command prints with ``--json``, against what it printed before.

To change a figure on purpose, rewrite the stored outputs and read their diff:

    DECISION_NODE_REWRITE_PINS=1 pytest test/test_pinned_outputs.py
"""

import json
import os
import shutil
from glob import glob
from pathlib import Path

import pytest

from decision_node import save_policy
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import run
from test.support.messages import DETECTIONS
from test.support.policies import make_policy, make_source
from test.support.specifications import write_drives

SAMPLES = Path(__file__).parent / "samples"

AMR_7, AMR_8, AMR_9 = (f"live_rollouts/amr_{number}_*" for number in (7, 8, 9))
TRUTH = "--label-topic /test_amr/hazard"
UNCERTIFIED = "--confidence-level none"
TABLE = "calibrate scores.csv -o tuned.yaml --score-column camera --min-recall 0.8"
ON_SAMPLES = {
    "inspect_rollout": "inspect live_rollouts/*_e8531d17",
    "replay_format_1": "replay rollout_format_1 --label-topic /hazard",
    "replay_rotations": f"replay {AMR_7} {TRUTH}",
    "replay_sim_time": f"replay {AMR_8} {TRUTH} --mix-detectors",
    "replay_compare": f"replay {AMR_9} {TRUTH} --compare live_rollouts/*_0aeb5dc4/policy.yaml",
    "monitor_rollouts": f"monitor live_rollouts {TRUTH}",
    "calibrate_rollouts": f"calibrate {AMR_8} -o tuned.yaml {TRUTH} {UNCERTIFIED} --mix-detectors",
    "calibrate_trigger": f"{TABLE} --search-trigger",
    "calibrate_two_sources": f"{TABLE} --score-column lidar",
    "calibrate_band": f"{TABLE} --verifier-column lidar --max-escalation 0.3 --hold-s 0",
    "evaluate": "evaluate specification.yaml",
}


def labelled(name):
    return f"{name} --policy {name}/policy.yaml --label-topic /hazard --jobs 1"


ON_REAL_DATA = {
    "inspect_kitti": "inspect kitti/kitti_0016",
    "inspect_ros1": "inspect rosbag2/ros1",
    "calibrate_mot17": f"calibrate {labelled('mot17')} -o tuned.yaml {UNCERTIFIED}",
    "calibrate_kitti_refused": f"calibrate {labelled('kitti')} -o tuned.yaml",
    "calibrate_kitti_ceiling": f"calibrate {labelled('kitti_lidar')} -o tuned.yaml {UNCERTIFIED} "
    "--min-recall 0.8 --max-false-stops-per-hour 150",
    "replay_kitti": f"replay {labelled('kitti_lidar')}",
    "monitor_kitti": f"monitor {labelled('kitti_lidar')} --max-false-stops-per-hour 3",
    "evaluate_kitti": "evaluate specification.yaml",
}
MEASURED = ("p50_ms", "p95_ms")
ITEMISED = ("stops", "missed")
"""Of the real data, which may not be copied, such lists are kept only as their lengths."""


def stable(value, counted=()):
    """Without times that were measured, this machine's paths and a float's last digits."""
    if isinstance(value, dict):
        return {
            key: len(item) if key in counted and isinstance(item, list) else stable(item, counted)
            for key, item in value.items()
            if key not in MEASURED
        }
    if isinstance(value, list):
        return [stable(item, counted) for item in value]
    if isinstance(value, str):
        return value.replace(str(Path.cwd()), ".")
    return float(f"{value:.9g}") if isinstance(value, float) else value


def flat(value, path=""):
    if not (value and isinstance(value, (dict, list))):
        return {path: value}
    items = value.items() if isinstance(value, dict) else enumerate(value)
    return {at: leaf for key, item in items for at, leaf in flat(item, f"{path}/{key}").items()}


def assert_pinned(name, command, counted=()):
    words = [w for word in command.split() for w in sorted(glob(word)) or [word]]
    result = run(*words, "--json")
    assert result.code in (0, 3), result.err
    found = {"exit_code": result.code, **stable(result.json, counted)}
    path = SAMPLES / "outputs" / f"{name}.json"
    if os.environ.get("DECISION_NODE_REWRITE_PINS"):
        lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in found.items())
        path.write_text("{\n" + ",\n".join(lines) + "\n}\n")
    assert flat(found) == {
        key: pytest.approx(value, nan_ok=True) if isinstance(value, float) else value
        for key, value in flat(json.loads(path.read_text())).items()
    }


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sample = (SAMPLES / "specification_format_1.yaml").read_text()
    Path("specification.yaml").write_text(sample.replace(", holdout: [holdout.csv]", ""))


@pytest.mark.parametrize("name", ON_SAMPLES)
def test_output_on_the_samples_is_unchanged(name):
    for rollouts in ("live_rollouts", "rollout_format_1"):
        shutil.copytree(SAMPLES / rollouts, rollouts)
    write_drives(Path("scores.csv"))
    assert_pinned(name, ON_SAMPLES[name])


def test_output_of_score_is_unchanged():
    from test.support.onnx_models import description, red_image, redness_model

    images = [
        ("/image", "sensor_msgs/msg/Image", log_ns, red_image(log_ns, 0.9))
        for log_ns in (START_NS, START_NS + 10**8)
    ]
    write_bag(Path("drive"), sorted(images + scene([0.4] * 3), key=lambda record: record[2]))
    description(redness_model(Path(), image_topic="/image"), Path())
    save_policy(make_policy(make_source("/detections", DETECTIONS)), "policy.yaml")
    assert_pinned("score", "score drive --policy policy.yaml --model model.yaml")


@pytest.mark.parametrize("name", ON_REAL_DATA)
def test_output_on_real_data_is_unchanged(name, real_data):
    for each in (*real_data.iterdir(), real_data / "kitti" / "scores.csv"):
        Path(each.name).symlink_to(each)
    assert_pinned(name, ON_REAL_DATA[name], ITEMISED)
