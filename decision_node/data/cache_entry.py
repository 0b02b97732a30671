"""An extraction as bytes: a line of JSON, then its arrays, under one checksum. Never code."""

from __future__ import annotations

import dataclasses
import io
import json
import zlib
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action
from decision_node.core.policy import Policy
from decision_node.data.extraction import Extraction
from decision_node.policy_file import from_document, to_document
from decision_node.recording import Clock, Frames, Labels, Odometry, Recording, Rollout, Stop

FORMAT = 1

_MAGIC = f"decision_node scores {FORMAT}\n".encode()
_CLASSES = {
    kind.__name__: kind
    for kind in (Extraction, Recording, Frames, Labels, Odometry, Rollout, Stop, Clock)
}


def encode(extraction: Extraction) -> bytes:
    arrays: list[bytes] = []
    text = json.dumps(_plain(extraction, arrays), separators=(",", ":")).encode()
    content = b"".join([text, b"\n", *arrays])
    return _MAGIC + zlib.crc32(content).to_bytes(4, "little") + content


def decode(data: bytes) -> Extraction | None:
    """None for anything but a sound entry of this format."""
    content = data[len(_MAGIC) + 4 :]
    if not data.startswith(_MAGIC + zlib.crc32(content).to_bytes(4, "little")):
        return None
    text, _, rest = content.partition(b"\n")
    arrays = io.BytesIO(rest)
    try:
        found = json.loads(text, object_hook=lambda tagged: _rebuild(tagged, arrays))
    except (ValueError, LookupError, TypeError):
        return None
    return found if isinstance(found, Extraction) else None


def _plain(value: Any, arrays: list[bytes]) -> Any:
    """JSON data in which every object is ``{kind: content}``."""
    if isinstance(value, np.ndarray):
        arrays.append(value.tobytes())
        return {"array": [value.dtype.str, value.nbytes]}
    if isinstance(value, Policy):
        return {"policy": json.dumps(to_document(value))}
    if isinstance(value, (Cause, Action)):
        return {type(value).__name__: value.value}
    if isinstance(value, Path):
        return {"path": value.name}
    if isinstance(value, tuple):
        return {"tuple": [_plain(item, arrays) for item in value]}
    if isinstance(value, dict):
        return {"dict": [[key, _plain(item, arrays)] for key, item in value.items()]}
    if dataclasses.is_dataclass(value):
        return {type(value).__name__: [[k, _plain(v, arrays)] for k, v in vars(value).items()]}
    return value


def _rebuild(tagged: dict[str, Any], arrays: io.BytesIO) -> Any:
    [(kind, content)] = tagged.items()
    if kind == "array":
        return np.frombuffer(arrays.read(content[1]), content[0]).copy()
    if kind in _CLASSES:
        return _CLASSES[kind](**dict(content))
    return _VALUES[kind](content)


@lru_cache(maxsize=64)  # A fleet shares a few policies, and checking one takes milliseconds.
def _policy(text: str) -> Policy:
    return from_document(json.loads(text), "the cache")


_VALUES: dict[str, Callable[[Any], Any]] = {
    "policy": _policy,
    "Cause": Cause,
    "Action": Action,
    "path": Path,
    "tuple": tuple,
    "dict": dict,
}
