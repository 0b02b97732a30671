import math
from dataclasses import replace

import pytest

from decision_node.core.decision import Cause
from decision_node.core.inputs import Twist, Viewpoint
from decision_node.core.output import Output
from decision_node.core.policy import STOPPING_PATH, Liveness, Zone
from decision_node.scene.detections import Observation
from decision_node.scene.tracks import MAX_TRACKS
from test.support.closed_loop import detection
from test.support.scripted_scene import Script, make_robot, path_policy, tracked_source

PERSON = (0.9, 1.5, 0.0)
BESIDE_THE_BUMPER = (0.9, 0.6, 0.6)


def two_cameras():
    return Script(path_policy(front=tracked_source("/front"), side=tracked_source("/side")))


def test_the_score_is_the_highest_in_the_path_and_names_who_gave_it():
    sight = Script().show(0.1, (0.6, 1.0, 0.2), (0.7, 1.5, -0.2), (0.9, 1.0, 2.0), (0.95, 5, 0))
    assert (sight.score, sight.culprit.place, sight.remembered) == (0.7, 1.5 - 0.2j, 0)


def test_someone_only_in_the_full_commands_path_is_in_the_full_score_alone():
    sight = Script(path_policy(make_robot())).show(0.1, (0.9, 1.8, 0.0))
    assert (sight.score, sight.full_score) == (0, 0.9)


def test_a_parked_robot_has_no_path_and_its_first_command_is_checked():
    script = Script()
    script.wanted = Twist()
    assert script.show(1, PERSON).score == 0
    script.wanted = Twist(1.0)
    assert [each.score for each in script.advance().rechecks] == [0.9]


@pytest.mark.parametrize("place", [(math.nan, math.nan), (0.1, 0.0)], ids=["unknown", "inside"])
@pytest.mark.parametrize(("speed_mps", "score"), [(0.3, 0.9), (-0.3, 0)])
def test_a_place_that_says_nothing_counts_only_for_motion_towards_the_view(place, speed_mps, score):
    script = Script()
    script.wanted = Twist(speed_mps)
    assert script.show(0.1, (0.9, *place)).score == score


def test_positions_in_the_odometrys_frame_are_not_moved_by_the_robots_pose():
    script = Script()
    script.pose = (10.0, 0.0, math.pi / 2)
    script.show(0.1)
    script.scene.learn(script.ns, Viewpoint("front", False, origin_m=()))
    seen = Observation(script.ns, "odom", [detection(0.9, 10.0, 1.5)])
    assert script.scene.see(script.ns, "front", seen).culprit.place == pytest.approx(1.5)


def test_a_detection_is_placed_where_the_robot_was_at_its_stamp():
    script = Script()
    script.twist = Twist(1.0)
    for step in range(5):
        script.pose = (step / 10, 0.0, 0.0)
        script.advance()
    assert script.see(PERSON, age_ns=250_000_000).culprit.place == pytest.approx(1.25)


@pytest.mark.parametrize(("tracks", "score"), [(True, 0.9), (False, 0)])
def test_a_crosser_counts_before_they_are_in_the_path_if_the_source_tracks(tracks, score):
    source = tracked_source() if tracks else replace(tracked_source(), tracking=None)
    script = Script(path_policy(front=source))
    for frame in range(6):
        sight = script.show(0.1, (0.9, 1.5, 2.4 - 0.12 * frame))
    assert sight.score == score


def test_slowing_follows_the_distance_and_ends_at_a_creep():
    def share(distance_m, score=0.9):
        script = Script(path_policy(make_robot()))
        script.show(0.1, (score, distance_m, 0.0))
        return script.scene.pass_on(script.advance(), Output(False))

    # At 0.5 m/s: the path of 0.9 m/s, 0.65 s of travel and the creep.
    half_m = (0.4 + 0.36 + 0.405 + 0.4) + 0.325 + 0.15
    assert [share(3.2), share(half_m), share(1.3)] == [1, pytest.approx(0.487, abs=0.013), 0.1]
    assert share(1.5, score=0.4) == 1


def test_someone_lost_beside_the_bumper_is_kept_for_the_blind_memory():
    script = Script()
    script.show(1, BESIDE_THE_BUMPER)
    assert script.seconds_until_clear() == pytest.approx(30, abs=0.11)


def test_the_blind_memory_ends_when_the_robot_has_left_them_behind():
    script = Script()
    script.show(1, BESIDE_THE_BUMPER)
    script.twist = Twist(1.0)
    for step in range(45):
        script.pose = (step / 10, 0.0, 0.0)
        script.show(0.1)
        assert script.scene.path.objects() or step > 30
    assert not script.scene.path.objects()


@pytest.mark.parametrize(("side_is_alive", "score"), [(True, 0), (False, 0.9)])
def test_another_camera_ends_the_blind_memory_only_while_it_gives_frames(side_is_alive, score):
    script = two_cameras()
    script.mount("side", math.pi / 4)
    script.show(0.1, source="side")
    script.show(1, BESIDE_THE_BUMPER)
    for _ in range(50):
        sight = script.show(0.1)
        if side_is_alive:
            script.see(source="side")
    assert sight.score == score


