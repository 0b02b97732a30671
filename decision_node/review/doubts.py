"""The stretches that a judge leaves to a person."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from decision_node.labels.judge_rows import by_judge
from decision_node.labels.label_file import Interval
from decision_node.labels.marks import stop_span_ns
from decision_node.recording import Label, Recording, Stop
from decision_node.stats.spans import Spans, union


@dataclass(frozen=True)
class Doubts:
    """Each is sorted and disjoint. Which of them a stretch is in gives the judge's answer away."""

    missed: Spans
    """Whole hazards of a judge's, during which the robot never stopped for a sighting."""
    false_stops: Spans
    """Whole stops for a sighting, in which a judge saw clear time and no hazard."""
    unsure: Spans
    """Where a judge was unsure, or its request failed."""


def find_doubts(recording: Recording, rows: Iterable[Interval], stops: Sequence[Stop]) -> Doubts:
    """From all of a recording's rows, whoever wrote them. Any one judge can raise a doubt."""
    judged = [row for row in rows if by_judge(row)]
    stopped = union(Spans.of(stop_span_ns(recording, stop) for stop in stops if stop.sighted))
    missed, false_stops = [Spans.of([])], [Spans.of([])]
    for name in {row.labeller for row in judged}:
        own = [row for row in judged if row.labeller == name]
        hazard, clear = _spans(own, Label.HAZARD), _spans(own, Label.CLEAR)
        missed.append(hazard.take(~stopped.touches(hazard)))
        false_stops.append(stopped.take(clear.touches(stopped) & ~hazard.touches(stopped)))
    return Doubts(union(*missed), union(*false_stops), _spans(judged, Label.UNLABELLED))


def _spans(rows: Sequence[Interval], label: Label) -> Spans:
    return union(Spans.of((row.start_ns, row.end_ns) for row in rows if row.label is label))
