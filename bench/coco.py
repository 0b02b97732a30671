"""A cheap and a big score for labelled photographs, as a table that ``calibrate`` reads.

    python -m bench.coco detr.onnx FOLDER coco.csv

FOLDER holds JPEG files and ``labels.csv`` (``image,label``; 1 shows a person). Both stages are the
exported DETR on one thread, on the whole photograph stretched to the input's size. A latency is
the CPU time of preparing the image and running the model. This needs a model and data, so
``make bench`` leaves it out.
"""

from __future__ import annotations

import csv
import time
from pathlib import Path

import click
import numpy as np

from bench.figures import Figures
from decision_node.models.detr import describe
from decision_node.models.images import decode_compressed
from decision_node.models.session import Session

SIZES_PX = {"cheap": (160, 120), "big": (640, 480)}


@click.command(help=__doc__)
@click.argument("model", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.argument("output", type=click.Path(path_type=Path))
def main(model: Path, folder: Path, output: Path) -> None:
    with (folder / "labels.csv").open(newline="") as file:
        rows = list(csv.DictReader(file))
    figures = Figures(f"DETR on {len(rows)} photographs")
    for stage, size_px in SIZES_PX.items():
        session = Session(describe(model, size_px))
        for row in rows:
            image = decode_compressed((folder / row["image"]).read_bytes())
            started_s = time.thread_time()
            row[stage] = session.score(image)
            row[f"{stage}_ms"] = round(1000 * (time.thread_time() - started_s), 1)
        for percent in (50, 95):
            latency_ms = np.percentile([row[f"{stage}_ms"] for row in rows], percent)
            figures.note(f"{stage}, {size_px[0]}x{size_px[1]}: p{percent}", float(latency_ms), "ms")
    with output.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    figures.finish()


if __name__ == "__main__":
    main()
