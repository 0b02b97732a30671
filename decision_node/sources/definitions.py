"""Finding the ``.msg`` text of a type, with or without a ROS installation."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from decision_node.errors import InputError
from decision_node.sources.layout import build_layout, full_name

BUNDLED = Path(__file__).with_name("interfaces")

_SEPARATOR = "=" * 80


def definition_of(type_name: str, search: Sequence[Path] = ()) -> str:
    """A type's text followed by that of every type it uses, as rosbag2 embeds it.

    Each file comes from ``search``, else from an installed package, else from this one.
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
            raise InputError(f"--msg-path {folder} is not a folder; give the one with .msg files")


def _read(name: str, root: str, search: Sequence[Path]) -> str:
    if re.fullmatch(r"\w+/msg/\w+", name):
        for path in _candidates(name, root, search):
            if path.is_file():
                # Only comments can hold anything but ASCII.
                return path.read_text("utf-8-sig", errors="replace").rstrip() + "\n"
    raise InputError(
        f"there is no definition of {name}; source its workspace, "
        "or give the folder of its .msg files with --msg-path"
    )


def _candidates(name: str, root: str, search: Sequence[Path]) -> Iterator[Path]:
    package, _, short = name.split("/")
    root_package, _, root_short = root.split("/")
    for folder in search:
        yield from sorted(folder.glob(f"**/{name}.msg"))
        for loose in (folder, folder / "msg"):
            # Loose files do not name their package: they belong to the type that is among them.
            if package == root_package and (loose / f"{root_short}.msg").is_file():
                yield loose / f"{short}.msg"
    # The ROS wheels install under sys.prefix and set no variable.
    for prefix in (*os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep), sys.prefix):
        if prefix:
            yield Path(prefix, "share", f"{name}.msg")
    yield BUNDLED / f"{name}.msg"
