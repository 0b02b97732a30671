"""A policy's settings in words."""

from __future__ import annotations

from collections.abc import Iterator

from decision_node.core.policy import Policy, Source, Zone


def settings(policy: Policy) -> Iterator[tuple[str, str]]:
    """A row for each source, and one for what they share."""
    for name, source in policy.sources.items():
        yield name, " ".join(_source_sentences(source))
    trigger = policy.trigger
    frames = "One frame" if trigger.of == 1 else f"{trigger.frames} of the last {trigger.of} frames"
    yield (
        "Every source",
        f"{frames} at the threshold will stop the robot, and the stop is held for "
        f"{policy.hold_s:g} s. No frame older than {policy.latency_budget_ms:g} ms releases it.",
    )


def zone_text(zone: Zone) -> str:
    if zone.stopping_path:
        return "the ground that the robot would cover before it could stop"
    parts = []
    for key in ("x_m", "y_m", "z_m", "x_px", "y_px"):
        (low, high), (axis, unit) = getattr(zone, key) or (None, None), key.split("_")
        ends = [f"{word} {end:g}" for word, end in (("from", low), ("to", high)) if end is not None]
        parts += [f"{axis} {' '.join(ends)} {unit}"] if ends else []
    if zone.min_height_px:
        parts.append(f"boxes at least {zone.min_height_px:g} px high")
    return ", ".join(parts) or "everywhere that the detector sees"


def _source_sentences(source: Source) -> Iterator[str]:
    reading = source.reading
    classes = ", ".join(map(str, reading.classes)) if reading.classes else "any class"
    yield f"Threshold {source.threshold:.4g} on {reading.topic}, for {classes}."
    yield f"Zone: {zone_text(reading.zone)}."
    if tracking := source.tracking:
        yield f"An object is remembered for up to {tracking.memory_s:g} s."
        if tracking.evidence_s:
            yield f"Evidence on it is gathered for {tracking.evidence_s:g} s."
    if source.band:
        yield f"Scores from {source.band.bottom:.4g} get a second opinion."
    yield f"With no good frame for {source.timeout_s:g} s, the robot stops."
