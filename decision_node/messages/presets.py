"""Which fields a source is read from: a preset's, the policy's own, or one over the other."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from decision_node.core.policy import Reading, Scale
from decision_node.documents import read_yaml
from decision_node.errors import InputError, suggest
from decision_node.messages.layout import Layout
from decision_node.messages.paths import EVERY, FieldPath, Kind, Steps, header_stamp, resolve
from decision_node.messages.places import POSITION_KEYS

_KINDS = {"class": (Kind.TEXT, Kind.WHOLE), "class_id": (Kind.WHOLE,)}
_NUMBER = (Kind.REAL, Kind.WHOLE)
_HINTED_KEYS = {"spare_score": "score", "size_y": "z_m", "size_z": "z_m"}
"""A hint is about one of the preset's fields, and lapses when a policy replaces that."""


@dataclass(frozen=True)
class Preset:
    name: str
    types: tuple[str, ...]
    fields: Mapping[str, str]
    hints: Mapping[str, str]
    scale: Scale = Scale.UNIT
    liveness_type: str | None = None
    """Set for a detector that is silent on empty scenes."""
    optical: bool = False
    """Its positions have z ahead, whatever their frame is called."""


@dataclass(frozen=True)
class Selection:
    """A reading's paths, found in one layout."""

    detection: Steps
    """The steps to each detection; none when the message is the only one."""
    paths: Mapping[str, FieldPath]
    """What each detection has, by the keys of a policy's ``fields`` and of a preset's hints."""
    stamp: FieldPath | None
    frame_id: FieldPath | None
    scale: Scale
    preset: Preset | None

    @property
    def optical(self) -> bool:
        return bool(self.preset and self.preset.optical)


@functools.cache
def presets() -> tuple[Preset, ...]:
    return tuple(
        Preset(
            entry["name"],
            tuple(entry.get("types", ())),
            entry["fields"],
            entry.get("hints", {}),
            Scale(entry.get("scale", "unit")),
            entry.get("liveness_type"),
            entry.get("optical", False),
        )
        for entry in read_yaml(Path(__file__).with_suffix(".yaml"), "presets")
    )


def select_fields(reading: Reading, layout: Layout) -> Selection:
    """Find a reading's fields. Those with a ``score`` and no ``preset`` stand alone."""
    own = dict(reading.fields)
    preset = None if "score" in own and not reading.preset else _preset(reading, layout)
    fields = {**preset.fields, **own} if preset else own
    scale = reading.scale or (preset.scale if preset else Scale.UNIT)
    detection, paths, stamp = _resolve(fields, layout)
    if preset and "list" not in own:
        hints = {key: path for key, path in preset.hints.items() if _HINTED_KEYS[key] not in own}
        with suppress(InputError):  # A type may have the preset's fields and not its hints.
            _, paths, _ = _resolve({**fields, **hints}, layout)
    located = next((paths[key] for key in POSITION_KEYS if key in paths), stamp)
    return Selection(detection, paths, stamp, _frame_id(layout, located), scale, preset)


def _frame_id(layout: Layout, located: FieldPath | None) -> FieldPath | None:
    """The frame that is named nearest to a position or a stamp.

    yolo_ros names its 3D box's frame in the box, and the camera's in the header. A list
    element's own header comes last, because drivers leave it empty.
    """
    parts = located.text.split(".") if located else [""]
    parents = ["".join(f"{part}." for part in parts[:end]) for end in reversed(range(len(parts)))]
    texts = [parent + name for parent in parents for name in ("frame_id", "header.frame_id")]
    for text in sorted(texts, key=lambda text: text.endswith("].header.frame_id")):
        with suppress(InputError):
            return resolve(layout, text, Kind.TEXT)
    return None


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
