"""Compiles a walk through a whole message that loads the wanted fields and skips the rest."""

from __future__ import annotations

import struct
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.layout import NUMBERS, Field, Layout
from decision_node.messages.paths import EVERY, Kind, Steps, resolve
from decision_node.messages.program import Program, Wire, size_of
from decision_node.messages.runs import MIN_RUN, Runs

MAX_MESSAGE_BYTES = 32 << 20
MAX_LIST_LENGTH = 65_536
"""For lists that are walked element by element. Others, such as pixels, are one step."""

_MAX_PADDING_BYTES = 7
_ENCAPSULATIONS = {b"\0\1": Wire.CDR_LITTLE, b"\0\0": Wire.CDR_BIG}

Bytes = bytes | bytearray | memoryview


class InvalidMessage(Exception):
    """A message that proves nothing about the scene. The text says why."""


@dataclass
class Plan:
    """What to load, and the lines to run at the start and end of each repeating element.

    The empty steps stand for the message itself, whose last line returns the result.
    """

    variables: dict[Steps, str] = field(default_factory=dict)
    before: dict[Steps, list[str]] = field(default_factory=dict)
    after: dict[Steps, list[str]] = field(default_factory=dict)
    names: dict[str, object] = field(default_factory=dict)
    """What those lines use beside the variables."""
    extremes_suffice: bool = False
    """Of elements that differ in one number, those lines need only see its lowest and highest."""

    def want(self, steps: Steps) -> str:
        """The variable that will hold a field: a time as nanoseconds, text as bytes."""
        return self.variables.setdefault(steps, f"value_{len(self.variables)}")

    def at_start(self, scope: Steps, *lines: str) -> None:
        self.before.setdefault(scope, []).extend(lines)

    def at_end(self, scope: Steps, *lines: str) -> None:
        self.after.setdefault(scope, []).extend(lines)


def compile_walk(layout: Layout, plan: Plan, ros1: bool) -> Callable[[Bytes], Any]:
    """A function that runs ``plan`` on a serialised message, or raises ``InvalidMessage``."""
    wires = {b"": Wire.ROS1} if ros1 else _ENCAPSULATIONS
    functions = {mark: _Walk(plan, wire).build(layout) for mark, wire in wires.items()}
    mark_bytes = 0 if ros1 else 2

    def walk(message: Bytes) -> Any:
        if len(message) > MAX_MESSAGE_BYTES:
            raise InvalidMessage(f"the message is over the limit of {MAX_MESSAGE_BYTES >> 20} MiB")
        data = message if type(message) is bytes else bytes(message)
        function = functions.get(data[:mark_bytes])
        if function is None:
            raise InvalidMessage("the message does not start as plain CDR does")
        try:
            return function(data)
        except (struct.error, OverflowError):
            raise InvalidMessage(
                f"the message's {len(data):,} bytes are cut short, damaged or not a {layout.name}"
            ) from None

    return walk


