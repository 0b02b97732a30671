"""``decision-node inspect``."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import click

from decision_node.cli.data import PATH, Number, msg_path_option
from decision_node.cli.results import OUTPUT, check_outputs, json_option, print_json, print_notes

if TYPE_CHECKING:
    from decision_node.survey.survey import Survey

_PROGRESS_EVERY = 500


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
@msg_path_option
@json_option
def command(
    recording: Path | None,
    write_policy: Path | None,
    topics: tuple[str, ...],
    duration_s: float,
    msg_path: tuple[Path, ...],
    as_json: bool,
) -> None:
    """Show the topics and detectors in RECORDING, or without one in the live graph."""
    from decision_node.files import write_atomically
    from decision_node.reports.survey import print_survey, survey_json, survey_notes
    from decision_node.reports.terminal import progress, say
    from decision_node.survey.starting_policy import choose_detectors, starting_policy

    if topics and not write_policy:
        raise click.UsageError("--topic chooses the sources of a policy; add --write-policy FILE.")
    check_outputs([write_policy], [recording, *recording.glob("*")] if recording else [])
    with progress("Reading" if recording else "Listening") as advance:
        survey = _read(recording, msg_path, advance) if recording else _listen(duration_s, advance)
    print_notes(survey_notes(survey))
    if write_policy:
        detectors, left_out = choose_detectors(survey, topics)
        print_notes(left_out)
        write_atomically(write_policy, starting_policy(detectors))
    if as_json:
        print_json({**survey_json(survey), "policy": str(write_policy) if write_policy else None})
        return
    print_survey(survey)
    if write_policy:
        sim_time = any(detector.timing.sim_time for detector in detectors)
        settings = [f"policy:={write_policy}", *(["use_sim_time:=true"] if sim_time else [])]
        say(f"Wrote {write_policy}. Read it, then start the node:")
        say("  decision-node run --ros-args" + "".join(f" -p {shlex.quote(s)}" for s in settings))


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
