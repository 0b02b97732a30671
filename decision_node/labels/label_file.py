"""The label file: a CSV of intervals that people, ``review`` and models write."""

from __future__ import annotations

import fcntl
import os
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_S, to_ns
from decision_node.errors import suggest
from decision_node.files import write_atomically
from decision_node.recording import Ints, Label, Recording
from decision_node.tables.cells import csv_text, from_cell, spreadsheet_text
from decision_node.tables.columns import Columns, read_table
from decision_node.tables.layout import check_path
from decision_node.tables.scores import CURATED, SOURCE_COLUMN, check_source_names, read_labels
from decision_node.tables.times import MAX_TIME_S
from decision_node.tables.timing import label_stretches

FORMAT = 1
SUFFIX = ".labels.csv"
MODEL = "model:"
COLUMNS = ("recording", "start", "end", "label", "by", "at", "sampling", "chance", "case", "format")


class Sampling(str, Enum):
    """How a stretch came to be labelled."""

    FULL = "full"
    STAGED = "staged"
    RANDOM = "random"
    STOP = "stop"
    SECOND_OPINION = "second_opinion"
    NEAR_MISS = "near_miss"
    MARK = "mark"
    DISAGREEMENT = "disagreement"
    SCORE = "score"
    CONTEXT = "context"
    CURATED = CURATED

    @property
    def unbiased(self) -> bool:
        return self in (Sampling.FULL, Sampling.STAGED, Sampling.RANDOM)


@dataclass(frozen=True)
class Interval:
    """One row. ``Label.UNLABELLED`` is somebody's "unsure"."""

    recording: str
    start_ns: int
    end_ns: int
    label: Label
    by: str = ""
    at: str = ""
    sampling: Sampling = Sampling.FULL
    chance: float | None = None
    case: str = ""
    """The review case that this row answers."""
    others: tuple[tuple[str, str], ...] = ()
    """The title and cell of the columns that users added, so that a rewrite keeps them."""
    origin: str = field(default="", compare=False)
    hazard_source: str = ""
    """The source that should see this hazard."""

    def is_about(self, name: str) -> bool:
        """Blanks around a name are lost unless ``spreadsheet_text`` wrote it."""
        return spelling(self.recording) in (spelling(name), spelling(name).strip())

    @property
    def by_model(self) -> bool:
        return self.labeller.startswith(MODEL)

    @property
    def labeller(self) -> str:
        return self.by.casefold()

    @property
    def made_s(self) -> float:
        """``at`` as a number that orders rows; 0 unless it is an ISO 8601 date."""
        try:
            return datetime.fromisoformat(self.at.replace("Z", "+00:00")).timestamp()
        except (ValueError, OverflowError):
            return 0.0


def label_path(recording: Recording) -> Path:
    """Where a recording's own labels live: beside it, never in it."""
    path = Path(os.path.abspath(recording.path))
    return path.with_name(recording.name.replace("/", "_").replace("\0", "_") + SUFFIX)


def spelling(name: str) -> str:
    """macOS names a folder with an accent as two characters, where a keyboard types one."""
    return unicodedata.normalize("NFC", name)


def label_word(label: Label) -> str:
    return "unsure" if label is Label.UNLABELLED else label.name.lower()


def now() -> str:
    return datetime.now(timezone.utc).isoformat(timespec="milliseconds")


def read_intervals(path: Path) -> list[Interval]:
    words = ("recording", "label", "by", "at", "sampling", "case", SOURCE_COLUMN)
    numbers = ("start", "end", "chance", "format")
    table = read_table(path, numbers, words, optional=(*COLUMNS[4:], SOURCE_COLUMN), others=True)
    others = [title for title in table.words if title not in words]
    _check(table)
    labels = read_labels(table, "label")
    start_s, end_s = table.numbers["start"].tolist(), table.numbers["end"].tolist()
    chance = table.numbers.get("chance", np.full(len(table), np.nan))

    def text(column: str, index: int) -> str:
        return table.words[column][index] if column in table.words else ""

    return [
        Interval(
            text("recording", i),
            to_ns(start_s[i]),
            to_ns(end_s[i]),
            Label(labels[i]),
            text("by", i),
            text("at", i),
            _sampling(table, i, text("sampling", i)),
            None if np.isnan(chance[i]) else float(chance[i]),
            text("case", i),
            tuple((from_cell(title), text(title, i)) for title in others if text(title, i)),
            where,
            text(SOURCE_COLUMN, i),
        )
        for i, where in enumerate(table.places())
    ]


