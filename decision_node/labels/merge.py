"""One timeline of labels, with weights, from everything that was said of some recordings.

People's rows come first, then the recording's own topic or column, then the operator's marks,
then models that agree well enough with the first two.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from decision_node.core.units import NS_PER_S
from decision_node.labels.label_file import Interval, Sampling
from decision_node.labels.marks import marked_intervals, staged_intervals
from decision_node.labels.votes import SILENT, Agreement, LabelPieces, Votes
from decision_node.recording import Flags, Floats, Frames, Label, Labels, Recording


class Evidence:
    """All that was said of one recording, piece by piece."""

    def __init__(self, recording: Recording, rows: Sequence[Interval]) -> None:
        self.recording = recording
        self.rows = [row for row in rows if not row.by_model]
        own, marks = recording.labels, marked_intervals(recording)
        self.walk_ins = list(staged_intervals(recording))
        self.timeline = line = LabelPieces(
            [*rows, *marks, *self.walk_ins], own.start_ns, own.end_ns
        )
        self.people = line.votes(self.rows)
        self.models = line.votes([row for row in rows if row.by_model])
        self.said, self.disputed = line.majority(self.people.values())
        self.own: Votes = own.at(line.start_ns)[0]
        self.own[self.own == Label.UNLABELLED] = SILENT
        self.reference = _first_of(self.said, self.own)
        self.label = self.reference
        for label in (Label.HAZARD, Label.CLEAR):
            marked = line.covered(mark for mark in marks if mark.label is label)
            self.label = _first_of(self.label, np.where(marked, label, SILENT).astype(np.int8))
        self.unbiased = (self.own != SILENT) | line.covered(
            row for row in self.rows if row.sampling.unbiased
        )

    def use_models(self, names: Sequence[str]) -> None:
        votes = (self.models[name] for name in names if name in self.models)
        self.label = _first_of(self.label, self.timeline.majority(votes)[0])

    def chance(self) -> Floats:
        """Each piece's chance of being labelled; 0 for a random draw that does not state it.

        Whatever was picked by score is taken as certain, and stands only for itself. The random
        draws then stand for all other time, unreviewed stops included, so no moment counts twice
        however many of the stops were reviewed.
        """
        chance = np.where((self.said == SILENT) | (self.own != SILENT), 1.0, 0.0)
        for row in self.rows:
            pieces = self.timeline.pieces(row)
            # Settling a disagreement draws nothing new, so it leaves the first draw's chance.
            certain = row.sampling not in (Sampling.RANDOM, Sampling.DISAGREEMENT)
            stated = row.chance or float(certain)
            chance[pieces] = np.maximum(chance[pieces], stated)
        return chance

    def labels(self, weight: Floats) -> Labels:
        line = self.timeline
        staged = line.covered(row for row in self.rows if row.sampling is Sampling.STAGED)
        staged |= line.covered(self.walk_ins) & self.unbiased
        values = np.array([self.label, weight, self.unbiased, staged])
        changes = np.ones(len(weight) + 1, bool)
        changes[1:-1] = (values[:, 1:] != values[:, :-1]).any(axis=0)
        labelled = self.label >= 0
        first, last = changes[:-1] & labelled, changes[1:] & labelled
        return Labels(
            line.start_ns[first],
            line.end_ns[last],
            self.label[first] == Label.HAZARD,
            weight[first],
            self.unbiased[first],
            staged[first],
        )

    def seconds(self, pieces: Flags) -> float:
        return float(self.timeline.length_ns[pieces].sum() / NS_PER_S)


def merge_labels(
    recordings: Sequence[Recording],
    rows: Sequence[Sequence[Interval]],
    min_kappa: float | None,
    observe: Callable[[Evidence], None],
) -> tuple[list[Recording], list[str]]:
    """The recordings with their rows and marks merged in, and a note on each model.

    ``observe`` sees the evidence on each recording that has rows or marks.
    """
    evidence = {
        index: Evidence(recording, own)
        for index, (recording, own) in enumerate(zip(recordings, rows, strict=True))
        if own or (recording.rollout and recording.rollout.marks)
    }
    every = list(evidence.values())
    notes = _admit_models(every, min_kappa)
    untouched_s = sum(
        _unlabelled_s(recording) for i, recording in enumerate(recordings) if i not in evidence
    )
    merged = list(recordings)
    for index, weight in zip(evidence, _weights(every, untouched_s), strict=True):
        observe(evidence[index])
        merged[index] = _relabelled(recordings[index], evidence[index].labels(weight))
    return merged, notes


def _weights(every: Sequence[Evidence], untouched_s: float) -> Iterator[Floats]:
    """Random draws stand for the rest of their own recording, and share out those with none."""
    chances = [evidence.chance() for evidence in every]
    drawn_s, rest_s = np.zeros((2, len(every)))
    for i, (evidence, chance) in enumerate(zip(every, chances, strict=True)):
        labelled, stated = evidence.label >= 0, chance > 0
        known_ns = evidence.timeline.length_ns[labelled & stated] / chance[labelled & stated]
        drawn_s[i] = evidence.seconds(labelled & ~stated)
        rest_ns = (evidence.recording.duration_ns or 0) - known_ns.sum()
        rest_s[i] = max(rest_ns / NS_PER_S, drawn_s[i])
    represented_s = rest_s[drawn_s > 0].sum()
    for chance, drawn, rest in zip(chances, drawn_s, rest_s, strict=True):
        share = drawn / rest * represented_s / (rest_s.sum() + untouched_s) if drawn else 1.0
        yield 1 / np.where(chance > 0, chance, share)


def _unlabelled_s(recording: Recording) -> float:
    labelled_ns = int((recording.labels.end_ns - recording.labels.start_ns).sum())
    return max((recording.duration_ns or 0) - labelled_ns, 0) / NS_PER_S


def _admit_models(every: Sequence[Evidence], min_kappa: float | None) -> list[str]:
    measured: dict[str, Agreement] = defaultdict(Agreement)
    for evidence in every:
        for name, votes in evidence.models.items():
            length_ns = evidence.timeline.length_ns
            measured[name] += Agreement.between(votes, evidence.reference, length_ns)
    notes, admitted = [], []
    for name, agreement in measured.items():
        if min_kappa is None:
            outcome = "not used without --min-kappa"
        elif agreement.kappa >= min_kappa:
            outcome = "used where nobody else labelled, but never for a certificate"
            admitted.append(name)
        else:
            outcome = f"not used, as --min-kappa is {min_kappa:g}"
        notes.append(f"model-labelled rows by {name:.18} have {agreement} with people's: {outcome}")
    for evidence in every:
        evidence.use_models(admitted)
    return notes


def _relabelled(recording: Recording, labels: Labels) -> Recording:
    def refreshed(frames: Frames) -> Frames:
        assert frames.stamp_ns is not None
        label, weight = labels.at(frames.stamp_ns)
        return replace(frames, label=label, weight=None if (weight == 1).all() else weight)

    frames = {source: refreshed(frames) for source, frames in recording.frames.items()}
    return replace(recording, labels=labels, frames=frames)


def _first_of(first: Votes, second: Votes) -> Votes:
    return np.where(first != SILENT, first, second)
