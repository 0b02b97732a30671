"""Each fault of docs/safety.md, on real processes, judged by what reaches cmd_vel_out."""

import dataclasses
import math
import resource
import signal
import struct
import sys
from pathlib import Path

import psutil
import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from std_msgs.msg import Float64
from std_srvs.srv import Trigger

from test.support import messages
from test.support.cli import run
from test.support.robot import POLICY, Robot, with_reading

pytestmark = pytest.mark.ros
both_loops = pytest.mark.parametrize("standard", [False, True], ids=["direct", "standard"])


def driving(ros, policy=POLICY, **parameters):
    robot = Robot(ros, policy, gate=True, **parameters)
    robot.drives()
    return robot


def halts_and_recovers(robot, reason, words=""):
    robot.decides(reason, words)
    robot.halts()
    robot.see(0.1)
    robot.drives()


@both_loops
def test_hazard_halts_the_robot_until_it_has_gone(ros, standard):
    robot = driving(ros, standard_executor=standard)
    robot.see(0.1, 0.9)
    halts_and_recovers(robot, "hazard")


def test_detector_absent_frozen_or_killed(ros):
    def start_detector():
        root = Path(__file__).parents[2]
        return ros.spawn(sys.executable, "-m", "test.support.robot", ros.namespace, cwd=root)

    robot = Robot(ros, gate=True)
    robot.go_silent()
    robot.decides("startup")
    robot.halts()
    assert all(robot.stops)
    assert not any(robot.speeds)

    detector = start_detector()
    robot.drives()
    detector.signal(signal.SIGSTOP)
    robot.decides("stale", "no frame for")
    robot.halts()
    detector.signal(signal.SIGCONT)
    robot.drives()
    detector.kill()
    robot.decides("stale")
    robot.halts()
    start_detector()
    robot.drives()


def test_detector_repeating_a_stamp(ros):
    robot = driving(ros)
    frozen = robot.frame()
    robot.frame = lambda: frozen
    halts_and_recovers(robot, "stale", "repeat one stamp")


def test_late_frames(ros):
    robot = driving(ros)
    robot.see(0.1, age_s=0.5)
    halts_and_recovers(robot, "stale", "ms old and the budget is 400")


