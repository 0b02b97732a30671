"""``score``: a model run once over recordings' images, and a table and labels from its scores."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Model, Reading, Zone
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import open_bag
from decision_node.errors import InputError, suggest
from decision_node.files import write_atomically
from decision_node.labels.label_file import write_model_labels
from decision_node.messages.reader import InvalidMessage
from decision_node.models.crops import WHOLE, Crops, crops_of, require_boxes
from decision_node.models.images import ImageReader
from decision_node.models.model_file import checked_sha256
from decision_node.models.outputs import WrongOutputs
from decision_node.models.score_cache import UNCHECKED, ScoredImage, ScoreFile, by_stamp
from decision_node.models.session import Session
from decision_node.recording import Dataset, Floats, Ints, Label, Recording
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene
from decision_node.tables.cells import csv_text, spreadsheet_text
from decision_node.tables.scores import is_table

Progress = Callable[[int, int], None]
"""Told how far into the recording scoring is, and how long that is, in nanoseconds."""

_WORDS = {Label.HAZARD: "1", Label.CLEAR: "0", Label.UNLABELLED: ""}


class ScoringSummary(NamedTuple):
    images: int
    newly_scored: int
    failed: int
    p50_ms: float
    p95_ms: float


class Scorer:
    """One source's model. It is loaded only when an image is not in the cache."""

    def __init__(self, reading: Reading, model: Model, msg_path: Sequence[Path]) -> None:
        self.reading = reading
        self.sha256 = checked_sha256(model)
        self.model = replace(model, sha256=self.sha256)
        self.newly_scored = 0
        self.used_unchecked = False
        self._msg_path = msg_path

    def images_of(
        self, recording: Recording, progress: Progress, afresh: bool
    ) -> list[ScoredImage]:
        file = ScoreFile.of(recording, self.reading, self.model)
        file.fill(lambda done: self._score_from(recording, done, progress), afresh)
        stored = file.stored()
        self.used_unchecked |= stored.unchecked
        if (images := stored.images) and all(image.failure for image in images):
            file.path.unlink()  # Tuning must not take this for a scored recording.
            raise InputError(f"{recording.path}: no image can be scored: {images[0].failure}")
        return images

    @cached_property
    def _session(self) -> Session:
        return Session(self.model)

    def _score_from(
        self, recording: Recording, done: int, progress: Progress
    ) -> Iterator[ScoredImage]:
        with open_bag(recording.path, self._msg_path) as bag:
            topics = Subscriptions(bag, recording.topics)
            if recording.rollout and not topics.find(self.model.image_topic):
                return  # Between clips, a rollout has no images.
            topic = topics.require(self.model.image_topic, self.model.image_type)
            reader = ImageReader(self.model.image_type, bag.layout(topic), bag.topics[topic].ros1)
            crops = self._crops(recording) if self.model.crop else {}
            session = self._session
            first_ns, last_ns = bag.span_ns
            for _, log_ns, data in islice(bag.messages([topic]), done, None):
                try:
                    stamp_ns = reader.stamp_ns(data)
                    started_ns = time.perf_counter_ns()
                    if self.model.crop:
                        score = session.score(reader.rgb(data), crops.get(stamp_ns, WHOLE))
                        objects = None
                    else:
                        found = session.look(reader.rgb(data))
                        score, objects = found.score, found.distinct().rows()
                    latency_ns = time.perf_counter_ns() - started_ns
                    image = ScoredImage(log_ns, stamp_ns, score, latency_ns, objects)
                except WrongOutputs:
                    raise  # It may show only when someone is seen, which would leave only zeros.
                except (InputError, InvalidMessage) as error:
                    image = ScoredImage(log_ns, failure=str(error))
                self.newly_scored += 1
                yield image
                progress(log_ns - first_ns, last_ns - first_ns)

    def _crops(self, recording: Recording) -> dict[int, Crops]:
        """By stamp, from the first valid frame that has it."""
        if (found := recording.detections_of(self.reading)) is None:
            return {}
        require_boxes(self.reading, found.zone_keys)
        scene = Scene(self.reading.zone)
        return {
            recording.start_ns + int(found.stamp_ns[i]): crops_of(found.of_message(i), scene)
            for i in reversed(np.flatnonzero(found.problem == 0).tolist())
        }


