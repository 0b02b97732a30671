"""Labels and their weights, from everything that was said of some recordings.

People's rows come first, then the recording's own topic or column, then the operator's marks,
then models that agree well enough with the first two. A judge is measured on random draws alone.
"""

from __future__ import annotations

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.labels.judge_rows import JUDGE
from decision_node.labels.label_file import Interval, Sampling
from decision_node.labels.marks import marked_intervals, staged_intervals
from decision_node.recording import (
    DISPUTE,
    HAZARD_SOURCE,
    Flags,
    Floats,
    Frames,
    Ints,
    Label,
    Labels,
    Recording,
)

SILENT = -2
"""Beside the values of ``Label``: this labeller did not look, which is not the same as unsure."""

MAX_LABELLERS = 50
MODEL_MARGIN_NS = NS_PER_S
"""No model labels time this near to anyone else's hazard. Events join across shorter gaps, so it
could otherwise move an event's start, or vouch for a start that nobody saw."""

Votes = NDArray[np.int8]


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
        """Agreement beyond chance (Cohen, 1960). NaN unless both labels were used."""
        seconds = np.array(self.seconds)
        if not (seconds[1:].any() and seconds[:-1].any()):
            return math.nan
        share = (seconds / seconds.sum()).reshape(2, 2)
        by_chance = (share.sum(axis=1) * share.sum(axis=0)).sum()
        return float(1 - (share[0, 1] + share[1, 0]) / (1 - by_chance))

    def reaches(self, min_kappa: float | None) -> bool:
        return min_kappa is not None and self.kappa >= min_kappa

    def __str__(self) -> str:
        kappa = "undefined" if math.isnan(self.kappa) else f"{self.kappa:.2f}"
        return f"kappa {kappa} over {self.shared_s:,.1f} s"


@dataclass(frozen=True, kw_only=True)
class SampledLabels(Labels):
    """With what it takes to correct a judge by the random sample."""

    people: Labels
    """Without any model's."""
    drawn: Labels
    """The random stretches, also those answered unsure. Only their times mean anything."""
    judges: Mapping[str, tuple[Labels, Agreement]]


