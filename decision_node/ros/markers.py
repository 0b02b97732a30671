"""``~/markers``: the zones, the objects and the one that caused the stop, for rviz and Foxglove.

They are built on the thread that decides. So they are built only for a subscriber, and objects
share a few lists, because a marker costs far more than a point.
"""

from __future__ import annotations

import cmath
import math
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import combinations, pairwise, product
from typing import Any, NamedTuple

from decision_node.core.decision import SIGHTINGS, Cause, Decision
from decision_node.core.policy import Source
from decision_node.core.units import NS_PER_S, to_ns
from decision_node.errors import InputError, printable
from decision_node.messages.checks import Axes
from decision_node.ros.connections import Connections
from decision_node.ros.feeds import Feed
from decision_node.ros.subscriptions import message_class
from decision_node.scene.cameras import Camera
from decision_node.scene.outline import Segment, closed, footprint_outline, path_outline
from decision_node.scene.sight import Seen
from decision_node.scene.stopping_path import StoppingPath

TOPIC = "~/markers"
PERIOD_NS = NS_PER_S // 10
LIFETIME_S = 1
"""A node that dies must not leave a picture of a clear path."""
MOST_OBJECTS, MOST_LABELS = 100, 5

_VIEW_M, _OPEN_SIDE_M, _FARTHEST_M = 3.0, 10.0, 1e6
_LINE_M, _TEXT_M, _OBJECT_M, _ABOVE_M = 0.03, 0.2, 0.3, 0.6
_LINES, _SPHERES, _TEXT, _DELETE = 5, 7, 9, 2
"""Marker's constants, which cannot be imported where ``visualization_msgs`` is missing."""

Point = tuple[float, float, float]
Colour = tuple[float, float, float, float]
_WHITE, _GREY, _BLUE = (1.0, 1.0, 1.0, 1.0), (0.6, 0.6, 0.6, 0.6), (0.35, 0.7, 0.9, 0.6)
_GREEN, _RED, _AMBER = (0.0, 0.75, 0.5, 1.0), (0.95, 0.15, 0.1, 1.0), (1.0, 0.7, 0.0, 1.0)
_VIOLET = (0.8, 0.5, 0.9, 0.7)


class _Shape(NamedTuple):
    namespace: str
    kind: int
    colour: Colour
    size_m: float
    points: Sequence[Point]
    """Of a text, the one at which it stands."""
    text: str = ""


class Markers:
    def __init__(self, node: Any) -> None:
        self._publisher: Any = None
        self._shown: dict[tuple[str, int], str] = {}
        """The frame of each marker that was last sent."""
        try:
            self._array = message_class("visualization_msgs/msg/MarkerArray")
        except InputError:
            node.get_logger().info(f"there is no {TOPIC}: visualization_msgs is not installed")
            return
        self._marker = message_class("visualization_msgs/msg/Marker")
        self._point = message_class("geometry_msgs/msg/Point")
        self._publisher = node.create_publisher(self._array, TOPIC, 1)

    def update(self, ros_ns: int, connections: Connections, decision: Decision) -> None:
        """Call it every ``PERIOD_NS``."""
        if not (self._publisher and self._publisher.get_subscription_count()):
            return
        earlier, self._shown, markers = self._shown, {}, []
        counts: Counter[str] = Counter()
        for frame, shapes in _pictures(ros_ns, connections, decision):
            for shape in filter(lambda shape: shape.points, shapes):
                key = shape.namespace, counts[shape.namespace]
                counts[shape.namespace] += 1
                self._shown[key] = frame
                markers.append(self._draw(self._blank(ros_ns, frame, key), shape))
        for key in earlier.keys() - self._shown.keys():
            markers.append(self._blank(ros_ns, earlier[key], key))
            markers[-1].action = _DELETE
        self._publisher.publish(self._array(markers=markers))

    def _blank(self, ros_ns: int, frame: str, key: tuple[str, int]) -> Any:
        marker = self._marker()
        marker.header.stamp.sec, marker.header.stamp.nanosec = divmod(ros_ns, NS_PER_S)
        marker.header.frame_id, (marker.ns, marker.id) = frame.lstrip("/"), key
        return marker

    def _draw(self, marker: Any, shape: _Shape) -> Any:
        # A locked marker uses the latest transform, so it never waits for one as new as its stamp.
        marker.type, marker.frame_locked, marker.lifetime.sec = shape.kind, True, LIFETIME_S
        colour, scale = marker.color, marker.scale
        colour.r, colour.g, colour.b, colour.a = shape.colour
        points = [self._point(x=float(x), y=float(y), z=float(z)) for x, y, z in shape.points]
        if shape.kind == _TEXT:
            marker.text, marker.pose.position, scale.z = shape.text, points[0], shape.size_m
        else:
            marker.points, scale.x = points, shape.size_m
            if shape.kind == _SPHERES:
                scale.y = scale.z = shape.size_m
        return marker


