"""Resident memory of the node and its recorder together, over 200,000 frames.

Frames of 20 detections go in as fast as they are answered, with a hazard in every hundredth and a
new rollout every ten seconds. Growth is from the first tenth's end to the last frame. With a
stopping path, half of the detections are at new places in every frame, so tracks never stop
beginning and ending.
"""

from __future__ import annotations

import tempfile
import time
from collections import Counter
from pathlib import Path

from std_msgs.msg import Bool

from bench.figures import Figures
from bench.support.driver import POLICY, Driver, Line, frame, open_driver
from bench.support.moving import ARRAYS, Base, bystanders, frame_of, policy_for
from decision_node.core.units import NS_PER_S

FRAMES = 200_000


def soak(driver: Driver, follows_robot: bool) -> tuple[list[list[float]], float]:
    """The megabytes of the node and its recorder after each tenth, and the share of continues."""
    if follows_robot:
        steady = bystanders(9, seed=0)
        frames = [
            frame_of("positions", [*steady, *bystanders(10, index), (1.1, left_m, 0.9)])
            for index, left_m in enumerate([0.62, *[0.76] * 99], 1)
        ]
        line, base = Line(driver, "soak", Bool, "stop", ARRAYS["positions"]), Base(driver, "soak")
    else:
        frames = [frame(20, 0.9), *[frame(20, 0.2)] * 99]
        line, base = Line(driver, "soak", Bool, "stop"), None
    driver.start_node("soak", policy_for("positions") if follows_robot else POLICY, rotate_s=10)
    driver.until(line.connected)
    driver.idle_until(time.monotonic_ns() + 2 * NS_PER_S)
    resident_mb, answers = [], Counter[int]()

    def any_answer(data: bytes) -> bool:
        answers[data[4]] += 1
        return True

    for index in range(1, FRAMES + 1):
        if base:
            base.run_until(time.monotonic_ns())
        line.round_trip_ns(frames[index % 100], any_answer)
        if index % (FRAMES // 10) == 0:
            resident_mb.append([p.memory_info().rss / 1e6 for p in driver.family("soak")])
    return resident_mb, answers[0] / FRAMES


def main() -> None:
    figures = Figures("The node: memory")
    for zone, follows_robot in (("no zone", False), ("stopping path", True)):
        with tempfile.TemporaryDirectory() as folder, open_driver(Path(folder)) as driver:
            resident_mb, continued = soak(driver, follows_robot)
        # A node in a fault would track nothing.
        figures.at_least(f"{zone}: answers that said continue", 100 * continued, 50, "%")
        most_mb = max(map(sum, resident_mb))
        figures.note(f"{zone}: the node alone, at the end", resident_mb[-1][0], "MB")
        if follows_robot:
            figures.note(f"{zone}: with its recorder, at the most", most_mb, "MB")
        else:
            figures.at_most(f"{zone}: with its recorder, at the most", most_mb, 120, "MB")
        figures.at_most(f"{zone}: growth", sum(resident_mb[-1]) / sum(resident_mb[0]), 1.05)
    figures.finish()


if __name__ == "__main__":
    main()
