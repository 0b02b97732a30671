"""What every format is read into, and the reading that the formats share."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple, TypeVar

from decision_node.errors import InputError

PICTURE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".tif", ".tiff", ".webp")
NOWHERE = (math.nan, math.nan, math.nan)

_FIRST_DELIMITER = re.compile(r"\s*[^\s,;]*\s*([,;])")

Parsed = TypeVar("Parsed")


class Category(NamedTuple):
    """A class as a file has it. A detector of people alone may give neither name nor number."""

    name: str | None = None
    number: int | None = None

    def __str__(self) -> str:
        return self.name or ("person" if self.number is None else str(self.number))


class Annotation(NamedTuple):
    """A true object or a detection."""

    frame: int
    category: Category
    box: tuple[float, float, float, float]
    """Left, top, width and height, in pixels."""
    score: float = math.nan
    visibility: float = 1.0
    region: bool = False
    """It covers objects that nobody labelled one by one."""
    position: tuple[float, float, float] = NOWHERE
    """Of its centre, in metres: x ahead, y left and z up."""
    size_m: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Annotated:
    """A sequence, or a set of separate images. Frames count from 0."""

    name: str
    frames: int
    truth: Sequence[Annotation]
    detections: Sequence[Annotation]
    frame_rate: float | None = None
    """None for separate images."""
    image_names: Sequence[str] = ()
    pictures: Mapping[int, Path] = field(default_factory=dict)
    uncovered: int = 0
    """How many of the last frames the truth may not have looked at."""


@dataclass(frozen=True)
class Inputs:
    """The files, and what the user said of them. Readers add to ``notes``."""

    truth: Path
    detections: Path
    needs_pixels: bool = False
    images: Path | None = None
    image_size: tuple[int, int] | None = None
    frame_rate: float | None = None
    sequences: Sequence[str] = ()
    detector_classes: Sequence[str] = ()
    notes: list[str] = field(default_factory=list)

    @property
    def own_numbers(self) -> bool:
        """The user chose the detector's classes by number, so the truth's names may not fit."""
        return bool(self.detector_classes) and all(map(is_number, self.detector_classes))


class BadRow(ValueError):
    """What is wrong with a row, and the fix. ``parse_rows`` adds where it is."""


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except UnicodeError as error:
        raise InputError(
            f"{path} is not UTF-8 text; unpack it if it is an archive, or else save it as UTF-8"
        ) from error


def read_names(path: Path) -> list[str]:
    """A list of classes, one on each line."""
    return [line.strip() for line in read_text(path).rstrip().splitlines()]


def parse_rows(path: Path, parse: Callable[[list[str]], Parsed]) -> Iterator[Parsed]:
    for number, line in enumerate(read_text(path).splitlines(), 1):
        # A row begins with a whole number or a name, so a decimal comma never splits it.
        delimiter = _FIRST_DELIMITER.match(line)
        cells = [cell.strip().strip('"') for cell in line.split(delimiter and delimiter[1])]
        while cells and not cells[-1]:
            cells.pop()
        if cells and not cells[0].startswith("#"):
            try:
                yield parse(cells)
            except BadRow as error:
                raise InputError(f"{path}, line {number}: {error}") from error


def numbers(cells: Sequence[str], layout: str) -> list[float]:
    """``layout`` says what a row should hold."""
    if wrong := [cell for cell in cells if not is_number(cell)]:
        raise BadRow(f"{wrong[0]!r:.40} is not a number; {layout}")
    return list(map(float, cells))


def is_number(cell: str) -> bool:
    try:
        return math.isfinite(float(cell))
    except ValueError:
        return False


def whole(value: float, what: str, layout: str) -> int:
    if value < 0 or not value.is_integer():
        raise BadRow(f"the {what} is {value:g}, and must be a whole number from 0; {layout}")
    return int(value)


def checked_box(
    left: float, top: float, width: float, height: float, layout: str
) -> tuple[float, float, float, float]:
    if width < 0 or height < 0:
        raise BadRow(f"the box is {width:g} wide and {height:g} tall; {layout}")
    return left, top, width, height


def files_in(path: Path, *suffixes: str, deep: bool = True) -> list[Path]:
    """A folder's files with one of these endings, without those that systems hide in it."""
    if not path.is_dir():
        return []
    return sorted(
        file
        for file in (path.rglob("*") if deep else path.iterdir())
        if file.suffix.lower() in suffixes
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
        and file.is_file()
    )


def some(names: Collection[object], most: int = 3) -> str:
    shown = ", ".join(f"{name!s:.60}" for name in list(names)[:most])
    return f"{shown} and {len(names) - most:,} more" if len(names) > most else shown
