"""Time lost to slowing. A ghost that only slows the robot makes no false stop, and shows here."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import astuple, dataclass

import numpy as np

from decision_node.core.policy import Policy
from decision_node.core.units import to_ns
from decision_node.recording import Recording
from decision_node.scene.motion import COMMAND_TIMEOUT_S
from decision_node.stats.spans import Spans, Weights


@dataclass(frozen=True)
class SlowedTime:
    """The integral of one minus the share of the command that passed, while not stopped.

    It is NaN when it is unknown: only a journal says what passed, and only under its own policy.
    """

    slowed_s: float = math.nan
    needless_slowed_s: float = math.nan
    """The part that lies where a stop would be needless."""
    unlabelled_slowed_s: float = math.nan
    """What would be needless too, if unlabelled time were clear."""

    @classmethod
    def total(cls, parts: Iterable[SlowedTime]) -> SlowedTime:
        return cls(*(round(math.fsum(each), 6) for each in zip(*map(astuple, parts), strict=True)))

    @property
    def known(self) -> bool:
        return not math.isnan(self.slowed_s)


def can_slow(policies: Iterable[Policy]) -> bool:
    return any(each.follows_robot and each.robot and each.robot.slow for each in policies)


def lost_share(recording: Recording, policy: Policy | None) -> Weights | None:
    """The share of its commanded speed that the robot lost at each moment; None if unknown.

    Under this policy, or with None under those that a rollout was recorded with.
    """
    rollout, commands = recording.rollout, recording.commands
    policies = [policy] if policy else [own for _, own in rollout.policies] if rollout else []
    if not can_slow(policies):
        return Weights.over(Spans.of([]))
    if policy or not rollout or rollout.shadow:
        return None
    if commands is None:
        return Weights.over(Spans.of([]))
    start_ns = commands.time_ns
    end_ns = np.append(start_ns[1:], max(recording.duration_ns or 0, start_ns[-1]))
    end_ns = np.minimum(end_ns, start_ns + to_ns(COMMAND_TIMEOUT_S))
    slowed = (commands.passed > 0) & (commands.passed < 1) & (start_ns < end_ns)
    return Weights(Spans(start_ns, end_ns).take(slowed), 1 - commands.passed[slowed])
