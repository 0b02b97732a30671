"""``decision-node import``"""

from __future__ import annotations

import dataclasses
import os
import re
import shlex
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import PATH, Number
from decision_node.cli.results import json_option, print_json, print_notes
from decision_node.core.policy import Scale
from decision_node.errors import InputError

EXISTING = click.Path(exists=True, path_type=Path)
MOT_VISIBILITY = 0.25
_FORMATS_OF = {
    "min_visibility": ("mot", "kitti"),
    "image_size": ("yolo",),
    "images": ("mot", "kitti", "yolo"),
}


def _words(_ctx: click.Context, _param: click.Parameter, values: tuple[str, ...]) -> list[str]:
    return [word.strip() for value in values for word in value.split(",") if word.strip()]


def _size(_ctx: click.Context, _param: click.Parameter, text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    if not (size := re.fullmatch(r"([1-9]\d{0,5})[xX,]([1-9]\d{0,5})", text)):
        raise click.BadParameter(f"{text} is no size such as 1280x720.")
    return int(size[1]), int(size[2])


@click.command("import")
@click.argument(
    "format_name",
    metavar="FORMAT",
    type=click.Choice(["mot", "kitti", "coco", "yolo"], case_sensitive=False),
)
@click.option("--truth", type=EXISTING, required=True, help="The annotations: a file or a folder.")
@click.option("--detections", type=EXISTING, required=True, help="The detector's output, likewise.")
@click.option("--policy", type=PATH, required=True, help="Its zone says what a hazard is.")
@click.option("-o", "--output", type=PATH, metavar="FOLDER", required=True, help="A new folder.")
@click.option("--source", metavar="NAME", help="The policy's source, if it has several.")
@click.option(
    "--hazard-classes",
    metavar="A,B",
    multiple=True,
    callback=_words,
    help="The truth's hazards, by name or number.  [default: people, and the policy's classes]",
)
@click.option(
    "--detector-classes",
    metavar="A,B",
    multiple=True,
    callback=_words,
    help="The detections that count.  [default: the policy's classes, or people]",
)
@click.option(
    "--min-visibility",
    type=Number(0, 1),
    help=f"A hazard is at least this visible.  [default: {MOT_VISIBILITY} for mot, 0 for kitti]",
)
@click.option(
    "--frame-rate",
    type=Number(0.01, 1000),
    help="Frames a second.  [default: seqinfo.ini's or 30 for mot, 10 for kitti]",
)
@click.option(
    "--score-scale",
    type=click.Choice([scale.value for scale in Scale]),
    help="Of the detections' scores.  [default: the policy's scale, or unit]",
)
@click.option(
    "--sampling",
    type=click.Choice(["curated", "full"]),
    default="curated",
    help="Only full labels enter a certificate: nobody chose the frames for what they show.",
)
@click.option(
    "--sequence", metavar="A,B", multiple=True, callback=_words, help="Only these sequences."
)
@click.option("--images", type=EXISTING, help="The pictures' folder.  [default: beside the truth]")
@click.option("--image-size", metavar="WxH", callback=_size, help="For yolo without its pictures.")
@click.option("--pictures/--no-pictures", default=True, help="Copy pictures into the recordings.")
@json_option
def command(format_name: str, output: Path, as_json: bool, **arguments: Any) -> None:
    """Turn ground truth and a detector's output into DATA for the other commands.

    FORMAT is mot or kitti, whose sequences become recordings with label files, or coco or yolo,
    whose images become a score table.
    """
    from decision_node.importing.annotations import Inputs, some
    from decision_node.importing.conversion import (
        Conversion,
        check_output,
        read_annotations,
        source_of,
    )
    from decision_node.importing.hazards import Choices
    from decision_node.labels.label_file import Sampling
    from decision_node.policy_file import load_policy
    from decision_node.reports.terminal import progress, say, table
    from decision_node.scene.scene import Scene

    for name, formats in _FORMATS_OF.items():
        if arguments[name] is not None and format_name not in formats:
            raise InputError(f"--{name.replace('_', '-')} is not for {format_name}; drop it")
    check_output(output)
    policy = load_policy(arguments["policy"])
    source = source_of(policy, arguments["source"])
    reading, least = policy.sources[source].reading, arguments["min_visibility"]
    inputs = Inputs(
        arguments["truth"],
        arguments["detections"],
        Scene(reading.zone).needs_boxes,
        arguments["images"],
        arguments["image_size"],
        arguments["frame_rate"],
        arguments["sequence"],
        arguments["detector_classes"],
    )
    choices = Choices(
        arguments["hazard_classes"],
        arguments["detector_classes"],
        MOT_VISIBILITY * (format_name == "mot") if least is None else least,
        Scale(arguments["score_scale"] or reading.scale or Scale.UNIT),
        numbers_are_the_detectors=format_name == "yolo",
    )
    conversion = Conversion(read_annotations(format_name, inputs), policy, source, choices)
    notes = list(dict.fromkeys([*inputs.notes, *conversion.notes()]))
    sampling = Sampling(arguments["sampling"])
    with progress("Writing") as advance:
        written = conversion.write(output, sampling, arguments["pictures"], advance)

    usable = output / "policy.yaml" if conversion.own_policy else arguments["policy"]
    if conversion.own_policy:
        notes.append(
            f"{arguments['policy']} needs more than these files hold, such as another source or "
            f"message type; use {usable} with them, and copy what is tuned back into yours"
        )
    if not sampling.unbiased:
        notes.append(
            "the labels are marked as curated, so their events enter no certificate and no event "
            "figure; if nobody chose these frames for what they show, import with --sampling full"
        )
    data = output / written[0].name if conversion.is_table else output
    following = _next_command(data, usable, conversion.is_table, sampling.unbiased)
    print_notes(notes)
    rule, rows = conversion.rule, [dataclasses.asdict(each) for each in written]
    if as_json:
        totals = {key: sum(row[key] for row in rows) for key in rows[0] if key != "name"}
        classes = {
            "hazard_classes": rule.hazard_classes,
            "detector_classes": rule.detector_classes,
            "never_reported": rule.never_reported(),
        }
        named = {key: list(map(str, each)) for key, each in classes.items()}
        where = {"data": str(data), "policy": str(usable), "next_command": following}
        print_json({"recordings": len(rows), **totals, **named, **where, "notes": notes})
        return
    say(conversion.definition())
    if harmless := rule.harmless_classes():
        say(f"These are no hazards: {some(harmless, 20)}.")
    say(f"Detections of {some(rule.detector_classes, 20)} count.")
    header = ("written", "frames", "hazard", "unlabelled", "events", "pictures")
    table(header, map(dataclasses.astuple, written))
    say(f"Wrote {output}. Next: {following}")


def _next_command(data: Path, policy: Path, is_table: bool, fair: bool) -> str:
    paths = [f".{os.sep}{p}" if str(p).startswith("-") else str(p) for p in (data, policy)]
    words = ["decision-node", "calibrate", paths[0], "--policy", paths[1]]
    words += ["--independent", "rows"] * (is_table and fair)
    words += ["--confidence-level", "none"] * (not fair)
    tuned = "retuned.yaml" if policy.name == "tuned.yaml" else "tuned.yaml"
    return shlex.join([*words, "-o", tuned])
