"""``~/decision``, which says in words why the robot is stopped."""

from __future__ import annotations

from collections import deque
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray

from decision_node.core.decision import SIGHTINGS, Cause
from decision_node.core.inputs import Frame
from decision_node.core.machine import Machine
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.health.status import age_ns
from decision_node.messages.sharing import SHARED
from decision_node.rollouts.journal import Entry
from decision_node.ros.connections import Connections
from decision_node.ros.diagnostics import ERROR, OK, WARN, Part, as_message
from decision_node.ros.feeds import Feed
from decision_node.ros.settings import Settings
from decision_node.scene.sight import Sight

_PLAIN = {
    Cause.SHUTDOWN: "the node is exiting",
    Cause.FAULT: "an unexpected error; see the node's log",
    Cause.CLOCK: "time jumped back or stood still",
    Cause.INVALID: "a message could not be read",
    Cause.OVERLOAD: "frames were lost, or came faster than they could be read",
    Cause.STARTUP: "waiting for a clear scene",
    Cause.STALE: "frames are back; waiting out the hold",
    Cause.HAZARD: "the trigger was met",
    Cause.ESCALATION: "the second opinion is pending, unsure, late or failed",
}


class Explainer:
    def __init__(
        self, node: Any, settings: Settings, machine: Machine, connections: Connections
    ) -> None:
        self._name, self._robot_id = node.get_fully_qualified_name(), settings.robot_id
        self._machine, self._connections = machine, connections
        self._sim_time: bool = node.get_parameter("use_sim_time").value
        self._publisher = (
            None if settings.shadow else node.create_publisher(DiagnosticArray, "~/decision", 10)
        )
        self._frame: Frame | None = None
        self._changes: deque[tuple[Entry, Frame | None]] = deque()

    def follow(self, entry: Entry, changed: bool) -> None:
        if isinstance(entry.input, Frame):
            self._frame = entry.input
        if changed:
            self._changes.append((entry, self._frame))

    def publish_changes(self) -> None:
        while self._changes:
            self._publish(*self._changes.popleft())

    def publish(self, latest: Entry) -> str:
        """Returns the words."""
        self.publish_changes()
        return self._publish(latest, self._frame)

    def _publish(self, entry: Entry, frame: Frame | None) -> str:
        decision, output = entry.decision, entry.output
        feed = self._connections.feeds.get(decision.source or "")
        if feed and not (frame and frame.source == feed.name):
            frame = feed.watch.last
        why = self._why(entry, feed)
        if self._publisher:
            causes = [cause.word for cause in decision.causes] + ["latched"] * output.latched
            values = {
                "stop": output.stop,
                "reason": causes[0] if causes else "",
                "causes": ",".join(causes),
                "source": decision.source or (frame.source if frame else ""),
                "score": frame.score if frame else None,
                "latency_ms": age_ns(frame) / NS_PER_MS if frame else None,
                "policy": self._connections.policy_id,
                "bypassed": output.bypassed,
                "stopping_path": self._connections.scene.path is not None,
                "command_topic": self._connections.relay.relayed_topic,
            }
            level = ERROR if not SIGHTINGS.issuperset(decision.causes) else WARN if causes else OK
            part = Part(self._name, level, why, values)
            self._publisher.publish(as_message(entry.input.ros_ns, self._robot_id, [part]))
        return why

    def _why(self, entry: Entry, feed: Feed | None) -> str:
        """``feed`` is that of the source that owns the decision's reason."""
        reason, output = entry.decision.reason, entry.output
        if output.bypassed and not output.stop:
            return "continue: bypassed"
        if reason is None:
            return "stop: latched until ~/reset is called" if output.latched else "continue"
        stop = f"stop ({reason.word})"
        if self._sim_time and entry.input.ros_ns == 0:
            return f"{stop}: use_sim_time is true, but nothing has been heard on /clock"
        details = self._details(reason, feed, entry) if feed else None
        words = f"{feed.name}: {details}" if feed and details else _PLAIN[reason]
        if reason is Cause.CLOCK and self._sim_time and not (feed and feed.watch.foreign):
            words = "sim time jumped back or stood still" + (f"; {words}" if details else "")
        hold_left_ns = self._machine.hold_left_ns()
        if reason in (Cause.STARTUP, Cause.STALE, Cause.HAZARD) and hold_left_ns > NS_PER_S:
            words += f"; the hold has {hold_left_ns / NS_PER_S:.0f} s to run"
        return f"{stop}: {words}"

    def _details(self, reason: Cause, feed: Feed, entry: Entry) -> str | None:
        sight = self._connections.scene.sights.get(feed.name)
        if sight and sight.fault is reason:
            return self._scene_problem(feed, sight)
        if reason is Cause.INVALID:
            return feed.problem
        if reason is Cause.ESCALATION and feed.second_opinion:
            return feed.second_opinion.problem
        if reason is Cause.HAZARD and feed.watch.last and feed.watch.last.shared:
            return f"{SHARED}, and one of them sees a hazard"
        if reason is Cause.HAZARD and (culprit := feed.culprit()):
            unplaced = feed.source.follows_robot and culprit.place is None
            return culprit.words() + ", place unknown" * unplaced
        if reason not in (Cause.STARTUP, Cause.STALE, Cause.CLOCK):
            return None
        reading, inbox = feed.source.reading, self._connections.inbox
        topics = [*reading.topics, *(reading.liveness.camera if reading.liveness else ())]
        awaits_id = self._connections.ids.awaited(feed.name, entry.input.steady_ns)
        return (
            next(filter(None, map(inbox.publisher_problem, topics)), None)
            or feed.watch.explain(entry.input.ros_ns, self._sim_time, reason is Cause.CLOCK)
            or ("waiting for the detector's id" if awaits_id else None)
            or (f"{SHARED}; waiting to hear each" if feed.awaits_senders else None)
            or self._in_the_way(reason, feed, entry)
        )

    def _in_the_way(self, reason: Cause, feed: Feed, entry: Entry) -> str | None:
        if reason is Cause.STARTUP and Cause.HAZARD in entry.decision.causes:
            return (culprit := feed.culprit()) and f"{_PLAIN[reason]}; {culprit.words()}"
        return None

    def _scene_problem(self, feed: Feed, sight: Sight) -> str | None:
        """The scene knows what it lacks, and the node may know why."""
        connections = self._connections
        path, surroundings = connections.scene.path, connections.surroundings
        if not (path and feed.source.follows_robot):
            return sight.problem
        camera, topic = path.camera(feed.name), None
        if path.motion.problem():
            topic = path.robot.odometry_topic
        elif camera.lens is None and feed.source.camera_info_topic:
            topic = feed.source.camera_info_topic
        elif camera.is_lost:
            return surroundings.missing_transform(feed.name, path.robot.frame) or sight.problem
        why = topic and (
            connections.inbox.publisher_problem(topic) or surroundings.unreadable.get(topic)
        )
        return f"{sight.problem}: {why}" if why else sight.problem
