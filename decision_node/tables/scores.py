"""Score tables: one row per frame, and one recording per group of rows."""

from __future__ import annotations

import hashlib
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import DEFAULT_THRESHOLD, Policy, Reading, Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.files import sha256_of
from decision_node.recording import (
    HAZARD_SOURCE,
    MAX_SOURCE_NAME,
    DataOptions,
    Flags,
    Frames,
    Ints,
    Label,
    Recording,
)
from decision_node.tables.columns import Columns, read_table
from decision_node.tables.layout import SUFFIXES, database_for, find_layout, title_key
from decision_node.tables.times import Times, read_times
from decision_node.tables.timing import GAP_PERIODS, Rows, dense_timing, indices, sparse_timing
from decision_node.tables.titles import PLOTJUGGLER_TIME, ROSTOPIC_TIME, unused_notes

DEFAULT_COLUMN = "score"
SOURCE_COLUMN = "hazard_source"
SAMPLING_COLUMN, CURATED = "sampling", "curated"
FOLDER_TABLE = "scores.csv"
"""What ``import`` calls its table, which its folder then stands for."""
MAX_TIMEOUT_S = 60.0
MAX_LATENCY_MS = 1e6
MAX_RECORDINGS = 100_000

_LABELS = {
    **dict.fromkeys(("1", "true", "yes", "hazard"), Label.HAZARD),
    **dict.fromkeys(("0", "false", "no", "clear"), Label.CLEAR),
    **dict.fromkeys(("", "unsure", "unlabelled", "nan"), Label.UNLABELLED),
}

_DECLARED_MS = re.compile(r"-?(\d+\.?\d*|\.\d+)")

_EMPTY_SCORE = (
    "if the detector ran and found nothing, write 0; if it did not run, the row is no frame, so "
    f"remove it, or call the time column {PLOTJUGGLER_TIME} to have such rows passed over and "
    "labels held, as in PlotJuggler's export"
)
_EXPORT_NOTES = {
    ROSTOPIC_TIME: f"the times are those of {ROSTOPIC_TIME}, as rostopic echo -p writes them",
    PLOTJUGGLER_TIME: (
        f"the times are those of {PLOTJUGGLER_TIME}, so it is read as PlotJuggler's export: a row "
        "with an empty score is no frame of that source, and a label lasts until the next one"
    ),
}


def read_tables(
    paths: Sequence[Path], options: DataOptions, policy: Policy | None, notes: list[str]
) -> tuple[list[list[Recording]], Policy]:
    """Each table's recordings, with their frames under the names of the policy's sources.

    What the user must be told is added to ``notes``, once for all the tables that it is true of.
    """
    tables, noted = [], defaultdict(list)
    for path in paths:
        own: list[str] = []
        tables.append(_read(path, options, policy, own))
        for note in own:
            noted[note].append(path)
    for note, (first, *others) in noted.items():
        notes.append(f"{first}{f' and {len(others):,} more' if others else ''}: {note}")
    return tables, policy or default_policy([each for table in tables for each in table])


def source_name(column: str) -> str:
    """A column's title, made fit to end a ROS topic's name."""
    name = "_".join(re.findall("[A-Za-z0-9]+", column))
    return name if name[:1].isalpha() else f"{DEFAULT_COLUMN}_{name}".rstrip("_")


