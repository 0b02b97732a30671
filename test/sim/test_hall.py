"""The hall's routes, ground truth and figures, and the closed loop without Gazebo."""

import csv
import math
import random
from collections import Counter
from dataclasses import replace

import pytest

from decision_node.core.decision import Cause
from decision_node.policy_file import load_policy
from decision_node.sim.environment import HALL_POLICIES
from decision_node.sim.geometry import SCENE_NS, Pose, TrueScene
from decision_node.sim.hall import IN_THE_WAY, Kind, draw_course, draw_encounter, is_hazard
from decision_node.sim.hall_metrics import HallSample, as_csv, measure_hall
from decision_node.sim.kinematic import drive
from decision_node.sim.route import Leg, lay_route
from decision_node.sim.synthetic import DepthDetector

START, AWAY = Pose(0, 0), Pose(0, 50)
STRAIGHT = lay_route(START, [Leg(8, 1.5)])
LEFT_TURN = lay_route(START, [Leg(3.15, 1.5, math.pi / 2), Leg(3, 1.5)])
REVERSE = lay_route(START, [Leg(3, -0.5)])
COURSE = draw_course(12, seed=3)


def test_route_ends_where_its_legs_lead_and_is_timed_by_the_acceleration():
    assert LEFT_TURN[-1].pose == pytest.approx((2, 5, math.pi / 2), abs=0.01)
    assert REVERSE[-1].pose == pytest.approx((-3, 0, 0))
    # 1.5 s and 1.125 m to reach 1.5 m/s.
    assert STRAIGHT[79].due_s == pytest.approx(1.5 + (4 - 1.125) / 1.5, abs=0.01)


def test_longer_course_begins_alike_and_half_of_its_people_are_in_the_way():
    longer = draw_course(24, seed=3)
    assert longer[:12] == COURSE != draw_course(12, seed=4)
    assert {each.kind for each in COURSE} == set(Kind)
    assert Counter(each.kind in IN_THE_WAY for each in longer) == {True: 12, False: 12}


@pytest.mark.parametrize(
    ("route", "person", "pace_m_s", "hazard"),
    [
        # 0.6 m of reaction, 1.125 m of braking, 0.35 m to the bumper, clearance and radius.
        (STRAIGHT, Pose(2.55, 0), 0, True),
        (STRAIGHT, Pose(2.65, 0), 0, False),
        (STRAIGHT, Pose(1.5, 0.79), 0, True),
        (STRAIGHT, Pose(1.5, 0.81), 0, False),
        (STRAIGHT, Pose(2, 2, -math.pi / 2), 1, True),
        (STRAIGHT, Pose(2, 2, math.pi / 2), 1, False),
        (STRAIGHT, Pose(2, 3, -math.pi / 2), 1, False),
        (STRAIGHT, Pose(-0.65, 0), 0, False),
        (LEFT_TURN, Pose(1.8, 1.2), 0, True),
        (LEFT_TURN, Pose(2.4, -0.2), 0, False),
        (REVERSE, Pose(-1.1, 0), 0, True),
        (REVERSE, Pose(-1.3, 0), 0, False),
        (REVERSE, Pose(0.65, 0), 0, False),
        ([], Pose(0.65, 0), 0, False),
    ],
)
def test_hazard_is_who_is_in_the_lane_needed_to_stop(route, person, pace_m_s, hazard):
    assert is_hazard(START, route, person, pace_m_s) is hazard


def test_with_no_node_the_robot_keeps_its_route_and_hits_exactly_those_in_the_way():
    samples = [each for each in drive(None, COURSE, 3) if each.driving]

    in_the_way = {number for number, each in enumerate(COURSE) if each.kind in IN_THE_WAY}
    assert {each.encounter for each in samples if each.scene.clearance_m == 0} == in_the_way
    assert {each.encounter for each in samples if each.hazard} == in_the_way
    for sample in samples[::10]:
        route = COURSE[sample.encounter].route
        assert min(math.dist(sample.scene.robot[:2], each.pose[:2]) for each in route) < 0.15


