"""The gate's node: it carries messages to and from the rules in ``core.gate``."""

from __future__ import annotations

import time
from collections.abc import Iterator, Sequence
from functools import partial
from threading import Event
from typing import Any, NamedTuple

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
from decision_node.ros.runtime import declare, node_of, refuse_unknown, ros_node

STOP, DECISION = "decision_node/stop", "decision_node/decision"
COMMANDS_IN, COMMANDS_OUT = "cmd_vel_in", "cmd_vel_out"
TYPES: dict[bool, Any] = {False: Twist, True: TwistStamped}
TICK_NS = 20 * NS_PER_MS
LAST_ZERO_WAIT = Duration(seconds=1)
# Best effort hears every kind of publisher, and is never sent an old message again.
HEARTBEATS = QoSProfile(depth=100, reliability=ReliabilityPolicy.BEST_EFFORT)
NEWEST = QoSProfile(depth=1, reliability=ReliabilityPolicy.BEST_EFFORT)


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


class _Decider(NamedTuple):
    """The node whose stops the gate obeys, as its last decision described it."""

    name: str
    stopping_path: bool | None
    """None for a release that does not say."""
    command_topic: str
    """Where it takes the commands that it checks; empty if it checks none."""

    @property
    def checked_topic(self) -> str:
        return f"{self.name}/cmd_vel"


