"""What a tuning result promises, or why it promises nothing, in sentences and as JSON."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import groupby
from typing import Any

from decision_node.core.policy import Policy
from decision_node.reports.terminal import say
from decision_node.stats.new_conditions import MIN_RECORDINGS
from decision_node.stats.recall_groups import GroupRecall, recall_by_group
from decision_node.tuning.certification import UNCERTIFIED
from decision_node.tuning.refusal import Refusal
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import Tuning

MOST_GROUPS = 20
"""In one sentence. The worst come first, and ``--json`` has them all."""

_HERE = "these recordings' conditions, in this mix"
_SCOPES = {
    "events": f"events under {_HERE}, not frame recall, and treats events as independent. If "
    "those of one recording are alike, use --independent recording-averages or recordings",
    "recordings": "new recordings that are made as these were, not frame recall. It treats "
    "recordings as independent, and counts one as missed if any of its events is",
    "recording-averages": "new recordings that are made as these were, not frame recall. It "
    "treats recordings as independent, and weighs them equally however many events each has",
    "rows": "rows like these, in this mix, and treats rows as independent, which the frames of a "
    "video are not",
}


def verdict(tuning: Tuning) -> str:
    floor, sentences = tuning.requirements.min_recall, [_promise(tuning)]
    if releases := released(tuning):
        sentences.append(
            f"In {releases:,} of {int(tuning.study.events.counted.sum()):,} events the robot is "
            "released while the hazard lasts."
        )
    if under := weak_groups(tuning):
        opening = "But these are" if tuning.qualified else "Even at the lowest threshold, these are"
        sentences.append(f"{opening} under the floor of {floor:g}: {_catches(under, True)}.")
    return " ".join(sentences)


def released(tuning: Tuning) -> int:
    return int(tuning.fit.events.summary()["released_early"]) if tuning.fit else 0


def weak_groups(tuning: Tuning) -> list[GroupRecall]:
    return [group for group in _groups(tuning) if group.recall < tuning.requirements.min_recall]


def _promise(tuning: Tuning) -> str:
    if not tuning.policy:
        return "Nothing meets the requirements, so no policy was written."
    return bound_sentence(tuning.policy, tuning.requirements)


def bound_sentence(tuned: Policy, asked: Requirements) -> str:
    """It never says "certified", which would read as a safety approval."""
    record = tuned.provenance["certificate"]
    if record == UNCERTIFIED:
        return (
            "No statistical bound: the floors hold on this data, which promises nothing about new "
            "data."
        )
    bound = _at_least(record["recall_lower_bound"])
    opening = f"With {100 * record['confidence_level']:g}% confidence"
    if asked.independent == "rows":
        return f"{opening}, {bound} of hazard rows like these are caught."
    caught = f"caught within {record['deadline_s']:g} s{' and held' if asked.held else ''}"
    if asked.averaged:
        return f"{opening}, {bound} of a recording's events are {caught}, on average."
    if asked.by_recording:
        return f"{opening}, in {bound} of recordings every event is {caught}."
    return f"{opening}, {bound} of events are {caught}, under {_HERE}."


def _at_least(bound: float) -> str:
    return f"at least {math.floor(round(bound * 1000, 9)) / 1000:.1%}"


def _groups(tuning: Tuning) -> list[GroupRecall]:
    """After a refusal they are counted at the lowest threshold: the best that could be done."""
    study = tuning.study
    if tuning.fit:
        caught = tuning.fit.events.caught
    else:
        caught = study.critical_scores(tuning.sweep.effective.positive, tuning.requirements) > 0
    return recall_by_group(study.timeline.recordings, study.events, caught)


def _catches(groups: Sequence[GroupRecall], with_kind: bool = False) -> str:
    shown = sorted(groups, key=lambda group: group.recall)[:MOST_GROUPS]
    parts = [
        f"{f'{each.by} ' if with_kind else ''}{each.name} caught {each.caught:,} of {each.count:,}"
        for each in shown
    ]
    more = len(groups) - len(shown)
    return "; ".join(parts) + (f"; and {more:,} more, which --json lists" if more else "")


def group_sentences(groups: Sequence[GroupRecall], where: str = "") -> Iterator[str]:
    for by, own in groupby(groups, key=lambda group: group.by):
        yield f"Events by {by}{where}: {_catches(list(own))}."


def certificate_findings(tuning: Tuning) -> Iterator[str]:
    yield from group_sentences(_groups(tuning), ", on the tuning data")
    if not tuning.policy or not tuning.certificate:
        return
    asked, record = tuning.requirements, tuning.policy.provenance["certificate"]
    yield (
        f"The bound rests on {record['events']:,} events ({record['staged']:,} staged, "
        f"{record['left_out']:,} others left out). It covers {_SCOPES[asked.independent]}."
    )
    if asked.independent == "events":
        yield _new_conditions(record, asked)
    if asked.growing:
        yield (
            f"It stays valid however often this is run as {asked.units} come in, provided that "
            "every run has the same settings and keeps all the earlier data."
        )
    else:
        yield "It holds for one try: only --growing allows for trying again as data grows."


def _new_conditions(record: Mapping[str, Any], asked: Requirements) -> str:
    if (bound := record["new_conditions_lower_bound"]) is None:
        return (
            f"It says nothing about new conditions: a bound for those needs {MIN_RECORDINGS} "
            f"recordings with events, and it has {record['recordings']:,}."
        )
    return (
        f"For new conditions, which differ as these {record['recordings']:,} recordings do, "
        f"{_at_least(bound)} of events are caught. That bound is approximate: it is too high if a "
        "few places or days are far worse than the rest"
        + (", and --growing does not cover it." if asked.growing else ".")
    )


def print_alternatives(refusal: Refusal, commands: Sequence[str]) -> None:
    for alternative, command in zip(refusal.alternatives, commands, strict=True):
        kind = "with" if alternative.confidence_level else "without"
        say()
        say(f"The best policy {kind} a statistical bound, {refusal.terms_of(alternative)}:")
        say(f"  {command}")


def certificate_json(tuning: Tuning) -> dict[str, Any]:
    certificate = tuning.certificate.summary() if tuning.certificate else None
    return {"verdict": verdict(tuning), "events": _events_json(tuning), "certificate": certificate}


def _events_json(tuning: Tuning) -> dict[str, Any]:
    events, floor = tuning.study.events, tuning.requirements.min_recall
    unjudged = {"count": int(events.counted.sum()), "caught": None, "released_early": None}
    record = tuning.policy.provenance["certificate"] if tuning.policy and tuning.certificate else {}
    return {
        **(tuning.fit.events.summary() if tuning.fit else unjudged),
        "recall_lower_bound": record.get("recall_lower_bound"),
        "new_conditions_lower_bound": record.get("new_conditions_lower_bound"),
        "staged": int((events.counted & events.staged).sum()),
        "left_out": int((~events.counted).sum()),
        "groups": [{**g.summary(), "under_floor": g.recall < floor} for g in _groups(tuning)],
    }


def refusal_json(refusal: Refusal) -> dict[str, Any]:
    return {**refusal.summary(), "alternatives": [asdict(each) for each in refusal.alternatives]}
