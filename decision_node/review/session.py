"""One person's sitting: their cases, their answers on disk, and what those add up to."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np

from decision_node.core.units import NS_PER_MS
from decision_node.errors import InputError
from decision_node.labels.attach import LabelReader
from decision_node.labels.label_file import Interval, Sampling, editing, label_path
from decision_node.labels.merge import Evidence, merge_labels
from decision_node.labels.votes import (
    SILENT,
    Agreement,
    pair_agreements,
    refuse_contradictions,
)
from decision_node.recording import DataOptions, Dataset, Recording, Stop
from decision_node.replay.frames import replay
from decision_node.review.cases import (
    Answer,
    Case,
    answer_of,
    cases_of_rows,
    find_cases,
    rows_of,
    short_spans,
)
from decision_node.stats.events import find_events
from decision_node.stats.timeline import Timeline
from decision_node.tables.layout import shared_engine

SHORTEST_DISPUTE_NS = 100 * NS_PER_MS
"""Two people never drag an edge to the same instant, and a third cannot judge less than this."""


@dataclass(frozen=True)
class Progress:
    """Events with a labelled start in a fair sample, and those that are not such."""

    events: int
    staged: int
    left_out: int
    agreements: dict[tuple[str, str], Agreement]


class ReviewSession:
    """``dataset`` must have been read without ``merge_labels``."""

    def __init__(self, dataset: Dataset, options: DataOptions, by: str, seed: int = 0) -> None:
        self.recordings, self.policy, self.by = dataset.recordings, dataset.policy, by
        self._me = by.casefold()
        _check(self.recordings)
        shared_engine()  # Start it now, and not at the first key press.
        beside = {label_path(recording).resolve() for recording in self.recordings}
        given = tuple(path for path in options.labels if path.resolve() not in beside)
        self._labels = LabelReader(replace(options, labels=given))
        self._rows = [self._labels.rows(recording) for recording in self.recordings]
        self.stops = [self._stops(r, replayed=bool(options.policy)) for r in self.recordings]
        self._evidence: dict[int, Evidence] = {}
        self._events = np.zeros((len(self.recordings), 3), int)
        for index in range(len(self.recordings)):
            self._recount(index)

        known = {
            case: rows
            for index, own in enumerate(self._rows)
            for case, rows in cases_of_rows(index, own).items()
        }
        mine = {case: own for case, rows in known.items() if (own := self._mine(rows))}
        resumed = sorted(mine, key=lambda case: mine[case][0].made_s)
        answered = {(case.recording, case.id) for case in known}
        fresh = find_cases(self.recordings, self.stops, self.policy, seed, answered)
        self.second_looks = {
            case
            for case, rows in known.items()
            if case not in mine
            and case.sampling is not Sampling.DISAGREEMENT
            and len({row.labeller for row in rows}) == 1
        }
        """Cases that one other person has answered, to measure agreement."""
        again = [case for case in known if case in self.second_looks]
        self.cases = [*resumed, *self._disputes(), *fresh, *again]
        self.answers = {index: answer_of(mine[case]) for index, case in enumerate(resumed)}
        self._history: list[tuple[int, list[Interval]]] = [(index, []) for index in self.answers]

    def answer(self, index: int, answer: Answer) -> None:
        """The rows are on disk when this returns."""
        case = self.cases[index]
        rows = rows_of(answer, case, self.recordings[case.recording].name, self.by)
        earlier = [row for row in self._mine(self._rows[case.recording]) if row.case != case.id]
        refuse_contradictions([*earlier, *(replace(row, origin="this answer") for row in rows)])
        self._history.append((index, self._store(index, rows)))

    def undo(self) -> int | None:
        """Take back the last answer, from this sitting or an earlier one; returns its case."""
        if not self._history:
            return None
        self._store(*self._history[-1])
        return self._history.pop()[0]

    def progress(self) -> Progress:
        events, staged, left_out = self._events.sum(axis=0).tolist()
        votes = ((evidence.timeline, evidence.people) for evidence in self._evidence.values())
        return Progress(events, staged, left_out, pair_agreements(votes))

    def opinions(self, case: Case) -> list[Interval]:
        """Others' rows, but only where they disagree: a second look has to be blind."""
        if case.sampling is not Sampling.DISAGREEMENT:
            return []
        return [
            row
            for row in self._rows[case.recording]
            if row.labeller != self._me
            and not row.by_model
            and row.start_ns < case.end_ns
            and case.start_ns < row.end_ns
        ]

    def _stops(self, recording: Recording, replayed: bool) -> tuple[Stop, ...]:
        if recording.rollout and not replayed:
            return recording.rollout.stops
        return replay(recording, self.policy).stops

    def _mine(self, rows: Sequence[Interval]) -> list[Interval]:
        return [row for row in rows if row.labeller == self._me]

    def _disputes(self) -> Iterator[Case]:
        for index, evidence in self._evidence.items():
            line, still_open = evidence.timeline, evidence.disputed
            if self._me in evidence.people:
                still_open = still_open & (evidence.people[self._me] == SILENT)
            for start, end in short_spans(line.start_ns[still_open], line.end_ns[still_open], 1):
                if end - start >= SHORTEST_DISPUTE_NS:
                    yield Case(index, start, end, Sampling.DISAGREEMENT)

    def _store(self, index: int, rows: Sequence[Interval]) -> list[Interval]:
        """Put these rows in place of this person's for a case, and return those."""
        case = self.cases[index]
        recording = self.recordings[case.recording]
        with editing(label_path(recording)) as saved:
            mine = self._mine(saved)
            before = [row for row in mine if row.case == case.id and row.is_about(recording.name)]
            saved[:] = [*(row for row in saved if row not in before), *rows]
        if rows:
            self.answers[index] = answer_of(rows)
        else:
            self.answers.pop(index, None)
        self._rows[case.recording] = self._labels.rows(recording)
        self._recount(case.recording)
        return before

    def _recount(self, index: int) -> None:
        self._evidence.pop(index, None)
        keep = partial(self._evidence.__setitem__, index)
        labelled, _ = merge_labels([self.recordings[index]], [self._rows[index]], None, keep)
        events = find_events(Timeline.of(labelled, next(iter(self.policy.sources))))
        counted = events.counted
        self._events[index] = counted.sum(), (counted & events.staged).sum(), (~counted).sum()


def _check(recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        if recording.duration_ns is None:
            raise InputError(f"{recording.path} has no times to review by; give it a time column")
        if not os.access(folder := label_path(recording).parent, os.W_OK):
            raise InputError(f"cannot write labels in {folder}; copy the recordings elsewhere")


NAME = "hazard.md"
MAX_BYTES = 1 << 16


def read_definition(given: Path | None, recordings: Sequence[Recording]) -> str | None:
    """The given file's text, else that of the first ``hazard.md`` beside a recording."""
    beside = (label_path(recording).with_name(NAME) for recording in recordings)
    path = given or next(
        (path for path in beside if path.is_file() and not path.is_symlink()), None
    )
    if path is None:
        return None
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 10} KiB; write a shorter definition")
    try:
        return content.decode("utf-8-sig").strip()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error
