"""The stretches that are worth a person's look, in the order in which to look."""

from __future__ import annotations

import heapq
import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.inputs import Action
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.labels.label_file import Sampling
from decision_node.labels.marks import mark_times_ns, marked_stop, staged_intervals, stop_span_ns
from decision_node.recording import Recording, Stop
from decision_node.replay.frames import replay_run, with_verdicts
from decision_node.stats.coverage import Coverage
from decision_node.stats.false_stops import StopJudge
from decision_node.stats.spans import Spans, join_spans, minus, union
from decision_node.stats.timeline import times

RANDOM_NS = 10 * NS_PER_S
LONGEST_NS = 30 * NS_PER_S
JOIN_NS = NS_PER_S
MISSED_NS = 3 * NS_PER_S
NEAR_SHARE = 0.6
"""A near miss scores at least this share of the threshold."""
MAX_PER_KIND = 2000
"""In one session. The next session goes on from there."""

KINDS = (
    *(Sampling.MARK, Sampling.STAGED, Sampling.STOP, Sampling.RANDOM),
    *(Sampling.SECOND_OPINION, Sampling.NEAR_MISS),
)

WATCHED = "watched"

Span = tuple[int, int]


@dataclass(frozen=True)
class Case:
    """A stretch of one recording, which is given by its index."""

    recording: int
    start_ns: int
    end_ns: int
    sampling: Sampling
    watched: bool = False
    """Nobody asked for it: it is what one save in the recording view covered."""

    @property
    def id(self) -> str:
        """The same in every session and for every labeller."""
        kind = WATCHED if self.watched else self.sampling.value
        return f"{kind}:{self.start_ns // NS_PER_MS}-{self.end_ns // NS_PER_MS}"


class RecordedStops:
    """Each recording's stops, as ``monitor`` and ``replay`` count them.

    A stop that a rotation cut has a part in each rollout, and every part has the whole stop's
    causes: the rest of a hold is not known for a sighting by its own rollout.
    """

    def __init__(self, recordings: Sequence[Recording], policy: Policy, given: bool) -> None:
        """With a ``given`` policy a rollout has two kinds of stops: that one's, and its own."""
        self._recordings = recordings
        self._judge = StopJudge([Coverage.of(each, ((0, policy),)) for each in recordings])
        self.following = {a: b for run in self._judge.runs for a, b in itertools.pairwise(run)}
        """The rollout that comes after each one that was rotated."""
        own: list[Sequence[Stop]] = [r.rollout.stops if r.rollout else () for r in recordings]
        replayed = list(own)
        for run in self._judge.runs:
            if given or not recordings[run[0]].rollout:
                members = [with_verdicts(recordings[index], policy, []) for index in run]
                for index, stops in zip(run, replay_run(members, policy), strict=True):
                    replayed[index] = stops
        self.shown = self._parts(replayed)
        """Those of the policy whose thresholds the page draws."""
        recorded = self._parts(own) if given else [[] for _ in recordings]
        self.every = [
            sorted([*shown, *others], key=lambda stop: stop.start_ns)
            for shown, others in zip(self.shown, recorded, strict=True)
        ]

    def _parts(self, stops: Sequence[Sequence[Stop]]) -> list[list[Stop]]:
        parts: list[list[Stop]] = [[] for _ in self._recordings]
        for index, stop in self._judge.whole(self._judge.place(stops), stops):
            while (after := self.following.get(index)) is not None:
                this, later = self._recordings[index], self._recordings[after]
                if stop.end_ns <= (offset_ns := later.start_ns - this.start_ns):
                    break
                parts[index].append(replace(stop, end_ns=this.duration_ns or 0))
                index, stop = after, replace(stop.moved(-offset_ns), start_ns=0)
            parts[index].append(stop)
        return parts


def find_cases(
    recordings: Sequence[Recording],
    stops: Sequence[Sequence[Stop]],
    policy: Policy,
    seed: int,
    answered: set[tuple[int, str]],
) -> list[Case]:
    """The cases that are not yet answered, taking one of each kind in turn."""
    ranked: dict[Sampling, list[Iterator[tuple[float, Case]]]] = defaultdict(list)
    for index, recording in enumerate(recordings):
        spans = _picked_spans(recording, stops[index], policy)
        spans[Sampling.RANDOM] = _random_spans(recording)
        for number, kind in enumerate(KINDS):
            name = zlib.crc32(recording.name.encode(errors="replace"))
            random = np.random.default_rng([seed, name, number])
            ranked[kind].append(_ranked(index, kind, spans[kind], random))
    queues = []
    for kind in KINDS:
        cases = (case for _, case in heapq.merge(*ranked[kind], key=lambda pair: pair[0]))
        fresh = (case for case in cases if (case.recording, case.id) not in answered)
        queues.append(itertools.islice(fresh, MAX_PER_KIND))
    return [case for turn in itertools.zip_longest(*queues) for case in turn if case]


