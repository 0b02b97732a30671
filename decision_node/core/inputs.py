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
    fault: Cause | None = None
    """Why the scene could not score it, where that is not ``invalid``."""
    full_score: float | None = None
    """The score in the path of the full command, where that is higher. Tuning uses it."""
    remembered: float = 0.0
    """The highest score in the zone among the objects that this frame does not show."""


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


class Twist(NamedTuple):
    """A velocity on the floor, in the robot's frame."""

    x_mps: float = 0.0
    y_mps: float = 0.0
    yaw_rps: float = 0.0

    def times(self, factor: float) -> Twist:
        return Twist(self.x_mps * factor, self.y_mps * factor, self.yaw_rps * factor)


class Recheck(NamedTuple):
    """A source's score under a new command. Both scores are NaN with a ``fault``."""

    source: str
    score: float
    full_score: float
    fault: Cause | None = None


class Drive(NamedTuple):
    """The planner's command. It can start a stop, and never ends one."""

    ros_ns: int
    steady_ns: int
    wanted: Twist
    rechecks: tuple[Recheck, ...] = ()
    """Only those that say more than their source's last frame did."""


class Odometry(NamedTuple):
    """The pose and velocity of the robot's frame."""

    stamp_ns: int
    frame_id: str
    x_m: float
    y_m: float
    yaw_rad: float
    twist: Twist


class Viewpoint(NamedTuple):
    """Where one of a source's frames lies in the robot's frame, with z = 0 on the floor."""

    source: str
    of_sensor: bool
    """The frame that its view and its boxes are in, and not that of its positions."""
    origin_m: tuple[float, ...] | None
    """None when the transform is missing, and empty for the odometry's own frame."""
    rotation: tuple[float, ...] = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    """A matrix, row by row; empty for a sensor that may look anywhere."""


class Lens(NamedTuple):
    """What a source's ``CameraInfo`` says of the image that its boxes are in."""

    source: str
    size_px: tuple[float, ...]
    focal_px: tuple[float, ...]
    center_px: tuple[float, ...]
    distortion: tuple[float, ...] = ()
    fisheye: bool = False


Fact = Odometry | Viewpoint | Lens


class Context(NamedTuple):
    """Something that the scene needs to know. To the state machine it is a tick."""

    ros_ns: int
    steady_ns: int
    fact: Fact


Input = Frame | Tick | Verdict | Swap | Fault | Command | Drive | Context
