import math

import pytest

from decision_node.core.inputs import Odometry, Twist
from decision_node.scene.motion import STILL, Motion
from decision_node.scene.path import Footprint
from decision_node.scene.velocities import velocities
from test.support.scripted_scene import make_robot


def make_motion(**values):
    robot = make_robot(**values)
    return Motion(robot, Footprint(robot))


def hear(motion, time_s, x_m=0.0, speed_mps=0.0, yaw_rad=0.0, age_s=0.0):
    motion.advance(time_s)
    stamp_ns = round((100 + time_s - age_s) * 1e9)
    return motion.hear(Odometry(stamp_ns, "odom", x_m, 0.0, yaw_rad, Twist(speed_mps)), age_s)


def command(motion, time_s, speed_mps):
    motion.advance(time_s)
    motion.want(Twist(speed_mps))
    motion.pass_on(Twist(speed_mps))


def test_missing_and_ceased_odometry_are_problems_until_a_message_comes():
    motion = make_motion()
    assert motion.problem() == "no odometry has arrived"
    hear(motion, 0.0)
    motion.advance(0.29)
    assert motion.problem() is None
    motion.advance(0.31)
    assert motion.problem() == "the odometry has ceased"
    hear(motion, 5.0)
    assert motion.problem() is None


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"age_s": 2.0}, "2 s old"),
        ({"age_s": -2.0}, "2 s in the future"),
        ({"speed_mps": 1e200}, "no robot has"),
        ({"x_m": math.nan}, "no robot has"),
        ({"yaw_rad": math.inf}, "no robot has"),
    ],
)
def test_odometry_that_cannot_be_true_is_refused_with_the_reason(values, words):
    motion = make_motion()
    hear(motion, 0.0, **values)
    assert words in motion.problem()


def test_a_pose_that_stands_while_the_speed_does_not_is_frozen_until_it_moves():
    motion = make_motion()
    for step in range(5):
        hear(motion, step / 10, speed_mps=1.0)
    assert "frozen" in motion.problem()
    hear(motion, 0.5, x_m=0.1, speed_mps=1.0)
    assert motion.problem() is None


def test_a_pose_is_interpolated_back_and_carried_forward_only_briefly():
    motion = make_motion()
    hear(motion, 0.0, 0.0, 1.0)
    hear(motion, 0.2, 0.2, 1.0)
    places = [motion.pose_at(time_s).place for time_s in (-1, 0.05, 0.3, 9)]
    assert places == pytest.approx([0, 0.05, 0.3, 0.5])


def test_an_overtaken_message_changes_nothing():
    motion = make_motion()
    hear(motion, 1.0, 1.0, 1.0)
    assert not hear(motion, 1.05, 0.5, 0.0, age_s=0.1)
    assert motion.measured == Twist(1.0)


@pytest.mark.parametrize("jump", [{"x_m": 5.0}, {"x_m": 0.1, "yaw_rad": 2.0}])
def test_a_jump_is_told_once_and_taken_out_of_the_pose(jump):
    motion = make_motion()
    hear(motion, 0.0, 0.0, 1.0)
    assert hear(motion, 0.1, speed_mps=1.0, **jump)
    assert not hear(motion, 0.15, **jump)
    assert tuple(motion.pose_at(0.15)) == pytest.approx((0.1, 1))


def test_odometry_that_starts_again_from_zero_leaves_the_braking_distance_in_doubt():
    motion = make_motion()
    hear(motion, 0.0, 50.0, 1.0)
    assert hear(motion, 3.0, 0.0)
    assert motion.slip.place == pytest.approx(0.4 + 0.5)


def test_commands_count_as_motion_while_the_odometry_reads_as_standing():
    motion = make_motion()
    for step in range(101):
        command(motion, step / 50, 1.0)
        hear(motion, step / 50, x_m=step % 2 * 1e-4, speed_mps=0.001)
    assert motion.expected == Twist(1.0)
    assert motion.slip.place == pytest.approx(1.5, abs=0.02)


def test_a_reversal_is_expected_to_begin_at_the_rate_of_braking():
    motion = make_motion(acceleration_mps2=5.0)
    command(motion, 0.0, 1.0)
    command(motion, 0.4, -1.5)
    motion.advance(0.8)
    assert motion.expected.x_mps == pytest.approx(0.6)


def test_commands_that_cease_end_after_half_a_second():
    motion = make_motion()
    command(motion, 0.0, 1.0)
    motion.advance(0.7)
    assert motion.wanted == STILL
    assert motion.expected.x_mps == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("measured", "wanted", "slow", "stopping", "full"),
    [
        (STILL, STILL, True, [], []),
        (Twist(1.0), STILL, True, [(1.0, 0, 0, 0)], []),
        (STILL, Twist(1.5), True, [(0.5, 0, 0, 0.25)], [Twist(1.5)]),
        (STILL, Twist(1.5), False, [(1.5, 0, 0, 0.25)], []),
        (Twist(0.6), Twist(1.5), True, [(1.0, 0, 0, 0)], [Twist(1.5)]),
        (Twist(1.0), Twist(-0.5), True, [(1.0, 0, 0, 0), (-0.5, 0, 0, 0)], []),
        (Twist(1.0), Twist(0, 0, 1), True, [(1.0, 0, 1, 0), (1.0, 0, 0, 0), (0, 0, 1, 0)], []),
    ],
    ids=["parked", "coasting", "starting", "not slowing", "speeding up", "reversing", "turning"],
)
def test_the_paths_checked_are_of_the_present_motion_and_what_the_command_soon_gives(
    measured, wanted, slow, stopping, full
):
    robot, motion = make_robot(slow=slow), make_motion()
    motion.measured, motion.wanted = measured, wanted
    found, found_full = velocities(robot, Footprint(robot), motion)
    assert [(*each.twist, each.extra_m) for each in found] == [*map(pytest.approx, stopping)]
    assert [each.twist for each in found_full] == full
