"""The ONNX second opinion."""
