"""The whole loop on one machine: run the node, record, tune, and try the result on a new scene."""

from __future__ import annotations

import time
import uuid
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from rosgraph_msgs.msg import Clock
from scipy.signal import lfilter
from scipy.special import expit
from std_msgs.msg import Bool, Float32

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.dataset import load_dataset
from decision_node.errors import InputError
from decision_node.files import write_atomically
from decision_node.policy_file import save_policy
from decision_node.recording import DataOptions, Flags, Floats
from decision_node.replay import dataset as replay_dataset
from decision_node.ros.loop import make_loop
from decision_node.ros.runtime import ros_arguments, ros_node
from decision_node.sim.environment import keep_to_loopback
from decision_node.sim.processes import Processes
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.tune import Tuning, tune

PEOPLE = 120
_START = Policy({"camera": Source(Reading("/score", "std_msgs/msg/Float32"), DEFAULT_THRESHOLD)})
_LABELLED = DataOptions(label_topic="/hazard", cache=False)
_REQUIREMENTS = Requirements()
RATE_HZ = 10
_CUT_OFF = 0.05
PATIENCE_S = 30.0


@dataclass(frozen=True)
class DemoResult:
    """What the node did on the new scene under one policy, read from its rollout."""

    threshold: float
    hazards: int
    missed: int
    false_stops: float
    needless_s: float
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
    if run.figures is None or run.stop_figures is None:
        raise InputError(f"{rollout_dir} holds no labels; is the disk full?")
    caught = list(run.figures.caught.values())
    return DemoResult(
        dataset.policy.sources["camera"].threshold,
        len(caught),
        caught.count(False),
        run.stop_figures.false_stops,
        run.stop_figures.needless_s,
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


@dataclass(frozen=True)
class DemoScene:
    """One value a frame."""

    hazard: Flags
    camera: Floats
    lidar: Floats


def draw_scene(people: int, seed: int) -> DemoScene:
    """Some people are hard to see for as long as they stay, and some things look like people."""
    rng = np.random.default_rng(seed)
    # Stretches take turns: clear, a person, clear, and so on, ending clear.
    person = np.arange(2 * people + 1) % 2 == 1
    seconds = np.where(person, rng.uniform(1, 2, len(person)), rng.uniform(2, 4, len(person)))
    frames = np.round(seconds * RATE_HZ).astype(int)

    def detector(person_logit: float, clutter_logit: float) -> Floats:
        level = np.where(person, person_logit, clutter_logit) + rng.normal(0, 0.9, len(person))
        flicker = lfilter([0.4], [1, -0.6], rng.normal(size=frames.sum()))
        score = np.round(expit(np.repeat(level, frames) + flicker), 3)
        return np.where(score < _CUT_OFF, 0.0, score)

    return DemoScene(np.repeat(person, frames), detector(0.4, -4.0), detector(1.5, -4.5))


def as_table(scenes: dict[str, DemoScene]) -> str:
    """A score table in CSV, with a recording for each scene."""
    lines = ["recording,time,camera,lidar,label"]
    for name, scene in scenes.items():
        rows = enumerate(zip(scene.camera, scene.lidar, scene.hazard, strict=True))
        lines += [f"{name},{i / RATE_HZ},{a},{b},{int(hazard)}" for i, (a, b, hazard) in rows]
    return "\n".join(lines) + "\n"


class Player:
    """It publishes ``clock``, ``hazard`` and ``score`` in its node's namespace."""

    def __init__(self, node: Any, check: Callable[[], None]) -> None:
        """``check`` is called while waiting, and raises when there is no point in going on."""
        self._node, self._check = node, check
        self._clock = node.create_publisher(Clock, "clock", 1)
        self._hazard = node.create_publisher(Bool, "hazard", 10)
        self._score = node.create_publisher(Float32, "score", 10)
        self._answers = 0
        node.create_subscription(Bool, "decision_node/stop", self._count, 100, raw=True)

    def play(self, frames: Iterable[tuple[float, bool]], period_ns: int) -> None:
        publishers = (self._clock, self._hazard, self._score)
        with closing(make_loop(self._node)) as self._loop:
            self._until(lambda: all(each.get_subscription_count() for each in publishers))
            self._await_answer()
            clock = Clock()
            for number, (score, hazard) in enumerate(frames, start=1):
                clock.clock.sec, clock.clock.nanosec = divmod(number * period_ns, NS_PER_S)
                self._clock.publish(clock)
                self._hazard.publish(Bool(data=bool(hazard)))
                self._score.publish(Float32(data=float(score)))
                self._await_answer()

    def _count(self, _: bytes) -> None:
        self._answers += 1

    def _await_answer(self) -> None:
        heard = self._answers
        self._until(lambda: self._answers > heard)

    def _until(self, condition: Callable[[], bool]) -> None:
        deadline_s = time.monotonic() + PATIENCE_S
        while not condition():
            self._check()
            if time.monotonic() > deadline_s:
                raise InputError("the node does not answer; is loopback traffic blocked?")
            self._loop.run_once(50 * NS_PER_MS)
