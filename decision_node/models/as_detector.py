"""Scored images as a detector's frames: a table to tune it on, and labels in its name."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from decision_node.core.policy import Zone
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.files import write_atomically
from decision_node.labels.label_file import write_model_labels
from decision_node.models.offline import by_stamp
from decision_node.models.score_cache import ScoredImage
from decision_node.recording import Floats, Ints, Label, Recording
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene
from decision_node.tables.cells import csv_text, spreadsheet_text

_WORDS = {Label.HAZARD: "1", Label.CLEAR: "0", Label.UNLABELLED: ""}


@dataclass(frozen=True)
class Sightings:
    """One recording's images in order of stamp, scored as ``detect`` and a zone would be."""

    recording: Recording
    stamp_ns: Ints
    score: Floats
    latency_ns: Ints

    @classmethod
    def of(cls, recording: Recording, images: Sequence[ScoredImage], zone: Zone) -> Sightings:
        ordered = sorted(by_stamp(recording, images).items())
        scene = Scene(zone)
        return cls(
            recording,
            np.array([stamp_ns for stamp_ns, _ in ordered], np.int64),
            np.array([_score(image, scene) for _, image in ordered], float),
            np.array([image.latency_ns for _, image in ordered], np.int64),
        )

    def write_labels(self, sha256: str, clear_below: float, hazard_from: float) -> Path:
        label = np.full(len(self.score), Label.UNLABELLED, np.int8)
        label[self.score < clear_below] = Label.CLEAR
        label[self.score >= hazard_from] = Label.HAZARD
        return write_model_labels(self.recording, sha256, self.stamp_ns, label)


def write_table(path: Path, all_sightings: Iterable[Sightings]) -> list[str]:
    """Write a score table, and return what the user must be told about it."""
    rows: list[Sequence[object]] = [("recording", "time", "score", "label", "latency_ms")]
    withheld = 0
    for each in all_sightings:
        labels = each.recording.labels
        label, _ = labels.at(each.stamp_ns)
        # A table cannot say how its labels were chosen, and a certificate would trust them all.
        _, unbiased = replace(labels, weight=labels.unbiased.astype(float)).at(each.stamp_ns)
        label[unbiased == 0] = Label.UNLABELLED
        withheld += int((unbiased == 0).sum())
        name = spreadsheet_text(each.recording.name)
        rows.extend(
            (name, f"{at_ns / NS_PER_S:.6f}", score, _WORDS[word], f"{took_ns / NS_PER_MS:.1f}")
            for at_ns, score, word, took_ns in zip(
                each.stamp_ns, each.score.tolist(), label, each.latency_ns, strict=True
            )
        )
    write_atomically(path, csv_text(rows))
    why = "their labels are a model's, or were chosen by scores or stops"
    return [f"{withheld:,} rows of {path} are left unlabelled: {why}"] if withheld else []


def _score(image: ScoredImage, scene: Scene) -> float:
    """An image has no metres, so only a zone's pixels can leave an object out."""
    if image.objects is None or not scene.needs_boxes:
        return image.score
    return scene.score(Detection.boxed(*each) for each in image.objects)
