import shutil

import pytest

from decision_node.core.policy import CAMERA_INFO, Liveness
from decision_node.core.units import NS_PER_MS
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import refusal, run
from test.support.detectors import DARKNET, make_layout
from test.support.drivers import OBJECTS, OPTICAL, depthai, objects, spatial
from test.support.messages import DETECTIONS, Box

FLOAT = "std_msgs/msg/Float32"
IMAGE = "sensor_msgs/msg/Image"
BOXES, COUNT = "darknet_ros_msgs/msg/BoundingBoxes", "darknet_ros_msgs/msg/ObjectCount"


def written_policy(tmp_path, records, *options, **bag_options):
    bag = write_bag(tmp_path / "bag", records, **bag_options)
    result = run("inspect", bag, "--write-policy", tmp_path / "policy.yaml", *options)
    assert result.code == 0, result
    return load_policy(tmp_path / "policy.yaml"), result


def frames(count=20, latency_ms=20, period_ms=100, topic="/detections", boxes=(0.7,)):
    stamps = (START_NS + index * period_ms * NS_PER_MS for index in range(count))
    return [
        (topic, DETECTIONS, stamp + latency_ms * NS_PER_MS, messages.detections(stamp, boxes))
        for stamp in stamps
    ]


def numbers(topic, value):
    return [(topic, FLOAT, log_ns, messages.float32(value)) for _, _, log_ns, _ in frames()]


def embedded(type_name, types):
    """A definition for ``write_bag``, with the header's."""
    used = {
        **types,
        "std_msgs/Header": "builtin_interfaces/Time stamp, string frame_id",
        "builtin_interfaces/Time": "int32 sec, uint32 nanosec",
    }
    root = used.pop(type_name.replace("/msg", ""))
    text = root + "".join(f"\n{'=' * 80}\nMSG: {name}\n{fields}" for name, fields in used.items())
    return {type_name: ("ros2msg", text.replace(",", "\n"))}


@pytest.mark.parametrize(
    ("folder", "count"),
    {
        "humble_db3_talker": 20,
        "rolling_mcap_talker": 20,
        "humble_db3_split": 6074,
        "humble_db3_empty": 0,
        "rolling_mcap_split_nometa": 3177,
        "rolling_mcap_services": 10,
        "zstd_file_split": 775,
        "zstd_file_split_nometa": 775,
        "mcap_cmd_vel_bare": 51,
        "ros1": 8647,
    }.items(),
)
def test_other_recorders_files_are_read_whole(real_data, tmp_path, folder, count):
    copy = shutil.copytree(real_data / "rosbag2" / folder, tmp_path / folder)
    topics = run("inspect", copy, "--json").json["topics"]
    assert sum(topic["messages"] for topic in topics.values()) == count


def test_a_detector_shows_its_rate_latency_classes_and_lowest_score(tmp_path):
    records = scene([0.9, [Box(0.31, "car"), Box(0.6)], 0], labels=[1, 1, 0])
    bag = write_bag(tmp_path / "bag", records, storage="db3")
    topics = run("inspect", bag, "--json").json["topics"]
    assert topics["/hazard"] == {"type": "std_msgs/msg/Bool", "messages": 3, "rate_hz": 10}
    found = topics["/detections"]
    assert (found["rate_hz"], found["latency_ms"]["median"]) == (10, 20)
    assert (found["classes"], found["lowest_score"]) == ({"person": 2, "car": 1}, 0.31)
    assert "person (2), car (1)" in run("inspect", bag).out


def test_budget_and_timeout_follow_the_measurements(tmp_path):
    policy, _ = written_policy(tmp_path, frames(latency_ms=130, period_ms=200))
    assert (policy.latency_budget_ms, policy.sources["detections"].timeout_s) == (200, 0.6)


def test_the_commented_suggestions_load_once_uncommented(tmp_path):
    names = ("no", "0", 'traffic "cone" #1', "Fußgänger", "two\nlines")
    written_policy(tmp_path, frames(boxes=[Box(0.5, name) for name in names]))
    path = tmp_path / "policy.yaml"
    path.write_text(path.read_text().replace("# classes:", "classes:").replace("# zone:", "zone:"))
    reading = load_policy(path).sources["detections"].reading
    assert reading.classes == names
    assert reading.zone.x_px


