"""The runtimes that are checked against the reference."""

from pytest_convert.targets.base import Artifact, Target
from pytest_convert.targets.onnxruntime import OnnxRuntime
from pytest_convert.targets.paddle import Paddle
from pytest_convert.targets.paddle_dygraph import PaddleDygraph
from pytest_convert.targets.paddle_lite import PaddleLite
from pytest_convert.targets.pytorch2paddle import PyTorch2Paddle

__all__ = ["BUILT_IN", "Artifact", "Target"]

BUILT_IN: dict[str, type[Target]] = {
    target.name: target
    for target in (OnnxRuntime, Paddle, PaddleDygraph, PaddleLite, PyTorch2Paddle)
}
