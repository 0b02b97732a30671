"""The compiled walk against other deserialisers: rosbags on any layout, rclpy on real classes."""

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from decision_node.core.policy import Reading, Zone
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.layout import NUMBERS, Layout, layout_of_class
from decision_node.messages.reader import compile_reader
from decision_node.messages.walk import compile_fields
from test.support.detectors import make_layout
from test.support.messages import layout_of, serialise

CLASSES = ("person", "car", "", "traffic light", "Fußgänger")
NAMED = {
    "score": st.floats(0, 1),
    "class_id": st.sampled_from(CLASSES),
    "covariance": st.none(),
    "orientation": st.none(),
}


def values_of(kind, named=None, reals=None):
    """Random content for a layout; ``named`` gives the strategies of particular fields."""
    if isinstance(kind, Layout):
        members = {}
        for field in kind.fields:
            value = values_of(field.type, named, reals)
            if field.is_array:
                value = st.lists(value, min_size=field.length or 0, max_size=field.length or 3)
            members[field.name] = (named or {}).get(field.name, value)
        return st.fixed_dictionaries(members)
    if kind.startswith("float"):
        return st.floats(0, 1, width=32) if reals is None else reals
    return {"string": st.text("aé", max_size=9), "bool": st.booleans()}.get(
        kind, st.integers(0, 99)
    )


def leaves(value, path=""):
    if isinstance(value, dict):
        for name, member in value.items():
            yield from leaves(member, f"{path}.{name}".lstrip("."))
    elif isinstance(value, list):
        for index, element in enumerate(value):
            yield from leaves(element, f"{path}[{index}]")
    else:
        yield path, value


@st.composite
def definitions(draw):
    types = {}
    for name in ("acme/Leaf", "acme/Branch", "acme/Root"):
        kinds = st.sampled_from([*NUMBERS, "string", "float64", "uint8", *list(types) * 6])
        member = st.tuples(kinds, st.sampled_from(["", "", "[]", "[2]"]))
        members = draw(st.lists(member, min_size=1, max_size=4))
        types[name] = ",".join(f"{kind}{array} f{i}" for i, (kind, array) in enumerate(members))
    return types


@settings(max_examples=120)
@given(definitions(), st.sampled_from(["little", "big", "ros1"]), st.data())
def test_any_fields_of_any_layout_are_found(types, wire, data):
    layout = make_layout("acme/Root", types)
    values = data.draw(values_of(layout))
    message = serialise(layout, values, big_endian=wire == "big", ros1=wire == "ros1")
    wanted = {path: value for path, value in leaves(values) if data.draw(st.integers(0, 3)) == 3}
    assert compile_fields(layout, list(wanted), wire == "ros1")(message) == tuple(wanted.values())

    store = get_typestore(Stores.EMPTY)
    for name, fields in types.items():
        store.register(get_types_from_msg(fields.replace(",", "\n"), name.replace("/", "/msg/")))
    if wire == "ros1":
        again = store.serialize_ros1(store.deserialize_ros1(message, layout.name), layout.name)
    else:
        decoded = store.deserialize_cdr(message, layout.name)
        again = store.serialize_cdr(decoded, layout.name, little_endian=wire == "little")
    assert bytes(again) == message


@pytest.mark.parametrize("big_endian", [False, True])
def test_whole_lists_come_as_views_and_tuples(big_endian):
    layout = make_layout("acme/Lists", {"acme/Lists": "uint8[] a, float64[] b, int16[2] c"})
    data = serialise(layout, {"a": b"xyz", "c": [1, -2]}, big_endian)
    pixels, *others = compile_fields(layout, ["a", "b", "c"])(data)
    assert (type(pixels), bytes(pixels), others) == (memoryview, b"xyz", [(), (1, -2)])


def test_wide_strings_are_refused():
    with pytest.raises(InputError, match="wstring"):
        compile_fields(make_layout("acme/Wide", {"acme/Wide": "wstring a, int8 b"}), ["b"])


def ros_class(type_name):
    package, _, name = type_name.split("/")
    module = pytest.importorskip(f"{package}.msg", reason="needs ROS 2 and its messages")
    return getattr(module, name)


