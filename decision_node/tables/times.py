"""A table's times as exports write them: seconds, smaller units since 1970, or dates."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.recording import Floats, Ints
from decision_node.tables.columns import Columns
from decision_node.tables.titles import is_rostopic_time, unit_in

MAX_TIME_S = 4.5e9
"""Past the year 2100: such times are in smaller units, and their differences would overflow."""
MIN_DATE_S = 1e9
"""The year 2001. A smaller number is not taken for a date."""
MIN_USUAL_WAIT_S, MAX_USUAL_WAIT_S = 1e-4, 5
"""A detector's frames are this far apart. Times that say otherwise may be in another unit."""

_NS_PER_US = 1000
_UNIT_NS = {"milliseconds": NS_PER_MS, "microseconds": _NS_PER_US, "nanoseconds": 1}
_NO_DATE = np.iinfo(np.int64).max
_NAME_THE_UNIT = "write times in seconds, or end the column's title with _ms, _us or _ns"
_WRITE_A_TIME = "write seconds, such as 12.5, or a date, such as 2025-10-09T08:53:20.1Z"


@dataclass(frozen=True)
class Times:
    """Each row's time, in the column's own unit."""

    column: str
    values: Floats | Ints
    unit_ns: int

    def since(self, first: int, rows: slice | Ints) -> Ints:
        """Nanoseconds from the row ``first``, to the microsecond: all a double keeps of a date."""
        elapsed_us = (self.values[rows] - self.values[first]) * (self.unit_ns / _NS_PER_US)
        elapsed_ns: Ints = np.rint(elapsed_us).astype(np.int64) * _NS_PER_US
        return elapsed_ns

    def at_ns(self, row: int) -> int:
        time: float = self.values[row].item()
        return round(time * self.unit_ns)

    def doubts(self, time_ns: Ints | None) -> Iterator[str]:
        """A note if numbers that were read as seconds, giving these times, look like none."""
        if time_ns is None or self.unit_ns != NS_PER_S:
            return
        wait_s = np.median(np.diff(time_ns)) / NS_PER_S if len(time_ns) > 1 else 1
        if not MIN_USUAL_WAIT_S <= wait_s <= MAX_USUAL_WAIT_S:
            yield (
                f"column {self.column!r} is read as seconds, though that puts its frames "
                f"{wait_s:.3g} s apart; in any other unit every duration and rate is wrong, so "
                f"{_NAME_THE_UNIT}"
            )


def read_times(table: Columns, column: str) -> Times:
    """Refuses times that could be read in two ways."""
    values = table.numbers[column]
    table.refuse(np.isnan(values), column, "write the row's time, or remove the row")
    if np.isinf(values).any():
        return Times(column, _dates_us(table, column), _NS_PER_US)
    largest, named = np.abs(values).max(), unit_in(column)
    if is_rostopic_time(column) and (values == np.rint(values)).all():
        unit_ns = 1
    elif largest < MAX_TIME_S and not named:
        return Times(column, values, NS_PER_S)
    else:
        unit_ns = _UNIT_NS[named] if named else _unit_since_1970(table, column)
    too_late = np.abs(values) >= MAX_TIME_S * NS_PER_S / unit_ns
    table.refuse(too_late, column, "in this column's unit that is past 2100; write seconds")
    times = Times(column, _integers(table, column) if largest > 2**53 else values, unit_ns)
    _check_not_rounded(table, times)
    return times


def _unit_since_1970(table: Columns, column: str) -> int:
    """The one unit in which every row is a date, and the rows are as close as frames are."""
    values = table.numbers[column]
    large = int((np.abs(values) >= MAX_TIME_S).argmax())
    for unit, unit_ns in _UNIT_NS.items():
        per_s = NS_PER_S / unit_ns
        is_date = (values >= MIN_DATE_S * per_s) & (values < MAX_TIME_S * per_s)
        if not is_date[large]:
            continue
        if not is_date.all():
            fix = f"other rows look like {unit} since 1970; use one unit, and {_NAME_THE_UNIT}"
            table.refuse(~is_date, column, fix)
        # Half an hour of a simulation's nanoseconds is also a date in milliseconds.
        waits = np.diff(np.unique(values))
        if unit_ns > 1 and len(waits) and np.median(waits) > MAX_USUAL_WAIT_S * per_s:
            problem = f"that could be {unit} since 1970, or a smaller unit since a start"
            raise table.error(large, column, f"{problem}; {_NAME_THE_UNIT}")
        return unit_ns
    problem = "that is too large for seconds, and is no date in a smaller unit since 1970"
    raise table.error(large, column, f"{problem}; {_NAME_THE_UNIT}")


def _integers(table: Columns, column: str) -> Ints:
    """A double does not hold a date to the nanosecond."""
    cell = f"replace({table.layout.column(column)}::VARCHAR, ',', '.')"
    [values] = table.compute(f"coalesce(try_cast({cell} AS BIGINT), 0)")
    return np.asarray(values, np.int64)


def _check_not_rounded(table: Columns, times: Times) -> None:
    """An exponent does no harm where the digits before it still reach to milliseconds."""
    coarse = not (times.values % (10 * NS_PER_MS // times.unit_ns)).any()
    if coarse and table.layout.delimiter and "e+" in table.cell(0, times.column).casefold():
        fix = "a spreadsheet has rounded these times; use the export as it was first written"
        raise table.error(0, times.column, fix)


def _dates_us(table: Columns, column: str) -> Ints:
    """Microseconds since 1970. Dates with no zone are taken as UTC."""
    date = str(table.layout.column(column))
    zoned = "false"
    if date not in table.layout.dates:
        text = f"replace(trim({date}::VARCHAR), ',', '.')"
        # DuckDB would read 01/02/03 as a day of the year 1.
        date = rf"if(regexp_matches({text}, '^\d{{4}}[-/]'), try_cast({text} AS TIMESTAMPTZ), NULL)"
        zoned = rf"coalesce(regexp_matches({text}, ':[\d.]+ *[-+A-Za-z]'), false)"
    time_us, has_zone = table.compute(f"coalesce(epoch_us({date}), {_NO_DATE})", zoned)
    wrong = np.abs(time_us) >= MAX_TIME_S * 1e6
    is_text = np.isinf(table.numbers[column])
    if (wrong & is_text).any():
        row = int((wrong & is_text).argmax())
        raise table.error(row, column, _why_no_date(table.cell(row, column)))
    table.refuse(~is_text, column, "other rows hold dates; write every time in the same way")
    fix = "only some of the dates have a zone; give one to all of them or to none"
    table.refuse(has_zone != has_zone[0], column, fix)
    return np.asarray(time_us, np.int64)


def _why_no_date(cell: str) -> str:
    if re.match(r"\s*\d\d?([-/.])\d\d?\1(\d\d|\d{4})\b", cell):
        return "the order of the day and the month varies by country; write dates as 2025-10-09"
    if re.match(r"\s*\d+:\d\d", cell):
        return f"that has no date, and a spreadsheet may have cut off the hour; {_WRITE_A_TIME}"
    return _WRITE_A_TIME
