"""What to read from a recording. It holds no zone, so one cached extraction serves them all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

from decision_node.core.policy import Policy, Reading, Source
from decision_node.data.surroundings import RobotRequest
from decision_node.messages.reader import without_zone
from decision_node.recording import DataOptions


@dataclass(frozen=True)
class SourceRequest:
    """What extraction needs to know of a source; not its zone, threshold, timeout or band."""

    name: str
    reading: Reading
    second_detector: Reading | None

    @classmethod
    def all_of(cls, policy: Policy) -> tuple[SourceRequest, ...]:
        return tuple(
            cls(
                name,
                without_zone(s.reading),
                (other := second_detector_of(s)) and without_zone(other),
            )
            for name, s in policy.sources.items()
        )


@dataclass(frozen=True)
class Request:
    sources: tuple[SourceRequest, ...] | None
    """None reads a rollout as its own policy did."""
    label_topic: str | None = None
    msg_path: tuple[Path, ...] = ()
    robot: RobotRequest | None = None

    @classmethod
    def of(cls, given: Policy | None, options: DataOptions) -> Request:
        asked = cls(None, options.label_topic, options.msg_path)
        if given is None:
            return asked
        return replace(asked, sources=SourceRequest.all_of(given), robot=RobotRequest.of(given))


def second_detector_of(source: Source) -> Reading | None:
    return source.verifier if isinstance(source.verifier, Reading) else None
