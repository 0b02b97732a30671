"""An extraction in a file: a line of JSON, then its arrays, each under a checksum. Never code.

The cache's keys name the code that wrote an entry, so this format needs no version.
"""

from __future__ import annotations

import dataclasses
import json
import zlib
from collections.abc import Callable
from enum import Enum
from functools import lru_cache
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.policy import Liveness, Policy, Reading, Scale, Zone
from decision_node.data.extraction import Extraction
from decision_node.messages.checks import Axes, Habits, Suspicion
from decision_node.policy_file import from_document, to_document
from decision_node.recording import Clock, Frames, Labels, Odometry, Recording, Rollout, Stop
from decision_node.scene.arrays import Detections
from decision_node.scene.detections import ObjectClass

_CLASSES: dict[str, Callable[..., Any]] = {
    kind.__name__: kind
    for kind in (
        *(Extraction, Recording, Frames, Labels, Odometry, Rollout, Stop, Clock),
        *(Detections, ObjectClass, Habits, Reading, Liveness, Zone),
        *(Action, Axes, Cause, Scale, Suspicion, Path),
    )
}


def encode(extraction: Extraction) -> list[memoryview]:
    """In pieces, because the arrays may be too large to copy."""
    arrays: list[memoryview] = []
    text = json.dumps(_plain(extraction, arrays), separators=(",", ":")).encode() + b"\n"
    return [memoryview(zlib.crc32(text).to_bytes(4, "little") + text), *arrays]


def decode(file: BinaryIO) -> Extraction:
    """Raises ``ValueError`` for anything but a sound entry."""
    checksum, text = int.from_bytes(file.read(4), "little"), file.readline()
    _check(text, checksum)
    found: Extraction = json.loads(text, object_hook=lambda tagged: _rebuild(tagged, file))
    return found


def _plain(value: Any, arrays: list[memoryview]) -> Any:
    """JSON data in which every object is ``{kind: content}``."""
    if isinstance(value, np.ndarray):
        arrays.append(np.ascontiguousarray(value).data)
        return {"array": [len(value), value.dtype.str, zlib.crc32(arrays[-1])]}
    if isinstance(value, Policy):
        return {"policy": json.dumps(to_document(value))}
    if isinstance(value, Enum):
        return {type(value).__name__: [value.value]}
    if isinstance(value, Path):
        return {"Path": [value.name]}
    if isinstance(value, dict):
        return {"dict": [_plain(item, arrays) for item in value.items()]}
    if dataclasses.is_dataclass(value) or isinstance(value, tuple):
        items = value if isinstance(value, tuple) else vars(value).values()
        return {type(value).__name__: [_plain(item, arrays) for item in items]}
    return value


def _rebuild(tagged: dict[str, Any], file: BinaryIO) -> Any:
    [(kind, content)] = tagged.items()
    if kind == "array":
        values = np.empty(content[0], content[1])
        file.readinto(values.data)  # type: ignore[attr-defined]
        _check(values.data, content[2])
        return values
    if kind in _CLASSES:
        return _CLASSES[kind](*content)
    return _VALUES[kind](content)


def _check(data: bytes | memoryview, checksum: int) -> None:
    if zlib.crc32(data) != checksum:
        raise ValueError("the entry is damaged")


@lru_cache(maxsize=64)  # A fleet shares a few policies, and checking one takes milliseconds.
def _policy(text: str) -> Policy:
    return from_document(json.loads(text), "the cache")


_VALUES: dict[str, Callable[[Any], Any]] = {"policy": _policy, "tuple": tuple, "dict": dict}
