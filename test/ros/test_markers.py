"""``~/markers`` of a real node, as a viewer would hold them."""

import dataclasses
import math
import os
import sys
from pathlib import Path

import pytest
import yaml

pytest.importorskip("vision_msgs.msg", reason="needs ROS 2 with vision_msgs: run `make test`")

from std_msgs.msg import Bool
from vision_msgs.msg import Detection3DArray
from visualization_msgs.msg import Marker, MarkerArray

from decision_node.core.policy import Tracking, Zone
from decision_node.policy_file import save_policy
from decision_node.ros.runtime import ros_arguments
from test.support.mobile_robot import FOLLOWING, READING, MobileRobot, objects
from test.support.robot import POLICY, Robot, with_source

pytestmark = pytest.mark.ros
RVIZ = yaml.safe_load((Path(__file__).parents[2] / "config/decision_node.rviz").read_text())
TOPIC = RVIZ["Visualization Manager"]["Displays"][-1]["Topic"]["Value"]


class Viewer:
    """It keeps a marker until that is deleted, and refuses what rviz refuses."""

    def __init__(self, ros):
        self.ros, self.markers, self.stamps_s = ros, {}, []
        ros.node.create_subscription(MarkerArray, TOPIC, self._hear, 100)

    def _hear(self, array):
        assert len({(each.ns, each.id) for each in array.markers}) == len(array.markers)
        for each in array.markers:
            if each.action == Marker.DELETE:
                self.markers.pop((each.ns, each.id), None)
                continue
            assert each.header.frame_id and each.lifetime.sec and each.color.a
            assert each.pose.orientation.w == 1
            assert (
                each.text and each.scale.z if each.type == Marker.TEXT_VIEW_FACING else each.points
            )
            assert each.type != Marker.LINE_LIST or len(each.points) % 2 == 0
            assert all(math.isfinite(p.x + p.y + p.z) for p in each.points)
            self.markers[each.ns, each.id] = each
        for each in array.markers[:1]:
            self.stamps_s.append(each.header.stamp.sec + each.header.stamp.nanosec / 1e9)

    def of(self, namespace):
        return [each for (name, _), each in self.markers.items() if name == namespace]

    def points(self, namespace):
        return [(p.x, p.y, p.z) for each in self.of(namespace) for p in each.points]

    def shows(self, namespace):
        return self.ros.until(lambda: self.of(namespace), f"the markers {namespace}")

    def loses(self, namespace):
        self.ros.until(lambda: not self.of(namespace), f"the markers {namespace} to go")


def test_the_path_the_view_and_who_is_in_the_way_are_drawn_and_then_removed(ros):
    tracking = Tracking(memory_s=1.0, blind_memory_s=1.0)
    robot, viewer = MobileRobot(ros, FOLLOWING.with_source("front", tracking=tracking)), Viewer(ros)
    robot.drives()
    assert viewer.shows("footprint")[0].header.frame_id == "base_link"
    assert set(viewer.points("footprint")) == {(x, y, 0) for x, y in FOLLOWING.robot.footprint}
    # 1 m/s for 0.7 s, 0.25 m of braking, the front, the margin and the object's radius.
    ahead = pytest.approx(0.7 + 0.25 + 0.4 + 0.15 + 0.25, abs=0.02)
    ros.until(lambda: max(viewer.points("path"), default=[0])[0] == ahead, "the path at 1 m/s")
    edge_deg = max(math.degrees(math.atan2(y, x)) for x, y, _ in viewer.points("view"))
    assert edge_deg == pytest.approx(87 / 2)

    ahead_m = robot.x_m + 3
    robot.people = [(ahead_m, 0.0), (ahead_m + 2, 2.0)]
    robot.halts()
    sphere, label = viewer.shows("culprit")
    assert sphere.points[0].x == pytest.approx(ahead_m - robot.x_m, abs=0.2)
    assert label.text.startswith("front: person 0.82, ")
    assert sorted(round(y) for _, y, _ in viewer.points("seen")) == [0, 2]
    assert viewer.of("decision")[0].text.startswith("stop (")

    robot.people = []
    viewer.shows("remembered")
    for namespace in ("seen", "remembered", "culprit", "label", "decision"):
        viewer.loses(namespace)

    began_ns = robot.now_ns()
    robot.frame = lambda: objects(now := robot.now_ns(), [(9, 2 + (now - began_ns) / 1e9, 0)])
    viewer.shows("moving")
    assert len(viewer.stamps_s) - 3 <= 10 * (viewer.stamps_s[-1] - viewer.stamps_s[0])


def test_a_fixed_zone_is_drawn_in_its_detectors_frame_until_a_swap_removes_it(ros):
    reading = dataclasses.replace(READING, zone=Zone(x_m=(-1, 1), z_m=(0, 3)))
    robot = Robot(ros, with_source(reading=reading), message_type=Detection3DArray)
    places = [(0.5, 0.0, 2.0), (4.0, 0.0, 2.0), (math.inf, 0.0, 9.0), (1e30, 0.0, 9.0)]
    robot.frame, viewer = lambda: objects(robot.now_ns(), places[:2], "eye_optical"), Viewer(ros)
    corners = {(x, 0, z) for x in (-1, 1) for z in (0, 3)}
    ros.until(lambda: set(viewer.points("zone")) == corners, "the zone, flat on the floor")
    assert viewer.of("zone")[0].header.frame_id == "eye_optical"
    assert viewer.shows("culprit")[1].text.startswith("front: person 0.82")
    assert (viewer.points("culprit"), viewer.points("seen")) == (places[:1], places[:2])

    robot.frame = lambda: objects(robot.now_ns(), places[1:], "eye_optical")
    ros.until(lambda: viewer.points("seen") == places[1:2], "only the finite place")
    robot.go_silent()
    viewer.loses("seen")
    everywhere = with_source(reading=dataclasses.replace(READING, zone=Zone()))
    assert ros.set_parameter("decision_node", "policy", robot.write(everywhere, "all")).successful
    viewer.loses("zone")


def test_the_node_runs_without_visualization_msgs(ros, tmp_path):
    save_policy(POLICY, tmp_path / "policy.yaml")
    (tmp_path / "visualization_msgs.py").write_text("raise ImportError('not installed')")
    path = os.pathsep.join(filter(None, [str(tmp_path), os.environ.get("PYTHONPATH")]))
    arguments = ros_arguments([f"__ns:={ros.namespace}"], policy=tmp_path / "policy.yaml")
    command = (sys.executable, "-m", "decision_node", "run", *arguments)
    node = ros.spawn(*command, env=os.environ | {"PYTHONPATH": path})
    ros.more(ros.listen(Bool, "decision_node/stop"), 10)
    assert "visualization_msgs is not installed" in node.log and "ERROR" not in node.log
