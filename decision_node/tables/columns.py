"""Columns out of a table file, as spreadsheets and scripts save them, or the row that is wrong."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from decision_node.errors import IMPORT_ADVICE, InputError, suggest
from decision_node.recording import Flags, Floats, Ints
from decision_node.tables.cells import from_cell
from decision_node.tables.layout import (
    SMALL_BYTES,
    TableLayout,
    database_for,
    find_layout,
    title_key,
)

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Database


class _Mark(IntEnum):
    """The decimal mark in a cell. In ``1.234`` and ``1,234`` it could also mark thousands."""

    NONE = 0
    POINT = 1
    COMMA = 2
    DOUBTFUL_POINT = 3
    DOUBTFUL_COMMA = 4


@dataclass(frozen=True)
class TextColumn:
    """A column of text: its distinct values, sorted, and each row's index among them."""

    values: list[str]
    codes: NDArray[np.uint32]

    @classmethod
    def of(cls, cells: NDArray[Any]) -> TextColumn:
        values, codes = np.unique(cells, return_inverse=True)
        return cls(values.tolist(), codes.astype(np.uint32))

    def __getitem__(self, index: int) -> str:
        return self.values[int(self.codes[index])]

    def filled(self) -> Flags:
        return np.array([bool(value) for value in self.values])[self.codes]


@dataclass(frozen=True)
class Columns:
    """A table's wanted columns, less the empty rows. An empty cell is NaN or the empty string."""

    numbers: Mapping[str, Floats]
    words: Mapping[str, TextColumn]
    layout: TableLayout
    records: Ints
    """Each row's place among those of the layout's query."""

    def __len__(self) -> int:
        return len(self.records)

    def unused_titles(self) -> list[str]:
        used = set(map(title_key, (*self.numbers, *self.words)))
        return [title for title in self.layout.header if title_key(title) not in used]

    def places(self) -> Iterator[str]:
        """The file and row of every row, for messages."""
        numbers, passed = self.layout.row_numbers(), 0
        for record in map(int, self.records):
            number = next(itertools.islice(numbers, record - passed, None), record + 1)
            passed = record + 1
            yield f"{self.layout.path}, row {number}"

    def where(self, index: int) -> str:
        return next(replace(self, records=self.records[index:]).places())

    def cell(self, index: int, column: str) -> str:
        """One cell as it stands in the file."""
        query = f"SELECT {self.layout.column(column)}::VARCHAR FROM ({self.layout.query})"
        with database_for(self.layout.path) as database:
            [(cell,)] = database.execute(f"{query} LIMIT 1 OFFSET {self.records[index]}").fetchall()
        return cell or ""

    def compute(self, *expressions: str) -> list[NDArray[Any]]:
        """Each row's value of some SQL expressions. It reads the file again."""
        fields = ", ".join(f"{each} AS x{i}" for i, each in enumerate(expressions))
        with database_for(self.layout.path) as database:
            database.execute("SET SESSION TimeZone = 'UTC'")
            found = database.execute(f"SELECT {fields} FROM ({self.layout.query})").fetchnumpy()
        return [np.asarray(values)[self.records] for values in found.values()]

    def error(
        self, index: int, column: str, fix: str, kind: type[InputError] = InputError
    ) -> InputError:
        """A refusal that quotes one cell."""
        cell = self.cell(index, column)
        found = f"{cell!r:.60}" if cell.strip() else "empty"
        return kind(f"{self.where(index)}: {column} is {found}; {fix}")

    def refuse(
        self, wrong: Flags, column: str, fix: str, kind: type[InputError] = InputError
    ) -> None:
        """Raise for the first row that is wrong, if any is."""
        if wrong.any():
            raise self.error(int(wrong.argmax()), column, fix, kind)


def read_table(
    path: Path,
    numbers: Sequence[str],
    words: Sequence[str],
    optional: Sequence[str] = (),
    others: bool = False,
    times: Sequence[str] = (),
) -> Columns:
    """Read these columns, whatever their case and padding. ``optional`` ones may be absent.

    With ``others``, the file's remaining columns are read as words. The first of ``times`` that
    the file has joins the numbers, with infinity for a cell that is no number and may be a date.
    """
    required = [name for name in (*numbers, *times[:1], *words) if name not in optional]
    with database_for(path) as database:
        layout = find_layout(database, path, required)
        for name in required:
            if not layout.column(name):
                fix = suggest(title_key(name), filter(None, map(title_key, layout.header)))
                if len(layout.header) > 5 and not any(map(str.isalpha, "".join(layout.header))):
                    fix = f"it has no header, so add one, or {IMPORT_ADVICE}"
                raise InputError(f"{path} has no column {name!r}; {fix}")
        if others:
            taken, titles = set(map(layout.column, (*numbers, *words))), layout.header
            words = [*words, *(t for t in titles if t.strip() and layout.column(t) not in taken)]
        time = list(itertools.islice(filter(layout.column, times), 1))
        numbers = list(filter(layout.column, dict.fromkeys([*numbers, *time])))
        words = list(filter(layout.column, dict.fromkeys(words)))
        small = layout.delimiter and path.stat().st_size < SMALL_BYTES
        fetch = _fetch_at_once if small else _fetch_by_column
        cells = fetch(database, _cells_query(layout, numbers, words))
    table = Columns(
        {name: cells[f"number{i}"] for i, name in enumerate(numbers)},
        {name: _as_meant(cells[f"word{i}"]) for i, name in enumerate(words)},
        layout,
        cells["record"],
    )
    layout.check_quotes(int(table.records.max(initial=-1)) + 1)
    if cells["surplus"].any():
        raise InputError(
            f"{table.where(cells['surplus'].argmax())} has more cells than the header; put numbers "
            "with decimal commas, and text with separators, in quotes"
        )
    for i, name in enumerate(numbers):
        if name not in time:
            table.refuse(np.isinf(table.numbers[name]), name, "write a plain number, such as 0.5")
        _check_marks(table, name, cells[f"mark{i}"])
    return table


