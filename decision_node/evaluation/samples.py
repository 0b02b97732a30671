"""Reading the test data or the holdout, as each candidate sees it."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, fields, replace
from pathlib import Path

from decision_node.data.dataset import load_dataset
from decision_node.errors import InputError, suggest
from decision_node.evaluation.specification import Candidate, Specification
from decision_node.evaluation.strata import Stratum, find_strata, mix_weights, tags_to_read
from decision_node.models.offline import with_verifier_scores
from decision_node.recording import DataOptions, Dataset, Floats
from decision_node.tables.scores import is_table
from decision_node.tables.sources import source_name
from decision_node.tuning.folds import Folds
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study

_KEYS = {field.name for kind in (DataOptions, Requirements) for field in fields(kind)}


@dataclass(frozen=True)
class Sample:
    """Some data under one candidate's starting policy."""

    dataset: Dataset
    options: DataOptions
    study: Study
    strata: tuple[Stratum, ...]
    mix: Floats | None
    """The ``mix_weights``, if the specification has a production mix."""

    def on(self, folds: Folds) -> Sample:
        return replace(self, study=replace(self.study, folds=folds))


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
                    self._load(paths, self._options(candidate, paths))
                except InputError as error:
                    if "write the frame's score" not in str(error):
                        raise
                    raise InputError(
                        f"candidates are scored on different frames: {error}"
                    ) from error

    def read(self, candidate: Candidate, paths: tuple[Path, ...]) -> Sample:
        spec, options = self._spec, self._options(candidate, paths)
        key = (paths, options)
        dataset = _as_seen_by(candidate, self._load(*key))
        source = next(iter(dataset.policy.sources))
        if shared := self._table_studies.get(key):
            timeline = replace(shared.timeline, recordings=dataset.recordings, source=source)
            study = replace(shared, timeline=timeline)
        else:
            study = Study.of(dataset.recordings, source, spec.tuning)
            if is_table(paths[0]):  # Its columns share their times and labels.
                self._table_studies[key] = study
        mix = mix_weights(spec.data, study.timeline) if spec.data.production_mix else None
        return Sample(dataset, options, study, find_strata(spec, study), mix)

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
            tag_columns=tags_to_read(self._spec),
            msg_path=data.msg_path,
            hold_s=self._spec.hold_s,
        )


def as_keys(message: str) -> str:
    """A message about ``calibrate``'s options, in terms of a specification's keys."""

    def key(option: re.Match[str]) -> str:
        name = option[1].replace("-", "_")
        return name if name in _KEYS else option[0]

    return message if "run:" in message else re.sub(r"(?<![\w/])--([a-z-]+)", key, message)


@contextmanager
def blaming(where: str) -> Iterator[None]:
    """Say which part of a specification led to an error."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{where}: {as_keys(str(error))}") from error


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
        return with_verifier_scores(dataset)
    if not name and any(source.band for source in policy.sources.values()):
        raise InputError(
            "its policy has a band; add max_escalation, the largest share of frames for the "
            "verifier, or name a source to judge that alone"
        )
    return dataset
