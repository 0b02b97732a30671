"""The tree of frames, as far as ``/tf_static`` and ``/tf`` have shown it."""

from __future__ import annotations

import math
import re
from collections import deque
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from decision_node.core.units import NS_PER_S

MAX_FRAMES = 2000
TOLERANCE_NS, LOCALISER_TOLERANCE_NS = NS_PER_S // 5, 2 * NS_PER_S
"""A moving link is unknown when no transform is stamped this near the time that is asked for.
One between two frames of the world changes slowly, and a localiser dates it ahead."""
WORLD_FRAME = re.compile(r"(^|[/_])(map|odom|world|earth|utm)(_combined|_frame|_ned|_enu)?$", re.I)
_HISTORY, _MAX_DEPTH = 128, 64

Vector = tuple[float, ...]


class Transform(NamedTuple):
    """Takes a child frame's places to its parent's."""

    origin_m: Vector = (0.0, 0.0, 0.0)
    rotation: Vector = (1.0, 0.0, 0.0, 0.0, 1.0, 0.0, 0.0, 0.0, 1.0)
    """A matrix, row by row."""

    @classmethod
    def of_quaternion(cls, origin_m: Sequence[float], xyzw: Sequence[float]) -> Transform:
        length = math.hypot(*xyzw)
        x, y, z, w = (part / length for part in xyzw)
        rotation = (
            *(1 - 2 * (y * y + z * z), 2 * (x * y - z * w), 2 * (x * z + y * w)),
            *(2 * (x * y + z * w), 1 - 2 * (x * x + z * z), 2 * (y * z - x * w)),
            *(2 * (x * z - y * w), 2 * (y * z + x * w), 1 - 2 * (x * x + y * y)),
        )
        return cls(tuple(origin_m), rotation)

    @classmethod
    def of_angles(cls, origin_m: Sequence[float], rpy_deg: Sequence[float]) -> Transform:
        """Roll, pitch and yaw about the fixed axes, as in a URDF."""
        whole = cls(tuple(map(float, origin_m)))
        for axis in (2, 1, 0):
            half = math.radians(rpy_deg[axis]) / 2
            xyz = [math.sin(half) * (axis == each) for each in range(3)]
            whole = whole.then(cls.of_quaternion((0.0, 0.0, 0.0), (*xyz, math.cos(half))))
        return whole

    def turn(self, vector: Sequence[float]) -> Vector:
        (x, y, z), r = vector, self.rotation
        return tuple(r[i] * x + r[i + 1] * y + r[i + 2] * z for i in (0, 3, 6))

    def then(self, child: Transform) -> Transform:
        """This one followed, down the tree, by a child's."""
        origin_m = tuple(
            a + b for a, b in zip(self.origin_m, self.turn(child.origin_m), strict=True)
        )
        columns = [self.turn(child.rotation[i::3]) for i in range(3)]
        return Transform(origin_m, tuple(column[i] for i in range(3) for column in columns))

    def inverse(self) -> Transform:
        back = Transform(rotation=tuple(self.rotation[i + j] for i in range(3) for j in (0, 3, 6)))
        return back._replace(origin_m=back.turn([-part for part in self.origin_m]))


class Link(NamedTuple):
    """One transform of a message."""

    stamp_ns: int
    parent: str
    child: str
    origin_m: Vector
    xyzw: Vector


class Found(NamedTuple):
    transform: Transform
    static: bool
    on_robot: bool
    """False if the frame stays behind when the robot moves, as ``map`` does."""


class TransformTree:
    def __init__(self) -> None:
        self._static: dict[str, Link] = {}
        self._moving: dict[str, deque[Link]] = {}
        self._known: dict[tuple[str, str], Found | None] = {}
        self.version = 0
        """Rises when a static transform changes."""

    def add(self, link: Link, static: bool) -> None:
        """A transform that is not finite or has no rotation is left out, as tf2 leaves it out."""
        usable = math.isfinite(sum(link.origin_m)) and 0.9 < math.hypot(*link.xyzw) < 1.1
        link = link._replace(parent=link.parent.lstrip("/"), child=link.child.lstrip("/"))
        known = self._static if static else self._moving
        if not usable or (len(known) >= MAX_FRAMES and link.child not in known):
            return
        if static:
            if self._static.get(link.child, link._replace(parent=""))[1:] != link[1:]:
                self._static[link.child], self._known = link, {}
                self.version += 1
            return
        history = self._moving.setdefault(link.child, deque(maxlen=_HISTORY))
        if history and (link.parent != history[-1].parent or link.stamp_ns < history[-1].stamp_ns):
            history.clear()
        history.append(link)

    def find(self, base: str, frame: str, stamp_ns: int | None = None) -> Found | None:
        """Where a frame lies in the base's. Without a stamp, only static transforms are used."""
        base, frame = base.lstrip("/"), frame.lstrip("/")
        if (base, frame) not in self._known:
            if len(self._known) > MAX_FRAMES:
                self._known.clear()
            self._known[base, frame] = self._search(base, frame, None)
        fixed = self._known[base, frame]
        return fixed if fixed or stamp_ns is None else self._search(base, frame, stamp_ns)

    def _search(self, base: str, frame: str, stamp_ns: int | None) -> Found | None:
        above_base = {name: rest for name, *rest in self._upwards(base, stamp_ns)}
        for name, transform, static in self._upwards(frame, stamp_ns):
            if name in above_base:
                of_base, base_static = above_base[name]
                assert isinstance(of_base, Transform)
                whole = of_base.inverse().then(transform)
                return Found(whole, static and bool(base_static), bool(base_static))
        return None

    def _upwards(self, name: str, stamp_ns: int | None) -> Iterator[tuple[str, Transform, bool]]:
        transform, static = Transform(), True
        for _ in range(_MAX_DEPTH):
            yield name, transform, static
            static &= name in self._static
            if not (link := self._static.get(name) or self._link_at(name, stamp_ns)):
                return
            name = link.parent
            transform = Transform.of_quaternion(link.origin_m, link.xyzw).then(transform)

    def _link_at(self, child: str, stamp_ns: int | None) -> Link | None:
        if stamp_ns is None or not (history := self._moving.get(child)):
            return None
        later = earlier = history[-1]
        for earlier in reversed(history):
            if earlier.stamp_ns <= stamp_ns:
                break
            later = earlier
        if not earlier.stamp_ns < stamp_ns < later.stamp_ns:
            nearest = earlier if earlier.stamp_ns <= stamp_ns else later
            most_ns = LOCALISER_TOLERANCE_NS if WORLD_FRAME.search(child) else TOLERANCE_NS
            return nearest if abs(stamp_ns - nearest.stamp_ns) <= most_ns else None
        share = (stamp_ns - earlier.stamp_ns) / (later.stamp_ns - earlier.stamp_ns)
        same_side = sum(a * b for a, b in zip(earlier.xyzw, later.xyzw, strict=True)) >= 0
        xyzw = later.xyzw if same_side else tuple(-part for part in later.xyzw)
        return earlier._replace(
            origin_m=_between(earlier.origin_m, later.origin_m, share),
            xyzw=_between(earlier.xyzw, xyzw, share),
        )


def _between(first: Vector, second: Vector, share: float) -> Vector:
    return tuple(a + share * (b - a) for a, b in zip(first, second, strict=True))
