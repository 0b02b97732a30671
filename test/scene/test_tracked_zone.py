import math
import random

import pytest

from decision_node.core.decision import Cause
from decision_node.core.policy import Zone
from decision_node.scene.detections import Detection, ObjectClass, Observation
from decision_node.scene.scene import Scene
from decision_node.scene.tracked_zone import TrackedZone
from decision_node.scene.tracks import MAX_TRACKS
from test.support.closed_loop import detection
from test.support.scripted_scene import tracked_source

NEAR = Zone(x_m=(0, 2), y_m=(-1, 1))
TALL = Zone(x_px=(200, 400), min_height_px=100)


def sights(zone, frames, **tracking):
    tracked = TrackedZone("front", tracked_source(zone=zone, **tracking))
    return [
        tracked.see(index / 10, Observation(0, "camera", rows)) for index, rows in enumerate(frames)
    ]


@pytest.mark.parametrize("zone", [NEAR, TALL, Zone(z_m=(0, 1)), Zone()])
def test_with_no_evidence_and_no_memory_it_scores_as_the_plain_zone_does(zone):
    rng = random.Random(0)

    def row():
        # Few values, so that different detections often share a middle.
        middle, half = rng.choice([150, 300]), rng.choice([20, 80, math.nan])
        box = Detection.boxed(rng.random(), middle - half, 200 - half, middle + half, 200 + half)
        x_m, y_m, z_m = (rng.choice([0, 1, 2, 3, math.nan]) for _ in range(3))
        return box._replace(
            object_class=ObjectClass("a", 0, rng.random() < 0.9), x_m=x_m, y_m=y_m, z_m=z_m
        )

    frames = [[row() for _ in range(rng.randint(0, 6))] for _ in range(1000)]
    scores = [sight.score for sight in sights(zone, frames, memory_s=0)]
    assert scores == [Scene(zone).score(rows) for rows in frames]


def test_someone_lost_in_the_zone_is_remembered_and_said_to_be():
    *_, sight = sights(NEAR, [[detection(0.9, 1, 0)]] * 10 + [[]] * 5)
    assert (sight.score, sight.remembered, sight.culprit.remembered) == (0.9, 0.9, True)


def test_someone_who_walks_out_of_the_zone_counts_no_longer():
    scores = [s.score for s in sights(NEAR, [[detection(0.9, 1, i / 10)] for i in range(13)])]
    assert scores == [0.9] * 11 + [0, 0]


@pytest.mark.parametrize(
    ("zone", "walk"),
    [
        (NEAR, [detection(0.9, 1, 3 - i / 10) for i in range(22)]),
        (TALL, [Detection.boxed(0.9, 10 * i - 65, 100, 10 * i - 5, 300) for i in range(22)]),
    ],
)
def test_evidence_gathered_outside_the_zone_counts_on_entering_it(zone, walk):
    scores = [sight.score for sight in sights(zone, [[], *([row] for row in walk)], evidence_s=0.3)]
    assert next(filter(None, scores)) > 0.89


def test_too_many_objects_are_an_overload_for_as_long_as_they_last():
    crowd = [detection(0.1, 10 + 2 * i, 0) for i in range(MAX_TRACKS + 1)]
    assert [sight.fault for sight in sights(NEAR, [crowd, []])] == [Cause.OVERLOAD, None]
