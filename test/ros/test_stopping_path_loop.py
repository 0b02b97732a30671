"""The real node's rollouts, through every offline command."""

import shutil
from dataclasses import replace

import pytest

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from std_msgs.msg import Bool

from decision_node import save_policy
from decision_node.rollouts.folder import LABELLED_FILE
from test.support.cli import run
from test.support.mobile_robot import BODY, FOLLOWING, MobileRobot

pytestmark = pytest.mark.ros


def test_every_command_finds_the_stops_that_the_robot_made(ros):
    topic = f"{ros.namespace}/hazard"
    robot, real = MobileRobot(ros, rotate_s=2, robot_id="amr", record_topics=["hazard"]), []
    labels = ros.publisher(Bool, "hazard")
    ros.every(0.03, lambda: labels.publish(Bool(data=bool(real))))
    ros.until(labels.get_subscription_count, "the recorder to hear the labels")
    for is_real in (False, True, False):
        robot.drives()
        robot.people = [(robot.x_m + 2.0, 0.0)]
        real[:] = robot.people * is_real
        robot.decides("hazard")
        robot.halts()
        robot.people, real[:] = [], []
        robot.decides("")
    robot.drives()
    robot.node.end()
    for rollout in robot.rollout_dir.glob("amr_*"):
        if not (rollout / LABELLED_FILE).exists():  # It ended before the node had found the topic.
            shutil.rmtree(rollout)

    def result(command, *options):
        found = run(command, robot.rollout_dir, "--label-topic", topic, "--json", *options)
        assert found.code == 0, found.err
        return found.json

    def sighted(found):
        return [(s["start"], s["end"]) for s in found["stops"] if s["reason"] == "hazard"]

    recorded, monitored = result("replay"), result("monitor")
    assert recorded["matches_recorded"] is True and len(recorded["rollouts"]) > 1
    assert len(sighted(recorded)) >= 3 and recorded["false_stops"] >= 2
    assert monitored["slowed_s"] == recorded["slowed_s"] > 0

    # No journal serves a robot that differs, however little, so the scene runs from the messages.
    twin, tuned = ros.folder / "twin.yaml", ros.folder / "tuned.yaml"
    save_policy(replace(FOLLOWING, robot=replace(BODY, margin_m=BODY.margin_m + 1e-9)), twin)
    again = result("replay", "--policy", twin)
    assert sighted(again) == sighted(recorded)
    floors = "--min-recall", "0.1", "--max-clear-stopped", "1", "--confidence-level", "none"
    fit = result("calibrate", "-o", tuned, *floors)["fit"]
    for other in (monitored, again, fit):
        for key in ("false_stops", "needless_s"):
            assert other[key] == pytest.approx(recorded[key], abs=1e-5)
    assert {key: fit[key] for key in again["counts"]} == again["counts"] == recorded["counts"]
