"""A tuning result as sentences and a table, for the terminal and the page, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Source
from decision_node.explain.findings import search_findings
from decision_node.explain.tuning import Explanation
from decision_node.recording import Label
from decision_node.reports.certificate import (
    certificate_findings,
    certificate_json,
    print_alternatives,
    refusal_json,
    verdict,
)
from decision_node.reports.search import scene_settings
from decision_node.reports.stops import (
    STOP_COLUMNS,
    budget_text,
    rate_text,
    stop_caveats,
    stop_cells,
)
from decision_node.reports.terminal import say, table
from decision_node.stats.counts import Difference
from decision_node.stats.rates import NO_STOP_SUMMARY, Budget, StopFigures
from decision_node.tuning.calibration import Calibration
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.search import Fold
from decision_node.tuning.study import Figures, Study, outside
from decision_node.tuning.tune import BandAdvice, Tuning

_BASELINE_NAMES = {
    "default": "the default 0.5",
    "start": "the starting policy",
    "threshold_alone": "tuning the threshold alone",
}
_COUNTS = ("tp", "fp", "fn", "tn", "precision", "recall", "f_beta")


@dataclass(frozen=True)
class RestsOn:
    """The part of the data behind a held-out figure."""

    folds: int
    of_folds: int
    hazard_share: float
    """Of all the hazard frames."""
    partial: bool

    @classmethod
    def all_but(cls, left_out: Collection[int], study: Study) -> RestsOn:
        hazard, weight = study.timeline.label == Label.HAZARD, study.timeline.weight
        kept = outside(study.folds.of_frame[hazard], left_out)
        share = float(np.average(kept, weights=None if weight is None else weight[hazard]))
        return cls(study.folds.count - len(left_out), study.folds.count, share, bool(left_out))

    @property
    def remark(self) -> str:
        """What follows a partial figure or its row's name; nothing for a whole one."""
        part = f"{self.folds} of {self.of_folds} folds, {self.hazard_share:.0%} of hazard frames"
        return f" (only {part})" if self.partial else ""


def print_tuning(
    tuning: Tuning, output: Path, commands: Sequence[str], explanation: Explanation | None = None
) -> None:
    """``commands`` ask for the refusal's alternatives, in their order."""
    for line in key_figures(tuning):
        say(line, "bold")
    say(verdict(tuning), "bold" if tuning.qualified else "bold red")
    if tuning.policy:
        say(f"Wrote {output}.")
        table(*comparison(tuning))
    for sentence in findings(tuning, explanation):
        say(sentence)
    if tuning.refusal:
        print_alternatives(tuning.refusal, commands)


def key_figures(tuning: Tuning) -> list[str]:
    """The threshold, the misses and the false stops; nothing after a refusal."""
    if not (tuning.policy and tuning.fit):
        return []
    judged = {"on the tuning data": tuning.fit}
    if held_out := tuning.held_out.figures:
        judged = {f"held out{_rests_on(tuning).remark}": held_out, **judged}
    settings = policy_settings(tuning.policy, tuning.band, tuning.start)
    return [f"Threshold: {settings}.", *misses_and_false_stops(judged)]


def misses_and_false_stops(judged: Mapping[str, Figures]) -> list[str]:
    """Each key says on which data its figures were measured."""
    missed = "; ".join(f"{_missed(figures)} {where}" for where, figures in judged.items())
    if uncounted := max(int((~f.events.counted & ~f.events.caught).sum()) for f in judged.values()):
        missed += f"; {uncounted:,} more among events that are no fair sample"
    stops = "; ".join(_false_stops(f.stops, where) for where, f in judged.items() if f.stops)
    return [
        f"Missed people or other hazards: {missed}.",
        f"False stops: {stops or 'unknown, because the table has no times'}.",
    ]


def _missed(figures: Figures) -> str:
    events, counts = figures.events.summary(), figures.counts
    if events["count"]:
        return f"{events['count'] - events['caught']:,} of {events['count']:,} events"
    return f"{counts.fn:,.0f} of {counts.tp + counts.fn:,.0f} hazard frames"


def _false_stops(stops: StopFigures, where: str) -> str:
    count, seconds = stop_cells(stops)
    return f"{count} {where}" + (f", with {seconds} needless seconds" if stops.measured else "")


def policy_settings(policy: Policy, band: BandAdvice | None, start: Policy | None = None) -> str:
    verifier = band.verifier if band else "the verifier"
    thresholds = ", ".join(
        f"{n} {describe_source(s, verifier)}{scene_settings(n, policy, start or policy)}"
        for n, s in policy.sources.items()
    )
    trigger = policy.trigger
    return f"{thresholds}, trigger {trigger.frames} of {trigger.of}, hold {policy.hold_s:g} s"


