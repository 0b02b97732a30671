import math

import pytest

from decision_node.core.decision import Cause
from decision_node.sim.geometry import Pose, TrueScene
from decision_node.sim.metrics import PoseSample, measure

STEP_S = 0.01
AWAY = Pose(0, 50)


def drive(person=AWAY, stop_s=(0, 0), reason=Cause.HAZARD):
    """Eight seconds from rest at x = 0, at up to 1 m/s and 1 m/s²."""
    samples, x_m, speed = [], 0.0, 0.0
    for step in range(800):
        stopped = stop_s[0] < step * STEP_S <= stop_s[1]
        speed = max(speed - STEP_S, 0) if stopped else min(speed + STEP_S, 1)
        x_m += speed * STEP_S
        scene = TrueScene(step * 10_000_000, Pose(x_m, 0), person, AWAY)
        samples.append(PoseSample(scene, 0, True, reason if stopped else None))
    return measure(samples)


@pytest.mark.parametrize(
    ("robot", "person", "hazard", "clearance_m"),
    [
        (Pose(0, 0), Pose(2.09, 0), True, 1.49),
        (Pose(0, 0), Pose(2.11, 0), False, 1.51),
        (Pose(0, 0), Pose(0.35, 0.79), True, 0.24),
        (Pose(0, 0), Pose(0.35, -0.81), False, 0.26),
        (Pose(0, 0), Pose(0.65, 0.7), True, 0.25),
        (Pose(0, 0), Pose(0.5, 0), True, 0),
        (Pose(0, 0), Pose(-1, 0), False, 0.4),
        (Pose(1, 0, math.pi), Pose(0, 0), True, 0.4),
    ],
)
def test_hazard_and_clearance_follow_from_true_poses(robot, person, hazard, clearance_m):
    scene = TrueScene(0, robot, person, AWAY)
    assert (scene.hazard, scene.clearance_m) == (hazard, pytest.approx(clearance_m))


def test_driving_through_a_person_is_one_contact_and_loses_no_time():
    figures = drive(Pose(4, 0))
    assert (figures.events, figures.contacts, figures.least_clearance_m) == (1, 1, 0)
    assert figures.stopping_distance_max_m is None
    assert figures.time_lost_s == pytest.approx(0, abs=0.02)


def test_stop_for_a_hazard_gives_the_braking_distance_and_the_gap_left():
    figures = drive(Pose(3.6, 0), stop_s=(2, 9))
    assert (figures.stops, figures.false_stops, figures.contacts) == (1, 0, 0)
    assert figures.stopping_distance_median_m == pytest.approx(0.5, abs=0.02)
    assert figures.least_clearance_m == pytest.approx(1, abs=0.02)


def test_stop_with_no_hazard_is_false_and_costs_its_length():
    figures = drive(stop_s=(2, 4))
    assert (figures.events, figures.false_stops, figures.fault_stops) == (0, 1, 0)
    assert figures.false_stop_s == pytest.approx(2, abs=0.02)
    assert figures.time_lost_s == pytest.approx(2, abs=0.02)


def test_stop_for_a_fault_is_not_false():
    figures = drive(stop_s=(2, 4), reason=Cause.STALE)
    assert (figures.false_stops, figures.fault_stops) == (0, 1)


@pytest.mark.parametrize("stop_s", [(0.5, 3), (2, 2.5)], ids=["too slow", "released early"])
def test_stopping_distance_needs_a_whole_stop_from_full_speed(stop_s):
    assert drive(stop_s=stop_s).stopping_distance_median_m is None
