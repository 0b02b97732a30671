"""Outlines for drawing. No decision depends on them."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from decision_node.scene.path import Footprint, Path

Segment = tuple[complex, complex]

_DIRECTIONS = np.exp(2j * np.pi * (np.arange(24) + 0.5) / 24)
_SPACING_M, _MOST_PIECES = 0.25, 12
_TOUCHING_M = 1e-6


def closed(corners: Sequence[complex]) -> list[Segment]:
    return list(pairwise([*corners, corners[0]]))


def footprint_outline(footprint: Footprint) -> list[Segment]:
    return closed(
        list(footprint.radius_m * _DIRECTIONS) if footprint.radius_m else footprint.corners
    )


def path_outline(path: Path, footprint: Footprint) -> list[Segment]:
    """The edge of the ground that a path covers, with its clearance, to a few centimetres."""
    longest_m = max(abs(leg.shift) + abs(leg.turn_rad) * footprint.reach_m for leg in path.legs)
    sweeps = path.poses(max(_SPACING_M, longest_m / _MOST_PIECES))
    ends = [
        pair
        for leg, poses in zip(path.legs, sweeps, strict=True)
        for pair in (pairwise(poses) if leg.turn_rad else [(poses[0], poses[-1])])
    ]
    corners = np.array(
        [[pose.outward(corner) for pose in pair for corner in footprint.corners] for pair in ends]
    )
    # From one pose to the next the footprint covers a convex piece, which is known by its
    # furthest corner in each direction.
    furthest = (corners[:, :, None] * _DIRECTIONS.conj()).real.argmax(axis=1)
    pieces = np.take_along_axis(corners, furthest, axis=1)
    pieces += (path.clearance_m + footprint.radius_m + _TOUCHING_M) * _DIRECTIONS
    return list(_outer_edges(pieces))


def _outer_edges(pieces: NDArray[np.complex128]) -> Iterator[Segment]:
    """What no piece covers of the pieces' edges. Each row is a convex piece, anticlockwise."""
    edges = np.roll(pieces, -1, axis=1) - pieces
    starts, steps, along = pieces.ravel(), edges.ravel(), (edges / abs(edges)).conj()
    # By edge, piece and side of that piece: how far inside it the edge starts, and what it gains.
    depth_m = ((starts[:, None, None] - pieces) * along).imag - _TOUCHING_M
    gain_m = (steps[:, None, None] * along).imag
    with np.errstate(divide="ignore", invalid="ignore"):
        crossing = -depth_m / gain_m
    enters = np.where(gain_m > 0, crossing, np.where((gain_m == 0) & (depth_m <= 0), 1.0, 0.0))
    first = enters.max(axis=2).clip(0, 1)
    last = np.where(gain_m < 0, crossing, 1.0).min(axis=2).clip(0, 1)
    for edge in np.flatnonzero((last - first).max(axis=1) < 1):
        start, step = complex(starts[edge]), complex(steps[edge])
        for low, high in _uncovered(zip(first[edge].tolist(), last[edge].tolist(), strict=True)):
            yield start + step * low, start + step * high


def _uncovered(spans: Iterable[tuple[float, float]]) -> Iterator[tuple[float, float]]:
    """The parts of 0 to 1 that lie in no span."""
    reached = 0.0
    for low, high in [*sorted(span for span in spans if span[0] < span[1]), (1.0, 1.0)]:
        if low > reached:
            yield reached, low
        reached = max(reached, high)