def _pictures(
    ros_ns: int, connections: Connections, decision: Decision
) -> Iterator[tuple[str, Iterable[_Shape]]]:
    """Shapes, by the frame that they are in."""
    colour, culprit = _RED if decision.stop else _GREEN, None
    owner = connections.feeds.get(decision.source or "")
    if owner and decision.reason in (*SIGHTINGS, Cause.STARTUP) and SIGHTINGS & {*decision.causes}:
        culprit = owner.culprit()
    if path := connections.scene.path:
        own = culprit if owner and owner.source.follows_robot else None
        yield path.robot.frame, (*_robot(path, decision, colour), *_tracked(path, own))
    for feed in connections.feeds.values():
        if feed.scene.needs_positions:
            yield from _fixed_zone(ros_ns, feed, colour, culprit if feed is owner else None)


# The stopping path


def _robot(path: StoppingPath, decision: Decision, colour: Colour) -> Iterator[_Shape]:
    yield _lines("footprint", _WHITE, footprint_outline(path.footprint))
    for each in path.paths():
        yield _lines("path", colour, path_outline(each, path.footprint))
    for camera in path.cameras.values():
        if not camera.is_lost:
            yield _lines("view", _BLUE, _view(camera))
    if decision.reason:
        yield _label("decision", colour, (0.0, 0.0, 0.0), f"stop ({decision.reason.word})")


def _view(camera: Camera) -> list[Segment]:
    if camera.view is None:
        return []
    middle, half_rad = camera.view
    steps = math.ceil(half_rad * 5)
    turns = (cmath.rect(_VIEW_M, half_rad * step / steps) for step in range(-steps, steps + 1))
    arc = [camera.eye + middle * turn for turn in turns]
    return list(pairwise(arc)) if half_rad >= math.pi else closed([camera.eye, *arc])


def _tracked(path: StoppingPath, culprit: Seen | None) -> Iterator[_Shape]:
    def where(seen: Seen) -> Point:
        return _on_floor(path.camera(seen.source).eye if seen.place is None else seen.place)

    def words(seen: Seen) -> str:
        return f"{seen.source}: {seen.words()}" + ", place unknown" * (seen.place is None)

    def is_faint(seen: Seen) -> bool:
        return seen.score < path.source(seen.source).lowest_alarm

    found = sorted(path.objects(), key=lambda seen: (is_faint(seen), abs(seen.place or 0)))
    placed = [(seen, seen.place) for seen in found[:MOST_OBJECTS] if seen.place is not None]
    groups: dict[tuple[str, Colour], list[Point]] = {}
    for seen, place in placed:
        group = ("remembered", _VIOLET) if seen.remembered else ("seen", _AMBER)
        groups.setdefault(("faint", _GREY) if is_faint(seen) else group, []).append(
            _on_floor(place)
        )
    for (namespace, colour), points in groups.items():
        yield _Shape(namespace, _SPHERES, colour, _OBJECT_M, points)
    # Each line ends where its object will be in a second.
    yield _lines("moving", _AMBER, [(at, at + s.velocity) for s, at in placed if s.velocity])
    for seen in found[:MOST_LABELS]:
        if not (is_faint(seen) or (culprit and seen.row is culprit.row)):
            yield _label("label", _WHITE, where(seen), words(seen))
    if culprit:
        if culprit.place is not None:
            yield _Shape("culprit", _SPHERES, _RED, 1.5 * _OBJECT_M, [where(culprit)])
        yield _label("culprit", _RED, where(culprit), words(culprit))


