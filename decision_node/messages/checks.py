"""Ways in which a source reads every message without error, and still cannot protect anybody.

``inspect``, the node and the offline tools show a check some of a topic's messages, and repeat
its warnings. No decision depends on it.
"""

from __future__ import annotations

import difflib
import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from functools import lru_cache
from typing import Any

from decision_node.core.policy import Reading, Scale, Zone
from decision_node.messages import places
from decision_node.messages.classes import class_key
from decision_node.messages.layout import Layout
from decision_node.messages.places import is_optical
from decision_node.messages.plans import driver_plan
from decision_node.messages.presets import Selection, presets, select_fields
from decision_node.messages.reader import InvalidMessage, Reader, compile_reader
from decision_node.messages.walk import compile_walk
from decision_node.scene.detections import Detection
from decision_node.scene.scene import Scene, limits
from decision_node.scene.transforms import WORLD_FRAME

_BASE = re.compile(r"base_(link|footprint)", re.I)
_LEAST_POSITIONS = 3


class Axes(Enum):
    BODY = "x ahead, y left, z up"
    OPTICAL = "x right, y down, z ahead"
    FIXED = "fixed to the world"
    UNKNOWN = "axes unknown"


def axes_of(frame_id: str, along_z: int, elsewhere: int) -> Axes:
    """From the frame's name where that settles it; else from where the detections lay.

    Drivers often publish optical positions under a name such as ``camera_link``.
    """
    if is_optical(frame_id.encode()):
        return Axes.OPTICAL
    if WORLD_FRAME.search(frame_id):
        return Axes.FIXED
    if _BASE.search(frame_id):
        return Axes.BODY
    if along_z + elsewhere >= _LEAST_POSITIONS:
        return Axes.OPTICAL if along_z > 2 * elsewhere else Axes.BODY
    return Axes.BODY if frame_id and "cam" not in frame_id.lower() else Axes.UNKNOWN


def lies_along_z(position: tuple[float, float, float]) -> bool:
    """True of nearly all that a camera sees in its optical frame, and of little in any other."""
    x, y, z = position
    return z > 0 and not (abs(x) >= z or abs(y) >= z)  # An x or y that is not read is NaN.


def zone_problem(zone: Zone, frame_id: str | None, axes: Axes) -> str | None:
    """``frame_id`` is None for a type that has none, and until a message has given one."""
    if not Scene(zone).needs_positions:
        return None
    frame = f"frame {frame_id!r}" if frame_id else "their frame"
    (x_from, x_to), (z_from, z_to) = limits(zone.x_m), limits(zone.z_m)
    near, far = sorted((-x_from, x_to))
    one_sided = near <= 0 or (far >= 2 and far > 3 * near)
    if axes is Axes.FIXED:
        return (
            f"positions are in {frame}, which is fixed to the world, so the zone does not move "
            "with the robot; publish them in a frame on the robot"
        )
    if axes is Axes.OPTICAL and (one_sided or z_to <= 0 or -math.inf < z_from < 0):
        return (
            f"positions in {frame} are optical ({axes.value}), so the zone can miss a person "
            "straight ahead; give the width as x_m and the distance as z_m, as in "
            "{x_m: [-1, 1], z_m: [0, 3]}"
        )
    # A box around the robot that starts on the floor is as likely to be meant for these axes.
    surrounds = zone.x_m and zone.y_m and z_from == 0
    if axes is Axes.BODY and z_from >= 0 and not (one_sided or surrounds):
        return (
            f"positions in {frame} have {axes.value}, but the zone looks written for an optical "
            "frame; give the distance as x_m and the width as y_m, as in "
            "{x_m: [0, 3], y_m: [-1, 1]}"
        )
    if axes is Axes.UNKNOWN and frame_id == "":
        return "frame_id is empty, so the zone's axes cannot be checked; have the detector set it"
    return None


LOOKS_TO_WARN = 3
LOOKS_TO_WARN_AGAIN = 30
"""Once a message has shown a suspicion to be wrong, as before a detector was replaced."""

_FIRST_SAMPLES, _SAMPLE_EVERY = 32, 128
_MAX_CLASSES, _MAX_NAME = 20, 80
_FARTHEST_M = 300
_PEOPLE = {"person", "people", "pedestrian", "human", "worker", "body"}
_NEVER = "so this source can never stop the robot"


