"""One policy on a whole dataset, and what changes when another takes its place."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.policy import Policy
from decision_node.policy_file import policy_id
from decision_node.recording import DataOptions, Dataset, Flags, Ints, Label, Recording, Stop
from decision_node.replay.audit import Audit, audit
from decision_node.replay.frames import Replay, replay, replay_run, with_verdicts
from decision_node.stats.certificate import recall_lower_bound
from decision_node.stats.counts import Counts, count
from decision_node.stats.coverage import Coverage
from decision_node.stats.events import EventOutcomes, Events, find_events
from decision_node.stats.false_stops import StopJudge, judged_label
from decision_node.stats.rates import StopFigures
from decision_node.stats.recall_groups import GroupRecall, recall_by_group
from decision_node.stats.slowing import SlowedTime, can_slow, lost_share
from decision_node.stats.timeline import Timeline


@dataclass(frozen=True)
class JudgedStop:
    recording: str
    stop: Stop
    label: Label | None
    """CLEAR for a false stop, HAZARD for a right one; None for a fault."""


@dataclass(frozen=True)
class NamedEvent:
    recording: str
    start_s: float
    end_s: float


@dataclass(frozen=True)
class ReplayFigures:
    """How the predictions met the labels."""

    counts: Counts[float]
    outcomes: EventOutcomes
    caught: Mapping[NamedEvent, bool]
    """Every event, also those that are no fair sample."""
    recall_lower_bound: float | None
    """On the share of events caught, at 95%. It holds only for data that the policy never saw."""
    groups: Sequence[GroupRecall]
    events: Events
    positive: Flags
    origin_ns: Ints
    """Where each recording starts on the events' time axis."""

    def place_of(self, event: int) -> tuple[int, int, int]:
        """An event's recording, and its start and end in that one's time."""
        events, index = self.events, int(self.events.recording[event])
        origin_ns = self.origin_ns[index]
        return index, int(events.start_ns[event] - origin_ns), int(events.end_ns[event] - origin_ns)


@dataclass(frozen=True)
class DatasetReplay:
    dataset: Dataset
    frames: int
    """Of the policy's first source."""
    stops: tuple[JudgedStop, ...]
    frame_stops: tuple[JudgedStop, ...]
    """From the frames alone. A journal also has stops, such as a shutdown, that no policy made."""
    stop_figures: StopFigures | None
    """Of ``stops``; None for a table with no times."""
    figures: ReplayFigures | None
    """None without labels."""
    audits: tuple[Audit, ...]
    """One for each rollout that was replayed from its journal."""
    notes: tuple[str, ...]
    slowed: SlowedTime | None = None
    """None when no policy here slows the robot."""
    own_rollouts: tuple[Recording, ...] = ()
    """Those that were recorded under the policy that they are replayed by."""

    @property
    def matches_recorded(self) -> bool | None:
        verdicts = [each.matches for each in self.audits]
        if False in verdicts:
            return False
        return None if None in verdicts or not verdicts else True


@dataclass(frozen=True)
class PolicyChange:
    """A stop is removed or added when the other policy does not stop at any moment of it."""

    after: DatasetReplay
    removed: tuple[JudgedStop, ...]
    added: tuple[JudgedStop, ...]
    lost: tuple[NamedEvent, ...]
    gained: tuple[NamedEvent, ...]


def run(
    dataset: Dataset, options: DataOptions, deadline_s: float, held: bool = False
) -> DatasetReplay:
    """Replay the given policy, else each rollout's own. With its own, a rollout is audited."""
    notes: list[str] = []
    passes = [_replay_one(recording, dataset, options, notes) for recording in dataset.recordings]
    positive = np.concatenate([each.replayed.positive for each in passes])
    wait_ns = np.concatenate([each.replayed.wait_ns for each in passes])
    figures = _figures(dataset, positive, wait_ns, deadline_s, held)
    audits = tuple(each.audit for each in passes if each.audit)
    if dataset.recordings[0].duration_ns is None:
        return DatasetReplay(dataset, len(positive), (), (), None, figures, audits, tuple(notes))

    judge = StopJudge([each.coverage for each in passes])
    by_frames: list[Sequence[Stop]] = [each.replayed.stops for each in passes]
    decided: list[Sequence[Stop]] = [
        each.audit.stops if each.audit else each.replayed.stops for each in passes
    ]
    for run in (run for run in judge.runs if len(run) > 1):
        members = [passes[index] for index in run]
        if all(each.policy == members[0].policy for each in members):
            found = replay_run([each.recording for each in members], members[0].policy)
            for index, own in zip(run, found, strict=True):
                by_frames[index] = own
                if not all(each.audit for each in members):
                    decided[index] = own
    stops, stop_figures = _judged(dataset, judge, decided)
    frame_stops = _judged(dataset, judge, by_frames)[0]
    slowed = None
    if can_slow(policy for each in passes for _, policy in each.policies):
        lost = [lost_share(each.recording, None if each.audit else each.policy) for each in passes]
        slowed = judge.slowed(lost)
    results = stops, frame_stops, stop_figures, figures, audits
    own_rollouts = tuple(each.recording for each in passes if each.audit)
    return DatasetReplay(dataset, len(positive), *results, tuple(notes), slowed, own_rollouts)


