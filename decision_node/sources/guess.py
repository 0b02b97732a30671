"""Field paths guessed from field names, so that ``inspect`` can offer a start for any type."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from decision_node.sources.layout import Layout
from decision_node.sources.paths import EVERY

_SCORES = ("score", "confidence", "probability", "conf", "prob", "scores", "confidences")
_CLASSES = ("class_name", "class_id", "label", "category", "class_names", "class_ids", "labels")


def guess_fields(layout: Layout) -> dict[str, str]:
    """A policy's ``fields``, or nothing when no field is named like a score."""
    lists = [(f.name, f.type) for f in layout.fields if f.is_array and isinstance(f.type, Layout)]
    for name, detection in [*lists, ("", layout)]:
        fields = {
            "list": name,
            "score": _first_named(detection, _SCORES),
            "class": _first_named(detection, _CLASSES),
        }
        if fields["score"]:
            return {key: path for key, path in fields.items() if path}
    return {}


def _first_named(layout: Layout, names: Sequence[str]) -> str:
    paths = sorted(_leaves(layout), key=lambda path: path.count("."))
    named = {path.rpartition(".")[2].removesuffix(EVERY): path for path in reversed(paths)}
    return next((named[name] for name in names if name in named), "")


def _leaves(layout: Layout) -> Iterator[str]:
    for field in layout.fields:
        part = field.name + (EVERY if field.is_array else "")
        if isinstance(field.type, Layout):
            yield from (f"{part}.{rest}" for rest in _leaves(field.type))
        else:
            yield part
