"""What each judge makes of a fleet's stops, and the rate once people's sample has corrected it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from decision_node.labels.votes import Agreement, SampledLabels
from decision_node.recording import Flags, Label, Labels, Stop
from decision_node.stats.corrected_rate import SampledStops, corrected_rate
from decision_node.stats.coverage import Coverage, in_runs
from decision_node.stats.false_stops import StopJudge
from decision_node.stats.rates import LONGEST_BURST_GAP_S, NO_SIGHTING, JudgedStops, Rate


@dataclass(frozen=True)
class JudgeFigures:
    model: str
    agreement: Agreement
    """With people, on the random stretches."""
    false_stops: int
    """By the judge alone; so too the next two."""
    right_stops: int
    undecided_stops: int
    sampled_stops: int
    false_stops_per_hour: Rate


def judge_figures(
    parts: Sequence[Coverage], stops: Sequence[Sequence[Stop]], hours: float
) -> list[JudgeFigures]:
    agreements: dict[str, Agreement] = defaultdict(Agreement)
    for labels in (part.labels for part in parts if isinstance(part.labels, SampledLabels)):
        for model, (_, agreement) in labels.judges.items():
            agreements[model] += agreement
    if not agreements:
        return []
    people, drawn = _sighted(parts, stops, _people)
    found = []
    for model, agreement in sorted(agreements.items()):
        said = _sighted(parts, stops, partial(_of_judge, model))[0].label
        sample = SampledStops(said, people.label, drawn, people.start_s, people.end_s)
        false, right = int((said == Label.CLEAR).sum()), int((said == Label.HAZARD).sum())
        counts = false, right, len(said) - false - right, int(drawn.sum())
        found.append(JudgeFigures(model, agreement, *counts, corrected_rate(sample, hours)))
    return found


def _sighted(
    parts: Sequence[Coverage],
    stops: Sequence[Sequence[Stop]],
    labels_of: Callable[[Labels], Labels],
) -> tuple[JudgedStops, Flags]:
    """The stops with a sighting under other labels, and whether each began in a random stretch.

    Only its beginning draws a stop, or long stops would be drawn more often than short ones.
    """
    every, drawn, clock_s = [], [], 0.0
    for run in in_runs(parts):
        judge = StopJudge([replace(parts[i], labels=labels_of(parts[i].labels)) for i in run])
        own = [stops[index] for index in run]
        placed = judge.place(own)
        every.append(judge.judge(placed).later(clock_s))
        drawn += [_is_drawn(parts[run[i]].labels, stop) for i, stop in judge.whole(placed, own)]
        clock_s += judge.hours() * 3600 + LONGEST_BURST_GAP_S
    judged = JudgedStops.joined(every)
    sighted = judged.label != NO_SIGHTING
    return judged.take(sighted), np.array(drawn, bool)[sighted]


def _is_drawn(labels: Labels, stop: Stop) -> bool:
    if not isinstance(labels, SampledLabels):
        return False
    return bool(labels.drawn.at(np.array([stop.start_ns]))[0][0] != Label.UNLABELLED)


def _people(labels: Labels) -> Labels:
    return labels.people if isinstance(labels, SampledLabels) else labels


def _of_judge(model: str, labels: Labels) -> Labels:
    judges = labels.judges if isinstance(labels, SampledLabels) else {}
    return judges[model][0] if model in judges else Labels.none()
