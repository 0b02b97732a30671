"""An evaluation as one HTML page: the verdict, the bars, the strata and the frontiers."""

from __future__ import annotations

import math
import textwrap
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup
from matplotlib.axes import Axes

from decision_node.errors import printable
from decision_node.evaluation.outcome import Outcome
from decision_node.evaluation.trial import Trial
from decision_node.reports import evaluation as words
from decision_node.reports.page import CLEAR, GOOD, HAZARD, MUTED, panel, render, svg

_COLOURS = {"wins": GOOD, "ties": CLEAR, "passes": CLEAR, "fails": HAZARD}
_LABEL_LETTERS = 20


class Point(NamedTuple):
    price: float
    quality: float
    name: str


def evaluation_page(outcome: Outcome) -> str:
    first = next(iter(outcome.candidates.entries.values()), None)
    measured = [trial for trial in outcome.trials if not math.isnan(trial.ranking)]
    return render(
        "evaluation.html",
        outcome=outcome,
        spec=outcome.candidates.spec,
        words=words,
        strata=first.test.strata if first else (),
        measured=measured,
        frontiers=_frontiers(outcome, measured) if measured else None,
    )


def frontier(points: Sequence[Point], sign: int) -> list[Point]:
    """From the cheapest up, those that nothing else beats in both price and quality."""
    kept: list[Point] = []
    for point in sorted(points, key=lambda point: (point.price, -sign * point.quality)):
        if not kept or sign * point.quality > sign * kept[-1].quality:
            kept.append(point)
    return kept


def _frontiers(outcome: Outcome, trials: Sequence[Trial]) -> list[Markup]:
    costs, latencies = {}, {}
    for trial in trials:
        if trial.candidate.cost is not None:
            costs[trial.name] = Point(trial.candidate.cost, trial.ranking, trial.name)
        if latency := trial.speed and trial.speed.p95_latency_ms:
            name = trial.name if latency.method else f"{trial.name}*"
            latencies[trial.name] = Point(latency.value, trial.ranking, name)
    charts = []
    for price, points in {"cost": costs, "p95 latency, ms": latencies}.items():
        with panel(3.2) as drawing:
            _plot(drawing.subplots(), outcome, points, price)
            charts.append(svg(drawing))
    return charts


def _plot(axes: Axes, outcome: Outcome, points: Mapping[str, Point], price: str) -> None:
    axes.set(xlabel=price, ylabel=f"held-out {words.ranking_name(outcome.candidates.spec)}")
    if not points:
        axes.set(xticks=[], yticks=[])
        axes.text(0.5, 0.5, "not known", color=MUTED, ha="center", transform=axes.transAxes)
        return
    best = frontier(list(points.values()), outcome.candidates.spec.rule.rank_by.sign)
    prices, qualities, _ = zip(*best, strict=True)
    axes.step(prices, qualities, where="post", color=MUTED, linestyle="--", linewidth=1)
    axes.update_datalim([point[:2] for point in points.values()])
    middle = axes.dataLim.intervalx.mean()
    for trial in outcome.trials:
        if point := points.get(trial.name):
            colour = _COLOURS[words.standing(outcome, trial)]
            axes.plot(point.price, point.quality, "o" if trial.passed else "X", color=colour)
            # A label runs towards the middle, so that a long one stays inside the chart.
            name = textwrap.fill(printable(point.name), _LABEL_LETTERS)
            side = "left" if point.price <= middle else "right"
            axes.annotate(name, point[:2], (0, 6), textcoords="offset points", ha=side)
    axes.margins(0.2)
