"""The charts of the tuning report."""

from __future__ import annotations

import numpy as np
from markupsafe import Markup

from decision_node.recording import Flags, Label
from decision_node.reports.page import ACCENT, CLEAR, GOOD, HAZARD, MUTED, chart, svg
from decision_node.tuning.calibration import Calibration
from decision_node.tuning.sweep import Curve
from decision_node.tuning.tune import Tuning

HISTOGRAM_LEFT, HISTOGRAM_WIDTH = 0.07, 0.91
"""Shares of the chart's width, by which the page lays its slider under the score axis."""


def histograms(tuning: Tuning) -> Markup:
    timeline, score = tuning.study.timeline, np.minimum(tuning.sweep.effective.positive, 1)
    edges = np.linspace(0, 1, 51)
    with chart(height_in=2.6) as drawing:
        drawing.set_layout_engine("none")
        axes = drawing.add_axes((HISTOGRAM_LEFT, 0.1, HISTOGRAM_WIDTH, 0.86))
        for label, colour in ((Label.CLEAR, CLEAR), (Label.HAZARD, HAZARD)):
            inside = timeline.label == label
            weight = None if timeline.weight is None else timeline.weight[inside]
            frames, _ = np.histogram(score[inside], edges, weights=weight)
            axes.stairs(
                frames, edges, fill=True, alpha=0.55, color=colour, label=label.name.lower()
            )
        axes.set(xlim=(0, 1), ylabel="frames")
        axes.set_yscale("symlog", linthresh=1, linscale=0.3)
        axes.yaxis.set_major_formatter("{x:.0e}" if len(score) > 1e5 else "{x:.0f}")
        axes.legend(loc="upper center", ncols=2)
        return svg(drawing)


def trade_off(tuning: Tuning, curve: Curve, usable: Flags) -> Markup:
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
                min(certificate.cap, 1), color=GOOD, ls="--", lw=1, label="certified up to"
            )
        if tuning.level:
            axes.axvline(tuning.level, color=ACCENT, label="chosen")
        axes.set(xlim=(0, 1), ylim=(0, 1.02), xlabel="threshold")
        drawing.legend(loc="outside right upper")
        return svg(drawing)


def reliability(calibration: Calibration) -> Markup:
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
