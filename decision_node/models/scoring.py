"""Running a model over recordings' images, once."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from decision_node.core.policy import Model, Reading
from decision_node.core.units import NS_PER_MS
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import open_bag
from decision_node.errors import InputError, suggest
from decision_node.messages.reader import InvalidMessage, without_zone
from decision_node.models.crops import WHOLE, Crops, crops_of, require_boxes
from decision_node.models.images import ImageReader, Rgb
from decision_node.models.model_file import checked_sha256
from decision_node.models.score_cache import UNCHECKED, ScoredImage, ScoreFile
from decision_node.models.session import Session
from decision_node.models.yolo import WrongOutputs
from decision_node.recording import Dataset, Recording
from decision_node.scene.scene import Scene
from decision_node.tables.scores import is_table

Progress = Callable[[int, int], None]
"""Told how far into the recording scoring is, and how long that is, in nanoseconds."""


class Summary(NamedTuple):
    images: int
    newly_scored: int
    failed: int
    p50_ms: float
    p95_ms: float


class Scorer:
    """One source's model. It is loaded only when an image is not in the cache."""

    def __init__(self, reading: Reading, model: Model, msg_path: Sequence[Path] = ()) -> None:
        self.reading = reading
        self.sha256 = checked_sha256(model)
        self.model = replace(model, sha256=self.sha256)
        self.newly_scored = 0
        self.used_unchecked = False
        self._msg_path = msg_path

    def images_of(
        self, recording: Recording, progress: Progress | None = None, afresh: bool = False
    ) -> list[ScoredImage]:
        file = ScoreFile.of(recording, self.reading, self.model)
        file.fill(lambda done: self._score_from(recording, done, progress), afresh)
        stored = file.stored()
        images = stored.images
        self.used_unchecked |= stored.unchecked
        if images and all(image.failure for image in images):
            file.path.unlink()  # Tuning must not take this for a scored recording.
            raise InputError(f"{recording.path}: no image can be scored: {images[0].failure}")
        return images

    @cached_property
    def _session(self) -> Session:
        return Session(self.model)

    def _score_from(
        self, recording: Recording, done: int, progress: Progress | None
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
                    score, objects = self._look(session, reader.rgb(data), crops.get(stamp_ns))
                    latency_ns = time.perf_counter_ns() - started_ns
                    image = ScoredImage(log_ns, stamp_ns, score, latency_ns, objects)
                except WrongOutputs:
                    raise  # It may show only when someone is seen, which would leave only zeros.
                except (InputError, InvalidMessage) as error:
                    image = ScoredImage(log_ns, failure=str(error))
                self.newly_scored += 1
                yield image
                if progress:
                    progress(log_ns - first_ns, last_ns - first_ns)

    def _look(
        self, session: Session, image: Rgb, crops: Crops | None
    ) -> tuple[float, list[list[float]] | None]:
        if self.model.crop:
            return session.score(image, crops or WHOLE), None
        found = session.look(image)
        return found.score, found.distinct().rows()

    def _crops(self, recording: Recording) -> dict[int, Crops]:
        """By stamp, from the first valid frame that has it."""
        if (found := recording.detections.get(without_zone(self.reading))) is None:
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
) -> tuple[Summary, list[str]]:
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
    if not scorer.model.crop and (zone.x_m or zone.y_m or zone.z_m):
        notes.append("an image has no metres, so these scores also count objects outside the zone")
    count = sum(map(len, scored))
    p50_ms, p95_ms = (np.percentile(latencies_ns, (50, 95)) / NS_PER_MS).tolist()
    return Summary(count, scorer.newly_scored, count - len(latencies_ns), p50_ms, p95_ms), notes
