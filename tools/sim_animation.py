"""Draw docs/images/hall.gif, from above, from the true poses that ``make sim-hall`` writes.

``python tools/sim_animation.py poses.csv hall.gif SEED ENCOUNTER...`` plays those encounters at
twice their speed, with the fixed zone beside the stopping path.
"""

from __future__ import annotations

import csv
import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.font_manager import findfont
from PIL import Image, ImageColor, ImageDraw, ImageFont

from decision_node.core.inputs import Twist
from decision_node.policy_file import load_policy
from decision_node.scene import path as scene
from decision_node.sim.environment import HALL_POLICIES
from decision_node.sim.geometry import (
    ACTOR_RADIUS_M,
    CAMERA_SETBACK_M,
    HALF_LENGTH_M,
    HALF_WIDTH_M,
    Pose,
)
from decision_node.sim.hall import HallEncounter, draw_course
from decision_node.sim.synthetic import DepthDetector

Row = dict[str, str]

INK, FLOOR, LANE, ZONE = "#22303c", "#f6f7f8", "#aab3bb", "#c4e3e6"
TEAL, ORANGE, RED = "#14808a", "#e07b10", "#c9372c"
WIDTH_PX, HEIGHT_PX, CAPTION_PX, PX_PER_M = 420, 290, 34, 38
FINE = 2
"""It is drawn this many times larger and then reduced, which smooths the edges."""
SCENES_PER_FRAME, FRAME_MS, PAUSE_MS = 4, 100, 900
FONT = ImageFont.truetype(findfont("DejaVu Sans"), 15 * FINE)
POLICIES = {name: load_policy(path) for name, path in HALL_POLICIES.items()}


class Panel:
    """One policy's view of an encounter, whose route starts towards the right."""

    def __init__(self, encounter: HallEncounter) -> None:
        self.image = Image.new("RGB", (WIDTH_PX * FINE, HEIGHT_PX * FINE), FLOOR)
        self.pen, self._start = ImageDraw.Draw(self.image), encounter.route[0].pose
        places = zip(*(self._start.sees(each.pose) for each in encounter.route), strict=True)
        self._middle_m = [(min(axis) + max(axis)) / 2 for axis in places]

    def px(self, pose: Pose) -> tuple[float, float]:
        (ahead_m, left_m), (x_m, y_m) = self._start.sees(pose), self._middle_m
        x_px = WIDTH_PX / 2 + (ahead_m - x_m - 0.7) * PX_PER_M
        return FINE * x_px, FINE * (HEIGHT_PX / 2 + 10 - (left_m - y_m) * PX_PER_M)

    def box(self, pose: Pose, back_m: float, front_m: float, side_m: float, colour: str) -> None:
        corners = (back_m, -side_m), (back_m, side_m), (front_m, side_m), (front_m, -side_m)
        self.pen.polygon([self.px(_offset(pose, *each)) for each in corners], colour)

    def disc(self, pose: Pose, radius_m: float, colour: str, hollow: bool = False) -> None:
        (x, y), r = self.px(pose), radius_m * PX_PER_M * FINE
        self.pen.ellipse((x - r, y - r, x + r, y + r), None if hollow else colour, colour, 2 * FINE)


def draw_panel(name: str, encounter: HallEncounter, rows: Sequence[Row], at: int) -> Image.Image:
    panel, arrived, at = Panel(encounter), at >= len(rows), min(at, len(rows) - 1)
    row, robot = rows[at], _robot(rows[at])
    if name == "fixed_zone":
        _draw_zones(panel, robot)
    else:
        _draw_path(panel, robot, _twist(rows[max(at - 4, 0)], row))
    for waypoint in encounter.route[::5]:
        panel.disc(waypoint.pose, 0.035, LANE)
    stopped = bool(row["reason"]) and not arrived
    panel.box(robot, -HALF_LENGTH_M, HALF_LENGTH_M, HALF_WIDTH_M, RED if stopped else TEAL)
    panel.box(robot, HALF_LENGTH_M - 0.1, HALF_LENGTH_M, HALF_WIDTH_M, INK)
    person = Pose(float(row["person_x_m"]), float(row["person_y_m"]))
    panel.disc(person, ACTOR_RADIUS_M, ORANGE, hollow=row["hidden"] == "1")

    state = "STOP" if stopped else "slowed" if float(row["share"]) < 0.9 else ""
    if arrived:
        state = f"there in {float(row['time_s']) - float(rows[0]['time_s']):.1f} s"
    panel.pen.text((10 * FINE, 8 * FINE), name.replace("_", " ").capitalize(), INK, FONT)
    panel.pen.text(((WIDTH_PX - 10) * FINE, 8 * FINE), state, RED if stopped else INK, FONT, "ra")
    return panel.image


