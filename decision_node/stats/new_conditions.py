"""An approximate bound on event recall in recordings that are not among the given ones.

Events of one recording share its light, place and people, so they say less about a new recording
than their number suggests. Each of two bounds allows for that under assumptions of its own, and
the lower one is taken. Neither holds when a few recordings are far worse than the rest.
"""

from __future__ import annotations

import math
from functools import cache

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.optimize import brentq
from scipy.special import betaincinv, fdtri, gammaln, log_ndtr, ndtr, ndtri, softmax, stdtrit

from decision_node.recording import Floats, Ints

MIN_RECORDINGS = 20
SHARE_OF_RISK = 0.4
"""Each bound runs at this share of the risk, 0.02 of 0.05, because neither is exact."""
CORRELATION_LEVEL = 0.9
_MOST_CORRELATION = 0.99
_EFFECTS = np.linspace(-6, 6, 121)
"""A recording's effect, in standard deviations."""
_CHANCES = softmax(-(_EFFECTS**2) / 2)
_WRAP_AROUND = 1e-10


def new_conditions_bound(
    critical: Floats, recording: Ints, misses: int, risk: float
) -> float | None:
    """For a threshold that misses at most the ``misses`` lowest critical scores.

    None with too few recordings to tell how much they differ.
    """
    _, recording, sizes = np.unique(recording, return_inverse=True, return_counts=True)
    if len(sizes) < MIN_RECORDINGS:
        return None
    _, score, ties = np.unique(critical, return_inverse=True, return_counts=True)
    below = np.cumsum(ties) - ties
    # Equal scores share their ranks and their misses, or the events' order would decide.
    missed = np.clip((misses - below) / ties, 0, 1)[score]
    normal = ndtri((below + ties / 2) / len(critical))[score]
    risk *= SHARE_OF_RISK
    return min(
        korn_graubard_bound(np.bincount(recording, missed).astype(float), sizes, risk),
        probit_binomial_bound(misses, sizes, correlation_limit(normal, recording), risk),
    )


def korn_graubard_bound(missed: Floats, sizes: Ints, risk: float) -> float:
    """Clopper-Pearson on the number of events that the recordings are worth (1998)."""
    events, recordings = int(sizes.sum()), len(sizes)
    rate = float(missed.sum()) / events
    variance = float(np.var(missed - rate * sizes, ddof=1)) * recordings / events**2
    worth = min(rate * (1 - rate) / variance, events) if variance else events
    worth *= (stdtrit(events - 1, risk) / stdtrit(recordings - 1, risk)) ** 2
    return float(betaincinv(worth * (1 - rate), worth * rate + 1, risk))


def correlation_limit(values: Floats, recording: Ints) -> float:
    """The upper confidence limit on the correlation within a recording, by one-way ANOVA."""
    sizes = np.bincount(recording)
    between_df, within_df = len(sizes) - 1, len(values) - len(sizes)
    means = np.bincount(recording, values) / sizes
    within = float(((values - means[recording]) ** 2).sum())
    if not within:
        return _MOST_CORRELATION
    between = float(sizes @ (means - values.mean()) ** 2)
    ratio = between / between_df / (within / within_df)
    ratio /= fdtri(between_df, within_df, 1 - CORRELATION_LEVEL)
    usual_size = (len(values) - sizes @ sizes / len(values)) / between_df
    return float(np.clip((ratio - 1) / (ratio + usual_size - 1), 0, _MOST_CORRELATION))


def probit_binomial_bound(misses: int, sizes: Ints, correlation: float, risk: float) -> float:
    """The recall at which so few misses have the chance ``risk``, if normal effects add up."""
    kinds = list(zip(*np.unique(sizes, return_counts=True), strict=True))
    # The recordings' misses are added by FFT. Damping the higher totals, which wrap around, lets
    # it be as short as a few times the misses.
    length = next_fast_len(3 * (misses + 1), real=True)
    damping = _WRAP_AROUND ** (np.arange(misses + 1) / length)

    @cache
    def surplus(probit: float) -> float:
        own = (probit + math.sqrt(correlation) * _EFFECTS[:, None]) / math.sqrt(1 - correlation)
        log_missed, log_caught = log_ndtr(own), log_ndtr(-own)
        spectrum = np.ones(length // 2 + 1, complex)
        for size, recordings in kinds:
            count = np.arange(min(size, misses) + 1)
            ways = gammaln(size + 1) - gammaln(count + 1) - gammaln(size - count + 1)
            chances = _CHANCES @ np.exp(ways + count * log_missed + (size - count) * log_caught)
            spectrum *= rfft(chances * damping[count], length) ** recordings
        return float((irfft(spectrum, length)[: misses + 1] / damping).sum()) - risk

    seen, reach = float(ndtri((misses + 0.5) / sizes.sum())), 8 / math.sqrt(sizes.sum())
    while surplus(seen - reach) < 0 or surplus(seen + reach) > 0:
        reach *= 2
    return float(ndtr(-brentq(surplus, seen - reach, seen + reach, xtol=1e-6)))
