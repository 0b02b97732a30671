"""Policies to and from their YAML file."""

from __future__ import annotations

import dataclasses
import hashlib
import json
import os
from collections.abc import Callable
from enum import Enum
from itertools import pairwise
from pathlib import Path
from typing import Any

from decision_node.core import policy_schema
from decision_node.core.calibrators import Calibrator, Isotonic, Platt
from decision_node.core.policy import (
    Band,
    Liveness,
    Model,
    Pending,
    Policy,
    Reading,
    Scale,
    Source,
    Trigger,
    Zone,
)
from decision_node.documents import dump_yaml, read_yaml, validate
from decision_node.errors import InputError
from decision_node.files import write_atomically

Document = dict[str, Any]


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
    values = {key: value for key, value in document.items() if key != "format"}
    trigger = Trigger(**{key: int(n) for key, n in values.get("trigger", {}).items()})
    if trigger.frames > trigger.of:
        raise InputError(f"{origin}: trigger: frames exceeds of, so it never stops; lower frames")
    sources = {
        name: _source(source, f"{origin}: sources.{name}")
        for name, source in document["sources"].items()
    }
    return Policy(**{**values, "trigger": trigger, "sources": sources})


def to_document(policy: Policy) -> Document:
    document = {
        "format": policy_schema.FORMAT,
        "latency_budget_ms": policy.latency_budget_ms,
        "trigger": policy.trigger,
        "hold_s": policy.hold_s,
        "sources": policy.sources,
        "provenance": policy.provenance,
    }
    return dict(_plain(document))


def _source(document: Document, where: str) -> Source:
    values = _among(document, Source)
    if calibration := document.get("calibration"):
        values["calibration"] = _calibrator(calibration, f"{where}.calibration")
    if band := document.get("band"):
        if band["bottom"] >= document["threshold"]:
            raise InputError(f"{where}.band: bottom is not below the threshold, its top; lower it")
        if band["clear_below"] > band["hazard_from"]:
            raise InputError(f"{where}.band: clear_below is above hazard_from; swap them")
        values["band"] = Band(**{**band, "pending": Pending(band.get("pending", "stop"))})
    if verifier := document.get("verifier"):
        values["verifier"] = (
            Model(**_among(verifier["model"], Model))
            if "model" in verifier
            else _reading(verifier["detector"], f"{where}.verifier.detector")
        )
        second = values["verifier"]
        if isinstance(second, Reading) and second.liveness and second.liveness.camera_topic:
            raise InputError(
                f"{where}.verifier: only a source's liveness watches a camera; move it"
            )
    return Source(reading=_reading(document, where), **values)


def _reading(document: Document, where: str) -> Reading:
    values = _among(document, Reading)
    zone = _among(document.get("zone", {}), Zone)
    for key, bounds in zone.items():
        if isinstance(bounds, tuple) and None not in bounds and bounds[0] > bounds[1]:
            raise InputError(f"{where}.zone.{key}: {list(bounds)} holds nothing; swap the bounds")
    values["zone"] = Zone(**zone)
    values["fields"] = tuple(sorted(document.get("fields", {}).items()))
    if "scale" in document:
        values["scale"] = Scale(document["scale"])
    if "liveness" in document:
        if document["liveness"]["topic"] == document["topic"]:
            raise InputError(f"{where}.liveness.topic is the source's own topic; name another")
        alive = values["liveness"] = Liveness(**document["liveness"])
        if alive.camera_topic in (alive.topic, document["topic"]):
            raise InputError(f"{where}.liveness.camera_topic is the detector's; name the camera's")
        if alive.camera_type and not alive.camera_topic:
            raise InputError(f"{where}.liveness: camera_type has no camera_topic; add one")
    return Reading(**values)


def _calibrator(document: Document, where: str) -> Calibrator:
    if document["method"] == "platt":
        return Platt(**_among(document, Platt))
    curve = Isotonic(**_among(document, Isotonic))
    if (
        len(curve.scores) != len(curve.probabilities)
        or any(a >= b for a, b in pairwise(curve.scores))
        or any(a > b for a, b in pairwise(curve.probabilities))
    ):
        raise InputError(f"{where}: scores and probabilities must pair up and rise; tune again")
    return curve


def _among(document: Document, kind: Any) -> Document:
    """The document's values for a dataclass's fields, with lists frozen."""
    names = {field.name for field in dataclasses.fields(kind)}
    return {
        key: tuple(value) if isinstance(value, list) else value
        for key, value in document.items()
        if key in names
    }


def _plain(value: Any) -> Any:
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
    """One dataclass's keys as the file has them, without those that say nothing."""
    keys = {key: item for key, item in vars(value).items() if item not in (None, (), Zone())}
    if isinstance(value, Source):
        keys = {**_file_shape(keys.pop("reading")), **keys}
        if value.verifier:
            kind = "model" if isinstance(value.verifier, Model) else "detector"
            keys["verifier"] = {kind: value.verifier}
    elif isinstance(value, Reading) and value.fields:
        keys["fields"] = dict(value.fields)
    elif isinstance(value, (Platt, Isotonic)):
        keys = {"method": type(value).__name__.lower(), **keys}
    return keys


def _with_model_paths(policy: Policy, move: Callable[[Path], Path]) -> Policy:
    for name, source in policy.sources.items():
        if isinstance(model := source.verifier, Model):
            moved = dataclasses.replace(model, path=str(move(Path(model.path))))
            policy = policy.with_source(name, verifier=moved)
    return policy
