"""From a model's output tensors to one class's scores and boxes."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from decision_node.core.policy import Model
from decision_node.errors import InputError

Floats = NDArray[np.float64]

_SHAPES = {
    "classifier": "[1, classes]",
    "detr": "logits [1, queries, classes] and pred_boxes [1, queries, 4]",
    "yolo": "[1, 4 + classes, boxes]",
    "yolov5": "[1, boxes, 5 + classes]",
}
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


def read_outputs(outputs: Mapping[str, NDArray[Any]], model: Model) -> Candidates:
    """The model's class, in the input's pixels. A classifier's one box is the whole input."""
    if not all(np.isfinite(tensor).all() for tensor in outputs.values()):
        raise InputError(f"{model.path} gave values that are not finite; check its normalisation")
    parts = _split(outputs, model)
    if parts is None:
        found = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
        raise InputError(
            f"{model.path} gives {found}, but `outputs: {model.outputs}` needs"
            f" {_SHAPES[model.outputs]}; correct outputs"
        )
    classes, objectness, centres = parts
    if model.class_index >= classes.shape[1]:
        raise InputError(
            f"{model.path} has {classes.shape[1]} classes, counted from 0, but class_index is"
            f" {model.class_index}; lower it"
        )
    activated = _activate(classes.astype(np.float64), model)
    if activated.size and not (activated.min() >= 0 and activated.max() <= 1):
        raise InputError(f"{model.path} gave scores outside 0 to 1; check activation and outputs")
    middle, half = centres[:, :2].astype(np.float64), centres[:, 2:] / 2
    scores = activated[:, int(model.class_index)] * objectness
    return Candidates(scores, np.hstack([middle - half, middle + half]))


def _split(
    outputs: Mapping[str, NDArray[Any]], model: Model
) -> tuple[NDArray[Any], Floats | float, NDArray[Any]] | None:
    """Each candidate's class values, objectness, and centre and size; None for a wrong shape."""
    first, *others = outputs.values()
    size_px = np.tile(model.size_px, 2)
    if model.outputs == "classifier":
        fits = first.size > 0 and first.squeeze().ndim <= 1
        return (first.reshape(1, -1), 1.0, size_px * [[0.5, 0.5, 1, 1]]) if fits else None
    if model.outputs == "detr":
        logits = outputs.get("logits", first)
        boxes = outputs.get("pred_boxes", others[0] if others else np.empty(0))
        fits = logits.ndim == 3 and len(logits) == 1 and boxes.shape == (*logits.shape[:2], 4)
        return (logits[0], 1.0, boxes[0] * size_px) if fits else None
    if first.ndim != 3 or len(first) != 1:
        return None
    if model.outputs == "yolo":
        rows = first[0].T
        return (rows[:, 4:], 1.0, rows[:, :4]) if rows.shape[1] > 4 else None
    rows = first[0]
    if rows.shape[1] <= 5 or ((rows[:, 4] < 0) | (rows[:, 4] > 1)).any():
        return None
    return rows[:, 5:], rows[:, 4], rows[:, :4]


def _activate(values: Floats, model: Model) -> Floats:
    single = values.shape[1] == 1
    usual = "none" if model.outputs.startswith("yolo") else "sigmoid" if single else "softmax"
    activation = model.activation or usual
    if activation == "none":
        return values
    if activation == "sigmoid":
        return np.asarray(np.exp(-np.logaddexp(0, -values)))
    if single:
        raise InputError(f"{model.path} has one class, whose softmax is always 1; use sigmoid")
    powers: Floats = np.exp(values - values.max(axis=1, keepdims=True))
    powers /= powers.sum(axis=1, keepdims=True)
    return powers