def scorers_for(
    dataset: Dataset, source: str | None, model: Model | None, msg_path: Sequence[Path]
) -> dict[str, Scorer]:
    """For one source, or else for all that have a model; ``model`` replaces their own."""
    if is_table(path := dataset.recordings[0].path):
        raise InputError(f"{path} is a table, which has no images; give recordings")
    sources = dataset.policy.sources
    if source is not None and source not in sources:
        raise InputError(f"the policy has no source {source!r}; {suggest(source, sources)}")
    scorers = {
        name: Scorer(each.reading, chosen, msg_path)
        for name, each in sources.items()
        if source in (None, name) and isinstance(chosen := model or each.verifier, Model)
    }
    if not scorers:
        raise InputError(
            f"there is no verifier.model for {source or 'any source'} in the policy;"
            " add one, or give --model FILE"
        )
    return scorers


def summarise(
    scorer: Scorer, dataset: Dataset, scored: Sequence[Sequence[ScoredImage]]
) -> tuple[ScoringSummary, list[str]]:
    """The figures of each recording's images together, and what the user must be told."""
    topic, notes = scorer.model.image_topic, []
    for recording, images in zip(dataset.recordings, scored, strict=True):
        if not images:
            notes.append(f"{recording.path} has no images on {topic}")
        elif failures := [image.failure for image in images if image.failure]:
            notes.append(f"{recording.path}: {len(failures):,} images failed; first {failures[0]}")
    latencies_ns = [i.latency_ns for images in scored for i in images if not i.failure]
    if not latencies_ns:
        raise InputError(f"no recording has images on {topic}; record them, or correct image_topic")
    if scorer.used_unchecked:
        notes.append(UNCHECKED)
    zone = scorer.reading.zone
    if zone.stopping_path or (not scorer.model.crop and Scene(zone).needs_positions):
        notes.append("an image has no metres, so these scores also count objects outside the zone")
    count = sum(map(len, scored))
    p50_ms, p95_ms = (np.percentile(latencies_ns, (50, 95)) / NS_PER_MS).tolist()
    return ScoringSummary(
        count, scorer.newly_scored, count - len(latencies_ns), p50_ms, p95_ms
    ), notes


@dataclass(frozen=True)
class ImageScores:
    """One recording's images in order of stamp, scored as ``detect`` and a zone would be."""

    recording: Recording
    stamp_ns: Ints
    score: Floats
    latency_ns: Ints

    @classmethod
    def of(cls, recording: Recording, images: Sequence[ScoredImage], zone: Zone) -> ImageScores:
        ordered = sorted(by_stamp(recording, images).items())
        scene = Scene(zone)
        return cls(
            recording,
            np.array([stamp_ns for stamp_ns, _ in ordered], np.int64),
            np.array([_score(image, scene) for _, image in ordered], float),
            np.array([image.latency_ns for _, image in ordered], np.int64),
        )

    def write_labels(self, sha256: str, clear_below: float, hazard_from: float) -> Path:
        """An infinite ``hazard_from`` labels no hazard."""
        label = np.full(len(self.score), Label.UNLABELLED, np.int8)
        label[self.score < clear_below] = Label.CLEAR
        label[self.score >= hazard_from] = Label.HAZARD
        return write_model_labels(self.recording, sha256, self.stamp_ns, label)


def write_table(path: Path, recordings: Iterable[ImageScores]) -> list[str]:
    """Write a score table, and return what the user must be told about it."""
    rows: list[Sequence[object]] = [("recording", "time", "score", "label", "latency_ms")]
    withheld = 0
    for each in recordings:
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
