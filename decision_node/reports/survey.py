"""A survey for people and for scripts."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator
from typing import Any

from decision_node.reports.terminal import figure, say, table
from decision_node.survey.survey import DetectorSummary, Survey, TopicSummary
from decision_node.survey.timing import Spread

_CLASSES_SHOWN = 12


def print_survey(survey: Survey) -> None:
    if not survey.topics:
        say("No topics.")
        return
    table(
        ("topic", "type", "messages", "rate (Hz)"),
        [(name, t.type, t.messages, figure(t.rate_hz, 1)) for name, t in survey.topics.items()],
        text_columns=2,
    )
    for name, detector in survey.detectors.items():
        say(name, "bold")
        for label, words in _facts(detector):
            say(f"  {label:<14}{words}")
        say()


def survey_json(survey: Survey) -> dict[str, Any]:
    return {"topics": {name: _topic_json(topic) for name, topic in survey.topics.items()}}


def survey_notes(survey: Survey) -> Iterator[str]:
    """What was lost, and what would keep the node stopped or keep it from stopping."""
    yield from survey.notes
    for detector in survey.detectors.values():
        yield from _warnings(detector)


def _warnings(detector: DetectorSummary) -> Iterator[str]:
    yield from detector.warnings
    name, timing = detector.reading.topic, detector.timing
    if timing.zero_stamps:
        yield (
            f"every stamp on {name} is 0, so the node would stay stopped; the detector must copy "
            "its image's stamp"
        )
    if (offset_s := timing.clock_offset_s) is not None:
        yield (
            f"{name} is stamped {abs(offset_s):,.2f} s {'before' if offset_s > 0 else 'after'} "
            "it arrives, so the node would stay stopped; synchronise the clocks, or in "
            "simulation publish /clock and set use_sim_time"
        )
    if timing.repeats:
        yield (
            f"{timing.repeats:,} message(s) on {name} repeat a stamp or come out of order, so they "
            "are not timed as frames; one that reaches the threshold bypasses the trigger and "
            "stops the robot at once"
        )


def _facts(detector: DetectorSummary) -> Iterator[tuple[str, str]]:
    reading, timing = detector.reading, detector.timing
    guessed = ", ".join(f"{key}: {path}" for key, path in reading.fields)
    yield ("preset", detector.preset) if detector.preset else ("guessed", guessed)
    if detector.frame_id is not None:
        axes = f" ({detector.axes.value})" if detector.has_positions else ""
        yield "frame_id", (detector.frame_id or "empty") + axes
    if reading.liveness:
        yield "liveness", ", with ".join([reading.liveness.topic, *reading.liveness.camera])
    yield "frame gap", _spread(timing.gap_ms)
    yield "latency", _spread(timing.latency_ms) + (" (sim time)" if timing.sim_time else "")
    classes = [f"{name} ({count:,})" for name, count in detector.classes.items()]
    if len(classes) > _CLASSES_SHOWN:
        classes[_CLASSES_SHOWN:] = [f"and {len(classes) - _CLASSES_SHOWN} more"]
    yield "classes", ", ".join(classes) or figure(None)
    yield "lowest score", figure(detector.lowest_score)
    if detector.invalid:
        yield "invalid", f"{detector.invalid:,} messages; the first: {detector.first_problem}"


def _spread(spread_ms: Spread | None) -> str:
    if not spread_ms:
        return figure(None)
    return ", ".join(f"{name} {value:,.1f} ms" for name, value in vars(spread_ms).items())


def _topic_json(topic: TopicSummary) -> dict[str, Any]:
    counted = {"type": topic.type, "messages": topic.messages, "rate_hz": topic.rate_hz}
    if not (detector := topic.detector):
        return counted
    reading = detector.reading
    return {
        **counted,
        "preset": detector.preset,
        "fields": dict(reading.fields),
        "liveness": reading.liveness.topic if reading.liveness else None,
        "camera_topic": reading.liveness.camera_topic if reading.liveness else None,
        "frame_id": detector.frame_id,
        "axes": detector.axes.name.lower() if detector.has_positions else None,
        **dataclasses.asdict(detector.timing),
        "classes": detector.classes,
        "lowest_score": detector.lowest_score,
        "invalid": detector.invalid,
        "warnings": list(_warnings(detector)),
    }
