"""Why the robot is stopped, in words."""

from __future__ import annotations

from typing import NamedTuple

from decision_node.core.decision import Cause, Decision
from decision_node.core.output import Output
from decision_node.core.units import NS_PER_S
from decision_node.messages.sharing import SHARED
from decision_node.ros.feeds import Feed
from decision_node.ros.inbox import Inbox

_PLAIN = {
    Cause.SHUTDOWN: "the node is exiting",
    Cause.FAULT: "an unexpected error; see the node's log",
    Cause.CLOCK: "time jumped back or stood still",
    Cause.INVALID: "a message could not be read",
    Cause.OVERLOAD: "frames were lost, or came faster than they could be read",
    Cause.STARTUP: "waiting for a clear scene",
    Cause.STALE: "frames are back; waiting out the hold",
    Cause.HAZARD: "the trigger was met",
    Cause.ESCALATION: "the second opinion is pending, unsure, late or failed",
}


class Now(NamedTuple):
    ros_ns: int
    sim_time: bool
    hold_left_ns: int
    awaits_id: bool


def explain(decision: Decision, output: Output, feed: Feed | None, inbox: Inbox, now: Now) -> str:
    """``feed`` is that of the source that owns the decision's reason."""
    if output.bypassed and not output.stop:
        return "continue: bypassed"
    reason = decision.reason
    if reason is None:
        return "stop: latched until ~/reset is called" if output.latched else "continue"
    if now.sim_time and now.ros_ns == 0:
        return f"stop ({reason.word}): use_sim_time is true, but nothing has been heard on /clock"
    details = _details(reason, feed, inbox, now) if feed else None
    words = f"{feed.name}: {details}" if feed and details else _PLAIN[reason]
    if reason is Cause.CLOCK and now.sim_time and not (feed and feed.watch.foreign):
        words = "sim time jumped back or stood still" + (f"; {words}" if details else "")
    if reason in (Cause.STARTUP, Cause.STALE, Cause.HAZARD) and now.hold_left_ns > NS_PER_S:
        words += f"; the hold has {now.hold_left_ns / NS_PER_S:.0f} s to run"
    return f"stop ({reason.word}): {words}"


def _details(reason: Cause, feed: Feed, inbox: Inbox, now: Now) -> str | None:
    if reason is Cause.INVALID:
        return feed.watch.problem
    if reason is Cause.ESCALATION and feed.second_opinion:
        return feed.second_opinion.problem
    if reason is Cause.HAZARD and feed.watch.last and feed.watch.last.shared:
        return f"{SHARED}, and one of them sees a hazard"
    if reason not in (Cause.STARTUP, Cause.STALE, Cause.CLOCK):
        return None
    reading = feed.source.reading
    topics = [*reading.topics, *(reading.liveness.camera if reading.liveness else ())]
    return (
        next(filter(None, map(inbox.publisher_problem, topics)), None)
        or feed.watch.explain(now.ros_ns, now.sim_time, reason is Cause.CLOCK)
        or ("waiting for the detector's id" if now.awaits_id else None)
        or (f"{SHARED}; waiting to hear each" if feed.awaits_senders else None)
    )
