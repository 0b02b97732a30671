"""An invented robot on which to practise docs/tutorial.md, for a reader with no bags and no robot.

It drives straight along an aisle at 1 m/s. Of every three people, two stand in its way for a while
and one stands beside the lane. The detector is the simulator's synthetic one.

``record`` writes bags of it driving with no node, and their true labels.
``drive`` runs it live, past two people. It needs ROS, and obeys only ``/practice/cmd_vel_out``.
"""

from __future__ import annotations

import io
import math
import random
from collections.abc import Iterator
from contextlib import closing
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import click
import numpy as np
from PIL import Image, ImageDraw
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from decision_node.core.units import NS_PER_MS, NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.definitions import BUNDLED
from decision_node.sim import geometry
from decision_node.sim.geometry import Pose, TrueScene, gap_m
from decision_node.sim.synthetic import PERIOD_NS, DepthDetector

DETECTIONS, ODOMETRY = "/practice/detections", "/practice/odom"
COMMANDS, PICTURES = "/practice/cmd_vel_in", "/practice/image/compressed"
WHEELS = "/practice/cmd_vel_out"
TYPES = {
    DETECTIONS: "vision_msgs/msg/Detection3DArray",
    ODOMETRY: "nav_msgs/msg/Odometry",
    COMMANDS: "geometry_msgs/msg/Twist",
    PICTURES: "sensor_msgs/msg/CompressedImage",
}
DEFINITION = (
    "A hazard is a person within 0.15 m of the ground that the robot needs in order to stop from "
    "the commanded speed. At 1 m/s that ground reaches 0.9 m past the bumper, and the pictures "
    "show it in yellow.\n"
)
STEP_S, LATENCY_NS = PERIOD_NS / NS_PER_S, 30 * NS_PER_MS
CRUISE_MPS, WALK_MPS, STOPPING_M, MARGIN_M, SPACING_M = 1.0, 1.2, 0.9, 0.15, 4.0
CAMERA_AHEAD_M = geometry.HALF_LENGTH_M - geometry.CAMERA_SETBACK_M
BAGS, PEOPLE_IN_A_BAG, FIRST_BAG_NS = 5, 24, 1_790_000_000 * NS_PER_S


class Aisle:
    """The robot and the next person, who steps aside ``patience_s`` after the robot comes near."""

    def __init__(self, seed: int, patience_s: float) -> None:
        self._rng, self._detector = random.Random(seed), DepthDetector(seed)
        self._patience_s, self._steps = patience_s, 0
        self.robot, self.speed_mps, self.passed = Pose(0, 0), 0.0, 0
        self._place_person()

    def _place_person(self) -> None:
        self._side, self._near_s = self._rng.choice((-1, 1)), 0.0
        aside_m = self._rng.uniform(0, 0.3) if self.passed % 3 else self._rng.uniform(1.1, 1.5)
        self.person = Pose(self.robot.x_m + SPACING_M, self._side * aside_m)
        self._detector.begin(self.passed)

    @property
    def hazard(self) -> bool:
        ahead = (self.robot.after(STOPPING_M * share) for share in (0, 0.5, 1))
        return any(gap_m(pose, self.person) <= MARGIN_M for pose in ahead)

    def step(self, wanted_mps: float) -> None:
        most_mps = geometry.BRAKING_M_S2 * STEP_S
        self.speed_mps += min(max(wanted_mps - self.speed_mps, -most_mps), most_mps)
        self.robot = self.robot.after(self.speed_mps * STEP_S)
        self._steps += 1
        if gap_m(self.robot, self.person) < 2:
            self._near_s += STEP_S
        if self._near_s > self._patience_s and abs(self.person.y_m) < 1.5:
            self.person = Pose(self.person.x_m, self.person.y_m + self._side * WALK_MPS * STEP_S)
        if self.person.x_m < self.robot.x_m:
            self.passed += 1
            self._place_person()

    def messages(self, now_ns: int) -> Iterator[tuple[str, bytes]]:
        """Odometry, a command and detections at every step, and a picture at every other."""
        pose = new("geometry_msgs/PoseWithCovariance", place(self.robot.x_m, 0), np.zeros(36))
        speed = new("geometry_msgs/TwistWithCovariance", twist(self.speed_mps), np.zeros(36))
        yield encode(ODOMETRY, header(now_ns, "odom"), "base_link", pose, speed)
        yield encode(COMMANDS, vector(CRUISE_MPS), vector(0))
        taken = header(now_ns - LATENCY_NS, "base_link")
        seen = self._detector.detect(TrueScene(now_ns, self.robot, self.person), hidden=False)
        yield encode(DETECTIONS, taken, [detection(taken, *each) for each in seen.found["front"]])
        if self._steps % 2 == 0:
            jpeg = picture(*self.robot.after(CAMERA_AHEAD_M).sees(self.person))
            yield encode(PICTURES, taken, "jpeg", np.frombuffer(jpeg, np.uint8))


