"""ONNX Runtime. It always runs the export as it came, unrepaired."""

from __future__ import annotations

import re

from pytest_convert.backends.target import Target
from pytest_convert.core.errors import one_line
from pytest_convert.core.results import Tool

UNOPTIMIZED = {"optimization": "none"}


class OnnxRuntime(Target):
    name = "onnxruntime"
    title = "ONNX Runtime"
    runtime = "pytest_convert.backends.onnxruntime.runner:Session"
    packages = ("onnxruntime",)
    preload = ("pytest_convert.backends.onnxruntime.runner",)
    settings = {"optimization": ("all", "extended", "basic", "none"), "threads": int}
    relaxations = ({"optimization": "extended"}, {"optimization": "basic"}, UNOPTIMIZED)
    tool = Tool.ONNXRUNTIME
    optimizer = Tool.ONNXRUNTIME_OPTIMIZER
    kernels = Tool.ONNXRUNTIME

    def explain(self, kind: str, message: str) -> str:
        message = re.sub(
            r"\[ONNXRuntimeError\] : \d+ : \w+ : |Load model from .* failed:", "", message
        )
        # A failed check leads with its C++ signature and condition.
        message = re.sub(r"\S+\.(?:cc|h):\d+ .*? was false\.(?=\s*\S)", "", message)
        return one_line(message.replace("Non-zero status code returned while running ", ""))
