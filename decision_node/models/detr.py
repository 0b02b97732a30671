"""Exporting Facebook's DETR (Carion et al. 2020, Apache-2.0) to ONNX."""

from __future__ import annotations

import io
import re
import warnings
from pathlib import Path
from typing import Any

import numpy as np

from decision_node.core.policy import Model
from decision_node.errors import InputError, require
from decision_node.files import sha256_of, write_atomically
from decision_node.models.model_file import check_runtime

REPOSITORY = "facebook/detr-resnet-50"
_CLASSES = 91
_PERSON = 1
_TOLERANCE = 0.01

# The checkpoint's names are timm's and transformers 4's; timm would bring in torchvision.
_RENAMES = (
    (r"conv_encoder\.model\.conv1", "model.embedder.embedder.convolution"),
    (r"conv_encoder\.model\.bn1", "model.embedder.embedder.normalization"),
    (r"conv_encoder\.model\.layer(\d)", lambda m: f"model.encoder.stages.{int(m[1]) - 1}.layers"),
    (r"\.conv(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.convolution."),
    (r"\.bn(\d)\.", lambda m: f".layer.{int(m[1]) - 1}.normalization."),
    (r"downsample\.0", "shortcut.convolution"),
    (r"downsample\.1", "shortcut.normalization"),
    (r"out_proj", "o_proj"),
    (r"\.(fc\d)\.", r".mlp.\1."),
)


def describe(path: Path, size_px: tuple[int, int], sha256: str | None = None) -> Model:
    """How an exported DETR is run to find people."""
    return Model(
        str(path),
        "/camera/image_raw",
        size_px,
        "detr",
        _PERSON,
        sha256,
        mean=(0.485, 0.456, 0.406),
        std=(0.229, 0.224, 0.225),
    )


def export(path: Path, size_px: tuple[int, int]) -> Model:
    """Write a graph that takes images of any size, once it agrees with PyTorch at ``size_px``."""
    torch = _extra("torch")
    check_runtime()
    network = _network()
    graph = io.BytesIO()
    with warnings.catch_warnings(), torch.no_grad():
        warnings.simplefilter("ignore")  # The tracer's doubts are settled by the comparison.
        torch.onnx.export(
            network,
            (torch.zeros(1, 3, 250, 333),),
            graph,
            input_names=["pixel_values"],
            output_names=["logits", "pred_boxes"],
            dynamic_axes={"pixel_values": {2: "height", 3: "width"}},
            opset_version=17,
            dynamo=False,
        )
        pixels = np.random.default_rng(0).standard_normal((1, 3, *size_px[::-1]), np.float32)
        expected = network(torch.from_numpy(pixels))[0].numpy()
    runtime = _extra("onnxruntime").InferenceSession(graph.getvalue())
    difference = np.abs(runtime.run(["logits"], {"pixel_values": pixels})[0] - expected).max()
    if not difference < _TOLERANCE:
        raise InputError(
            f"the exported logits differ from PyTorch's by {difference:.3g};"
            " export with torch 2.13 and transformers 5"
        )
    write_atomically(path, graph.getvalue())
    return describe(path, size_px, sha256_of(path))


def _network() -> Any:
    transformers = _extra("transformers")
    _extra("onnx")
    try:
        checkpoint = _extra("huggingface_hub").hf_hub_download(REPOSITORY, "model.safetensors")
    except Exception as error:  # The hub passes on whatever its HTTP client raises.
        raise InputError(f"cannot download {REPOSITORY}: {error}; check the network") from error
    weights = {
        _renamed(name): tensor
        for name, tensor in _extra("safetensors.torch").load_file(checkpoint).items()
        if not name.endswith("num_batches_tracked")
    }
    config = transformers.DetrConfig(
        backbone_config=transformers.ResNetConfig(out_features=["stage4"]),
        num_labels=_CLASSES,
        attn_implementation="eager",
    )
    network = transformers.DetrForObjectDetection(config)
    if weights.keys() != network.state_dict().keys():
        raise InputError(
            f"transformers {transformers.__version__} lays DETR out differently; install release 5"
        )
    network.load_state_dict(weights)
    # The graph's outputs are the forward pass's, which include hidden states.
    network.register_forward_hook(lambda _, __, result: (result.logits, result.pred_boxes))
    return network.eval()


def _renamed(name: str) -> str:
    for pattern, replacement in _RENAMES:
        name = re.sub(pattern, replacement, name)
    return name


def _extra(module: str) -> Any:
    return require(module, "export-detr", 'pip install ".[export]" in the source folder')
