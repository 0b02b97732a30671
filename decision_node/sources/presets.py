"""Which fields a source is read from: a preset's, the policy's own, or one over the other."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from decision_node.core.policy import Reading, Scale
from decision_node.documents import read_yaml
from decision_node.errors import InputError, suggest
from decision_node.sources.layout import Layout
from decision_node.sources.paths import EVERY, FieldPath, Kind, Steps, header_stamp, resolve

_KINDS = {"class": (Kind.TEXT, Kind.WHOLE), "class_id": (Kind.WHOLE,)}
_NUMBER = (Kind.REAL, Kind.WHOLE)


@dataclass(frozen=True)
class Preset:
    name: str
    types: tuple[str, ...]
    fields: Mapping[str, str]
    scale: Scale = Scale.UNIT
    liveness_type: str | None = None
    """Set for a detector that is silent on empty scenes."""


@dataclass(frozen=True)
class Selection:
    """A reading's paths, found in one layout."""

    detection: Steps
    """The steps to each detection; none when the message is the only one."""
    paths: Mapping[str, FieldPath]
    """What each detection has, by the keys of a policy's ``fields``."""
    stamp: FieldPath | None
    scale: Scale
    preset: Preset | None


@functools.cache
def presets() -> tuple[Preset, ...]:
    return tuple(
        Preset(
            entry["name"],
            tuple(entry.get("types", ())),
            entry["fields"],
            Scale(entry.get("scale", "unit")),
            entry.get("liveness_type"),
        )
        for entry in read_yaml(Path(__file__).with_suffix(".yaml"), "presets")
    )


def select_fields(reading: Reading, layout: Layout) -> Selection:
    """Find a reading's fields. Those with a ``score`` and no ``preset`` stand alone."""
    own = dict(reading.fields)
    preset = None if "score" in own and not reading.preset else _preset(reading, layout)
    fields = {**preset.fields, **own} if preset else own
    scale = reading.scale or (preset.scale if preset else Scale.UNIT)
    return Selection(*_resolve(fields, layout), scale, preset)


def _preset(reading: Reading, layout: Layout) -> Preset:
    if reading.preset:
        candidates = [preset for preset in presets() if preset.name == reading.preset]
        if not candidates:
            names = {preset.name for preset in presets()}
            raise InputError(f"unknown preset {reading.preset!r}; {suggest(reading.preset, names)}")
    else:
        candidates = [preset for preset in presets() if reading.type in preset.types]
        if not candidates:
            raise InputError(
                f"no preset reads {reading.type}; say where its score is, as in "
                "fields: {list: objects, score: confidence}"
            )
    misfits = []
    for preset in candidates:
        try:
            _resolve(preset.fields, layout)
        except InputError as misfit:
            misfits.append(misfit)
        else:
            return preset
    raise InputError(
        f"the {candidates[0].name} preset does not fit ({misfits[0]}); "
        "give the paths under fields, with a score and no preset"
    )


def _resolve(
    fields: Mapping[str, str], layout: Layout
) -> tuple[Steps, dict[str, FieldPath], FieldPath | None]:
    detection: Steps = ()
    prefix = ""
    if "list" in fields:
        items = resolve(layout, fields["list"].removesuffix(EVERY), Kind.LIST)
        detection, prefix = (*items.steps, EVERY), f"{items.text}{EVERY}."
    paths = {}
    for key, text in fields.items():
        if key not in ("list", "stamp"):
            relative = text.removeprefix(prefix)
            if relative.count(EVERY) > 1:
                raise InputError(f"{text!r} has more than one []; move the outer ones to list")
            paths[key] = resolve(layout, prefix + relative, *_KINDS.get(key, _NUMBER))
    stamp_text = fields.get("stamp") or header_stamp(layout)
    stamp = resolve(layout, stamp_text, Kind.TIME) if stamp_text else None
    if stamp and any(isinstance(step, int) or step == EVERY for step in stamp.steps):
        raise InputError(f"the stamp {stamp.text!r} is in a list, so an empty scene has none")
    return detection, paths, stamp
