"""``decision-node replay``"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import (
    PATH,
    Number,
    data_options,
    load,
    mix_option,
    recording_options,
    table_options,
)
from decision_node.cli.requirements import is_given, requirement_option
from decision_node.cli.results import json_option, print_json, print_notes
from decision_node.tuning.requirements import deadline_for


@click.command()
@recording_options
@click.option(
    "--compare",
    "new_policy",
    type=PATH,
    help="A new policy: list the stops that it removes and the hazards that it loses.",
)
@table_options
@mix_option
# Nothing is tuned here, so a beta too small to tune by is harmless.
@requirement_option("beta", type=Number(0, 1000, min_open=True), help="The beta of F-beta.")
@requirement_option(
    "deadline_s",
    help="An event is caught by a stop within this long of its start; at most a stopping path's "
    "reaction_s.",
)
@requirement_option("catch")
@json_option
def command(
    data: tuple[Path, ...],
    new_policy: Path | None,
    beta: float,
    deadline_s: float,
    catch: str,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Show what a policy does on recorded data, through the robot's own state machine.

    A rollout with its own policy is also checked against what the robot decided.
    """
    from decision_node.recording import DataOptions
    from decision_node.replay.dataset import DatasetReplay, compare, run
    from decision_node.reports.replay import print_replay, replay_json, replay_notes

    options, held = data_options({**arguments, "keep_detections": False}), catch == "held"
    given = is_given(click.get_current_context(), "deadline_s")

    def replay(options: DataOptions) -> DatasetReplay:
        dataset = load(data, options)
        return run(dataset, options, deadline_for(dataset.policy, deadline_s, given), held)

    before, comparison = replay(options), None
    if new_policy:
        # The new policy may read other classes or zones, so it gets its own reading of DATA.
        comparison = compare(before, replay(replace(options, policy=new_policy)))
    notes = list(replay_notes(before, comparison))
    print_notes(notes)
    if as_json:
        result = replay_json(before, comparison, beta)
        print_json({**result, "notes": [*before.dataset.notes, *notes]})
    else:
        print_replay(before, comparison, beta)
