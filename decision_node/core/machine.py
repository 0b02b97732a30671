"""The decision rules. The robot, replay and the tuner's tests all run this one class.

Continuing is the state that needs evidence, from every source. Timers stop the robot; only
frames release it.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from decision_node.core.decision import CONTINUE, Cause, Decision
from decision_node.core.inputs import Drive, Fault, Frame, Input, Swap, Verdict
from decision_node.core.policy import Opinion, Pending, Policy
from decision_node.core.source_state import Question, SourceState
from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns

STANDSTILL_NS = NS_PER_S
FUTURE_TOLERANCE_NS = 20 * NS_PER_MS
OTHER_TIME_BASE_NS = 10 * NS_PER_S


@dataclass(slots=True)
class _Clock:
    now_ns: int = 0
    """ROS time since the first input, without its jumps back."""
    ros_ns: int | None = None
    moved_steady_ns: int = 0


class Machine:
    """Turns inputs into decisions. The same inputs always give the same decisions."""

    def __init__(self, policy: Policy, snapshot: dict[str, Any] | None = None) -> None:
        self._adopt(policy)
        self._clock = _Clock()
        self._sources = {name: SourceState() for name in policy.sources}
        self._exiting = False
        if snapshot:
            clock = self.snapshot()["clock"] | snapshot["clock"]
            self._clock = _Clock(clock["now_ns"], clock["ros_ns"], clock["moved_steady_ns"])
            self._sources = {n: SourceState.restore(snapshot["sources"][n]) for n in policy.sources}
            self._exiting = snapshot["exiting"]
        self.decision = self._decide()

    def step(self, item: Input) -> Decision:
        time_runs = self._advance(item.ros_ns, item.steady_ns)
        if isinstance(item, Frame):
            self._on_frame(item, time_runs)
        elif isinstance(item, Verdict):
            self._on_verdict(item)
        elif isinstance(item, Drive):
            self._on_drive(item)
        elif isinstance(item, Fault):
            self._on_fault(item)
        elif isinstance(item, Swap):
            self._on_swap(item)
        self.decision = self._decide()
        return self.decision

    def awaits(self, source: str, stamp_ns: int) -> bool:
        """Whether a verdict on this frame would still count."""
        return source in self._sources and stamp_ns in self._sources[source].questions

    def deadline_ns(self) -> int | None:
        """The ROS time at which a tick would next add a cause, if nothing else arrives."""
        due = [q.due_ns for state in self._sources.values() for q in state.questions.values()]
        for name, state in self._sources.items():
            if state.good_ns is not None:
                stale_ns = state.good_ns + self._timeouts_ns[name]
                due += [stale_ns] if stale_ns >= self._clock.now_ns else []
        if not due or self._clock.ros_ns is None:
            return None
        return self._clock.ros_ns + min(due) - self._clock.now_ns + 1

    def hold_left_ns(self) -> int:
        """How much longer the longest running hold lasts, at the least."""
        ends = [ns + self._hold_ns for s in self._sources.values() for ns in s.holds.values()]
        return max([self._clock.now_ns, *ends]) - self._clock.now_ns

    def snapshot(self) -> dict[str, Any]:
        """The whole state as JSON data, from which a new machine carries on alike."""
        at = self._clock
        clock = {"now_ns": at.now_ns, "ros_ns": at.ros_ns, "moved_steady_ns": at.moved_steady_ns}
        sources = {name: state.snapshot() for name, state in self._sources.items()}
        return {"clock": clock, "sources": sources, "exiting": self._exiting}

    def _adopt(self, policy: Policy) -> None:
        self.policy = policy
        self._budget_ns = policy.latency_budget_ns
        self._hold_ns = policy.hold_ns
        self._timeouts_ns = {name: to_ns(s.timeout_s) for name, s in policy.sources.items()}

    def _advance(self, ros_ns: int, steady_ns: int) -> bool:
        """Let time pass and run the timers. False when the clock cannot be trusted."""
        clock = self._clock
        step_ns = 0 if clock.ros_ns is None else ros_ns - clock.ros_ns
        if ros_ns != clock.ros_ns:
            clock.ros_ns, clock.moved_steady_ns = ros_ns, steady_ns
        now_ns = clock.now_ns = clock.now_ns + max(step_ns, 0)
        time_runs = step_ns >= 0 and steady_ns - clock.moved_steady_ns < STANDSTILL_NS

        for name, state in self._sources.items():
            if not time_runs:
                state.fail(Cause.CLOCK, now_ns)
            if step_ns < 0:
                state.accepted_stamp_ns = state.detected_stamp_ns = None
                state.abandon_questions(now_ns)
            if state.good_ns is not None and now_ns - state.good_ns > self._timeouts_ns[name]:
                state.fail(Cause.STALE, now_ns)
            if state.questions:
                for stamp_ns, question in list(state.questions.items()):
                    if now_ns > question.due_ns:
                        del state.questions[stamp_ns]
                        state.hold(Cause.ESCALATION, question.due_ns)
        return time_runs

    def _on_frame(self, frame: Frame, time_runs: bool) -> None:
        source, state = self.policy.sources[frame.source], self._sources[frame.source]
        now_ns = self._clock.now_ns
        if not 0 <= frame.score <= 1:
            state.fail(frame.fault or Cause.INVALID, now_ns)
            return

        stamp_ns = frame.ros_ns if frame.stamp_ns is None else frame.stamp_ns
        age_ns = frame.ros_ns - stamp_ns
        # A frozen camera's one stamp grows as old as any other time base's, but that is `stale`.
        foreign = age_ns < -FUTURE_TOLERANCE_NS or (
            age_ns > OTHER_TIME_BASE_NS and stamp_ns != state.seen_stamp_ns
        )
        state.seen_stamp_ns = stamp_ns
        if foreign:
            state.fail(Cause.CLOCK, now_ns)

        positive = frame.score >= source.threshold
        band = source.band if source.band and frame.score >= source.band.bottom else None
        newer = state.is_newer(stamp_ns, frame.counted)
        if foreign or not (time_runs and newer and age_ns <= self._budget_ns):
            if positive or band:
                state.hold(Cause.HAZARD if positive else Cause.ESCALATION, now_ns)
            return

        state.accept(stamp_ns, frame.counted, now_ns)
        if band and not positive:
            # Waiting keeps a stop, but not another wait: overlapping ones would never end.
            stopped = any(each.holds or not each.shown_clear for each in self._sources.values())
            stops = stopped or band.pending is Pending.STOP
            state.questions[stamp_ns] = Question(now_ns, now_ns - age_ns + self._budget_ns, stops)
        if state.holds:
            state.release(now_ns - self._hold_ns)
        key = ~stamp_ns if frame.counted else stamp_ns  # Detections may have a count's stamp.
        self._enter_window(state, key, None if band and not positive else positive)

    def _enter_window(self, state: SourceState, key: int, positive: bool | None) -> None:
        trigger = self.policy.trigger
        # Verdicts may have cleared the window since the last frame; only a frame acts on that.
        was_clear = state.shown_clear or state.looks_clear(trigger.clear_frames)
        if positive:
            state.doubt(self._clock.now_ns)
        state.window[key] = positive
        if len(state.window) > trigger.of:
            del state.window[next(iter(state.window))]
        state.shown_clear = was_clear or state.looks_clear(trigger.clear_frames)
        if state.count(True) >= trigger.frames:
            state.hold(Cause.HAZARD, self._clock.now_ns)

    def _on_verdict(self, verdict: Verdict) -> None:
        if not self.awaits(verdict.source, verdict.stamp_ns):
            return
        state, band = self._sources[verdict.source], self.policy.sources[verdict.source].band
        arrived_ns = state.questions.pop(verdict.stamp_ns).arrived_ns
        if band is None or not 0 <= verdict.score <= 1:
            state.hold(Cause.ESCALATION, self._clock.now_ns)
            return

        opinion = band.opinion(verdict.score)
        if opinion is Opinion.UNSURE:
            state.hold(Cause.ESCALATION, arrived_ns)
            state.unsure_ns = max(arrived_ns, state.unsure_ns or 0)
            return
        in_window = verdict.stamp_ns in state.window
        if in_window:
            state.window[verdict.stamp_ns] = opinion is Opinion.HAZARD
        if opinion is Opinion.CLEAR:
            state.cleared_behind += not in_window and arrived_ns > state.doubted_ns
            return
        state.doubt(self._clock.now_ns)
        # Once its frame has left the window, a hazard cannot be debounced, so it stops at once.
        if not in_window or state.count(True) >= self.policy.trigger.frames:
            state.hold(Cause.HAZARD, arrived_ns)

    def _on_drive(self, drive: Drive) -> None:
        now_ns = self._clock.now_ns
        for name, score, _, fault in drive.rechecks:
            source, state = self.policy.sources[name], self._sources[name]
            if fault is not None:
                state.fail(fault, now_ns)
            elif score >= source.threshold:
                state.hold(Cause.HAZARD, now_ns)
            elif source.band and score >= source.band.bottom:
                state.hold(Cause.ESCALATION, now_ns)  # The next frame asks the verifier.

    def _on_fault(self, fault: Fault) -> None:
        if fault.cause is Cause.SHUTDOWN:
            self._exiting = True
            return
        now_ns = self._clock.now_ns
        longer_ns = 0 if fault.hold_ns is None else fault.hold_ns - self._hold_ns
        for name, state in self._sources.items():
            if fault.source in (None, name):
                state.hold(fault.cause, now_ns + longer_ns)
                state.forget_scene(now_ns)

    def _on_swap(self, swap: Swap) -> None:
        policy, now_ns = swap.policy, self._clock.now_ns
        for state in self._sources.values():
            state.forget_scene(now_ns)
            state.abandon_questions(now_ns)
            if swap.keeps_holds:
                state.keep_ends(self._hold_ns - policy.hold_ns, now_ns)
        kept = {name: self._sources.pop(name, SourceState()) for name in policy.sources}
        # Renaming or dropping a source must not cut its hold short.
        for dropped in self._sources.values():
            for cause, since_ns in dropped.holds.items():
                for state in kept.values():
                    state.hold(cause, since_ns)
        self._sources = kept
        self._adopt(policy)

    def _decide(self) -> Decision:
        owners: dict[Cause, str | None] = {Cause.SHUTDOWN: None} if self._exiting else {}
        unsure = False
        for name, state in self._sources.items():
            unsure |= state.unsure_ns is not None
            for cause in state.causes():
                owners.setdefault(cause, name)
        if not owners:
            return CONTINUE
        causes = tuple(sorted(owners))
        return Decision(causes, owners[causes[0]], unsure)
