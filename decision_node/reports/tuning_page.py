"""The report of ``calibrate``: the verdict, and then the evidence."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter

from decision_node.core.policy import DEFAULT_THRESHOLD
from decision_node.explain.tuning import Explanation
from decision_node.recording import Flags, Label
from decision_node.reports import band
from decision_node.reports.causes import Suggestion, cause_sentences
from decision_node.reports.certificate import released, verdict, weak_groups
from decision_node.reports.page import ACCENT, CLEAR, GOOD, HAZARD, MUTED, panel, render, svg
from decision_node.reports.settings import zone_text
from decision_node.reports.slider import Moves, Slider
from decision_node.reports.timeline import STRIP_COLUMNS, missed_events, strips
from decision_node.reports.tuning import (
    comparison,
    findings,
    key_figures,
    policy_settings,
    whose_causes,
)
from decision_node.tables.scores import is_table
from decision_node.tuning.calibration import Calibration
from decision_node.tuning.sweep import Curve
from decision_node.tuning.tune import Tuning

HISTOGRAM_LEFT, HISTOGRAM_WIDTH = 0.17, 0.79
"""Shares of the chart's width, by which the page lays its slider under the score axis."""
HISTOGRAM_IN, LINE_IN = 2.3, 0.16
"""The height of the histogram's plot, and of a line of text under it."""


def tuning_page(
    tuning: Tuning,
    commands: Sequence[str],
    notes: Sequence[str],
    explanation: Explanation,
    suggestion: Suggestion | None,
    replay_command: str | None = None,
) -> str:
    """``commands`` ask for a refusal's alternatives; ``notes`` came from reading the data."""
    slider, shown = Slider.of(tuning), tuning.level or DEFAULT_THRESHOLD
    curve = tuning.sweep.at(slider.levels(shown))
    usable = curve.meets(tuning.requirements)
    if tuning.certificate:
        usable &= curve.threshold <= tuning.certificate.cap
    usable &= curve.threshold >= (tuning.least_bottom or 0)
    timed = tuning.study.timeline.arrival_ns is not None
    misses = list(missed_events(tuning, slider)) if timed else []
    return render(
        "tuning.html",
        tuning=tuning,
        band=band,
        verdict=verdict(tuning),
        key_figures=key_figures(tuning),
        zones=_zones(tuning),
        replay_command=replay_command,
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
        strips=list(strips(tuning, misses)) if timed else [],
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


def _zones(tuning: Tuning) -> dict[str, str]:
    sources = (tuning.policy or tuning.start).sources
    if is_table(tuning.study.timeline.recordings[0].path):
        return dict.fromkeys(sources, "not known, because a table holds scores and no places")
    return {name: zone_text(source.reading.zone) for name, source in sources.items()}


def _label_levels(axes: Axes, slider: Slider) -> None:
    """Under a shared probability goes a line of thresholds for each source."""
    axes.set(xlim=(0, slider.end), xlabel=slider.moves.value)
    if slider.moves is Moves.BOTTOM:
        axes.set_xlabel(f"band's bottom, up to its top of {slider.end:g}")
    if slider.moves is Moves.PROBABILITY:
        ticks = [0.1, 0.3, 0.5, 0.7, 0.9]
        lines = ([tick, *map(float, slider.settings(tick))] for tick in ticks)
        axes.set_xticks(ticks, ["\n".join(f"{n:.3g}" for n in line) for line in lines])
        axes.set_xlabel("shared probability, over each source's threshold")


def _histogram_height_in(slider: Slider) -> float:
    return HISTOGRAM_IN + LINE_IN * (3 + len(slider.tuning.scales))


def _histograms(tuning: Tuning, slider: Slider) -> Markup:
    timeline, height_in = tuning.study.timeline, _histogram_height_in(slider)
    score = np.minimum(tuning.sweep.effective.positive, slider.end)
    edges, bottom = np.linspace(0, slider.end, 51), 1 - HISTOGRAM_IN / height_in
    with panel(height_in) as drawing:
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
        axes.yaxis.set_major_formatter(EngFormatter(sep=""))
        axes.set_ylim(0, 4 * axes.get_ylim()[1])  # Room for the legend.
        axes.legend(loc="upper center", ncols=2, borderaxespad=0)
        return svg(drawing)


def _trade_off(tuning: Tuning, slider: Slider, curve: Curve, usable: Flags) -> Markup:
    asked, counts, certificate = tuning.requirements, curve.counts, tuning.certificate
    with panel(_histogram_height_in(slider) + 3 * LINE_IN) as drawing:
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
                min(certificate.cap, slider.end),
                color=GOOD,
                ls="--",
                lw=1,
                label="bound holds up to",
            )
        if tuning.level:
            axes.axvline(tuning.level, color=ACCENT, label="chosen")
        _label_levels(axes, slider)
        axes.set_ylim(0, 1.02)
        drawing.legend(loc="outside lower center", ncols=3, columnspacing=1)
        return svg(drawing)


def _reliability(calibration: Calibration) -> Iterator[Markup]:
    panels = {"before": calibration.raw, f"after ({calibration.method})": calibration.calibrated}
    for name, found in panels.items():
        with panel() as drawing:
            axes, seen = drawing.subplots(), found.frames > 0
            x, y = found.predicted[seen], found.observed[seen]
            axes.plot([0, 1], [0, 1], color=MUTED, ls=":", lw=1)
            axes.plot(x, y, color=CLEAR, lw=1)
            axes.scatter(x, y, 10 + 150 * np.sqrt(found.frames[seen] / found.frames.sum()), CLEAR)
            axes.set_title(f"{name}: Brier {found.brier:.4f}, ECE {found.ece:.4f}", size="medium")
            axes.set(xlabel="stated probability", ylabel="share that were hazards")
            drawn = svg(drawing)
        yield drawn
