"""A robot of real processes that moves: planner, node, gate, and a base with odometry."""

import dataclasses
import time

from geometry_msgs.msg import Twist, TwistStamped
from nav_msgs.msg import Odometry
from vision_msgs.msg import Detection3DArray

from decision_node.core import policy
from test.support import messages
from test.support.robot import POLICY, SOURCE, Robot

BODY = policy.Robot(
    braking_mps2=2.0,
    reaction_s=0.7,
    margin_m=0.15,
    footprint=((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3)),
)
READING = policy.Reading(
    "detections", "vision_msgs/msg/Detection3DArray", ("person",), policy.STOPPING_PATH
)
FRONT = dataclasses.replace(
    SOURCE,
    reading=READING,
    view_deg=87,
    tracking=policy.Tracking(memory_s=0.5, blind_memory_s=0.5),
    mount=policy.Mount((0.0, 0.0, 0.5)),
)
FOLLOWING = dataclasses.replace(POLICY, sources={"front": FRONT}, robot=BODY)
REMAP = ["/clock:=clock", "/diagnostics:=diagnostics", "/tf:=tf", "/tf_static:=tf_static"]


def objects(stamp_ns, places, frame_id="camera", score=0.82):
    """A Detection3DArray of people."""
    found = [
        {
            "results": [{"hypothesis": {"class_id": "person", "score": score}}],
            "bbox": {"center": {"position": dict(zip("xyz", place, strict=True))}},
        }
        for place in places
    ]
    values = {"header": messages.header(stamp_ns, frame_id), "detections": found}
    return messages.serialise(READING.type, values)


def transforms(stamp_ns, parent, child, xyz, xyzw=(0, 0, 0, 1)):
    moved = {
        "translation": dict(zip("xyz", xyz, strict=True)),
        "rotation": dict(zip("xyzw", xyzw, strict=True)),
    }
    link = {
        "header": messages.header(stamp_ns, parent),
        "child_frame_id": child,
        "transform": moved,
    }
    return messages.serialise("tf2_msgs/msg/TFMessage", {"transforms": [link]})


class MobileRobot(Robot):
    """It drives along x at whatever reaches ``cmd_vel_out``, among ``people`` at (x, y).

    ``wanted_mps`` is the planner's command, or None for silence. ``odometry`` makes the next
    odometry message, or None for none.
    """

    def __init__(self, ros, policy=FOLLOWING, stamped=False, **parameters):
        parameters = {"message_type": Detection3DArray, "remap": REMAP, **parameters}
        super().__init__(ros, policy, **parameters)
        self.x_m, self.speed_mps, self.wanted_mps, self.people = 0.0, 0.0, 1.0, []
        self.frame = lambda: objects(self.now_ns(), [(x - self.x_m, y, 0) for x, y in self.people])
        self.odometry, self.speeds = self.true_odometry, []
        self._kind, self._moved_ns = TwistStamped if stamped else Twist, self.now_ns()
        ros.start(
            "gate",
            remap=["cmd_vel_in:=decision_node/cmd_vel"],
            stamped=stamped,
            timeout_s=0.5,
            shared_hold_s=0.5,
            discovery_s=0,
        )
        ros.node.create_subscription(self._kind, "cmd_vel_out", self._obey, 1000)
        self.commands, self._odometry = (
            ros.publisher(self._kind, "cmd_vel_in"),
            ros.publisher(Odometry, "odom"),
        )
        ros.every(0.02, self._move)
        ros.every(0.04, self._plan)

    def true_odometry(self, off_m=0.0):
        values = {
            "header": messages.header(self.now_ns(), "odom"),
            "child_frame_id": "base_link",
            "pose": {"pose": {"position": {"x": self.x_m + off_m}, "orientation": {"w": 1}}},
            "twist": {"twist": {"linear": {"x": self.speed_mps}}},
        }
        return messages.serialise("nav_msgs/msg/Odometry", values)

    def halts(self, commands=20):
        return super().halts(commands)

    def swap(self, policy):
        path = self.write(policy, f"swapped_{time.monotonic_ns()}")
        return self.ros.set_parameter("decision_node", "policy", path)

    def _obey(self, message):
        self.speed_mps = getattr(message, "twist", message).linear.x
        self.speeds.append(self.speed_mps)

    def _move(self):
        now_ns = self.now_ns()
        self.x_m += self.speed_mps * (now_ns - self._moved_ns) / 1e9
        self._moved_ns = now_ns
        if data := self.odometry():
            self._odometry.publish(data)

    def _plan(self):
        if self.wanted_mps is not None:
            message = self._kind()
            getattr(message, "twist", message).linear.x = self.wanted_mps
            self.commands.publish(message)
