"""``decision-node monitor``"""

from __future__ import annotations

import sys
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import Number, data_options, recording_options, table_options
from decision_node.cli.requirements import requirement_option
from decision_node.cli.results import (
    NOTHING_QUALIFIES,
    OUTPUT,
    check_outputs,
    json_option,
    print_json,
    print_notes,
    report_option,
)
from decision_node.errors import InputError


@click.command()
@recording_options
@table_options
@click.option(
    "--max-false-stops-per-hour",
    "limit",
    type=Number(0),
    help="Exit 3 when the whole 95% interval lies above this, or needless time is over its limit.",
)
@click.option(
    "--max-needless-s-per-hour",
    "needless_limit",
    type=Number(0, 3600),
    help="The limit on time stopped for nothing.  [default: false stops x (hold + 5)]",
)
@requirement_option("deadline_s")
@click.option("--csv", type=OUTPUT, help="Write every group's figures, for a spreadsheet.")
@report_option
@json_option
def command(
    data: tuple[Path, ...],
    limit: float | None,
    needless_limit: float | None,
    deadline_s: float,
    csv: Path | None,
    report: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Count stops, false stops and needless time by robot, tag, day, source and policy.

    A rollout gives the stops that it recorded. Other bags and tables are replayed with --policy.
    """
    from decision_node.cli.suggestion import suggest
    from decision_node.data.dataset import RECORDED_MOTION, iter_recordings
    from decision_node.explain.events import MissCause
    from decision_node.files import write_atomically
    from decision_node.fleet.monitor import count_stops
    from decision_node.reports.causes import causes_json, print_causes
    from decision_node.reports.fleet import fleet_csv, fleet_json, fleet_page, print_fleet
    from decision_node.reports.terminal import progress
    from decision_node.stats.rates import BudgetVerdict
    from decision_node.tuning.requirements import Requirements

    options = data_options(arguments)
    check_outputs([csv, report], [*data, *options.labels, *filter(None, [options.policy])])
    notes: list[str] = []
    try:
        with progress("Reading") as advance:
            recordings = iter_recordings(data, options, advance, notes)
            fleet = count_stops(recordings, limit, needless_limit, deadline_s)
    except InputError:
        print_notes(notes)  # One of them may name the cause, such as an unused time column.
        raise
    if fleet.rollouts == fleet.recordings:  # Nothing was replayed.
        notes = [note for note in notes if not note.endswith(RECORDED_MOTION)]
    notes += fleet.notes
    if fleet.rollouts and (options.policy or options.hold_s is not None):
        notes.append("rollouts give the stops that they recorded; to try a policy, use replay")
    print_notes(notes)

    causes, ctx = fleet.causes, click.get_current_context()
    undetected = causes.misses[MissCause.NEVER_DETECTED]
    suggestion = suggest(ctx, fleet.advice, Requirements(), causes.events, undetected)
    if report:
        write_atomically(report, fleet_page(fleet, notes, suggestion))
    if csv:
        write_atomically(csv, fleet_csv(fleet))
    if as_json:
        print_json({**fleet_json(fleet), **causes_json(causes, suggestion), "notes": notes})
    else:
        print_fleet(fleet)
        print_causes(causes, suggestion)
    if fleet.verdict is BudgetVerdict.EXCEEDED:
        sys.exit(NOTHING_QUALIFIES)
