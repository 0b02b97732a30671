"""``decision-node judge``"""

from __future__ import annotations

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from decision_node.cli.data import PATH, Number, data_options, load, recording_options
from decision_node.cli.results import json_option, print_json, print_notes
from decision_node.errors import InputError

if TYPE_CHECKING:
    from decision_node.judge.asking import Counts

LOG_PERIOD_S = 30


@click.command()
@recording_options
@click.option("--url", metavar="URL", required=True, help="The server, as http://HOST:PORT/v1.")
@click.option("--model", metavar="NAME", required=True, help="The model, by the server's name.")
@click.option(
    "--definition",
    type=PATH,
    help="A text that says what a hazard is.  [default: hazard.md beside the recordings]",
)
@click.option(
    "--image-topic", metavar="TOPIC", multiple=True, help="A camera. Repeatable.  [default: all]"
)
@click.option("--every-s", type=Number(0.05, 3600), default=1.0, help="Seconds between pictures.")
@click.option("--parallel", type=click.IntRange(1, 256), default=4, help="Requests at a time.")
@click.option("--timeout-s", type=Number(0.01, 3600), default=120.0, help="For each request.")
@click.option("--retries", type=click.IntRange(0, 20), default=5, help="When the server is busy.")
@click.option("--yes", is_flag=True, help="Do not ask before pictures leave this machine.")
@json_option
def command(data: tuple[Path, ...], as_json: bool, **arguments: Any) -> None:
    """Let a vision-language model label recordings first, through an OpenAI-style server.

    A key is read from DECISION_NODE_JUDGE_KEY. An interrupted run carries on where it stopped;
    --no-cache asks about every picture again.
    """
    from decision_node.core.policy import Opinion
    from decision_node.core.units import to_ns
    from decision_node.judge.asking import AnswerCache, Asker
    from decision_node.judge.chat import ChatServer
    from decision_node.judge.prompt import default_definition
    from decision_node.judge.run import Judge, plan_recordings
    from decision_node.labels.attach import judge_agreement
    from decision_node.reports.terminal import say
    from decision_node.review.camera import PictureReader, check_image_topics
    from decision_node.review.server import read_definition

    server = ChatServer(*(arguments[name] for name in ("url", "model", "timeout_s", "retries")))
    # Labels say what was there, whichever detector was looking.
    options = data_options({**arguments, "merge_labels": False, "mix_detectors": True})
    dataset, topics = load(data, options), arguments["image_topic"]
    if topics:
        check_image_topics(topics, dataset.recordings)
    notes, written = [], []
    if not (definition := read_definition(arguments["definition"], dataset.recordings)):
        definition = default_definition(dataset.policy)
        notes.append(f"with nothing in hazard.md beside the recordings, it is told: {definition}")

    with closing(PictureReader(dataset.policy, topics, options.msg_path)) as pictures:
        every_ns, replayed = to_ns(arguments["every_s"]), bool(options.policy)
        plans = plan_recordings(dataset, pictures, topics, every_ns, replayed, notes)
        looks = sum(plan.looks for plan in plans)
        cameras = ", ".join(sorted({topic for plan in plans for topic in plan.topics}))
        print_notes([*notes, f"up to {looks:,} pictures to judge, from {cameras}"])
        if server.notice:
            print_notes([server.notice])
            if sys.stdin and sys.stdin.isatty() and not arguments["yes"]:
                click.confirm("Send them?", abort=True, err=True)
        cache = AnswerCache(server.model, afresh=not options.cache)
        asker = Asker(server, cache, arguments["parallel"], lambda note: print_notes([note]))
        judge = Judge(server.model, definition, dataset.policy, pictures, asker)
        with _progress(looks, counts := asker.counts) as advance:
            for plan in plans:
                if not asker.gave_up and (path := judge.label(plan, advance)):
                    written.append(str(path))

    agreement = judge_agreement(dataset.recordings, options, server.model)
    said = {opinion.value: counts.answers[opinion] for opinion in Opinion}
    if as_json:
        totals = {"asked": counts.asked, "cached": counts.cached, "failed": counts.failed}
        measured = {"kappa": agreement.kappa, "kappa_s": agreement.shared_s}
        print_json({**totals, "answers": said, **measured, "written": written, "notes": notes})
    else:
        answers = ", ".join(f"{count:,} {word}" for word, count in said.items())
        say(f"Asked about {counts.asked:,} picture(s), and knew {counts.cached:,} already.")
        say(f"Answers: {answers}. With no answer: {counts.failed:,}.")
        for file in written:
            say(f"Wrote {file}")
        if agreement.shared_s:
            say(f"On people's random stretches, its labels have {agreement}.")
        if options.min_kappa is not None:
            verdict = "admits" if agreement.reaches(options.min_kappa) else "does not admit"
            say(f"--min-kappa {options.min_kappa:g} {verdict} them.")
        say("`review` now shows its doubts first, and measures it on random stretches.")
    if asker.gave_up:
        raise InputError(
            f"gave up on the server, which keeps failing: {asker.gave_up}; mend that and run this "
            "again, which asks only about the pictures that have no answer"
        )


@contextmanager
def _progress(looks: int, counts: Counts) -> Iterator[Callable[[], None]]:
    """A bar with the time left, or a line now and then when the output goes to a log."""
    from decision_node.reports.terminal import progress

    done = done_before = 0
    since_s = logged_s = time.monotonic()

    def advance() -> None:
        nonlocal done, done_before, since_s, logged_s
        done, now_s = done + 1, time.monotonic()
        show(done, looks)
        if not counts.asked:  # What a resumed run finds in the cache says nothing of the pace.
            done_before, since_s = done, now_s
        elif now_s - logged_s >= LOG_PERIOD_S and not sys.stderr.isatty():
            left_min = (now_s - since_s) / (done - done_before) * (looks - done) / 60
            print_notes([f"at {done:,} of {looks:,} pictures; about {left_min:,.1f} min left"])
            logged_s = now_s

    with progress("Judging") as show:
        yield advance
