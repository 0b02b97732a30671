"""What a tuning result promises, or why it promises nothing, in sentences and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Any

from decision_node.reports.terminal import say
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.tune import Tuning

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


def certificate_findings(tuning: Tuning) -> Iterator[str]:
    if not tuning.policy or not tuning.certificate:
        return
    record = tuning.policy.provenance["certificate"]
    yield (
        f"The certificate rests on {record['events']:,} events ({record['staged']:,} staged, "
        f"{record['left_out']:,} others left out). It covers events like these, not frame recall, "
        f"and {_ASSUMPTIONS[tuning.requirements.independent]}. Retrying on growing data until it "
        "passes spends confidence too."
    )


def print_alternatives(refusal: Refusal, commands: Sequence[str]) -> None:
    for alternative, command in zip(refusal.alternatives, commands, strict=True):
        kind = "certified" if alternative.confidence_level else "uncertified"
        say()
        say(f"The best {kind} policy that this data supports:")
        say(f"  {command}")


def certificate_json(tuning: Tuning) -> dict[str, Any]:
    certificate = asdict(tuning.certificate) if tuning.certificate else None
    return {"events": _events_json(tuning), "certificate": certificate}


def _events_json(tuning: Tuning) -> dict[str, Any]:
    events, certificate = tuning.study.events, tuning.certificate
    unjudged = {"count": int(events.counted.sum()), "caught": None, "released_early": None}
    bound = certificate.recall_lower_bound if certificate and tuning.qualified else None
    return {
        **(tuning.fit.events.summary() if tuning.fit else unjudged),
        "recall_lower_bound": bound,
        "staged": int((events.counted & events.staged).sum()),
        "left_out": int((~events.counted).sum()),
    }


def refusal_json(refusal: Refusal) -> dict[str, Any]:
    return {**refusal.summary(), "alternatives": [asdict(each) for each in refusal.alternatives]}
