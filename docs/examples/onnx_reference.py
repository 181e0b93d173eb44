"""A target for ONNX's own pure-Python evaluator. Put this in a conftest.py."""

from pytest_convert.targets import Target


class Evaluator:
    """Made and run in a worker process."""

    def __init__(self, path, device, settings):
        from onnx.reference import ReferenceEvaluator

        self.model = ReferenceEvaluator(path)
        self.inputs = self.model.input_names

    def run(self, feeds):
        return self.model.run(None, feeds)


class OnnxReference(Target):
    name = "onnx-reference"
    title = "ONNX's evaluator"
    runtime = f"{__file__}:Evaluator"
    preload = ("onnx.reference",)


def pytest_convert_targets():
    return [OnnxReference]
