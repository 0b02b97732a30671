"""From messages' bytes to the scene's facts: transforms, camera info and odometry."""

import dataclasses
import math

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from decision_node import InputError
from decision_node.core.decision import Cause
from decision_node.core.inputs import Odometry, Twist
from decision_node.core.policy import STOPPING_PATH, Mount, Policy, Reading, Robot, Source
from decision_node.messages import context
from decision_node.messages.walk import InvalidMessage
from decision_node.scene.detections import Detection, Observation
from decision_node.scene.locator import Locator, Places, RawOdometry
from decision_node.scene.policy_scene import PolicyScene
from decision_node.scene.transforms import Link, Transform, TransformTree
from test.support.messages import header, layout_of, serialise

S = 10**9
SOURCE = Source(Reading("objects", "any/msg/Type", zone=STOPPING_PATH), 0.5)
K = [400.0, 0, 320, 0, 400, 240, 0, 0, 1]


def link(parent, child, xyz=(0, 0, 0), rpy_deg=(0, 0, 0), stamp_ns=0):
    xyzw = Rotation.from_euler("xyz", rpy_deg, degrees=True).as_quat()
    return Link(stamp_ns, parent, child, xyz, tuple(xyzw))


def optical(parent="camera", child="camera_optical"):
    return link(parent, child, rpy_deg=(-90, 0, -90))


def camera_info(**values):
    values = {"header": header(0, "camera"), "width": 640, "height": 480, "k": K, **values}
    layout = layout_of("sensor_msgs/msg/CameraInfo")
    return context.compile_camera_info(layout)(serialise(layout, values))


def placed(frame, detection, static=(), moving=(), places=Places.POSITIONS, info=None, **keys):
    """Where a robot at (10, 0), facing along y, finds one detection; or else its fault."""
    source = dataclasses.replace(SOURCE, camera_info_topic=info and "info", **keys)
    scene = PolicyScene(Policy({"front": source}, robot=Robot(1, 0.4, 0.1, radius_m=0.3)))
    locator = Locator()
    locator.cameras.update({"info": info} if info else {})
    for links, is_static in ((static, True), (moving, False)):
        for each in links:
            locator.tree.add(each, is_static)
    scene.learn(5 * S, Odometry(5 * S, "odom", 10.0, 0.0, math.pi / 2, Twist()))
    seen = Observation(5 * S, frame, [detection])
    for fact in locator.facts(scene.path, "front", places, 5 * S, seen):
        scene.learn(5 * S, fact)
    assert locator.facts(scene.path, "front", places, 5 * S, seen) == []
    return scene.see(5 * S, "front", seen).fault or scene.path.objects()[0].place


def at(x_m, y_m, z_m):
    return Detection(0.9, x_m=x_m, y_m=y_m, z_m=z_m)


def test_a_position_in_any_frame_is_found_at_the_same_place():
    mount = link("base_link", "camera", (0.5, 0, 1))
    odom = link("odom", "base_link", (10, 0, 0), (0, 0, 90), 5 * S)
    localised = link("map", "odom", (100, 0, 0), stamp_ns=6 * S)
    drifted = link("odom", "base_link", (20, 0, 0), (0, 0, 90), 5 * S)
    floor = link("base_footprint", "base_link", (0, 0, 0.1))
    places = [
        placed("base_link", at(3, 1, 0)),
        placed("base_link", at(3, 1, 0), mount=Mount((0.5, 0, 1))),
        placed("/camera", at(2.5, 1, 0), [mount]),
        placed("camera_optical", at(-1, 0, 2.5), [mount, optical()]),
        placed("camera", at(-1, 0, 2.5), [mount], places=Places.OPTICAL),
        placed("camera", at(2.5, 1, 0), mount=Mount((0.5, 0, 1))),
        placed("camera_optical", at(-1, 0, 2.5), mount=Mount((0.5, 0, 1))),
        placed("camera_optical", at(-1, 0, 2.5), mount=Mount((0.5, 0, 1), (-90, 0, -90))),
        placed("", at(-2.5, -1, 0), mount=Mount((0.5, 0, 1), (0, 0, 180))),
        placed("base_footprint", at(3, 1, 0), [floor], mount=Mount((-0.5, 0, 1), (0, 0, 180))),
        placed("odom", at(9, 3, 0)),
        placed("odom", at(19, 3, 0), moving=[drifted]),
        placed("map", at(109, 3, 0), moving=[odom, localised]),
        placed("map", at(109, 3, 0), moving=[odom, localised], mount=Mount((0.5, 0, 1))),
    ]
    assert places == pytest.approx([3 + 1j] * len(places))


