"""MOTChallenge and KITTI tracking: one text file for each sequence, and a row for each object."""

from __future__ import annotations

import configparser
import re
from collections.abc import Mapping, Sequence
from functools import cache, partial
from itertools import takewhile
from pathlib import Path

from decision_node.errors import InputError, suggest
from decision_node.importing.annotations import (
    PICTURE_SUFFIXES,
    Annotated,
    Annotation,
    BadRow,
    Category,
    Inputs,
    checked_box,
    files_in,
    is_number,
    numbers,
    parse_rows,
    read_names,
    read_text,
    some,
    whole,
)

MAX_FRAMES = 1_000_000
FRAME_RATES = (0.01, 1000.0)
MOT_FRAME_RATE, KITTI_FRAME_RATE = 30.0, 10.0

_MOT_CLASSES = (
    *("pedestrian", "person on vehicle", "car", "bicycle", "motorbike", "non motorized vehicle"),
    *("static person", "distractor", "occluder", "occluder on the ground", "occluder full"),
    *("reflection", "crowd"),
)
_MOT_ROW = (
    "mot has no header, and its rows are frame,id,left,top,width,height and then "
    "flag,class,visibility for the truth, or a detection's score"
)
_KITTI_ROW = (
    "kitti has no header, and its rows are a frame and an id (for tracking), a class, "
    "14 numbers and a detection's score"
)
_PARTLY = 0.5
_KITTI_VISIBILITY = {1.0: _PARTLY, 2.0: 0.25}
"""For "partly" and "largely" occluded. What is unknown counts as in full view."""
_MOT17_DETECTOR = re.compile(r"-(DPM|FRCNN|SDP)$")

_category = cache(Category)


def read_mot(inputs: Inputs) -> list[Annotated]:
    truths = _mot_files(inputs.truth, "gt.txt")
    detections = _mot_files(inputs.detections, "det.txt", others=True)
    found = []
    for name, (truth, detected) in _paired(truths, detections, inputs).items():
        folder = _mot_folder(truth)
        about = _sequence_info(folder / "seqinfo.ini") if folder else {}
        names = _mot_names(truth) or _MOT_CLASSES
        true = list(parse_rows(truth, partial(_mot_truth, names)))
        if names is not _MOT_CLASSES and {each.visibility for each in true} <= {0, 1}:
            # CVAT writes 0 for anybody who was ticked as occluded, however little.
            true = [each._replace(visibility=each.visibility or _PARTLY) for each in true]
        seen = list(parse_rows(detected, partial(_mot_detection, _mot_names(detected))))
        if len({each.category for each in seen}) == 1 and not seen[0].category.name:
            seen = [each._replace(category=_category()) for each in seen]
        rate = inputs.frame_rate or float(about.get("framerate", 0))
        if not rate:
            rate = MOT_FRAME_RATE
            inputs.notes.append(
                f"no seqinfo.ini gives the frame rate, so it is taken as {rate:g} a second; "
                "events, holds and rates depend on it, so give --frame-rate if it is not"
            )
        own = [folder / about.get("imdir", "img1")] if folder else []
        pictures = _pictures(name, own, inputs, alone=len(truths) == 1, first=1)
        # CVAT numbers the frames after pictures whose names are numbers, which may begin at 0.
        usual = min(pictures) if pictures and "seqlength" not in about else 1
        first = min([usual, *(each.frame for each in true)])
        last = first + int(about["seqlength"]) - 1 if "seqlength" in about else None
        found.append(_sequence(name, (truth, true), (detected, seen), first, last, rate, pictures))
    return _distinct(found)


def read_kitti_tracking(inputs: Inputs) -> list[Annotated]:
    truths = _by_name(_kitti_files(inputs.truth, "label_02"))
    detections = _by_name(_kitti_files(inputs.detections, "data"))
    found = []
    for name, (truth, detected) in _paired(truths, detections, inputs).items():
        true = list(parse_rows(truth, partial(_kitti_tracking_row, False)))
        seen = list(parse_rows(detected, partial(_kitti_tracking_row, True)))
        own = [truth.absolute().parent.parent / "image_02" / name]
        pictures = _pictures(name, own, inputs, alone=len(truths) == 1, first=0)
        rate = inputs.frame_rate or KITTI_FRAME_RATE
        found.append(_sequence(name, (truth, true), (detected, seen), 0, None, rate, pictures))
    return _distinct(found)


def is_kitti_tracking(truth: Path) -> bool:
    """Its rows begin with a frame, where those of a file for one image begin with a class."""
    rows = (row for file in _kitti_files(truth, "label_02") for row in parse_rows(file, list))
    row = next((row for row in rows if len(row) >= 15), None)
    return row is None or is_number(row[0])


