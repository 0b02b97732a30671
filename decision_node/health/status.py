"""How a running node is doing: the one value behind ``/diagnostics`` and the metrics endpoint."""

from __future__ import annotations

from dataclasses import dataclass

from decision_node.core.decision import Decision
from decision_node.core.output import Output
from decision_node.health.alarm import AlarmState
from decision_node.health.drift import Drift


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
