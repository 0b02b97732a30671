"""Finding the label files of some recordings, and giving each recording its rows."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path

from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError, suggest
from decision_node.labels.judge_rows import JUDGE
from decision_node.labels.label_file import SUFFIX, Interval, label_path, read_intervals, spelling
from decision_node.labels.marks import marks_path, with_shared_marks
from decision_node.labels.quality import LabelQuality
from decision_node.labels.votes import Agreement, merge_labels
from decision_node.recording import DataOptions, Recording

SLACK_NS = NS_PER_S
"""People round a recording's length, and its first stamps precede its first message."""


def label_files(recording: Recording, options: DataOptions) -> list[Path]:
    """The files that may label this recording: those given, the one beside it, and its marks."""
    own = [label_path(recording), *([marks_path(recording)] if recording.rollout else [])]
    paths = [*options.labels, *filter(os.path.isfile, own)]
    return list({path.resolve(): path for path in paths}.values())


def apply_labels(
    recordings: Sequence[Recording], options: DataOptions
) -> tuple[list[Recording], list[str]]:
    """The recordings with label files and marks merged in, and what the user must be told."""
    reader = LabelReader(options)
    return reader.apply(recordings), reader.finish()


def agreement(
    recordings: Sequence[Recording], options: DataOptions
) -> dict[tuple[str, str], Agreement]:
    """How well every two people agree, over all the time in which both labelled."""
    reader = LabelReader(options)
    reader.apply(recordings)
    return dict(reader.quality.agreements)


def judge_agreement(recordings: Sequence[Recording], options: DataOptions, model: str) -> Agreement:
    """How well a judge agrees with people on their random stretches."""
    reader = LabelReader(replace(options, merge_labels=True))
    reader.apply(recordings)
    return reader.quality.models[JUDGE + model.casefold()]


class LabelReader:
    """Labels recordings a few at a time, and in the end accounts for the rows that none used."""

    def __init__(self, options: DataOptions) -> None:
        self.quality = LabelQuality(options.min_kappa)
        self._options = options
        self._given = {p.resolve(): _by_recording(read_intervals(p)) for p in options.labels}
        self._names: set[str] = set()
        self._owners: dict[Path, dict[str, Path]] = {path: {} for path in self._given}
        """For each given file, the recording that took the rows of each name."""
        self._notes: list[str] = []
        self._unknown_sources: dict[str, str] = {}
        """A note for each ``hazard_source`` that the policy does not have."""

    def apply(self, recordings: Sequence[Recording]) -> list[Recording]:
        """Weights are measured, and models admitted, over the recordings of one call."""
        recordings = [with_shared_marks(recording, self._notes) for recording in recordings]
        rows = [self.rows(recording) for recording in recordings]
        if not self._options.merge_labels:
            return list(recordings)
        merged, _, pieces = merge_labels(recordings, rows, self._options.min_kappa)
        for each in pieces:
            self.quality.add(each)
        return merged

    def rows(self, recording: Recording, saved: Sequence[Interval] | None = None) -> list[Interval]:
        """``saved`` stands for the file beside the recording, as it is about to be written."""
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
        if saved is not None or (own and own not in self._given):
            file = _by_recording(read_intervals(beside) if saved is None else saved)
            keys = _names_for(name, file, own=True)
            self._notes += _unmatched(file, keys, [name])
            rows += (row for key in keys for row in file[key])
        self._notes += _passed_over(recording, beside)
        rows = [self._with_source(recording, row) if row.hazard_source else row for row in rows]
        return self._inside(recording, rows) if rows else []

    def finish(self) -> list[str]:
        unmatched = (
            _unmatched(file, self._owners[path], self._names) for path, file in self._given.items()
        )
        unknown = self._unknown_sources.values()
        return [*self._notes, *chain(*unmatched), *unknown, *self.quality.notes()]

    def _with_source(self, recording: Recording, row: Interval) -> Interval:
        """An unknown name is no error, as one camera may be tuned on the labels of several."""
        name, known = row.hazard_source, recording.frames
        if name in known:
            return row
        for source in known:
            if source.casefold() == name.casefold():
                return replace(row, hazard_source=source)
        if name not in self._unknown_sources:
            self._unknown_sources[name] = (
                f"{row.origin}: hazard_source is {name!r}, which is no source of the policy, so "
                f"its events are reported under that name; if it is a slip, {suggest(name, known)}"
            )
        return row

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
            verb = f"and {len(outside) - 1:,} more reach" if outside[1:] else "reaches"
            problem = (
                f"{outside[0].origin} {verb} outside {recording.name}, "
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


def _by_recording(file: Iterable[Interval]) -> dict[str, list[Interval]]:
    rows = defaultdict(list)
    for row in file:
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