def test_a_position_that_cannot_be_moved_to_the_robots_frame_is_invalid():
    old = link("base_link", "camera", stamp_ns=4 * S)
    assert placed("camera", at(3, 0, 0)) is Cause.INVALID
    assert placed("", at(3, 0, 0)) is Cause.INVALID
    assert placed("camera", at(3, 0, 0), moving=[old]) is Cause.INVALID
    assert placed("map", at(3, 0, 0), mount=Mount((0, 0, 1))) is Cause.INVALID
    assert placed("a", at(3, 0, 0), [link("a", "b"), link("b", "a")]) is Cause.INVALID
    broken = Link(0, "base_link", "camera", (0, 0, 0), (0, 0, 0, 0))
    assert placed("camera", at(3, 0, 0), [broken]) is Cause.INVALID


def seeing(**sources):
    """A scene, its locator, and a function that shows them a frame of a robot that reverses."""
    scene = PolicyScene(Policy(sources, robot=Robot(1, 0.4, 0.1, radius_m=0.3)))
    locator = Locator()

    def see(name, frame, *detections):
        seen = Observation(S, frame, detections)
        scene.learn(S, Odometry(S, "odom", 0.0, 0.0, 0.0, Twist(-0.5)))
        for fact in locator.facts(scene.path, name, Places.POSITIONS, S, seen):
            scene.learn(S, fact)
        return scene.see(S, name, seen)

    return locator, see


def test_frames_that_name_no_frame_look_again_for_a_missing_transform():
    locator, see = seeing(front=SOURCE)
    assert see("front", "camera", at(9, 0, 0)).fault is see("front", None).fault is Cause.INVALID
    locator.tree.add(link("base_link", "camera", stamp_ns=S), static=False)
    assert see("front", None).fault is None


def test_of_several_cameras_that_publish_in_the_robots_frame_none_is_taken_to_look_ahead():
    wide, no_depth = dataclasses.replace(SOURCE, view_deg=87), Detection(0.9)
    assert seeing(front=wide)[1]("front", "base_link", no_depth).score == 0
    _, see = seeing(front=wide, rear=wide)
    see("front", "base_link")
    assert see("rear", "base_link", no_depth).score == 0.9
    _, see = seeing(front=wide, rear=dataclasses.replace(SOURCE, view_deg=(137, 223)))
    assert [see(name, "base_link", no_depth).score for name in ("rear", "front")] == [0.9, 0]


def test_a_box_stands_on_the_floor_and_not_on_the_height_of_the_axle():
    box, info = Detection.boxed(0.9, 300, 100, 340, 340), camera_info()
    mounts = [
        link("base_link", "camera", (0, 0, 0.8)),
        link("base_footprint", "base_link", (0, 0, 0.2)),
    ]
    assert placed("", box, mounts, places=Places.BOXES, info=info) == pytest.approx(4)
    assert placed("", box, places=Places.BOXES, info=info, mount=Mount((0, 0, 1))) == pytest.approx(
        4
    )
    assert placed("", box, places=Places.BOXES, info=info) is Cause.INVALID


def test_a_chain_of_transforms_agrees_with_matrices():
    rng, tree, whole = np.random.default_rng(1), TransformTree(), {"root": np.eye(4)}
    for index in range(12):
        parent, xyz, rpy = rng.choice(list(whole)), rng.normal(size=3), rng.uniform(-180, 180, 3)
        tree.add(link(parent, f"f{index}", tuple(xyz), rpy), static=True)
        step = np.eye(4)
        step[:3, :3], step[:3, 3] = Rotation.from_euler("xyz", rpy, degrees=True).as_matrix(), xyz
        whole[f"f{index}"] = whole[parent] @ step
        assert Transform.of_angles(xyz, rpy).rotation == pytest.approx(step[:3, :3].ravel())
    for base in whole:
        for frame in whole:
            origin_m, rotation = tree.find(base, frame).transform
            expected = np.linalg.inv(whole[base]) @ whole[frame]
            assert (*origin_m, *rotation) == pytest.approx(
                (*expected[:3, 3], *expected[:3, :3].flat)
            )


