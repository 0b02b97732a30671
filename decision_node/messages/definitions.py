"""Finding the ``.msg`` text of a type, with or without a ROS installation."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from decision_node.errors import InputError
from decision_node.messages.idl import texts_of_idl
from decision_node.messages.layout import build_layout, full_name

BUNDLED = Path(__file__).with_name("interfaces")

_SUFFIXES = (".msg", ".idl")
_SEPARATOR = "=" * 80


def definition_of(type_name: str, search: Sequence[Path] = ()) -> str:
    """A type's text followed by that of every type it uses, as rosbag2 embeds it.

    Each file comes from ``search``, else from an installed package, else from this one.
    A type that has only IDL is given as ``.msg`` text too.
    """
    check_folders(search)
    texts: dict[str, str] = {}

    def text_of(name: str) -> str:
        if name not in texts:
            texts[name] = _read(name, full_name(type_name), search)
        return texts[name]

    build_layout(type_name, text_of)
    (_, root), *used = texts.items()
    return root + "".join(
        f"{_SEPARATOR}\nMSG: {name.replace('/msg/', '/')}\n{text}" for name, text in used
    )


def check_folders(search: Sequence[Path]) -> None:
    for folder in search:
        if not folder.is_dir():
            raise InputError(
                f"--msg-path {folder} is not a folder; give the one with .msg or .idl files"
            )


def definition_files(folder: Path) -> list[Path]:
    """Every file of a searched folder that a definition could come from."""
    only_idl = (path for path in folder.rglob("*.idl") if not path.with_suffix(".msg").exists())
    return sorted([*folder.rglob("*.msg"), *only_idl])


def _read(name: str, root: str, search: Sequence[Path]) -> str:
    if re.fullmatch(r"\w+/msg/\w+", name):
        for path in filter(Path.is_file, _candidates(name, root, search)):
            # Only comments can hold anything but ASCII.
            text = path.read_text("utf-8-sig", errors="replace").rstrip() + "\n"
            if path.suffix == ".msg":
                return text
            try:
                if found := texts_of_idl(text).get(name):
                    return found
            except InputError as error:
                raise InputError(f"{path}: {error}") from error
    raise InputError(
        f"there is no definition of {name}; source its workspace, "
        "or give the folder of its .msg or .idl files with --msg-path"
    )


def _candidates(name: str, root: str, search: Sequence[Path]) -> Iterator[Path]:
    package, _, short = name.split("/")
    root_package, _, root_short = root.split("/")
    for folder in search:
        loose = (folder, folder / "msg")
        yield from sorted(folder.glob(f"**/{name}.msg"))
        for each in loose:
            # Loose .msg files do not name their package: they belong to the type among them.
            roots = (each / f"{root_short}{suffix}" for suffix in _SUFFIXES)
            if package == root_package and any(map(Path.is_file, roots)):
                yield each / f"{short}.msg"
        yield from sorted(folder.glob(f"**/{name}.idl"))
        yield from (each / f"{short}.idl" for each in loose)
    # The ROS wheels install under sys.prefix and set no variable.
    for prefix in (*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix):
        if prefix:
            yield from (Path(prefix, "share", name + suffix) for suffix in _SUFFIXES)
    yield BUNDLED / f"{name}.msg"
