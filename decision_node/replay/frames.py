"""What a policy does on a recording's frames, by running the robot's own state machine."""

from __future__ import annotations

import heapq
import math
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.decision import Cause, Decision
from decision_node.core.inputs import Drive, Fault, Frame, Input, Recheck, Tick, Twist, Verdict
from decision_node.core.machine import Machine
from decision_node.core.policy import Pending, Policy, Trigger
from decision_node.core.units import NS_PER_S
from decision_node.models.score_cache import UNCHECKED, with_verifier_scores
from decision_node.policy_file import policy_id
from decision_node.recording import NO_FAULT, Dataset, Flags, Frames, Ints, Recording, Stop, StopLog
from decision_node.stats.coverage import as_one
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.spans import Spans
from decision_node.stats.timeline import times

UNTIMED_VERDICTS = (
    "verdicts with no latency count as immediate, which hides the false stops that `pending: stop` "
    "makes while it waits for them; give a table's --verifier-ms"
)


@dataclass(frozen=True)
class Replay:
    """The arrays have one value for each frame of the policy's first source.

    With a stopping path they are of the full command's path, so they take slowing for stopping.
    """

    positive: Flags
    """Predicted a hazard: on arrival or, for a frame in the band, after its timely verdict."""
    stopped: Flags
    """Stopped for any cause, on arrival or by its verdict."""
    decided_ns: Ints | None
    """When ``positive`` was taken; None for a table with no times."""
    wait_ns: Ints
    """For a frame that is positive only by its verdict, how long that took."""
    stops: tuple[Stop, ...]
    """Empty for a table with no times."""


def replay(recording: Recording, policy: Policy) -> Replay:
    sources = {name: recording.frames[name].for_counts() for name in policy.sources}
    if recording.duration_ns is None:
        rows = _Replayer(*_row_by_row(policy, sources)).run(0)
        return replace(rows, decided_ns=None, stops=())
    found = _Replayer(policy, sources).run(recording.duration_ns)
    if all(frames.stop_score is None for frames in sources.values()):
        return found
    return replace(found, stops=replay_stops(recording, policy))


def replay_stops(recording: Recording, policy: Policy) -> tuple[Stop, ...]:
    if recording.duration_ns is None:
        return ()
    sources = {name: recording.frames[name].for_stops() for name in policy.sources}
    return _Replayer(policy, sources).run(recording.duration_ns).stops


def replay_run(run: Sequence[Recording], policy: Policy) -> list[list[Stop]]:
    """The stops of rotated rollouts, each with the one in which it begins, in that one's time."""
    offsets_ns = [recording.start_ns - run[0].start_ns for recording in run]
    found: list[list[Stop]] = [[] for _ in run]
    for stop in replay_stops(as_one(run), policy):
        index = max(bisect_right(offsets_ns, stop.start_ns) - 1, 0)
        found[index].append(stop.moved(-offsets_ns[index]))
    return found


def replayed_stops(
    recordings: Sequence[Recording], judge: StopJudge, policy: Policy, during: Spans
) -> Stops:
    """A policy's stops in some of the judge's time."""
    found: list[Sequence[Stop]] = [()] * len(recordings)
    for run in judge.runs:
        if during.touches(Spans.of([judge.extent_of(run)]))[0]:
            found[run[0]] = replay_stops(as_one([recordings[index] for index in run]), policy)
    return judge.place(found).within(during)


def with_verdicts(recording: Recording, policy: Policy, notes: list[str]) -> Recording:
    """The recording with the saved scores of the models that this policy's bands would ask."""
    banded = {name: source for name, source in policy.sources.items() if source.band}
    scored = with_verifier_scores(Dataset((recording,), replace(policy, sources=banded)))
    (recording,) = scored.recordings
    notes += [f"{recording.name}: {note}" for note in scored.notes if note != UNCHECKED]
    if UNCHECKED in scored.notes and UNCHECKED not in notes:
        notes.append(UNCHECKED)
    for name, source in banded.items():
        frames, note = recording.frames[name], None
        if frames.verifier_score is None:
            note = f"{name} has a band but no second opinions in DATA, so each counts as late"
        elif (
            frames.verdict_delay_ns is None and source.band and source.band.pending is Pending.STOP
        ):
            note = UNTIMED_VERDICTS
        if note and note not in notes:
            notes.append(note)
    return recording


def _row_by_row(policy: Policy, sources: dict[str, Frames]) -> tuple[Policy, dict[str, Frames]]:
    """Times and a policy under which no row bears on the next."""
    step_ns = 2 * policy.latency_budget_ns + 1
    timed = {}
    for name, frames in sources.items():
        time_ns = np.arange(len(frames.score), dtype=np.int64) * step_ns
        timed[name] = replace(frames, arrival_ns=time_ns, stamp_ns=time_ns)
        policy = policy.with_source(name, timeout_s=2 * step_ns / NS_PER_S)
    return replace(policy, trigger=Trigger(), hold_s=0.0), timed


