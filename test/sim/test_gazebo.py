"""The closed loop on real Gazebo. Every assertion is on simulated time and true poses."""

import signal
import subprocess
import sys
import time
from itertools import pairwise

import psutil
import pytest

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_S
from decision_node.sim.encounters import Encounter, EncounterKind
from decision_node.sim.environment import default_policy
from decision_node.sim.geometry import IMAGE_PX
from decision_node.sim.hall import Kind, draw_course
from decision_node.sim.metrics import measure, speed_m_s
from test.support.cli import refusal, run

pytestmark = pytest.mark.gazebo

POLICY = default_policy(model=None)
IN_THE_WAY = Encounter(EncounterKind.STANDS, x_m=0, y_m=0.1, cue_m=1.5, wait_s=3, walk_m_s=1)
OUT_OF_THE_WAY = Encounter(EncounterKind.BYSTANDER, x_m=0, y_m=1.3, cue_m=1.5, wait_s=3, walk_m_s=1)


def simulation(policy, **options):
    from decision_node.sim import campaign

    return campaign.simulation(campaign.Setup(policy, **options))


def test_robot_stops_short_of_a_person_and_drives_on_when_they_leave():
    with simulation(POLICY) as (runner, processes):
        samples = list(runner.play([IN_THE_WAY], processes.check))

    waiting = [b for a, b in pairwise(samples) if b.scene.hazard and speed_m_s(a, b) < 0.01]
    assert waiting[-1].scene.time_ns - waiting[0].scene.time_ns > NS_PER_S
    assert waiting[0].reason is Cause.HAZARD
    assert min(sample.scene.clearance_m for sample in waiting) > 0.4
    assert measure(samples).contacts == 0
    assert samples[-1].scene.robot.x_m > 3


def test_robot_hits_the_person_when_the_node_is_left_out():
    with simulation(None) as (runner, processes):
        samples = list(runner.play([IN_THE_WAY], processes.check))

    impact = next(pair for pair in pairwise(samples) if pair[1].scene.clearance_m == 0)
    assert speed_m_s(*impact) == pytest.approx(1, abs=0.02)
    assert measure(samples).contacts == 1


@pytest.mark.parametrize(("victim", "timeout_s"), [("detector", 0.3), ("node", 0.2)])
def test_robot_halts_when_a_process_is_killed(victim, timeout_s):
    with simulation(POLICY) as (runner, processes):
        steps = pairwise(runner.play([OUT_OF_THE_WAY]))
        killed = next(b for a, b in steps if speed_m_s(a, b) > 0.99 and b.reason is None).scene
        processes.running[victim].kill()
        halted = next(b for a, b in steps if speed_m_s(a, b) < 0.01).scene
        later = next(b for _, b in steps if b.scene.time_ns > halted.time_ns + 2 * NS_PER_S)

    # At 1 m/s: the watchdog's timeout, 0.5 m of braking, and 0.3 s for frames and scheduling.
    assert halted.robot.x_m - killed.robot.x_m < timeout_s + 0.5 + 0.3
    assert later.scene.robot.x_m == pytest.approx(halted.robot.x_m, abs=0.005)
    assert victim == "node" or later.reason is Cause.STALE


