"""A model's scores for one recording's images, kept on disk as they are made.

The file is JSON lines: a header, one line for each image in the recording's order, and a last
line that says it is complete. An interrupted run therefore loses one image at most.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import math
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NamedTuple

from decision_node.core.policy import Model, Reading
from decision_node.recording.cache import cache_root
from decision_node.recording.model import Recording
from decision_node.verifier.outputs import MIN_SCORE

FORMAT = 1

_UNCHECKED_HEADER = {"decision_node": "verifier scores", "format": FORMAT}
"""Written before a model's layout was checked, so its scores may come from a wrong reading."""
_HEADER = {**_UNCHECKED_HEADER, "layout_checked": True}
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
    model: Model | None = None

    @classmethod
    def of(cls, recording: Recording, reading: Reading, model: Model) -> ScoreFile:
        """Keyed by the recording's content, the model's ``sha256`` and its preprocessing."""
        key = {name: value for name, value in asdict(model).items() if name not in _NOT_IN_THE_KEY}
        crops = asdict(reading) if model.crop else None
        if crops and (alive := crops["liveness"]):  # Watching the camera changes no crop.
            del alive["camera_topic"], alive["camera_type"]
        parts = [recording.digest, key, crops]
        same_numbers = json.loads(json.dumps(parts), parse_int=float)
        name = hashlib.sha256(json.dumps(same_numbers).encode()).hexdigest()
        return cls(cache_root() / f"verifier-{FORMAT}" / f"{name}.jsonl", model)

    def read(self) -> list[ScoredImage] | None:
        """Every image, or None while some are missing."""
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            images, _, complete = self._parse(file)
            return images if complete else None
        return None

    def fill(self, score_from: Callable[[int], Iterable[ScoredImage]], afresh: bool) -> None:
        """Complete the file. ``score_from(n)`` gives the images that follow the first n."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # A second run waits, and finds the work done.
            file.seek(0)
            images, sound_bytes, complete = self._parse(() if afresh else file)
            if complete:
                return
            file.truncate(sound_bytes)
            if not sound_bytes:
                file.write(_line(_HEADER))
            for image in score_from(len(images)):
                file.write(_line(image._asdict()))
                file.flush()
            file.write(_line(_COMPLETE))

    def _parse(self, lines: Iterable[bytes]) -> tuple[list[ScoredImage], int, bool]:
        """The images before any damage, the bytes up to there, and whether that is all of them."""
        lines = iter(lines)
        header = next(lines, b"")
        if header == _line(_HEADER):
            return _images(lines, len(header))
        if header == _line(_UNCHECKED_HEADER):
            images, sound_bytes, complete = _images(lines, len(header))
            if complete and not (self.model and _may_be_misread(images, self.model)):
                return images, sound_bytes, True
        return [], 0, False


def _images(lines: Iterable[bytes], sound_bytes: int) -> tuple[list[ScoredImage], int, bool]:
    images: list[ScoredImage] = []
    with suppress(ValueError, TypeError):
        for line in lines:
            if line == _line(_COMPLETE):
                return images, sound_bytes, True
            if not line.endswith(b"\n"):
                break
            images.append(ScoredImage(**json.loads(line)))
            sound_bytes += len(line)
    return images, sound_bytes, False


def _may_be_misread(images: list[ScoredImage], model: Model) -> bool:
    """Whether scores bear the marks of a wrong layout. The model may not be here to ask."""
    scores = [image.score for image in images if not image.failure]
    if not scores or model.outputs == "detr":
        return False
    low, high = min(scores), max(scores)
    if model.outputs == "classifier":
        # A softmax of probabilities spans a factor of e, and ends at e / (e + 1).
        return not model.activation and high <= min(math.e * low, math.e / (math.e + 1)) + 1e-6
    # A list of boxes scored 0. Under yolov5, a score was multiplied by a class number or by
    # another class's score.
    if high == 0 or (model.outputs == "yolov5" and (low == 0 or high < 0.5)):
        return True
    # Shares were taken for pixels, so boxes are specks. RT-DETR's were also taken for scores,
    # which are then never low: with crops, that is the only mark.
    sides_px = [
        max(right - left, bottom - top)
        for image in images
        for _, left, top, right, bottom in image.objects or ()
    ]
    return max(sides_px) < max(model.size_px) / 8 if sides_px else low >= MIN_SCORE


def _line(values: object) -> bytes:
    return json.dumps(values).encode() + b"\n"