def test_unreadable_messages_and_scores(ros):
    robot = driving(ros)
    whole = messages.detections(0, [0.1])
    count_at = len(messages.detections(0)) - 4
    absurd = whole[:count_at] + struct.pack("<I", 0xFFFFFFF0) + whole[count_at + 4 :]
    for data in (whole[: len(whole) // 2], whole[:4] + b"\xff" * 200, absurd):
        robot.frame = lambda data=data: data
        halts_and_recovers(robot, "invalid")
    for score in (math.nan, math.inf, -math.inf):
        robot.see(0.1, score)
        halts_and_recovers(robot, "invalid")


def test_node_killed(ros):
    robot = driving(ros)
    robot.node.kill()
    robot.halts()
    robot.restart()
    robot.drives()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_node_says_stop_as_it_exits(ros, number):
    robot = driving(ros)
    robot.node.signal(number)
    robot.decides("shutdown")
    assert robot.node.wait() == 0
    robot.halts()
    assert robot.stops[-1] is True
    assert "Traceback" not in robot.node.log


@both_loops
def test_suspended_node_is_not_released_by_the_frames_that_queued_up(ros, standard):
    """The hard case: no stamps and no hold, so the old clear frames look as good as new."""
    policy = with_reading(type="std_msgs/msg/Float64", classes=None)
    policy = dataclasses.replace(policy, hold_s=0, latency_budget_ms=200)
    robot = Robot(ros, policy, gate=True, message_type=Float64, standard_executor=standard)
    robot.frame = lambda: messages.float64(0.1)
    robot.drives()
    robot.node.signal(signal.SIGSTOP)
    halted = robot.halts(commands=5)
    robot.frame = lambda: messages.float64(0.9)
    ros.more(robot.speeds, 10)
    robot.node.signal(signal.SIGCONT)
    ros.until(lambda: "hazard" in robot.decisions[-1]["causes"])
    ros.more(robot.speeds, 60)
    assert not any(robot.speeds[halted:])
    robot.frame = lambda: messages.float64(0.1)
    robot.drives()


def test_stamps_from_another_clock(ros):
    robot = driving(ros)
    for age_s, words in ((-5, "s ahead of"), (3600, "use_sim_time is false")):
        robot.see(0.1, age_s=age_s)
        halts_and_recovers(robot, "clock", words)


def test_clock_stepping_pausing_and_resetting(ros):
    # A long hold, so that the stop after a single step lasts long enough to be watched.
    robot = driving(ros, dataclasses.replace(POLICY, hold_s=1.5), use_sim_time=True)
    for sim_ns in (robot.sim_ns + 500 * 10**9, robot.sim_ns, 1):
        robot.sim_ns = sim_ns
        robot.halts(commands=20)
        robot.drives()

    running_ns, robot.sim_step_ns = robot.sim_step_ns, 0
    robot.decides("clock")
    robot.halts()
    robot.sim_step_ns = running_ns
    robot.drives()

    robot.node.end()
    assert len(robot.rollouts()) == 4
    assert run("replay", robot.rollout_dir, "--json").json["matches_recorded"] is True


def test_full_disk_degrades_recording_and_nothing_else(ros):
    robot = driving(ros)
    (recorder,) = psutil.Process(robot.node.pid).children()
    unlimited = recorder.rlimit(resource.RLIMIT_FSIZE)
    recorder.rlimit(resource.RLIMIT_FSIZE, (0, unlimited[1]))
    assert int(robot.diagnoses("recorder", "cannot record")["lost_entries"]) > 0
    assert not ros.call(Trigger, "decision_node/mark_staged").success
    robot.drives()
    robot.see(0.9)
    halts_and_recovers(robot, "hazard")

    recorder.rlimit(resource.RLIMIT_FSIZE, unlimited)
    ros.until(lambda: "cannot record" not in robot.diagnoses("recorder")["message"])
    robot.node.end()
    assert run("replay", robot.rollouts()[-1], "--json").json["matches_recorded"] is True
    assert run("monitor", robot.rollout_dir).code == 0


def test_slow_disk_and_dead_recorder_delay_no_decision(ros):
    robot = driving(ros)
    (recorder,) = psutil.Process(robot.node.pid).children()
    ros.until(robot.rollouts, "the first rollout")
    recorder.suspend()
    robot.diagnoses("recorder", "slow")
    robot.see(0.9)
    halts_and_recovers(robot, "hazard")
    recorder.kill()
    ros.until(lambda: len(robot.rollouts()) == 2, "a new rollout")
    robot.drives()


@both_loops
def test_single_hazard_frame_in_a_flood_is_acted_on(ros, standard):
    robot = driving(ros, dataclasses.replace(POLICY, hold_s=1.0), standard_executor=standard)
    scores = [0.1] * 20
    flood = ros.every(1 / 300, lambda: robot.detector.publish(robot.frame()))
    robot.see(*scores)
    ros.more(robot.stops, 300)
    robot.drives()

    heard = len(robot.decisions)
    robot.detector.publish(messages.detections(robot.now_ns(), [*scores, 0.9]))
    robot.halts(commands=10)
    assert {"hazard", "overload"} & {
        c for d in robot.decisions[heard:] for c in d["causes"].split(",")
    }
    assert float(robot.decides("")["latency_ms"]) < POLICY.latency_budget_ms
    flood.cancel()
    robot.drives()


@both_loops
def test_hazard_frame_lost_to_a_full_queue_is_an_overload(ros, standard):
    patient = POLICY.with_source("front", timeout_s=30)
    robot = driving(ros, dataclasses.replace(patient, hold_s=1.0), standard_executor=standard)
    burst = [messages.detections(robot.now_ns(), [0.9 if i == 0 else 0.1]) for i in range(2000)]
    for data in burst:
        robot.detector.publish(data)
    robot.decides("overload")
    robot.halts(commands=10)
    robot.drives()
