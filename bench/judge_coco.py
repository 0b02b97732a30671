"""How well a served model, asked by ``decision-node judge``, finds people in photographs.

    python -m bench.judge_coco FOLDER --url http://127.0.0.1:8080/v1 --model NAME

FOLDER holds JPEG files and ``labels.csv`` (``image,label``; 1 shows a person). They become a
recording of one photograph a second, with the labels as its random sample. Every photograph is
asked afresh, one at a time. This needs a model and data, so ``make bench`` leaves it out.
"""

from __future__ import annotations

import csv
import json
import math
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import click
import numpy as np

from bench.figures import Figures
from decision_node.core.policy import Policy, Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.judge.moments import MOMENT_NS
from decision_node.labels.label_file import Interval, Sampling, editing, label_word, read_intervals
from decision_node.labels.votes import Agreement
from decision_node.models.images import COMPRESSED
from decision_node.policy_file import save_policy
from decision_node.recording import Label
from test.support.bags import START_NS, scene, write_bag
from test.support.messages import DETECTIONS, compressed_image

NAME = "photographs"
RESAMPLES = 10_000


def write_recording(work: Path, files: Sequence[Path], labels: Sequence[Label]) -> Path:
    """Returns its label file. A label lasts one moment, so every photograph weighs the same."""
    records = scene([0] * 10 * len(files))
    with editing(path := work / f"{NAME}.labels.csv") as rows:
        for index, (file, label) in enumerate(zip(files, labels, strict=True)):
            time_ns = index * NS_PER_S
            data = compressed_image(START_NS + time_ns, file.read_bytes())
            records.append(("/camera/compressed", COMPRESSED, START_NS + time_ns, data))
            span = time_ns, time_ns + MOMENT_NS
            rows.append(Interval(NAME, *span, label, "labels.csv", sampling=Sampling.RANDOM))
    write_bag(work / NAME, sorted(records, key=lambda record: record[2]))
    source = Source(Reading("/detections", DETECTIONS, ("person",)), 0.5)
    save_policy(Policy({"front": source}), work / "policy.yaml")
    return path


def kappa_interval(said: Counter[tuple[Label, Label]]) -> list[float]:
    """The 95% percentile bootstrap over the photographs that the judge decided."""
    decided = Label.CLEAR, Label.HAZARD
    cells = np.array([said[truth, answer] for truth in decided for answer in decided])
    if not cells.any():
        return [math.nan, math.nan]
    resamples = np.random.default_rng(0).multinomial(cells.sum(), cells / cells.sum(), RESAMPLES)
    kappas = [Agreement(tuple(each)).kappa for each in resamples]
    return list(np.nanpercentile(kappas, (2.5, 97.5)))


def cpu_s(pid: int | None) -> float:
    if pid is None:
        return 0.0
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@click.command(help=__doc__)
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--url", required=True)
@click.option("--model", required=True)
@click.option("--first", type=click.IntRange(1), help="Only so many photographs.")
@click.option("--server-pid", type=int, help="Also report this process's CPU time.")
def main(folder: Path, url: str, model: str, first: int | None, server_pid: int | None) -> None:
    with (folder / "labels.csv").open(newline="") as file:
        listed = list(csv.DictReader(file))[:first]
    labels = [Label(int(row["label"])) for row in listed]
    with tempfile.TemporaryDirectory() as name:
        work = Path(name)
        path = write_recording(work, [folder / row["image"] for row in listed], labels)
        command = [sys.executable, "-m", "decision_node", "judge", NAME, "--policy", "policy.yaml"]
        command += ["--url", url, "--model", model, "--parallel", "1", "--timeout-s", "600"]
        started_s, started_cpu_s = time.monotonic(), cpu_s(server_pid)
        done = subprocess.run([*command, "--no-cache", "--json"], cwd=work, stdout=subprocess.PIPE)
        wall_s, server_s = time.monotonic() - started_s, cpu_s(server_pid) - started_cpu_s
        if done.returncode:
            sys.exit(done.returncode)
        judged = [row for row in read_intervals(path) if row.by_model]

    result, figures = json.loads(done.stdout), Figures(f"{model} on {len(labels)} photographs")
    said = Counter(
        (label, row.label)
        for index, label in enumerate(labels)
        for row in judged
        if row.start_ns <= index * NS_PER_S < row.end_ns
    )
    for (truth, answer), count in sorted(said.items()):
        figures.note(f"labelled {label_word(truth)}, judged {label_word(answer)}", count)
    figures.note("of the unsure, with no answer", result["failed"])
    figures.note("kappa", math.nan if result["kappa"] is None else result["kappa"])
    for end, kappa in zip(("from", "to"), kappa_interval(said), strict=True):
        figures.note(f"  its 95% interval, {end}", kappa)
    figures.note("time a picture", wall_s / result["asked"], "s")
    if server_pid:
        figures.note("the server's CPU time a picture", server_s / result["asked"], "s")
    figures.finish()


if __name__ == "__main__":
    main()
