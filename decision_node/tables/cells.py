"""Writing CSV so that a spreadsheet neither runs nor changes its text, and reading that back."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Sequence

_GUARDED_STARTS = "=+-@'\uff1d\uff0b\uff0d\uff20"  # Some spreadsheets take the wide forms too.
_OTHER_SEPARATORS = re.compile(r"[;\t|\r]")


def spreadsheet_text(text: str) -> str:
    """An apostrophe goes before what could be a formula, and around text that ends in a blank.

    Spreadsheets and ``from_cell`` both drop the blanks around a cell.
    """
    text = text.encode(errors="backslashreplace").decode()  # A file's name need not be UTF-8.
    return f"'{text}'" if _ends_blank(text) else f"'{text}" if _starts_guarded(text) else text


def from_cell(cell: str) -> str:
    cell = cell.strip()
    if cell.startswith("'"):
        if cell.endswith("'") and _ends_blank(cell[1:-1]):
            return cell[1:-1]
        if _starts_guarded(cell[1:]):
            return cell[1:]
    return cell


def csv_text(rows: Iterable[Sequence[object]], newline: str = "\n") -> str:
    """Quotes also go around what another locale, or a lone carriage return, would split."""
    text = io.StringIO()
    plain = csv.writer(text, lineterminator=newline)
    quoted = csv.writer(text, lineterminator=newline, quoting=csv.QUOTE_ALL)
    for row in rows:
        splits = any(isinstance(cell, str) and _OTHER_SEPARATORS.search(cell) for cell in row)
        (quoted if splits else plain).writerow(row)
    return text.getvalue()


def _starts_guarded(text: str) -> bool:
    return bool(text) and (text[0] in _GUARDED_STARTS + " " or not text[0].isprintable())


def _ends_blank(text: str) -> bool:
    """Apostrophes after the blank count too, or they would be taken for the closing one."""
    return text.rstrip("'")[-1:].isspace()
