"""Where the cells of a CSV, TSV, Parquet or JSON Lines file are, as a query for DuckDB."""

from __future__ import annotations

import csv
import functools
import glob
import itertools
import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TextIO

from decision_node.errors import InputError

if TYPE_CHECKING:
    from duckdb import DuckDBPyConnection as Database

PARQUET = (".parquet", ".pq")
JSON_LINES = (".jsonl", ".ndjson")
SUFFIXES = (".csv", ".tsv", *PARQUET, *JSON_LINES)
MAX_TITLE_ROWS = 20
MAX_COLUMNS = 2000
SMALL_BYTES = 1 << 18

_DELIMITERS = ",;\t|"


@dataclass(frozen=True)
class TableLayout:
    """The query's columns are ``c0``, ``c1``... in the header's order."""

    path: Path
    header: Sequence[str]
    query: str
    floats: frozenset[str] = frozenset()
    """The columns that hold numbers already."""
    delimiter: str | None = None
    header_records: int = 0
    dates: frozenset[str] = frozenset()
    """The columns that hold timestamps already."""

    def column(self, name: str) -> str | None:
        key = title_key(name)
        found = [i for i, title in enumerate(self.header) if title_key(title) == key]
        if len(found) > 1:  # "a b" and "a_b" may be two columns.
            spelled = name.strip().casefold()
            found = [i for i in found if self.header[i].strip().casefold() == spelled] or found
        if len(found) > 1:
            raise InputError(f"{self.path} has two columns called {name!r}; rename one")
        return f"c{found[0]}" if found else None

    def row_numbers(self) -> Iterator[int]:
        """Each record's row as a spreadsheet counts them: DuckDB passes over blank lines."""
        if self.path.suffix.lower() in JSON_LINES:
            return (number for number, _ in _json_lines(self.path))
        if self.delimiter is None:
            return itertools.count(1)
        numbers = (n for n, cells in enumerate(_records(self.path, self.delimiter), 1) if cells)
        return itertools.islice(numbers, self.header_records, None)

    def check_quotes(self, records: int) -> None:
        """A quote that is never closed swallows the rows after it, and DuckDB does not say."""
        if self.delimiter is None or _count_lines(self.path) <= self.header_records + records:
            return
        with self.path.open(encoding="utf-8-sig", errors="replace", newline="") as file:
            reader = csv.reader(file, delimiter=self.delimiter, strict=True)
            for row in itertools.count(1):
                first_line = reader.line_num + 1
                try:
                    if next(reader, None) is None:
                        return
                except csv.Error as error:
                    if reader.line_num > first_line:
                        problem = "a quote opens and runs into later rows; close or remove it"
                        raise InputError(f"{self.path}, row {row}: {problem}") from error


def title_key(title: str) -> str:
    return title.strip().casefold().replace(" ", "_")


def check_path(path: Path) -> None:
    """DuckDB takes a path as text."""
    try:
        str(path.absolute()).encode()
    except UnicodeError as error:
        raise InputError(f"a name in {path.absolute()} is not UTF-8; rename it") from error


@contextmanager
def database_for(path: Path) -> Iterator[Database]:
    """A connection with its own temporary tables, whose errors are blamed on this file."""
    import duckdb

    check_path(path)
    if not path.is_file():
        raise InputError(f"there is no file {path}; check the path")
    if not (size := path.stat().st_size):
        raise InputError(f"{path} is empty; write the table again, or leave it out")
    # Starting DuckDB takes longer than reading a label file, but only closing it frees memory.
    small = size < SMALL_BYTES
    try:
        with shared_engine().cursor() if small else _engine() as database:
            database.execute("SET enable_progress_bar = false")
            yield database
    except duckdb.Error as error:
        # DuckDB has one type of error for all bad input, so the file itself must tell what it is.
        if path.suffix.lower() in JSON_LINES:
            _check_json_lines(path)
        elif path.suffix.lower() not in PARQUET:
            with _as_utf8(path) as file:
                while file.read(1 << 20):
                    pass
        problem = str(error).splitlines()[0].split("Error: ", 1)[-1]
        raise InputError(f"cannot read {path}: {problem:.300}; mend it or save it again") from error


