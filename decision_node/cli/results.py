"""How every command hands over its result."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import click

from decision_node.errors import InputError, printable

NOTHING_QUALIFIES = 3
OUTPUT = click.Path(dir_okay=False, path_type=Path)

json_option = click.option(
    "--json", "as_json", is_flag=True, help="Print one JSON object on stdout, and nothing else."
)
report_option = click.option(
    "--report", type=OUTPUT, help="Write a report: one HTML file that works offline."
)

ROS_ARGUMENTS = {"ignore_unknown_options": True}
"""Context settings for a command that passes ``--ros-args ...`` on to a node."""


def print_json(result: Mapping[str, Any]) -> None:
    """Print strict JSON: a figure that is not finite becomes null."""
    click.echo(json.dumps(_strict(result), indent=2, allow_nan=False))


def print_notes(notes: Iterable[str]) -> None:
    for note in notes:
        click.echo(f"note: {printable(note)}", err=True)


def check_outputs(outputs: Iterable[Path | None], inputs: Iterable[Path] = ()) -> None:
    """Refuse, before any work, outputs that cannot be written or would overwrite data."""
    from decision_node.data.bags.files import is_bag_file
    from decision_node.labels.label_file import SUFFIX

    taken = {path.resolve() for path in inputs}
    for path in filter(None, outputs):
        if not path.resolve().parent.is_dir():
            raise InputError(f"cannot write {path}: there is no folder {path.parent}; create it")
        if not os.access(path.resolve().parent, os.W_OK):
            raise InputError(f"cannot write {path}: its folder is read-only; choose another path")
        if path.resolve() in taken:
            raise InputError(f"{path} is also an input or another output; choose another path")
        # Folders among the inputs bring files that nobody listed.
        if is_bag_file(path) or path.name.endswith(SUFFIX):
            raise InputError(f"{path} is named like a recording or its labels; choose another name")
        taken.add(path.resolve())


def _strict(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _strict(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_strict(item) for item in value]
    if hasattr(value, "tolist"):  # NumPy's arrays and scalars
        return _strict(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value
