"""What several labellers say of one recording, and how well they agree."""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.labels.label_file import Interval
from decision_node.recording import Flags, Ints, Label

SILENT = -2
"""Beside the values of ``Label``: this labeller did not look, which is not the same as unsure."""

MAX_LABELLERS = 50

Votes = NDArray[np.int8]


class LabelPieces:
    """A recording cut at every edge of its labels, so that nothing changes inside a piece."""

    def __init__(self, rows: Iterable[Interval], *more_edges_ns: Ints) -> None:
        edges = np.array([(row.start_ns, row.end_ns) for row in rows], np.int64).ravel()
        self.edges_ns: Ints = np.unique(np.concatenate([edges, *more_edges_ns]))
        self.start_ns, self.end_ns = self.edges_ns[:-1], self.edges_ns[1:]
        self.length_ns = self.end_ns - self.start_ns

    def pieces(self, row: Interval) -> slice:
        return slice(*self.edges_ns.searchsorted((row.start_ns, row.end_ns)))

    def covered(self, rows: Iterable[Interval]) -> Flags:
        inside = np.zeros(len(self.start_ns), bool)
        for row in rows:
            inside[self.pieces(row)] = True
        return inside

    def votes(self, rows: Sequence[Interval]) -> dict[str, Votes]:
        """Each labeller's word on each piece. A later ``at`` is a change of mind."""
        by_labeller = defaultdict(list)
        for row in sorted(rows, key=lambda row: row.made_s):
            by_labeller[row.labeller].append(row)
        if len(by_labeller) > MAX_LABELLERS:
            raise InputError(
                f"{rows[-1].origin}: one recording has over {MAX_LABELLERS} labellers; "
                "the column called by should hold a name, and nothing that changes from row to row"
            )
        votes = {}
        for by, own in sorted(by_labeller.items()):
            refuse_contradictions(own)
            votes[by] = np.full(len(self.start_ns), SILENT, np.int8)
            for row in own:
                votes[by][self.pieces(row)] = row.label
        return votes

    def majority(self, votes: Iterable[Votes]) -> tuple[Votes, Flags]:
        """The word of more than half of those who looked, and the pieces that have none."""
        ballots = np.array([np.full(len(self.start_ns), SILENT, np.int8), *votes])
        voters = (ballots != SILENT).sum(axis=0)
        result = ballots[0].copy()
        for label in Label:
            result[2 * (ballots == label).sum(axis=0) > voters] = label
        disputed = (voters > 0) & (result == SILENT)
        result[disputed] = Label.UNLABELLED
        return result, disputed


def refuse_contradictions(rows: Sequence[Interval]) -> None:
    """One labeller's rows may disagree only where ``at`` says which of them came later."""
    furthest: dict[tuple[Label, float], Interval] = {}
    for row in sorted(rows, key=lambda row: row.start_ns):
        furthest = {key: each for key, each in furthest.items() if each.end_ns > row.start_ns}
        for other in furthest.values():
            ordered = row.made_s and other.made_s and row.made_s != other.made_s
            if other.label != row.label and not ordered:
                raise InputError(
                    f"{row.origin} overlaps {other.origin} with another label; shorten one, name "
                    "their two labellers in a column called by, or date both in a column called "
                    "at, such as 2026-03-01T14:30:00"
                )
        if row.end_ns > furthest.setdefault((row.label, row.made_s), row).end_ns:
            furthest[row.label, row.made_s] = row


def cohens_kappa(first: ArrayLike, second: ArrayLike, weight: ArrayLike | None = None) -> float:
    """Agreement beyond chance of two labellers on the same items (Cohen, 1960).

    NaN where it has no meaning: with no items, or when both only ever used one label.
    """
    first, second = np.asarray(first), np.asarray(second)
    share = np.ones(len(first)) if weight is None else np.asarray(weight, float)
    labels = np.union1d(first[share > 0], second[share > 0])
    if len(labels) < 2:
        return math.nan
    share = share / share.sum()
    by_chance = sum(share[first == label].sum() * share[second == label].sum() for label in labels)
    return float(1 - share[first != second].sum() / (1 - by_chance))


@dataclass(frozen=True)
class Agreement:
    """The seconds that two labellers both decided: clear/clear, clear/hazard, and so on."""

    seconds: tuple[float, ...] = (0.0, 0.0, 0.0, 0.0)

    @classmethod
    def between(cls, first: Votes, second: Votes, length_ns: Ints) -> Agreement:
        both = (first >= 0) & (second >= 0)
        cells = np.bincount(2 * first[both] + second[both], length_ns[both], minlength=4)
        return cls(tuple((cells / NS_PER_S).tolist()))

    def __add__(self, other: Agreement) -> Agreement:
        return Agreement(tuple(a + b for a, b in zip(self.seconds, other.seconds, strict=True)))

    @property
    def shared_s(self) -> float:
        return sum(self.seconds)

    @property
    def kappa(self) -> float:
        return cohens_kappa((0, 0, 1, 1), (0, 1, 0, 1), self.seconds)

    def __str__(self) -> str:
        kappa = "undefined" if math.isnan(self.kappa) else f"{self.kappa:.2f}"
        return f"kappa {kappa} over {self.shared_s:,.1f} s"


def pair_agreements(
    recordings: Iterable[tuple[LabelPieces, Mapping[str, Votes]]],
) -> dict[tuple[str, str], Agreement]:
    """For every two labellers who decided some of the same time, over all the recordings."""
    pairs: dict[tuple[str, str], Agreement] = defaultdict(Agreement)
    for timeline, votes in recordings:
        for first, second in itertools.combinations(sorted(votes), 2):
            pairs[first, second] += Agreement.between(
                votes[first], votes[second], timeline.length_ns
            )
    return {pair: agreement for pair, agreement in pairs.items() if agreement.shared_s}