class Suspicion(Enum):
    NO_RESULTS = f"its boxes come with no results, {_NEVER}; have the detector fill in a score"
    NO_SCORES = f"its detections all score 0, {_NEVER}; name the score's field under fields"
    SPARE_SCORES = (
        "its {score} is always 0 and can never stop the robot, so {spare_score} is read in its "
        "place; check that the threshold suits that"
    )
    FRACTIONS = f"its scores are read as percent and none is over 1, {_NEVER}; set scale: unit"
    OTHER_NAMES = "it sends the class {alike!r} and none that the policy lists; list that class"
    PIXELS = (
        "its 3D boxes hold pixels, as depthai's do, so every detection counts wherever it is; "
        "set preset: depthai"
    )
    NO_POSITIONS = "its detections have no known position, so they count wherever they are"
    NOT_METRES = (
        f"its positions all lie over {_FARTHEST_M} m away, and a zone is in metres from the "
        "frame's origin; check their unit and their frame"
    )
    NORMALISED = "its boxes are fractions of the image and the zone is in pixels; use fractions"


_ABOUT_METRES = {Suspicion.PIXELS, Suspicion.NO_POSITIONS, Suspicion.NOT_METRES}


@dataclass(frozen=True)
class Habits:
    """What a topic's messages have shown of their detector, whatever the zone."""

    suspicions: tuple[tuple[Suspicion, str], ...]
    """Those that are borne out, each in words."""
    frame_id: str | None
    axes: Axes
    has_positions: bool = False
    misnamed_axes: bool = False
    """Its positions look optical, and neither their frame's name nor the preset says so."""

    def warnings(self, reading: Reading) -> list[str]:
        zone = reading.zone
        harmless = set() if Scene(zone).needs_positions else set(_ABOUT_METRES)
        if zone.stopping_path and self.has_positions:
            harmless.clear()
        limits_px = [*(zone.x_px or ()), *(zone.y_px or ()), zone.min_height_px]
        by_boxes = zone.stopping_path and not self.has_positions
        if not (by_boxes or any(limit and limit >= 2 for limit in limits_px)):
            harmless.add(Suspicion.NORMALISED)
        found = [words for suspicion, words in self.suspicions if suspicion not in harmless]
        if problem := zone_problem(zone, self.frame_id, self.axes):
            found.append(problem)
        if zone.stopping_path and self.misnamed_axes:
            found.append(
                f"its positions have z ahead, but frame {self.frame_id!r} is not named optical, so "
                "they may be placed wrongly; publish them in the camera's optical frame"
            )
        return [*(f"{reading.topic}: {words}" for words in found), *camera_warnings(reading)]


