"""Finding the label files of some recordings, and giving each recording its rows."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from decision_node.core.inputs import Action
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError, suggest
from decision_node.labels.label_file import (
    SUFFIX,
    Interval,
    label_path,
    read_intervals,
    spelling,
)
from decision_node.labels.marks import mark_times_ns, marked_stop, with_shared_marks
from decision_node.labels.merge import Evidence, merge_labels
from decision_node.labels.votes import SILENT, Agreement, pair_agreements
from decision_node.recording import DataOptions, Label, Recording
from decision_node.rollouts.folder import MARKS_FILE


class Findings:
    def __init__(self) -> None:
        self.agreements: dict[tuple[str, str], Agreement] = defaultdict(Agreement)
        self._disputed_s = self._overruled_s = self._unsure_s = 0.0
        self._picked = self._fair = False
        self._waiting = 0
        self._idle_marks: list[str] = []

    def add(self, evidence: Evidence) -> None:
        recording, line, own = evidence.recording, evidence.timeline, evidence.own
        for pair, agreement in pair_agreements([(line, evidence.people)]).items():
            self.agreements[pair] += agreement
        self._disputed_s += evidence.seconds(evidence.disputed)
        self._overruled_s += evidence.seconds((own != SILENT) & (own != evidence.reference))
        unsure = (evidence.said == Label.UNLABELLED) & ~evidence.disputed
        self._unsure_s += evidence.seconds(unsure & evidence.unbiased)
        self._picked |= any(not row.sampling.unbiased for row in evidence.rows)
        self._fair |= bool(evidence.unbiased.any())
        self._waiting += sum(not evidence.unbiased[line.pieces(w)].any() for w in evidence.walk_ins)
        self._idle_marks += [
            f"{recording.name} at {time_ns / NS_PER_S:.1f} s"
            for time_ns in mark_times_ns(recording, Action.MARK_FALSE_STOP)
            if not marked_stop(recording, time_ns)
        ]

    def notes(self) -> Iterator[str]:
        for pair, agreement in self.agreements.items():
            names = " and ".join(by or "an unnamed labeller" for by in pair)
            yield f"labels by {names}: {agreement}"
        if self._disputed_s:
            yield (
                f"{self._disputed_s:,.1f} s on which labellers disagree stay unlabelled; "
                "a third can settle them in: decision-node review"
            )
        if self._unsure_s:
            yield (
                f"{self._unsure_s:,.1f} s of the fair sample are labelled unsure and left out; "
                "if they hold the hardest hazards, recall looks better than it is"
            )
        if self._overruled_s:
            yield f"label files overrule the label topic or column for {self._overruled_s:,.1f} s"
        if self._picked and not self._fair:
            yield (
                "the reviewed stretches were all picked by score, so they cannot reveal a miss; "
                "label random stretches too"
            )
        if self._waiting:
            yield f"{self._waiting} staged walk-in(s) have no labels yet; run: decision-node review"
        if self._idle_marks:
            yield (
                f"{len(self._idle_marks)} false-stop mark(s) follow no hazard stop and label "
                f"nothing, such as in {self._idle_marks[0]}"
            )


SLACK_NS = NS_PER_S
"""People round a recording's length, and its first stamps precede its first message."""


def label_files(recording: Recording, options: DataOptions) -> list[Path]:
    """The files that may label this recording: those given, the one beside it, and its marks."""
    own = [label_path(recording)]
    if recording.rollout:
        folder = recording.path if recording.path.is_dir() else recording.path.parent
        own.append(folder / MARKS_FILE)
    paths = [*options.labels, *filter(os.path.isfile, own)]
    return list({path.resolve(): path for path in paths}.values())


def apply_labels(
    recordings: Sequence[Recording], options: DataOptions
) -> tuple[list[Recording], list[str]]:
    """The recordings with label files and marks merged in, and what the user must be told."""
    reader = LabelReader(options)
    merged, notes = reader.apply(recordings)
    return merged, notes + reader.finish()


def agreement(
    recordings: Sequence[Recording], options: DataOptions
) -> dict[tuple[str, str], Agreement]:
    """How well every two people agree, over all the time in which both labelled."""
    reader = LabelReader(options)
    reader.apply(recordings)
    return dict(reader.findings.agreements)


