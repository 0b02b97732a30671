"""What the node is told to do. Field names and defaults are those of the policy file."""

from __future__ import annotations

import math
from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum
from typing import Any

from decision_node.core.units import NS_PER_MS, to_ns

DEFAULT_THRESHOLD = 0.5
LOGIT_CLIP = 1e-6
CAMERA_INFO = "sensor_msgs/msg/CameraInfo"

Bounds = tuple[float | None, float | None]
"""Inclusive lower and upper bound; None leaves that side open."""


class Scale(str, Enum):
    UNIT = "unit"
    PERCENT = "percent"
    LOGIT = "logit"


class Pending(str, Enum):
    """What the robot does until a verdict arrives."""

    STOP = "stop"
    WAIT = "wait"


class Opinion(str, Enum):
    HAZARD = "hazard"
    CLEAR = "clear"
    UNSURE = "unsure"


@dataclass(frozen=True)
class Zone:
    x_px: Bounds | None = None
    y_px: Bounds | None = None
    min_height_px: float | None = None
    x_m: Bounds | None = None
    y_m: Bounds | None = None
    z_m: Bounds | None = None
    stopping_path: bool = False
    """The zone is the ground that the robot would cover before it could stop, and has no bounds."""


STOPPING_PATH = Zone(stopping_path=True)


@dataclass(frozen=True)
class Robot:
    """What a stopping path is made from. It has a ``footprint`` or a ``radius_m``."""

    braking_mps2: float
    reaction_s: float
    margin_m: float
    footprint: tuple[tuple[float, float], ...] | None = None
    radius_m: float | None = None
    acceleration_mps2: float | None = None
    object_radius_m: float = 0.25
    frame: str = "base_link"
    odometry_topic: str = "odom"
    command_topic: str = "cmd_vel_in"
    slow: bool = True


@dataclass(frozen=True)
class Tracking:
    evidence_s: float = 0.0
    memory_s: float = 3.0
    blind_memory_s: float = 30.0


@dataclass(frozen=True)
class Mount:
    """Where a sensor sits in the robot's frame. With no rotation it looks straight ahead."""

    xyz_m: tuple[float, float, float]
    rpy_deg: tuple[float, float, float] = (0.0, 0.0, 0.0)


@dataclass(frozen=True)
class Liveness:
    """A topic that proves a detector alive while it is silent on empty scenes."""

    topic: str
    type: str
    count: str | None = None
    stamp: str | None = None
    camera_topic: str | None = None
    """For a detector that counts on after its camera dies: a topic that the camera stamps."""
    camera_type: str | None = None

    @property
    def camera(self) -> dict[str, str]:
        return {self.camera_topic: self.camera_type or CAMERA_INFO} if self.camera_topic else {}


@dataclass(frozen=True)
class Reading:
    """How a topic's messages become scores. Hashable, because caches key on it."""

    topic: str
    type: str
    classes: tuple[str | int, ...] | None = None
    zone: Zone = Zone()
    preset: str | None = None
    fields: tuple[tuple[str, str], ...] = ()
    scale: Scale | None = None
    liveness: Liveness | None = None

    @property
    def topics(self) -> dict[str, str]:
        """The type of each topic that this reading listens to."""
        alive = {self.liveness.topic: self.liveness.type} if self.liveness else {}
        return {self.topic: self.type, **alive}


@dataclass(frozen=True)
class Model:
    """An ONNX model and how camera images are prepared for it."""

    path: str
    image_topic: str
    size_px: tuple[int, int]
    outputs: str
    class_index: int
    sha256: str | None = None
    image_type: str = "sensor_msgs/msg/Image"
    crop: bool = False
    crop_margin: float = 0.2
    letterbox: bool = False
    layout: str = "nchw"
    channels: str = "rgb"
    divide_by: float = 255.0
    mean: tuple[float, float, float] = (0.0, 0.0, 0.0)
    std: tuple[float, float, float] = (1.0, 1.0, 1.0)
    activation: str | None = None
    providers: tuple[str, ...] = ("CPUExecutionProvider",)
    threads: int = 1

    @property
    def topics(self) -> dict[str, str]:
        return {self.image_topic: self.image_type}


@dataclass(frozen=True)
class Band:
    """Scores from ``bottom`` up to the source's threshold go to the verifier."""

    bottom: float
    clear_below: float
    hazard_from: float
    pending: Pending = Pending.STOP

    def opinion(self, verifier_score: float) -> Opinion:
        if verifier_score >= self.hazard_from:
            return Opinion.HAZARD
        return Opinion.CLEAR if verifier_score < self.clear_below else Opinion.UNSURE


