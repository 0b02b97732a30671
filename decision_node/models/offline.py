"""A model's cached scores, put beside a dataset's frames. Nothing here runs a model."""

from __future__ import annotations

import shlex
from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from decision_node.core.policy import Model, Reading
from decision_node.data.alignment import Alignment
from decision_node.errors import InputError
from decision_node.models.model_file import checked_sha256
from decision_node.models.score_cache import UNCHECKED, CachedScores, ScoredImage, ScoreFile
from decision_node.recording import Dataset, Floats, Ints, Recording
from decision_node.tables.scores import is_table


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
