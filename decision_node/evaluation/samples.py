"""The test data or the holdout as each candidate sees it, with its strata and its weights."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Policy
from decision_node.data.dataset import load_dataset
from decision_node.data.rescoring import rescored
from decision_node.errors import InputError, suggest
from decision_node.evaluation.specification import Candidate, DataSection, Specification
from decision_node.models.score_cache import with_verifier_scores
from decision_node.recording import DataOptions, Dataset, Flags, Floats, Label, Recording
from decision_node.stats.timeline import Timeline
from decision_node.tables.scores import MissingScore, is_table, source_name
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.settings import Settings
from decision_node.tuning.study import Folds, Study

_KEYS = {field.name for kind in (DataOptions, Requirements) for field in fields(kind)}
LABEL_TAG = "label"
"""In a production mix, the shares of hazard and clear frames."""
MAX_STRATA = 200

_RAKING_ROUNDS = 200
_MIX_TOLERANCE = 1e-3


@dataclass(frozen=True)
class Stratum:
    name: str
    recordings: Flags
    events: int


@dataclass(frozen=True)
class Sample:
    """Some data under one candidate's starting policy."""

    dataset: Dataset
    options: DataOptions
    study: Study
    strata: tuple[Stratum, ...]
    mix: Floats | None
    """The ``_mix_weights``, if the specification has a production mix."""

    def on(self, folds: Folds) -> Sample:
        return replace(self, study=replace(self.study, folds=folds))

    def under(self, policy: Policy) -> Sample:
        """With the scores of the zones and the tracking that a search chose."""
        chosen = Settings.of(policy)
        if chosen.scenes == Settings.of(self.dataset.policy).scenes:
            return self
        (recordings,) = rescored(self.dataset, [chosen.applied_to(self.dataset.policy)])
        return replace(self, study=self.study.scored_as(recordings))


class SampleReader:
    """Reads the same files in the same way only once, and a table's plain columns together."""

    def __init__(self, spec: Specification, candidates: Sequence[Candidate]) -> None:
        self._spec, self._candidates = spec, candidates
        self._datasets: dict[tuple[tuple[Path, ...], DataOptions], Dataset] = {}
        self._table_studies: dict[tuple[tuple[Path, ...], DataOptions], Study] = {}

    def read_columns(self) -> None:
        """Ahead of the candidates, so that one column's fault is not blamed on another."""
        for candidate in filter(_is_plain_column, self._candidates):
            for paths in filter(None, (candidate.test, candidate.holdout)):
                try:
                    _check_same_times(self._load(paths, self._options(candidate, paths)))
                except MissingScore as error:
                    problem = f"candidates are scored on different frames: {error}"
                    raise InputError(problem) from error

    def read(self, candidate: Candidate, paths: tuple[Path, ...]) -> Sample:
        spec, options = self._spec, self._options(candidate, paths)
        key = (paths, options)
        dataset = _as_seen_by(candidate, self._load(*key))
        source = next(iter(dataset.policy.sources))
        if shared := self._table_studies.get(key):
            timeline = replace(shared.timeline, recordings=dataset.recordings, source=source)
            study = replace(shared, timeline=timeline)
        else:
            study = Study.of(dataset, spec.tuning)
            if is_table(paths[0]) and _is_plain_column(candidate):  # They share times and labels.
                self._table_studies[key] = study
        mix = _mix_weights(spec.data, study.timeline) if spec.data.production_mix else None
        return Sample(dataset, options, study, _find_strata(spec, study), mix)

    def _load(self, paths: tuple[Path, ...], options: DataOptions) -> Dataset:
        if (paths, options) not in self._datasets:
            self._datasets[paths, options] = load_dataset(paths, options)
        return self._datasets[paths, options]

    def _options(self, candidate: Candidate, paths: tuple[Path, ...]) -> DataOptions:
        data, columns = self._spec.data, [candidate.score_column]
        if _is_plain_column(candidate):
            columns = [
                other.score_column
                for other in self._candidates
                if _is_plain_column(other) and paths in (other.test, other.holdout)
            ]
        return DataOptions(
            policy=candidate.policy,
            score_column=tuple(dict.fromkeys(filter(None, columns))),
            verifier_column=candidate.verifier_column,
            score_ms=candidate.latency_column,
            verifier_ms=candidate.verifier_latency_column,
            labels=data.labels if paths == candidate.test else data.holdout_labels,
            label_topic=data.label_topic,
            label_column=data.label_column,
            group_column=data.group_column,
            time_column=data.time_column,
            tag_columns=_tags_to_read(self._spec),
            msg_path=data.msg_path,
            hold_s=self._spec.hold_s,
            keep_detections=False,
        )


class _VerbatimError(InputError):
    """Its options are those of a command to copy, so they are not to become keys."""


def as_keys(message: str) -> str:
    """A message about ``calibrate``'s options, in terms of a specification's keys."""

    def key(option: re.Match[str]) -> str:
        name = option[1].replace("-", "_")
        return name if name in _KEYS else option[0]

    return re.sub(r"(?<![\w/])--([a-z-]+)", key, message)


@contextmanager
def errors_in(where: str) -> Iterator[None]:
    """Say which part of a specification led to an error."""
    try:
        yield
    except _VerbatimError as error:
        raise _VerbatimError(f"{where}: {error}") from error
    except InputError as error:
        raise InputError(f"{where}: {as_keys(str(error))}") from error


def _check_same_times(dataset: Dataset) -> None:
    """In PlotJuggler's export an empty score is no error, but the columns' frames then differ."""
    for recording in dataset.recordings:
        (first, ours), *others = recording.frames.items()
        for name, theirs in others:
            if not np.array_equal(np.asarray(ours.stamp_ns), np.asarray(theirs.stamp_ns)):
                raise MissingScore(
                    f"in {recording.path}, {first} and {name} have scores at different times; "
                    "run every candidate on the same frames"
                )


