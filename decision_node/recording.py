"""What every offline command works on, whether it came from a bag, a rollout or a table.

Times are integer nanoseconds from the recording's start, unless a name says otherwise.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from decision_node.core.decision import SIGHTINGS, Cause, Decision
from decision_node.core.inputs import Action
from decision_node.core.policy import Policy, Reading
from decision_node.core.units import NS_PER_S
from decision_node.messages.reader import without_zone
from decision_node.scene.arrays import Detections

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Flags = NDArray[np.bool_]

LONGEST_SILENCE_NS = 60 * NS_PER_S
NO_FAULT = -1


class Label(IntEnum):
    UNLABELLED = -1
    CLEAR = 0
    HAZARD = 1


MAX_SOURCE_NAME = 64
_SPAN = [("start_ns", np.int64), ("end_ns", np.int64)]
DISPUTE = np.dtype([*_SPAN, ("outvoted", bool), ("unbiased", bool), ("staged", bool)])
HAZARD_SOURCE = np.dtype([*_SPAN, ("name", f"U{MAX_SOURCE_NAME}")])


@dataclass(frozen=True)
class Labels:
    """Labelled stretches ``[start, end)``, sorted and disjoint. All other time is unlabelled."""

    start_ns: Ints
    end_ns: Ints
    hazard: Flags
    weight: Floats
    """One over the chance that the stretch came to be labelled."""
    unbiased: Flags
    """Chosen without regard to scores or stops: fully labelled, staged, or drawn at random."""
    staged: Flags
    disputes: NDArray[np.void] = field(default_factory=lambda: np.empty(0, DISPUTE))
    """Time that somebody called a hazard and the majority did not; sorted and disjoint. It is
    clear where they were ``outvoted``, else unlabelled. Only events read it."""
    hazard_sources: NDArray[np.void] = field(default_factory=lambda: np.empty(0, HAZARD_SOURCE))
    """Which source should see the hazard of a stretch, where labels say so. These may overlap."""

    def __post_init__(self) -> None:
        # The cache keeps an array's bytes, and not the names of its fields.
        object.__setattr__(self, "disputes", self.disputes.view(DISPUTE))
        object.__setattr__(self, "hazard_sources", self.hazard_sources.view(HAZARD_SOURCE))

    @classmethod
    def complete(cls, start_ns: Ints, end_ns: Ints, hazard: Flags) -> Labels:
        """Stretches of a recording that was labelled throughout."""
        yes = np.ones(len(hazard), bool)
        return cls(start_ns, end_ns, hazard, np.ones(len(hazard)), yes, ~yes)

    @classmethod
    def none(cls) -> Labels:
        return cls.complete(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0, bool))

    def at(self, time_ns: Ints) -> tuple[NDArray[np.int8], Floats]:
        """The ``Label`` and the weight of each moment."""
        if not len(self.hazard):
            return np.full(len(time_ns), Label.UNLABELLED, np.int8), np.ones(len(time_ns))
        index = np.searchsorted(self.start_ns, time_ns, side="right") - 1
        inside = (index >= 0) & (time_ns < self.end_ns[index])
        label = np.where(inside, self.hazard[index], Label.UNLABELLED).astype(np.int8)
        return label, np.where(inside, self.weight[index], 1.0)


@dataclass(frozen=True)
class Rechecks:
    """A source's scores under the commands between its frames, where they said more than those."""

    after: Ints
    """How many of the source's frames came before each."""
    time_ns: Ints
    score: Floats
    """NaN with a ``fault``, which is a ``Cause``; else that is ``NO_FAULT``."""
    fault: NDArray[np.int8]


@dataclass(frozen=True)
class Frames:
    """One source's frames in order of arrival. A table with no times has None for both times."""

    score: Floats
    """NaN for an invalid frame. With a stopping path it is that of the full command's path, joined
    by maximum with those of the commands until the next frame."""
    label: NDArray[np.int8]
    """The ``Label`` at each frame's stamp."""
    arrival_ns: Ints | None = None
    stamp_ns: Ints | None = None
    weight: Floats | None = None
    """None when every frame weighs the same."""
    interrupted: Flags | None = None
    """Something that the frames do not show (an overload, a swap) emptied the window first."""
    verifier_score: Floats | None = None
    """NaN where the verifier gave none."""
    verdict_delay_ns: Ints | None = None
    """From each frame's arrival to its verdict; None when it is not known."""
    detector_ns: Ints | None = None
    """How long a table says its detector took. A row arrives at its stamp, so the verdict's delay
    includes this."""
    counted: Flags | None = None
    """The frames that are a liveness topic's count of no detection."""
    shared: Flags | None = None
    """The frames whose score is the highest recent one, because several senders took turns."""
    message: Ints | None = None
    """Each frame's message among its reading's ``Detections``; -1 where there is none."""
    second: Frames | None = None
    """The frames of the second detector, which gave the verdicts."""
    stop_score: Floats | None = None
    """What stops the robot, where ``score`` may only slow it."""
    rechecks: Rechecks | None = None
    fault: NDArray[np.int8] | None = None
    """The ``Cause`` for which the scene gave no score, or ``NO_FAULT``."""
    remembered: Floats | None = None
    """The highest score that counted and that the frame did not show, so no verifier can see."""

    def for_stops(self) -> Frames:
        """As the robot's state machine had them."""
        if self.stop_score is None:
            return self
        return replace(self, score=self.stop_score, stop_score=None)

    def for_counts(self) -> Frames:
        """As tuning counts them. ``score`` holds the rechecks already, but not their faults."""
        if self.rechecks is None:
            return self
        failed = self.rechecks.fault != NO_FAULT
        return replace(self, rechecks=Rechecks(*(c[failed] for c in vars(self.rechecks).values())))


