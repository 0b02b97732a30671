"""From a model's output tensors to one class's scores and boxes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Model
from decision_node.errors import InputError
from decision_node.models.yolo import (
    LAYOUTS,
    NMS,
    YOLOV5,
    Boxes,
    Metadata,
    Tensor,
    WrongOutputs,
    find_boxes,
)

Floats = NDArray[np.float64]

SAME_OBJECT_IOU = 0.7
MIN_SCORE = 0.01
MAX_OBJECTS = 100


@dataclass(frozen=True)
class Candidates:
    """Scores in [0, 1], each with its left, top, right and bottom."""

    scores: Floats
    corners_px: Floats

    @property
    def score(self) -> float:
        return float(self.scores.max(initial=0))

    def rows(self) -> list[list[float]]:
        """Each one's score and corners."""
        return list(np.column_stack([self.scores, self.corners_px]).tolist())

    def distinct(self, min_score: float = MIN_SCORE) -> Candidates:
        """The best candidate for each object, best first (non-maximum suppression)."""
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
        return Candidates(self.scores[kept], self.corners_px[kept])


def read_outputs(outputs: Mapping[str, Tensor], metadata: Metadata, model: Model) -> Candidates:
    """The model's class, in the input's pixels. A classifier's one box is the whole input."""
    if not all(np.isfinite(tensor).all() for tensor in outputs.values()):
        raise InputError(f"{model.path} gave values that are not finite; check its normalisation")
    if model.outputs == "classifier":
        found = _of_classifier(next(iter(outputs.values())), model)
    elif model.outputs == "detr" or (model.outputs == "rtdetr" and len(outputs) > 1):
        found = _of_detr(outputs, model)
    else:
        boxes = find_boxes(list(outputs.values()), metadata, model)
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


def _of_classifier(tensor: Tensor, model: Model) -> Candidates | None:
    if not tensor.size or tensor.squeeze().ndim > 1:
        return None
    values = tensor.reshape(1, -1).astype(np.float64)
    probabilities = values.size > 1 and values.min() >= 0 and abs(values.sum() - 1) < 1e-3
    if probabilities and not model.activation:
        # A second softmax would turn a certain person among 1,000 classes into 0.003.
        raise WrongOutputs(f"{model.path} already gives probabilities; set activation: none")
    scores = _class_scores(values, "sigmoid" if values.size == 1 else "softmax", model)
    return Candidates(scores, np.array([[0, 0, *model.size_px]], np.float64))


def _of_detr(outputs: Mapping[str, Tensor], model: Model) -> Candidates | None:
    first, *others = outputs.values()
    logits = outputs.get("logits", first)
    boxes = outputs.get("pred_boxes", others[0] if others else np.empty(0))
    if logits.ndim != 3 or len(logits) != 1 or boxes.shape != (*logits.shape[:2], 4):
        return None
    usual = "sigmoid" if model.outputs == "rtdetr" or logits.shape[2] == 1 else "softmax"
    corners_px = _corners(boxes[0] * np.tile(model.size_px, 2))
    return Candidates(_class_scores(logits[0], usual, model), corners_px)


def _of_boxes(boxes: Boxes, metadata: Metadata, model: Model) -> Candidates:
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
    return Candidates(scores, box_px if boxes.layout is NMS else _corners(box_px))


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
