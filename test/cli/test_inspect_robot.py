"""``inspect --write-policy`` for a robot with a stopping path, from recordings."""

import re

import pytest

from decision_node.core.policy import CAMERA_INFO, Robot, Tracking
from decision_node.core.units import NS_PER_MS
from decision_node.errors import InputError
from decision_node.messages.context import (
    ODOMETRY_TYPE,
    STAMPED_TWIST_TYPE,
    TRANSFORMS_TYPE,
    TWIST_TYPE,
)
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.bags import START_NS, write_bag
from test.support.cli import refusal, run
from test.support.drivers import OBJECTS, objects, spatial
from test.support.messages import DETECTIONS, Box, serialise
from test.support.robot_messages import BACKWARDS, FORWARDS, camera_info, mount, odometry

MEASURED = ("--braking-mps2", 1.2, "--reaction-s", 0.4, "--margin-m", 0.15)
ALL = (*MEASURED, "--radius-m", 0.3)
FRONT, REAR = "front_color_optical_frame", "rear_color_optical_frame"


def repeated(topic, kind, make, period_ms=100, offset_ms=0):
    stamps = (START_NS + ms * NS_PER_MS for ms in range(offset_ms, 2000, period_ms))
    return [(topic, kind, stamp + 20 * NS_PER_MS, make(stamp)) for stamp in stamps]


def boxes(topic="/front/boxes", frame=FRONT, seen=(0.7,), **timing):
    def make(stamp_ns):
        return messages.detections(stamp_ns, seen, frame_id=frame)

    return repeated(topic, DETECTIONS, make, **timing)


def positions(topic="/front/objects", frame=FRONT, place=(0, 0, 3), **timing):
    seen = [spatial(*place)] if place else []
    return repeated(topic, OBJECTS, lambda stamp: objects(stamp, frame, *seen), **timing)


def wheels(topic="/odom", period_ms=20, **values):
    return repeated(topic, ODOMETRY_TYPE, lambda stamp: odometry(stamp, **values), period_ms)


def commands(*topics, kind=TWIST_TYPE):
    return [each for t in topics for each in repeated(t, kind, lambda _: serialise(kind, {}))]


def info(topic="/front/camera_info", frame=FRONT, **values):
    return repeated(topic, CAMERA_INFO, lambda stamp: camera_info(stamp, frame, **values))


def mounted(frame=FRONT, xyzw=FORWARDS, xyz=(0.3, 0, 0.5), topic="/tf_static"):
    return [(topic, TRANSFORMS_TYPE, START_NS, mount(frame, xyz, xyzw))]


BASE = [*wheels(), *commands("/cmd_vel")]
CAMERA = [*boxes(), *info(), *mounted()]


@pytest.fixture
def inspect(tmp_path):
    def inspect(records, *options, storage="mcap"):
        name = f"bag_{len(list(tmp_path.iterdir()))}"
        bag = write_bag(tmp_path / name, sorted(records, key=lambda r: r[2]), storage=storage)
        result = run("inspect", bag, "--write-policy", inspect.path, *options)
        assert result.code == 0, result
        return result

    inspect.path = tmp_path / "policy.yaml"
    inspect.load = lambda: load_policy(inspect.path)
    return inspect


@pytest.mark.parametrize("storage", ["mcap", "db3"])
def test_a_robot_with_two_cameras_gets_a_whole_policy(inspect, storage):
    rear = [
        *boxes("/rear/boxes", REAR),
        *info("/rear/camera_info", REAR),
        *mounted(REAR, BACKWARDS),
    ]
    result = inspect([*BASE, *CAMERA, *positions(), *rear], *ALL, storage=storage)
    policy = inspect.load()
    topics = {"odometry_topic": "/odom", "command_topic": "/cmd_vel"}
    assert policy.robot == Robot(1.2, 0.4, 0.15, radius_m=0.3, **topics)
    assert {name: each.camera_info_topic for name, each in policy.sources.items()} == {
        "front_objects": "/front/camera_info",
        "rear_boxes": "/rear/camera_info",
    }
    assert all(s.follows_robot and s.tracking == Tracking() for s in policy.sources.values())
    assert "left out: /front/boxes is of the same camera as /front/objects" in result.err
    assert "no camera watches 90 degrees to the left (bearings 45 to 135), 90 deg" in result.err
    assert "must read the gate's /cmd_vel_out and no longer /cmd_vel" in result.err
    assert "gate:=true cmd_vel_out:=/cmd_vel_out\n" in result.out


