"""One run of a campaign: its processes, and the figures that come of it."""

from __future__ import annotations

import json
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from decision_node.ros.sim_topics import BASE_TOPIC, GATE_TOPIC, HAZARD_TOPIC
from decision_node.sim.encounters import draw_encounters
from decision_node.sim.environment import gazebo_environment, keep_to_loopback
from decision_node.sim.metrics import Figures, Sample, measure
from decision_node.sim.processes import Processes
from decision_node.sim.stage import Stage, open_stage


@dataclass(frozen=True)
class Setup:
    policy: Path | None
    """None leaves out the node, the gate and the detector."""
    seed: int = 0
    model: Path | None = None
    """DETR as ONNX; None for the synthetic detector."""
    rollout_dir: Path | None = None
    attach: bool = False
    """Someone else has started Gazebo, a bridge, a detector, the node and the gate."""
    cameras: bool = False
    """Render them even with no model to look at them."""


@dataclass(frozen=True)
class Run:
    figures: Figures
    real_time_factor: float
    """From the first scene to the last, so without the processes' start-up."""


def run_campaign(setup: Setup, count: int, progress: Callable[[int, int], None]) -> Run:
    samples: list[Sample] = []
    with simulation(setup) as (stage, processes):
        for sample in stage.play(draw_encounters(count, setup.seed), processes.check):
            if not samples:
                began_s = time.monotonic()
            samples.append(sample)
            progress(sample.encounter, count)
        wall_s = time.monotonic() - began_s
    figures = measure(samples)
    return Run(figures, figures.sim_s / wall_s)


@contextmanager
def simulation(setup: Setup) -> Iterator[tuple[Stage, Processes]]:
    if not setup.attach:
        keep_to_loopback()
    # The stage comes first because it takes over SIGINT and SIGTERM until the others have ended.
    with open_stage(setup.policy is not None) as stage, Processes(gazebo_environment()) as others:
        if not setup.attach:
            stage.refuse_company()
            _start(setup, others)
        yield stage, others


def _start(setup: Setup, processes: Processes) -> None:
    sees = setup.policy is not None and setup.model is not None
    synthetic = setup.policy is not None and setup.model is None
    simulator = _ros_arguments(cameras=sees or setup.cameras, synthetic=synthetic)
    processes.start("simulator", "decision_node.sim.gazebo", *simulator)
    if setup.policy is None:
        return

    if synthetic:
        processes.start("detector", "decision_node.sim.synthetic", *_ros_arguments(seed=setup.seed))
    else:
        processes.start("detector", "decision_node", "detect", str(setup.model))
    node = _ros_arguments(
        use_sim_time=True,
        policy=setup.policy,
        rollout_dir=setup.rollout_dir or "",
        record_topics=[HAZARD_TOPIC, "/odom"],
        robot_id="sim",
        tags=[f"detector={'synthetic' if synthetic else 'onnx'}", f"seed={setup.seed}"],
    )
    processes.start("node", "decision_node", "run", *node)
    gate = _ros_arguments([f"cmd_vel_in:={GATE_TOPIC}", f"cmd_vel_out:={BASE_TOPIC}"])
    processes.start("gate", "decision_node", "gate", *gate)


def _ros_arguments(remappings: Sequence[str] = (), **parameters: object) -> list[str]:
    arguments = ["--ros-args"]
    for rule in remappings:
        arguments += ["-r", rule]
    for name, value in parameters.items():
        arguments += ["-p", f"{name}:={json.dumps(value, default=str, ensure_ascii=False)}"]
    return arguments
