"""``decision-node replay``"""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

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
from decision_node.cli.results import OUTPUT, check_outputs, json_option, print_json, print_notes
from decision_node.errors import InputError
from decision_node.tuning.requirements import deadline_for

if TYPE_CHECKING:
    from decision_node.recording import Dataset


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
@click.option(
    "--report",
    type=OUTPUT,
    help="Write the report for a safety review: one HTML file that works offline and prints on A4.",
)
@click.option(
    "--definition",
    type=PATH,
    help="For the report: what a hazard is.  [default: hazard.md beside the recordings]",
)
@click.option(
    "--braking-mps2",
    type=Number(0.01, 100),
    help="For a fixed zone's report: the weakest braking.  [default: as measured in rollouts]",
)
@click.option(
    "--reaction-s",
    type=Number(0.001, 100),
    help="For a fixed zone's report: the assumed time from entering to braking.  "
    "[default: the deadline, plus the brakes' measured delay]",
)
@click.option(
    "--reach-m",
    type=Number(0.01, 1000),
    help="For a fixed zone's report: how far from the bumper a person first stops the robot.  "
    "[default: from a zone in metres]",
)
@json_option
def command(
    data: tuple[Path, ...],
    new_policy: Path | None,
    beta: float,
    deadline_s: float,
    catch: str,
    report: Path | None,
    definition: Path | None,
    braking_mps2: float | None,
    reaction_s: float | None,
    reach_m: float | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Show what a policy does on recorded data, through the robot's own state machine.

    A rollout with its own policy is also checked against what the robot decided.
    """
    from decision_node.replay.dataset import compare, run
    from decision_node.reports.replay import print_replay, replay_json, replay_notes
    from decision_node.reports.terminal import say

    ctx, held = click.get_current_context(), catch == "held"
    options = data_options({**arguments, "keep_detections": False})
    if report and new_policy:
        raise InputError("a report is about one policy; leave out --compare, or --report")
    if not report and (definition or braking_mps2 or reaction_s or reach_m):
        raise InputError("--definition, --braking-mps2, --reaction-s and --reach-m need --report")
    check_outputs([report], filter(None, [*data, *options.labels, options.policy, definition]))

    def deadline(dataset: Dataset) -> float:
        return deadline_for(dataset.policy, deadline_s, is_given(ctx, "deadline_s"))

    dataset, comparison = load(data, options), None
    before = run(dataset, options, deadline(dataset), held)
    if new_policy:
        # The new policy may read other classes or zones, so it gets its own reading of DATA.
        others = replace(options, policy=new_policy)
        again = load(data, others)
        comparison = compare(before, run(again, others, deadline(again), held))
    notes = list(replay_notes(before, comparison))
    if report:
        from decision_node.cli.suggestion import review_command
        from decision_node.files import write_atomically
        from decision_node.reports.safety_page import safety_page
        from decision_node.review.server import read_definition
        from decision_node.safety.braking import Given
        from decision_node.safety.findings import findings_of

        text = read_definition(definition, dataset.recordings)
        given = Given(braking_mps2, reaction_s, reach_m)
        found = findings_of(before, options, deadline(dataset), held, given)
        review = partial(review_command, ctx)
        write_atomically(report, safety_page(found, text, [*dataset.notes, *notes], review))
    print_notes(notes)
    if as_json:
        result = replay_json(before, comparison, beta)
        print_json({**result, "notes": [*before.dataset.notes, *notes]})
    else:
        print_replay(before, comparison, beta)
        if report:
            say(f"Wrote {report}.")
