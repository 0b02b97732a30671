from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from decision_node.errors import InputError
from decision_node.messages.reader import InvalidMessage
from decision_node.models.session import Session, prepare
from test.support.onnx_models import (
    constant_model,
    describe,
    node,
    painted,
    redness_model,
    save_graph,
)

SCENE = painted(0, width=80, height=40)


def test_preprocessing_follows_the_configuration():
    pixels = np.full((5, 5, 3), (10, 20, 30), np.uint8)
    values = {"divide_by": 10, "mean": (1, 0, 0), "std": (4, 1, 1), "size_px": (6, 4)}
    planes = prepare(pixels, describe("m", **values)).tensor
    assert planes.shape == (1, 3, 4, 6) and planes[0, :, 0, 0].tolist() == [0, 2, 3]
    packed = prepare(pixels, describe("m", layout="nhwc", channels="bgr", **values)).tensor
    assert packed.shape == (1, 4, 6, 3) and packed[0, 0, 0].tolist() == [0.5, 2, 1]


def test_a_letterbox_keeps_proportions_between_grey_bars():
    tensor = prepare(SCENE, describe("m", letterbox=True, divide_by=1)).tensor
    assert tensor[0, 0, :, 0].tolist() == [114, 114, 0, 0, 0, 0, 114, 114]


def test_the_score_is_the_highest_of_the_crops(tmp_path):
    scene = SCENE.copy()
    scene[:, 60:, 0] = 255
    session = Session(redness_model(tmp_path, crop_margin=0))
    assert session.score(scene) == pytest.approx(0.25, abs=0.01)
    assert session.score(scene, ((0, 0, 20, 40),)) == 0
    assert session.score(scene, ((0, 0, 20, 40), (60, -5, 99, 99))) == 1
    with pytest.raises(InvalidMessage, match="covers nothing of the 80x40 image"):
        session.score(scene, ((100, 0, 120, 40),))


def test_a_crop_has_a_margin_on_every_side():
    prepared = prepare(SCENE, describe("m", crop_margin=0.5), (20, 10, 40, 20))
    assert prepared.in_image(np.array([[0, 0, 8, 8]])).tolist() == [[10, 5, 50, 25]]


@pytest.mark.parametrize(
    ("values", "activation", "expected"),
    [
        ([[1, 2, 900]], None, 0),
        ([[1, 2, 3]], None, softmax([1, 2, 3])[0]),
        ([[-2]], None, expit(-2)),
        ([1, 2], "sigmoid", expit(1)),
        ([[[[0.3]], [[0.7]]]], "none", 0.3),
    ],
)
def test_a_classifier_gives_its_class(tmp_path, values, activation, expected):
    model = constant_model(tmp_path, "classifier", {"y": values}, activation=activation)
    assert Session(model).score(SCENE) == pytest.approx(expected)


DETECTORS = {
    "detr": {
        "pred_boxes": [[[0.5, 0.5, 0.25, 0.25], [0.1, 0.1, 0.1, 0.1]]],
        "logits": np.log([[[0.1, 0.6, 0.3], [0.99, 0.001, 0.009]]]),
    },
    "yolo": {"y": [np.transpose([[4, 4, 2, 2, 0.1, 0.6], [4, 4, 2, 2.1, 0.99, 0.5]])]},
    "yolov5": {"y": [[[4, 4, 2, 2, 0.75, 0.1, 0.8], [1, 1, 1, 1, 0.001, 0.99, 0.9]]]},
}


@pytest.mark.parametrize("outputs", DETECTORS)
@pytest.mark.parametrize(
    ("letterbox", "corners"), [(False, [30, 15, 50, 25]), (True, [30, 10, 50, 30])]
)
def test_a_detector_gives_each_object_once_in_the_images_pixels(
    tmp_path, outputs, letterbox, corners
):
    model = constant_model(tmp_path, outputs, DETECTORS[outputs], class_index=1)
    found = Session(replace(model, letterbox=letterbox)).look(SCENE).distinct()
    assert found.scores == pytest.approx([0.6])
    assert found.corners_px[0] == pytest.approx(corners)


def test_a_model_may_take_bytes_of_any_size(tmp_path):
    nodes = [
        node("Cast", ["x"], ["floats"], to=1),
        node("ReduceMean", ["floats"], ["means"], axes=[1, 2], keepdims=0),
        node("Div", ["means", "full"], ["y"]),
    ]
    shape, full = ("n", "h", "w", 3), np.float32(255)
    path = save_graph(tmp_path / "m.onnx", nodes, ["y"], shape, np.uint8, full=full)
    model = describe(path, layout="nhwc", activation="none")
    assert Session(replace(model, divide_by=1)).score(painted(0.4)) == pytest.approx(0.4)
    with pytest.raises(InputError, match="takes bytes; set divide_by: 1"):
        Session(model)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"size_px": (16, 8)}, r"shape \[1, 3, 8, 8\], but size_px and layout give \[1, 3, 8, 16"),
        ({"layout": "nhwc"}, "size_px and layout"),
        ({"outputs": "detr"}, r"gives y \[1, 3\], but `outputs: detr` needs"),
        ({"outputs": "yolo"}, "`outputs: yolo` needs"),
        ({"class_index": 3}, "has 3 classes"),
        ({"divide_by": 1}, "scores outside 0 to 1"),
        ({"providers": ("CUDAExecutionProviders",)}, "CUDAExecutionProviders is not installed"),
        ({"sha256": "0" * 64}, "the policy was tuned for"),
    ],
)
def test_a_configuration_that_does_not_fit_the_model_is_refused(tmp_path, changes, words):
    with pytest.raises(InputError, match=words):
        Session(replace(redness_model(tmp_path), **changes))


@pytest.mark.parametrize("kept_bytes", [0, 40])
def test_a_corrupt_model_is_refused_in_one_line(tmp_path, kept_bytes, capfd):
    model = redness_model(tmp_path)
    path = tmp_path / "red.onnx"
    path.write_bytes(path.read_bytes()[:kept_bytes])
    with pytest.raises(InputError, match="not a model that onnxruntime can load") as refusal:
        Session(model)
    assert "\n" not in str(refusal.value) and capfd.readouterr() == ("", "")


def test_an_output_that_is_not_finite_is_a_failure_and_never_a_low_score(tmp_path):
    nodes = [node("ReduceMean", ["x"], ["m"], axes=[2, 3], keepdims=0), node("Log", ["m"], ["y"])]
    session = Session(describe(save_graph(tmp_path / "m.onnx", nodes, ["y"])))
    with pytest.raises(InputError, match="not finite"):
        session.score(SCENE)