def test_a_moving_mount_is_taken_at_the_frames_stamp():
    pan = [
        link("base_link", "camera", rpy_deg=(0, 0, d), stamp_ns=t)
        for d, t in ((0, 4 * S), (60, 6 * S))
    ]
    assert placed("camera", at(2, 0, 0), moving=pan) == pytest.approx(3**0.5 + 1j)


def test_odometry_of_another_frame_on_the_robot_is_moved_to_the_robots():
    locator = Locator()
    locator.tree.add(link("base_link", "tracker", (0.5, 0, 0.3), (0, 0, 90)), static=True)
    # The robot spins on the spot at the origin, so the tracker goes round it.
    xyzw = (0, 0, math.sqrt(0.5), math.sqrt(0.5))
    raw = RawOdometry(1, "odom", "tracker", (0.5, 0, 0.3), xyzw, (1.0, 0, 0), (0, 0, 2.0))
    odometry = locator.odometry(raw, "base_link")
    assert (*odometry[2:5], *odometry.twist) == pytest.approx((0, 0, 0, 0, 0, 2))


@pytest.mark.parametrize("big_endian", [False, True])
def test_transforms_and_commands_are_read_from_their_bytes(big_endian):
    moved = {"translation": {"x": 1, "z": 3}, "rotation": {"w": 1}}
    items = [
        {"header": header(i, "p" * i), "child_frame_id": "c", "transform": moved} for i in range(30)
    ]
    layout = layout_of(context.TRANSFORMS_TYPE)
    links = context.compile_transforms(layout)(serialise(layout, {"transforms": items}, big_endian))
    assert links == [Link(i, "p" * i, "c", (1, 0, 3), (0, 0, 0, 1)) for i in range(30)]
    twist = {"linear": {"x": 1}, "angular": {"z": 2}}
    for name, values in (
        (context.TWIST_TYPE, twist),
        (context.STAMPED_TWIST_TYPE, {"twist": twist}),
    ):
        read = context.compile_command(layout_of(name))
        assert read(serialise(name, values, big_endian)) == (1, 0, 0, 0, 0, 2)


def test_a_lens_is_that_of_the_binned_and_cropped_image():
    roi = {"x_offset": 40, "y_offset": 20, "width": 400, "height": 300}
    p = [300.0, 0, 310, 0, 0, 300, 230, 0, 0, 0, 1, 0]
    info = camera_info(
        binning_x=2, binning_y=2, roi=roi, p=p, d=[0.1] * 5, distortion_model="plumb_bob"
    )
    assert info.raw[1:5] == ((200, 150), (200, 200), (140, 110), (0.1,) * 5)
    assert info.rectified[1:5] == ((200, 150), (150, 150), (135, 105), ())


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"k": [0.0] * 9}, "not calibrated"),
        ({"d": [math.nan]}, "not calibrated"),
        ({"d": [0.1], "distortion_model": "mystery"}, "'mystery' is not known"),
    ],
)
def test_camera_info_that_cannot_place_anything_is_refused(values, words):
    with pytest.raises(InvalidMessage, match=words):
        camera_info(**values)


def test_odometry_that_is_not_finite_is_refused():
    layout = layout_of(context.ODOMETRY_TYPE)
    values = {"pose": {"pose": {"position": {"x": math.nan}, "orientation": {"w": 1}}}}
    with pytest.raises(InvalidMessage, match="not finite"):
        context.compile_odometry(layout)(serialise(layout, values))


def test_boxes_need_camera_info():
    with pytest.raises(InputError, match="give camera_info_topic"):
        context.places_of(SOURCE, ("x_px", "y_px"))
    assert context.places_of(SOURCE, ()) is Places.NOTHING