@dataclass(frozen=True)
class Stop:
    """One braking, with the reason, source and policy id at its start."""

    start_ns: int
    end_ns: int
    reason: Cause
    source: str | None = None
    policy_id: str | None = None
    unsure: bool = False
    """A second opinion during it was unsure, late or failed."""
    sightings: tuple[tuple[int, int], ...] = ()
    """From when to when a sighting was among its causes. With none, it is a stop for a fault."""
    ongoing: bool = False
    """The recording ended during it. A sighting that went on too ends just after the stop."""

    @property
    def sighted(self) -> bool:
        return self.reason in SIGHTINGS or bool(self.sightings)

    def moved(self, by_ns: int) -> Stop:
        sightings = tuple((start_ns + by_ns, end_ns + by_ns) for start_ns, end_ns in self.sightings)
        start_ns, end_ns = self.start_ns + by_ns, self.end_ns + by_ns
        return replace(self, start_ns=start_ns, end_ns=end_ns, sightings=sightings)


@dataclass(frozen=True)
class Odometry:
    """Every message's pose on the floor, and its velocity along the robot's own axes."""

    time_ns: Ints
    """When it was logged."""
    stamp_ns: Ints
    x_m: Floats
    y_m: Floats
    yaw_rad: Floats
    ahead_m_s: Floats
    sideways_m_s: Floats
    turn_rad_s: Floats


@dataclass(frozen=True)
class Commands:
    """The planner's commands in order. In a rollout's, a twist of NaN marks where a stop began."""

    time_ns: Ints
    x_mps: Floats
    y_mps: Floats
    yaw_rps: Floats
    passed: Floats
    """The share that the node passed on; NaN where no journal says."""


@dataclass(frozen=True)
class Rollout:
    """What the node wrote down beside the frames."""

    id: str
    robot_id: str
    policies: tuple[tuple[int, Policy], ...]
    """Each policy with the time it came into force; the first is at 0."""
    stops: tuple[Stop, ...]
    """The decisions' stops, before the latch and the bypass."""
    marks: tuple[tuple[int, Action], ...] = ()
    """The operator's marks, and the moments that the node drew at random for clips."""
    lost_entries: int = 0
    shadow: bool = False
    clip_s: float = 0.0
    """Images exist only this long either side of stops and marks; 0 when all were kept."""
    continues: bool = False
    """The node was already running when this rollout began, as after a rotation."""
    scene: str = ""
    """The scene's snapshot at the start as JSON, if there is one."""


@dataclass(frozen=True)
class Clock:
    """Matching moments of a recorder's wall clock and of the simulation that it recorded."""

    log_ns: Ints
    sim_ns: Ints

    def to_sim(self, log_ns: Ints) -> Ints:
        return _convert(log_ns, self.log_ns, self.sim_ns)

    def to_log(self, sim_ns: Ints) -> Ints:
        return _convert(sim_ns, self.sim_ns, self.log_ns)


def _convert(time_ns: Ints, from_ns: Ints, to_ns: Ints) -> Ints:
    # From the first moment, because a double cannot hold a date to the nanosecond.
    elapsed_ns = np.interp(time_ns - from_ns[0], from_ns - from_ns[0], to_ns - to_ns[0])
    converted_ns: Ints = to_ns[0] + np.rint(elapsed_ns).astype(np.int64)
    return converted_ns


