"""The node with a stopping path and tracking, against the usual typed rclpy node.

As in ``node``, the two take turns at 100 Hz and ours records. Ours also gets odometry at 50 Hz and
commands at 20 Hz. Everyone walks along with the robot, so every track moves. One of them, with the
lowest score that stops it, steps into the path and out again in turn, so every frame changes the
decision. Boxes go through a lens with distortion.
"""

from __future__ import annotations

import gc
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
from std_msgs.msg import Bool

from bench.figures import Figures
from bench.node import BLOCK_FRAMES, BLOCKS, SAYS
from bench.support.driver import Driver, Line, open_driver
from bench.support.moving import ARRAYS, Base, bystanders, frame_of, policy_for
from decision_node.core.units import NS_PER_S

TARGETS = {20: 0.5, 100: 0.35}
SETTLING_FRAMES = 10
"""Each turn begins with these, untimed: ours has gone stale while the other had its turn."""


def take_turn(
    line: Line, wait_until: Callable[[int], None], clear: bytes, hazard: bytes
) -> list[int]:
    """Only for the frames that got the right answer, which a heartbeat is not."""
    trips_ns, due_ns = [], time.monotonic_ns()
    answers: list[bytes] = []

    def any_answer(data: bytes) -> bool:
        answers.append(data)
        return True

    for index in range(-SETTLING_FRAMES, BLOCK_FRAMES):
        wait_until(due_ns := due_ns + NS_PER_S // 100)
        stop = index % 2 == 0
        trip_ns = line.round_trip_ns(hazard if stop else clear, any_answer)
        if index >= 0 and SAYS[stop](answers[-1]):
            trips_ns.append(trip_ns)
    return trips_ns


def measure(driver: Driver, kind: str, figures: Figures) -> None:
    ours, usual = (Line(driver, name, Bool, "stop", ARRAYS[kind]) for name in ("ours", "usual"))
    base = Base(driver, "ours")
    driver.start_node("ours", policy_for(kind))
    driver.start_baseline("usual", ARRAYS[kind])
    driver.until(lambda: ours.connected() and usual.connected() and base.connected())
    base.run_until(time.monotonic_ns() + 2 * NS_PER_S)
    for count, target in TARGETS.items():
        others = bystanders(count - 1, seed=count)
        for_ours = [frame_of(kind, [*others, (1.1, left_m, 0.5)]) for left_m in (0.76, 0.62)]
        # The usual node knows no places, so a score must change its answer.
        faint = [(ahead_m, left_m, 0.1) for ahead_m, left_m, _ in others]
        for_usual = [frame_of(kind, [*faint, (1.1, 0.45, score)]) for score in (0.1, 0.5)]
        ours_ns, usual_ns = [], []
        for _ in range(BLOCKS):
            ours_ns += take_turn(ours, base.run_until, *for_ours)
            usual_ns += take_turn(usual, driver.idle_until, *for_usual)
        ours_us, usual_us = (float(np.median(each)) / 1000 for each in (ours_ns, usual_ns))
        figures.note(f"{count} {kind}: median, ours", ours_us, "us")
        figures.note(f"{count} {kind}: median, usual", usual_us, "us")
        missed = 1 - len(ours_ns) / (BLOCKS * BLOCK_FRAMES)
        figures.at_most(f"{count} {kind}: frames left out", 100 * missed, 10, "%")
        figures.at_most(f"{count} {kind}: median / usual", ours_us / usual_us, target)


def main() -> None:
    figures = Figures("The node with a stopping path: round trip")
    gc.disable()  # This process's own pauses would be charged to whichever node had its turn.
    for kind in ARRAYS:
        with tempfile.TemporaryDirectory() as folder, open_driver(Path(folder)) as driver:
            measure(driver, kind, figures)
    figures.finish()


if __name__ == "__main__":
    main()
