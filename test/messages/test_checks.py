import pytest

from decision_node.core.policy import Liveness, Reading, Zone
from decision_node.messages.checks import LOOKS_TO_WARN, LOOKS_TO_WARN_AGAIN, SourceCheck
from test.support.drivers import OBJECTS, OPTICAL, autoware, depthai, objects, spatial, zed
from test.support.messages import DETECTIONS, Box, detections, float64, layout_of, serialise

BODY_ZONE = Zone(x_m=(0, 3), y_m=(-1, 1))
OPTICAL_ZONE = Zone(x_m=(-0.6, 0.6), z_m=(0.1, 2))


def check_for(layout, **values):
    layout = layout_of(layout) if isinstance(layout, str) else layout
    return SourceCheck(Reading("/seen", layout.name, **values), layout)


def after(check, data, looks=LOOKS_TO_WARN):
    for _ in range(looks):
        check.look(data)
    return " | ".join(check.warnings())


def warnings(layout, data, **values):
    data = data if isinstance(data, bytes) else serialise(layout, data)
    return after(check_for(layout, **values), data)


@pytest.mark.parametrize(
    ("frame_id", "seen", "zone", "words"),
    [
        (OPTICAL, [], BODY_ZONE, "can miss a person straight ahead"),
        (OPTICAL, [], Zone(x_m=(-0.3, 3), y_m=(-1, 1)), "are optical"),
        (OPTICAL, [], Zone(x_m=(None, 3)), "are optical"),
        (OPTICAL, [], Zone(x_m=(-2, 2), y_m=(-2, 2), z_m=(-1, 1)), "are optical"),
        ("camera_link", [spatial(-0.1, 0, 0.8)], BODY_ZONE, "are optical"),
        ("", [spatial(-0.1, 0, 0.8)], BODY_ZONE, "are optical"),
        ("base_link", [], OPTICAL_ZONE, "written for an optical frame"),
        ("base_link", [spatial(1, 0, 0)], Zone(z_m=(0.1, 2)), "written for an optical"),
        ("base_link", [], Zone(y_m=(-1, 1), z_m=(0, 2)), "written for an optical"),
        ("base_link", [], Zone(x_m=(-1, 1), y_m=(-1, 1), z_m=(0.1, 2)), "written for an optical"),
        ("zed_left_camera_frame", [spatial(2, 0, 0)], OPTICAL_ZONE, "written for an optical"),
        ("map", [], BODY_ZONE, "does not move with the robot"),
        ("robot_1/odom", [], BODY_ZONE, "does not move with the robot"),
        ("", [], BODY_ZONE, "frame_id is empty"),
        (OPTICAL, [spatial(10, 0, 800)], OPTICAL_ZONE, "check their unit"),
        (OPTICAL, [spatial(0, 0, 0)], OPTICAL_ZONE, "no known position"),
        (OPTICAL, [depthai(0, 0, 1)], OPTICAL_ZONE, "set preset: depthai"),
    ],
)
def test_a_zone_that_makes_no_sense_in_its_frame_is_named(frame_id, seen, zone, words):
    found = warnings(OBJECTS, objects(1, frame_id, *seen), zone=zone)
    assert words in found and "|" not in found


@pytest.mark.parametrize(
    ("frame_id", "seen", "zone"),
    [
        (OPTICAL, [spatial(0, 0, 1), spatial(0, 0, 0)], OPTICAL_ZONE),
        (OPTICAL, [], Zone(z_m=(None, 2))),
        ("camera", [], OPTICAL_ZONE),
        ("camera", [], BODY_ZONE),
        ("base_link", [spatial(0.5, 0, 0.9)], BODY_ZONE),
        ("base_link", [], Zone(x_m=(-2, 2), y_m=(-2, 2), z_m=(0, 2))),
        ("mapper_link", [spatial(4, 1, -0.8)], BODY_ZONE),
        ("map", [spatial(900, 0, 0)], Zone()),
    ],
)
def test_a_sound_zone_gets_no_warning(frame_id, seen, zone):
    assert not warnings(OBJECTS, objects(1, frame_id, *seen), zone=zone)


def test_a_zone_in_pixels_does_not_suit_boxes_in_fractions():
    data = detections(1, [Box(0.9, x=0.5, y=0.5, width=0.2, height=0.8)])
    assert "fractions of the image" in warnings(DETECTIONS, data, zone=Zone(x_px=(200, 440)))
    assert not warnings(DETECTIONS, data, zone=Zone(x_px=(0.3, 0.7)))


@pytest.mark.parametrize(
    ("message", "words"),
    [
        ((OBJECTS, objects(1, "lidar", spatial(1, 0, 0, score=None))), "no results"),
        ((DETECTIONS, detections(1, [0.0])), "all score 0"),
        (autoware((0, 0.0)), "all score 0"),
        (autoware((0, 0.9)), "classification[].probability is read in its place"),
        (zed("Person", confidence=0.9), "set scale: unit"),
    ],
)
def test_a_score_that_can_never_stop_the_robot_is_named(message, words):
    found = warnings(*message)
    assert words in found and "can never stop the robot" in found


@pytest.mark.parametrize(
    "message",
    [
        (DETECTIONS, detections(1)),
        (DETECTIONS, detections(1, [0.0, 0.01])),
        (DETECTIONS, b"damaged"),
        ("std_msgs/msg/Float64", float64(0)),
        (layout_of("vision_msgs/msg/Classification"), {"results": [{"class_id": "person"}]}),
        autoware((0.4, 1.0)),
        zed("Body_7"),
    ],
)
def test_a_healthy_detector_gets_no_warning(message):
    assert not warnings(*message)


@pytest.mark.parametrize(
    ("sent", "suspect"),
    [("Pedestrian", True), ("person_12", True), ("chair", False), ("Person", False)],
)
def test_only_a_class_like_a_listed_one_is_suspect(sent, suspect):
    found = warnings(DETECTIONS, detections(1, [Box(0.9, sent)]), classes=("person",))
    assert (repr(sent) in found) == bool(found) == suspect


def test_a_warning_lasts_through_empty_scenes_ends_with_a_score_and_can_return():
    check, unscored = check_for(DETECTIONS), detections(1, [0.0])
    assert not after(check, unscored, LOOKS_TO_WARN - 1)
    assert after(check, unscored, 1)
    assert after(check, detections(1))
    assert not after(check, detections(1, [0.2]), 1)
    assert not after(check, unscored, LOOKS_TO_WARN_AGAIN - 1)
    assert after(check, unscored, 1)


@pytest.mark.parametrize("camera", [None, "/camera_info"])
def test_darknets_count_needs_a_camera_topic(camera):
    alive = Liveness("/found", "darknet_ros_msgs/msg/ObjectCount", camera_topic=camera)
    found = check_for(DETECTIONS, liveness=alive).warnings()
    assert ["cannot show a dead camera" in words for words in found] == [True] * (not camera)
