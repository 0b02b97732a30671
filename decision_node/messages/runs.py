"""Reading the rest of a long list at once, when each element lies exactly as the one before.

A detector of one class gives such lists. Where a field lies follows from the lengths before it, so
elements whose lengths are the same bytes lie alike. Any other list is left to the walk.
"""

from __future__ import annotations

import struct
import sys
from collections import deque
from collections.abc import Collection, Iterable, Iterator
from operator import itemgetter
from typing import Any

from decision_node.messages.layout import NUMBERS, Layout
from decision_node.messages.paths import EVERY, Steps

MIN_RUN = 32
"""For a shorter list, walking is quicker than checking that its elements are alike."""


class Runs:
    """For one list of a message in little-endian CDR."""

    def __init__(self, element: str | Layout, wanted: Collection[Steps], extremes: bool) -> None:
        """``wanted`` leads from an element to each value that is loaded, with no index."""
        self._element, self._wanted = element, wanted
        self._shapes: deque[_Shape] = deque(maxlen=8)
        self.numbers = [steps for steps in _numbers(element, ()) if steps in wanted]
        """Those of ``wanted`` that ``rest`` gives. Texts are the same throughout a run."""
        self._extremes = extremes and len(self.numbers) == 1 and sys.byteorder == "little"

    def rest(self, data: bytes, start: int, end: int, count: int) -> Iterable[Any] | None:
        """The numbers of the ``count`` elements after the one that was walked from ``start``."""
        stride = end - start
        last = end + count * stride
        if stride % 8 or not 0 <= len(data) - last < 8:  # They must end the message exactly.
            return None
        walked = data[start:end]
        for shape in self._shapes:
            if shape.place == (start % 8, stride) and shape.lengths_of(walked) == shape.lengths:
                break
        else:
            shape = _Shape(self._element, self._wanted, walked, start % 8)
            self._shapes.appendleft(shape)
        if not shape.usable:
            return None
        for at in shape.fixed:
            if data[end + at : last : stride].count(walked[at]) != count:
                return None
        if self._extremes:
            first, after, code = shape.last_number
            numbers = memoryview(data)[end + first : last - stride + after].cast(code)
            column = numbers[:: stride // numbers.itemsize].tolist()
            if (total := sum(column)) == total:  # NaN is neither the lowest nor the highest.
                return (min(column),), (max(column),)
        return shape.numbers.iter_unpack(memoryview(data)[end:last])


class _Shape:
    """Where everything lies in one element."""

    def __init__(
        self, element: str | Layout, wanted: Collection[Steps], data: bytes, phase: int
    ) -> None:
        self._wanted, self._data, self._at = wanted, data, 0
        self._pattern, self._loaded_to, self._length_bytes = "<", 0, list[int]()
        self.place, self.usable = (phase, len(data)), True
        self.fixed: list[int] = []
        """The bytes that must be the same in every element: lengths, and the wanted texts."""
        self._value(element, ())
        self.numbers = struct.Struct(f"{self._pattern}{len(data) - self._loaded_to}x")
        self.lengths_of = itemgetter(slice(0), *self._length_bytes)
        self.lengths = self.lengths_of(data)

    def _value(self, kind: str | Layout, steps: Steps) -> None:
        if kind == "string":
            size = self._length()
            self.fixed += range(self._at, self._at + size) if steps in self._wanted else ()
            self._at += size
        elif isinstance(kind, str):
            start = self._skip(NUMBERS[kind], 1)
            if steps in self._wanted:
                self._pattern += f"{start - self._loaded_to}x{NUMBERS[kind]}"
                self._loaded_to = self._at
                self.last_number: tuple[int, int, Any] = start, self._at, NUMBERS[kind]
        else:
            self._at += not kind.fields  # ROS 2 gives an empty message one byte.
            for member in kind.fields:
                if member.is_array:
                    self._list(member.type, member.length, (*steps, member.name, EVERY))
                else:
                    self._value(member.type, (*steps, member.name))

    def _list(self, kind: str | Layout, length: int | None, steps: Steps) -> None:
        """A run's lines suppose one item in each list that they read."""
        count = self._length() if length is None else length
        read = any(each[: len(steps)] == steps for each in self._wanted)
        # The walk allows spare bytes for an empty list of numbers, so it must see each.
        self.usable &= count == 1 if read else bool(count or kind not in NUMBERS)
        if kind in NUMBERS and count and not read:
            self._skip(NUMBERS[str(kind)], count)
        else:
            for _ in range(count):
                self._value(kind, steps)

    def _length(self) -> int:
        start = self._skip("I", 1)
        self._length_bytes += range(start, self._at)
        self.fixed += range(start, self._at)
        return int.from_bytes(self._data[start : self._at], "little")

    def _skip(self, code: str, count: int) -> int:
        size = struct.calcsize(f"<{code}")
        start = self._at + (4 - self.place[0] - self._at) % size  # CDR aligns after its header.
        self._at = start + count * size
        return start


def _numbers(kind: str | Layout, steps: Steps) -> Iterator[Steps]:
    if isinstance(kind, Layout):
        for member in kind.fields:
            yield from _numbers(member.type, (*steps, member.name, *[EVERY] * member.is_array))
    elif kind in NUMBERS:
        yield steps
