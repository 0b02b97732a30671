"""Score tables: one row per frame, and one recording per group of rows."""

from __future__ import annotations

import hashlib
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S, to_ns
from decision_node.errors import InputError
from decision_node.files import sha256_of
from decision_node.recording import DataOptions, Frames, Ints, Label, Labels, Recording
from decision_node.tables.columns import Columns, read_table
from decision_node.tables.layout import SUFFIXES, database_for, find_layout

DEFAULT_COLUMN = "score"
MAX_TIMEOUT_S = 60.0
MAX_TIME_S = 4.5e9
"""Past the year 2100: such times are in smaller units, and their differences would overflow."""
MAX_LATENCY_MS = 1e6
MAX_RECORDINGS = 100_000
GAP_PERIODS, GAP_NS = 5, NS_PER_S
"""A row's label lasts until the next row, unless the wait is longer than both of these."""

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "hazard"), Label.HAZARD),
    **dict.fromkeys(("0", "false", "no", "clear"), Label.CLEAR),
    **dict.fromkeys(("", "unsure", "unlabelled", "nan"), Label.UNLABELLED),
}

_DECLARED_MS = re.compile(r"-?(\d+\.?\d*|\.\d+)")

Rows = slice | Ints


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


class MissingScore(InputError):
    """A row has no score in one of the score columns."""


def is_table(path: Path) -> bool:
    return path.suffix.lower() in SUFFIXES and not path.is_dir()


def read_score_table(path: Path, options: DataOptions, columns: Sequence[str]) -> list[Recording]:
    """The table's recordings, by name. Each of ``columns`` becomes a source of that name."""
    given = {
        "label": options.label_column,
        "recording": options.group_column,
        "time": options.time_column,
    }
    label, group, time = (name or default for default, name in given.items())
    verifier = [options.verifier_column] if options.verifier_column else []
    timings = {"--score-ms": options.score_ms, "--verifier-ms": options.verifier_ms}
    ms_columns = [name for name in timings.values() if name and not _DECLARED_MS.fullmatch(name)]
    named = {*columns, *verifier, *options.tag_columns, *given.values()}
    optional = [default for default, name in given.items() if not name and default not in named]
    numbers = [*columns, *verifier, *ms_columns, time]
    table = read_table(path, numbers, [label, group, *options.tag_columns], optional)
    if not len(table):
        raise InputError(f"{path} has a header and no rows; add a row for each frame")
    _check_numbers(table, columns, verifier, time)
    labels = read_labels(table, label)
    digest, grouped = sha256_of(path), group in table.words
    detector_ns, delay_ns = (_latencies_ns(table, *timing) for timing in timings.items())
    if detector_ns is not None and delay_ns is not None:
        delay_ns += detector_ns

    recordings = []
    for name, rows in _groups(table, group, time, path.stem):
        time_ns, start_ns = _times(table, time, rows)
        stretches, duration_ns = label_stretches(time_ns, labels[rows])
        second = table.numbers[verifier[0]][rows] if verifier else None
        frames = {
            column: Frames(
                table.numbers[column][rows],
                labels[rows],
                time_ns,
                time_ns,
                verifier_score=second,
                verdict_delay_ns=None if delay_ns is None else delay_ns[rows],
                detector_ns=None if detector_ns is None else detector_ns[rows],
            )
            for column in columns
        }
        own = hashlib.sha256(f"{digest} {name}".encode()).hexdigest() if grouped else digest
        tags = _tags(table, options.tag_columns, rows)
        recordings.append(
            Recording(name, path, own, frames, stretches, duration_ns, start_ns, tags=tags)
        )
    return recordings


def read_labels(table: Columns, column: str) -> NDArray[np.int8]:
    """Each row's ``Label``; with no such column, every row is unlabelled."""
    if column not in table.words:
        return np.full(len(table), Label.UNLABELLED, np.int8)
    words, unknown = table.words[column], 2
    known = [_LABELS.get(_label_word(value), unknown) for value in words.values]
    labels: NDArray[np.int8] = np.array(known, np.int8)[words.codes]
    fix = "write 1/0, true/false, yes/no or hazard/clear, or leave it empty for unlabelled"
    table.refuse(labels == unknown, column, fix)
    return labels


def _label_word(cell: str) -> str:
    """A column of numbers with gaps in it is saved as 1.0 and 0.0."""
    whole, _, fraction = cell.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not fraction.strip("0") else cell.casefold()