def test_nothing_is_invented_and_the_policy_does_not_load_until_it_is_measured(inspect):
    result = inspect([*BASE, *CAMERA], "--radius-m", 0.3, "--json")
    keys = ["braking_mps2", "reaction_s", "margin_m"]
    assert result.json["missing"] == [f"robot.{key}" for key in keys]
    for key in keys:
        with pytest.raises(InputError, match=rf"robot\.({'|'.join(keys)})"):
            inspect.load()
        inspect.path.write_text(inspect.path.read_text().replace(f"  {key}:\n", f"  {key}: 0.5\n"))
    assert inspect.load().robot.braking_mps2 == 0.5


def test_without_a_new_option_the_policy_is_as_before_and_offers_a_stopping_path(inspect):
    inspect([*boxes(), *positions()])
    before = inspect.load()
    assert "robot:" not in inspect.path.read_text()
    inspect([*BASE, *CAMERA, *positions()])
    assert inspect.load() == before
    assert "delete it: /front/objects is the same camera" in inspect.path.read_text()

    inspect([*BASE, *CAMERA])
    text = inspect.path.read_text().replace("#> ", "")
    inspect.path.write_text(text)
    with pytest.raises(InputError, match="robot"):
        inspect.load()
    text = re.sub(r"(_mps2|_s|_m):\n", r"\1: 0.5\n", text.replace("footprint:\n", "radius_m:\n"))
    inspect.path.write_text(text)
    offered = inspect.load()
    inspect([*BASE, *CAMERA], *(0.5 if isinstance(word, float) else word for word in ALL))
    assert offered == inspect.load()


@pytest.mark.parametrize(
    ("topics", "chosen"),
    [
        (["/cmd_vel_nav", "/cmd_vel_smoothed", "/cmd_vel", "/gps/velocity"], "/cmd_vel"),
        (["/cmd_vel", "/cmd_vel_in", "/decision_node/cmd_vel", "/cmd_vel_out"], "/cmd_vel_in"),
        (["/base/cmd_vel_unstamped", "/base/cmd_vel_out"], "/base/cmd_vel_unstamped"),
        (["/cmd_vel_nav", "/decision_node/cmd_vel", "/cmd_vel"], None),
        (["/decision_node/cmd_vel", "/cmd_vel_out", "/vehicle/twist"], None),
        (["/joy/cmd_vel", "/nav/cmd_vel"], None),
    ],
)
def test_the_commands_are_the_planners_or_are_left_to_fill_in(inspect, topics, chosen):
    result = inspect([*wheels(), *CAMERA, *commands(*topics)], *ALL, "--json")
    assert result.json["missing"] == ([] if chosen else ["robot.command_topic"])
    assert not chosen or inspect.load().robot.command_topic == chosen
    assert ("must read the gate's" in result.err) == (chosen not in (None, "/cmd_vel_in"))


