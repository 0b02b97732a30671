"""Small real ONNX graphs, whose answers a test can paint into an image."""

import numpy as np
import pytest

from decision_node.core.policy import Model
from decision_node.documents import dump_yaml
from test.support.messages import image

onnx = pytest.importorskip("onnx", reason='needs onnx: pip install ".[dev]"')
pytest.importorskip("onnxruntime", reason='needs onnxruntime: pip install ".[onnx]"')
node = onnx.helper.make_node


def save_graph(path, nodes, outputs, shape=(1, 3, 8, 8), dtype=np.float32, **constants):
    """A graph from the input ``x`` to the named outputs."""
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = onnx.helper.make_graph(
        nodes,
        "test",
        [onnx.helper.make_tensor_value_info("x", kind, shape)],
        [onnx.helper.make_tensor_value_info(n, onnx.TensorProto.FLOAT, None) for n in outputs],
        [onnx.numpy_helper.from_array(np.asarray(v), name) for name, v in constants.items()],
    )
    opsets = [onnx.helper.make_opsetid("", 13)]
    onnx.save(onnx.helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
    return str(path)


def describe(path, outputs="classifier", **values):
    defaults = {"image_topic": "image", "size_px": (8, 8), "class_index": 0}
    return Model(str(path), outputs=outputs, **{**defaults, **values})


def redness_model(folder, **values):
    """A classifier whose classes are the means of the three channels, so that red is hazard."""
    mean = node("ReduceMean", ["x"], ["y"], axes=[2, 3], keepdims=0)
    return describe(save_graph(folder / "red.onnx", [mean], ["y"]), activation="none", **values)


def constant_model(folder, outputs, tensors, metadata=None, **values):
    """A model that gives these tensors, by name, whatever it sees."""
    nodes = [node("Identity", [f"{name}_value"], [name]) for name in tensors]
    constants = {f"{name}_value": np.float32(tensor) for name, tensor in tensors.items()}
    path = save_graph(folder / "constant.onnx", nodes, tensors, (1, 3, "h", "w"), **constants)
    if metadata:
        graph = onnx.load(path)
        onnx.helper.set_model_props(graph, {key: str(value) for key, value in metadata.items()})
        onnx.save(graph, path)
    return describe(path, outputs, **values)


def padded(*rows, count=300):
    """Boxes as NMS gives them, followed by zeros."""
    return np.pad(np.float32([rows]), ((0, 0), (0, count - len(rows)), (0, 0)))


def nms_model(folder, outputs="yolo", **values):
    """An export with NMS whose one box, of class 0, scores the image's redness."""
    nodes = [
        node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        node("Gather", ["means", "red"], ["redness"], axis=1),
        node("Mul", ["redness", "place"], ["score"]),
        node("Add", ["box", "score"], ["y"]),
    ]
    box, place = padded([2, 1, 6, 7, 0, 0]), padded([0, 0, 0, 0, 1, 0])
    path = save_graph(folder / "nms.onnx", nodes, ["y"], red=0, box=box, place=place)
    return describe(path, outputs, **values)


def description(model, folder):
    """The file that ``detect`` and ``score --model`` read."""
    keys = {key: value for key, value in vars(model).items() if value is not None}
    path = folder / "model.yaml"
    path.write_text(dump_yaml({"verifier": {"model": keys}}))
    return path


def painted(redness, width=32, height=24):
    return np.full((height, width, 3), (round(255 * redness), 0, 0), np.uint8)


def red_image(stamp_ns, redness):
    return image(stamp_ns, painted(redness))
