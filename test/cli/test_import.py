import io
import json
import shlex

import pytest
from PIL import Image

from decision_node.data.dataset import load_dataset
from decision_node.recording import DataOptions
from decision_node.review.camera import PictureReader
from test.support.annotations import INSIDE, Files, mot_row, walk
from test.support.cli import refusal, run

EVENTS = 60


def many_walks(folder):
    files, frames = walk(folder), range(2, 4 * EVENTS, 4)
    files.set_policy(timeout_s=1)
    files.write("walk/seqinfo.ini", "[Sequence]", "frameRate=2", f"seqLength={4 * EVENTS}")
    files.write("walk/gt/gt.txt", *(mot_row(frame, INSIDE, 1, 1, 1) for frame in frames))
    files.write("walk.txt", *(mot_row(frame, INSIDE, 0.6 + frame / 1000) for frame in frames))
    return files


def many_images(folder):
    files = Files(folder, "coco")
    true = [{"image_id": n, "category_id": 1, "bbox": INSIDE} for n in range(EVENTS)]
    images, people = [{"id": n} for n in range(2 * EVENTS)], [{"id": 1, "name": "person"}]
    files.write("truth", json.dumps({"images": images, "categories": people, "annotations": true}))
    files.write("found", json.dumps([{**a, "score": 0.6 + a["image_id"] / 1000} for a in true]))
    return files


@pytest.mark.parametrize("make", [many_walks, many_images])
@pytest.mark.parametrize("full", [True, False])
def test_labels_enter_a_certificate_only_with_sampling_full(tmp_path, monkeypatch, make, full):
    monkeypatch.chdir(tmp_path)
    files = make(tmp_path)
    imported = files.imported(*["--sampling", "full"] * full)
    assert imported["events"] == EVENTS
    rows = ["--independent", "rows"] * (make is many_images)
    result = run("calibrate", files.out, "--policy", files.policy, "-o", "certified.yaml", *rows)
    assert (result.code, (tmp_path / "certified.yaml").exists()) == (0 if full else 3, full)
    assert ("again with --sampling full" in result.out) != full
    assert "collect" not in result.out
    assert run(*shlex.split(imported["next_command"])[1:]).code == 0


def test_a_curated_table_stays_curated_when_it_is_given_times(tmp_path):
    rows = [f"{n},{n % 2 * 0.9},{n % 2},curated" for n in range(4 * EVENTS)]
    table = Files(tmp_path, "coco").write("t.csv", "time,score,label,sampling", *rows)
    result = run("calibrate", table, "-o", tmp_path / "tuned.yaml")
    assert (result.code, "--sampling full" in result.out) == (3, True)


def test_the_other_commands_read_the_output(tmp_path):
    files = walk(tmp_path)
    assert files.counts() == (1, 1, 1, 1)
    topics = run("inspect", files.out / "walk", "--json").json["topics"]
    assert topics["/detections"]["messages"] == 4
    assert run("monitor", files.out, "--policy", files.policy, "--json").json["hours"] > 0


def test_review_shows_each_frames_picture_and_the_detections_outside_the_zone(tmp_path):
    files = walk(tmp_path)
    for frame, colour in enumerate(("red", "red", "blue", "red"), 1):
        files.picture(f"walk/img1/{frame:06}.jpg", colour)
    assert files.imported()["pictures"] == 4
    dataset = load_dataset([files.out], DataOptions(files.policy))
    reader = PictureReader(dataset.policy, None, ())
    view = reader.look(dataset.recordings[0], "front", 200_000_000)
    reader.close()
    assert Image.open(io.BytesIO(view.picture.jpeg)).getpixel((0, 0))[2] > 200
    assert [(each.box, counts) for each, counts in view.detections] == [((10, 10, 50, 70), False)]


@pytest.mark.parametrize(
    ("source", "options"),
    [
        ({"classes": [0]}, ()),
        ({"classes": None, "topic": "detections"}, ()),
        ({"classes": ["Human"], "tracking": {"memory_s": 0}}, ()),
        ({"scale": "percent"}, ("--score-scale", "unit")),
        ({"scale": "logit"}, ("--score-scale", "unit")),
    ],
)
def test_recordings_speak_as_the_policys_detector_does(tmp_path, source, options):
    files = walk(tmp_path)
    files.set_policy(**source)
    assert files.counts(*options) == (1, 1, 1, 1)
    assert not (files.out / "policy.yaml").exists()


def test_a_policy_for_another_message_type_gets_a_copy_that_reads_the_output(tmp_path):
    files = walk(tmp_path)
    files.set_policy(type="yolo_msgs/msg/DetectionArray")
    assert files.counts() == (1, 1, 1, 1)
    assert "vision_msgs" in (files.out / "policy.yaml").read_text()


def test_one_of_several_sources_must_be_chosen(tmp_path):
    files = walk(tmp_path)
    source = {"type": "vision_msgs/msg/Detection2DArray", "threshold": 0.5}
    files.set_policy({"sources": {name: {**source, "topic": f"/{name}"} for name in "ab"}})
    assert "--source" in files.refused()
    assert files.counts("--source", "b") == (2, 1, 0, 1)


def test_a_stopping_path_is_refused(tmp_path):
    files = walk(tmp_path)
    robot = {"radius_m": 0.3, "braking_mps2": 1, "reaction_s": 0.5, "margin_m": 0.1}
    files.set_policy({"robot": robot}, zone="stopping_path", camera_info_topic="/info")
    assert "needs the robot's commands" in files.refused()


def test_an_existing_output_is_left_as_it_is(tmp_path):
    files = walk(tmp_path)
    kept = files.write("out/walk.labels.csv", "an afternoon's work")
    assert "not an empty folder" in refusal(*files.command())
    assert list(files.out.iterdir()) == [kept]
    kept.unlink()
    assert files.imported()["frames"] == 4


def test_a_failure_while_writing_leaves_nothing(tmp_path):
    files = walk(tmp_path)
    # The bag's name fits a file system, and that of its label file does not.
    files.truth = (tmp_path / "walk").rename(tmp_path / ("w" * 248))
    assert "too long" in files.refused()


@pytest.mark.parametrize("name", ["walk", "walk.txt", "found.json", "gt.csv"])
def test_annotations_given_straight_to_calibrate_name_this_command(tmp_path, name):
    files = walk(tmp_path)
    files.write("found.json", "[]")
    files.write("gt.csv", mot_row(1, INSIDE, 1, 1, 1))
    assert "decision-node import" in refusal(
        "calibrate", tmp_path / name, "-o", tmp_path / "o.yaml"
    )
