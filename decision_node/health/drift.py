"""Advisory score drift: do the last minutes look like the minutes that the policy was tuned on?

Neighbouring frames are nearly copies of each other, so a test on frames fires all the time. The
unit here is the mean score of a 60-second block, and the test is Mann and Whitney's on ranks.
Where scenes outlast a block, the correlation of neighbouring blocks widens the test.
"""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right
from collections import Counter, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import TYPE_CHECKING, Any

from decision_node.core.units import NS_PER_S

if TYPE_CHECKING:
    from decision_node.recording import Frames, Recording

FORMAT = 1
PROVENANCE_KEY = "drift_reference"
BLOCK_NS = 60 * NS_PER_S
FEWEST_BLOCKS = 10
RECENT_BLOCKS = 30
REFERENCE_BLOCKS = 100
SIGNIFICANCE = 0.01
_DIGITS = 4
_MOST_CORRELATION = 0.9


@dataclass(frozen=True)
class Drift:
    rank: float
    """The chance that a recent block scores above a reference block; 0.5 when they are alike."""
    p_value: float

    @property
    def drifting(self) -> bool:
        return self.p_value < SIGNIFICANCE


def drift_reference(recordings: Iterable[Recording]) -> dict[str, Any] | None:
    """The value of ``provenance.drift_reference``; None when no source has enough blocks."""
    means: dict[str, list[float]] = {}
    for recording in recordings:
        for source, frames in recording.frames.items():
            means.setdefault(source, []).extend(_block_means(frames))
    sources = {
        source: {"correlation": _correlation(found), "block_means": _thin(found)}
        for source, found in means.items()
        if len(found) >= FEWEST_BLOCKS
    }
    return {"format": FORMAT, "sources": sources} if sources else None


class DriftWatcher:
    """One source's live scores against the reference in a policy's provenance, if it has one."""

    def __init__(self, provenance: Mapping[str, Any], source: str) -> None:
        self._reference, self._correlation = _read_reference(provenance, source)
        self._recent: deque[float] = deque(maxlen=RECENT_BLOCKS)
        self._drift: Drift | None = None
        self._opened_ns: int | None = None
        self._total = 0.0
        self._frames = 0

    def add(self, score: float) -> None:
        """Take one frame's score. NaN is ignored."""
        if score >= 0:
            self._total += score
            self._frames += 1

    def drift(self, now_ns: int) -> Drift | None:
        """Call about once a second. None without a reference, and for the first ten blocks."""
        if self._opened_ns is None:
            self._opened_ns = now_ns
        elif now_ns - self._opened_ns >= BLOCK_NS:
            if self._frames:
                self._recent.append(round(self._total / self._frames, _DIGITS))
            if self._reference and len(self._recent) >= FEWEST_BLOCKS:
                self._drift = compare_blocks(self._recent, self._reference, self._correlation)
            self._opened_ns, self._total, self._frames = now_ns, 0.0, 0
        return self._drift


def compare_blocks(
    recent: Sequence[float], reference: Sequence[float], correlation: float
) -> Drift:
    """The two-sided rank test, in its normal approximation. ``reference`` is sorted."""
    pairs, blocks = len(recent) * len(reference), len(recent) + len(reference)
    above = sum(bisect_left(reference, x) + bisect_right(reference, x) for x in recent) / 2
    # Empty scenes all score 0, so ties are the rule.
    ties = sum(count**3 - count for count in Counter([*recent, *reference]).values())
    variance = pairs / 12 * (blocks + 1 - ties / (blocks * (blocks - 1)))
    variance *= (1 + correlation) / (1 - correlation)  # As for the mean of an AR(1) series.
    p_value = math.erfc(abs(above - pairs / 2) / math.sqrt(2 * variance)) if variance > 0 else 1.0
    return Drift(above / pairs, p_value)


def _block_means(frames: Frames) -> Iterator[float]:
    """The mean valid score of each whole block."""
    if frames.arrival_ns is None:
        return
    valid = frames.score >= 0
    arrival_ns, score = frames.arrival_ns[valid], frames.score[valid]
    first = 0
    while first < len(score) and arrival_ns[first] + BLOCK_NS <= arrival_ns[-1]:
        after = int(arrival_ns.searchsorted(arrival_ns[first] + BLOCK_NS))
        yield round(float(score[first:after].mean()), _DIGITS)
        first = after


def _thin(means: list[float]) -> list[float]:
    """Evenly spaced quantiles, few enough to sit in a policy file."""
    ordered, count = sorted(means), min(len(means), REFERENCE_BLOCKS)
    return [ordered[(2 * index + 1) * len(ordered) // (2 * count)] for index in range(count)]


def _correlation(means: list[float]) -> float:
    """Of each block with the next."""
    centre = sum(means) / len(means)
    spread = sum((mean - centre) ** 2 for mean in means)
    shared = sum((a - centre) * (b - centre) for a, b in pairwise(means))
    return round(min(max(shared / spread, 0.0), _MOST_CORRELATION), 2) if spread else 0.0


def _read_reference(provenance: Mapping[str, Any], source: str) -> tuple[list[float], float]:
    """No blocks for anything unusable: advice must never keep a robot from starting."""
    try:
        reference = provenance[PROVENANCE_KEY]
        stored = reference["sources"][source]
        means, correlation = sorted(stored["block_means"]), stored["correlation"]
        usable = (
            reference["format"] == FORMAT
            and len(means) >= FEWEST_BLOCKS
            and all(0 <= mean <= 1 for mean in means)
            and 0 <= correlation < 1
        )
    except (LookupError, TypeError):
        usable = False
    return (means, correlation) if usable else ([], 0.0)
