"""A judge's rows in the label file: how they are named, found and replaced."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from decision_node.labels.label_file import (
    MODEL,
    Interval,
    Sampling,
    editing,
    label_path,
    now,
    read_intervals,
)
from decision_node.recording import Label, Recording

JUDGE = f"{MODEL}judge:"
"""A judge's ``by`` is this and its model's name."""


def by_judge(row: Interval) -> bool:
    return row.labeller.startswith(JUDGE)


def has_judge_rows(recording: Recording, model: str) -> bool:
    path = label_path(recording)
    return path.exists() and any(_is_own(row, recording, model) for row in read_intervals(path))


def write_judge_rows(
    recording: Recording, model: str, stretches: Iterable[tuple[int, int, Label]]
) -> Path:
    """Replace this model's rows for a recording, under the lock that ``review`` also takes.

    They are saved as ``score``, so that they stay out of a certificate even if ``by`` is lost.
    """
    path, by, at = label_path(recording), JUDGE + model, now()
    with editing(path) as rows:
        rows[:] = [row for row in rows if not _is_own(row, recording, model)]
        rows += (Interval(recording.name, *each, by, at, Sampling.SCORE) for each in stretches)
    return path


def _is_own(row: Interval, recording: Recording, model: str) -> bool:
    return row.labeller == JUDGE + model.casefold() and row.is_about(recording.name)
