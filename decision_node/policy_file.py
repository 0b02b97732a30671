"""Policies to and from their YAML file, and their ids."""

from __future__ import annotations

import ast
import dataclasses
import hashlib
import json
import os
from collections.abc import Callable
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

from decision_node.core import policy_schema
from decision_node.core.policy import (
    STOPPING_PATH,
    Band,
    Calibrator,
    Isotonic,
    Liveness,
    Model,
    Mount,
    Pending,
    Platt,
    Policy,
    Reading,
    Robot,
    Scale,
    Source,
    Tracking,
    Trigger,
    Zone,
)
from decision_node.documents import dump_yaml, read_yaml, validate
from decision_node.errors import InputError
from decision_node.files import write_atomically

Document = dict[str, Any]
_Part = TypeVar("_Part")

_KEYS: dict[type, tuple[str, ...]] = {
    Policy: ("latency_budget_ms", "trigger", "hold_s", "robot", "sources", "provenance"),
    Robot: (
        *("footprint", "radius_m", "braking_mps2", "acceleration_mps2", "reaction_s", "margin_m"),
        *("object_radius_m", "frame", "odometry_topic", "command_topic", "slow"),
    ),
    Trigger: ("frames", "of"),
    Reading: ("topic", "type", "classes", "zone", "preset", "fields", "scale", "liveness"),
    Source: (
        *("view_deg", "camera_info_topic", "rectified", "mount", "tracking"),
        *("threshold", "timeout_s", "detector_id", "calibration", "band", "verifier"),
    ),
    Tracking: ("evidence_s", "memory_s", "blind_memory_s"),
    Mount: ("xyz_m", "rpy_deg"),
    Zone: ("x_px", "y_px", "min_height_px", "x_m", "y_m", "z_m"),
    Liveness: ("topic", "type", "count", "stamp", "camera_topic", "camera_type"),
    Platt: ("a", "b", "empty"),
    Isotonic: ("scores", "probabilities", "empty"),
    Band: ("bottom", "clear_below", "hazard_from", "pending"),
    Model: (
        *("path", "image_topic", "size_px", "outputs", "class_index", "sha256", "image_type"),
        *("crop", "crop_margin", "letterbox", "layout", "channels", "divide_by", "mean", "std"),
        *("activation", "providers", "threads"),
    ),
}
"""The file's keys, in the order that they are written. No other field reaches the file or the id.

A new key must be left out where it is not used, as a part's None is, or every id would change.
"""


def load_policy(path: str | Path) -> Policy:
    """Read and check a policy. A relative model path is taken from the policy's folder."""
    path = Path(os.path.expanduser(path))  # Unlike pathlib, it leaves a ~ that names no user.
    policy = from_document(read_yaml(path, "policy"), str(path))
    folder = path.absolute().parent
    return _with_model_paths(policy, lambda model: folder / os.path.expanduser(model))


def save_policy(policy: Policy, path: str | Path) -> None:
    """Write a policy atomically, and only one that would load again."""
    folder = Path(path).absolute().parent
    # A model in the policy's folder stays relative, so that the two can be copied together.
    portable = _with_model_paths(
        policy, lambda model: model.relative_to(folder) if model.is_relative_to(folder) else model
    )
    document = to_document(portable)
    from_document(document, str(path))
    write_atomically(Path(path), dump_yaml(document))


def policy_id(policy: Policy) -> str:
    """Twelve hexadecimal digits that change with the policy's behaviour, and only with it."""
    document = to_document(_with_model_paths(policy, lambda model: Path(model.name)))
    document.pop("provenance", None)
    same_numbers = json.loads(json.dumps(document), parse_int=float)
    return hashlib.sha256(json.dumps(same_numbers, sort_keys=True).encode()).hexdigest()[:12]


