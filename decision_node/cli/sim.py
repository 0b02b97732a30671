"""``decision-node sim``."""

from __future__ import annotations

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import click

from decision_node.cli.results import json_option, print_json
from decision_node.errors import InputError

_ROWS = {
    "events": "Events",
    "contacts": "Contacts",
    "contacts_at_rest": "Of those, with the robot at rest",
    "least_clearance_m": "Least clearance (m)",
    "stopping_distance_median_m": "Stopping distance, median (m)",
    "stopping_distance_max_m": "Stopping distance, longest (m)",
    "stops": "Stops",
    "false_stops": "False stops",
    "fault_stops": "Stops for a fault",
    "false_stop_s": "Time in false stops (s)",
    "needless_s": "Needless time (s)",
    "stopped_s": "Time stopped (s)",
    "slowed_s": "Time lost to slowing (s)",
    "harmless_s": "Time with nobody in the way (s)",
    "total_s": "Total time (s)",
    "time_lost_s": "Time lost (s)",
    "sim_s": "Simulated time (s)",
    "real_time_factor": "Times real time",
}


@click.command()
@click.option(
    "--course",
    type=click.Choice(["aisle", "hall"]),
    default="aisle",
    help="The aisle is straight, at 1 m/s. The hall has turns, docks and two cameras, at 1.5 m/s.",
)
@click.option(
    "--policy",
    "policies",
    metavar="FILE|NAME",
    multiple=True,
    help="Repeat it to compare. none leaves the node out. The aisle has default, with the "
    "threshold 0.5, and the hall has fixed_zone and stopping_path. Without it, all of these run.",
)
@click.option(
    "--encounters",
    type=click.IntRange(1, 1000),
    default=16,
    help="For each policy. Three in four hold a hazard in the aisle, and half in the hall.",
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
@click.option(
    "--poses",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write the hall's true poses and decisions to this CSV file.",
)
@json_option
def command(
    course: str,
    policies: tuple[str, ...],
    encounters: int,
    seed: int,
    model: Path | None,
    rollout_dir: Path,
    attach: bool,
    poses: Path | None,
    as_json: bool,
) -> None:
    """Drive a robot past people in Gazebo, with the node in the loop.

    Every policy meets the same seeded encounters. The figures come from true poses.
    """
    from decision_node.ros.runtime import require_ros
    from decision_node.sim.environment import HALL_POLICIES, detector_name, require_gazebo

    in_hall = course == "hall"
    policies = policies or ("none", *(HALL_POLICIES if in_hall else ["default"]))
    if in_hall and (model or attach):
        raise InputError("--model and --attach are for the aisle; leave out --course hall")
    if poses and not in_hall:
        raise InputError("--poses is for the hall; add --course hall")
    if attach and len(policies) != 1:
        raise InputError("--attach plays one run; give the running node's policy as --policy")
    if not attach:
        require_gazebo()
    require_ros("sim")
    if in_hall:
        runs = _run_hall(policies, encounters, seed, rollout_dir, poses)
    else:
        runs = _run_aisle(policies, encounters, seed, rollout_dir, model, attach)
    recorded = str(rollout_dir) if set(policies) != {"none"} else None
    result = {"detector": detector_name(model), "seed": seed, "rollout_dir": recorded, "runs": runs}
    (print_json if as_json else _print)({"course": course, **result})


def _run_aisle(
    names: Sequence[str], count: int, seed: int, rollout_dir: Path, model: Path | None, attach: bool
) -> list[dict[str, Any]]:
    from decision_node.models.model_file import checked_sha256, load_model
    from decision_node.reports.terminal import progress
    from decision_node.sim.campaign import Setup, find_policy, run_campaign

    if model:
        checked_sha256(load_model(model))
    files = [find_policy(name, model) for name in names]
    if any(files):
        _require_writable(rollout_dir)
    runs = []
    for name, file in zip(names, files, strict=True):
        with progress("Encounters") as advance:
            run = run_campaign(Setup(file, seed, model, rollout_dir, attach), count, advance)
        runs.append({"policy": name, **vars(run.figures), "real_time_factor": run.real_time_factor})
    return runs


def _run_hall(
    names: Sequence[str], count: int, seed: int, rollout_dir: Path, poses: Path | None
) -> list[dict[str, Any]]:
    from decision_node.files import write_atomically
    from decision_node.reports.terminal import progress
    from decision_node.sim.campaign import Setup, gather
    from decision_node.sim.hall import draw_course
    from decision_node.sim.hall_campaign import find_hall_policy, hall_simulation
    from decision_node.sim.hall_metrics import as_csv, measure_hall

    files = [find_hall_policy(name) for name in names]
    if any(files):
        _require_writable(rollout_dir)
    if poses:
        _require_writable(poses.parent)
    course, runs, samples = draw_course(count, seed), [], {}
    for name, file in zip(names, files, strict=True):
        # The zones differ, and the tools read together only rollouts that were scored alike.
        setup = Setup(file, seed, rollout_dir=file and rollout_dir / file.stem)
        with progress("Encounters") as advance, hall_simulation(setup) as (runner, processes):
            samples[name], factor = gather(runner.play(course, processes.check), count, advance)
        figures = measure_hall(samples[name], course)
        runs.append({"policy": name, **vars(figures), "real_time_factor": factor})
        if poses:
            write_atomically(poses, as_csv(samples))
    return runs


def _require_writable(folder: Path) -> None:
    """The node would drive on without recording, and the campaign would be run for nothing."""
    folder.mkdir(parents=True, exist_ok=True)
    tempfile.TemporaryFile(dir=folder).close()


def _print(result: Any) -> None:
    from decision_node.reports.terminal import figure, say, table

    runs = result["runs"]
    rows = [(key, title) for key, title in _ROWS.items() if key in runs[0]]
    say(f"{runs[0]['encounters']} encounters in Gazebo, seed {result['seed']}", "bold")
    table(
        [f"Detector: {result['detector']}", *(run["policy"] for run in runs)],
        ([title, *(figure(run[key], 2) for run in runs)] for key, title in rows),
    )
    if result["detector"] == "synthetic":
        say("The synthetic detector's errors are invented, and describe no real detector.")
    if result["rollout_dir"]:
        say(f"Rollouts are in {result['rollout_dir']}")
