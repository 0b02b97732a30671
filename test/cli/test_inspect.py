import shutil

import pytest

from decision_node.core.policy import Liveness
from decision_node.core.units import NS_PER_MS
from decision_node.policy_file import load_policy
from test.support import messages
from test.support.bags import START_NS, scene, write_bag
from test.support.cli import refusal, run
from test.support.detectors import DARKNET, make_layout
from test.support.messages import DETECTIONS, Box

FLOAT = "std_msgs/msg/Float32"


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