@dataclass(frozen=True)
class Recording:
    """A bag, a rollout, or one group of a table's rows."""

    name: str
    path: Path
    digest: str
    """Names the content: equal for copies, different after any change."""
    frames: Mapping[str, Frames]
    labels: Labels = field(default_factory=Labels.none)
    duration_ns: int | None = None
    """None for a table with no times."""
    start_ns: int = 0
    """The ROS time from which the other times count."""
    wall_start_ns: int | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    detector_ids: Mapping[str, str] = field(default_factory=dict)
    odometry: Odometry | None = None
    rollout: Rollout | None = None
    topics: Mapping[str, str] = field(default_factory=dict)
    """The recorded name of each policy topic that has another name in the recording."""
    clock: Clock | None = None
    """Set when the recorder logged wall time and the other times here are the simulation's."""
    detections: Mapping[Reading, Detections] = field(default_factory=dict)
    """By ``without_zone`` of each reading, those of a rollout's own policies included."""
    commands: Commands | None = None
    optical: tuple[str, ...] = ()
    """The topics whose positions have z ahead and y down."""
    curated: bool = False
    """It has labels of a set whose frames somebody chose, which are no fair sample."""

    def detections_of(self, reading: Reading) -> Detections | None:
        return self.detections.get(without_zone(reading))

    def recorded_spans_ns(self) -> list[tuple[int, int]]:
        """All of it but long stretches with no frame, such as a clock step leaves."""
        arrivals = (frames.arrival_ns for frames in self.frames.values())
        ends_ns = [0, self.duration_ns or 0]
        time_ns = np.sort(np.concatenate([ends_ns, *(ns for ns in arrivals if ns is not None)]))
        apart = np.flatnonzero(np.diff(time_ns) > LONGEST_SILENCE_NS)
        # The last frame before a silence speaks for a moment after it.
        until_ns = np.append(time_ns[apart] + NS_PER_S, time_ns[-1])
        spans = zip(time_ns[np.append(0, apart + 1)], until_ns, strict=True)
        return [(int(start_ns), int(end_ns)) for start_ns, end_ns in spans if start_ns < end_ns]

    def log_time_ns(self, time_ns: int) -> int:
        """The log time of a moment, for reading a window of the recording's messages."""
        ros_ns = self.start_ns + int(time_ns)
        return int(self.clock.to_log(np.array([ros_ns]))[0]) if self.clock else ros_ns


@dataclass(frozen=True)
class Dataset:
    """A command's DATA, read with one policy's sources."""

    recordings: tuple[Recording, ...]
    policy: Policy
    """The given policy, else the rollouts' own, else a default one for a table's columns."""
    notes: tuple[str, ...] = ()
    """What the user must be told: lost messages, skipped files, unused labels."""
    options: DataOptions | None = field(default=None, compare=False)
    """How its bags were read, for reading them again; None for tables and arrays."""


@dataclass(frozen=True)
class DataOptions:
    """How to read DATA. The command line's shared options, by the same names."""

    policy: Path | None = None
    label_topic: str | None = None
    labels: tuple[Path, ...] = ()
    score_column: tuple[str, ...] = ()
    label_column: str | None = None
    group_column: str | None = None
    time_column: str | None = None
    verifier_column: str | None = None
    score_ms: str | None = None
    verifier_ms: str | None = None
    tag_columns: tuple[str, ...] = ()
    hold_s: float | None = None
    msg_path: tuple[Path, ...] = ()
    min_kappa: float | None = None
    merge_labels: bool = True
    """False leaves out label files and marks, for ``review``, which merges them as it goes."""
    keep_detections: bool = True
    """False drops them once frames have their scores; they take 30 times the memory of those."""
    mix_detectors: bool = False
    skip_bad: bool = False
    jobs: int | None = None
    scheduler: str | None = None
    cache: bool = True


class StopLog:
    """Takes decisions in order. A stop, a release or a sighting that lasts no time is none."""

    def __init__(self) -> None:
        self._stops: list[Stop] = []
        self._open: Stop | None = None
        self._seen = False
        self._sighting_edges_ns: list[int] = []
        """Starts and ends in turn."""

    def note(self, time_ns: int, decision: Decision, policy_id: str | None) -> None:
        if self._seen == SIGHTINGS.isdisjoint(decision.causes):
            self._toggle_sighting(time_ns)
        reason = decision.reason
        if reason is None:
            self._end(time_ns)
            return
        if self._open is None and self._stops and self._stops[-1].end_ns == time_ns:
            self._open = self._stops.pop()
        elif self._open is None or self._open.start_ns == time_ns:
            self._open = Stop(time_ns, time_ns, reason, decision.source, policy_id)
        if decision.unsure and not self._open.unsure:
            self._open = replace(self._open, unsure=True)

    def close(self, end_ns: int) -> tuple[Stop, ...]:
        """The stops. One that begins with the recording's last moment is kept."""
        stops, edges_ns = list(self._stops), list(self._sighting_edges_ns)
        if last := self._open:
            end_ns = max(end_ns, last.start_ns, *edges_ns[-1:])
            edges_ns += [end_ns + 1] if self._seen else []
            stops.append(replace(last, end_ns=end_ns, ongoing=True))
        starts_ns = [stop.start_ns for stop in stops]
        sightings: list[list[tuple[int, int]]] = [[] for _ in stops]
        for span in zip(edges_ns[::2], edges_ns[1::2], strict=True):
            sightings[bisect_right(starts_ns, span[0]) - 1].append(span)
        return tuple(
            replace(stop, sightings=tuple(own)) for stop, own in zip(stops, sightings, strict=True)
        )

    def _toggle_sighting(self, time_ns: int) -> None:
        self._seen, edges_ns = not self._seen, self._sighting_edges_ns
        if edges_ns and edges_ns[-1] >= time_ns:
            edges_ns.pop()
        else:
            edges_ns.append(time_ns)

    def _end(self, time_ns: int) -> None:
        if self._open and time_ns > self._open.start_ns:
            self._stops.append(replace(self._open, end_ns=time_ns))
        self._open = None