def picture(ahead_m: float, left_m: float) -> bytes:
    """The floor, the ground that the robot needs to stop in, and a person at that place."""
    image = Image.new("RGB", geometry.IMAGE_PX, "lightsteelblue")
    draw, (width, height) = ImageDraw.Draw(image), image.size

    def pixel(x_m: float, y_m: float, z_m: float = 0.0) -> tuple[float, float]:
        scale = geometry.FOCAL_PX / x_m
        return width / 2 - y_m * scale, height / 2 + (geometry.CAMERA_HEIGHT_M - z_m) * scale

    draw.rectangle((0, height / 2, width, height), "gray")
    far_m = geometry.CAMERA_SETBACK_M + STOPPING_M + MARGIN_M
    side_m = geometry.HALF_WIDTH_M + MARGIN_M
    corners = (1, side_m), (far_m, side_m), (far_m, -side_m), (1, -side_m)
    draw.polygon([pixel(*corner) for corner in corners], "khaki")
    if ahead_m > 0.3:
        body = pixel(ahead_m, left_m + 0.25, 1.5), pixel(ahead_m, left_m - 0.25)
        head = pixel(ahead_m, left_m + 0.12, 1.75), pixel(ahead_m, left_m - 0.12, 1.5)
        draw.rectangle(body, "darkorange")
        draw.ellipse(head, "saddlebrown")
    image.save(file := io.BytesIO(), "JPEG")
    return file.getvalue()


@cache
def typestore() -> Typestore:
    store, types = get_typestore(Stores.ROS2_HUMBLE), {}
    for file in (BUNDLED / "vision_msgs" / "msg").glob("*.msg"):
        types.update(get_types_from_msg(file.read_text(), f"vision_msgs/msg/{file.stem}"))
    store.register(types)
    return store


def new(name: str, *fields: Any) -> Any:
    return typestore().types[name.replace("/", "/msg/")](*fields)


def encode(topic: str, *fields: Any) -> tuple[str, bytes]:
    message = typestore().types[TYPES[topic]](*fields)
    return topic, bytes(typestore().serialize_cdr(message, TYPES[topic]))


def header(stamp_ns: int, frame_id: str) -> Any:
    stamp = new("builtin_interfaces/Time", *divmod(stamp_ns, NS_PER_S))
    return new("std_msgs/Header", stamp, frame_id)


def vector(x: float, y: float = 0.0, z: float = 0.0) -> Any:
    return new("geometry_msgs/Vector3", x, y, z)


def twist(speed_mps: float) -> Any:
    return new("geometry_msgs/Twist", vector(speed_mps), vector(0))


def place(x_m: float, y_m: float) -> Any:
    upright = new("geometry_msgs/Quaternion", 0.0, 0.0, 0.0, 1.0)
    return new("geometry_msgs/Pose", new("geometry_msgs/Point", x_m, y_m, 0.9), upright)