def _read(
    path: Path, options: DataOptions, policy: Policy | None, notes: list[str]
) -> list[Recording]:
    columns = _match(options.score_column or _usual_columns(path, policy), policy)
    return [
        replace(recording, frames={name: recording.frames[c] for name, c in columns.items()})
        for recording in read_score_table(path, options, list(columns.values()), notes)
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
    sources = {}
    for name in recordings[0].frames:
        reading = Reading(f"/{name}", "std_msgs/msg/Float32")
        sources[name] = Source(reading, DEFAULT_THRESHOLD, _timeout_s(recordings, name))
    return Policy(sources)


def _timeout_s(recordings: Sequence[Recording], source: str) -> float:
    """Long enough for the slowest recording's ordinary rows, but not for a pause in one."""
    timeout_s = Source.timeout_s
    for recording in recordings:
        time_ns = recording.frames[source].arrival_ns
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


def read_score_table(
    path: Path, options: DataOptions, columns: Sequence[str], notes: list[str] | None = None
) -> list[Recording]:
    """The table's recordings, by name. Each of ``columns`` becomes a source of that name."""
    notes = [] if notes is None else notes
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
    optional += [each for each in (SOURCE_COLUMN, SAMPLING_COLUMN) if each not in named]
    numbers = [*columns, *verifier, *ms_columns]
    words = [label, group, *options.tag_columns, SOURCE_COLUMN, SAMPLING_COLUMN]
    time_titles = [time] if options.time_column else [time, *_EXPORT_NOTES]
    table = read_table(path, numbers, words, optional, times=time_titles)
    if not len(table):
        raise InputError(f"{path} has a header and no rows; add a row for each frame")
    time = next(filter(table.numbers.__contains__, time_titles), "")
    sparse, grouped = title_key(time) == PLOTJUGGLER_TIME, group in table.words
    check_source_names(table)
    is_frame = _check_scores(table, columns, verifier, sparse)
    times = read_times(table, time) if time else None
    labels, digest = read_labels(table, label), sha256_of(path)
    detector_ns, delay_ns = (_latencies_ns(table, *each, is_frame) for each in timings.items())
    if detector_ns is not None and delay_ns is not None:
        delay_ns += detector_ns
    if sparse or (time in _EXPORT_NOTES and not options.time_column):
        notes.append(_EXPORT_NOTES[title_key(time)])
    notes += unused_notes(table.unused_titles(), bool(time), grouped)

    recordings = []
    for name, rows in _groups(table, group, times, path.stem):
        if times and sparse:
            timing = sparse_timing(table, times, rows, columns, label, labels)
        else:
            timing = dense_timing(table, times, rows, columns, labels)
        frames = {
            column: Frames(
                table.numbers[column][own_rows],
                own_labels,
                time_ns,
                time_ns,
                verifier_score=table.numbers[verifier[0]][own_rows] if verifier else None,
                verdict_delay_ns=None if delay_ns is None else delay_ns[own_rows],
                detector_ns=None if detector_ns is None else detector_ns[own_rows],
            )
            for column, (own_rows, time_ns, own_labels) in timing.sources.items()
        }
        own = hashlib.sha256(f"{digest} {name}".encode()).hexdigest() if grouped else digest
        tags = _tags(table, options.tag_columns, rows)
        extent = timing.duration_ns, timing.start_ns
        stretches = timing.labels
        if times and SOURCE_COLUMN in table.words:
            named_by = _hazard_sources(table, times, timing.start_ns, indices(rows), labels)
            stretches = replace(stretches, hazard_sources=named_by)
        if curated := _is_curated(table, rows):
            stretches = replace(stretches, unbiased=np.zeros_like(stretches.unbiased))
        recordings.append(
            Recording(name, path, own, frames, stretches, *extent, tags=tags, curated=curated)
        )
    if times:
        notes += times.doubts(recordings[0].frames[columns[0]].arrival_ns)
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


def _is_curated(table: Columns, rows: Rows) -> bool:
    """One such row speaks for its whole recording. Other words mean nothing here."""
    if not (words := table.words.get(SAMPLING_COLUMN)):
        return False
    return any(words.values[code].casefold() == CURATED for code in np.unique(words.codes[rows]))


def _label_word(cell: str) -> str:
    """A column of numbers with gaps in it is saved as 1.0 and 0.0."""
    whole, _, fraction = cell.replace(",", ".").partition(".")
    return whole if whole.isdigit() and not fraction.strip("0") else cell.casefold()


def check_source_names(table: Columns) -> None:
    if sources := table.words.get(SOURCE_COLUMN):
        too_long = np.array([len(name) > MAX_SOURCE_NAME for name in sources.values], bool)
        fix = f"write a source's name, of at most {MAX_SOURCE_NAME} characters"
        table.refuse(too_long[sources.codes], SOURCE_COLUMN, fix)


def _hazard_sources(
    table: Columns, times: Times, start_ns: int, rows: Ints, labels: NDArray[np.int8]
) -> NDArray[np.void]:
    """An event reads only where a name begins, so each hazard row names its own moment."""
    names = table.words[SOURCE_COLUMN]
    named = rows[(labels[rows] == Label.HAZARD) & names.filled()[rows]]
    found = np.zeros(len(named), HAZARD_SOURCE)
    found["start_ns"] = times.since(rows[0], named) + (times.at_ns(rows[0]) - start_ns)
    found["end_ns"] = found["start_ns"] + 1
    found["name"] = np.array(names.values)[names.codes[named]]
    return found


def _check_scores(
    table: Columns, columns: Sequence[str], verifier: Sequence[str], sparse: bool
) -> Flags:
    """Returns which rows are a frame of some source."""
    is_frame = np.zeros(len(table), bool)
    for column in columns:
        empty = np.isnan(table.numbers[column])
        is_frame |= ~empty
        if sparse:
            _check_no_frame_is_lost(table, column)
        else:
            table.refuse(empty, column, _EMPTY_SCORE, MissingScore)
    for column in (*columns, *verifier):
        score = table.numbers[column]
        fix = "a score lies from 0 to 1, so convert percentages and logits first"
        table.refuse((score < 0) | (score > 1), column, fix)
        fix = "this row has no score, so its frame is not known; move it to its frame's row"
        table.refuse(~is_frame & ~np.isnan(score), column, fix)
    return is_frame


def _check_no_frame_is_lost(table: Columns, column: str) -> None:
    """A message with no detections leaves its score empty too, but it fills its header's cells."""
    stamps = [
        title
        for title in table.layout.header
        if (topic := re.fullmatch(r"(.+/)header/stamp(/secs?)?", title_key(title)))
        and title_key(column).startswith(topic[1])
    ]
    if stamps:
        stamp = min(stamps, key=len)
        [published] = table.compute(
            f"coalesce(trim({table.layout.column(stamp)}::VARCHAR), '') <> ''"
        )
        fix = (
            f"{stamp} shows that this row is a frame; write 0 on such rows if nothing was "
            "detected, and leave the other rows empty"
        )
        table.refuse(published & np.isnan(table.numbers[column]), column, fix)


def _latencies_ns(table: Columns, option: str, given: str | None, is_frame: Flags) -> Ints | None:
    """Each row's latency, from a column or from one declared number of milliseconds."""
    if not given:
        return None
    fix = f"write milliseconds, from 0 to {MAX_LATENCY_MS:,.0f}"
    if _DECLARED_MS.fullmatch(given):
        if not 0 <= float(given) <= MAX_LATENCY_MS:
            raise InputError(f"{option} is {given}; {fix}")
        latency_ms = np.full(len(table), float(given))
    else:
        latency_ms = np.where(is_frame, table.numbers[given], 0)
        table.refuse(~((latency_ms >= 0) & (latency_ms <= MAX_LATENCY_MS)), given, fix)
    latency_ns: Ints = np.rint(latency_ms * NS_PER_MS).astype(np.int64)
    return latency_ns


def _groups(
    table: Columns, group: str, times: Times | None, stem: str
) -> Iterator[tuple[str, Rows]]:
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
        if times:
            rows = rows[np.argsort(times.values[rows], kind="stable")]
        yield name, slice(rows[0], rows[-1] + 1) if (np.diff(rows) == 1).all() else rows


def _tags(table: Columns, columns: Sequence[str], rows: Rows) -> Mapping[str, str]:
    tags = {}
    for column in columns:
        words = table.words[column]
        codes = words.codes[rows]
        tags[column] = words.values[codes[0]]
        if (other := codes != codes[0]).any():
            fix = f"its recording began with {tags[column]!r:.60}; give each recording one value"
            raise table.error(indices(rows)[other.argmax()], column, fix)
    return tags
