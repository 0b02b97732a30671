"""Which layout a YOLO or RT-DETR export has.

They all give one [1, a, b] tensor, and a wrong reading of it tends to score 0, which clears a
person. So a layout is used only if the shape, the metadata and the values all allow it, and
``outputs: yolo`` only if they allow no other.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Model
from decision_node.errors import InputError

Tensor = NDArray[Any]

MAX_LISTED = 1000
"""NMS and RT-DETR give 300 boxes by default; a raw export has thousands."""
MAX_SHARE = 1.5
"""Boxes with no greater number are in shares of the input, which they may overhang."""


class WrongOutputs(InputError):
    """The model's description does not fit its tensors, so no image's score can be trusted."""


class Metadata(NamedTuple):
    """What Ultralytics writes into its exports. Other tools leave it out or strip it."""

    task: str | None = None
    classes: int | None = None
    keypoint_values: int = 0

    @classmethod
    def of(cls, texts: Mapping[str, str]) -> Metadata:
        classes, keypoint_values = None, 0
        with suppress(KeyError, ValueError, TypeError, SyntaxError, RecursionError, MemoryError):
            classes = len(ast.literal_eval(texts["names"]))
            keypoint_values = math.prod(map(int, ast.literal_eval(texts["kpt_shape"])))
        return cls(texts.get("task"), classes, keypoint_values)


class YoloLayout(NamedTuple):
    outputs: str
    shape: str
    first_class: int | None
    """Where the classes' scores begin; None where a box has one score and a class number."""


NMS = YoloLayout("yolo_nms", "[1, boxes, 6]", None)
RTDETR_TOP = YoloLayout("rtdetr", "[1, boxes, 6]", None)
RAW = YoloLayout("yolo_raw", "[1, 4 + classes, boxes]", 4)
RTDETR = YoloLayout("rtdetr", "[1, boxes, 4 + classes]", 4)
TRANSPOSED = YoloLayout("yolo_transposed", "[1, boxes, 4 + classes]", 4)
YOLOV5 = YoloLayout("yolov5", "[1, boxes, 5 + classes]", 5)
LAYOUTS = NMS, RTDETR_TOP, RAW, RTDETR, TRANSPOSED, YOLOV5


@dataclass(frozen=True)
class Boxes:
    """A tensor read in one layout: a row for each box, without masks and keypoints."""

    layout: YoloLayout
    rows: Tensor

    @property
    def listed(self) -> bool:
        return self.layout.first_class is None

    @property
    def values(self) -> Tensor:
        return self.rows[:, 4:5] if self.listed else self.rows[:, self.layout.first_class :]

    @property
    def in_shares(self) -> bool:
        return bool(np.abs(self.rows[:, :4]).max(initial=0) <= MAX_SHARE)


def find_boxes(tensors: Sequence[Tensor], metadata: Metadata, model: Model) -> Boxes | None:
    """The one reading of the tensors that ``outputs`` allows, or None if there is none."""
    if metadata.task == "obb":
        raise WrongOutputs(f"{model.path} gives rotated boxes; export a model with upright ones")
    first, *others = sorted(tensors, key=lambda tensor: tensor.ndim == 4)
    if first.ndim != 3 or len(first) != 1:
        return None
    # A segmentation export's other tensor is its mask prototypes; each box has a weight for each.
    masks = others[0].shape[1] if [tensor.ndim for tensor in others] == [4] else 0
    if _has_class_before_score(first[0][:, : first.shape[2] - masks]):
        raise WrongOutputs(
            f"{model.path} gives {list(first.shape)} with each box's class before its score, which"
            " no setting of outputs reads; export it with the score first"
        )
    readings = []
    for layout in LAYOUTS:
        if model.outputs in ("yolo", layout.outputs):
            rows = first[0].T if layout is RAW else first[0]
            width = max(rows.shape[1] - masks - metadata.keypoint_values, 0)
            boxes = Boxes(layout, rows[:, :width])
            if _has_shape(boxes, metadata.classes, model) and _has_values(boxes, model):
                readings.append(boxes)
    if not first.any():  # NMS found nothing, and every reading says so.
        return readings[0] if readings else None
    if model.outputs == "yolo":
        readings = _likely(readings, first[0])
    if any(each.listed and len(each.rows) <= MAX_LISTED for each in readings):
        # Scores that are all whole numbers are class numbers.
        readings = [each for each in readings if each.listed or each.layout is RAW]
    if len(readings) > 1 and model.outputs == "yolo":
        options = " or ".join(f"{r.layout.outputs} for {r.layout.shape}" for r in readings)
        raise WrongOutputs(
            f"{model.path} gives {list(first.shape)}, which can be read in more than one way;"
            f" set outputs to {options}"
        )
    return readings[0] if readings else None


