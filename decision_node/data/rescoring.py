"""A dataset's bags once more, one at a time: scored by other zones and tracking, or for a look at
their detections. Those take 30 times the memory of the frames, so a dataset does not keep them.
"""

from __future__ import annotations

from collections.abc import Generator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import Any, cast

import numpy as np

from decision_node.core.policy import Policy, Source
from decision_node.data.cache import Cache, Room
from decision_node.data.extraction import Extraction
from decision_node.data.request import Request
from decision_node.data.workers import extract_each
from decision_node.errors import InputError
from decision_node.recording import Dataset, Recording

_SCORED = ("score", "stop_score", "rechecks", "fault")
"""What a zone or tracking changes in frames that no verifier is asked about."""

_Scores = tuple[dict[str, Any], tuple[dict[str, dict[str, Any]], ...]]
"""When each source's frames arrived, and those columns of each source under each policy."""


def rescored(dataset: Dataset, policies: Sequence[Policy]) -> list[tuple[Recording, ...]]:
    """The recordings under each policy, which differs from the dataset's in zones and tracking.

    Tracking is slow, so neighbours in the list that track alike share one run, and all is cached.
    """
    found: list[list[Recording]] = [[] for _ in policies]
    for recording, (arrivals_ns, scores) in zip(
        dataset.recordings, _scores(dataset, policies), strict=True
    ):
        _check_same_frames(recording, arrivals_ns)
        for own, columns in zip(found, scores, strict=True):
            frames = {
                name: replace(recording.frames[name], remembered=None, **columns[name])
                for name in columns
            }
            own.append(replace(recording, frames=frames))
    return [tuple(each) for each in found]


def with_detections(
    dataset: Dataset, recordings: Sequence[Recording]
) -> Generator[Recording, None, None]:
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


def _scores(dataset: Dataset, policies: Sequence[Policy]) -> list[_Scores]:
    options, recordings = dataset.options, dataset.recordings
    assert options
    cache = Cache.open(Request.of(dataset.policy, options)) if options.cache else None
    scored_by = [(each.robot, _unthresholded(each)) for each in policies]
    keys = [cache.key_of_scores(each, scored_by) if cache else "" for each in recordings]
    scores, room = [cache and cache.get(key) for key in keys], Room()
    missing = [index for index, each in enumerate(scores) if each is None]
    paths, task = [recordings[index].path for index in missing], partial(_scores_under, policies)
    with closing(extract_each(paths, options, dataset.policy, task)) as results:
        for index, (again, found) in zip(missing, results, strict=True):
            if isinstance(again, InputError):
                raise again
            if again.recording.digest != recordings[index].digest:
                raise InputError(
                    f"{recordings[index].path} changed while it was searched; leave it out until "
                    "it is finished"
                )
            scores[index] = found
            if cache:
                cache.put(keys[index], found, room)
    return cast("list[_Scores]", scores)


def _unthresholded(policy: Policy) -> dict[str, Source]:
    return {n: replace(s, threshold=1.0, calibration=None) for n, s in policy.sources.items()}


def _scores_under(policies: Sequence[Policy], found: Extraction) -> _Scores:
    scores = []
    for _, group in groupby(policies, lambda each: [s.tracking for s in each.sources.values()]):
        alike, runs = list(group), {}
        if any(map(found.needs_scene_run, alike)):
            run = runs[0] = found.run_scene(alike[0], alike[1:])
            runs |= {n: replace(run, frames=own) for n, own in enumerate(run.others or (), 1)}
        for index, policy in enumerate(alike):
            frames = found.scored(policy, runs.get(index)).recording.frames
            scores.append({n: {key: getattr(frames[n], key) for key in _SCORED} for n in frames})
    return {n: each.arrival_ns for n, each in frames.items()}, tuple(scores)


def _check_same_frames(first: Recording, arrivals_ns: Mapping[str, Any]) -> None:
    for name, arrival_ns in arrivals_ns.items():
        if not np.array_equal(np.asarray(first.frames[name].arrival_ns), arrival_ns):
            raise InputError(
                f"{first.path}: the messages of {name} give other frames than its journal; "
                "give --policy FILE, so that every zone and tracking is judged on the same ones"
            )
