"""``decision-node demo``."""

from __future__ import annotations

import shlex
import shutil
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

import click

from decision_node.cli.results import NOTHING_QUALIFIES, json_option, print_json
from decision_node.errors import InputError

if TYPE_CHECKING:
    from decision_node.sim.demo import DemoResult

_MARKER = ".decision_node_demo"
_RUNS = ("rollouts", "trial_default", "trial_tuned")
_ENCOUNTERS = 24


@click.command()
@click.option(
    "-o",
    "--output",
    type=click.Path(file_okay=False, path_type=Path),
    default="demo",
    help="The folder for its policies, rollouts and scores; an earlier demo's are replaced.",
)
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws other scenes.")
@json_option
@click.pass_context
def command(ctx: click.Context, /, output: Path, seed: int, as_json: bool) -> None:
    """Run the whole loop on a synthetic scene, with nothing to set up.

    The real node runs in its own process and records a rollout. A policy is tuned from that, and
    set against the default 0.5 on a scene that it has not seen. Then a model of a robot meets
    people with a fixed zone and with a stopping path.
    """
    from decision_node.ros.runtime import require_ros

    require_ros("the demo")
    from decision_node.reports.terminal import figure, say, table
    from decision_node.reports.tuning import print_tuning
    from decision_node.sim.demo import run_demo
    from decision_node.sim.kinematic import compare_zones

    _prepare(output)
    click.echo("The scenes and their scores are synthetic; the node and DDS are real.", err=as_json)
    tuning, trials = run_demo(output, seed, lambda step: click.echo(f"- {step}", err=as_json))
    named = dict(zip(("default", "tuned"), trials, strict=False))
    zones = compare_zones(_ENCOUNTERS, seed)
    if as_json:
        result = {name: asdict(trial) for name, trial in named.items()}
        print_json({"synthetic": True, **result, "zones": {n: asdict(z) for n, z in zones.items()}})
    elif not trials:
        print_tuning(tuning, output / "tuned.yaml", [])
    else:
        say()
        for line in _key_figures(*trials):
            say(line, "bold")
        say("On the new synthetic scene:")
        table(
            (
                "policy",
                "threshold",
                "people",
                "missed",
                "false stops",
                "needless s",
                "replay matches",
            ),
            [(name, *asdict(trial).values()) for name, trial in named.items()],
        )
        say(f"A robot at 1.5 m/s meets {_ENCOUNTERS} people (a kinematic model, no DDS):")
        table(
            ("zone", "contacts", "needless s", "lost to slowing s", "total s"),
            [
                (name, z.contacts, *(figure(s, 1) for s in (z.needless_s, z.slowed_s, z.total_s)))
                for name, z in zones.items()
            ],
        )
        rollouts = shlex.quote(str(output / "rollouts"))
        say("Try next:")
        say(f"  decision-node calibrate {rollouts} --label-topic /hazard -o p.yaml --report r.html")
        say(f"  decision-node review {rollouts}")
    if not trials:
        ctx.exit(NOTHING_QUALIFIES)


def _key_figures(default: DemoResult, tuned: DemoResult) -> list[str]:
    return [
        f"Threshold: {tuned.threshold:.3f}, tuned from the default {default.threshold:g}.",
        f"Missed people: {tuned.missed} of {tuned.hazards}, against {default.missed} by default.",
        f"False stops: {tuned.false_stops:,.0f}, against {default.false_stops:,.0f} by default.",
    ]


def _prepare(folder: Path) -> None:
    if folder.exists() and any(folder.iterdir()) and not (folder / _MARKER).exists():
        raise InputError(f"{folder} holds files that are not a demo's; choose another with -o")
    for name in _RUNS:
        shutil.rmtree(folder / name, ignore_errors=True)
    folder.mkdir(parents=True, exist_ok=True)
    (folder / _MARKER).touch()
