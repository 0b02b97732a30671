import math
import struct
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from decision_node.core.policy import Liveness, Reading, Scale, Zone
from decision_node.errors import InputError
from decision_node.messages.reader import (
    MAX_MESSAGE_BYTES,
    InvalidMessage,
    compile_liveness,
    compile_reader,
    without_zone,
)
from decision_node.scene.detections import ObjectClass
from test.support.detectors import DARKNET, HEADER, make_layout
from test.support.messages import (
    DETECTIONS,
    Box,
    detections,
    float64,
    header,
    layout_of,
    serialise,
    time,
)

FLOAT = "std_msgs/msg/Float64"
SCORES = "std_msgs/msg/Float32MultiArray"
CUSTOM = make_layout(
    "acme/Scan",
    {
        "acme/Scan": "builtin_interfaces/Time taken, Thing[] things,"
        "float32[] scores, string[] labels, float32[] ranges",
        "acme/Thing": "string kind, uint8 certainty, float32[] where, uint16 x, uint16 width",
    },
)


def reader(type_name=DETECTIONS, **values):
    return compile_reader(Reading("/detections", type_name, **values), layout_of(type_name))


def custom(fields, **values):
    return compile_reader(
        Reading("/scan", CUSTOM.name, fields=tuple(fields.items()), **values), CUSTOM
    )


def score(boxes, **values):
    return reader(**values).read(detections(1, boxes))[1]


def test_score_is_the_highest_of_the_listed_classes_and_zero_without_one():
    boxes = [Box(0.3), Box(0.9, "car"), Box(0.6), Box(0.4)]
    assert score(boxes) == 0.9
    assert score(boxes, classes=("person",)) == 0.6
    assert score(boxes, classes=("dog",)) == score([]) == 0


@pytest.mark.parametrize(
    ("zone", "counts"),
    [
        (Zone(x_px=(370, 400)), True),
        (Zone(x_px=(370.01, 400)), False),
        (Zone(x_px=(None, 270)), True),
        (Zone(x_px=(None, 269.99)), False),
        (Zone(x_px=(300, 301), y_px=(340, None)), True),
        (Zone(x_px=(300, 301), y_px=(340.01, None)), False),
        (Zone(min_height_px=200), True),
        (Zone(min_height_px=200.01), False),
    ],
)
def test_zone_bounds_are_inclusive_and_optional(zone, counts):
    assert score([0.7], zone=zone) == (0.7 if counts else 0)


@pytest.mark.parametrize(
    "place",
    [{"x": math.nan}, {"x": -math.inf}, {"y": math.nan}, {"height": math.inf}, {"width": -1}],
)
def test_a_place_that_makes_no_sense_is_inside(place):
    assert score([Box(0.7, **place)], zone=Zone(x_px=(0, 1))) == 0.7


@pytest.mark.parametrize("zone", [Zone(x_px=(300, 340)), Zone(min_height_px=80)])
def test_a_box_that_was_never_filled_in_is_inside(zone):
    assert score([Box(0.7, x=0, y=0, width=0, height=0)], zone=zone) == 0.7


@pytest.mark.parametrize(
    ("keys", "where", "counts"),
    [
        (["x_m"], [0.0], True),
        (["z_m"], [0.0], True),
        (["x_m", "y_m"], [0.0, -0.0], True),
        (["x_m", "y_m"], [0.0, 4.0], False),
        (["x_m", "y_m", "z_m"], [0.0, 0.0, 0.0], True),
        (["x_m", "y_m", "z_m"], [9.0, 0.0, 0.0], False),
    ],
)
def test_a_position_is_unknown_when_all_that_is_read_of_it_is_zero(keys, where, counts):
    fields = {key: f"where[{index}]" for index, key in enumerate(keys)}
    fields |= {"list": "things", "score": "certainty"}
    read = custom(fields, scale=Scale.PERCENT, zone=Zone(**{keys[0]: (0.1, 2)})).read
    assert read(serialise(CUSTOM, {"things": [{"certainty": 50, "where": where}]}))[1] == counts / 2


@pytest.mark.parametrize("bad", [math.nan, math.inf, -math.inf, 1.01, -0.01])
def test_a_bad_score_is_invalid_even_on_a_detection_that_would_not_count(bad):
    with pytest.raises(InvalidMessage, match="score"):
        score([0.9, Box(bad, "car", x=9000)], classes=("person",), zone=Zone(x_px=(0, 640)))


