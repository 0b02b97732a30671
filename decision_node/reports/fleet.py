"""A fleet's rates as JSON, as CSV, in the terminal, and as an HTML page with their trends."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_HOUR, NS_PER_S
from decision_node.errors import printable
from decision_node.fleet.monitor import Cell, Fleet
from decision_node.fleet.tally import UNKNOWN, Tally
from decision_node.recording import Label
from decision_node.reports.causes import Suggestion, cause_sentences
from decision_node.reports.judges import judge_findings, judges_json
from decision_node.reports.stops import (
    budget_text,
    count_text,
    rate_text,
    seconds_text,
    slowed_json,
    slowing_findings,
    stop_findings,
)
from decision_node.reports.terminal import figure, say, table
from decision_node.stats.rates import NO_SIGHTING, Budget, BudgetVerdict, StopFigures
from decision_node.tables.cells import csv_text, spreadsheet_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TERMINAL_ROWS = 15

_STOP_COLUMNS = ("stops", "false", "needless s", "no label")
_DATE_TICKS = 3
_TREND_IN = 2.5
_VERDICTS = {
    BudgetVerdict.EXCEEDED: "exceeded",
    BudgetVerdict.MET: "met, even if every unlabelled stop is false",
    BudgetVerdict.UNDECIDED: "undecided: it takes more hours or more labels",
}
_TONES = {BudgetVerdict.EXCEEDED: "fail", BudgetVerdict.MET: "pass"}


@dataclass(frozen=True)
class FleetTable:
    """The same rows go to the terminal and to the page."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1


def fleet_json(fleet: Fleet) -> dict[str, Any]:
    return {
        "recordings": fleet.recordings,
        **_figures(fleet.total, fleet),
        **slowed_json(fleet.slowed),
        **judges_json(fleet.judges),
        "budget": _budget_json(fleet.budget, fleet.in_service) if fleet.budget else None,
        "by": {
            dimension: {name: _figures(tally, fleet) for name, tally in groups.items()}
            for dimension, groups in fleet.by.items()
        },
        "places": [_hotspot(*spot, "robot", "m") for spot in fleet.places],
        "image_regions": [_hotspot(*spot, "source", "px") for spot in fleet.regions],
    }


def fleet_csv(fleet: Fleet) -> str:
    """One row for the fleet and one for each group, with the JSON's keys joined by dots."""
    rows = [
        {"by": by, "name": spreadsheet_text(printable(name)), **dict(_flat(_figures(tally, fleet)))}
        for by, groups in {"fleet": {"all": fleet.total}, **fleet.by}.items()
        for name, tally in groups.items()
    ]
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)], newline="\r\n")


def print_fleet(fleet: Fleet) -> None:
    for line in _headlines(fleet):
        say(line)
    for each in _tables(fleet):
        table(each.header, each.rows[:TERMINAL_ROWS], each.text_columns)
        if len(each.rows) > TERMINAL_ROWS:
            say(f"{len(each.rows) - TERMINAL_ROWS:,} more are in --csv, --json and --report.")


def fleet_page(fleet: Fleet, notes: list[str], suggestion: Suggestion | None = None) -> str:
    from decision_node.reports.page import render  # Matplotlib is slow to import.

    days = {day: tally for day, tally in fleet.by["day"].items() if day != UNKNOWN and tally.hours}
    return render(
        "fleet.html",
        tone=_TONES.get(fleet.verdict, "") if fleet.verdict else "",
        headlines=list(_headlines(fleet)),
        trends=_trends(days, fleet.budget.false_stops_per_hour if fleet.budget else None)
        if days
        else None,
        tables=_tables(fleet),
        notes=notes,
        causes=list(cause_sentences(fleet.causes, suggestion)),
        suggestion=suggestion,
    )


def _budget_json(budget: Budget, in_service: StopFigures) -> dict[str, Any]:
    return {
        **asdict(budget),
        "verdict": budget.verdict(in_service),
        "verdicts": budget.verdicts(in_service),
        "judged_on": in_service.summary(),
    }