def comparison(tuning: Tuning) -> tuple[Sequence[str], list[Sequence[object]]]:
    """The header and rows that set the tuned policy beside the untuned ones."""
    held_out, beta = tuning.held_out, tuning.requirements.beta
    names = {
        "tuned": "tuned",
        "default": "0.5",
        "start": "start",
        "threshold_alone": "threshold alone",
    }
    if band := tuning.band:  # Two detectors share the output, so a row must say whose it is.
        used = f"{band.detector} + {band.verifier}" if band.recommended else band.detector
        names |= {"tuned": f"{used} tuned", "default": f"{band.detector} at 0.5"}
    how = f"held out{_rests_on(tuning).remark}"
    rows = {f"{names['tuned']}, fit": tuning.fit, f"{names['tuned']}, {how}": held_out.figures}
    rows |= {f"{names[n]}, {how}": held_out.baselines[n].figures for n in _baselines_shown(tuning)}
    header = (
        "",
        "events caught",
        *STOP_COLUMNS,
        "false stops/h (95%)",
        "recall",
        "precision",
        f"F{beta:g}",
    )
    return header, [(name, *_cells(figures, beta)) for name, figures in rows.items() if figures]


def _cells(figures: Figures, beta: float) -> tuple[object, ...]:
    counts, events, stops = figures.counts, figures.events.summary(), figures.stops
    caught = f"{events['caught']:,} of {events['count']:,}" if events["count"] else None
    rate = stops and rate_text(stops.per_hour.false_stops)
    return caught, *stop_cells(stops), rate, counts.recall, counts.precision, counts.f_beta(beta)


def whose_causes(tuning: Tuning) -> str:
    return " on this data" if tuning.qualified else " of the starting policy"


def findings(tuning: Tuning, explanation: Explanation | None = None) -> list[str]:
    """What the figures mean, most important first."""
    if tuning.refusal:
        return list(tuning.refusal.reasons)
    return [
        *(search_findings(tuning, explanation) if explanation else ()),
        *_gains(tuning),
        *_folds(tuning),
        *_events(tuning),
        *_stops(tuning),
        *certificate_findings(tuning),
    ]


def describe_source(source: Source, verifier: str) -> str:
    plain, band = f">= {source.threshold:.6g}", source.band
    if band is None:
        return plain
    return (
        f"{plain}, or >= {band.bottom:.6g} unless {verifier} is under {band.clear_below:g} "
        f"(hazard from {band.hazard_from:g})"
    )


def merit_name(requirements: Requirements) -> str:
    return "cost saved per frame" if requirements.by_cost else f"F{requirements.beta:g}"


def _baselines_shown(tuning: Tuning) -> list[str]:
    """The starting policy is left out when it is the default."""
    same = all(source.threshold == DEFAULT_THRESHOLD for source in tuning.start.sources.values())
    return [name for name in tuning.held_out.baselines if name != "start" or not same]


def _gains(tuning: Tuning) -> Iterator[str]:
    if tuning.held_out.failed:
        return
    floor = tuning.requirements.min_recall
    for name in _baselines_shown(tuning):
        baseline = tuning.held_out.baselines[name]
        gain, recall = baseline.gain, baseline.figures.counts.recall
        if math.isnan(gain.estimate):
            continue
        word = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no better"
        yield (
            f"Held out, tuning is {word} than {_BASELINE_NAMES[name]}: "
            f"{merit_name(tuning.requirements)} {interval(gain)}"
            + (", though that policy misses the recall floor." if recall < floor else ".")
        )


def interval(gain: Difference) -> str:
    if math.isnan(gain.low):
        return f"{gain.estimate:+.3f}, with too little data for an interval"
    return f"{gain.estimate:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"


def _folds(tuning: Tuning) -> Iterator[str]:
    held_out, floor = tuning.held_out, tuning.requirements.min_recall
    total, rests_on = len(held_out.folds), _rests_on(tuning)
    if not total:
        yield "The data cannot be split without cutting an event, so nothing was held out."
    if held_out.failed:
        yield (
            f"Nothing qualified in {len(held_out.failed)} of {total} folds. The held-out figures "
            f"leave those out, and with them {1 - rests_on.hazard_share:.0%} of the hazard "
            "frames, so they cannot show whether tuning beats the default 0.5."
        )
    if held_out.figures and (recall := held_out.figures.counts.recall) < floor:
        yield f"Held-out recall is {recall:.3f}{rests_on.remark}, under the floor of {floor:g}."
    plain = sum(1 for fold in held_out.folds if fold.policy and not fold.choice.certified)
    if plain and tuning.certificate:
        yield f"{plain} of {total} folds had too few events for a bound and used only the floors."


def _rests_on(tuning: Tuning) -> RestsOn:
    return RestsOn.all_but(tuning.held_out.failed, tuning.study)


