"""Judging recordings: the pictures that ``review`` would show, to rows in the label file."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from decision_node.core.policy import Opinion, Policy
from decision_node.errors import InputError
from decision_node.judge.asking import Asker
from decision_node.judge.chat import NoAnswer, request_body
from decision_node.judge.moments import moments_ns, stretches
from decision_node.judge.prompt import prompt_for, with_outlines
from decision_node.labels.judge_rows import has_judge_rows, write_judge_rows
from decision_node.labels.label_file import label_path
from decision_node.recording import Dataset, Ints, Label, Recording
from decision_node.replay.frames import replay_stops, with_verdicts
from decision_node.review.camera import (
    LONGEST_SIDE_PX,
    Camera,
    Picture,
    PictureReader,
    may_show_detections,
)

_Question = tuple[tuple[str, int], bytes | NoAnswer]
"""A picture's topic and time, with its request or the reason why there is none."""


@dataclass(frozen=True)
class Plan:
    """What will be asked of one recording."""

    recording: Recording
    moments_ns: Ints
    topics: tuple[str, ...]
    can_clear: bool
    """False where a camera seems to be missing."""

    @property
    def looks(self) -> int:
        """The pictures, at most: some moments have none, or share one."""
        return len(self.moments_ns) * len(self.topics)


def plan_recordings(
    dataset: Dataset,
    pictures: PictureReader,
    image_topics: Sequence[str],
    every_ns: int,
    replayed: bool,
    notes: list[str],
) -> list[Plan]:
    """Those that have pictures. Unless ``replayed``, a rollout's stops are its own."""
    plans, remarks = [], dict[str, list[str]]()
    for recording in dataset.recordings:
        cameras = pictures.footage(recording).cameras
        if not image_topics:  # Boxes and scores would lead the model as they lead a person.
            cameras = [each for each in cameras if not may_show_detections(each.topic)]
        if remark := _camera_problem(cameras, image_topics, dataset.policy):
            remarks.setdefault(remark, []).append(recording.name)
        if not cameras:
            continue
        if not os.access(folder := label_path(recording).parent, os.W_OK):
            raise InputError(f"cannot write labels in {folder}; copy the recordings elsewhere")
        if recording.rollout and not replayed:
            stops = recording.rollout.stops
        else:
            stops = replay_stops(with_verdicts(recording, dataset.policy, notes), dataset.policy)
        topics = tuple(each.topic for each in cameras)
        plans.append(Plan(recording, moments_ns(recording, stops, every_ns), topics, not remark))
    if not plans:
        raise InputError(
            "DATA has no camera pictures to judge, or only ones named like a detector's drawings; "
            "record an Image or CompressedImage topic, or name one with --image-topic"
        )
    for remark, (first, *others) in remarks.items():
        notes.append(f"{first}{f' and {len(others):,} more' if others else ''}: {remark}")
    return plans


def _camera_problem(cameras: Sequence[Camera], given: Sequence[str], policy: Policy) -> str | None:
    if not cameras:
        return "no pictures to judge"
    if absent := sorted(set(given) - {each.topic for each in cameras}):
        return f"no pictures on {absent[0]}, so no time is labelled clear"
    if not given and sum(bool(each.sources) for each in cameras) < len(policy.sources):
        return (
            "not every source has a camera of its own, so no time is labelled clear; if these "
            "cameras show every zone, name them with --image-topic"
        )
    return None


@dataclass(frozen=True)
class Judge:
    model: str
    definition: str
    policy: Policy
    pictures: PictureReader
    asker: Asker

    def label(self, plan: Plan, advance: Callable[[], None]) -> Path | None:
        """The label file, unless nothing was written. ``advance`` is called for every look."""
        recording = plan.recording
        answers: dict[str, dict[int, Opinion]] = {topic: {} for topic in plan.topics}
        for (topic, time_ns), opinion in self.asker.answers(self._questions(plan, advance)):
            answers[topic][time_ns] = opinion
        if self.asker.gave_up and has_judge_rows(recording, self.model):
            return None
        found = stretches(list(answers.values()), recording.duration_ns or 0)
        kept = [each for each in found if plan.can_clear or each[2] is not Label.CLEAR]
        path = write_judge_rows(recording, self.model, kept)
        return path if kept else None

    def _questions(self, plan: Plan, advance: Callable[[], None]) -> Iterator[_Question]:
        footage, seen = self.pictures.footage(plan.recording), set()
        cameras = [each for each in footage.cameras if each.topic in plan.topics]
        for time_ns in plan.moments_ns.tolist():
            for camera in cameras:
                picture = footage.nearest(camera, time_ns, LONGEST_SIDE_PX)
                if picture and (key := (camera.topic, picture.time_ns)) not in seen:
                    seen.add(key)
                    yield key, self._request(plan.recording, camera, picture)
                advance()

    def _request(self, recording: Recording, camera: Camera, picture: Picture) -> bytes | NoAnswer:
        if picture.problem:
            return NoAnswer(picture.problem)
        readings = [self.policy.sources[name].reading for name in camera.sources]
        try:
            jpeg = with_outlines(picture.jpeg, [each.zone for each in readings], picture.size_px)
        except OSError as error:
            return NoAnswer(f"a picture on {camera.topic} is damaged: {error}")
        prompt = prompt_for(self.definition, recording, readings, self.policy.robot, picture)
        return request_body(self.model, prompt, jpeg)
