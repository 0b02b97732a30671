"""Tests of a floor on recall that work by betting against it.

A bet multiplies a stake of 1 by ``s`` at a miss and by ``(1 - s p) / (1 - p)`` at a catch, where
``p`` is the miss rate that the floor allows. If the true rate is ``p`` or more, the bet is at best
fair, and the chance that the stake ever reaches ``1 / risk`` is at most ``risk`` (Ville, 1939).
A recording of which a share was missed takes that blend of the two factors (Waudby-Smith and
Ramdas, 2024). No bet here depends on the order of the data.
"""

from __future__ import annotations

import math
from bisect import bisect_left
from collections.abc import Callable

import numpy as np
from scipy.optimize import brentq
from scipy.special import betainc, betaln, rel_entr, roots_sh_legendre, xlogy

from decision_node.recording import Floats

MILDEST_BET = 0.8
"""For growing data the stake is spread evenly over every ``s`` from 0 to this: against a floor of
0.95, over miss rates from 0 to 4%."""
_NODES, _WEIGHTS = roots_sh_legendre(32)
_FLOOR_STEPS = 10**6


def growing_supports(units: int, misses: int, floor: float, risk: float) -> bool:
    """Whether these counts support the floor, however often that is asked as they grow."""
    if floor >= 1:
        return False
    caught, mildest = units - misses, MILDEST_BET * (1 - floor)
    # The likelihood, averaged over the miss rates up to `mildest`, is an incomplete beta function.
    share = betainc(misses + 1, caught + 1, mildest)
    mixed = betaln(misses + 1, caught + 1) + xlogy(1, share / mildest)
    at_floor = xlogy(misses, 1 - floor) + xlogy(caught, floor)
    return bool(mixed >= at_floor - math.log(risk))


def averages_support(
    missed: Floats, recordings: Floats, floor: float, risk: float, growing: bool = False
) -> bool:
    """Whether the mean share caught is at least the floor.

    ``recordings[i]`` recordings each missed the share ``missed[i]`` of their events.
    """
    if not 0 < floor < 1:
        return floor <= 0 and bool(recordings @ (1 - missed) > 0)
    bets, weights = MILDEST_BET * _NODES, _WEIGHTS
    if not growing:
        bets, weights = np.array([_best_bet(float(recordings.sum()), floor, risk)]), np.ones(1)
    factors = np.outer((1 - bets * (1 - floor)) / floor, 1 - missed) + np.outer(bets, missed)
    stakes = np.log(weights) + xlogy(recordings, factors).sum(axis=1)
    return bool(np.logaddexp.reduce(stakes) >= -math.log(risk))


def _best_bet(recordings: float, floor: float, risk: float) -> float:
    """The bet that survives the most wholly missed recordings. Only their number chooses it."""

    def surplus(rate: float) -> float:
        growth = rel_entr(rate, 1 - floor) + rel_entr(1 - rate, floor)
        return float(recordings * growth + math.log(risk))

    return float(brentq(surplus, 0, 1 - floor)) / (1 - floor) if surplus(0) > 0 else 0.0


def highest_floor(supports: Callable[[float], bool]) -> float:
    """The highest floor that a test supports, to six places, or 0."""
    steps = range(1, _FLOOR_STEPS)
    return bisect_left(steps, True, key=lambda n: not supports(n / _FLOOR_STEPS)) / _FLOOR_STEPS
