"""A fleet's rates as JSON, as CSV and as tables for people."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_S
from decision_node.errors import printable
from decision_node.fleet.hotspots import Cell
from decision_node.fleet.monitor import Budget, Fleet
from decision_node.fleet.tally import Episodes, Tally
from decision_node.reports.terminal import figure, say, table
from decision_node.stats.rates import Rate
from decision_node.tables.cells import csv_text, spreadsheet_text

TERMINAL_ROWS = 15


@dataclass(frozen=True)
class FleetTable:
    """The same rows go to the terminal and to the page."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]
    text_columns: int = 1


def fleet_json(fleet: Fleet, limit_per_hour: float | None) -> dict[str, Any]:
    budget = None
    if limit_per_hour is not None:
        verdict = Budget.of(fleet.total, limit_per_hour).value
        budget = {"false_stops_per_hour": limit_per_hour, "verdict": verdict}
    return {
        "recordings": fleet.recordings,
        **_figures(fleet.total),
        "budget": budget,
        "by": {
            dimension: {name: _figures(tally) for name, tally in groups.items()}
            for dimension, groups in fleet.by.items()
        },
        "places": [_hotspot(*spot, "robot", "m") for spot in fleet.places],
        "image_regions": [_hotspot(*spot, "source", "px") for spot in fleet.regions],
    }


def fleet_csv(fleet: Fleet) -> str:
    """One row for the fleet and one for each group, with the JSON's keys joined by dots."""
    groups = [("fleet", "all", fleet.total)]
    groups += [(by, name, tally) for by, named in fleet.by.items() for name, tally in named.items()]
    rows = [
        {"by": spreadsheet_text(by), "name": spreadsheet_text(printable(name))}
        | dict(_flat(_figures(tally)))
        for by, name, tally in groups
    ]
    return csv_text([list(rows[0]), *(list(row.values()) for row in rows)], newline="\r\n")


def print_fleet(fleet: Fleet, limit_per_hour: float | None) -> None:
    for line in headlines(fleet, limit_per_hour):
        say(line)
    for each in (*overview(fleet), *breakdown(fleet)):
        table(each.header, each.rows[:TERMINAL_ROWS], each.text_columns)
        if len(each.rows) > TERMINAL_ROWS:
            say(f"{len(each.rows) - TERMINAL_ROWS:,} more are in --csv, --json and --report.")


def headlines(fleet: Fleet, limit_per_hour: float | None) -> list[str]:
    total, found = fleet.total, fleet.total.episodes
    lines = [] if limit_per_hour is None else [_budget_line(total, limit_per_hour)]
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


def overview(fleet: Fleet) -> Iterator[FleetTable]:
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


def breakdown(fleet: Fleet) -> Iterator[FleetTable]:
    """The latest day first; other groups by their false stops."""
    header = ("hours", "stops", "false", "no label", "false/h (95%)", "stopped", "late", "p99 ms")
    for dimension, groups in fleet.by.items():
        names = sorted(groups, reverse=dimension == "day")
        if dimension != "day":
            names.sort(key=lambda name: -groups[name].episodes.false)
        if names:
            rows = [(name, *_row(groups[name])) for name in names]
            yield FleetTable(f"By {dimension}", (dimension, *header), rows)


def _figures(tally: Tally) -> dict[str, Any]:
    exposure, found, latency = tally.exposure, tally.episodes, tally.exposure.latency
    percentiles = (latency.p50_ms, latency.p95_ms, latency.p99_ms) if latency else (None,) * 3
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


def _counts(found: Episodes) -> dict[str, int]:
    return {"stops": found.count, "false_stops": found.false, "unlabelled_stops": found.unlabelled}


def _hotspot(cell: Cell, found: Episodes, owner: str, unit: str) -> dict[str, Any]:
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
    title: str, spots: Sequence[tuple[Cell, Episodes]], owner: str, unit: str
) -> FleetTable:
    rows = [
        (c.owner, f"{c.x} to {c.x + c.size}", f"{c.y} to {c.y + c.size}", *_counts(found).values())
        for c, found in spots
    ]
    return FleetTable(
        title, (owner, f"x {unit}", f"y {unit}", "stops", "false", "no label"), rows, 3
    )


def _interval(rate: Rate) -> str:
    if math.isnan(rate.rate):
        return "-"
    digits = 2 if rate.high < 10 else 1
    return f"{rate.rate:,.{digits}f} ({rate.low:,.{digits}f}-{rate.high:,.{digits}f})"


def _budget_line(total: Tally, limit_per_hour: float) -> str:
    budget = f"The budget of {limit_per_hour:g} false stops per hour"
    return {
        Budget.EXCEEDED: f"{budget} is exceeded.",
        Budget.MET: f"{budget} is met, even if every unlabelled stop is false.",
        Budget.UNDECIDED: f"{budget} is undecided: it takes more hours or more labels.",
    }[Budget.of(total, limit_per_hour)]
