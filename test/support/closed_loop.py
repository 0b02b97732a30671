"""A robot driven through the real scene, machine, output stage and gate, with no ROS."""

import math
import random
from collections import deque
from dataclasses import dataclass, field
from typing import NamedTuple

from decision_node.core.gate import Gate, Limits, Velocity
from decision_node.core.inputs import Context, Frame, Odometry, Tick, Twist, Viewpoint
from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.policy import STOPPING_PATH, Policy, Reading, Robot, Source, Tracking
from decision_node.scene.detections import ANY_CLASS, Observation
from decision_node.scene.policy_scene import PolicyScene
from test.support.floor import STILL, TICK_S, Base, Body, Person, State, closing_mps

TICK_NS = round(TICK_S * 1e9)
START_NS = 1_700_000_000 * 10**9
THRESHOLD = 0.5
NEVER = range(0)
_NO_BOX = (math.nan,) * 5
_CEASED_TICKS = round(0.5 / TICK_S)
_HEARTBEAT_TICKS = 5


def ticks(seconds):
    return round(seconds / TICK_S)


def detection(score, x, y):
    return (score, ANY_CLASS, *_NO_BOX, x, y, 0.0)


class Sensor(NamedTuple):
    x: float = 0.0
    yaw: float = 0.0
    view_deg: float = 360.0

    def sees(self, x, y):
        """Where a place in the robot's frame is in its own, if it is in view."""
        x, y = State(self.x, 0.0, self.yaw).to_robot(x, y)
        in_view = abs(math.atan2(y, x)) <= math.radians(self.view_deg) / 2
        return (x, y) if in_view and (self.view_deg == 360 or math.hypot(x, y) > 0.35) else None

    def facts(self, name):
        cos, sin = math.cos(self.yaw), math.sin(self.yaw)
        rotation = (cos, -sin, 0.0, sin, cos, 0.0, 0.0, 0.0, 1.0)
        return [Viewpoint(name, each, (self.x, 0.0, 0.5), rotation) for each in (False, True)]


@dataclass
class Encounter:
    """Times are in ticks."""

    seed: int
    body: Body
    base: Base
    robot: Robot
    tracking: Tracking
    frame_every: int
    frame_latency: int
    odometry_every: int
    odometry_latency: int
    command_every: int
    brake_latency: int
    noise_m: float
    score: float
    ramp_s: float
    start: State = field(default_factory=State)
    plan: list = field(default_factory=list)
    """The planner's command at each tick, or None while it is silent. It ends the encounter."""
    people: list[Person] = field(default_factory=list)
    sensors: tuple[Sensor, ...] = (Sensor(),)
    hidden: range = NEVER
    faded: range = NEVER
    ghosts: bool = False
    """Weak detections flicker around each person."""
    frozen: range = NEVER
    freezes: str = "pose"
    """Or "pose and speed", which reads as standing, or "messages"."""
    ends_after_standing_s: float = math.inf

    def policy(self):
        sources = {
            f"sensor{index}": Source(
                Reading(f"/sensor{index}", "vision_msgs/msg/Detection3DArray", zone=STOPPING_PATH),
                THRESHOLD,
                timeout_s=0.5,
                tracking=self.tracking,
                view_deg=sensor.view_deg,
            )
            for index, sensor in enumerate(self.sensors)
        }
        return Policy(sources, latency_budget_ms=200, robot=self.robot)


class Node:
    """The node's order of calls. What it sends goes through the gate to ``wheels``."""

    def __init__(self, encounter):
        policy = encounter.policy()
        self.scene, self.machine, self.stage = PolicyScene(policy), Machine(policy), OutputStage()
        limits = Limits(timeout_ns=300_000_000, shared_hold_ns=0, ramp_ns=0)
        if encounter.start.is_still:
            limits = Limits(limits.timeout_ns, 0, ramp_ns=round(encounter.ramp_s * 1e9))
        self.gate = Gate(limits, START_NS)
        self.stop, self.wheels = True, STILL
        for name, sensor in zip(policy.sources, encounter.sensors, strict=True):
            for fact in sensor.facts(name):
                self.scene.learn(START_NS, fact)

    def odometry(self, ns, odometry):
        self.scene.learn(ns, odometry)
        self.scene.follow(ns, self._decide(Context(ns, ns, odometry)))

    def frame(self, ns, name, observation):
        sight = self.scene.see(ns, name, observation)
        frame = sight.marking(Frame(ns, ns, name, observation.stamp_ns, sight.score))
        self.scene.follow(ns, self._decide(frame))

    def command(self, ns, wanted):
        drive = self.scene.drive(ns, ns, Twist(*wanted))
        self.send(ns, drive.wanted.times(self.scene.pass_on(drive, self._decide(drive))))

    def timer(self, ns):
        self.scene.follow(ns, self._decide(Tick(ns, ns)))
        self._beat(ns)

    def send(self, ns, twist):
        passed = self.gate.command(ns, Velocity(twist[0], twist[1], yaw=twist[2]))
        self.wheels = passed.x, passed.y, passed.yaw

    def _decide(self, item):
        output = self.stage.step(item, self.machine.step(item))
        if output.stop != self.stop:
            self.stop = output.stop
            self._beat(item.ros_ns)
        return output

    def _beat(self, ns):
        if self.gate.heartbeat(ns, self.stop, publishers=1) is not None:
            self.wheels = STILL


