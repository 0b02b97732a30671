"""One run of a campaign: its processes, and the figures that come of it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from decision_node.errors import InputError
from decision_node.models.model_file import load_model
from decision_node.policy_file import load_policy
from decision_node.ros.runtime import ros_arguments
from decision_node.sim.encounters import draw_encounters
from decision_node.sim.environment import (
    default_policy,
    detector_name,
    gazebo_environment,
    keep_to_loopback,
)
from decision_node.sim.metrics import CampaignFigures, PoseSample, measure
from decision_node.sim.processes import Processes
from decision_node.sim.stage import Stage, open_stage
from decision_node.sim.topics import (
    BASE_TOPIC,
    DETECTIONS_TOPIC,
    GATE_TOPIC,
    IMAGE_TOPIC,
    RECORDED_TOPICS,
)


@dataclass(frozen=True)
class Setup:
    policy: Path | None
    """None leaves out the node, the gate and the detector."""
    seed: int = 0
    model: Path | None = None
    """The YAML file that describes an ONNX model; None for the synthetic detector."""
    rollout_dir: Path | None = None
    attach: bool = False
    """Someone else has started Gazebo, a bridge, a detector, the node and the gate."""
    cameras: bool = False
    """Render them even with no model to look at them."""


@dataclass(frozen=True)
class CampaignResult:
    figures: CampaignFigures
    real_time_factor: float
    """From the first scene to the last, so without the processes' start-up."""


def find_policy(name: str, model: Path | None) -> Path | None:
    """The file that ``none``, ``default`` or a path means, checked before any run starts."""
    if name == "none":
        return None
    path = default_policy(model) if name == "default" else Path(os.path.expanduser(name))
    for source_name, source in load_policy(path).sources.items():
        if (topic := source.reading.topic).lstrip("/") != DETECTIONS_TOPIC.lstrip("/"):
            raise InputError(
                f"{path}: sources.{source_name} reads {topic}, but the simulated detector "
                f"publishes {DETECTIONS_TOPIC}; start from {default_policy(model)}"
            )
    return path


def run_campaign(setup: Setup, count: int, progress: Callable[[int, int], None]) -> CampaignResult:
    samples: list[PoseSample] = []
    with simulation(setup) as (stage, processes):
        for sample in stage.play(draw_encounters(count, setup.seed), processes.check):
            if not samples:
                began_s = time.monotonic()
            samples.append(sample)
            progress(sample.encounter, count)
        wall_s = time.monotonic() - began_s
    figures = measure(samples)
    return CampaignResult(figures, figures.sim_s / wall_s)


@contextmanager
def simulation(setup: Setup) -> Iterator[tuple[Stage, Processes]]:
    if not setup.attach:
        keep_to_loopback()
    # The stage comes first because it takes over SIGINT and SIGTERM until the others have ended.
    with open_stage(setup.policy is not None) as stage, Processes(gazebo_environment()) as others:
        if not setup.attach:
            stage.require_empty_domain()
            _start(setup, others)
        yield stage, others


def detector_command(model: Path | None, seed: int) -> list[str]:
    """The detector's module and its arguments."""
    if model is None:
        return ["decision_node.sim.synthetic", *ros_arguments(seed=seed)]
    camera = f"{load_model(model).image_topic}:={IMAGE_TOPIC}"
    return ["decision_node", "detect", *ros_arguments([camera], model=model)]


def _start(setup: Setup, processes: Processes) -> None:
    simulator = ros_arguments(
        cameras=setup.cameras or bool(setup.policy and setup.model),
        synthetic=bool(setup.policy and not setup.model),
    )
    processes.start("simulator", "decision_node.sim.gazebo", *simulator)
    if setup.policy is None:
        return

    processes.start("detector", *detector_command(setup.model, setup.seed))
    node = ros_arguments(
        use_sim_time=True,
        policy=setup.policy,
        rollout_dir=setup.rollout_dir or "",
        record_topics=RECORDED_TOPICS,
        robot_id="sim",
        tags=[f"detector={detector_name(setup.model)}", f"seed={setup.seed}"],
    )
    processes.start("node", "decision_node", "run", *node)
    gate = ros_arguments([f"cmd_vel_in:={GATE_TOPIC}", f"cmd_vel_out:={BASE_TOPIC}"], discovery_s=0)
    processes.start("gate", "decision_node", "gate", *gate)
