"""Running maxima and ranks over windows that end at each frame."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from decision_node.recording.model import Flags, Floats, Ints

_CHUNK_VALUES = 1 << 20

Values = TypeVar("Values", bound=NDArray[Any])


def last_flagged(flags: Flags) -> Ints:
    """The index of the last flag at or before each position, or -1."""
    index = np.where(flags, np.arange(len(flags)), -1)
    return np.maximum.accumulate(index, out=index)


def trailing_max(values: Values, first: Ints) -> Values:
    """``max(values[first[i] : i + 1])`` for each i, in log2(longest window) passes."""
    reach = np.arange(len(values)) - first
    result, table, span = values.copy(), values.copy(), 1
    while 2 * span - 1 <= reach.max(initial=0):
        table[span:] = np.maximum(table[span:], table[:-span])
        span *= 2
        # table[i] is now the maximum of the `span` values up to i. Two such cover a window.
        rows = np.flatnonzero((reach >= span - 1) & (reach < 2 * span - 1))
        result[rows] = np.maximum(table[rows], table[first[rows] + span - 1])
    return result


def trailing_rank(values: Floats, filled: Ints, rank: int, size: int, missing: float) -> Floats:
    """The ``rank``-th largest of the last ``size`` values.

    Only the last ``filled[i]`` are there at i; ``missing`` stands for the others.
    """
    if size == 1 or not len(values):
        return values
    padded = np.concatenate([np.zeros(size - 1), values])
    windows = np.lib.stride_tricks.sliding_window_view(padded, size)
    age = np.arange(size)[::-1]
    result = np.empty(len(values))
    step = _CHUNK_VALUES // size
    for start in range(0, len(values), step):
        rows = slice(start, start + step)
        present = np.where(age < filled[rows, None], windows[rows], missing)
        result[rows] = np.sort(present, axis=1)[:, size - rank]
    return result


def running_min(values: Floats, group: Ints) -> Floats:
    """The minimum so far, which starts afresh wherever ``group`` rises."""
    pairs = np.empty(len(values), complex)  # NumPy orders these by their real part first.
    pairs.real, pairs.imag = -group, values
    return np.minimum.accumulate(pairs).imag


def covering_max(values: Floats, start: Ints, end: Ints, length: int) -> Floats:
    """For each position, the largest of the values whose ``[start, end)`` covers it, or 0."""
    # Two spans of a power of two cover an interval; each pass splits the spans in halves.
    power = np.frexp(end - start)[1] - 1
    result = np.zeros(length)
    for k in range(power.max(initial=-1), -1, -1):
        rows, span = np.flatnonzero(power == k), 1 << k
        np.maximum.at(result, start[rows], values[rows])
        np.maximum.at(result, end[rows] - span, values[rows])
        if half := span // 2:
            result[half:] = np.maximum(result[half:], result[:-half])
    return result


def kth_largest(arrays: Iterable[NDArray[Any]], k: int) -> NDArray[Any]:
    """Position by position, the ``k``-th largest value of at least ``k`` arrays."""
    best: list[NDArray[Any]] = []
    for array in arrays:
        rest = array
        for place, kept in enumerate(best):
            best[place], rest = np.maximum(kept, rest), np.minimum(kept, rest)
        best = [*best, rest][:k]
    return best[-1]
