"""What was decided before any result was known. Field names are those of the file."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import Enum
from pathlib import Path

from decision_node.evaluation.bars import Bar, Metric
from decision_node.tuning.requirements import Requirements

Fact = str | float | bool


@dataclass(frozen=True)
class Data:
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
    data: Data
    strata: tuple[str, ...]
    min_events: int
    candidates: tuple[Candidate, ...]
    disqualifiers: tuple[Disqualifier, ...]
    tuning: Requirements
    hold_s: float | None
    bars: tuple[Bar, ...]
    budget: tuple[Bar, ...]
    rule: Rule

    def objections(self, candidate: Candidate) -> list[str]:
        return [said for each in self.disqualifiers if (said := each.objection(candidate))]
