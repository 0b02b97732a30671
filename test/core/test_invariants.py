"""Whatever happens, in whatever order: the invariants that docs/safety.md promises.

The bookkeeping here knows only what went in. It never looks inside the machine.
"""

import json
import math
from dataclasses import dataclass, field

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule

from decision_node.core.decision import SIGHTINGS, Cause
from decision_node.core.inputs import Action, Command, Fault, Frame, Swap, Tick, Verdict
from decision_node.core.machine import Machine
from decision_node.core.output import OutputStage
from decision_node.core.policy import Band, Pending, Policy, Trigger
from test.support.policies import make_source

MS = 1_000_000
NAMES = ("front", "rear")
BUDGET_NS, TIMEOUT_NS, THRESHOLD, BOTTOM = 100 * MS, 300 * MS, 0.5, 0.3

sources = st.sampled_from(NAMES)
pauses_ms = st.sampled_from([0, 1, 10, 33, 100, 301])
bands = st.sampled_from([None, Band(BOTTOM, 0.2, 0.8), Band(BOTTOM, 0.2, 0.8, Pending.WAIT)])
policies = st.builds(
    Policy,
    st.fixed_dictionaries({name: st.builds(make_source, band=bands) for name in NAMES}),
    trigger=st.sampled_from([Trigger(1, 1), Trigger(1, 3), Trigger(2, 3), Trigger(2, 2)]),
    hold_s=st.sampled_from([0, 0.05, 0.5]),
)


@dataclass
class Seen:
    good_ns: float = -math.inf
    stamp_ns: float = -math.inf
    scores: list = field(default_factory=list)
    asked: dict = field(default_factory=dict)
    cause_ns: float = -math.inf
    stop_until_ns: float = -math.inf
    needs_frame: bool = True


