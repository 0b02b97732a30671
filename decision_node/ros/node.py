"""The node: inputs, scene, machine, outputs, recorder. ``_on_message`` shows the whole path.

Everything here runs on one thread. The recorder and the verifier are other processes.
"""

from __future__ import annotations

import gc
import math
import random
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from decision_node.core.decision import Cause
from decision_node.core.inputs import (
    Action,
    Command,
    Context,
    Drive,
    Fact,
    Fault,
    Frame,
    Input,
    Swap,
    Tick,
)
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.core.sim_time import SimTime
from decision_node.core.units import NS_PER_HOUR, NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.policy_file import load_policy
from decision_node.rollouts.journal import Entry
from decision_node.ros.connections import Connections
from decision_node.ros.detector_ids import DetectorIds
from decision_node.ros.diagnostics import Diagnostics
from decision_node.ros.explainer import Explainer
from decision_node.ros.feeds import UNREADABLE, Feed, FrameListener
from decision_node.ros.loop import Loop, make_loop
from decision_node.ros.markers import PERIOD_NS, Markers
from decision_node.ros.outputs import Outputs
from decision_node.ros.relay import CommandListener, Relay
from decision_node.ros.restart_note import RestartNote
from decision_node.ros.rollouts import Rollouts
from decision_node.ros.runtime import refuse_unknown, ros_node
from decision_node.ros.second_opinion import Answers
from decision_node.ros.services import Services
from decision_node.ros.settings import Settings, pairs, read_settings
from decision_node.ros.subscriptions import Inbox, Topic
from decision_node.ros.surroundings import OdometryListener
from decision_node.scene.detections import Observation
from decision_node.scene.policy_scene import PolicyScene
from decision_node.scene.sight import Sight

UPKEEP_NS = NS_PER_S // 5
LONGEST_BACKLOG_NS = NS_PER_S
HEAD_START_NS = NS_PER_MS
"""A change is recorded and explained later, which leaves the processor to whoever must brake."""


def run_node(arguments: Sequence[str]) -> None:
    with ros_node("decision_node", arguments) as (node, ending), ExitStack() as cleanup:
        settings = read_settings(node)
        refuse_unknown(node, arguments)
        if not settings.policy:
            raise InputError("no policy was given; add --ros-args -p policy:=FILE")
        loop = cleanup.enter_context(closing(make_loop(node, settings.standard_executor)))
        decider = DecisionNode(node, loop, settings, cleanup)
        gc.freeze()  # Start-up's objects stay, so the collector need never walk them again.
        try:
            while not ending.is_set():
                decider.run_once()
        finally:
            decider.shut_down()


class _Every:
    """A period on the steady clock, which runs on when sim time does not."""

    def __init__(self, period_ns: int) -> None:
        self.period_ns, self.next_ns = period_ns, 0

    def due(self, steady_ns: int) -> bool:
        if steady_ns < self.next_ns:
            return False
        on_time = steady_ns - self.next_ns < self.period_ns
        self.next_ns = (self.next_ns if on_time else steady_ns) + self.period_ns
        return True


