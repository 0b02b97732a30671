"""A candidate's latency and rate: measured where anything allows it, else as declared."""

from __future__ import annotations

import os
import platform
import re
import time
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from decision_node.core.policy import Source
from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.evaluation.specification import Candidate, Metric
from decision_node.models.model_file import load_model
from decision_node.recording import Dataset, Floats, Frames
from decision_node.stats.counts import share
from decision_node.stats.timeline import times
from decision_node.tables.scores import is_table

SUSTAINED_NS = 10 * NS_PER_S
"""A sustained rate is the lowest over any stretch this long."""
LEAST_RUNS, MOST_RUNS = 20, 1000
TIMING_NS = 3 * NS_PER_S


@dataclass(frozen=True)
class Measurement:
    value: float
    method: str | None = None
    """How it was measured; None when it is only declared."""
    hardware: str | None = None


@dataclass(frozen=True)
class Speed:
    p95_latency_ms: Measurement | None
    rate_hz: Measurement | None

    def of(self, metric: Metric) -> Measurement | None:
        return self.rate_hz if metric is Metric.RATE_HZ else self.p95_latency_ms


def find_speed(candidate: Candidate, dataset: Dataset, hardware: str | None) -> Speed:
    """``hardware`` is what the data was recorded on, if the specification says."""
    measured = Speed(None, None)
    if candidate.model:
        measured = _of_model(candidate.model)
    elif candidate.latency_column:
        columns = filter(None, (candidate.latency_column, candidate.verifier_latency_column))
        measured = _of_runs(_column_ms(dataset), " plus ".join(columns), hardware)
    elif not is_table(dataset.recordings[0].path):
        measured = _of_recordings(dataset, bool(candidate.max_escalation), hardware)
    latency, rate = (
        None if value is None else Measurement(value)
        for value in (candidate.p95_latency_ms, candidate.rate_hz)
    )
    return Speed(measured.p95_latency_ms or latency, measured.rate_hz or rate)


def _of_runs(run_ms: Floats, method: str, hardware: str | None) -> Speed:
    """One frame at a time, so the rate is that of runs back to back."""
    p95_ms, rate_hz = float(np.percentile(run_ms, 95)), share(1000.0, float(run_ms.mean()))
    return Speed(Measurement(p95_ms, method, hardware), Measurement(rate_hz, method, hardware))


def _of_model(description: Path) -> Speed:
    from decision_node.models.session import Session  # It needs Pillow, which is optional.

    model = load_model(description)
    session, (width, height) = Session(model), model.size_px
    image = np.random.default_rng(0).integers(0, 256, (int(height), int(width), 3), np.uint8)
    ends_ns = [time.perf_counter_ns()]
    while len(ends_ns) <= LEAST_RUNS or (
        len(ends_ns) <= MOST_RUNS and ends_ns[-1] - ends_ns[0] < TIMING_NS
    ):
        session.score(image)
        ends_ns.append(time.perf_counter_ns())
    method = f"{len(ends_ns) - 1:,} runs of {Path(model.path).name}"
    hardware = f"{_processor()}, {model.providers[0]}, {model.threads} thread(s)"
    return _of_runs(np.diff(ends_ns) / NS_PER_MS, method, hardware)


def _processor() -> str:
    about = Path("/proc/cpuinfo")
    named = re.search(r"model name\s*: (.+)", about.read_text() if about.exists() else "")
    return f"{named[1] if named else platform.machine()} ({os.cpu_count()} cores)"


def _column_ms(dataset: Dataset) -> Floats:
    """A verdict's delay includes the detector's own time."""
    parts = []
    for recording in dataset.recordings:
        frames = next(iter(recording.frames.values()))
        run_ns = frames.detector_ns if frames.verdict_delay_ns is None else frames.verdict_delay_ns
        if run_ns is None:
            raise InputError(f"latency_column is for tables, not {recording.path}; drop it")
        parts.append(run_ns / NS_PER_MS)
    return np.concatenate(parts)


def _of_recordings(dataset: Dataset, cascade: bool, hardware: str | None) -> Speed:
    """Those of the slowest source. Without stamps, or a cascade's verdict times, no latency."""
    robots = sorted({each.rollout.robot_id for each in dataset.recordings if each.rollout})
    hardware = hardware or (f"the robot {', '.join(robots[:5])}" if robots else None)
    p95s_ms, rates_hz = [], []
    for name, source in dataset.policy.sources.items():
        parts = [recording.frames[name] for recording in dataset.recordings]
        ages_ms = np.concatenate([_ages_ms(frames, source, cascade) for frames in parts])
        p95s_ms.append(np.percentile(ages_ms, 95) if ages_ms.any() else np.nan)
        rates_hz += [rate for frames in parts for rate in _lowest_rate_hz(frames)]
    p95_ms, method = float(np.max(p95s_ms)), "the recordings"
    return Speed(
        None if np.isnan(p95_ms) else Measurement(p95_ms, method, hardware),
        Measurement(min(rates_hz), method, hardware) if rates_hz else None,
    )


def _ages_ms(frames: Frames, source: Source, cascade: bool) -> Floats:
    """A cascade is charged its verifier's time on every frame: any frame may be the one asked."""
    arrival_ns, stamp_ns = times(frames)
    age_ns: Floats = (arrival_ns - stamp_ns).astype(float)
    if cascade and source.verifier:
        age_ns += np.nan if frames.verdict_delay_ns is None else frames.verdict_delay_ns
    ages_ms: Floats = age_ns[~np.isnan(frames.score)] / NS_PER_MS
    return ages_ms


def _lowest_rate_hz(frames: Frames) -> Iterator[float]:
    arrival_ns = times(frames)[0][~np.isnan(frames.score)]
    if len(arrival_ns) and (span_ns := min(arrival_ns[-1] - arrival_ns[0], SUSTAINED_NS)):
        last = np.searchsorted(arrival_ns, arrival_ns + span_ns)
        first = np.flatnonzero(last < len(arrival_ns))
        last = last[first]
        yield float(((last - first) * NS_PER_S / (arrival_ns[last] - arrival_ns[first])).min())
