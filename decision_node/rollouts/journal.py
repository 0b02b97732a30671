"""Rollout format 1: the header that opens a rollout, and the journal's entries.

Both are JSON in ``std_msgs/String`` messages, so any ROS tool can show them. Every message of a
rollout is logged at its ROS time, and a jump in that time starts a new rollout.

Every stored key is spelt out here or in a ``snapshot()``, so changing a class changes no rollout.
Times are integer nanoseconds. The header, on ``/decision_node/rollout``, has:

- ``format``, and ``reader``, the version of the rules by which messages were scored;
- ``id``, ``robot_id``, ``tags`` and ``detector_ids``;
- ``start_ns``, ``wall_start_ns``, ``sim_time``, and ``first_number``, which runs on over rotations;
- ``policy``, and the state of the ``machine``, the ``output_stage`` and any ``scene`` at the start;
- ``clip_s``, which is 0 if all images were kept, and the ``topics`` that were remapped.

An entry, on ``/decision_node/journal``, has ``number``, ``input``, ``ros_ns`` and ``steady_ns``,
and ``lost`` for entries missing before it. Its decision is ``causes``, ``owner`` and ``unsure``,
and its output ``stop``, ``latched``, ``bypassed`` and ``shadow``. Optional keys are left out when
they are false or empty. Each kind of ``input`` adds its own, which ``core/inputs.py`` explains:

- ``frame``: ``source``, ``stamp_ns``, ``score`` (null if invalid), ``counted``, ``shared``,
  ``fault``, ``full_score``, ``remembered``, and ``message``, the topic and index of its bytes;
- ``drive``: the planner's ``twist``, the share that ``passed``, and sources' ``rechecks``;
- ``odometry``: ``stamp_ns``, ``frame_id``, ``x_m``, ``y_m``, ``yaw_rad`` and ``twist``;
- ``viewpoint`` and ``lens``: a ``source``'s transform or calibration, when it changes;
- ``verdict``: ``source``, ``stamp_ns``, and ``score`` or ``failure``;
- ``swap``: ``policy`` and ``keeps_holds``;
- ``fault``: ``cause``, ``source`` and ``hold_ns``;
- ``command``: an operator's ``action``;
- ``tick``: none.

A reader passes over an unknown key in an entry, and refuses any other key, kind, cause or action
that it does not know. So whatever can change a decision must come as a new kind of input, or as a
key of the header or the policy. Write a new key only where it is used, and read it with a default.
"""

from __future__ import annotations

import json
import math
import struct
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from decision_node.core.decision import Cause, Decision
from decision_node.core.inputs import (
    Action,
    Command,
    Context,
    Drive,
    Fact,
    Fault,
    Frame,
    Input,
    Lens,
    Odometry,
    Recheck,
    Swap,
    Tick,
    Twist,
    Verdict,
    Viewpoint,
)
from decision_node.core.machine import Machine
from decision_node.core.output import Output, OutputStage
from decision_node.core.policy import Policy
from decision_node.errors import InputError, UnknownName
from decision_node.policy_file import from_document, to_document

FORMAT = 1
READER = 2
"""Rises when messages come to be scored differently. A header without it was written under 1."""
HEADER_TOPIC = "/decision_node/rollout"
JOURNAL_TOPIC = "/decision_node/journal"
MESSAGE_TYPE = "std_msgs/msg/String"
LABEL_TYPE = "std_msgs/msg/Bool"

_FACTS: dict[str, tuple[Any, tuple[str, ...]]] = {
    "odometry": (Odometry, ("stamp_ns", "frame_id", "x_m", "y_m", "yaw_rad", "twist")),
    "viewpoint": (Viewpoint, ("source", "of_sensor", "origin_m", "rotation")),
    "lens": (Lens, ("source", "size_px", "focal_px", "center_px", "distortion", "fisheye")),
}
_DAMAGE = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, RecursionError)
_to_json = json.JSONEncoder(separators=(",", ":")).encode


@dataclass(frozen=True)
class Header:
    """What makes a rollout whole: who recorded it, and the state before its first entry."""

    id: str
    robot_id: str
    start_ns: int
    wall_start_ns: int
    first_number: int
    policy: Policy
    machine: dict[str, Any]
    output_stage: dict[str, Any]
    sim_time: bool = False
    clip_s: float = 0.0
    """Images were kept only this long either side of stops, marks and random clips; 0 for all."""
    tags: Mapping[str, str] = field(default_factory=dict)
    detector_ids: Mapping[str, str] = field(default_factory=dict)
    topics: Mapping[str, str] = field(default_factory=dict)
    """The recorded name of each policy topic that a namespace or a remapping changed."""
    reader: int = READER
    scene: dict[str, Any] | None = None
    """The scene's snapshot, for a policy with tracking or a robot."""


