"""Putting a bag's log times on the clock that its stamps use."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from decision_node.core.machine import FUTURE_TOLERANCE_NS, OTHER_TIME_BASE_NS, STANDSTILL_NS
from decision_node.core.sim_time import reach_ns
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.data.bag_topics import Subscriptions
from decision_node.data.bags.bag import Bag
from decision_node.data.streams import NO_STAMP, Stream
from decision_node.errors import InputError
from decision_node.recording import Clock, Ints

CLOCK_TOPIC, CLOCK_TYPE = "/clock", "rosgraph_msgs/msg/Clock"
CLOCK_PERIOD_NS = 10 * NS_PER_MS
"""Simulators tick every millisecond; between samples this close, a line is exact enough."""


@dataclass(frozen=True)
class Alignment:
    start_ns: int
    clock: Clock | None = None
    clock_step_ns: int = 0
    """Set where the log times are those of a ``/clock`` that the stamps run ahead of."""

    def arrivals(self, log_ns: Ints, stamp_ns: Ints) -> Ints:
        """When the node would have had these frames, by the rule of ``core.sim_time``."""
        arrival_ns = self.since_start(log_ns)
        if not self.clock_step_ns:
            return arrival_ns
        near = (stamp_ns > log_ns + FUTURE_TOLERANCE_NS) & (
            stamp_ns <= log_ns + reach_ns(self.clock_step_ns)
        )
        return np.maximum.accumulate(np.where(near, stamp_ns - self.start_ns, arrival_ns))

    def since_start(self, log_ns: Ints) -> Ints:
        return (self.clock.to_sim(log_ns) if self.clock else log_ns) - self.start_ns


def align(bag: Bag, streams: Iterable[tuple[str, Stream]]) -> Alignment:
    """The bag's own log times if the stamps share them; else simulation time, through /clock."""
    frames = [(topic, *stream.frames()[:2]) for topic, stream in streams]
    alignment = Alignment(bag.span_ns[0])
    if not (problem := _mismatch(alignment, frames)):
        ahead = any(
            (stamp_ns > log_ns + FUTURE_TOLERANCE_NS).any() for _, log_ns, stamp_ns in frames
        )
        if ahead and CLOCK_TOPIC in bag.topics and (clock := _read_clock(bag)):
            step_ns = int(np.median(np.diff(clock.sim_ns[1:-1])))
            return Alignment(alignment.start_ns, clock_step_ns=min(step_ns, STANDSTILL_NS))
        return alignment
    for topic, _, stamp_ns in frames:
        if len(stamp_ns) and not stamp_ns.any():
            raise InputError(f"{bag.path}: every stamp on {topic} is 0; have its node fill them in")
    if CLOCK_TOPIC not in bag.topics or not (clock := _read_clock(bag)):
        raise InputError(
            f"{bag.path}: {problem}, as with simulation time, and there is no /clock to align "
            "them; record /clock too, or record with --use-sim-time"
        )
    alignment = Alignment(int(clock.sim_ns[0]), clock)
    if problem := _mismatch(alignment, frames):
        raise InputError(f"{bag.path}: {problem}, also by /clock; set use_sim_time on every node")
    return alignment


def _mismatch(alignment: Alignment, frames: Iterable[tuple[str, Ints, Ints]]) -> str | None:
    """Names a topic none of whose stamps is near its time of arrival."""
    for topic, log_ns, stamp_ns in frames:
        stamped = stamp_ns != NO_STAMP
        if stamped.any():
            age_ns = alignment.since_start(log_ns[stamped]) + alignment.start_ns - stamp_ns[stamped]
            if (least_ns := np.abs(age_ns).min()) > OTHER_TIME_BASE_NS:
                return f"stamps on {topic} lie {least_ns / NS_PER_S:,.0f} s from the receive times"
    return None


def _read_clock(bag: Bag) -> Clock | None:
    subscriptions = Subscriptions(bag, {})
    name = subscriptions.require(CLOCK_TOPIC, CLOCK_TYPE)
    ticks = subscriptions.values(name, {"clock": "q"}, CLOCK_PERIOD_NS)
    subscriptions.read()
    if len(ticks.log_ns) < 2:
        return None
    log_ns, sim_ns = ticks.columns()
    if (back := np.diff(sim_ns) < 0).any():
        at_s = (log_ns[back.argmax() + 1] - bag.span_ns[0]) / NS_PER_S
        raise InputError(
            f"{bag.path}: /clock runs backwards after {at_s:,.1f} s; record each run on its own"
        )
    # Before the first tick and after the last, the simulation is taken to keep its mean pace.
    pace = (sim_ns[-1] - sim_ns[0]) / (log_ns[-1] - log_ns[0])
    first_ns, last_ns = bag.span_ns[0], bag.span_ns[1] + 1
    before_ns = sim_ns[0] - round(pace * (log_ns[0] - first_ns))
    after_ns = sim_ns[-1] + round(pace * (last_ns - log_ns[-1]))
    return Clock(np.r_[first_ns, log_ns, last_ns], np.r_[before_ns, sim_ns, after_ns])
