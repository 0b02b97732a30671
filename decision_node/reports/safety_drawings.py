"""The safety report's drawings.

Those of an incident are plain shapes for the template, since a page may have hundreds.
"""

from __future__ import annotations

import base64
import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from markupsafe import Markup
from matplotlib.patches import Polygon, Wedge
from matplotlib.ticker import MaxNLocator

from decision_node.core.inputs import Twist
from decision_node.core.policy import Policy, Zone
from decision_node.core.units import NS_PER_S
from decision_node.reports.page import ACCENT, CLEAR, GOOD, HAZARD, MUTED, panel, svg
from decision_node.review.above import Plan
from decision_node.review.camera import Picture
from decision_node.safety.braking import Stopping
from decision_node.safety.incidents import Incident
from decision_node.safety.layout import Sensor
from decision_node.scene.detections import Detection
from decision_node.scene.outline import Segment, footprint_outline, path_outline
from decision_node.scene.path import Footprint, Path
from decision_node.scene.scene import Scene, limits

_COLOURS = (CLEAR, GOOD, ACCENT, MUTED)
_BLANK_PX = (640, 480)
_TRACE = (400, 200)


def from_above(sensors: Sequence[Sensor], policy: Policy, speeds_mps: Sequence[float]) -> Markup:
    """Sensors that share a frame: all those on the robot, or one that is not."""
    with panel(4.0) as drawing:
        axes, robot = drawing.subplots(), policy.robot if sensors[0].on_robot else None
        shown = [1 + 1j, -1 - 1j, *(corner for each in sensors for corner in each.corners)]
        if robot:
            footprint = Footprint(robot)
            body = [start for start, _ in footprint_outline(footprint)]
            axes.add_patch(Polygon(_up(body), color="#1d2329", zorder=3, label="robot"))
            shown += body
            for speed_mps, dashes in zip(
                speeds_mps[::-1], "-:" * policy.follows_robot, strict=False
            ):
                outline = path_outline(Path(robot, footprint, Twist(speed_mps)), footprint)
                places = [place for side in outline for place in (*side, complex(math.nan, 0))]
                label = f"stopping path at {speed_mps:g} m/s"
                axes.plot(*_up(places).T, color=HAZARD, linestyle=dashes, label=label)
                shown += [start for start, _ in outline]
        (left, back), (right, front) = _up(shown).min(axis=0), _up(shown).max(axis=0)
        half_m = 0.65 * max(right - left, front - back)
        for index, sensor in enumerate(sensors):
            _draw_sensor(axes, sensor, _COLOURS[index % len(_COLOURS)], 3 * half_m)
        x_m, y_m = (left + right) / 2, (back + front) / 2
        axes.set(xlim=(x_m - half_m, x_m + half_m), ylim=(y_m - half_m, y_m + half_m), aspect=1)
        axes.set(xlabel="metres to the right", ylabel="metres ahead")
        drawing.legend(loc="outside lower center", ncols=2)
        return svg(drawing)


def _draw_sensor(axes: Any, sensor: Sensor, colour: str, far_m: float) -> None:
    assert sensor.camera
    (eye,), name = _up([sensor.camera.eye]), sensor.name[:18]
    axes.plot(*eye, "^", color=colour, zorder=4, label=f"sensor {name}")
    if view := sensor.camera.view:
        middle_deg, half_deg = 90 + np.angle(view[0], deg=True), math.degrees(view[1])
        edges = middle_deg - half_deg, middle_deg + half_deg
        axes.add_patch(Wedge(eye, far_m, *edges, color=colour, alpha=0.15, label="its view"))
    if sensor.detected:
        dots = {"color": colour, "alpha": 0.5, "markersize": 3}
        axes.plot(*_up(sensor.detected).T, ".", label="where it saw things", **dots)
    if sensor.corners:
        label = "its zone" + ", open ahead" * sensor.is_open_ahead
        axes.add_patch(Polygon(_up(sensor.corners), ec=HAZARD, fc=f"{colour}22", label=label))


def reactions(stopping: Stopping) -> Markup:
    times_s = stopping.reactions_s
    with panel(2.4) as drawing:
        axes, end_s = drawing.subplots(), 1.1 * max(times_s.max(), stopping.reaction_s)
        slow = times_s.round(3) > stopping.reaction_s
        parts = [times_s[~slow], times_s[slow]]
        axes.hist(parts, 30, range=(0, end_s), stacked=True, color=[CLEAR, HAZARD])
        axes.axvline(stopping.reaction_s, color="black", linestyle="--", label="assumed reaction")
        until = "braking" if stopping.brakes.delays_s else "the decision"
        axes.set(xlabel=f"seconds from entering to {until}", ylabel="events")
        axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
        drawing.legend(loc="outside upper right")
        return svg(drawing)


