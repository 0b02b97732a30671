"""The synthetic detector: the simulator's ground truth with seeded noise, misses and phantoms.

Its errors are invented. They exercise the tools, and say nothing about any real detector.
The aisle's gives boxes, and the hall's gives positions.
The aisle's runs as ``python -m decision_node.sim.synthetic --ros-args -p seed:=N``.
"""

from __future__ import annotations

import math
import random
import sys
from collections.abc import Sequence
from contextlib import closing
from typing import ClassVar, NamedTuple

from decision_node.core.units import NS_PER_S
from decision_node.sim.geometry import (
    ACTOR_HEIGHT_M,
    ACTOR_RADIUS_M,
    CAMERA_HEIGHT_M,
    CAMERA_SETBACK_M,
    FOCAL_PX,
    HALF_LENGTH_M,
    IMAGE_PX,
    Pose,
    TrueScene,
)

PERIOD_NS = NS_PER_S // 10

# A score's logit is a mean, plus a look that lasts for a whole pass, plus each frame's noise.
_PERSON_LOGIT = 1.0
_COAT_STAND_LOGIT = -1.2
_PHANTOM_LOGIT = -1.5
_LOOK_SD = 1.0
_FRAME_SD = 0.6
_MISS_CHANCE = 0.03
_PHANTOM_CHANCE = 0.02
_BURST_FRAMES = (1, 3)
_RANGE_ERROR = 0.02
_LOWEST_SCORE = 0.05
_PLACE_ERROR_M = 0.02
_DEPTH_RANGE_M = (0.3, 8.0)


class ScoredBox(NamedTuple):
    score: float
    left_px: float
    top_px: float
    right_px: float
    bottom_px: float


class SyntheticDetector:
    """Draws afresh for each pass, so that policies meet the same looks however long they stop."""

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._passes = 0
        self._eastward: bool | None = None
        self._rng = random.Random()
        self._person_logit = self._coat_stand_logit = 0.0
        self._misses_left = 0
        self._phantoms: list[ScoredBox | None] = []

    def detect(self, scene: TrueScene) -> list[ScoredBox]:
        if (eastward := math.cos(scene.robot.yaw_rad) > 0) != self._eastward:
            self._eastward = eastward
            self._begin_pass()
        rng = self._rng
        if not self._misses_left and rng.random() < _MISS_CHANCE:
            self._misses_left = rng.randint(*_BURST_FRAMES)
        if not self._phantoms and rng.random() < _PHANTOM_CHANCE:
            phantom = rng.gauss(_PHANTOM_LOGIT, _LOOK_SD), rng.uniform(1, 3), rng.uniform(-1, 1)
            self._phantoms = [self._see(*phantom) for _ in range(rng.randint(*_BURST_FRAMES))]

        person = self._see(self._person_logit, *scene.from_bumper(scene.person))
        boxes = [
            None if self._misses_left else person,
            self._see(self._coat_stand_logit, *scene.from_bumper(scene.coat_stand)),
            self._phantoms.pop() if self._phantoms else None,
        ]
        self._misses_left = max(self._misses_left - 1, 0)
        return [box for box in boxes if box]

    def _begin_pass(self) -> None:
        self._passes += 1
        self._misses_left, self._phantoms = 0, []
        self._rng.seed(f"{self._seed} {self._passes}")
        self._person_logit = self._rng.gauss(_PERSON_LOGIT, _LOOK_SD)
        self._coat_stand_logit = self._rng.gauss(_COAT_STAND_LOGIT, _LOOK_SD)

    def _see(self, logit: float, ahead_m: float, left_m: float) -> ScoredBox | None:
        """Something of a person's size through a pinhole camera, cut to the image."""
        score = 1 / (1 + math.exp(-self._rng.gauss(logit, _FRAME_SD)))
        depth_m = (CAMERA_SETBACK_M + ahead_m) * self._rng.gauss(1, _RANGE_ERROR)
        if depth_m <= 0 or score < _LOWEST_SCORE:
            return None
        px_per_m, (width_px, height_px) = FOCAL_PX / depth_m, IMAGE_PX
        box = ScoredBox(
            score,
            max(width_px / 2 - (left_m + ACTOR_RADIUS_M) * px_per_m, 0),
            max(height_px / 2 - (ACTOR_HEIGHT_M - CAMERA_HEIGHT_M) * px_per_m, 0),
            min(width_px / 2 - (left_m - ACTOR_RADIUS_M) * px_per_m, width_px),
            min(height_px / 2 + CAMERA_HEIGHT_M * px_per_m, height_px),
        )
        return box if box.left_px < box.right_px else None


