import csv
import json
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from decision_node.core.policy import Band, Reading, Source, Zone
from decision_node.core.units import NS_PER_MS
from decision_node.data.dataset import load_dataset
from decision_node.errors import InputError
from decision_node.files import sha256_of
from decision_node.models.images import RAW
from decision_node.models.score_cache import with_verifier_scores
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from test.support import trips
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import refusal, run
from test.support.messages import DETECTIONS, Box, image
from test.support.onnx_models import (
    constant_model,
    description,
    nms_model,
    padded,
    painted,
    redness_model,
)
from test.support.policies import make_policy

PERIOD_NS = 100 * NS_PER_MS
REDNESS = [0, 0, 1, 1, 0.6, 0]
LABELS = [0, 0, 1, 1, 0, 0]


def record(folder, pictures=None, frames=None, encoding="rgb8", name="drive"):
    """Each image is logged 30 ms after its stamp, and so 10 ms after its frame."""
    pictures = [painted(redness) for redness in REDNESS] if pictures is None else pictures
    records = scene(frames or [0.4] * len(LABELS), LABELS)
    for index, pixels in enumerate(pictures):
        stamp_ns = START_NS + index * PERIOD_NS
        if pixels is not None:
            data = image(stamp_ns, pixels, encoding)
            records.append(("/image", RAW, stamp_ns + 30 * NS_PER_MS, data))
    return write_bag(folder / name, sorted(records, key=lambda each: each[2]))


def policy_with(folder, model, **reading):
    source = Source(Reading("/detections", DETECTIONS, **reading), 0.7, verifier=model)
    save_policy(make_policy(source), folder / "policy.yaml")
    return folder / "policy.yaml"


def score(bag, policy, *arguments):
    result = run("score", bag, "--policy", policy, "--json", *arguments)
    assert result.code == 0, result
    return result.json["sources"]["front"]


def verified(bag, policy):
    return with_verifier_scores(load_dataset([bag], DataOptions(policy)))