def from_document(document: Any, origin: str) -> Policy:
    """Check plain data and build the policy. ``origin`` names it in errors."""
    validate(document, policy_schema.POLICY, origin)
    trigger = _build(Trigger, {key: int(n) for key, n in document.get("trigger", {}).items()})
    if trigger.frames > trigger.of:
        raise InputError(f"{origin}: trigger: frames exceeds of, so it never stops; lower frames")
    sources = {
        name: _source(source, f"{origin}: sources.{name}")
        for name, source in document["sources"].items()
    }
    robot = _robot(document["robot"], f"{origin}: robot") if "robot" in document else None
    policy = _build(Policy, document, trigger=trigger, sources=sources, robot=robot)
    _check_stopping_paths(policy, origin)
    return policy


def to_document(policy: Policy) -> Document:
    parts = ((key, getattr(policy, key)) for key in _KEYS[Policy])
    document = {key: _plain(part) for key, part in parts if part is not None}
    return {"format": policy_schema.FORMAT, **document}


def parse_footprint(given: Any, where: str) -> tuple[tuple[float, float], ...]:
    """From a list of corners, or from the same list as text, which is how Nav2 has it."""
    try:
        listed = ast.literal_eval(given.strip()) if isinstance(given, str) else given
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError):
        listed = given
    validate(listed, policy_schema.FOOTPRINT, where)
    corners = [complex(x, y) for x, y in listed]
    first, *others = corners
    if not any(((a - first).conjugate() * (b - first)).imag for a in others for b in others):
        raise InputError(f"{where}: its corners lie on one line; give the robot's outline")
    return tuple((corner.real, corner.imag) for corner in corners)


def _robot(document: Document, where: str) -> Robot:
    if ("footprint" in document) == ("radius_m" in document):
        raise InputError(f"{where}: give the robot's outline as one of footprint and radius_m")
    if "radius_m" in document:
        return _build(Robot, document)
    corners = parse_footprint(document["footprint"], f"{where}.footprint")
    return _build(Robot, document, footprint=corners)


def _check_stopping_paths(policy: Policy, origin: str) -> None:
    for name, source in policy.sources.items():
        where = f"{origin}: sources.{name}"
        if not source.follows_robot:
            for key in ("view_deg", "camera_info_topic", "rectified", "mount"):
                if getattr(source, key) is not None:
                    raise InputError(f"{where}.{key} does nothing without zone: stopping_path")
        elif policy.robot is None:
            raise InputError(
                f"{where}: zone: stopping_path needs a robot block; add one with footprint, "
                "braking_mps2, reaction_s and margin_m"
            )
        elif policy.trigger != Trigger():
            raise InputError(
                f"{where}: zone: stopping_path needs a trigger of 1 of 1; remove trigger, and "
                "use tracking: {evidence_s: 0.2} against brief ghosts"
            )
        elif source.rectified and not source.camera_info_topic:
            raise InputError(f"{where}: rectified has no camera_info_topic; add one")
        elif isinstance(view := source.view_deg, tuple) and not 0 < view[1] - view[0] <= 360:
            raise InputError(
                f"{where}.view_deg: give the right edge and then the left, as in [-45, 45]"
            )


def _source(document: Document, where: str) -> Source:
    parts: Document = {}
    if calibration := document.get("calibration"):
        parts["calibration"] = _calibrator(calibration, f"{where}.calibration")
    if band := document.get("band"):
        if band["bottom"] >= document["threshold"]:
            raise InputError(f"{where}.band: bottom is not below the threshold, its top; lower it")
        if band["clear_below"] > band["hazard_from"]:
            raise InputError(f"{where}.band: clear_below is above hazard_from; swap them")
        parts["band"] = _build(Band, band, pending=Pending(band.get("pending", "stop")))
    if verifier := document.get("verifier"):
        second = parts["verifier"] = (
            _build(Model, verifier["model"])
            if "model" in verifier
            else _reading(verifier["detector"], f"{where}.verifier.detector")
        )
        if isinstance(second, Reading) and second.liveness and second.liveness.camera_topic:
            raise InputError(
                f"{where}.verifier: only a source's liveness watches a camera; move it"
            )
    for key, kind in (("tracking", Tracking), ("mount", Mount)):
        if key in document:
            parts[key] = _build(kind, document[key])
    return _build(Source, document, reading=_reading(document, where), **parts)


