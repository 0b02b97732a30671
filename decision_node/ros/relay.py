"""The planner's commands, on their way from the policy's ``command_topic`` to ``~/cmd_vel``."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from decision_node.core.gate import ZERO, Velocity
from decision_node.core.inputs import Drive, Twist
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.messages.context import STAMPED_TWIST_TYPE, TWIST_TYPE, compile_command
from decision_node.messages.walk import InvalidMessage, compile_fields
from decision_node.ros.outputs import FLUSH_TIMEOUT
from decision_node.ros.subscriptions import Keep, Listener, installed_layout, message_class, resolve
from decision_node.scene.motion import COMMAND_TIMEOUT_S

OUTPUT = "~/cmd_vel"


@dataclass(frozen=True)
class CommandListener(Listener):
    """For the topic whose messages are the planner's commands."""


class Relay:
    """The output has the type that the planner is found to publish.

    It goes on after a swap to a policy with no ``robot``, and after a restart that resumes one,
    because the robot is wired through it.
    """

    def __init__(self, node: Any, shadow: bool, launched: Policy) -> None:
        self._node, self._shadow = node, shadow
        self.topic = launched.robot.command_topic if launched.robot else None
        self._type: str | None = None
        self._offered: set[str] = set()
        self._publisher: Any = None
        self._heard, self._stamp_ns, self._frame_id = ZERO, 0, ""
        self._moving_since_ns: int | None = None
        """When the last command passed, unless it was zero."""

    @property
    def relayed_topic(self) -> str:
        """The full name of the topic whose commands it passes on, if there is one."""
        return resolve(self._node, self.topic) if self.topic and not self._shadow else ""

    def check(self, policy: Policy, others: list[Listener]) -> None:
        if policy.robot:
            name = resolve(self._node, policy.robot.command_topic)
            taken = [OUTPUT, *(each.topic for each in others if not each.only_recorded)]
            if name in (resolve(self._node, topic) for topic in taken):
                raise InputError(
                    f"robot.command_topic: the node has another use for {name}; name the "
                    "planner's output"
                )

    def adopt(self, policy: Policy) -> bool:
        """True if its listeners have changed."""
        earlier, self.topic = self.topic, policy.robot.command_topic if policy.robot else self.topic
        return self.follow_publishers() or self.topic != earlier

    def follow_publishers(self) -> bool:
        """True if its listeners have changed."""
        if self.topic is None:
            return False
        self._offered = {e.topic_type for e in self._node.get_publishers_info_by_topic(self.topic)}
        usable = sorted(self._offered & {TWIST_TYPE, STAMPED_TWIST_TYPE})
        if not usable or self._type in usable:
            return False
        self.halt(self._stamp_ns)
        self._type, layout = usable[0], installed_layout(usable[0])
        self._read = compile_command(layout)
        header = ["header.stamp", "header.frame_id"] if layout.field("header") else []
        self._read_header = compile_fields(layout, header) if header else lambda _: (0, "")
        if self._publisher:
            self._node.destroy_publisher(self._publisher)
        if not self._shadow:
            self._publisher = self._node.create_publisher(message_class(self._type), OUTPUT, 10)
        return True

    def listeners(self) -> list[Listener]:
        if not (self.topic and self._type):
            return []
        return [CommandListener(self.topic, self._type, Keep.ALL, fresh_only=True)]

    def hear(self, data: bytes) -> Twist:
        self._heard = self._read(data)
        with suppress(InvalidMessage):
            self._stamp_ns, self._frame_id = self._read_header(data)
        return Twist(self._heard.x, self._heard.y, self._heard.yaw)

    def pass_on(self, drive: Drive, share: float) -> None:
        """One factor for every axis keeps the robot on the curve that was planned."""
        heard = self._heard
        if share and heard != ZERO and drive.wanted == (heard.x, heard.y, heard.yaw):
            self._moving_since_ns = drive.ros_ns
            # Motion keeps its stamp, so the base can still refuse an old command.
            self._send(Velocity(*(part * share for part in heard)), self._stamp_ns)
        else:
            self._moving_since_ns = None
            self._send(ZERO, drive.ros_ns)

    def follow(self, ros_ns: int, stop: bool) -> None:
        """Some bases keep their last command for ever, and the scene takes it to have ended."""
        since_ns = self._moving_since_ns
        if since_ns is not None and (stop or ros_ns - since_ns > to_ns(COMMAND_TIMEOUT_S)):
            self.halt(ros_ns)

    def halt(self, ros_ns: int) -> None:
        if self._moving_since_ns is not None:
            self._moving_since_ns = None
            self._send(ZERO, ros_ns)

    def flush(self) -> None:
        if self._publisher:
            self._publisher.wait_for_all_acked(FLUSH_TIMEOUT)

    def warnings(self) -> Iterator[str]:
        if self.topic is None:
            return
        name = resolve(self._node, self.topic)
        if not self._offered:
            yield f"nothing publishes {name}, so only the robot's present velocity is checked"
        for other in sorted(self._offered - {self._type or ""}):
            yield f"{name} also carries {other}, which is not passed on"
        if self._publisher and not self._publisher.get_subscription_count():
            yield (
                f"nothing takes commands from {self._publisher.topic_name}, so the robot is not "
                "slowed, and creeps on at each of the planner's retries; feed the gate from it"
            )

    def _send(self, velocity: Velocity, stamp_ns: int) -> None:
        if self._publisher:
            stamped = self._type == STAMPED_TWIST_TYPE
            self._publisher.publish(twist_message(velocity, stamped, stamp_ns, self._frame_id))


def twist_message(velocity: Velocity, stamped: bool, stamp_ns: int, frame_id: str) -> Any:
    message = twist = message_class(STAMPED_TWIST_TYPE if stamped else TWIST_TYPE)()
    if stamped:
        twist, header = message.twist, message.header
        header.stamp.sec, header.stamp.nanosec = divmod(stamp_ns, NS_PER_S)
        header.frame_id = frame_id
    linear, angular = twist.linear, twist.angular
    linear.x, linear.y, linear.z, angular.x, angular.y, angular.z = velocity
    return message
