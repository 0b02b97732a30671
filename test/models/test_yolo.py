"""Tensors laid out as Ultralytics exports them. Each shows a person, class 0, and a class 2."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.special import logit

from decision_node.errors import InputError
from decision_node.models.outputs import LAYOUTS
from decision_node.models.session import Session
from test.support.onnx_models import constant_model, describe, padded, painted

SIZE_PX = (640, 320)
SCENE = painted(0, *SIZE_PX)
CORNERS = [[100, 50, 300, 250], [400, 20, 500, 120]]
CENTRES = np.array([[200, 150, 200, 200], [450, 70, 100, 100]])
SHARES = CENTRES / np.tile(SIZE_PX, 2)
CLASSES = [[0.95, 0.002, 0.002], [0.002, 0.002, 0.99]]
BEST = [[0.95, 0], [0.99, 2]]
NAMES = {"names": {0: "person", 1: "bicycle", 2: "car"}}
POSE = {**NAMES, "task": "pose", "kpt_shape": [17, 3]}
MASKS, KEYPOINTS = np.full((2, 32), -1.5), np.full((2, 51), 120)
PROTOTYPES = np.ones((1, 32, 4, 4))


def dense(*columns, count=4200):
    """The two objects, and then boxes that score next to nothing."""
    rows = np.hstack(columns)
    background = np.hstack([rows[0, :4], np.full(rows.shape[1] - 4, 0.001)])
    return np.vstack([rows, np.tile(background, (count - 2, 1))])[None]


def raw(*columns):
    return dense(*columns).transpose(0, 2, 1)


def listed(*columns, count=300):
    return padded(*np.hstack(columns), count=count)


# Its tensors, the name of its layout, and the metadata without which `yolo` cannot read it.
EXPORTS = {
    "raw": ([raw(CENTRES, CLASSES)], "yolo_raw", None),
    "raw in shares": ([raw(SHARES, CLASSES)], "yolo_raw", NAMES),
    "raw segmentation": ([raw(CENTRES, CLASSES, MASKS), PROTOTYPES], "yolo_raw", None),
    "raw pose": ([raw(CENTRES, CLASSES, KEYPOINTS)], "yolo_raw", POSE),
    "transposed": ([dense(CENTRES, CLASSES)], "yolo_transposed", None),
    "nms": ([listed(CORNERS, BEST)], "yolo_nms", None),
    "nms, square": ([listed(CORNERS, BEST, count=6)], "yolo_nms", None),
    "nms, unpadded": ([listed(CORNERS, BEST, count=2)], "yolo_nms", None),
    "nms segmentation": ([listed(CORNERS, BEST, MASKS), PROTOTYPES], "yolo_nms", None),
    "nms pose": ([listed(CORNERS, BEST, KEYPOINTS)], "yolo_nms", POSE),
    "nms pose, few boxes": ([listed(CORNERS, BEST, KEYPOINTS, count=20)], "yolo_nms", POSE),
    "end to end": ([np.hstack([CORNERS, BEST])[None].repeat(150, 1)], "yolo_nms", None),
    "rt-detr": ([dense(SHARES, CLASSES, count=300)], "rtdetr", None),
    "rt-detr, best classes": ([listed(SHARES, BEST)], "rtdetr", None),
    "v5": ([dense(CENTRES, [[1], [1]], CLASSES)], "yolov5", NAMES),
    "v5 segmentation": ([dense(CENTRES, [[1], [1]], CLASSES, MASKS), PROTOTYPES], "yolov5", NAMES),
}


def session(folder, tensors, outputs="yolo", metadata=None, **values):
    named = {f"output{index}": tensor for index, tensor in enumerate(tensors)}
    return Session(constant_model(folder, outputs, named, metadata, size_px=SIZE_PX, **values))


@pytest.mark.parametrize("export", EXPORTS)
def test_an_export_gives_each_class_its_own_score_and_box(tmp_path, export):
    tensors, layout, needed = EXPORTS[export]
    for outputs, metadata in (("yolo", needed), ("yolo", needed or NAMES), (layout, needed)):
        for (score, index), corners in zip(BEST, CORNERS, strict=True):
            model = session(tmp_path, tensors, outputs, metadata, class_index=index)
            assert model.look(SCENE).distinct().rows() == [pytest.approx([score, *corners])]
        assert session(tmp_path, tensors, outputs, metadata, class_index=1).score(SCENE) < 0.01


@pytest.mark.parametrize("outputs", ["yolo", "yolo_raw", "yolov5", "detr", "classifier"])
@pytest.mark.parametrize("export", EXPORTS)
def test_without_metadata_a_person_is_seen_or_the_model_is_refused(tmp_path, export, outputs):
    tensors, layout, needed = EXPORTS[export]
    if (outputs == layout and export != "raw pose") or (outputs == "yolo" and not needed):
        assert session(tmp_path, tensors, outputs).score(SCENE) == pytest.approx(0.95)
    else:
        with pytest.raises(InputError, match="outputs"):
            session(tmp_path, tensors, outputs)


@pytest.mark.parametrize("export", EXPORTS)
def test_a_class_that_the_model_lacks_is_refused(tmp_path, export):
    tensors, _, needed = EXPORTS[export]
    with pytest.raises(InputError, match="has 3 classes, counted from 0, but class_index is 3"):
        session(tmp_path, tensors, metadata=needed or NAMES, class_index=3)


@pytest.mark.parametrize("outputs", ["yolo", *dict.fromkeys(each.outputs for each in LAYOUTS)])
@pytest.mark.parametrize(("found", "count"), [(1, 300), (2, 300), (1, 1)])
def test_a_list_with_the_class_before_the_score_is_refused(tmp_path, outputs, found, count):
    tensor = listed(CORNERS[:found], np.fliplr(BEST)[:found], count=count)
    with pytest.raises(InputError, match="class before its score"):
        session(tmp_path, [tensor], outputs)


def test_an_ambiguous_shape_is_refused_with_the_names_that_settle_it(tmp_path):
    tensors = [dense(CENTRES, [[0.9, 0.5], [0.001, 0.5]])]
    with pytest.raises(InputError, match=r"set outputs to yolo_transposed for .* or yolov5 for"):
        session(tmp_path, tensors)
    assert session(tmp_path, tensors, "yolo_transposed").score(SCENE) == pytest.approx(0.9)
    assert session(tmp_path, tensors, "yolov5").score(SCENE) == pytest.approx(0.45)


@pytest.mark.parametrize("shape", [(1, 300, 6), (1, 0, 6), (1, 84, 4200)])
def test_an_empty_scene_scores_0(tmp_path, shape):
    found = session(tmp_path, [np.zeros(shape)], class_index=2).look(SCENE)
    assert found.score == 0 and found.distinct().rows() == []


@pytest.mark.parametrize(
    ("tensors", "settings", "words"),
    [
        ([raw(CENTRES, CLASSES, [[0.3], [0.3]])], {"metadata": {"task": "obb"}}, "rotated boxes"),
        ([listed(CORNERS), np.ones((1, 300))], {}, "`outputs: yolo` needs"),
        ([np.zeros((1, 300, 6))], {"outputs": "yolo_raw"}, "`outputs: yolo_raw` needs"),
        ([listed(CORNERS, BEST)], {"outputs": "yolo_nms", "activation": "sigmoid"}, "remove act"),
        ([[[0.95, 0.03, 0.02]]], {"outputs": "classifier"}, "set activation: none"),
    ],
)
def test_what_would_be_misread_is_refused(tmp_path, tensors, settings, words):
    with pytest.raises(InputError, match=words):
        session(tmp_path, tensors, **settings)


@pytest.mark.parametrize(
    ("tensors", "settings"),
    [
        ([logit([CLASSES]), [SHARES]], {"outputs": "rtdetr"}),
        ([raw(CENTRES, logit(CLASSES))], {"activation": "sigmoid"}),
        ([raw(CENTRES, [[0.95], [0.002]])], {"metadata": NAMES}),
        ([dense(CENTRES, [[1, 0.95], [1, 0.002]])], {"outputs": "yolov5"}),
        ([listed(CENTRES, [[1, 0.95], [1, 0.002]], count=2)], {"outputs": "yolov5"}),
        ([listed(CORNERS, BEST)], {"metadata": {"names": "person, (car", "kpt_shape": "x"}}),
    ],
    ids=[
        "rt-detr logits",
        "raw logits",
        "cut to one class",
        "v5 cut to one",
        "v6",
        "foreign metadata",
    ],
)
def test_an_unusual_export_is_read(tmp_path, tensors, settings):
    scores = session(tmp_path, tensors, **settings).look(SCENE).scores
    assert scores[0] == pytest.approx(0.95) and (scores[1:] < 0.6).all()


@pytest.mark.parametrize("name", ["yolo_nms", "yolo_end_to_end"])
def test_the_reported_exports_see_their_person(real_data, name):
    model = describe(real_data / "faults" / f"{name}.onnx", "yolo", size_px=(640, 640))
    found = Session(model).look(painted(0, 640, 640)).distinct()
    assert found.rows() == [pytest.approx([0.95, 100, 50, 300, 600])]
    with pytest.raises(InputError, match="`outputs: yolov5` needs"):
        Session(replace(model, outputs="yolov5"))
