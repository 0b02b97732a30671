"""The figures that a specification may limit, and how one limit is judged."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum

from decision_node.tuning.sweep import ROUNDING


class Metric(str, Enum):
    RECALL = "recall"
    CERTIFIED_EVENT_RECALL = "certified_event_recall"
    PRECISION = "precision"
    F_BETA = "f_beta"
    FALSE_STOPS_PER_HOUR = "false_stops_per_hour"
    BRIER = "brier"
    VALID_SHARE = "valid_share"
    P95_LATENCY_MS = "p95_latency_ms"
    RATE_HZ = "rate_hz"
    COST = "cost"

    @property
    def sign(self) -> int:
        """1 when more is better, -1 when less is."""
        less = (Metric.FALSE_STOPS_PER_HOUR, Metric.BRIER, Metric.P95_LATENCY_MS, Metric.COST)
        return -1 if self in less else 1

    @property
    def is_share(self) -> bool:
        return self not in (Metric.FALSE_STOPS_PER_HOUR, *BUDGET)


BUDGET = (Metric.P95_LATENCY_MS, Metric.RATE_HZ, Metric.COST)
QUALITY = tuple(metric for metric in Metric if metric not in BUDGET)
RANKING = tuple(metric for metric in QUALITY if metric is not Metric.CERTIFIED_EVENT_RECALL)
"""A bound on recall moves in steps, and has no paired interval."""


class Over(str, Enum):
    OVERALL = "overall"
    MACRO = "macro"
    WORST = "worst"


@dataclass(frozen=True)
class Bar:
    metric: Metric
    limit: float
    strict: bool = False
    over: Over = Over.OVERALL
    weighted: bool = False
    """Back to the production mix."""

    @property
    def key(self) -> str:
        """Where the specification has it."""
        return f"{'budget' if self.metric in BUDGET else 'bars'}.{self.metric.value}"

    @property
    def name(self) -> str:
        scope = {Over.OVERALL: [], Over.MACRO: ["macro"], Over.WORST: ["worst stratum"]}
        words = ", ".join(scope[self.over] + ["weighted"] * self.weighted)
        return self.metric.value + (f" ({words})" if words else "")

    @property
    def condition(self) -> str:
        return f"{'>' if self.metric.sign > 0 else '<'}{'' if self.strict else '='} {self.limit:g}"

    def admits(self, value: float) -> bool:
        """NaN, a figure that does not exist, never passes."""
        margin, slack = self.metric.sign * (value - self.limit), ROUNDING * max(self.limit, 1)
        return margin > slack if self.strict else margin >= -slack


@dataclass(frozen=True)
class Check:
    bar: Bar
    value: float
    stratum: str | None = None
    """The worst one, for a bar that asks for it."""
    declared: bool = False
    """The specification says so, and nothing measured it."""

    @property
    def passed(self) -> bool:
        return self.bar.admits(self.value)

    @property
    def missed_by(self) -> float:
        return 0.0 if self.passed else abs(self.value - self.bar.limit)

    @property
    def failure(self) -> str:
        bar, where = self.bar, f" in {self.stratum}" if self.stratum else ""
        if math.isnan(self.value):
            return f"{bar.name} has no figure{where}, and must be {bar.condition}"
        return (
            f"{bar.name} is {self.value:.4g}{where}{' (declared)' if self.declared else ''} and "
            f"must be {bar.condition}: missed by {self.missed_by:.3g}"
        )
