"""A detection's class, and whether a policy lists it."""

from __future__ import annotations

import re
from collections.abc import Sequence

from decision_node.errors import InputError
from decision_node.messages.walk import InvalidMessage, as_text
from decision_node.scene.detections import ObjectClass

_NUMBER = re.compile(rb"\s*[-+]?\d{1,18}(\.0*)?\s*")
_SKELETON = re.compile(rb"Body_-?\d+")
_MAX_REMEMBERED = 4096
_MAX_REMEMBERED_BYTES = 256

Class = bytes | int | None


def class_name(value: Class) -> str | None:
    """ZED labels each skeleton by its id, as in ``Body_7``; its class is person."""
    return "person" if isinstance(value, bytes) and _SKELETON.fullmatch(value) else as_text(value)


def class_key(name: str | int) -> str:
    """Equal for the names and numbers that match one another."""
    word = str(name).encode(errors="replace")
    number = _as_number(word)
    return str(class_name(word) if number is None else number).lower()


class Classes:
    """Judges a class, or a class with its number, once; the reader then finds it in ``known``.

    A policy of names can never match a detector of numbers, nor the reverse. Either would leave
    the robot blind, so such a message is invalid. For the same reason, names match in any case.
    """

    def __init__(
        self, listed: Sequence[str | int], has_text: bool, has_number: bool, has_id: bool
    ) -> None:
        words = [str(name).lower().encode(errors="replace") for name in listed]
        self._names = {word for word in words if _as_number(word) is None}
        self._numbers = {_as_number(word) for word in words} - {None}
        self._has_number, self._has_id = has_number, has_id
        self.known: dict[Class | tuple[Class, Class], ObjectClass] = {}
        if listed and not (has_text or has_number):
            raise InputError(
                "classes are listed, but none is read; remove them or set fields.class"
            )
        if listed and not (has_text or self._numbers):
            raise InputError(
                f"classes arrive as numbers, so {listed[0]!r} can never match; list its number"
            )

    def judge(self, sent: Class | tuple[Class, Class]) -> ObjectClass:
        values = sent if isinstance(sent, tuple) else (sent,)
        number = values[-1] if self._has_id else None
        assert not isinstance(number, bytes)
        listed = not (self._names or self._numbers) or any(map(self._is_listed, values))
        found = ObjectClass(class_name(values[0]), number, listed)
        if len(self.known) < _MAX_REMEMBERED and len(str(sent)) < _MAX_REMEMBERED_BYTES:
            self.known[sent] = found
        return found

    def _is_listed(self, value: Class) -> bool:
        if not isinstance(value, bytes):
            return value in self._numbers
        self._check_kind(value)
        names = {str(name).lower().encode() for name in (as_text(value), class_name(value))}
        return bool(names & self._names) or _as_number(value) in self._numbers

    def _check_kind(self, text: bytes) -> None:
        if _as_number(text) is not None:
            if not self._numbers:
                raise InvalidMessage(
                    f"classes arrive as numbers, such as {as_text(text)!r:.40}, "
                    "and the policy lists only names; list the numbers"
                )
        elif text and not (self._names or self._has_number):
            raise InvalidMessage(
                f"classes arrive as names, such as {as_text(text)!r:.40}, "
                "and the policy lists only numbers; list the names"
            )


def _as_number(text: bytes) -> int | None:
    return int(text.partition(b".")[0]) if _NUMBER.fullmatch(text) else None