def test_cameras_share_a_track_and_each_keeps_its_own_score():
    script = two_cameras()
    for frame in range(8):
        script.show(0.1, (0.9, 1.5, 2.4 - 0.12 * frame))
    sight = script.see((0.6, 1.5, 2.4 - 0.12 * 7), source="side")
    assert (sight.score, sight.culprit.velocity) == (0.6, pytest.approx(-1.2j))


def test_passing_from_one_camera_to_another_keeps_the_memory_that_was_earned():
    script = two_cameras()
    script.show(4, PERSON)
    script.show(0.1, PERSON, source="side")
    assert script.seconds_until_clear(source="side") == pytest.approx(3, abs=0.15)


def test_someone_who_walks_out_of_view_is_followed_on_their_way():
    script = Script()
    for frame in range(7):
        script.show(0.1, (0.9, 4.0 - 0.14 * frame, 3.0))
    script.show(2.5)
    script.wanted = Twist(0.0, 2.0)
    assert script.show(0.1).remembered == 0.9


def test_a_jump_of_the_odometry_is_invalid_once_and_moves_the_tracks_with_it():
    script = Script()
    script.show(3, PERSON)
    script.pose = (7.0, -3.0, 1.0)
    assert script.show(0.1).fault is Cause.INVALID
    assert script.show(0.1).culprit.place == pytest.approx(1.5)


def test_with_frozen_odometry_the_robot_is_taken_to_near_someone_remembered():
    script = Script()
    script.show(3, (0.9, 3.0, 0.0))
    scores = []
    for _ in range(25):
        script.scene.pass_on(script.advance(), Output(False))
        scores.append(script.see().score)
    assert (scores[10], scores[-1]) == (0, 0.9)


@pytest.mark.parametrize(("share", "score"), [(1.0, 0.9), (0.0, 0)])
def test_while_odometry_stands_and_a_turn_passes_any_walker_nearby_counts(share, score):
    script = Script()
    script.wanted = Twist(1.0, 0.0, -0.3)
    for frame in range(15):
        script.scene.pass_on(script.advance(), Output(False), share)
        sight = script.see((0.9, 3.0 - 0.1 * frame, 2.0))
    assert sight.score == score


def test_without_odometry_frames_and_commands_are_stale():
    script = Script()
    script.show(0.1)
    script.ns += 400_000_000
    assert script.see().fault is Cause.STALE
    assert script.scene.drive(script.ns, 0, Twist(0.1)).rechecks[0].fault is Cause.STALE


def test_a_command_is_stale_once_the_last_frame_is_older_than_the_reaction():
    script = Script()
    script.show(0.1)
    assert not script.advance(290_000_000).rechecks
    assert script.advance(200_000_000).rechecks[0].fault is Cause.STALE


def test_a_missing_transform_is_invalid_until_it_comes():
    script = Script()
    script.scene.learn(script.ns, Viewpoint("front", True, None))
    assert script.show(0.1).fault is Cause.INVALID
    script.mount("front", 0.0)
    assert script.show(0.1).fault is None


def test_too_many_objects_are_an_overload_for_as_long_as_they_last():
    script, crowd = Script(), [(0.1, 10.0 + i, 5.0) for i in range(MAX_TRACKS + 1)]
    assert [script.show(0.1, *crowd).fault, script.show(0.1).fault] == [Cause.OVERLOAD, None]


def test_evidence_does_not_hide_someone_who_is_there_at_the_start_or_after_an_outage():
    script = Script(path_policy(front=tracked_source(evidence_s=0.2, memory_s=0)))
    assert script.show(0.1, (0.82, 1, 0)).score == pytest.approx(0.82)
    script.show(1)
    assert script.show(0.1, (0.82, 1, 0)).score < 0.5
    script.show(1)
    script.advance(10**9)
    assert script.show(0.1, (0.82, 1, 0)).score == pytest.approx(0.82)


@pytest.mark.parametrize("zone", [STOPPING_PATH, Zone(x_m=(0, 2))])
def test_a_heartbeat_between_two_detections_does_not_show_the_scene_empty(zone):
    source = tracked_source(zone=zone, memory_s=0)
    beating = replace(source.reading, liveness=Liveness("/alive", "std_msgs/msg/Empty"))
    script, scores = Script(path_policy(front=replace(source, reading=beating))), []
    script.show(0.1, (0.9, 1, 0))
    for _ in range(6):
        assert not any(each.fault for each in script.advance(80_000_000).rechecks)
        scores.append(script.scene.see(script.ns, "front", Observation(script.ns)).score)
    assert scores == [0.9, 0.9, 0.9, 0, 0, 0]


@pytest.mark.parametrize(("listed", "kept_s"), [("forklift", 30), (None, 3)])
def test_only_a_sensor_that_looks_for_people_watches_the_blind_corner(listed, kept_s):
    lidar = tracked_source("/lidar", view_deg=360)
    lidar = replace(lidar, reading=replace(lidar.reading, classes=listed and (listed,)))
    front = tracked_source()
    front = replace(front, reading=replace(front.reading, classes=("person",)))
    script, frames = Script(path_policy(front=front, lidar=lidar)), 0
    script.show(4, (0.9, 0.6, 0.6))
    while script.show(0.1).score:
        script.see(source="lidar")
        frames += 1
    assert frames / 10 == pytest.approx(kept_s, abs=0.5)
    assert script.scene.path.unwatched().startswith("for person, no camera") == bool(listed)
