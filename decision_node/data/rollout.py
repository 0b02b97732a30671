"""A rollout's header and journal, and what they say about its frames and stops."""

from __future__ import annotations

import json
import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.inputs import (
    MARKS,
    Action,
    Command,
    Drive,
    Fault,
    Frame,
    Recheck,
    Swap,
    Verdict,
)
from decision_node.core.machine import Machine
from decision_node.data.bags.bag import Bag
from decision_node.errors import InputError
from decision_node.policy_file import policy_id
from decision_node.recording import Commands, Rollout, StopLog
from decision_node.rollouts.journal import (
    HEADER_TOPIC,
    JOURNAL_TOPIC,
    Entry,
    Header,
    decode_entry,
    decode_header,
    reading_journal,
)

TimedRecheck = tuple[int, int, Recheck]
"""With how many of its source's frames came before it, and its time from the recording's start."""


def read_header(bag: Bag) -> Header | None:
    """None for a bag that is not a rollout."""
    for _, _, data in bag.messages([HEADER_TOPIC]):
        return decode_header(data, str(bag.path))
    return None


def read_entries(bag: Bag) -> Iterator[Entry]:
    """The journal in order. ``lost`` also counts the entries that damage to the file took."""
    header = read_header(bag)
    expected = header.first_number if header else 0
    origin = str(bag.path)
    for _, _, data in bag.messages([JOURNAL_TOPIC]):
        entry = decode_entry(data, origin)
        if entry.number < expected:
            raise InputError(
                f"{origin}: its journal runs backwards at entry {entry.number}; "
                "keep each rollout's files in a folder of their own"
            )
        if entry.number - expected > entry.lost:
            entry = entry._replace(lost=entry.number - expected)
        expected = entry.number + 1
        yield entry


def read_history(bag: Bag) -> History | None:
    if (header := read_header(bag)) is None:
        return None
    with reading_journal(str(bag.path)):
        history = History(header)
        for entry in read_entries(bag):
            history.add(entry)
    return history


@dataclass(slots=True)
class JournalFrame:
    """A frame as the node saw it, in ROS time."""

    arrival_ns: int
    stamp_ns: int
    score: float
    message: tuple[str, int] | None
    interrupted: bool
    counted: bool = False
    shared: bool = False
    full_score: float | None = None
    fault: Cause | None = None
    remembered: float = 0.0
    verifier_score: float = math.nan
    verdict_delay_ns: int = 0


