"""Search for the hall's best fixed zone: the fewest contacts, and then the least needless time.

``python tools/best_zone.py`` takes a few minutes, and needs neither ROS nor Gazebo. It uses another
seed than the comparison does. The zone has the stopping path's detector and threshold.
"""

from __future__ import annotations

import math
from dataclasses import replace
from itertools import product
from typing import Any, NamedTuple

from decision_node.core.policy import Policy, Tracking, Zone
from decision_node.policy_file import load_policy
from decision_node.sim.environment import HALL_POLICIES
from decision_node.sim.hall import draw_course
from decision_node.sim.hall_metrics import measure_hall
from decision_node.sim.kinematic import drive

SEED = 1
COURSE = draw_course(192, SEED)
START = load_policy(HALL_POLICIES["fixed_zone"])


class Candidate(NamedTuple):
    front_m: tuple[float, float]
    """How far it reaches from the camera, and to each side."""
    rear_m: tuple[float, float]
    waiting_s: tuple[float, float]
    """The memory, with 0 for no tracking, and the hold."""

    def policy(self) -> Policy:
        memory_s, hold_s = self.waiting_s
        policy = replace(START, hold_s=hold_s)
        tracking = Tracking(memory_s=memory_s) if memory_s else None
        for name, (reach_m, side_m) in (("front", self.front_m), ("rear", self.rear_m)):
            zone = Zone(x_m=(0, reach_m), y_m=(-side_m, side_m))
            reading = replace(policy.sources[name].reading, zone=zone)
            policy = policy.with_source(name, reading=reading, tracking=tracking)
        return policy


CHOICES: dict[str, list[Any]] = {
    "front_m": list(product((2.25, 2.5, 2.75, 3, 3.25, 3.5), (0.6, 0.8, 1, 1.2, 1.4, 1.6, 1.8))),
    "rear_m": list(product((1, 1.25, 1.5, 1.75), (0.4, 0.6, 0.8, 1))),
    "waiting_s": list(product((0, 1, 2, 3), (0.2, 0.5, 1, 2))),
}


def cost(candidate: Candidate, most_contacts: float) -> tuple[float, float]:
    """Contacts and needless seconds. It gives up once there are too many contacts."""
    samples, touched = [], set()
    for sample in drive(candidate.policy(), COURSE, SEED):
        samples.append(sample)
        if sample.driving and sample.scene.clearance_m == 0:
            touched.add(sample.encounter)
            if len(touched) > most_contacts:
                return math.inf, math.inf
    figures = measure_hall(samples, COURSE)
    print(
        candidate, f"{figures.contacts} contacts, {figures.needless_s:.1f} needless s", flush=True
    )
    return figures.contacts, figures.needless_s


def main() -> None:
    """Tries every choice for one part at a time, from the largest zone, until none is better."""
    best = Candidate(CHOICES["front_m"][-1], CHOICES["rear_m"][-1], (3, 0.5))
    costs, before = {best: cost(best, math.inf)}, None
    while best != before:
        before = best
        for part, choices in CHOICES.items():
            for choice in choices:
                candidate = best._replace(**{part: choice})
                larger = all(a >= b for a, b in zip(choice, getattr(best, part), strict=True))
                if candidate not in costs and not (larger and costs[best][0] == 0):
                    costs[candidate] = cost(candidate, costs[best][0])
                    best = min(costs, key=costs.__getitem__)
    print(f"The best of {len(costs)} is {best}")


if __name__ == "__main__":
    main()
