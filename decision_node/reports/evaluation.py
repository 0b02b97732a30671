"""An evaluation's outcome as sentences and tables, for the terminal and the page, and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from decision_node.evaluation.lock import Lock
from decision_node.evaluation.outcome import Outcome, RankingGap, tie_figure
from decision_node.evaluation.specification import Bar, Check, Metric, Specification, TieWinner
from decision_node.evaluation.trial import Trial
from decision_node.reports.certificate import bound_sentence
from decision_node.reports.stops import stop_cells
from decision_node.reports.terminal import figure, say, table
from decision_node.reports.tuning import figures_json, misses_and_false_stops, policy_settings
from decision_node.tuning.study import Split

_UNITS = {Split.RECORDING: "recording", Split.TIME: "block of time", Split.ROW: "row"}


def print_outcome(outcome: Outcome, policy: Path | None) -> None:
    spec = outcome.candidates.spec
    headline, *reasons = verdict(outcome)
    say(headline, "bold" if outcome.succeeded else "bold red")
    for line in key_figures(outcome):
        say(line, "bold")
    for sentence in reasons:
        say(sentence)
    rows = [[f"{ranking_name(spec)}, which ranks", *(t.ranking for t in outcome.trials)]]
    for bar in (*spec.bars, *spec.budget):
        rows += [[f"{bar.name} {bar.condition}", *(_cell(t, bar) for t in outcome.trials)]]
    rows += [["", *(standing(outcome, trial) for trial in outcome.trials)]]
    table(["held out", *(trial.name for trial in outcome.trials)], rows)
    for trial in outcome.trials:
        for failure in trial.failures:
            say(f"{trial.name}: {failure}.")
    for sentence in (
        *stop_sentences(outcome),
        *speed_sentences(outcome),
        *freezing_sentences(outcome.lock),
    ):
        say(sentence)
    if policy:
        say(f"Wrote {policy}.")


def verdict(outcome: Outcome) -> list[str]:
    """The headline, then what to make of it."""
    if not (winner := outcome.winner):
        return ["No candidate passes."]
    headline, holdout = f"{winner.name} wins.", []
    if confirmation := outcome.confirmation:
        figures = ", ".join(f"{c.bar.name} {shown(c.value)}" for c in confirmation.checks)
        holdout = [f"On the holdout, {each}." for each in confirmation.failures or [figures]]
        headline = f"{winner.name} wins, and the holdout confirms it."
        if confirmation.failures:
            headline = f"{winner.name} wins but fails on the holdout, so no policy was written."
    asked, bound = outcome.candidates.spec.tuning, []
    if asked.confidence_level is None:
        bound = ["It has no statistical bound: tuning.confidence_level is none."]
    elif winner.policy and outcome.succeeded:
        bound = [bound_sentence(winner.policy, asked)]
    return [headline, *holdout, *bound, *_reasons(outcome, winner)]


def key_figures(outcome: Outcome) -> list[str]:
    """The winner's threshold, misses and false stops."""
    winner = outcome.winner
    if not (winner and winner.policy and winner.measures):
        return []
    judged = {"held out": winner.measures.figures}
    if outcome.confirmation:
        judged = {"on the holdout": outcome.confirmation.figures, **judged}
    start = outcome.candidates.entries[winner.name].test.dataset.policy
    settings = policy_settings(winner.policy, None, start)
    return [f"Threshold: {settings}.", *misses_and_false_stops(judged)]


def standing(outcome: Outcome, trial: Trial) -> str:
    if trial.name not in outcome.candidates.entries:
        return "disqualified"
    if trial.name in (each.name for each in outcome.tied):
        return "wins" if trial is outcome.winner else "ties"
    return "passes" if trial.passed else "fails"


def ranking_name(spec: Specification) -> str:
    metric = spec.rule.rank_by
    name = f"F{spec.tuning.beta:g}" if metric is Metric.F_BETA else metric.value
    return f"weighted {name}" if spec.rule.weighted else name


def metric_name(metric: Metric) -> str:
    if metric is Metric.CERTIFIED_EVENT_RECALL:
        return "lower bound on events caught"
    return str(metric.value).replace("_", " ")


