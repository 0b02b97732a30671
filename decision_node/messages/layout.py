"""A message type's fields in wire order, from an installed class or from its definition."""

from __future__ import annotations

import importlib
import itertools
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from decision_node.errors import InputError
from decision_node.messages.idl import texts_of_idl

MAX_DEPTH = 16
MAX_FIELDS = 10_000

NUMBERS = {
    "bool": "?",
    "float32": "f",
    "float64": "d",
    "int8": "b",
    "int16": "h",
    "int32": "i",
    "int64": "q",
    "uint8": "B",
    "uint16": "H",
    "uint32": "I",
    "uint64": "Q",
}
"""The ``struct`` code of each primitive of fixed size."""

_PRIMITIVES = {*NUMBERS, "string", "wstring"}
_ALIASES = {
    **dict.fromkeys(("byte", "char", "octet"), "uint8"),
    "boolean": "bool",
    "float": "float32",
    "double": "float64",
}
_DECLARATION = re.compile(
    r"(?P<type>[\w/]+)(<=\d+)?(?P<array>\[(<=\d+|(?P<length>\d{1,9}))?\])?"
    r"\s+(?P<name>\w+)\s*(?P<constant>=)?",
    re.ASCII,
)
_SECTION = re.compile(r"^=+\s*\nMSG:[ \t]*(\S+)", re.MULTILINE)


@dataclass(frozen=True)
class Field:
    name: str
    type: str | Layout
    """A primitive's name, or the nested message."""
    is_array: bool = False
    length: int | None = None
    """Of an array whose length is fixed, and so is not sent."""


@dataclass(frozen=True)
class Layout:
    name: str
    fields: tuple[Field, ...]

    def field(self, name: str) -> Field | None:
        return next((field for field in self.fields if field.name == name), None)


_ROS1_TIMES = {
    name: Layout(name, (Field("sec", kind), Field("nanosec", kind)))
    for name, kind in (("time", "uint32"), ("duration", "int32"))
}


def full_name(type_name: str) -> str:
    """``package/msg/Name``, also from the ``package/Name`` of definitions and of ROS 1."""
    return type_name.replace("/", "/msg/") if type_name.count("/") == 1 else type_name


def layout_of_class(cls: Any) -> Layout:
    """The layout of a class that rosidl generated."""
    fields = []
    for name, slot in zip(cls.get_fields_and_field_types(), cls.SLOT_TYPES, strict=True):
        element = getattr(slot, "value_type", slot)
        length = getattr(slot, "size", None)
        fields.append(Field(name, _type_of_slot(element), element is not slot, length))
    return Layout("/".join([*cls.__module__.split(".")[:2], cls.__name__]), tuple(fields))


def layout_from_definition(type_name: str, text: str, idl: bool = False) -> Layout:
    """The layout from the concatenated ``.msg`` or IDL text that ROS 1 and ROS 2 bags embed."""
    if idl:
        texts = texts_of_idl(text)
    else:
        root, *rest = _SECTION.split(text)
        used = dict(zip(map(full_name, rest[::2]), rest[1::2], strict=True))
        texts = {**used, full_name(type_name): root}

    def text_of(name: str) -> str:
        if name not in texts:
            raise InputError(f"the definition of {type_name} lacks {name}; give it with --msg-path")
        return texts[name]

    return build_layout(type_name, text_of)


def build_layout(type_name: str, text_of: Callable[[str], str]) -> Layout:
    """Parse a type and those it uses. ``text_of`` gives the ``.msg`` text for a full name."""
    counted = itertools.count(1)

    def parse(name: str, depth: int) -> Layout:
        fields = []
        for match in _declarations(name, text_of(name)):
            if depth > MAX_DEPTH or next(counted) > MAX_FIELDS:
                raise InputError(
                    f"{type_name} nests over {MAX_DEPTH} deep or has over {MAX_FIELDS:,} fields; "
                    "check its definition"
                )
            word = _ALIASES.get(match["type"], match["type"])
            kind: str | Layout | None = word if word in _PRIMITIVES else _ROS1_TIMES.get(word)
            kind = kind or parse(_qualified(word, name), depth + 1)
            length = int(match["length"]) if match["length"] else None
            fields.append(Field(match["name"], kind, bool(match["array"]), length))
        return Layout(name, tuple(fields))

    return parse(full_name(type_name), 1)


def _declarations(type_name: str, text: str) -> list[re.Match[str]]:
    """The lines that declare a field; constants and comments take no room in a message."""
    found = []
    for line in text.split("\n"):
        if code := line.partition("#")[0].strip():
            match = _DECLARATION.match(code)
            if not match:
                raise InputError(f"{type_name}: {code!r:.60} is not a field; check the definition")
            if not match["constant"]:
                found.append(match)
    return found


def _qualified(word: str, user: str) -> str:
    if word == "Header":
        return "std_msgs/msg/Header"
    return full_name(word if "/" in word else f"{user.partition('/')[0]}/{word}")


def _type_of_slot(slot: Any) -> str | Layout:
    if hasattr(slot, "namespaces"):
        return layout_of_class(
            getattr(importlib.import_module(".".join(slot.namespaces)), slot.name)
        )
    if hasattr(slot, "typename"):
        return _ALIASES.get(slot.typename, str(slot.typename))
    return "wstring" if "WString" in type(slot).__name__ else "string"
