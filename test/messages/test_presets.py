import math
import re
from pathlib import Path

import pytest

from decision_node.core.policy import Reading, Zone
from decision_node.core.policy_schema import FIELD_KEYS
from decision_node.errors import InputError
from decision_node.messages.presets import presets
from decision_node.messages.reader import InvalidMessage, compile_reader
from test.support import detectors
from test.support.detectors import make_layout
from test.support.drivers import OBJECTS, OPTICAL, autoware, depthai, objects, spatial, zed
from test.support.messages import DETECTIONS, header, layout_of, serialise

STAMP = 1_700_000_000_123_456_789
AHEAD_PX = Zone(x_px=(300, 340), min_height_px=100)
AHEAD_M = Zone(x_m=(0, 5))


def reader_for(layout, ros1=False, **values):
    return compile_reader(Reading("/detections", layout.name, **values), layout, ros1)


def read(layout, body, ros1=False, **values):
    data = serialise(layout, {"header": header(STAMP), **body}, ros1=ros1)
    return reader_for(layout, ros1, **values).read(data)


def old_box(result, x):
    bbox = {"center": {"x": x, "y": 240}, "size_x": 50, "size_y": 200}
    return {"results": [result], "bbox": bbox, "source_img": {"data": b"pixels!"}}


def test_galactic_boxes_are_found_by_layout():
    boxes = [
        old_box({"hypothesis": {"class_id": "person", "score": score}}, x)
        for score, x in ((0.9, 10), (0.6, 320))
    ]
    layout = make_layout(DETECTIONS, detectors.GALACTIC)
    assert read(layout, {"detections": boxes}, classes=("person",), zone=AHEAD_PX) == (STAMP, 0.6)


@pytest.mark.parametrize(
    ("types", "label", "ros1"), [(detectors.FOXY, "person", False), (detectors.NOETIC, 1, True)]
)
def test_foxy_and_ros1_boxes_are_read_past_their_embedded_images(types, label, ros1):
    boxes = [old_box({"id": label, "score": score}, x) for score, x in ((0.9, 10), (0.6, 320))]
    layout = make_layout(DETECTIONS, types)
    assert read(layout, {"detections": boxes}, ros1, classes=(label,), zone=AHEAD_PX) == (
        STAMP,
        0.6,
    )


def test_foxy_bytes_are_invalid_under_the_humble_layout():
    boxes = [old_box({"id": "person", "score": 0.9}, 320)]
    data = serialise(make_layout(DETECTIONS, detectors.FOXY), {"detections": boxes})
    with pytest.raises(InvalidMessage):
        reader_for(layout_of(DETECTIONS)).read(data)


@pytest.mark.parametrize(
    ("name", "types", "key"),
    [("Classification", {}, "class_id"), ("Classification2D", detectors.FOXY, "id")],
)
def test_classification_takes_the_listed_class_wherever_it_ranks(name, types, key):
    results = [{key: "floor", "score": 0.8}, {key: "person", "score": 0.2}]
    layout = make_layout(f"vision_msgs/msg/{name}", types)
    assert read(layout, {"results": results}, classes=("person",)) == (STAMP, 0.2)


def test_depthai_takes_metres_from_the_first_result_and_pixels_from_the_box():
    def seen(score, x_m):
        result = {
            "hypothesis": {"class_id": "15", "score": score},
            "pose": {"pose": {"position": {"x": x_m, "z": 4.0}}},
        }
        bbox = {"center": {"position": {"x": 320, "y": 240}}, "size": {"x": 50, "y": 200}}
        return {"results": [result], "bbox": bbox}

    layout = layout_of("vision_msgs/msg/Detection3DArray")
    body = {"detections": [seen(0.9, 8.0), seen(0.6, 2.0)]}
    assert read(layout, body, preset="depthai", classes=(15,), zone=AHEAD_M)[1] == 0.6
    assert read(layout, body, preset="depthai", zone=AHEAD_PX)[1] == 0.9


@pytest.mark.parametrize("classes", [("person",), (0,)])
def test_yolo_ros_matches_a_class_by_name_or_by_number(classes):
    def seen(number, name, score, x_m):
        return {
            "class_id": number,
            "class_name": name,
            "score": score,
            "bbox3d": {"center": {"position": {"x": x_m}}},
            "mask": {"data": [{}] * 5},
            "keypoints": {"data": [{"score": 1.0}] * 17},
        }

    layout = make_layout("yolo_msgs/DetectionArray", detectors.YOLO)
    body = {
        "detections": [seen(2, "car", 0.9, 1), seen(0, "person", 0.7, 9), seen(0, "person", 0.6, 1)]
    }
    assert read(layout, body, classes=classes) == (STAMP, 0.7)
    assert read(layout, body, classes=classes, preset="yolo_ros_3d", zone=AHEAD_M)[1] == 0.6


