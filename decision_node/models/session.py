"""An image through one ONNX model. The robot, ``score`` and ``detect`` all run this class."""

from __future__ import annotations

import math
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from decision_node.core.policy import Model
from decision_node.core.units import NS_PER_S
from decision_node.errors import InputError
from decision_node.messages.reader import InvalidMessage
from decision_node.models.crops import WHOLE, Crops
from decision_node.models.images import Rgb
from decision_node.models.model_file import check_runtime, checked_sha256
from decision_node.models.outputs import ExportMetadata, ScoredBoxes, read_outputs
from decision_node.scene.detections import Box

TIMED_RUNS = 20
TIMING_LIMIT_NS = 3 * NS_PER_S

_LETTERBOX_GREY = (114, 114, 114)  # What YOLO models are trained with.
_BILINEAR = 2  # Pillow's name for it differs between the releases that robots have.
_INPUT_TYPES = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


@dataclass(frozen=True)
class ModelInput:
    """A batch of one. A pixel of it lies at ``pixel * scale + offset_px`` in the image."""

    tensor: NDArray[np.float32]
    scale: tuple[float, float]
    offset_px: tuple[float, float]

    def in_image(self, corners_px: NDArray[np.float64]) -> NDArray[np.float64]:
        return corners_px * (*self.scale, *self.scale) + (*self.offset_px, *self.offset_px)


class Session:
    """A model that has passed its checks and a first run. Its faults raise ``InputError``."""

    def __init__(self, model: Model) -> None:
        check_runtime()
        checked_sha256(model)
        self._model = model
        self._runtime = _load(model)
        self._input = _image_input(self._runtime.get_inputs(), model)
        self._output_names = [output.name for output in self._runtime.get_outputs()]
        self._metadata = ExportMetadata.of(self._runtime.get_modelmeta().custom_metadata_map)
        shape = (int(model.size_px[1]), int(model.size_px[0]), 3)
        self._noise = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        self.look(self._noise)

    def look(self, image: Rgb, crop: Box | None = None) -> ScoredBoxes:
        """Whatever may be of the model's class, in the image's pixels."""
        prepared = prepare(image, self._model, crop)
        tensor = prepared.tensor.astype(_INPUT_TYPES[self._input.type], copy=False)
        try:
            outputs = self._runtime.run(None, {self._input.name: tensor})
        except Exception as error:  # onnxruntime's errors share no narrower base.
            raise InputError(
                f"{self._model.path} failed on an input of {list(tensor.shape)}:"
                f" {_one_line(error)}; check size_px and layout"
            ) from error
        named = dict(zip(self._output_names, outputs, strict=True))
        found = read_outputs(named, self._metadata, self._model)
        return ScoredBoxes(found.scores, prepared.in_image(found.corners_px))

    def score(self, image: Rgb, crops: Crops = WHOLE) -> float:
        """The highest score in any crop, so that clearing one never clears another."""
        return max(self.look(image, crop).score for crop in crops)

    def measure_p95_ns(self) -> int:
        """The 95th percentile of one look. A slow model gets fewer runs, and so their maximum."""
        times_ns: list[int] = []
        while len(times_ns) < TIMED_RUNS and sum(times_ns) < TIMING_LIMIT_NS:
            started_ns = time.perf_counter_ns()
            self.look(self._noise)
            times_ns.append(time.perf_counter_ns() - started_ns)
        return sorted(times_ns)[math.ceil(0.95 * len(times_ns)) - 1]


def prepare(image: Rgb, model: Model, crop: Box | None = None) -> ModelInput:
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
    return ModelInput(
        np.ascontiguousarray(tensor[None], np.float32),
        (scale_x, scale_y),
        (left - pad_x * scale_x, top - pad_y * scale_y),
    )


def _region(image: Rgb, crop: Box | None, margin: float) -> tuple[int, int, int, int]:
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


def _load(model: Model) -> Any:
    import onnxruntime

    _check_providers(model, onnxruntime.get_available_providers(), "is not installed")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = int(model.threads)
    options.log_severity_level = 4  # It would print each error that it also raises.
    # Spinning threads would take cores from the node between frames.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    try:
        runtime = onnxruntime.InferenceSession(model.path, options, list(model.providers))
    except Exception as error:  # As above.
        raise InputError(
            f"{model.path} is not a model that onnxruntime can load: {_one_line(error)};"
            " copy or export it again"
        ) from error
    # onnxruntime falls back to the CPU when a provider fails, at loading and at every run.
    _check_providers(model, runtime.get_providers(), "did not start")
    runtime.disable_fallback()
    return runtime


def _check_providers(model: Model, present: Sequence[str], trouble: str) -> None:
    for provider in model.providers:
        if provider not in present:
            raise InputError(
                f"the execution provider {provider} {trouble}; install an onnxruntime that has it,"
                f" with its drivers, or set providers to one of {', '.join(present)}"
            )


def _image_input(inputs: Sequence[Any], model: Model) -> Any:
    if len(inputs) != 1 or inputs[0].type not in _INPUT_TYPES:
        found = ", ".join(f"{item.name} {item.type}" for item in inputs) or "nothing"
        raise InputError(f"{model.path} takes {found}; export it with one input, the image")
    (image,) = inputs
    width, height = model.size_px
    given = [1, 3, height, width] if model.layout == "nchw" else [1, height, width, 3]
    wanted = image.shape or given  # A graph need not declare a shape.
    if len(wanted) != 4 or any(
        isinstance(a, int) and a != b for a, b in zip(wanted, given, strict=True)
    ):
        raise InputError(
            f"{model.path} takes the shape {wanted}, but size_px and layout give {given};"
            " correct them (size_px is width, height)"
        )
    normalised = model.divide_by != 1 or any(model.mean) or set(model.std) != {1}
    if image.type == "tensor(uint8)" and normalised:
        raise InputError(f"{model.path} takes bytes; set divide_by: 1, and no mean or std")
    return image


def _one_line(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".")[-300:]
