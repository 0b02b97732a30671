"""A band beside its alternatives: the same tables for the terminal and for the report."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from decision_node.reports.terminal import say, table
from decision_node.stats.counts import Difference
from decision_node.tuning.band.comparison import BandComparison, ComparisonRow, Contender
from decision_node.tuning.band.tune import BandTuning
from decision_node.tuning.band.wording import NAMES, band_findings, recommendation
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.wording import merit_name


@dataclass(frozen=True)
class BandTable:
    caption: str
    header: Sequence[str]
    rows: Sequence[Sequence[object]]


@dataclass(frozen=True)
class BandSection:
    recommended: bool
    recommendation: str
    tables: Sequence[BandTable]
    findings: Sequence[str]

    @classmethod
    def of(cls, result: BandTuning) -> BandSection:
        comparison, asked = result.comparison, result.tuning.requirements
        tables = [make(comparison, asked) for make in (_figures, _gains)] if comparison else []
        return cls(result.recommended, recommendation(result), tables, [*band_findings(result)])


def print_band(section: BandSection) -> None:
    say()
    say(section.recommendation, "bold")
    for each in section.tables:
        say(each.caption)
        table(each.header, each.rows)
    for sentence in section.findings:
        say(sentence)


def _figures(comparison: BandComparison, asked: Requirements) -> BandTable:
    header = ["", "precision", "recall", f"F{asked.beta:g}", "escalated", "unsure", "stood"]
    header += ["p50 ms", "p95 ms", "cost"]
    rows = []
    for contender in Contender:
        row = comparison.rows.get(contender)
        cells = _cells(row, asked.beta) if row else [None] * (len(header) - 1)
        rows.append((NAMES[contender], *cells))
    caption = (
        "Held out. Stood is the share of clear frames stopped for any cause, pending verdicts "
        "included. Cost is time in the models, against big alone. A dash is unknown"
    )
    missing = len(comparison.rows) < len(Contender)
    ending = "; a row of them met the requirements in none of these folds." if missing else "."
    return BandTable(caption + ending, header, rows)


def _cells(row: ComparisonRow, beta: float) -> Sequence[object]:
    counts, price = row.figures.counts, row.price
    shares = (row.escalated_share, row.unsure_share, row.figures.clear_stopped)
    return (
        counts.precision,
        counts.recall,
        counts.f_beta(beta),
        *(_known(share, ".1%") for share in shares),
        _known(price.p50_ms, ",.0f"),
        _known(price.p95_ms, ",.0f"),
        _known(price.cost, ".2f"),
    )


def _gains(comparison: BandComparison, asked: Requirements) -> BandTable:
    rows = [
        (NAMES[contender], *map(_difference, (gains.precision, gains.recall, gains.merit)))
        for contender, row in comparison.rows.items()
        if (gains := row.gains)
    ]
    caption = f"Each minus {NAMES[comparison.reference]}, with paired 95% intervals."
    return BandTable(caption, ("", "precision", "recall", merit_name(asked)), rows)


def _difference(gain: Difference) -> str | None:
    if math.isnan(gain.low):
        return _known(gain.estimate, "+.3f")
    return f"{gain.estimate:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"


def _known(value: float, form: str) -> str | None:
    return None if math.isnan(value) else format(value, form)