def _headlines(fleet: Fleet) -> Iterator[str]:
    total, found = fleet.total, fleet.total.stops
    if fleet.budget:
        yield from _budget_lines(fleet.budget, fleet.in_service, total.hours)
    yield (
        f"Recordings: {fleet.recordings:,}. Hours: {total.hours:,.2f}. Stops: {len(total.own):,} "
        f"({found.false_stops:,} false, {found.count(Label.HAZARD):,} right, "
        f"{found.unlabelled_stops:,} unlabelled, {found.count(NO_SIGHTING):,} not from a "
        f"detection). Needless seconds: {seconds_text(found)}."
    )
    yield from stop_findings(found)
    yield from judge_findings(fleet.judges)
    yield from slowing_findings(fleet.slowed)
    if (unwatched_s := (total.exposure.recorded_ns - total.exposure.watched_ns) / NS_PER_S) > (
        max(0.01 * total.hours * 3600, 2 * fleet.recordings)
    ):
        yield (
            f"Another {unwatched_s / 3600:,.2f} hours have no good frames (a clock step, a paused "
            "recorder, a dead or late detector) and are in no rate."
        )


def _budget_lines(budget: Budget, in_service: StopFigures, hours: float) -> Iterator[str]:
    verdict, each = budget.verdict(in_service), budget.verdicts(in_service)
    line = f"The budget of {budget_text(budget)} is {_VERDICTS[verdict]}"
    if verdict is BudgetVerdict.EXCEEDED and len(set(each.values())) > 1:
        line += ", in needless time" if each["needless_s"] is verdict else ", in false stops"
    yield f"{line}."
    if (idle_h := hours - in_service.hours) > 0.01 * hours:
        yield (
            f"It is judged without {idle_h:,.2f} hours parked or stopped by a fault. In the other "
            f"{in_service.hours:,.2f}, false stops per hour are "
            f"{rate_text(in_service.per_hour.false_stops)} and needless seconds "
            f"{rate_text(in_service.needless_s_per_hour)}."
        )


def _tables(fleet: Fleet) -> Iterator[FleetTable]:
    total = fleet.total
    if reasons := sorted(total.by_reason.items()):
        yield FleetTable("Stops by reason", ("reason", "stops"), [(c.word, n) for c, n in reasons])
    if total.km:
        exposures = {
            "moving hour": (total.moving_hours, total.per_moving_hour),
            "kilometre": (total.km, total.per_km),
        }
        rows = [
            (unit, amount, *map(rate_text, (rates.stops, rates.false_stops, rates.upper_bound)))
            for unit, (amount, rates) in exposures.items()
        ]
        header = ("per", "recorded", "stops", "false stops", "upper bound")
        yield FleetTable("Where odometry was recorded", header, rows)
    if fleet.places:
        yield _hotspot_table("Places with the most false stops", fleet.places, "place of", "m")
    if fleet.regions:
        yield _hotspot_table(
            "Image regions with the most false stops", fleet.regions, "image of", "px"
        )

    figures = ["hours", *_STOP_COLUMNS, "false/h (95%)", "stopped", "late", "p99 ms"]
    figures += ["slowed s"] if fleet.slowed else []
    for dimension, groups in fleet.by.items():
        # The latest day first; other groups by their false stops.
        names = sorted(groups, reverse=dimension == "day")
        if dimension != "day":
            names.sort(key=lambda name: -groups[name].stops.false_stops)
        if names:
            rows = [(name, *_row(groups[name], bool(fleet.slowed))) for name in names]
            yield FleetTable(f"By {dimension}", (dimension, *figures), rows)


def _figures(tally: Tally, fleet: Fleet) -> dict[str, Any]:
    exposure, latency = tally.exposure, tally.exposure.latency
    percentiles = astuple(latency) if latency else (None,) * 3
    figures = {
        "hours": tally.hours,
        **_counts(tally.stops),
        "right_stops": tally.stops.count(Label.HAZARD),
        "stops_by_reason": {cause.word: tally.by_reason[cause] for cause in Cause},
        "stopped_s": exposure.stopped_ns / NS_PER_S,
        "frames": exposure.frames,
        "overruns": exposure.overruns,
        "latency_ms": dict(zip(("p50", "p95", "p99"), percentiles, strict=True)),
        "moving_hours": tally.moving_hours,
        "km": tally.km,
    }
    units = {"hour": tally.stops.per_hour, "moving_hour": tally.per_moving_hour, "km": tally.per_km}
    for unit, rates in units.items():
        figures[f"stops_per_{unit}"] = asdict(rates.stops)
        figures[f"false_stops_per_{unit}"] = asdict(rates.false_stops)
        figures[f"upper_bound_per_{unit}"] = asdict(rates.upper_bound)
    # Keys that were added later come last, so that the CSV's columns keep their places.
    figures |= tally.stops.summary() | {"recorded_hours": exposure.recorded_ns / NS_PER_HOUR}
    return figures | ({"slowed_s": round(exposure.slowed_s, 6)} if fleet.slowed else {})


