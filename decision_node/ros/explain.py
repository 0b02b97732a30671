"""Why the robot is stopped, in words."""

from __future__ import annotations

from decision_node.core.decision import Cause, Decision
from decision_node.core.output import Output
from decision_node.ros.feeds import Feed
from decision_node.ros.inbox import Inbox

_PLAIN = {
    Cause.SHUTDOWN: "the node is exiting",
    Cause.FAULT: "an unexpected error; see the node's log",
    Cause.CLOCK: "time jumped back or stood still",
    Cause.INVALID: "a message could not be read",
    Cause.OVERLOAD: "frames came faster than they could be read",
    Cause.STARTUP: "waiting for a clear scene",
    Cause.STALE: "frames are back; waiting out the hold",
    Cause.HAZARD: "the trigger was met",
    Cause.ESCALATION: "the second opinion is pending, unsure, late or failed",
}


def explain(
    decision: Decision, output: Output, feed: Feed | None, inbox: Inbox, ros_ns: int, sim_time: bool
) -> str:
    """``feed`` is that of the source that owns the decision's reason."""
    if output.bypassed and not output.stop:
        return "continue: bypassed"
    reason = decision.reason
    if reason is None:
        return "stop: latched until ~/reset is called" if output.latched else "continue"
    words = _details(reason, feed, inbox, ros_ns, sim_time) if feed else None
    return f"stop ({reason.word}): {words or _PLAIN[reason]}"


def _details(reason: Cause, feed: Feed, inbox: Inbox, ros_ns: int, sim_time: bool) -> str | None:
    if sim_time and ros_ns == 0:
        return "use_sim_time is true, but nothing has been heard on /clock"
    words = None
    if reason is Cause.INVALID:
        words = feed.watch.problem
    elif reason is Cause.ESCALATION and feed.second_opinion:
        words = feed.second_opinion.problem
    elif reason in (Cause.STARTUP, Cause.STALE, Cause.CLOCK):
        problems = filter(None, map(inbox.publisher_problem, feed.source.reading.topics))
        words = next(problems, None) or feed.watch.explain(ros_ns, sim_time)
    words = words and f"{feed.name}: {words}"
    if reason is Cause.CLOCK and sim_time and not feed.watch.stamps_are_foreign:
        return "; ".join(filter(None, ("sim time jumped back or was paused", words)))
    return words
