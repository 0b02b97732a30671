"""A robot's worth of real processes: the node, the gate, and a detector that a test scripts.

Run as a module, it is a detector in a process of its own that sees nothing.
"""

import dataclasses
import sys
import time

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist
from rosgraph_msgs.msg import Clock
from std_msgs.msg import Bool
from vision_msgs.msg import Detection2DArray

from decision_node.core.policy import Policy, Reading, Source
from decision_node.policy_file import save_policy
from test.support import messages
from test.support.ros import status_values

PERIOD_S = 1 / 30
SOURCE = Source(Reading("detections", "vision_msgs/msg/Detection2DArray", ("person",)), 0.5, 0.6)
# Wide margins, so that a busy test machine does not look like a failing robot.
POLICY = Policy({"front": SOURCE}, latency_budget_ms=400, hold_s=0.1)


class Robot:
    """It always asks to drive. ``frame`` makes the detector's next message, or None for none."""

    def __init__(self, ros, policy=POLICY, gate=False, message_type=Detection2DArray, **parameters):
        self.ros = ros
        self.rollout_dir = ros.folder / "rollouts"
        self.parameters = {
            "policy": self.write(policy, "policy"),
            "rollout_dir": self.rollout_dir,
            "remap": ["/clock:=clock", "/diagnostics:=diagnostics"],
            **parameters,
        }
        self.node = ros.start("run", **self.parameters)
        self.stops = ros.listen(Bool, "decision_node/stop", lambda message: message.data)
        self.decisions = ros.listen(DiagnosticArray, "decision_node/decision", status_values)
        self._diagnostics = ros.listen(DiagnosticArray, "diagnostics")

        self.sim_ns, self.sim_step_ns = 1000 * 10**9, round(PERIOD_S * 1e9)
        self._clock = ros.publisher(Clock, "clock") if parameters.get("use_sim_time") else None
        self.detector = ros.publisher(message_type, "detections", 1000)
        self.see(0.1)
        ros.every(PERIOD_S, self._publish)
        if gate:
            ros.start("gate", timeout_s=0.5, shared_hold_s=0.5, discovery_s=0)
            self.speeds = ros.listen(Twist, "cmd_vel_out", lambda twist: twist.linear.x)
            commands, forward = ros.publisher(Twist, "cmd_vel_in"), Twist()
            forward.linear.x = 1.0
            ros.every(0.02, lambda: commands.publish(forward))

    def write(self, policy, name):
        path = self.ros.folder / f"{name}.yaml"
        save_policy(policy, path)
        return str(path)

    def now_ns(self):
        return self.sim_ns if self._clock else time.time_ns()

    def see(self, *scores, age_s=0.0):
        self.frame = lambda: messages.detections(self.now_ns() - age_s * 1e9, scores)

    def go_silent(self):
        self.frame = lambda: None

    def restart(self, **changes):
        self.node = self.ros.start("run", **self.parameters | changes)

    def decides(self, reason, words=""):
        """Wait for a new decision with this reason ("" to continue), and return it."""
        start = len(self.decisions)

        def found():
            new = self.decisions[start:]
            return next((d for d in new if d["reason"] == reason and words in d["message"]), None)

        return self.ros.until(found, f"the reason {reason!r} with {words!r}")

    def diagnoses(self, part, words=""):
        """Wait for a new status of this part that holds these words, and return its values."""
        start = len(self._diagnostics)

        def found():
            for array in self._diagnostics[start:]:
                for status in array.status:
                    if status.name.endswith(f": {part}") and words in status.message:
                        return status_values(DiagnosticArray(status=[status]))
            return None

        return self.ros.until(found, f"{part} to say {words!r}")

    def drives(self):
        start = len(self.speeds)
        self.ros.until(lambda: self.speeds[start:][-5:] == [1.0] * 5, "the robot to drive")

    def halts(self, commands=60):
        """Wait until the robot stands, then check that it stays so. Returns where that began."""
        start = len(self.speeds)
        self.ros.until(lambda: self.speeds[start:][-10:] == [0.0] * 10, "the robot to halt")
        halted = len(self.speeds)
        assert set(self.ros.more(self.speeds, commands)) == {0.0}
        return halted

    def rollouts(self):
        return sorted(path for path in self.rollout_dir.glob("*") if path.is_dir())

    def _publish(self):
        if data := self.frame():
            self.detector.publish(data)
        if self._clock:
            self.sim_ns += self.sim_step_ns
            self._clock.publish(messages.clock(self.sim_ns))


def with_source(**changes):
    return POLICY.with_source("front", **changes)


def with_reading(**changes):
    return with_source(reading=dataclasses.replace(SOURCE.reading, **changes))


if __name__ == "__main__":
    import rclpy

    rclpy.init()
    node = rclpy.create_node("detector", namespace=sys.argv[1])
    publisher = node.create_publisher(Detection2DArray, "detections", 10)
    node.create_timer(PERIOD_S, lambda: publisher.publish(messages.detections(time.time_ns())))
    rclpy.spin(node)
