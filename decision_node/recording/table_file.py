"""Columns out of a CSV, TSV, Parquet or JSON Lines file, as spreadsheets and scripts save them.

DuckDB does the reading. This module finds the header and says which row is wrong.
"""

from __future__ import annotations

import csv
import functools
import glob
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from decision_node.errors import InputError, suggest
from decision_node.recording.model import Floats, Ints

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON_LINES)
MAX_TITLE_ROWS = 50
MAX_COLUMNS = 2000

_DELIMITERS = ",;\t|"
_SAVE_AS_UTF8 = 'is not UTF-8 text; save it as "CSV UTF-8"'


@dataclass(frozen=True)
class Words:
    """A column of text: its distinct values, sorted, and each row's index among them."""

    values: list[str]
    codes: NDArray[np.uint32]

    def __getitem__(self, index: int) -> str:
        return self.values[self.codes[index]]


@dataclass(frozen=True)
class _Layout:
    """Where a file's cells are. The query's columns are ``c0``, ``c1``... in the header's order."""

    path: Path
    header: Sequence[str]
    query: str
    delimiter: str | None = None
    header_records: int = 0

    def column(self, name: str) -> str | None:
        found = [i for i, title in enumerate(self.header) if _key(title) == _key(name)]
        if len(found) > 1:
            raise InputError(f"{self.path} has two columns called {name!r}; rename one")
        return f"c{found[0]}" if found else None

    def row_numbers(self) -> Iterator[int]:
        """Each record's row as a spreadsheet counts them: DuckDB passes over blank lines."""
        if self.delimiter is None:
            return itertools.count(1)
        numbers = (n for n, cells in enumerate(_records(self.path, self.delimiter), 1) if cells)
        return itertools.islice(numbers, self.header_records, None)


@dataclass(frozen=True)
class Table:
    """The wanted columns, less the empty rows. An empty cell is NaN or the empty string."""

    numbers: Mapping[str, Floats]
    words: Mapping[str, Words]
    _layout: _Layout
    _records: Ints

    def __len__(self) -> int:
        return len(self._records)

    def places(self) -> Iterator[str]:
        """The file and row of every row, for messages."""
        numbers, passed = self._layout.row_numbers(), 0
        for record in map(int, self._records):
            number = next(itertools.islice(numbers, record - passed, None), record + 1)
            passed = record + 1
            yield f"{self._layout.path}, row {number}"

    def where(self, index: int) -> str:
        return next(replace(self, _records=self._records[index:]).places())

    def error(self, index: int, column: str, fix: str) -> InputError:
        """A refusal that quotes one cell as it stands in the file."""
        layout = self._layout
        with _database(layout.path) as database:
            query = f"SELECT {layout.column(column)}::VARCHAR FROM ({layout.query})"
            [(cell,)] = database.sql(f"{query} LIMIT 1 OFFSET {self._records[index]}").fetchall()
        found = f"{cell!r:.60}" if cell and cell.strip() else "empty"
        return InputError(f"{self.where(index)}: {column} is {found}; {fix}")

    def refuse(self, wrong: NDArray[np.bool_], column: str, fix: str) -> None:
        """Raise for the first row that is wrong, if any is."""
        if wrong.any():
            raise self.error(int(wrong.argmax()), column, fix)