def _reading(document: Document, where: str) -> Reading:
    follows_robot = document.get("zone") == "stopping_path"
    bounded = {} if follows_robot else document.get("zone", {})
    for key, bounds in bounded.items():
        if isinstance(bounds, list) and None not in bounds and bounds[0] > bounds[1]:
            raise InputError(f"{where}.zone.{key}: {bounds} holds nothing; swap the bounds")
    alive = _build(Liveness, document["liveness"]) if "liveness" in document else None
    if alive:
        if alive.topic == document["topic"]:
            raise InputError(f"{where}.liveness.topic is the source's own topic; name another")
        if alive.camera_topic in (alive.topic, document["topic"]):
            raise InputError(f"{where}.liveness.camera_topic is the detector's; name the camera's")
        if alive.camera_type and not alive.camera_topic:
            raise InputError(f"{where}.liveness: camera_type has no camera_topic; add one")
    fields = tuple(sorted(document.get("fields", {}).items()))
    scale = Scale(document["scale"]) if "scale" in document else None
    zone = STOPPING_PATH if follows_robot else _build(Zone, bounded)
    return _build(Reading, document, zone=zone, fields=fields, scale=scale, liveness=alive)


def _calibrator(document: Document, where: str) -> Calibrator:
    if document["method"] == "platt":
        return _build(Platt, document)
    curve = _build(Isotonic, document)
    if (
        len(curve.scores) != len(curve.probabilities)
        or any(a >= b for a, b in pairwise(curve.scores))
        or any(a > b for a, b in pairwise(curve.probabilities))
    ):
        raise InputError(f"{where}: scores and probabilities must pair up and rise; tune again")
    return curve


def _build(kind: type[_Part], document: Document, **parts: Any) -> _Part:
    """From the document's values, with lists frozen, and the ``parts`` that are already built."""
    values = {key: document[key] for key in _KEYS[kind] if key in document}
    frozen = {key: tuple(value) for key, value in values.items() if isinstance(value, list)}
    return kind(**values | frozen | parts)


def _plain(value: Any) -> Any:
    if isinstance(value, Zone) and value.stopping_path:
        return "stopping_path"
    if dataclasses.is_dataclass(value):
        return _plain(_file_shape(value))
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, (list, tuple)):
        return [_plain(item) for item in value]
    if isinstance(value, Enum):
        return value.value
    return value.item() if hasattr(value, "item") else value  # NumPy's scalars


def _file_shape(value: Any) -> Document:
    """One part's keys as the file has them, without those that say nothing."""
    # Only provenance, which is free-form and no part of the id, can hold a class of another kind.
    names = next((_KEYS[kind] for kind in type(value).__mro__ if kind in _KEYS), vars(value))
    items = ((key, getattr(value, key)) for key in names)
    keys = {key: item for key, item in items if item not in (None, (), Zone())}
    if isinstance(value, Source):
        keys = {**_file_shape(value.reading), **keys}
        if value.verifier:
            kind = "model" if isinstance(value.verifier, Model) else "detector"
            keys["verifier"] = {kind: value.verifier}
    elif isinstance(value, Reading) and value.fields:
        keys["fields"] = dict(value.fields)
    elif isinstance(value, (Platt, Isotonic)):
        keys = {"method": "platt" if isinstance(value, Platt) else "isotonic", **keys}
    return keys


def _with_model_paths(policy: Policy, move: Callable[[Path], Path]) -> Policy:
    for name, source in policy.sources.items():
        if isinstance(model := source.verifier, Model):
            moved = dataclasses.replace(model, path=str(move(Path(model.path))))
            policy = policy.with_source(name, verifier=moved)
    return policy
