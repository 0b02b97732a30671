"""COCO annotations, with a list of results or a second data set that has scores."""

from __future__ import annotations

import json
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path, PureWindowsPath
from typing import Any

from decision_node.errors import InputError
from decision_node.importing.annotations import (
    Annotated,
    Annotation,
    BadRow,
    Category,
    Inputs,
    checked_box,
    files_in,
    numbers,
    read_text,
    some,
)

_BOX = "a bbox is [left, top, width, height], in pixels"

Entry = Mapping[str, Any]


def read_coco(inputs: Inputs) -> list[Annotated]:
    truth_file, detections_file = _json_file(inputs.truth), _json_file(inputs.detections)
    truth, results = _load(truth_file), _load(detections_file)
    if not isinstance(truth, dict) or not {"images", "categories"} <= truth.keys():
        raise InputError(
            f"{truth_file} lacks COCO's images and categories; give the annotations as --truth, "
            "and the results as --detections"
        )
    with _reading(truth_file):
        images, categories = _Images(truth, truth_file), _categories(truth)
        true = _annotations(truth_file, truth.get("annotations", []), images.by_id, categories)
        sizes = {f"{each.get('width')}x{each.get('height')}" for each in truth["images"]}
    with _reading(detections_file):
        frame_of: Callable[[Entry], int] = images.of_result
        categories = {} if inputs.own_numbers else categories
        if isinstance(results, dict):
            # Each export numbers its images and categories afresh, so only their names agree.
            if "images" in results:
                frame_of = images.matched_with(_Images(results, detections_file))
            categories = _categories(results) if "categories" in results else categories
            results = results.get("annotations", [])
        seen = _annotations(detections_file, results, frame_of, categories, scored=True)
    if inputs.needs_pixels and len(sizes) > 1:
        inputs.notes.append(
            f"the images have {len(sizes):,} sizes, so the zone's pixels are another part of each"
        )
    return [Annotated(truth_file.stem, len(images.names), true, seen, image_names=images.names)]


class _Images:
    """A data set's images, found by id or by name."""

    def __init__(self, data: Entry, path: Path) -> None:
        self._path = path
        self.names = [str(each.get("file_name", each["id"])) for each in data["images"]]
        ids = [each["id"] for each in data["images"]]
        for what, keys in (("id", ids), ("file_name", self.names)):
            if twice := [key for key, count in Counter(keys).items() if count > 1]:
                raise InputError(f"{path} has two images with the {what} {some(twice)}; keep one")
        self._by_id = {_id(key): frame for frame, key in enumerate(ids)}
        self._by_name = {name: frame for frame, name in enumerate(self.names)}
        self._by_stem = defaultdict(list)
        for frame, name in enumerate(self.names):
            self._by_stem[PureWindowsPath(name).stem].append(frame)

    def by_id(self, entry: Entry) -> int:
        if (frame := self._by_id.get(_id(entry["image_id"]))) is None:
            raise BadRow(
                f"image_id {entry['image_id']!r:.60} is no image of {self._path}, whose ids are "
                f"{some(self._by_id)}; give files of the same images"
            )
        return frame

    def by_name(self, name: str) -> int:
        if name in self._by_name:
            return self._by_name[name]
        if len(frames := self._by_stem.get(PureWindowsPath(name).stem, [])) != 1:
            raise BadRow(
                f"{len(frames) or 'no'} images of {self._path} are called {name!r:.80}; "
                "give files of the same images"
            )
        return frames[0]

    def of_result(self, entry: Entry) -> int:
        """Ultralytics makes an image's id from its name, whatever id the annotations gave it."""
        if "file_name" in entry:
            return self.by_name(str(entry["file_name"]))
        key = entry["image_id"]
        if isinstance(key, str) and key not in self._by_id and key in self._by_stem:
            return self.by_name(f"{key}.jpg")
        return self.by_id(entry)

    def matched_with(self, other: _Images) -> Callable[[Entry], int]:
        frames = list(map(self.by_name, other.names))
        if unseen := sorted(set(range(len(self.names))) - set(frames)):
            missing = some([self.names[frame] for frame in unseen])
            raise BadRow(f"it lacks {missing} of {self._path}; run the detector on every image")
        return lambda entry: frames[other.by_id(entry)]


def _id(value: object) -> str:
    """An id that has been through an array of floats comes back as 7.0."""
    return str(value).removesuffix(".0")


def _annotations(
    path: Path,
    entries: list[Entry],
    frame_of: Callable[[Entry], int],
    categories: Mapping[int, Category],
    scored: bool = False,
) -> list[Annotation]:
    found = []
    for index, entry in enumerate(entries, 1):
        try:
            number = int(entry["category_id"])
            if categories and number not in categories:
                known = some([f"{key} ({each})" for key, each in categories.items()])
                fix = "give the detector's numbers for people as --detector-classes"
                raise BadRow(
                    f"category_id {number} is none of {known}; {fix if scored else 'add it'}"
                )
            if len(box := numbers(list(map(str, entry.get("bbox") or ())), _BOX)) != 4:
                raise BadRow(f"it has no bbox of four numbers; {_BOX}")
            found.append(
                Annotation(
                    frame_of(entry),
                    categories.get(number) or Category(None, number),
                    checked_box(box[0], box[1], box[2], box[3], _BOX),
                    _score(entry) if scored else 1.0,
                    region=not scored and bool(int(entry.get("iscrowd") or 0)),
                )
            )
        except BadRow as error:
            raise InputError(f"{path}, annotation {index:,}: {error}") from error
    return found


def _score(entry: Entry) -> float:
    """CVAT keeps what it does not know itself under ``attributes``."""
    for holder in (entry, entry.get("attributes") or {}):
        for key in ("score", "confidence"):
            if holder.get(key) is not None:
                return numbers([str(holder[key])], "give each detection a score")[0]
    raise BadRow("it has no score; give the detector's output as --detections")


def _categories(data: Entry) -> dict[int, Category]:
    found = (
        Category(str(each.get("name", "")) or None, int(each["id"])) for each in data["categories"]
    )
    return {each.number or 0: each for each in found}


def _json_file(path: Path) -> Path:
    if not path.is_dir():
        return path
    files = files_in(path, ".json")
    files = [file for file in files if file.name.startswith("instances_")] or files
    if len(files) != 1:
        names = some([file.relative_to(path) for file in files]) or "no .json file"
        raise InputError(f"{path} holds {names}; name one COCO file")
    return files[0]


def _load(path: Path) -> Any:
    text = read_text(path)
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path} is not JSON ({error!s:.100}); check the path and FORMAT"
        ) from error


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    """Checking half a million entries against a schema would take longer than the import."""
    try:
        yield
    except InputError:
        raise
    except BadRow as error:
        raise InputError(f"{path}: {error}") from error
    except (KeyError, TypeError, ValueError, AttributeError, OverflowError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else f"{error!s:.100}"
        raise InputError(f"{path} is not laid out as COCO ({problem}); check FORMAT") from error