class Entry(NamedTuple):
    """One input and what came of it.

    ``lost`` counts the entries missing just before this one. A frame's ``message`` is the topic
    of its bytes and their index among that topic's messages in this rollout. ``passed`` is the
    share of a planner's command that the node passed on.
    """

    number: int
    input: Input
    decision: Decision
    output: Output
    lost: int = 0
    message: tuple[str, int] | None = None
    passed: float = 0.0


def encode_header(header: Header) -> bytes:
    return _encode(_header_values(header))


def decode_header(data: bytes, origin: str) -> Header:
    with reading_journal(origin):
        values = _decode(data)
        if (found := values.pop("format")) != FORMAT:
            raise InputError(f"{origin} is a rollout of format {found!r}; upgrade decision_node")
        header = Header(
            policy=_policy(values.pop("policy"), origin),
            id=values["id"],
            robot_id=values["robot_id"],
            start_ns=values["start_ns"],
            wall_start_ns=values["wall_start_ns"],
            first_number=values["first_number"],
            machine=values["machine"],
            output_stage=values["output_stage"],
            sim_time=values.get("sim_time", False),
            clip_s=values.get("clip_s", 0.0),
            tags=values.get("tags", {}),
            detector_ids=values.get("detector_ids", {}),
            topics=values.get("topics", {}),
            reader=values.get("reader", 1),
            scene=values.get("scene"),
        )
        _require_known(values, _header_values(header))
        _require_known(header.machine, Machine(header.policy, header.machine).snapshot())
        _require_known(header.output_stage, OutputStage.restore(header.output_stage).snapshot())
        if header.scene is not None:
            # Here, because the recorder only writes, and would carry 1.5 MB for it.
            from decision_node.scene.policy_scene import PolicyScene

            _require_known(header.scene, PolicyScene(header.policy, header.scene).snapshot())
        return header


def encode_entry(entry: Entry) -> bytes:
    item, decision, output = entry.input, entry.decision, entry.output
    kind, own = _input_values(item)
    values = {
        "number": entry.number,
        "input": kind,
        "ros_ns": item.ros_ns,
        "steady_ns": item.steady_ns,
        **own,
        "causes": [cause.word for cause in decision.causes],
        "stop": output.stop,
    }
    rare = {
        "owner": decision.source,
        "unsure": decision.unsure,
        "latched": output.latched,
        "bypassed": output.bypassed,
        "shadow": output.shadow,
        "lost": entry.lost,
        "message": entry.message,
        "passed": entry.passed,
    }
    return _encode(values | _if_set(rare))


def decode_entry(data: bytes, origin: str) -> Entry:
    """Unknown keys are passed over, so a later release may add those that move no decision."""
    with reading_journal(origin):
        values = _decode(data)
        item, get = _input(values, origin), values.get
        causes = tuple(map(Cause.from_word, values["causes"]))
        flags = (get(key, False) for key in ("stop", "latched", "bypassed", "shadow"))
        return Entry(
            values["number"],
            item,
            Decision(causes, get("owner"), get("unsure", False)),
            Output(*flags),
            get("lost", 0),
            tuple(values["message"]) if "message" in values else None,
            get("passed", 0.0),
        )


@contextmanager
def reading_journal(origin: str) -> Iterator[None]:
    """Turns what a journal's content raises into an error that says what to do."""
    try:
        yield
    except InputError:
        raise
    except UnknownName as error:
        raise InputError(
            f"{origin}: its journal holds {error.args[0]!r:.60}, which this release does not "
            "know; upgrade decision_node"
        ) from error
    except _DAMAGE as error:
        raise InputError(f"{origin}: its journal is damaged ({error!r}); copy it again") from error


def _header_values(header: Header) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "id": header.id,
        "robot_id": header.robot_id,
        "start_ns": header.start_ns,
        "wall_start_ns": header.wall_start_ns,
        "first_number": header.first_number,
        "policy": to_document(header.policy),
        "machine": header.machine,
        "output_stage": header.output_stage,
        "sim_time": header.sim_time,
        "clip_s": header.clip_s,
        "tags": header.tags,
        "detector_ids": header.detector_ids,
        "topics": header.topics,
        "reader": header.reader,
        **_if_set({"scene": header.scene}),
    }


