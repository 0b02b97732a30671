"""Everything that can move a decision or the output. Each carries its own times, read once.

These are named tuples because one is built for every frame, on the way to the brakes.
"""

from __future__ import annotations

from enum import Enum
from typing import NamedTuple

from decision_node.core.decision import Cause
from decision_node.core.policy import Policy


class Frame(NamedTuple):
    """One message of a source. ``score`` is NaN when the message is invalid.

    ``stamp_ns`` is None for a type with no header, which is stamped on arrival.
    """

    ros_ns: int
    steady_ns: int
    source: str
    stamp_ns: int | None
    score: float
    counted: bool = False
    """A liveness topic counted no detection. Its stamps may run ahead of the detections'."""
    shared: bool = False
    """Several senders share the topic, so ``score`` is the highest of their recent ones."""


class Tick(NamedTuple):
    """Time has passed."""

    ros_ns: int
    steady_ns: int


class Verdict(NamedTuple):
    """The verifier's score for the frame with this stamp; NaN, with a ``failure``, if none."""

    ros_ns: int
    steady_ns: int
    source: str
    stamp_ns: int
    score: float
    failure: str | None = None


class Swap(NamedTuple):
    ros_ns: int
    steady_ns: int
    policy: Policy
    keeps_holds: bool = True
    """False only in the journals of a release whose swaps could shorten a running hold."""


class Fault(NamedTuple):
    """A cause that only the node can see, for one source or, with None, for all."""

    ros_ns: int
    steady_ns: int
    cause: Cause
    source: str | None = None
    hold_ns: int | None = None
    """How long it holds, where that is not the policy's hold."""


class Action(str, Enum):
    RESET = "reset"
    BYPASS = "bypass"
    END_BYPASS = "end_bypass"
    MARK_FALSE_STOP = "mark_false_stop"
    MARK_MISSED_STOP = "mark_missed_stop"
    MARK_STAGED = "mark_staged"
    RANDOM_CLIP = "random_clip"
    """Not an operator's: the node drew this moment at random, and kept the images around it."""


MARKS = frozenset({Action.MARK_FALSE_STOP, Action.MARK_MISSED_STOP, Action.MARK_STAGED})


class Command(NamedTuple):
    """An operator's request. It acts on the output; to the state machine it is a tick."""

    ros_ns: int
    steady_ns: int
    action: Action


Input = Frame | Tick | Verdict | Swap | Fault | Command
