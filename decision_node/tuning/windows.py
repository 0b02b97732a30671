"""Running maxima and ranks over windows that end at each frame."""

from __future__ import annotations

import numpy as np

from decision_node.recording.model import Floats, Ints

_CHUNK_VALUES = 1 << 20


def trailing_max(values: Floats, first: Ints) -> Floats:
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
