"""What was decided before any result was known. Field names are those of the file."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from enum import Enum
from pathlib import Path

from decision_node.core.policy import Policy
from decision_node.stats.rates import SLACK_PER_STOP_S
from decision_node.tuning.requirements import Requirements, deadline_for
from decision_node.tuning.sweep import ROUNDING


class Metric(str, Enum):
    RECALL = "recall"
    CERTIFIED_EVENT_RECALL = "certified_event_recall"
    PRECISION = "precision"
    F_BETA = "f_beta"
    FALSE_STOPS_PER_HOUR = "false_stops_per_hour"
    NEEDLESS_S_PER_HOUR = "needless_s_per_hour"
    BRIER = "brier"
    VALID_SHARE = "valid_share"
    P95_LATENCY_MS = "p95_latency_ms"
    RATE_HZ = "rate_hz"
    COST = "cost"

    @property
    def sign(self) -> int:
        """1 when more is better, -1 when less is."""
        less = (*OF_STOPS, Metric.BRIER, Metric.P95_LATENCY_MS, Metric.COST)
        return -1 if self in less else 1

    @property
    def is_share(self) -> bool:
        return self not in (*OF_STOPS, *BUDGET)


OF_STOPS = (Metric.FALSE_STOPS_PER_HOUR, Metric.NEEDLESS_S_PER_HOUR)
BUDGET = (Metric.P95_LATENCY_MS, Metric.RATE_HZ, Metric.COST)
QUALITY = tuple(metric for metric in Metric if metric not in BUDGET)
RANKING = tuple(metric for metric in QUALITY if metric is not Metric.CERTIFIED_EVENT_RECALL)
"""A bound on recall moves in steps, and has no paired interval."""


class Aggregation(str, Enum):
    OVERALL = "overall"
    MACRO = "macro"
    WORST = "worst"


@dataclass(frozen=True)
class Bar:
    """A limit on one figure."""

    metric: Metric
    limit: float
    strict: bool = False
    over: Aggregation = Aggregation.OVERALL
    weighted: bool = False
    """Back to the production mix."""

    @property
    def key(self) -> str:
        """Where the specification has it."""
        return f"{'budget' if self.metric in BUDGET else 'bars'}.{self.metric.value}"

    @property
    def name(self) -> str:
        scope = {
            Aggregation.OVERALL: [],
            Aggregation.MACRO: ["macro"],
            Aggregation.WORST: ["worst stratum"],
        }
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


Fact = str | float | bool


@dataclass(frozen=True)
class DataSection:
    test: tuple[Path, ...]
    holdout: tuple[Path, ...] = ()
    sampling: str | None = None
    labelling: str | None = None
    hardware: str | None = None
    """What the detectors ran on while the data was recorded."""
    min_kappa: float | None = None
    production_mix: Mapping[str, Mapping[str, float]] = field(default_factory=dict)
    tags: Mapping[str, Mapping[str, list[str]]] = field(default_factory=dict)
    """For each tag and value, patterns for the names of the recordings that have it."""
    policy: Path | None = None
    labels: tuple[Path, ...] = ()
    holdout_labels: tuple[Path, ...] = ()
    msg_path: tuple[Path, ...] = ()
    label_topic: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None


@dataclass(frozen=True)
class Candidate:
    """``test``, ``holdout`` and ``policy`` are the data's, unless it has its own."""

    name: str
    test: tuple[Path, ...]
    holdout: tuple[Path, ...]
    policy: Path | None
    score_column: str | None = None
    source: str | None = None
    verifier_column: str | None = None
    max_escalation: float | None = None
    cost: float | None = None
    facts: Mapping[str, Fact] = field(default_factory=dict)
    model: Path | None = None
    latency_column: str | None = None
    verifier_latency_column: str | None = None
    p95_latency_ms: float | None = None
    rate_hz: float | None = None


@dataclass(frozen=True)
class Disqualifier:
    fact: str
    one_of: Sequence[Fact] = ()
    none_of: Sequence[Fact] = ()
    because: str | None = None

    def objection(self, candidate: Candidate) -> str | None:
        value = candidate.facts[self.fact]
        listed = any(
            value == each or str(value).casefold() == str(each).casefold()
            for each in self.one_of or self.none_of
        )
        if listed != bool(self.one_of):
            return None
        reason = f" ({self.because})" if self.because else ""
        return f"disqualified: {self.fact} is {value}{reason}"


class TieWinner(str, Enum):
    CHEAPER = "cheaper"
    FASTER = "faster"
    FIRST_LISTED = "first_listed"


@dataclass(frozen=True)
class Rule:
    rank_by: Metric
    max_candidates: int
    """The number of candidates among which a certificate's risk is divided."""
    weighted: bool = False
    tie_margin: float = 0.0
    tie_winner: TieWinner = TieWinner.CHEAPER
    splits: int = 5


@dataclass(frozen=True)
class Specification:
    path: Path
    sha256: str
    decision: str
    owners: tuple[str, ...]
    authored: date
    review_by: date
    data: DataSection
    strata: tuple[str, ...]
    min_events: int
    candidates: tuple[Candidate, ...]
    disqualifiers: tuple[Disqualifier, ...]
    tuning: Requirements
    hold_s: float | None
    bars: tuple[Bar, ...]
    budget: tuple[Bar, ...]
    rule: Rule
    deadline_given: bool = False

    def for_policy(self, policy: Policy) -> Specification:
        """With a deadline that a candidate's stopping path can meet."""
        deadline_s = deadline_for(policy, self.tuning.deadline_s, self.deadline_given)
        return replace(self, tuning=replace(self.tuning, deadline_s=deadline_s))

    def implied_bars(self, hold_s: float) -> list[Bar]:
        """A limit on false stops also limits needless time, unless that has a bar of its own."""
        if any(bar.metric is Metric.NEEDLESS_S_PER_HOUR for bar in self.bars):
            return []
        seconds = hold_s + SLACK_PER_STOP_S
        return [
            replace(bar, metric=Metric.NEEDLESS_S_PER_HOUR, limit=bar.limit * seconds, strict=False)
            for bar in self.bars
            if bar.metric is Metric.FALSE_STOPS_PER_HOUR
        ]

    def objections(self, candidate: Candidate) -> list[str]:
        return [said for each in self.disqualifiers if (said := each.objection(candidate))]
