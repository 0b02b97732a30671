"""A robot that drives down a lane, as rollouts and as plain bags, without ROS."""

from dataclasses import dataclass, replace

from decision_node.core.inputs import Context, Frame, Twist
from decision_node.core.output import OutputStage
from decision_node.core.policy import STOPPING_PATH, Policy, Reading, Robot, Source, Tracking
from decision_node.messages import context
from decision_node.messages.reader import compile_reader
from decision_node.scene.locator import Locator, Places
from test.support import messages
from test.support.bags import BOOL
from test.support.rollouts import START_NS, ScriptedRollout

OBJECTS = "vision_msgs/msg/Detection3DArray"
SPEED_MPS, CAMERA_M = 1.2, (0.3, 0.0, 1.0)
STEP_S = 0.025
BODY = Robot(braking_mps2=1.5, reaction_s=0.4, margin_m=0.15, radius_m=0.35)
FRONT = Source(
    Reading("detections", OBJECTS, ("person",), STOPPING_PATH),
    threshold=0.3,
    tracking=Tracking(memory_s=0.3, blind_memory_s=0.3),
    view_deg=87,
)
POLICY = Policy({"front": FRONT}, robot=BODY)


@dataclass(frozen=True)
class Visit:
    """Somebody who appears so far from the robot's centre, stands there and is gone."""

    start_s: float
    lasts_s: float
    ahead_m: float
    score: float
    real: bool = True
    aside_m: float = 0.0


PERSON, GHOST = Visit(2, 2, 1.5, 0.8), Visit(8, 0.5, 1.2, 0.4, real=False)
SLOWING_GHOST = Visit(12, 0.5, 3.2, 0.4, real=False)
BYSTANDER = Visit(0.5, 1.0, 2.5, 0.9, real=False, aside_m=1.5)
VISITS, TRIP_S = (BYSTANDER, PERSON, GHOST, SLOWING_GHOST), 14


class Lane:
    """Yields each message as (time, topic, type, values). Whoever listens sets ``obeys_mps``."""

    def __init__(self, visits=VISITS, duration_s=TRIP_S, wanted=lambda _: SPEED_MPS):
        self.visits, self.duration_s, self.wanted = visits, duration_s, wanted
        self.obeys_mps = self.x_m = self.speed_mps = 0.0

    def __iter__(self):
        places = {}
        yield 0, "/tf_static", context.TRANSFORMS_TYPE, mount(START_NS)
        for step in range(round(self.duration_s / STEP_S)):
            time_s, most = step * STEP_S, BODY.braking_mps2 * STEP_S
            ros_ns = START_NS + round(time_s * 1e9)
            self.speed_mps += min(max(self.obeys_mps - self.speed_mps, -most), most)
            self.x_m += self.speed_mps * STEP_S
            here = [v for v in self.visits if v.start_s <= time_s < v.start_s + v.lasts_s]
            for visit in here:
                places.setdefault(visit, self.x_m + visit.ahead_m)
            if step % 2 == 0:
                yield time_s, "/odom", context.ODOMETRY_TYPE, self._odometry(ros_ns)
            elif step % 4 == 1:
                yield time_s, "/hazard", BOOL, {"data": any(visit.real for visit in here)}
                seen = [(v.score, places[v] - self.x_m - CAMERA_M[0], v.aside_m) for v in here]
                yield time_s, "/detections", OBJECTS, people(ros_ns, seen)
            elif (speed_mps := self.wanted(time_s)) is not None:
                yield time_s, "/cmd_vel_in", context.TWIST_TYPE, {"linear": {"x": speed_mps}}

    def _odometry(self, ros_ns):
        return odometry(ros_ns, self.x_m, self.speed_mps)


def odometry(stamp_ns, x_m, speed_mps):
    return {
        "header": messages.header(stamp_ns, "odom"),
        "child_frame_id": "base_link",
        "pose": {"pose": {"position": {"x": x_m}, "orientation": {"w": 1}}},
        "twist": {"twist": {"linear": {"x": speed_mps}}},
    }


def mount(stamp_ns, parent="base_link", child="camera", xyz_m=CAMERA_M):
    moved = {"translation": dict(zip("xyz", xyz_m, strict=True)), "rotation": {"w": 1}}
    header = messages.header(stamp_ns, parent)
    return {"transforms": [{"header": header, "child_frame_id": child, "transform": moved}]}


def people(stamp_ns, seen):
    """Each is a score, and how far ahead of the camera and to its left."""
    found = [
        {
            "results": [{"hypothesis": {"class_id": "person", "score": score}}],
            "bbox": {"center": {"position": {"x": x_m, "y": y_m}}},
        }
        for score, x_m, y_m in seen
    ]
    return {"header": messages.header(stamp_ns), "detections": found}


