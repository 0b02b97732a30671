"""Draw docs/images/stop.png from one simulated encounter, with the ONNX detector in the loop.

Run it in the environment of ``make sim``: ``python tools/sim_picture.py detr.yaml stop.png``.
"""

from __future__ import annotations

import sys
import tempfile
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from decision_node.core.units import NS_PER_S
from decision_node.data.dataset import load_dataset
from decision_node.recording import DataOptions, Dataset
from decision_node.ros.subscriptions import message_class
from decision_node.sim.campaign import Setup, simulation
from decision_node.sim.encounters import Encounter, EncounterKind
from decision_node.sim.environment import default_policy
from decision_node.sim.metrics import PoseSample, speed_m_s

ENCOUNTER = Encounter(EncounterKind.STANDS, x_m=0, y_m=0.1, cue_m=1.5, wait_s=3, walk_m_s=1)
INK, TEAL, ORANGE, RED = "#22303c", "#14808a", "#e07b10", "#c9372c"


def main(model: Path, output: Path) -> None:
    images: list[Any] = []
    with tempfile.TemporaryDirectory() as folder:
        setup = Setup(default_policy(model), model=model, rollout_dir=Path(folder))
        with simulation(setup) as (runner, processes):
            image_type = message_class("sensor_msgs/msg/Image")
            runner.node.create_subscription(image_type, "/overview/image", images.append, 5)
            samples = list(runner.play([ENCOUNTER], processes.check))
        dataset = load_dataset([Path(folder)], DataOptions(cache=False))

    resting = {b.scene.time_ns: b for a, b in pairwise(samples) if speed_m_s(a, b) < 0.01}
    image, moment = next(
        (image, sample)
        for image in images
        if (sample := resting.get(image.header.stamp.sec * NS_PER_S)) and sample.scene.hazard
    )
    figure = Figure(figsize=(11, 4.2), dpi=120, layout="constrained")
    axes = figure.subplot_mosaic("PS;PV", width_ratios=(1, 1.15))
    axes["P"].imshow(np.reshape(image.data, (image.height, image.width, 3)))
    axes["P"].set_axis_off()
    title = f"Gazebo: stopped {moment.scene.clearance_m:.2f} m short of the person"
    axes["P"].set_title(title, loc="left")
    draw_traces(axes["S"], axes["V"], [sample for sample in samples if sample.driving], dataset)

    figure.savefig(output)


def draw_traces(scores: Any, speeds: Any, samples: list[PoseSample], dataset: Dataset) -> None:
    (recording,), (source,) = dataset.recordings, dataset.policy.sources.values()
    (frames,) = recording.frames.values()
    assert frames.arrival_ns is not None
    start_ns = samples[0].scene.time_ns
    time_s = [(sample.scene.time_ns - start_ns) / NS_PER_S for sample in samples]

    arrival_s = (recording.start_ns + frames.arrival_ns - start_ns) / NS_PER_S
    scores.plot(arrival_s, frames.score, ".-", color=ORANGE, drawstyle="steps-post")
    scores.axhline(source.threshold, color=INK, linestyle="--", linewidth=1)
    scores.text(time_s[-1], source.threshold + 0.04, "threshold", ha="right")
    scores.set_title("DETR's score for a person in the zone, on the robot's camera", loc="left")
    scores.set(ylabel="score")
    speeds.plot(time_s[1:], [speed_m_s(*pair) for pair in pairwise(samples)], color=TEAL)
    speeds.set(ylabel="speed (m/s)", xlabel="simulated time (s)")

    stopped = [sample.reason is not None for sample in samples]
    speeds.text(np.median(np.compress(stopped, time_s)), 0.75, "STOP", color=RED, ha="center")
    for axis in (scores, speeds):
        axis.fill_between(time_s, -1, 2, where=stopped, color=RED, alpha=0.1, linewidth=0)
        axis.set(xlim=(0, time_s[-1]), ylim=(-0.05, 1.1), yticks=(0, 0.5, 1))
        axis.spines[["top", "right"]].set_visible(False)


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