class Robot(RuleBasedStateMachine):
    @initialize(policy=policies, latch=st.booleans())
    def start(self, policy, latch):
        self.machine, self.twin = Machine(policy), Machine(policy)
        self.stage = OutputStage(latch=latch, bypass_ns=400 * MS)
        self.ros_ns, self.steady_ns, self.elapsed_ns = 10**15, 0, 0
        self.moved_ns, self.bypassed_ns = 0, -math.inf
        self.seen = {name: Seen() for name in NAMES}
        self.recover()

    def wait(self, ms):
        self.ros_ns += ms * MS
        self.steady_ns += ms * MS
        self.elapsed_ns += ms * MS
        if ms:
            self.moved_ns = self.steady_ns

    def must_stop(self, name, fault=False):
        seen = self.seen[name]
        seen.stop_until_ns = max(seen.stop_until_ns, self.elapsed_ns + self.machine.policy.hold_ns)
        seen.cause_ns, seen.needs_frame = self.elapsed_ns, True
        if fault:
            seen.scores.clear()

    def step(self, kind, *values):
        item = kind(self.ros_ns, self.steady_ns, *values)
        before, latched = self.machine.decision, self.stage.latched
        decision = self.machine.step(item)
        output = self.stage.step(item, decision)

        assert self.twin.step(item) == decision
        assert list(decision.causes) == sorted(set(decision.causes))
        if kind is not Frame:
            ended = set(before.causes) - set(decision.causes)
            if Cause.STALE in decision.causes:  # Start-up is shown again once `stale` has ended.
                ended.discard(Cause.STARTUP)
            assert ended <= ({Cause.ESCALATION} if kind is Verdict else set())
        if not decision.stop:
            self.check_evidence()
        if decision.stop and not output.stop:
            assert SIGHTINGS.issuperset(decision.causes)
            assert self.elapsed_ns - self.bypassed_ns < self.stage.bypass_ns
        if latched and not output.stop:
            assert item.action is Action.RESET
        return decision

    def check_evidence(self):
        policy = self.machine.policy
        assert self.steady_ns - self.moved_ns < 1000 * MS
        for name, seen in self.seen.items():
            assert self.elapsed_ns - seen.good_ns <= TIMEOUT_NS
            assert not seen.needs_frame
            assert seen.good_ns >= seen.stop_until_ns
            assert sum(score < THRESHOLD for score in seen.scores) >= policy.trigger.clear_frames
            for stamp_ns in seen.asked:
                assert policy.sources[name].band.pending is Pending.WAIT
                assert self.ros_ns - stamp_ns <= BUDGET_NS

    @rule(
        name=sources,
        pause_ms=pauses_ms,
        age_ms=st.sampled_from([0, 0, 0, 40, 100, 101, 500, -20, -21, 60_000]),
        score=st.sampled_from([0.0, 0.1, 0.1, 0.3, 0.4, 0.5, 1.0, 1.5, math.nan]),
    )
    def frame(self, name, pause_ms, age_ms, score):
        self.wait(pause_ms)
        seen, policy, stamp_ns = self.seen[name], self.machine.policy, self.ros_ns - age_ms * MS
        doubtful = policy.sources[name].band and BOTTOM <= score < THRESHOLD
        if not 0 <= score <= 1 or age_ms < -20:
            self.must_stop(name, fault=True)
        elif age_ms <= 100 and stamp_ns > seen.stamp_ns and self.time_runs():
            if -math.inf < seen.good_ns < self.elapsed_ns - TIMEOUT_NS:
                self.must_stop(name, fault=True)
            seen.good_ns, seen.stamp_ns, seen.needs_frame = self.elapsed_ns, stamp_ns, False
            seen.scores.append(score)
            positives = sum(s >= THRESHOLD for s in seen.scores[-policy.trigger.of :])
            if positives >= policy.trigger.frames:
                self.must_stop(name)
            if doubtful:
                seen.asked[stamp_ns] = None
        elif score >= THRESHOLD or doubtful:
            self.must_stop(name)
        # An overdue question has become a held stop, which frames may now end.
        seen.asked = {s: None for s in seen.asked if self.ros_ns - s <= BUDGET_NS}
        self.step(Frame, name, stamp_ns, score)

    def time_runs(self):
        return self.steady_ns - self.moved_ns < 1000 * MS

    @precondition(lambda self: any(seen.asked for seen in self.seen.values()))
    @rule(data=st.data(), pause_ms=pauses_ms, score=st.sampled_from([0.0, 0.5, 1.0, math.nan]))
    def verdict(self, data, pause_ms, score):
        asked = [(name, stamp_ns) for name, seen in self.seen.items() for stamp_ns in seen.asked]
        name, stamp_ns = data.draw(st.sampled_from(asked))
        self.wait(pause_ms)
        del self.seen[name].asked[stamp_ns]
        debounced = score == 1 and self.machine.policy.trigger.frames > 1
        if self.ros_ns - stamp_ns > BUDGET_NS or not (score == 0 or debounced):
            self.seen[name].needs_frame |= self.machine.awaits(name, stamp_ns)
        self.step(Verdict, name, stamp_ns, score)

    @rule(pause_ms=pauses_ms)
    def tick(self, pause_ms):
        self.wait(pause_ms)
        self.step(Tick)

    @rule(ms=st.sampled_from([500, 1000]))
    def time_stands_still(self, ms):
        self.steady_ns += ms * MS
        self.step(Tick)

    @rule(ms=st.sampled_from([1, 200, 10**6]))
    def time_jumps_back(self, ms):
        self.ros_ns -= ms * MS
        self.moved_ns = self.steady_ns
        for name, seen in self.seen.items():
            seen.stamp_ns, seen.asked = -math.inf, {}
            self.must_stop(name, fault=True)
        assert self.step(Tick).reason <= Cause.CLOCK

    @rule(name=sources, cause=st.sampled_from([Cause.FAULT, Cause.OVERLOAD]))
    def fault(self, name, cause):
        self.must_stop(name, fault=True)
        self.step(Fault, cause, name)

    @rule(policy=policies)
    def swap(self, policy):
        for seen in self.seen.values():
            if seen.stop_until_ns > seen.good_ns:  # The longer of the two holds applies.
                seen.stop_until_ns = max(seen.stop_until_ns, seen.cause_ns + policy.hold_ns)
            seen.scores, seen.asked, seen.needs_frame = [], {}, True
        self.step(Swap, policy)

    @rule(action=st.sampled_from(Action))
    def command(self, action):
        if action is Action.BYPASS:
            self.bypassed_ns = self.elapsed_ns
        self.step(Command, action)

    @rule()
    def rotate(self):
        snapshot = json.loads(json.dumps(self.machine.snapshot()))
        self.twin = Machine(self.machine.policy, snapshot)

    @rule()
    def recover(self):
        """Every stop ends by itself once good, clear frames come."""
        for _ in range(10):
            self.frame("front", 100, 0, 0.0)
            self.frame("rear", 0, 0, 0.0)
        assert not self.machine.decision.stop


TestRobot = Robot.TestCase
TestRobot.settings = settings(max_examples=300, stateful_step_count=40)
