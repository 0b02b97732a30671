"""The seeded campaign: what the robot meets on each pass along the aisle."""

from __future__ import annotations

import random
from dataclasses import dataclass
from enum import Enum

from decision_node.sim.geometry import ACTOR_RADIUS_M, HAZARD_RANGE_M, LANE_HALF_WIDTH_M

SPEED_M_S = 1.0
"""The robot's cruising speed."""

_RUN_UP_S = 0.8
"""How long a person who crosses walks before reaching the lane."""


class EncounterKind(str, Enum):
    STANDS = "stands"
    CROSSES = "crosses"
    BYSTANDER = "bystander"
    COAT_STAND = "coat_stand"


# Dealt as a shuffled deck, so that every eight encounters hold exactly six events.
_DECK = (
    *[EncounterKind.STANDS] * 3,
    *[EncounterKind.CROSSES] * 3,
    EncounterKind.BYSTANDER,
    EncounterKind.COAT_STAND,
)


@dataclass(frozen=True)
class Encounter:
    """An actor waits at a mark, and leaves along the walkway ``wait_s`` after their cue.

    The cue is the bumper coming within ``cue_m`` of them. They never react to the robot, so
    nothing but its own stop prevents a contact.
    """

    kind: EncounterKind
    x_m: float
    y_m: float
    cue_m: float
    wait_s: float
    walk_m_s: float
    """Signed, along y."""


def draw_encounters(count: int, seed: int) -> list[Encounter]:
    """A longer campaign with the same seed begins with the same encounters."""
    rng = random.Random(seed)
    encounters: list[Encounter] = []
    while len(encounters) < count:
        encounters += [_draw(kind, rng) for kind in rng.sample(_DECK, len(_DECK))]
    return encounters[:count]


def _draw(kind: EncounterKind, rng: random.Random) -> Encounter:
    x_m, side, pace_m_s = rng.uniform(-0.4, 0.4), rng.choice((-1, 1)), rng.uniform(0.6, 1.2)
    if kind is EncounterKind.CROSSES:
        start_m = LANE_HALF_WIDTH_M + ACTOR_RADIUS_M + pace_m_s * _RUN_UP_S
        cue_m = rng.uniform(1.3, 1.9) + SPEED_M_S * _RUN_UP_S
        return Encounter(kind, x_m, side * start_m, cue_m, 0.0, -side * pace_m_s)
    # The coat stand is in the camera's zone, yet the robot could pass it.
    offsets_m = {
        EncounterKind.STANDS: (0, 0.25),
        EncounterKind.COAT_STAND: (0.6, 0.7),
        EncounterKind.BYSTANDER: (1.1, 1.4),
    }
    y_m = side * rng.uniform(*offsets_m[kind])
    return Encounter(kind, x_m, y_m, HAZARD_RANGE_M, rng.uniform(2, 3.5), side * pace_m_s)