def thresholds(trial: Trial) -> str | None:
    """None for a candidate that could not be tuned."""
    sources = trial.policy.sources if trial.policy else {}
    named = len(sources) > 1
    return ", ".join(f"{n} " * named + f"{s.threshold:.6g}" for n, s in sources.items()) or None


def resampled_by(outcome: Outcome) -> str:
    return _UNITS[outcome.study.folds.by] if outcome.study else ""


def shown(value: float) -> str:
    return figure(float(value), 3 if abs(value) < 10 else 1)


def interval(gap: RankingGap) -> str:
    low, high = gap.difference.low, gap.difference.high
    return "unknown" if math.isnan(low) else f"{low:+.3f} to {high:+.3f}"


def spread(gap: RankingGap) -> str:
    if gap.splits < 2:
        return "only one split"
    return f"{gap.least:+.3f} to {gap.most:+.3f} over {gap.splits} splits"


def stop_sentences(outcome: Outcome) -> Iterator[str]:
    for trial in outcome.trials:
        if stops := trial.measures and trial.measures.figures.stops:
            count, seconds = stop_cells(stops)
            yield f"{trial.name}: held out, false stops {count}, needless seconds {seconds}."


def speed_sentences(outcome: Outcome) -> Iterator[str]:
    for trial in outcome.trials:
        by_origin: dict[str, list[str]] = {}
        for metric, words in (
            (Metric.P95_LATENCY_MS, "p95 latency {:,.1f} ms"),
            (Metric.RATE_HZ, "sustained rate {:,.1f} Hz"),
        ):
            if found := trial.speed and trial.speed.of(metric):
                measured = f"measured from {found.method} on {found.hardware or 'unnamed hardware'}"
                origin = measured if found.method else "declared, not measured"
                by_origin.setdefault(origin, []).append(words.format(found.value))
        for origin, figures in by_origin.items():
            yield f"{trial.name}: {' and '.join(figures)}, {origin}."


def freezing_sentences(lock: Lock | None) -> Iterator[str]:
    if not lock:
        yield (
            "Not frozen: the specification may have been changed after seeing results, "
            "and cannot be confirmed. Lock it with --freeze."
        )
        return
    yield f"Frozen on {lock.freezes[0].at}."
    for again in lock.freezes[1:]:
        yield f"Frozen again on {again.at}: {', '.join(again.changes)}."
    if opening := lock.opening:
        result = "interrupted" if opening.failures is None else "confirmed"
        result = "; ".join(opening.failures or [result])
        yield f"The holdout was opened on {opening.at}, for {opening.candidate}: {result}."
        if len(lock.freezes) > opening.freezes:
            yield "That was before the last freeze, so it says nothing about this result."


def lock_json(lock: Lock | None) -> dict[str, Any]:
    return {
        "frozen": lock is not None,
        "freezes": [asdict(each) for each in lock.freezes] if lock else [],
        "opening": asdict(lock.opening) if lock and lock.opening else None,
    }


def outcome_json(outcome: Outcome) -> dict[str, Any]:
    spec, confirmation, study = outcome.candidates.spec, outcome.confirmation, outcome.study
    agreement = outcome.candidates.agreement
    return {
        "winner": outcome.winner.name if outcome.winner else None,
        "tied": [trial.name for trial in outcome.tied] if len(outcome.tied) > 1 else [],
        "verdict": verdict(outcome),
        "decision": spec.decision,
        "specification_sha256": spec.sha256,
        **lock_json(outcome.lock),
        "frames": len(study.timeline.label) if study else 0,
        "split_by": study.folds.by.value if study else None,
        "kappa": agreement.kappa if agreement else None,
        "labellers_disagreement": outcome.labellers_disagreement,
        "candidates": {trial.name: _trial_json(outcome, trial) for trial in outcome.trials},
        "confirmation": confirmation
        and {
            "passed": not confirmation.failures,
            "failures": confirmation.failures,
            "checks": [_check_json(check) for check in confirmation.checks],
            "figures": figures_json(confirmation.figures, spec.tuning.beta),
        },
        "notes": outcome.notes,
    }


