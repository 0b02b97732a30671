"""Field paths, such as ``results[].hypothesis.score`` or ``position[0]``."""

from __future__ import annotations

import re
from dataclasses import dataclass
from enum import Enum

from decision_node.errors import InputError, suggest
from decision_node.messages.layout import Field, Layout

EVERY = "[]"

Steps = tuple[str | int, ...]
"""Field names; an array's name is followed by an index, by ``EVERY``, or by nothing."""

_PART = re.compile(r"(\w+)(\[(\d{0,9})\])?", re.ASCII)
_TIMES = [(Field("sec", sec), Field("nanosec", "uint32")) for sec in ("int32", "uint32")]


class Kind(Enum):
    """What a path ends at, in the words that errors use."""

    WHOLE = "a whole number"
    REAL = "a floating-point number"
    TEXT = "text"
    TIME = "a time"
    LIST = "a list"
    MESSAGE = "a message"


@dataclass(frozen=True)
class FieldPath:
    text: str
    steps: Steps
    end: Field

    @property
    def kind(self) -> Kind:
        kind = self.end.type
        if self.end.is_array:
            return Kind.LIST
        if isinstance(kind, Layout):
            return Kind.TIME if kind.fields in _TIMES else Kind.MESSAGE
        if kind.endswith("string"):
            return Kind.TEXT
        return Kind.REAL if kind.startswith("float") else Kind.WHOLE

    @property
    def scope(self) -> Steps:
        """The steps to the innermost element that repeats; none for a value that occurs once."""
        ends = [index + 1 for index, step in enumerate(self.steps) if step == EVERY]
        return self.steps[: max(ends, default=0)]


def resolve(layout: Layout, text: str, *kinds: Kind) -> FieldPath:
    """Follow a path through a layout, to one of ``kinds`` if any is given."""
    where = f"{text!r} in {layout.name}"
    steps: list[str | int] = []
    end = Field(layout.name, layout)
    for part in text.split("."):
        match = _PART.fullmatch(part)
        if not match:
            raise InputError(f"{where} is not a field path; write it like results[].score")
        end = _member(end, match[1], where)
        steps.append(end.name)
        if match[2]:
            steps.append(_index(end, match[3], where))
            end = Field(part, end.type)
    path = FieldPath(text, tuple(steps), end)
    if kinds and path.kind not in kinds:
        wanted = " or ".join(kind.value for kind in kinds)
        hint = "add [] or an index" if path.kind is Kind.LIST else f"name a field that is {wanted}"
        raise InputError(f"{where} is {path.kind.value}; {hint}")
    return path


def header_stamp(layout: Layout) -> str | None:
    """The path of the usual stamp, if the type has one."""
    for text in ("header.stamp", "stamp"):
        try:
            return resolve(layout, text, Kind.TIME).text
        except InputError:
            continue
    return None


def _member(parent: Field, name: str, where: str) -> Field:
    if parent.is_array:
        raise InputError(f"{where}: {parent.name} is a list; write {parent.name}[] or an index")
    if not isinstance(parent.type, Layout):
        raise InputError(f"{where}: {parent.name} has no fields; end the path there")
    if field := parent.type.field(name):
        return field
    names = [field.name for field in parent.type.fields]
    raise InputError(f"{where}: there is no field {name!r}; {suggest(name, names)}")


def _index(array: Field, digits: str, where: str) -> str | int:
    if not array.is_array:
        raise InputError(f"{where}: {array.name} is not a list; remove its brackets")
    if digits and array.length is not None and int(digits) >= array.length:
        raise InputError(f"{where}: {array.name} has {array.length} elements; count from 0")
    return int(digits) if digits else EVERY
