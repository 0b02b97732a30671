"""Small real ONNX graphs, whose answers a test can paint into an image."""

import numpy as np
import pytest

from decision_node.core.policy import Model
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


def slow_redness_model(folder, rounds):
    """The same, after this many products of 512x512 matrices for each unit of green."""
    step = onnx.helper.make_graph(
        [node("Identity", ["go"], ["again"]), node("MatMul", ["m", "m"], ["squared"])],
        "step",
        [_value("i", np.int64), _value("go", bool), _value("m", np.float32, (512, 512))],
        [_value("again", bool), _value("squared", np.float32, (512, 512))],
    )
    nodes = [
        node("ReduceMean", ["x"], ["means"], axes=[2, 3], keepdims=0),
        node("MatMul", ["means", "per_green"], ["weighted"]),
        node("ReduceSum", ["weighted"], ["total"], keepdims=0),
        node("Cast", ["total"], ["rounds"], to=onnx.TensorProto.INT64),
        node("ConstantOfShape", ["size"], ["zeros"]),
        node("Loop", ["rounds", "", "zeros"], ["product"], body=step),
        node("ReduceMax", ["product"], ["zero"], keepdims=0),
        node("Add", ["means", "zero"], ["y"]),
    ]
    per_green = np.float32([[0], [rounds], [0]])
    path = save_graph(folder / "slow.onnx", nodes, ["y"], per_green=per_green, size=[512, 512])
    return describe(path, activation="none")


def constant_model(folder, outputs, tensors, **values):
    """A model that gives these tensors, by name, whatever it sees."""
    nodes = [node("Identity", [f"{name}_value"], [name]) for name in tensors]
    constants = {f"{name}_value": np.float32(tensor) for name, tensor in tensors.items()}
    path = save_graph(folder / "constant.onnx", nodes, tensors, **constants)
    return describe(path, outputs, **values)


def painted(redness, greenness=0.0, width=32, height=24):
    return np.full((height, width, 3), (round(255 * redness), round(255 * greenness), 0), np.uint8)


def red_image(stamp_ns, redness, greenness=0.0):
    return image(stamp_ns, painted(redness, greenness))


def _value(name, dtype, shape=()):
    kind = onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return onnx.helper.make_tensor_value_info(name, kind, shape)
