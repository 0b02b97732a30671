"""How the robot was moving at one moment. Who is in a stopping path depends on that."""

from __future__ import annotations

import math

import numpy as np

from decision_node.core.inputs import Twist
from decision_node.core.policy import Robot
from decision_node.core.units import to_ns
from decision_node.recording import Ints, Recording
from decision_node.scene.motion import COMMAND_TIMEOUT_S, STANDSTILL_MPS
from decision_node.scene.sight import direction_of
from decision_node.stats.coverage import TURNING_RAD_S


def travel_words(recording: Recording, robot: Robot, time_ns: int) -> str:
    """Such as "moving 0.8 m/s ahead; asked for 1.5 m/s ahead, which takes 1.7 m to stop"."""
    present, asked = present_twist(recording, time_ns), asked_twist(recording, time_ns)
    words = motion_words(present)
    if asked:
        words += f"; asked for {_motion(asked) or 'a standstill'}"
    twist = asked or present or Twist()
    if (speed_mps := math.hypot(twist.x_mps, twist.y_mps)) >= STANDSTILL_MPS:
        length_m = speed_mps * (robot.reaction_s + speed_mps / robot.braking_mps2 / 2)
        words += f", which takes {length_m:.1f} m to stop"
    return words


def motion_words(twist: Twist | None) -> str:
    if twist is None:
        return "no odometry"
    return f"moving {motion}" if (motion := _motion(twist)) else "standing"


def present_twist(recording: Recording, time_ns: int) -> Twist | None:
    if (found := recording.odometry) and (at := _latest(found.time_ns, time_ns)) is not None:
        return Twist(found.ahead_m_s[at], found.sideways_m_s[at], found.turn_rad_s[at])
    return None


def asked_twist(recording: Recording, time_ns: int) -> Twist | None:
    if not (found := recording.commands) or (at := _latest(found.time_ns, time_ns)) is None:
        return None
    while at >= 0 and math.isnan(found.x_mps[at]):  # These mark where a stop began.
        at -= 1
    if at < 0 or time_ns - found.time_ns[at] > to_ns(COMMAND_TIMEOUT_S):
        return None
    return Twist(found.x_mps[at], found.y_mps[at], found.yaw_rps[at])


def _latest(times_ns: Ints, time_ns: int) -> int | None:
    at = int(np.searchsorted(times_ns, time_ns, side="right")) - 1
    return at if at >= 0 and time_ns - times_ns[at] <= to_ns(COMMAND_TIMEOUT_S) else None


def _motion(twist: Twist) -> str:
    parts, velocity = [], complex(twist.x_mps, twist.y_mps)
    if abs(velocity) >= STANDSTILL_MPS:
        parts.append(f"{abs(velocity):.1f} m/s {direction_of(velocity)}")
    if abs(twist.yaw_rps) >= TURNING_RAD_S:
        side = "left" if twist.yaw_rps > 0 else "right"
        parts.append(f"{math.degrees(abs(twist.yaw_rps)):.0f}°/s to the {side}")
    return " and ".join(parts)
