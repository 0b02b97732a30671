"""``decision-node sim``."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import click

from decision_node.cli.results import json_option, print_json

_ROWS = {
    "events": "Events",
    "contacts": "Contacts",
    "least_clearance_m": "Least clearance (m)",
    "stopping_distance_median_m": "Stopping distance, median (m)",
    "stopping_distance_max_m": "Stopping distance, longest (m)",
    "stops": "Stops",
    "false_stops": "False stops",
    "fault_stops": "Stops for a fault",
    "false_stop_s": "Time in false stops (s)",
    "needless_s": "Needless time (s)",
    "time_lost_s": "Time lost (s)",
    "sim_s": "Simulated time (s)",
    "real_time_factor": "Times real time",
}


@click.command()
@click.option(
    "--policy",
    "policies",
    metavar="FILE|default|none",
    multiple=True,
    default=("none", "default"),
    help="Repeat it to compare. default has the threshold 0.5; none leaves the node out.",
)
@click.option(
    "--encounters",
    type=click.IntRange(1, 1000),
    default=16,
    help="Passes along the aisle for each policy. Six in every eight hold a hazard.",
)
@click.option(
    "--seed",
    type=click.IntRange(0, 2**31),
    default=0,
    help="Seeds the encounters and the synthetic detector.",
)
@click.option(
    "--model",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="Detect on rendered images with this ONNX model: the YAML file that export-detr prints.",
)
@click.option(
    "--rollout-dir",
    type=click.Path(file_okay=False, path_type=Path),
    default="sim_rollouts",
    help="Where the node records its rollouts, labelled by /hazard.",
)
@click.option(
    "--attach",
    is_flag=True,
    help="Start nothing: play the encounters in the simulation that gazebo.launch.py started.",
)
@json_option
def command(
    policies: tuple[str, ...],
    encounters: int,
    seed: int,
    model: Path | None,
    rollout_dir: Path,
    attach: bool,
    as_json: bool,
) -> None:
    """Drive a robot past people in Gazebo, with the node in the loop.

    Every policy meets the same seeded encounters. The figures come from true poses.
    """
    from decision_node.errors import InputError
    from decision_node.models.model_file import checked_sha256, load_model
    from decision_node.reports.terminal import progress
    from decision_node.ros.runtime import require_ros
    from decision_node.sim.environment import detector_name, require_gazebo

    if attach and len(policies) != 1:
        raise InputError("--attach plays one run; give the running node's policy as --policy")
    if not attach:
        require_gazebo()
    require_ros("sim")
    from decision_node.sim.campaign import Setup, find_policy, run_campaign

    if model:
        checked_sha256(load_model(model))
    files = [find_policy(name, model) for name in policies]
    if any(files):
        # The node would drive on without recording, and the campaign would be run for nothing.
        rollout_dir.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=rollout_dir).close()
    runs = []
    for name, file in zip(policies, files, strict=True):
        with progress("Encounters") as advance:
            run = run_campaign(Setup(file, seed, model, rollout_dir, attach), encounters, advance)
        runs.append({"policy": name, **vars(run.figures), "real_time_factor": run.real_time_factor})
    recorded = str(rollout_dir) if any(files) else None
    result = {"detector": detector_name(model), "seed": seed, "rollout_dir": recorded, "runs": runs}
    (print_json if as_json else _print)(result)


def _print(result: Any) -> None:
    from decision_node.reports.terminal import figure, say, table

    runs = result["runs"]
    say(f"{runs[0]['encounters']} encounters in Gazebo, seed {result['seed']}", "bold")
    table(
        [f"Detector: {result['detector']}", *(run["policy"] for run in runs)],
        ([title, *(figure(run[key], 2) for run in runs)] for key, title in _ROWS.items()),
    )
    if result["detector"] == "synthetic":
        say("The synthetic detector's errors are invented, and describe no real detector.")
    if result["rollout_dir"]:
        say(f"Rollouts are in {result['rollout_dir']}")
