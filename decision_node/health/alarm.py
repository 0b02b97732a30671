"""An alarm on a rate of episodes that stays valid however often it is read.

The evidence is an e-process: the Poisson likelihood ratio of "the rate rose above its budget at
some moment" against "it never did", averaged over that moment and over the size of the rise.
While episodes begin no faster than the budget, Ville's inequality bounds the chance that the
evidence ever reaches 1 / p by p. Averaging over the moment is what keeps the alarm awake: a single
ratio from the start would bank a quiet month as credit against a bad day.
"""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass

from decision_node.core.units import NS_PER_HOUR, NS_PER_S

EPISODE_GAP_NS = 5 * NS_PER_S
"""Stops less far apart are one episode. Counted singly, a burst would raise false alarms."""
LONGEST_EPISODE_NS = 30 * NS_PER_S
"""Without an end to it, a ghost every few seconds would be one episode all day."""
FALSE_ALARM_CHANCE = 0.05
ALARM_EVIDENCE = 1 / FALSE_ALARM_CHANCE

_RISES = (2.0, 6.0)
_MEDIAN_ONSET_H = 100.0
# Discarding evidence is always valid, and lets the alarm end soon after its cause does.
_MOST_EVIDENCE = 100 * ALARM_EVIDENCE


@dataclass(frozen=True)
class AlarmState:
    """What an alarm has seen. Without a budget there is no evidence and no alarm."""

    episodes: int = 0
    last_hour: int = 0
    budget_per_hour: float | None = None
    evidence: float = 0.0

    @property
    def alarm(self) -> bool:
        return self.evidence >= ALARM_EVIDENCE


class RateAlarm:
    """Joins stops or marks into episodes and weighs them against a budget; None or 0 is none.

    Times come from one clock that never runs backwards.
    """

    def __init__(self, budget_per_hour: float | None, start_ns: int) -> None:
        self._budget_per_hour = budget_per_hour or None
        self._start_ns = self._weighed_ns = self._begun_ns = start_ns
        self._evidence = dict.fromkeys(_RISES, 0.0)
        self._active = False
        self._ended_ns: int | None = None
        self._episodes = 0
        self._recent_ns: deque[int] = deque()

    def observe(self, now_ns: int, active: bool) -> None:
        """Say whether a stop is in force. Only changes matter."""
        if active == self._active:
            return
        self._active = active
        if not active:
            self._ended_ns = now_ns
        elif (
            self._ended_ns is None
            or now_ns - self._ended_ns >= EPISODE_GAP_NS
            or now_ns - self._begun_ns >= LONGEST_EPISODE_NS
        ):
            self._begin_episode(now_ns)

    def mark(self, now_ns: int) -> None:
        """Count something with no length, such as the press of a button."""
        self.observe(now_ns, True)
        self.observe(now_ns, False)

    def rate(self, now_ns: int) -> AlarmState:
        self._pass_time(now_ns)
        evidence = sum(self._evidence.values()) / len(_RISES)
        return AlarmState(self._episodes, len(self._recent_ns), self._budget_per_hour, evidence)

    def _begin_episode(self, now_ns: int) -> None:
        self._pass_time(now_ns)
        self._episodes, self._begun_ns = self._episodes + 1, now_ns
        self._recent_ns.append(now_ns)
        for rise, evidence in self._evidence.items():
            self._evidence[rise] = min(evidence * rise, _MOST_EVIDENCE)

    def _pass_time(self, now_ns: int) -> None:
        while self._recent_ns and now_ns - self._recent_ns[0] >= NS_PER_HOUR:
            self._recent_ns.popleft()
        if self._budget_per_hour is None or now_ns <= self._weighed_ns:
            return
        quiet_h = (now_ns - self._weighed_ns) / NS_PER_HOUR
        self._weighed_ns = now_ns
        # The onset's prior density. It falls, so its latest value errs towards less evidence.
        age_h = (now_ns - self._start_ns) / NS_PER_HOUR
        onset_per_hour = _MEDIAN_ONSET_H / (_MEDIAN_ONSET_H + age_h) ** 2
        for rise, evidence in self._evidence.items():
            excess_per_hour = (rise - 1) * self._budget_per_hour
            faded = -math.expm1(-excess_per_hour * quiet_h)
            self._evidence[rise] += faded * (onset_per_hour / excess_per_hour - evidence)