class Frames(NamedTuple):
    stamp_ns: int
    found: dict[str, list[tuple[float, float, float]]]
    """For each camera: scores, each with its metres ahead of that camera and to its left."""


class DepthDetector:
    """The same errors, in positions from a camera that looks ahead and one that looks back.

    What it draws does not depend on what it sees, so every policy meets the same errors at the
    same moments of an encounter.
    """

    CAMERAS: ClassVar = {"front": 0.0, "rear": math.pi}
    """Which way each looks. It sits as far behind its bumper as the aisle's does."""

    def __init__(self, seed: int) -> None:
        self._seed, self._rng = seed, random.Random()
        self.begin(0)

    def begin(self, encounter: int) -> None:
        self._rng.seed(f"{self._seed} {encounter}")
        self._person_logit = self._rng.gauss(_PERSON_LOGIT, _LOOK_SD)
        self._misses_left = dict.fromkeys(self.CAMERAS, 0)
        self._phantoms: dict[str, list[tuple[float, float, float]]] = {n: [] for n in self.CAMERAS}

    def detect(self, scene: TrueScene, hidden: bool) -> Frames:
        """A ``hidden`` person is missed."""
        found = {}
        for name, yaw_rad in self.CAMERAS.items():
            camera = scene.robot.after(0, yaw_rad).after(HALF_LENGTH_M - CAMERA_SETBACK_M)
            found[name] = self._look(name, camera, scene.person, hidden)
        return Frames(scene.time_ns, found)

    def _look(
        self, name: str, camera: Pose, person: Pose, hidden: bool
    ) -> list[tuple[float, float, float]]:
        rng, phantoms = self._rng, self._phantoms[name]
        if not self._misses_left[name] and rng.random() < _MISS_CHANCE:
            self._misses_left[name] = rng.randint(*_BURST_FRAMES)
        if not phantoms and rng.random() < _PHANTOM_CHANCE:
            place_m = CAMERA_SETBACK_M + rng.uniform(1, 3), rng.uniform(-1, 1)
            phantom = rng.gauss(_PHANTOM_LOGIT, _LOOK_SD), *place_m
            phantoms += [self._see(*phantom) for _ in range(rng.randint(*_BURST_FRAMES))]
        seen = self._see(self._person_logit, *camera.sees(person))
        found = [] if hidden or self._misses_left[name] else [seen]
        found += [phantoms.pop()] if phantoms else []
        self._misses_left[name] = max(self._misses_left[name] - 1, 0)
        return [each for each in found if each[0] >= _LOWEST_SCORE]

    def _see(self, logit: float, ahead_m: float, left_m: float) -> tuple[float, float, float]:
        """The score is 0 for something whose centre is out of view."""
        rng, (nearest_m, farthest_m) = self._rng, _DEPTH_RANGE_M
        score = 1 / (1 + math.exp(-rng.gauss(logit, _FRAME_SD)))
        in_view = abs(left_m) * FOCAL_PX <= ahead_m * IMAGE_PX[0] / 2
        stretch = rng.gauss(1, _RANGE_ERROR)
        return (
            score if in_view and nearest_m <= ahead_m <= farthest_m else 0.0,
            rng.gauss(ahead_m * stretch, _PLACE_ERROR_M),
            rng.gauss(left_m * stretch, _PLACE_ERROR_M),
        )


def main(arguments: Sequence[str]) -> None:
    from decision_node.ros.detector import DetectionPublisher
    from decision_node.ros.runtime import declare, ros_node
    from decision_node.sim.topics import TruePoses

    with ros_node("synthetic_detector", arguments) as (node, ending):
        detector = SyntheticDetector(declare(node, "seed", 0, "Seeds the detector's errors."))
        publisher = DetectionPublisher(node, "person")
        exposed: TrueScene | None = None
        with closing(TruePoses(node)) as poses:
            while not ending.is_set():
                for scene in poses.wait():
                    # A frame comes out one scene after its exposure: that is its latency.
                    if exposed:
                        publisher.publish(exposed.time_ns, "camera", detector.detect(exposed))
                    exposed = None if scene.time_ns % PERIOD_NS else scene


if __name__ == "__main__":
    main(sys.argv[1:])