def _events(tuning: Tuning) -> Iterator[str]:
    if not tuning.fit or tuning.study.timeline.arrival_ns is None:
        return
    events = tuning.fit.events.summary()
    if (delay_s := events["time_to_stop_s"])["worst"] is not None:
        never = f"; {events['never_stopped']:,} never stopped" if events["never_stopped"] else ""
        yield (
            f"From an event's start to the stop: median {delay_s['median']:.2f} s, "
            f"p95 {delay_s['p95']:.2f} s, worst {delay_s['worst']:.2f} s{never}."
        )
    if events["released_early"]:
        searched = "hold" in tuning.requirements.searched
        yield (
            f"--hold-s {events['hold_needed_s']:g} would prevent every release while a hazard lasts"
            + (
                "."
                if searched
                else "; --search hold chooses one, but a bound then needs more events."
            )
        )


def _stops(tuning: Tuning) -> Iterator[str]:
    if not (tuning.fit and (stops := tuning.fit.stops)):
        return
    yield from stop_caveats(stops)
    asked, study, held_out = tuning.requirements, tuning.study, tuning.held_out
    most, seconds = asked.max_false_stops_per_hour, asked.max_needless_s_per_hour
    if not (budget := Budget.of(most, seconds, (tuning.policy or tuning.start).hold_s)):
        return
    assert tuning.fit.prediction.stops
    found = study.against_ceiling(tuning.fit.prediction.stops)
    yield (
        f"The ceiling of {budget_text(budget)} holds on this data. In {found.hours:,.2f} hours not "
        f"parked it counts {found.false_stops + found.unlabelled_stops:,.0f} false or unlabelled "
        f"stops and {found.needless_s + found.unlabelled_s:,.1f} s."
    )
    pooled = held_out.figures.prediction.stops if held_out.figures else None
    if pooled and not budget.holds_at_worst(study.against_ceiling(pooled, held_out.failed)):
        yield f"Held out{_rests_on(tuning).remark}, it does not hold."


def tuning_json(tuning: Tuning) -> dict[str, Any]:
    """The keys are the same after a refusal; figures that do not exist are None."""
    study, held_out, beta = tuning.study, tuning.held_out, tuning.requirements.beta
    calibrations = {name: _calibration_json(found) for name, found in tuning.calibrations.items()}
    rests_on = asdict(_rests_on(tuning)) if held_out.figures else None
    return {
        "qualified": tuning.qualified,
        "certified": tuning.qualified and tuning.certificate is not None,
        "frames": len(study.timeline.label),
        "thresholds": tuning.thresholds,
        "trigger": asdict(tuning.policy.trigger) if tuning.policy else None,
        "fit": figures_json(tuning.fit, beta),
        "held_out": {
            **figures_json(held_out.figures, beta),
            "rests_on": rests_on,
            "split_by": study.folds.by.value,
            "folds": [_fold_json(fold, beta) for fold in held_out.folds],
        },
        "baselines": {
            name: {
                **figures_json(baseline.figures, beta),
                "rests_on": rests_on,
                "gain": asdict(baseline.gain),
            }
            for name, baseline in held_out.baselines.items()
        },
        **certificate_json(tuning),
        "calibration": {**calibrations[study.timeline.source], "sources": calibrations},
        "refusal": refusal_json(tuning.refusal) if tuning.refusal else None,
        "requirements": asdict(tuning.requirements),
        "notes": list(tuning.notes),
    }


def figures_json(figures: Figures | None, beta: float) -> dict[str, Any]:
    if figures is None:
        return dict.fromkeys((*_COUNTS, "clear_stopped", *NO_STOP_SUMMARY, "events"))
    return {
        **figures.counts.summary(beta),
        "clear_stopped": figures.clear_stopped,
        **(figures.stops.summary() if figures.stops else NO_STOP_SUMMARY),
        "events": figures.events.summary(),
    }


def _fold_json(fold: Fold, beta: float) -> dict[str, Any]:
    sources = fold.policy.sources if fold.policy else {}
    return {
        "qualified": fold.policy is not None,
        "certified": fold.choice.certified,
        "thresholds": {name: source.threshold for name, source in sources.items()},
        **(fold.counts.summary(beta) if fold.counts else dict.fromkeys(_COUNTS)),
    }


def _calibration_json(calibration: Calibration) -> dict[str, Any]:
    return {
        "method": calibration.method,
        "brier_raw": calibration.raw.brier,
        "brier_calibrated": calibration.calibrated.brier,
        "ece_raw": calibration.raw.ece,
        "ece_calibrated": calibration.calibrated.ece,
        "brier_by_method": {name: tried.brier for name, tried in calibration.tried.items()},
    }
