"""Which of a score table's columns is which source, and a policy for tables that have none."""

from __future__ import annotations

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Reading, Source
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.recording import DataOptions, Recording
from decision_node.tables.layout import database_for, find_layout
from decision_node.tables.scores import GAP_PERIODS, read_score_table

DEFAULT_COLUMN = "score"
MAX_TIMEOUT_S = 60.0


def read_tables(
    paths: Sequence[Path], options: DataOptions, policy: Policy | None
) -> tuple[list[list[Recording]], Policy]:
    """Each table's recordings, with their frames under the names of the policy's sources."""
    tables = [_read(path, options, policy) for path in paths]
    return tables, policy or default_policy([each for table in tables for each in table])


def source_name(column: str) -> str:
    """A column's title, made fit to end a ROS topic's name."""
    name = "_".join(re.findall("[A-Za-z0-9]+", column))
    return name if name[:1].isalpha() else f"{DEFAULT_COLUMN}_{name}".rstrip("_")


def _read(path: Path, options: DataOptions, policy: Policy | None) -> list[Recording]:
    columns = _match(options.score_column or _usual_columns(path, policy), policy)
    return [
        replace(recording, frames={name: recording.frames[c] for name, c in columns.items()})
        for recording in read_score_table(path, options, list(columns.values()))
    ]


def _usual_columns(path: Path, policy: Policy | None) -> list[str]:
    """``score``, or the sources' own names where there are several or the table has only those."""
    names = list(policy.sources) if policy else []
    if len(names) == 1:
        with database_for(path) as database:
            layout = find_layout(database, path, [DEFAULT_COLUMN, *names])
        if layout.column(DEFAULT_COLUMN) or not layout.column(names[0]):
            return [DEFAULT_COLUMN]
    return names or [DEFAULT_COLUMN]


def _match(columns: Sequence[str], policy: Policy | None) -> dict[str, str]:
    """The column of each source: the one of its name, else the next of the others."""
    named = {source_name(column).casefold(): column for column in columns}
    if len(named) < len(columns):
        raise InputError(f"--score-column {', '.join(columns)} name one source twice; drop one")
    if policy is None:
        return {source_name(column): column for column in columns}
    if len(columns) != len(policy.sources):
        raise InputError(
            f"{len(columns)} score column(s) cannot serve the policy's sources "
            f"({', '.join(policy.sources)}); give one --score-column for each"
        )
    same = {name: named.pop(source_name(name).casefold(), None) for name in policy.sources}
    others = iter(named.values())
    return {name: column or next(others) for name, column in same.items()}


def default_policy(recordings: Sequence[Recording]) -> Policy:
    """One source for each of the recordings' score columns, with the default threshold."""
    timeout_s = _timeout_s(recordings)
    return Policy(
        {
            name: Source(Reading(f"/{name}", "std_msgs/msg/Float32"), DEFAULT_THRESHOLD, timeout_s)
            for name in recordings[0].frames
        }
    )


def _timeout_s(recordings: Sequence[Recording]) -> float:
    """Long enough for the slowest recording's ordinary rows, but not for a pause in one."""
    timeout_s = Source.timeout_s
    for recording in recordings:
        time_ns = next(iter(recording.frames.values())).arrival_ns
        if time_ns is not None and len(time_ns) > 1:
            wait_s = np.diff(time_ns) / NS_PER_S
            usual_s = np.median(wait_s)
            ordinary_s = wait_s[wait_s <= GAP_PERIODS * usual_s].max()
            timeout_s = max(timeout_s, 3 * usual_s, 1.5 * ordinary_s)
    return min(round(float(timeout_s), 3), MAX_TIMEOUT_S)
