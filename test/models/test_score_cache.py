import json
from pathlib import Path

import pytest

from decision_node.core.policy import Liveness, Model, Reading
from decision_node.models.score_cache import ScoredImage, ScoreFile
from decision_node.recording import Recording

SAMPLE = Path(__file__).parents[1] / "samples" / "verifier_scores_1.jsonl"
IMAGES = [ScoredImage(index, index, 0.5, 9) for index in range(3)]


def test_format_1_opens():
    seen, failed = ScoreFile(SAMPLE).stored().images
    assert (seen.score, seen.latency_ns, seen.objects) == (0.8, 41_000_000, [[0.8, 4, 2, 12, 22]])
    assert "0x0" in failed.failure


def test_stored_scores_are_found_under_the_name_that_they_were_given():
    reading = Reading("/boxes", "a/msg/B", liveness=Liveness("/count", "a/msg/C"))
    model = Model("m.onnx", "/image", (64, 64), "yolo", 0, crop=True)
    found = ScoreFile.of(Recording("r", Path("r"), "digest", {}), reading, model)
    assert found.path.stem == "6e8caa31797e863b70fc3aa8b97d9fa9c7b0a17b52f01731aed758cf201184c2"


def first_released(folder, scores, outputs, crop=False, complete=True):
    images = [ScoredImage(1, 1, score, 9, [[score, 0, 0, 25, 70]]) for score in scores]
    header, *_, last = SAMPLE.read_text().splitlines()
    lines = [header, *(json.dumps(image._asdict()) for image in images), *[last] * complete]
    file = ScoreFile(folder / "scores.jsonl", Model("m", "i", (640, 640), outputs, 0, crop=crop))
    file.path.write_text("".join(f"{line}\n" for line in lines))
    return file, images


@pytest.mark.parametrize(
    ("outputs", "crop", "scores", "noted"),
    [
        ("yolo", False, [0.8, 0.8], True),
        ("yolo", True, [0.9, 0], True),
        ("yolov5", False, [0.002, 0.002], True),
        ("classifier", False, [0.018, 0.018], True),
        ("classifier", False, [0, 0], True),
        ("detr", False, [0, 0], False),
        ("detr", True, [0.9, 0.1], True),
    ],
)
def test_the_first_releases_scores_open_whole(tmp_path, outputs, crop, scores, noted):
    file, images = first_released(tmp_path, scores, outputs, crop)
    file.fill(lambda done: IMAGES[done:], afresh=False)
    stored = file.stored()
    assert (stored.images, stored.complete, stored.misread) == (images, True, False)
    assert stored.unchecked is noted


@pytest.mark.parametrize("complete", [True, False])
@pytest.mark.parametrize("outputs", ["yolo", "yolov5"])
def test_the_first_releases_zeros_from_a_detector_are_replaced(tmp_path, outputs, complete):
    file, _ = first_released(tmp_path, [0, 0], outputs, complete=complete)
    assert file.stored().misread
    file.fill(lambda done: IMAGES[done:], afresh=False)
    assert file.stored().images == IMAGES and not file.stored().unchecked


def test_the_first_releases_interrupted_run_resumes_and_stays_unchecked(tmp_path):
    file, images = first_released(tmp_path, [0.8], "yolo", complete=False)
    file.fill(lambda done: IMAGES[done:], afresh=False)
    assert file.stored().images == images + IMAGES[1:] and file.stored().unchecked


def test_a_file_cut_at_any_byte_is_incomplete_and_resumes_to_the_same_content(tmp_path):
    file = ScoreFile(tmp_path / "scores.jsonl")
    file.fill(lambda done: IMAGES[done:], afresh=False)
    whole = file.path.read_bytes()
    for size in range(len(whole)):
        file.path.write_bytes(whole[:size] + b"\0" * (size % 2))
        assert not file.stored().complete
        file.fill(lambda done: IMAGES[done:], afresh=False)
        assert file.path.read_bytes() == whole
    assert file.stored().images == IMAGES
