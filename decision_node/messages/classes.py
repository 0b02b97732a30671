"""Whether a detection's class is among those that a policy lists."""

from __future__ import annotations

import re
from collections.abc import Sequence

from decision_node.errors import InputError
from decision_node.messages.walk import InvalidMessage, as_text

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


def spellings(key: str) -> set[bytes]:
    """What a message with this class holds after ``bytes.lower``, which changes only ASCII."""
    names = {key, key.upper(), key.title(), key.capitalize(), "body_" if key == "person" else key}
    return {name.encode().lower() for name in names}


class ClassFilter:
    """Judges each class once; the reader then finds it in ``listed`` or ``unlisted``.

    A policy of names can never match a detector of numbers, nor the reverse. Either would leave
    the robot blind, so such a message is invalid. For the same reason, names match in any case.
    """

    def __init__(self, classes: Sequence[str | int], has_text: bool, has_number: bool) -> None:
        words = [str(name).lower().encode(errors="replace") for name in classes]
        self._names = {word for word in words if _as_number(word) is None}
        self._numbers = {_as_number(word) for word in words} - {None}
        self._has_number = has_number
        self.listed: set[Class] = {*self._names, *self._numbers}
        self.unlisted: set[Class] = {None}
        if not (has_text or has_number):
            raise InputError(
                "classes are listed, but none is read; remove them or set fields.class"
            )
        if not (has_text or self._numbers):
            raise InputError(
                f"classes arrive as numbers, so {classes[0]!r} can never match; list its number"
            )

    def judge(self, value: bytes | int) -> bool:
        """For a class that is in neither set."""
        wanted = False
        if isinstance(value, bytes):
            self._check_kind(value)
            names = {str(name).lower().encode() for name in (as_text(value), class_name(value))}
            wanted = bool(names & self._names) or _as_number(value) in self._numbers
        known = self.listed if wanted else self.unlisted
        if len(known) < _MAX_REMEMBERED and len(str(value)) < _MAX_REMEMBERED_BYTES:
            known.add(value)
        return wanted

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