class _Walk:
    """Writes one plan for one wire format.

    A value can lie on several routes at once: the first result is both ``results[0]`` and
    ``results[]``. Routes that lead to nothing in the plan are dropped.
    """

    def __init__(self, plan: Plan, wire: Wire) -> None:
        self._plan = plan
        self._code = Program(wire)
        self._lists = 0
        targets = (*plan.variables, *plan.before, *plan.after)
        self._useful = {steps[:end] for steps in targets for end in range(len(steps) + 1)}

    def build(self, layout: Layout) -> Callable[[bytes], Any]:
        code = self._code
        code.write(f"spare = {_MAX_PADDING_BYTES}", *self._plan.before.get((), ()))
        self._message(layout, [()])
        # Bytes left over mean another layout or a damaged length, which could hide a detection.
        code.write(
            f"if not 0 <= len(data) - ({code.cursor}) <= spare: raise Misfit",
            *self._plan.after[()],
        )
        names = {"Misfit": struct.error, "too_long": _too_long, "unpack": struct.unpack_from}
        return code.build({**names, **self._plan.names})

    def _message(self, layout: Layout, routes: Sequence[Steps]) -> None:
        if not layout.fields and self._code.wire is not Wire.ROS1:
            self._code.skip(1)  # ROS 2 gives an empty message one byte.
        for member in layout.fields:
            if member.type == "wstring":
                raise InputError(
                    f"{layout.name}.{member.name} is a wstring, which middlewares serialise "
                    "differently; publish a type without one"
                )
            onward = self._follow(routes, member.name)
            if member.is_array:
                self._array(member, onward)
            else:
                self._value(member.type, onward)

    def _value(self, kind: str | Layout, routes: Sequence[Steps]) -> None:
        code, assign = self._code, self._assignment(routes)
        if isinstance(kind, Layout) and assign:
            seconds, nanoseconds = (NUMBERS[str(part.type)] for part in kind.fields)
            code.load("seconds", seconds)
            code.load("nanoseconds", nanoseconds)
            code.write(f"{assign} = seconds * {NS_PER_S} + nanoseconds")
        elif isinstance(kind, Layout):
            self._message(kind, routes)
        elif kind == "string":
            code.load("size", "I")
            if assign:
                terminator = 0 if code.wire is Wire.ROS1 else 1
                code.write(f"{assign} = data[{code.cursor} : {code.past(-terminator)} + size]")
            code.skip_by("size")
        elif assign:
            first = assign.partition(" ")[0]
            code.load(first, NUMBERS[kind])
            if first != assign:
                code.write(f"{assign} = {first}")
        else:
            self._skip_numbers(kind, 1)

    def _array(self, array: Field, routes: Sequence[Steps]) -> None:
        code, kind = self._code, array.type
        steps = {route[-1] for route in self._useful if route and route[:-1] in routes}
        assign = self._assignment(routes)
        if kind in NUMBERS and array.length and not steps and not assign:
            self._skip_numbers(str(kind), array.length)
            return
        self._lists += 1
        count = f"count_{self._lists}"
        if array.length is None:
            code.load(count, "I")
        else:
            code.write(f"{count} = {array.length}")
        if assign and kind not in NUMBERS:
            code.write(f"{assign} = range({count})")
        if not steps and kind in NUMBERS:
            self._numbers(str(kind), count, assign)
        elif not steps and (stride := _stride(kind, code.wire)):
            with code.block(f"if {count}:"):
                self._value(kind, [])  # Only the first element's padding depends on its place.
                code.skip_by(f"({count} - 1) * {stride}")
        else:
            self._elements(kind, count, routes, sorted(s for s in steps if isinstance(s, int)))

    def _numbers(self, kind: str, count: str, assign: str) -> None:
        code, size = self._code, size_of(NUMBERS[kind])
        if assign:
            empty = memoryview(b"") if kind == "uint8" else ()
            code.write(f"{assign} = {code.constant(empty)}")
        if size == 8:
            # rclpy's serialiser reserves padding for an empty list, and leaves it at the end.
            code.write(f"if not {count}: spare += {size}")
        with code.block(f"if {count}:"):  # An empty list is not padded.
            code.align(size)
            if assign and kind == "uint8":
                code.write(f"{assign} = memoryview(data)[{code.cursor} : {code.cursor} + {count}]")
            elif assign:
                pattern = code.constant(f"{code.order}%d{NUMBERS[kind]}")
                code.write(f"{assign} = unpack({pattern} % {count}, data, {code.cursor})")
            code.skip_by(f"{count} * {size}")

    def _elements(
        self, kind: str | Layout, count: str, routes: Sequence[Steps], indices: Sequence[int]
    ) -> None:
        code, every, index = self._code, self._follow(routes, EVERY), f"index_{self._lists}"
        code.write(f"if {count} > {MAX_LIST_LENGTH}: too_long({count})")
        if indices:
            code.write(f"{index} = 0")
        run = self._run(kind, count, every[0]) if every else []
        with code.block(f"while {count}:"):
            code.write(f"{count} -= 1", *_lines(self._plan.before, every))
            if indices:
                for wanted in indices:
                    with code.block(
                        f"{'if' if wanted == indices[0] else 'elif'} {index} == {wanted}:"
                    ):
                        self._value(kind, [*every, *self._follow(routes, wanted)])
                with code.block("else:"):
                    self._value(kind, every)
                code.write(f"{index} += 1")
            else:
                self._value(kind, every)
            code.write(*_lines(self._plan.after, every))
            code.write(*(line.replace("CURSOR", code.cursor) for line in run))

    def _run(self, kind: str | Layout, count: str, scope: Steps) -> list[str]:
        """Lines that end an outermost list after its second element, if the rest lie like that.

        The first is often padded unlike the others.
        """
        code, plan, depth = self._code, self._plan, len(scope)
        inside = [steps for steps in plan.variables if steps[:depth] == scope]
        hooked = sorted((s for s in plan.before | plan.after if s[:depth] == scope), key=len)
        indexed = any(isinstance(step, int) for steps in plan.variables for step in steps)
        if code.wire is not Wire.CDR_LITTLE or indexed or EVERY in scope[:-1] or kind in NUMBERS:
            return []
        runs = Runs(kind, {steps[depth:] for steps in inside}, plan.extremes_suffice)
        numbers = "".join(f"{plan.variables[(*scope, *steps)]}, " for steps in runs.numbers)
        lines = (*_lines(plan.before, hooked), *_lines(plan.after, hooked[::-1]), "pass")
        rest = f"{code.constant(runs.rest)}(data, run_start, CURSOR, {count})"
        code.write(f"run_after = {count} - 2 if {count} >= {MIN_RUN} else {count}")
        return [
            f"if {count} >= run_after:",
            f"    if {count} == run_after and (run := {rest}):",
            f"        at += {count} * (CURSOR - run_start); {count} = 0",
            f"        for ({numbers}) in run:",
            *(f"            {line}" for line in lines),
            "    run_start = CURSOR",
        ]

    def _skip_numbers(self, kind: str, count: int) -> None:
        size = size_of(NUMBERS[kind])
        self._code.align(size)
        self._code.skip(size * count)

    def _follow(self, routes: Sequence[Steps], step: str | int) -> list[Steps]:
        return [(*route, step) for route in routes if (*route, step) in self._useful]

    def _assignment(self, routes: Sequence[Steps]) -> str:
        """The left side of an assignment to the variables that want this value, if any do."""
        variables = self._plan.variables
        return " = ".join(variables[route] for route in routes if route in variables)