def _check_numbers(
    table: Columns, columns: Sequence[str], verifier: Sequence[str], time: str
) -> None:
    for column in columns:
        fix = "write the frame's score, or 0 for a frame with no detection"
        table.refuse(np.isnan(table.numbers[column]), column, fix, MissingScore)
    for column in (*columns, *verifier):
        score = table.numbers[column]
        fix = "a score lies from 0 to 1, so convert percentages and logits first"
        table.refuse((score < 0) | (score > 1), column, fix)
    if time in table.numbers:
        table.refuse(~(np.abs(table.numbers[time]) < MAX_TIME_S), time, "write a time in seconds")


def _latencies_ns(table: Columns, option: str, given: str | None) -> Ints | None:
    """Each row's latency, from a column or from one declared number of milliseconds."""
    if not given:
        return None
    fix = f"write milliseconds, from 0 to {MAX_LATENCY_MS:,.0f}"
    if _DECLARED_MS.fullmatch(given):
        if not 0 <= float(given) <= MAX_LATENCY_MS:
            raise InputError(f"{option} is {given}; {fix}")
        latency_ms = np.full(len(table), float(given))
    else:
        latency_ms = table.numbers[given]
        table.refuse(~((latency_ms >= 0) & (latency_ms <= MAX_LATENCY_MS)), given, fix)
    latency_ns: Ints = np.rint(latency_ms * NS_PER_MS).astype(np.int64)
    return latency_ns


def _groups(table: Columns, group: str, time: str, stem: str) -> Iterator[tuple[str, Rows]]:
    """Each recording's rows in order of time: a slice, which copies nothing, where possible."""
    names, codes = [stem], np.zeros(len(table), np.uint32)
    if group in table.words:
        names, codes = table.words[group].values, table.words[group].codes
        if not names[0]:
            table.refuse(codes == 0, group, "name the recording on every row")
    if len(names) > MAX_RECORDINGS:
        raise table.error(0, group, f"over {MAX_RECORDINGS:,} names cannot all be recordings")
    order = np.argsort(codes, kind="stable")
    for name, rows in zip(names, np.split(order, np.bincount(codes).cumsum()[:-1]), strict=True):
        if time in table.numbers:
            rows = rows[np.argsort(table.numbers[time][rows], kind="stable")]
        yield name, slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows


def _times(table: Columns, column: str, rows: Rows) -> tuple[Ints | None, int]:
    """Times from the first row, and that row's own time."""
    if column not in table.numbers:
        return None, 0
    time_s = table.numbers[column][rows]
    # To the microsecond, which is all that a double keeps of a date.
    time_ns = np.rint((time_s - time_s[0]) * 1e6).astype(np.int64) * 1000
    if (repeated := np.diff(time_ns) == 0).any():
        raise table.error(
            np.arange(len(table))[rows][repeated.argmax() + 1],
            column,
            "another row of that recording has the same time; keep one row for each frame, "
            "or name the recordings' column with --group-column",
        )
    return time_ns, to_ns(float(time_s[0]))


def label_stretches(time_ns: Ints | None, label: NDArray[np.int8]) -> tuple[Labels, int | None]:
    """The rows' labels as stretches of time, and the recording's duration."""
    if time_ns is None:
        return Labels.none(), None
    wait_ns = np.diff(time_ns)
    period_ns = int(np.median(wait_ns)) if len(wait_ns) else 1
    gap = np.append(wait_ns > max(GAP_PERIODS * period_ns, GAP_NS), True)
    last = np.flatnonzero(gap | np.append(label[1:] != label[:-1], True))
    first = np.append(0, last[:-1] + 1)
    end_ns = np.where(gap[last], time_ns[last] + period_ns, time_ns.take(last + 1, mode="clip"))
    keep = label[last] != Label.UNLABELLED
    hazard = label[last] == Label.HAZARD
    return Labels.complete(time_ns[first][keep], end_ns[keep], hazard[keep]), int(end_ns[-1])


def _tags(table: Columns, columns: Sequence[str], rows: Rows) -> Mapping[str, str]:
    tags = {}
    for column in columns:
        words = table.words[column]
        codes = words.codes[rows]
        tags[column] = words.values[codes[0]]
        if (other := codes != codes[0]).any():
            fix = f"its recording began with {tags[column]!r:.60}; give each recording one value"
            raise table.error(np.arange(len(table))[rows][other.argmax()], column, fix)
    return tags
