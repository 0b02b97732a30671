"""``decision-node evaluate``"""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import click

from decision_node.cli.results import (
    NOTHING_QUALIFIES,
    check_outputs,
    json_option,
    print_json,
    print_notes,
    report_option,
)

if TYPE_CHECKING:
    from decision_node.evaluation.outcome import Outcome

_FILE = click.Path(dir_okay=False, path_type=Path)


@click.command("evaluate")
@click.argument("spec", type=_FILE)
@click.option("--init", is_flag=True, help="Write a starter specification to SPEC.")
@click.option("--freeze", is_flag=True, help="Lock SPEC, its data, labels and models; run nothing.")
@click.option("--confirm", is_flag=True, help="Open the holdout for the winner. It works once.")
@click.option(
    "-o",
    "--output",
    type=_FILE,
    help="Where --confirm writes the policy.  [default: NAME.policy.yaml beside SPEC]",
)
@report_option
@json_option
@click.pass_context
def command(
    ctx: click.Context,
    spec: Path,
    init: bool,
    freeze: bool,
    confirm: bool,
    output: Path | None,
    report: Path | None,
    as_json: bool,
) -> None:
    """Choose between detectors by a specification written first.

    When no candidate passes, or the winner fails on the holdout, it says by how much and exits 3.
    """
    if init + freeze + confirm > 1:
        raise click.UsageError("Give --init, --freeze and --confirm one at a time, in that order.")
    if output and not confirm:
        raise click.UsageError("Only --confirm writes a policy; add it, or drop -o.")
    if report and (init or freeze):
        raise click.UsageError("--init and --freeze evaluate nothing; drop --report.")
    if init:
        _init(spec, as_json)
    elif freeze:
        _freeze(spec, as_json)
    else:
        policy = (output or spec.with_suffix(".policy.yaml")) if confirm else None
        outcome = _evaluate(spec, policy, report)
        _show(outcome, policy, report, as_json)
        if not outcome.succeeded:
            ctx.exit(NOTHING_QUALIFIES)


def _init(spec: Path, as_json: bool) -> None:
    from decision_node.evaluation.specification_file import write_starter
    from decision_node.reports.terminal import say

    write_starter(spec)
    if as_json:
        print_json({"specification": str(spec)})
    else:
        say(f"Wrote {spec}. Edit it, then lock it with --freeze before looking at any result.")


def _freeze(spec: Path, as_json: bool) -> None:
    from decision_node.evaluation.candidates import prepare
    from decision_node.evaluation.lock import freeze, lock_path
    from decision_node.evaluation.specification_file import load_specification
    from decision_node.reports.evaluation import freezing_sentences, lock_json
    from decision_node.reports.terminal import say

    candidates = prepare(load_specification(spec))
    lock = freeze(spec, candidates.hashes)
    print_notes(candidates.notes)
    if as_json:
        print_json({"lock": str(lock_path(spec)), **lock_json(lock)})
        return
    say(f"Wrote {lock_path(spec)}, with {len(lock.hashes):,} hashes. Keep it in version control.")
    for sentence in freezing_sentences(lock):
        say(sentence)


def _evaluate(spec: Path, policy: Path | None, report: Path | None) -> Outcome:
    from decision_node.evaluation.candidates import prepare
    from decision_node.evaluation.lock import check_unchanged, lock_path, read_lock
    from decision_node.evaluation.outcome import check_confirmable, confirm, evaluate
    from decision_node.evaluation.specification_file import load_specification
    from decision_node.policy_file import save_policy
    from decision_node.reports.terminal import progress

    specification, lock = load_specification(spec), read_lock(spec)
    if policy:
        check_confirmable(specification, lock, policy)
    candidates = prepare(specification)
    if lock:
        check_unchanged(spec, lock, candidates.hashes)
    check_outputs(
        [policy, report], [lock_path(spec), *(spec.parent / n for n in candidates.hashes)]
    )
    with progress("Tuning") as advance:
        outcome = evaluate(candidates, lock, advance)
    if policy and outcome.winner:
        outcome, confirmed = confirm(outcome, outcome.winner)
        if confirmed:
            save_policy(confirmed, policy)
    return outcome


def _show(outcome: Outcome, policy: Path | None, report: Path | None, as_json: bool) -> None:
    from decision_node.files import write_atomically
    from decision_node.reports.evaluation import outcome_json, print_outcome

    written = policy if outcome.succeeded else None
    if report:
        from decision_node.reports.evaluation_page import evaluation_page

        write_atomically(report, evaluation_page(outcome))
    print_notes(outcome.notes)
    if as_json:
        print_json({**outcome_json(outcome), "policy": written and str(written)})
    else:
        print_outcome(outcome, written)