class NoNode:
    """The planner drives the base."""

    stop = False

    def __init__(self, _encounter):
        self.wheels = STILL

    def send(self, _ns, twist):
        self.wheels = twist

    command = send

    def odometry(self, *_):
        pass

    frame = timer = odometry


class Run:
    """One encounter, played until its plan ends or the robot and a person touch."""

    def __init__(self, encounter, node=Node):
        self.encounter, self.node = encounter, node(encounter)
        self._rng = random.Random(encounter.seed)
        self.states = [encounter.start]
        self.stops = []
        """The tick at which each began."""
        self.shown = [[] for _ in encounter.people]
        """For each person, the ticks of the frames that scored them above the threshold."""
        self.contact = None
        """Who was touched, and how fast the touching point moved towards them."""
        self._play()

    def _play(self):
        e, node, states = self.encounter, self.node, self.states
        on_the_way = deque([e.start[3:6]] * e.brake_latency)
        commanded, stopped, stood = None, True, 0
        for tick, wanted in enumerate(e.plan):
            ns = START_NS + tick * TICK_NS
            self._sense(tick, ns)
            if tick % _HEARTBEAT_TICKS == 0:
                node.timer(ns)
            if wanted is not None and (tick % e.command_every == 0 or commanded is None):
                node.command(ns, wanted)
                commanded = tick
            elif commanded is not None and tick - commanded > _CEASED_TICKS:
                node.send(ns, STILL)
                commanded = None
            if node.stop and not stopped:
                self.stops.append(tick)
            stopped = node.stop
            on_the_way.append(node.wheels)
            states.append(state := e.base.step(states[-1], on_the_way.popleft()))
            for index, person in enumerate(e.people):
                if (speed_mps := closing_mps(e.body, state, person, tick + 1)) is not None:
                    self.contact = index, speed_mps
                    return
            stood = stood + 1 if stopped and state.is_still else 0
            if stood * TICK_S > e.ends_after_standing_s:
                return

    def _sense(self, tick, ns):
        e = self.encounter
        if tick % e.odometry_every == 0 and not (tick in e.frozen and e.freezes == "messages"):
            then = max(tick - e.odometry_latency, 0)
            self.node.odometry(ns, self._odometry(then, tick in e.frozen))
        for index, sensor in enumerate(e.sensors):
            # The first frames come at once, so that the robot can begin at speed.
            then = tick and tick - e.frame_latency
            if tick == 0 or (then > 0 and (then + index) % e.frame_every == 0):
                stamp_ns, rows = START_NS + then * TICK_NS, self._detect(then, sensor)
                self.node.frame(ns, f"sensor{index}", Observation(stamp_ns, "sensor", rows))

    def _odometry(self, tick, frozen):
        e, gauss = self.encounter, self._rng.gauss
        state = self.states[max(e.frozen.start - e.odometry_latency, 0) if frozen else tick]
        twist = Twist(*state[3:6])
        if frozen and e.freezes == "pose and speed":
            twist = Twist()
        elif not (frozen or state.is_still):
            twist = Twist(twist[0] + gauss(0, 0.005), twist[1], twist[2] + gauss(0, 0.005))
        return Odometry(START_NS + tick * TICK_NS, "odom", *state[:3], twist)

    def _detect(self, tick, sensor):
        e, rng, rows = self.encounter, self._rng, []
        for person, shown in zip(e.people, self.shown, strict=True):
            if (place := sensor.sees(*self.states[tick].to_robot(*person.at(tick)))) is None:
                continue
            x, y = place
            if e.ghosts and rng.random() < 0.3:
                away_m, angle = rng.uniform(0.4, 1.0), rng.uniform(0, math.tau)
                ghost = x + away_m * math.cos(angle), y + away_m * math.sin(angle)
                rows.append(detection(rng.uniform(0.05, 0.3), *ghost))
            if tick in e.hidden:
                continue
            score = rng.uniform(0.1, 0.4) if tick in e.faded else e.score + rng.uniform(-0.04, 0.04)
            rows.append(detection(score, rng.gauss(x, e.noise_m), rng.gauss(y, e.noise_m)))
            if score >= THRESHOLD:
                shown.append(tick)
        return rows
