"""Writes the Python function that steps through one serialised message.

Nothing from a policy or a definition becomes source text. The text holds integers and this
package's own variable names; every other value reaches the function through its globals.
"""

from __future__ import annotations

import struct
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from enum import Enum
from typing import Any


class Wire(Enum):
    CDR_LITTLE = "little-endian CDR"
    CDR_BIG = "big-endian CDR"
    ROS1 = "ROS 1"


class Program:
    """Source lines, and a cursor into the bytes ``data``.

    The cursor is the run-time variable ``at`` plus a constant that is known while writing. Fields
    of fixed size only move the constant, so skipping them costs nothing, and all loads between
    two moves of ``at`` become one ``struct`` call. Loads and moves wait for the next written line.
    """

    def __init__(self, wire: Wire) -> None:
        self.wire = wire
        self.order = ">" if wire is Wire.CDR_BIG else "<"
        # CDR counts alignment from the end of its four-byte header.
        self._origin = 0 if wire is Wire.ROS1 else 4
        self._ahead = 0
        self._at_multiple_of = 8
        self._loads: list[tuple[int, str, str]] = []
        self._moves: list[str] = []
        self._globals: dict[str, Any] = {}
        self._lines = ["def run(data):", "    at = 0"]
        self._depth = 1

    @property
    def cursor(self) -> str:
        return self.past(0)

    def past(self, size: int) -> str:
        """An expression for the index that lies ``size`` bytes after the cursor."""
        return f"at + {self._origin + self._ahead + size}"

    def constant(self, value: object) -> str:
        """A name by which the function can use ``value``."""
        name = f"constant_{len(self._globals)}"
        self._globals[name] = value
        return name

    def write(self, *lines: str) -> None:
        loads = self._pending_loads()
        move = [f"at += {' + '.join(self._moves)}"] if self._moves else []
        self._moves = []
        self._lines += ["    " * self._depth + line for line in (*loads, *move, *lines)]

    @contextmanager
    def block(self, header: str) -> Iterator[None]:
        """Lines that run any number of times, and so must leave the constant as they found it."""
        self.write(header)
        ahead, self._at_multiple_of = self._ahead, 1
        self._depth += 1
        yield
        self.skip_by(str(self._ahead - ahead))
        self._ahead = ahead
        self.write()
        self._depth -= 1

    def load(self, variable: str, code: str) -> None:
        """Read one primitive, given by its ``struct`` code, and step over it."""
        size = size_of(code)
        self.align(size)
        if self._moves:
            self.write()
        self._loads.append((self._origin + self._ahead, code, variable))
        self.skip(size)

    def align(self, size: int) -> None:
        if self.wire is Wire.ROS1:
            return
        if size <= self._at_multiple_of:
            self._ahead += -self._ahead % size
        else:
            terms, self._moves = ["at", *self._moves, str(self._ahead + size - 1)], []
            self.write(f"at = ({' + '.join(terms)}) & {-size}")
            self._ahead, self._at_multiple_of = 0, size

    def skip(self, size: int) -> None:
        self._ahead += size

    def skip_by(self, expression: str) -> None:
        """Step over a number of bytes that only the message knows."""
        self._moves.append(expression)
        self._at_multiple_of = 1

    def build(self, names: Mapping[str, object]) -> Callable[[bytes], Any]:
        """The finished function, with ``names`` among its globals."""
        scope = {**self._globals, **names}
        exec(compile("\n".join(self._lines), f"<{self.wire.value} reader>", "exec"), scope)
        function: Callable[[bytes], Any] = scope["run"]
        return function

    def _pending_loads(self) -> list[str]:
        loads, self._loads = self._loads, []
        if not loads:
            return []
        pattern, end = self.order, 0
        for offset, code, _ in loads:
            pattern += f"{offset - end}x{code}"
            end = offset + size_of(code)
        unpack = self.constant(struct.Struct(pattern).unpack_from)
        return [f"{', '.join(variable for *_, variable in loads)}, = {unpack}(data, at)"]


def size_of(code: str) -> int:
    return struct.calcsize(f"<{code}")