@pytest.mark.parametrize(
    ("scale", "raw", "expected"),
    [
        (Scale.PERCENT, 100, 1),
        (Scale.PERCENT, 31, 0.31),
        (Scale.LOGIT, 0, 0.5),
        (Scale.LOGIT, -math.log(3), pytest.approx(0.25)),
        (Scale.LOGIT, -1e300, 0),
        (Scale.LOGIT, 1e300, 1),
    ],
)
def test_scale_maps_a_score_into_the_unit_interval(scale, raw, expected):
    assert reader(FLOAT, scale=scale).read(float64(raw)) == (None, expected)
    assert score([], scale=scale) == 0


@pytest.mark.parametrize(("scale", "raw"), [(Scale.PERCENT, 101), (Scale.LOGIT, -math.inf)])
def test_a_score_outside_its_scale_is_invalid(scale, raw):
    with pytest.raises(InvalidMessage):
        reader(FLOAT, scale=scale).read(float64(raw))


@pytest.mark.parametrize("classes", [(0,), ("0",), ("person", 0)])
def test_a_listed_number_matches_an_index_sent_as_text(classes):
    assert score([Box(0.9, "2"), Box(0.6, "0")], classes=classes) == 0.6


@pytest.mark.parametrize(
    ("listed", "sent", "words"), [("person", "0", "as numbers"), (0, "person", "as names")]
)
def test_classes_that_can_never_match_are_invalid_every_time(listed, sent, words):
    read = reader(classes=(listed,)).read
    for _ in range(2):
        with pytest.raises(InvalidMessage, match=words):
            read(detections(1, [Box(0.01, sent)]))


def test_class_names_are_data_whatever_they_hold():
    name = 'traffic "cone"\n{größe}\\'
    assert score([Box(0.9, "car"), Box(0.6, name)], classes=(name,)) == 0.6


def test_the_class_of_a_bare_score_is_its_index():
    data = serialise(SCORES, {"layout": {"dim": [{"label": "class"}]}, "data": [0.75, 0.25]})
    assert reader(SCORES).read(data) == (None, 0.75)
    assert reader(SCORES, classes=(1,)).read(data) == (None, 0.25)


def test_a_missing_indexed_score_is_invalid():
    with pytest.raises(InvalidMessage):
        reader(SCORES, fields=(("score", "data[1]"),)).read(serialise(SCORES, {"data": [0.1]}))


def test_an_observation_lists_every_detection_whatever_the_classes_and_the_zone():
    data = detections(1, [Box(0.3), Box(0.9, "car")])
    seen = reader(classes=("person",), zone=Zone(x_px=(0, 1))).observe(memoryview(data))
    assert (seen.stamp_ns, seen.frame_id) == (1, "camera")
    assert [(d.score, d.object_class, d.box, d.position) for d in seen.detections] == [
        (0.3, ObjectClass("person", None, True), (270, 140, 370, 340), None),
        (0.9, ObjectClass("car", None, False), (270, 140, 370, 340), None),
    ]


def test_a_box_exactly_as_tall_as_the_zone_asks_counts_wherever_it_is():
    y = next(y / 10 for y in range(9999) if (y / 10 + 81) - (y / 10 - 81) < 162)
    assert score([Box(0.7, y=y, height=162)], zone=Zone(min_height_px=162)) == 0.7


def test_any_type_is_read_by_its_field_paths():
    fields = {"list": "things", "score": "certainty", "class": "kind", "stamp": "taken"}
    fields |= {"left_px": "x", "width_px": "things[].width"}
    things = [
        {"kind": "worker", "certainty": c, "x": x, "width": 10} for c, x in ((90, 0), (40, 90))
    ]
    read = custom(fields, scale=Scale.PERCENT, classes=("worker",), zone=Zone(x_px=(100, 200))).read
    assert read(serialise(CUSTOM, {"taken": time(77), "things": things})) == (77, 0.4)


def test_a_missing_place_is_inside_and_not_the_previous_detections():
    fields = {"list": "things", "score": "certainty", "x_m": "where[0]"}
    things = [{"certainty": 90, "where": [50.0]}, {"certainty": 40}]
    read = custom(fields, scale=Scale.PERCENT, zone=Zone(x_m=(0, 5))).read
    assert read(serialise(CUSTOM, {"things": things})) == (None, 0.4)


def test_parallel_lists_pair_by_index_and_must_be_equally_long():
    fields = {"score": "scores[]", "class": "labels[]", "x_m": "ranges[]"}
    read = custom(fields, classes=("worker",), zone=Zone(x_m=(0, 5))).read
    values = {"scores": [1, 0.75, 0.5], "labels": ["box", "worker", "worker"], "ranges": [1, 9, 1]}
    assert read(serialise(CUSTOM, values))[1] == 0.5
    assert read(serialise(CUSTOM, {}))[1] == 0
    with pytest.raises(InvalidMessage, match="differ in length"):
        read(serialise(CUSTOM, {**values, "labels": ["box"]}))


