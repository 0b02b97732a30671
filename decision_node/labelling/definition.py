"""The team's written definition of a hazard, which keeps its labellers in agreement."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

from decision_node.errors import InputError
from decision_node.recording.labels.label_file import label_path
from decision_node.recording.model import Recording

NAME = "hazard.md"
MAX_BYTES = 1 << 16


def read_definition(given: Path | None, recordings: Sequence[Recording]) -> str | None:
    """The given file's text, else that of the first ``hazard.md`` beside a recording."""
    beside = (label_path(recording).with_name(NAME) for recording in recordings)
    path = given or next(
        (path for path in beside if path.is_file() and not path.is_symlink()), None
    )
    if path is None:
        return None
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES >> 10} KiB; write a shorter definition")
    try:
        return content.decode("utf-8-sig").strip()
    except UnicodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as that") from error