def test_zed_confidence_is_a_percentage_and_its_label_is_capitalised():
    def seen(confidence, x_m):
        corners = [{"kp": kp} for kp in ([300, 50], [350, 50], [350, 400], [300, 400])]
        return {
            "label": "Person",
            "confidence": confidence,
            "position": [x_m, 0, 0],
            "bounding_box_2d": {"corners": corners},
        }

    layout = make_layout("zed_msgs/ObjectsStamped", detectors.ZED)
    body = {"objects": [seen(90, 7), seen(75, 2)]}
    assert read(layout, body, classes=("person",), zone=AHEAD_M) == (STAMP, 0.75)
    first, _ = reader_for(layout).observe(serialise(layout, body)).detections
    assert (first.score, first.box, first.position) == (0.9, (300, 50, 350, 400), (7, 0, 0))


def test_darknet_is_stamped_with_the_capture_time():
    box = {"probability": 0.4, "class_id": "person", "xmin": 290, "xmax": 300, "ymax": 100}
    body = {"image_header": header(STAMP - 50), "bounding_boxes": [box]}
    layout = make_layout("darknet_ros_msgs/BoundingBoxes", detectors.DARKNET)
    assert read(layout, body, classes=("person",), zone=AHEAD_PX) == (STAMP - 50, 0.4)


def test_autoware_scores_existence_for_any_listed_label():
    def seen(score, *labels):
        classification = [{"label": label, "probability": 1.0} for label in labels]
        return {"existence_probability": score, "classification": classification}

    layout = make_layout("autoware_perception_msgs/DetectedObjects", detectors.AUTOWARE)
    body = {"objects": [seen(0.75, 1), seen(0.5, 6, 7), seen(0.875)]}
    assert read(layout, body, classes=(7,), zone=AHEAD_M)[1] == 0.5
    assert read(layout, body)[1] == 0.875
    assert len(reader_for(layout).observe(serialise(layout, body)).detections) == 4
    with pytest.raises(InputError, match="'pedestrian' can never match"):
        reader_for(layout, classes=("pedestrian",))


@pytest.mark.parametrize(
    ("frame_id", "seen", "preset", "unknown"),
    [
        ("base_link", spatial(0, 0, 0), None, True),
        ("base_link", spatial(9, 0, 0), None, False),
        ("base_link", spatial(9, 0, -0.8), None, False),
        (OPTICAL, spatial(0.2, 0.1, 0), None, True),
        (OPTICAL, spatial(0.2, 0.1, -1), None, True),
        (OPTICAL, spatial(0, 0, 9), None, False),
        ("oak", depthai(-0.0, 0, 0), "depthai", True),
        ("oak", depthai(0.2, 0.1, -0.001), "depthai", True),
        ("oak", depthai(0, 0, 9), "depthai", False),
        ("oak", depthai(0, 0, 1), None, True),
    ],
)
def test_no_depth_is_inside_and_a_real_place_is_not(frame_id, seen, preset, unknown):
    zone = Zone(x_m=(-0.6, 0.6), z_m=(0.1, 2))
    reader = reader_for(layout_of(OBJECTS), preset=preset, zone=zone)
    data = objects(STAMP, frame_id, seen)
    [found] = reader.observe(data).detections
    assert reader.read(data)[1] == (0.9 if unknown else 0)
    assert reader.scene.counts(found) == (found.position is None) == unknown


@pytest.mark.parametrize(("x_m", "expected"), [(0, 0.5), (9, 0)])
def test_yolo_ros_positions_are_in_their_own_frame_and_not_the_headers(x_m, expected):
    box = {"center": {"position": {"x": x_m}}, "frame_id": "base_link"}
    body = {"header": header(STAMP, OPTICAL), "detections": [{"score": 0.5, "bbox3d": box}]}
    layout = make_layout("yolo_msgs/DetectionArray", detectors.YOLO)
    assert read(layout, body, preset="yolo_ros_3d", zone=Zone(x_m=(1, 3)))[1] == expected


@pytest.mark.parametrize(
    ("label", "listed", "expected"),
    [("Body_7", "person", 0.75), ("Body_7", "Body_7", 0.75), ("Body_shop", "person", 0)],
)
def test_a_zed_skeleton_is_a_person(label, listed, expected):
    assert read(*zed(label), classes=(listed,))[1] == expected


@pytest.mark.parametrize("position", [[0, 0, 0], [math.nan] * 3, [-math.inf, 0, 0]])
def test_a_zed_object_without_depth_is_inside(position):
    assert read(*zed("Person", position=position), zone=Zone(x_m=(1, 3)))[1] == 0.75


def test_autoware_without_an_existence_probability_scores_its_likeliest_label():
    assert read(*autoware((0, 0.25, 0.75), (0.5, 1.0), (0,)), classes=(7,))[1] == 0.75
    assert read(*autoware((0, 0.75), (0,), (0.5, 1.0)))[1] == 0.75
    with pytest.raises(InvalidMessage, match="score is nan"):
        read(*autoware((0, math.nan, 0.5)))


def test_a_known_name_with_another_layout_is_refused():
    layout = make_layout(DETECTIONS, {DETECTIONS: "float32 confidence"})
    with pytest.raises(InputError, match="the vision_msgs preset does not fit"):
        reader_for(layout)


def test_every_preset_uses_only_keys_that_a_policy_could_and_is_documented():
    page = (Path(__file__).parents[2] / "docs/detectors.md").read_text()
    for preset in presets():
        assert set(preset.fields) <= set(FIELD_KEYS)
        assert re.search(rf"^\| `{preset.name}`", page, re.MULTILINE)