def _input_values(item: Input) -> tuple[str, dict[str, Any]]:
    """The name of its kind, and the keys that only that kind has."""
    match item:
        case Frame():
            rare = {
                "counted": item.counted,
                "shared": item.shared,
                "fault": item.fault and item.fault.word,
                "full_score": item.full_score,
                "remembered": item.remembered,
            }
            return "frame", _score_values(item) | _if_set(rare)
        case Drive():
            rechecks = list(map(_recheck_values, item.rechecks))
            return "drive", {"twist": item.wanted, **_if_set({"rechecks": rechecks})}
        case Context():
            return _fact_values(item.fact)
        case Verdict():
            return "verdict", {**_score_values(item), "failure": item.failure}
        case Tick():
            return "tick", {}
        case Swap():
            policy = to_document(item.policy)
            return "swap", {"policy": policy, **_if_set({"keeps_holds": item.keeps_holds})}
        case Fault():
            hold = {} if item.hold_ns is None else {"hold_ns": item.hold_ns}
            return "fault", {"cause": item.cause.word, "source": item.source, **hold}
        case Command():
            return "command", {"action": item.action.value}


def _score_values(item: Frame | Verdict) -> dict[str, Any]:
    score = item.score if math.isfinite(item.score) else None  # JSON has no NaN.
    return {"source": item.source, "stamp_ns": item.stamp_ns, "score": score}


def _recheck_values(recheck: Recheck) -> dict[str, Any]:
    if recheck.fault is not None:
        return {"source": recheck.source, "fault": recheck.fault.word}
    return {"source": recheck.source, "score": recheck.score, "full_score": recheck.full_score}


def _recheck(values: dict[str, Any]) -> Recheck:
    if "fault" in values:
        return Recheck(values["source"], math.nan, math.nan, Cause.from_word(values["fault"]))
    return Recheck(values["source"], values["score"], values["full_score"])


def _input(values: dict[str, Any], origin: str) -> Input:
    kind, times, get = values["input"], (values["ros_ns"], values["steady_ns"]), values.get
    match kind:
        case "frame" | "verdict":
            score = math.nan if values["score"] is None else values["score"]
            scored = (*times, values["source"], values["stamp_ns"], score)
            if kind == "verdict":
                return Verdict(*scored, failure=values["failure"])
            return Frame(
                *scored,
                counted=get("counted", False),
                shared=get("shared", False),
                fault=Cause.from_word(values["fault"]) if "fault" in values else None,
                full_score=get("full_score"),
                remembered=get("remembered", 0.0),
            )
        case "drive":
            return Drive(*times, Twist(*values["twist"]), tuple(map(_recheck, get("rechecks", ()))))
        case "odometry" | "viewpoint" | "lens":
            return Context(*times, _fact(kind, values))
        case "tick":
            return Tick(*times)
        case "swap":
            policy = _policy(values["policy"], origin)
            return Swap(*times, policy, keeps_holds=get("keeps_holds", False))
        case "fault":
            cause = Cause.from_word(values["cause"])
            return Fault(*times, cause, source=values["source"], hold_ns=get("hold_ns"))
        case "command":
            if isinstance(word := values["action"], str) and word not in tuple(Action):
                raise UnknownName(word)
            return Command(*times, Action(word))
    raise UnknownName(kind) if isinstance(kind, str) else KeyError(kind)


def _fact_values(fact: Fact) -> tuple[str, dict[str, Any]]:
    kind = next(kind for kind, (known, _) in _FACTS.items() if isinstance(fact, known))
    return kind, dict(zip(_FACTS[kind][1], fact, strict=True))


def _fact(kind: str, values: dict[str, Any]) -> Fact:
    build, keys = _FACTS[kind]
    parts = {key: tuple(v) if isinstance(v := values[key], list) else v for key in keys}
    if "twist" in parts:
        parts["twist"] = Twist(*parts["twist"])
    fact: Fact = build(*parts.values())
    return fact


def _require_known(stored: Mapping[str, Any], rewritten: Mapping[str, Any]) -> None:
    """Refuse a key that reading and writing would lose, as a replay without it may differ."""
    for key, value in stored.items():
        if key not in rewritten:
            raise UnknownName(key)
        if isinstance(value, dict):
            _require_known(value, rewritten[key])


def _if_set(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value}


def _encode(values: dict[str, Any]) -> bytes:
    text = _to_json(values).encode()
    return b"\x00\x01\x00\x00" + struct.pack("<I", len(text) + 1) + text + b"\x00"


def _decode(data: bytes) -> Any:
    return json.loads(data[8:].rstrip(b"\x00"))


def _policy(document: Any, origin: str) -> Policy:
    return from_document(document, f"the policy in {origin}")
