"""Terminal output in which users' text is never read as markup."""

from __future__ import annotations

import math
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from decision_node.errors import printable


def say(text: str = "", style: str = "") -> None:
    """Print one line, unwrapped so that a command in it can be copied."""
    Console(soft_wrap=True).print(Text(printable(text), style))


def table(header: Sequence[str], rows: Iterable[Sequence[object]], text_columns: int = 1) -> None:
    """Print a table whose first columns are text and whose others are figures."""
    grid = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for index, title in enumerate(header):
        left = index < text_columns
        grid.add_column(Text(title), justify="left" if left else "right", overflow="fold")
    for row in rows:
        grid.add_row(*(Text(printable(figure(cell))) for cell in row))
    Console(width=None if sys.stdout.isatty() else 200).print(grid)


def figure(value: object, digits: int = 3) -> str:
    """A value as people read it, with a dash for one that does not exist."""
    if value is None or (isinstance(value, float) and math.isnan(value)):
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:,.{digits}f}"
    return f"{value:,}" if isinstance(value, int) else str(value)


@contextmanager
def progress(title: str) -> Iterator[Callable[[int, int], None]]:
    """A bar on stderr, when that is a terminal. Call what it yields with (done, total)."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task(title)
        yield lambda done, total: bar.update(task, completed=done, total=total)
