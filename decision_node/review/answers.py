"""From what a person answered to label rows, and from rows back to what stands."""

from __future__ import annotations

import itertools
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import NamedTuple

import numpy as np

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.labels.label_file import Interval, Sampling, label_word
from decision_node.labels.marks import marked_intervals
from decision_node.recording import Label, Recording
from decision_node.review.cases import WATCHED, Case, Span
from decision_node.stats.spans import Spans, combine, minus, union

MOST_LISTED = 5


class Stretch(NamedTuple):
    start_ns: int
    end_ns: int
    label: Label
    source: str = ""
    """The source that should see a hazard."""


@dataclass(frozen=True)
class CaseAnswer:
    """``Label.UNLABELLED`` is "unsure". Beside its ``hazards``, a hazard's case is clear."""

    label: Label
    hazards: tuple[Span, ...] = ()
    sources: tuple[str, ...] = field(default=(), compare=False)
    """One for each hazard, or none."""

    def stretches(self) -> list[Stretch]:
        sources = self.sources or ("",) * len(self.hazards)
        pairs = zip(self.hazards, sources, strict=True)
        return [Stretch(*span, self.label, source) for span, source in pairs]


class Speaker(str, Enum):
    ME = "me"
    OTHER = "other"
    """Somebody else who uses ``review``."""
    REFERENCE = "reference"
    """The label topic or column, or rows that were made elsewhere."""
    OPERATOR = "operator"
    MODEL = "model"


class Lane(NamedTuple):
    """What one labeller says of a recording, in order of time."""

    speaker: Speaker
    name: str
    stretches: Sequence[Stretch]


class Overlap(str, Enum):
    """What to do where an answer contradicts a label that is there."""

    ASK = "ask"
    REPLACE = "replace"
    KEEP = "keep"


class Contradiction(InputError):
    """Nothing was written. ``found`` has each labeller's name with what they say instead."""

    def __init__(self, found: Sequence[tuple[str, Stretch]]) -> None:
        self.found = found
        listed = "; ".join(
            f"{name}: {label_word(label)} from {start / NS_PER_S:.2f} to {end / NS_PER_S:.2f} s"
            for name, (start, end, label, _) in found[:MOST_LISTED]
        )
        more = f" and {len(found) - MOST_LISTED:,} more" * (len(found) > MOST_LISTED)
        super().__init__(
            f'this answer contradicts {listed}{more}; send it with overlap "replace" or "keep"'
        )


# What stands


def standing(rows: Iterable[Interval]) -> list[Stretch]:
    """What one labeller's rows say now. Of two that overlap, the later one holds."""
    dated = sorted(((row.made_s, row) for row in rows), key=lambda pair: pair[0])
    edges_ns = sorted({ns for _, row in dated for ns in (row.start_ns, row.end_ns)})
    place = {ns: index for index, ns in enumerate(edges_ns)}
    said: dict[int, tuple[float, Label, tuple[str, ...]]] = {}
    for made_s, row in dated:
        hazard = row.label is Label.HAZARD
        for piece in range(place[row.start_ns], place[row.end_ns]):
            before_s, before, named = said.get(piece, (0.0, None, ()))
            sources: tuple[str, ...] = (row.hazard_source,) if hazard and row.hazard_source else ()
            if before is row.label and (before_s == made_s or not sources):
                sources = tuple(dict.fromkeys(named + sources))
            said[piece] = made_s, row.label, sources
    return joined(
        Stretch(edges_ns[piece], edges_ns[piece + 1], label, source)
        for piece, (_, label, sources) in said.items()
        for source in sources or ("",)
    )


def joined(stretches: Iterable[Stretch]) -> list[Stretch]:
    """In order of time, with those that meet and say the same made one."""
    alike: dict[tuple[Label, str], list[Stretch]] = defaultdict(list)
    for each in sorted(stretches):
        run = alike[each.label, each.source]
        if run and run[-1].end_ns >= each.start_ns:
            run[-1] = run[-1]._replace(end_ns=max(run[-1].end_ns, each.end_ns))
        else:
            run.append(each)
    return sorted(itertools.chain(*alike.values()))


def within(stretches: Iterable[Stretch], start_ns: int, end_ns: int) -> list[Stretch]:
    return [
        Stretch(max(start, start_ns), min(end, end_ns), label, source)
        for start, end, label, source in stretches
        if start < end_ns and start_ns < end
    ]


def within_any(stretches: Sequence[Stretch], spans: Spans) -> list[Stretch]:
    return [each for span in pairs_of(spans) for each in within(stretches, *span)]


def spans_of(stretches: Iterable[Stretch | Interval], *labels: Label) -> Spans:
    """The time that has one of these labels, or any."""
    chosen = (each for each in stretches if not labels or each.label in labels)
    return union(Spans.of((each.start_ns, each.end_ns) for each in chosen))