def test_every_detector_becomes_a_source_but_a_plain_number_only_on_request(tmp_path):
    records = [*frames(topic="/front/boxes"), *frames(topic="/rear/boxes"), *numbers("/charge", 1)]
    assert list(written_policy(tmp_path, records)[0].sources) == ["front_boxes", "rear_boxes"]
    policy, _ = written_policy(tmp_path / "named", records, "--topic", "/charge")
    assert list(policy.sources) == ["charge"]


def test_a_number_outside_the_unit_interval_is_no_source(tmp_path):
    policy, _ = written_policy(tmp_path, [*numbers("/volts", 24), *numbers("/score", 0.2)])
    assert list(policy.sources) == ["score"]


def test_a_detector_left_out_of_the_policy_is_named(tmp_path):
    records = [*frames(topic="/front"), *frames(count=1, topic="/rear")]
    policy, result = written_policy(tmp_path, records)
    assert list(policy.sources) == ["front"]
    assert "left out: /rear gave fewer than two frames" in result.err


def test_sim_time_stamps_are_measured_against_the_recorded_clock(tmp_path):
    records = []
    for index in range(20):
        wall_ns, sim_ns = START_NS + index * 400 * NS_PER_MS, (index + 1) * 100 * NS_PER_MS
        records += [
            ("/clock", "rosgraph_msgs/msg/Clock", wall_ns, messages.clock(sim_ns)),
            ("/boxes", DETECTIONS, wall_ns + 1, messages.detections(sim_ns - 30 * NS_PER_MS)),
        ]
    policy, result = written_policy(tmp_path, records)
    assert (policy.latency_budget_ms, policy.sources["boxes"].timeout_s) == (80, 0.3)
    assert "-p use_sim_time:=true" in result.out


def test_stamps_in_another_time_base_are_named_and_set_no_budget(tmp_path):
    policy, result = written_policy(tmp_path, frames(latency_ms=3_600_000))
    assert policy.latency_budget_ms == 100
    assert "stamped 3,600.00 s before it arrives" in result.err


def test_a_silent_detector_gets_its_count_topic_as_liveness(tmp_path):
    boxes, count = "darknet_ros_msgs/msg/BoundingBoxes", "darknet_ros_msgs/msg/ObjectCount"
    records = []
    for index, (_, _, log_ns, _) in enumerate(frames()):
        header, seen = messages.header(log_ns), index % 10 == 0
        values = {"header": header, "image_header": header, "count": seen}
        for topic, kind in [("/darknet/found", count), ("/darknet/boxes", boxes)][: 1 + seen]:
            data = messages.serialise(make_layout(kind, DARKNET), values)
            records.append((topic, kind, log_ns, data))
    definitions = embedded(boxes, DARKNET) | embedded(count, DARKNET)
    source = written_policy(tmp_path, records, definitions=definitions)[0].sources["darknet_boxes"]
    assert (source.reading.liveness, source.timeout_s) == (Liveness("/darknet/found", count), 0.3)


def stop_reasons(recording, policy_path):
    policy_path.write_text(policy_path.read_text().replace("# zone:", "zone:"))
    result = run("replay", recording, "--policy", policy_path, "--json")
    assert "zone" not in result.err
    return {stop["reason"] for stop in result.json["stops"]} - {"startup"}


@pytest.mark.parametrize(
    ("frame_id", "near", "far", "axes"),
    [
        (OPTICAL, spatial(-0.1, 0, 0.8), spatial(0, 0, 9), "optical"),
        ("camera_link", spatial(-0.1, 0, 0.8), spatial(0, 0, 9), "optical"),
        ("oak", depthai(-0.1, 0, 0.8), depthai(0, 0, 9), "optical"),
        ("base_link", spatial(0.5, 0.1, 0.9), spatial(9, 0, 0.9), "body"),
        ("", spatial(2, -0.1, 0), spatial(9, 0, 0), "body"),
    ],
)
def test_the_suggested_zone_stops_for_a_near_person_only(tmp_path, frame_id, near, far, axes):
    def records(seen):
        return [
            ("/people", OBJECTS, ns, objects(ns, frame_id, *[seen] * (index > 9)))
            for index, (_, _, ns, _) in enumerate(frames())
        ]

    _, result = written_policy(tmp_path, records(near))
    found = run("inspect", tmp_path / "bag", "--json").json["topics"]["/people"]
    assert (found["frame_id"], found["axes"], found["warnings"]) == (frame_id, axes, [])
    assert f"frame_id      {frame_id or 'empty'} (x " in result.out
    distant = write_bag(tmp_path / "distant", records(far))
    assert stop_reasons(tmp_path / "bag", tmp_path / "policy.yaml") == {"hazard"}
    assert not stop_reasons(distant, tmp_path / "policy.yaml")


