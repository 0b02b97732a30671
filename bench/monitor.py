"""``monitor`` on a fleet: time linear in the number of recordings, and memory under 500 MB.

Each recording is a rollout from the node's own state machine and writer: one minute of
``Detection2DArray`` at 10 Hz with odometry, labels and about two stops. The whole command runs in
a process of its own, with its default workers and an empty cache, on a quarter of the fleet and
then on all of it. Memory is the peak of the summed resident sets of that process and its workers.
"""

from __future__ import annotations

import dataclasses
import json
import os
import random
import struct
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from bench.figures import Figures
from bench.reading import DETECTIONS, STORE, detections, message
from decision_node.core.inputs import Frame
from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.policy import Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.messages.definitions import definition_of
from decision_node.rollouts.journal import Entry, Header
from decision_node.rollouts.writer import RolloutWriter

RECORDINGS, FRAMES, ROBOTS = 1000, 600, 50
TYPES = {
    "/detections": DETECTIONS,
    "/odom": "nav_msgs/msg/Odometry",
    "/hazard": "std_msgs/msg/Bool",
}
POLICY = Policy({"front": Source(Reading("/detections", DETECTIONS), 0.5)})
HEADER = message("std_msgs/Header", message("builtin_interfaces/Time", 0, 0), "")
CDR = b"\x00\x01\x00\x00"


@cache
def detection(score: float, x_px: int) -> bytes:
    """One detection, with no stamp yet."""
    array = detections(HEADER, np.random.default_rng(0))
    first, *_ = array.detections
    first.results[0].hypothesis.score, first.bbox.center.position.x = score, x_px
    return bytes(STORE.serialize_cdr(dataclasses.replace(array, detections=[first]), DETECTIONS))


@cache
def odometry(x_m: float) -> bytes:
    """Driving along x at 1 m/s, with no stamp yet."""
    place = (
        message("geometry_msgs/Point", x_m, 0, 0),
        message("geometry_msgs/Quaternion", 0, 0, 0, 1),
    )
    speeds = (message("geometry_msgs/Vector3", x, 0, 0) for x in (1, 0))
    pose, twist = message("geometry_msgs/Pose", *place), message("geometry_msgs/Twist", *speeds)
    pose = message("geometry_msgs/PoseWithCovariance", pose, np.zeros(36))
    twist = message("geometry_msgs/TwistWithCovariance", twist, np.zeros(36))
    value = message("nav_msgs/Odometry", HEADER, "base", pose, twist)
    return bytes(STORE.serialize_cdr(value, TYPES["/odom"]))


def stamped(data: bytes, stamp_ns: int) -> bytes:
    return CDR + struct.pack("<iI", *divmod(stamp_ns, NS_PER_S)) + data[12:]


def write_rollout(parent: Path, index: int) -> None:
    rng = random.Random(index)
    start_ns = (1_760_000_000 + index * 2500) * NS_PER_S
    machine, stage = Machine(POLICY), OutputStage()
    state = machine.snapshot(), stage.snapshot()
    robot, tags = f"robot{index % ROBOTS}", {"site": f"site{index % 5}"}
    header = Header(f"{index:08x}", robot, start_ns, start_ns, 0, POLICY, *state, tags=tags)
    writer = RolloutWriter(parent, header)
    for topic, type_name in TYPES.items():
        writer.declare(topic, type_name, definition_of(type_name))
    for number in range(FRAMES):
        stamp_ns = start_ns + number * 100 * NS_PER_MS
        now_ns = stamp_ns + rng.randrange(10 * NS_PER_MS, 40 * NS_PER_MS)
        score = 0.9 if rng.random() < 2 / FRAMES else 0.1
        if number % 10 == 0:
            writer.write_message("/odom", stamp_ns, stamped(odometry(number / 10), stamp_ns))
            writer.write_message("/hazard", stamp_ns, CDR + bytes([200 <= number < 300]))
        data = stamped(detection(score, rng.randrange(0, 640, 40)), stamp_ns)
        writer.write_message("/detections", now_ns, data)
        frame = Frame(now_ns, now_ns, "front", stamp_ns, score)
        decision = machine.step(frame)
        writer.write_entry(
            Entry(number, frame, decision, stage.step(frame, decision)), "/detections"
        )
    writer.close()


def run(cache_folder: Path, *arguments: str | Path) -> tuple[Any, float, float]:
    """A command's result, its seconds and its peak megabytes."""
    command = [sys.executable, "-m", "decision_node", *map(str, arguments), "--json"]
    environment = {**os.environ, "DECISION_NODE_CACHE": str(cache_folder)}
    with tempfile.TemporaryFile() as output:
        began_s, peak = time.perf_counter(), 0
        child = psutil.Popen([*command, "--label-topic", "/hazard"], stdout=output, env=environment)
        while child.poll() is None:
            with suppress(psutil.Error):
                family = [child, *child.children(recursive=True)]
                peak = max(peak, sum(each.memory_info().rss for each in family))
            time.sleep(0.05)
        elapsed_s = time.perf_counter() - began_s
        if child.returncode:
            raise subprocess.CalledProcessError(child.returncode, command)
        output.seek(0)
        return json.load(output), elapsed_s, peak / 1e6


def monitor(data: Path, recordings: int, cache_folder: Path) -> tuple[float, float]:
    result, elapsed_s, peak_mb = run(cache_folder, "monitor", data)
    assert result["frames"] == recordings * FRAMES
    assert result["false_stops"] and result["places"] and result["image_regions"]
    return elapsed_s, peak_mb


def main() -> None:
    figures = Figures(f"monitor on {RECORDINGS:,} rollouts of one minute")
    quarter = RECORDINGS // 4
    with tempfile.TemporaryDirectory() as folder:
        fleet, caches = Path(folder, "fleet"), Path(folder, "caches")
        for index in range(RECORDINGS):
            write_rollout(fleet / str(index // quarter), index)
        few_s, few_mb = monitor(fleet / "0", quarter, caches / "few")
        all_s, all_mb = monitor(fleet, RECORDINGS, caches / "all")
    figures.note(f"{quarter:,} recordings", few_s, "s")
    figures.note(f"{RECORDINGS:,} recordings", all_s, "s")
    figures.at_most("time for 4 times the recordings", all_s / few_s, 5)
    figures.note(f"memory for {quarter:,}", few_mb, "MB")
    figures.at_most(f"memory for {RECORDINGS:,}", all_mb, 500, "MB")
    figures.finish()


if __name__ == "__main__":
    main()
