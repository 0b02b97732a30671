"""Which files make a recording, and which recordings a folder holds."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import yaml

from decision_node.documents import PastLimit, read_generated_yaml
from decision_node.errors import IMPORT_ADVICE, InputError

METADATA = "metadata.yaml"
ANNOTATIONS = (".txt", ".json")

_SUFFIX = re.compile(r"\.(mcap|db3|bag)(\.zstd?|\.active)?$", re.IGNORECASE)
_SPLIT = re.compile(r"_\d+$")
_KINDS = "a bag's folder, an .mcap, .db3 or .bag file, or a folder of those"


@dataclass(frozen=True)
class BagContents:
    """A recording's storage files in order, and what its metadata says of them."""

    files: tuple[Path, ...]
    counts: Mapping[str, int] = field(default_factory=dict)
    notes: tuple[str, ...] = ()


def find_recordings(paths: Iterable[Path]) -> list[Path]:
    """The recordings among ``paths`` and, at any depth, inside them."""
    found = []
    for path in paths:
        try:
            if path.is_dir():
                inside = list(_search(path, set()))
            else:
                path.stat()
                inside = [path.parent if path.name == METADATA else path]
        except FileNotFoundError as error:
            raise InputError(f"{path} does not exist; give {_KINDS}") from error
        except OSError as error:
            raise InputError(f"cannot read {error.filename}: {error.strerror}") from error
        if not inside and any(each.suffix.lower() in ANNOTATIONS for each in path.rglob("*")):
            raise InputError(f"{path} holds no recording; {IMPORT_ADVICE}")
        if not inside:
            raise InputError(
                f"{path} holds no recording; give {_KINDS}, or name score tables one by one"
            )
        found += inside
    return found


def is_bag_file(path: Path) -> bool:
    return path.name == METADATA or bool(_SUFFIX.search(path.name))


def name_of(recording: Path) -> str:
    """A recording's name: its folder's, or that of a bare file without its suffixes."""
    name = Path(os.path.abspath(recording)).name
    return name if recording.is_dir() else _SUFFIX.sub("", name)


def contents_of(recording: Path) -> BagContents:
    if not recording.is_dir():
        return BagContents((recording,))
    present = _storage_files(_listing(recording))
    try:
        listed, counts = _read_metadata(recording / METADATA)
    except FileNotFoundError:
        return BagContents(_one_form_each(present, ()))
    except PastLimit as error:
        raise InputError(
            f"{recording / METADATA}: {error.problem}, or delete it to read the files alone"
        ) from error
    except (yaml.YAMLError, ValueError, LookupError, TypeError, OverflowError):
        note = f"{METADATA} is damaged, so the files were read without it"
        return BagContents(_one_form_each(present, ()), notes=(note,))
    present = list(_one_form_each(present, listed))
    # Files that were all renamed are still the recording; a stranger beside it is not.
    series = {_series(name) for name in listed}
    files = [file for file in present if _series(file.name) in series] or present
    notes = [f"{f.name} is not in {METADATA} and was not read" for f in present if f not in files]
    if len(files) < len(listed) or any(_series(file.name) in series for file in files):
        stems = {_SUFFIX.sub("", file.name) for file in files}
        notes += [f"{name} is missing" for name in listed if _SUFFIX.sub("", name) not in stems]
    return BagContents(tuple(files), counts, tuple(notes))


def _search(folder: Path, visited: set[Path]) -> Iterator[Path]:
    if folder.resolve() in visited:  # Links such as `latest` lead to a folder a second time.
        return
    visited.add(folder.resolve())
    if not os.access(folder, os.R_OK | os.X_OK):
        if folder.name != "lost+found":
            yield folder  # Reading it will name it, among the others that --skip-bad may skip.
        return
    entries = _listing(folder)
    files = _storage_files(entries)
    if folder / METADATA in entries and (_is_one_bag(files) or _names_a_bag(folder / METADATA)):
        yield folder
        return
    folders = sorted((entry for entry in entries if entry.is_dir()), key=Path.is_symlink)
    deeper = [found for inner in folders for found in _search(inner, visited)]
    yield from [folder] if _is_one_bag(files) and not deeper else _one_form_each(files, ())
    yield from deeper


def _is_one_bag(files: list[Path]) -> bool:
    """One file, or the parts NAME_0, NAME_1, ... into which a recorder split a bag."""
    stems = {_SUFFIX.sub("", file.name) for file in files}
    series = {_series(file.name) for file in files}
    return len(stems) == 1 or (len(series) == 1 and f"{series.pop()}_0" in stems)


def _names_a_bag(metadata: Path) -> bool:
    with metadata.open("rb") as file:
        return b"rosbag2_bagfile_information" in file.read(4096)


def _listing(folder: Path) -> list[Path]:
    """What is not hidden, with NAME_2 before NAME_10."""

    def order(path: Path) -> list[str]:
        return [
            part.zfill(20) if part.isdigit() else part for part in re.split(r"(\d+)", path.name)
        ]

    return sorted((path for path in folder.iterdir() if not path.name.startswith(".")), key=order)


def _storage_files(entries: list[Path]) -> list[Path]:
    return [entry for entry in entries if _SUFFIX.search(entry.name) and not entry.is_dir()]


def _one_form_each(files: list[Path], listed: Iterable[str]) -> tuple[Path, ...]:
    """Playing a bag, or losing power while compressing it, leaves a file in both forms."""
    chosen: dict[str, Path] = {}
    for file in files:
        plain = re.sub(r"\.zstd?$", "", file.name)
        if plain not in chosen or file.name in listed:
            chosen[plain] = file
    return tuple(chosen.values())


def _series(name: str) -> str:
    return _SPLIT.sub("", _SUFFIX.sub("", name))


def _read_metadata(path: Path) -> tuple[list[str], dict[str, int]]:
    about = read_generated_yaml(path)["rosbag2_bagfile_information"]
    counts: dict[str, int] = {}
    for topic in about["topics_with_message_count"] or ():
        name = topic["topic_metadata"]["name"]
        counts[name] = counts.get(name, 0) + int(topic["message_count"])
    return [Path(name).name for name in about["relative_file_paths"]], counts
