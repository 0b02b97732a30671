"""What a campaign's true poses say about a policy.

A contact is an overlap of footprints, after which the run goes on. A stopping distance runs from
the decision to standstill, for stops from full speed. Time lost is how much longer the passes took
than driving straight through, so it includes rightful waiting.
"""

from __future__ import annotations

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from decision_node.core.decision import SIGHTINGS, Cause
from decision_node.core.units import NS_PER_S
from decision_node.recording import Label, Labels
from decision_node.sim.encounters import SPEED_M_S
from decision_node.sim.geometry import BRAKING_M_S2, TrueScene
from decision_node.stats.coverage import Coverage
from decision_node.stats.false_stops import StopJudge, Stops
from decision_node.stats.rates import NO_SIGHTING, StopFigures
from decision_node.stats.spans import Spans, union

AT_REST_M_S = 0.01


@dataclass(frozen=True)
class PoseSample:
    scene: TrueScene
    encounter: int
    driving: bool
    """False during the turn before the encounter's pass."""
    reason: Cause | None
    """Why the node was stopping the robot on the way to this scene."""
    causes: tuple[Cause, ...] = ()
    """All of them, where they are known."""

    @property
    def sighted(self) -> bool:
        return not SIGHTINGS.isdisjoint((self.reason, *self.causes))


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
    false_stops: float
    """Stops for a sighting, during which there was never a hazard."""
    fault_stops: int
    false_stop_s: float
    needless_s: float
    time_lost_s: float
    """How much longer the passes took than they would with no stop."""
    sim_s: float


def measure(samples: Sequence[PoseSample]) -> CampaignFigures:
    encounters = [list(group) for _, group in groupby(samples, lambda sample: sample.encounter)]
    clearances_m = [min(sample.scene.clearance_m for sample in each) for each in encounters]
    stops = list(_spans(samples, lambda sample: sample.reason is not None))
    judged = judge_stops(samples, [sample.scene.hazard for sample in samples])
    false = judged.stops.label == Label.CLEAR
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
        false_stops=judged.false_stops,
        fault_stops=int(judged.count(NO_SIGHTING)),
        false_stop_s=float((judged.stops.end_s - judged.stops.start_s)[false].sum()),
        needless_s=judged.needless_s,
        time_lost_s=math.fsum(_time_lost_s(each[0], each[-1]) for each in passes),
        sim_s=seconds(samples[0], samples[-1]),
    )


def speed_m_s(before: PoseSample, after: PoseSample) -> float:
    return _metres(before, after) / seconds(before, after)


def judge_stops(samples: Sequence[PoseSample], hazard: Sequence[bool]) -> StopFigures:
    """As recordings are judged, with the true poses for labels."""
    time_ns = np.array([sample.scene.time_ns for sample in samples]) - samples[0].scene.time_ns
    steps = Spans(time_ns, np.append(time_ns[1:], time_ns[-1] + 1))
    labels = Labels.complete(steps.start_ns, steps.end_ns, np.array(hazard))
    judge = StopJudge([Coverage(int(time_ns[-1]), labels, union(steps), Spans.of([]))])
    stopped = steps.take(np.array([sample.reason is not None for sample in samples]))
    sighted = steps.take(np.array([sample.sighted for sample in samples]))
    return judge.figures(Stops(union(stopped), union(sighted)))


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
        if speed_m_s(samples[index - 1], samples[index]) < AT_REST_M_S:
            return _metres(samples[decided], samples[index])
    return None


def _time_lost_s(start: PoseSample, finish: PoseSample) -> float:
    gathering_speed_s = SPEED_M_S / (2 * BRAKING_M_S2)
    return max(seconds(start, finish) - _metres(start, finish) / SPEED_M_S - gathering_speed_s, 0)


def seconds(before: PoseSample, after: PoseSample) -> float:
    return (after.scene.time_ns - before.scene.time_ns) / NS_PER_S


def _metres(before: PoseSample, after: PoseSample) -> float:
    return math.dist(before.scene.robot[:2], after.scene.robot[:2])
