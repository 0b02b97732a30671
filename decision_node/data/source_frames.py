"""One source's frames: from a bag's messages, or from a rollout's journal.

Frames are built once for any zone, so a message's frame starts with the score 0, or NaN if it is
invalid. ``in_zone`` or ``with_scene`` then gives them their scores.
"""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decision_node.core.decision import Cause
from decision_node.data.alignment import Alignment
from decision_node.data.rollout import History, JournalFrame, TimedRecheck
from decision_node.data.streams import NO_STAMP, DetectionLog, Stream
from decision_node.messages.sharing import POOL_NS, SHARED_NS, Pool
from decision_node.recording import NO_FAULT, Flags, Floats, Frames, Ints, Label, Rechecks

SceneScore = tuple[float, float, Cause | None, float]
"""A frame's score, that of the full command, its fault, and its highest remembered score."""


def from_messages(streams: Collection[Stream], alignment: Alignment) -> Frames:
    """A frame arrives when its message was logged."""
    nothing = np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0)
    parts = [stream.frames() for stream in streams]
    log_ns, stamp_ns, score = map(np.concatenate, zip(nothing, *parts, strict=True))
    order = np.argsort(log_ns, kind="stable")
    # A rollout opens with latched messages, logged before its start. They did not arrive in it.
    order = order[alignment.since_start(log_ns[order]) >= 0]
    log_ns, stamp_ns, score = log_ns[order], stamp_ns[order], score[order]
    arrival_ns = alignment.arrivals(log_ns, stamp_ns)
    stamp_ns = np.where(stamp_ns == NO_STAMP, arrival_ns, stamp_ns - alignment.start_ns)
    counted = np.repeat([s.counted for s in streams], [len(part[0]) for part in parts])[order]
    indices = [
        np.arange(len(part[0])) if isinstance(stream, DetectionLog) else np.full(len(part[0]), -1)
        for stream, part in zip(streams, parts, strict=True)
    ]
    shared = np.zeros(len(score), bool)
    if turns_ns := sorted(time_ns for stream in streams for time_ns in stream.turns_ns):
        last = np.searchsorted(turns_ns, log_ns, side="right") - 1
        shared = (last >= 0) & (log_ns - np.take(turns_ns, last) < SHARED_NS)
    return Frames(
        score,
        _unlabelled(len(score)),
        arrival_ns,
        stamp_ns,
        counted=_if_any(counted),
        shared=_if_any(shared),
        message=np.concatenate([nothing[0], *indices])[order],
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


def from_journalled_messages(
    frames: Sequence[JournalFrame], streams: Mapping[str, Stream], start_ns: int
) -> Frames:
    """The journal's frames as another reading finds their messages. One without any is invalid.

    A valid one keeps the journal's score, of which ``in_zone`` needs a few.
    """
    frames = [frame for frame in frames if not frame.message or frame.message[0] in streams]
    recorded = from_journal(frames, start_ns)
    assert recorded.stamp_ns is not None
    score, stamp_ns = np.nan_to_num(recorded.score), recorded.stamp_ns
    message, counted = np.full(len(frames), -1), [frame.counted for frame in frames]
    for at, frame in enumerate(frames):
        found = None
        if frame.message:
            stream, index = streams[frame.message[0]], frame.message[1]
            counted[at] = stream.counted
            if stream.awaited_camera(index):  # The node had heard it in the last rollout.
                continue
            found = stream.message(index, frame.arrival_ns)
        if not found or math.isnan(found[2]):
            score[at] = math.nan
        elif isinstance(stream, DetectionLog):
            message[at] = found[0]
        if found and found[1] != NO_STAMP:
            stamp_ns[at] = found[1] - start_ns
    return replace(recorded, score=score, message=message, counted=_if_any(counted))


def alike(journalled: Frames, read: Frames) -> bool:
    """Whether the node found the same frames as its messages hold, and every one valid."""
    columns = [(each.score, each.stamp_ns, each.counted) for each in (journalled, read)]
    return all(map(np.array_equal, *columns))


def in_zone(frames: Frames, message_scores: Floats) -> Frames:
    """The frames with their messages' scores."""
    assert frames.message is not None
    score = np.append(message_scores, 0.0)[frames.message]
    score[np.isnan(frames.score)] = math.nan
    return replace(frames, score=pooled(frames, score))


def with_scene(
    frames: Frames, scores: Sequence[SceneScore], rechecks: Sequence[TimedRecheck], pool: bool
) -> Frames:
    """The frames with what a scene made of each, and of the commands between them."""
    stop_score, full_score, remembered = (
        np.array([each[column] for each in scores], float) for column in (0, 1, 3)
    )
    stop_score = pooled(frames, stop_score) if pool else stop_score
    score, between = np.maximum(stop_score, full_score), None
    if rechecks:
        after, time_ns, found = zip(*rechecks, strict=True)
        between = Rechecks(
            np.array(after, np.int64),
            np.array(time_ns, np.int64),
            np.array([each.score for each in found], float),
            _faults(each.fault for each in found),
        )
        joins = (between.after > 0) & (between.fault == NO_FAULT)
        highest = np.zeros(len(score))
        commanded = np.array([each.full_score for each in found], float)
        np.maximum.at(highest, between.after[joins] - 1, commanded[joins])
        score = np.maximum(score, highest)
    fault = _faults(each[2] for each in scores)
    fault[fault == Cause.INVALID] = NO_FAULT  # No score means that already.
    differs = between is not None or bool((score > stop_score).any())
    return replace(
        frames,
        score=score,
        stop_score=stop_score if differs else None,
        rechecks=between,
        fault=fault if (fault != NO_FAULT).any() else None,
        remembered=remembered if remembered.any() else None,
    )


def from_journal_with_scene(history: History, source: str) -> Frames:
    found = history.frames[source]
    scores = [(f.score, f.full_score or f.score, f.fault, f.remembered) for f in found]
    frames = from_journal(found, history.header.start_ns)
    return with_scene(frames, scores, history.rechecks[source], pool=False)


def pooled(frames: Frames, score: Floats) -> Floats:
    """Where several senders took turns, a frame's score is the highest recent one."""
    if frames.shared is None:
        return score
    assert frames.arrival_ns is not None
    highest = np.array(list(map(Pool().add, frames.arrival_ns.tolist(), score.tolist())))
    if frames.shared[0]:  # The node's pool began in the last rollout.
        early = frames.arrival_ns - frames.arrival_ns[0] <= POOL_NS
        highest[early] = np.maximum(highest, frames.score)[early]
    return np.where(frames.shared, highest, score)


def _faults(causes: Iterable[Cause | None]) -> NDArray[np.int8]:
    return np.array([NO_FAULT if cause is None else cause for cause in causes], np.int8)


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
        second=second,
        verifier_score=np.where(found, second.score[match], np.nan),
        verdict_delay_ns=np.where(found, delay_ns, 0),
    )


def _if_any(flags: ArrayLike) -> Flags | None:
    return np.asarray(flags, bool) if np.any(flags) else None


def _unlabelled(count: int) -> NDArray[np.int8]:
    return np.full(count, Label.UNLABELLED, np.int8)
