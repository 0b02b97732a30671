"""The gate's rules: which velocity may reach the base. All times are on the steady clock."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import Enum
from typing import NamedTuple

from decision_node.core.units import NS_PER_S

DECISION_PERIOD_NS = NS_PER_S
"""The node repeats an unchanged decision this often."""


class Velocity(NamedTuple):
    """A twist, in m/s and rad/s."""

    x: float = 0.0
    y: float = 0.0
    z: float = 0.0
    roll: float = 0.0
    pitch: float = 0.0
    yaw: float = 0.0


ZERO = Velocity()


class State(Enum):
    OPEN = "commands pass"
    REVERSE = "stopped for a hazard; only slow reversing passes"
    STOPPED = "stopped"
    SILENT = "stopped: no heartbeat"
    LISTENING = "stopped: listening for a stop that another publisher repeats slowly"
    STALLED = "stopped: the gate did not run for a while, and is discarding what queued up"


@dataclass(frozen=True)
class Limits:
    timeout_ns: int
    shared_hold_ns: int
    """How long a stop lasts after it was last heard, when the topic has several publishers."""
    ramp_ns: int = 0
    reverse_mps: float = 0.0
    discovery_ns: int = 0
    """How much later than the first publisher the middleware may connect another."""


class Gate:
    """Each input returns the velocity to send now, or None when there is nothing to send.

    No command is ever stored, so none can be replayed. ``tick`` must be called several times per
    timeout: a longer gap between calls is how the gate learns that it was suspended.
    """

    def __init__(self, limits: Limits, now_ns: int) -> None:
        self.state = State.SILENT
        self._limits = limits
        self._ran_ns = now_ns
        self._entered_ns = now_ns
        self._stop = True
        self._stop_heard_ns: int | None = None
        self._publishers: int | None = None
        # Each of these holds until the time that it names.
        self._stalled_until_ns = now_ns
        self._alive_until_ns = now_ns
        self._held_until_ns = now_ns
        self._listening_until_ns = now_ns
        self._hazard_until_ns = now_ns
        self._reversing_until_ns = now_ns

    def heartbeat(self, now_ns: int, stop: bool, publishers: int) -> Velocity | None:
        """A message on the stop topic, and how many publishers that topic has.

        Messages do not say who sent them. So among several publishers a continue cannot take back
        a stop, which may be another's: that stop ends only by no longer being repeated.
        """
        trusted = self._wake(now_ns)
        # A button may have been down since before the gate started, and may be discovered after
        # the node. So the gate waits to meet every publisher, and gives each the time to speak.
        spoken_ns = now_ns + self._limits.shared_hold_ns
        if self._publishers is None:
            self._listening_until_ns = spoken_ns + self._limits.discovery_ns
        elif publishers > max(self._publishers, 1):
            self._listening_until_ns = max(self._listening_until_ns, spoken_ns)
        self._publishers = publishers
        self._stop = stop
        if not stop:  # The next stop is heard before the decision that explains it.
            self._hazard_until_ns = now_ns
        if stop or not trusted:  # A stall may have pushed a stop out of the queue.
            self._stop_heard_ns = now_ns
        if publishers != 1 and self._stop_heard_ns is not None:
            self._held_until_ns = self._stop_heard_ns + self._limits.shared_hold_ns
        elif not stop:
            self._stop_heard_ns = None
        if trusted:
            self._alive_until_ns = now_ns + self._limits.timeout_ns
        return self._brake(now_ns)

    def decision(
        self, now_ns: int, only_hazard: bool, stopping_path: bool = False
    ) -> Velocity | None:
        """A decision; ``only_hazard`` when that is the one cause of the stop that is heard.

        A ``stopping_path`` lets the robot back away by itself, so its stop may be for someone
        who is behind.
        """
        may_reverse = self._wake(now_ns) and self._stop and only_hazard and not stopping_path
        fresh_ns = DECISION_PERIOD_NS + self._limits.timeout_ns if may_reverse else 0
        self._hazard_until_ns = now_ns + fresh_ns
        return self._brake(now_ns)

    def command(self, now_ns: int, wanted: Velocity) -> Velocity:
        self._wake(now_ns)
        if not all(map(math.isfinite, wanted)):
            return ZERO
        if self.state is State.OPEN:
            open_ns = now_ns - self._entered_ns
            if open_ns >= self._limits.ramp_ns:
                return wanted
            # One factor for every axis keeps the robot on the curve that was planned.
            return Velocity(*(part * (open_ns / self._limits.ramp_ns) for part in wanted))
        if self.state is State.REVERSE and wanted.x < 0:
            self._reversing_until_ns = now_ns + self._limits.timeout_ns
            # Straight back only: a turn would swing the robot's corners towards the hazard.
            return Velocity(x=max(wanted.x, -self._limits.reverse_mps))
        return ZERO

    def tick(self, now_ns: int) -> Velocity | None:
        self._wake(now_ns)
        return self._brake(now_ns)

    def _wake(self, now_ns: int) -> bool:
        """Let time pass, and say whether a message that arrives now can be taken as new."""
        if now_ns - self._ran_ns >= self._limits.timeout_ns:
            self._stalled_until_ns = now_ns + self._limits.timeout_ns
        self._ran_ns = now_ns
        if self.state is not State.SILENT and now_ns >= self._alive_until_ns:
            # Whoever speaks next may be a respawned node, stopped for another cause.
            self._hazard_until_ns = now_ns
        self._settle(now_ns)
        return self.state is not State.STALLED

    def _brake(self, now_ns: int) -> Velocity | None:
        self._settle(now_ns)
        return None if self.state is State.OPEN or now_ns < self._reversing_until_ns else ZERO

    def _settle(self, now_ns: int) -> None:
        state = self._state_at(now_ns)
        if state is not self.state:
            self.state = state
            self._entered_ns = self._reversing_until_ns = now_ns

    def _state_at(self, now_ns: int) -> State:
        if now_ns < self._stalled_until_ns:
            return State.STALLED
        if now_ns >= self._alive_until_ns:
            return State.SILENT
        if now_ns < self._held_until_ns:
            return State.STOPPED
        if now_ns < self._listening_until_ns:
            return State.LISTENING
        if not self._stop:
            return State.OPEN
        may_reverse = self._limits.reverse_mps > 0 and now_ns < self._hazard_until_ns
        return State.REVERSE if may_reverse else State.STOPPED
