"""``decision-node score``"""

from __future__ import annotations

import math
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import PATH, Number, data_options, load, recording_options
from decision_node.cli.results import OUTPUT, check_outputs, json_option, print_json, print_notes
from decision_node.errors import InputError


@click.command("score")
@recording_options
@click.option("--source", metavar="NAME", help="Only this source.  [default: all with a model]")
@click.option("--model", type=PATH, help="A YAML file with a verifier to use, not the policy's.")
@click.option(
    "-o",
    "--output",
    type=OUTPUT,
    help="Also write the scores and labels as a table that calibrate reads.",
)
@click.option("--write-labels", is_flag=True, help="Also label each recording in the model's name.")
@click.option("--clear-below", type=Number(0, 1), default=0.1, help="Label lower scores clear.")
@click.option("--hazard-from", type=Number(0, 1), default=0.9, help="Label from this score hazard.")
@json_option
def command(data: tuple[Path, ...], output: Path | None, as_json: bool, **arguments: Any) -> None:
    """Score recordings' images with an ONNX model, once, so that tuning needs no model.

    An interrupted run carries on where it stopped; --no-cache scores and times every image again.
    """
    from decision_node.labels.label_file import SUFFIX
    from decision_node.models.model_file import load_model
    from decision_node.models.scoring import ImageScores, scorers_for, summarise, write_table
    from decision_node.reports.terminal import progress, say, table

    # A new detector's scores do not depend on which detectors made the recordings.
    options = data_options({**arguments, "mix_detectors": True})
    limits = arguments["clear_below"], arguments["hazard_from"]
    if limits[0] > limits[1]:
        raise InputError("--clear-below is above --hazard-from; swap them")
    if output and (output.suffix != ".csv" or output.name.endswith(SUFFIX)):
        raise InputError(f"{output} is no name for a score table; end it in .csv, but not {SUFFIX}")
    check_outputs([output], [*data, *options.labels])
    model = load_model(arguments["model"]) if arguments["model"] else None
    dataset = load(data, options)
    scorers = scorers_for(dataset, arguments["source"], model, options.msg_path)
    if len(scorers) > 1 and (output or arguments["write_labels"]):
        raise InputError(f"{' and '.join(scorers)} each have a model; choose one with --source")

    results, label_files, said = {}, [], set[str]()
    for name, scorer in scorers.items():
        scored = []
        for number, recording in enumerate(dataset.recordings, 1):
            with progress(f"Scoring {number} of {len(dataset.recordings)}") as advance:
                scored.append(scorer.images_of(recording, advance, afresh=not options.cache))
        results[name], notes = summarise(scorer, dataset, scored)
        print_notes(note for note in notes if note not in said)
        said.update(notes)
        pairs = zip(dataset.recordings, scored, strict=True)
        scores = [ImageScores.of(*pair, scorer.reading.zone) for pair in pairs]
        if output:
            print_notes(write_table(output, scores))
        if arguments["write_labels"]:
            if scorer.reading.zone.stopping_path:  # Or every stop near a person would be right.
                limits = limits[0], math.inf
                print_notes(["an image does not show who is in the path, so no hazard is labelled"])
            label_files += [each.write_labels(scorer.sha256, *limits) for each in scores]
    written = [str(path) for path in filter(None, (output, *label_files))]
    if as_json:
        print_json({"sources": {n: s._asdict() for n, s in results.items()}, "written": written})
        return
    header = ("source", "images", "scored now", "failed", "p50 ms", "p95 ms")
    table(header, [(name, *summary) for name, summary in results.items()])
    for path in written:
        say(f"Wrote {path}")
