"""The candidates with their data, read and checked before any of them is tuned."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

from decision_node.core.policy import Model
from decision_node.data.extraction import readings_of
from decision_node.errors import InputError
from decision_node.evaluation.bars import Metric
from decision_node.evaluation.fairness import (
    check_no_overlap,
    check_same_frames,
    labellers_agreement,
)
from decision_node.evaluation.samples import Sample, SampleReader, blaming
from decision_node.evaluation.specification import Candidate, Specification, TieWinner
from decision_node.evaluation.speed import Speed, find_speed
from decision_node.files import sha256_of
from decision_node.labels.attach import label_files
from decision_node.labels.votes import Agreement
from decision_node.messages.definitions import definition_files
from decision_node.models.model_file import load_model
from decision_node.tables.scores import is_table


@dataclass(frozen=True)
class CandidateData:
    candidate: Candidate
    test: Sample
    holdout: Sample | None
    speed: Speed


@dataclass(frozen=True)
class CandidateSet:
    spec: Specification
    entries: Mapping[str, CandidateData]
    """Of the candidates that are not disqualified. The others' data is never read."""
    agreement: Agreement | None
    hashes: Mapping[str, str]
    """Of the specification and of every file that the result depends on."""
    notes: tuple[str, ...]


def prepare(spec: Specification) -> CandidateSet:
    """Refuses, with the reason, a specification that its data cannot answer."""
    candidates = [each for each in spec.candidates if not spec.objections(each)]
    reader, entries = SampleReader(spec, candidates), {}
    with blaming(str(spec.path)):
        reader.read_columns()
    for candidate in candidates:
        with blaming(f"{spec.path}: candidates.{candidate.name}"):
            entries[candidate.name] = _enter(spec, candidate, reader)
    agreement = None
    if entries:
        with blaming(str(spec.path)):
            first = next(iter(entries.values()))
            entries = {name: _aligned(entry, first) for name, entry in entries.items()}
            distinct = {(e.candidate.test, e.candidate.holdout): e for e in entries.values()}
            for entry in distinct.values():
                if entry.holdout:
                    check_no_overlap(entry.test, entry.holdout)
            agreement = labellers_agreement(first.test, spec.data.min_kappa)
    notes = [note for entry in entries.values() for note in entry.test.dataset.notes]
    if spec.review_by < date.today():
        notes.append(f"the specification's review was due by {spec.review_by}")
    hashes = _hashes(spec, list(entries.values()))
    return CandidateSet(spec, entries, agreement, hashes, tuple(dict.fromkeys(notes)))


def _enter(spec: Specification, candidate: Candidate, reader: SampleReader) -> CandidateData:
    test, holdout = reader.read(candidate, candidate.test), None
    _check_bars(spec, test)
    if test.study.folds.count < 2:
        raise InputError("the test data cannot be split without cutting an event; add more")
    if candidate.holdout:
        with blaming("in the holdout"):
            holdout = reader.read(candidate, candidate.holdout)
            _check_bars(spec, holdout)
            if readings_of(holdout.dataset.policy) != readings_of(test.dataset.policy):
                raise InputError("its sources are not the test data's; give both one data.policy")
    speed = find_speed(candidate, test.dataset, spec.data.hardware)
    _check_speed(spec, speed)
    return CandidateData(candidate, test, holdout, speed)


def _check_bars(spec: Specification, sample: Sample) -> None:
    timed = sample.study.timeline.arrival_ns is not None
    asked = {spec.rule.rank_by: "rule.rank_by"} | {bar.metric: bar.key for bar in spec.bars}
    for metric, key in asked.items():
        lack = None
        if metric is Metric.FALSE_STOPS_PER_HOUR and not timed:
            lack = "the table has no times; name its time_column"
        elif metric is Metric.VALID_SHARE and is_table(sample.dataset.recordings[0].path):
            lack = "a table holds no invalid messages; use the recordings"
        elif metric is Metric.CERTIFIED_EVENT_RECALL and not sample.study.events.counted.any():
            lack = "no event has a labelled start; label the clear time just before each"
            lack = lack if timed else "the table has no times, and so no events; name a time_column"
        if lack:
            raise InputError(f"{key} has no data to judge {metric.value} by: {lack}")


def _check_speed(spec: Specification, speed: Speed) -> None:
    asked = {bar.metric: bar.key for bar in spec.budget if bar.metric is not Metric.COST}
    if spec.rule.tie_winner is TieWinner.FASTER:
        asked[Metric.P95_LATENCY_MS] = "rule.tie_winner"
    for metric, key in asked.items():
        if not (figure := speed.of(metric)):
            raise InputError(
                f"{key} has no data to judge it; give the candidate a model or a latency_column "
                f"to measure, or declare its {metric.value}"
            )
        if figure.method and not figure.hardware:
            raise InputError(f"{key} is measured from {figure.method}; name their data.hardware")


def _aligned(entry: CandidateData, first: CandidateData) -> CandidateData:
    """The entry on the first one's folds, provided that it has the same frames."""
    name, other = entry.candidate.name, first.candidate.name
    check_same_frames(name, entry.test, other, first.test)
    return replace(entry, test=entry.test.on(first.test.study.folds))


def _hashes(spec: Specification, entries: Sequence[CandidateData]) -> dict[str, str]:
    digests: dict[Path, str | None] = {spec.path: spec.sha256}
    for entry in entries:
        for sample in filter(None, (entry.test, entry.holdout)):
            for recording in sample.dataset.recordings:
                digests[recording.path] = None if is_table(recording.path) else recording.digest
                digests |= dict.fromkeys(label_files(recording, sample.options))
        digests |= dict.fromkeys(_own_files(entry))
    for folder in spec.data.msg_path:
        digests |= dict.fromkeys(definition_files(folder))
    return {
        os.path.relpath(path, spec.path.parent): digest or sha256_of(path)
        for path, digest in digests.items()
    }


def _own_files(entry: CandidateData) -> Iterator[Path]:
    candidate = entry.candidate
    yield from filter(None, (candidate.policy, candidate.model))
    if candidate.model:
        yield Path(load_model(candidate.model).path)
    for source in entry.test.dataset.policy.sources.values():
        # A policy that states its model's hash needs only the saved scores, not the file.
        if isinstance(source.verifier, Model) and os.path.isfile(source.verifier.path):
            yield Path(source.verifier.path)
