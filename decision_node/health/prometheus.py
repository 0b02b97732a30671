"""The opt-in Prometheus endpoint.

The node hands over a frozen ``Health`` once a second, and scrapes read the last one in the
server's own threads. The two share no lock, so a slow scraper cannot hold up a decision.
"""

from __future__ import annotations

import time
from collections.abc import Iterator
from typing import Any

from decision_node.core.decision import Cause
from decision_node.errors import InputError, require
from decision_node.health.status import Health, SourceHealth

LOOPBACK = "127.0.0.1"

METRICS = {
    "info": "Always 1; the labels name the robot and the policy in force.",
    "health_age_seconds": "Time since the node's loop last reported.",
    "certified": "1 when the policy carries a statistical bound on events caught.",
    "stop": "1 when the output is stop.",
    "latched": "1 when the stop is latched.",
    "bypassed": "1 during a bypass.",
    "shadow": "1 in shadow mode.",
    "cause": "1 for each active cause.",
    "episodes_total": "Stops and operator's marks, those under 5 s apart joined for up to 30 s.",
    "budget_per_hour": "The episodes allowed in an hour.",
    "alarm_evidence": "The evidence that the budget is exceeded; the alarm is at 20.",
    "alarm": "1 while the evidence says that the budget is exceeded.",
    "frames_total": "Frames received.",
    "overruns_total": "Frames decided after the latency budget.",
    "frame_rate_hertz": "The recent rate of frames.",
    "frame_age_seconds": "Time since the last frame.",
    "latency_seconds": "Recent percentiles of the time from stamp to decision.",
    "drift_rank": "Where recent scores rank among the tuning data's; 0.5 is alike.",
    "drifting": "1 when recent scores differ from the tuning data's.",
    "recorder_healthy": "1 while the rollout is being written.",
    "recorder_lost_entries_total": "Journal entries that were not written.",
}

_Sample = tuple[str, dict[str, str], float]


class MetricsEndpoint:
    """Serves ``/metrics`` from construction until ``close``."""

    def __init__(self, port: int, address: str = LOOPBACK) -> None:
        client = require(
            "prometheus_client", "metrics_port", "sudo apt install python3-prometheus-client"
        )
        self._metric = client.Metric
        self._latest: tuple[Health, float] | None = None
        registry = client.CollectorRegistry()
        registry.register(self)
        try:
            # An empty address would mean every interface.
            self._running = client.start_http_server(port, address or LOOPBACK, registry)
        except (OSError, OverflowError, UnicodeError) as error:
            raise InputError(
                f"cannot serve metrics on {address}:{port} ({error}); "
                "change metrics_port or metrics_address"
            ) from error

    def publish(self, health: Health) -> None:
        self._latest = health, time.monotonic()

    def close(self) -> None:
        # Before 0.20 the library returns no handle, and its thread ends with the process.
        if self._running:
            server, _ = self._running
            server.shutdown()
            server.server_close()

    def collect(self) -> list[Any]:
        """Called by the library for each scrape."""
        if self._latest is None:
            return []
        health, steady_s = self._latest
        families: dict[str, Any] = {}
        age: _Sample = ("health_age_seconds", {}, time.monotonic() - steady_s)
        for name, labels, value in (age, *_samples(health)):
            if name not in families:
                kind = "counter" if name.endswith("_total") else "gauge"
                family = f"decision_node_{name.removesuffix('_total')}"
                families[name] = self._metric(family, METRICS[name], kind)
            families[name].add_sample(f"decision_node_{name}", labels, float(value))
        return list(families.values())


def _samples(health: Health) -> Iterator[_Sample]:
    yield "info", {"robot": health.robot_id, "policy": health.policy_id}, 1
    yield "certified", {}, health.certified
    for name, value in health.output._asdict().items():
        yield name, {}, value
    for cause in Cause:
        yield "cause", {"cause": cause.word}, cause in health.decision.causes
    rates = {
        "stop": health.stops,
        "false_stop_mark": health.false_stop_marks,
        "missed_stop_mark": health.missed_stop_marks,
    }
    for kind, rate in rates.items():
        yield "episodes_total", {"kind": kind}, rate.episodes
        if rate.budget_per_hour is not None:
            yield "budget_per_hour", {"kind": kind}, rate.budget_per_hour
            yield "alarm_evidence", {"kind": kind}, rate.evidence
            yield "alarm", {"kind": kind}, rate.alarm
    for source in health.sources:
        yield from _source_samples(source)
    if health.recorder:
        yield "recorder_healthy", {}, health.recorder.problem is None
        yield "recorder_lost_entries_total", {}, health.recorder.lost_entries


def _source_samples(source: SourceHealth) -> Iterator[_Sample]:
    labels = {"source": source.name}
    yield "frames_total", labels, source.frames
    yield "overruns_total", labels, source.overruns
    yield "frame_rate_hertz", labels, source.rate_hz
    if source.age_s is not None:
        yield "frame_age_seconds", labels, source.age_s
    if latency := source.latency:
        for percentile, ms in (
            ("50", latency.p50_ms),
            ("95", latency.p95_ms),
            ("99", latency.p99_ms),
        ):
            yield "latency_seconds", {**labels, "percentile": percentile}, ms / 1000
    if source.drift:
        yield "drift_rank", labels, source.drift.rank
        yield "drifting", labels, source.drift.drifting