def _draw_zones(panel: Panel, robot: Pose) -> None:
    for name, yaw_rad in DepthDetector.CAMERAS.items():
        zone = POLICIES["fixed_zone"].sources[name].reading.zone
        assert zone.x_m and zone.y_m
        camera = robot.after(0, yaw_rad).after(HALF_LENGTH_M - CAMERA_SETBACK_M)
        panel.box(camera, 0, zone.x_m[1] or 0, zone.y_m[1] or 0, ZONE)


def _draw_path(panel: Panel, robot: Pose, twist: Twist) -> None:
    """That of the true velocity. Like the fixed zone, it is where a person's centre counts."""
    described = POLICIES["stopping_path"].robot
    assert described
    if abs(twist.x_mps) < 0.02:
        return
    path = scene.Path(described, scene.Footprint(described), twist)
    for place, heading in (pose for leg in path.poses(0.05) for pose in leg):
        pose = _offset(robot, place.real, place.imag).after(
            0, math.atan2(heading.imag, heading.real)
        )
        more_m = path.clearance_m
        panel.box(pose, -HALF_LENGTH_M - more_m, HALF_LENGTH_M + more_m, HALF_WIDTH_M, ZONE)
        panel.box(pose, -HALF_LENGTH_M, HALF_LENGTH_M, HALF_WIDTH_M + more_m, ZONE)
        for ahead_m, left_m in described.footprint or ():
            panel.disc(_offset(pose, ahead_m, left_m), more_m, ZONE)


def _offset(pose: Pose, ahead_m: float, left_m: float) -> Pose:
    return pose.after(ahead_m).after(0, math.pi / 2).after(left_m).after(0, -math.pi / 2)


def _robot(row: Row) -> Pose:
    return Pose(*(float(row[key]) for key in Pose._fields))


def _twist(before: Row, after: Row) -> Twist:
    start, end = _robot(before), _robot(after)
    step = Twist(start.sees(end)[0], 0, math.remainder(end.yaw_rad - start.yaw_rad, math.tau))
    return step.times(1 / (float(after["time_s"]) - float(before["time_s"]) or math.inf))


def draw_encounter(
    encounter: HallEncounter, runs: dict[str, list[Row]]
) -> Iterator[tuple[Image.Image, int]]:
    """Each frame, with its milliseconds."""
    end = max(map(len, runs.values()))
    for at in range(0, end + SCENES_PER_FRAME, SCENES_PER_FRAME):
        size_px = (2 * WIDTH_PX + 4) * FINE, (HEIGHT_PX + CAPTION_PX) * FINE
        frame = Image.new("RGB", size_px, INK)
        for column, (name, rows) in enumerate(runs.items()):
            frame.paste(draw_panel(name, encounter, rows, at), (column * (WIDTH_PX + 4) * FINE, 0))
        middle_px = frame.width / 2, (HEIGHT_PX + CAPTION_PX / 2) * FINE
        caption = f"Someone {encounter.kind.value} (twice the real speed)"
        ImageDraw.Draw(frame).text(middle_px, caption, FLOOR, FONT, "mm")
        yield frame.reduce(FINE), PAUSE_MS if at >= end else FRAME_MS


def _palette() -> Image.Image:
    """Each colour and its blends with the floor. A small palette keeps the file small."""
    floor, image = ImageColor.getrgb(FLOOR), Image.new("P", (1, 1))
    image.putpalette(
        [
            round(part * share + under * (1 - share))
            for colour in (INK, LANE, ZONE, TEAL, ORANGE, RED)
            for share in (0, 0.33, 0.67, 1)
            for part, under in zip(ImageColor.getrgb(colour), floor, strict=True)
        ]
    )
    return image


def main(poses: Path, output: Path, seed: int, chosen: Sequence[int]) -> None:
    rows: dict[tuple[str, int], list[Row]] = defaultdict(list)
    with poses.open(newline="") as file:
        for row in csv.DictReader(file):
            rows[row["policy"], int(row["encounter"])].append(row)
    course, palette = draw_course(max(chosen) + 1, seed), _palette()
    frames, lengths_ms = [], []
    for number in chosen:
        runs = {name: rows[name, number] for name in HALL_POLICIES}
        for frame, length_ms in draw_encounter(course[number], runs):
            frames.append(frame.quantize(palette=palette, dither=Image.Dither.NONE))
            lengths_ms.append(length_ms)
    frames[0].save(output, save_all=True, append_images=frames[1:], duration=lengths_ms, loop=0)


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), int(sys.argv[3]), list(map(int, sys.argv[4:])))