# Fixed zones


def _fixed_zone(
    ros_ns: int, feed: Feed, colour: Colour, culprit: Seen | None
) -> Iterator[tuple[str, Iterable[_Shape]]]:
    """In the frame of the detector's messages, which is the one that the zone is in."""
    latest, last, check = feed.latest(), feed.watch.last, feed.checks[0]
    if not (frame := (latest and latest.frame_id) or check.frame_id):
        return
    is_fresh = last and ros_ns - last.ros_ns <= to_ns(feed.source.timeout_s)
    rows = [row for row in latest.rows if row[1].listed] if latest and is_fresh else []
    rows.sort(key=lambda row: (not feed.scene.counts(row), -row[0]))
    seen: list[Point] = []
    faint: list[Point] = []
    for row in rows[:MOST_OBJECTS]:
        if point := _position(row[7:]):
            (faint if row[0] < feed.source.lowest_alarm else seen).append(point)
    shapes = [
        _Shape("zone", _LINES, colour, _LINE_M, _box(feed.source, check.axes)),
        _Shape("seen", _SPHERES, _AMBER, _OBJECT_M, seen),
        _Shape("faint", _SPHERES, _GREY, _OBJECT_M, faint),
    ]
    if culprit:
        if point := culprit.row and _position(culprit.row[7:]):
            shapes.append(_Shape("culprit", _SPHERES, _RED, 1.5 * _OBJECT_M, [point]))
        words = f"{feed.name}: {culprit.words()}"
        shapes.append(_label("culprit", _RED, point or (0.0, 0.0, 0.0), words, check.axes))
    yield frame, shapes


def _box(source: Source, axes: Axes) -> list[Point]:
    """The ends of its edges. An open side is drawn far off, and an open height is drawn flat."""
    zone, vertical = source.reading.zone, 1 if axes is Axes.OPTICAL else 2
    sides = []
    for axis, bounds in enumerate((zone.x_m, zone.y_m, zone.z_m)):
        low, high = bounds or (None, None)
        open_m = 0.0 if axis == vertical and low is high is None else _OPEN_SIDE_M
        low = min(high or 0.0, 0.0) - open_m if low is None else low
        sides.append(sorted({low, max(low, 0.0) + open_m if high is None else high}))
    corners = [(x, y, z) for x, y, z in product(*sides)]
    return [
        end
        for ends in combinations(corners, 2)
        if sum(a != b for a, b in zip(*ends, strict=True)) == 1
        for end in ends
    ]


def _position(position: Sequence[float]) -> Point | None:
    """A type may have no height. A viewer refuses a whole marker for one number out of range."""
    x, y, z = (0.0 if math.isnan(part) else part for part in position)
    return (x, y, z) if 0 < abs(x) + abs(y) + abs(z) < _FARTHEST_M else None


# Shapes


def _on_floor(place: complex) -> Point:
    return place.real, place.imag, 0.0


def _lines(namespace: str, colour: Colour, segments: Iterable[Segment]) -> _Shape:
    ends = [_on_floor(end) for segment in segments for end in segment]
    return _Shape(namespace, _LINES, colour, _LINE_M, ends)


def _label(
    namespace: str, colour: Colour, point: Point, text: str, axes: Axes = Axes.BODY
) -> _Shape:
    x, y, z = point
    above = (x, y - _ABOVE_M, z) if axes is Axes.OPTICAL else (x, y, z + _ABOVE_M)
    return _Shape(namespace, _TEXT, colour, _TEXT_M, [above], printable(text))
