"""The campaign on plain kinematics, with a robot that never stops."""

import math
from collections import Counter

import pytest

from decision_node.sim.encounters import EncounterKind, MotionController, draw_encounters
from decision_node.sim.geometry import Pose, TrueScene

STEP_S = 0.05


def play(encounters):
    """The scenes of each encounter, split into its turn and its pass."""
    controller = MotionController(encounters)
    poses = [Pose(-4, 0), Pose(0, 3), Pose(0, -3)]
    turns, passes = [[] for _ in encounters], [[] for _ in encounters]
    for step in range(400 * len(encounters)):
        scene = TrueScene(round(step * STEP_S * 1e9), *poses)
        velocities = controller.step(scene)
        if controller.finished:
            return turns, passes
        (passes if controller.driving else turns)[controller.played].append(scene)
        poses = list(map(moved, poses, velocities))
    raise AssertionError("the campaign never ended")


def moved(pose, velocity):
    cos, sin = math.cos(pose.yaw_rad), math.sin(pose.yaw_rad)
    return Pose(
        pose.x_m + STEP_S * (velocity.x * cos - velocity.y * sin),
        pose.y_m + STEP_S * (velocity.x * sin + velocity.y * cos),
        pose.yaw_rad + STEP_S * velocity.yaw,
    )


@pytest.fixture(scope="module")
def campaign():
    encounters = draw_encounters(48, seed=3)
    return encounters, *play(encounters)


def test_seed_fixes_the_encounters_and_a_longer_campaign_extends_them():
    assert draw_encounters(20, seed=1)[:5] == draw_encounters(5, seed=1)
    assert draw_encounters(5, seed=1) != draw_encounters(5, seed=2)


def test_every_eight_encounters_hold_the_same_mix():
    kinds = Counter(encounter.kind.value for encounter in draw_encounters(16, seed=7)[8:])
    assert kinds == {"stands": 3, "crosses": 3, "bystander": 1, "coat_stand": 1}


def test_only_people_who_stand_or_cross_become_a_hazard(campaign):
    for encounter, turn, scenes in zip(*campaign, strict=True):
        assert not any(scene.hazard for scene in turn)
        in_the_way = encounter.kind in (EncounterKind.STANDS, EncounterKind.CROSSES)
        assert any(scene.hazard for scene in scenes) == in_the_way


def test_every_hazard_begins_far_enough_ahead_to_stop_for(campaign):
    onsets = [next((s for s in scenes if s.hazard), None) for scenes in campaign[2]]
    assert min(scene.clearance_m for scene in filter(None, onsets)) > 1.15


def test_robot_that_never_stops_hits_everyone_who_stands_and_no_bystander(campaign):
    for encounter, _, scenes in zip(*campaign, strict=True):
        if encounter.kind is not EncounterKind.CROSSES:
            hit = any(scene.clearance_m == 0 for scene in scenes)
            assert hit == (encounter.kind is EncounterKind.STANDS)


def test_person_leaves_even_if_the_robot_stops_before_their_cue():
    encounter = next(e for e in draw_encounters(8, seed=0) if e.kind is EncounterKind.STANDS)
    controller, poses = (
        MotionController([encounter]),
        (Pose(-4, 0), Pose(encounter.x_m, encounter.y_m)),
    )
    velocities = [controller.step(TrueScene(s * 10**9, *poses, Pose(0, -3))) for s in range(12)]
    assert (velocities[1].person.y, velocities[-1].person.y) == (0, encounter.walk_m_s)


def test_robot_keeps_to_the_centre_line(campaign):
    assert max(abs(scene.robot.y_m) for scenes in campaign[2] for scene in scenes) < 0.03
