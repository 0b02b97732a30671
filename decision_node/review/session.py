"""One person's review: their cases, their answers on disk, and what those add up to."""

from __future__ import annotations

import itertools
import os
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.units import NS_PER_MS
from decision_node.errors import InputError
from decision_node.labels.attach import LabelReader
from decision_node.labels.label_file import Interval, Sampling, editing, label_path, now
from decision_node.labels.votes import (
    SILENT,
    Agreement,
    LabelPieces,
    merge_labels,
    pair_agreements,
    refuse_contradictions,
)
from decision_node.recording import DataOptions, Dataset, Label, Recording
from decision_node.replay.frames import replay_stops
from decision_node.review.cases import Case, Span, find_cases, short_spans
from decision_node.stats.events import find_events
from decision_node.stats.spans import Spans
from decision_node.stats.timeline import Timeline
from decision_node.tables.layout import shared_engine

SHORTEST_DISPUTE_NS = 100 * NS_PER_MS
"""Two people never drag an edge to the same instant, and a third cannot judge less than this."""


@dataclass(frozen=True)
class CaseAnswer:
    """``Label.UNLABELLED`` is "unsure". Beside its ``hazards``, a hazard's case is clear."""

    label: Label
    hazards: tuple[Span, ...] = ()


@dataclass(frozen=True)
class ReviewProgress:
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
        self.stops = [
            r.rollout.stops if r.rollout and not options.policy else replay_stops(r, self.policy)
            for r in self.recordings
        ]
        self._pieces: dict[int, LabelPieces] = {}
        self._events = np.zeros((len(self.recordings), 3), int)
        for index in range(len(self.recordings)):
            self._recount(index)

        known = {
            case: rows
            for index, own in enumerate(self._rows)
            for case, rows in _cases_of_rows(index, own).items()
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
        self.answers = {index: _answer_of(mine[case]) for index, case in enumerate(resumed)}
        self._history: list[tuple[int, list[Interval]]] = [(index, []) for index in self.answers]

    def answer(self, index: int, answer: CaseAnswer) -> None:
        """The rows are on disk when this returns."""
        case = self.cases[index]
        rows = _rows_of(answer, case, self.recordings[case.recording].name, self.by)
        earlier = [row for row in self._mine(self._rows[case.recording]) if row.case != case.id]
        refuse_contradictions([*earlier, *(replace(row, origin="this answer") for row in rows)])
        self._history.append((index, self._store(index, rows)))

    def undo(self) -> int | None:
        """Take back the last answer, from this session or an earlier one; returns its case."""
        if not self._history:
            return None
        self._store(*self._history[-1])
        return self._history.pop()[0]

    def progress(self) -> ReviewProgress:
        events, staged, left_out = self._events.sum(axis=0).tolist()
        return ReviewProgress(events, staged, left_out, pair_agreements(self._pieces.values()))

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

    def _mine(self, rows: Sequence[Interval]) -> list[Interval]:
        return [row for row in rows if row.labeller == self._me]

    def _disputes(self) -> Iterator[Case]:
        for index, pieces in self._pieces.items():
            unsettled = pieces.disputed & (pieces.people.get(self._me, SILENT) == SILENT)
            spans = Spans(pieces.start_ns, pieces.end_ns).take(unsettled)
            for start, end in short_spans(self.recordings[index], spans, 1):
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
            self.answers[index] = _answer_of(rows)
        else:
            self.answers.pop(index, None)
        self._rows[case.recording] = self._labels.rows(recording)
        self._recount(case.recording)
        return before

    def _recount(self, index: int) -> None:
        labelled, _, pieces = merge_labels([self.recordings[index]], [self._rows[index]], None)
        self._pieces.pop(index, None)
        if pieces:
            self._pieces[index] = pieces[0]
        events = find_events(Timeline.of(labelled, next(iter(self.policy.sources))))
        counted = events.counted
        self._events[index] = counted.sum(), (counted & events.staged).sum(), (~counted).sum()


def _check(recordings: Sequence[Recording]) -> None:
    for recording in recordings:
        if recording.duration_ns is None:
            raise InputError(f"{recording.path} has no times to review by; give it a time column")
        if not os.access(folder := label_path(recording).parent, os.W_OK):
            raise InputError(f"cannot write labels in {folder}; copy the recordings elsewhere")


def _cases_of_rows(recording: int, rows: Iterable[Interval]) -> dict[Case, list[Interval]]:
    """The cases that these rows answer, whatever seed and policy once found them."""
    by_id = defaultdict(list)
    for row in rows:
        if row.case:
            by_id[row.case].append(row)
    cases = {}
    for answers in by_id.values():
        if core := [row for row in answers if row.sampling is not Sampling.CONTEXT]:
            span = min(row.start_ns for row in core), max(row.end_ns for row in core)
            if (case := Case(recording, *span, core[0].sampling)).id == core[0].case:
                cases[case] = answers
    return cases


def _rows_of(answer: CaseAnswer, case: Case, recording: str, by: str) -> list[Interval]:
    """A hazard may reach out of its case. That part was not drawn, and is marked as context."""
    whole = Interval(
        recording, case.start_ns, case.end_ns, answer.label, by, now(), case.sampling, case=case.id
    )
    if answer.label is not Label.HAZARD or not answer.hazards:
        return [whole]
    rows = []
    edges = {case.start_ns, case.end_ns, *itertools.chain(*answer.hazards)}
    for start_ns, end_ns in itertools.pairwise(sorted(edges)):
        hazard = any(start <= start_ns < end for start, end in answer.hazards)
        row = replace(whole, start_ns=start_ns, end_ns=end_ns, label=Label(int(hazard)))
        if case.start_ns <= start_ns < case.end_ns:
            rows.append(row)
        elif hazard:
            rows.append(replace(row, sampling=Sampling.CONTEXT))
    return rows


def _answer_of(rows: Sequence[Interval]) -> CaseAnswer:
    hazards: list[Span] = []
    for start_ns, end_ns in sorted((r.start_ns, r.end_ns) for r in rows if r.label is Label.HAZARD):
        if hazards and hazards[-1][1] >= start_ns:
            start_ns = hazards.pop()[0]
        hazards.append((start_ns, end_ns))
    return CaseAnswer(max(row.label for row in rows), tuple(hazards))
