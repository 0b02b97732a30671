"""A policy's scene with a robot that stands or moves as a test says, at ten frames a second."""

from decision_node.core.inputs import Odometry, Twist
from decision_node.core.policy import STOPPING_PATH, Policy, Reading, Robot, Source, Tracking
from decision_node.scene.detections import Observation
from decision_node.scene.policy_scene import PolicyScene
from test.support.closed_loop import START_NS, Sensor, detection

BOX = ((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3))
FRAME_NS = 100_000_000
AHEAD = Twist(1.0)


def make_robot(**values):
    """At 1 m/s its path ends 1.7 m ahead of its middle, and is 0.7 m wide to each side."""
    shape = {} if "radius_m" in values else {"footprint": BOX}
    return Robot(**{"braking_mps2": 1.0, "reaction_s": 0.4, "margin_m": 0.15} | shape | values)


def tracked_source(topic="/front", zone=STOPPING_PATH, threshold=0.5, view_deg=90.0, **tracking):
    reading = Reading(topic, "vision_msgs/msg/Detection3DArray", zone=zone)
    view_deg = view_deg if zone.stopping_path else None
    return Source(reading, threshold, tracking=Tracking(**tracking), view_deg=view_deg)


def path_policy(robot=None, **sources):
    return Policy(sources or {"front": tracked_source()}, robot=robot or make_robot(slow=False))


class Script:
    """Detections are given as (score, x, y) in the robot's frame."""

    def __init__(self, policy=None):
        self.scene, self.ns = PolicyScene(policy or path_policy()), START_NS
        self.pose, self.twist, self.wanted = (0.0, 0.0, 0.0), Twist(), AHEAD

    def swap(self, policy):
        self.scene = self.scene.swapped(policy)

    def mount(self, source, yaw):
        self.scene.learn(self.ns, Sensor(yaw=yaw).facts(source)[1])

    def advance(self, by_ns=FRAME_NS):
        self.ns += by_ns
        self.scene.learn(self.ns, Odometry(self.ns, "odom", *self.pose, self.twist))
        return self.scene.drive(self.ns, self.ns, self.wanted)

    def see(self, *detections, source="front", age_ns=0):
        if self.scene.policy.sources[source].follows_robot:
            self.scene.learn(self.ns, Sensor().facts(source)[0])
        rows = [detection(*each) for each in detections]
        return self.scene.see(self.ns, source, Observation(self.ns - age_ns, "base_link", rows))

    def show(self, seconds, *detections, source="front"):
        """The sight of the last frame."""
        for _ in range(round(seconds * 10)):
            self.advance()
            sight = self.see(*detections, source=source)
        return sight

    def seconds_until_clear(self, *detections, source="front", limit_s=60):
        for frame in range(limit_s * 10):
            if self.show(0.1, *detections, source=source).score < 0.5:
                return frame / 10
        return limit_s