def _lines(hooks: Mapping[Steps, list[str]], routes: Sequence[Steps]) -> list[str]:
    return [line for route in routes for line in hooks.get(route, ())]


def _stride(kind: str | Layout, wire: Wire) -> int | None:
    """The bytes from one element's end to the next one's, if that never varies."""
    runs = _runs(kind)
    if runs is None:
        return None
    ends = [0]
    for _ in range(2):
        end = ends[-1]
        for size, count in runs:
            end += size * count + (0 if wire is Wire.ROS1 else -end % size)
        ends.append(end)
    return ends[2] - ends[1]


def _runs(kind: str | Layout) -> list[tuple[int, int]] | None:
    """A value as runs of (size, count) numbers, or None if it holds anything else."""
    if not isinstance(kind, Layout):
        return [(size_of(NUMBERS[kind]), 1)] if kind in NUMBERS else None
    runs = []
    for member in kind.fields:
        inner = _runs(member.type)
        if inner is None or (member.is_array and not (member.length and member.type in NUMBERS)):
            return None
        runs += [(size, count * (member.length or 1)) for size, count in inner]
    return runs or None


def _too_long(count: int) -> None:
    raise InvalidMessage(f"a list claims {count:,} elements; the limit is {MAX_LIST_LENGTH:,}")


def compile_fields(
    layout: Layout, paths: Sequence[str], ros1: bool = False
) -> Callable[[Bytes], tuple[Any, ...]]:
    """A function from a message to the values at ``paths``; it raises ``InvalidMessage``.

    A time comes as nanoseconds, ``uint8[]`` as a memoryview, other numbers' lists as tuples, any
    other list as the range of its indices, and an element that the message lacks as None.
    """
    plan = Plan()
    results = []
    for text in paths:
        path = resolve(layout, text, Kind.WHOLE, Kind.REAL, Kind.TEXT, Kind.TIME, Kind.LIST)
        if path.scope:
            raise InputError(f"{text!r} in {layout.name} has many values; put an index in []")
        value = plan.want(path.steps)
        plan.at_start((), f"{value} = None")
        results.append(f"text({value})" if path.kind is Kind.TEXT else value)
    plan.names["text"] = as_text
    plan.at_end((), f"return ({''.join(f'{result}, ' for result in results)})")
    return compile_walk(layout, plan, ros1)


def as_text(value: bytes | int | None) -> str | None:
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return None if value is None else str(value)
