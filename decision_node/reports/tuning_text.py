"""A tuning result in the terminal: the verdict, one table, and what to make of it."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from decision_node.core.policy import Policy
from decision_node.reports.terminal import figure, say, table
from decision_node.tuning.study import Figures
from decision_node.tuning.tune import Tuning
from decision_node.tuning.wording import baselines_shown, describe_source, findings, verdict

_ROW_NAMES = {"default": "0.5, held out", "start": "start, held out"}


def print_tuning(tuning: Tuning, output: Path, commands: Sequence[str]) -> None:
    """``commands`` ask for the refusal's alternatives, in their order."""
    say(verdict(tuning), "bold" if tuning.qualified else "bold red")
    if tuning.policy:
        say(f"Wrote {output}: {policy_settings(tuning.policy)}.")
        table(*comparison(tuning))
    for sentence in findings(tuning):
        say(sentence)
    if tuning.refusal:
        for alternative, command in zip(tuning.refusal.alternatives, commands, strict=True):
            kind = "certified" if alternative.confidence_level else "uncertified"
            say()
            say(f"The best {kind} policy that this data supports:")
            say(f"  {command}")
        return
    for name, found in tuning.calibrations.items():
        raw, calibrated = found.raw, found.calibrated
        say(
            f"Calibration of {name}: {found.method}. Out of fold, Brier {raw.brier:.4f} to "
            f"{calibrated.brier:.4f}, ECE {raw.ece:.4f} to {calibrated.ece:.4f}."
        )


def policy_settings(policy: Policy) -> str:
    thresholds = ", ".join(f"{name} {describe_source(s)}" for name, s in policy.sources.items())
    trigger = policy.trigger
    return f"{thresholds}, trigger {trigger.frames} of {trigger.of}, hold {policy.hold_s:g} s"


def comparison(tuning: Tuning) -> tuple[Sequence[str], list[Sequence[object]]]:
    """The header and rows that set the tuned policy beside the untuned ones."""
    held_out, beta = tuning.held_out, tuning.requirements.beta
    rows = {"tuned, fit": tuning.fit, "tuned, held out": held_out.figures}
    rows |= {_ROW_NAMES[n]: held_out.baselines[n].figures for n in baselines_shown(tuning)}
    header = ("", "recall", "precision", f"F{beta:g}", "events caught", "false stops/h (95%)")
    return header, [(name, *_cells(figures, beta)) for name, figures in rows.items() if figures]


def _cells(figures: Figures, beta: float) -> tuple[object, ...]:
    counts, events, rate = figures.counts, figures.events.summary(), figures.false_stops_per_hour
    caught = f"{events['caught']:,} of {events['count']:,}" if events["count"] else None
    stops = rate and f"{figure(rate.rate, 1)} ({figure(rate.low, 1)}-{figure(rate.high, 1)})"
    return counts.recall, counts.precision, counts.f_beta(beta), caught, stops