def find_layout(database: Database, path: Path, required: Sequence[str]) -> TableLayout:
    # An absolute path is never a URL, and DuckDB would read r[1].csv as a pattern for r1.csv.
    file = f"{_quoted(glob.escape(str(path.absolute())))}, hive_partitioning = false"
    if path.suffix.lower() in PARQUET:
        source = f"read_parquet({file})"
    elif path.suffix.lower() in JSON_LINES:
        file += ", format = 'newline_delimited', records = true"
        keys = database.sql(f"FROM read_json({file}, sample_size = -1, maximum_depth = 1)").columns
        source = f"read_json({file}, columns = {_as_text(keys)})"
    else:
        return _find_csv_layout(path, file, required)
    rows = database.sql(f"FROM {source}")
    kinds = {f"c{i}": str(kind) for i, kind in enumerate(rows.types)}
    floats = frozenset(column for column, kind in kinds.items() if kind in ("DOUBLE", "FLOAT"))
    dates = frozenset(column for column, kind in kinds.items() if kind.startswith("TIMESTAMP"))
    query = f"FROM {source} AS t({', '.join(kinds)})"
    return TableLayout(path, rows.columns, query, floats, dates=dates)


def _find_csv_layout(path: Path, file: str, required: Sequence[str]) -> TableLayout:
    """The header is the first row, under any delimiter, with the most of the required names."""
    wanted = set(map(title_key, required))
    candidates = [
        (len(wanted & set(map(title_key, cells))), sum(map(bool, cells)), index, delimiter, cells)
        for delimiter in _DELIMITERS
        for index, cells in enumerate(
            filter(None, itertools.islice(_records(path, delimiter), MAX_TITLE_ROWS + 1))
        )
    ]
    if not candidates:
        raise InputError(f"{path} is empty; it needs a header with {', '.join(required)}")
    *_, index, delimiter, header = max(candidates, key=lambda c: (c[0], c[1], -c[2]))
    if len(header) > MAX_COLUMNS:
        raise InputError(f"{path} has over {MAX_COLUMNS} columns; keep those that are needed")
    # One column more than the header, to see rows that are too long.
    columns = _as_text([f"c{i}" for i in range(len(header) + 1)])
    query = f"""FROM read_csv({file}, auto_detect = false, header = false, columns = {columns},
        delim = '{delimiter}', quote = '"', escape = '"', null_padding = true, parallel = false,
        strict_mode = false) OFFSET {index + 1}"""
    return TableLayout(path, header, query, delimiter=delimiter, header_records=index + 1)


@contextmanager
def _as_utf8(path: Path) -> Iterator[TextIO]:
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            yield file
    except UnicodeError as error:
        raise InputError(f'{path} is not UTF-8 text; save it as "CSV UTF-8"') from error


def _records(path: Path, delimiter: str) -> Iterator[list[str]]:
    try:
        with _as_utf8(path) as file:
            yield from csv.reader(file, delimiter=delimiter, skipinitialspace=True)
    except csv.Error as error:
        raise InputError(f"cannot read {path}: {error}; close its quotes") from error


def _json_lines(path: Path) -> Iterator[tuple[int, bytes]]:
    with path.open("rb") as file:
        yield from ((number, line) for number, line in enumerate(file, 1) if line.strip())


def _check_json_lines(path: Path) -> None:
    """Name the row that DuckDB stumbled on: its own line numbers can be off by one."""
    for number, line in _json_lines(path):
        with suppress(ValueError, RecursionError):
            if isinstance(json.loads(line), dict):
                continue
        raise InputError(f"{path}, row {number} is not a JSON object; write one on each line")


def _count_lines(path: Path) -> int:
    """Without those that are blank at the end of the file."""
    count, blank = 0, 0
    with path.open(encoding="latin-1") as file:
        while block := file.read(1 << 20):
            count += block.count("\n")
            blank = len(block) - len(block.rstrip("\n"))
    return count + 1 - blank


def _engine() -> Database:
    import duckdb

    no_extensions = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    return duckdb.connect(config={**no_extensions, "temp_directory": "", "threads": 1})


shared_engine = functools.cache(_engine)


def _quoted(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def _as_text(columns: Sequence[str]) -> str:
    return "{" + ", ".join(f"{_quoted(name)}: 'VARCHAR'" for name in columns) + "}"
