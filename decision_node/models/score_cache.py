"""A model's scores for one recording's images, kept on disk as they are made.

The file is JSON lines: a header, one line for each image in the recording's order, and a last
line that says it is complete. An interrupted run therefore loses one image at most.
"""

from __future__ import annotations

import fcntl
import hashlib
import json
import shlex
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Model, Reading
from decision_node.data.alignment import Alignment
from decision_node.data.cache import cache_root
from decision_node.errors import InputError
from decision_node.models.model_file import checked_sha256
from decision_node.recording import Dataset, Floats, Ints, Recording
from decision_node.tables.scores import is_table

FORMAT = 1
UNCHECKED = (
    "some verifier scores were stored by an earlier release, which misread exports with NMS, "
    "RT-DETR and classifiers that give probabilities, and whose crops missed unknown places and "
    "fractional boxes; if that applies here, run `decision-node score --no-cache`"
)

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


class CachedScores(NamedTuple):
    """What a file holds before any damage."""

    images: list[ScoredImage]
    sound_bytes: int = 0
    complete: bool = False
    unchecked: bool = False
    """An earlier release may have got them wrong. Only running the model again can tell."""
    misread: bool = False
    """An earlier release scored every image exactly 0, as it did when it misread a layout."""


@dataclass(frozen=True)
class ScoreFile:
    path: Path
    model: Model | None = None

    @classmethod
    def of(cls, recording: Recording, reading: Reading, model: Model) -> ScoreFile:
        """Keyed by the recording's content, the model's ``sha256`` and its preprocessing."""
        key = {name: value for name, value in asdict(model).items() if name not in _NOT_IN_THE_KEY}
        crops = asdict(reading) if model.crop else None
        if crops:  # A stopping path crops as no zone does: around every listed detection.
            del crops["zone"]["stopping_path"]
        if crops and (alive := crops["liveness"]):  # Watching the camera changes no crop.
            del alive["camera_topic"], alive["camera_type"]
        parts = [recording.digest, key, crops]
        same_numbers = json.loads(json.dumps(parts), parse_int=float)
        name = hashlib.sha256(json.dumps(same_numbers).encode()).hexdigest()
        return cls(cache_root() / f"verifier-{FORMAT}" / f"{name}.jsonl", model)

    def stored(self) -> CachedScores:
        with suppress(FileNotFoundError), self.path.open("rb") as file:
            return self._parse(file)
        return CachedScores([])

    def fill(self, score_from: Callable[[int], Iterable[ScoredImage]], afresh: bool) -> None:
        """Complete the file. ``score_from(n)`` gives the images that follow the first n."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a+b") as file:
            fcntl.flock(file, fcntl.LOCK_EX)  # A second run waits, and finds the work done.
            file.seek(0)
            stored = self._parse(() if afresh else file)
            if stored.misread:
                stored = CachedScores([])
            if stored.complete:
                return
            file.truncate(stored.sound_bytes if stored.images else 0)
            if not stored.images:
                file.write(_line(_HEADER))
            for image in score_from(len(stored.images)):
                file.write(_line(image._asdict()))
                file.flush()
            file.write(_line(_COMPLETE))

    def _parse(self, lines: Iterable[bytes]) -> CachedScores:
        lines, model = iter(lines), self.model
        header = next(lines, b"")
        if header not in (_line(_HEADER), _line(_UNCHECKED_HEADER)):
            return CachedScores([])
        images: list[ScoredImage] = []
        sound_bytes, complete = len(header), False
        with suppress(ValueError, TypeError):
            for line in lines:
                if (complete := line == _line(_COMPLETE)) or not line.endswith(b"\n"):
                    break
                images.append(ScoredImage(**json.loads(line)))
                sound_bytes += len(line)
        scores = [image.score for image in images if not image.failure]
        if header == _line(_HEADER) or not (model and scores):
            return CachedScores(images, sound_bytes, complete)
        unchecked = model.crop or model.outputs != "detr"  # DETR was always read rightly.
        misread = model.outputs.startswith("yolo") and not any(scores)
        return CachedScores(images, sound_bytes, complete, unchecked, misread)


def _line(values: object) -> bytes:
    return json.dumps(values).encode() + b"\n"


def with_verifier_scores(dataset: Dataset) -> Dataset:
    """Fill in the verdicts of every source whose verifier is a model, as ``score`` left them.

    A table keeps its own column. With a ``sha256`` in the policy, the model need not be here.
    """
    recordings, notes = list(dataset.recordings), list(dataset.notes)
    for name, source in dataset.policy.sources.items():
        if not isinstance(model := source.verifier, Model):
            continue
        unscored = 0
        for index, recording in enumerate(recordings):
            if is_table(recording.path):
                continue
            model = replace(model, sha256=model.sha256 or checked_sha256(model))
            stored = _stored(recording, source.reading, model)
            if stored.unchecked and UNCHECKED not in notes:
                notes.append(UNCHECKED)
            score, delay_ns = _verdicts(recording, name, stored.images)
            frames = replace(
                recording.frames[name], verifier_score=score, verdict_delay_ns=delay_ns
            )
            recordings[index] = replace(recording, frames={**recording.frames, name: frames})
            unscored += int(np.isnan(score).sum())
        if unscored:
            notes.append(
                f"{unscored:,} frames of {name} have no scored image with their stamp on"
                f" {model.image_topic}; in the band, each counts as a failed second opinion"
            )
    return replace(dataset, recordings=tuple(recordings), notes=tuple(notes))


def by_stamp(recording: Recording, images: Iterable[ScoredImage]) -> dict[int, ScoredImage]:
    """The first scored image of each stamp, counted from the recording's start."""
    found: dict[int, ScoredImage] = {}
    for image in images:
        if not image.failure:
            found.setdefault(image.stamp_ns - recording.start_ns, image)
    return found


def _stored(recording: Recording, reading: Reading, model: Model) -> CachedScores:
    stored = ScoreFile.of(recording, reading, model).stored()
    if stored.complete and not stored.misread:
        return stored
    problem = (
        "has only scores of 0 from an earlier release, a sign that it misread this model"
        if stored.misread
        else "has not been scored with this model and preprocessing"
    )
    raise InputError(
        f"{recording.path} {problem}; run:"
        f" decision-node score {shlex.quote(str(recording.path))} --policy POLICY"
    )


def _verdicts(recording: Recording, source: str, images: list[ScoredImage]) -> tuple[Floats, Ints]:
    """The model starts when both the frame and its image are there, and is never busy."""
    frames, scored = recording.frames[source], by_stamp(recording, images)
    assert frames.stamp_ns is not None and frames.arrival_ns is not None
    has_image = np.isin(frames.stamp_ns, list(scored))
    found = [scored[stamp_ns] for stamp_ns in frames.stamp_ns[has_image].tolist()]
    log_ns = np.array([image.log_ns for image in found], np.int64)
    image_ns = Alignment(recording.start_ns, recording.clock).since_start(log_ns)
    wait_ns = np.maximum(image_ns - frames.arrival_ns[has_image], 0)

    score, delay_ns = np.full(len(has_image), np.nan), np.zeros(len(has_image), np.int64)
    score[has_image] = [image.score for image in found]
    delay_ns[has_image] = wait_ns + [image.latency_ns for image in found]
    return score, delay_ns
