"""The node: read an input, step the state machine, publish, record.

Everything here runs on one thread. The recorder and the verifier are other processes.
"""

from __future__ import annotations

import gc
import math
import os
import random
import time
import traceback
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import ExitStack, closing
from typing import Any

from rcl_interfaces.msg import SetParametersResult
from rclpy.parameter import Parameter

from decision_node.core.decision import Cause
from decision_node.core.inputs import Action, Command, Fault, Frame, Input, Swap, Tick, Verdict
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.core.policy import Policy
from decision_node.core.sim_time import SimTime
from decision_node.core.units import NS_PER_HOUR, NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.policy_file import load_policy
from decision_node.rollouts.journal import Entry
from decision_node.ros.detector_ids import DetectorIds
from decision_node.ros.diagnostics import Diagnostics, Moment
from decision_node.ros.explain import Now, explain
from decision_node.ros.feeds import Feed
from decision_node.ros.inbox import Inbox, Listener, Topic
from decision_node.ros.loop import Loop, make_loop
from decision_node.ros.memory import Memory
from decision_node.ros.outputs import Outputs
from decision_node.ros.rollouts import Rollouts
from decision_node.ros.runtime import refuse_unknown, ros_node
from decision_node.ros.services import Services
from decision_node.ros.settings import Settings, pairs, read_settings

