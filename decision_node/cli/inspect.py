"""``decision-node inspect``."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from decision_node.cli.data import PATH, Number, msg_path_option, stacked
from decision_node.cli.results import OUTPUT, check_outputs, json_option, print_json, print_notes

if TYPE_CHECKING:
    from decision_node.survey.path_setup import Given
    from decision_node.survey.survey import Survey

_PROGRESS_EVERY = 500

_path_options = stacked(
    click.option(
        "--braking-mps2", type=Number(0.05, 20), help="Deceleration, measured on the loaded robot."
    ),
    click.option(
        "--reaction-s",
        type=Number(0, 10, min_open=True),
        help="From someone entering the path to the brakes acting.",
    ),
    click.option("--margin-m", type=Number(0, 10), help="Room to keep all round the robot."),
    click.option("--nav2-params", type=PATH, help="Take the footprint from Nav2's parameter file."),
    click.option(
        "--footprint", metavar="CORNERS", help='Or give it, as "[[x, y], ...]" in metres.'
    ),
    click.option("--radius-m", type=Number(0, 50, min_open=True), help="Or give a radius."),
    click.option("--odometry-topic", metavar="TOPIC", help="The odometry.  [default: found]"),
    click.option(
        "--command-topic", metavar="TOPIC", help="The planner's commands.  [default: found]"
    ),
    click.option(
        "--view-deg",
        type=Number(0, 360, min_open=True),
        help="The width of the view of each sensor that has no camera info.",
    ),
)


@click.command()
@click.argument("recording", required=False, type=PATH)
@click.option(
    "--write-policy",
    type=OUTPUT,
    help="Write a starting policy, with its budget and timeouts from what was measured.",
)
@click.option(
    "--topic",
    "topics",
    metavar="TOPIC",
    multiple=True,
    help="A topic for that policy to read. Repeatable.  [default: every detector]",
)
@click.option(
    "--duration-s",
    type=Number(0.1, 3600),
    default=5.0,
    help="How long to listen to the live graph.",
)
@_path_options
@msg_path_option
@json_option
def command(
    recording: Path | None,
    write_policy: Path | None,
    topics: tuple[str, ...],
    duration_s: float,
    msg_path: tuple[Path, ...],
    as_json: bool,
    **path_options: Any,
) -> None:
    """Show the topics and detectors in RECORDING, or without one in the live graph.

    With any of the options from --braking-mps2 to --view-deg, the policy's zone is the robot's
    stopping path. What was neither found nor given is left empty, for you to fill in.
    """
    from decision_node.reports.survey import print_survey, survey_json, survey_notes
    from decision_node.reports.terminal import progress, say

    if topics and not write_policy:
        raise click.UsageError("--topic chooses the sources of a policy; add --write-policy FILE.")
    given = _given(path_options, write_policy)
    inputs = [recording, *recording.glob("*")] if recording else []
    check_outputs([write_policy], [*inputs, *filter(None, [path_options["nav2_params"]])])
    with progress("Reading" if recording else "Listening") as advance:
        survey = _read(recording, msg_path, advance) if recording else _listen(duration_s, advance)
    print_notes(survey_notes(survey))
    written, advice = _write(write_policy, survey, topics, given) if write_policy else ({}, [])
    if as_json:
        print_json({**survey_json(survey), "policy": None, **written})
        return
    print_survey(survey)
    for line in advice:
        say(line)


def _given(options: dict[str, Any], write_policy: Path | None) -> Given | None:
    """None if no option asks for a stopping path."""
    from decision_node.policy_file import parse_footprint
    from decision_node.survey.nav2 import Outline, read_costmaps
    from decision_node.survey.path_setup import Given

    values = {name: value for name, value in options.items() if value is not None}
    if not values:
        return None
    if not write_policy:
        flag = "--" + next(iter(values)).replace("_", "-")
        raise click.UsageError(f"{flag} goes into a policy; add --write-policy FILE.")
    if len(values.keys() & {"nav2_params", "footprint", "radius_m"}) > 1:
        raise click.UsageError("Give only one of --nav2-params, --footprint and --radius-m.")
    if "nav2_params" in values:
        values["costmaps"] = read_costmaps(values.pop("nav2_params"))
    elif "footprint" in values:
        values["outline"] = Outline(parse_footprint(values.pop("footprint"), "--footprint"))
    elif "radius_m" in values:
        values["outline"] = Outline(radius_m=values.pop("radius_m"))
    return Given(**values)


def _write(
    path: Path, survey: Survey, topics: tuple[str, ...], given: Given | None
) -> tuple[dict[str, Any], list[str]]:
    """Write the policy. Returns what to say of it, as JSON and as lines."""
    from decision_node.files import write_atomically
    from decision_node.survey.path_setup import Given, PathSetup
    from decision_node.survey.starting_policy import (
        choose_detectors,
        proposed_policy,
        starting_policy,
    )

    detectors, left_out = choose_detectors(survey, topics)
    print_notes(left_out)
    sim_time = ["use_sim_time:=true"] * any(detector.timing.sim_time for detector in detectors)
    if given is None:
        offered = (
            PathSetup(survey, detectors, Given(), not topics) if survey.robot.odometry else None
        )
        proposed_policy(text := starting_policy(detectors, offered))
        write_atomically(path, text)
        settings = "".join(f" -p {shlex.quote(each)}" for each in (f"policy:={path}", *sim_time))
        return {"policy": str(path)}, [
            *["The robot has odometry, so the policy offers a stopping path."] * bool(offered),
            f"Wrote {path}. Read it, then start the node:",
            f"  decision-node run --ros-args{settings}",
        ]

    setup = PathSetup(survey, detectors, given, not topics)
    print_notes(setup.notes)
    chosen = [each for each in detectors if each.reading.topic in setup.sources]
    text = starting_policy(chosen, setup, is_on=True)
    first = "Read it"
    if setup.missing:
        first = f"It does not load yet. Fill in {', '.join(setup.missing)} as it explains"
    elif problem := proposed_policy(text).reaction_problem():
        print_notes([problem])
        first = "The node would refuse its reaction_s. Mend that"
    write_atomically(path, text)
    arguments = [f"{name}:={value}" for name, value in setup.launch_arguments.items()]
    launch = "ros2 launch decision_node decision_node.launch.py " + shlex.join(
        [f"policy:={path}", *arguments, *sim_time]
    )
    written = {"policy": str(path), "missing": setup.missing, "unwatched": setup.unwatched}
    return {**written, "launch": launch}, [
        f"Wrote {path}. {first}, then start the node and the gate:",
        f"  {launch}",
    ]


def _read(path: Path, msg_path: tuple[Path, ...], advance: Callable[[int, int], None]) -> Survey:
    from decision_node.data.bags.bag import open_bag
    from decision_node.messages.definitions import check_folders
    from decision_node.survey.survey import Surveyor

    check_folders(msg_path)
    surveyor = Surveyor()
    with open_bag(path, msg_path) as bag:
        for name, topic in bag.topics.items():
            surveyor.add_topic(name, topic.type, partial(bag.layout, name), topic.ros1)
        first_ns, last_ns = bag.span_ns
        for index, (name, log_ns, data) in enumerate(bag.messages(bag.topics)):
            surveyor.add_message(name, log_ns, data)
            if index % _PROGRESS_EVERY == 0:
                advance(log_ns - first_ns, last_ns - first_ns)
        survey = surveyor.finish()
        return replace(survey, notes=(*bag.notes, *survey.notes))


def _listen(duration_s: float, advance: Callable[[int, int], None]) -> Survey:
    from decision_node.ros.runtime import require_ros

    require_ros("inspect without a RECORDING")
    from decision_node.ros.survey import survey_graph

    return survey_graph(duration_s, advance)
