"""The whole loop on one machine: run the node, record, tune, and try the result on a new scene."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.data.dataset import load_dataset
from decision_node.errors import InputError
from decision_node.files import write_atomically
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions, Label
from decision_node.replay import dataset as replay_dataset
from decision_node.ros.runtime import ros_arguments, ros_node
from decision_node.sim.demo_player import Player
from decision_node.sim.demo_scene import RATE_HZ, DemoScene, as_table, draw_scene
from decision_node.sim.environment import keep_to_loopback
from decision_node.sim.processes import Processes
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import Tuning, tune

PEOPLE = 120
_START = Policy({"camera": Source(Reading("/score", "std_msgs/msg/Float32"), DEFAULT_THRESHOLD)})
_LABELLED = DataOptions(label_topic="/hazard", cache=False)
_REQUIREMENTS = Requirements()


@dataclass(frozen=True)
class DemoResult:
    """What the node did on the new scene under one policy, read from its rollout."""

    threshold: float
    hazards: int
    missed: int
    false_stops: int
    matches_recorded: bool | None


def run_demo(
    folder: Path, seed: int, tell: Callable[[str], None]
) -> tuple[Tuning, list[DemoResult]]:
    """The tuning, and the trials of the default policy and of the tuned one."""
    keep_to_loopback()
    first, second = draw_scene(PEOPLE, 2 * seed), draw_scene(PEOPLE, 2 * seed + 1)
    default, tuned = folder / "default.yaml", folder / "tuned.yaml"
    save_policy(_START, default)
    write_atomically(folder / "scores.csv", as_table({"first": first, "second": second}))

    tell(f"Running the node at the default 0.5 while {PEOPLE} people cross, and recording")
    _drive(first, default, folder / "rollouts")
    tell("Tuning from that rollout")
    tuning = tune(load_dataset([folder / "rollouts"], _LABELLED), _REQUIREMENTS)
    if tuning.policy is None:
        return tuning, []
    save_policy(tuning.policy, tuned)
    tell("Running the node on a new scene, once with each policy")
    return tuning, [
        _trial(second, path, folder / f"trial_{path.stem}") for path in (default, tuned)
    ]


def _trial(scene: DemoScene, policy: Path, rollout_dir: Path) -> DemoResult:
    _drive(scene, policy, rollout_dir)
    dataset = load_dataset([rollout_dir], _LABELLED)
    run = replay_dataset.run(dataset, _LABELLED, _REQUIREMENTS.deadline_s)
    if run.figures is None:
        raise InputError(f"{rollout_dir} holds no labels; is the disk full?")
    caught = list(run.figures.caught.values())
    return DemoResult(
        dataset.policy.sources["camera"].threshold,
        len(caught),
        caught.count(False),
        sum(stop.label is Label.CLEAR for stop in run.stops),
        run.matches_recorded,
    )


def _drive(scene: DemoScene, policy: Path, rollout_dir: Path) -> None:
    # In a namespace of its own, the demo's clock and scores cannot reach a node that is in use.
    rules = [f"__ns:=/demo_{uuid.uuid4().hex[:8]}"]
    rules += [f"/{topic}:={topic}" for topic in ("clock", "score", "hazard", "diagnostics")]
    parameters = ros_arguments(
        rules,
        policy=policy,
        use_sim_time=True,
        heartbeat_hz=1,  # Nearly every answer is then a frame's.
        rollout_dir=rollout_dir,
        record_topics=["/hazard"],
        robot_id="demo",
        tags=["scene=synthetic"],
    )
    with (
        ros_node("demo_player", ros_arguments(rules)) as (node, ending),
        Processes({"ROS_HOME": str(rollout_dir.parent / ".ros")}) as processes,
    ):

        def check() -> None:
            if ending.is_set():
                raise KeyboardInterrupt
            processes.check()

        player = Player(node, check)
        processes.start("node", "decision_node", "run", *parameters)
        player.play(zip(scene.camera, scene.hazard, strict=True), NS_PER_S // RATE_HZ)
