"""``decision-node calibrate``"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import (
    Number,
    data_options,
    load,
    mix_option,
    recording_options,
    table_options,
)
from decision_node.cli.requirements import (
    command_like,
    command_with,
    is_given,
    requirement_options,
    requirements_from,
)
from decision_node.cli.results import (
    NOTHING_QUALIFIES,
    check_outputs,
    json_option,
    print_json,
    print_notes,
    report_option,
)
from decision_node.files import write_atomically
from decision_node.tuning.requirements import deadline_for


@click.command("calibrate")
@click.option(
    "-o",
    "--output",
    type=click.Path(dir_okay=False, path_type=Path),
    required=True,
    help="Where to write the tuned policy.",
)
@requirement_options
@click.option(
    "--max-escalation",
    type=Number(0, 1),
    help="Also tune a band that sends at most this share of frames to the verifier.",
)
@recording_options
@table_options
@mix_option
@report_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    /,
    data: tuple[Path, ...],
    output: Path,
    max_escalation: float | None,
    report: Path | None,
    as_json: bool,
    **arguments: Any,
) -> None:
    """Tune a policy on labelled recordings or score tables.

    No floor is ever relaxed: when nothing meets them, it says what is reachable, writes no
    policy and exits 3.
    """
    from decision_node.cli.suggestion import suggest
    from decision_node.explain.tuning import explain_tuning
    from decision_node.policy_file import save_policy
    from decision_node.reports.band import band_json, print_band
    from decision_node.reports.causes import causes_json, print_causes
    from decision_node.reports.search import search_json
    from decision_node.reports.tuning import print_tuning, tuning_json, whose_causes
    from decision_node.tuning.tune import tune, tune_band

    options, requirements = (
        data_options({**arguments, "keep_detections": False}),
        requirements_from(arguments),
    )
    check_outputs([output, report], [*data, *options.labels])
    dataset = load(data, options)
    deadline_s = deadline_for(dataset.policy, requirements.deadline_s, is_given(ctx, "deadline_s"))
    requirements = replace(requirements, deadline_s=deadline_s)
    if max_escalation is None:
        tuning = tune(dataset, requirements)
    else:
        from decision_node.models.score_cache import with_verifier_scores

        told, dataset = len(dataset.notes), with_verifier_scores(dataset)
        print_notes(dataset.notes[told:])
        tuning = tune_band(dataset, requirements, max_escalation, options.verifier_column)
    if tuning.policy:
        save_policy(tuning.policy, output)

    print_notes(tuning.notes)
    alternatives = tuning.refusal.alternatives if tuning.refusal else ()
    commands = [command_with(ctx, alternative) for alternative in alternatives]
    explanation, certificate = explain_tuning(tuning, dataset), tuning.certificate
    units = (certificate.units, certificate.uncatchable) if certificate else (0, 0)
    asked = tuning.refusal.with_reachable_floor if tuning.refusal else requirements
    suggestion = suggest(ctx, explanation.advice, asked, *units)
    if report:
        from decision_node.reports.tuning_page import tuning_page

        replay = _replay_command(ctx, output) if tuning.policy else None
        page = tuning_page(tuning, commands, dataset.notes, explanation, suggestion, replay)
        write_atomically(report, page)
    if as_json:
        result = {**tuning_json(tuning), **band_json(tuning), "suggested_commands": commands}
        result |= search_json(tuning, explanation) | causes_json(explanation.causes, suggestion)
        print_json({**result, "notes": [*dataset.notes, *tuning.notes]})
    else:
        print_tuning(tuning, output, commands, explanation)
        if tuning.band:
            print_band(tuning.band)
        print_causes(explanation.causes, suggestion, whose_causes(tuning))
    if not tuning.qualified:
        ctx.exit(NOTHING_QUALIFIES)


def _replay_command(ctx: click.Context, policy: Path) -> str:
    """Without --hold-s, which would override a hold that a search chose."""
    shared = ctx.params.keys() - {"hold_s", "as_json", "report"}
    report = policy.with_name(f"{policy.stem}_safety.html")
    return command_like(ctx, "replay", shared, policy=policy, report=report)