class LabelPieces:
    """A recording cut at every edge of its labels, with all that was said of each piece."""

    def __init__(self, recording: Recording, rows: Sequence[Interval]) -> None:
        self.recording = recording
        self.rows = [row for row in rows if not row.by_model]
        self.walk_ins = list(staged_intervals(recording))
        own, marks = recording.labels, marked_intervals(recording)
        every = (*rows, *marks, *self.walk_ins)
        edges = np.array([(row.start_ns, row.end_ns) for row in every], np.int64)
        self._edges_ns: Ints = np.unique(np.concatenate([edges.ravel(), own.start_ns, own.end_ns]))
        if len(self.rows) < len(rows):
            margins_ns = np.array([[-MODEL_MARGIN_NS], [0], [MODEL_MARGIN_NS]])
            self._edges_ns = np.unique(self._edges_ns + margins_ns)
        self.start_ns, self.end_ns = self._edges_ns[:-1], self._edges_ns[1:]
        self.length_ns = self.end_ns - self.start_ns

        self.people = self._votes(self.rows)
        first = [row for row in self.rows if row.sampling is not Sampling.DISAGREEMENT]
        self.independent = self.people if len(first) == len(self.rows) else self._votes(first)
        """Without the answers that settled a dispute, which were given knowing the others'."""
        self.models = self._votes([row for row in rows if row.by_model])
        self.said, self.disputed = self._majority(self.people.values())
        self.hazard_to_some = np.zeros(len(self.start_ns), bool)
        for votes in self.people.values():
            self.hazard_to_some |= votes == Label.HAZARD
        self.own: Votes = own.at(self.start_ns)[0]
        self.own[self.own == Label.UNLABELLED] = SILENT
        self.label = self.reference = _first_of(self.said, self.own)
        for label in (Label.HAZARD, Label.CLEAR):
            marked = self._covered(mark for mark in marks if mark.label is label)
            self.label = _first_of(self.label, np.where(marked, label, SILENT).astype(np.int8))
        drawn = self._covered(row for row in self.rows if row.sampling.unbiased)
        self.unbiased = ((self.own != SILENT) & (not recording.curated)) | (drawn & ~self._led())
        self._drawn = self._covered(row for row in self.rows if row.sampling is Sampling.RANDOM)
        self._without_models = self.label

    def under(self, row: Interval) -> slice:
        return slice(*self._edges_ns.searchsorted((row.start_ns, row.end_ns)))

    @cached_property
    def model_agreements(self) -> dict[str, Agreement]:
        """People look first where a judge disagrees with the detector, which is no fair test."""
        sample = np.where(self._drawn, self.said, SILENT).astype(np.int8)
        return {
            name: Agreement.between(
                votes, sample if name.startswith(JUDGE) else self.reference, self.length_ns
            )
            for name, votes in self.models.items()
        }

    def use_models(self, names: Sequence[str]) -> None:
        said, _ = self._majority(self.models[name] for name in names if name in self.models)
        hazard = (self.label == Label.HAZARD) | self.hazard_to_some
        begun = np.searchsorted(self.start_ns[hazard] - MODEL_MARGIN_NS, self.end_ns)
        ended = np.searchsorted(self.end_ns[hazard] + MODEL_MARGIN_NS, self.start_ns, side="right")
        said[begun > ended] = SILENT
        self.label = _first_of(self.label, said)

    def chance(self) -> Floats:
        """Each piece's chance of being labelled; 0 for a random draw that does not state it.

        Whatever was picked by score is taken as certain, and stands only for itself. The random
        draws then stand for all other time, unreviewed stops included, so no moment counts twice
        however many of the stops were reviewed.
        """
        chance = np.where((self.said == SILENT) | (self.own != SILENT), 1.0, 0.0)
        for row in self.rows:
            pieces = self.under(row)
            # Settling a disagreement draws nothing new, so it leaves the first draw's chance.
            certain = row.sampling not in (Sampling.RANDOM, Sampling.DISAGREEMENT)
            stated = row.chance or float(certain)
            chance[pieces] = np.maximum(chance[pieces], stated)
        return chance

    def labels(self, weight: Floats) -> Labels:
        staged = self._covered(row for row in self.rows if row.sampling is Sampling.STAGED)
        staged |= self._covered(self.walk_ins) & self.unbiased
        first, last = _runs(self.label, weight, self.unbiased, staged)
        merged = Labels(
            self.start_ns[first],
            self.end_ns[last],
            self.label[first] == Label.HAZARD,
            weight[first],
            self.unbiased[first],
            staged[first],
            self._disputes(staged),
            self._hazard_sources(),
        )
        if not (self.models or self._drawn.any()):
            return merged
        judges = {
            name.removeprefix(JUDGE): (self._stretches(votes), self.model_agreements[name])
            for name, votes in self.models.items()
            if name.startswith(JUDGE)
        }
        drawn = self._stretches(np.where(self._drawn, Label.CLEAR, SILENT))
        people = self._stretches(self._without_models)
        return SampledLabels(**vars(merged), people=people, drawn=drawn, judges=judges)

    def outvoted_hazards(self) -> int:
        """How many stretches somebody called a hazard and the majority called clear throughout."""
        run = np.cumsum(~self.hazard_to_some)
        upheld = run[self.hazard_to_some & (self.said != Label.CLEAR)]
        return len(np.setdiff1d(run[self.hazard_to_some], upheld))

    def seconds(self, pieces: Flags) -> float:
        return float(self.length_ns[pieces].sum() / NS_PER_S)

    def _stretches(self, votes: Votes) -> Labels:
        first, last = _runs(votes)
        hazard = votes[first] == Label.HAZARD
        return Labels.complete(self.start_ns[first], self.end_ns[last], hazard)

    def _led(self) -> Flags:
        """Whole hazards that were added as ``score`` to time that had been called clear in full.

        Boxes point only at people whom the detector saw, so these would flatter it.
        """
        added = np.zeros(len(self.start_ns), bool)
        if {Sampling.SCORE, Sampling.FULL} <= {row.sampling for row in self.rows}:
            unled = self._votes([row for row in self.rows if row.sampling is not Sampling.SCORE])
            added = self._covered(row for row in self.rows if row.sampling is Sampling.FULL)
            for votes in unled.values():
                added &= votes != Label.HAZARD
        run = np.cumsum(~self.hazard_to_some)
        return self.hazard_to_some & ~np.isin(run, run[self.hazard_to_some & ~added])

    def _disputes(self, staged: Flags) -> NDArray[np.void]:
        columns = self.start_ns, self.end_ns, self.said == Label.CLEAR, self.unbiased, staged
        pieces = self.hazard_to_some & (self.said != Label.HAZARD)
        return np.array(list(zip(*(column[pieces] for column in columns), strict=True)), DISPUTE)

    def _hazard_sources(self) -> NDArray[np.void]:
        """A labeller's row names the source until they call it no hazard, or name another later."""
        naming = [row for row in self.rows if row.hazard_source and row.label is Label.HAZARD]
        named_s: dict[str, Floats] = defaultdict(lambda: np.full(len(self.start_ns), -np.inf))
        found: list[tuple[int, int, str]] = []
        for row in sorted(naming, key=lambda row: -row.made_s):
            pieces = self.under(row)
            latest_s = named_s[row.labeller][pieces]
            stands = (self.people[row.labeller][pieces] == Label.HAZARD) & (latest_s <= row.made_s)
            latest_s[stands] = row.made_s
            spans = zip(self.start_ns[pieces][stands], self.end_ns[pieces][stands], strict=True)
            found += ((start_ns, end_ns, row.hazard_source) for start_ns, end_ns in spans)
        return np.array(sorted(found), HAZARD_SOURCE)

    def _covered(self, rows: Iterable[Interval]) -> Flags:
        inside = np.zeros(len(self.start_ns), bool)
        for row in rows:
            inside[self.under(row)] = True
        return inside

    def _votes(self, rows: Sequence[Interval]) -> dict[str, Votes]:
        """Each labeller's word on each piece, by name. A later ``at`` is a change of mind."""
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
                votes[by][self.under(row)] = row.label
        return votes

    def _majority(self, votes: Iterable[Votes]) -> tuple[Votes, Flags]:
        """The word of more than half of those who looked, and the pieces that have none."""
        ballots = np.array([np.full(len(self.start_ns), SILENT, np.int8), *votes])
        voters = (ballots != SILENT).sum(axis=0)
        result = ballots[0].copy()
        for label in Label:
            result[2 * (ballots == label).sum(axis=0) > voters] = label
        disputed = (voters > 0) & (result == SILENT)
        result[disputed] = Label.UNLABELLED
        return result, disputed


