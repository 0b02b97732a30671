"""Where the robot is and how it moves, from odometry that may lie and from the commands it got.

Times are the scene's own, in seconds, and never run backwards.
"""

from __future__ import annotations

import cmath
from collections import deque
from typing import Any

from decision_node.core.inputs import Odometry, Twist
from decision_node.core.policy import Robot
from decision_node.scene.path import Footprint, Pose

ODOMETRY_TIMEOUT_S = 0.3
COMMAND_TIMEOUT_S = 0.5
STANDSTILL_MPS = 0.05
NOISE_MPS = 0.02
FASTEST = 100.0
"""In m/s or rad/s. A velocity beyond it, or not finite, is a mistake."""
FARTHEST_M = 1e8
STILL = Twist()

_HISTORY = 256
_JUMP_M = _JUMP_RAD = 0.1
"""What a step in pose may exceed the speed's share by."""
_SPEED_ERROR = 1.5
_TURNING_RPS = 0.05


class Motion:
    """Poses are in the odometry's frame with its jumps taken out, so tracks move with a jump."""

    def __init__(self, robot: Robot, footprint: Footprint) -> None:
        self._footprint, self._robot = footprint, robot
        self.acceleration_mps2 = robot.acceleration_mps2 or robot.braking_mps2
        self.frame_id: str | None = None
        self.odometry_frame = Pose()
        self.measured = STILL
        self.expected = STILL
        """What the commands that were passed on would give by now."""
        self.wanted = STILL
        self.slip = Pose()
        """The motion that may have happened while the odometry stood still or was away."""
        self.passed = STILL
        self._history: deque[tuple[float, Pose]] = deque(maxlen=_HISTORY)
        self._now_s = self._commanded_s = self._changed_s = 0.0
        self._slipping_s = 0.0
        self._reported: tuple[float, ...] = ()
        self._stamp_ns = 0
        self._refusal: str | None = None
        """Why the last message was not used."""

    def advance(self, now_s: float) -> None:
        ceased_s = self._commanded_s + COMMAND_TIMEOUT_S
        if self._now_s <= ceased_s < now_s:
            self._follow_commands(ceased_s)
            self.wanted = self.passed = STILL
        self._follow_commands(now_s)

    def want(self, twist: Twist) -> None:
        self.wanted, self._commanded_s = twist, self._now_s

    def pass_on(self, twist: Twist) -> None:
        self.passed = twist

    def hear(self, odometry: Odometry, age_s: float) -> bool:
        """True if its pose has jumped."""
        self._refusal = _refusal(odometry, age_s)
        if self._refusal or (odometry.stamp_ns <= self._stamp_ns and not self._is_old()):
            return False
        time_s, reported = self._now_s - max(age_s, 0.0), odometry[2:5]
        raw = Pose(complex(odometry.x_m, odometry.y_m), cmath.rect(1.0, odometry.yaw_rad))
        frame, jumped = self.odometry_frame, False
        pose = Pose(frame.outward(raw.place), frame.heading * raw.heading)
        speed_mps = self._footprint.speed_mps(odometry.twist)
        slipped_s, self._slipping_s = self._slipping_s, 0.0
        if self._history:
            last_s, last = self._history[-1]
            time_s = max(time_s, last_s)
            if jumped := self._is_jump(last, pose, odometry.twist, time_s - last_s):
                pose = self._take_out_jump(raw, time_s)
            elif reported == self._reported or speed_mps < NOISE_MPS:
                self.slip = _moved(self.slip, self.expected, time_s - last_s)
                if abs(self.expected.yaw_rps) >= _TURNING_RPS:
                    self._slipping_s = slipped_s + time_s - last_s
        if reported != self._reported or speed_mps < STANDSTILL_MPS:
            self._changed_s = time_s
        self._history.append((time_s, pose))
        self.frame_id, self.measured = odometry.frame_id, odometry.twist
        self._reported, self._stamp_ns = reported, odometry.stamp_ns
        return jumped

    def problem(self) -> str | None:
        """Why the odometry cannot be used now."""
        if not self._is_old():
            if self._history[-1][0] - self._changed_s > ODOMETRY_TIMEOUT_S:
                return "the odometry is frozen: it gives a speed, and its pose does not change"
            return None
        silence = "the odometry has ceased" if self._history else "no odometry has arrived"
        return self._refusal or silence

    @property
    def is_in_doubt(self) -> bool:
        """The odometry stands though a turn is commanded: it is dead, or the robot is held.

        An untold turn bends the course that everyone seems to take. Going straight does not.
        """
        return self._slipping_s > self._robot.reaction_s + ODOMETRY_TIMEOUT_S

    def pose_at(self, time_s: float) -> Pose:
        if not self._history:
            return Pose()
        later_s, later = self._history[-1]
        if time_s >= later_s:
            return _moved(later, self.measured, min(time_s - later_s, ODOMETRY_TIMEOUT_S))
        for earlier_s, earlier in reversed(self._history):
            if earlier_s <= time_s:
                share = (time_s - earlier_s) / (later_s - earlier_s)
                turn_rad = cmath.phase(later.heading / earlier.heading)
                place = earlier.place + share * (later.place - earlier.place)
                return Pose(place, earlier.heading * cmath.rect(1.0, share * turn_rad))
            later_s, later = earlier_s, earlier
        return later

    def snapshot(self) -> dict[str, Any]:
        return {
            "frame_id": self.frame_id,
            "odometry_frame": pose_values(self.odometry_frame),
            "slip": pose_values(self.slip),
            "twists": [list(t) for t in (self.measured, self.expected, self.wanted, self.passed)],
            "history": [[time_s, *pose_values(pose)] for time_s, pose in self._history],
            "times_s": [self._now_s, self._commanded_s, self._changed_s, self._slipping_s],
            "reported": list(self._reported),
            "stamp_ns": self._stamp_ns,
            "refusal": self._refusal,
        }

    def restore(self, snapshot: dict[str, Any]) -> None:
        self.frame_id, self._stamp_ns = snapshot["frame_id"], snapshot["stamp_ns"]
        self.odometry_frame = pose_of(snapshot["odometry_frame"])
        self.slip = pose_of(snapshot["slip"])
        twists = map(Twist._make, snapshot["twists"])
        self.measured, self.expected, self.wanted, self.passed = twists
        self._history.extend((time_s, pose_of(pose)) for time_s, *pose in snapshot["history"])
        self._now_s, self._commanded_s, self._changed_s, self._slipping_s = snapshot["times_s"]
        self._reported, self._refusal = tuple(snapshot["reported"]), snapshot["refusal"]

    def _is_old(self) -> bool:
        return not self._history or self._now_s - self._history[-1][0] > ODOMETRY_TIMEOUT_S

    def _is_jump(self, last: Pose, pose: Pose, twist: Twist, elapsed_s: float) -> bool:
        step_m, turn_rad = (
            abs(pose.place - last.place),
            abs(cmath.phase(pose.heading / last.heading)),
        )
        if step_m <= _JUMP_M and turn_rad <= _JUMP_RAD:
            return False
        twists, span_s = (twist, self.measured, self.expected), elapsed_s * _SPEED_ERROR
        most_m = max(abs(complex(x, y)) for x, y, _ in twists) * span_s + _JUMP_M
        most_rad = max(abs(yaw) for _, _, yaw in twists) * span_s + _JUMP_RAD
        return step_m > most_m or turn_rad > most_rad

    def _take_out_jump(self, raw: Pose, time_s: float) -> Pose:
        pose = self.pose_at(time_s)
        heading = _unit(pose.heading * raw.heading.conjugate())
        self.odometry_frame = Pose(pose.place - raw.place * heading, heading)
        # Odometry that dies and starts again from zero never tells how far the robot braked.
        untold_s = time_s - self._history[-1][0] - ODOMETRY_TIMEOUT_S
        if untold_s > 0:
            braking_s = self._footprint.speed_mps(self.measured) / self._robot.braking_mps2
            untold_s = min(untold_s, self._robot.reaction_s + braking_s / 2)
            self.slip = _moved(self.slip, self.measured, untold_s)
        return pose

    def _follow_commands(self, until_s: float) -> None:
        elapsed_s, self._now_s = until_s - self._now_s, until_s
        if elapsed_s <= 0 or self.expected == self.passed:
            return
        (x, y, yaw), (to_x, to_y, to_yaw) = self.expected, self.passed
        change, speed_of = Twist(to_x - x, to_y - y, to_yaw - yaw), self._footprint.speed_mps
        # A reversal begins with braking, however fast the new command is.
        arm_m = self._footprint.reach_m + self._footprint.radius_m
        slows = x * change[0] + y * change[1] + yaw * change[2] * arm_m * arm_m < 0
        most_mps = elapsed_s * (self._robot.braking_mps2 if slows else self.acceleration_mps2)
        if (change_mps := speed_of(change)) <= most_mps:
            self.expected = self.passed
        else:
            by_x, by_y, by_yaw = change.times(most_mps / change_mps)
            self.expected = Twist(x + by_x, y + by_y, yaw + by_yaw)


def is_possible(twist: Twist) -> bool:
    return abs(twist[0]) <= FASTEST and abs(twist[1]) <= FASTEST and abs(twist[2]) <= FASTEST


def _refusal(odometry: Odometry, age_s: float) -> str | None:
    if abs(age_s) > ODOMETRY_TIMEOUT_S:
        when = "old" if age_s > 0 else "in the future"
        return f"the odometry's stamps are {abs(age_s):.3g} s {when}"
    _, _, x_m, y_m, yaw_rad, twist = odometry
    if not (abs(x_m) + abs(y_m) + abs(yaw_rad) < FARTHEST_M and is_possible(twist)):
        return "the odometry gives a pose or a velocity that no robot has"
    return None


def pose_values(pose: Pose) -> list[float]:
    return [pose.place.real, pose.place.imag, pose.heading.real, pose.heading.imag]


def pose_of(values: list[float]) -> Pose:
    return Pose(complex(*values[:2]), complex(*values[2:]))


def _moved(pose: Pose, twist: Twist, for_s: float) -> Pose:
    if twist == STILL or not for_s:
        return pose
    return pose.after(complex(twist[0], twist[1]) * for_s, twist[2] * for_s)


def _unit(heading: complex) -> complex:
    return heading / abs(heading)
