"""From a model's output tensors to one class's scores and boxes.

YOLO and RT-DETR exports all give one [1, a, b] tensor, and a wrong reading of it tends to score 0,
which clears a person. So a layout is used only if the shape, the metadata and the values all allow
it, and ``outputs: yolo`` only if they allow no other.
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
Floats = NDArray[np.float64]

SAME_OBJECT_IOU = 0.7
MIN_SCORE = 0.01
MAX_OBJECTS = 100
MAX_LISTED = 1000
"""NMS and RT-DETR give 300 boxes by default; a raw export has thousands."""
MAX_SHARE = 1.5
"""Boxes with no greater number are in shares of the input, which they may overhang."""


class WrongOutputs(InputError):
    """The model's description does not fit its tensors, so no image's score can be trusted."""


class ExportMetadata(NamedTuple):
    """What Ultralytics writes into its exports. Other tools leave it out or strip it."""

    task: str | None = None
    classes: int | None = None
    keypoint_values: int = 0

    @classmethod
    def of(cls, texts: Mapping[str, str]) -> ExportMetadata:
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
class BoxRows:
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


@dataclass(frozen=True)
class ScoredBoxes:
    """Scores in [0, 1], each with its left, top, right and bottom."""

    scores: Floats
    corners_px: Floats

    @property
    def score(self) -> float:
        return float(self.scores.max(initial=0))

    def rows(self) -> list[list[float]]:
        """Each one's score and corners."""
        return list(np.column_stack([self.scores, self.corners_px]).tolist())

    def distinct(self, min_score: float = MIN_SCORE) -> ScoredBoxes:
        """The best box for each object, best first (non-maximum suppression)."""
        order = np.argsort(-self.scores, kind="stable")
        order = order[self.scores[order] >= min_score]
        areas = np.prod(self.corners_px[:, 2:] - self.corners_px[:, :2], axis=1)
        kept: list[int] = []
        while len(order) and len(kept) < MAX_OBJECTS:
            best, order = order[0], order[1:]
            kept.append(best)
            low = np.maximum(self.corners_px[best, :2], self.corners_px[order, :2])
            high = np.minimum(self.corners_px[best, 2:], self.corners_px[order, 2:])
            shared = np.prod((high - low).clip(0), axis=1)
            order = order[shared <= SAME_OBJECT_IOU * (areas[best] + areas[order] - shared)]
        return ScoredBoxes(self.scores[kept], self.corners_px[kept])


def read_outputs(
    outputs: Mapping[str, Tensor], metadata: ExportMetadata, model: Model
) -> ScoredBoxes:
    """The model's class, in the input's pixels. A classifier's one box is the whole input."""
    if not all(np.isfinite(tensor).all() for tensor in outputs.values()):
        raise InputError(f"{model.path} gave values that are not finite; check its normalisation")
    if model.outputs == "classifier":
        found = _of_classifier(next(iter(outputs.values())), model)
    elif model.outputs == "detr" or (model.outputs == "rtdetr" and len(outputs) > 1):
        found = _of_detr(outputs, model)
    else:
        boxes = _find_boxes(list(outputs.values()), metadata, model)
        found = _of_boxes(boxes, metadata, model) if boxes else None
    if found is None:
        shapes = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
        classes = f" for {metadata.classes} classes" if metadata.classes else ""
        raise WrongOutputs(
            f"{model.path} gives {shapes}{classes}, but `outputs: {model.outputs}` needs"
            f" {_needs(model.outputs)}"
        )
    return found


def _needs(outputs: str) -> str:
    other = "correct outputs (yolo reads Ultralytics' detectors)"
    if outputs == "classifier":
        return f"[1, classes]; {other}"
    if outputs == "detr":
        return f"logits [1, queries, classes] and pred_boxes [1, queries, 4]; {other}"
    shapes = dict.fromkeys(each.shape for each in LAYOUTS if outputs in ("yolo", each.outputs))
    fix = "name its layout, or export it again with its metadata" if outputs == "yolo" else other
    return f"{' or '.join(shapes)}, and its values are not such boxes and scores; {fix}"


