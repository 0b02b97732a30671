"""One policy on a whole dataset, and what changes when another takes its place."""

from __future__ import annotations

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.policy_file import policy_id
from decision_node.recording import DataOptions, Dataset, Flags, Ints, Label, Recording, Stop
from decision_node.replay.audit import Audit, audit
from decision_node.replay.frames import replay, with_verdicts
from decision_node.stats.certificate import recall_lower_bound
from decision_node.stats.counts import Counts, count
from decision_node.stats.events import EventOutcomes, find_events
from decision_node.stats.rates import judge_stops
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


@dataclass(frozen=True)
class DatasetReplay:
    dataset: Dataset
    frames: int
    """Of the policy's first source."""
    stops: tuple[JudgedStop, ...]
    frame_stops: tuple[JudgedStop, ...]
    """From the frames alone. A journal also has stops, such as a shutdown, that no policy made."""
    figures: ReplayFigures | None
    """None without labels."""
    audits: tuple[Audit, ...]
    """One for each rollout that was replayed from its journal."""
    notes: tuple[str, ...]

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
    audits, predictions, waits_ns, stops, frame_stops = [], [], [], [], []
    notes: list[str] = []
    for name, recording in zip(_names(dataset), dataset.recordings, strict=True):
        policy = dataset.policy
        own = recording.rollout.policies[0][1] if recording.rollout else None
        if own and options.policy is None and options.hold_s is None:
            # In the dataset's order, so that every recording's counts are of the same source.
            policy = replace(own, sources={each: own.sources[each] for each in policy.sources})
        if own and policy_id(own) == policy_id(policy):
            audits.append(audit(recording, options.msg_path))
            replayed = replay(recording, policy)
            stops += _judged(name, recording, audits[-1].stops)
        else:
            replayed = replay(with_verdicts(recording, policy, notes), policy)
            stops += _judged(name, recording, replayed.stops)
        frame_stops += _judged(name, recording, replayed.stops)
        predictions.append(replayed.positive)
        waits_ns.append(replayed.wait_ns)
    positive = np.concatenate(predictions)
    figures = _figures(dataset, positive, np.concatenate(waits_ns), deadline_s, held)
    return DatasetReplay(
        dataset,
        len(positive),
        tuple(stops),
        tuple(frame_stops),
        figures,
        tuple(audits),
        tuple(notes),
    )


def compare(before: DatasetReplay, after: DatasetReplay) -> PolicyChange:
    was, now = (each.figures.caught if each.figures else {} for each in (before, after))
    return PolicyChange(
        after,
        removed=tuple(_unmatched(before.frame_stops, after.frame_stops)),
        added=tuple(_unmatched(after.frame_stops, before.frame_stops)),
        lost=tuple(event for event, caught in was.items() if caught and not now.get(event)),
        gained=tuple(event for event, caught in now.items() if caught and not was.get(event)),
    )


def _names(dataset: Dataset) -> list[str]:
    """Stops and events are matched by their recording's name, so namesakes add their path."""
    uses = Counter(each.name for each in dataset.recordings)
    return [r.name if uses[r.name] == 1 else f"{r.name} ({r.path})" for r in dataset.recordings]


def _judged(name: str, recording: Recording, stops: Sequence[Stop]) -> list[JudgedStop]:
    labels = judge_stops(stops, recording.labels)
    return [JudgedStop(name, stop, label) for stop, label in zip(stops, labels, strict=True)]


def _figures(
    dataset: Dataset, positive: Flags, wait_ns: Ints, deadline_s: float, held: bool
) -> ReplayFigures | None:
    recordings, policy, names = dataset.recordings, dataset.policy, _names(dataset)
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
    bound = recall_lower_bound(units, missed, risk=0.05) if units and _unseen(dataset) else None
    return ReplayFigures(count(positive, timeline.label, timeline.weight), outcomes, caught, bound)


def _unseen(dataset: Dataset) -> bool:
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
