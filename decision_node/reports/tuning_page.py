"""The report of ``calibrate``: the verdict, and then the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from decision_node.core.policy import DEFAULT_THRESHOLD
from decision_node.core.units import NS_PER_S
from decision_node.explain.tuning import Explanation
from decision_node.recording import Flags, Ints, Label
from decision_node.reports import band
from decision_node.reports.causes import Suggestion, cause_sentences
from decision_node.reports.certificate import released, verdict, weak_groups
from decision_node.reports.page import ACCENT, CLEAR, GOOD, HAZARD, MUTED, chart, render, svg
from decision_node.reports.slider import Moves, Slider
from decision_node.reports.tuning import comparison, findings, policy_settings, whose_causes
from decision_node.tuning.calibration import Calibration
from decision_node.tuning.sweep import Curve
from decision_node.tuning.tune import Tuning

STRIP_COLUMNS = 1000
MOST_STRIPS = 60
HISTOGRAM_LEFT, HISTOGRAM_WIDTH = 0.07, 0.91
"""Shares of the chart's width, by which the page lays its slider under the score axis."""
HISTOGRAM_IN, LINE_IN = 2.3, 0.16
"""The height of the histogram's plot, and of a line of text under it."""

Runs = list[tuple[int, int]]
"""The first column and the width of each filled stretch of a strip."""


@dataclass(frozen=True)
class Miss:
    recording: str
    start_s: float
    end_s: float
    caught_up_to: Sequence[str]
    """The slider's columns at the highest level that catches it."""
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
    tuning: Tuning,
    commands: Sequence[str],
    notes: Sequence[str],
    explanation: Explanation,
    suggestion: Suggestion | None,
) -> str:
    """``commands`` ask for a refusal's alternatives; ``notes`` came from reading the data."""
    slider, shown = Slider.of(tuning), tuning.level or DEFAULT_THRESHOLD
    curve = tuning.sweep.at(slider.levels(shown))
    usable = curve.meets(tuning.requirements)
    if tuning.certificate:
        usable &= curve.threshold <= tuning.certificate.cap
    usable &= curve.threshold >= (tuning.least_bottom or 0)
    timed = tuning.study.timeline.arrival_ns is not None
    misses = list(_misses(tuning, slider)) if timed else []
    return render(
        "tuning.html",
        tuning=tuning,
        band=band,
        verdict=verdict(tuning),
        weak_groups=weak_groups(tuning),
        findings=findings(tuning, explanation),
        released=released(tuning),
        causes=list(cause_sentences(explanation.causes, suggestion, whose_causes(tuning))),
        suggestion=suggestion,
        describe=policy_settings,
        comparison=comparison(tuning),
        commands=commands,
        notes=[*notes, *tuning.notes],
        histograms=_histograms(tuning, slider),
        axis_height=HISTOGRAM_IN / _histogram_height_in(slider),
        axis_left=HISTOGRAM_LEFT,
        axis_width=HISTOGRAM_WIDTH,
        reliability=_reliability,
        trade_off=_trade_off(tuning, slider, curve, usable),
        slider=slider,
        positions=list(_positions(slider, curve, usable, tuning.requirements.beta)),
        slider_start=int(np.searchsorted(curve.threshold, shown)),
        timed=timed,
        strips=_strips(tuning, misses) if timed else [],
        columns=STRIP_COLUMNS,
        misses=misses,
    )


def _positions(
    slider: Slider, curve: Curve, usable: Flags, beta: float
) -> Iterator[dict[str, object]]:
    columns = {**curve.counts.summary(beta), "usable": usable}
    for row, level in enumerate(curve.threshold.tolist()):
        figures = {name: None if np.isnan(c[row]) else float(c[row]) for name, c in columns.items()}
        yield {
            "along": level / slider.end,
            "settings": slider.cells(level),
            "figures": figures,
        }


def _caught_up_to(slider: Slider, critical: float) -> list[str]:
    if critical <= 0:
        return ["-"] * (1 + len(slider.tuning.scales))
    if slider.moves is Moves.BOTTOM and critical >= slider.end:
        return ["any"]
    return slider.cells(critical)


def _misses(tuning: Tuning, slider: Slider) -> Iterator[Miss]:
    """Without a policy, the events that no threshold catches."""
    study, banded = tuning.study, slider.moves is Moves.BOTTOM
    timeline, events = study.timeline, study.events
    if banded:  # Under the top, a frame stops the robot for a hazard only once its verdict is in.
        delay_ns = timeline.optional_column("verdict_delay_ns", 0).clip(0)
        study = study.delayed(delay_ns * (timeline.column("score") < slider.end))
    critical = study.critical_scores(tuning.sweep.effective.positive, tuning.requirements)
    missed = {"every bottom" if banded else "every threshold": critical <= 0}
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
            _caught_up_to(slider, float(critical[event])),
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


