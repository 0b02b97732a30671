"""Placing detections, against forward projection with SciPy's rotations."""

import cmath
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from decision_node.core.inputs import Lens, Twist, Viewpoint
from decision_node.core.policy import Reading, Robot, Source
from decision_node.scene.cameras import Camera, unwatched
from decision_node.scene.detections import Detection
from decision_node.scene.path import Footprint

FOOTPRINT = Footprint(Robot(1, 0.4, 0.1, ((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3))))
OPTICAL = Rotation.from_euler("xyz", [-90, 0, -90], degrees=True)
LENS = Lens("front", (1280, 720), (600, 610), (630, 370))
ORIGIN = (0.3, 0.1, 0.9)


def camera(rpy_deg=(0, 0, 0), lens=None, origin=ORIGIN, optical=True, **keys):
    rotation = Rotation.from_euler("xyz", rpy_deg, degrees=True)
    rotation = rotation * OPTICAL if optical else rotation
    matrix = tuple(rotation.as_matrix().flat)
    facts = [Viewpoint("front", of_sensor, origin, matrix) for of_sensor in (False, True)]
    source = Source(Reading("topic", "type"), 0.5, **keys)
    return Camera(source, FOOTPRINT, facts + [lens] * bool(lens)), rotation


def pixel(lens, x, y, z):
    if lens.fisheye:
        angle = math.atan2(math.hypot(x, y), z)
        radius = angle * np.polyval([*lens.distortion[::-1], 1], angle**2)
        u, v = np.array([x, y]) * radius / math.hypot(x, y)
    else:
        k1, k2, p1, p2, k3, k4, k5, k6 = (*lens.distortion, *[0] * 8)[:8]
        x, y, r2 = x / z, y / z, (x * x + y * y) / z**2
        gain = np.polyval([k3, k2, k1, 1], r2) / np.polyval([k6, k5, k4, 1], r2)
        u = x * gain + 2 * p1 * x * y + p2 * (r2 + 2 * x * x)
        v = y * gain + 2 * p2 * x * y + p1 * (r2 + 2 * y * y)
    return np.array([u, v]) * lens.focal_px + lens.center_px


def box_standing_at(u, v):
    return Detection.boxed(0.9, u - 30, v - 200, u + 30, v)


@pytest.mark.parametrize("rpy_deg", [(0, 0, 0), (0, 15, 0), (3, 10, 180), (180, 12, -90)])
@pytest.mark.parametrize(
    "lens",
    [
        LENS,
        LENS._replace(distortion=(-0.28, 0.07, 0.001, -0.002, 0.0)),
        LENS._replace(distortion=(0.5, -2.7, 0.0, 0.0, 1.6, 0.4, -2.5, 1.5)),
        LENS._replace(distortion=(-0.01, 0.04, -0.04, 0.007), fisheye=True),
    ],
    ids=["pinhole", "plumb_bob", "rational", "fisheye"],
)
def test_a_box_and_a_position_are_placed_where_the_person_stands(lens, rpy_deg):
    seeing, rotation = camera(rpy_deg, lens)
    rng = np.random.default_rng(0)
    for distance_m, bearing_deg in rng.uniform([2.5, -30], [10, 30], (30, 2)):
        place = complex(*ORIGIN[:2]) + cmath.rect(
            distance_m, math.radians(rpy_deg[2] + bearing_deg)
        )
        feet = rotation.inv().apply(np.array([place.real, place.imag, 0]) - ORIGIN)
        u, v = pixel(lens, *feet)
        if rpy_deg[0] != 180:
            assert seeing.place_box(box_standing_at(u, v)) == pytest.approx(place, abs=0.02)
        x_m, y_m, z_m = feet
        assert seeing.place(Detection(0.9, x_m=x_m, y_m=y_m, z_m=z_m)) == pytest.approx(place)
        assert seeing.watches(place, 0.25)


@pytest.mark.parametrize(
    "box",
    [
        box_standing_at(600, 719),
        box_standing_at(600, 300),
        box_standing_at(1e300, 500),
        box_standing_at(math.nan, 500),
        Detection.boxed(0.9, 0.4, 0.2, 0.6, 0.9),
        Detection(0.9),
    ],
    ids=["cut off", "above the horizon", "absurd", "not finite", "in fractions", "no box"],
)
def test_a_box_that_does_not_show_where_the_feet_are_has_no_place(box):
    assert camera(lens=LENS)[0].place_box(box) is None


def test_no_box_is_placed_by_a_camera_that_is_upside_down_or_on_the_floor():
    """The bottom edge is then the head, or the floor is nowhere in view."""
    assert camera((180, 40, 0), LENS)[0].place_box(box_standing_at(600, 500)) is None
    assert camera(lens=LENS, origin=(0, 0, 0))[0].place_box(box_standing_at(600, 500)) is None


def test_a_position_needs_no_height_but_needs_its_depth():
    level = Detection(0.9, x_m=2.0, y_m=1.0)
    assert camera(optical=False)[0].place(level) == pytest.approx(2.3 + 1.1j)
    assert camera()[0].place(level) is None


def test_ground_is_watched_only_where_a_whole_person_is_in_view():
    seeing, _ = camera(lens=LENS)
    assert seeing.watches(3 + 0j, 0.25)
    assert seeing.watches(1.0 + 0.1j, 0.25)  # Only the feet are below the image.
    assert not camera(lens=LENS, origin=(0, 0, 2))[0].watches(1.0 + 0j, 0.25)
    assert not seeing.watches(3.3 + 3.1j, 0.25)
    assert not seeing.watches(-3 + 0j, 0.25)
    assert camera(view_deg=360)[0].watches(-3 + 0j, 0.25)
    assert not camera()[0].watches(3 + 0j, 0.25)


@pytest.mark.parametrize("pitch_deg", [-30, 0, 50, 75])
@pytest.mark.parametrize("optical", [False, True])
def test_a_view_is_about_where_the_sensor_looks_at_any_pitch(pitch_deg, optical):
    assert camera((2, pitch_deg, 90), optical=optical, view_deg=80)[0].view[0] == pytest.approx(1j)


def test_an_unknown_place_counts_for_motion_towards_the_view_and_no_other():
    front, rear = camera(view_deg=87)[0], camera((0, 0, 180), LENS, (-0.4, 0, 0.5))[0]
    forwards, backwards, spin = Twist(0.1), Twist(-0.1), Twist(0, 0, 0.5)
    assert [front.is_approached(each) for each in (forwards, backwards, spin)] == [
        True,
        False,
        True,
    ]
    assert [rear.is_approached(each) for each in (forwards, backwards)] == [False, True]
    assert camera()[0].is_approached(backwards)


def test_the_directions_that_no_camera_watches_are_named():
    front, rear = camera(view_deg=120)[0], camera((0, 0, 180), view_deg=(-50, 30))[0]
    assert unwatched([front, rear]).startswith(
        "no camera watches 70 degrees to the left (bearings 60 to 130), "
        "90 degrees to the right (bearings 210 to 300)"
    )
    assert unwatched([camera(view_deg=360)[0]]) == unwatched([front, camera()[0]]) == ""
