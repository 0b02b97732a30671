"""Rollout format 1: the header that opens a rollout, and the journal's entries.

Both are JSON in ``std_msgs/String`` messages, so any ROS tool can show them. Every message of a
rollout is logged at its ROS time, and a jump in that time starts a new rollout.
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
from decision_node.core.inputs import Action, Command, Fault, Frame, Input, Swap, Tick, Verdict
from decision_node.core.output import Output
from decision_node.core.policy import Policy
from decision_node.errors import InputError
from decision_node.policy_file import from_document, to_document

FORMAT = 1
READER = 2
"""Rises when messages come to be scored differently. A header without it was written under 1."""
HEADER_TOPIC = "/decision_node/rollout"
JOURNAL_TOPIC = "/decision_node/journal"
MESSAGE_TYPE = "std_msgs/msg/String"
LABEL_TYPE = "std_msgs/msg/Bool"

_INPUTS = {kind.__name__.lower(): kind for kind in (Frame, Tick, Verdict, Swap, Fault, Command)}
_OPTIONAL = {"counted": False, "shared": False, "keeps_holds": False, "hold_ns": None}
"""What an entry that lacks one of these keys means."""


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


class Entry(NamedTuple):
    """One input and what came of it.

    ``lost`` counts the entries missing just before this one. A frame's ``message`` is the topic
    of its bytes and their index among that topic's messages in this rollout.
    """

    number: int
    input: Input
    decision: Decision
    output: Output
    lost: int = 0
    message: tuple[str, int] | None = None


def encode_header(header: Header) -> bytes:
    return _encode({"format": FORMAT, **vars(header), "policy": to_document(header.policy)})


def decode_header(data: bytes, origin: str) -> Header:
    with _reading(origin):
        values = _decode(data)
        if (found := values.pop("format")) != FORMAT:
            raise InputError(f"{origin} is a rollout of format {found!r}; upgrade decision_node")
        return Header(**{"reader": 1, **values, "policy": _policy(values["policy"], origin)})


def encode_entry(entry: Entry) -> bytes:
    item = entry.input
    values = {"number": entry.number, "input": type(item).__name__.lower(), **item._asdict()}
    values = {k: v for k, v in values.items() if k not in _OPTIONAL or v is not _OPTIONAL[k]}
    if isinstance(item, (Frame, Verdict)) and not math.isfinite(item.score):
        values["score"] = None
    elif isinstance(item, Swap):
        values["policy"] = to_document(item.policy)
    elif isinstance(item, Fault):
        values["cause"] = item.cause.word
    values["causes"] = [cause.word for cause in entry.decision.causes]
    values["stop"] = entry.output.stop
    rare = {
        "owner": entry.decision.source,
        "unsure": entry.decision.unsure,
        **entry.output._asdict(),
        "lost": entry.lost,
        "message": entry.message,
    }
    return _encode(values | {key: value for key, value in rare.items() if value})


def decode_entry(data: bytes, origin: str) -> Entry:
    with _reading(origin):
        values = _OPTIONAL | _decode(data)
        kind: Any = _INPUTS[values["input"]]
        if values.get("score", 0) is None:
            values["score"] = math.nan
        elif kind is Swap:
            values["policy"] = _policy(values["policy"], origin)
        elif kind is Fault:
            values["cause"] = Cause.from_word(values["cause"])
        elif kind is Command:
            values["action"] = Action(values["action"])
        causes = tuple(map(Cause.from_word, values["causes"]))
        return Entry(
            values["number"],
            kind._make([values[key] for key in kind._fields]),
            Decision(causes, values.get("owner"), values.get("unsure", False)),
            Output._make([values.get(key, False) for key in Output._fields]),
            values.get("lost", 0),
            tuple(values["message"]) if "message" in values else None,
        )


def _encode(values: dict[str, Any]) -> bytes:
    text = json.dumps(values, separators=(",", ":")).encode()
    return b"\x00\x01\x00\x00" + struct.pack("<I", len(text) + 1) + text + b"\x00"


def _decode(data: bytes) -> Any:
    return json.loads(data[8:].rstrip(b"\x00"))


@contextmanager
def _reading(origin: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError) as error:
        raise InputError(f"{origin}: its journal is damaged ({error!r}); copy it again") from error


def _policy(document: Any, origin: str) -> Policy:
    return from_document(document, f"the policy in {origin}")