class DecisionNode:
    def __init__(self, node: Any, loop: Loop, settings: Settings, cleanup: ExitStack) -> None:
        self._node, self._loop, self._settings = node, loop, settings
        self._sim_time: bool = node.get_parameter("use_sim_time").value
        clock, self._sim = node.get_clock(), SimTime()
        self._ros_now: Callable[[], int] = (
            (lambda: self._sim.tick(clock.now().nanoseconds)) if self._sim_time else time.time_ns
        )
        launched = load_policy(settings.policy)
        self._ids = DetectorIds(node, pairs("detector_ids", settings.detector_ids), launched)
        self._outputs = Outputs(node, loop, settings.shadow)
        self._rollouts = Rollouts(node, settings) if settings.rollout_dir else None
        if self._rollouts:
            cleanup.callback(self._rollouts.close)
        inbox = Inbox(node, loop, self._on_message, self._on_overflow)
        self._answers = Answers(node.create_guard_condition(self._take_verdicts).trigger)
        self._relay = Relay(node, settings.shadow, launched)
        self._connections = Connections(
            node, inbox, self._outputs, self._ids, self._rollouts, self._answers, self._relay
        )
        self._diagnostics = Diagnostics(node, settings, self._connections)
        cleanup.callback(self._diagnostics.close)
        cleanup.callback(self._connections.close)

        identity = node.get_fully_qualified_name() + "/shadow" * settings.shadow
        self._note = RestartNote(node.context.get_domain_id(), identity, settings.policy, launched)
        self._note.recall(self._connections.check)
        self._machine = Machine(policy := self._note.policy)
        self._scene = self._connections.scene = PolicyScene(policy)
        self._stage = OutputStage(settings.latch, to_ns(settings.bypass_s), settings.shadow)
        self._explainer = Explainer(node, settings, self._machine, self._connections)
        started = Tick(self._ros_now(), time.monotonic_ns())
        self._last = Entry(-1, started, self._machine.decision, Output(True))
        self._catch_up_ns = 0
        self._stall: tuple[int, int] = (0, 0)
        self._heartbeat = _Every(round(NS_PER_S / settings.heartbeat_hz))
        self._upkeep, self._report = _Every(UPKEEP_NS), _Every(NS_PER_S)
        self._markers, self._redraw = Markers(node), _Every(PERIOD_NS)

        self._connections.adopt(policy, self._connections.connect(policy))
        Services(node, settings, self._note.path, self._on_command, self._on_swap, self._rollouts)
        self._note.start()
        # A restart must not do the work of ~/reset.
        self._stage.latched = settings.latch and self._note.maybe_latched

    def run_once(self) -> None:
        try:
            self._loop.run_once(self._keep_time())
        except Exception:
            self._outputs.stop(True)
            self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=5.0)
            self._step(Fault(*self._now(), Cause.FAULT))

    def shut_down(self) -> None:
        self._outputs.stop(True)
        latched = self._stage.latched
        self._step(Fault(*self._now(), Cause.SHUTDOWN))
        self._explainer.publish_changes()
        self._outputs.flush()
        self._relay.flush()
        self._note.save(self._hold_left_ns(), ended=True, latched=latched)

    # The path of a message

    def _on_message(self, topic: Topic, data: bytes) -> None:
        """What ``~/stop`` does not need comes after it has been sent, up to ``_catch_up``."""
        if self._sim.is_coarse:
            self._witness_stamps(topic, data)
        ros_ns, steady_ns = self._now()
        if self._rollouts:
            self._rollouts.add_message(topic.name, ros_ns, self._loop.sent_ns, data)
        for listener in topic.listeners:
            if isinstance(listener, FrameListener):
                self._on_frame(ros_ns, steady_ns, topic, listener, data)
            elif isinstance(listener, OdometryListener):
                if odometry := listener.read(data):
                    self._learn(ros_ns, steady_ns, odometry)
            elif isinstance(listener, CommandListener):
                self._on_drive(self._scene.drive(ros_ns, steady_ns, self._relay.hear(data)))
            else:
                listener.hear(data)

    def _on_frame(
        self, ros_ns: int, steady_ns: int, topic: Topic, listener: FrameListener, data: bytes
    ) -> None:
        feed, publishers = listener.feed, topic.subscription.publisher_count
        if not (seen := feed.observe(listener, data, steady_ns, self._loop.sequence, publishers)):
            return
        tracked = feed.has_state and seen is not UNREADABLE
        sight = self._see(ros_ns, steady_ns, feed, seen) if tracked else None
        score = sight.score if sight else feed.scene.score(seen.rows)
        # Only a bypass could make the state machine's answer to this a continue.
        if stopped := score >= feed.stops_from and self._stage.bypass_ends_ns is None:
            self._outputs.stop(True)
        if sight:
            feed.note_sight(sight)
        running_id = self._ids.running.get(feed.name)
        frame = feed.frame(ros_ns, steady_ns, seen, score, listener.counted, running_id)
        frame = sight.marking(frame) if sight else frame
        for item in self._inputs(feed, frame):
            self._decide(item, stop_sent=stopped)
        feed.note(frame, data if listener.topic == feed.source.reading.topic else None)
        self._follow_up(feed, frame, data)

    def _see(self, ros_ns: int, steady_ns: int, feed: Feed, seen: Observation) -> Sight:
        if (path := self._scene.path) and feed.source.follows_robot:
            locator = self._connections.surroundings.locator
            for fact in locator.facts(path, feed.name, feed.places, ros_ns, seen):
                self._learn(ros_ns, steady_ns, fact)
        return self._scene.see(ros_ns, feed.name, seen)

    def _learn(self, ros_ns: int, steady_ns: int, fact: Fact) -> None:
        self._scene.learn(ros_ns, fact)
        self._decide(Context(ros_ns, steady_ns, fact))

    def _on_drive(self, drive: Drive) -> None:
        self._decide(drive)
        for name, *_ in drive.rechecks:
            self._connections.feeds[name].note_sight(self._scene.sights[name])

    def _inputs(self, feed: Feed, frame: Frame) -> list[Input]:
        """A frame, after the holds that must start before it."""
        ros_ns, steady_ns = frame.ros_ns, frame.steady_ns
        if frame.stamp_ns is None:
            stalled_ros_ns, backlog_until_ns = self._note_stall(steady_ns)
            if steady_ns < backlog_until_ns:
                # It may have waited in the queue since the stall began, so that is its stamp.
                frame = frame._replace(stamp_ns=stalled_ros_ns)
        awaits_id = self._ids.on_frame(feed.name, steady_ns)
        holds: list[Input] = [self._note.take_hold(frame)] if self._note.owed_ns and ros_ns else []
        # Once the robot drives, a publisher that joins is a restart until it takes turns.
        if awaits_id or (feed.awaits_senders and (holds or self._last.decision.stop)):
            # The shortest hold that this frame itself cannot end.
            holds.append(Fault(ros_ns, steady_ns, Cause.STARTUP, feed.name, 1))
        return [*holds, frame]

    def _decide(self, item: Input, heartbeat: bool = False, stop_sent: bool = False) -> None:
        decision = self._machine.step(item)
        output = self._stage.step(item, decision)
        previous = self._last
        changed = decision != previous.decision or output != previous.output
        if (changed or heartbeat or isinstance(item, Frame)) and not (stop_sent and output.stop):
            self._outputs.stop(output.stop)
        share = 0.0
        if isinstance(item, Drive):
            self._relay.pass_on(item, share := self._scene.pass_on(item, output))
        else:
            self._relay.follow(item.ros_ns, output.stop)
            self._scene.follow(item.ros_ns, output)
        self._note_stall(item.steady_ns)
        self._last = Entry(previous.number + 1, item, decision, output, passed=share)
        if self._rollouts:
            self._rollouts.add_entry(self._last)
        if changed and not self._catch_up_ns:
            self._catch_up_ns = time.monotonic_ns() + HEAD_START_NS
        self._explainer.follow(self._last, changed)
        self._diagnostics.follow(self._last)

    def _follow_up(self, feed: Feed, frame: Frame, data: bytes) -> None:
        self._outputs.probability(frame)
        stamp_ns = frame.ros_ns if frame.stamp_ns is None else frame.stamp_ns
        if feed.second_opinion and self._machine.awaits(feed.name, stamp_ns):
            if feed.source.band and frame.remembered >= feed.source.band.bottom:
                feed.second_opinion.cannot_see(stamp_ns)
            else:
                feed.second_opinion.ask(stamp_ns, data)

    def _catch_up(self) -> None:
        self._catch_up_ns = 0
        if self._rollouts:
            self._rollouts.record()
        self._explainer.publish_changes()

    # The other inputs

    def _step(self, item: Input, heartbeat: bool = False) -> None:
        self._decide(item, heartbeat)
        if self._rollouts:
            self._rollouts.record()

    def _on_overflow(self, topic: Topic) -> None:
        for listener in topic.listeners:
            if isinstance(listener, FrameListener):
                self._step(Fault(*self._now(), Cause.OVERLOAD, listener.feed.name))
        if self._rollouts:
            self._rollouts.overflow(topic)

    def _take_verdicts(self) -> None:
        for verdict in self._answers.take(self._now):
            self._step(verdict)

    def _on_command(self, action: Action) -> Output:
        self._step(Command(*self._now(), action))
        return self._last.output

    def _on_swap(self, path: str) -> None:
        self._explainer.publish_changes()
        policy, feeds = self._connections.connect_file(path)
        swap = Swap(*self._now(), policy)
        self._scene = self._connections.scene = self._scene.swapped(policy)
        self._step(swap)
        self._connections.adopt(policy, feeds)
        self._explainer.publish(self._last)
        self._note.adopt(path, policy, self._hold_left_ns())

    # Time

    def _now(self) -> tuple[int, int]:
        """The times of the next input or message. A rollout that is due begins before it."""
        ros_ns = self._ros_now()
        if self._rollouts and self._rollouts.advance(ros_ns):
            number = self._last.number + 1
            self._rollouts.begin(number, self._scene, self._machine, self._stage, self._ids.running)
        return ros_ns, time.monotonic_ns()

    def _witness_stamps(self, topic: Topic, data: bytes) -> None:
        self._ros_now()
        for listener in topic.listeners:
            if isinstance(listener, FrameListener) and (stamp_ns := listener.stamp_ns(data)):
                self._sim.witness(stamp_ns)

    def _note_stall(self, steady_ns: int) -> tuple[int, int]:
        """When the node last missed its heartbeat by a whole budget, and when that backlog ends."""
        last, budget_ns = self._last.input, self._machine.policy.latency_budget_ns
        stalled_ns = steady_ns - last.steady_ns
        if stalled_ns > self._heartbeat.period_ns + budget_ns:
            self._stall = (last.ros_ns, steady_ns + min(stalled_ns, LONGEST_BACKLOG_NS))
        return self._stall

    def _keep_time(self) -> int:
        """Do what is due, and say how long the loop may wait for messages."""
        steady_ns = time.monotonic_ns()
        if self._sim_time:
            self._ros_now()  # Sees each tick of /clock, and so learns its step.
        if steady_ns >= self._catch_up_ns:
            self._catch_up()
        if self._heartbeat.due(steady_ns):
            self._step(Tick(*self._now()), heartbeat=True)
        if self._upkeep.due(steady_ns):
            self._keep_up()
        if self._report.due(steady_ns):
            ros_ns, why = self._ros_now(), self._explainer.publish(self._last)
            self._diagnostics.report(ros_ns, steady_ns, self._last, why, self._note.notice)
        if not self._catch_up_ns and self._redraw.due(steady_ns):  # Brakes come first.
            self._markers.update(self._ros_now(), self._connections, self._last.decision)
        wait_ns = min(self._heartbeat.next_ns, self._upkeep.next_ns) - time.monotonic_ns()
        if steady_ns < self._catch_up_ns:
            wait_ns = min(wait_ns, self._catch_up_ns - steady_ns)
        if (deadline_ns := self._machine.deadline_ns()) is not None:
            if (left_ns := deadline_ns - self._ros_now()) <= 0:
                self._step(Tick(*self._now()))
            # Sim time moves only with a /clock message, which ends the wait by itself.
            if left_ns <= 0 or not self._sim_time:
                wait_ns = min(wait_ns, left_ns)
        return wait_ns

    def _keep_up(self) -> None:
        self._connections.follow_publishers()
        self._note.keep_up(self._hold_left_ns())
        if self._rollouts:
            self._rollouts.maintain(self._machine.policy, self._ids.running)
            clips = self._settings.random_clips_per_hour * UPKEEP_NS / NS_PER_HOUR
            if self._settings.clip_topics and random.random() < -math.expm1(-clips):
                self._on_command(Action.RANDOM_CLIP)

    def _hold_left_ns(self) -> int:
        return max(self._note.owed_ns, self._machine.hold_left_ns())
