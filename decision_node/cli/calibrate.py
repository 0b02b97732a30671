"""``decision-node calibrate``"""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from decision_node.cli.data import (
    Number,
    data_options,
    load,
    mix_option,
    recording_options,
    table_options,
)
from decision_node.cli.requirements import command_with, requirement_options, requirements_from
from decision_node.cli.results import (
    NOTHING_QUALIFIES,
    check_outputs,
    json_option,
    print_json,
    print_notes,
    report_option,
)
from decision_node.files import write_atomically

if TYPE_CHECKING:
    from decision_node.core.policy import Policy
    from decision_node.recording import Dataset
    from decision_node.tuning.band.tune import BandTuning
    from decision_node.tuning.requirements import Requirements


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
    from decision_node.reports.band import BandSection, print_band
    from decision_node.reports.tuning_text import print_tuning
    from decision_node.tuning.band.wording import summarise_band
    from decision_node.tuning.summary import summarise
    from decision_node.tuning.tune import tune

    options, requirements = data_options(arguments), requirements_from(arguments)
    check_outputs([output, report], [*data, *options.labels])
    dataset = load(data, options)
    band = None
    if max_escalation is not None:
        dataset, band = _tune_band(dataset, requirements, max_escalation)
    tuning = band.tuning if band else tune(dataset, requirements)
    section = BandSection.of(band) if band else None
    if tuning.policy:
        save_tuned(tuning.policy, dataset, output)

    print_notes(tuning.notes)
    alternatives = tuning.refusal.alternatives if tuning.refusal else ()
    commands = [command_with(ctx, alternative) for alternative in alternatives]
    if report:
        from decision_node.reports.tuning_page import tuning_page

        write_atomically(report, tuning_page(tuning, commands, dataset.notes, section))
    if as_json:
        extra = summarise_band(band) if band else {}
        result = {**summarise(tuning), **extra, "suggested_commands": commands}
        print_json({**result, "notes": [*dataset.notes, *tuning.notes]})
    else:
        print_tuning(tuning, output, commands)
        if section:
            print_band(section)
    if not tuning.qualified:
        ctx.exit(NOTHING_QUALIFIES)


def _tune_band(
    dataset: Dataset, requirements: Requirements, max_escalation: float
) -> tuple[Dataset, BandTuning]:
    from decision_node.models.offline import with_verifier_scores
    from decision_node.tuning.band.tune import tune_band

    scored = with_verifier_scores(dataset)
    print_notes(scored.notes[len(dataset.notes) :])
    return scored, tune_band(scored, requirements, max_escalation)


def save_tuned(policy: Policy, dataset: Dataset, output: Path) -> None:
    from decision_node.health.drift import PROVENANCE_KEY, drift_reference
    from decision_node.policy_file import save_policy

    if reference := drift_reference(dataset.recordings):
        policy = replace(policy, provenance={**policy.provenance, PROVENANCE_KEY: reference})
    save_policy(policy, output)