UPKEEP_NS = NS_PER_S // 5
LONGEST_BACKLOG_NS = NS_PER_S
HEAD_START_NS = NS_PER_MS
"""A change is explained this much later, which leaves the processor to whoever must brake."""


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
        self.detector_ids = self._ids.running
        identity = node.get_fully_qualified_name() + "/shadow" * settings.shadow
        self._memory = Memory(node.context.get_domain_id(), identity, settings.policy, launched)
        self._memory.recall(self._try_policy)
        policy = self._memory.policy

        self._machine = Machine(policy)
        self._stage = OutputStage(settings.latch, to_ns(settings.bypass_s), settings.shadow)
        started = Tick(self._ros_now(), time.monotonic_ns())
        self._last = Entry(-1, started, self._machine.decision, Output(True))
        self._frame: Frame | None = None
        self._unexplained: deque[tuple[Entry, Frame | None]] = deque()
        self._stall: tuple[int, int] = (0, 0)
        self._verdicts: deque[tuple[str, int, float, str | None]] = deque()
        self._verdict_ready = node.create_guard_condition(self._take_verdicts)
        self._heartbeat = _Every(round(NS_PER_S / settings.heartbeat_hz))
        self._upkeep, self._report = _Every(UPKEEP_NS), _Every(NS_PER_S)

        self._outputs = Outputs(node, settings.robot_id, settings.shadow)
        self._diagnostics = Diagnostics(node, settings, time.monotonic_ns())
        cleanup.callback(self._diagnostics.close)
        self._inbox = Inbox(node, loop, self._receive)
        self._rollouts: Rollouts | None = None
        if settings.rollout_dir:
            state = (self._machine, self._stage, self.detector_ids)
            self._rollouts = Rollouts(node, settings, self._inbox, state)
            cleanup.callback(self._rollouts.close)
        self._feeds: dict[str, Feed] = {}
        cleanup.callback(lambda: self._replace_feeds({}))
        self._install(policy, self._connect(policy))

        Services(node, settings, self._command, self._rollouts)
        node.set_parameters([Parameter("policy", value=self._memory.path)])
        node.add_on_set_parameters_callback(self._on_parameters)
        self._owed_hold_ns = self._memory.start()
        # A restart must not do the work of ~/reset.
        self._stage.latched = settings.latch and self._memory.maybe_latched

    def run_once(self) -> None:
        try:
            self._loop.run_once(self._keep_time())
        except Exception:
            self._outputs.stop(True)
            self._node.get_logger().error(traceback.format_exc(), throttle_duration_sec=5.0)
            self.on_fault(Cause.FAULT)

    def shut_down(self) -> None:
        self._outputs.stop(True)
        latched = self._stage.latched
        self.on_fault(Cause.SHUTDOWN)
        self._explain_changes()
        self._outputs.flush()
        self._memory.save(self._hold_left_ns(), ended=True, latched=latched)

    # Inputs

    def on_frame(self, frame: Frame, topic: str) -> bool:
        stalled_ros_ns, backlog_until_ns = self._note_stall(frame.steady_ns)
        if frame.stamp_ns is None and frame.steady_ns < backlog_until_ns:
            # It may have waited in the queue since the stall began, so that is its stamp.
            frame = frame._replace(stamp_ns=stalled_ros_ns)
        # The last run's hold starts with the frames: before them, sim time has yet to jump from 0.
        if self._owed_hold_ns and frame.ros_ns:
            self._step(
                Fault(frame.ros_ns, frame.steady_ns, Cause.STARTUP, None, self._owed_hold_ns)
            )
            self._owed_hold_ns = 0
        awaits_id = self._ids.on_frame(frame.source, frame.steady_ns)
        # Once the robot drives, a publisher that joins is a restart until it takes turns.
        awaits_senders = self._feeds[frame.source].awaits_senders and self._last.decision.stop
        if awaits_id or awaits_senders:
            # The shortest hold that this frame itself cannot end.
            self._step(Fault(frame.ros_ns, frame.steady_ns, Cause.STARTUP, frame.source, 1))
        self._frame = frame
        self._step(frame, topic)
        self._outputs.probability(frame)
        stamp_ns = frame.ros_ns if frame.stamp_ns is None else frame.stamp_ns
        return self._machine.awaits(frame.source, stamp_ns)

    def sender(self, topic: str) -> tuple[int | None, int]:
        return self._loop.sequence, self._inbox.publishers(topic)

    def on_verdict(self, source: str, stamp_ns: int, score: float, failure: str | None) -> None:
        self._verdicts.append((source, stamp_ns, score, failure))
        self._verdict_ready.trigger()

    def on_fault(self, cause: Cause, source: str | None = None) -> None:
        self._step(Fault(*self._now(), cause, source))

    def _command(self, action: Action) -> Output:
        ros_ns, steady_ns = self._now()
        self._diagnostics.on_command(steady_ns, action)
        return self._step(Command(ros_ns, steady_ns, action))

    def _take_verdicts(self) -> None:
        while self._verdicts:
            self._step(Verdict._make((*self._now(), *self._verdicts.popleft())))

    def _receive(self, topic: Topic, data: bytes) -> None:
        if self._sim.is_coarse:
            self._ros_now()
            for listener in topic.listeners:
                if listener.stamp_of and (stamp_ns := listener.stamp_of(data)):
                    self._sim.witness(stamp_ns)
        ros_ns, steady_ns = self._now()
        if self._rollouts and topic.keep:
            self._rollouts.message(topic, ros_ns, self._loop.sent_ns, data)
        for listener in topic.listeners:
            if listener.handle:
                listener.handle(topic.name, ros_ns, steady_ns, data)

    def _now(self) -> tuple[int, int]:
        """The times of the next input or message."""
        ros_ns = self._ros_now()
        if self._rollouts:
            self._rollouts.prepare(ros_ns, self._last.number + 1)
        return ros_ns, time.monotonic_ns()

    def _note_stall(self, steady_ns: int) -> tuple[int, int]:
        """When the node last missed its heartbeat by a whole budget, and when that backlog ends."""
        last, budget_ns = self._last.input, self._machine.policy.latency_budget_ns
        stalled_ns = steady_ns - last.steady_ns
        if stalled_ns > self._heartbeat.period_ns + budget_ns:
            self._stall = (last.ros_ns, steady_ns + min(stalled_ns, LONGEST_BACKLOG_NS))
        return self._stall

    # Deciding

    def _step(self, item: Input, topic: str | None = None, heartbeat: bool = False) -> Output:
        decision = self._machine.step(item)
        output = self._stage.step(item, decision)
        previous = self._last
        changed = decision != previous.decision or output != previous.output
        if topic or heartbeat or changed:
            self._outputs.stop(output.stop)
        self._note_stall(item.steady_ns)
        self._last = Entry(previous.number + 1, item, decision, output)
        if self._rollouts:
            self._rollouts.entry(self._last, topic)
        if changed:
            self._diagnostics.on_decision(item.steady_ns, decision)
            self._unexplained.append((self._last, self._frame))
        return output

    def _keep_time(self) -> int:
        """Do what is due, and say how long the loop may wait for messages."""
        steady_ns = time.monotonic_ns()
        if self._sim_time:
            self._ros_now()  # Sees each tick of /clock, and so learns its step.
        if self._heartbeat.due(steady_ns):
            self._step(Tick(*self._now()), heartbeat=True)
        if self._upkeep.due(steady_ns):
            self._keep_up()
        if self._report.due(steady_ns):
            self._publish_diagnostics(steady_ns)
        wait_ns = min(self._heartbeat.next_ns, self._upkeep.next_ns) - time.monotonic_ns()
        if self._unexplained:
            if (left_ns := self._unexplained[0][0].input.steady_ns + HEAD_START_NS - steady_ns) > 0:
                wait_ns = min(wait_ns, left_ns)
            else:
                self._explain_changes()
        if (deadline_ns := self._machine.deadline_ns()) is not None:
            if (left_ns := deadline_ns - self._ros_now()) <= 0:
                self._step(Tick(*self._now()))
            # Sim time moves only with a /clock message, which ends the wait by itself.
            if left_ns <= 0 or not self._sim_time:
                wait_ns = min(wait_ns, left_ns)
        return wait_ns

    def _keep_up(self) -> None:
        self._inbox.follow_publishers()
        self._ids.follow_publishers(time.monotonic_ns(), self._inbox.reopen)
        self._memory.keep_up(self._hold_left_ns())
        if self._rollouts:
            self._rollouts.maintain()
            if self._rollouts.discover():
                self._listen(self._machine.policy, self._feeds)
                self._rollouts.declare_topics()
            clips = self._settings.random_clips_per_hour * UPKEEP_NS / NS_PER_HOUR
            if self._settings.clip_topics and random.random() < -math.expm1(-clips):
                self._command(Action.RANDOM_CLIP)

    def _hold_left_ns(self) -> int:
        return max(self._owed_hold_ns, self._machine.hold_left_ns())

    # Telling

    def _explain_changes(self) -> None:
        while self._unexplained:
            self._explain(*self._unexplained.popleft())

    def _publish_decision(self) -> str:
        self._explain_changes()
        return self._explain(self._last, self._frame)

    def _explain(self, entry: Entry, frame: Frame | None) -> str:
        _, item, decision, output, *_ = entry
        feed = self._feeds.get(decision.source or "")
        if feed and not (frame and frame.source == feed.name):
            frame = feed.watch.last
        awaits_id = feed is not None and self._ids.awaited(feed.name, item.steady_ns)
        now = Now(item.ros_ns, self._sim_time, self._machine.hold_left_ns(), awaits_id)
        why = explain(decision, output, feed, self._inbox, now)
        self._outputs.decision(item.ros_ns, decision, output, frame, why)
        return why

    def _publish_diagnostics(self, steady_ns: int) -> None:
        self._diagnostics.report(
            Moment(
                self._ros_now(),
                steady_ns,
                self._machine.policy,
                self._outputs.policy_id,
                self._last.decision,
                self._last.output,
                self._publish_decision(),
                list(self._feeds.values()),
                self._rollouts.health() if self._rollouts else None,
                [self._memory.notice, self._ids.warning(steady_ns)],
            )
        )

    # Changing policy

    def _on_parameters(self, parameters: list[Parameter]) -> SetParametersResult:
        try:
            values = {parameter.name: parameter.value for parameter in parameters}
            if values.get("use_sim_time", self._sim_time) != self._sim_time:
                raise InputError("use_sim_time cannot change while the node runs; restart it")
            if "policy" in values:
                self._swap(str(values["policy"]))
        except InputError as error:
            self._node.get_logger().error(f"refused, and nothing has changed: {error}")
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _swap(self, path: str) -> None:
        if not os.path.isfile(os.path.expanduser(path)):  # Reading a pipe could wait for ever.
            raise InputError(f"cannot read policy {path!r:.300}: it is not a file")
        policy = load_policy(path)
        self._explain_changes()
        try:
            feeds = self._connect(policy)
        except InputError:
            raise
        except Exception as error:  # Raised from here, it would leave the caller with no reply.
            raise InputError(f"ROS cannot run {path}: {' '.join(str(error).split())}") from error
        self._step(Swap(*self._now(), policy))
        self._install(policy, feeds)
        self._publish_decision()
        self._memory.adopt(path, policy, self._hold_left_ns())

    def _try_policy(self, policy: Policy) -> None:
        self._ids.check(policy)
        for name in policy.sources:
            Feed(name, policy, self).close()

    def _connect(self, policy: Policy) -> dict[str, Feed]:
        """Subscribe to a policy's topics and create its publishers, or leave all as it was."""
        self._ids.check(policy)
        with ExitStack() as undo:
            feeds = {n: undo.enter_context(closing(Feed(n, policy, self))) for n in policy.sources}
            listeners = self._listeners(policy, feeds)
            self._inbox.check(listeners, list(self._outputs.probability_topics(policy).values()))
            if self._rollouts:
                self._rollouts.check(listeners)
            if self._feeds:
                undo.callback(self._listen, self._machine.policy, self._feeds)
            self._listen(policy, feeds)
            undo.pop_all()
        return feeds

    def _install(self, policy: Policy, feeds: dict[str, Feed]) -> None:
        for name in feeds.keys() & self._feeds.keys():
            feeds[name].watch = self._feeds[name].watch
            feeds[name].watch.adopt(policy)
        for feed in feeds.values():
            feed.succeed(self._feeds.values())
        self._replace_feeds(feeds)
        self._ids.adopt(policy)
        if self._rollouts:
            self._rollouts.declare_topics()
        self._node.get_logger().info(f"policy {self._outputs.policy_id} is in force")

    def _replace_feeds(self, feeds: dict[str, Feed]) -> None:
        for feed in self._feeds.values():
            feed.close()
        self._feeds = feeds

    def _listeners(self, policy: Policy, feeds: dict[str, Feed]) -> list[Listener]:
        listeners = [listener for feed in feeds.values() for listener in feed.listeners]
        extras = self._rollouts.extra_listeners if self._rollouts else []
        return listeners + self._ids.listeners(policy) + extras

    def _listen(self, policy: Policy, feeds: dict[str, Feed]) -> None:
        self._inbox.listen(self._listeners(policy, feeds))
        self._outputs.adopt(policy)