def _has_shape(boxes: Boxes, classes: int | None, model: Model) -> bool:
    layout, (count, width) = boxes.layout, boxes.rows.shape
    if boxes.listed:
        return bool(width == 6 or (width > 6 and model.outputs == NMS.outputs))
    if not boxes.values.size:
        return False
    if classes:
        # A graph that was cut down to the classes of interest keeps all its names.
        found = boxes.values.shape[1]
        return bool(found == classes or (found < classes and layout is RAW))
    # More classes than boxes means the wrong way round. Under yolo, _likely judges RAW.
    upright = (TRANSPOSED, YOLOV5) if model.outputs == "yolo" else (RAW,)
    return bool(count >= width or layout not in upright)


def _has_values(boxes: Boxes, model: Model) -> bool:
    layout, rows = boxes.layout, boxes.rows
    if layout in (RTDETR, RTDETR_TOP) and not boxes.in_shares:
        return False
    if boxes.listed:
        return _is_list(rows)
    if layout is RAW and len(rows) >= 6 and _is_list(rows.T) and rows[4].any():
        return False  # Read by columns, a list's zero padding looks like an empty scene.
    if model.activation not in (None, "none"):
        return layout is not YOLOV5 or _in_unit_range(rows[:, 4])
    if layout is YOLOV5:
        # An object of no class means that "objectness" is another layout's score, and the product
        # would hide a person. A lone class may be one of many, so there only 0 is telling.
        classless = boxes.values[rows[:, 4] > 0.1].sum(axis=1) <= (0.05 if rows.shape[1] > 6 else 0)
        if classless.any() or (boxes.in_shares and len(rows) <= MAX_LISTED and rows.any()):
            return False
    return _in_unit_range(rows[:, 4:])


def _likely(readings: list[Boxes], matrix: Tensor) -> list[Boxes]:
    """Those that a real export could give. ``outputs`` can still name any of the others."""

    def real(boxes: Boxes) -> bool:
        rows = boxes.rows
        if boxes.layout.outputs == "rtdetr":
            return len(rows) <= MAX_LISTED
        if not boxes.in_shares:
            return True
        return bool((rows[:, 2:4] >= rows[:, :2]).all()) if boxes.listed else len(rows) > MAX_LISTED

    readings = list(filter(real, readings))
    if seeing := [each for each in readings if each.values.any()]:
        return seeing
    count, width = matrix.shape
    return [each for each in readings if not (count > width and each.layout is RAW)][:1]


def _has_class_before_score(rows: Tensor) -> bool:
    """Read as two classes, or as objectness and a class, such a list scores class 0 as 0."""
    if rows.shape[1] != 6 or len(rows) > MAX_LISTED or _is_list(rows):
        return False
    # YOLOv6 has the layout of yolov5, with an objectness that is always 1.
    return _is_list(rows[:, [0, 1, 2, 3, 5, 4]]) and bool((rows[:, 4] != 1).any())


def _is_list(rows: Tensor) -> bool:
    numbers = rows[:, 5]
    return _in_unit_range(rows[:, 4]) and bool((numbers == np.abs(numbers.round())).all())


def _in_unit_range(values: Tensor) -> bool:
    return bool(values.min(initial=0) >= 0 and values.max(initial=0) <= 1)