def test_camera_shows_the_person_in_the_lane():
    from sensor_msgs.msg import Image

    images = []
    with simulation(None, cameras=True) as (runner, processes):
        runner.node.create_subscription(Image, "/camera/image", images.append, 1)
        samples = runner.play([IN_THE_WAY], processes.check)
        next(sample for sample in samples if images and sample.scene.clearance_m < 1)

    image = images[-1]
    assert (image.width, image.height) == IMAGE_PX
    chest_row = image.data[90 * image.step :]
    orange = [x for x in range(image.width) if chest_row[3 * x] > 2.5 * chest_row[3 * x + 2]]
    assert 130 < orange[len(orange) // 2] < 160


def test_campaign_compares_policies_and_records_labelled_rollouts_that_replay(tmp_path):
    result = run("sim", "--encounters", 8, "--rollout-dir", tmp_path / "two words", "--json").json

    none, default = result["runs"]
    assert result["detector"] == "synthetic"
    assert none["events"] == 6
    assert none["contacts"] >= 3 > default["contacts"]
    assert default["stopping_distance_median_m"] == pytest.approx(0.5, abs=0.1)
    assert none["time_lost_s"] < default["time_lost_s"]
    replayed = run("replay", result["rollout_dir"], "--label-topic", "/hazard", "--json").json
    assert replayed["matches_recorded"]
    assert replayed["events"]["count"] == default["events"]


def test_in_the_hall_the_stopping_path_avoids_a_crosser_and_its_rollout_replays(tmp_path):
    hall = ("sim", "--course=hall", "--encounters=2", "--seed=1", "--rollout-dir", tmp_path)
    poses = tmp_path / "poses.csv"
    result = run(*hall, "--policy=none", "--policy=stopping_path", "--poses", poses, "--json").json

    none, path = result["runs"]
    assert [each.kind for each in draw_course(2, seed=1)] == [Kind.CROSSES, Kind.AT_THE_STATION]
    assert (none["contacts"], path["contacts"]) == (1, 0)
    assert path["slowed_s"] > 0.5
    assert path["harmless_s"] < none["harmless_s"] + 2
    assert poses.read_text().count("\nnone,") == pytest.approx(20 * none["total_s"], abs=3)
    assert run("replay", tmp_path / "stopping_path", "--json").json["matches_recorded"]


def test_aisles_policy_is_refused_in_the_hall(tmp_path):
    line = refusal("sim", "--course=hall", "--policy", POLICY, "--rollout-dir", tmp_path)
    assert "stopping_path.yaml" in line


def test_policy_for_another_topic_is_refused(tmp_path):
    policy = tmp_path / "policy.yaml"
    policy.write_text(POLICY.read_text().replace("/detections", "/elsewhere"))

    assert "/elsewhere" in refusal("sim", "--policy", policy, "--rollout-dir", tmp_path)


def test_rollout_folder_that_cannot_be_written_is_refused(tmp_path):
    (tmp_path / "file").touch()

    assert "file/rollouts" in refusal("sim", "--rollout-dir", tmp_path / "file" / "rollouts")


def test_process_that_cannot_start_is_reported_in_its_own_words(tmp_path):
    (tmp_path / "damaged.onnx").write_text("no model")
    model = tmp_path / "model.yaml"
    model.write_text(
        "verifier: {model: {path: damaged.onnx, image_topic: /image, size_px: [32, 32],"
        " outputs: detr, class_index: 1}}"
    )

    line = refusal("sim", "--policy=default", "--model", model, "--rollout-dir", tmp_path)
    assert "the detector ended" in line
    assert "damaged.onnx" in line


def test_domain_with_another_node_in_it_is_refused(ros, tmp_path):
    assert "ROS_DOMAIN_ID" in refusal("sim", "--rollout-dir", tmp_path)


@pytest.mark.parametrize(
    ("number", "code"), [(signal.SIGINT, 130), (signal.SIGTERM, 130), (signal.SIGKILL, -9)]
)
def test_no_process_outlives_an_interrupted_campaign(tmp_path, number, code):
    command = [sys.executable, "-m", "decision_node", "sim", "--policy=default"]
    with subprocess.Popen([*command, f"--rollout-dir={tmp_path}"], stderr=subprocess.PIPE) as sim:
        try:
            while not any(tmp_path.rglob("*.mcap")):
                assert sim.poll() is None, sim.stderr.read()
                time.sleep(0.1)
            children = psutil.Process(sim.pid).children(recursive=True)
            sim.send_signal(number)
            assert sim.wait(30) == code
        finally:
            sim.kill()
        assert b"Traceback" not in sim.stderr.read()

    assert len(children) >= 4
    _, left = psutil.wait_procs(children, timeout=5)
    assert all(child.status() == psutil.STATUS_ZOMBIE for child in left)