class _Replayer:
    """Feeds one machine the frames, and the ticks and verdicts that fall between them."""

    def __init__(self, policy: Policy, sources: dict[str, Frames]) -> None:
        self._machine = Machine(policy)
        self._policy_id = policy_id(policy)
        self._sources = sources
        self._first = next(iter(sources))
        self._log = StopLog()
        self._log.note(0, self._machine.decision, self._policy_id)
        self._verdicts: list[tuple[int, int, Verdict]] = []
        """A heap by time, then by the index of the frame that asked."""
        count = len(sources[self._first].score)
        self._positive = np.zeros(count, bool)
        self._stopped = np.zeros(count, bool)
        self._decided_ns = np.zeros(count, np.int64)

    def run(self, end_ns: int) -> Replay:
        for index, frame in self._arrivals():
            self._pass_time(frame.ros_ns)
            if isinstance(frame, Drive):
                self._step(frame)
                continue
            frames = self._sources[frame.source]
            if frames.interrupted is not None and frames.interrupted[index]:
                self._step(Fault(frame.ros_ns, frame.ros_ns, Cause.OVERLOAD, frame.source))
            self._predict(index, frame, self._step(frame))
            if frames.verifier_score is not None or frames.remembered is not None:
                self._ask(index, frame, frames)
        self._pass_time(max([end_ns, *(due_ns for due_ns, _, _ in self._verdicts)]))
        wait_ns = (self._decided_ns - times(self._sources[self._first])[0]) * self._positive
        stops = self._log.close(end_ns)
        return Replay(self._positive, self._stopped, self._decided_ns, wait_ns, stops)

    def _arrivals(self) -> Iterator[tuple[int, Frame | Drive]]:
        # At equal times the first source goes last, so that its prediction sees the whole row.
        streams = [_inputs(name, self._sources[name]) for name in reversed(self._sources)]
        return heapq.merge(*streams, key=lambda indexed: indexed[1].ros_ns)

    def _ask(self, index: int, frame: Frame, frames: Frames) -> None:
        stamp_ns = frame.ros_ns if frame.stamp_ns is None else frame.stamp_ns
        if not self._machine.awaits(frame.source, stamp_ns):
            return
        band = self._machine.policy.sources[frame.source].band
        score = math.nan if frames.verifier_score is None else float(frames.verifier_score[index])
        delay_ns = 0 if frames.verdict_delay_ns is None else int(frames.verdict_delay_ns[index])
        if band and frames.remembered is not None and frames.remembered[index] >= band.bottom:
            score, delay_ns = math.nan, 0  # No image shows that object, so the verdict fails.
        elif math.isnan(score):
            return
        at_ns = frame.ros_ns + max(delay_ns, 0)
        verdict = Verdict(at_ns, at_ns, frame.source, stamp_ns, score)
        heapq.heappush(self._verdicts, (at_ns, index, verdict))

    def _pass_time(self, until_ns: int) -> None:
        while self._verdicts and self._verdicts[0][0] <= until_ns:
            at_ns, index, verdict = heapq.heappop(self._verdicts)
            self._run_timers(at_ns)
            if self._machine.awaits(verdict.source, verdict.stamp_ns):
                self._predict(index, verdict, self._step(verdict))
        self._run_timers(until_ns)

    def _run_timers(self, until_ns: int) -> None:
        while (due_ns := self._machine.deadline_ns()) is not None and due_ns <= until_ns:
            self._step(Tick(due_ns, due_ns))

    def _step(self, item: Input) -> Decision:
        decision = self._machine.step(item)
        self._log.note(item.ros_ns, decision, self._policy_id)
        return decision

    def _predict(self, index: int, item: Frame | Verdict, decision: Decision) -> None:
        if item.source == self._first:
            self._stopped[index] |= decision.stop
            if not self._positive[index]:
                self._positive[index], self._decided_ns[index] = decision.positive, item.ros_ns


def _inputs(source: str, frames: Frames) -> Iterator[tuple[int, Frame | Drive]]:
    """A source's frames with their indices, and the commands that rechecked it between them."""
    if not (found := frames.rechecks):
        return _frames(source, frames)
    columns = (column.tolist() for column in (found.after, found.time_ns, found.score, found.fault))
    drives = (
        (after, Drive(ns, ns, Twist(), (Recheck(source, score, score, _cause(fault)),)))
        for after, ns, score, fault in zip(*columns, strict=True)
    )
    return heapq.merge(drives, _frames(source, frames), key=lambda indexed: indexed[0])


def _cause(fault: int) -> Cause | None:
    return None if fault == NO_FAULT else Cause(fault)


def _frames(source: str, frames: Frames) -> Iterator[tuple[int, Frame]]:
    assert frames.arrival_ns is not None and frames.stamp_ns is not None
    columns = zip(frames.arrival_ns, frames.stamp_ns, frames.score, strict=True)
    for index, (arrival, stamp, score) in enumerate(columns):
        arrival_ns = int(arrival)
        counted = frames.counted is not None and bool(frames.counted[index])
        frame = Frame(arrival_ns, arrival_ns, source, int(stamp), float(score), counted)
        if frames.fault is not None and frames.fault[index] != NO_FAULT:
            frame = frame._replace(fault=Cause(frames.fault[index]))
        yield index, frame