@dataclass(frozen=True)
class _Pass:
    """One recording, replayed by itself."""

    recording: Recording
    policy: Policy
    replayed: Replay
    audit: Audit | None

    @property
    def policies(self) -> Sequence[tuple[int, Policy]]:
        own = self.recording.rollout if self.audit else None
        return own.policies if own else [(0, self.policy)]

    @property
    def coverage(self) -> Coverage:
        return Coverage.of(self.recording, self.policies)


def _replay_one(
    recording: Recording, dataset: Dataset, options: DataOptions, notes: list[str]
) -> _Pass:
    policy = dataset.policy
    own = recording.rollout.policies[0][1] if recording.rollout else None
    if own and options.policy is None and options.hold_s is None:
        # In the dataset's order, so that every recording's counts are of the same source.
        policy = replace(own, sources={each: own.sources[each] for each in policy.sources})
    if own and policy_id(own) == policy_id(policy):
        audited = audit(recording, options.msg_path)
        return _Pass(recording, policy, replay(recording, policy), audited)
    recording = with_verdicts(recording, policy, notes)
    return _Pass(recording, policy, replay(recording, policy), None)


def compare(before: DatasetReplay, after: DatasetReplay) -> PolicyChange:
    was, now = (each.figures.caught if each.figures else {} for each in (before, after))
    return PolicyChange(
        after,
        removed=tuple(_unmatched(before.frame_stops, after.frame_stops)),
        added=tuple(_unmatched(after.frame_stops, before.frame_stops)),
        lost=tuple(event for event, caught in was.items() if caught and not now.get(event)),
        gained=tuple(event for event, caught in now.items() if caught and not was.get(event)),
    )


def names_of(dataset: Dataset) -> list[str]:
    """Stops and events are matched by their recording's name, so namesakes add their path."""
    uses = Counter(each.name for each in dataset.recordings)
    return [r.name if uses[r.name] == 1 else f"{r.name} ({r.path})" for r in dataset.recordings]


def _judged(
    dataset: Dataset, judge: StopJudge, by_recording: Sequence[Sequence[Stop]]
) -> tuple[tuple[JudgedStop, ...], StopFigures]:
    """A stop that a rotation cut is listed once, with the rollout in which it begins."""
    placed, names = judge.place(by_recording), names_of(dataset)
    figures, listed = judge.figures(placed), []
    for label, (recording, stop) in zip(
        figures.stops.label.tolist(), judge.whole(placed, by_recording), strict=True
    ):
        listed.append((recording, JudgedStop(names[recording], stop, judged_label(label))))
    return tuple(each for _, each in sorted(listed, key=lambda pair: pair[0])), figures


def _figures(
    dataset: Dataset, positive: Flags, wait_ns: Ints, deadline_s: float, held: bool
) -> ReplayFigures | None:
    recordings, policy, names = dataset.recordings, dataset.policy, names_of(dataset)
    timeline = Timeline.of(recordings, next(iter(policy.sources)))
    if not len(timeline.labels.hazard) and (timeline.label == Label.UNLABELLED).all():
        return None
    events = find_events(timeline)
    outcomes = events.delayed(wait_ns).outcomes(positive, deadline_s, policy.hold_s, held)
    named = (
        NamedEvent(names[r], timeline.seconds(r, start_ns), timeline.seconds(r, end_ns))
        for r, start_ns, end_ns in zip(
            events.recording, events.start_ns, events.end_ns, strict=True
        )
    )
    caught = dict(zip(named, outcomes.caught.tolist(), strict=True))
    units, missed = int(outcomes.counted.sum()), int((outcomes.counted & ~outcomes.caught).sum())
    bound = recall_lower_bound(units, missed, risk=0.05) if units and is_unseen(dataset) else None
    counts = count(positive, timeline.label, timeline.weight)
    groups = recall_by_group(recordings, events, outcomes.caught)
    return ReplayFigures(
        counts, outcomes, caught, bound, groups, events, positive, timeline.origin_ns
    )


def is_unseen(dataset: Dataset) -> bool:
    """Whether the policy was never tuned, or lists its tuning data and none of it is here."""
    tuned_on = dataset.policy.provenance.get("data")
    if tuned_on is None:
        return True
    digests = tuned_on.get("digests") if isinstance(tuned_on, Mapping) else None
    if not isinstance(digests, Mapping):
        return False
    # A table that was saved again, or a bag that was converted, keeps only its name.
    return not any(r.name in digests or r.digest in digests.values() for r in dataset.recordings)


def _unmatched(stops: Sequence[JudgedStop], others: Sequence[JudgedStop]) -> Iterator[JudgedStop]:
    spans = sorted((other.recording, other.stop.end_ns, other.stop.start_ns) for other in others)
    for each in stops:
        index = bisect_left(spans, (each.recording, each.stop.start_ns))
        if not any(
            recording == each.recording and start_ns <= each.stop.end_ns
            for recording, _, start_ns in spans[index : index + 1]
        ):
            yield each
