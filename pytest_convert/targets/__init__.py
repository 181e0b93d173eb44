"""The runtimes that are checked against the reference."""

from pytest_convert.targets.base import Target
from pytest_convert.targets.onnxruntime import OnnxRuntime
from pytest_convert.targets.paddle import Paddle

BUILT_IN: dict[str, type[Target]] = {target.name: target for target in (OnnxRuntime, Paddle)}

__all__ = ["BUILT_IN", "Target"]
