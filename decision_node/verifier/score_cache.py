"""A model's scores for one recording's images, kept on disk as they are made.

The file is JSON lines: a header, one line for each image in the recording's order, and a last
line that says it is complete. An interrupted run therefore loses one image at most.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from decision_node.core.policy import Model, Reading
from decision_node.recording.cache import cache_root
from decision_node.recording.model import Recording

FORMAT = 1

_HEADER = {"decision_node": "verifier scores", "format": FORMAT}
_COMPLETE = {"complete": True}
_NOT_IN_THE_KEY = ("path", "providers", "threads")


class ScoredImage(NamedTuple):
    """An image that could not be scored has only its ``log_ns`` and a ``failure``."""

    log_ns: int
    stamp_ns: int = 0
    score: float = 0.0
    latency_ns: int = 0
    objects: list[list[float]] | None = None
    """The score, left, top, right and bottom of each; None with crops."""
    failure: str | None = None


@dataclass(frozen=True)
class ScoreFile:
    path: Path

    @classmethod
    def of(cls, recording: Recording, reading: Reading, model: Model) -> ScoreFile:
        """Keyed by the recording's content, the model's ``sha256`` and its preprocessing."""
        key = {name: value for name, value in asdict(model).items() if name not in _NOT_IN_THE_KEY}
        parts = [recording.digest, key, asdict(reading) if model.crop else None]
        same_numbers = json.loads(json.dumps(parts), parse_int=float)
        name = hashlib.sha256(json.dumps(same_numbers).encode()).hexdigest()
        return cls(cache_root() / f"verifier-{FORMAT}" / f"{name}.jsonl")

    def read(self) -> list[ScoredImage] | None:
        """Every image, or None while some are missing."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            images, _, complete = _parse(file)
            return images if complete else None
        return None

    def fill(self, score_from: Callable[[int], Iterable[ScoredImage]], afresh: bool) -> None:
        """Complete the file. ``score_from(n)`` gives the images that follow the first n."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # A second run waits, and finds the work done.
            file.seek(0)
            images, sound_bytes, complete = _parse(() if afresh else file)
            if complete:
                return
            file.truncate(sound_bytes)
            if not sound_bytes:
                file.write(_line(_HEADER))
            for image in score_from(len(images)):
                file.write(_line(image._asdict()))
                file.flush()
            file.write(_line(_COMPLETE))


def _parse(lines: Iterable[bytes]) -> tuple[list[ScoredImage], int, bool]:
    """The images before any damage, the bytes up to there, and whether that is all of them."""
    images: list[ScoredImage] = []
    lines = iter(lines)
    if next(lines, None) != _line(_HEADER):
        return images, 0, False
    sound_bytes = len(_line(_HEADER))
    with suppress(ValueError, TypeError):
        for line in lines:
            if line == _line(_COMPLETE):
                return images, sound_bytes, True
            if not line.endswith(b"\n"):
                break
            images.append(ScoredImage(**json.loads(line)))
            sound_bytes += len(line)
    return images, sound_bytes, False


def _line(values: object) -> bytes:
    return json.dumps(values).encode() + b"\n"
