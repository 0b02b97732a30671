"""What adds up over recordings, and the figures that follow from it."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, fields

import numpy as np

from decision_node.core.decision import Cause
from decision_node.core.units import NS_PER_HOUR, NS_PER_MS
from decision_node.monitoring.health import Latency
from decision_node.recording.model import Ints, Label
from decision_node.tuning.rates import Rate, poisson_rate


@dataclass
class Episodes:
    by_reason: Counter[Cause] = field(default_factory=Counter)
    by_label: Counter[Label | None] = field(default_factory=Counter)
    """As ``judge_stops`` gives them: CLEAR is a false stop, and None a fault."""

    def add(self, reason: Cause, label: Label | None) -> None:
        self.by_reason[reason] += 1
        self.by_label[label] += 1

    @property
    def count(self) -> int:
        return self.by_reason.total()

    @property
    def false(self) -> int:
        return self.by_label[Label.CLEAR]

    @property
    def right(self) -> int:
        return self.by_label[Label.HAZARD]

    @property
    def unlabelled(self) -> int:
        return self.by_label[Label.UNLABELLED]

    def rates(self, exposure: float) -> Rates:
        counts = (self.count, self.false, self.false + self.unlabelled)
        return Rates(*(poisson_rate(count, exposure) for count in counts))


@dataclass(frozen=True)
class Rates:
    """Per hour, per moving hour or per kilometre."""

    stops: Rate
    false_stops: Rate
    upper_bound: Rate
    """False stops, if every unlabelled stop were false."""


@dataclass
class Exposure:
    """A stretch of recorded time, and what ran in it. Every field adds up."""

    recorded_ns: int = 0
    stopped_ns: int = 0
    moving_ns: int = 0
    distance_m: float = 0.0
    frames: int = 0
    overruns: int = 0
    latencies_ms: Counter[float] = field(default_factory=Counter)

    def add(self, other: Exposure) -> None:
        for name in (each.name for each in fields(self) if each.name != "latencies_ms"):
            setattr(self, name, getattr(self, name) + getattr(other, name))
        self.latencies_ms.update(other.latencies_ms)

    @property
    def latency(self) -> Latency | None:
        if not self.latencies_ms:
            return None
        values_ms, counts = np.array(sorted(self.latencies_ms.items())).T
        ranks = np.searchsorted(np.cumsum(counts), np.array([0.5, 0.95, 0.99]) * counts.sum())
        return Latency(*values_ms[ranks].tolist())


@dataclass
class Tally:
    """The fleet, or one robot, tag, day, source or policy."""

    exposure: Exposure = field(default_factory=Exposure)
    episodes: Episodes = field(default_factory=Episodes)
    with_odometry: Episodes = field(default_factory=Episodes)
    """Only these can be set against moving time and distance."""

    @property
    def hours(self) -> float:
        return self.exposure.recorded_ns / NS_PER_HOUR

    @property
    def moving_hours(self) -> float:
        return self.exposure.moving_ns / NS_PER_HOUR

    @property
    def km(self) -> float:
        return self.exposure.distance_m / 1000

    @property
    def per_hour(self) -> Rates:
        return self.episodes.rates(self.hours)

    @property
    def per_moving_hour(self) -> Rates:
        return self.with_odometry.rates(self.moving_hours)

    @property
    def per_km(self) -> Rates:
        return self.with_odometry.rates(self.km)


def latency_histogram(latency_ns: Ints) -> Counter[float]:
    """Milliseconds to three significant digits, so that its size does not grow with a fleet's."""
    step_ns = 10 ** np.floor(np.log10(np.maximum(np.abs(latency_ns), 100_000)) - 2)
    values_ns, counts = np.unique(np.round(latency_ns / step_ns) * step_ns, return_counts=True)
    return Counter(dict(zip((values_ns / NS_PER_MS).tolist(), counts.tolist(), strict=True)))
