"""The node against the usual typed rclpy node and against the floor, which decodes nothing.

Each runs in its own process, ours with recording on. This process publishes detections at 100 Hz
and times the answer on ``~/stop``, taking turns between the three in blocks of half a second.
Frames alternate between hazard and clear, so that a heartbeat cannot pass for an answer; that is
also the node's worst case, because every frame changes the decision. CPU is measured on clear
frames at 30 Hz. CPU and memory include the recorder's process.
"""

from __future__ import annotations

import gc
import tempfile
import time
from pathlib import Path

import numpy as np
import psutil
from std_msgs.msg import Bool

from bench.figures import Figures
from bench.support.driver import POLICY, Driver, Line, frame, open_driver
from decision_node.core.units import NS_PER_S

NAMES = ("ours", "usual", "floor")
TARGETS = {1: 1.0, 20: 0.45, 100: 0.25}
BLOCKS, BLOCK_FRAMES = 20, 50
CPU_S = 10


def start(driver: Driver, figures: Figures) -> dict[str, Line]:
    lines = {}
    for name in NAMES:
        line = lines[name] = Line(driver, name, Bool, "stop")
        began_s = time.monotonic()
        if name == "ours":
            driver.start_node(name, POLICY)
        else:
            driver.start_baseline(name)
        driver.until(line.connected)
        figures.note(f"start-up, to connected: {name}", time.monotonic() - began_s, "s")
        driver.idle_until(time.monotonic_ns() + NS_PER_S)
        alternate(driver, line, 1, 20)
    return lines


def alternate(driver: Driver, line: Line, detections: int, count: int) -> list[int]:
    frames = {True: frame(detections, 0.9), False: frame(detections, 0.2)}
    trips_ns, due_ns = [], time.monotonic_ns()
    for index in range(count):
        due_ns += NS_PER_S // 100
        driver.idle_until(due_ns)
        stop = index % 2 == 0
        trips_ns.append(line.round_trip_ns(frames[stop], SAYS[stop]))
    return trips_ns


SAYS = {True: lambda data: data[4] == 1, False: lambda data: data[4] == 0}


def latency(driver: Driver, lines: dict[str, Line], figures: Figures) -> None:
    for detections, target in TARGETS.items():
        trips_ns: dict[str, list[int]] = {name: [] for name in NAMES}
        for _ in range(BLOCKS):
            for name, line in lines.items():
                trips_ns[name] += alternate(driver, line, detections, BLOCK_FRAMES)
        median, p99 = (
            {name: float(np.percentile(trips, rank)) / 1000 for name, trips in trips_ns.items()}
            for rank in (50, 99)
        )
        title = f"{detections} detections:"
        for name in NAMES:
            figures.note(f"{title} median, {name}", median[name], "us")
        figures.at_most(f"{title} median / usual", median["ours"] / median["usual"], target)
        figures.at_most(f"{title} median / floor", median["ours"] / median["floor"], 1.5)
        figures.note(f"{title} p99, ours", p99["ours"], "us")
        figures.at_most(f"{title} p99 / floor", p99["ours"] / p99["floor"], 2)


def cpu(driver: Driver, lines: dict[str, Line], figures: Figures) -> None:
    def used_s(name: str) -> float:
        threads = (t for p in driver.family(name) for t in Path(f"/proc/{p.pid}/task").iterdir())
        return sum(int((thread / "schedstat").read_text().split()[0]) for thread in threads) / 1e9

    clear, shares = frame(20, 0.2), {}
    for name in ("ours", "usual"):
        before_s, began_ns = used_s(name), time.monotonic_ns()
        for index in range(1, 30 * CPU_S + 1):
            lines[name].round_trip_ns(clear, SAYS[False])
            driver.idle_until(began_ns + index * NS_PER_S // 30)
        shares[name] = 100 * (used_s(name) - before_s) / CPU_S
        figures.note(f"CPU at 30 Hz, 20 detections: {name}", shares[name], "% of a core")
    figures.at_most("CPU / usual", shares["ours"] / shares["usual"], 1)


def main() -> None:
    figures = Figures("The node: round trip and CPU")
    with tempfile.TemporaryDirectory() as folder, open_driver(Path(folder)) as driver:
        lines = start(driver, figures)
        gc.disable()  # This process's own pauses would be charged to whichever node had its turn.
        psutil.cpu_times_percent()
        latency(driver, lines, figures)
        figures.note(
            "time taken by a virtual machine's host", psutil.cpu_times_percent().steal, "%"
        )
        cpu(driver, lines, figures)
    figures.finish()


if __name__ == "__main__":
    main()