def test_a_namespaced_robot_with_stamped_commands_is_told_apart_from_its_neighbour(inspect):
    records = [*mounted(topic="/two/tf_static"), *mounted(xyzw=BACKWARDS, topic="/one/tf_static")]
    for name in ("one", "two"):
        records += wheels(f"/{name}/odom") + commands(f"/{name}/cmd_vel", kind=STAMPED_TWIST_TYPE)
        records += boxes(f"/{name}/boxes") + info(f"/{name}/camera/camera_info")
    result = inspect(records, *ALL, "--topic", "/two/boxes", "--json").json
    policy = inspect.load()
    assert (policy.robot.odometry_topic, policy.robot.command_topic) == (
        "/two/odom",
        "/two/cmd_vel",
    )
    assert policy.sources["two_boxes"].camera_info_topic == "/two/camera/camera_info"
    assert "270 degrees behind" in result["unwatched"]
    assert "namespace:=/two namespaced_tf:=true stamped:=true" in result["launch"]


@pytest.mark.parametrize(
    ("others", "chosen"),
    [
        (wheels("/odometry/filtered"), "/odometry/filtered"),
        (wheels("/odometry/filtered", frame="map"), "/odom"),
        (wheels("/odometry/filtered", period_ms=500), "/odom"),
        (wheels("/odometry/filtered", tells_speed=False), "/odom"),
        (wheels("/zed/odom", child="zed_camera_link") + wheels("/ground_truth"), "/odom"),
    ],
)
def test_the_odometry_is_one_that_the_node_can_use(inspect, others, chosen):
    inspect([*BASE, *CAMERA, *others], *ALL)
    assert inspect.load().robot.odometry_topic == chosen


def test_odometry_that_is_slow_missing_or_in_doubt_is_said_to_be(inspect):
    rest = [*CAMERA, *commands("/cmd_vel")]
    assert "/odom is 520 ms old" in inspect([*rest, *wheels(period_ms=500)], *ALL).err
    for records in (rest, [*rest, *wheels("/left/odom"), *wheels("/right/odom")]):
        assert inspect(records, *ALL, "--json").json["missing"] == ["robot.odometry_topic"]
    inspect(records, *ALL, "--odometry-topic", "/right/odom")
    assert inspect.load().robot.odometry_topic == "/right/odom"


@pytest.mark.parametrize(
    ("records", "sources"),
    [
        (boxes("/a/found") + positions("/a/found_3d", "base_link", (3, 0, 0)), ["a_found_3d"]),
        (boxes() + positions(frame="front_link", place=(3, 0, 0)), ["front_objects"]),
        (boxes() + boxes("/front/boxes_tracked"), ["front_boxes"]),
        (boxes() + positions("/front/boxes_3d", place=None), ["front_boxes"]),
        (boxes(seen=()) + positions(place=None), ["front_objects"]),
        (boxes() + positions(frame="lidar", place=(3, 0, 0)), ["front_boxes", "front_objects"]),
        (boxes(seen=[Box(0.7, "forklift")]) + positions(), ["front_boxes", "front_objects"]),
        (boxes() + boxes("/rear/boxes"), ["front_boxes", "rear_boxes"]),
        (
            boxes("/found") + positions("/found_3d", "base_link", (3, 0, 0), offset_ms=7),
            ["found", "found_3d"],
        ),
    ],
)
def test_a_detector_is_left_out_only_for_a_better_one_of_the_same_camera(inspect, records, sources):
    inspect([*BASE, *info(), *mounted(), *records], *ALL)
    assert list(inspect.load().sources) == sources


def test_a_detector_that_has_seen_nobody_is_not_left_out_for_one_of_other_things(inspect):
    inspect(
        [*BASE, *mounted(), *positions("/front/pallets"), *positions("/front/people", place=())],
        *ALL,
    )
    assert inspect.load().sources.keys() == {"front_pallets", "front_people"}


def test_one_width_does_not_aim_two_cameras_that_publish_in_the_robots_frame(inspect):
    rear = positions("/rear/objects", "base_link", (-3, 0, 0), offset_ms=30)
    records = [*BASE, *positions(frame="base_link", place=(3, 0, 0)), *rear]
    missing = inspect(records, *ALL, "--view-deg", 87, "--json").json["missing"]
    assert missing == ["view_deg of /front/objects", "view_deg of /rear/objects"]


