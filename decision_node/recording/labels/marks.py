"""What an operator's button says about the time around it."""

from __future__ import annotations

from collections.abc import Iterator

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.recording.labels.label_file import Interval, Sampling
from decision_node.recording.model import Label, Recording, Stop

REACTION_NS = 10 * NS_PER_S
"""A false stop may be marked until this long after its end."""
MISSED_NS = NS_PER_S
STAGED_BEFORE_NS, STAGED_AFTER_NS = 3 * NS_PER_S, 12 * NS_PER_S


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
    missed = [
        (max(time_ns - MISSED_NS, 0), time_ns, Label.HAZARD)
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
        if stop.reason in SIGHTINGS and stop.start_ns <= mark_ns <= stop.end_ns + REACTION_NS
    )
    return next(recent, None)


def stop_span_ns(recording: Recording, stop: Stop) -> tuple[int, int]:
    """A stop on the labels' timeline, where it starts at the stamp of the frame that caused it."""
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
