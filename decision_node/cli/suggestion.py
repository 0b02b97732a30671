"""Commands to run next, from the arguments of the one that is running."""

from __future__ import annotations

import dataclasses
import shlex
from pathlib import Path
from typing import Any

import click

from decision_node.cli.requirements import as_options, command_like
from decision_node.explain.causes import Advice, Change
from decision_node.recording import DataOptions, Recording
from decision_node.reports.causes import Suggestion
from decision_node.stats.certificate import units_needed
from decision_node.tables.scores import is_table
from decision_node.tuning.requirements import Requirements

_READING = {"data", *(field.name for field in dataclasses.fields(DataOptions))}


def review_command(ctx: click.Context, recording: Recording, time_s: float) -> str:
    """It reads that recording alone, unless ``--labels`` may have rows for the others."""
    alone = {} if ctx.params["labels"] else {"data": (recording.path,)}
    named = {} if alone and not is_table(recording.path) else {"recording": recording.name}
    return command_like(ctx, "review", {*_READING, "definition"}, **alone, **named, at_s=time_s)


def suggest(
    ctx: click.Context, advice: Advice | None, asked: Requirements, units: int, uncatchable: int
) -> Suggestion | None:
    """``units`` are those that a certificate would have, of which some may be ``uncatchable``."""
    if advice is None:
        return None
    if advice.change is Change.LOOK:
        return Suggestion(advice, command_like(ctx, "review", _READING))
    if advice.change is Change.DETECTOR:
        path = Path(advice.recording or "")
        words = ["decision-node", "inspect", str(path if path.is_absolute() else f"./{path}")]
        return Suggestion(advice, None if is_table(path) else shlex.join(words))

    tuning, needed = ctx.command.name == "calibrate", None
    changes: dict[str, Any] = {}
    if advice.change is not Change.THRESHOLD:
        changes = {"search": (*asked.search, advice.change.value)}
    elif tuning:
        weight = {"cost_miss": 4 * (asked.cost_miss or 1)}
        changes = weight if asked.by_cost else {"beta": min(2 * asked.beta, 1000)}
    if asked.confidence_level:
        risk = (1 - asked.confidence_level) / advice.options
        least = units_needed(asked.min_recall, risk, uncatchable, asked.growing)
        if least and least > units:
            needed, changes = least, changes | {"confidence_level": None, "growing": False}
    given = as_options(dataclasses.replace(asked, **changes))
    if not tuning:
        given = {name: given[name] for name in changes.keys() - {"growing"}}
    elif advice.change is not Change.THRESHOLD:
        given["max_escalation"] = None  # A band is tuned for settings that stay as they are.
    # Under another name, so that a trial never replaces the policy that was just written.
    output = Path(ctx.params.get("output", "tuned.yaml"))
    given |= {"output": output.with_stem(f"{output.stem}_{advice.change.value}"), "report": None}
    shared = None if tuning else {*_READING, "deadline_s"}
    return Suggestion(advice, command_like(ctx, "calibrate", shared, **given), needed)