def test_named_topics_are_all_kept(inspect):
    named = ("--topic", "/front/boxes", "--topic", "/front/objects")
    inspect([*BASE, *CAMERA, *positions()], *ALL, *named)
    assert len(inspect.load().sources) == 2


def test_boxes_never_borrow_another_cameras_calibration(inspect):
    result = inspect([*BASE, *boxes(), *info("/rear/camera_info", REAR)], *ALL, "--json")
    assert result.json["missing"] == ["camera_info_topic of /front/boxes"]
    assert result.json["unwatched"] is None
    with pytest.raises(InputError, match="camera_info_topic"):
        inspect.load()


@pytest.mark.parametrize(
    ("records", "words"),
    [
        (boxes() + info(), f"no transform to its frame {FRONT!r}"),
        (boxes() + info() + mounted(xyz=(0.3, 0, 0)), "not above the floor"),
        (boxes(seen=[Box(0.7, x=1500)]) + info() + mounted(), "an image of 640 x 480"),
        (positions() + mounted(), "its view is unknown"),
        (positions(frame=""), "no transform to its frame ''"),
    ],
)
def test_what_would_keep_a_source_from_working_is_warned_of(inspect, records, words):
    assert words in inspect([*BASE, *records], *ALL).err
    (source,) = inspect.load().sources.values()
    assert source.mount is source.view_deg is None


def test_a_mount_on_the_moving_transforms_will_do(inspect):
    moving = repeated("/tf", TRANSFORMS_TYPE, lambda t: mount(FRONT, (0, 0, 1), FORWARDS, t))
    assert "no transform" not in inspect([*BASE, *boxes(), *info(), *moving], *ALL).err


def test_a_view_comes_from_the_option_or_from_a_calibration_that_no_transform_places(inspect):
    link = positions(frame="front_link", place=(3, 0, 0)) + mounted("front_link", (0, 0, 0, 1))
    for records, options, view_deg in ((link, ("--view-deg", 70), 70), (link + info(), (), 90)):
        result = inspect([*BASE, *records], *ALL, *options)
        (source,) = inspect.load().sources.values()
        assert (source.view_deg, source.camera_info_topic) == (view_deg, None)
        assert f"no camera watches {360 - view_deg} degrees behind" in result.err


@pytest.mark.parametrize(("image", "rectified"), [("image_rect", True), ("image_raw", False)])
def test_a_distorted_camera_says_which_image_its_boxes_are_in(inspect, image, rectified):
    kind = "sensor_msgs/msg/CompressedImage"
    images = repeated(
        f"/front/{image}/compressed", kind, lambda t: messages.compressed_image(t, b"")
    )
    result = inspect([*BASE, *boxes(), *info(distortion=[-0.2] * 5), *mounted(), *images], *ALL)
    assert inspect.load().sources["front_boxes"].rectified is rectified
    assert ("set rectified: true if" in result.err) is not rectified


def test_a_reaction_that_the_node_would_refuse_is_named_now(inspect):
    result = inspect([*BASE, *CAMERA], *ALL, "--reaction-s", 0.1)
    assert "may take 0.17 s to decide" in result.err and "would refuse" in result.out


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (("--radius-m", 1, "--footprint", "[]"), "only one of"),
        (("--footprint", "[[0, 0], [1, 1], [2, 2]]"), "on one line"),
        (("--footprint", "wide"), "--footprint"),
        (("--braking-mps2", "nan"), "finite"),
        (("--nav2-params", "missing.yaml"), "missing.yaml"),
        (("--odometry-topic", "/cmd_vel"), "no odometry was read on /cmd_vel"),
        (("--command-topic", "/odom"), "/odom is no Twist"),
    ],
)
def test_bad_options_are_refused(tmp_path, options, words):
    bag = write_bag(tmp_path / "bag", [*BASE, *CAMERA])
    result = run("inspect", bag, "--write-policy", tmp_path / "policy.yaml", *options)
    assert result.code == 2 and words in result.err
    assert not (tmp_path / "policy.yaml").exists()


