"""How a running node is doing: the one value behind ``/diagnostics`` and the metrics endpoint."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

from decision_node.core.decision import Decision
from decision_node.core.inputs import Frame
from decision_node.core.machine import FUTURE_TOLERANCE_NS, OTHER_TIME_BASE_NS
from decision_node.core.output import Output
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.health.alarm import AlarmState
from decision_node.health.drift import Drift, DriftWatcher

RECENT_FRAMES = 300
RECENT_NS = 10 * NS_PER_S
CUT_OFF_SCORE = 0.15
CUT_OFF_FRAMES = 100


@dataclass(frozen=True)
class Latency:
    """From a frame's stamp to its decision."""

    p50_ms: float
    p95_ms: float
    p99_ms: float


@dataclass(frozen=True)
class SourceHealth:
    """Counts run from the node's start; the rate and the latency are recent."""

    name: str
    frames: int
    overruns: int
    rate_hz: float
    age_s: float | None
    """Since the last frame; None before the first."""
    latency: Latency | None
    drift: Drift | None


@dataclass(frozen=True)
class RecorderHealth:
    problem: str | None
    """Why it is not recording now, if it is not."""
    lost_entries: int
    dropped_messages: int = 0
    gb_per_hour: float = 0.0
    missing_topics: tuple[str, ...] = ()
    """Each listed topic that is not being recorded, with the reason."""


@dataclass(frozen=True)
class Health:
    robot_id: str
    policy_id: str
    certified: bool
    decision: Decision
    output: Output
    sources: tuple[SourceHealth, ...]
    stops: AlarmState
    false_stop_marks: AlarmState
    missed_stop_marks: AlarmState
    recorder: RecorderHealth | None
    """None when recording is off."""


class SourceWatch:
    """A running source's recent history, and why it is not giving good frames, in words."""

    def __init__(self, name: str, policy: Policy) -> None:
        self.name = name
        self.last: Frame | None = None
        self._recent: deque[Frame] = deque(maxlen=RECENT_FRAMES)
        self._foreign: Frame | None = None
        self._frames = self._overruns = self._detections = 0
        self._lowest_score = math.inf
        self.adopt(policy)

    def adopt(self, policy: Policy) -> None:
        self._budget_ns, self._hold_ns = policy.latency_budget_ns, policy.hold_ns
        self._timeout_s = policy.sources[self.name].timeout_s
        self._drift = DriftWatcher(policy.provenance, self.name)

    def add(self, frame: Frame) -> None:
        self.last = frame
        self._recent.append(frame)
        self._frames += 1
        self._overruns += age_ns(frame) > self._budget_ns
        if _is_foreign(frame):
            self._foreign = frame
        self._drift.add(frame.score)
        if frame.score > 0:
            self._detections += 1
            self._lowest_score = min(self._lowest_score, frame.score)

    def health(self, ros_ns: int, steady_ns: int) -> SourceHealth:
        recent = [frame for frame in self._recent if steady_ns - frame.steady_ns < RECENT_NS]
        span_ns = ros_ns - recent[0].ros_ns if recent else 0
        ages_ms = sorted(age_ns(frame) / NS_PER_MS for frame in recent)
        ranks = (math.ceil(share * len(ages_ms)) - 1 for share in (0.5, 0.95, 0.99))
        return SourceHealth(
            self.name,
            self._frames,
            self._overruns,
            rate_hz=(len(recent) - 1) * NS_PER_S / span_ns if span_ns > 0 else 0.0,
            age_s=max(ros_ns - self.last.ros_ns, 0) / NS_PER_S if self.last else None,
            latency=Latency(*(ages_ms[rank] for rank in ranks)) if recent else None,
            drift=self._drift.drift(steady_ns),
        )

    def cut_off_warning(self) -> str | None:
        if self._detections < CUT_OFF_FRAMES or self._lowest_score < CUT_OFF_SCORE:
            return None
        return (
            f"{self.name} has given no score under {self._lowest_score:.2f} in "
            f"{self._detections} detections, and tuning cannot go below the detector's own "
            "cut-off; lower that to about 0.05"
        )

    @property
    def foreign(self) -> Frame | None:
        """The latest frame whose stamp is on another clock, while that still holds the robot."""
        last, earlier = self.last, self._foreign
        if last is None or _is_foreign(last):
            return last
        return earlier if earlier and 0 <= last.ros_ns - earlier.ros_ns <= self._hold_ns else None

    def explain(self, ros_ns: int, sim_time: bool, clock_fault: bool) -> str | None:
        """What is wrong with the timing of the latest frames, if anything is."""
        if self.last is None:
            return "no frame has arrived"
        if ros_ns - self.last.ros_ns > to_ns(self._timeout_s):
            silent_s = (ros_ns - self.last.ros_ns) / NS_PER_S
            return f"no frame for {silent_s:.1f} s, and the timeout is {self._timeout_s:g}"
        stamp_ns, age = self.last.stamp_ns, age_ns(self.last)
        if stamp_ns == 0:
            return "stamps are 0; the detector must copy its image's stamp"
        if stamp_ns and len(self._recent) > 1 and stamp_ns == self._recent[-2].stamp_ns:
            return "frames repeat one stamp; is the camera frozen?"
        if clock_fault and (foreign := self.foreign):
            age = age_ns(foreign)
            return (
                f"stamps are {abs(age) / NS_PER_S:,.2f} s {'behind' if age > 0 else 'ahead of'} "
                f"this node's clock; use_sim_time is {str(sim_time).lower()} here: make it the "
                "same as the detector's, or synchronise the machines' clocks"
            )
        if age > self._budget_ns:
            budget_ms = self._budget_ns / NS_PER_MS
            return f"frames are {age / NS_PER_MS:.0f} ms old and the budget is {budget_ms:g}"
        return None


def _is_foreign(frame: Frame) -> bool:
    return not -FUTURE_TOLERANCE_NS <= age_ns(frame) <= OTHER_TIME_BASE_NS


def age_ns(frame: Frame) -> int:
    return 0 if frame.stamp_ns is None else frame.ros_ns - frame.stamp_ns
