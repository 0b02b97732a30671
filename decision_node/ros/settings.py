"""The node's parameters."""

from __future__ import annotations

import dataclasses
import socket
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from decision_node.core.policy_schema import TOPIC
from decision_node.documents import validate
from decision_node.errors import InputError
from decision_node.ros.runtime import declare


def _parameter(default: Any, description: str, within: tuple[float, float] | None = None) -> Any:
    return field(default=default, metadata={"description": description, "within": within})


@dataclass(frozen=True)
class Settings:
    """One field per parameter. Only ``policy`` can be changed while the node runs."""

    policy: str = _parameter("", "The policy file. Set it again to swap policies.")
    heartbeat_hz: float = _parameter(20.0, "How often ~/stop is repeated.", (1, 1000))
    robot_id: str = _parameter(socket.gethostname(), "Names this robot in rollouts and metrics.")
    tags: tuple[str, ...] = _parameter((), "KEY=VALUE pairs for rollouts, such as site=north.")
    detector_ids: tuple[str, ...] = _parameter((), "SOURCE=ID pairs: the detectors that run.")

    shadow: bool = _parameter(False, "Decide and record, but publish only ~/shadow_stop.")
    latch: bool = _parameter(False, "Keep every stop until ~/reset is called.")
    bypass_s: float = _parameter(0.0, "How long ~/bypass lasts; 0 disables it.", (0, 600))

    rollout_dir: str = _parameter("", "Where rollouts go; empty turns recording off.")
    record_topics: tuple[str, ...] = _parameter((), "Further topics to record.")
    clip_topics: tuple[str, ...] = _parameter((), "Topics to record only around stops and marks.")
    clip_s: float = _parameter(5.0, "How long a clip runs either side of its moment.", (0.1, 60))
    random_clips_per_hour: float = _parameter(12.0, "Clips at random moments.", (0, 36_000))
    rotate_mb: float = _parameter(256.0, "Start a new rollout at this size.", (0.01, 1e6))
    rotate_s: float = _parameter(900.0, "Start a new rollout after this long.", (1, 86_400))
    quota_gb: float = _parameter(10.0, "Delete old unlabelled rollouts past this.", (1e-5, 1e6))
    collect: bool = _parameter(False, "Log disk use per hour, and warn of a detector's cut-off.")

    max_stops_per_hour: float = _parameter(0.0, "The stop alarm's budget; 0 for none.", (0, 720))
    max_marks_per_hour: float = _parameter(0.0, "The mark alarms' budget; 0 for none.", (0, 720))
    metrics_port: int = _parameter(0, "Serve Prometheus metrics here; 0 for none.", (0, 65_535))
    metrics_address: str = _parameter("127.0.0.1", "The address on which metrics are served.")
    standard_executor: bool = _parameter(False, "Use only rclpy's public, slower executor.")


def read_settings(node: Any) -> Settings:
    values = {}
    for item in dataclasses.fields(Settings):
        name, within = item.name, item.metadata["within"]
        value = declare(
            node, name, item.default, item.metadata["description"], fixed=name != "policy"
        )
        if within and not within[0] <= value <= within[1]:
            raise InputError(f"parameter {name} is {value:g}; use {within[0]:g} to {within[1]:g}")
        values[name] = value
    for name in ("record_topics", "clip_topics"):
        for topic in values[name]:
            validate(topic, TOPIC, f"parameter {name}")
    return Settings(**values)


def pairs(name: str, items: Sequence[str]) -> dict[str, str]:
    """A parameter's KEY=VALUE items as a mapping."""
    for item in items:
        if not all(item.partition("=")):
            raise InputError(f"parameter {name} holds {item!r}; write it as KEY=VALUE")
    return {key.strip(): value.strip() for key, _, value in (i.partition("=") for i in items)}
