"""Stretches of time, and weights that change over time."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from decision_node.core.units import NS_PER_S
from decision_node.recording import Flags, Floats, Ints


@dataclass(frozen=True)
class Spans:
    """Stretches ``[start, end)``. The methods that look a time up need them sorted and apart."""

    start_ns: Ints
    end_ns: Ints

    @classmethod
    def of(cls, pairs: Iterable[tuple[int, int]]) -> Spans:
        return cls(*np.array(list(pairs), np.int64).reshape(-1, 2).T)

    def __len__(self) -> int:
        return len(self.start_ns)

    @property
    def length_ns(self) -> Ints:
        return self.end_ns - self.start_ns

    def take(self, kept: Flags | Ints) -> Spans:
        return Spans(self.start_ns[kept], self.end_ns[kept])

    def clip(self, start_ns: int, end_ns: int) -> Spans:
        cut = Spans(self.start_ns.clip(start_ns, end_ns), self.end_ns.clip(start_ns, end_ns))
        return cut.take(cut.length_ns > 0)

    def covers(self, time_ns: Ints) -> Flags:
        return self.touches(Spans(time_ns, time_ns + 1))

    def touches(self, others: Spans) -> Flags:
        """For each of the others, whether it shares a moment with these."""
        begun = np.searchsorted(self.start_ns, others.end_ns)
        return begun > np.searchsorted(self.end_ns, others.start_ns, side="right")

    def index(self, time_ns: Ints) -> Ints:
        """The last span that starts at or before each time, or -1."""
        return np.searchsorted(self.start_ns, time_ns, side="right") - 1


def union(*parts: Spans) -> Spans:
    """The time in any of some spans, sorted, with those that meet made one."""
    start_ns = np.sort(np.concatenate([part.start_ns for part in parts]), kind="stable")
    end_ns = np.sort(np.concatenate([part.end_ns for part in parts]), kind="stable")
    first, last = join_spans(start_ns, end_ns, under_ns=1)
    return Spans(start_ns[first], end_ns[last])


def combine(rule: Callable[..., Flags], *parts: Spans) -> Spans:
    """The time for which the rule holds. It is told whether each part covers that time."""
    edges_ns = np.unique(np.concatenate([ns for p in parts for ns in (p.start_ns, p.end_ns)]))
    pieces = Spans(edges_ns[:-1], edges_ns[1:])
    return union(pieces.take(rule(*(part.covers(pieces.start_ns) for part in parts))))


def common(*parts: Spans) -> Spans:
    """The time that all of the parts cover."""
    return parts[0] if len(parts) == 1 else combine(lambda *inside: np.all(inside, axis=0), *parts)


def minus(whole: Spans, removed: Spans) -> Spans:
    return combine(lambda inside, gone: inside & ~gone, whole, removed)


def join_spans(start_ns: Ints, end_ns: Ints, under_ns: int) -> tuple[Ints, Ints]:
    """The first and the last index of each run of sorted spans that lie under a gap apart."""
    apart = start_ns[1:] - end_ns[:-1] >= under_ns
    edge = np.ones(min(len(start_ns), 1), bool)
    first, last = np.concatenate([edge, apart]), np.concatenate([apart, edge])
    return np.flatnonzero(first), np.flatnonzero(last)


@dataclass(frozen=True)
class Weights:
    """How much each moment counts: a value for each of some spans, and 0 between them."""

    spans: Spans
    values: Floats

    @classmethod
    def over(cls, spans: Spans) -> Weights:
        return cls(spans, np.ones(len(spans)))

    def at(self, time_ns: Ints) -> Floats:
        latest = np.append(self.values, 0)[self.spans.index(time_ns)]
        return np.where(self.spans.covers(time_ns), latest, 0.0)

    def at_least(self, value: float) -> Weights:
        return Weights(self.spans, np.maximum(self.values, value))

    def within(self, kept: Spans) -> Weights:
        edges = (self.spans.start_ns, self.spans.end_ns, kept.start_ns, kept.end_ns)
        edges_ns = np.unique(np.concatenate(edges))
        pieces = Spans(edges_ns[:-1], edges_ns[1:])
        pieces = pieces.take(self.spans.covers(pieces.start_ns) & kept.covers(pieces.start_ns))
        return Weights(pieces, self.at(pieces.start_ns))

    def seconds(self, spans: Spans) -> Floats:
        """The weighted length of each span."""
        return (self._until_ns(spans.end_ns) - self._until_ns(spans.start_ns)) / NS_PER_S

    @property
    def total_s(self) -> float:
        return float(self.values @ self.spans.length_ns) / NS_PER_S

    def _until_ns(self, time_ns: Ints) -> Floats:
        over = np.searchsorted(self.spans.end_ns, time_ns, side="right")
        whole_ns = np.append(0, np.cumsum(self.values * self.spans.length_ns))
        into_ns = np.maximum(time_ns - np.append(self.spans.start_ns, 0)[over], 0)
        until_ns: Floats = whole_ns[over] + np.append(self.values, 0)[over] * into_ns
        return until_ns