def merge_labels(
    recordings: Sequence[Recording], rows: Sequence[Sequence[Interval]], min_kappa: float | None
) -> tuple[list[Recording], list[str], list[LabelPieces]]:
    """The labelled recordings, the models used, and the pieces of those with rows or marks."""
    touched = {
        index: LabelPieces(recording, own)
        for index, (recording, own) in enumerate(zip(recordings, rows, strict=True))
        if own or (recording.rollout and recording.rollout.marks)
    }
    every, merged = list(touched.values()), list(recordings)
    admitted = _admit_models(every, min_kappa)
    untouched_s = sum(_unlabelled_s(each) for i, each in enumerate(recordings) if i not in touched)
    for index, weight in zip(touched, _weights(every, untouched_s), strict=True):
        merged[index] = _relabelled(recordings[index], touched[index].labels(weight))
        if any(row.sampling is Sampling.CURATED for row in rows[index]):
            merged[index] = replace(merged[index], curated=True)
    return merged, admitted, every


def pair_agreements(every: Iterable[LabelPieces]) -> dict[tuple[str, str], Agreement]:
    """For every two people who decided some of the same time, over all the recordings."""
    pairs: dict[tuple[str, str], Agreement] = defaultdict(Agreement)
    for pieces in every:
        for (a, first), (b, second) in itertools.combinations(pieces.independent.items(), 2):
            pairs[a, b] += Agreement.between(first, second, pieces.length_ns)
    return {pair: agreement for pair, agreement in pairs.items() if agreement.shared_s}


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


def _weights(every: Sequence[LabelPieces], untouched_s: float) -> Iterator[Floats]:
    """Random draws stand for the rest of their own recording, and share out those with none."""
    chances = [pieces.chance() for pieces in every]
    drawn_s, rest_s = np.zeros((2, len(every)))
    for i, (pieces, chance) in enumerate(zip(every, chances, strict=True)):
        labelled, stated = pieces.label >= 0, chance > 0
        known_ns = pieces.length_ns[labelled & stated] / chance[labelled & stated]
        drawn_s[i] = pieces.seconds(labelled & ~stated)
        rest_ns = _recorded_ns(pieces.recording) - known_ns.sum()
        rest_s[i] = max(rest_ns / NS_PER_S, drawn_s[i])
    represented_s = rest_s[drawn_s > 0].sum()
    for chance, drawn, rest in zip(chances, drawn_s, rest_s, strict=True):
        share = drawn / rest * represented_s / (rest_s.sum() + untouched_s) if drawn else 1.0
        yield 1 / np.where(chance > 0, chance, share)


def _unlabelled_s(recording: Recording) -> float:
    labelled_ns = int((recording.labels.end_ns - recording.labels.start_ns).sum())
    return max(_recorded_ns(recording) - labelled_ns, 0) / NS_PER_S


def _recorded_ns(recording: Recording) -> int:
    """Draws are made only where there are frames, so they do not stand for a clock step."""
    return sum(end_ns - start_ns for start_ns, end_ns in recording.recorded_spans_ns())


def _admit_models(every: Sequence[LabelPieces], min_kappa: float | None) -> list[str]:
    measured: dict[str, Agreement] = defaultdict(Agreement)
    for pieces in every:
        for name, agreement in pieces.model_agreements.items():
            measured[name] += agreement
    admitted = [name for name, agreement in measured.items() if agreement.reaches(min_kappa)]
    for pieces in every if admitted else ():
        pieces.use_models(admitted)
    return admitted


def _runs(label: Votes, *others: Floats | Flags) -> tuple[Flags, Flags]:
    """The first and the last of each run of labelled pieces in which no value changes."""
    values = np.array([label, *others])
    changes = np.ones(len(label) + 1, bool)
    changes[1:-1] = (values[:, 1:] != values[:, :-1]).any(axis=0)
    return changes[:-1] & (label >= 0), changes[1:] & (label >= 0)


def _relabelled(recording: Recording, labels: Labels) -> Recording:
    def refreshed(frames: Frames) -> Frames:
        assert frames.stamp_ns is not None
        label, weight = labels.at(frames.stamp_ns)
        return replace(frames, label=label, weight=None if (weight == 1).all() else weight)

    frames = {source: refreshed(frames) for source, frames in recording.frames.items()}
    return replace(recording, labels=labels, frames=frames)


def _first_of(first: Votes, second: Votes) -> Votes:
    return np.where(first != SILENT, first, second)
