"""How long decisions take and what they cost. A figure that the data cannot give is NaN."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from decision_node.core.policy import Policy, Reading
from decision_node.core.units import NS_PER_MS
from decision_node.recording import Flags, Floats, Frames
from decision_node.stats.counts import share
from decision_node.stats.timeline import Timeline


@dataclass(frozen=True)
class Price:
    p50_ms: float
    p95_ms: float
    cost: float
    """The time spent in both models, against that of the verifier on every frame."""


@dataclass(frozen=True)
class Timings:
    """For each of a timeline's frames."""

    detector_ms: Floats
    verifier_ms: Floats
    """What a verdict adds to the detector's time."""
    budget_ms: float
    on_demand: bool
    """False for a second detector, which runs beside the first whether or not it is asked."""

    @classmethod
    def of(cls, timeline: Timeline, policy: Policy) -> Timings:
        parts = [_latencies_ns(r.frames[timeline.source]) for r in timeline.recordings]
        detector_ns, verifier_ns = map(np.concatenate, zip(*parts, strict=True))
        on_demand = not isinstance(policy.sources[timeline.source].verifier, Reading)
        budget_ms = policy.latency_budget_ms
        return cls(detector_ns / NS_PER_MS, verifier_ns / NS_PER_MS, budget_ms, on_demand)

    def of_cascade(self, frames: Flags, escalated: Flags, answered: Flags) -> Price:
        """With no verdict in time, the decision falls at the end of the latency budget."""
        verdict_ms = np.where(answered, self.detector_ms + self.verifier_ms, self.budget_ms)
        latency_ms = np.where(escalated, verdict_ms, self.detector_ms)[frames]
        timed = frames & ~np.isnan(self.verifier_ms)
        spent_ms = self.detector_ms[timed].sum() + self.verifier_ms[timed & escalated].sum()
        cost = share(float(spent_ms), float(self.verifier_ms[timed].sum()))
        return _price(latency_ms, cost if self.on_demand else math.nan)

    def of_verifier(self, frames: Flags) -> Price:
        latency_ms = self.verifier_ms if self.on_demand else self.detector_ms + self.verifier_ms
        return _price(latency_ms[frames & ~np.isnan(latency_ms)], 1.0)


def _price(latency_ms: Floats, cost: float) -> Price:
    p50_ms, p95_ms = np.percentile(latency_ms, [50, 95]) if len(latency_ms) else [math.nan] * 2
    return Price(float(p50_ms), float(p95_ms), cost)


def _latencies_ns(frames: Frames) -> tuple[Floats, Floats]:
    detector_ns = verifier_ns = np.full(len(frames.score), np.nan)
    if frames.verdict_delay_ns is not None and frames.verifier_score is not None:
        verifier_ns = np.where(np.isnan(frames.verifier_score), np.nan, frames.verdict_delay_ns)
    if frames.detector_ns is not None:
        return frames.detector_ns.astype(float), verifier_ns - frames.detector_ns
    if frames.arrival_ns is not None and frames.stamp_ns is not None:
        age_ns = frames.arrival_ns - frames.stamp_ns
        # A table's rows arrive at their stamps, which says nothing about the detector.
        detector_ns = age_ns.astype(float) if age_ns.any() else detector_ns
    return detector_ns, verifier_ns