SQUARE = '"[ [0.4, 0.3], [0.4, -0.3], [-0.4, -0.3], [-0.4, 0.3] ]"'
CORNERS = ((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3))
PADDED = ((0.45, 0.35), (0.45, -0.35), (-0.45, -0.35), (-0.45, 0.35))


def costmap(values, name="local_costmap"):
    return f"{name}:\n  {name}:\n    ros__parameters: {{{values}}}\n"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (costmap(f"footprint: {SQUARE}, robot_radius: 0.2"), {"footprint": CORNERS}),
        (costmap(f"footprint: {SQUARE}, footprint_padding: 0.05"), {"footprint": PADDED}),
        (costmap("robot_radius: 0.22", "global_costmap"), {"radius_m": 0.22}),
        (
            costmap("robot_radius: 1", "global_costmap") + costmap("robot_radius: 0.5"),
            {"radius_m": 0.5},
        ),
        (costmap("robot_radius: 1, robot_radius: 0.5"), {"radius_m": 0.5}),
        (
            "/bot/local_costmap/local_costmap:\n  ros__parameters:\n    footprint: '[]'\n"
            "    footprint_padding: 0.009999999776482582\n    robot_radius: 0.3\n"
            "    robot_base_frame: base_footprint\n",
            {"radius_m": 0.31, "frame": "base_footprint"},
        ),
        (
            f"/**:\n  ros__parameters:\n    footprint: {SQUARE}\n"
            + costmap("footprint_padding: 5e-2, robot_base_frame: <robot_namespace>/base_link"),
            {"footprint": PADDED, "frame": "base_link"},
        ),
        (f"footprint: {SQUARE[1:-1]}\n", {"footprint": CORNERS}),
    ],
)
def test_the_outline_is_read_from_nav2s_parameters_as_they_are_saved(inspect, text, expected):
    (file := inspect.path.with_name("nav2.yaml")).write_text(text)
    inspect([*BASE, *CAMERA], *MEASURED, "--nav2-params", file)
    assert expected.items() <= vars(inspect.load().robot).items()


def test_nav2s_deceleration_is_not_taken_for_braking(inspect):
    limits = "velocity_smoother:\n  ros__parameters: {max_decel: [-2.5, 0.0, -3.2]}\n"
    (file := inspect.path.with_name("nav2.yaml")).write_text(costmap("robot_radius: 0.3") + limits)
    result = inspect([*BASE, *CAMERA], "--nav2-params", file)
    assert "Fill in robot.braking_mps2, robot.reaction_s, robot.margin_m" in result.out


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("amcl: {ros__parameters: {}}", "no footprint and no robot_radius"),
        ("a: [", "no parameter file"),
        (costmap("robot_radius: $(var radius)"), "no length in metres"),
        (costmap('footprint: "[[0, 1], [1, 0]]", robot_radius: 0.2'), "footprint"),
        (
            "".join(
                f"/r{n}/local_costmap: {{ros__parameters: {{robot_radius: {n}}}}}\n" for n in "12"
            ),
            "differ; give this robot's own file",
        ),
    ],
)
def test_nav2_parameters_with_no_one_outline_are_refused(tmp_path, text, words):
    (file := tmp_path / "nav2.yaml").write_text(text)
    arguments = ("inspect", write_bag(tmp_path / "bag", [*BASE, *CAMERA]), "--nav2-params", file)
    assert words in refusal(*arguments, "--write-policy", tmp_path / "policy.yaml")


def test_the_policy_never_overwrites_nav2s_parameters(tmp_path):
    (file := tmp_path / "nav2.yaml").write_text(costmap("robot_radius: 0.3"))
    assert "also an input" in refusal("inspect", "--nav2-params", file, "--write-policy", file)