def read_table(
    path: Path, numbers: Sequence[str], words: Sequence[str], optional: Sequence[str] = ()
) -> Table:
    """Read these columns, whatever their case and padding. ``optional`` ones may be absent."""
    required = [name for name in (*numbers, *words) if name not in optional]
    with _database(path) as database:
        layout = _find_layout(database, path, required)
        for name in required:
            if not layout.column(name):
                fix = suggest(_key(name), filter(None, map(_key, layout.header)))
                raise InputError(f"{path} has no column {name!r}; {fix}")
        numbers, words = (
            [n for n in dict.fromkeys(names) if layout.column(n)] for names in (numbers, words)
        )
        records = _load(database, layout, numbers, words)
        table = Table(
            {name: _fetch(database, f"n{i}") for i, name in enumerate(numbers)},
            {name: _fetch_words(database, f"w{i}") for i, name in enumerate(words)},
            layout,
            records,
        )
        if (surplus := _fetch(database, "surplus")).any():
            raise InputError(
                f"{table.where(surplus.argmax())} has more cells than the header; put numbers "
                "with decimal commas, and text with separators, in quotes"
            )
        for i, name in enumerate(numbers):
            table.refuse(np.isinf(table.numbers[name]), name, "write a plain number, such as 0.5")
            _check_commas(table, name, _fetch(database, f"mark{i}"))
    return table


def _load(
    database: DuckDBPyConnection, layout: _Layout, numbers: Sequence[str], words: Sequence[str]
) -> Ints:
    """Parse the file once into the table ``cells``; returns the records that are not empty."""

    def text(column: str | None) -> str:
        return f"coalesce(trim({column}::VARCHAR, ' \t\u00a0'), '')"

    types = database.sql(layout.query).types if layout.path.suffix.lower() in PARQUET else []
    binary = {f"c{i}" for i, kind in enumerate(types) if str(kind) in ("DOUBLE", "FLOAT")}
    fields = [f"{text(layout.column(name))} AS w{i}" for i, name in enumerate(words)]
    for i, column in enumerate(map(layout.column, numbers)):
        if column in binary:
            fields.append(f"coalesce({column}::DOUBLE, 'nan') AS n{i}, 0::TINYINT AS mark{i}")
            continue
        cell = f"{column}::VARCHAR"
        fields.append(
            f"""coalesce(try_cast({column} AS DOUBLE),
                    try_cast(replace({text(column)}, ',', '.') AS DOUBLE),
                    if({text(column)} = '', 'nan', 'inf')::DOUBLE) AS n{i},
                CASE WHEN contains({cell}, '.') THEN {_POINT}
                    WHEN NOT coalesce(contains({cell}, ','), false) THEN 0
                    WHEN regexp_full_match(trim({cell}), '-?[1-9][0-9]?[0-9]?,[0-9]{{3}}')
                    THEN {_EITHER} ELSE {_COMMA} END::TINYINT AS mark{i}"""
        )
    surplus = f"{text(f'c{len(layout.header)}')} <> ''" if layout.delimiter else "false"
    empty = [f"isnan(n{i})" for i in range(len(numbers))]
    empty += [f"w{i} = ''" for i in range(len(words))]
    database.execute(
        f"""CREATE TEMP TABLE cells AS SELECT *, NOT ({" AND ".join(empty)}) OR surplus AS filled
            FROM (SELECT {", ".join(fields)}, {surplus} AS surplus FROM ({layout.query}))"""
    )
    records: Ints = _fetch(database, "rowid")
    return records - _first_rowid(database)


def _first_rowid(database: DuckDBPyConnection) -> int:
    return int(database.sql("SELECT coalesce(min(rowid), 0) FROM cells").fetchall()[0][0])


_POINT, _COMMA, _EITHER = 1, 2, 3


def _check_commas(table: Table, column: str, marks: NDArray[np.int8]) -> None:
    """``1,234`` is a fraction only where other cells show that the column has decimal commas."""
    if (marks == _POINT).any() or (table._layout.delimiter != ";" and not (marks == _COMMA).any()):
        fix = "its comma could mark thousands or decimals; save without thousands separators"
        table.refuse(marks == _EITHER, column, fix)


def _fetch(database: DuckDBPyConnection, expression: str) -> Any:
    return database.sql(f"SELECT {expression} AS x FROM cells WHERE filled").fetchnumpy()["x"]


