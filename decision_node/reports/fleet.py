"""A fleet's rates as JSON, as CSV, in the terminal, and as an HTML page with their trends."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, astuple, dataclass
from datetime import date
from typing import Any

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_S
from decision_node.errors import printable
from decision_node.fleet.monitor import BudgetVerdict, Cell, Fleet
from decision_node.fleet.tally import UNKNOWN, EpisodeCounts, Tally
from decision_node.reports.terminal import figure, say, table
from decision_node.stats.rates import Rate
from decision_node.tables.cells import csv_text, spreadsheet_text

TERMINAL_ROWS = 15

_DATE_TICKS = 8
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
    budget = {"false_stops_per_hour": fleet.limit_per_hour, "verdict": fleet.verdict}
    return {
        "recordings": fleet.recordings,
        **_figures(fleet.total),
        "budget": budget if fleet.verdict else None,
        "by": {
            dimension: {name: _figures(tally) for name, tally in groups.items()}
            for dimension, groups in fleet.by.items()
        },
        "places": [_hotspot(*spot, "robot", "m") for spot in fleet.places],
        "image_regions": [_hotspot(*spot, "source", "px") for spot in fleet.regions],
    }


def fleet_csv(fleet: Fleet) -> str:
    """One row for the fleet and one for each group, with the JSON's keys joined by dots."""
    rows = [
        {"by": by, "name": spreadsheet_text(printable(name)), **dict(_flat(_figures(tally)))}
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


def fleet_page(fleet: Fleet, notes: list[str]) -> str:
    from decision_node.reports.page import render  # Matplotlib is slow to import.

    days = {day: tally for day, tally in fleet.by["day"].items() if day != UNKNOWN and tally.hours}
    return render(
        "fleet.html",
        tone=_TONES.get(fleet.verdict, "") if fleet.verdict else "",
        headlines=_headlines(fleet),
        trends=_trends(days, fleet.limit_per_hour) if days else None,
        tables=_tables(fleet),
        notes=notes,
    )


def _headlines(fleet: Fleet) -> list[str]:
    total, found = fleet.total, fleet.total.episodes
    lines = []
    if fleet.verdict:
        budget = f"The budget of {fleet.limit_per_hour:g} false stops per hour"
        lines.append(f"{budget} is {_VERDICTS[fleet.verdict]}.")
    lines.append(
        f"Recordings: {fleet.recordings:,}. Hours: {total.hours:,.2f}. Stops: {found.count:,} "
        f"({found.false:,} false, {found.right:,} right, {found.unlabelled:,} unlabelled, "
        f"{found.by_label[None]:,} not from a detection)."
    )
    rate = _interval(total.per_hour.false_stops)
    if found.unlabelled and not (found.false or found.right):
        rate = "unknown, because no stop is labelled"
    lines.append(f"False stops per hour, with a 95% interval: {rate}.")
    if found.unlabelled:
        bound = _interval(total.per_hour.upper_bound)
        lines.append(f"If every unlabelled stop is false: {bound}. Label them with `review`.")
    return lines


def _tables(fleet: Fleet) -> Iterator[FleetTable]:
    total = fleet.total
    if reasons := sorted(total.episodes.by_reason.items()):
        yield FleetTable("Stops by reason", ("reason", "stops"), [(c.word, n) for c, n in reasons])
    if total.km:
        exposures = {
            "moving hour": (total.moving_hours, total.per_moving_hour),
            "kilometre": (total.km, total.per_km),
        }
        rows = [
            (unit, amount, *map(_interval, (rates.stops, rates.false_stops, rates.upper_bound)))
            for unit, (amount, rates) in exposures.items()
        ]
        header = ("per", "recorded", "stops", "false stops", "upper bound")
        yield FleetTable("Where odometry was recorded", header, rows)
    if fleet.places:
        yield _hotspot_table("Places with the most stops", fleet.places, "place of", "m")
    if fleet.regions:
        yield _hotspot_table("Image regions with the most stops", fleet.regions, "image of", "px")

    figures = ("hours", "stops", "false", "no label", "false/h (95%)", "stopped", "late", "p99 ms")
    for dimension, groups in fleet.by.items():
        # The latest day first; other groups by their false stops.
        names = sorted(groups, reverse=dimension == "day")
        if dimension != "day":
            names.sort(key=lambda name: -groups[name].episodes.false)
        if names:
            rows = [(name, *_row(groups[name])) for name in names]
            yield FleetTable(f"By {dimension}", (dimension, *figures), rows)


def _figures(tally: Tally) -> dict[str, Any]:
    exposure, found, latency = tally.exposure, tally.episodes, tally.exposure.latency
    percentiles = astuple(latency) if latency else (None,) * 3
    figures = {
        "hours": tally.hours,
        **_counts(found),
        "right_stops": found.right,
        "stops_by_reason": {cause.word: found.by_reason[cause] for cause in Cause},
        "stopped_s": exposure.stopped_ns / NS_PER_S,
        "frames": exposure.frames,
        "overruns": exposure.overruns,
        "latency_ms": dict(zip(("p50", "p95", "p99"), percentiles, strict=True)),
        "moving_hours": tally.moving_hours,
        "km": tally.km,
    }
    units = {"hour": tally.per_hour, "moving_hour": tally.per_moving_hour, "km": tally.per_km}
    for unit, rates in units.items():
        figures[f"stops_per_{unit}"] = asdict(rates.stops)
        figures[f"false_stops_per_{unit}"] = asdict(rates.false_stops)
        figures[f"upper_bound_per_{unit}"] = asdict(rates.upper_bound)
    return figures


def _counts(found: EpisodeCounts) -> dict[str, int]:
    return {"stops": found.count, "false_stops": found.false, "unlabelled_stops": found.unlabelled}


def _hotspot(cell: Cell, found: EpisodeCounts, owner: str, unit: str) -> dict[str, Any]:
    x, y = (cell.x, cell.x + cell.size), (cell.y, cell.y + cell.size)
    return {owner: cell.owner, f"x_{unit}": x, f"y_{unit}": y, **_counts(found)}


def _flat(figures: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in figures.items():
        if isinstance(value, Mapping):
            yield from _flat(value, f"{key}.")
        else:
            yield prefix + key, None if isinstance(value, float) and math.isnan(value) else value


def _row(tally: Tally) -> tuple[object, ...]:
    exposure, found, latency = tally.exposure, tally.episodes, tally.exposure.latency
    return (
        figure(tally.hours, 2),
        *_counts(found).values(),
        _interval(tally.per_hour.false_stops),
        f"{exposure.stopped_ns / exposure.recorded_ns:.1%}" if exposure.recorded_ns else None,
        exposure.overruns,
        figure(latency and latency.p99_ms, 1),
    )


def _hotspot_table(
    title: str, spots: Sequence[tuple[Cell, EpisodeCounts]], owner: str, unit: str
) -> FleetTable:
    rows = [
        (c.owner, f"{c.x} to {c.x + c.size}", f"{c.y} to {c.y + c.size}", *_counts(found).values())
        for c, found in spots
    ]
    header = (owner, f"x {unit}", f"y {unit}", "stops", "false", "no label")
    return FleetTable(title, header, rows, text_columns=3)


def _interval(rate: Rate) -> str:
    if math.isnan(rate.rate):
        return "-"
    digits = 2 if rate.high < 10 else 1
    return f"{rate.rate:,.{digits}f} ({rate.low:,.{digits}f}-{rate.high:,.{digits}f})"


def _trends(days: Mapping[str, Tally], limit_per_hour: float | None) -> str:
    from decision_node.reports.page import ACCENT, CLEAR, HAZARD, MUTED, chart, svg

    dates = [date.fromisoformat(day).toordinal() for day in days]
    tallies = list(days.values())
    rates = [tally.per_hour.false_stops for tally in tallies]
    spread = [[r.rate - r.low for r in rates], [r.high - r.rate for r in rates]]
    with chart(height_in=5.5) as drawing:
        false, stopped, late = drawing.subplots(3, sharex=True, height_ratios=(2, 1, 1))
        label = "false, with a 95% interval"
        false.errorbar(dates, [r.rate for r in rates], spread, fmt="o-", color=HAZARD, label=label)
        bounds = [tally.per_hour.upper_bound.rate for tally in tallies]
        false.plot(dates, bounds, "v:", color=ACCENT, label="false or unlabelled", zorder=1)
        if limit_per_hour is not None:
            false.axhline(limit_per_hour, color=MUTED, linestyle="--", label="budget")
        false.set(ylabel="stops per hour", ylim=(0, None))
        false.legend(ncols=3, loc="lower left", bbox_to_anchor=(0, 1))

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