def _label_levels(axes: Axes, slider: Slider) -> None:
    """Under a shared probability goes a line of thresholds for each source."""
    axes.set(xlim=(0, slider.end), xlabel=slider.moves.value)
    if slider.moves is Moves.BOTTOM:
        axes.set_xlabel(f"band's bottom, up to its top of {slider.end:g}")
    if slider.moves is Moves.PROBABILITY:
        ticks = [0.1, 0.3, 0.5, 0.7, 0.9]
        lines = ([tick, *map(float, slider.settings(tick))] for tick in ticks)
        axes.set_xticks(ticks, ["\n".join(f"{n:.3g}" for n in line) for line in lines])
        names = ", then ".join(slider.scores)
        axes.set_xlabel(f"shared probability, and under it the threshold of {names}")


def _histogram_height_in(slider: Slider) -> float:
    return HISTOGRAM_IN + LINE_IN * (3 + len(slider.tuning.scales))


def _histograms(tuning: Tuning, slider: Slider) -> Markup:
    timeline, height_in = tuning.study.timeline, _histogram_height_in(slider)
    score = np.minimum(tuning.sweep.effective.positive, slider.end)
    edges, bottom = np.linspace(0, slider.end, 51), 1 - HISTOGRAM_IN / height_in
    with chart(height_in=height_in) as drawing:
        drawing.set_layout_engine("none")
        axes = drawing.add_axes((HISTOGRAM_LEFT, bottom, HISTOGRAM_WIDTH, 0.96 - bottom))
        for label, colour in ((Label.CLEAR, CLEAR), (Label.HAZARD, HAZARD)):
            inside = timeline.label == label
            weight = None if timeline.weight is None else timeline.weight[inside]
            frames, _ = np.histogram(score[inside], edges, weights=weight)
            axes.stairs(
                frames, edges, fill=True, alpha=0.55, color=colour, label=label.name.lower()
            )
        _label_levels(axes, slider)
        axes.set_ylabel("frames")
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter("{x:.0e}" if len(score) > 1e5 else "{x:.0f}")
        axes.legend(loc="upper center", ncols=2)
        return svg(drawing)


def _trade_off(tuning: Tuning, slider: Slider, curve: Curve, usable: Flags) -> Markup:
    asked, counts, certificate = tuning.requirements, curve.counts, tuning.certificate
    with chart() as drawing:
        axes = drawing.subplots()
        if usable.any():
            axes.fill_between(
                curve.threshold, 0, 1, usable.tolist(), color=GOOD, alpha=0.15, lw=0, label="usable"
            )
        axes.plot(curve.threshold, counts.recall, color=HAZARD, label="recall")
        axes.plot(curve.threshold, counts.precision, color=CLEAR, label="precision")
        axes.plot(curve.threshold, counts.f_beta(asked.beta), color=MUTED, label=f"F{asked.beta:g}")
        axes.axhline(asked.min_recall, color=HAZARD, ls=":", lw=1, label="recall floor")
        if certificate and certificate.granted:
            axes.axvline(
                min(certificate.cap, slider.end), color=GOOD, ls="--", lw=1, label="certified up to"
            )
        if tuning.level:
            axes.axvline(tuning.level, color=ACCENT, label="chosen")
        _label_levels(axes, slider)
        axes.set_ylim(0, 1.02)
        drawing.legend(loc="outside right upper")
        return svg(drawing)


def _reliability(calibration: Calibration) -> Markup:
    panels = {"before": calibration.raw, f"after ({calibration.method})": calibration.calibrated}
    with chart(height_in=3.2) as drawing:
        for axes, (name, found) in zip(drawing.subplots(1, 2), panels.items(), strict=True):
            seen = found.frames > 0
            x, y = found.predicted[seen], found.observed[seen]
            axes.plot([0, 1], [0, 1], color=MUTED, ls=":", lw=1)
            axes.plot(x, y, color=CLEAR, lw=1)
            axes.scatter(x, y, 10 + 150 * np.sqrt(found.frames[seen] / found.frames.sum()), CLEAR)
            axes.set(
                title=f"{name}: Brier {found.brier:.4f}, ECE {found.ece:.4f}",
                xlabel="stated probability",
                ylabel="share that were hazards",
            )
        return svg(drawing)
