"""One person's review: their cases, their answers, and what everybody's answers add up to."""

from __future__ import annotations

import zlib
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from decision_node.core.units import NS_PER_MS
from decision_node.errors import InputError
from decision_node.labels.label_file import Interval, Sampling, label_path
from decision_node.labels.votes import Agreement, pair_agreements, refuse_contradictions
from decision_node.recording import DataOptions, Dataset, Label
from decision_node.review.answers import (
    CaseAnswer,
    Contradiction,
    Lane,
    Overlap,
    Speaker,
    Stretch,
    answer_of,
    cases_of,
    contradicted,
    lanes_of,
    painted,
    pairs_of,
    rows_of,
    spans_of,
    standing,
    within,
    within_any,
)
from decision_node.review.cases import JOIN_NS, Case, RecordedStops, Span, find_cases, short_spans
from decision_node.review.claims import Claims
from decision_node.review.doubts import find_doubts
from decision_node.review.store import LabelStore
from decision_node.review.watching import WatchLog
from decision_node.stats.events import find_events
from decision_node.stats.spans import Spans, minus, union
from decision_node.stats.timeline import Timeline

SHORTEST_DISPUTE_NS = 100 * NS_PER_MS
"""Two people never drag an edge to the same instant, and nobody can judge less than this."""
OVERLAP_EVERY = 5
"""One case in so many is one that another person has answered, to measure agreement."""
SECOND_LOOK = "second_look"

_BY_DETECTOR = (Sampling.STOP, Sampling.SECOND_OPINION, Sampling.NEAR_MISS)


@dataclass(frozen=True)
class ReviewProgress:
    """Events with a labelled start in a fair sample, and those that are not such."""

    events: int
    staged: int
    left_out: int
    agreements: dict[tuple[str, str], Agreement]