def _of_classifier(tensor: Tensor, model: Model) -> ScoredBoxes | None:
    if not tensor.size or tensor.squeeze().ndim > 1:
        return None
    values = tensor.reshape(1, -1).astype(np.float64)
    probabilities = values.size > 1 and values.min() >= 0 and abs(values.sum() - 1) < 1e-3
    if probabilities and not model.activation:
        # A second softmax would turn a certain person among 1,000 classes into 0.003.
        raise WrongOutputs(f"{model.path} already gives probabilities; set activation: none")
    scores = _class_scores(values, "sigmoid" if values.size == 1 else "softmax", model)
    return ScoredBoxes(scores, np.array([[0, 0, *model.size_px]], np.float64))


def _of_detr(outputs: Mapping[str, Tensor], model: Model) -> ScoredBoxes | None:
    first, *others = outputs.values()
    logits = outputs.get("logits", first)
    boxes = outputs.get("pred_boxes", others[0] if others else np.empty(0))
    if logits.ndim != 3 or len(logits) != 1 or boxes.shape != (*logits.shape[:2], 4):
        return None
    usual = "sigmoid" if model.outputs == "rtdetr" or logits.shape[2] == 1 else "softmax"
    corners_px = _corners(boxes[0] * np.tile(model.size_px, 2))
    return ScoredBoxes(_class_scores(logits[0], usual, model), corners_px)


def _of_boxes(boxes: BoxRows, metadata: ExportMetadata, model: Model) -> ScoredBoxes:
    rows = boxes.rows
    if boxes.listed:
        if model.activation not in (None, "none"):
            raise WrongOutputs(f"{model.path} already gives probabilities; remove activation")
        if metadata.classes:
            _check_class(metadata.classes, model)
        rows = rows[(rows[:, 5] == model.class_index) & (rows[:, 4] > 0)]
        scores = rows[:, 4].astype(np.float64)
    else:
        objectness = rows[:, 4] if boxes.layout is YOLOV5 else 1
        scores = _class_scores(boxes.values, "none", model) * objectness
    box_px = rows[:, :4].astype(np.float64) * (np.tile(model.size_px, 2) if boxes.in_shares else 1)
    return ScoredBoxes(scores, box_px if boxes.layout is NMS else _corners(box_px))


def _corners(centres_and_sizes: Floats) -> Floats:
    middle, half = centres_and_sizes[:, :2], centres_and_sizes[:, 2:] / 2
    return np.hstack([middle - half, middle + half])


def _check_class(classes: int, model: Model) -> None:
    if model.class_index >= classes:
        raise WrongOutputs(
            f"{model.path} has {classes} classes, counted from 0, but class_index is"
            f" {model.class_index}; lower it"
        )


def _class_scores(values: Tensor, usual_activation: str, model: Model) -> Floats:
    _check_class(values.shape[1], model)
    scores: Floats = values.astype(np.float64)
    activation = model.activation or usual_activation
    if activation == "sigmoid":
        scores = np.exp(-np.logaddexp(0, -scores))
    elif activation == "softmax":
        if values.shape[1] == 1:
            raise WrongOutputs(
                f"{model.path} has one class, whose softmax is always 1; use sigmoid"
            )
        scores = np.exp(scores - scores.max(axis=1, keepdims=True))
        scores /= scores.sum(axis=1, keepdims=True)
    elif scores.size and not (scores.min() >= 0 and scores.max() <= 1):
        raise InputError(f"{model.path} gave scores outside 0 to 1; check activation and outputs")
    return scores[:, int(model.class_index)]


def _find_boxes(
    tensors: Sequence[Tensor], metadata: ExportMetadata, model: Model
) -> BoxRows | None:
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
            boxes = BoxRows(layout, rows[:, :width])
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


def _has_shape(boxes: BoxRows, classes: int | None, model: Model) -> bool:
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


def _has_values(boxes: BoxRows, model: Model) -> bool:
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


def _likely(readings: list[BoxRows], matrix: Tensor) -> list[BoxRows]:
    """Those that a real export could give. ``outputs`` can still name any of the others."""

    def real(boxes: BoxRows) -> bool:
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
