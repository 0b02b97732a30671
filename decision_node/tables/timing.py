"""One recording's rows as frames and stretches of labels, on a time axis from its start."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from decision_node.core.units import NS_PER_S
from decision_node.recording import Ints, Label, Labels
from decision_node.tables.columns import Columns
from decision_node.tables.times import Times
from decision_node.tables.titles import like_groups

GAP_PERIODS, GAP_NS = 5, NS_PER_S
"""A row's label lasts until the next row, unless the wait is longer than both of these."""

Rows = slice | Ints


@dataclass(frozen=True)
class Timing:
    """One recording's frames and labels on its time axis."""

    sources: Mapping[str, tuple[Rows, Ints | None, NDArray[np.int8]]]
    """The rows, times and labels of each score column's frames."""
    labels: Labels
    duration_ns: int | None = None
    start_ns: int = 0


def dense_timing(
    table: Columns,
    times: Times | None,
    rows: Rows,
    columns: Sequence[str],
    labels: NDArray[np.int8],
) -> Timing:
    """Every row is a frame of every source."""
    time_ns, start_ns = None, 0
    if times:
        first = indices(rows)[0]
        time_ns, start_ns = _frame_times(table, times, first, rows), times.at_ns(first)
    stretches, duration_ns = label_stretches(time_ns, labels[rows])
    sources = dict.fromkeys(columns, (rows, time_ns, labels[rows]))
    return Timing(sources, stretches, duration_ns, start_ns)


def sparse_timing(
    table: Columns,
    times: Times,
    rows: Rows,
    columns: Sequence[str],
    label: str,
    labels: NDArray[np.int8],
) -> Timing:
    """As in PlotJuggler's export, a row has values only for the topics that published then.

    The first frame starts the recording, so that exporting other topics too changes nothing.
    """
    rows = indices(rows)
    own_rows = {column: rows[~np.isnan(table.numbers[column][rows])] for column in columns}
    for column, own in own_rows.items():
        if not len(own):
            fix = "so is the rest of that recording; name a column that holds scores"
            raise table.error(rows[0], column, fix)
    first = min((own[0] for own in own_rows.values()), key=lambda row: times.values[row])
    own_ns = {column: _frame_times(table, times, first, own) for column, own in own_rows.items()}
    said = rows[table.words[label].filled()[rows]] if label in table.words else rows[:0]
    said_ns = times.since(first, said)
    ends_ns = [int(each[-1]) + _period_ns(np.diff(each)) for each in own_ns.values()]
    end_ns = max(*ends_ns, int(said_ns.max(initial=0)))
    held = _held_labels(said_ns, labels[said], end_ns)
    sources = {c: (own_rows[c], time_ns, held.at(time_ns)[0]) for c, time_ns in own_ns.items()}
    return Timing(sources, held, end_ns, times.at_ns(first))


def indices(rows: Rows) -> Ints:
    return np.arange(rows.start, rows.stop) if isinstance(rows, slice) else rows


def _frame_times(table: Columns, times: Times, first: int, rows: Rows) -> Ints:
    time_ns = times.since(first, rows)
    if (repeated := np.diff(time_ns) == 0).any():
        groups = like_groups(table.unused_titles())
        raise table.error(
            indices(rows)[repeated.argmax() + 1],
            times.column,
            "another row of that recording has the same time; keep one row for each frame, "
            "export rounded times again with all their digits, or name the recordings' column "
            "with --group-column" + (f", perhaps {groups[0]!r}" if groups else ""),
        )
    return time_ns


def _period_ns(wait_ns: Ints) -> int:
    return int(np.median(wait_ns)) if len(wait_ns) else 1


def label_stretches(time_ns: Ints | None, label: NDArray[np.int8]) -> tuple[Labels, int | None]:
    """The rows' labels as stretches of time, and the recording's duration."""
    if time_ns is None:
        return Labels.none(), None
    wait_ns = np.diff(time_ns)
    period_ns = _period_ns(wait_ns)
    gap = np.append(wait_ns > max(GAP_PERIODS * period_ns, GAP_NS), True)
    last = np.flatnonzero(gap | np.append(label[1:] != label[:-1], True))
    first = np.append(0, last[:-1] + 1)
    end_ns = np.where(gap[last], time_ns[last] + period_ns, time_ns.take(last + 1, mode="clip"))
    keep = label[last] != Label.UNLABELLED
    hazard = label[last] == Label.HAZARD
    return Labels.complete(time_ns[first][keep], end_ns[keep], hazard[keep]), int(end_ns[-1])


def _held_labels(time_ns: Ints, label: NDArray[np.int8], end_ns: int) -> Labels:
    """Each label lasts until the next, as on a label topic, from time 0 to ``end_ns``."""
    changes = np.diff(label, prepend=Label.UNLABELLED) != 0
    label, edges_ns = label[changes], np.append(time_ns[changes], end_ns).clip(min=0)
    keep = (label != Label.UNLABELLED) & (np.diff(edges_ns) > 0)
    return Labels.complete(edges_ns[:-1][keep], edges_ns[1:][keep], label[keep] == Label.HAZARD)