def plain_trip(lane=None):
    """Records of (topic, type, log time, values), from a robot that nothing stops."""
    lane, records = lane or Lane(), []
    for time_s, topic, kind, values in lane:
        if topic == "/cmd_vel_in":
            lane.obeys_mps = values["linear"]["x"]
        records.append((topic, kind, START_NS + round(time_s * 1e9), values))
    return records


def serialised(records):
    return [(*head, messages.serialise(head[1], values)) for *head, values in records]


def record_trip(folder, policy=POLICY, lane=None, rotate_s=(), swaps=None, alter=None, **stage):
    """Drive under a policy with the node's calls, and return the rollouts' folders.

    ``swaps`` has a policy for each of some times. ``alter`` maps each entry to the one written.
    """
    lane, node = lane or Lane(), _Node(folder, policy, OutputStage(**stage), alter)
    rotations, swaps = list(rotate_s), dict(swaps or {})
    for time_s, topic, kind, values in lane:
        if rotations and time_s >= rotations[0]:
            rotations.pop(0)
            node.rotate(time_s)
        for due_s in [each for each in swaps if each <= time_s]:
            node.rollout.swap(time_s - node.since_s, swaps.pop(due_s))
        entry = node.hear(time_s, topic, kind, messages.serialise(kind, values))
        if topic == "/cmd_vel_in":
            lane.obeys_mps = entry.input.wanted.x_mps * entry.passed
        elif entry and entry.output.stop and not entry.output.shadow:
            lane.obeys_mps = 0.0
    node.rollout.writer.close()
    return node.folders


class _Node:
    def __init__(self, folder, policy, stage, alter):
        self.rollout = ScriptedRollout(folder, policy, stage)
        self.folders, self.since_s = [self.rollout.folder], 0.0
        self._locator, self._latched, self._alter = Locator(), {}, alter
        self._observe = compile_reader(FRONT.reading, messages.layout_of(OBJECTS)).observe
        compilers = {
            context.ODOMETRY_TYPE: context.compile_odometry,
            context.TRANSFORMS_TYPE: context.compile_transforms,
            context.TWIST_TYPE: context.compile_command,
        }
        self._read = {kind: make(messages.layout_of(kind)) for kind, make in compilers.items()}

    def rotate(self, time_s):
        last = self.rollout
        last.writer.close()
        carried = {"machine": last.machine, "scene": last.scene, "first_number": last.number}
        start_ns = START_NS + round(time_s * 1e9)
        self.rollout = ScriptedRollout(last.folder.parent, None, last.stage, start_ns, **carried)
        self.since_s = time_s
        self.folders.append(self.rollout.folder)
        for message in self._latched.values():
            self.rollout.message(0, *message)

    def hear(self, time_s, topic, kind, data):
        rollout, scene = self.rollout, self.rollout.scene
        rollout.message(time_s - self.since_s, topic, kind, data)
        now = (rollout.ns(time_s - self.since_s),) * 2
        if kind in (BOOL, context.TRANSFORMS_TYPE):
            self._latched[topic] = topic, kind, data
        if kind == context.TRANSFORMS_TYPE:
            for link in self._read[kind](data):
                self._locator.tree.add(link, static=True)
        elif kind == context.ODOMETRY_TYPE and scene.path:
            return self._learn(now, self._locator.odometry(self._read[kind](data), BODY.frame))
        elif kind == context.TWIST_TYPE:
            drive = scene.drive(*now, Twist(self._read[kind](data).x))
            return rollout.take(drive, alter=self._alter)
        elif kind == OBJECTS:
            return rollout.take(self._frame(now, self._observe(data)), topic, alter=self._alter)
        return None

    def _frame(self, now, seen):
        scene = self.rollout.scene
        frame, source = Frame(*now, "front", seen.stamp_ns, 0.0), scene.policy.sources["front"]
        if not source.has_state:
            zone = compile_reader(source.reading, messages.layout_of(OBJECTS)).scene
            return frame._replace(score=zone.score(seen.rows))
        if scene.path:
            for fact in self._locator.facts(scene.path, "front", Places.POSITIONS, now[0], seen):
                self._learn(now, fact)
        sight = scene.see(now[0], "front", seen)
        return sight.marking(frame._replace(score=sight.score))

    def _learn(self, now, fact):
        self.rollout.scene.learn(now[0], fact)
        return self.rollout.take(Context(*now, fact), alter=self._alter)


def with_zone(zone, **changes):
    """The policy with a fixed zone, and no robot."""
    source = replace(FRONT, reading=replace(FRONT.reading, zone=zone), view_deg=None, **changes)
    return Policy({"front": source})