def short_spans(recording: Recording, whole: Spans, gap_ns: int) -> list[Span]:
    """Joined across short gaps, and cut to a length that one can watch, without long silences."""
    everything = Spans.of([(0, recording.duration_ns or 0)])
    kept = minus(union(whole), minus(everything, Spans.of(recording.recorded_spans_ns())))
    start_ns, end_ns = kept.start_ns, kept.end_ns
    first, last = join_spans(start_ns, end_ns, gap_ns)
    spans: list[Span] = []
    for start, end in zip(start_ns[first].tolist(), end_ns[last].tolist(), strict=True):
        spans += _cut(start, end, max(-((start - end) // LONGEST_NS), 1))
    return [(start, end) for start, end in spans if start < end]


def _cut(start_ns: int, end_ns: int, count: int) -> Iterator[Span]:
    return itertools.pairwise(start_ns + (end_ns - start_ns) * i // count for i in range(count + 1))


def _ranked(
    recording: int, kind: Sampling, spans: Sequence[Span], random: np.random.Generator
) -> Iterator[tuple[float, Case]]:
    """Shuffled and spread evenly over [0, 1).

    Merged by rank, every span of every recording has the same chance of coming before any
    point, so whatever a person has labelled when they give up is a fair sample.
    """
    offset = random.random()
    for place, index in enumerate(random.permutation(len(spans))):
        yield (place + offset) / len(spans), Case(recording, *spans[int(index)], kind)


def _random_spans(recording: Recording) -> list[Span]:
    duration_ns = recording.duration_ns or 0
    if recording.rollout and recording.rollout.clip_s:  # Only the node's own draws have pictures.
        clip_ns = min(to_ns(recording.rollout.clip_s), LONGEST_NS // 2)
        drawn_ns = mark_times_ns(recording, Action.RANDOM_CLIP)
        return [(max(at - clip_ns, 0), min(at + clip_ns, duration_ns)) for at in drawn_ns]
    return [
        span
        for start_ns, end_ns in recording.recorded_spans_ns()
        for span in _cut(start_ns, end_ns, max(round((end_ns - start_ns) / RANDOM_NS), 1))
    ]


def _picked_spans(
    recording: Recording, stops: Sequence[Stop], policy: Policy
) -> dict[Sampling, list[Span]]:
    """Stops start at their first frame, so that no key press calls the time before one clear."""

    def spans_of(chosen: Iterable[Stop]) -> list[Span]:
        spans = Spans.of(stop_span_ns(recording, stop) for stop in chosen)
        # One that begins with the recording's last moment is labelled by the moment before.
        start_ns = np.minimum(spans.start_ns, (recording.duration_ns or 0) - NS_PER_MS)
        return short_spans(recording, Spans(start_ns, spans.end_ns), JOIN_NS)

    seen = [stop for stop in stops if stop.sighted]
    marks_ns = mark_times_ns(recording, Action.MARK_FALSE_STOP)
    marked = dict.fromkeys(filter(None, (marked_stop(recording, at) for at in marks_ns)))
    marked_ns = {(stop.start_ns, stop.end_ns) for stop in marked}
    unmarked = [stop for stop in seen if (stop.start_ns, stop.end_ns) not in marked_ns]
    missed_ns = mark_times_ns(recording, Action.MARK_MISSED_STOP)
    staged = [(row.start_ns, row.end_ns) for row in staged_intervals(recording)]
    by_score = {
        Sampling.STOP: spans_of(stop for stop in unmarked if not stop.unsure),
        Sampling.SECOND_OPINION: spans_of(stop for stop in unmarked if stop.unsure),
        Sampling.NEAR_MISS: _near_misses(recording, seen, policy),
    }
    return {
        Sampling.MARK: spans_of(marked) + [(max(at - MISSED_NS, 0), at) for at in missed_ns if at],
        Sampling.STAGED: staged,
        # A walk-in's own stop is labelled with it.
        **{kind: _not_within(spans, staged) for kind, spans in by_score.items()},
    }


def _not_within(spans: Iterable[Span], others: Sequence[Span]) -> list[Span]:
    return [span for span in spans if not any(a <= span[0] and span[1] <= b for a, b in others)]


def _near_misses(recording: Recording, stops: Sequence[Stop], policy: Policy) -> list[Span]:
    high = []
    for name, source in policy.sources.items():
        frames = recording.frames[name]
        high.append(times(frames)[1][frames.score >= NEAR_SHARE * source.threshold])
    stamp_ns = np.sort(np.concatenate(high))
    begun = np.searchsorted([stop.start_ns - JOIN_NS for stop in stops], stamp_ns, side="right")
    ended = np.searchsorted(sorted(stop.end_ns + JOIN_NS for stop in stops), stamp_ns)
    duration_ns = recording.duration_ns or 0
    stamp_ns = stamp_ns[(begun == ended) & (stamp_ns >= 0) & (stamp_ns < duration_ns)]
    half_ns = JOIN_NS // 2
    around = Spans(stamp_ns - half_ns, stamp_ns + half_ns).clip(0, duration_ns)
    return short_spans(recording, around, 1)
