"""A band beside its alternatives: the same tables for the terminal and the page, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision_node.core.policy import Pending, Source
from decision_node.reports.terminal import say, table
from decision_node.reports.tuning import describe_source, figures_json, interval, merit_name
from decision_node.stats.counts import Difference
from decision_node.tuning.band_comparison import (
    Approach,
    BandComparison,
    ComparisonRow,
    SharedErrors,
)
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import BandAdvice, Tuning

_NAMES = {
    Approach.CHEAP_DEFAULT: "cheap at 0.5",
    Approach.CHEAP_TUNED: "cheap tuned",
    Approach.BIG_ALONE: "big alone",
    Approach.TUNED_BAND: "tuned band",
    Approach.FIXED_BAND: "band 0.3 to 0.7",
}

_Table = tuple[str, Sequence[str], Sequence[Sequence[object]]]
"""The caption, the header and the rows."""


def print_band(advice: BandAdvice) -> None:
    say()
    say(recommendation(advice), "bold")
    for caption, header, rows in tables(advice):
        say(caption)
        table(header, rows)
    for sentence in findings(advice):
        say(sentence)


def tables(advice: BandAdvice) -> Iterator[_Table]:
    if advice.comparison:
        yield _figures(advice.comparison, advice.best.requirements)
        yield _gains(advice.comparison, advice.best.requirements)


def _figures(comparison: BandComparison, asked: Requirements) -> _Table:
    header = ["", "precision", "recall", f"F{asked.beta:g}", "escalated", "unsure", "stood"]
    header += ["p50 ms", "p95 ms", "cost"]
    rows = []
    for approach in Approach:
        row = comparison.rows.get(approach)
        cells = _cells(row, asked.beta) if row else [None] * (len(header) - 1)
        rows.append((_NAMES[approach], *cells))
    caption = (
        "Held out. Stood is the share of clear frames stopped for any cause, pending verdicts "
        "included. Cost is time in the models, against big alone. A dash is unknown"
    )
    missing = len(comparison.rows) < len(Approach)
    ending = "; a row of them met the requirements in none of these folds." if missing else "."
    return caption + ending, header, rows


def _cells(row: ComparisonRow, beta: float) -> Sequence[object]:
    counts, latency = row.figures.counts, row.latency
    shares = (row.escalated_share, row.unsure_share, row.figures.clear_stopped)
    return (
        counts.precision,
        counts.recall,
        counts.f_beta(beta),
        *(_known(share, ".1%") for share in shares),
        _known(latency.p50_ms, ",.0f"),
        _known(latency.p95_ms, ",.0f"),
        _known(latency.cost, ".2f"),
    )


def _gains(comparison: BandComparison, asked: Requirements) -> _Table:
    rows = [
        (_NAMES[approach], *map(_difference, (gains.precision, gains.recall, gains.merit)))
        for approach, row in comparison.rows.items()
        if (gains := row.gains)
    ]
    caption = f"Each minus {_NAMES[comparison.reference]}, with paired 95% intervals."
    return caption, ("", "precision", "recall", merit_name(asked)), rows


def _difference(gain: Difference) -> str | None:
    if math.isnan(gain.low):
        return _known(gain.estimate, "+.3f")
    return f"{gain.estimate:+.3f} ({gain.low:+.3f} to {gain.high:+.3f})"


def _known(value: float, form: str) -> str | None:
    return None if math.isnan(value) else format(value, form)


def recommendation(advice: BandAdvice) -> str:
    if refusal := advice.best.refusal:
        return f"No band is recommended. {' '.join(refusal.reasons)}"
    if advice.recommended and not advice.plain_qualifies:
        return "The band is recommended: the cheap detector alone cannot meet the requirements."
    if not (difference := advice.comparison and advice.comparison.band_gain):
        return "No band is recommended: no held-out data shows that it beats the cheap detector."
    gain = f"{merit_name(advice.best.requirements)} {interval(difference)}"
    if advice.recommended:
        return f"The band is recommended: held out, it beats the tuned cheap detector, {gain}."
    return (
        f"No band is recommended: held out, it is no better than the tuned cheap detector, {gain}."
    )


def findings(advice: BandAdvice) -> Iterator[str]:
    policy, comparison = advice.best.policy, advice.comparison
    if policy:
        (source,) = policy.sources.values()
        yield (
            f"With the best band, a frame stops at a score {describe_source(source)}. It escalates "
            f"{advice.best.escalated_share:.1%} of frames."
        )
        if advice.recommended:
            yield from _before_deploying(source)
    if comparison is None:
        return
    if comparison.left_out:
        yield (
            f"The comparison leaves out {len(comparison.left_out)} of "
            f"{advice.best.study.folds.count} folds, in which one of the tuned rows had nothing "
            "that qualified."
        )
    at = "its tuned threshold" if comparison.errors_at is Approach.CHEAP_TUNED else "0.5"
    yield f"Misses, with each model alone at {at}: {_together(comparison.misses, 'hazard')}"
    yield f"False alarms: {_together(comparison.false_alarms, 'clear')}"


def _before_deploying(source: Source) -> Iterator[str]:
    if source.verifier is None:
        yield "The policy names no verifier. Add one to its source before the node runs it."
    if source.band and source.band.pending is Pending.STOP:
        yield (
            "With `pending: stop` the robot also halts for each verdict. Those halts count as time "
            "stood, but not in precision or false stops; `pending: wait` avoids them."
        )


def _together(errors: SharedErrors, label: str) -> str:
    return (
        f"cheap {errors.cheap:,.0f}, big {errors.big:,.0f} and both {errors.both:,.0f} of "
        f"{errors.frames:,.0f} {label} frames. Independent models would share "
        f"{errors.both_by_chance:,.1f}."
    )


def band_json(tuning: Tuning) -> dict[str, Any]:
    """The keys that ``--max-escalation`` adds to those of ``tuning_json``."""
    if not (advice := tuning.band):
        return {}
    best, beta = None, tuning.requirements.beta
    if advice.best.policy:
        (source,) = advice.best.policy.sources.values()
        assert source.band is not None
        best = {**asdict(source.band), "top": source.threshold}
        best["escalated_share"] = advice.best.escalated_share
    return {
        "escalated_share": tuning.escalated_share,
        "band": {
            "recommended": advice.recommended,
            "recommendation": recommendation(advice),
            "best": best,
            "comparison": advice.comparison and _comparison_json(advice.comparison, beta),
        },
    }


def _comparison_json(comparison: BandComparison, beta: float) -> dict[str, Any]:
    rows = {approach.value: comparison.rows.get(approach) for approach in Approach}
    errors = {"misses": comparison.misses, "false_alarms": comparison.false_alarms}
    return {
        "rows": {name: row and _row_json(row, beta) for name, row in rows.items()},
        "reference": comparison.reference.value,
        "folds_left_out": list(comparison.left_out),
        "errors": {
            "at": "tuned" if comparison.errors_at is Approach.CHEAP_TUNED else "default",
            **{
                name: {**asdict(e), "both_by_chance": e.both_by_chance}
                for name, e in errors.items()
            },
        },
    }


def _row_json(row: ComparisonRow, beta: float) -> dict[str, Any]:
    return {
        **figures_json(row.figures, beta),
        "escalated_share": row.escalated_share,
        "unsure_share": row.unsure_share,
        **asdict(row.latency),
        "gains": row.gains and asdict(row.gains),
    }