def write_intervals(path: Path, intervals: Sequence[Interval]) -> None:
    check_path(path)
    titles = list(dict.fromkeys(title for row in intervals for title, _ in row.others))
    if any(row.hazard_source for row in intervals):
        titles.insert(0, SOURCE_COLUMN)
    lines: list[Sequence[object]] = [(*COLUMNS, *map(spreadsheet_text, titles))]
    for row in intervals:
        what = _seconds(row.start_ns), _seconds(row.end_ns), label_word(row.label)
        who = spreadsheet_text(row.by), spreadsheet_text(row.at)
        how = row.sampling.value, row.chance, spreadsheet_text(row.case), FORMAT
        cells = {**dict(row.others), SOURCE_COLUMN: row.hazard_source}
        others = (spreadsheet_text(cells.get(title, "")) for title in titles)
        lines.append((spreadsheet_text(row.recording), *what, *who, *how, *others))
    write_atomically(path, csv_text(lines))


@contextmanager
def editing(path: Path) -> Iterator[list[Interval]]:
    """A file's rows, to change in place. Two people may be reviewing one folder at once."""
    folder = os.open(path.parent, os.O_RDONLY)
    try:
        fcntl.flock(folder, fcntl.LOCK_EX)
        rows = read_intervals(path) if path.exists() else []
        yield rows
        if rows:
            write_intervals(path, rows)
        else:
            path.unlink(missing_ok=True)
    finally:
        os.close(folder)


def write_model_labels(
    recording: Recording, sha256: str, stamp_ns: Ints, label: NDArray[np.int8]
) -> Path:
    """Put a model's ``Label`` for each frame beside the recording, in place of its earlier ones."""
    stamp_ns, first = np.unique(stamp_ns, return_index=True)
    stretches, _ = label_stretches(stamp_ns if len(stamp_ns) else None, label[first])
    path, by, at = label_path(recording), MODEL + sha256, now()
    with editing(path) as rows:
        rows[:] = [row for row in rows if row.by != by or not row.is_about(recording.name)]
        rows += [
            Interval(recording.name, int(start), int(end), Label(int(hazard)), by, at)
            for start, end, hazard in zip(
                stretches.start_ns, stretches.end_ns, stretches.hazard, strict=True
            )
        ]
    return path


def _check(table: Columns) -> None:
    numbers = table.numbers
    if "format" in numbers:
        fix = f"this release reads format {FORMAT}, so upgrade decision_node"
        table.refuse(numbers["format"] > FORMAT, "format", fix)
    for column in ("start", "end"):
        fix = "write seconds from the recording's start"
        table.refuse(~(np.abs(numbers[column]) < MAX_TIME_S), column, fix)
    table.refuse(numbers["end"] <= numbers["start"], "end", "an interval must end after its start")
    if "chance" in numbers:
        wrong = (numbers["chance"] < 1e-9) | (numbers["chance"] > 1)
        table.refuse(wrong, "chance", "a chance is above 0 and at most 1")
    check_source_names(table)
    names = table.words["recording"]
    if names.values[:1] == [""]:
        table.refuse(names.codes == 0, "recording", "name the recording on every row")


def _sampling(table: Columns, index: int, word: str) -> Sampling:
    word = word.casefold().replace(" ", "_").replace("-", "_")
    try:
        return Sampling(word or Sampling.FULL)
    except ValueError:
        fix = suggest(word, (sampling.value for sampling in Sampling))
        raise table.error(index, "sampling", fix) from None


def _seconds(time_ns: int) -> str:
    return f"{time_ns / NS_PER_S:.9f}".rstrip("0").rstrip(".")
