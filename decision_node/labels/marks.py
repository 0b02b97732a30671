"""What an operator's button says about the time around it."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.labels.label_file import Interval, Sampling
from decision_node.recording import Label, Recording, Stop
from decision_node.rollouts.folder import MARKS_FILE, decode_mark
from decision_node.rollouts.mark_sharing import (
    MISSED_NS,
    REACTION_NS,
    STAGED_AFTER_NS,
    STAGED_BEFORE_NS,
)


def marks_path(recording: Recording) -> Path:
    return (recording.path if recording.path.is_dir() else recording.path.parent) / MARKS_FILE


def with_shared_marks(recording: Recording, notes: list[str]) -> Recording:
    """With the marks that were made during the rollouts before and after it, and bear on it."""
    if not (rollout := recording.rollout):
        return recording
    path = marks_path(recording)
    try:
        found = [decode_mark(line) for line in path.read_bytes().splitlines() if line.strip()]
    except FileNotFoundError:
        return recording
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}; copy it again") from error
    if None in found:
        notes.append(f"{path} is damaged, so {found.count(None):,} mark(s) are lost")

    marks = dict.fromkeys(rollout.marks)
    for mark in (mark for mark in found if mark and mark.rollout_id == rollout.id):
        key, stop = (mark.time_ns, mark.action), marked_stop(recording, mark.time_ns)
        if mark.moved:
            if not stop:
                marks.pop(key, None)
        elif mark.action is not Action.MARK_FALSE_STOP:
            if _reaches(recording, mark.time_ns, mark.action):
                marks[key] = None
        # It is dated inside its stop. If a crash took that, the stop before is not meant.
        elif stop and mark.time_ns <= stop.end_ns:
            marks[key] = None
    return replace(recording, rollout=replace(rollout, marks=tuple(sorted(marks))))


def _reaches(recording: Recording, time_ns: int, action: Action) -> bool:
    staged = action is Action.MARK_STAGED
    before_ns, after_ns = (STAGED_BEFORE_NS, STAGED_AFTER_NS) if staged else (MISSED_NS, 0)
    return -after_ns < time_ns < (recording.duration_ns or 0) + before_ns


def mark_times_ns(recording: Recording, action: Action) -> list[int]:
    marks = recording.rollout.marks if recording.rollout else ()
    return sorted(time_ns for time_ns, marked in marks if marked is action)


def marked_intervals(recording: Recording) -> list[Interval]:
    """A false stop is clear, and the second before a missed stop is a hazard."""
    clear = [
        (*stop_span_ns(recording, stop), Label.CLEAR)
        for time_ns in mark_times_ns(recording, Action.MARK_FALSE_STOP)
        if (stop := marked_stop(recording, time_ns))
    ]
    end_ns = (recording.duration_ns or 0) + 1
    missed = [
        (max(time_ns - MISSED_NS, 0), min(time_ns, end_ns), Label.HAZARD)
        for time_ns in mark_times_ns(recording, Action.MARK_MISSED_STOP)
    ]
    return [
        Interval(recording.name, start, end, label, sampling=Sampling.MARK)
        for start, end, label in clear + missed
    ]


def marked_stop(recording: Recording, mark_ns: int) -> Stop | None:
    """The stop that a false-stop mark means: the latest for something seen, if it is recent."""
    stops = recording.rollout.stops if recording.rollout else ()
    recent = (
        stop
        for stop in reversed(stops)
        if stop.sighted and stop.start_ns <= mark_ns <= stop.end_ns + REACTION_NS
    )
    return next(recent, None)


def stop_span_ns(recording: Recording, stop: Stop) -> tuple[int, int]:
    """A stop in the labels' time, in which it starts at the stamp of the frame that caused it."""
    frames = recording.frames.get(stop.source or "")
    if frames and frames.arrival_ns is not None and frames.stamp_ns is not None:
        arrived = frames.arrival_ns.searchsorted(stop.start_ns, side="right")
        if arrived and 0 < stop.start_ns - frames.stamp_ns[arrived - 1] < NS_PER_S:
            return int(frames.stamp_ns[arrived - 1]), stop.end_ns
    return stop.start_ns, stop.end_ns


def staged_intervals(recording: Recording) -> Iterator[Interval]:
    """Where each staged walk-in must begin. The button cannot say when, so these have no label."""
    times_ns = mark_times_ns(recording, Action.MARK_STAGED)
    for index, time_ns in enumerate(times_ns):
        ends_ns = [later - STAGED_BEFORE_NS for later in times_ns[index + 1 : index + 2]]
        start_ns = max(time_ns - STAGED_BEFORE_NS, 0)
        end_ns = min([time_ns + STAGED_AFTER_NS, recording.duration_ns or 0, *ends_ns])
        if start_ns < end_ns:
            yield Interval(
                recording.name, start_ns, end_ns, Label.UNLABELLED, sampling=Sampling.STAGED
            )