class GateNode:
    def __init__(self, node: Any, limits: Limits, stamped_in: bool, stamped_out: bool) -> None:
        if node.resolve_topic_name(COMMANDS_IN) == node.resolve_topic_name(COMMANDS_OUT):
            raise InputError(f"{COMMANDS_IN} and {COMMANDS_OUT} are one topic; remap them apart")
        self._node, self._stamped_in, self._stamped_out = node, stamped_in, stamped_out
        self._frame_id = ""
        self._reverses = limits.reverse_mps > 0
        self._decider: _Decider | None = None
        self._is_looped = False
        self._faults: set[str] = set()
        self._warnings: set[str] = set()
        self._logged_state: State | None = None
        self._output = node.create_publisher(TYPES[stamped_out], COMMANDS_OUT, 10)
        stops = node.create_subscription(Bool, STOP, self._on_heartbeat, HEARTBEATS)
        self._stop_topic: str = stops.topic_name
        node.create_subscription(DiagnosticArray, self._decision_topic(), self._on_decision, 1)
        self._subscribed: set[str] = set()
        self._take_commands_from(COMMANDS_IN)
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

    def _decision_topic(self) -> str:
        """Where only the stop topic is remapped, the decisions are beside it."""
        node = self._node
        is_remapped = node.resolve_topic_name(DECISION) != node.resolve_topic_name(
            DECISION, only_expand=True
        )
        if is_remapped or not self._stop_topic.endswith("/stop"):
            return DECISION
        return self._stop_topic.removesuffix("stop") + "decision"

    def _on_decision(self, message: Any) -> None:
        pairs = [(pair.key, pair.value) for status in message.status for pair in status.values]
        values, causes = dict(pairs), [value for key, value in pairs if key == "causes"]
        said = values.get("stopping_path")
        stopping_path = None if said is None else said.lower() != "false"
        # A node in shadow mode may publish decisions too, which do not explain someone else's stop.
        stoppers, deciders = self._publishers(STOP), self._publishers(DECISION)
        only_hazard = causes == [Cause.HAZARD.word] and stoppers == deciders
        self._send(self._gate.decision(time.monotonic_ns(), only_hazard, bool(stopping_path)))
        if message.status and (name := message.status[0].name) in stoppers:
            self._follow(_Decider(name, stopping_path, values.get("command_topic", "")))

    def _follow(self, decider: _Decider) -> None:
        """Take the node's commands in place of the planner's, if it checks those.

        The planner's reach the gate before the stop that they cause, so each retry would move
        the robot a little.
        """
        node, planner = self._node, self._node.resolve_topic_name(COMMANDS_IN)
        self._decider, wanted = decider, self._input
        if decider.command_topic == planner:
            wanted = decider.checked_topic
        elif not (decider.command_topic or self._publishers(self._input)):
            wanted = COMMANDS_IN
        if wanted != self._input:
            self._send(ZERO)  # The base must not keep its last command until the next one comes.
            self._take_commands_from(wanted)
            why = f"checks {planner}" if decider.command_topic else "no longer checks them"
            node.get_logger().info(
                f"taking commands from {node.resolve_topic_name(wanted)}: {decider.name} {why}"
            )
        was_looped = self._is_looped
        self._is_looped = decider.command_topic == self._output.topic_name and self._is_fed(decider)
        if self._is_looped and not was_looped:
            self._send(ZERO)

    def _take_commands_from(self, topic: str) -> None:
        self._input = topic
        if topic not in self._subscribed:
            self._subscribed.add(topic)
            hear = partial(self._on_command, topic)
            self._node.create_subscription(TYPES[self._stamped_in], topic, hear, NEWEST)

    def _on_command(self, topic: str, message: Any) -> None:
        if topic != self._input or self._is_looped:
            return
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
        warnings = {*self._reversing_warnings(), *self._bypass_warnings()}
        for warning in warnings - self._warnings:
            self._node.get_logger().warning(warning)
        self._faults, self._warnings = faults, warnings

    def _reversing_warnings(self) -> Iterator[str]:
        if not (self._reverses and (decider := self._decider)):
            return
        if decider.stopping_path:
            yield (
                f"reverse_mps has no effect: {decider.name} has a stopping path, which itself "
                "lets the robot back away where that is clear"
            )
        elif decider.command_topic and self._is_fed(decider):
            yield f"reverse_mps has no effect: {decider.name} passes no command during a stop"
        else:
            zones = "does not describe its" if decider.stopping_path is None else "has fixed"
            yield (
                f"reverse_mps may back the robot into someone: {decider.name} {zones} zones, so "
                "the gate cannot know whether a hazard is behind; use zone: stopping_path, or "
                "set reverse_mps to 0 if any zone covers the rear"
            )

    def _bypass_warnings(self) -> Iterator[str]:
        """Not before the gate has had the time to discover everyone."""
        node, decider = self._node, self._decider
        if not (decider and decider.command_topic):
            return
        if self._gate.state in (State.SILENT, State.LISTENING):
            return
        if not (self._is_fed(decider) or node.count_subscribers(decider.checked_topic)):
            yield (
                f"nothing reads {decider.checked_topic}, so the robot is not slowed and creeps at "
                f"each retry; remap {COMMANDS_IN} to it"
            )
        if not node.count_subscribers(self._output.topic_name):
            yield (
                f"nothing reads {self._output.topic_name}, so the gate brakes nothing; if the base "
                f"still reads {decider.command_topic}, remap it"
            )

    def _wiring_faults(self) -> Iterator[str]:
        """Mistakes about which ROS says nothing."""
        node = self._node
        publishers, readers = (
            node.get_publishers_info_by_topic,
            node.get_subscriptions_info_by_topic,
        )
        for find, verb, topic, wanted, fix in (
            (publishers, "publishes", STOP, "std_msgs/msg/Bool", "its stops go unheard"),
            (publishers, "publishes", self._input, *_type_and_fix("stamped_in", self._stamped_in)),
            (readers, "expects", COMMANDS_OUT, *_type_and_fix("stamped_out", self._stamped_out)),
        ):
            for end in find(topic):
                if end.topic_type != wanted:
                    found = f"{end.topic_type} on {node.resolve_topic_name(topic)}"
                    yield f"{node_of(end)} {verb} {found}, but the gate uses {wanted}; {fix}"
        for end in publishers(COMMANDS_OUT):
            if node_of(end) != node.get_fully_qualified_name():
                yield (
                    f"{node_of(end)} publishes on {self._output.topic_name}, past the gate; "
                    f"remap it to {self._planner_topic()}"
                )
        if self._is_looped and self._decider:
            yield (
                f"{self._decider.name} takes its commands from {self._output.topic_name}, the "
                "gate's own output, so they would go round for ever and none passes; give the "
                "planner and the base a topic each"
            )

    def _planner_topic(self) -> str:
        checked = self._decider.command_topic if self._decider and not self._is_looped else ""
        return checked or str(self._node.resolve_topic_name(COMMANDS_IN))

    def _is_fed(self, decider: _Decider) -> bool:
        """Whether the gate's commands are the ones that this node has checked."""
        is_named = self._node.resolve_topic_name(self._input) == decider.checked_topic
        return is_named or decider.name in self._publishers(self._input)

    def _publishers(self, topic: str) -> list[str]:
        return [node_of(end) for end in self._node.get_publishers_info_by_topic(topic)]


def _type_and_fix(parameter: str, stamped: bool) -> tuple[str, str]:
    fix = f"change it, or set {parameter}:={str(not stamped).lower()}"
    return f"geometry_msgs/msg/{TYPES[stamped].__name__}", fix