def rows_of(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_after_scoring_once_tuning_needs_no_model(tmp_path):
    model = redness_model(tmp_path)
    policy = policy_with(tmp_path, replace(model, sha256=sha256_of(Path(model.path))))
    bag = record(tmp_path)
    with pytest.raises(InputError, match=f"run: decision-node score {bag} --policy"):
        verified(bag, policy)
    assert [score(bag, policy)["newly_scored"] for _ in range(2)] == [6, 0]
    assert score(bag, policy, "--no-cache")["newly_scored"] == 6

    os.remove(model.path)
    frames = verified(bag, policy).recordings[0].frames["front"]
    assert frames.verifier_score == pytest.approx(REDNESS)
    assert (frames.verdict_delay_ns > 10 * NS_PER_MS).all()


def test_an_interrupted_run_resumes(tmp_path):
    bag, policy = record(tmp_path), policy_with(tmp_path, redness_model(tmp_path))
    score(bag, policy)
    (file,) = Path(os.environ["DECISION_NODE_CACHE"]).glob("verifier-*/*")
    file.write_text("".join(file.read_text().splitlines(keepends=True)[:4])[:-5])
    with pytest.raises(InputError, match="has not been scored"):
        verified(bag, policy)
    assert score(bag, policy)["newly_scored"] == 4
    frames = verified(bag, policy).recordings[0].frames["front"]
    assert frames.verifier_score == pytest.approx(REDNESS)


@pytest.mark.parametrize(
    ("changes", "rescored"),
    [({"channels": "bgr"}, 6), ({"class_index": 1}, 6), ({"threads": 2, "divide_by": 255}, 0)],
)
def test_the_cache_is_keyed_by_what_changes_scores(tmp_path, changes, rescored):
    bag, model = record(tmp_path), redness_model(tmp_path)
    score(bag, policy_with(tmp_path, model))
    assert score(bag, policy_with(tmp_path, replace(model, **changes)))["newly_scored"] == rescored


def test_other_weights_under_the_same_name_are_scored_again(tmp_path):
    bag = record(tmp_path)
    for logit in (1, 2):
        policy = policy_with(tmp_path, constant_model(tmp_path, "classifier", {"y": [[logit]]}))
        assert score(bag, policy)["newly_scored"] == 6


def store_as_first_released(score, objects):
    """Put these in place of every cached image's, under the first release's header."""
    for file in Path(os.environ["DECISION_NODE_CACHE"]).glob("verifier-1/*"):
        _, *images, last = map(json.loads, file.read_text().splitlines())
        images = [{**image, "score": score, "objects": objects} for image in images]
        lines = {"decision_node": "verifier scores", "format": 1}, *images, last
        file.write_text("".join(json.dumps(line) + "\n" for line in lines))


def test_the_first_releases_scores_are_used_with_one_note_until_scored_again(tmp_path):
    bags = [record(tmp_path, frames=[each] * 6, name=f"at_{each}") for each in (0.3, 0.4)]
    policy = policy_with(tmp_path, redness_model(tmp_path))
    command = ("score", *bags, "--policy", policy)
    run(*command)
    store_as_first_released(0.018, [])
    dataset = with_verifier_scores(load_dataset(bags, DataOptions(policy)))
    assert dataset.recordings[1].frames["front"].verifier_score.tolist() == [0.018] * 6
    assert str(dataset.notes).count("score --no-cache") == 1
    assert run(*command).err.count("score --no-cache") == 1
    data = (*bags, "--policy", policy, "--label-topic", "/hazard")
    tuning = ("--max-escalation", 0.5, "--confidence-level", "none", "-o", tmp_path / "tuned.yaml")
    assert run("calibrate", *data, *tuning).err.count("score --no-cache") == 1
    save_policy(dataset.policy.with_source("front", band=Band(0.1, 0.5, 0.9)), policy)
    assert run("replay", *data).err.count("score --no-cache") == 1
    assert "score --no-cache" not in run(*command, "--no-cache").err
    assert "score --no-cache" not in str(verified(bags[0], policy).notes)


def test_stored_zeros_of_a_misread_export_are_never_served(tmp_path):
    bag, policy = record(tmp_path), policy_with(tmp_path, nms_model(tmp_path))
    score(bag, policy)
    store_as_first_released(0.0, [])
    with pytest.raises(InputError, match=r"only scores of 0 .* run: decision-node score"):
        verified(bag, policy)
    assert score(bag, policy)["newly_scored"] == 6
    frames = verified(bag, policy).recordings[0].frames["front"]
    assert frames.verifier_score == pytest.approx(REDNESS)

    store_as_first_released(0.8, [[0.8, 4, 2, 12, 22]])
    assert score(bag, policy)["newly_scored"] == 0


def test_true_zeros_are_scored_once(tmp_path):
    bag, policy = record(tmp_path, [painted(0)] * 6), policy_with(tmp_path, nms_model(tmp_path))
    assert [score(bag, policy)["newly_scored"] for _ in range(2)] == [6, 0]


def test_a_wrong_layout_that_shows_only_on_people_leaves_no_scores(tmp_path):
    model = nms_model(tmp_path, outputs="yolov5", divide_by=255.0 * 6)  # Noise then scores < 0.1.
    bag, policy = record(tmp_path), policy_with(tmp_path, model)
    assert "`outputs: yolov5` needs" in refusal("score", bag, "--policy", policy, "--write-labels")
    assert not (tmp_path / "drive.labels.csv").exists()
    with pytest.raises(InputError, match="has not been scored"):
        verified(bag, policy)


def test_a_frame_whose_image_is_missing_or_broken_has_no_verdict(tmp_path):
    broken = np.zeros((4, 4), np.uint8)
    bag = record(tmp_path, [painted(1), None, broken, painted(0)])
    policy = policy_with(tmp_path, redness_model(tmp_path))
    assert score(bag, policy)["failed"] == 1
    dataset = verified(bag, policy)
    scores = dataset.recordings[0].frames["front"].verifier_score
    np.testing.assert_array_equal(scores, [1, np.nan, np.nan, 0, np.nan, np.nan])
    assert "4 frames of front have no scored image" in dataset.notes[-1]


def test_crops_follow_each_frames_detections(tmp_path):
    picture = painted(0)
    picture[:, 16:, 0] = 255
    left, right = (Box(0.4, x=x, y=12, width=8, height=8) for x in (6, 26))
    bag = record(tmp_path, [picture] * 3, [[left], [right], [left, right]])
    policy = policy_with(tmp_path, redness_model(tmp_path, crop=True))
    score(bag, policy)
    assert verified(bag, policy).recordings[0].frames["front"].verifier_score.tolist() == [0, 1, 1]


def test_a_new_detector_is_tuned_on_an_old_recordings_labels(tmp_path):
    bag, table = record(tmp_path), tmp_path / "new.csv"
    model = description(redness_model(tmp_path), tmp_path)
    labels = ("--label-topic", "/hazard")
    score(bag, policy_with(tmp_path, None), "--model", model, *labels, "-o", table)
    assert [int(row["label"]) for row in rows_of(table)] == LABELS
    tuned = run(
        *("calibrate", table, "-o", tmp_path / "new.yaml", "--json"),
        *("--hold-s", 0, "--confidence-level", "none"),
    )
    assert tuned.json["thresholds"] == {"score": pytest.approx(0.8)}


@pytest.mark.parametrize(
    "boxes",
    [
        [np.transpose([[1, 4, 2, 2, 0.3], [7, 4, 2, 2, 0.9]])],
        padded([6, 3, 8, 5, 0.9, 0], [0, 3, 2, 5, 0.3, 0]),
    ],
    ids=["raw", "nms"],
)
@pytest.mark.parametrize(("x_px", "expected"), [((0, 10), 0.3), ((20, 32), 0.9), ((14, 16), 0)])
def test_the_table_counts_only_objects_in_the_zone(tmp_path, boxes, x_px, expected):
    model = constant_model(tmp_path, "yolo", {"y": boxes})
    policy = policy_with(tmp_path, model, zone=Zone(x_px=x_px))
    score(record(tmp_path), policy, "-o", tmp_path / "new.csv")
    assert float(rows_of(tmp_path / "new.csv")[0]["score"]) == pytest.approx(expected)


def test_model_labels_name_the_model_and_leave_doubt_unlabelled(tmp_path):
    bag, model = record(tmp_path), redness_model(tmp_path)
    for _ in range(2):
        score(bag, policy_with(tmp_path, model), "--write-labels")
    rows = rows_of(tmp_path / "drive.labels.csv")
    spans = [(float(row["start"]), float(row["end"]), row["label"]) for row in rows]
    assert spans == [(0, 0.2, "clear"), (0.2, 0.4, "hazard"), (0.5, 0.6, "clear")]
    assert all(sha256_of(Path(model.path)) in row["by"] for row in rows)


def test_an_image_labels_no_hazard_for_a_stopping_path(tmp_path):
    lane = trips.Lane([replace(trips.PERSON, start_s=0)], 0.6)
    records = trips.serialised(trips.plain_trip(lane))
    frames_ns = [log_ns for topic, _, log_ns, _ in records if topic == "/detections"]
    records += [
        ("/image", RAW, ns, image(ns, painted(redness)))
        for ns, redness in zip(frames_ns, REDNESS, strict=True)
    ]
    bag = write_bag(tmp_path / "drive", sorted(records, key=lambda each: each[2]))
    policy = trips.POLICY.with_source("front", verifier=redness_model(tmp_path))
    save_policy(policy, tmp_path / "policy.yaml")
    result = run("score", bag, "--policy", tmp_path / "policy.yaml", "--write-labels")
    assert "no hazard is labelled" in result.err and "outside the zone" in result.err
    assert {row["label"] for row in rows_of(tmp_path / "drive.labels.csv")} == {"clear"}
    frames = verified(bag, tmp_path / "policy.yaml").recordings[0].frames["front"]
    assert frames.verifier_score.tolist() == pytest.approx(REDNESS)


def test_labels_chosen_by_score_never_pass_into_a_table(tmp_path):
    bag, labels = record(tmp_path), tmp_path / "labels.csv"
    labels.write_text(
        "recording,start,end,label,sampling\ndrive,0,0.2,clear,full\ndrive,0.2,0.4,hazard,stop\n"
    )
    policy = policy_with(tmp_path, redness_model(tmp_path))
    result = run("score", bag, "--policy", policy, "--labels", labels, "-o", tmp_path / "new.csv")
    assert "2 rows" in result.err
    assert [row["label"] for row in rows_of(tmp_path / "new.csv")] == ["0", "0", "", "", "", ""]


def test_what_cannot_be_scored_is_refused_in_one_line(tmp_path):
    def refused(data, model, *arguments):
        return refusal("score", data, "--policy", policy_with(tmp_path, model), *arguments)

    bag, model = record(tmp_path), redness_model(tmp_path)
    assert "no verifier.model" in refused(bag, None)
    assert "did you mean 'front'" in refused(bag, model, "--source", "frnt")
    assert "has no topic /camera" in refused(bag, replace(model, image_topic="/camera"))
    assert "takes the shape" in refused(bag, replace(model, size_px=(9, 9)))
    assert "swap them" in refused(bag, model, "--clear-below", 0.95)
    assert "no name for a" in refused(bag, model, "-o", tmp_path / "drive.labels.csv")
    depth = record(tmp_path, encoding="32FC1", name="depth")
    assert "unknown encoding '32FC1'" in refused(depth, model)
    (tmp_path / "scores.csv").write_text("front,label\n0.4,1\n")
    assert "has no images" in refused(tmp_path / "scores.csv", model)
    Path(model.path).write_bytes(b"corrupt")
    assert "not a model" in refused(bag, model)
