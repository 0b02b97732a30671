import cmath
import math
import random
from dataclasses import replace

import pytest

from decision_node.core.inputs import Twist
from decision_node.scene.path import Footprint, Path, Pose
from test.support.encounters import moving, random_robot, random_twist
from test.support.floor import STILL, TICK_S, Person, closing_mps
from test.support.scripted_scene import make_robot

FORKS = (
    *((0.2, 0.5), (1.2, 0.5), (1.2, 0.6), (-0.4, 0.6)),
    *((-0.4, -0.6), (1.2, -0.6), (1.2, -0.5), (0.2, -0.5)),
)
WAIST = (
    *((0.8, 0.4), (0.6, 0.4), (0.6, 0.1), (-0.6, 0.1)),
    *((-0.6, 0.4), (-0.8, 0.4), (-0.8, -0.4), (0.8, -0.4)),
)


def path(*twist, extra_m=0.0, **values):
    robot = make_robot(**values)
    return Path(robot, Footprint(robot), Twist(*twist), extra_m)


@pytest.mark.parametrize(("speed_mps", "extra_m"), [(0.2, 0), (1.5, 0), (-1.0, 0), (0.5, 0.25)])
def test_a_straight_path_is_the_reaction_the_braking_and_the_clearance_long(speed_mps, extra_m):
    end_m = 0.4 + 0.4 * abs(speed_mps) + speed_mps**2 / 2 + extra_m + 0.15 + 0.25
    straight = path(speed_mps, extra_m=extra_m)
    assert straight.holds(math.copysign(end_m - 0.005, speed_mps) + 0j)
    assert not straight.holds(math.copysign(end_m + 0.005, speed_mps) + 0j)


def test_a_straight_path_is_the_footprint_and_the_clearance_wide():
    assert path(1.5).holds(1 + 0.69j)
    assert not path(1.5).holds(1 + 0.71j)


@pytest.mark.parametrize("place", [-0.5 + 0j, 0.35j, -0.45 - 0.35j])
def test_someone_within_the_clearance_does_not_count_while_the_gap_does_not_narrow(place):
    assert not path(1.0).holds(place)


def test_a_spin_sweeps_a_boxs_corners_and_nothing_of_a_disc():
    assert path(0, 0, 1.0).holds(0.3 + 0.65j)
    assert not path(0, 0, 1.0).holds(1.0j)
    assert not path(0, 0, 1.0, radius_m=0.4).holds(0.45j)


def test_an_arc_holds_the_inside_of_the_turn_and_the_way_straight_on():
    arc = path(1.5, 0, 1.0)
    assert arc.holds(1.5j + cmath.rect(1.5, -0.3))
    assert arc.holds(2.0 - 0.3j)
    assert not arc.holds(1.0 - 1.0j)


def test_a_walker_counts_if_their_way_crosses_the_path():
    assert path(1.0).holds(1 + 3j, -6j)
    assert not path(1.0).holds(1 + 3j, -2j)
    assert not path(1.0).holds(3 + 3j, -6j)


def test_someone_who_follows_the_robot_does_not_walk_through_it():
    assert not path(1.0).holds(-1 + 0j, 3 + 0j)
    assert not path(1.0, radius_m=0.4).holds(-1 + 0.1j, 3 + 0j)


def test_a_notch_in_the_side_does_not_slide_into_someone():
    assert path(0.5, footprint=WAIST).holds(0.5j)


def test_forks_may_back_away_from_someone_between_them_and_do_nothing_else():
    assert not Footprint(make_robot(footprint=FORKS)).holds(0.7 + 0j)
    assert Footprint(make_robot(footprint=FORKS)).holds(0.7 + 0.55j)
    assert not path(-0.5, footprint=FORKS).holds(0.7 + 0j)
    for twist in ((0.5,), (0, 0.5), (0, 0, 0.5), (-0.5, 0, 0.5)):
        assert path(*twist, footprint=FORKS).holds(0.7 + 0j)


def test_a_turn_of_many_circles_is_drawn_as_one():
    spin = path(0, 0, 100.0)
    assert spin.holds(0.85j)
    assert sum(map(len, spin.poses(0.1))) < 40


def test_a_steady_twist_leads_round_a_circle():
    place, heading = Pose(1 + 1j, 1j).after(math.pi + 0j, math.pi / 2)
    assert (place, heading) == (pytest.approx(-1 + 3j), pytest.approx(-1))


def test_the_path_holds_whomever_a_braking_robot_would_touch():
    """Whenever within its reaction it brakes, and however its axes do. The margin is 0.1 m."""
    rng, touched = random.Random(0), 0
    for seed in range(600):
        e = random_robot(rng, seed, margin_m=0.1)
        twist = random_twist(rng, e, spin=rng.random() < 0.1)
        states = [moving(twist)]
        for _ in range(int(rng.choice([1, rng.random()]) * e.robot.reaction_s / TICK_S)):
            states.append(e.base.step(states[-1], twist))
        while not states[-1].is_still:
            states.append(e.base.step(states[-1], STILL))
        swept = Path(e.robot, Footprint(e.robot), Twist(*twist))
        for _ in range(6):
            x, y = rng.choice(states[len(states) // 2 :]).to_floor(*e.body.edge_point(rng))
            away = cmath.rect(0.23, rng.uniform(0, math.tau))
            person = Person(x + away.real, y + away.imag)
            closing = (closing_mps(e.body, state, person, 0) for state in states)
            if e.body.distance_m(*person[:2]) > 0.3 and next(filter(None, closing), 0) > 0.01:
                touched += 1
                assert swept.holds(complex(*person[:2])), seed
    assert touched > 1000


def test_the_boxes_and_long_steps_agree_with_walking_every_leg_in_small_steps():
    rng, held = random.Random(1), 0
    for seed in range(120):
        e = random_robot(rng, seed)
        footprint, twist = Footprint(e.robot), Twist(*random_twist(rng, e, rng.random() < 0.2))
        swept = Path(e.robot, footprint, twist)
        wider = Path(replace(e.robot, margin_m=e.robot.margin_m + 0.02), footprint, twist)
        legs = list(swept.poses(0.05))
        for _ in range(8):
            around = cmath.rect(rng.uniform(0, 0.9) + e.body.reach_m, rng.uniform(0, math.tau))
            place = rng.choice(rng.choice(legs)).outward(around)
            least_m = min(footprint.gap(pose.inward(place))[0] for leg in legs for pose in leg)
            if least_m > swept.clearance_m + 0.03:
                assert not swept.holds(place), seed
            elif least_m <= swept.clearance_m < footprint.gap(place)[0] - 0.03:
                held += 1
                assert wider.holds(place), seed
                assert wider.holds(place - 1e-3j, 2e-3j), seed
    assert held > 100
