"""How much faster than real time a stopping path with tracking is scored offline.

A robot drives a slalom at 1.5 m/s through a crowd, of whom its camera shows the nearest 20 at
30 Hz. Odometry comes at 50 Hz and commands at 20 Hz. The figure is the best CPU time of three runs
of ``load_dataset`` on a plain bag. The target is for a bag that is in the cache, as it is for every
policy after the first; the time to read it is given beside that.
"""

from __future__ import annotations

import cmath
import math
import os
import tempfile
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.figures import Figures
from bench.reading import best_s
from decision_node.core.policy import Tracking
from decision_node.core.units import to_ns
from decision_node.data.dataset import load_dataset
from decision_node.messages.context import ODOMETRY_TYPE, TRANSFORMS_TYPE, TWIST_TYPE
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions
from test.support import trips
from test.support.bags import START_NS, write_bag

DURATION_S, SPEED_MPS, DETECTIONS = 60, 1.5, 20
TICKS_HZ, FRAME_HZ, ODOMETRY_HZ, COMMAND_HZ = 300, 30, 50, 20
NOISE_M = 0.03


def records() -> Iterator[tuple[str, str, int, Any]]:
    random, crowd = np.random.default_rng(0), 150
    people = random.uniform(0, 120, crowd) + 1j * random.uniform(-6, 6, crowd)
    walks_mps = random.choice([0, 0, 1, -1], crowd)
    place, yaw_rad = 0j, 0.0
    yield "/tf_static", TRANSFORMS_TYPE, START_NS, trips.mount(START_NS)
    for tick in range(DURATION_S * TICKS_HZ):
        time_s, ros_ns = tick / TICKS_HZ, START_NS + to_ns(tick / TICKS_HZ)
        yaw_rps = 0.2 * math.cos(time_s)
        yaw_rad += yaw_rps / TICKS_HZ
        place += cmath.rect(SPEED_MPS / TICKS_HZ, yaw_rad)
        twist = {"linear": {"x": SPEED_MPS}, "angular": {"z": yaw_rps}}
        if tick % (TICKS_HZ // ODOMETRY_HZ) == 0:
            turn = {"z": math.sin(yaw_rad / 2), "w": math.cos(yaw_rad / 2)}
            pose = {"position": {"x": place.real, "y": place.imag}, "orientation": turn}
            moved = {"pose": {"pose": pose}, "twist": {"twist": twist}}
            yield "/odom", ODOMETRY_TYPE, ros_ns, trips.odometry(ros_ns, 0, 0) | moved
        if tick % (TICKS_HZ // FRAME_HZ) == 1:
            seen = (people + walks_mps * time_s - place) / cmath.rect(1, yaw_rad)
            seen = seen[seen.real > 1] - trips.CAMERA_M[0]
            seen = seen[np.argsort(abs(seen))[:DETECTIONS]]
            assert len(seen) == DETECTIONS
            x_m, y_m = random.normal([seen.real, seen.imag], NOISE_M)
            shown = zip(random.uniform(0.3, 0.95, DETECTIONS), x_m, y_m, strict=True)
            yield "/detections", trips.OBJECTS, ros_ns, trips.people(ros_ns, shown)
        if tick % (TICKS_HZ // COMMAND_HZ) == 2:
            yield "/cmd_vel_in", TWIST_TYPE, ros_ns, twist


def main() -> None:
    figures = Figures("The scene offline")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        os.environ["DECISION_NODE_CACHE"] = str(folder / "cache")
        bag = write_bag(folder / "crowd", trips.serialised(records()))
        save_policy(trips.POLICY.with_source("front", tracking=Tracking()), folder / "policy.yaml")
        options = DataOptions(folder / "policy.yaml", jobs=1)
        score = load_dataset([bag], options).recordings[0].frames["front"].score
        assert not np.isnan(score).any(), "a frame with a fault costs next to nothing"
        cached_s = best_s(partial(load_dataset, [bag], options))
        read_s = best_s(partial(load_dataset, [bag], replace(options, cache=False)))
    figures.note("frames with someone in the path", 100 * float((score > 0).mean()), "%")
    figures.at_least("faster than real time", DURATION_S / cached_s, 100)
    figures.note("the same, with reading the bag", DURATION_S / read_s, "x")
    figures.finish()


if __name__ == "__main__":
    main()