@dataclass(frozen=True)
class Platt:
    """``sigmoid(a * logit(score) + b)``; a = 1 and b = 0 change nothing."""

    a: float
    b: float
    empty: float = 0.0

    def probability(self, score: float) -> float:
        if score == 0:
            return self.empty
        clipped = min(max(score, LOGIT_CLIP), 1 - LOGIT_CLIP)
        logit = self.a * math.log(clipped / (1 - clipped)) + self.b
        return 0.5 + 0.5 * math.tanh(logit / 2)  # The sigmoid, in a form that cannot overflow.


@dataclass(frozen=True)
class Isotonic:
    """Straight lines between rising points, level beyond the first and the last."""

    scores: tuple[float, ...]
    probabilities: tuple[float, ...]
    empty: float = 0.0

    def probability(self, score: float) -> float:
        if score == 0:
            return self.empty
        x, y = self.scores, self.probabilities
        above = bisect_right(x, score)
        if above in (0, len(x)):
            return y[0] if above == 0 else y[-1]
        share = (score - x[above - 1]) / (x[above] - x[above - 1])
        return y[above - 1] + share * (y[above] - y[above - 1])


Calibrator = Platt | Isotonic
"""Maps a score to a probability for planners and tuning, never for the decision. A score of exactly
0 is "no detection", no point on the detector's scale: fits leave it out, and it gets ``empty``.
"""


@dataclass(frozen=True)
class Source:
    reading: Reading
    threshold: float
    timeout_s: float = 0.3
    detector_id: str | None = None
    calibration: Calibrator | None = None
    band: Band | None = None
    verifier: Model | Reading | None = None
    tracking: Tracking | None = None
    view_deg: float | tuple[float, float] | None = None
    """The view's width, or its right and left edge, anticlockwise from where the sensor looks."""
    camera_info_topic: str | None = None
    rectified: bool | None = None
    """Its boxes are in the rectified image."""
    mount: Mount | None = None

    @property
    def lowest_alarm(self) -> float:
        """The least score that the robot acts on: the band's bottom, or else the threshold."""
        return self.band.bottom if self.band else self.threshold

    @property
    def follows_robot(self) -> bool:
        return self.reading.zone.stopping_path

    @property
    def has_state(self) -> bool:
        """Whether a frame's score depends on more than that frame's message."""
        return self.follows_robot or self.tracking is not None


@dataclass(frozen=True)
class Trigger:
    """Stop when ``frames`` of a source's last ``of`` good frames reach its threshold."""

    frames: int = 1
    of: int = 1

    @property
    def clear_frames(self) -> int:
        """The negatives that rule the trigger out, whatever the rest of the window holds."""
        return self.of - self.frames + 1


@dataclass(frozen=True)
class Policy:
    sources: Mapping[str, Source]
    latency_budget_ms: float = 100.0
    trigger: Trigger = Trigger()
    hold_s: float = 0.5
    provenance: Mapping[str, Any] = field(default_factory=dict)
    robot: Robot | None = None

    @property
    def follows_robot(self) -> bool:
        """Whether any source's zone is the stopping path."""
        return any(source.follows_robot for source in self.sources.values())

    @property
    def longest_evidence_s(self) -> float:
        return max(s.tracking.evidence_s if s.tracking else 0.0 for s in self.sources.values())

    @property
    def latency_budget_ns(self) -> int:
        return round(self.latency_budget_ms * NS_PER_MS)

    @property
    def hold_ns(self) -> int:
        return to_ns(self.hold_s)

    def reaction_problem(self) -> str | None:
        """Why no robot could react in ``reaction_s``, whatever its brakes.

        A source's timeout allows for about three frames, so a third of it stands for one.
        """
        for name, source in self.sources.items():
            parts_s = {
                "latency_budget_ms": self.latency_budget_ms / 1000,
                "a frame's period (a third of timeout_s)": source.timeout_s / 3,
                "evidence_s": source.tracking.evidence_s if source.tracking else 0.0,
            }
            least_s = round(sum(parts_s.values()), 6)
            if self.robot and source.follows_robot and self.robot.reaction_s < least_s:
                spent = " + ".join(f"{s:.3g} s for {part}" for part, s in parts_s.items() if s)
                return (
                    f"robot.reaction_s is {self.robot.reaction_s:g}, but source {name} may take "
                    f"{least_s:.3g} s to decide: {spent}; raise reaction_s to that plus the "
                    "brakes' own delay, or lower those"
                )
        return None

    def with_source(self, name: str, **changes: Any) -> Policy:
        """A copy in which one source has other values."""
        return replace(self, sources={**self.sources, name: replace(self.sources[name], **changes)})
