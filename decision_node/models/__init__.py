"""ONNX models: the second opinion and the reference detector."""