def expected_score(message, classes, zone):
    """The rules, written plainly over rclpy's message."""
    if hasattr(message, "data"):
        return max(message.data, default=0) if hasattr(message, "layout") else message.data
    if hasattr(message, "results"):
        guesses = message.results
    else:
        placed = [found for found in message.detections if is_inside(found.bbox, zone)]
        guesses = [result.hypothesis for found in placed for result in found.results]
    return max((g.score for g in guesses if not classes or g.class_id in classes), default=0)


def is_inside(bbox, zone):
    centre = bbox.center.position
    if zone.x_m:
        known = all(map(math.isfinite, (centre.x, centre.y, centre.z)))
        known = known and (centre.x, centre.y, centre.z) != (0, 0, 0)
        return not known or zone.x_m[0] <= centre.x <= zone.x_m[1]
    if zone.x_px:
        known = all(map(math.isfinite, (centre.x, centre.y, bbox.size_x, bbox.size_y)))
        known = known and bbox.size_x * bbox.size_y > 0
        left, right = centre.x - bbox.size_x / 2, centre.x + bbox.size_x / 2
        overlaps = left <= zone.x_px[1] and right >= zone.x_px[0]
        return not known or (overlaps and bbox.size_y >= zone.min_height_px)
    return True


PLACES = st.sampled_from([*map(float, range(12)), 2.5, 30.0, math.nan, math.inf])


@pytest.mark.parametrize(
    ("type_name", "classes", "zone"),
    [
        ("vision_msgs/msg/Detection2DArray", None, Zone()),
        ("vision_msgs/msg/Detection2DArray", CLASSES[::4], Zone(x_px=(3, 5), min_height_px=4)),
        ("vision_msgs/msg/Detection3DArray", ("person", "car"), Zone(x_m=(2, 6))),
        ("vision_msgs/msg/Classification", ("person",), Zone()),
        ("std_msgs/msg/Float32", None, Zone()),
        ("std_msgs/msg/Float64", None, Zone()),
        ("std_msgs/msg/Float32MultiArray", None, Zone()),
    ],
)
def test_scores_agree_with_rclpy_in_both_byte_orders(type_name, classes, zone):
    cls = ros_class(type_name)
    from rclpy.serialization import deserialize_message, serialize_message

    layout = layout_of_class(cls)
    assert layout == layout_of(type_name)
    reading = Reading("/detections", type_name, classes, zone)
    reader, lean = (compile_reader(reading, layout, whole=whole) for whole in (True, False))
    vision = type_name.startswith("vision_msgs")

    @settings(max_examples=50)
    @given(values_of(layout, NAMED, PLACES if vision else None), st.booleans())
    def check(values, big_endian):
        data = serialise(layout, values, big_endian)
        message = deserialize_message(data, cls)
        stamp = message.header.stamp if vision else None
        expected = expected_score(message, classes, zone)
        for variant in (data, serialize_message(message)):
            assert reader.read(variant) == (
                stamp and stamp.sec * NS_PER_S + stamp.nanosec,
                expected,
            )
            assert lean.read(variant) == reader.read(variant)

    check()


@pytest.mark.parametrize(
    "type_name",
    [
        "std_msgs/msg/Empty",
        "visualization_msgs/msg/MarkerArray",
        "rcl_interfaces/msg/ParameterEvent",
    ],
)
def test_classes_and_their_msg_files_give_the_same_layout(type_name):
    cls = ros_class(type_name)
    from rclpy.serialization import serialize_message

    assert layout_of_class(cls) == layout_of(type_name)
    assert compile_fields(layout_of(type_name), [])(serialize_message(cls())) == ()


def test_the_spare_bytes_that_rclpy_appends_for_empty_lists_are_no_damage():
    cls = ros_class("trajectory_msgs/msg/JointTrajectory")
    from rclpy.serialization import serialize_message

    message = cls(points=[ros_class("trajectory_msgs/msg/JointTrajectoryPoint")()] * 10)
    read = compile_fields(layout_of_class(cls), ["points"])
    assert read(serialize_message(message)) == (range(10),)