class LabelReader:
    """Labels recordings a few at a time, and in the end accounts for the rows that none used."""

    def __init__(self, options: DataOptions) -> None:
        self.findings = Findings()
        self._options = options
        self._given = {path.resolve(): _by_recording(path) for path in options.labels}
        self._names: set[str] = set()
        self._owners: dict[Path, dict[str, Path]] = {path: {} for path in self._given}
        """For each given file, the recording that took the rows of each name."""
        self._notes: list[str] = []

    def apply(self, recordings: Sequence[Recording]) -> tuple[list[Recording], list[str]]:
        """Weights and a model's kappa are measured over the recordings of one call."""
        recordings = [with_shared_marks(recording, self._notes) for recording in recordings]
        rows = [self.rows(recording) for recording in recordings]
        if not self._options.merge_labels:
            return list(recordings), []
        return merge_labels(recordings, rows, self._options.min_kappa, self.findings.add)

    def rows(self, recording: Recording) -> list[Interval]:
        name, beside, rows = spelling(recording.name), label_path(recording), []
        self._names.add(name)
        own = beside.resolve() if os.path.isfile(beside) else None
        for path, file in self._given.items():
            for key in _names_for(name, file, path == own):
                if (first := self._owners[path].setdefault(key, recording.path)) != recording.path:
                    raise InputError(
                        f"{file[key][0].origin}: both {first} and {recording.path} are called "
                        f"{key!r}; rename one"
                    )
                rows += file[key]
        if own and own not in self._given:
            file = _by_recording(beside)
            keys = _names_for(name, file, own=True)
            self._notes += _unmatched(file, keys, [name])
            rows += (row for key in keys for row in file[key])
        self._notes += _passed_over(recording, beside)
        return self._inside(recording, rows) if rows else []

    def finish(self) -> list[str]:
        unmatched = (
            _unmatched(file, self._owners[path], self._names) for path, file in self._given.items()
        )
        return [*self._notes, *chain(*unmatched), *self.findings.notes()]

    def _inside(self, recording: Recording, rows: Sequence[Interval]) -> list[Interval]:
        if (end_ns := recording.duration_ns) is None:
            raise InputError(
                f"{rows[0].origin}: {recording.path} has no times for intervals to refer to; "
                "give it a time column or a label column"
            )
        beyond = [row for row in rows if row.start_ns < -SLACK_NS or row.end_ns > end_ns + SLACK_NS]
        # The last frame's stamp may be the recording's very end, which an interval leaves out.
        cut = (
            replace(row, start_ns=max(row.start_ns, -SLACK_NS), end_ns=min(row.end_ns, end_ns + 1))
            for row in rows
        )
        inside = [row for row in cut if row.start_ns < row.end_ns]
        if outside := beyond or [row for row in rows if row.start_ns > end_ns]:
            problem = (
                f"{outside[0].origin}{_and_more(outside)} outside {recording.name}, "
                f"which lasts {end_ns / NS_PER_S:,.1f} s"
            )
            if not inside:
                raise InputError(f"{problem}; write seconds from the recording's start")
            self._notes.append(f"{problem}; only the time inside it is labelled")
        return inside


def _passed_over(recording: Recording, beside: Path) -> Iterator[str]:
    """A link, or one file of a bag's folder, has a name of its own and not the folder's labels."""
    real = recording.path.resolve()
    folder = real if real.is_dir() else real.parent
    file = Path(f"{folder}{SUFFIX}")
    if os.path.isfile(file) and file.resolve() != beside.resolve():
        yield f"{file} is not read for {recording.path}; to use it, name {folder} itself"


def _by_recording(path: Path) -> dict[str, list[Interval]]:
    rows = defaultdict(list)
    for row in read_intervals(path):
        rows[spelling(row.recording)].append(row)
    return rows


def _names_for(name: str, file: Container[str], own: bool) -> list[str]:
    """A name that was typed, or saved by a spreadsheet, has lost the blanks around it.

    In a shared file that also has the exact name, those rows are another recording's.
    """
    found = [key for key in dict.fromkeys((name, name.strip())) if key in file]
    return found if own else found[:1]


def _unmatched(
    file: dict[str, list[Interval]], used: Container[str], names: Iterable[str]
) -> Iterator[str]:
    """A file may cover more recordings than were given, but one that covers none is a mistake."""
    if strangers := [name for name in file if name not in used]:
        first = file[strangers[0]][0]
        problem = f"{first.origin}: no given recording is called {first.recording!r:.80}"
        if len(strangers) == len(file):
            raise InputError(f"{problem}; {suggest(first.recording, names)}")
        count = sum(len(file[name]) for name in strangers)
        yield f"{problem}; {count:,} row(s) of {len(strangers):,} such recording(s) are not used"


def _and_more(rows: Sequence[Interval]) -> str:
    return f" and {len(rows) - 1:,} more reach" if len(rows) > 1 else " reaches"
