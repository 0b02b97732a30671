"""A person's answer to a case, as rows of the label file and back."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import dataclass, replace

from decision_node.labelling.cases import Case, Span
from decision_node.recording.labels.label_file import Interval, Sampling, now
from decision_node.recording.model import Label


@dataclass(frozen=True)
class Answer:
    """``Label.UNLABELLED`` is "unsure". Beside its ``hazards``, a hazard's case is clear."""

    label: Label
    hazards: tuple[Span, ...] = ()


def rows_of(answer: Answer, case: Case, recording: str, by: str) -> list[Interval]:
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


def answer_of(rows: Sequence[Interval]) -> Answer:
    hazards: list[Span] = []
    for start_ns, end_ns in sorted((r.start_ns, r.end_ns) for r in rows if r.label is Label.HAZARD):
        if hazards and hazards[-1][1] >= start_ns:
            start_ns = hazards.pop()[0]
        hazards.append((start_ns, end_ns))
    return Answer(max(row.label for row in rows), tuple(hazards))
