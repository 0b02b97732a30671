"""What an operator's button says about the time around it."""

from __future__ import annotations

from collections.abc import Iterator

from decision_node.core.decision import SIGHTINGS
from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.recording.label_file import Interval, Sampling
from decision_node.recording.model import Label, Recording, Rollout

REACTION_NS = 10 * NS_PER_S
"""A false stop may be marked until this long after its end."""
MISSED_NS = NS_PER_S
STAGED_BEFORE_NS, STAGED_AFTER_NS = 3 * NS_PER_S, 12 * NS_PER_S


def mark_times_ns(recording: Recording, action: Action) -> list[int]:
    marks = recording.rollout.marks if recording.rollout else ()
    return sorted(time_ns for time_ns, marked in marks if marked is action)


def marked_intervals(recording: Recording) -> list[Interval]:
    """A false stop is clear, and the second before a missed stop is a hazard."""
    if recording.rollout is None:
        return []
    clear = [
        (*stop, Label.CLEAR)
        for time_ns in mark_times_ns(recording, Action.MARK_FALSE_STOP)
        if (stop := marked_stop(recording.rollout, time_ns))
    ]
    missed = [
        (time_ns - MISSED_NS, time_ns, Label.HAZARD)
        for time_ns in mark_times_ns(recording, Action.MARK_MISSED_STOP)
    ]
    return [
        Interval(recording.name, max(start, 0), end, label, sampling=Sampling.MARK)
        for start, end, label in clear + missed
    ]


def marked_stop(rollout: Rollout, mark_ns: int) -> tuple[int, int] | None:
    """The stop that a false-stop mark means, from the stamp of the frame that caused it."""
    recent = [
        stop
        for stop in rollout.stops
        if stop.reason in SIGHTINGS and stop.start_ns <= mark_ns <= stop.end_ns + REACTION_NS
    ]
    if not recent:
        return None
    return recent[-1].start_ns - rollout.policies[0][1].latency_budget_ns, recent[-1].end_ns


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