def kitti_object(scored: bool, cells: Sequence[str], frame: int = 0) -> Annotation:
    """A row from its class on. CVAT writes a class's name with its spaces."""
    words = list(takewhile(lambda cell: not is_number(cell), cells)) or cells[:1]
    values = numbers(cells[len(words) :], _KITTI_ROW)
    if scored and len(values) == 14:
        raise BadRow("the row has no score; give the detector's output as --detections")
    if len(values) not in (14, 15):
        raise BadRow(f"{len(values)} numbers follow the class; {_KITTI_ROW}")
    _, occluded, _, left, top, right, bottom, height, width, length, x, y, z = values[:13]
    name = " ".join(words)
    found = Annotation(
        frame,
        _category(name),
        checked_box(left, top, right - left, bottom - top, _KITTI_ROW),
        values[-1],
        _KITTI_VISIBILITY.get(occluded, 1.0),
        region=name.casefold() == "dontcare",
    )
    if found.region or (x == y == z and x <= 0):  # Tools fill in 0, -1 or -1000 for no position.
        return found
    # KITTI gives the middle of the base, with x right, y down and z ahead.
    return found._replace(position=(z, -x, height / 2 - y), size_m=(length, width, height))


def _kitti_tracking_row(scored: bool, cells: Sequence[str]) -> Annotation:
    if len(cells) < 17:
        raise BadRow(f"the row has {len(cells)} value(s); {_KITTI_ROW}")
    frame, _ = numbers(cells[:2], _KITTI_ROW)
    return kitti_object(scored, cells[2:], whole(frame, "frame", _KITTI_ROW))


def _kitti_files(path: Path, usual: str) -> list[Path]:
    """Those in the usual folder if there is one: KITTI keeps calibrations beside its labels."""
    files = files_in(path, ".txt") if path.is_dir() else [path]
    return [file for file in files if file.parent.name == usual] or files


def _mot_row(cells: Sequence[str], least: int) -> tuple[Annotation, list[float]]:
    values = numbers(cells, _MOT_ROW)
    if not least <= len(values) <= 10:
        raise BadRow(f"the row has {len(values)} value(s); {_MOT_ROW}")
    frame, _, left, top, width, height, *rest = values
    box = checked_box(left, top, width, height, _MOT_ROW)
    return Annotation(whole(frame, "frame", _MOT_ROW), _category(), box), rest


def _mot_truth(names: Sequence[str], cells: Sequence[str]) -> Annotation:
    """The flag is passed over: the benchmark ignores a person who stands still, a robot cannot."""
    found, rest = _mot_row(cells, least=6)
    if rest and rest[0] not in (-1, 0, 1):
        raise BadRow(
            f"the seventh value is {rest[0]:g}, a score where the truth has 0 or 1; "
            "are --truth and --detections swapped?"
        )
    # MOT15 has ten columns, which end in a position, and labels only pedestrians.
    if len(rest) not in (2, 3) or rest[1] == -1:
        category = _category(_MOT_CLASSES[0], 1)
    else:
        category = _mot_category(names, whole(rest[1], "class", _MOT_ROW))
    visibility = rest[2] if len(rest) == 3 and rest[2] >= 0 else 1.0
    region = names is _MOT_CLASSES and category.name == "crowd"
    return found._replace(category=category, visibility=visibility, region=region)


def _mot_detection(names: Sequence[str], cells: Sequence[str]) -> Annotation:
    """Some trackers write a class in the eighth column, where the format has -1 or a position."""
    found, (score, *rest) = _mot_row(cells, least=7)
    classed = rest and rest[0] >= 0 and rest[0].is_integer()
    category = _mot_category(names, int(rest[0])) if classed else found.category
    return found._replace(category=category, score=score)


def _mot_category(names: Sequence[str], number: int) -> Category:
    return _category(names[number - 1] if 0 < number <= len(names) else None, number)


def _mot_names(file: Path) -> Sequence[str]:
    """CVAT numbers the classes from 1, in the order of its labels.txt."""
    names = file.with_name("labels.txt")
    return read_names(names) if names.is_file() else ()


def _mot_folder(file: Path) -> Path | None:
    """The sequence's folder, for NAME/gt/gt.txt and NAME/det/det.txt."""
    parent = file.absolute().parent
    if parent.name in ("gt", "det") and file.stem.startswith(parent.name):
        return parent.parent
    return parent if file.stem in ("gt", "det") else None


def _mot_files(path: Path, usual: str, others: bool = False) -> dict[str, Path]:
    """With ``others``, a tracker's NAME.txt comes before the benchmark's own detections."""
    files = [path]
    if path.is_dir():
        files = [file for file in files_in(path, ".txt") if file.name != "labels.txt"]
        named = [file for file in files if not _mot_folder(file)]
        usuals = [file for file in files if file.name == usual]
        files = (named or usuals) if others else (usuals or named)
    return _by_name(files)


def _by_name(files: Sequence[Path]) -> dict[str, Path]:
    found: dict[str, Path] = {}
    for file in files:
        folder = _mot_folder(file)
        name = folder.resolve().name if folder else file.stem
        if found.setdefault(name, file) != file:
            raise InputError(f"{found[name]} and {file} are both {name}; give a folder with one")
    return found


