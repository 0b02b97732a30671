"""The hall without Gazebo or ROS: the node's scene and rules on an ideal base, in one loop.

It is quick enough for the demo and for searching among zones.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from itertools import count

from decision_node.core.gate import Velocity
from decision_node.core.inputs import Frame, Input, Odometry, Twist
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.policy_file import load_policy
from decision_node.scene.detections import Detection, Observation
from decision_node.scene.locator import Locator, Places
from decision_node.scene.policy_scene import PolicyScene
from decision_node.scene.scene import Scene
from decision_node.sim.environment import HALL_POLICIES
from decision_node.sim.geometry import BRAKING_M_S2, SCENE_NS, Pose, TrueScene
from decision_node.sim.hall import TURNING_RAD_S2, HallDirector, HallEncounter, draw_course
from decision_node.sim.hall_metrics import HallFigures, HallSample, measure_hall
from decision_node.sim.synthetic import Frames

_STEP_S = SCENE_NS / NS_PER_S


def drive(
    policy: Policy | None, course: Sequence[HallEncounter], seed: int
) -> Iterator[HallSample]:
    """The policy's sources are named after the cameras. None leaves the node out."""
    director, node = HallDirector(course, seed), _Node(policy) if policy else None
    robot, person, twist, share = Pose(0, 0), course[0].person, Twist(), 1.0
    for time_ns in count(SCENE_NS, SCENE_NS):
        scene, causes = TrueScene(time_ns, robot, person), node.causes if node else ()
        wanted, walk, _ = director.step(scene, may_begin=director.played > 0 or not causes)
        if director.finished:
            return
        state = director.played, director.driving, causes[0] if causes else None, causes
        yield HallSample(scene, *state, director.hazard, share, director.hidden)
        if node:
            share = node.step(Odometry(time_ns, "odom", *robot, twist), director.frames, wanted)
        twist = Twist(
            _towards(twist.x_mps, wanted.x * share, BRAKING_M_S2 * _STEP_S),
            yaw_rps=_towards(twist.yaw_rps, wanted.yaw * share, TURNING_RAD_S2 * _STEP_S),
        )
        robot = robot.after(twist.x_mps * _STEP_S, twist.yaw_rps * _STEP_S)
        person = Pose(person.x_m + walk.x * _STEP_S, person.y_m + walk.y * _STEP_S)


def compare_zones(count: int, seed: int) -> dict[str, HallFigures]:
    """No node and each of the hall's policies, on the same encounters."""
    course = draw_course(count, seed)
    policies = {"none": None, **{name: load_policy(path) for name, path in HALL_POLICIES.items()}}
    return {
        name: measure_hall(list(drive(policy, course, seed)), course)
        for name, policy in policies.items()
    }


def _towards(value: float, target: float, most: float) -> float:
    return value + math.copysign(min(abs(target - value), most), target - value)


class _Node:
    """Calls the scene and the machine in the order that the node does."""

    def __init__(self, policy: Policy) -> None:
        self._sources, self._scene, self._locator = policy.sources, PolicyScene(policy), Locator()
        self._machine, self._stage = Machine(policy), OutputStage()
        self._zones = {name: Scene(each.reading.zone) for name, each in policy.sources.items()}
        self.causes = self._machine.decision.causes

    def step(self, odometry: Odometry, frames: Frames | None, wanted: Velocity) -> float:
        """The share of the command that passes."""
        now_ns, scene = odometry.stamp_ns, self._scene
        scene.learn(now_ns, odometry)
        for name in self._sources if frames else ():
            assert frames
            found = frames.found[name]
            rows = [Detection(score, x_m=x_m, y_m=y_m, z_m=0.0) for score, x_m, y_m in found]
            frame = self._frame(now_ns, name, Observation(frames.stamp_ns, name, rows))
            scene.follow(now_ns, self._decide(frame))
        command = scene.drive(now_ns, now_ns, Twist(wanted.x, wanted.y, wanted.yaw))
        return scene.pass_on(command, self._decide(command))

    def _frame(self, now_ns: int, name: str, seen: Observation) -> Frame:
        source, scene = self._sources[name], self._scene
        if not source.has_state:
            return Frame(now_ns, now_ns, name, seen.stamp_ns, self._zones[name].score(seen.rows))
        if scene.path and source.follows_robot:
            for fact in self._locator.facts(scene.path, name, Places.POSITIONS, now_ns, seen):
                scene.learn(now_ns, fact)
        sight = scene.see(now_ns, name, seen)
        return sight.marking(Frame(now_ns, now_ns, name, seen.stamp_ns, sight.score))

    def _decide(self, item: Input) -> Output:
        decision = self._machine.step(item)
        self.causes = decision.causes
        return self._stage.step(item, decision)