def test_stopping_path_hits_nobody_and_waits_less_than_the_fixed_zone():
    fixed, path = (
        measure_hall(list(drive(load_policy(HALL_POLICIES[name]), COURSE, 3)), COURSE)
        for name in ("fixed_zone", "stopping_path")
    )
    assert path.contacts == path.fault_stops == fixed.fault_stops == fixed.slowed_s == 0
    assert path.needless_s < fixed.needless_s / 2
    assert path.harmless_s < fixed.harmless_s
    assert path.slowed_s > 0


def test_both_policies_have_the_same_detector_threshold_and_robot():
    fixed, path = (load_policy(HALL_POLICIES[name]) for name in ("fixed_zone", "stopping_path"))
    assert fixed.robot == path.robot
    for name in DepthDetector.CAMERAS:
        ours, theirs = fixed.sources[name], path.sources[name]
        assert ours.threshold == theirs.threshold
        assert replace(ours.reading, zone=theirs.reading.zone) == theirs.reading


def frames(person, hidden=False):
    detector = DepthDetector(seed=0)
    scene = TrueScene(0, Pose(1, 1, math.pi / 2), person)
    return [detector.detect(scene, hidden).found for _ in range(1000)]


@pytest.mark.parametrize(("camera", "person"), [("front", Pose(0, 4.75)), ("rear", Pose(2, -2.75))])
def test_camera_places_a_person_in_its_own_frame(camera, person):
    seen = [each[1:] for frame in frames(person) for each in frame[camera]]
    assert 900 < sum(math.dist(each, (4, 1)) < 0.3 for each in seen) < 980


def test_hidden_or_unwatched_person_leaves_only_the_same_phantoms():
    phantoms = frames(AWAY)
    assert any(each for frame in phantoms for each in frame.values())
    assert frames(Pose(0, 4.75), hidden=True) == frames(Pose(2.5, 1)) == phantoms


def run(robot_m_s, person_m_s, **state):
    """Four seconds, in which the two close in from 2 m apart."""
    places = [(robot_m_s * step / 20, 2 - person_m_s * step / 20) for step in range(81)]
    return [
        HallSample(
            TrueScene(step * SCENE_NS, Pose(robot_m, 0), Pose(person_m, 0)),
            **{"encounter": 0, "driving": True, "reason": None, **state},
        )
        for step, (robot_m, person_m) in enumerate(places)
    ]


def measure(samples, kind=Kind.BESIDE):
    return measure_hall(samples, [draw_encounter(kind, START, random.Random(0))])


@pytest.mark.parametrize(
    ("robot_m_s", "person_m_s", "contacts", "at_rest"),
    [(1, 0, 1, 0), (0, 1, 1, 1), (0.05, 1, 1, 0), (0.1, 0, 0, 0)],
)
def test_every_contact_counts_and_those_at_rest_are_told_apart(
    robot_m_s, person_m_s, contacts, at_rest
):
    figures = measure(run(robot_m_s, person_m_s))
    assert (figures.contacts, figures.contacts_at_rest) == (contacts, at_rest)


def test_stop_is_needless_only_without_a_hazard():
    needless = measure(run(0, 0, reason=Cause.HAZARD, share=0))
    rightful = measure(run(0, 0, reason=Cause.HAZARD, share=0, hazard=True), Kind.STANDS)
    assert (needless.needless_s, needless.harmless_s) == pytest.approx((4, 4))
    assert (rightful.needless_s, rightful.harmless_s) == (0, 0)
    for figures in (needless, rightful):
        assert (figures.stopped_s, figures.slowed_s, figures.total_s) == pytest.approx((4, 0, 4))


def test_slowing_costs_the_share_held_back():
    figures = measure(run(0.1, 0, share=0.25))
    assert (figures.slowed_s, figures.stops, figures.needless_s) == pytest.approx((3, 0, 0))


def test_time_between_encounters_counts_for_nothing():
    samples = run(0, 1)
    samples[20:] = [replace(each, driving=False, reason=Cause.HAZARD) for each in samples[20:]]
    figures = measure(samples)
    assert (figures.contacts, figures.stops, figures.total_s) == pytest.approx((0, 0, 0.95))
    rows = list(csv.DictReader(as_csv({"a, b": samples}).splitlines()))
    assert (len(rows), rows[-1]["policy"], rows[-1]["person_x_m"]) == (20, "a, b", "1.050")
