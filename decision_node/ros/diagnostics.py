"""What the node tells people of its health: ``/diagnostics``, the metrics and its log."""

from __future__ import annotations

import datetime
import re
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from typing import Any, NamedTuple

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from decision_node.core.decision import SIGHTINGS, Cause
from decision_node.core.inputs import Action, Command
from decision_node.core.policy import Policy
from decision_node.core.units import NS_PER_S
from decision_node.errors import printable
from decision_node.health.alarm import RateAlarm
from decision_node.health.prometheus import MetricsEndpoint
from decision_node.health.status import Health, RecorderHealth, SourceHealth
from decision_node.rollouts.journal import Entry
from decision_node.ros.connections import Connections
from decision_node.ros.feeds import Feed
from decision_node.ros.settings import Settings

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
FIRST_ESTIMATE_NS = 10 * NS_PER_S
ESTIMATE_PERIOD_NS = 600 * NS_PER_S


class Part(NamedTuple):
    name: str
    level: bytes
    message: str
    values: Mapping[str, object]


class Diagnostics:
    """Once a second: ``/diagnostics``, the metrics, and a log line for each new problem."""

    def __init__(self, node: Any, settings: Settings, connections: Connections) -> None:
        self._node, self._settings, self._connections = node, settings, connections
        steady_ns = time.monotonic_ns()
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._stops = RateAlarm(settings.max_stops_per_hour, steady_ns)
        self._marks = {
            action: RateAlarm(settings.max_marks_per_hour, steady_ns)
            for action in (Action.MARK_FALSE_STOP, Action.MARK_MISSED_STOP)
        }
        self._logged: dict[str, str] = {}
        self._unwatched = ""
        self._estimate_ns = steady_ns + FIRST_ESTIMATE_NS
        port, address = settings.metrics_port, settings.metrics_address
        self._metrics = MetricsEndpoint(port, address) if port else None

    def follow(self, entry: Entry) -> None:
        item, reason = entry.input, entry.decision.reason
        self._stops.observe(item.steady_ns, reason not in (None, Cause.STARTUP))
        if isinstance(item, Command) and item.action in self._marks:
            self._marks[item.action].mark(item.steady_ns)

    def report(
        self, ros_ns: int, steady_ns: int, latest: Entry, why: str, notice: str | None
    ) -> None:
        connections = self._connections
        feeds, policy = connections.feeds.values(), connections.policy
        recorder = connections.rollouts.health() if connections.rollouts else None
        health = Health(
            self._settings.robot_id,
            connections.policy_id,
            isinstance(policy.provenance.get("certificate"), Mapping),
            latest.decision,
            latest.output,
            tuple(feed.watch.health(ros_ns, steady_ns) for feed in feeds),
            self._stops.rate(steady_ns),
            self._marks[Action.MARK_FALSE_STOP].rate(steady_ns),
            self._marks[Action.MARK_MISSED_STOP].rate(steady_ns),
            recorder,
        )
        notices = [notice, connections.ids.warning(steady_ns)]
        parts = [_decision(health, why), _policy(health, policy, notices)]
        parts += [_rates(health), _recorder(recorder), *self._robot()]
        for feed, source in zip(feeds, health.sources, strict=True):
            parts += self._source(feed, source)
        name = self._node.get_fully_qualified_name().lstrip("/")
        self._publisher.publish(as_message(ros_ns, health.robot_id, parts, f"{name}: "))
        if self._metrics:
            self._metrics.publish(health)
        self._log(parts)
        if self._settings.collect and recorder and steady_ns >= self._estimate_ns:
            self._estimate_ns = steady_ns + ESTIMATE_PERIOD_NS
            self._log_disk_use(recorder.gb_per_hour)

    def close(self) -> None:
        if self._metrics:
            self._metrics.close()

    def _robot(self) -> Iterator[Part]:
        connections = self._connections
        problems, path = list(connections.relay.warnings()), connections.scene.path
        if not (path or connections.relay.topic):
            return
        blind = ""
        if path:
            problems += connections.surroundings.warnings(connections.policy)
            heard = {n: each for n, each in path.cameras.items() if n in connections.scene.sights}
            for name, camera in heard.items():
                if not path.source(name).tracking:
                    problems.append(f"{name} forgets whoever it loses; add tracking: {{}}")
                if camera.view is None and not connections.scene.sights[name].fault:
                    fix = "camera_info_topic, or view_deg as [right, left]"
                    problems.append(f"where {name} looks is unknown; give {fix}")
            if len(heard) == len(path.cameras) and not any(e.is_lost for e in heard.values()):
                blind = path.unwatched()
        # Most robots have a blind side, so it is said once and is no lasting warning.
        if blind and blind != self._unwatched:
            self._node.get_logger().warning(f"robot: {blind}")
        self._unwatched = blind
        yield _part("robot", problems, blind or "ok", {"unwatched": blind})

    def _source(self, feed: Feed, health: SourceHealth) -> Iterator[Part]:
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

    def _log(self, parts: list[Part]) -> None:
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
) -> Part:
    message = "; ".join(filter(None, problems))
    return Part(name, WARN if message else OK, message or fine, values)


def _decision(health: Health, why: str) -> Part:
    """Stopping for a person is the node working, so only a fault is a problem here."""
    working, output = SIGHTINGS.issuperset(health.decision.causes), health.output
    level = ERROR if not working else WARN if output.latched or output.bypassed else OK
    return Part("decision", level, why, output._asdict())


def _policy(health: Health, policy: Policy, notices: Sequence[str | None]) -> Part:
    review_by = str(policy.provenance.get("review_by", ""))
    overdue = "" < review_by < datetime.date.today().isoformat()
    promise = "certified" if health.certified else "uncertified"
    problems = [*notices, f"its review was due by {review_by}" if overdue else None]
    summary = f"{'a' if health.certified else 'no'} statistical bound on events caught"
    return _part("policy", problems, summary, {"policy": health.policy_id, "certificate": promise})


def _rates(health: Health) -> Part:
    values: dict[str, object] = {}
    problems = []
    for name in ("stops", "false_stop_marks", "missed_stop_marks"):
        rate = getattr(health, name)
        values |= {name: rate.episodes, f"{name}_last_hour": rate.last_hour}
        values[f"{name}_alarm"] = rate.alarm
        if rate.alarm:
            problems.append(f"{name} exceed their budget of {rate.budget_per_hour:g} per hour")
    return _part("stop rates", problems, "ok", values)


def _recorder(health: RecorderHealth | None) -> Part:
    if health is None:
        return Part("recorder", OK, "off", {})
    lost = f"{health.lost_entries} journal entries were lost" if health.lost_entries else None
    values = {
        "lost_entries": health.lost_entries,
        "dropped_messages": health.dropped_messages,
        "gb_per_hour": health.gb_per_hour,
    }
    return _part("recorder", [health.problem, lost, *health.missing_topics], "recording", values)


def as_message(ros_ns: int, robot_id: str, parts: list[Part], prefix: str = "") -> Any:
    array = DiagnosticArray()
    array.header.stamp.sec, array.header.stamp.nanosec = divmod(ros_ns, NS_PER_S)
    for name, level, message, values in parts:
        status = DiagnosticStatus(name=prefix + name, level=level, message=message)
        status.hardware_id = robot_id
        status.values = [KeyValue(key=key, value=_text(value)) for key, value in values.items()]
        array.status.append(status)
    return array


def _text(value: object) -> str:
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, float):
        return f"{value:.6g}"
    return "" if value is None else str(value)
