"""``decision-node monitor``"""

from __future__ import annotations

from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import Number, data_options, recording_options, table_options
from decision_node.cli.results import (
    NOTHING_QUALIFIES,
    check_outputs,
    json_option,
    print_json,
    print_notes,
    report_option,
)


@click.command()
@recording_options
@table_options
@click.option(
    "--max-false-stops-per-hour",
    "limit",
    type=Number(0),
    help="Exit 3 when the whole 95% interval lies above this.",
)
@click.option(
    "--csv",
    "csv_path",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write every group's figures, for a spreadsheet.",
)
@report_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    /,
    data: tuple[Path, ...],
    limit: float | None,
    csv_path: Path | None,
    report: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Count stops and false stops by robot, tag, day, source and policy.

    A rollout gives the stops that it recorded. Other bags and tables are replayed with --policy.
    """
    from decision_node.data.dataset import iter_recordings
    from decision_node.files import write_atomically
    from decision_node.fleet.monitor import Budget, survey
    from decision_node.reports.fleet import fleet_csv, fleet_json, print_fleet
    from decision_node.reports.terminal import progress

    options = data_options(arguments)
    check_outputs([csv_path, report], [*data, *options.labels, *filter(None, [options.policy])])
    notes: list[str] = []
    with progress("Reading") as advance:
        fleet = survey(iter_recordings(data, options, advance, notes))
    notes += fleet.notes
    if fleet.rollouts and (options.policy or options.hold_s is not None):
        notes.append("rollouts give the stops that they recorded; to try a policy, use replay")
    print_notes(notes)

    if report:
        from decision_node.reports.fleet_page import fleet_page

        write_atomically(report, fleet_page(fleet, limit, notes))
    if csv_path:
        write_atomically(csv_path, fleet_csv(fleet))
    if as_json:
        print_json({**fleet_json(fleet, limit), "notes": notes})
    else:
        print_fleet(fleet, limit)
    if limit is not None and Budget.of(fleet.total, limit) is Budget.EXCEEDED:
        ctx.exit(NOTHING_QUALIFIES)
