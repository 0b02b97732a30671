"""The director's node. It needs only ROS topics, so it is the same behind either bridge."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from threading import Event
from typing import Any

from decision_node.core.units import to_ns
from decision_node.errors import InputError
from decision_node.ros.runtime import ros_node
from decision_node.sim.director import Director, Orders
from decision_node.sim.encounters import Encounter
from decision_node.sim.geometry import MODELS, TrueScene
from decision_node.sim.metrics import PoseSample
from decision_node.sim.topics import Controls, TruePoses

PATIENCE_S = 60
_DISCOVERY_S = 1.0


@contextmanager
def open_stage(gated: bool) -> Iterator[Stage]:
    """``gated`` sends the robot's commands through the gate, and waits for the node."""
    with ros_node("director") as (node, ending), TruePoses(node, MODELS) as poses:
        yield Stage(node, ending, poses, Controls(node, MODELS, gated))


class Stage:
    def __init__(self, node: Any, ending: Event, poses: TruePoses, controls: Controls) -> None:
        self.node = node
        self._ending, self._poses, self._controls = ending, poses, controls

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

    def play(
        self, encounters: Sequence[Encounter], check: Callable[[], None] = lambda: None
    ) -> Iterator[PoseSample]:
        """One sample for each scene. ``check`` is called throughout, and may raise."""
        director, controls = Director(encounters), self._controls
        started = False
        begun_ns: dict[int, int] = {}
        for scene in self._scenes(check):
            since_ns = begun_ns.setdefault(director.played, scene.time_ns)
            if scene.time_ns - since_ns > to_ns(PATIENCE_S):
                raise InputError(
                    f"encounter {director.played + 1} was not over after {PATIENCE_S} simulated "
                    f"seconds ({controls.explanation}); check that the policy fits the detector"
                )
            # A run begins when node and gate first let the robot go: start-up is not a stop.
            started = started or (controls.reason is None and controls.gate_has_opened)
            orders = director.step(scene) if started else Orders()
            controls.send(orders._asdict(), scene.hazard)
            if director.finished:
                return
            if started:
                yield PoseSample(scene, director.played, director.driving, controls.reason)

    def _scenes(self, check: Callable[[], None]) -> Iterator[TrueScene]:
        heard_s = time.monotonic()
        while not self._ending.is_set():
            check()
            for moment in self._poses.wait():
                yield TrueScene.of(*moment)
                heard_s = time.monotonic()
            if time.monotonic() - heard_s > PATIENCE_S:
                raise InputError(
                    f"no poses came from Gazebo for {PATIENCE_S} s; check that it is running, "
                    "unpaused, and bridged to this ROS domain"
                )
        raise KeyboardInterrupt