def detection(taken: Any, score: float, ahead_m: float, left_m: float) -> Any:
    centre = place(CAMERA_AHEAD_M + ahead_m, left_m)
    result = new(
        "vision_msgs/ObjectHypothesisWithPose",
        new("vision_msgs/ObjectHypothesis", "person", score),
        new("geometry_msgs/PoseWithCovariance", centre, np.zeros(36)),
    )
    box = new("vision_msgs/BoundingBox3D", centre, vector(0.5, 0.5, 1.75))
    return new("vision_msgs/Detection3D", taken, [result], box, "")


def write_bag(folder: Path, labels: Path, seed: int) -> None:
    aisle, hazards = Aisle(seed, patience_s=1.3), list[bool]()
    start_ns = FIRST_BAG_NS + seed * 3600 * NS_PER_S
    with Writer(folder, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        topics = {t: bag.add_connection(t, k, typestore=typestore()) for t, k in TYPES.items()}
        while aisle.passed < PEOPLE_IN_A_BAG:
            now_ns = start_ns + len(hazards) * PERIOD_NS
            for topic, data in aisle.messages(now_ns):
                bag.write(topics[topic], now_ns, data)
            hazards.append(aisle.hazard)
            aisle.step(CRUISE_MPS)
    rows, start_s = ["recording,start,end,label"], 0.0
    for hazard, run in groupby(hazards[:-1]):
        end_s = start_s + len(list(run)) * STEP_S
        rows.append(f"{folder.name},{start_s:.2f},{end_s:.2f},{'hazard' if hazard else 'clear'}")
        start_s = end_s
    labels.write_text("\n".join(rows) + "\n")


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
def record() -> None:
    """Write bags and the hazard's definition into bags/, and the true labels into answers/."""
    bags, answers = Path("bags"), Path("answers")
    if bags.exists() or answers.exists():
        raise click.UsageError("bags/ or answers/ is here already; run this in a new folder")
    bags.mkdir()
    answers.mkdir()
    (bags / "hazard.md").write_text(DEFINITION)
    for number in range(1, BAGS + 1):
        write_bag(bags / f"run_{number}", answers / f"run_{number}.labels.csv", number)
    click.echo(f"Wrote {BAGS} synthetic bags to bags/, and their true labels to answers/.")


@main.command()
def drive() -> None:
    """Drive past someone beside the lane, and up to someone who stands in it."""
    from decision_node.ros.runtime import require_ros

    try:
        require_ros("driving")
        closest_m = drive_live()
    except InputError as error:
        raise click.UsageError(str(error)) from error
    click.echo(f"Passed both people. The smallest gap to either was {closest_m:.2f} m.")


def drive_live() -> float:
    from decision_node.ros.loop import make_loop
    from decision_node.ros.runtime import ros_node
    from decision_node.ros.subscriptions import message_class

    aisle, closest_m, wanted_mps, state = Aisle(0, patience_s=6), math.inf, 0.0, ""

    def obey(command: Any) -> None:
        nonlocal wanted_mps
        wanted_mps = command.linear.x

    with ros_node("practice_robot") as (node, ending), closing(make_loop(node)) as loop:
        topics = {t: node.create_publisher(message_class(k), t, 10) for t, k in TYPES.items()}
        node.create_subscription(message_class(TYPES[COMMANDS]), WHEELS, obey, 10)
        click.echo(f"Waiting for the gate to pass commands on {WHEELS}.")
        due_ns = node.get_clock().now().nanoseconds
        while aisle.passed < 2:
            if ending.is_set():
                raise click.Abort
            if (now_ns := node.get_clock().now().nanoseconds) < due_ns:
                loop.run_once(due_ns - now_ns)
                continue
            due_ns = max(due_ns + PERIOD_NS, now_ns)
            aisle.step(wanted_mps)
            for topic, data in aisle.messages(now_ns):
                topics[topic].publish(data)
            closest_m = min(closest_m, gap := gap_m(aisle.robot, aisle.person))
            now = "stopped" if wanted_mps == 0 else "slowed" if wanted_mps < 1 else "full speed"
            if now != state and aisle.robot.x_m > 0:
                click.echo(f"{(state := now):>10}, {gap:.1f} m from the next person")
    return closest_m


if __name__ == "__main__":
    main()
