"""What the true poses of a run through the hall say about a policy."""

from __future__ import annotations

import csv
import io
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

from decision_node.core.units import NS_PER_S
from decision_node.sim.geometry import HALF_LENGTH_M
from decision_node.sim.hall import IN_THE_WAY, HallEncounter
from decision_node.sim.metrics import AT_REST_M_S, PoseSample, judge_stops, seconds, speed_m_s
from decision_node.stats.rates import NO_SIGHTING


@dataclass(frozen=True)
class HallSample(PoseSample):
    hazard: bool = False
    share: float = 1.0
    """How much of the planner's command the node passed on."""
    hidden: bool = False
    """The detector is in a long dropout."""


@dataclass(frozen=True)
class HallFigures:
    encounters: int
    events: int
    contacts: int
    """Encounters in which the footprints met, whoever moved."""
    contacts_at_rest: int
    """Those of them in which the robot stood still throughout the contact."""
    least_clearance_m: float
    stops: int
    false_stops: float
    fault_stops: int
    needless_s: float
    stopped_s: float
    slowed_s: float
    """Time lost to slowing: each moment outside a stop, times the share that was held back."""
    harmless_s: float
    """The whole length of the encounters whose person is not in the way."""
    total_s: float
    """The whole length of all the encounters."""


def measure_hall(samples: Sequence[HallSample], course: Sequence[HallEncounter]) -> HallFigures:
    steps = [(a, b) for a, b in pairwise(samples) if a.driving and b.driving]
    touching = [(a, b) for a, b in steps if b.scene.clearance_m == 0]
    touched = {b.encounter for _, b in touching}
    moved = {b.encounter for a, b in touching if not _at_rest(a, b)}
    # A stop between two encounters holds nobody up.
    counted = [each if each.driving else PoseSample(each.scene, 0, False, None) for each in samples]
    judged = judge_stops(counted, [each.hazard for each in samples])
    harmless = {number for number, each in enumerate(course) if each.kind not in IN_THE_WAY}
    return HallFigures(
        encounters=len({b.encounter for _, b in steps}),
        events=len({b.encounter for _, b in steps if b.hazard}),
        contacts=len(touched),
        contacts_at_rest=len(touched - moved),
        least_clearance_m=min(b.scene.clearance_m for _, b in steps),
        stops=len(judged.stops.start_s),
        false_stops=judged.false_stops,
        fault_stops=int(judged.count(NO_SIGHTING)),
        needless_s=judged.needless_s,
        stopped_s=math.fsum(seconds(a, b) for a, b in steps if b.reason is not None),
        slowed_s=math.fsum(seconds(a, b) * (1 - b.share) for a, b in steps if b.reason is None),
        harmless_s=math.fsum(seconds(a, b) for a, b in steps if b.encounter in harmless),
        total_s=math.fsum(seconds(a, b) for a, b in steps),
    )


def as_csv(runs: Mapping[str, Sequence[HallSample]]) -> str:
    """A row for each scene of each policy's encounters."""
    text = io.StringIO()
    rows = csv.writer(text, lineterminator="\n")
    header = "policy encounter time_s x_m y_m yaw_rad person_x_m person_y_m share hazard hidden"
    rows.writerow([*header.split(), "reason"])
    for policy, samples in runs.items():
        for each in (sample for sample in samples if sample.driving):
            scene, reason = each.scene, "" if each.reason is None else each.reason.word
            numbers = (scene.time_ns / NS_PER_S, *scene.robot, *scene.person[:2], each.share)
            flags = int(each.hazard), int(each.hidden)
            rows.writerow([policy, each.encounter, *(f"{n:.3f}" for n in numbers), *flags, reason])
    return text.getvalue()


def _at_rest(before: PoseSample, after: PoseSample) -> bool:
    turn_rad = math.remainder(after.scene.robot.yaw_rad - before.scene.robot.yaw_rad, math.tau)
    swing_m_s = abs(turn_rad) * HALF_LENGTH_M / seconds(before, after)
    return speed_m_s(before, after) + swing_m_s < AT_REST_M_S
