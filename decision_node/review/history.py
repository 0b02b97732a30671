"""The rows that a correction or an undo took out of a label file, so that they can come back.

They are kept in a hidden file beside it, a JSON object a line, which no other command reads.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import Any

from decision_node.errors import InputError
from decision_node.files import write_atomically
from decision_node.labels.label_file import Interval, Sampling, label_word, now
from decision_node.recording import Label

FORMAT = 1

_LABELS = {label_word(label): label for label in Label}
_PLAIN = ("recording", "start_ns", "end_ns", "by", "at", "chance", "case", "hazard_source")


class Reason(str, Enum):
    REPLACED = "replaced"
    UNDONE = "undone"


@dataclass(frozen=True)
class Removal:
    reason: Reason
    answer_at: str
    """The ``at`` of the answer that replaced the rows, or that was undone."""
    removed_at: str
    rows: Sequence[Interval]


def history_path(labels: Path) -> Path:
    return labels.with_name(f".{labels.stem}.history.jsonl")


def read_history(labels: Path) -> list[Removal]:
    path = history_path(labels)
    lines = path.read_bytes().splitlines() if path.exists() else []
    try:
        return [_decoded(json.loads(line)) for line in lines if line.strip()]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(
            f"{path} is damaged or from a later release; move it away, which keeps every label "
            "and forgets what undo could bring back"
        ) from error


def remember(labels: Path, reason: Reason, answer_at: str, rows: Sequence[Interval]) -> None:
    """Call it before the rows leave the label file, under that file's lock."""
    path = history_path(labels)
    entry = {"format": FORMAT, "reason": reason.value, "answer_at": answer_at, "removed_at": now()}
    line = json.dumps({**entry, "rows": [_encoded(row) for row in rows]})
    write_atomically(path, path.read_bytes() if path.exists() else b"", line, "\n")


def _encoded(row: Interval) -> dict[str, Any]:
    words = {"label": label_word(row.label), "sampling": row.sampling.value}
    return {**{name: getattr(row, name) for name in _PLAIN}, **words, "others": dict(row.others)}


def _decoded(entry: dict[str, Any]) -> Removal:
    if entry["format"] != FORMAT or not entry["rows"]:
        raise ValueError
    rows = [
        Interval(
            **{name: row[name] for name in _PLAIN},
            label=_LABELS[row["label"]],
            sampling=Sampling(row["sampling"]),
            others=tuple(dict(row["others"]).items()),
            origin="an earlier answer",
        )
        for row in entry["rows"]
    ]
    return Removal(Reason(entry["reason"]), entry["answer_at"], entry["removed_at"], rows)
