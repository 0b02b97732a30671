"""A band beside its alternatives: the same tables for the terminal and the page, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision_node.core.policy import Pending, Source
from decision_node.reports.stops import STOP_COLUMNS, stop_cells
from decision_node.reports.terminal import say, table
from decision_node.reports.tuning import (
    RestsOn,
    describe_source,
    figures_json,
    interval,
    merit_name,
)
from decision_node.stats.counts import Difference
from decision_node.tuning.band_comparison import (
    Approach,
    BandComparison,
    ComparisonRow,
    SharedErrors,
)
from decision_node.tuning.study import Study
from decision_node.tuning.tune import BandAdvice, Tuning

_NAMES = {
    Approach.CHEAP_DEFAULT: "{detector} at 0.5",
    Approach.CHEAP_TUNED: "{detector} tuned",
    Approach.BIG_ALONE: "{verifier} alone",
    Approach.TUNED_BAND: "{detector} + {verifier}, tuned band",
    Approach.FIXED_BAND: "{detector} + {verifier}, band 0.3 to 0.7",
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
        yield _figures(advice.comparison, advice)
        yield _costs(advice.comparison, advice)
        yield _gains(advice.comparison, advice)


def _name(approach: Approach, advice: BandAdvice) -> str:
    return _NAMES[approach].format(detector=advice.detector, verifier=advice.verifier)


def _remark(left_out: Sequence[int], advice: BandAdvice) -> str:
    return RestsOn.all_but(left_out, advice.best.study).remark


def _figures(comparison: BandComparison, advice: BandAdvice) -> _Table:
    beta = advice.best.requirements.beta

    def cells(row: ComparisonRow) -> Sequence[object]:
        counts = row.figures.counts
        return counts.precision, counts.recall, counts.f_beta(beta), *stop_cells(row.figures.stops)

    caption = "Held out. A dash is unknown"
    missing = len(comparison.rows) < len(Approach)
    ending = "; a row of them met the requirements in none of these folds." if missing else "."
    header = ("", "precision", "recall", f"F{beta:g}", *STOP_COLUMNS)
    return caption + ending, header, _rows(comparison, advice, cells, len(header) - 1)


def _costs(comparison: BandComparison, advice: BandAdvice) -> _Table:
    def cells(row: ComparisonRow) -> Sequence[object]:
        shares = (row.escalated_share, row.unsure_share, row.figures.clear_stopped)
        times_ms = (_known(ms, ",.0f") for ms in (row.latency.p50_ms, row.latency.p95_ms))
        return *(_known(each, ".1%") for each in shares), *times_ms, _known(row.latency.cost, ".2f")

    caption = (
        "Stopped is the share of clear frames stopped for any cause, pending verdicts included. "
        f"Cost is time in the models, against {advice.verifier} alone."
    )
    header = ("", "escalated", "unsure", "stopped", "p50 ms", "p95 ms", "cost")
    return caption, header, _rows(comparison, advice, cells, len(header) - 1)


def _rows(
    comparison: BandComparison,
    advice: BandAdvice,
    cells: Callable[[ComparisonRow], Sequence[object]],
    width: int,
) -> list[Sequence[object]]:
    return [
        (_name(approach, advice) + _remark(row.left_out, advice), *cells(row))
        if (row := comparison.rows.get(approach))
        else (_name(approach, advice), *[None] * width)
        for approach in Approach
    ]


def _gains(comparison: BandComparison, advice: BandAdvice) -> _Table:
    rows = [
        (
            _name(approach, advice) + _remark(row.left_out, advice),
            *map(_difference, (gains.precision, gains.recall, gains.merit)),
        )
        for approach, row in comparison.rows.items()
        if (gains := row.gains)
    ]
    reference = _name(comparison.reference, advice)
    caption = f"Each minus {reference} on the same folds, with paired 95% intervals."
    return caption, ("", "precision", "recall", merit_name(advice.best.requirements)), rows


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
        return _only_the_band_qualifies(advice)
    plain, comparison = _name(Approach.CHEAP_TUNED, advice), advice.comparison
    if not comparison or not (difference := comparison.band_gain):
        return f"No band is recommended: no held-out data shows that it beats {plain}."
    if comparison.left_out:
        return (
            "No band is recommended: the held-out comparison is partial"
            f"{_remark(comparison.left_out, advice)}, so it cannot show whether the band is "
            f"better than {plain}."
        )
    gain = f"{merit_name(advice.best.requirements)} {interval(difference)}"
    if advice.recommended:
        return f"The band is recommended: held out, it beats {plain}, {gain}.{_price(comparison)}"
    return f"No band is recommended: held out, it is no better than {plain}, {gain}."


def _price(comparison: BandComparison) -> str:
    """F-beta counts frames, so it does not show the halts for verdicts that clear a frame."""
    band, plain = (
        comparison.rows[a].figures.stops for a in (Approach.TUNED_BAND, comparison.reference)
    )
    if not (band and plain and band.false_stops > plain.false_stops):
        return ""
    (stops, seconds), (plain_stops, plain_seconds) = stop_cells(band), stop_cells(plain)
    return (
        f" But it makes {stops} false stops against {plain_stops}, with {seconds} needless seconds "
        f"against {plain_seconds}."
    )


def _only_the_band_qualifies(advice: BandAdvice) -> str:
    held_out, reason = advice.best.held_out, f"{advice.detector} alone cannot meet the requirements"
    if held_out.figures and not held_out.failed:
        return f"The band is recommended: {reason}."
    doubt = "It has no held-out figures to confirm that."
    if held_out.figures:
        remark = _remark(held_out.failed, advice)
        doubt = f"Its held-out figures are partial{remark}, so they do not confirm that."
    return (
        f"The band is written because {reason}. The band meets them on the data that it was "
        f"tuned on. {doubt}"
    )


def findings(advice: BandAdvice) -> Iterator[str]:
    policy, comparison = advice.best.policy, advice.comparison
    if policy:
        (source,) = policy.sources.values()
        yield (
            f"With the best band, a frame stops when {advice.detector} is "
            f"{describe_source(source, advice.verifier)}. It escalates "
            f"{advice.best.escalated_share:.1%} of frames."
        )
        if advice.recommended:
            yield from _before_deploying(source)
    if comparison is None:
        return
    if comparison.left_out:
        yield (
            f"The comparison leaves out {len(comparison.left_out)} of "
            f"{advice.best.study.folds.count} folds, in which nothing qualified for "
            f"{_name(Approach.CHEAP_TUNED, advice)} or for the tuned band."
        )
    alone = comparison.rows.get(Approach.BIG_ALONE)
    if alone and (more := len(alone.left_out) - len(comparison.left_out)):
        yield (
            f"For {advice.verifier} alone, nothing qualified in {more} of the compared folds, so "
            "its row rests on less data than the others."
        )
    at = "its tuned threshold" if comparison.errors_at is Approach.CHEAP_TUNED else "0.5"
    remark = _remark(comparison.left_out, advice)
    misses = _together(comparison.misses, "hazard", advice)
    yield f"Misses{remark}, with each model alone at {at}: {misses}"
    yield f"False alarms{remark}: {_together(comparison.false_alarms, 'clear', advice)}"


def _before_deploying(source: Source) -> Iterator[str]:
    if source.verifier is None:
        yield "The policy names no verifier. Add one to its source before the node runs it."
    if source.band and source.band.pending is Pending.STOP:
        yield (
            "With `pending: stop` the robot also halts for each verdict. In clear time those halts "
            "are false stops, though precision does not show them; `pending: wait` avoids them."
        )


def _together(errors: SharedErrors, label: str, advice: BandAdvice) -> str:
    return (
        f"{advice.detector} {errors.cheap:,.0f}, {advice.verifier} {errors.big:,.0f} and both "
        f"{errors.both:,.0f} of {errors.frames:,.0f} {label} frames. Independent models would "
        f"share {errors.both_by_chance:,.1f}."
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
            "detector": advice.detector,
            "verifier": advice.verifier,
            "best": best,
            "comparison": advice.comparison
            and _comparison_json(advice.comparison, tuning.study, beta),
        },
    }


def _comparison_json(comparison: BandComparison, study: Study, beta: float) -> dict[str, Any]:
    rows = {approach.value: comparison.rows.get(approach) for approach in Approach}
    errors = {"misses": comparison.misses, "false_alarms": comparison.false_alarms}
    return {
        "rows": {name: row and _row_json(row, study, beta) for name, row in rows.items()},
        "reference": comparison.reference.value,
        "folds_left_out": list(comparison.left_out),
        "errors": {
            "at": "tuned" if comparison.errors_at is Approach.CHEAP_TUNED else "default",
            "rests_on": asdict(RestsOn.all_but(comparison.left_out, study)),
            **{
                name: {**asdict(e), "both_by_chance": e.both_by_chance}
                for name, e in errors.items()
            },
        },
    }


def _row_json(row: ComparisonRow, study: Study, beta: float) -> dict[str, Any]:
    return {
        **figures_json(row.figures, beta),
        "rests_on": asdict(RestsOn.all_but(row.left_out, study)),
        "escalated_share": row.escalated_share,
        "unsure_share": row.unsure_share,
        **asdict(row.latency),
        "gains": row.gains and asdict(row.gains),
    }
