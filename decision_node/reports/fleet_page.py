"""A fleet's rates as one HTML page, with their trends."""

from __future__ import annotations

from collections.abc import Mapping
from datetime import date

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes

from decision_node.fleet.monitor import Budget, Fleet
from decision_node.fleet.tally import UNKNOWN, Tally
from decision_node.reports.fleet import breakdown, headlines, overview
from decision_node.reports.page import ACCENT, CLEAR, HAZARD, MUTED, chart, render, svg

_DATE_TICKS = 8
_TONES = {Budget.EXCEEDED: "fail", Budget.MET: "pass", Budget.UNDECIDED: ""}


def fleet_page(fleet: Fleet, limit_per_hour: float | None, notes: list[str]) -> str:
    days = {day: tally for day, tally in fleet.by["day"].items() if day != UNKNOWN and tally.hours}
    return render(
        "fleet.html",
        tone="" if limit_per_hour is None else _TONES[Budget.of(fleet.total, limit_per_hour)],
        headlines=headlines(fleet, limit_per_hour),
        trends=_trends(days, limit_per_hour) if days else None,
        tables=[*overview(fleet), *breakdown(fleet)],
        notes=notes,
    )


def _trends(days: Mapping[str, Tally], limit_per_hour: float | None) -> Markup:
    dates = [date.fromisoformat(day).toordinal() for day in days]
    tallies = list(days.values())
    with chart(height_in=5.5) as drawing:
        false, stopped, late = drawing.subplots(3, sharex=True, height_ratios=(2, 1, 1))
        _false_stops(false, dates, tallies, limit_per_hour)
        shares = [100 * t.exposure.stopped_ns / t.exposure.recorded_ns for t in tallies]
        stopped.bar(dates, shares, color=CLEAR)
        stopped.set_ylabel("% of time stopped")
        latencies = [t.exposure.latency for t in tallies]
        late.bar(dates, [each.p99_ms if each else np.nan for each in latencies], color=MUTED)
        late.set_ylabel("p99 latency, ms")
        ticks = range(dates[0], dates[-1] + 1, (dates[-1] - dates[0]) // _DATE_TICKS + 1)
        late.set_xticks(ticks, [date.fromordinal(tick).isoformat() for tick in ticks])
        late.set_xlim(dates[0] - 1, dates[-1] + 1)
        return svg(drawing)


def _false_stops(axes: Axes, dates: list[int], tallies: list[Tally], limit: float | None) -> None:
    rates = [tally.per_hour for tally in tallies]
    false = [each.false_stops for each in rates]
    spread = [[r.rate - r.low for r in false], [r.high - r.rate for r in false]]
    label = "false, with a 95% interval"
    axes.errorbar(dates, [r.rate for r in false], spread, fmt="o-", color=HAZARD, label=label)
    bounds = [each.upper_bound.rate for each in rates]
    axes.plot(dates, bounds, "v:", color=ACCENT, label="false or unlabelled", zorder=1)
    if limit is not None:
        axes.axhline(limit, color=MUTED, linestyle="--", label="budget")
    axes.set(ylabel="stops per hour", ylim=(0, None))
    axes.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))
