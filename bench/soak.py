"""Resident memory of the node and its recorder together, over 200,000 frames.

Frames of 20 detections go in as fast as they are answered, with a hazard in every hundredth and a
new rollout every ten seconds. Growth is from the first tenth's end to the last frame.
"""

from __future__ import annotations

import tempfile
import time
from pathlib import Path

from std_msgs.msg import Bool

from bench.figures import Figures
from bench.support.driver import POLICY, Line, frame, open_driver
from decision_node.core.units import NS_PER_S

FRAMES = 200_000


def main() -> None:
    figures = Figures("The node: memory")
    clear, hazard = frame(20, 0.2), frame(20, 0.9)
    with tempfile.TemporaryDirectory() as folder, open_driver(Path(folder)) as driver:
        line = Line(driver, "soak", Bool, "stop")
        driver.start_node("soak", POLICY, rotate_s=10)
        driver.until(line.connected)
        driver.idle_until(time.monotonic_ns() + 2 * NS_PER_S)
        resident_mb = []
        for index in range(1, FRAMES + 1):
            line.round_trip_ns(clear if index % 100 else hazard, lambda _: True)
            if index % (FRAMES // 10) == 0:
                resident_mb.append([p.memory_info().rss / 1e6 for p in driver.family("soak")])
    figures.note("the node alone, at the end", resident_mb[-1][0], "MB")
    figures.at_most("with its recorder, at the most", max(map(sum, resident_mb)), 120, "MB")
    figures.at_most("growth", sum(resident_mb[-1]) / sum(resident_mb[0]), 1.05)
    figures.finish()


if __name__ == "__main__":
    main()
