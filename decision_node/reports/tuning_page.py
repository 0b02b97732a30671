"""The report of ``calibrate``: the verdict, and then the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD
from decision_node.core.units import NS_PER_S
from decision_node.recording import Flags, Ints
from decision_node.reports import tuning_charts
from decision_node.reports.band import BandSection
from decision_node.reports.page import render
from decision_node.reports.tuning_text import comparison, policy_settings
from decision_node.tuning.sweep import Curve
from decision_node.tuning.tune import Tuning
from decision_node.tuning.wording import findings, verdict

STRIP_COLUMNS = 1000
MOST_STRIPS = 60

Runs = list[tuple[int, int]]
"""The first column and the width of each filled stretch of a strip."""


@dataclass(frozen=True)
class Miss:
    recording: str
    start_s: float
    end_s: float
    critical_score: float
    missed_by: str


@dataclass(frozen=True)
class Strip:
    """One recording's timeline."""

    name: str
    duration_s: float
    clear: Runs
    hazard: Runs
    stops: Runs


def tuning_page(
    tuning: Tuning, commands: Sequence[str], notes: Sequence[str], band: BandSection | None = None
) -> str:
    """``commands`` ask for a refusal's alternatives; ``notes`` came from reading the data."""
    shown = tuning.level or DEFAULT_THRESHOLD
    curve = tuning.sweep.at(np.union1d(np.arange(1, 201) / 200, [shown]))
    usable = curve.meets(tuning.requirements)
    if tuning.certificate:
        usable &= curve.threshold <= tuning.certificate.cap
    usable &= curve.threshold >= (tuning.least_bottom or 0)
    timed = tuning.study.timeline.arrival_ns is not None
    misses = list(_misses(tuning)) if timed else []
    return render(
        "tuning.html",
        tuning=tuning,
        band=band,
        verdict=verdict(tuning),
        findings=findings(tuning),
        describe=policy_settings,
        comparison=comparison(tuning),
        commands=commands,
        notes=[*notes, *tuning.notes],
        charts=tuning_charts,
        trade_off=tuning_charts.trade_off(tuning, curve, usable),
        slider=_slider_rows(curve, usable, tuning.requirements.beta),
        slider_start=int(np.searchsorted(curve.threshold, shown)),
        timed=timed,
        strips=_strips(tuning, misses) if timed else [],
        columns=STRIP_COLUMNS,
        misses=misses,
    )


def _slider_rows(curve: Curve, usable: Flags, beta: float) -> list[dict[str, float | None]]:
    columns = {"threshold": curve.threshold, **curve.counts.summary(beta), "usable": usable}
    return [
        {name: None if np.isnan(c[row]) else float(c[row]) for name, c in columns.items()}
        for row in range(len(usable))
    ]


def _misses(tuning: Tuning) -> Iterator[Miss]:
    """Without a policy, the events that no threshold catches."""
    asked, timeline, events = tuning.requirements, tuning.study.timeline, tuning.study.events
    critical = events.critical_scores(tuning.sweep.effective.positive, asked.deadline_s, asked.held)
    missed = {"every threshold": critical <= 0}
    if tuning.fit:
        missed["the policy"] = ~tuning.fit.events.caught
    if tuning.fit and (held_out := tuning.held_out.figures):
        missed["its fold's policy only"] = held_out.events.counted & ~held_out.events.caught
    for event in np.flatnonzero(np.any(list(missed.values()), axis=0)):
        recording = events.recording[event]
        yield Miss(
            timeline.recordings[recording].name,
            timeline.seconds(recording, events.start_ns[event]),
            timeline.seconds(recording, events.end_ns[event]),
            float(critical[event]),
            next(name for name, flags in missed.items() if flags[event]),
        )


def _strips(tuning: Tuning, misses: Sequence[Miss]) -> list[Strip]:
    """Recordings with a miss come first, because a fleet's would not all fit on a page."""
    timeline, labels = tuning.study.timeline, tuning.study.timeline.labels
    positive = tuning.sweep.effective.at(DEFAULT_THRESHOLD).positive
    stops = timeline.stops(tuning.fit.prediction.positive if tuning.fit else positive)
    clear, hazard = (
        (labels.start_ns[k], labels.end_ns[k]) for k in (~labels.hazard, labels.hazard)
    )
    with_miss = {miss.recording for miss in misses}
    ordered = sorted(enumerate(timeline.recordings), key=lambda r: r[1].name not in with_miss)
    strips = []
    for index, recording in ordered[:MOST_STRIPS]:
        span = int(timeline.origin_ns[index]), max(recording.duration_ns or 0, 1)
        runs = (_runs(*stretches, *span) for stretches in (clear, hazard, stops))
        strips.append(Strip(recording.name, span[1] / NS_PER_S, *runs))
    return strips


def _runs(start_ns: Ints, end_ns: Ints, origin_ns: int, duration_ns: int) -> Runs:
    """A column is filled when any stretch touches it, so that no short stop vanishes."""
    edges_ns = origin_ns + np.linspace(0, duration_ns, STRIP_COLUMNS + 1).astype(np.int64)
    filled = np.searchsorted(start_ns, edges_ns[1:]) > np.searchsorted(
        end_ns, edges_ns[:-1], "right"
    )
    changes = np.flatnonzero(np.diff(filled, prepend=False, append=False)).tolist()
    return [
        (first, after - first) for first, after in zip(changes[::2], changes[1::2], strict=True)
    ]
