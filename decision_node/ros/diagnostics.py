"""Once a second: ``/diagnostics``, the metrics endpoint, and a log line for each new problem."""

from __future__ import annotations

import datetime
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray

from decision_node.core.decision import SIGHTINGS, Cause, Decision
from decision_node.core.inputs import Action
from decision_node.core.output import Output
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.errors import printable
from decision_node.health.alarm import RateAlarm
from decision_node.health.prometheus import MetricsEndpoint
from decision_node.health.status import Health, RecorderHealth, SourceHealth
from decision_node.ros.feeds import Feed
from decision_node.ros.outputs import ERROR, OK, WARN, status, status_array
from decision_node.ros.settings import Settings

FIRST_ESTIMATE_NS = 10 * NS_PER_S
ESTIMATE_PERIOD_NS = 600 * NS_PER_S


class Moment(NamedTuple):
    """The node as it stands when a report is due."""

    ros_ns: int
    steady_ns: int
    policy: Policy
    policy_id: str
    decision: Decision
    output: Output
    why: str
    feeds: Sequence[Feed]
    recorder: RecorderHealth | None
    notices: Sequence[str | None]


class _Part(NamedTuple):
    name: str
    level: bytes
    message: str
    values: Mapping[str, object]


class Diagnostics:
    def __init__(self, node: Any, settings: Settings, steady_ns: int) -> None:
        self._node, self._settings = node, settings
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._stops = RateAlarm(settings.max_stops_per_hour, steady_ns)
        self._marks = {
            action: RateAlarm(settings.max_marks_per_hour, steady_ns)
            for action in (Action.MARK_FALSE_STOP, Action.MARK_MISSED_STOP)
        }
        self._logged: dict[str, str] = {}
        self._estimate_ns = steady_ns + FIRST_ESTIMATE_NS
        port, address = settings.metrics_port, settings.metrics_address
        self._metrics = MetricsEndpoint(port, address) if port else None

    def on_decision(self, steady_ns: int, decision: Decision) -> None:
        self._stops.observe(steady_ns, decision.stop and decision.reason is not Cause.STARTUP)

    def on_command(self, steady_ns: int, action: Action) -> None:
        if action in self._marks:
            self._marks[action].mark(steady_ns)

    def report(self, now: Moment) -> None:
        health = Health(
            self._settings.robot_id,
            now.policy_id,
            isinstance(now.policy.provenance.get("certificate"), Mapping),
            now.decision,
            now.output,
            tuple(feed.watch.health(now.ros_ns, now.steady_ns) for feed in now.feeds),
            self._stops.rate(now.steady_ns),
            self._marks[Action.MARK_FALSE_STOP].rate(now.steady_ns),
            self._marks[Action.MARK_MISSED_STOP].rate(now.steady_ns),
            now.recorder,
        )
        parts = [_decision(now), _policy(now, health), _rates(health), _recorder(now.recorder)]
        for feed, source in zip(now.feeds, health.sources, strict=True):
            parts += self._source(feed, source)
        name, robot_id = self._node.get_fully_qualified_name().lstrip("/"), health.robot_id
        statuses = [status(f"{name}: {part.name}", robot_id, *part[1:]) for part in parts]
        self._publisher.publish(status_array(now.ros_ns, statuses))
        if self._metrics:
            self._metrics.publish(health)
        self._log(parts)
        if self._settings.collect and now.recorder and now.steady_ns >= self._estimate_ns:
            self._estimate_ns = now.steady_ns + ESTIMATE_PERIOD_NS
            self._log_disk_use(now.recorder.gb_per_hour)

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()

    def _source(self, feed: Feed, health: SourceHealth) -> Iterator[_Part]:
        values: dict[str, object] = {
            "rate_hz": health.rate_hz,
            "age_s": health.age_s,
            "frames": health.frames,
            "overruns": health.overruns,
        }
        if health.latency:
            values |= {f"latency_{key}": ms for key, ms in asdict(health.latency).items()}
        cut_off = feed.watch.cut_off_warning() if self._settings.collect else None
        problems = [*feed.warnings(), cut_off]
        values["frame_id"] = feed.checks[0].frame_id
        values["classes_seen"] = ", ".join(feed.checks[0].classes)
        if health.drift:
            values |= {"drift_rank": health.drift.rank, "drift_p_value": health.drift.p_value}
            if health.drift.drifting:
                problems.append("scores have drifted from the tuning data; consider re-tuning")
        yield _part(f"source {feed.name}", problems, "ok", values)
        if opinion := feed.second_opinion:
            fine = "ready" if opinion.ready else "starting"
            yield _part(f"verifier {feed.name}", [opinion.problem], fine, {"ready": opinion.ready})

    def _log(self, parts: list[_Part]) -> None:
        for part in parts:
            # A problem whose figures alone have changed is the same problem.
            gist = "" if part.level == OK else re.sub(r"\d[\d.,]*", "", part.message)
            if gist != self._logged.get(part.name, ""):
                self._logged[part.name] = gist
                line = printable(f"{part.name}: {part.message}")
                if gist:
                    self._node.get_logger().warning(line)
                else:
                    self._node.get_logger().info(line)

    def _log_disk_use(self, gb_per_hour: float) -> None:
        hours = self._settings.quota_gb / max(gb_per_hour, 1e-9)
        self._node.get_logger().info(
            f"recording about {gb_per_hour:.3g} GB per hour; the quota holds {hours:,.0f} hours"
        )


def _part(
    name: str, problems: Sequence[str | None], fine: str, values: Mapping[str, object]
) -> _Part:
    message = "; ".join(filter(None, problems))
    return _Part(name, WARN if message else OK, message or fine, values)


def _decision(now: Moment) -> _Part:
    """Stopping for a person is the node working, so only a fault is a problem here."""
    working = SIGHTINGS.issuperset(now.decision.causes)
    level = ERROR if not working else WARN if now.output.latched or now.output.bypassed else OK
    return _Part("decision", level, now.why, now.output._asdict())


def _policy(now: Moment, health: Health) -> _Part:
    review_by = str(now.policy.provenance.get("review_by", ""))
    overdue = "" < review_by < datetime.date.today().isoformat()
    promise = "certified" if health.certified else "uncertified"
    problems = [*now.notices, f"its review was due by {review_by}" if overdue else None]
    return _part("policy", problems, promise, {"policy": now.policy_id, "certificate": promise})


def _rates(health: Health) -> _Part:
    values: dict[str, object] = {}
    problems = []
    for name in ("stops", "false_stop_marks", "missed_stop_marks"):
        rate = getattr(health, name)
        values |= {name: rate.episodes, f"{name}_last_hour": rate.last_hour}
        values[f"{name}_alarm"] = rate.alarm
        if rate.alarm:
            problems.append(f"{name} exceed their budget of {rate.budget_per_hour:g} per hour")
    return _part("stop rates", problems, "ok", values)


def _recorder(health: RecorderHealth | None) -> _Part:
    if health is None:
        return _Part("recorder", OK, "off", {})
    lost = f"{health.lost_entries} journal entries were lost" if health.lost_entries else None
    values = {
        "lost_entries": health.lost_entries,
        "dropped_messages": health.dropped_messages,
        "gb_per_hour": health.gb_per_hour,
    }
    return _part("recorder", [health.problem, lost, *health.missing_topics], "recording", values)
