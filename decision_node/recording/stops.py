"""From a run of decisions to its stops, alike for a rollout's journal and for a replay."""

from __future__ import annotations

from dataclasses import replace

from decision_node.core.decision import Decision
from decision_node.recording.model import Stop


class StopLog:
    """Takes decisions in order. A stop or a release that lasts no time is none."""

    def __init__(self) -> None:
        self._stops: list[Stop] = []
        self._open: Stop | None = None

    def note(self, time_ns: int, decision: Decision, policy_id: str | None) -> None:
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
        if last := self._open:
            return (*self._stops, replace(last, end_ns=max(end_ns, last.start_ns)))
        return tuple(self._stops)

    def _end(self, time_ns: int) -> None:
        if self._open and time_ns > self._open.start_ns:
            self._stops.append(replace(self._open, end_ns=time_ns))
        self._open = None
