import re
import sys
from pathlib import Path

import pytest

from decision_node.errors import InputError
from decision_node.messages.definitions import definition_files, definition_of
from decision_node.messages.idl import texts_of_idl
from decision_node.messages.layout import Field, layout_from_definition

SCAN = """\
#include "acme/msg/Hit.idl"
// struct Commented { long out; };
module acme {
  module msg {
    typedef double double__9[9];
    typedef acme::msg::Hit acme__msg__Hit;
    typedef acme__msg__Hit acme__msg__Hit__2[2];
    module Scan_Constants {
      /* a ; and a } */
      const uint32 MOST = 5;
      const string URL = "http://a;{\\"";
      const char QUOTE = '"';
      const long SUM = ((1) + 2);
    };
    enum Unused { ONE, TWO };
    @verbatim (language="comment", text=
      "It's (not" " /* closed")
    struct Scan {
      std_msgs :: msg :: Header header;
      @default (value=(-1)) @key long long ticks;
      unsigned short rings, flags[3];
      sequence<acme::msg::Hit, MOST> hits;
      sequence< string<8>> names;
      double__9 covariance;
      acme__msg__Hit__2 ends;
      boolean longest; octet raw;
    };
  };
};
"""
HIT = "module acme { module msg { struct Hit { float angle; }; }; };"


def test_idl_becomes_the_msg_text_that_means_the_same():
    assert texts_of_idl(SCAN)["acme/msg/Scan"].splitlines() == [
        "std_msgs/Header header",
        "int64 ticks",
        "uint16 rings",
        "uint16[3] flags",
        "acme/Hit[<=5] hits",
        "string<=8[] names",
        "float64[9] covariance",
        "acme/Hit[2] ends",
        "bool longest",
        "byte raw",
    ]


def test_every_installed_idl_file_agrees_with_rosbags_reading_of_its_msg_file():
    from rosbags.typesys import get_types_from_msg

    files = list(Path(sys.prefix).glob("share/*/msg/*.msg"))
    if not files:
        pytest.skip('needs ROS 2: pip install ".[ros]"')
    for path in files:
        [(name, text)] = texts_of_idl(path.with_suffix(".idl").read_text("utf-8")).items()
        fields = get_types_from_msg(text, name)[name][1]
        # rosidl turns a char into a uint8, and gives an empty message one field.
        source = re.sub(r"(?m)^char\b", "uint8", path.read_text("utf-8"))
        expected = get_types_from_msg(source, name)[name][1]
        assert fields == expected or (not expected and len(fields) == 1), name


@pytest.mark.parametrize("given", ["", "src/acme", "src/acme/msg"])
@pytest.mark.parametrize(("file", "text"), [("Hit.idl", HIT), ("Hit.msg", "float32 angle")])
def test_msg_path_takes_idl_files_alone_or_among_msg_files(tmp_path, given, file, text):
    folder = tmp_path / "src/acme/msg"
    folder.mkdir(parents=True)
    (folder / "Scan.idl").write_text(SCAN, "utf-8-sig", newline="\r\n")
    (folder / file).write_text(text)
    layout = layout_from_definition("acme/Scan", definition_of("acme/Scan", [tmp_path / given]))
    assert layout.field("hits").type.fields == (Field("angle", "float32"),)
    assert definition_files(tmp_path) == [folder / file, folder / "Scan.idl"]


def test_a_loose_idl_file_serves_only_the_type_that_it_declares(tmp_path):
    (tmp_path / "Hit.idl").write_text(HIT)
    with pytest.raises(InputError, match="no definition of other/msg/Hit"):
        definition_of("other/msg/Hit", [tmp_path])


@pytest.mark.parametrize(
    "member",
    [
        *("float m[2][3];", "wchar c;", "long double d;", "float x[N];", "float x float y;"),
        *("sequence<sequence<float>> s;", "sequence<float> s[2];", "float x", "float;"),
    ],
)
def test_what_no_ros_message_can_hold_is_refused_with_its_file(tmp_path, member):
    (tmp_path / "Hit.idl").write_text(HIT.replace("float angle;", member))
    with pytest.raises(InputError, match=r"Hit\.idl: .* is not IDL for a ROS message"):
        definition_of("acme/msg/Hit", [tmp_path])