def _up(places: Iterable[complex]) -> np.ndarray:
    """As x and y on paper, with ahead at the top."""
    return np.array([(-place.imag, place.real) for place in places])


@dataclass(frozen=True)
class Sketch:
    """An SVG's view box, and a path for each CSS class."""

    caption: str
    box: tuple[float, float, float, float]
    paths: Sequence[tuple[str, str]]
    image: str = ""


def picture(
    caption: str,
    shown: Picture | None,
    sources: Sequence[tuple[Zone, Sequence[tuple[Detection, bool]]]],
) -> Sketch:
    """A camera's picture, with each source's zone and the boxes of its classes."""
    boxes = [
        (each[2:6], counts)
        for _, detections in sources
        for each, counts in detections
        if each.object_class.listed and math.isfinite(sum(each[2:6]))
    ]
    zones = [
        (limits(zone.x_px), limits(zone.y_px)) for zone, _ in sources if Scene(zone).needs_boxes
    ]
    xs = [x for x in (*(b[2] for b, _ in boxes), *(x for (_, x), _ in zones)) if math.isfinite(x)]
    ys = [y for y in (*(b[3] for b, _ in boxes), *(y for _, (_, y) in zones)) if math.isfinite(y)]
    in_fractions = bool(xs) and max(xs) <= 2
    width: float
    height: float
    if shown and shown.jpeg:
        (width, height), image = shown.size_px, base64.b64encode(shown.jpeg).decode()
    else:
        width, height, image = max([_BLANK_PX[0], *xs]), max([_BLANK_PX[1], *ys]), ""
    scale = (width, height) if in_fractions else (1, 1)

    def rectangle(*edges: float) -> str:
        left, top, right, bottom = np.clip(np.multiply(edges, scale * 2), 0, (width, height) * 2)
        return f"M{left:.0f} {top:.0f}H{right:.0f}V{bottom:.0f}H{left:.0f}Z"

    paths = [("zone", rectangle(x[0], y[0], x[1], y[1])) for x, y in zones]
    paths += [("counts" if counts else "outside", rectangle(*box)) for box, counts in boxes]
    return Sketch(caption, (0, 0, width, height), paths, image)


def plan(shown: Plan) -> Sketch:
    def at(place: complex) -> str:
        return f"{-place.imag:.2f} {-place.real:.2f}"

    def lines(segments: Sequence[Segment]) -> str:
        return "".join(f"M{at(start)}L{at(end)}" for start, end in segments)

    paths = [("zone", lines(shown.zone)), ("robot", lines(shown.robot))]
    paths += [
        ("dot counts" if each.counts else "dot outside", f"M{at(each.place)}h0")
        for each in shown.objects
        if each.place is not None
    ]
    (back_right, front_left), unplaced = shown.corners, sum(o.place is None for o in shown.objects)
    size = front_left - back_right
    caption = shown.title
    caption += f"; objects with no known place: {unplaced}" * bool(unplaced)
    caption += "; somebody is remembered" * shown.remembers
    return Sketch(caption, (-front_left.imag, -front_left.real, size.imag, size.real), paths)


def traces(incident: Incident, policy: Policy) -> Iterable[Sketch]:
    """Each source's scores from 0 to 1, over the shaded event or stop."""
    for name, (time_s, score) in (incident.scores or {}).items():
        if len(time_s) < 2 or time_s.min() == time_s.max():
            continue
        (width, height), first_s, last_s = _TRACE, time_s.min(), time_s.max()
        marks_s = np.array([incident.start_ns, incident.end_ns, incident.moment_ns]) / NS_PER_S
        start, end, moment, *xs = np.interp([*marks_s, *time_s], (first_s, last_s), (0, width))
        threshold = policy.sources[name].threshold
        points = zip(xs, height * (1 - score), strict=True)
        paths = [
            ("span", f"M{start:.0f} 0H{end:.0f}V{height}H{start:.0f}Z"),
            ("threshold", f"M0 {height * (1 - threshold):.0f}H{width}M{moment:.0f} 0V{height}"),
            ("scores", "".join(f"M{x:.0f} {y:.0f}h0" for x, y in points if y == y)),
        ]
        caption = f"scores of {name}, {first_s:,.1f} to {last_s:,.1f} s"
        yield Sketch(caption, (-4, -4, width + 8, height + 8), paths)