def _reasons(outcome: Outcome, winner: Trial) -> Iterator[str]:
    spec, name = outcome.candidates.spec, ranking_name(outcome.candidates.spec)
    others = [trial for trial in outcome.trials[1:] if trial.passed]
    if not others:
        yield "It is the only candidate that passes."
        return
    if len(outcome.tied) > 1:
        tied = ", ".join(trial.name for trial in outcome.tied[1:])
        yield (
            f"It ties with {tied}, within {spec.rule.tie_margin:g} of the best {name}, "
            f"and {_tie_reason(outcome, winner)}."
        )
    second, gap = others[0], outcome.gaps[others[0].name]
    lead = gap.difference.estimate
    yield (
        f"Against {second.name}, its {name} is {abs(lead):.3f} {'worse' if lead < 0 else 'better'} "
        f"(95% interval {interval(gap)}, resampled by {resampled_by(outcome)}; {spread(gap)})."
    )
    ours, theirs = (t.measures.figures.needless_s if t.measures else None for t in (winner, second))
    if spec.rule.rank_by is Metric.FALSE_STOPS_PER_HOUR and ours and ours > (theirs or 0):
        yield (
            f"But it stands needlessly for longer, {ours:,.1f} s against {theirs:,.1f}, and a "
            "robot that never moves has no false stop: put a bar on needless_s_per_hour."
        )
    if gap.within_noise:
        yield "That is within the noise: other data could put them in the other order."
    disagreement = outcome.labellers_disagreement
    if disagreement and abs(lead) < disagreement:
        yield f"That is smaller than the labellers' own disagreement, {disagreement:.3f}."


def _tie_reason(outcome: Outcome, winner: Trial) -> str:
    rule = outcome.candidates.spec.rule
    if rule.tie_winner is TieWinner.FIRST_LISTED:
        return "is listed first"
    ours, theirs = (tie_figure(trial, rule) for trial in (winner, outcome.tied[1]))
    if ours == theirs:
        return f"none is {rule.tie_winner.value}, so the better figure or the first listed wins"
    unit = " ms" if rule.tie_winner is TieWinner.FASTER else ""
    return f"is {rule.tie_winner.value}: {ours:.4g}{unit} against {theirs:.4g}{unit}"


def _cell(trial: Trial, bar: Bar) -> str | None:
    if not (check := trial.checks.get(bar)):
        return None
    return "FAILS " * (not check.passed) + "declared " * check.declared + shown(check.value)


def _trial_json(outcome: Outcome, trial: Trial) -> dict[str, Any]:
    measures, gap = trial.measures, outcome.gaps.get(trial.name)
    sources = trial.policy.sources if trial.policy else {}
    checks = [
        {**_check_json(check), "strata": measures.strata.get(bar, {}) if measures else {}}
        for bar, check in trial.checks.items()
    ]
    return {
        "passed": trial.passed,
        "failures": trial.failures,
        "standing": standing(outcome, trial),
        "cost": trial.candidate.cost,
        "speed": trial.speed and asdict(trial.speed),
        "thresholds": {name: source.threshold for name, source in sources.items()},
        "held_out": figures_json(
            measures.figures if measures else None, outcome.candidates.spec.tuning.beta
        ),
        "escalated_share": measures and measures.escalated_share,
        "checks": checks,
        "ranking": trial.ranking,
        "ranking_by_split": measures.ranking_by_split if measures else [],
        "behind_first": gap
        and {
            **asdict(gap.difference),
            "over_splits": [gap.least, gap.most],
            "within_noise": gap.within_noise,
        },
    }


def _check_json(check: Check) -> dict[str, Any]:
    bar = check.bar
    return {
        "metric": bar.metric.value,
        "limit": bar.condition,
        "over": bar.over.value,
        "weighted": bar.weighted,
        "value": check.value,
        "stratum": check.stratum,
        "declared": check.declared,
        "passed": check.passed,
        "missed_by": check.missed_by,
    }
