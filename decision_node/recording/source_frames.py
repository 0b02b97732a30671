"""One source's frames: from a bag's messages, or from a rollout's journal."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from decision_node.recording.model import Frames, Ints, Label
from decision_node.recording.rollouts.reader import JournalFrame
from decision_node.recording.streams import NO_STAMP, Scores
from decision_node.recording.timeline import Timeline


def from_messages(streams: Collection[Scores], timeline: Timeline) -> Frames:
    """A frame arrives when its message was logged."""
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    log_ns, stamp_ns, score = map(
        np.concatenate, zip(nothing, *(stream.frames() for stream in streams), strict=True)
    )
    order = np.argsort(log_ns, kind="stable")
    arrival_ns, stamp_ns = timeline.since_start(log_ns[order]), stamp_ns[order]
    stamp_ns = np.where(stamp_ns == NO_STAMP, arrival_ns, stamp_ns - timeline.start_ns)
    return Frames(score[order], _unlabelled(len(score)), arrival_ns, stamp_ns)


def from_journal(frames: Sequence[JournalFrame], start_ns: int) -> Frames:
    def times_ns(values: Iterable[int]) -> Ints:
        return np.fromiter(values, np.int64, len(frames))

    interrupted = np.array([frame.interrupted for frame in frames], bool)
    verifier_score = np.array([frame.verifier_score for frame in frames], float)
    verified = not np.isnan(verifier_score).all()
    return Frames(
        np.array([frame.score for frame in frames], float),
        _unlabelled(len(frames)),
        times_ns(frame.arrival_ns - start_ns for frame in frames),
        times_ns(frame.stamp_ns - start_ns for frame in frames),
        interrupted=interrupted if interrupted.any() else None,
        verifier_score=verifier_score if verified else None,
        verdict_delay_ns=times_ns(frame.verdict_delay_ns for frame in frames) if verified else None,
    )


def read_again(frames: Iterable[JournalFrame], streams: Mapping[str, Scores]) -> list[JournalFrame]:
    """The journal's frames with the scores of another reading. One without bytes is invalid."""
    again = []
    for frame in frames:
        found = None
        if frame.message:
            topic, index = frame.message
            if topic not in streams:
                continue
            found = streams[topic].message(index, frame.arrival_ns)
        stamp_ns, score = found or (NO_STAMP, math.nan)
        stamp_ns = frame.stamp_ns if stamp_ns == NO_STAMP else stamp_ns
        again.append(replace(frame, stamp_ns=stamp_ns, score=score))
    return again


def with_second_detector(frames: Frames, second: Frames) -> Frames:
    """Each frame's verdict is the second detector's first frame with the same stamp."""
    assert frames.stamp_ns is not None and frames.arrival_ns is not None
    assert second.stamp_ns is not None and second.arrival_ns is not None
    if not len(second.score):
        return frames
    stamps_ns, first = np.unique(second.stamp_ns, return_index=True)
    match = first.take(np.searchsorted(stamps_ns, frames.stamp_ns), mode="clip")
    found = second.stamp_ns[match] == frames.stamp_ns
    delay_ns = np.maximum(second.arrival_ns[match] - frames.arrival_ns, 0)
    return replace(
        frames,
        verifier_score=np.where(found, second.score[match], np.nan),
        verdict_delay_ns=np.where(found, delay_ns, 0),
    )


def _unlabelled(count: int) -> NDArray[np.int8]:
    return np.full(count, Label.UNLABELLED, np.int8)