def _as_meant(words: TextColumn) -> TextColumn:
    """Without the padding, and the apostrophes that keep text from a spreadsheet."""
    meant = [from_cell(value) for value in words.values]
    if meant == words.values:
        return words
    distinct = TextColumn.of(np.array(meant, object))
    return TextColumn(distinct.values, distinct.codes[words.codes])


def _cells_query(layout: TableLayout, numbers: Sequence[str], words: Sequence[str]) -> str:
    """The rows that are not empty. A cell that is no number becomes infinity."""
    fields = [f"{_text(layout.column(name))} AS word{i}" for i, name in enumerate(words)]
    for i, column in enumerate(map(layout.column, numbers)):
        number, mark = f"coalesce({column}::DOUBLE, 'nan')", f"{_Mark.NONE:d}"
        if column in layout.dates:
            number = f"if({column} IS NULL, 'nan', 'inf')::DOUBLE"
        elif column not in layout.floats:
            number, mark = _number(column), _mark(f"{column}::VARCHAR")
        fields.append(f"{number} AS number{i}, ({mark})::TINYINT AS mark{i}")
    surplus = f"{_text(f'c{len(layout.header)}')} <> ''" if layout.delimiter else "false"
    filled = [f"NOT isnan(number{i})" for i in range(len(numbers))]
    filled += [f"word{i} <> ''" for i in range(len(words))]
    return f"""FROM (
            SELECT row_number() OVER () - 1 AS record, {surplus} AS surplus, {", ".join(fields)}
            FROM ({layout.query})
        ) WHERE surplus OR {" OR ".join(filled)}"""


def _text(column: str | None) -> str:
    return f"coalesce(trim({column}::VARCHAR), '')"


def _number(column: str | None) -> str:
    return f"""coalesce(
        try_cast({column} AS DOUBLE),
        try_cast(replace({_text(column)}, ',', '.') AS DOUBLE),
        if({_text(column)} = '', 'nan', 'inf')::DOUBLE)"""


def _mark(cell: str) -> str:
    return f"""CASE
        WHEN {cell} LIKE '%.___' AND {cell} NOT LIKE '0%' THEN {_Mark.DOUBTFUL_POINT:d}
        WHEN contains({cell}, '.') THEN {_Mark.POINT:d}
        WHEN {cell} SIMILAR TO ' *-?[1-9][0-9]{{0,2}},[0-9]{{3}} *' THEN {_Mark.DOUBTFUL_COMMA:d}
        WHEN contains({cell}, ',') THEN {_Mark.COMMA:d}
        ELSE {_Mark.NONE:d} END"""


def _check_marks(table: Columns, column: str, marks: NDArray[np.int8]) -> None:
    """A doubtful cell is a fraction only where the rest of its column is written that way."""
    points, commas = (marks == _Mark.POINT).any(), (marks == _Mark.COMMA).any()
    fix = "that could mark thousands or decimals, so save it without thousands separators"
    if commas:
        table.refuse(marks == _Mark.DOUBTFUL_POINT, column, fix)
    if points or not (commas or table.layout.delimiter == ";"):
        table.refuse(marks == _Mark.DOUBTFUL_COMMA, column, fix)


def _fetch_at_once(database: Database, query: str) -> dict[str, Any]:
    """For a fleet's thousand small label files, where each query costs more than its rows."""
    cells = database.execute(query).fetchnumpy().items()
    return {name: TextColumn.of(each) if name.startswith("word") else each for name, each in cells}


def _fetch_by_column(database: Database, query: str) -> dict[str, Any]:
    """Words come as codes, because ten million Python strings would take a gigabyte."""

    def column(expression: str) -> Any:
        return database.execute(f"SELECT {expression} AS x FROM cells").fetchnumpy()["x"]

    def words(name: str) -> TextColumn:
        distinct = f"SELECT DISTINCT {name} FROM cells ORDER BY 1"
        values = [value for (value,) in database.execute(distinct).fetchall()]
        if len(values) < 2:
            return TextColumn(values, column("0::UINTEGER"))
        database.execute(f"CREATE TEMP TYPE {name}_values AS ENUM ({distinct})")
        return TextColumn(values, column(f"enum_code({name}::{name}_values)::UINTEGER"))

    database.execute(f"CREATE TEMP TABLE cells AS {query}")
    names = database.table("cells").columns
    return {name: words(name) if name.startswith("word") else column(name) for name in names}
