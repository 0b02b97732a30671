"""``decision-node review``: label recordings in a browser."""

from __future__ import annotations

import contextlib
import getpass
import os
import sys
import webbrowser
from pathlib import Path
from typing import Any

import click

from decision_node.cli.data import (
    PATH,
    Number,
    data_options,
    load,
    recording_options,
    table_options,
)
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError

SHARE = Number(0, 1, min_open=True, max_open=True)


@click.command()
@recording_options
@table_options
@click.option(
    "--at",
    "at_s",
    type=Number(-1),
    metavar="SECONDS",
    help="Open a recording at this time from its start, with boxes and scores.",
)
@click.option("--recording", metavar="NAME", help="The recording to open, where DATA has several.")
@click.option("--by", metavar="NAME", help="Who is labelling.  [default: your login name]")
@click.option(
    "--definition",
    type=PATH,
    help="A text that says what a hazard is.  [default: hazard.md beside the recordings]",
)
@click.option(
    "--image-topic",
    metavar="TOPIC",
    multiple=True,
    help="A camera to show; repeat it for several.  [default: every camera]",
)
@click.option("--min-recall", type=SHARE, default=0.95, help="The recall that you want to show.")
@click.option("--confidence-level", type=SHARE, default=0.95, help="That bound's confidence.")
@click.option("--seed", type=click.IntRange(0), default=0, help="Draws and orders the cases.")
@click.option("--port", type=click.IntRange(0, 65535), default=0, help="0 takes a free port.")
@click.option("--browser/--no-browser", default=True, help="Open the page, when on a desktop.")
def command(
    data: tuple[Path, ...],
    at_s: float | None,
    recording: str | None,
    by: str | None,
    definition: Path | None,
    image_topic: tuple[str, ...],
    min_recall: float,
    confidence_level: float,
    seed: int,
    port: int,
    browser: bool,
    **arguments: Any,
) -> None:
    """Label whole recordings, or their stops and random stretches, in a local web page.

    Labels go into NAME.labels.csv beside each recording, where the other commands find them.
    """
    from decision_node.reports.terminal import say
    from decision_node.review.api import ReviewApi
    from decision_node.review.camera import PictureReader, check_image_topics
    from decision_node.review.server import ReviewServer, link_to, read_definition, render_page
    from decision_node.review.session import ReviewSession
    from decision_node.stats.certificate import units_needed

    by = _labeller(by)
    # Labels say what was there, whichever detector was looking.
    options = data_options({**arguments, "merge_labels": False, "mix_detectors": True})
    dataset = load(data, options)
    link = link_to(dataset.recordings, recording, at_s)
    if image_topic:
        check_image_topics(image_topic, dataset.recordings)
    promise = f"recall {min_recall:g} at confidence {confidence_level:g}"
    page = render_page(by, read_definition(definition, dataset.recordings), promise)
    session = ReviewSession(dataset, options, by, seed)
    camera = PictureReader(dataset.policy, image_topic, options.msg_path)
    api = ReviewApi(session, camera, units_needed(min_recall, 1 - confidence_level))
    with ReviewServer(api, page, port) as server, contextlib.suppress(KeyboardInterrupt):
        url = server.url + link
        say(f"Labelling as {by} at {url} (Ctrl-C ends it; every answer is saved at once)")
        if browser and _on_a_desktop():
            webbrowser.open(url)
        server.serve_forever()
    say(f"You have answered {len(session.answers):,} case(s).")
    for index, log in session.logs.items():
        if len(log.watched):
            name, unsaved_s = session.recordings[index].name, log.watched.length_ns.sum() / NS_PER_S
            say(f"{unsaved_s:,.1f} s of {name} were watched and not saved.")


def _labeller(by: str | None) -> str:
    from decision_node.labels.label_file import MODEL

    if by is None:
        with contextlib.suppress(KeyError, OSError):  # A container's user may have no name.
            by = getpass.getuser()
    name = (by or "").strip()
    if not name or not name.isprintable() or name.casefold().startswith(MODEL):
        raise InputError(f"{name!r} cannot be a person's name in a label file; give one with --by")
    return name


def _on_a_desktop() -> bool:
    """Elsewhere Python would start a text browser, which takes the terminal and shows nothing."""
    display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    return sys.stdout.isatty() and bool(display or sys.platform == "darwin")
