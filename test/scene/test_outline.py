import dataclasses
import random

import numpy as np
import pytest

from decision_node.core.inputs import Twist
from decision_node.core.policy import Robot
from decision_node.scene.outline import path_outline
from decision_node.scene.path import Footprint, Path

BOX = Robot(1.0, 0.4, 0.15, footprint=((0.4, 0.3), (0.4, -0.3), (-0.4, -0.3), (-0.4, 0.3)))
ROUND = dataclasses.replace(BOX, footprint=None, radius_m=0.3)
BARE = dataclasses.replace(BOX, margin_m=0.0, object_radius_m=0.0)


def outline(robot, twist):
    footprint = Footprint(robot)
    path = Path(robot, footprint, twist)
    return footprint, path, np.array(path_outline(path, footprint))


def test_a_straight_path_ends_where_the_robot_would_stop():
    ends = outline(BOX, Twist(1.0, 0.0, 0.0))[2]
    extent = ends.real.max(), ends.real.min(), ends.imag.max(), ends.imag.min()
    assert extent == pytest.approx((0.4 + 0.4 + 0.5 + 0.4, -0.8, 0.7, -0.7), abs=0.01)


@pytest.mark.parametrize("robot", [BOX, ROUND, BARE], ids=["box", "round", "bare"])
def test_the_outline_is_the_whole_edge_of_the_swept_ground_and_nothing_else(robot):
    rng = random.Random(0)
    twists = [
        Twist(rng.uniform(-1.5, 1.5), rng.uniform(-0.5, 0.5), rng.uniform(-1, 1)) for _ in "123456"
    ]
    for twist in [*twists, Twist(0.0, 0.0, 1.0)]:
        footprint, path, segments = outline(robot, twist)
        poses = [pose for leg in path.poses(0.03) for pose in leg]
        for middle in segments.mean(axis=1):
            gap_m = min(footprint.gap(pose.inward(complex(middle)))[0] for pose in poses)
            assert gap_m == pytest.approx(path.clearance_m, abs=0.06)
        # It has no hole in it: wherever a segment ends, another begins.
        assert abs(segments[:, 1, None] - segments[:, 0]).min(axis=1).max() < 0.01


def test_an_absurd_velocity_costs_no_more_than_a_few_hundred_lines():
    assert len(outline(BOX, Twist(100.0, 100.0, 100.0))[2]) < 500