class SourceCheck:
    """A suspicion becomes a warning when several messages in a row bear it out.

    An empty scene says nothing either way.
    """

    def __init__(self, reading: Reading, layout: Layout, ros1: bool = False) -> None:
        self._reading = reading
        self._selection, self._driver, self._reader = _compile(reading, layout, ros1)
        self._listed = set(map(class_key, reading.classes or ()))
        self._streaks: Counter[Suspicion] = Counter()
        self._refuted: set[Suspicion] = set()
        self._along_z: Counter[bool] = Counter()
        self._alike: str | None = None
        self._empty_bytes, self._offered = -1, 0
        self.frame_id: str | None = None
        self.classes: list[str] = []
        """The first few that were seen."""
        self.boxes_hold_pixels = False

    @property
    def axes(self) -> Axes:
        if self._selection.optical:
            return Axes.OPTICAL
        return axes_of(self.frame_id or "", self._along_z[True], self._along_z[False])

    def sample(self, data: bytes) -> None:
        """Take every message of a topic, and look at a few that are not empty scenes."""
        if len(data) != self._empty_bytes:
            self._offered += 1
            if self._offered <= _FIRST_SAMPLES or self._offered % _SAMPLE_EVERY == 0:
                self.look(data)

    def look(self, data: bytes) -> None:
        try:
            frame_id, objects, own_scores, pixels = self._driver(data)
            found = self._reader.observe(data).detections
        except InvalidMessage:
            return  # That stops the robot, and is explained where the frame is read.
        if frame_id is not None and frame_id[:_MAX_NAME] != self.frame_id:
            self.frame_id = frame_id[:_MAX_NAME]
            self._along_z.clear()
        if not objects:
            self._empty_bytes = len(data)
            return
        self.boxes_hold_pixels |= pixels
        for suspicion, holds in (
            *self._about_scores(found, own_scores),
            *self._about_classes(found),
            *self._about_places(found, pixels),
        ):
            self._streaks[suspicion] = self._streaks[suspicion] + 1 if holds else 0
            if not holds:
                self._refuted.add(suspicion)

    def warnings(self) -> list[str]:
        return self.habits().warnings(self._reading)

    def habits(self) -> Habits:
        paths = {key: path.text.partition("[].")[2] for key, path in self._selection.paths.items()}
        suspicions = tuple(
            (suspicion, suspicion.value.format(alike=self._alike, **paths))
            for suspicion, streak in self._streaks.items()
            if streak >= (LOOKS_TO_WARN_AGAIN if suspicion in self._refuted else LOOKS_TO_WARN)
        )
        declared = self._selection.optical or is_optical((self.frame_id or "").encode())
        misnamed = self.axes is Axes.OPTICAL and not declared
        return Habits(suspicions, self.frame_id, self.axes, "x_m" in paths, misnamed)

    def _about_scores(
        self, found: Sequence[Detection], own_scores: bool
    ) -> Iterator[tuple[Suspicion, bool]]:
        selection = self._selection
        # A classifier or a plain number scores an empty scene too, and rightly gives it 0.
        has_places = not selection.paths.keys().isdisjoint(places.BOX_KEYS + places.POSITION_KEYS)
        if not (selection.detection and (has_places or not selection.preset)):
            return
        yield Suspicion.NO_RESULTS, not found
        if found:
            highest = max(each.score for each in found)
            yield Suspicion.NO_SCORES, not highest
            if highest and "spare_score" in selection.paths:
                yield Suspicion.SPARE_SCORES, not own_scores
            if highest and selection.scale is Scale.PERCENT:
                yield Suspicion.FRACTIONS, highest <= 0.01

    def _about_classes(self, found: Sequence[Detection]) -> Iterator[tuple[Suspicion, bool]]:
        """Only a name like a listed one is suspect: a room may hold nothing but chairs."""
        names = sorted({name[:_MAX_NAME] for each in found if (name := each.object_class.name)})
        self.classes = list(dict.fromkeys([*self.classes, *names]))[:_MAX_CLASSES]
        if not self._listed:
            return
        keys = {class_key(name): name for name in names[:_MAX_CLASSES]}
        if self._listed & keys.keys() or any(each.object_class.listed for each in found):
            yield Suspicion.OTHER_NAMES, False
        elif alike := [keys[key] for key in keys if any(_alike(key, k) for k in self._listed)]:
            self._alike = self._alike or alike[0]
            yield Suspicion.OTHER_NAMES, True

    def _about_places(
        self, found: Sequence[Detection], pixels: bool
    ) -> Iterator[tuple[Suspicion, bool]]:
        known = [each.position for each in found if each.position]
        if "z_m" in self._selection.paths:
            self._along_z.update(map(lies_along_z, known))
        if found:
            yield Suspicion.PIXELS, pixels
            yield Suspicion.NO_POSITIONS, not (known or pixels)
            if known and self.axes is not Axes.FIXED:
                yield Suspicion.NOT_METRES, all(any(abs(v) > _FARTHEST_M for v in p) for p in known)
        if boxes := [each.box for each in found if each.box]:
            yield Suspicion.NORMALISED, all(map(places.is_normalised, boxes))


def camera_warnings(reading: Reading) -> Iterator[str]:
    alive = reading.liveness
    if alive and not alive.camera_topic and any(alive.type == p.liveness_type for p in presets()):
        yield (
            f"{reading.topic}: darknet_ros counts on after its camera dies, so {alive.topic} "
            "cannot show a dead camera; name the camera's topic as liveness.camera_topic"
        )


# A fleet's recordings share their layouts, and compiling takes longer than reading a short one.
@lru_cache(maxsize=16)
def _compile(
    reading: Reading, layout: Layout, ros1: bool
) -> tuple[Selection, Callable[[bytes], Any], Reader]:
    reader = compile_reader(reading, layout, ros1)
    selection = select_fields(reading, layout)
    return selection, compile_walk(layout, driver_plan(selection), ros1), reader


def _alike(sent: str, listed: str) -> bool:
    """Whether two class keys may name the same thing, as ``pedestrian_3`` and ``person`` do."""
    stem = sent.strip("0123456789_-#: ")
    return {stem, listed} <= _PEOPLE or difflib.SequenceMatcher(None, stem, listed).ratio() >= 0.8
