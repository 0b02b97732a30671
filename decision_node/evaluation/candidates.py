"""The candidates with their data, read and checked before any of them is tuned.

A comparison is refused where it would be unfair: on other frames, with a holdout that leaks, or
with doubtful labels.

A leak is the same file, rollout or recording name, or a shared run of varied scores. Shuffled rows
of a table with no recordings escape that check.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import date
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Model
from decision_node.core.units import NS_PER_S
from decision_node.data.extraction import readings_of
from decision_node.data.scene_run import same_scene
from decision_node.errors import InputError
from decision_node.evaluation.samples import Sample, SampleReader, as_keys, errors_in
from decision_node.evaluation.specification import (
    OF_STOPS,
    Candidate,
    Metric,
    Specification,
    TieWinner,
)
from decision_node.evaluation.speed import Speed, find_speed
from decision_node.files import sha256_of
from decision_node.labels.attach import agreement, label_files
from decision_node.labels.votes import Agreement
from decision_node.messages.definitions import definition_files
from decision_node.models.model_file import load_model
from decision_node.recording import Floats, Frames, Recording
from decision_node.stats.timeline import Timeline
from decision_node.tables.scores import is_table

_RUN = 24
"""This many changes of score in a row, half of them to distinct values, do not repeat by chance."""
_RUNS_CHECKED = 1000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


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
    with errors_in(str(spec.path)):
        reader.read_columns()
    for candidate in candidates:
        with errors_in(f"{spec.path}: candidates.{candidate.name}"):
            entries[candidate.name] = _enter(spec, candidate, reader)
    agreement = None
    if entries:
        with errors_in(str(spec.path)):
            first = next(iter(entries.values()))
            entries = {name: _aligned(entry, first) for name, entry in entries.items()}
            distinct = {(e.candidate.test, e.candidate.holdout): e for e in entries.values()}
            for entry in distinct.values():
                if entry.holdout:
                    _check_no_overlap(entry.test, entry.holdout)
            agreement = _labellers_agreement(first.test, spec.data.min_kappa)
    samples = (each for entry in entries.values() for each in (entry.test, entry.holdout) if each)
    notes = [as_keys(note) for sample in samples for note in sample.dataset.notes]
    if spec.review_by < date.today():
        notes.append(f"the specification's review was due by {spec.review_by}")
    hashes = _hashes(spec, list(entries.values()))
    return CandidateSet(spec, entries, agreement, hashes, tuple(dict.fromkeys(notes)))


def _enter(spec: Specification, candidate: Candidate, reader: SampleReader) -> CandidateData:
    test, holdout = reader.read(candidate, candidate.test), None
    spec.for_policy(test.dataset.policy)
    _check_bars(spec, test)
    if test.study.folds.count < 2:
        raise InputError("the test data cannot be split without cutting an event; add more")
    if candidate.holdout:
        with errors_in("in the holdout"):
            holdout = reader.read(candidate, candidate.holdout)
            _check_bars(spec, holdout)
            ours, theirs = holdout.dataset.policy, test.dataset.policy
            if readings_of(ours) != readings_of(theirs) or not same_scene(ours, theirs):
                raise InputError("its sources are not the test data's; give both one data.policy")
    speed = find_speed(candidate, test.dataset, spec.data.hardware)
    _check_speed(spec, speed)
    return CandidateData(candidate, test, holdout, speed)


def _check_bars(spec: Specification, sample: Sample) -> None:
    timed = sample.study.timeline.arrival_ns is not None
    asked = {spec.rule.rank_by: "rule.rank_by"} | {bar.metric: bar.key for bar in spec.bars}
    for metric, key in asked.items():
        lack = None
        if metric in OF_STOPS and not timed:
            lack = "the table has no times; name its time_column"
        elif metric is Metric.VALID_SHARE and is_table(sample.dataset.recordings[0].path):
            lack = "a table holds no invalid messages; use the recordings"
        elif metric is Metric.CERTIFIED_EVENT_RECALL and not sample.study.events.counted.any():
            lack = "no event has a labelled start; label the clear time just before each"
            lack = lack if timed else "the table has no times, and so no events; name a time_column"
            if timed and any(each.curated for each in sample.dataset.recordings):
                lack = (
                    "a curated set is no fair sample; if this is one, import with --sampling full"
                )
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
    _check_same_frames(name, entry.test, other, first.test)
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


def _check_same_frames(name: str, ours: Sample, other: str, theirs: Sample) -> None:
    a, b = ours.study.timeline, theirs.study.timeline
    problem = None
    if len(a.recordings) != len(b.recordings):
        problem = f"{name} has {len(a.recordings):,} recordings and {other} {len(b.recordings):,}"
    for one, two in zip(a.recordings, b.recordings, strict=False):
        if not problem and (found := _difference(one.frames[a.source], two.frames[b.source])):
            problem = f"in {one.name}, {found}"
    if not problem and len(ours.study.events) != len(theirs.study.events):
        problem = "their labels hold different events"
    if problem:
        raise InputError(
            f"{name} and {other} were scored on different frames: {problem}; run every candidate "
            "on the same frames, with the same labels"
        )


def _check_no_overlap(test: Sample, holdout: Sample) -> None:
    """It compares names, hashes and runs of scores, and computes no figure on the holdout."""
    a, b = test.study.timeline, holdout.study.timeline
    known = {mark: recording for recording in a.recordings for mark in _marks(recording)}
    same = ((known[m], each) for each in b.recordings for m in _marks(each) if m in known)
    if pair := next(same, None) or _shared_run(a, b):
        ours, theirs = (f"{each.name} ({each.path})" for each in pair)
        raise InputError(
            f"the test data and the holdout overlap: {ours} is also in the holdout, as {theirs}; "
            "keep each recording, whole, in only one of them"
        )


def _labellers_agreement(sample: Sample, min_kappa: float | None) -> Agreement | None:
    """That of the two labellers who agree least; None if no two labelled the same time."""
    pairs = agreement(sample.dataset.recordings, sample.options)
    defined = {pair: found for pair, found in pairs.items() if not np.isnan(found.kappa)}
    if not defined:
        if min_kappa is not None:
            raise InputError(
                "data.min_kappa has no data to judge it: no two people labelled the same hazards; "
                "have a second person label some of the data in decision-node review"
            )
        return None
    (one, two), least = min(defined.items(), key=lambda item: item[1].kappa)
    if min_kappa is not None and least.kappa < min_kappa:
        raise InputError(
            f"labels by {one} and {two} have {least}, {min_kappa - least.kappa:.2g} under "
            "data.min_kappa; agree on what a hazard is, then label again"
        )
    return least


def _difference(a: Frames, b: Frames) -> str | None:
    if len(a.score) != len(b.score):
        return f"they have {len(a.score):,} and {len(b.score):,} frames"
    readable = ~np.isnan(a.score + b.score)  # An unreadable message has lost its stamp.
    if a.stamp_ns is None or b.stamp_ns is None:
        if a.stamp_ns is not b.stamp_ns:
            return "only one has times"
    elif len(at := np.flatnonzero(readable & (a.stamp_ns != b.stamp_ns))):
        one, two = a.stamp_ns[at[0]] / NS_PER_S, b.stamp_ns[at[0]] / NS_PER_S
        return f"frame {at[0] + 1:,} is stamped {one:.9g} s and {two:.9g} s"
    if len(at := np.flatnonzero(readable & (a.label != b.label))):
        return f"frame {at[0] + 1:,} has different labels"
    return None


def _marks(recording: Recording) -> Sequence[str]:
    """What a recording shares only with itself. A table's group names one; a file's name not."""
    marks = [recording.digest]
    if recording.rollout:
        marks.append(recording.rollout.id)
    if is_table(recording.path) and recording.name != recording.path.stem:
        marks.append(recording.name)
    return marks


def _shared_run(a: Timeline, b: Timeline) -> tuple[Recording, Recording] | None:
    """Two recordings with the same run of scores, whatever their names, times and formats."""
    (frame_a, score_a), (frame_b, score_b) = _changes(a), _changes(b)
    _, in_a, in_b = np.intersect1d(_run_hashes(score_a), _run_hashes(score_b), return_indices=True)
    for i, j in zip(in_a[:_RUNS_CHECKED], in_b[:_RUNS_CHECKED], strict=True):
        run = score_a[i : i + _RUN]
        if np.array_equal(run, score_b[j : j + _RUN]) and len(set(run)) >= _RUN // 2:
            ours, theirs = int(a.recording_of(frame_a[i])), int(b.recording_of(frame_b[j]))
            return a.recordings[ours], b.recordings[theirs]
    return None


def _changes(timeline: Timeline) -> tuple[NDArray[np.intp], Floats]:
    score = timeline.column("score")
    frame = np.flatnonzero(np.diff(score, prepend=-1))
    return frame, score[frame]


def _run_hashes(score: Floats) -> NDArray[np.uint64]:
    bits = score.view(np.uint64)
    bits = bits ^ (bits >> np.uint64(32))
    hashes = np.zeros(max(len(bits) - _RUN + 1, 0), np.uint64)
    for offset in range(_RUN):
        hashes *= _MIXER
        hashes += bits[offset : offset + len(hashes)]
    return hashes
