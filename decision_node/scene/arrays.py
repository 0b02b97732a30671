"""A whole topic's detections as flat arrays, and the scene's score for all its messages at once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.scene.detections import Detection, ObjectClass, Row
from decision_node.scene.scene import Scene

_BATCH = 4096
"""Messages that are scored together, which bounds the memory that it takes."""


@dataclass(frozen=True)
class Detections:
    """Message ``i`` holds the detections from ``offsets[i]`` up to ``offsets[i + 1]``."""

    logged_ns: NDArray[np.int64]
    """For each message, from the recording's start."""
    stamp_ns: NDArray[np.int64]
    """Likewise; when it was logged, for a message that has none."""
    frame_id: NDArray[np.uint16]
    """For each message, an index into ``frame_ids``."""
    problem: NDArray[np.uint16]
    """For each message, an index into ``problems``; 0 for a valid one."""
    offsets: NDArray[np.int64]
    score: NDArray[np.float64]
    object_class: NDArray[np.uint16]
    """For each detection, an index into ``classes``."""
    box: tuple[NDArray[np.float64], ...]
    """The five columns of a ``Detection``'s box; none for a type without boxes."""
    position: tuple[NDArray[np.float64], ...]
    """Likewise, the three of its position."""
    frame_ids: tuple[str | None, ...]
    problems: tuple[str | None, ...]
    classes: tuple[ObjectClass, ...]
    zone_keys: tuple[str, ...]
    """The keys that a zone may have on this type."""

    def of_message(self, index: int) -> list[Detection]:
        return list(map(Detection._make, self.rows_of(index)))

    def rows_of(self, index: int) -> list[Row]:
        """As plain tuples, which are several times quicker to build."""
        part, unknown = slice(*self.offsets[index : index + 2].tolist()), [repeat(math.nan)]
        classes = map(self.classes.__getitem__, self.object_class[part].tolist())
        box: Sequence[Any] = [column[part].tolist() for column in self.box] or unknown * 5
        position: Sequence[Any] = [column[part].tolist() for column in self.position] or unknown * 3
        return list(zip(self.score[part].tolist(), classes, *box, *position, strict=False))

    def at(self, row: int) -> Detection:
        box = [float(column[row]) for column in self.box] or [math.nan] * 5
        position = [float(column[row]) for column in self.position] or [math.nan] * 3
        return Detection(
            float(self.score[row]), self.classes[self.object_class[row]], *box, *position
        )

    @property
    def listed(self) -> NDArray[np.bool_]:
        """For each of the ``classes``."""
        return np.array([each.listed for each in self.classes], bool)

    def in_zone(self, scene: Scene, rows: slice | NDArray[np.int64]) -> NDArray[np.bool_]:
        """What ``scene.counts`` gives for some detections."""
        counts = self.listed.take(self.object_class[rows])
        if scene.needs_boxes:
            counts &= ~scene.excludes_box(*(column[rows] for column in self.box))
        if scene.needs_positions:
            counts &= ~scene.excludes_position(*(column[rows] for column in self.position))
        return counts

    def scores(self, scene: Scene) -> NDArray[np.float64]:
        """What ``scene.score`` gives for each message; 0 for an invalid one."""
        scores = np.zeros(len(self.logged_ns))
        for first in range(0, len(scores), _BATCH):
            offsets = self.offsets[first : first + _BATCH + 1]
            part = slice(offsets[0], offsets[-1])
            (filled,) = np.diff(offsets).nonzero()
            scores[first + filled] = np.maximum.reduceat(
                self.score[part] * self.in_zone(scene, part), offsets[filled] - offsets[0]
            )
        return scores
