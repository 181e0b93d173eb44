"""ONNX Runtime, through its Python package."""

TARGETS = ("target:OnnxRuntime",)