def test_no_zone_is_suggested_in_a_frame_that_is_fixed_to_the_world(tmp_path):
    records = [("/people", OBJECTS, ns, objects(ns, "map")) for _, _, ns, _ in frames()]
    written_policy(tmp_path, records)
    assert "# zone:" not in (tmp_path / "policy.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "words", "reasons"),
    [
        ("no_depth", "", {"hazard"}),
        ("optical_frame", "", {"hazard"}),
        ("unscored", "can never stop the robot, so classification[].probability", {"hazard"}),
        ("no_results", "this source can never stop the robot", set()),
        ("dead_camera", "cannot show a dead camera", {"hazard"}),
        ("repeated_stamps", "bypasses the trigger", set()),
    ],
)
def test_real_drivers_habits_are_named_and_handled(real_data, tmp_path, name, words, reasons):
    recording, policy = real_data / "faults" / f"{name}.mcap", tmp_path / "policy.yaml"
    assert words in run("inspect", recording, "--write-policy", policy).err
    assert stop_reasons(recording, policy) == reasons


def darknet(tmp_path, seen, cameras=(), image_frame="camera"):
    """A 5 Hz camera whose last image darknet_ros runs at 50 Hz; ``seen`` lists those cycles."""
    records = []
    for cycle in range(1000):
        now_ns = START_NS + cycle * 20 * NS_PER_MS
        taken_ns = START_NS + (cycle // 10 * 200 - 100) * NS_PER_MS
        for topic, kind, frame_id in cameras if cycle % 10 == 0 else ():
            data = messages.serialise(kind, {"header": messages.header(taken_ns, frame_id)})
            records.append((topic, kind, now_ns, data))
        values = {
            "header": messages.header(now_ns),
            "image_header": messages.header(taken_ns, image_frame),
            "count": cycle in seen,
            "bounding_boxes": [{"probability": 0.3}],
        }
        for topic, kind in [("/dn/found", COUNT), ("/dn/boxes", BOXES)][: 1 + (cycle in seen)]:
            data = messages.serialise(make_layout(kind, DARKNET), values)
            records.append((topic, kind, now_ns + 1, data))
    definitions = embedded(BOXES, DARKNET) | embedded(COUNT, DARKNET)
    return written_policy(tmp_path, records, definitions=definitions)


@pytest.mark.parametrize("seen", [range(1000), range(950, 1000)])
def test_repeated_stamps_are_not_timed_as_frames(tmp_path, seen):
    policy, result = darknet(tmp_path, seen)
    assert policy.sources["dn_boxes"].timeout_s == 0.6
    assert "bypasses the trigger" in result.err
    assert not stop_reasons(tmp_path / "bag", tmp_path / "policy.yaml")


INFO, RAW = ("/cam/camera_info", CAMERA_INFO, "camera"), ("/cam/image_raw", IMAGE, "camera")
REAR = ("/rear/camera_info", CAMERA_INFO, "rear")
DRAWN = ("/dn/detection_image", IMAGE, "camera")


@pytest.mark.parametrize(
    ("cameras", "frame_id", "topic", "kind"),
    [
        ([RAW, INFO, DRAWN], "", INFO[0], None),
        ([RAW, DRAWN], "camera", RAW[0], IMAGE),
        ([REAR, RAW], "camera", RAW[0], IMAGE),
    ],
)
def test_the_one_camera_is_watched_and_sets_the_pace(tmp_path, cameras, frame_id, topic, kind):
    policy, result = darknet(tmp_path, [0], cameras, frame_id)
    source = policy.sources["dn_boxes"]
    assert source.reading.liveness == Liveness("/dn/found", COUNT, None, None, topic, kind)
    assert (policy.latency_budget_ms, source.timeout_s) == (150, 0.6)
    assert "dead camera" not in result.err


@pytest.mark.parametrize(
    ("cameras", "frame_id", "offered"),
    [
        ([DRAWN], "camera", "/camera/camera_info"),
        ([REAR, RAW], "", RAW[0]),
        ([REAR], "camera", REAR[0]),
    ],
)
def test_a_doubtful_camera_is_only_a_comment(tmp_path, cameras, frame_id, offered):
    policy, result = darknet(tmp_path, [0], cameras, frame_id)
    assert policy.sources["dn_boxes"].reading.liveness == Liveness("/dn/found", COUNT)
    assert f"# camera_topic: {offered}" in (tmp_path / "policy.yaml").read_text()
    assert "cannot show a dead camera" in result.err


def test_stamps_of_zero_are_not_blamed_on_the_clocks(tmp_path):
    records = [(*record[:3], messages.detections(0)) for record in frames()]
    _, result = written_policy(tmp_path, records)
    assert "every stamp on /detections is 0" in result.err
    assert "synchronise" not in result.err


def test_a_frozen_camera_gives_no_policy(tmp_path):
    records = [(*record[:3], messages.detections(START_NS)) for record in frames()]
    bag = write_bag(tmp_path / "bag", records)
    assert "never advances" in refusal("inspect", bag, "--write-policy", tmp_path / "policy.yaml")


def test_stamps_between_the_ticks_of_a_coarse_clock_are_sim_time(tmp_path):
    records = []
    for index in range(20):
        wall_ns, sim_ns = START_NS + index * 100 * NS_PER_MS, (index + 1) * 100 * NS_PER_MS
        records += [
            ("/clock", "rosgraph_msgs/msg/Clock", wall_ns, messages.clock(sim_ns)),
            ("/boxes", DETECTIONS, wall_ns + 1, messages.detections(sim_ns + 90 * NS_PER_MS)),
        ]
    _, result = written_policy(tmp_path, records)
    assert "-p use_sim_time:=true" in result.out
    assert not result.err


def test_an_unknown_type_gets_fields_guessed_from_their_names(tmp_path):
    types = {"acme/Scan": "Hit[] hits", "acme/Hit": "string label, float32 confidence"}
    kind, values = "acme/msg/Scan", {"hits": [{"label": "worker", "confidence": 0.5}]}
    data = messages.serialise(make_layout(kind, types), values)
    records = [("/scan", kind, log_ns, data) for _, _, log_ns, _ in frames()]
    policy, result = written_policy(tmp_path, records, definitions=embedded(kind, types))
    fields = dict(policy.sources["scan"].reading.fields)
    assert fields == {"list": "hits", "score": "confidence", "class": "label"}
    assert "worker (20)" in result.out


@pytest.mark.parametrize(
    ("records", "options", "words"),
    [
        (scene([0, 0], labels=[0, 0])[::2], (), "no topic carries scores"),
        (frames(count=1), (), "fewer than two frames"),
        (frames(boxes=[65.0]), (), "a score of 65 is outside the unit scale"),
        (frames(), ("--topic", "/detection"), "did you mean '/detections'"),
    ],
)
def test_no_policy_is_written_without_a_usable_detector(tmp_path, records, options, words):
    bag, target = write_bag(tmp_path / "bag", records), tmp_path / "policy.yaml"
    target.write_text("old")
    assert words in refusal("inspect", bag, "--write-policy", target, "--json", *options)
    assert target.read_text() == "old"


def test_the_policy_never_overwrites_the_recording(tmp_path):
    bag = write_bag(tmp_path / "bag", frames())
    assert "also an input" in refusal("inspect", bag, "--write-policy", bag / "metadata.yaml")


def test_a_type_that_a_humble_bag_does_not_define_is_counted_until_msg_path_does(tmp_path):
    records = [("/risk", "acme/msg/Risk", *record[2:]) for record in numbers("/risk", 0.25)]
    bag = write_bag(tmp_path / "bag", records, storage="db3")
    result = run("inspect", bag, "--json")
    assert result.json["topics"]["/risk"]["messages"] == 20
    assert "only counted, not decoded: acme/msg/Risk" in result.err

    folder = tmp_path / "msg"
    assert "is not a folder" in refusal("inspect", bag, "--msg-path", folder)
    folder.mkdir()
    (folder / "Risk.msg").write_text("float32 score\n")
    topics = run("inspect", bag, "--json", "--msg-path", folder).json["topics"]
    assert topics["/risk"]["lowest_score"] == 0.25


@pytest.mark.parametrize(("cameras", "shared"), [("ababab", True), ("aaabbb", False)])
def test_cameras_that_take_turns_on_one_topic_are_warned_of(tmp_path, cameras, shared):
    records = [
        (topic, kind, log_ns, messages.detections(log_ns, [0.7], frame_id=camera))
        for (topic, kind, log_ns, _), camera in zip(frames(6), cameras, strict=True)
    ]
    result = run("inspect", write_bag(tmp_path / "bag", records))
    assert ("/detections: several publishers or cameras" in result.out + result.err) is shared
