"""One run of a campaign: its processes, and the figures that come of it."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any, TypeVar

from decision_node.core.units import to_ns
from decision_node.errors import InputError
from decision_node.models.model_file import load_model
from decision_node.policy_file import load_policy
from decision_node.ros.runtime import ros_arguments, ros_node
from decision_node.sim.encounters import Encounter, MotionController, Velocities, draw_encounters
from decision_node.sim.environment import (
    default_policy,
    detector_name,
    gazebo_environment,
    keep_to_loopback,
)
from decision_node.sim.geometry import TrueScene
from decision_node.sim.metrics import CampaignFigures, PoseSample, measure, seconds
from decision_node.sim.processes import Processes
from decision_node.sim.topics import (
    BASE_TOPIC,
    DETECTIONS_TOPIC,
    GATE_TOPIC,
    IMAGE_TOPIC,
    RECORDED_TOPICS,
    Controls,
    TruePoses,
)

PATIENCE_S = 60
_DISCOVERY_S = 1.0
_Sample = TypeVar("_Sample", bound=PoseSample)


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
    with simulation(setup) as (runner, processes):
        played = runner.play(draw_encounters(count, setup.seed), processes.check)
        samples, real_time_factor = gather(played, count, progress)
    return CampaignResult(measure(samples), real_time_factor)


def gather(
    played: Iterator[_Sample], count: int, progress: Callable[[int, int], None]
) -> tuple[list[_Sample], float]:
    """Every sample, and how much faster than real time they came."""
    samples = [next(played)]
    began_s = time.monotonic()
    for sample in played:
        samples.append(sample)
        progress(sample.encounter, count)
    return samples, seconds(samples[0], samples[-1]) / (time.monotonic() - began_s)


@contextmanager
def simulation(setup: Setup) -> Iterator[tuple[EncounterRunner, Processes]]:
    if not setup.attach:
        keep_to_loopback()
    # The node comes first because it takes over SIGINT and SIGTERM until the others have ended.
    with (
        ros_node("director") as (node, ending),
        closing(TruePoses(node)) as poses,
        Processes(gazebo_environment()) as others,
    ):
        runner = EncounterRunner(node, ending, poses, gated=setup.policy is not None)
        if not setup.attach:
            runner.require_empty_domain()
            _start(setup, others)
        yield runner, others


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
    start_node(setup, processes, RECORDED_TOPICS)
    gate = ros_arguments([f"cmd_vel_in:={GATE_TOPIC}", f"cmd_vel_out:={BASE_TOPIC}"], discovery_s=0)
    processes.start("gate", "decision_node", "gate", *gate)


def start_node(setup: Setup, processes: Processes, recorded: Sequence[str]) -> None:
    node = ros_arguments(
        use_sim_time=True,
        policy=setup.policy,
        rollout_dir=setup.rollout_dir or "",
        record_topics=recorded,
        robot_id="sim",
        tags=[f"detector={detector_name(setup.model)}", f"seed={setup.seed}"],
    )
    processes.start("node", "decision_node", "run", *node)


class Runner:
    """It needs only ROS topics, so it is the same behind either bridge."""

    def __init__(self, node: Any, ending: Event, poses: TruePoses, gated: bool) -> None:
        """``gated`` sends the robot's commands through the gate, and waits for the node."""
        self.node = node
        self._ending, self._poses, self._controls = ending, poses, Controls(node, gated)
        self._started = False

    def require_empty_domain(self) -> None:
        """A made-up clock and made-up detections must not reach a real robot's node."""
        self._ending.wait(_DISCOVERY_S)
        names = self.node.get_node_names()
        names.remove(self.node.get_name())
        # The ros2 command's daemon is a hidden node, and only looks on.
        if others := [name for name in names if not name.startswith("_")]:
            raise InputError(
                f"the node {others[0]} is running in this ROS domain and would hear the "
                "simulation; set ROS_DOMAIN_ID to an unused number"
            )

    def _has_started(self) -> bool:
        """A run begins when node and gate first let the robot go: start-up is not a stop."""
        self._started |= self._controls.reason is None and self._controls.gate_has_opened
        return self._started

    def _scenes(self, check: Callable[[], None], played: Callable[[], int]) -> Iterator[TrueScene]:
        heard_s = time.monotonic()
        begun_ns: dict[int, int] = {}
        while not self._ending.is_set():
            check()
            for scene in self._poses.wait():
                if scene.time_ns - begun_ns.setdefault(played(), scene.time_ns) > to_ns(PATIENCE_S):
                    raise InputError(
                        f"encounter {played() + 1} was not over after {PATIENCE_S} simulated "
                        f"seconds ({self._controls.explanation}); check that the policy fits the "
                        "detector"
                    )
                yield scene
                heard_s = time.monotonic()
            if time.monotonic() - heard_s > PATIENCE_S:
                raise InputError(
                    f"no poses came from Gazebo for {PATIENCE_S} s; check that it is running, "
                    "unpaused, and bridged to this ROS domain"
                )
        raise KeyboardInterrupt


class EncounterRunner(Runner):
    def play(
        self, encounters: Sequence[Encounter], check: Callable[[], None] = lambda: None
    ) -> Iterator[PoseSample]:
        """One sample for each scene. ``check`` is called throughout, and may raise."""
        controller, controls = MotionController(encounters), self._controls
        for scene in self._scenes(check, lambda: controller.played):
            started = self._has_started()
            velocities = controller.step(scene) if started else Velocities()
            controls.send(velocities, scene.hazard)
            if controller.finished:
                return
            if started:
                yield PoseSample(
                    scene, controller.played, controller.driving, controls.reason, controls.causes
                )
