import json
from pathlib import Path

import pytest

from decision_node.core.policy import Liveness, Model, Reading
from decision_node.recording.model import Recording
from decision_node.verifier.score_cache import ScoredImage, ScoreFile

SAMPLE = Path(__file__).parents[1] / "samples" / "verifier_scores_1.jsonl"
IMAGES = [ScoredImage(index, index, 0.5, 9) for index in range(3)]


def test_format_1_opens():
    seen, failed = ScoreFile(SAMPLE).read()
    assert (seen.score, seen.latency_ns, seen.objects) == (0.8, 41_000_000, [[0.8, 4, 2, 12, 22]])
    assert "0x0" in failed.failure


def test_stored_scores_are_found_under_the_name_that_they_were_given():
    reading = Reading("/boxes", "a/msg/B", liveness=Liveness("/count", "a/msg/C"))
    model = Model("m.onnx", "/image", (64, 64), "yolo", 0, crop=True)
    found = ScoreFile.of(Recording("r", Path("r"), "digest", {}), reading, model)
    assert found.path.stem == "6e8caa31797e863b70fc3aa8b97d9fa9c7b0a17b52f01731aed758cf201184c2"


PERSON, SPECK = [[0.9, 100, 50, 300, 600]], [[0.9, 0.2, 0.1, 0.7, 0.9]]


@pytest.mark.parametrize(
    ("outputs", "scores", "objects", "served"),
    [
        ("yolo", [0, 0], [], False),
        ("yolo", [0, 0], None, False),
        ("yolo", [0.9, 0.7], SPECK, False),
        ("yolo", [0.9, 0.7], None, False),
        ("yolo", [0.9, 0], PERSON, True),
        ("yolo", [0.002, 0.001], [], True),
        ("yolo", [0.9, 0.001], None, True),
        ("yolov5", [0.9, 0], PERSON, False),
        ("yolov5", [0.002, 0.001], [], False),
        ("yolov5", [0.9, 0.001], PERSON, True),
        ("classifier", [0.27, 0.73], None, False),
        ("classifier", [0.1, 0.73], None, True),
        ("detr", [0, 0], [], True),
    ],
)
def test_scores_from_before_layouts_were_checked_are_served_unless_they_look_misread(
    tmp_path, outputs, scores, objects, served
):
    images = [ScoredImage(1, 1, score, 9, objects) for score in scores]
    header, *_, last = SAMPLE.read_text().splitlines()
    file = ScoreFile(tmp_path / "scores.jsonl", Model("m", "image", (640, 640), outputs, 0))
    file.path.write_text("\n".join([header, *(json.dumps(i._asdict()) for i in images), last, ""]))
    assert file.read() == (images if served else None)
    file.fill(lambda done: IMAGES[done:], afresh=False)
    assert file.read() == (images if served else IMAGES)


def test_a_file_cut_at_any_byte_is_incomplete_and_resumes_to_the_same_content(tmp_path):
    file = ScoreFile(tmp_path / "scores.jsonl")
    file.fill(lambda done: IMAGES[done:], afresh=False)
    whole = file.path.read_bytes()
    for size in range(len(whole)):
        file.path.write_bytes(whole[:size] + b"\0" * (size % 2))
        assert file.read() is None
        file.fill(lambda done: IMAGES[done:], afresh=False)
        assert file.path.read_bytes() == whole
    assert file.read() == IMAGES
