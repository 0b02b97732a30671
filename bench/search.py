"""All four searches together on ten hours, against a plain ``calibrate`` on the same recordings.

The recordings are 30 of 20 minutes, with ``Detection2DArray`` at 30 Hz and 20 people a frame who
sway about their places. A hazard lasts two seconds in each half minute, and a ghost of one frame
comes in each minute. Each command is a new process on every core, first with an empty cache and
then with the cache that it left. The first search must run the tracker whether or not the bags are
cached, so its time is also set against the second plain run.
"""

from __future__ import annotations

import math
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.figures import Figures
from bench.monitor import CDR, run, stamped
from bench.reading import DETECTIONS, policy_for
from decision_node.core.policy import Zone
from decision_node.core.units import NS_PER_S
from test.support import messages
from test.support.bags import BOOL, START_NS, write_mcap

PARTS, PART_FRAMES, RATE_HZ, PEOPLE = 30, 36_000, 30, 20
CYCLE, HAZARD_FRAMES = 1800, 60
ALL = ("--search", "trigger,hold,zone,tracking")


def minute(random: np.random.Generator) -> list[tuple[bool, bytes]]:
    """The first person is the hazard, and the second the ghost. The others score low."""
    places = random.uniform((0, 100), (640, 400), (PEOPLE, 2))
    places[:2, 0], frames = (320, 260), []
    for index in range(CYCLE):
        hazard = index % (CYCLE // 2) >= CYCLE // 2 - HAZARD_FRAMES
        scores = random.uniform(0.05, 0.4, PEOPLE)
        scores[:2] += 0.55 * hazard, 0.55 * (index == 300)
        sway = 20 * math.sin(2 * math.pi * index / 90)
        boxes = [
            messages.Box(score, x=x + sway, y=y, width=40, height=100)
            for score, (x, y) in zip(scores, places, strict=True)
        ]
        frames.append((hazard, messages.detections(0, boxes)))
    return frames


def records(frames: list[tuple[bool, bytes]], part: int) -> Iterator[tuple[str, str, int, bytes]]:
    for index in range(part * PART_FRAMES, (part + 1) * PART_FRAMES):
        (hazard, data), stamp_ns = frames[index % CYCLE], START_NS + index * NS_PER_S // RATE_HZ
        if index % HAZARD_FRAMES == 0:
            yield "/hazard", BOOL, stamp_ns, CDR + bytes([hazard])
        yield "/detections", DETECTIONS, stamp_ns, stamped(data, stamp_ns)


def main() -> None:
    figures = Figures("Four searches on ten hours at 30 Hz with 20 detections a frame")
    minutes = [minute(np.random.default_rng(seed)) for seed in range(3)]
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for part in range(PARTS):
            (own := folder / "data" / f"p{part}").mkdir(parents=True)
            write_mcap(own / "part.mcap", records(minutes[part % len(minutes)], part))
        policy = policy_for(folder, Zone(x_px=(200, 440), min_height_px=60))
        command = "calibrate", folder / "data", "--policy", policy, "-o", folder / "tuned.yaml"
        searches_s = []
        for cache in ("empty", "full"):
            _, plain_s, _ = run(folder / "plain", *command)
            result, search_s, peak_mb = run(folder / "search", *command, *ALL)
            assert result["qualified"] and result["frames"] == PARTS * PART_FRAMES
            figures.note(f"{cache} cache: plain calibrate", plain_s, "s")
            figures.at_most(f"{cache} cache: four searches / plain", search_s / plain_s, 20)
            figures.note(f"{cache} cache: memory of four searches", peak_mb, "MB")
            searches_s.append(search_s)
    figures.note("first search / plain with a full cache", searches_s[0] / plain_s, "x")
    figures.note("options that the certificate paid for", result["certificate"]["options"])
    figures.finish()


if __name__ == "__main__":
    main()
