"""A band's result in sentences and as the plain data that ``--json`` prints."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from decision_node.core.policy import Pending, Source
from decision_node.tuning.band.comparison import BandComparison, ComparisonRow, Contender, Errors
from decision_node.tuning.band.tune import BandTuning
from decision_node.tuning.summary import summarise_figures
from decision_node.tuning.wording import describe_source, interval, merit_name

NAMES = {
    Contender.CHEAP_DEFAULT: "cheap at 0.5",
    Contender.CHEAP_TUNED: "cheap tuned",
    Contender.BIG_ALONE: "big alone",
    Contender.TUNED_BAND: "tuned band",
    Contender.FIXED_BAND: "band 0.3 to 0.7",
}


def recommendation(result: BandTuning) -> str:
    search, comparison = result.search, result.comparison
    if search.reason:
        return f"No band is recommended. {search.reason}"
    if result.recommended and not result.plain_qualifies:
        return "The band is recommended: the cheap detector alone cannot meet the requirements."
    row = comparison and comparison.rows.get(Contender.TUNED_BAND)
    if not (comparison and row and row.gains and comparison.reference is Contender.CHEAP_TUNED):
        return "No band is recommended: no held-out data shows that it beats the cheap detector."
    gain = f"{merit_name(result.tuning.requirements)} {interval(row.gains.merit)}"
    if result.recommended:
        return f"The band is recommended: held out, it beats the tuned cheap detector, {gain}."
    return (
        f"No band is recommended: held out, it is no better than the tuned cheap detector, {gain}."
    )


def band_findings(result: BandTuning) -> Iterator[str]:
    policy, comparison = result.search.policy, result.comparison
    if policy:
        (source,) = policy.sources.values()
        yield (
            f"With the best band, a frame stops at a score {describe_source(source)}. It escalates "
            f"{result.search.escalated_share:.1%} of frames."
        )
        if result.recommended:
            yield from _before_deploying(source)
    if comparison is None:
        return
    if comparison.left_out:
        yield (
            f"The comparison leaves out {len(comparison.left_out)} of "
            f"{result.tuning.study.folds.count} folds, in which one of the tuned rows had nothing "
            "that qualified."
        )
    at = "its tuned threshold" if comparison.errors_at is Contender.CHEAP_TUNED else "0.5"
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


def _together(errors: Errors, label: str) -> str:
    return (
        f"cheap {errors.cheap:,.0f}, big {errors.big:,.0f} and both {errors.both:,.0f} of "
        f"{errors.frames:,.0f} {label} frames. Independent models would share "
        f"{errors.both_by_chance:,.1f}."
    )


def summarise_band(result: BandTuning) -> dict[str, Any]:
    """The keys that a band adds to those of ``summarise``."""
    search, best = result.search, None
    if search.policy:
        (source,) = search.policy.sources.values()
        assert source.band is not None
        best = {**asdict(source.band), "top": source.threshold}
        best["escalated_share"] = search.escalated_share
    beta = result.tuning.requirements.beta
    return {
        "escalated_share": result.escalated_share,
        "band": {
            "recommended": result.recommended,
            "recommendation": recommendation(result),
            "best": best,
            "comparison": result.comparison and _comparison(result.comparison, beta),
        },
    }


def _comparison(comparison: BandComparison, beta: float) -> dict[str, Any]:
    rows = {contender.value: comparison.rows.get(contender) for contender in Contender}
    errors = {"misses": comparison.misses, "false_alarms": comparison.false_alarms}
    return {
        "rows": {name: row and _row(row, beta) for name, row in rows.items()},
        "reference": comparison.reference.value,
        "folds_left_out": list(comparison.left_out),
        "errors": {
            "at": "tuned" if comparison.errors_at is Contender.CHEAP_TUNED else "default",
            **{
                name: {**asdict(e), "both_by_chance": e.both_by_chance}
                for name, e in errors.items()
            },
        },
    }


def _row(row: ComparisonRow, beta: float) -> dict[str, Any]:
    return {
        **summarise_figures(row.figures, beta),
        "escalated_share": row.escalated_share,
        "unsure_share": row.unsure_share,
        **asdict(row.price),
        "gains": row.gains and asdict(row.gains),
    }
