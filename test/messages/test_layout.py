import pickle

import pytest

from decision_node.errors import InputError
from decision_node.messages.definitions import BUNDLED, definition_of
from decision_node.messages.layout import Field, build_layout, layout_from_definition
from decision_node.messages.walk import compile_fields
from test.support.messages import DETECTIONS, layout_of

RULE = "=" * 80


def test_comments_constants_defaults_and_bounds_take_no_room():
    text = (
        "# x = 1\r\nuint8 MODE = 3\r\nstring NAME=a#b\r\n\r\n"
        'string<=5 label "a=b"\r\nbyte[<=4] flags  # [3]\r\n\tfloat32[2]   xy [1, 2]\r\n'
    )
    assert layout_from_definition("acme/msg/Thing", text).fields == (
        Field("label", "string"),
        Field("flags", "uint8", True),
        Field("xy", "float32", True, 2),
    )


def test_a_ros1_definition_is_read_with_its_own_header_and_time():
    text = f"Header header\n{RULE}\nMSG: std_msgs/Header\nuint32 seq\ntime stamp\nstring frame_id"
    layout = layout_from_definition("acme/Beat", text)
    data = bytes([9, 0, 0, 0, 2, 0, 0, 0, 5, 0, 0, 0, 3, 0, 0, 0]) + b"map"
    read = compile_fields(layout, ["header.stamp", "header.frame_id"], ros1=True)
    assert (layout.name, read(data)) == ("acme/msg/Beat", (2_000_000_005, "map"))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Other other", "lacks acme/msg/Other"),
        ("Thing[] parts", "nests"),
        ("float32", "not a field"),
    ],
)
def test_a_broken_definition_is_refused(text, words):
    with pytest.raises(InputError, match=words):
        layout_from_definition("acme/msg/Thing", text)


def test_a_layout_survives_pickling():
    assert pickle.loads(pickle.dumps(layout_of(DETECTIONS))) == layout_of(DETECTIONS)


@pytest.mark.parametrize("given", ["", "src/acme", "src/acme/msg"])
def test_msg_path_may_be_a_workspace_a_package_or_its_msg_folder(tmp_path, given):
    folder = tmp_path / "src/acme/msg"
    folder.mkdir(parents=True)
    (folder / "Scan.msg").write_bytes(b"\xef\xbb\xbfstd_msgs/Header header\r\nHit[] hits")
    (folder / "Hit.msg").write_bytes(b"float32 angle  # in \xb0\n")
    layout = layout_from_definition("acme/Scan", definition_of("acme/Scan", [tmp_path / given]))
    assert layout.field("hits").type.fields == (Field("angle", "float32"),)


def test_loose_files_never_shadow_another_packages_types(tmp_path):
    (tmp_path / "BoundingBox2D.msg").write_text("int8 other")
    assert definition_of(DETECTIONS, [tmp_path]) == definition_of(DETECTIONS)


def test_an_unknown_type_says_how_to_supply_it():
    with pytest.raises(InputError, match=r"no definition of acme/msg/Scan.*--msg-path"):
        definition_of("acme/msg/Scan")


def test_bundled_types_are_complete_and_agree_with_the_installed_ones():
    for path in BUNDLED.glob("*/msg/*.msg"):
        name = path.relative_to(BUNDLED).with_suffix("").as_posix()
        bundled = build_layout(name, lambda used: (BUNDLED / f"{used}.msg").read_text())
        assert bundled == layout_of(name)
