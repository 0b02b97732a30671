"""A dataset's bags once more, one at a time: scored by other zones and tracking, or for a look at
their detections. Those take 30 times the memory of the frames, so a dataset does not keep them.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any

import numpy as np

from decision_node.core.policy import Policy
from decision_node.data.extraction import Extraction
from decision_node.data.workers import extract_each
from decision_node.errors import InputError
from decision_node.recording import Dataset, Recording

_SCORED = ("score", "stop_score", "rechecks", "fault")
"""What a zone or tracking changes in frames that no verifier is asked about."""

_Scores = Mapping[str, Mapping[str, Any]]


def rescored(dataset: Dataset, policies: Sequence[Policy]) -> list[tuple[Recording, ...]]:
    """The recordings under each policy, which differs from the dataset's in zones and tracking.

    Tracking is slow, and neighbours in the list that track alike share one run of it.
    """
    assert dataset.options
    found: list[list[Recording]] = [[] for _ in policies]
    paths, task = [each.path for each in dataset.recordings], partial(_scores_under, policies)
    with closing(extract_each(paths, dataset.options, dataset.policy, task)) as results:
        for recording, (again, scores) in zip(dataset.recordings, results, strict=True):
            if isinstance(again, InputError):
                raise again
            _check_same(recording, again.recording)
            for own, columns in zip(found, scores or (), strict=True):
                frames = {
                    name: replace(recording.frames[name], remembered=None, **columns[name])
                    for name in columns
                }
                own.append(replace(recording, frames=frames))
    return [tuple(each) for each in found]


def with_detections(dataset: Dataset, recordings: Sequence[Recording]) -> Iterator[Recording]:
    """Some of the dataset's recordings. A table has none, nor has a bag that has since gone."""
    options = dataset.options
    if options is None or options.keep_detections:
        yield from recordings
        return
    paths, given = [each.path for each in recordings], dataset.policy if options.policy else None
    with closing(extract_each(paths, options, given)) as results:
        for recording, (again, _) in zip(recordings, results, strict=True):
            detections = {} if isinstance(again, InputError) else again.recording.detections
            yield replace(recording, detections=detections)


def _scores_under(policies: Sequence[Policy], found: Extraction) -> list[_Scores]:
    scores: list[_Scores] = []
    for _, group in groupby(policies, lambda each: [s.tracking for s in each.sources.values()]):
        alike, runs = list(group), {}
        if any(map(found.needs_scene_run, alike)):
            run = runs[0] = found.run_scene(alike[0], alike[1:])
            runs |= {n: replace(run, frames=own) for n, own in enumerate(run.others or (), 1)}
        for index, policy in enumerate(alike):
            frames = found.scored(policy, runs.get(index)).recording.frames
            scores.append({n: {key: getattr(frames[n], key) for key in _SCORED} for n in frames})
    return scores


def _check_same(first: Recording, again: Recording) -> None:
    if first.digest != again.digest:
        raise InputError(
            f"{first.path} changed while it was searched; leave it out until it is finished"
        )
    for name, frames in again.frames.items():
        own = first.frames[name].arrival_ns
        assert own is not None and frames.arrival_ns is not None
        if not np.array_equal(own, frames.arrival_ns):
            raise InputError(
                f"{first.path}: the messages of {name} give other frames than its journal; "
                "give --policy FILE, so that every zone and tracking is judged on the same ones"
            )
