"""What the model is shown and told: a picture, its zones and the definition, and no detection."""

from __future__ import annotations

import io
import math
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image, ImageDraw

from decision_node.core.policy import Bounds, Policy, Reading, Robot, Zone
from decision_node.core.units import NS_PER_S
from decision_node.recording import Floats, Recording
from decision_node.review.camera import Picture
from decision_node.scene.scene import limits

_PROMPT = """\
This picture is from a robot's camera.
Definition: {definition}
Zone: {zones}
Is there a hazard in the zone? Reply in JSON with {{"answer": "hazard"}} if there is, \
{{"answer": "clear"}} if there is none, or {{"answer": "unsure"}} if you cannot tell."""
_UNWATCHED = "None is set for this camera, so go by the definition."


def default_definition(policy: Policy) -> str:
    """From the classes that the policy names. A number would tell the model nothing."""
    classes = (each for source in policy.sources.values() for each in source.reading.classes or ())
    names = dict.fromkeys(each for each in classes if isinstance(each, str) and not each.isdigit())
    return f"A hazard is any {' or '.join(names) or 'person'}, even if only partly visible."


def prompt_for(
    definition: str,
    recording: Recording,
    readings: Sequence[Reading],
    robot: Robot | None,
    picture: Picture,
) -> str:
    """``readings`` are those of the sources that look through the picture's camera."""
    time_ns, size_px = picture.time_ns, picture.size_px
    zones = dict.fromkeys(
        _path_words(recording, robot, time_ns)
        if robot and reading.zone.stopping_path
        else " ".join([*_pixel_words(reading.zone, size_px), *_metre_words(recording, reading)])
        or "The whole picture."
        for reading in readings
    )
    return _PROMPT.format(definition=definition, zones="\nAnother zone: ".join(zones) or _UNWATCHED)


def with_outlines(jpeg: bytes, zones: Sequence[Zone], size_px: tuple[int, int]) -> bytes:
    """Models place a drawn rectangle far better than one given in numbers."""
    if not (drawn := [zone for zone in zones if zone.x_px or zone.y_px]):
        return jpeg
    image, file = Image.open(io.BytesIO(jpeg)).convert("RGB"), io.BytesIO()
    for zone in drawn:
        corners = (_rectangle_px(zone, size_px) * image.width / size_px[0]).ravel().tolist()
        ImageDraw.Draw(image).rectangle(corners, outline="yellow", width=max(image.width // 400, 2))
    image.save(file, "JPEG", quality=85)
    return file.getvalue()


def _rectangle_px(zone: Zone, size_px: tuple[int, int]) -> Floats:
    """The top left corner, and the bottom right."""
    return np.array([limits(zone.x_px), limits(zone.y_px)]).T.clip(0, size_px)


def _pixel_words(zone: Zone, size_px: tuple[int, int]) -> Iterator[str]:
    if zone.x_px or zone.y_px:
        (left, top), (right, bottom) = _rectangle_px(zone, size_px)
        yield (
            f"The yellow rectangle, at x {left:g} to {right:g} and y {top:g} to {bottom:g} of "
            f"{size_px[0]} by {size_px[1]} pixels. Whatever overlaps it is in the zone."
        )
    if zone.min_height_px:
        yield (
            f"Only what is at least {zone.min_height_px:g} pixels tall counts, which is "
            f"{zone.min_height_px / size_px[1]:.0%} of the picture's height."
        )


def _metre_words(recording: Recording, reading: Reading) -> Iterator[str]:
    zone, found = reading.zone, recording.detections_of(reading)
    optical = found and any("optical" in (frame or "") for frame in found.frame_ids)
    axes = ("to the right", "down", "ahead") if optical else ("ahead", "to the left", "up")
    bounds = zip((zone.x_m, zone.y_m, zone.z_m), axes, strict=True)
    if parts := [f"{_range_words(each)} m {axis}" for each, axis in bounds if each]:
        yield f"From the sensor, {' and '.join(parts)}; a negative distance is the other way."


def _range_words(bounds: Bounds) -> str:
    low, high = limits(bounds)
    if math.isinf(low) or math.isinf(high):
        return f"up to {high:g}" if math.isinf(low) else f"from {low:g}"
    return f"from {low:g} to {high:g}"


def _path_words(recording: Recording, robot: Robot, time_ns: int) -> str:
    ahead_mps, left_mps, turn_rps = _motion(recording, time_ns)
    speed_mps = math.hypot(ahead_mps, left_mps)
    reach_m = speed_mps * robot.reaction_s + speed_mps**2 / (2 * robot.braking_mps2)
    half_m = robot.radius_m or max(abs(y) for _, y in robot.footprint or ())
    return (
        "The ground that the robot would cover before it could stop: a strip "
        f"{2 * (half_m + robot.margin_m):.1f} m wide that reaches {reach_m + robot.margin_m:.1f} m "
        f"beyond its body, the way it is going. It is going {ahead_mps:.1f} m/s ahead and "
        f"{left_mps:.1f} m/s to the left, and turning left at {turn_rps:.1f} rad/s; a negative "
        "speed is the other way."
    )


def _motion(recording: Recording, time_ns: int) -> tuple[float, ...]:
    """The faster of the planner's command and the odometry: a stop does not shorten the path."""
    series = []
    if sent := recording.commands:
        series.append((sent.time_ns, sent.x_mps, sent.y_mps, sent.yaw_rps))
    if seen := recording.odometry:
        series.append((seen.time_ns, seen.ahead_m_s, seen.sideways_m_s, seen.turn_rad_s))
    twists = [(0.0, 0.0, 0.0)]
    for logged_ns, *columns in series:
        recent = slice(*logged_ns.searchsorted((time_ns - NS_PER_S, time_ns + 1)))
        rows = np.array([column[recent] for column in columns]).T
        twists += map(tuple, rows[np.isfinite(rows).all(axis=1)][-1:].tolist())
    return max(twists, key=lambda twist: (math.hypot(*twist[:2]), abs(twist[2])))
