"""What a campaign's true poses say about a policy."""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from decision_node.core.decision import SIGHTINGS, Cause
from decision_node.core.units import NS_PER_S
from decision_node.sim.encounters import SPEED_M_S
from decision_node.sim.geometry import BRAKING_M_S2, TrueScene

_AT_REST_M_S = 0.01


@dataclass(frozen=True)
class PoseSample:
    scene: TrueScene
    encounter: int
    driving: bool
    """False during the turn before the encounter's pass."""
    reason: Cause | None
    """Why the node was stopping the robot on the way to this scene."""


@dataclass(frozen=True)
class CampaignFigures:
    encounters: int
    events: int
    """Encounters in which the person was a hazard."""
    contacts: int
    least_clearance_m: float
    stopping_distance_median_m: float | None
    stopping_distance_max_m: float | None
    """From the decision to standstill, over the stops from full speed that got that far."""
    stops: int
    false_stops: int
    """Stops for a sighting, during which there was never a hazard."""
    fault_stops: int
    false_stop_s: float
    time_lost_s: float
    """How much longer the passes took than they would with no stop."""
    sim_s: float


def measure(samples: Sequence[PoseSample]) -> CampaignFigures:
    encounters = [list(group) for _, group in groupby(samples, lambda sample: sample.encounter)]
    clearances_m = [min(sample.scene.clearance_m for sample in each) for each in encounters]
    stops = list(_spans(samples, lambda sample: sample.reason is not None))
    sightings = [stop for stop in stops if samples[stop.start].reason in SIGHTINGS]
    false_stops = [samples[stop] for stop in sightings if not _has_hazard(samples[stop])]
    distances_m = [d for stop in stops if (d := _stopping_distance_m(samples, stop)) is not None]
    passes = [samples[span] for span in _spans(samples, lambda sample: sample.driving)]
    return CampaignFigures(
        encounters=len(encounters),
        events=sum(map(_has_hazard, encounters)),
        contacts=clearances_m.count(0),
        least_clearance_m=min(clearances_m),
        stopping_distance_median_m=statistics.median(distances_m) if distances_m else None,
        stopping_distance_max_m=max(distances_m, default=None),
        stops=len(stops),
        false_stops=len(false_stops),
        fault_stops=len(stops) - len(sightings),
        false_stop_s=math.fsum(_seconds(stop[0], stop[-1]) for stop in false_stops),
        time_lost_s=math.fsum(_time_lost_s(each[0], each[-1]) for each in passes),
        sim_s=_seconds(samples[0], samples[-1]),
    )


def speed_m_s(before: PoseSample, after: PoseSample) -> float:
    return _metres(before, after) / _seconds(before, after)


def _spans(samples: Sequence[PoseSample], wanted: Callable[[PoseSample], bool]) -> Iterator[slice]:
    start = 0
    for is_wanted, group in groupby(samples, wanted):
        end = start + len(list(group))
        if is_wanted:
            yield slice(start, end)
        start = end


def _has_hazard(samples: Sequence[PoseSample]) -> bool:
    return any(sample.scene.hazard for sample in samples)


def _stopping_distance_m(samples: Sequence[PoseSample], stop: slice) -> float | None:
    # The decision fell between two samples. Counting from the earlier never flatters it.
    decided = stop.start - 1
    if decided < 1 or speed_m_s(samples[decided - 1], samples[decided]) < 0.98 * SPEED_M_S:
        return None
    for index in range(stop.start, stop.stop):
        if speed_m_s(samples[index - 1], samples[index]) < _AT_REST_M_S:
            return _metres(samples[decided], samples[index])
    return None


def _time_lost_s(start: PoseSample, finish: PoseSample) -> float:
    gathering_speed_s = SPEED_M_S / (2 * BRAKING_M_S2)
    return max(_seconds(start, finish) - _metres(start, finish) / SPEED_M_S - gathering_speed_s, 0)


def _seconds(before: PoseSample, after: PoseSample) -> float:
    return (after.scene.time_ns - before.scene.time_ns) / NS_PER_S


def _metres(before: PoseSample, after: PoseSample) -> float:
    return math.dist(before.scene.robot[:2], after.scene.robot[:2])
