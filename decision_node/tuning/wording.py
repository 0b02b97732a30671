"""A tuning result in sentences, for the terminal, the report and notebooks alike."""

from __future__ import annotations

import math
from collections.abc import Iterator

from decision_node.core.policy import DEFAULT_THRESHOLD, Source
from decision_node.recording import Label
from decision_node.stats.counts import Difference
from decision_node.tuning.folds import outside
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import Tuning

BASELINE_NAMES = {"default": "the default 0.5", "start": "the starting policy"}

_ASSUMPTIONS = {
    "events": "treats events as independent. If those of one recording are alike, use "
    "--independent recordings",
    "recordings": "treats recordings as independent, and counts one as missed if any of its "
    "events is",
    "rows": "treats rows as independent, which the frames of a video are not",
}


def verdict(tuning: Tuning) -> str:
    asked, certificate = tuning.requirements, tuning.certificate
    if not tuning.qualified:
        return "Nothing meets the requirements, so no policy was written."
    if certificate is None or certificate.recall_lower_bound is None:
        return "Uncertified: the floors hold on this data, which promises nothing about new data."
    bound = math.floor(certificate.recall_lower_bound * 1000) / 1000
    opening = f"Certified: with confidence {asked.confidence_level:g}"
    if asked.independent == "rows":
        return f"{opening}, at least {bound:.1%} of hazard rows are caught."
    caught = f"caught within {asked.deadline_s:g} s{' and held' if asked.held else ''}"
    if asked.independent == "recordings":
        return f"{opening}, in at least {bound:.1%} of recordings every event is {caught}."
    return f"{opening}, at least {bound:.1%} of events are {caught}."


def findings(tuning: Tuning) -> list[str]:
    """What the figures mean, most important first."""
    if tuning.refusal:
        return list(tuning.refusal.reasons)
    return [*_gains(tuning), *_folds(tuning), *_events(tuning), *_assumptions(tuning)]


def describe_source(source: Source) -> str:
    plain, band = f">= {source.threshold:.6g}", source.band
    if band is None:
        return plain
    return (
        f"{plain}, or >= {band.bottom:.6g} unless the verifier is under {band.clear_below:g} "
        f"(hazard from {band.hazard_from:g})"
    )


def merit_name(requirements: Requirements) -> str:
    return "cost saved per frame" if requirements.by_cost else f"F{requirements.beta:g}"


def baselines_shown(tuning: Tuning) -> list[str]:
    """The starting policy is left out when it is the default."""
    same = all(source.threshold == DEFAULT_THRESHOLD for source in tuning.start.sources.values())
    return [name for name in tuning.held_out.baselines if name == "default" or not same]


def _gains(tuning: Tuning) -> Iterator[str]:
    floor = tuning.requirements.min_recall
    for name in baselines_shown(tuning):
        baseline = tuning.held_out.baselines[name]
        gain, recall = baseline.gain, baseline.figures.counts.recall
        if math.isnan(gain.estimate):
            continue
        word = "better" if gain.low > 0 else "worse" if gain.high < 0 else "no better"
        yield (
            f"Held out, tuning is {word} than {BASELINE_NAMES[name]}: "
            f"{merit_name(tuning.requirements)} {interval(gain)}"
            + (", though that policy misses the recall floor." if recall < floor else ".")
        )


def interval(gain: Difference) -> str:
    if math.isnan(gain.low):
        return f"{gain.estimate:+.3f}, with too little data for an interval"
    return f"{gain.estimate:+.3f} (95% interval {gain.low:+.3f} to {gain.high:+.3f})"


def _folds(tuning: Tuning) -> Iterator[str]:
    held_out, floor = tuning.held_out, tuning.requirements.min_recall
    total = len(held_out.folds)
    if held_out.figures and (recall := held_out.figures.counts.recall) < floor:
        yield f"Held-out recall is {recall:.3f}, under the floor of {floor:g}."
    if not total:
        yield "The data cannot be split without cutting an event, so nothing was held out."
    if held_out.failed:
        yield (
            f"Nothing qualified in {len(held_out.failed)} of {total} folds. The held-out figures "
            f"leave those out, and with them {_share_left_out(tuning):.0%} of the hazard frames."
        )
    plain = sum(1 for fold in held_out.folds if fold.policy and not fold.choice.certified)
    if plain and tuning.certificate:
        yield f"{plain} of {total} folds had too few events to certify and used only the floors."


def _share_left_out(tuning: Tuning) -> float:
    fold = tuning.study.folds.of_frame[tuning.study.timeline.label == Label.HAZARD]
    return 1 - float(outside(fold, tuning.held_out.failed).mean())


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
        yield (
            f"In {events['released_early']:,} of {events['count']:,} events the robot is released "
            f"while the hazard lasts; --hold-s {events['hold_needed_s']:g} would prevent that."
        )


def _assumptions(tuning: Tuning) -> Iterator[str]:
    if not tuning.policy or not tuning.certificate:
        return
    record = tuning.policy.provenance["certificate"]
    yield (
        f"The certificate rests on {record['events']:,} events ({record['staged']:,} staged, "
        f"{record['left_out']:,} others left out). It covers events like these, not frame recall, "
        f"and {_ASSUMPTIONS[tuning.requirements.independent]}. Retrying on growing data until it "
        "passes spends confidence too."
    )