def _counts(found: StopFigures) -> dict[str, float]:
    return {
        "stops": len(found.stops.label),
        "false_stops": found.false_stops,
        "unlabelled_stops": found.unlabelled_stops,
    }


def _cells(found: StopFigures) -> tuple[object, ...]:
    return len(found.stops.label), count_text(found), seconds_text(found), found.unlabelled_stops


def _hotspot(cell: Cell, found: StopFigures, owner: str, unit: str) -> dict[str, Any]:
    x, y = (cell.x, cell.x + cell.size), (cell.y, cell.y + cell.size)
    return {
        owner: cell.owner,
        f"x_{unit}": x,
        f"y_{unit}": y,
        **_counts(found),
        "needless_s": found.needless_s,
    }


def _flat(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in figures.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{key}.")
        else:
            yield prefix + key, None if isinstance(value, float) and math.isnan(value) else value


def _row(tally: Tally, slowed: bool) -> tuple[object, ...]:
    exposure, latency = tally.exposure, tally.exposure.latency
    return (
        figure(tally.hours, 2),
        *_cells(tally.stops),
        rate_text(tally.stops.per_hour.false_stops),
        f"{exposure.stopped_share:.1%}" if exposure.watched_ns else None,
        exposure.overruns,
        figure(latency and latency.p99_ms, 1),
        *[figure(exposure.slowed_s, 1)] * slowed,
    )


def _hotspot_table(
    title: str, spots: Sequence[tuple[Cell, StopFigures]], owner: str, unit: str
) -> FleetTable:
    rows = [
        (c.owner, f"{c.x} to {c.x + c.size}", f"{c.y} to {c.y + c.size}", *_cells(found))
        for c, found in spots
    ]
    header = (owner, f"x {unit}", f"y {unit}", *_STOP_COLUMNS)
    return FleetTable(title, header, rows, text_columns=3)


def _trends(days: Mapping[str, Tally], limit_per_hour: float | None) -> list[str]:
    from decision_node.reports.page import ACCENT, CLEAR, HAZARD, MUTED, panel, svg

    dates = [date.fromisoformat(day).toordinal() for day in days]
    ticks = range(dates[0], dates[-1] + 1, (dates[-1] - dates[0]) // _DATE_TICKS + 1)
    tallies = list(days.values())

    def finish(drawing: Figure, title: str) -> str:
        axes = drawing.axes[0]
        axes.set_title(title, loc="left", size="medium", weight="bold")
        axes.set_xticks(ticks, [date.fromordinal(tick).isoformat() for tick in ticks])
        axes.set(xlim=(dates[0] - 1, dates[-1] + 1), ylim=(0, None))
        return svg(drawing)

    rates = [tally.stops.per_hour.false_stops for tally in tallies]
    spread = [[r.rate - r.low for r in rates], [r.high - r.rate for r in rates]]
    with panel(_TREND_IN) as drawing:
        axes, label = drawing.subplots(), "false, 95% interval"
        axes.errorbar(dates, [r.rate for r in rates], spread, fmt="o-", color=HAZARD, label=label)
        bounds = [tally.stops.per_hour.upper_bound.rate for tally in tallies]
        axes.plot(dates, bounds, "v:", color=ACCENT, label="false or unlabelled", zorder=1)
        if limit_per_hour is not None:
            axes.axhline(limit_per_hour, color=MUTED, linestyle="--", label="budget")
        drawing.legend(ncols=2, loc="outside lower center")
        charts = [finish(drawing, "Stops per hour")]

    latencies = [t.exposure.latency for t in tallies]
    for title, colour, heights in (
        ("Needless seconds per hour", HAZARD, [t.stops.needless_s_per_hour.rate for t in tallies]),
        ("Time stopped, %", CLEAR, [100 * t.exposure.stopped_share for t in tallies]),
        ("p99 latency, ms", MUTED, [each.p99_ms if each else np.nan for each in latencies]),
    ):
        with panel(_TREND_IN) as drawing:
            drawing.subplots().bar(dates, heights, color=colour)
            charts.append(finish(drawing, title))
    return charts