def _paired(
    truths: Mapping[str, Path], detections: Mapping[str, Path], inputs: Inputs
) -> dict[str, tuple[Path, Path]]:
    """A sequence is never left out unasked: it could be one in which the detector saw nothing."""
    for path, files in ((inputs.truth, truths), (inputs.detections, detections)):
        if not files:
            raise InputError(f"{path} holds no sequence's .txt file; check the path and FORMAT")
    for name in inputs.sequences:
        if name not in truths:
            raise InputError(f"{inputs.truth} has no sequence {name!r}; {suggest(name, truths)}")
    if len(truths) == len(detections) == 1:
        [(name, truth)], [(other, detected)] = truths.items(), detections.items()
        if not _numbered_apart(name, other):
            return {name: (truth, detected)}
    plain = {_MOT17_DETECTOR.sub("", name): file for name, file in detections.items()}
    plain = plain if len(plain) == len(detections) else {}
    pairs, missing = {}, []
    for name in inputs.sequences or truths:
        if file := detections.get(name) or plain.get(_MOT17_DETECTOR.sub("", name)):
            pairs[name] = truths[name], file
        else:
            missing.append(name)
    if missing:
        raise InputError(
            f"{inputs.detections} has no detections for {some(missing)}, only for "
            f"{some(detections)}; name each file as its sequence is named, or choose with "
            "--sequence"
        )
    used = {file for _, file in pairs.values()}
    spare = [name for name, file in detections.items() if file not in used]
    if spare and len(truths) > 1 and not inputs.sequences:
        raise InputError(
            f"{inputs.truth} has no truth for {some(spare)}; add it, or choose with --sequence"
        )
    return pairs


def _numbered_apart(first: str, second: str) -> bool:
    """As MOT17-10 and MOT17-11 are."""
    names = {_MOT17_DETECTOR.sub("", name) for name in (first, second)}
    return len(names) > 1 and len({re.sub(r"\d", "0", name) for name in names}) == 1


def _sequence_info(path: Path) -> Mapping[str, str]:
    if not path.is_file():
        return {}
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(read_text(path))
        about = {key: value for part in parser.values() for key, value in part.items()}
        rate, length = float(about.get("framerate", 1)), int(about.get("seqlength", 1))
    except (configparser.Error, ValueError) as error:
        problem = str(error).splitlines()[0]
        raise InputError(f"cannot read {path}: {problem:.200}; mend or remove it") from error
    if not (FRAME_RATES[0] <= rate <= FRAME_RATES[1] and length > 0):
        raise InputError(f"{path} has frameRate {rate:g} and seqLength {length}; mend it")
    return about


def _pictures(
    name: str, own: Sequence[Path], inputs: Inputs, alone: bool, first: int
) -> dict[int, Path]:
    """By name where those are numbers, else in order: CVAT's frame_000000 is its frame 1."""
    folders = own
    if given := inputs.images:
        folders = [given / name / "img1", given / name, *[given] * alone]
    for folder in folders:
        files = files_in(folder, *PICTURE_SUFFIXES, deep=False)
        if numbered := {int(file.stem): file for file in files if file.stem.isdecimal()}:
            return numbered
        if files:
            return dict(enumerate(files, first))
    if given:
        raise InputError(f"{given} has no pictures of {name}; put them in {given / name}")
    return {}


def _sequence(
    name: str,
    truth: tuple[Path, list[Annotation]],
    detections: tuple[Path, list[Annotation]],
    first: int,
    last: int | None,
    rate: float,
    pictures: Mapping[int, Path],
) -> Annotated:
    """Without a stated ``last`` frame, the truth covers only as far as its rows or pictures go."""
    (truth_file, true), (detections_file, seen) = truth, detections
    covered = last if last is not None else max([first - 1, *pictures, *(a.frame for a in true)])
    if last is None:
        last = covered if pictures else max([covered, *(each.frame for each in seen)])
    if not first <= last < first + MAX_FRAMES:
        raise InputError(
            f"{truth_file} and {detections_file} span {last - first + 1:,} frames; "
            f"a sequence has 1 to {MAX_FRAMES:,}, numbered without gaps"
        )
    for file, rows in (truth, detections):
        if outside := [each.frame for each in rows if not first <= each.frame <= last]:
            raise InputError(
                f"{file} has frame {outside[0]}, and {name} has frames {first} to {last}; "
                "check that both files are of this sequence, and number its frames alike"
            )
    if first:
        true, seen = ([a._replace(frame=a.frame - first) for a in rows] for rows in (true, seen))
    inside = {frame - first: file for frame, file in pictures.items() if first <= frame <= last}
    return Annotated(name, last - first + 1, true, seen, rate, (), inside, last - covered)


def _distinct(sequences: list[Annotated]) -> list[Annotated]:
    """MOT17 holds each sequence three times, once for each of its own detectors."""
    first: dict[tuple[object, ...], str] = {}
    for each in sequences:
        rows = tuple((row.frame, row.box) for row in each.truth)
        if len(rows) > 100 and first.setdefault(rows, each.name) != each.name:
            raise InputError(
                f"{each.name} has the same truth as {first[rows]}, so its events would count "
                "twice; choose with --sequence"
            )
    return sequences