def _is_plain_column(candidate: Candidate) -> bool:
    extras = candidate.policy, candidate.verifier_column, candidate.latency_column
    return bool(candidate.score_column and not any(extras))


def _as_seen_by(candidate: Candidate, dataset: Dataset) -> Dataset:
    policy, name = dataset.policy, candidate.source
    if _is_plain_column(candidate):
        name = source_name(str(candidate.score_column))
    if name:
        if name not in policy.sources:
            raise InputError(f"the policy has no source {name!r}; {suggest(name, policy.sources)}")
        policy = replace(policy, sources={name: policy.sources[name]})
        recordings = tuple(replace(r, frames={name: r.frames[name]}) for r in dataset.recordings)
        dataset = replace(dataset, recordings=recordings, policy=policy)
    if candidate.max_escalation:
        try:
            return with_verifier_scores(dataset)
        except InputError as error:
            raise _VerbatimError(str(error)) from error
    if not name and any(source.band for source in policy.sources.values()):
        raise InputError(
            "its policy has a band; add max_escalation, the largest share of frames for the "
            "verifier, or name a source to judge that alone"
        )
    return dataset


def _tags_to_read(spec: Specification) -> tuple[str, ...]:
    """Those that the data itself must bring."""
    used = dict.fromkeys([*spec.strata, *spec.data.production_mix])
    return tuple(tag for tag in used if tag not in (LABEL_TAG, *spec.data.tags))


def _find_strata(spec: Specification, study: Study) -> tuple[Stratum, ...]:
    """One for each value of each tag. Refuses one with too few events to be judged."""
    events, strata = study.events, []
    for tag in spec.strata:
        values = _values(study.timeline.recordings, tag, spec.data)
        if len(kinds := np.unique(values)) > MAX_STRATA:
            raise InputError(f"strata.by: {tag} has over {MAX_STRATA} values; use a coarser tag")
        for value in kinds:
            members = values == value
            count = int((events.counted & members[events.recording]).sum())
            if count < spec.min_events:
                timed = study.timeline.arrival_ns is not None or len(events)
                raise InputError(
                    f"the stratum {tag}={value} has {count} events and strata.min_events is "
                    f"{spec.min_events}; "
                    + ("add data there" if timed else "name a time_column, as rows are no events")
                )
            strata.append(Stratum(f"{tag}={value}", members, count))
    return tuple(strata)


def _mix_weights(data: DataSection, timeline: Timeline) -> Floats:
    """Shape (recordings, 2): a factor for each recording's clear and hazard frames.

    Raking (Deming and Stephan, 1940) scales one tag after another until all have their shares.
    """
    found = np.column_stack(
        [
            per_recording(timeline, (timeline.label == label) * frame_weights(timeline))
            for label in (Label.CLEAR, Label.HAZARD)
        ]
    )
    margins = [
        _margin(tag, shares, found, timeline, data) for tag, shares in data.production_mix.items()
    ]
    factor = np.ones_like(found)
    for _ in range(_RAKING_ROUNDS):
        moved = 0.0
        for group, wanted in margins:
            step = wanted / np.bincount(group.ravel(), (factor * found).ravel())
            factor *= step[group]
            moved = max(moved, np.abs(step - 1).max())
        if moved < _MIX_TOLERANCE**3:
            break
    if moved > _MIX_TOLERANCE:
        raise InputError(
            "data.production_mix: no weights give every tag its shares, because the tags go "
            "together in this data; keep one of them"
        )
    return factor


def per_recording(timeline: Timeline, values: Floats) -> Floats:
    filled = np.diff(timeline.bounds) > 0
    sums = np.zeros(len(filled))
    sums[filled] = np.add.reduceat(values, timeline.bounds[:-1][filled], dtype=float)
    return sums


def frame_weights(timeline: Timeline) -> Floats:
    """One over each frame's chance of being labelled."""
    return np.ones(len(timeline.label)) if timeline.weight is None else timeline.weight


def _margin(
    tag: str, shares: Mapping[str, float], found: Floats, timeline: Timeline, data: DataSection
) -> tuple[NDArray[np.intp], Floats]:
    """The group of each cell of ``found``, and the weight that each group should have."""
    if tag == LABEL_TAG:
        values = np.array([["clear", "hazard"]])
    else:
        values = _values(timeline.recordings, tag, data)[:, None]
    values = np.broadcast_to(values, found.shape)
    present, where = set(values[found > 0].tolist()), f"data.production_mix.{tag}"
    for value in sorted(set(shares) - present):
        raise InputError(f"{where}: no labelled frame has {value!r}; {suggest(value, present)}")
    for value in sorted(present - set(shares)):
        raise InputError(f"{where}: the data also has {value!r}; give it a share")
    group = np.zeros(found.shape, np.intp)
    for index, value in enumerate(shares):
        group[values == value] = index
    wanted = np.array(list(shares.values()))
    return group, wanted / wanted.sum() * found.sum()


def _values(recordings: Sequence[Recording], tag: str, data: DataSection) -> NDArray[np.str_]:
    return np.array([_value(recording, tag, data) for recording in recordings])


def _value(recording: Recording, tag: str, data: DataSection) -> str:
    given = [
        value
        for value, patterns in data.tags.get(tag, {}).items()
        if any(recording.name == each or fnmatchcase(recording.name, each) for each in patterns)
    ]
    if len(given) > 1:
        raise InputError(f"data.tags.{tag}: {recording.name} is {' and '.join(given)}; keep one")
    if value := (given[0] if given else recording.tags.get(tag)):
        return value
    raise InputError(f"{recording.name} has no tag {tag!r}; give it one under data.tags")
