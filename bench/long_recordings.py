"""Memory on ten hours of ``Detection2DArray`` at 30 Hz, with 20 detections a frame.

``calibrate`` takes them as one recording, which is its worst case: first with an empty cache, and
then with another zone. ``monitor`` takes them as 30 recordings, and also the first ten of those.
Memory is the peak of the summed resident sets of the command and its workers.
"""

from __future__ import annotations

import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from bench.figures import Figures
from bench.monitor import CDR, HEADER, run, stamped
from bench.reading import DETECTIONS, STORE, detections, policy_for
from decision_node.core.policy import Zone
from decision_node.core.units import NS_PER_S
from test.support.bags import BOOL, START_NS, write_mcap

PARTS, PART_FRAMES, RATE_HZ = 30, 36_000, 30


def scenes(random: np.random.Generator, highest: float) -> list[bytes]:
    arrays = [detections(HEADER, random) for _ in range(100)]
    for each in (each for array in arrays for each in array.detections):
        each.results[0].hypothesis.score *= highest
    return [bytes(STORE.serialize_cdr(array, DETECTIONS)) for array in arrays]


def records(part: int) -> Iterator[tuple[str, str, int, bytes]]:
    """A hazard of two seconds in each half minute."""
    random = np.random.default_rng(part)
    clear, hazard = scenes(random, 0.4), scenes(random, 1.0)
    for index, drawn in enumerate(random.integers(100, size=PART_FRAMES), part * PART_FRAMES):
        stamp_ns, seen = START_NS + index * NS_PER_S // RATE_HZ, index % 900 >= 840
        if index % 60 == 0:
            yield "/hazard", BOOL, stamp_ns, CDR + bytes([seen])
        data = stamped((hazard if seen else clear)[drawn], stamp_ns)
        yield "/detections", DETECTIONS, stamp_ns, data


def main() -> None:
    figures = Figures("Ten hours at 30 Hz with 20 detections a frame")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (whole := folder / "whole").mkdir()
        for part in range(PARTS):
            file = write_mcap(whole / f"whole_{part}.mcap", records(part))
            (alone := folder / "parts" / str(part * 3 // PARTS) / f"p{part}").mkdir(parents=True)
            (alone / file.name).hardlink_to(file)
        zones = {"first read": Zone(x_px=(200, 440)), "another zone": Zone(x_px=(150, 490))}
        for title, zone in zones.items():
            options = "--policy", policy_for(folder, zone), "-o", folder / "tuned.yaml"
            result, took_s, peak_mb = run(folder / "cache", "calibrate", whole, *options)
            assert result["qualified"] and result["frames"] == PARTS * PART_FRAMES
            figures.note(f"calibrate, {title}", took_s, "s")
            figures.at_most(f"calibrate, {title}: memory", peak_mb, 2000, "MB")
        few_mb, all_mb = (
            run(folder / "cache", "monitor", data, "--no-cache", *options[:2])[2]
            for data in (folder / "parts" / "0", folder / "parts")
        )
    figures.note("monitor: memory", all_mb, "MB")
    figures.at_most("monitor: memory for 3 times the recordings", all_mb / few_mb, 1.2)
    figures.finish()


if __name__ == "__main__":
    main()
