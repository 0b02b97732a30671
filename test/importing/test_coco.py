import json

import numpy as np
import pytest
from pycocotools import mask
from pycocotools.coco import COCO

from test.support.annotations import INSIDE, OUTSIDE, Files

CATEGORIES = [{"id": 1, "name": "person"}, {"id": 20, "name": "sheep"}]
IMAGES = [{"id": 7, "file_name": "a.jpg"}, {"id": 9, "file_name": "b.jpg"}]
TRUTH = {
    "images": IMAGES,
    "categories": CATEGORIES,
    "annotations": [{"image_id": 7, "category_id": 1, "bbox": INSIDE}],
}
RESULT = {"image_id": 7, "category_id": 1, "bbox": INSIDE, "score": 0.9}
ROWS = {"a.jpg": (0.9, "hazard"), "b.jpg": (0, "clear")}


def coco(folder, found, truth=TRUTH):
    files = Files(folder, "coco", found="found.json")
    files.write("truth/annotations/instances_default.json", json.dumps(truth))
    files.write("found.json", json.dumps(found))
    return files


def test_labels_and_scores_agree_with_pycocotools(tmp_path):
    random = np.random.default_rng(0)
    ids = random.permutation(5000)[:300].tolist()

    def objects(count):
        for number in range(count):
            box = random.uniform([0, 0, 1, 1], [160, 70, 60, 60]).tolist()
            image, category = int(random.choice(ids)), int(random.choice([1, 20]))
            yield {"id": number, "image_id": image, "category_id": category, "bbox": box}

    truth = {
        "info": {},
        "images": [{"id": each, "file_name": f"{each}.jpg"} for each in ids],
        "categories": CATEGORIES,
        "annotations": [{**each, "iscrowd": int(random.random() < 0.3)} for each in objects(900)],
    }
    files = coco(tmp_path, [{**each, "score": random.random()} for each in objects(1500)], truth)
    files.set_policy(zone={"x_px": [90, 110], "y_px": [40, 100], "min_height_px": 20})

    true = COCO(tmp_path / "truth/annotations/instances_default.json")
    found, people = true.loadRes(str(tmp_path / "found.json")), true.getCatIds(["person"])

    def in_zone(data, image, crowd):
        every = data.loadAnns(data.getAnnIds([image], people, iscrowd=crowd))
        tall = (each for each in every if each["bbox"][3] >= 20)
        return [each for each in tall if mask.iou([each["bbox"]], [[90, 40, 20, 60]], [0]) > 0]

    expected = {
        f"{image}.jpg": (
            max((each["score"] for each in in_zone(found, image, 0)), default=0),
            "hazard" if in_zone(true, image, 0) else "" if in_zone(true, image, 1) else "clear",
        )
        for image in true.getImgIds()
    }
    assert {label for _, label in expected.values()} == {"hazard", "clear", ""}
    assert files.rows() == expected


@pytest.mark.parametrize(
    "score", [{"score": 0.9}, {"confidence": 0.9}, {"attributes": {"score": "0.9"}}]
)
def test_a_second_export_is_matched_by_names_and_not_by_its_own_ids(tmp_path, score):
    found = {
        "images": [{"id": 7, "file_name": "/data/b.jpg"}, {"id": 9, "file_name": "/data/a.jpg"}],
        "categories": [{"id": 1, "name": "dog"}, {"id": 2, "name": "person"}],
        "annotations": [
            {"image_id": 9, "category_id": 2, "bbox": INSIDE, **score},
            {"image_id": 7, "category_id": 1, "bbox": INSIDE, **score},
        ],
    }
    assert coco(tmp_path, found).rows() == ROWS


@pytest.mark.parametrize("image", [{"image_id": "a"}, {"image_id": 9, "file_name": "a.jpg"}])
def test_ultralytics_results_name_their_images(tmp_path, image):
    assert coco(tmp_path, [{**RESULT, **image}]).rows() == ROWS


def test_ids_may_have_been_through_floats(tmp_path):
    assert coco(tmp_path, [{**RESULT, "image_id": 7.0, "category_id": 1.0}]).rows() == ROWS


def test_a_misspelt_hazard_class_is_refused_though_another_occurs(tmp_path):
    sheep = {"image_id": 9, "category_id": 20, "bbox": INSIDE}
    files = coco(tmp_path, [RESULT], {**TRUTH, "annotations": [*TRUTH["annotations"], sheep]})
    assert "'persn', which never occurs" in files.refused("--hazard-classes", "sheep,persn")


def test_a_detector_with_its_own_category_numbers_needs_them_named(tmp_path):
    files = coco(tmp_path, [{**RESULT, "category_id": 0}, {**RESULT, "image_id": 9}])
    assert "--detector-classes" in files.refused()
    assert files.rows("--detector-classes", 0) == ROWS


def test_the_policys_classes_are_the_hazards_where_it_lists_no_people(tmp_path):
    sheep = {"image_id": 9, "category_id": 20, "bbox": INSIDE}
    truth = {**TRUTH, "annotations": [*TRUTH["annotations"], sheep]}
    files = coco(tmp_path, [RESULT, {**sheep, "score": 0.6}], truth)
    files.set_policy(classes=["sheep"])
    assert files.rows() == {"a.jpg": (0, "clear"), "b.jpg": (0.6, "hazard")}


def test_a_true_box_with_no_area_is_not_taken_to_be_everywhere(tmp_path):
    line = {"image_id": 9, "category_id": 1, "bbox": [10, 10, 40, 0]}
    truth = {**TRUTH, "annotations": [*TRUTH["annotations"], line]}
    assert coco(tmp_path, [RESULT], truth).rows() == ROWS


def test_it_says_when_the_detections_are_not_on_the_true_objects(tmp_path):
    truth = {**TRUTH, "annotations": TRUTH["annotations"] * 20}
    notes = coco(tmp_path, [{**RESULT, "bbox": OUTSIDE}], truth).imported()["notes"]
    assert any("only 0% of the true objects" in note for note in notes)


@pytest.mark.parametrize(
    ("found", "truth", "words"),
    [
        ([], TRUTH, "holds no detections"),
        ([RESULT], {**TRUTH, "annotations": []}, "holds no objects"),
        (TRUTH, [RESULT], "give the annotations as --truth"),
        (TRUTH, TRUTH, "has no score"),
        ([{**RESULT, "image_id": 8}], TRUTH, "annotation 1: image_id 8 is no image"),
        ([{**RESULT, "bbox": None}], TRUTH, "no bbox"),
        ([{**RESULT, "score": float("nan")}], TRUTH, "not a number"),
        ([{"score": 1}], TRUTH, "'category_id' is missing"),
        ([3], TRUTH, "not laid out as COCO"),
        ({"images": IMAGES[:1], "annotations": [RESULT]}, TRUTH, "lacks b.jpg"),
        ([RESULT], {**TRUTH, "images": IMAGES * 2}, "two images with the id"),
    ],
)
def test_wrong_coco_is_refused_with_nothing_written(tmp_path, found, truth, words):
    assert words in coco(tmp_path, found, truth).refused()