def pairs_of(spans: Spans) -> list[Span]:
    return list(zip(spans.start_ns.tolist(), spans.end_ns.tolist(), strict=True))


def lanes_of(recording: Recording, rows: Iterable[Interval], me: str) -> list[Lane]:
    """``recording`` has only its own labels, and ``me`` is a labeller's name in lower case."""
    by_labeller: dict[str, list[Interval]] = defaultdict(list)
    for row in rows:
        by_labeller[row.labeller].append(row)
    own = recording.labels
    columns = own.start_ns.tolist(), own.end_ns.tolist(), map(Label, own.hazard.tolist())
    lanes = [
        Lane(Speaker.ME, "you", standing(by_labeller.pop(me, ()))),
        Lane(Speaker.REFERENCE, "ground truth", joined(map(Stretch, *columns))),
        Lane(Speaker.OPERATOR, "operator", standing(marked_intervals(recording))),
    ]
    for _, theirs in sorted(by_labeller.items()):
        person = Speaker.OTHER if any(row.case for row in theirs) else Speaker.REFERENCE
        speaker = Speaker.MODEL if theirs[0].by_model else person
        lanes.append(Lane(speaker, theirs[0].by or "label file", standing(theirs)))
    return [lane for lane in lanes if lane.stretches]


def cases_of(recording: int, rows: Iterable[Interval]) -> dict[Case, list[Interval]]:
    """The cases that these rows answer, whatever seed and policy once found them."""
    by_id = defaultdict(list)
    for row in rows:
        if row.case:
            by_id[row.case].append(row)
    cases = {}
    for name, answers in by_id.items():
        if core := [row for row in answers if row.sampling is not Sampling.CONTEXT]:
            span = min(row.start_ns for row in core), max(row.end_ns for row in core)
            watched = name.startswith(WATCHED)
            sampling = Sampling.SCORE if watched else core[0].sampling
            # After a clock step from 1970, seconds in a file no longer hold every nanosecond.
            for start_ns, end_ns in (span, (round(span[0], -3), round(span[1], -3))):
                if (case := Case(recording, start_ns, end_ns, sampling, watched)).id == name:
                    cases[case] = answers
                    break
    return cases


def answer_of(stretches: Sequence[Stretch]) -> CaseAnswer:
    hazards = joined(each for each in stretches if each.label is Label.HAZARD)
    return CaseAnswer(
        max((each.label for each in stretches), default=Label.UNLABELLED),
        tuple((each.start_ns, each.end_ns) for each in hazards),
        tuple(each.source for each in hazards),
    )


# New answers


def painted(under: Sequence[Stretch], over: Sequence[Stretch]) -> list[Stretch]:
    covered = spans_of(over)
    rest = (
        each._replace(start_ns=start_ns, end_ns=end_ns)
        for each in under
        for start_ns, end_ns in pairs_of(minus(Spans.of([each[:2]]), covered))
    )
    return joined([*rest, *over])


def contradicted(
    said: Sequence[Stretch], mine: Sequence[Stretch], lanes: Iterable[Lane]
) -> Iterator[tuple[str, Stretch]]:
    """What the lanes say against an answer, except where ``mine`` has overruled them already."""
    agreeing = {label: spans_of(said, label) for label in Label}
    news = union(*(minus(agreeing[label], spans_of(mine, label)) for label in Label))
    for lane, label in itertools.product(lanes, Label):
        # Somebody else's "unsure" says nothing that could be contradicted.
        if label is not Label.UNLABELLED or lane.speaker is Speaker.ME:
            parts = news, spans_of(lane.stretches, label), agreeing[label]
            against = combine(lambda new, theirs, same: new & theirs & ~same, *parts)
            for start_ns, end_ns in pairs_of(against.take(against.length_ns >= NS_PER_MS)):
                yield lane.name, Stretch(start_ns, end_ns, label)


def rows_of(
    said: Sequence[Stretch], samplings: Mapping[Sampling, Spans], other: Sampling, like: Interval
) -> list[Interval]:
    """Cut where the sampling changes. Time in none of the ``samplings`` gets the ``other``."""
    ends = (ns for spans in samplings.values() for ns in (spans.start_ns, spans.end_ns))
    cuts_ns = np.unique(np.concatenate(list(ends)))
    rows = []
    for start_ns, end_ns, label, source in said:
        inside_ns = cuts_ns[(start_ns < cuts_ns) & (cuts_ns < end_ns)].tolist()
        for start, end in itertools.pairwise([start_ns, *inside_ns, end_ns]):
            chosen = (s for s, spans in samplings.items() if spans.covers(np.array([start]))[0])
            row = replace(like, start_ns=start, end_ns=end, label=label, hazard_source=source)
            rows.append(replace(row, sampling=next(chosen, other)))
    return sorted(rows, key=lambda row: row.start_ns)
