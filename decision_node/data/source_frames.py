"""One source's frames: from a bag's messages, or from a rollout's journal."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decision_node.data.alignment import Alignment
from decision_node.data.rollout import JournalFrame
from decision_node.data.streams import NO_STAMP, Scores
from decision_node.messages.sharing import POOL_NS, SHARED_NS, Pool
from decision_node.recording import Flags, Frames, Ints, Label


def from_messages(streams: Collection[Scores], timeline: Alignment) -> Frames:
    """A frame arrives when its message was logged."""
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    parts = [stream.frames() for stream in streams]
    log_ns, stamp_ns, score = map(np.concatenate, zip(nothing, *parts, strict=True))
    order = np.argsort(log_ns, kind="stable")
    # A rollout opens with latched messages, logged before its start. They did not arrive in it.
    order = order[timeline.since_start(log_ns[order]) >= 0]
    log_ns, stamp_ns, score = log_ns[order], stamp_ns[order], score[order]
    arrival_ns = timeline.arrivals(log_ns, stamp_ns)
    stamp_ns = np.where(stamp_ns == NO_STAMP, arrival_ns, stamp_ns - timeline.start_ns)
    counted = np.repeat([s.counted for s in streams], [len(part[0]) for part in parts])[order]
    shared = np.zeros(len(score), bool)
    if turns_ns := sorted(time_ns for stream in streams for time_ns in stream.turns_ns):
        last = np.searchsorted(turns_ns, log_ns, side="right") - 1
        shared = (last >= 0) & (log_ns - np.take(turns_ns, last) < SHARED_NS)
        highest = list(map(Pool().add, arrival_ns.tolist(), score.tolist()))
        score = np.where(shared, highest, score)
    return Frames(
        score,
        _unlabelled(len(score)),
        arrival_ns,
        stamp_ns,
        counted=_if_any(counted),
        shared=_if_any(shared),
    )


def from_journal(frames: Sequence[JournalFrame], start_ns: int) -> Frames:
    def times_ns(values: Iterable[int]) -> Ints:
        return np.fromiter(values, np.int64, len(frames))

    verifier_score = np.array([frame.verifier_score for frame in frames], float)
    verified = not np.isnan(verifier_score).all()
    return Frames(
        np.array([frame.score for frame in frames], float),
        _unlabelled(len(frames)),
        times_ns(frame.arrival_ns - start_ns for frame in frames),
        times_ns(frame.stamp_ns - start_ns for frame in frames),
        interrupted=_if_any([frame.interrupted for frame in frames]),
        counted=_if_any([frame.counted for frame in frames]),
        shared=_if_any([frame.shared for frame in frames]),
        verifier_score=verifier_score if verified else None,
        verdict_delay_ns=times_ns(frame.verdict_delay_ns for frame in frames) if verified else None,
    )


def read_again(frames: Sequence[JournalFrame], streams: Mapping[str, Scores]) -> list[JournalFrame]:
    """The journal's frames with the scores of another reading. One without bytes is invalid."""
    again, pool = [], Pool()
    for frame in frames:
        found, counted = None, frame.counted
        if frame.message:
            topic, index = frame.message
            if topic not in streams:
                continue
            found, counted = streams[topic].message(index, frame.arrival_ns), streams[topic].counted
            if streams[topic].awaited_camera(index):  # The node had heard it in the last rollout.
                found = frame.stamp_ns, 0.0
        stamp_ns, score = found or (NO_STAMP, math.nan)
        stamp_ns = frame.stamp_ns if stamp_ns == NO_STAMP else stamp_ns
        highest = pool.add(frame.arrival_ns, score)
        if frames[0].shared and frame.arrival_ns - frames[0].arrival_ns <= POOL_NS:
            highest = max(highest, frame.score)  # The node's pool began in the last rollout.
        score = highest if frame.shared else score
        again.append(replace(frame, stamp_ns=stamp_ns, score=score, counted=counted))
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


def _if_any(flags: ArrayLike) -> Flags | None:
    return np.asarray(flags, bool) if np.any(flags) else None


def _unlabelled(count: int) -> NDArray[np.int8]:
    return np.full(count, Label.UNLABELLED, np.int8)
