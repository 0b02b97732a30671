"""What a detector saw in one frame."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

Box = tuple[float, float, float, float]
"""Left, top, right and bottom, in pixels."""


class ObjectClass(NamedTuple):
    name: str | None
    """As text, also when it is a number."""
    number: int | None
    """For a type that has a number beside the name, or only an index."""
    listed: bool
    """The policy lists it, or lists no class at all."""


ANY_CLASS = ObjectClass(None, None, True)


class Detection(NamedTuple):
    """One score of a frame. An object with several hypotheses gives one for each.

    Whatever the message does not give is NaN.
    """

    score: float
    object_class: ObjectClass = ANY_CLASS
    left_px: float = math.nan
    top_px: float = math.nan
    right_px: float = math.nan
    bottom_px: float = math.nan
    height_px: float = math.nan
    """As sent, which the edges give only to within rounding. NaN for a box that is empty or not
    finite, and so proves nothing; infinite for one that is read without its height."""
    x_m: float = math.nan
    """In the message's frame, like ``y_m`` and ``z_m``."""
    y_m: float = math.nan
    z_m: float = math.nan

    @classmethod
    def boxed(cls, score: float, left: float, top: float, right: float, bottom: float) -> Detection:
        known = right > left and bottom > top and math.isfinite(left + top + right + bottom)
        return cls(score, ANY_CLASS, left, top, right, bottom, bottom - top if known else math.nan)

    @property
    def box(self) -> Box | None:
        box = self.left_px, self.top_px, self.right_px, self.bottom_px
        return None if any(map(math.isnan, box)) else box

    @property
    def position(self) -> tuple[float, float, float] | None:
        position = self.x_m, self.y_m, self.z_m
        return None if all(map(math.isnan, position)) else position


Row = tuple[float, ObjectClass, float, float, float, float, float, float, float, float]
"""A ``Detection`` as a plain tuple, which is four times quicker to build."""
BOX_COLUMNS, POSITION_COLUMNS = range(2, 7), range(7, 10)


class Observation(NamedTuple):
    stamp_ns: int | None
    """None for a type that has no stamp."""
    frame_id: str | None = None
    """The frame of its positions or boxes; None for a type that names none."""
    rows: Sequence[Row] = ()

    @property
    def detections(self) -> list[Detection]:
        return [Detection(*row) for row in self.rows]
