"""The gate's node: it carries messages to and from the rules in ``core.gate``."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from threading import Event
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist, TwistStamped
from rclpy.duration import Duration
from rclpy.qos import QoSProfile, ReliabilityPolicy
from std_msgs.msg import Bool

from decision_node.core.decision import Cause
from decision_node.core.gate import ZERO, Gate, Limits, State, Velocity
from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.ros.loop import make_loop
from decision_node.ros.runtime import declare, refuse_unknown, ros_node

STOP, DECISION = "decision_node/stop", "decision_node/decision"
COMMANDS_IN, COMMANDS_OUT = "cmd_vel_in", "cmd_vel_out"
TYPES: dict[bool, Any] = {False: Twist, True: TwistStamped}
TICK_NS = 20 * NS_PER_MS
LAST_ZERO_WAIT = Duration(seconds=1)


def run_gate(arguments: Sequence[str]) -> None:
    with ros_node("gate", arguments) as (node, ending):
        stamped = declare(node, "stamped", False, "Use TwistStamped in place of Twist.")
        stamped_in = declare(node, "stamped_in", stamped, f"Overrides stamped for {COMMANDS_IN}.")
        stamped_out = declare(node, "stamped_out", stamped, f"Likewise for {COMMANDS_OUT}.")
        limits = _read_limits(node)
        refuse_unknown(node, arguments)
        GateNode(node, limits, stamped_in, stamped_out).run(ending)


def _read_limits(node: Any) -> Limits:
    def number(name: str, default: float, low: float, high: float, description: str) -> float:
        value: float = declare(node, name, default, description)
        if not low <= value <= high:
            raise InputError(f"parameter {name} is {value:g}; it must be from {low:g} to {high:g}")
        return value

    timeout_s = number("timeout_s", 0.2, 0.05, 5, "Stop after this long without a heartbeat.")
    hold_s = number(
        "shared_hold_s", max(1.2, timeout_s), timeout_s, 60, "How long one of several stops lasts."
    )
    ramp_s = number("ramp_s", 0.0, 0, 60, "Time from a release to full speed.")
    reverse_mps = number("reverse_mps", 0.0, 0, 1, "Reverse speed allowed in a hazard stop.")
    # Fast DDS announces every 3 s, and even on loopback a missed announcement costs that long.
    discovery_s = number("discovery_s", 3.0, 0, 60, "How long DDS may take to find a button.")
    return Limits(to_ns(timeout_s), to_ns(hold_s), to_ns(ramp_s), reverse_mps, to_ns(discovery_s))


class GateNode:
    def __init__(self, node: Any, limits: Limits, stamped_in: bool, stamped_out: bool) -> None:
        if node.resolve_topic_name(COMMANDS_IN) == node.resolve_topic_name(COMMANDS_OUT):
            raise InputError(f"{COMMANDS_IN} and {COMMANDS_OUT} are one topic; remap them apart")
        self._node, self._stamped_in, self._stamped_out = node, stamped_in, stamped_out
        self._frame_id = ""
        self._faults: set[str] = set()
        self._logged_state: State | None = None
        self._output = node.create_publisher(TYPES[stamped_out], COMMANDS_OUT, 10)
        # Best effort hears every kind of publisher, and is never sent an old message again.
        heartbeats = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
        newest = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)
        stops = node.create_subscription(Bool, STOP, self._on_heartbeat, heartbeats)
        self._stop_topic = stops.topic_name
        if limits.reverse_mps:
            node.create_subscription(DiagnosticArray, DECISION, self._on_decision, 1)
        node.create_subscription(TYPES[stamped_in], COMMANDS_IN, self._on_command, newest)
        self._gate = Gate(limits, time.monotonic_ns())

    def run(self, ending: Event) -> None:
        loop = make_loop(self._node)
        next_tick_ns = next_check_ns = 0
        try:
            while not ending.is_set():
                now_ns = time.monotonic_ns()
                if now_ns >= next_tick_ns:
                    next_tick_ns = now_ns + TICK_NS
                    self._send(self._gate.tick(now_ns))
                    self._log_state()
                if now_ns >= next_check_ns:
                    next_check_ns = now_ns + NS_PER_S
                    self._log_new_faults()
                loop.run_once(next_tick_ns - time.monotonic_ns())
        finally:
            self._send(ZERO)
            self._output.wait_for_all_acked(LAST_ZERO_WAIT)
            loop.close()

    def _on_heartbeat(self, message: Any) -> None:
        publishers = self._node.count_publishers(self._stop_topic)
        self._send(self._gate.heartbeat(time.monotonic_ns(), message.data, publishers))

    def _on_decision(self, message: Any) -> None:
        causes = [p.value for status in message.status for p in status.values if p.key == "causes"]
        # A node in shadow mode publishes decisions too, which do not explain someone else's stop.
        stoppers, deciders = (
            [_name(end) for end in self._node.get_publishers_info_by_topic(topic)]
            for topic in (STOP, DECISION)
        )
        only_hazard = causes == [Cause.HAZARD.word] and stoppers == deciders
        self._send(self._gate.decision(time.monotonic_ns(), only_hazard))

    def _on_command(self, message: Any) -> None:
        twist, stamp = message, None
        if self._stamped_in:
            twist, stamp = message.twist, message.header.stamp
            self._frame_id = message.header.frame_id
        linear, angular = twist.linear, twist.angular
        wanted = Velocity(linear.x, linear.y, linear.z, angular.x, angular.y, angular.z)
        allowed = self._gate.command(time.monotonic_ns(), wanted)
        # Motion keeps its stamp, so the base can still refuse an old command. Zero is never old.
        self._send(allowed, None if allowed == ZERO else stamp)

    def _send(self, velocity: Velocity | None, stamp: Any = None) -> None:
        if velocity is None:
            return
        message = twist = TYPES[self._stamped_out]()
        if self._stamped_out:
            twist = message.twist
            message.header.stamp = stamp or self._node.get_clock().now().to_msg()
            message.header.frame_id = self._frame_id
        linear, angular = twist.linear, twist.angular
        linear.x, linear.y, linear.z, angular.x, angular.y, angular.z = velocity
        self._output.publish(message)

    def _log_state(self) -> None:
        if (state := self._gate.state) is not self._logged_state:
            self._logged_state = state
            where = f" on {self._stop_topic}" if state is State.SILENT else ""
            self._node.get_logger().info(state.value + where)

    def _log_new_faults(self) -> None:
        faults = set(self._wiring_faults())
        for fault in faults - self._faults:
            self._node.get_logger().error(fault)
        self._faults = faults

    def _wiring_faults(self) -> Iterator[str]:
        """Mistakes about which ROS says nothing."""
        node = self._node
        publishers, readers = (
            node.get_publishers_info_by_topic,
            node.get_subscriptions_info_by_topic,
        )
        for find, verb, topic, wanted, fix in (
            (publishers, "publishes", STOP, "std_msgs/msg/Bool", "its stops go unheard"),
            (publishers, "publishes", COMMANDS_IN, *_type_and_fix("stamped_in", self._stamped_in)),
            (readers, "expects", COMMANDS_OUT, *_type_and_fix("stamped_out", self._stamped_out)),
        ):
            for end in find(topic):
                if end.topic_type != wanted:
                    found = f"{end.topic_type} on {node.resolve_topic_name(topic)}"
                    yield f"{_name(end)} {verb} {found}, but the gate uses {wanted}; {fix}"
        for end in publishers(COMMANDS_OUT):
            if _name(end) != node.get_fully_qualified_name():
                yield (
                    f"{_name(end)} publishes on {self._output.topic_name}, past the gate; "
                    f"remap it to {node.resolve_topic_name(COMMANDS_IN)}"
                )


def _type_and_fix(parameter: str, stamped: bool) -> tuple[str, str]:
    fix = f"change it, or set {parameter}:={str(not stamped).lower()}"
    return f"geometry_msgs/msg/{TYPES[stamped].__name__}", fix


def _name(endpoint: Any) -> str:
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"
