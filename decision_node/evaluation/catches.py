"""The certified event recall of a candidate, on all of its data or on a stratum."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from decision_node.recording import Flags, Floats, Ints
from decision_node.stats.certificate import (
    allowed_misses,
    averages_lower_bound,
    missed_shares,
    recall_lower_bound,
)
from decision_node.tuning.requirements import Requirements
from decision_node.tuning.study import Study
from decision_node.tuning.tune import Tuning

_FLOORS = 100
"""A betting bound with no one floor to test pays for every hundredth."""


@dataclass(frozen=True)
class Catches:
    """The events, recordings or rows that a certificate rests on, and what a policy did."""

    recording: Ints
    missed: Flags | Floats
    """With ``averaged``, the share of each recording's events."""
    risk: float
    tuned_here: bool
    """The policy was chosen on these very units, so their plain count would flatter it."""
    growing: bool = False
    averaged: bool = False

    @classmethod
    def of(
        cls, study: Study, caught: Flags, asked: Requirements, tuning: Tuning | None = None
    ) -> Catches | None:
        """``caught`` is over the study's events; ``tuning`` is what was tuned on them, if any."""
        if asked.confidence_level is None:
            return None
        # One fixed policy on new data has no search to pay for.
        options = tuning.certificate.options if tuning and tuning.certificate else 1
        used = study.certifying(tuning.spent if tuning else ())
        recording = study.events.recording[used]
        missed: Flags | Floats = ~caught[used]
        if asked.by_recording:
            shares = missed_shares(~caught[used], recording)
            recording, missed = np.unique(recording), shares if asked.averaged else shares > 0
        risk = (1 - asked.confidence_level) / options
        return cls(recording, missed, risk, bool(tuning), asked.growing, asked.averaged)

    def bound(self, recordings: Flags, floor: float, shared_by: int = 1) -> float:
        """A lower bound on recall in some recordings, to hold against a floor fixed beforehand.

        A tuned policy is credited with no more than the floor needs. Bounds that are to be
        averaged share the risk, and then must hold whatever the policy was tuned to.
        """
        missed, risk = self.missed[recordings[self.recording]], self.risk / shared_by
        units, misses = len(missed), int(missed.sum())

        def at(risk: float) -> float:
            if self.averaged:
                return averages_lower_bound(missed.astype(float), risk, self.growing)
            return recall_lower_bound(units, misses, risk, self.growing)

        if not self.tuned_here:
            return at(risk)
        if self.growing or self.averaged:
            if shared_by > 1:
                return math.floor(at(risk / _FLOORS) * _FLOORS) / _FLOORS
            return min(at(risk), floor)
        if shared_by > 1:
            return at(risk / (units + 1))
        return recall_lower_bound(units, max(misses, allowed_misses(units, floor, risk) or 0), risk)