class ReviewSession:
    """``dataset`` must have been read without ``merge_labels``. A case keeps its index."""

    def __init__(self, dataset: Dataset, options: DataOptions, by: str, seed: int = 0) -> None:
        self.recordings, self.policy, self.by = dataset.recordings, dataset.policy, by
        self._me, self.own_policies = by.casefold(), not options.policy
        self.store = LabelStore(self.recordings, options, by)
        self.stops = RecordedStops(self.recordings, self.policy, not self.own_policies)
        self._paths = [label_path(recording) for recording in self.recordings]
        self.claims = Claims((path.parent for path in self._paths), self._me)
        self.logs: dict[int, WatchLog] = defaultdict(WatchLog)
        self.lanes: dict[int, list[Lane]] = {}
        self.events = np.zeros((len(self.recordings), 3), int)
        """For each recording, as in ``ReviewProgress``."""
        self.version = 0
        """Grows with every change of the labels."""
        self.cases: list[Case] = []
        self.queues: list[str | None] = []
        """Each case's queue; None while there is no reason to ask it."""
        self.answers: dict[int, CaseAnswer] = {}
        """What this person's rows say now of each case that they have answered."""
        self._indices: dict[int, dict[str, int]] = defaultdict(dict)

        everything = range(len(self.recordings))
        known = {c: rows for i in everything for c, rows in cases_of(i, self.rows(i)).items()}
        mine = {case: own for case, rows in known.items() if (own := self._mine(rows))}
        # Everybody gets their own order, so that two who start together rarely meet.
        seed = seed << 32 | zlib.crc32(self._me.encode(errors="replace"))
        self._add(sorted(mine, key=lambda case: mine[case][0].made_s))
        self._add(case for index in everything for case in self._disputes(index))
        self._add(case for index in everything for case in self._doubts(index))
        answered = {(case.recording, case.id) for case in known}
        self._add(find_cases(self.recordings, self.stops.every, self.policy, seed, answered))
        self._take_changes()

    # Reading

    def refresh(self) -> None:
        """Take in what other labellers and judges have written."""
        try:
            self.store.refresh()
        finally:
            self._take_changes()

    def rows(self, recording: int) -> Sequence[Interval]:
        return self.store.labels[recording].rows

    def progress(self) -> ReviewProgress:
        events, staged, left_out = self.events.sum(axis=0).tolist()
        pieces = (each.pieces for each in self.store.labels.values() if each.pieces)
        return ReviewProgress(events, staged, left_out, pair_agreements(pieces))

    @property
    def second_looks(self) -> set[Case]:
        return {c for c, queue in zip(self.cases, self.queues, strict=True) if queue == SECOND_LOOK}

    def overlap_is_due(self) -> bool:
        queues = [self.queues[index] for index in self.answers if self.queues[index]]
        return len(queues) + 1 >= OVERLAP_EVERY * (queues.count(SECOND_LOOK) + 1)

    def claim(self, index: int | None) -> list[int]:
        """Say which case this person has open, and learn which the others have."""
        if index is None:
            self.claims.release()
        else:
            self.claims.claim(self._paths[self.cases[index].recording], self.cases[index].id)
        found = (
            self._indices[self._paths.index(path)].get(case_id)
            for path, case_id in self.claims.of_others()
            if path in self._paths
        )
        # Each side of a dispute must see it.
        return [i for i in found if i is not None and self.queues[i] != Sampling.DISAGREEMENT.value]

    def judge_waits(self, recording: int, span: Span) -> bool:
        """Whether an open case there asks about a judge's answer, which must not show."""
        return any(
            self.queues[index] == Sampling.SCORE.value and index not in self.answers
            for index in self._indices[recording].values()
            if self.cases[index].start_ns < span[1] and span[0] < self.cases[index].end_ns
        )

    def index_of(self, recording: int, case_id: str) -> int | None:
        return self._indices[recording].get(case_id)

    def opinions(self, case: Case) -> list[Interval]:
        """Everybody's rows, but only where they disagree: a second look has to be blind."""
        if case.sampling is not Sampling.DISAGREEMENT:
            return []
        like = Interval("", 0, 0, Label.CLEAR)
        return [
            replace(like, start_ns=start_ns, end_ns=end_ns, label=label, by=lane.name)
            for lane in self.lanes[case.recording]
            if lane.speaker not in (Speaker.MODEL, Speaker.OPERATOR)
            for start_ns, end_ns, label, _ in within(lane.stretches, case.start_ns, case.end_ns)
        ]

    def drawn(self, index: int) -> CaseAnswer:
        """What this person's rows say in a case, whichever answer they came from."""
        case = self.cases[index]
        return self.answers.get(index) or answer_of(
            within(self._standing(case.recording), case.start_ns, case.end_ns)
        )

    def other_parts(self, index: int) -> list[int]:
        """The cases that go on from this one, as a stop does that was long or was rotated."""
        case, following = self.cases[index], self.stops.following
        if case.sampling in (Sampling.RANDOM, Sampling.NEAR_MISS, Sampling.DISAGREEMENT):
            return []

        def meet(first: Case, second: Case) -> bool:
            if following.get(first.recording) != second.recording:
                return first.recording == second.recording and first.end_ns == second.start_ns
            end_ns = self.recordings[first.recording].duration_ns or 0
            return first.end_ns >= end_ns and second.start_ns <= 0

        alike = [i for i, other in enumerate(self.cases) if other.sampling is case.sampling]
        parts = [index]
        for part in parts:
            this = self.cases[part]
            near = (i for i in alike if meet(this, self.cases[i]) or meet(self.cases[i], this))
            parts += [i for i in near if i not in parts]
        return parts[1:]

    # Writing. The rows are on disk when a method returns, and unchanged when it raises.

    def answer(self, index: int, answer: CaseAnswer, overlap: Overlap = Overlap.ASK) -> None:
        """A hazard may reach out of its case. That part was not drawn, and is marked as context."""
        case = self.cases[index]
        if case.watched:
            raise InputError("this answer was given in the recording view; change it there")
        span, drawn = (case.start_ns, case.end_ns), answer.label is Label.HAZARD and answer.hazards
        said = [Stretch(*span, answer.label)]
        if drawn:
            said = painted([Stretch(*span, Label.CLEAR)], answer.stretches())

        def guarded(rows: Sequence[Interval]) -> list[Lane]:
            # A dispute and a mark are shown in order to be overruled.
            rows = () if case.sampling is Sampling.DISAGREEMENT else rows
            others = (row for row in rows if row.case != case.id or row.labeller != self._me)
            lanes = lanes_of(self.recordings[case.recording], others, self._me)
            marked = case.sampling is Sampling.MARK
            return [lane for lane in lanes if not (marked and lane.speaker is Speaker.OPERATOR)]

        self._save(case, said, {case.sampling: Spans.of([span])}, guarded, overlap)

    def answer_watched(
        self, recording: int, answer: CaseAnswer, removed: Sequence[Span], overlap: Overlap
    ) -> None:
        """Save what was played. It is clear, apart from the hazards that stand and those drawn.

        With the label "unsure", that is the label of what is drawn, or else of all that was played.
        """
        log, gone = self.logs[recording], union(Spans.of(removed))
        scope, drawn = union(log.watched, gone), answer.stretches()
        rest = Label.CLEAR if drawn or answer.label is Label.HAZARD else answer.label
        hazards = [each for each in self._standing(recording) if each.label is Label.HAZARD]
        kept = within_any(hazards, minus(log.watched, gone))
        said = painted(painted([Stretch(*span, rest) for span in pairs_of(scope)], kept), drawn)
        if not said:
            raise InputError("nothing has been watched or drawn; play some of the recording first")

        def guarded(rows: Sequence[Interval]) -> Iterator[Lane]:
            for lane in lanes_of(self.recordings[recording], rows, self._me):
                if lane.speaker is Speaker.ME:  # Removing a hazard was itself the decision.
                    lane = lane._replace(stretches=painted(lane.stretches, within_any(said, gone)))
                yield lane

        span = said[0].start_ns, max(each.end_ns for each in said)
        case = Case(recording, *span, Sampling.SCORE, watched=True)
        self._save(case, said, {Sampling.FULL: log.verified}, guarded, overlap)
        log.forget()

    def undo(self) -> int | None:
        """Take back the last answer, from this session or an earlier one; returns its case."""
        return self._step(self.store.undo)

    def redo(self) -> int | None:
        return self._step(self.store.redo)

    def _step(self, step: Callable[[], tuple[int, Interval] | None]) -> int | None:
        self.refresh()
        done = step()
        self._take_changes()
        if not done:
            return None
        recording, row = done
        if (index := self.index_of(recording, row.case)) is None:  # Its times were edited by hand.
            self._add([case := Case(recording, row.start_ns, row.end_ns, Sampling.SCORE, True)])
            index = self.index_of(recording, case.id)
        return index

    def _save(
        self,
        case: Case,
        said: Sequence[Stretch],
        samplings: Mapping[Sampling, Spans],
        guarded: Callable[[Sequence[Interval]], Iterable[Lane]],
        overlap: Overlap,
    ) -> None:
        """``guarded`` gives the lanes that may not be contradicted without asking."""
        index, sources = case.recording, list(self.policy.sources)
        name, at = self.recordings[index].name, self.store.next_at()
        like = Interval(name, 0, 0, Label.CLEAR, self.by, at, case=case.id, origin="this answer")
        other = Sampling.SCORE if case.watched else Sampling.CONTEXT
        with self.store.editing(index) as saved:
            labels = self.store.labels[index]
            rows = labels.rows if saved == labels.saved else self.store.checked(index, saved).rows
            span = said[0].start_ns, max(each.end_ns for each in said)
            rows = [row for row in rows if row.start_ns < span[1] and span[0] < row.end_ns]
            mine = self._mine(rows)
            lanes = [x for x in guarded(rows) if x.speaker not in (Speaker.OTHER, Speaker.MODEL)]
            found = list(contradicted(said, standing(mine), lanes))
            if overlap is Overlap.KEEP:
                for _, stretch in reversed(found):
                    said = painted(said, [stretch])
            if len(sources) == 1:
                said = [
                    s._replace(source=sources[0]) if s.label is Label.HAZARD else s for s in said
                ]
            new = rows_of(said, samplings, other, like)
            refuse_contradictions([*(row for row in mine if row.case != case.id), *new])
            if found and overlap is Overlap.ASK:
                raise Contradiction(found)
            self.store.put(index, saved, new)
        self._take_changes()

    # Keeping the cases in step with the labels

    def _mine(self, rows: Iterable[Interval]) -> list[Interval]:
        return [row for row in rows if row.labeller == self._me]

    def _standing(self, recording: int) -> Sequence[Stretch]:
        mine = (lane.stretches for lane in self.lanes[recording] if lane.speaker is Speaker.ME)
        return next(mine, ())

    def _add(self, cases: Iterable[Case]) -> None:
        for case in cases:
            indices = self._indices[case.recording]
            if indices.setdefault(case.id, len(self.cases)) == len(self.cases):
                self.cases.append(case)
                self.queues.append(None)

    def _take_changes(self) -> None:
        for index in sorted(self.store.changed):
            labelled = self.store.labels[index].labelled
            events = find_events(Timeline.of([labelled], next(iter(self.policy.sources))))
            counted = events.counted
            self.events[index] = counted.sum(), (counted & events.staged).sum(), (~counted).sum()
            self.lanes[index] = lanes_of(self.recordings[index], self.rows(index), self._me)
            self._sort_cases(index)
            self.version += 1
        self.store.changed.clear()

    def _sort_cases(self, recording: int) -> None:
        rows, mine = self.rows(recording), self._standing(recording)
        known = cases_of(recording, rows)
        raised = [*self._disputes(recording), *self._doubts(recording)]
        for_anyone = (c for c in known if not (c.watched or c.sampling is Sampling.DISAGREEMENT))
        self._add([*raised, *for_anyone, *(c for c in known if self._mine(known[c]))])
        answered, live = {c.id: own for c, own in known.items()}, {c.id for c in raised}
        indices = list(self._indices[recording].values())
        spans = Spans.of((self.cases[i].start_ns, self.cases[i].end_ns) for i in indices)
        reviewed = spans_of((row for row in rows if row.case), Label.CLEAR, Label.HAZARD)
        has_news = minus(union(spans), reviewed).touches(spans)
        new_to_me = minus(union(spans), spans_of(mine)).touches(spans)
        for index, is_new, unseen in zip(indices, has_news, new_to_me, strict=True):
            case = self.cases[index]
            theirs = sorted(answered.get(case.id, ()), key=lambda row: row.made_s)
            own, labellers = self._mine(theirs), {row.labeller for row in theirs}
            queue: str | None = case.sampling.value
            if case.watched:
                queue = None
            elif case.sampling is Sampling.DISAGREEMENT:
                queue = queue if own or case.id in live else None
            elif theirs and theirs[0].labeller != self._me:
                queue = SECOND_LOOK if own or (unseen and len(labellers) == 1) else None
            elif not own and case.sampling is Sampling.SCORE:
                queue = queue if case.id in live else None
            elif not own and case.sampling in _BY_DETECTOR and not is_new:
                queue = None
            self.queues[index] = queue
            self.answers.pop(index, None)
            if own:
                self.answers[index] = answer_of(within_any(mine, spans_of(own)))

    def _disputes(self, index: int) -> Iterator[Case]:
        """A dispute stays open for whoever has not yet answered it as one."""
        if not (pieces := self.store.labels[index].pieces):
            return
        settled = (r for r in self._mine(self.rows(index)) if r.sampling is Sampling.DISAGREEMENT)
        disputed = union(Spans(pieces.start_ns, pieces.end_ns).take(pieces.disputed))
        for start, end in short_spans(
            self.recordings[index], minus(disputed, spans_of(settled)), 1
        ):
            if end - start >= SHORTEST_DISPUTE_NS:
                yield Case(index, start, end, Sampling.DISAGREEMENT)

    def _doubts(self, index: int) -> list[Case]:
        """Where a judge and the detector differ or the judge failed, unless people have looked."""
        recording, labels = self.recordings[index], self.store.labels[index]
        doubts = find_doubts(recording, labels.rows, self.stops.shown[index])
        found = union(doubts.missed, doubts.false_stops, doubts.unsure)
        if not len(found):
            return []
        spans = Spans.of(short_spans(recording, found, JOIN_NS))
        decided = labels.labelled.labels
        people = spans_of(row for row in labels.rows if not row.by_model)
        waiting = minus(found, union(people, Spans(decided.start_ns, decided.end_ns)))
        return [
            Case(index, *s, Sampling.SCORE) for s in pairs_of(spans.take(waiting.touches(spans)))
        ]