class History:
    """Takes a journal's entries in order, and keeps what the offline commands need."""

    def __init__(self, header: Header) -> None:
        self.header = header
        self.frames: dict[str, list[JournalFrame]] = defaultdict(list)
        self.rechecks: dict[str, list[TimedRecheck]] = defaultdict(list)
        self.has_drives = False
        self._commands: list[tuple[int, float, float, float, float]] = []
        self._braking = False
        self.policies = [(0, header.policy)]
        self._policy_id = policy_id(header.policy)
        self._decision = Machine(header.policy, header.machine).decision
        self._stops = StopLog()
        self._stops.note(0, self._decision, self._policy_id)
        self._marks: list[tuple[int, Action]] = []
        self._lost = 0
        self._shadow = bool(header.output_stage["shadow"])
        self._interrupted: set[str] = set()
        self._unanswered: dict[tuple[str, int], JournalFrame] = {}
        self._heard_ns = header.start_ns
        """When the verifier last answered, or was last owed nothing."""

    def add(self, entry: Entry) -> None:
        item = entry.input
        time_ns = item.ros_ns - self.header.start_ns
        self._lost += entry.lost
        self._shadow |= entry.output.shadow
        if isinstance(item, Swap):
            self.policies.append((time_ns, item.policy))
            self._policy_id = policy_id(item.policy)
        self._interrupted.update(self._interrupts(entry))
        if isinstance(item, Frame):
            self._add_frame(item, entry.message)
        elif isinstance(item, Drive):
            self.has_drives = True
            self._commands.append((time_ns, *item.wanted, entry.passed))
            for each in item.rechecks:
                self.rechecks[each.source].append((len(self.frames[each.source]), time_ns, each))
        elif isinstance(item, Verdict):
            if frame := self._unanswered.pop((item.source, item.stamp_ns), None):
                frame.verifier_score = item.score
                frame.verdict_delay_ns = item.ros_ns - frame.arrival_ns
        elif isinstance(item, Command) and item.action in (*MARKS, Action.RANDOM_CLIP):
            self._marks.append((time_ns, item.action))
        was_braking, self._braking = self._braking, entry.output.stop and not entry.output.shadow
        if self._braking and not was_braking:
            self._commands.append((time_ns, math.nan, math.nan, math.nan, 0.0))
        decision = (
            entry.decision._replace(unsure=True) if self._no_verdict(entry) else entry.decision
        )
        self._stops.note(time_ns, decision, self._policy_id)
        self._decision = entry.decision

    def frames_of(self, sources: Sequence[str]) -> list[JournalFrame]:
        """The first source's frames, and the others' only from before or after it was in use."""
        frames: list[JournalFrame] = []
        for other in (self.frames[name] for name in sources):
            first_ns, last_ns = (
                (frames[0].arrival_ns, frames[-1].arrival_ns) if frames else (-1, -1)
            )
            before = [frame for frame in other if frame.arrival_ns < first_ns]
            frames = before + frames + [frame for frame in other if frame.arrival_ns > last_ns]
        return frames

    def commands(self) -> Commands | None:
        if not self.has_drives:
            return None
        time_ns, *numbers = zip(*self._commands, strict=True)
        return Commands(np.array(time_ns, np.int64), *np.array(numbers, float))

    def rollout(self, duration_ns: int) -> Rollout:
        return Rollout(
            self.header.id,
            self.header.robot_id,
            tuple(self.policies),
            self._stops.close(duration_ns),
            tuple(self._marks),
            self._lost,
            self._shadow,
            self.header.clip_s,
            self.header.first_number > 0,
            json.dumps(self.header.scene) if self.header.scene else "",
        )

    def _add_frame(self, item: Frame, message: tuple[str, int] | None) -> None:
        stamp_ns = item.ros_ns if item.stamp_ns is None else item.stamp_ns
        interrupted = item.source in self._interrupted
        self._interrupted.discard(item.source)
        frame = JournalFrame(
            item.ros_ns, stamp_ns, item.score, message, interrupted, item.counted, item.shared
        )
        frame.full_score, frame.fault = item.full_score, item.fault
        frame.remembered = item.remembered
        self.frames[item.source].append(frame)
        if self.policies[-1][1].sources[item.source].band:
            self._unanswered.setdefault((item.source, stamp_ns), frame)

    def _interrupts(self, entry: Entry) -> list[str]:
        """The sources whose window was emptied by something that their frames do not show."""
        item = entry.input
        clock_failed = (
            Cause.CLOCK in entry.decision.causes
            and Cause.CLOCK not in self._decision.causes
            and not isinstance(item, Frame)
        )
        if isinstance(item, Fault) and item.source and not entry.lost:
            return [item.source]
        if entry.lost or clock_failed or isinstance(item, (Swap, Fault)):
            return list(self.policies[-1][1].sources)
        return []

    def _no_verdict(self, entry: Entry) -> bool:
        """Whether the stop rests on a second opinion that failed or is overdue."""
        item, budget_ns = entry.input, self.policies[-1][1].latency_budget_ns
        if Cause.ESCALATION not in self._decision.causes or isinstance(item, Verdict):
            self._heard_ns = item.ros_ns
        if Cause.ESCALATION not in entry.decision.causes:
            return False
        if isinstance(item, Verdict):
            return math.isnan(item.score) or item.ros_ns - item.stamp_ns > budget_ns
        return item.ros_ns - self._heard_ns > budget_ns