def _fetch_words(database: DuckDBPyConnection, column: str) -> Words:
    """As codes, because ten million Python strings would take a gigabyte."""
    distinct = f"SELECT DISTINCT {column} FROM cells WHERE filled ORDER BY 1"
    values = [value for (value,) in database.sql(distinct).fetchall()]
    if len(values) < 2:
        return Words(values, _fetch(database, "0::UINTEGER"))
    database.execute(f"CREATE TEMP TYPE {column}_values AS ENUM ({distinct})")
    return Words(values, _fetch(database, f"enum_code({column}::{column}_values)::UINTEGER"))


def _find_layout(database: DuckDBPyConnection, path: Path, required: Sequence[str]) -> _Layout:
    if not path.is_file():
        raise InputError(f"there is no file {path}; check the path")
    # An absolute path is never a URL, and DuckDB would read r[1].csv as a pattern for r1.csv.
    file = f"{_quoted(glob.escape(str(path.absolute())))}, hive_partitioning = false"
    if path.suffix.lower() in PARQUET:
        source = f"read_parquet({file})"
        header = database.sql(f"FROM {source}").columns
    elif path.suffix.lower() in JSON_LINES:
        file += ", format = 'newline_delimited', records = true"
        header = database.sql(
            f"FROM read_json({file}, sample_size = -1, maximum_depth = 1)"
        ).columns
        source = f"read_json({file}, columns = {_as_text(header)})"
    else:
        return _find_csv_layout(path, file, required)
    names = ", ".join(f"c{i}" for i in range(len(header)))
    return _Layout(path, header, f"FROM {source} AS t({names})")


def _find_csv_layout(path: Path, file: str, required: Sequence[str]) -> _Layout:
    """The header is the first row, under any delimiter, with the most of the required names."""
    wanted = set(map(_key, required))
    candidates = [
        (len(wanted & set(map(_key, cells))), sum(map(bool, cells)), -record, delimiter, cells)
        for delimiter in _DELIMITERS
        for record, cells in enumerate(
            filter(None, itertools.islice(_records(path, delimiter), MAX_TITLE_ROWS + 1))
        )
    ]
    if not candidates:
        raise InputError(f"{path} is empty; it needs a header with {', '.join(required)}")
    _, _, record, delimiter, header = max(candidates, key=lambda candidate: candidate[:3])
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns; keep those that are needed")
    # One column more than the header, to see rows that are too long.
    columns = _as_text([f"c{i}" for i in range(len(header) + 1)])
    query = f"""FROM read_csv({file}, auto_detect = false, header = false, columns = {columns},
        delim = '{delimiter}', quote = '"', escape = '"', null_padding = true, parallel = false,
        strict_mode = false) OFFSET {1 - record}"""
    return _Layout(path, header, query, delimiter, 1 - record)


def _records(path: Path, delimiter: str) -> Iterator[list[str]]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield from csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    except UnicodeError as error:
        raise InputError(f"{path} {_SAVE_AS_UTF8}") from error
    except csv.Error as error:
        raise InputError(
            f"cannot read {path}: {error}; is it a table, with its quotes closed?"
        ) from error


@functools.cache
def _engine() -> DuckDBPyConnection:
    import duckdb

    return duckdb.connect(
        config={
            "autoinstall_known_extensions": False,
            "autoload_known_extensions": False,
            "temp_directory": "",
            "threads": 1,
        }
    )


@contextmanager
def _database(path: Path) -> Iterator[DuckDBPyConnection]:
    import duckdb

    try:
        with _engine().cursor() as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        if "unicode" in str(error).lower():
            raise InputError(f"{path} {_SAVE_AS_UTF8}") from error
        problem = str(error).splitlines()[0].split("Error: ", 1)[-1]
        raise InputError(f"cannot read {path}: {problem:.300}; mend it or save it again") from error


def _key(title: str) -> str:
    return title.strip().casefold()


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _as_text(columns: Sequence[str]) -> str:
    return "{" + ", ".join(f"{_quoted(name)}: 'VARCHAR'" for name in columns) + "}"
