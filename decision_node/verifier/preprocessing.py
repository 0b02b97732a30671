"""From an image to a model's input, and from the model's boxes back to the image."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from decision_node.core.policy import Model
from decision_node.sources.reader import InvalidMessage
from decision_node.verifier.crops import Corners
from decision_node.verifier.images import Rgb

_LETTERBOX_GREY = (114, 114, 114)  # What YOLO models are trained with.
_BILINEAR = 2  # Pillow's name for it differs between the releases that robots have.


@dataclass(frozen=True)
class Prepared:
    """A batch of one. A pixel of it lies at ``pixel * scale + offset_px`` in the image."""

    tensor: NDArray[np.float32]
    scale: tuple[float, float]
    offset_px: tuple[float, float]

    def in_image(self, corners_px: NDArray[np.float64]) -> NDArray[np.float64]:
        return corners_px * (*self.scale, *self.scale) + (*self.offset_px, *self.offset_px)


def prepare(image: Rgb, model: Model, crop: Corners | None = None) -> Prepared:
    left, top, right, bottom = _region(image, crop, model.crop_margin)
    picture = Image.fromarray(np.ascontiguousarray(image[top:bottom, left:right]))
    size = width, height = int(model.size_px[0]), int(model.size_px[1])
    if model.letterbox:
        zoom = min(width / picture.width, height / picture.height)
        size = max(round(picture.width * zoom), 1), max(round(picture.height * zoom), 1)
    pad_x, pad_y = (width - size[0]) // 2, (height - size[1]) // 2
    canvas = Image.new("RGB", (width, height), _LETTERBOX_GREY)
    canvas.paste(picture.resize(size, _BILINEAR), (pad_x, pad_y))

    pixels = np.asarray(canvas, np.float32)[..., :: -1 if model.channels == "bgr" else 1]
    mean, std = np.array([model.mean, model.std], np.float32)
    tensor = (pixels / model.divide_by - mean) / std
    if model.layout == "nchw":
        tensor = tensor.transpose(2, 0, 1)
    scale_x, scale_y = picture.width / size[0], picture.height / size[1]
    return Prepared(
        np.ascontiguousarray(tensor[None], np.float32),
        (scale_x, scale_y),
        (left - pad_x * scale_x, top - pad_y * scale_y),
    )


def _region(image: Rgb, crop: Corners | None, margin: float) -> tuple[int, int, int, int]:
    """The crop with its margin, in whole pixels inside the image."""
    height, width, _ = image.shape
    if crop is None:
        return 0, 0, width, height
    left, top, right, bottom = crop
    margin_x, margin_y = (right - left) * margin, (bottom - top) * margin
    x0, x1 = math.floor(max(left - margin_x, 0)), math.ceil(min(right + margin_x, width))
    y0, y1 = math.floor(max(top - margin_y, 0)), math.ceil(min(bottom + margin_y, height))
    if x0 >= x1 or y0 >= y1:
        raise InvalidMessage(
            f"the box ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f}) covers nothing of the"
            f" {width}x{height} image; crop needs boxes in the image's own pixels"
        )
    return x0, y0, x1, y1
