"""The world's files agree with the code that judges it."""

import math
from xml.etree import ElementTree

import pytest

from decision_node.documents import read_yaml
from decision_node.policy_file import load_policy
from decision_node.sim import geometry
from decision_node.sim.environment import WORLD_FOLDER
from decision_node.sim.hall import TURNING_RAD_S2


def test_world_includes_only_its_own_files():
    uris = [
        uri.text for sdf in WORLD_FOLDER.glob("*.sdf") for uri in ElementTree.parse(sdf).iter("uri")
    ]
    assert uris
    assert all((WORLD_FOLDER / uri.removeprefix("model://")).is_file() for uri in uris)


def test_geometry_has_the_robots_own_sizes():
    robot = ElementTree.parse(WORLD_FOLDER / "robot.sdf")

    def numbers(path):
        return list(map(float, robot.findtext(path).split()))

    (width_px,), (height_px,), (fov_rad,) = map(
        numbers, (".//width", ".//height", ".//horizontal_fov")
    )
    assert (width_px, height_px) == geometry.IMAGE_PX
    assert width_px / 2 / math.tan(fov_rad / 2) == pytest.approx(geometry.FOCAL_PX, abs=0.01)
    camera_m = [geometry.HALF_LENGTH_M - geometry.CAMERA_SETBACK_M, 0, geometry.CAMERA_HEIGHT_M]
    assert numbers(".//sensor/pose")[:3] == pytest.approx(camera_m)
    assert numbers(".//visual[@name='bumper']//size")[1] == 2 * geometry.HALF_WIDTH_M


def test_drives_have_the_limits_that_the_code_assumes():
    aisle, hall = (ElementTree.parse(WORLD_FOLDER / f"{name}.sdf") for name in ("aisle", "hall"))
    for world in (aisle, hall):
        assert float(world.findtext(".//min_linear_acceleration")) == -geometry.BRAKING_M_S2
    assert float(hall.findtext(".//min_angular_acceleration")) == -TURNING_RAD_S2


def test_every_model_is_bridged_both_ways():
    topics = {entry["ros_topic_name"] for entry in read_yaml(WORLD_FOLDER / "bridge.yaml", "")}
    assert topics >= {f"/sim/{m}/{t}" for m in geometry.MODELS for t in ("pose", "cmd_vel")}


@pytest.mark.parametrize("detector", ["synthetic", "onnx"])
def test_default_zone_covers_the_hazard_range(detector):
    zone = load_policy(WORLD_FOLDER / f"{detector}.yaml").sources[detector].reading.zone
    depth_m = geometry.CAMERA_SETBACK_M + geometry.HAZARD_RANGE_M + geometry.ACTOR_RADIUS_M
    px_per_m = geometry.FOCAL_PX / depth_m
    assert zone.min_height_px < geometry.ACTOR_HEIGHT_M * px_per_m
    lane_px = 2 * geometry.LANE_HALF_WIDTH_M * px_per_m
    assert zone.x_px[1] - zone.x_px[0] == pytest.approx(lane_px, abs=2)
