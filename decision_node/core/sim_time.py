"""Simulated time, when ``/clock`` ticks more slowly than the sensors' stamps advance."""

from __future__ import annotations

from decision_node.core.machine import FUTURE_TOLERANCE_NS, STANDSTILL_NS


def reach_ns(step_ns: int) -> int:
    """How far a true stamp can be ahead of a clock of this step, whose next tick may be late."""
    return 2 * step_ns + FUTURE_TOLERANCE_NS


class SimTime:
    """The later of the last tick and any stamp within its reach, which proves that time came."""

    def __init__(self) -> None:
        self._tick_ns = self._step_ns = self._now_ns = 0

    @property
    def is_coarse(self) -> bool:
        return self._step_ns > FUTURE_TOLERANCE_NS // 2

    def tick(self, clock_ns: int) -> int:
        """Take the clock's present value, and return the time."""
        step_ns, self._tick_ns = clock_ns - self._tick_ns, clock_ns
        if 0 < step_ns <= STANDSTILL_NS:
            self._step_ns = step_ns
        self._now_ns = clock_ns if step_ns < 0 else max(self._now_ns, clock_ns)
        return self._now_ns

    def witness(self, stamp_ns: int) -> None:
        if self._now_ns + FUTURE_TOLERANCE_NS < stamp_ns <= self._tick_ns + reach_ns(self._step_ns):
            self._now_ns = stamp_ns