def test_a_list_that_the_score_does_not_need_may_have_any_length():
    fields = {"score": "scores[]", "class": "labels[]", "x_m": "ranges[]"}
    data = serialise(CUSTOM, {"scores": [0.5, 0.25], "labels": ["box"] * 3, "ranges": [1]})
    assert custom(fields).read(data)[1] == 0.5
    zoned = Reading("/scan", CUSTOM.name, zone=Zone(x_m=(0, 5)), fields=tuple(fields.items()))
    with pytest.raises(InvalidMessage, match="differ in length"):
        compile_reader(zoned, CUSTOM).read(data)
    assert without_zone(zoned) == zoned


@pytest.mark.parametrize(
    ("fields", "values", "words"),
    [
        ({}, {}, "no preset reads acme/msg/Scan"),
        ({}, {"preset": "zedd"}, "did you mean 'zed'"),
        ({"score": "scroes[]"}, {}, "did you mean 'scores'"),
        ({"score": "scores"}, {}, r"is a list; add \[\]"),
        ({"score": "things.certainty"}, {}, r"write things\[\]"),
        ({"score": "labels[]"}, {}, "is text"),
        ({"score": "scores[-1]"}, {}, "not a field path"),
        ({"score": "scores[] * 2"}, {}, "not a field path"),
        ({"score": "things[].where[]"}, {}, "more than one"),
        ({"score": "scores[]", "stamp": "things"}, {}, "stamp|list"),
        ({"score": "scores[]", "list": "taken"}, {}, "is a time"),
        ({"score": "scores[0]"}, {"classes": ("worker",)}, "none is read"),
        ({"score": "scores[]"}, {"zone": Zone(x_m=(0, 1))}, "zone.x_m needs a position"),
        ({"score": "scores[]"}, {"zone": Zone(min_height_px=5)}, "min_height_px needs a box"),
    ],
)
def test_a_reading_that_the_layout_cannot_serve_is_refused(fields, values, words):
    with pytest.raises(InputError, match=f"^/scan: .*({words})"):
        custom(fields, **values)


def test_every_truncation_is_invalid():
    data, read = detections(1, [0.1, 0.2]), reader().read
    for length in range(len(data)):
        with pytest.raises(InvalidMessage):
            read(data[:length])


@pytest.mark.parametrize("count", [0, 1, 3, 70_000, 0xFFFFFFFF])
def test_a_damaged_count_cannot_hide_a_detection(count):
    data = bytearray(detections(1, [0.1, 0.9]))
    struct.pack_into("<I", data, len(detections(1)) - 4, count)
    with pytest.raises(InvalidMessage):
        reader().read(data)


def test_oversized_messages_and_other_encodings_are_invalid():
    with pytest.raises(InvalidMessage, match="limit of 32 MiB"):
        reader().read(bytes(MAX_MESSAGE_BYTES + 1))
    with pytest.raises(InvalidMessage, match="plain CDR"):
        reader().read(b"\0\7" + detections(1)[2:])


ZONED = reader(classes=("person",), zone=Zone(x_px=(0, 640)))
SOUND = detections(1, [0.1, Box(0.2, "car")])


@given(st.integers(0, 120) | st.integers(0, len(SOUND)), st.binary(min_size=1, max_size=12))
def test_damage_gives_a_score_in_range_or_an_invalid_message(at, junk):
    data = SOUND[:at] + junk + SOUND[at + len(junk) :]
    with suppress(InvalidMessage):
        assert 0 <= ZONED.read(data)[1] <= 1


def liveness(layout, **values):
    read = compile_liveness(Liveness("/alive", layout.name, **values), layout)
    return lambda **fields: read(serialise(layout, fields))


def test_only_a_count_of_zero_proves_an_empty_scene():
    read = liveness(make_layout("darknet_ros_msgs/ObjectCount", DARKNET))
    assert read(header=header(5), count=0) == (5, 0.0)
    assert read(header=header(5), count=2) is None
    assert read(header=header(5), count=-128) is None  # An int8 that overflowed.


def test_a_plain_integer_or_a_named_list_is_a_count():
    number = liveness(make_layout("std_msgs/Int8", {"std_msgs/Int8": "int8 data"}))
    assert (number(data=0), number(data=3)) == ((None, 0.0), None)
    things = liveness(CUSTOM, count="things", stamp="taken")
    assert (things(taken=time(9)), things(things=[{}])) == ((9, 0.0), None)


def test_every_heartbeat_without_a_count_is_an_empty_frame():
    assert liveness(layout_of("std_msgs/msg/Bool"))(data=True) == (None, 0.0)
    beat = make_layout("acme/Beat", {"acme/Beat": HEADER})
    assert liveness(beat)(header=header(4)) == (4, 0.0)
