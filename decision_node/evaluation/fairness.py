"""What would make a comparison unfair: other frames, a leaking holdout, or doubtful labels."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.evaluation.samples import Sample
from decision_node.labels.attach import agreement
from decision_node.labels.votes import Agreement
from decision_node.recording import Floats, Frames, Recording
from decision_node.stats.timeline import Timeline
from decision_node.tables.scores import is_table

_RUN = 24
"""This many changes of score in a row, half of them to distinct values, do not repeat by chance."""
_RUNS_CHECKED = 1000
_MIXER = np.uint64(0x9E3779B97F4A7C15)


def check_same_frames(name: str, ours: Sample, other: str, theirs: Sample) -> None:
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


def check_no_overlap(test: Sample, holdout: Sample) -> None:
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


def labellers_agreement(sample: Sample, min_kappa: float | None) -> Agreement | None:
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
